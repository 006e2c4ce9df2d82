"""The objects that traced code holds in place of arrays and numbers. Start at `array`.

`array` builds on `methods` and `views`, and `numbers` stands in for sizes and Python's scalars.
`operands` turns any of them into an expression. `masked` and `complex_arrays` are for values that
no expression can hold, and `external_calls` for work that is left to NumPy.
"""
