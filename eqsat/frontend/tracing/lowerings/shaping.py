"""Functions that give a view of their operand: reshape, transpose, flip, split and the like."""

import itertools
import math
import operator
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from eqsat.frontend.tracing.interception import LOWERINGS, NoLowering, call, lowers
from eqsat.frontend.tracing.standins.array import PyType, Traced, new_array
from eqsat.frontend.tracing.standins.numbers import Dim, as_dim, as_integer, as_sizes
from eqsat.frontend.tracing.standins.operands import (
    as_array,
    broadcast_dims,
    layout_like,
    read_axes,
    read_axis,
    read_shape,
    show_shape,
    stretched,
)
from eqsat.frontend.tracing.standins.strides import extents, strides_after_reshape
from eqsat.frontend.tracing.standins.views import ViewStep, permutation, reshaped, reshaping
from eqsat.frontend.tracing.trace import current_trace, refuse
from eqsat.ir import Expr, Shape, make, tensors
from eqsat.ir.sizes import exact_quotient
from eqsat.ir.views import resized


def along(array: Traced, axis: int, *bounds: Any) -> Any:
    """Slice one axis."""
    return array[(slice(None),) * axis + (slice(*bounds),)]


@lowers(np.reshape)
def reshape(a: Any, /, shape: Any, order: str | None = "C", *, copy: Any = None) -> Any:
    array = as_array(a)
    target, order = _complete(array, read_shape(shape)), _reading_order(array, order)
    if order == "K":
        raise ValueError("order 'K' is not permitted for reshaping")
    if order == "F":
        return reshape(array.T, target[::-1], copy=copy).T
    if copy:
        return reshape(array.copy(), target)
    if copy is not None:
        raise NoLowering
    sizes = as_sizes(target)
    if array.is_dense:
        result = array.viewed(reshaping(sizes), None)
    else:
        own = extents(array.expr.shape)
        strides = strides_after_reshape(own, array.element_strides, extents(sizes))
        is_copy = strides is None
        result = (
            new_array(reshaped(array.expr, sizes))
            if is_copy
            else array.viewed(reshaping(sizes), strides)
        )
    return array.shared_if_dense(result) if target or array.kind is PyType.ARRAY else array


def _reading_order(array: Traced, order: str | None) -> str:
    """Settle an `order` argument as C, F or K. Under A and K, the strides decide the values."""
    letter = "C" if order is None else order.upper()
    if letter not in ("C", "F", "A", "K"):
        raise ValueError(f"order must be one of 'C', 'F', 'A', or 'K' (got {order!r})")
    if letter in ("A", "K") and array.ndim > 1 and not current_trace().has_launcher:
        raise refuse(f"order {letter!r} depends on the layout in memory", "Use 'C' or 'F'")
    if letter == "A":
        return "F" if array.T.is_dense and not array.is_dense else "C"
    return letter


def _complete(array: Traced, shape: tuple[Dim, ...]) -> tuple[Dim, ...]:
    """Work out a size of -1, and check the number of elements."""
    unknown = [axis for axis, size in enumerate(shape) if size < 0]
    if len(unknown) > 1:
        raise ValueError("can only specify one unknown dimension")
    known = math.prod(size for axis, size in enumerate(shape) if axis not in unknown)
    result = list(shape)
    if unknown and known != 0:
        exact = exact_quotient(*as_sizes([array.size, known]))
        result[unknown[0]] = array.size // known if exact is None else as_dim(exact)
    if (unknown and known == 0) or math.prod(result) != array.size:
        raise ValueError(
            f"cannot reshape array of size {array.size!r} into shape {show_shape(shape)}"
        )
    return tuple(result)


@lowers(np.ravel)
def ravel(a: Any, order: str | None = "C") -> Any:
    array = as_array(a)
    order = _reading_order(array, order)
    if order == "F":
        array = array.T
    elif order == "K":
        array = transpose(array, layout_like([array]) or tuple(range(array.ndim)))
    flat = reshape(array, [array.size])
    return flat if array.is_dense else array.shared_if_dense(flat.copy())


@lowers(np.transpose, "permute_dims")
def transpose(a: Any, axes: Any = None) -> Traced:
    array = as_array(a)
    order = tuple(range(array.ndim))[::-1] if axes is None else read_axes(axes, array.ndim)
    if len(order) != array.ndim:
        raise ValueError("axes don't match array")
    if array.kind is not PyType.ARRAY:
        return array
    return array.viewed(permutation(order), [array.element_strides[axis] for axis in order])


@lowers(np.swapaxes)
def swapaxes(a: Any, axis1: Any, axis2: Any) -> Traced:
    array = as_array(a)
    first, second = read_axis(axis1, array.ndim), read_axis(axis2, array.ndim)
    return transpose(array, [{first: second, second: first}.get(k, k) for k in range(array.ndim)])


@lowers(np.matrix_transpose, np.linalg.matrix_transpose)
def matrix_transpose(x: Any) -> Traced:
    if as_array(x).ndim < 2:
        raise ValueError("matrix transpose with ndim < 2 is undefined")
    return swapaxes(x, -1, -2)


@lowers(np.moveaxis)
def moveaxis(a: Any, source: Any, destination: Any) -> Traced:
    array = as_array(a)
    moved, places = read_axes(source, array.ndim), read_axes(destination, array.ndim)
    if len(moved) != len(places):
        raise ValueError("`source` and `destination` must have the same number of elements")
    placed = dict(zip(places, moved, strict=True))
    others = (axis for axis in range(array.ndim) if axis not in moved)
    return transpose(array, [placed[k] if k in placed else next(others) for k in range(array.ndim)])


@lowers(np.rollaxis)
def rollaxis(a: Any, axis: Any, start: Any = 0) -> Traced:
    ndim = as_array(a).ndim
    source, before = read_axis(axis, ndim), start + ndim if start < 0 else start
    return moveaxis(a, source, before - (source < before))


@lowers(np.squeeze)
def squeeze(a: Any, axis: Any = None) -> Any:
    array = as_array(a)
    if axis is None:
        return reshape(array, [size for size in array.shape if size != 1])
    axes = read_axes(axis, array.ndim)
    if any(array.shape[each] != 1 for each in axes):
        raise ValueError("cannot select an axis to squeeze out which has size not equal to one")
    return reshape(array, [size for each, size in enumerate(array.shape) if each not in axes])


@lowers(np.expand_dims)
def expand_dims(a: Any, axis: Any) -> Any:
    array = as_array(a)
    ndim = array.ndim + len(read_shape(axis))
    axes = read_axes(axis, ndim)
    return array[tuple(None if each in axes else slice(None) for each in range(ndim))]


def _at_least(ndim: int, *arrays: Any) -> Any:
    def widen(array: Traced) -> Any:
        if array.ndim >= ndim:
            return array
        if ndim == 3:
            return _at_least(2, array)[..., None]
        return array[(None,) * (ndim - array.ndim)]

    results = tuple(widen(as_array(each)) for each in arrays)
    return results[0] if len(results) == 1 else results


@lowers(np.broadcast_to)
def broadcast_to(array: Any, shape: Any, subok: bool = False) -> Traced:
    source, target = as_array(array), read_shape(shape)
    if any(size < 0 for size in target):
        raise ValueError("all elements of broadcast shape must be non-negative")
    pairs = zip(extents(source.expr.shape), source.element_strides, strict=True)
    strides = [0] * (len(target) - source.ndim) + [0 if n == 1 else step for n, step in pairs]
    return source.viewed(ViewStep(partial(stretched, shape=target)), strides)


@lowers(np.broadcast_arrays)
def broadcast_arrays(*args: Any, subok: bool = False) -> tuple[Traced, ...]:
    arrays = [as_array(each) for each in args]
    shape = broadcast_dims([array.shape for array in arrays])
    return tuple(each if each.shape == shape else broadcast_to(each, shape) for each in arrays)


@lowers(np.meshgrid)
def meshgrid(*xi: Any, copy: bool = True, sparse: bool = False, indexing: str = "xy") -> Any:
    if indexing not in ("xy", "ij"):
        raise ValueError("Valid values for `indexing` are 'xy' and 'ij'.")
    axes = list(range(len(xi)))
    if indexing == "xy":
        axes[:2] = axes[:2][::-1]
    shapes = [[-1 if each == axis else 1 for each in range(len(xi))] for axis in axes]
    lines = [reshape(*pair) for pair in zip(xi, shapes, strict=True)]
    grids = lines if sparse else broadcast_arrays(*lines)
    return tuple(grid.copy() if copy else grid for grid in grids)


@lowers(np.flip)
def flip(m: Any, axis: Any = None) -> Any:
    array = as_array(m)
    axes = read_axes(axis, array.ndim)
    return array[tuple(slice(None, None, -1 if k in axes else 1) for k in range(array.ndim))]


@lowers(np.rot90)
def rot90(m: Any, k: Any = 1, axes: Any = (0, 1)) -> Any:
    array = as_array(m)
    first, second = read_axes(axes, array.ndim)
    turns = operator.index(k) % 4
    flipped = flip(array, [(), (second,), (first, second), (first,)][turns])
    return swapaxes(flipped, first, second) if turns % 2 else flipped


@lowers(np.diagonal)
def diagonal(a: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1) -> Traced:
    if as_array(a).ndim < 2:
        raise ValueError("diag requires an array of at least two dimensions")
    shifted = moveaxis(a, (axis1, axis2), (-2, -1))[..., max(-offset, 0) :, max(offset, 0) :]
    count = min(shifted.shape[-2:])
    square = shifted[..., :count, :count]
    *batch, row, column = square.element_strides
    shape = as_sizes((*square.shape[:-2], count, count))
    step = ViewStep(lambda whole: make("diagonal", [resized(whole, shape)]))
    return square.viewed(step, [*batch, row + column])  # type: ignore[no-any-return]


@lowers(sliding_window_view)
def sliding_windows(x: Any, window_shape: Any, axis: Any = None) -> Traced:
    array, widths = as_array(x), read_shape(window_shape)
    axes = [
        read_axis(k, array.ndim) for k in (range(array.ndim) if axis is None else read_shape(axis))
    ]
    if len(widths) != len(axes):
        raise ValueError("Must provide matching length window_shape and axis")
    for each, width in zip(axes, widths, strict=True):
        if not 0 <= width <= array.shape[each]:
            raise ValueError("window shape cannot be negative or larger than input array shape")
        counts = [*array.shape, width]
        counts[each] = counts[each] - width + 1
        step = ViewStep(partial(_windows, axis=each, counts=as_sizes(counts)))
        array = array.viewed(step, [*array.element_strides, array.element_strides[each]])
    return array


def _windows(whole: Expr, axis: int, counts: Shape) -> Expr:
    *positions, offset = (
        reshaped(tensors.ramp(0, 1, count), (count, *[1] * (whole.ndim - each)))
        for each, count in enumerate(counts)
    )
    positions[axis] = positions[axis] + offset
    return make("load", [whole, *positions])


@lowers(np.array_split)
def array_split(ary: Any, indices_or_sections: Any, axis: Any = 0) -> list[Any]:
    array = as_array(ary)
    axis = read_axis(axis, array.ndim)
    if call(np.ndim, indices_or_sections):
        cuts = [None, *map(as_integer, indices_or_sections), None]
    else:
        parts = operator.index(indices_or_sections)
        if parts <= 0:
            raise ValueError("number sections must be larger than 0.")
        each, extra = divmod(array.shape[axis], parts)
        cuts = [part * each + min(part, extra) for part in range(parts + 1)]
    return [along(array, axis, *bounds) for bounds in itertools.pairwise(cuts)]


@lowers(np.split)
def split(ary: Any, indices_or_sections: Any, axis: Any = 0) -> list[Any]:
    is_count = not call(np.ndim, indices_or_sections)
    if is_count and as_array(ary).shape[axis] % operator.index(indices_or_sections):
        raise ValueError("array split does not result in an equal division")
    return array_split(ary, indices_or_sections, axis)


@lowers("unstack")
def unstack(x: Any, /, *, axis: Any = 0) -> tuple[Any, ...]:
    return tuple(moveaxis(x, axis, 0))


LOWERINGS.update(
    {
        np.atleast_1d: partial(_at_least, 1),
        np.atleast_2d: partial(_at_least, 2),
        np.atleast_3d: partial(_at_least, 3),
        np.flipud: lambda m: flip(m, 0),
        np.fliplr: lambda m: flip(m, 1),
        np.vsplit: lambda ary, indices_or_sections: split(ary, indices_or_sections, 0),
        np.hsplit: lambda ary, indices_or_sections: split(
            ary, indices_or_sections, min(np.ndim(ary) - 1, 1)
        ),
        np.dsplit: lambda ary, indices_or_sections: split(ary, indices_or_sections, 2),
        np.linalg.diagonal: lambda x, *, offset=0: diagonal(x, offset, -2, -1),
        np.broadcast_shapes: lambda *args: broadcast_dims([read_shape(each) for each in args]),
    }
)
