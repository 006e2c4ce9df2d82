"""Writes expressions as the source of a NumPy function. Start at `module`.

`spelling` gives each node a `Form`, by the tables of `elementwise`, `reductions`, `views`, `linalg`
and `externals`. `steps` decides which forms get a line of their own, and `module` puts the imports
and the signature around those lines.
"""
