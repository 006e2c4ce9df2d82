"""Reductions and scans with one combiner: sum, max, any, argmin, cumsum and their relatives."""

from functools import partial
from typing import Any

import numpy as np

from eqsat.frontend.tracing.interception import LOWERINGS, call, lowers
from eqsat.frontend.tracing.lowerings.elementwise import deliver
from eqsat.frontend.tracing.standins.array import Traced, new_array, new_result
from eqsat.frontend.tracing.standins.numbers import as_dim
from eqsat.frontend.tracing.standins.operands import (
    as_array,
    convert,
    element_type,
    expr_of,
    layout_like,
    read_axes,
    read_axis,
    stretched,
)
from eqsat.frontend.tracing.standins.views import reshaped
from eqsat.ir import DType, Expr, make, tensors

_COMBINERS: dict[np.ufunc, str] = {
    np.add: "add", np.multiply: "mul", np.minimum: "min", np.maximum: "max",
    np.logical_and: "and", np.logical_or: "or",
}  # fmt: skip


def _result_dtype(ufunc: np.ufunc, array: Traced, dtype: Any, out: Any) -> DType:
    if ufunc in (np.logical_and, np.logical_or):
        return DType.BOOL
    if dtype is not None or out is not None:
        return element_type(out.dtype if dtype is None else dtype)
    own = array.expr.dtype
    return tensors.accumulator_dtype(own) if ufunc in (np.add, np.multiply) else own


def working_dtype(dtype: DType) -> DType:
    """The dtype to accumulate in: NumPy sums 16-bit floats in float32."""
    return DType.FLOAT32 if dtype.is_float and dtype.bits == 16 else dtype


def _finish(value: Expr, like: Traced, axes: tuple[int, ...], keepdims: Any, out: Any) -> Traced:
    if keepdims:
        sizes = enumerate(like.expr.shape)
        value = reshaped(value, tuple(1 if axis in axes else size for axis, size in sizes))
    order = layout_like([like])
    if order and not keepdims:
        kept = [axis for axis in range(like.ndim) if axis not in axes]
        order = tuple(kept.index(axis) for axis in order if axis in kept)
    result = new_result(value, order)
    return result if out is None else deliver(result, out, "unsafe")


def reduce(
    ufunc: np.ufunc,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: Any = False,
    initial: Any = None,
    where: Any = True,
) -> Traced:
    array, out = as_array(a), out[0] if isinstance(out, tuple) else out
    axes = read_axes(None if array.ndim == 0 and axis in (0, -1) else axis, array.ndim)
    result = _result_dtype(ufunc, array, dtype, out)
    values = convert(convert(array.expr, result), working_dtype(result))
    if where is not True:
        values = _with_neutral(ufunc, values, stretched(as_array(where).expr, array.shape), initial)
    if ufunc.identity is None and any(array.shape[each] == 0 for each in axes):
        if initial is None:
            raise ValueError(
                f"zero-size array to reduction operation {ufunc.__name__} which has no identity"
            )
        kept = tuple(size for each, size in enumerate(array.shape) if each not in axes)
        return _finish(stretched(expr_of(initial, result), kept), array, axes, keepdims, out)
    total = tensors.reduce(_COMBINERS[ufunc], values, axes, dtype=values.dtype)
    if ufunc is np.add and result.is_float and initial is None and where is True:
        total = _with_sign_of_zero(total, values, axes, result)
    if initial is not None:
        total = call(ufunc, new_array(total), new_array(expr_of(initial, total.dtype))).expr
    return _finish(convert(total, result), array, axes, keepdims, out)


def _with_sign_of_zero(total: Expr, values: Expr, axes: tuple[int, ...], dtype: DType) -> Expr:
    """NumPy's sums start from 0.0, but those of bfloat16 from the first term, which may be -0.0."""
    if dtype is not DType.BFLOAT16:
        return total if axes else total + 0.0
    if any(as_dim(values.shape[axis]) == 0 for axis in axes):
        return total
    is_negative = tensors.reduce("and", make("signbit", [values]), axes, dtype=DType.BOOL)
    return make("where", [is_negative, -abs(total), total])


def _with_neutral(ufunc: np.ufunc, values: Expr, mask: Expr, initial: Any) -> Expr:
    neutral = initial if ufunc.identity is None else ufunc.identity
    if neutral is None:
        raise ValueError(
            f"reduction operation '{ufunc.__name__}' does not have an identity, "
            "so to use a where mask one has to specify 'initial'"
        )
    return make("where", [mask, values, expr_of(neutral, values.dtype)])


def _without_dtype(
    ufunc: np.ufunc, a: Any, axis: Any = None, out: Any = None, *rest: Any, **options: Any
) -> Traced:
    return reduce(ufunc, a, axis, None, out, *rest, **options)


def _ufunc_reduce(ufunc: np.ufunc, array: Any, axis: Any = 0, *rest: Any, **options: Any) -> Traced:
    return reduce(ufunc, array, axis, *rest, **options)


def scan(ufunc: np.ufunc, a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Traced:
    array, out = as_array(a), out[0] if isinstance(out, tuple) else out
    if axis is None or array.ndim == 0:
        array, axis = array.flatten(), axis or 0
    result = _result_dtype(ufunc, array, dtype, out)
    values = convert(convert(array.expr, result), working_dtype(result))
    along = read_axis(axis, array.ndim)
    running = tensors.scan(_COMBINERS[ufunc], values, along, dtype=values.dtype)
    return _finish(convert(running, result), array, (), False, out)


def _accumulate(ufunc: np.ufunc, array: Any, axis: Any = 0, *rest: Any, **options: Any) -> Traced:
    return scan(ufunc, array, axis, *rest, **options)


def _arg_extreme(
    op: str, a: Any, axis: Any = None, out: Any = None, *, keepdims: Any = False
) -> Traced:
    array = as_array(a)
    searched = array.flatten() if axis is None or array.ndim == 0 else array
    along = read_axis(axis or 0, searched.ndim)
    if searched.shape[along] == 0:
        raise ValueError(f"attempt to get {op} of an empty sequence")
    values = searched.astype(np.uint8) if searched.dtype == np.bool_ else searched
    axes = tuple(range(array.ndim)) if axis is None else (along,)
    # NumPy gives positions in C order, whatever the order of the array.
    return _finish(make(op, [values.expr], (along,)), array.copy(), axes, keepdims, out)


@lowers(np.ptp)
def ptp(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    high, low = (reduce(ufunc, a, axis, keepdims=keepdims) for ufunc in (np.maximum, np.minimum))
    return high - low


@lowers(np.count_nonzero)
def count_nonzero(a: Any, axis: Any = None, *, keepdims: Any = False) -> Traced:
    return reduce(np.add, as_array(a).astype(np.bool_), axis, keepdims=keepdims)


LOWERINGS.update(
    {
        np.sum: partial(reduce, np.add),
        np.prod: partial(reduce, np.multiply),
        np.min: partial(_without_dtype, np.minimum),
        np.amin: partial(_without_dtype, np.minimum),
        np.max: partial(_without_dtype, np.maximum),
        np.amax: partial(_without_dtype, np.maximum),
        np.all: partial(_without_dtype, np.logical_and),
        np.any: partial(_without_dtype, np.logical_or),
        np.argmin: partial(_arg_extreme, "argmin"),
        np.argmax: partial(_arg_extreme, "argmax"),
        np.cumsum: partial(scan, np.add),
        np.cumprod: partial(scan, np.multiply),
    }
)
LOWERINGS.update({ufunc.reduce: partial(_ufunc_reduce, ufunc) for ufunc in _COMBINERS})
LOWERINGS.update({ufunc.accumulate: partial(_accumulate, ufunc) for ufunc in _COMBINERS})
