"""Random programs with effects, run plain and compiled, to find where the two differ.

`templates` and `outside` are what programs are made of, `programs` and `calls` draw them from a
seed, `worlds` runs them, `snapshots` records all that a caller could see, `comparison` gives the
verdict, and `shrinking` makes a failure small. tools/compare_programs.py is the long run.
"""
