"""Functions that lay copies of arrays side by side: concatenate, tile, roll, pad and the like."""

import operator
from typing import Any

import numpy as np

from eqsat.frontend.tracing.interception import LOWERINGS, NoLowering, call, lowers, tracers_in
from eqsat.frontend.tracing.lowerings.shaping import along, broadcast_to, expand_dims
from eqsat.frontend.tracing.standins.array import Traced, new_array
from eqsat.frontend.tracing.standins.external_calls import call_like
from eqsat.frontend.tracing.standins.numbers import (
    Dim,
    as_integer,
    as_sizes,
    compute,
    value_now,
)
from eqsat.frontend.tracing.standins.operands import (
    as_array,
    broadcast_dims,
    common_dtype,
    element_type,
    expr_of,
    layout_like,
    read_axis,
    read_shape,
    require_fits,
    stretched,
)
from eqsat.frontend.tracing.trace import current_trace
from eqsat.ir import make
from eqsat.ir.views import resized


@lowers(np.concatenate)
def concatenate(arrays: Any, /, axis: Any = 0, *, dtype: Any = None) -> Traced:
    parts = [as_array(each).flatten() if axis is None else as_array(each) for each in arrays]
    if not parts:
        raise ValueError("need at least one array to concatenate")
    if parts[0].ndim == 0:
        raise ValueError("zero-dimensional arrays cannot be concatenated")
    if any(part.ndim != parts[0].ndim for part in parts):
        raise ValueError("all the input arrays must have same number of dimensions")
    axis = read_axis(axis or 0, parts[0].ndim)
    others = [(*part.shape[:axis], 1, *part.shape[axis + 1 :]) for part in parts]
    if any(each != others[0] for each in others):
        raise ValueError(
            "all the input array dimensions except for the concatenation axis must match exactly"
        )
    dtype = common_dtype(*parts) if dtype is None else dtype
    shared = as_sizes(broadcast_dims(others))
    values = [part.astype(dtype, casting="same_kind").expr for part in parts]
    values = [resized(x, (*shared[:axis], x.shape[axis], *shared[axis + 1 :])) for x in values]
    filled = [value for value in values if value.shape[axis] != 0] or values[:1]
    joined = make("concatenate", filled, (axis,)) if len(filled) > 1 else filled[0]
    # Where the parts disagree, NumPy takes C's order. A single row says little about its own.
    thick = [part for part in parts if value_now(part.shape[axis]) > 1]
    orders = {layout_like([part]) for part in thick or parts}
    return new_array(joined, orders.pop() if len(orders) == 1 else None)


@lowers(np.stack)
def stack(arrays: Any, axis: Any = 0, *, dtype: Any = None) -> Traced:
    parts = [as_array(each) for each in arrays]
    if any(part.shape != parts[0].shape for part in parts):
        raise ValueError("all input arrays must have the same shape")
    return concatenate([expand_dims(part, axis) for part in parts], axis, dtype=dtype)


@lowers(np.hstack)
def hstack(tup: Any, *, dtype: Any = None) -> Traced:
    parts = [call(np.atleast_1d, as_array(each)) for each in tup]
    return concatenate(parts, 0 if parts and parts[0].ndim == 1 else 1, dtype=dtype)


@lowers(np.vstack)
def vstack(tup: Any, *, dtype: Any = None) -> Traced:
    return concatenate([call(np.atleast_2d, as_array(each)) for each in tup], dtype=dtype)


@lowers(np.column_stack)
def column_stack(tup: Any) -> Traced:
    parts = map(as_array, tup)
    return concatenate([part.flatten()[:, None] if part.ndim < 2 else part for part in parts], 1)


@lowers(np.block)
def block(arrays: Any) -> Traced:
    """Only a matrix of matrices. NumPy itself lays out, or refuses, any other nesting."""
    rows: Any = arrays if type(arrays) is list and arrays else [None]
    if any(type(row) is not list or not row or list in map(type, row) for row in rows):
        raise NoLowering
    if any(type(part) is tuple or np.ndim(part) != 2 for row in rows for part in row):
        raise NoLowering
    # NumPy has another way with large blocks, which may give another dtype or layout.
    if len({as_array(part).dtype for row in rows for part in row}) > 1:
        raise NoLowering
    whole = concatenate([concatenate(row, 1) for row in rows])
    if not whole.is_dense:
        raise NoLowering
    return whole


@lowers(np.tile)
def tile(A: Any, reps: Any) -> Any:
    array, counts = as_array(A), read_shape(reps)
    ndim = max(array.ndim, len(counts))
    shape, counts = ((1,) * (ndim - len(each)) + each for each in (array.shape, counts))
    pairs = list(zip(counts, shape, strict=True))
    spread = array.copy().reshape([n for size in shape for n in (1, size)])
    copies = broadcast_to(spread, [n for pair in pairs for n in pair]).copy()
    return copies.reshape([count * size for count, size in pairs])


def _known(positions: Any) -> Any:
    array = as_array(positions)
    if not array.is_known:
        raise NoLowering
    return array.concrete()


@lowers(np.repeat)
def repeat(a: Any, repeats: Any, axis: Any = None) -> Any:
    array = as_array(a).flatten() if axis is None or not np.ndim(a) else as_array(a)
    axis = read_axis(axis or 0, array.ndim)
    before, size, after = array.shape[:axis], array.shape[axis], array.shape[axis + 1 :]
    if call(np.ndim, repeats):
        return np.take(array, np.repeat(np.arange(int(size)), _known(repeats)), axis)
    count = as_integer(repeats)
    copies = broadcast_to(expand_dims(array, axis + 1), (*before, size, count, *after)).copy()
    return copies.reshape((*before, size * count, *after))


@lowers(np.roll)
def roll(a: Any, shift: Any, axis: Any = None) -> Any:
    array = as_array(a)
    if axis is None:
        return roll(array.flatten(), shift, 0).reshape(array.shape)
    if any(not each.is_known for each in tracers_in(shift) if type(each) is Traced):
        raise NoLowering
    shifts, axes = read_shape(shift), read_shape(axis)
    (count,) = broadcast_dims([(len(shifts),), (len(axes),)])
    for step in range(count):
        each = read_axis(axes[step % len(axes)], array.ndim)
        size, offset = array.shape[each], shifts[step % len(shifts)]
        # A check keeps the cut at a known place. Only an empty axis fails it for a shift of one.
        may_check = not current_trace().avoids_checks or (type(offset) is int and abs(offset) <= 1)
        is_within = may_check and abs(value_now(offset)) <= value_now(size)
        cut = -offset if is_within and -size <= offset <= size else compute(_cut, offset, size)
        array = concatenate([along(array, each, cut, None), along(array, each, None, cut)], each)
    return array.copy("K")


def _cut(offset: int, size: int) -> int:
    return -offset % max(size, 1)


@lowers(np.pad)
def pad(array: Any, pad_width: Any, mode: Any = "constant", **options: Any) -> Any:
    source = result = as_array(array)
    if not isinstance(mode, str) or type(pad_width) is dict:
        raise NoLowering
    widths = [tuple(map(as_integer, sides)) for sides in _per_side(pad_width, source.ndim)]
    if any(width < 0 for sides in widths for width in sides):
        raise ValueError("index can't contain negative values")
    is_constant = mode == "constant" and options.keys() <= {"constant_values"}
    if not is_constant and (options or not _has_borders(source, mode, widths)):
        shape = [size + sum(sides) for size, sides in zip(source.shape, widths, strict=True)]
        like = call(np.empty, shape, source.dtype)
        return call_like(like, np.pad, source, widths, mode, **options)
    fills = _per_side(options.get("constant_values", 0), source.ndim)
    for axis, sides in enumerate(widths):
        if is_constant:
            before, after = (_filled(result, axis, sides[k], fills[axis][k]) for k in (0, 1))
        else:
            before, after = _borders(result, axis, mode, *sides)
        result = concatenate([before, result, after], axis)
    return call(np.copy, result, "F" if source.T.is_dense and not source.is_dense else "C")


def _has_borders(array: Traced, mode: str, widths: list[tuple[Dim, ...]]) -> bool:
    """Whether each border is one slice of the array."""
    if mode not in ("edge", "reflect", "symmetric", "wrap"):
        return False
    return all(
        size >= (1 if mode == "edge" else max(1, max(sides) + (mode == "reflect")))
        for size, sides in zip(array.shape, widths, strict=True)
    )


def _per_side(given: Any, ndim: int) -> list[list[Any]]:
    """Spread one value, one pair, or one of those per axis, to a pair for every axis."""

    def spread(items: Any, count: int) -> list[Any]:
        items = list(items) if call(np.iterable, items) else [items]
        if len(items) not in (1, count):
            raise ValueError(f"could not broadcast {len(items)} padding values to {count}")
        return items * (count // len(items))  # type: ignore[no-any-return]

    is_nested = call(np.iterable, given) and call(np.iterable, given[0])
    return [spread(pair, 2) for pair in (spread(given, ndim) if is_nested else [given] * ndim)]


def _resized_axis(array: Traced, axis: int, size: Dim) -> tuple[Dim, ...]:
    return (*array.shape[:axis], size, *array.shape[axis + 1 :])


def _filled(array: Traced, axis: int, width: Dim, fill: Any) -> Traced:
    require_fits(as_array(fill)[()], array.expr.dtype)
    value = expr_of(as_array(fill), element_type(array.dtype))
    return new_array(stretched(value, _resized_axis(array, axis, width)))


def _borders(array: Traced, axis: int, mode: str, before: Dim, after: Dim) -> tuple[Any, Any]:
    size, skip = array.shape[axis], int(mode == "reflect")
    if mode == "edge":
        first, last = along(array, axis, 0, 1), along(array, axis, -1, None)
        return (
            broadcast_to(first, _resized_axis(array, axis, before)),
            broadcast_to(last, _resized_axis(array, axis, after)),
        )
    if mode == "wrap":
        return along(array, axis, size - before, None), along(array, axis, None, after)
    head = along(array, axis, skip, skip + before)
    tail = along(array, axis, size - skip - after, size - skip)
    return np.flip(head, axis), np.flip(tail, axis)


@lowers(np.delete)
def delete(arr: Any, obj: Any, axis: Any = None) -> Any:
    array = as_array(arr).flatten() if axis is None else as_array(arr)
    axis = read_axis(axis or 0, array.ndim)
    if type(value_now(obj)) is int and -array.shape[axis] <= obj < array.shape[axis]:
        place = obj + array.shape[axis] if obj < 0 else obj
        return concatenate([along(array, axis, place), along(array, axis, place + 1, None)], axis)
    removed = obj if isinstance(obj, slice) else _known(obj)
    return np.take(array, np.delete(np.arange(operator.index(array.shape[axis])), removed), axis)


@lowers(np.insert)
def insert(arr: Any, obj: Any, values: Any, axis: Any = None) -> Any:
    array = as_array(arr).flatten() if axis is None else as_array(arr)
    axis = read_axis(axis or 0, array.ndim)
    if isinstance(obj, slice) or call(np.ndim, obj):
        raise NoLowering
    place, size = as_integer(obj), array.shape[axis]
    if not -size <= place <= size:
        raise IndexError(f"index {place!r} is out of bounds for axis {axis} with size {size!r}")
    added = np.moveaxis(call(np.array, as_array(values), array.dtype, ndmin=array.ndim), 0, axis)
    added = broadcast_to(added, _resized_axis(array, axis, added.shape[axis]))
    return concatenate(
        [along(array, axis, None, place), added, along(array, axis, place, None)], axis
    )


LOWERINGS.update(
    {
        np.dstack: lambda tup: concatenate([np.atleast_3d(as_array(each)) for each in tup], 2),
        np.append: lambda arr, values, axis=None: concatenate([arr, values], axis),
    }
)
