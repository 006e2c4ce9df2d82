"""The e-graph of integers and conditions, whose terms are normal forms.

`saturation` runs the rounds. `seeding` adds terms in the `groupings` that the `patterns` ask for,
and `rebuilding` puts the results together. `extraction` then picks terms, and `spelling` writes
them out with few operators.
"""
