"""The compiler behind `script`: from a Python function's source to a module of the IR.

Start with `translation.py`, which drives the rest.

- `syntax` finds a function's source and reduces it to a smaller language.
- `builder` has what is known of a value (its kind), and the means to write IR for it.
- `operations` has Python's and NumPy's operators, subscripts and iteration.
- `library` has the functions that a script may call, and `prelude` those that are scripts
  themselves. Both are listed in `table.py`.
- `language` translates statements, expressions and calls with all of these.
- `boundary` converts arguments and results, and guards what was read from outside.
"""
