"""Memory and views, as pure terms: a write through a view rebuilds the value of the whole array."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from eqsat.frontend.tracing.launcher import Source
from eqsat.frontend.tracing.standins.strides import Arrangement
from eqsat.frontend.tracing.trace import Trace, current_trace
from eqsat.ir import Expr, Shape, make
from eqsat.ir.sizes import product
from eqsat.ir.views import resized


@dataclass(eq=False)
class Storage:
    """One block of memory, and what it holds at this point in the traced function."""

    value: Expr
    source: Source | None = None
    """Where the launcher finds this memory, if it is the caller's."""
    order: tuple[int, ...] | None = None
    """The axes of new memory as NumPy would lay them out, outermost first. None is C's order."""
    gaps: Arrangement | None = None
    """How it lies if NumPy would not pack it, as with the real part of a complex array."""
    is_mapped: bool = False
    is_written: bool = False
    has_untracked_alias: bool = False
    """Whether NumPy would share it with another storage, so that a write would be lost."""
    has_fragile_sharing: bool = False
    """Whether strides decided that a reshape to or from here was a view, or was a copy."""
    trace: Trace = field(default_factory=current_trace)

    def __post_init__(self) -> None:
        self.initial = self.value


class ViewStep(NamedTuple):
    """One link from an array to a view of it.

    `write(whole, part)` gives the array after the view is set to `part`; None is read-only.
    """

    read: Callable[[Expr], Expr]
    write: Callable[[Expr, Expr], Expr] | None = None


class FlatIterator(ViewStep):
    """`array.flat`, which can be written through, but whose slices are copies."""


READ_ONLY = ViewStep(lambda whole: whole)


def window(starts: Shape, steps: tuple[int, ...], counts: Shape) -> ViewStep:
    def write(whole: Expr, part: Expr) -> Expr:
        if 0 in counts:
            return whole
        covers_all = counts == whole.shape and set(steps) <= {1}
        return part if covers_all else make("update_slice", [whole, part], (starts, steps))

    return ViewStep(lambda whole: make("slice", [whole], (starts, steps, counts)), write)


def inverse_of(axes: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(axes.index(axis) for axis in range(len(axes)))


def permutation(axes: tuple[int, ...]) -> ViewStep:
    return ViewStep(
        lambda whole: make("transpose", [whole], (axes,)),
        lambda whole, part: make("transpose", [part], (inverse_of(axes),)),
    )


def reshaping(shape: Shape) -> ViewStep:
    return ViewStep(
        lambda whole: reshaped(whole, shape), lambda whole, part: reshaped(part, whole.shape)
    )


def reshaped(value: Expr, shape: Shape) -> Expr:
    while value.op == "reshape":
        value = value.args[0]
    count = product(shape)
    if product(value.shape) != count:
        value = resized(make("reshape", [value], ((product(value.shape),),)), (count,))
    return make("reshape", [value], (shape,))
