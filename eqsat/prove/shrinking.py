"""Makes the arrays of a counterexample easy to read, by clearing the elements that play no part."""

from collections import deque
from collections.abc import Callable

import numpy as np

from eqsat.ir import Expr
from eqsat.prove.values import Inputs, into_bounds

_MAX_STEPS = 150
_MAX_ELEMENTS = 2_000_000  # in all the arrays that are tried


def clear_arrays(inputs: Inputs, still_fails: Callable[[Inputs], bool]) -> Inputs:
    """Set to zero whole arrays, then halves, and so on, as far as the failure survives."""
    sizes = {v: value.size for v, value in inputs.items() if isinstance(value, np.ndarray)}
    pending = deque((variable, 0, size) for variable, size in sizes.items() if size)
    for _ in range(min(_MAX_STEPS, _MAX_ELEMENTS // max(1, sum(sizes.values())))):
        if not pending:
            break
        variable, start, stop = pending.popleft()
        cleared = inputs[variable].copy()
        cleared.flat[start:stop] = _nearest_zero(variable)
        if still_fails({**inputs, variable: cleared}):
            inputs = {**inputs, variable: cleared}
        elif (middle := (start + stop) // 2) > start:
            pending += (variable, start, middle), (variable, middle, stop)
    return inputs


def _nearest_zero(variable: Expr) -> int:
    return 0 if variable.bounds == (None, None) else into_bounds(0, variable)
