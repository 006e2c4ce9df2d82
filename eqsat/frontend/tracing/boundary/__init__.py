"""What passes between a traced function and the world outside it. Start at `reads`.

`reads` admits each outside value: by `parameters` if it is an array or a number, by `functions` or
`objects` if it is the user's, and by `libraries` if it is NumPy's or a built-in. `classify` tells
which is which. `results` and `writes` carry values back out, and `staged_calls` takes a value out
and brings it in again. `history` is what one trace passes on to the next.

Tracing changes nothing outside. So a trace can be dropped at any point, and the call made again in
another way.
"""
