"""Memory and views, as pure terms: a write through a view rebuilds the value of the whole array."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from eqsat.frontend.tracing.launcher import Source
from eqsat.frontend.tracing.standins.numbers import as_dims, values_now
from eqsat.frontend.tracing.trace import Trace, current_trace
from eqsat.ir import Expr, Shape, make
from eqsat.ir.sizes import product
from eqsat.ir.views import resized

Strides = tuple[int, ...]


@dataclass(eq=False)
class Storage:
    """One block of memory, and what it holds at this point in the traced function."""

    value: Expr
    source: Source | None = None
    """Where the launcher finds this memory, if it is the caller's."""
    has_fragile_sharing: bool = False
    """Whether strides decided that a reshape to or from here was a view, or was a copy."""
    trace: Trace = field(default_factory=current_trace)

    def __post_init__(self) -> None:
        self.initial = self.value


class Step(NamedTuple):
    """One link from an array to a view of it.

    `write(whole, part)` gives the array after the view is set to `part`; None is read-only.
    """

    read: Callable[[Expr], Expr]
    write: Callable[[Expr, Expr], Expr] | None = None


class FlatIterator(Step):
    """`array.flat`, which can be written through, but whose slices are copies."""


READ_ONLY = Step(lambda whole: whole)


def window(starts: Shape, steps: tuple[int, ...], counts: Shape) -> Step:
    def write(whole: Expr, part: Expr) -> Expr:
        if 0 in counts:
            return whole
        covers_all = counts == whole.shape and set(steps) <= {1}
        return part if covers_all else make("update_slice", [whole, part], (starts, steps))

    return Step(lambda whole: make("slice", [whole], (starts, steps, counts)), write)


def inverse_of(axes: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(axes.index(axis) for axis in range(len(axes)))


def permutation(axes: tuple[int, ...]) -> Step:
    return Step(
        lambda whole: make("transpose", [whole], (axes,)),
        lambda whole, part: make("transpose", [part], (inverse_of(axes),)),
    )


def reshaping(shape: Shape) -> Step:
    return Step(
        lambda whole: reshaped(whole, shape), lambda whole, part: reshaped(part, whole.shape)
    )


def reshaped(value: Expr, shape: Shape) -> Expr:
    while value.op == "reshape":
        value = value.args[0]
    count = product(shape)
    if product(value.shape) != count:
        value = resized(make("reshape", [value], ((product(value.shape),),)), (count,))
    return make("reshape", [value], (shape,))


def sizes_now(shape: Shape) -> tuple[int, ...]:
    return values_now(as_dims(shape))


def dense_strides(shape: Sequence[int], order: Sequence[int] | None = None) -> Strides:
    """The strides, in elements, of a new array whose axes vary fastest last in `order`."""
    order = range(len(shape)) if order is None else order
    strides = {axis: math.prod(shape[k] for k in order[n + 1 :]) for n, axis in enumerate(order)}
    return tuple(strides[axis] for axis in range(len(shape)))


def axis_order(strides: Strides) -> tuple[int, ...]:
    return tuple(sorted(range(len(strides)), key=lambda axis: -abs(strides[axis])))


def is_dense(shape: Sequence[int], strides: Strides) -> bool:
    """Whether an array is C-contiguous."""
    axes = zip(shape, strides, dense_strides(shape), strict=True)
    return 0 in shape or all(size == 1 or actual == dense for size, actual, dense in axes)


def strides_after_reshape(
    shape: Sequence[int], strides: Strides, target: Sequence[int]
) -> Strides | None:
    """The strides of the view that NumPy's reshape gives, or None if it has to copy."""
    if is_dense(shape, strides):
        return dense_strides(target)
    runs: list[list[int]] = []  # The length and stride of each evenly spaced run of axes.
    for size, stride in zip(shape, strides, strict=True):
        if size != 1 and runs and runs[-1][1] == size * stride:
            runs[-1] = [runs[-1][0] * size, stride]
        elif size != 1:
            runs.append([size, stride])
    result = []
    for size in target:
        if size == 1:
            result.append(0)
            continue
        if runs[0][0] % size:
            return None
        runs[0][0] //= size
        result.append(runs[0][0] * runs[0][1])
        if runs[0][0] == 1:
            runs.pop(0)
    return tuple(result)
