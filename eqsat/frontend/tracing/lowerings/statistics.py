"""Means, variances, norms and differences, composed from reductions and slices."""

import math
from functools import partial
from typing import Any

import numpy as np

from eqsat.frontend.tracing.interception import LOWERINGS, Function, NoLowering, call, lowers
from eqsat.frontend.tracing.lowerings.joining import concatenate
from eqsat.frontend.tracing.lowerings.reductions import reduce, working_dtype
from eqsat.frontend.tracing.lowerings.shaping import along
from eqsat.frontend.tracing.standins.array import Traced
from eqsat.frontend.tracing.standins.operands import (
    as_array,
    element_type,
    is_inexact,
    operand,
    read_axes,
    read_axis,
)
from eqsat.frontend.tracing.trace import current_trace
from eqsat.ir import DType


def _as_float(array: Traced) -> Any:
    return array if array.expr.dtype.is_float else array.astype(np.float64)


def _as_inexact(array: Traced) -> Any:
    return array if is_inexact(array) else array.astype(np.float64)


def _count(array: Traced, axis: Any, keepdims: Any, where: Any) -> Any:
    if where is True:
        return math.prod(array.shape[each] for each in read_axes(axis, array.ndim))
    return reduce(np.add, np.broadcast_to(as_array(where), array.shape), axis, keepdims=keepdims)


def _averaged(values: Traced, count: Any, result: Any, **options: Any) -> Any:
    working = working_dtype(element_type(result)).numpy
    summed = result if element_type(result) is DType.BFLOAT16 else working
    total = _as_float(reduce(np.add, values, dtype=summed, **options).astype(working))
    divisor = count.astype(total.dtype) if type(count) is Traced else count
    return (total / divisor).astype(result)


@lowers(np.mean)
def mean(
    a: Any, axis: Any = None, dtype: Any = None, *, keepdims: Any = False, where: Any = True
) -> Any:
    array = as_array(a)
    result = _as_float(array).dtype if dtype is None else dtype
    count = _count(array, axis, keepdims, where)
    return _averaged(array, count, result, axis=axis, keepdims=keepdims, where=where)


@lowers(np.var)
def var(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    *,
    ddof: Any = 0,
    keepdims: Any = False,
    where: Any = True,
    correction: Any = None,
) -> Any:
    """Two passes, as in NumPy, which keeps it accurate when the mean is large."""
    array = as_array(a)
    deviation = array - mean(array, axis, dtype, keepdims=True, where=where)
    result = deviation.dtype if dtype is None else dtype
    freedom = _count(array, axis, keepdims, where) - (ddof if correction is None else correction)
    freedom = np.maximum(freedom, 0) if type(freedom) is not int else max(freedom, 0)
    squares = deviation * deviation
    return _averaged(squares, freedom, result, axis=axis, keepdims=keepdims, where=where)


@lowers(np.std)
def std(a: Any, axis: Any = None, dtype: Any = None, **options: Any) -> Any:
    variance = call(np.var, a, axis, dtype, **options)
    return np.sqrt(variance).astype(variance.dtype)


@lowers(np.average)
def average(a: Any, axis: Any = None, weights: Any = None, *, keepdims: Any = False) -> Any:
    array = as_array(a)
    if weights is None:
        return mean(array, axis, keepdims=keepdims)
    given = as_array(weights)
    if given.shape != array.shape:
        if axis is None:
            raise TypeError("Axis must be specified when shapes of a and weights differ.")
        axes = read_axes(axis, array.ndim)
        if len(axes) != 1 or given.shape != (array.shape[axes[0]],):
            raise NoLowering
        given = given.reshape([-1 if each in axes else 1 for each in range(array.ndim)])
    dtype = np.result_type(_as_float(array).dtype, given.dtype)
    scale = reduce(np.add, given, axis, dtype, keepdims=keepdims)
    current_trace().require((scale != 0).all().expr, "the weights sum to zero. Test them first")
    return reduce(np.add, np.multiply(array, given, dtype=dtype), axis, keepdims=keepdims) / scale


def _replacing_nan(function: Function, fill: Any, a: Any, *args: Any, **options: Any) -> Any:
    array: Any = as_array(a)
    if is_inexact(array):
        array = np.where(np.isnan(array), array.dtype.type(fill), array)
    return call(function, array, *args, **options)


def _skipping_nan(function: Function, a: Any, *args: Any, where: Any = True, **options: Any) -> Any:
    array = as_array(a)
    if not is_inexact(array):
        return call(function, array, *args, where=where, **options)
    counted = ~np.isnan(array) & where
    result = call(function, array, *args, where=counted, **options)
    if not options.get("ddof"):
        return result
    axis = args[0] if args else options.get("axis")
    freedom = _count(array, axis, options.get("keepdims"), counted) - options["ddof"]
    return np.where(freedom > 0, result, np.nan)[()]


def _nan_extreme(ufunc: np.ufunc, a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    array = as_array(a)
    if not array.expr.dtype.is_float:
        return reduce(ufunc, array, axis, keepdims=keepdims)
    missing, fill = np.isnan(array), np.inf if ufunc is np.minimum else -np.inf
    extreme = reduce(ufunc, np.where(missing, fill, array), axis, keepdims=keepdims)
    return np.where(missing.all(axis, keepdims=keepdims), np.nan, extreme)[()]


@lowers(np.linalg.norm)
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: Any = False) -> Any:
    array = _as_inexact(as_array(x))
    axes = read_axes(axis, array.ndim)
    if (axis is None and ord is None) or (len(axes) == 2 and ord in (None, "fro")):
        return vector_norm(array, axis=axes, keepdims=keepdims)
    if len(axes) == 1 and not isinstance(ord, str):
        return vector_norm(array, axis=axes, keepdims=keepdims, ord=2 if ord is None else ord)
    if len(axes) != 2 or ord not in (1, -1, np.inf, -np.inf):
        raise NoLowering
    sums = abs(array).sum(axes[0] if abs(ord) == 1 else axes[1], keepdims=True)
    return reduce(np.maximum if ord > 0 else np.minimum, sums, axes, keepdims=keepdims)


@lowers(np.linalg.vector_norm)
def vector_norm(x: Any, /, *, axis: Any = None, keepdims: Any = False, ord: Any = 2) -> Any:
    array = _as_inexact(as_array(x))
    over = partial(reduce, axis=axis, keepdims=keepdims)
    if ord == 2:
        return np.sqrt(over(np.add, array * array))
    if ord in (np.inf, -np.inf):
        return over(np.maximum, abs(array), initial=0) if ord > 0 else over(np.minimum, abs(array))
    if ord in (0, 1):
        return over(np.add, abs(array) if ord else (array != 0).astype(array.dtype))
    return (over(np.add, abs(array) ** ord) ** (1 / ord)).astype(array.dtype)


@lowers(np.diff)
def diff(a: Any, n: Any = 1, axis: Any = -1, prepend: Any = None, append: Any = None) -> Any:
    array = as_array(a)
    if n < 0 or array.ndim == 0:
        raise NoLowering
    axis = read_axis(axis, array.ndim)
    if n > 0:
        edge = [1 if each == axis else size for each, size in enumerate(array.shape)]
        parts = [as_array(part) for part in (prepend, array, append) if part is not None]
        array = concatenate([p if p.ndim else np.broadcast_to(p, edge) for p in parts], axis)
    subtract = np.not_equal if array.dtype == np.bool_ else np.subtract
    for _ in range(n):
        array = subtract(along(array, axis, 1, None), along(array, axis, None, -1))
    return array


@lowers(np.gradient)
def gradient(f: Any, *varargs: Any, axis: Any = None) -> Any:
    array = _as_inexact(as_array(f))
    axes = read_axes(axis, array.ndim)
    spacings = varargs * len(axes) if len(varargs) == 1 else varargs or (1.0,) * len(axes)
    is_uniform = len(spacings) == len(axes) and not any(np.ndim(each) for each in spacings)
    if not is_uniform or any(array.shape[each] < 2 for each in axes):
        raise NoLowering
    slopes = [_slope(array, *pair) for pair in zip(axes, map(operand, spacings), strict=True)]
    return slopes[0] if len(slopes) == 1 else tuple(slopes)


def _slope(array: Traced, axis: int, spacing: Any) -> Any:
    part = partial(along, array, axis)
    first = (part(1, 2) - part(0, 1)) / spacing
    inner = (part(2, None) - part(None, -2)) / (2.0 * spacing)
    last = (part(-1, None) - part(-2, -1)) / spacing
    return np.concatenate([first, inner, last], axis).astype(array.dtype)


@lowers(np.trapezoid)
def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: Any = -1) -> Any:
    heights, widths = as_array(y), dx
    axis = read_axis(axis, heights.ndim)
    if x is not None and np.ndim(x) == 1:
        widths = diff(x).reshape([-1 if each == axis else 1 for each in range(heights.ndim)])
    elif x is not None:
        widths = diff(x, axis=axis - heights.ndim)
    pairs = along(heights, axis, 1, None) + along(heights, axis, None, -1)
    return (widths * pairs / 2.0).sum(axis)


LOWERINGS.update(
    {
        np.nansum: partial(_replacing_nan, np.sum, 0),
        np.nanprod: partial(_replacing_nan, np.prod, 1),
        np.nancumsum: partial(_replacing_nan, np.cumsum, 0),
        np.nancumprod: partial(_replacing_nan, np.cumprod, 1),
        np.nanmean: partial(_skipping_nan, np.mean),
        np.nanvar: partial(_skipping_nan, np.var),
        np.nanstd: partial(_skipping_nan, np.std),
        np.nanmin: partial(_nan_extreme, np.minimum),
        np.nanmax: partial(_nan_extreme, np.maximum),
    }
)
