"""Subscripts: slices and integers give views, arrays gather, and masks select."""

import functools
import operator
from typing import Any

import numpy as np

from eqsat.frontend.tracing.interception import NoLowering, call, lowers
from eqsat.frontend.tracing.lowerings.ufuncs import store_into
from eqsat.frontend.tracing.standins.array import PyType, Traced, new_result
from eqsat.frontend.tracing.standins.external_calls import call_mutating
from eqsat.frontend.tracing.standins.masked import Masked, packed, spread_mask
from eqsat.frontend.tracing.standins.numbers import (
    Dim,
    Number,
    as_integer,
    as_size,
    as_sizes,
    at_least,
    at_most,
    value_now,
)
from eqsat.frontend.tracing.standins.operands import (
    align,
    as_array,
    assignable,
    convert,
    read_axis,
    require_fits,
)
from eqsat.frontend.tracing.standins.strides import times
from eqsat.frontend.tracing.standins.views import (
    FlatIterator,
    ViewStep,
    reshaped,
    reshaping,
    window,
)
from eqsat.frontend.tracing.trace import current_trace
from eqsat.ir import DType, Expr, Size, indexing, make, tensors
from eqsat.ir.sizes import size_expr

_WHOLE = slice(None)


class Subscript:
    """A key, read against an array: `view` has its basic part applied, and `rest` indexes that."""

    def __init__(self, array: Traced, key: Any) -> None:
        written = [_read_item(item) for item in (key if isinstance(key, tuple) else (key,))]
        items = _spell_out(written, array.ndim)
        self.arrays = [item for item in items if _is_index_array(item)]
        self.masks = [item for item in self.arrays if item.dtype == np.bool_]
        self.gives_scalar = not any(item is Ellipsis for item in written)
        # Beside an array, an integer counts as an array too, which decides the order of axes.
        keeps = (Traced, Number, int) if self.arrays and not self.masks else ()
        basic: list[Any] = []
        self.rest: list[Any] = []
        for item in items:
            if _is_index_array(item) or type(item) in keeps:
                basic += [_WHOLE] * _axes_used(item)
                self.rest.append(item)
            elif item is Ellipsis:
                self.rest.append(item)
            else:
                basic.append(item)
                self.rest += [_WHOLE] * (item is None or isinstance(item, slice))
        self.view = _basic_view(array, basic)
        self.written = written

    def lone_mask(self) -> tuple[Traced, int] | None:
        """The mask and its first axis in `view`, if the key has one mask and no other array."""
        if len(self.arrays) != 1 or not self.masks:
            return None
        axis = [item is self.masks[0] for item in self.rest if item is not Ellipsis].index(True)
        covered = self.view.shape[axis : axis + self.masks[0].ndim]
        if covered != self.masks[0].shape:
            raise IndexError(
                f"boolean index of shape {self.masks[0].shape} did not match "
                f"the indexed axes, of shape {covered}"
            )
        return self.masks[0], axis


def _read_item(item: Any) -> Any:
    if item is None or item is Ellipsis or isinstance(item, slice):
        return item
    if type(item) in (int, Number) and type(value_now(item)) is int:
        return item
    array = as_array(np.empty(0, int) if isinstance(item, list) and not item else item)
    if array.dtype.kind not in "biu":
        raise IndexError("arrays used as indices must be of integer (or boolean) type")
    is_integer = array.ndim == 0 and array.dtype != np.bool_
    return int(array) if is_integer and current_trace().is_constant(array.expr) else array


def _is_index_array(item: Any) -> bool:
    return type(item) is Traced and (item.ndim > 0 or item.dtype == np.bool_)


def _axes_used(item: Any) -> int:
    if type(item) is Traced and item.dtype == np.bool_:
        return item.ndim
    return int(item is not None and item is not Ellipsis)


def _spell_out(items: list[Any], ndim: int) -> list[Any]:
    """Add the whole slices that `...` stands for. It stays, as it parts the arrays beside it."""
    gaps = [place for place, item in enumerate(items) if item is Ellipsis]
    used = sum(map(_axes_used, items))
    if len(gaps) > 1:
        raise IndexError("an index can only have a single ellipsis ('...')")
    if used > ndim:
        raise IndexError(
            f"too many indices for array: array is {ndim}-dimensional, but {used} were indexed"
        )
    gap = gaps[0] if gaps else len(items)
    return [*items[:gap], *[_WHOLE] * (ndim - used), *items[gap:]]


def _basic_view(array: Traced, items: list[Any]) -> Traced:
    axes = iter(enumerate(zip(array.shape, array.element_strides, strict=True)))
    windows: list[tuple[Dim, int, Dim]] = []
    kept: list[tuple[Dim, Dim]] = []  # The size and stride of each axis of the view.
    picks: list[tuple[int, Traced]] = []
    moves: list[tuple[Dim, Dim]] = []
    for item in items:
        if item is None:
            kept.append((1, 0))
            continue
        axis, (size, stride) = next(axes)
        if type(item) is Traced:
            picks.append((len(kept), item))
            item = _WHOLE
        if isinstance(item, slice):
            windows.append(_slice_window(item, size))
            kept.append((windows[-1][2], times(stride, windows[-1][1])))
        else:
            windows.append((_position(item, size, axis), 1, 1))
        moves.append((windows[-1][0], stride))
    starts, steps, counts = zip(*windows, strict=True) if windows else ((), (), ())
    view = array.viewed(window(as_sizes(starts), steps, as_sizes(counts)), None, tuple(moves))
    view = view.viewed(reshaping(as_sizes(size for size, _ in kept)), [n for _, n in kept])
    for axis, index in picks[::-1]:
        view = _picked(view, axis, index.expr)
    return view


def _picked(array: Traced, axis: int, index: Expr) -> Traced:
    """The view at an index that is computed by the kernel."""
    size, strides = array.expr.shape[axis], array.element_strides
    _require_in_range([(index, size)])
    position = convert(index, DType.INDEX)
    wrapped = make("wrap_index", [position, size_expr(size)])

    def write(whole: Expr, part: Expr) -> Expr:
        is_picked = make("eq", [tensors.ramp(0, 1, size), wrapped])
        mask = reshaped(is_picked, (size, *[1] * (whole.ndim - axis - 1)))
        return make("where", [mask, tensors.expand_dims(part, axis), whole])

    step = ViewStep(lambda whole: indexing.getitem(whole, (*[_WHOLE] * axis, position)), write)
    move = new_result(convert(wrapped, DType.INT64)), strides[axis]
    return array.viewed(step, strides[:axis] + strides[axis + 1 :], (move,))


def _require_in_range(subscripts: list[tuple[Expr, Size]], gather: Expr | None = None) -> None:
    """NumPy checks every index, also those of elements that nothing goes on to use."""
    tests = []
    for index, size in subscripts:
        position, limit = convert(index, DType.INT64), convert(size_expr(size), DType.INT64)
        is_within = make("and", [position >= -limit, position < limit])
        tests.append(tensors.reduce("and", is_within) if index.shape else is_within)
    cause = "an index is out of range. Test it first"
    current_trace().require(functools.reduce(operator.and_, tests), cause, gather)


def _position(index: Dim, size: Dim, axis: int) -> Dim:
    if not (index >= -size if index < 0 else index < size):
        raise IndexError(f"index {index!r} is out of bounds for axis {axis} with size {size!r}")
    return index + size if index < 0 else index


def _slice_window(item: slice, size: Dim) -> tuple[Dim, int, Dim]:
    """The first position, step and count of a slice."""
    step = 1 if item.step is None else operator.index(item.step)
    if step == 0:
        raise ValueError("slice step cannot be zero")
    if item.start is None and item.stop is None and abs(step) == 1:
        return (0 if step > 0 else size - 1), step, size
    first, last = (0, size) if step > 0 else (-1, size - 1)

    def position(bound: Any, default: Dim) -> Dim:
        if bound is None:
            return default
        offset = as_integer(bound)
        return at_least(offset + size, first) if offset < 0 else at_most(offset, last)

    start = position(item.start, first if step > 0 else last)
    stop = position(item.stop, last if step > 0 else first)
    span = at_least(stop - start if step > 0 else start - stop, 0)
    count = (span + abs(step) - 1) // abs(step)
    return (0, 1, 0) if type(count) is int and count == 0 else (start, step, count)


@lowers(operator.getitem)
def getitem(a: Any, key: Any) -> Any:
    array = as_array(a)
    subscript = Subscript(array, key)
    view = subscript.view
    if not subscript.arrays:
        if view.ndim and array.steps and type(array.steps[-1]) is FlatIterator:
            return view.copy()
        items = key if isinstance(key, tuple) else (key,)
        if view.ndim and any(isinstance(item, np.ndarray) for item in items):
            return view.copy("K")  # An array with no axes gathers, where an integer gives a view.
        if view.ndim or not subscript.gives_scalar:
            return view
        array.storage.value = current_trace().folded(array.storage.value)
        is_literal = array.storage.value.op == "var" and current_trace().is_constant(view.expr)
        return new_result(as_array(view.concrete()).expr if is_literal else view.expr)
    if not subscript.masks:
        return new_result(_gather(view.expr, subscript.rest))
    lone = subscript.lone_mask()
    if all(mask.is_known and mask.ndim for mask in subscript.masks):
        return getitem(array, tuple(_with_positions(subscript.written)))
    if lone is None or lone[1] != 0:
        return current_trace().stage(operator.getitem, (array, tuple(subscript.written)), {})
    return Masked(view.copy("K"), lone[0].copy())


def _with_positions(items: list[Any]) -> list[Any]:
    spelled: list[Any] = []
    for item in items:
        is_mask = _is_index_array(item) and item.dtype == np.bool_
        spelled += item.concrete().nonzero() if is_mask else [item]
    return spelled


def _gather(source: Expr, key: list[Any]) -> Expr:
    places = [k for k, item in enumerate(key) if type(item) in (Traced, Number, int)]
    values = [key[k].expr if type(key[k]) is Traced else size_expr(as_size(key[k])) for k in places]
    try:
        indices = dict(zip(places, align(values), strict=True))
    except ValueError as error:
        raise IndexError(f"shape mismatch: indexing {error}") from None
    gather = indexing.getitem(source, tuple(indices.get(k, item) for k, item in enumerate(key)))
    axes = [k for k, item in enumerate(key) if item is not Ellipsis]
    subscripts = [(indices[k], source.shape[axes.index(k)]) for k in places]
    # With a slice beside the indices the result may be empty, and then no load checks them.
    _require_in_range(subscripts, gather if len(places) == source.ndim else None)
    return gather


@lowers(operator.setitem)
def setitem(array: Traced, key: Any, value: Any) -> None:
    if array.kind is not PyType.ARRAY:
        array.write(array.expr)
    subscript = Subscript(array, key)
    view = subscript.view
    if not isinstance(value, np.ndarray):
        require_fits(value, view.expr.dtype)
    if not subscript.arrays:
        if not view.ndim and subscript.gives_scalar and np.ndim(value):
            raise NoLowering  # Only some releases of NumPy take an array for one element.
        stored = assignable(value, view.expr.dtype, view.shape)
        # `a[key] += b` has already written when it gets here.
        if stored is not view.expr or not (view.storage.is_written and view.is_writeable):
            view.write(stored)
        return
    lone = subscript.lone_mask()
    if lone is not None:
        mask, axis = lone
        trailing = view.ndim - axis - mask.ndim
        if isinstance(value, Masked) and axis == 0 and value.is_under(mask, trailing):
            value = value.values
        elif isinstance(value, Masked) or np.ndim(value) > trailing:
            lone = None
    if lone is None:
        call_mutating(operator.setitem, array, tuple(subscript.written), packed(value))
    else:
        stored = assignable(value, view.expr.dtype, view.shape)
        store_into(view, stored, spread_mask(mask, trailing))


@lowers(np.take)
def take(a: Any, indices: Any, axis: Any = None, *, mode: str = "raise") -> Any:
    array = as_array(a).flatten() if axis is None else as_array(a)
    axis = read_axis(axis or 0, array.ndim)
    positions = as_array(indices).astype(np.intp, casting="same_kind")
    if mode != "raise":
        size = array.shape[axis]
        positions = positions % size if mode == "wrap" else positions.clip(0, size - 1)
    return new_result(getitem(array, (*[_WHOLE] * axis, positions)).expr)


@lowers(np.take_along_axis)
def take_along_axis(arr: Any, indices: Any, axis: Any = -1) -> Any:
    array, positions = as_array(arr).flatten() if axis is None else as_array(arr), as_array(indices)
    if positions.ndim != array.ndim or positions.dtype.kind not in "iu":
        raise NoLowering
    key = list(call(np.indices, array.shape, sparse=True))
    key[read_axis(axis or 0, array.ndim)] = positions
    return getitem(array, tuple(key))
