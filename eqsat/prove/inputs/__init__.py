"""Makes the inputs on which two sides are tested, where faults are likely. Start with `plan`.

`literals` finds the numbers that a function mentions, and `sizes` and `elements` choose values
around them. `layouts` arranges an array in memory, and `assumed` makes an input meet assumptions.
`effort` says how large an input a side can afford, and `coverage` what has been tried.
"""
