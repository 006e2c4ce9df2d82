"""Makes a counterexample easy to read: short, with zeros for the elements that play no part."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from eqsat.ir import Expr
from eqsat.ir.interpreter.expressions import as_value
from eqsat.prove.inputs.layouts import Layout, arranged_like, layout_of
from eqsat.prove.search import simpler_values
from eqsat.prove.values import Inputs, concrete_shape, into_bounds

_MAX_STEPS = 150
_MAX_SIMPLIFIED = 24  # The elements of an array with more of them are not simplified one by one.
_MAX_ELEMENTS = 2_000_000  # in all the arrays that are tried


def clear_arrays(inputs: Inputs, still_fails: Callable[[Inputs], bool]) -> Inputs:
    """Set to zero whole arrays, then halves, and so on, as far as the failure survives."""
    sizes = {v: value.size for v, value in inputs.items() if isinstance(value, np.ndarray)}
    pending = deque((variable, 0, size) for variable, size in sizes.items() if size)
    for _ in range(min(_MAX_STEPS, _MAX_ELEMENTS // max(1, sum(sizes.values())))):
        if not pending:
            break
        variable, start, stop = pending.popleft()
        cleared = arranged_like(inputs[variable], inputs[variable])
        cleared.flat[start:stop] = _nearest(0, variable)
        if still_fails({**inputs, variable: cleared}):
            inputs = {**inputs, variable: cleared}
        elif (middle := (start + stop) // 2) > start:
            pending += (variable, start, middle), (variable, middle, stop)
    return inputs


def _nearest(number: int, variable: Expr) -> int:
    low, high = variable.bounds
    return (
        low if low is not None and number < low else number if high is None else min(number, high)
    )


def shrink(
    inputs: Inputs, sizes: Sequence[Expr], still_fails: Callable[[Inputs], bool], steps: int
) -> Inputs:
    """The simplest failing input that so many steps reach: in layout, size and value."""
    remaining = steps

    def attempt(candidate: Inputs) -> bool:
        nonlocal remaining
        remaining -= 1
        return remaining >= 0 and still_fails(candidate)

    def descend(current: Inputs, moves: Callable[[Inputs], Iterator[Inputs]]) -> Inputs:
        while remaining > 0 and (simpler := next(filter(attempt, moves(current)), None)):
            current = simpler
        return current

    inputs = descend(inputs, _in_c_order)
    inputs = descend(inputs, lambda current: _shorter(current, sizes))
    inputs = clear_arrays(inputs, attempt)
    inputs = descend(inputs, lambda current: _shorter(current, sizes))
    for variable in (each for each in inputs if each not in sizes):
        filled = np.flatnonzero(inputs[variable])
        if len(filled) > _MAX_SIMPLIFIED:
            ones = np.full_like(inputs[variable], _nearest(1, variable))
            if attempt(simpler := inputs | {variable: arranged_like(ones, inputs[variable])}):
                inputs = simpler
            continue
        for place in filled.tolist():
            inputs = descend(inputs, partial(_simpler_element, variable, place))
    return inputs


def _in_c_order(inputs: Inputs) -> Iterator[Inputs]:
    for variable, value in inputs.items():
        if layout_of(value) is not Layout.C:
            yield inputs | {variable: value.copy()}


def _shorter(inputs: Inputs, sizes: Sequence[Expr]) -> Iterator[Inputs]:
    """The input with one size cut down, keeping the first elements or the last."""
    for size in sizes:
        length = int(inputs[size])
        cuts = [length - (length >> shift) for shift in range(1, length.bit_length())]
        for shorter in sorted({*range(1, min(length, 5)), *cuts}):
            if into_bounds(shorter, size) == shorter:
                lengths = inputs | {size: as_value(shorter, size.dtype)}
                yield from filter(None, (_cropped(lengths, from_end) for from_end in (False, True)))


def _cropped(inputs: Inputs, from_end: bool) -> Inputs | None:
    cropped = dict(inputs)
    for variable in (each for each in inputs if each.shape):
        array, shape = inputs[variable], concrete_shape(variable, inputs)
        window = [
            slice(had - n if from_end else 0, None)
            for had, n in zip(array.shape, shape, strict=True)
        ]
        part = array[tuple(window)][tuple(map(slice, shape))]
        if part.shape != shape:
            return None
        cropped[variable] = arranged_like(part, array)
    return cropped


def _simpler_element(variable: Expr, place: int, inputs: Inputs) -> Iterator[Inputs]:
    value = inputs[variable]
    for element in simpler_values(variable, value.flat[place] if variable.shape else value):
        changed = arranged_like(value, value) if variable.shape else element
        if variable.shape:
            changed.flat[place] = element
        yield inputs | {variable: changed}
