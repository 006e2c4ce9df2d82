"""Elementwise functions that are not ufuncs, conversions, and questions about an array's type."""

import math
from typing import Any

import numpy as np

from eqsat.frontend.tracing.interception import LOWERINGS, Function, NoLowering, call, lowers
from eqsat.frontend.tracing.lowerings.ufuncs import store_into
from eqsat.frontend.tracing.standins import methods
from eqsat.frontend.tracing.standins.array import PyType, Traced, is_weak, new_array, new_result
from eqsat.frontend.tracing.standins.numbers import value_now
from eqsat.frontend.tracing.standins.operands import (
    align,
    as_array,
    assignable,
    common_dtype,
    convert,
    element_type,
    expr_of,
    is_computed_int,
    is_inexact,
    layout_like,
    operand,
    read_axes,
)
from eqsat.frontend.tracing.standins.views import ViewStep
from eqsat.frontend.tracing.trace import refuse
from eqsat.ir import DType, Expr, make
from eqsat.ir.promotion import CLIP_DROPS_BOUNDS


def order_of(array: Traced, order: str | None) -> tuple[int, ...]:
    """The order of axes that NumPy's `order` argument asks for in a copy of `array`."""
    forward = tuple(range(array.ndim))
    if order == "F" or (order != "C" and not array.is_dense and array.T.is_dense):
        return forward[::-1]
    is_forward = order in ("C", "A") or array.is_dense
    return forward if is_forward else array.arrangement.full_order(array.ndim)


@lowers(np.where)
def where(condition: Any, *branches: Any) -> Traced:
    if not branches:
        raise NoLowering
    if len(branches) != 2:
        raise ValueError("either both or neither of x and y should be given")
    test, values = as_array(condition), [operand(each) for each in branches]
    dtype = element_type(common_dtype(*values))
    exprs = [_branch(each, dtype) for each in values]
    result = make("where", align([convert(test.expr, DType.BOOL), *exprs]))
    return new_array(result, layout_like([test, *values]))


def _branch(value: Any, dtype: DType) -> Expr:
    is_int = type(value_now(value)) is int and dtype.is_integer
    if is_int and not dtype.limits[0] <= value <= dtype.limits[1]:
        # Some versions of NumPy wrap a Python int that does not fit, and others raise.
        value = np.where(True, int(value), dtype.numpy.type(0))
    return expr_of(as_array(value) if is_computed_int(value) else value, dtype)


@lowers(np.select)
def select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    if len(condlist) != len(choicelist):
        raise ValueError("list of cases must be same length as list of conditions")
    choices = [operand(each) for each in (*choicelist, default)]
    dtype = element_type(common_dtype(*choices))
    *cases, result = (new_array(convert(as_array(each).expr, dtype)) for each in choices)
    for condition, case in zip(list(condlist)[::-1], cases[::-1], strict=True):
        if as_array(condition).dtype != np.bool_:
            raise TypeError("invalid entry in condlist: should be boolean ndarray")
        result = where(condition, case, result)
    return result


@lowers(np.piecewise)
def piecewise(x: Any, condlist: Any, funclist: Any, *args: Any, **options: Any) -> Any:
    array = as_array(x)
    masks = [
        as_array(c) != 0 for c in (condlist if isinstance(condlist, list | tuple) else [condlist])
    ]
    if len(funclist) == len(masks) + 1:
        masks.append(~np.any(np.stack(masks), axis=0))
    if len(funclist) != len(masks):
        raise ValueError("piecewise takes a function for each condition, and one more at most")
    result = np.zeros_like(array)
    for mask, piece in zip(masks, funclist, strict=True):
        result[mask] = piece(array[mask], *args, **options) if callable(piece) else piece
    return result


@lowers(np.clip)
def clip(
    a: Any,
    a_min: Any = None,
    a_max: Any = None,
    out: Any = None,
    *,
    min: Any = None,
    max: Any = None,
) -> Any:
    array = as_array(a)
    low: Any = min if a_min is None else a_min
    high: Any = max if a_max is None else a_max
    if low is None and high is None and not CLIP_DROPS_BOUNDS:
        raise NoLowering
    if array.expr.dtype.is_integer and CLIP_DROPS_BOUNDS:
        least, greatest = array.expr.dtype.limits
        low = None if type(value_now(low)) is int and low <= least else low
        high = None if type(value_now(high)) is int and high >= greatest else high
        if low is not None and is_computed_int(low):
            low = np.maximum(low, least).item()
        if high is not None and is_computed_int(high) and array.itemsize < 8:
            high = np.minimum(high, greatest).item()
    bounds = [operand(bound) for bound in (low, high) if bound is not None]
    dtype = common_dtype(array, *bounds)
    if len(bounds) == 2 and DType.BFLOAT16 is array.expr.dtype:  # It has no loop of its own.
        dtype = common_dtype(array.astype(np.float32), *bounds)
    result = array.astype(dtype)
    for ufunc, bound in ((np.maximum, low), (np.minimum, high)):
        result = result if bound is None else call(ufunc, result, bound)
    return result if out is None else deliver(result, out)


def deliver(result: Traced, out: Any, casting: Any = "same_kind") -> Traced:
    """Copy a function's result to its `out` argument."""
    _require_castable(result.dtype, getattr(out, "dtype", result.dtype), casting)
    return store_into(out, result.expr)


def _require_castable(source: np.dtype[Any], target: np.dtype[Any], casting: Any) -> None:
    if not np.can_cast(source, target, casting):
        raise TypeError(
            f"Cannot cast array data from {source!r} to {target!r} "
            f"according to the rule {casting!r}"
        )


@lowers(np.round, np.around)
def round_(a: Any, decimals: Any = 0) -> Any:
    array, digits = as_array(a), int(decimals)
    if array.expr.dtype.is_integer and digits >= 0:
        return new_result(array.expr)
    scale = 10.0 ** abs(digits)
    if digits >= 0:
        return np.rint(array * scale) / scale if digits else np.rint(array)
    return (np.rint(array / scale) * scale).astype(array.dtype)


@lowers(np.nan_to_num)
def nan_to_num(
    x: Any, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None
) -> Any:
    result = array = as_array(x)
    if is_inexact(array):
        largest = np.finfo(array.dtype).max
        for test, replacement in (
            (np.isnan(array), nan),
            (array == np.inf, largest if posinf is None else posinf),
            (array == -np.inf, -largest if neginf is None else neginf),
        ):
            result = where(test, new_array(expr_of(replacement, array.expr.dtype)), result)
    return new_result(result.expr) if copy else store_into(array, result.expr)


@lowers(np.isclose)
def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    x, y = operand(a), operand(b) * 1.0
    close = (abs(x - y) <= atol + rtol * abs(y)) & np.isfinite(y) | np.equal(x, y)
    return close | np.isnan(x) & np.isnan(y) if equal_nan else close


@lowers(np.allclose)
def allclose(*args: Any, **options: Any) -> Any:
    return isclose(*args, **options).all().item()


@lowers(np.array_equal)
def array_equal(a1: Any, a2: Any) -> Any:
    left, right = as_array(a1), as_array(a2)
    return left.shape == right.shape and (left == right).all().item()


@lowers(np.sinc)
def sinc(x: Any) -> Any:
    angle = np.pi * as_array(x)
    with np.errstate(all="ignore"):
        at_zero = float(np.sinc(angle.dtype.type(0)))  # NumPy 2.0 gives NaN for float16.
    return where(angle == 0, at_zero, np.sin(angle) / angle)[()]


@lowers(np.polyval)
def polyval(p: Any, x: Any) -> Any:
    points, coefficients = as_array(x), as_array(p)
    total = np.zeros_like(points)
    for coefficient in coefficients:
        total = total * points + coefficient
    return total


@lowers(methods.astype)
def astype(
    array: Any,
    dtype: Any,
    order: str = "K",
    casting: Any = "unsafe",
    subok: bool = True,
    copy: bool = True,
) -> Traced:
    source, target = as_array(array), element_type(dtype)
    if not np.dtype(dtype).isnative:
        raise refuse("a result cannot have another byte order", "Convert it outside")
    _require_castable(source.dtype, target.numpy, casting)
    if not copy and target is source.expr.dtype and _lies_in(source, order):
        return source
    wrap = new_array if source.kind is PyType.ARRAY else new_result
    return wrap(convert(source.expr, target), order_of(source, order))


def _lies_in(array: Traced, order: str | None) -> bool:
    if order in ("K", None):
        return True
    return (order != "F" and array.is_dense) or (order != "C" and array.T.is_dense)


@lowers("astype")
def astype_function(x: Any, dtype: Any, *, copy: bool = True) -> Traced:
    return astype(x, dtype, copy=copy)


@lowers(methods.view_as)
def view_as(array: Traced, dtype: Any = None) -> Any:
    target = array.expr.dtype if dtype is None else element_type(dtype)
    if target.bits != array.expr.dtype.bits:
        raise refuse("a view that changes the item size cannot be traced", "Use astype and shifts")

    def reinterpret(value: Expr, wanted: DType) -> Expr:
        if DType.BOOL in (value.dtype, wanted) or value.dtype is wanted:
            return convert(value, wanted)
        return make("bitcast", [value], (wanted,))

    step = ViewStep(lambda x: reinterpret(x, target), lambda x, part: reinterpret(part, x.dtype))
    view = array.viewed(step, array.element_strides)
    return view if array.kind is PyType.ARRAY else view[()]


@lowers(np.copy)
def copy(a: Any, order: str = "K", subok: bool = False) -> Traced:
    array = as_array(a)
    return new_array(array.expr, order_of(array, order))


@lowers(np.copyto)
def copyto(dst: Any, src: Any, casting: Any = "same_kind", where: Any = True) -> None:
    source = operand(src)
    dtype = common_dtype(dst, source) if is_weak(source) else source.dtype
    _require_castable(dtype, dst.dtype, casting)
    store_into(dst, assignable(source, element_type(dst.dtype), dst.shape), where)


@lowers(np.putmask)
def putmask(a: Any, mask: Any, values: Any) -> None:
    repeated = call(np.resize, values, a.shape) if np.shape(values) not in ((), a.shape) else values
    copyto(a, repeated, "unsafe", as_array(mask).astype(np.bool_).reshape(a.shape))


@lowers(np.size)
def size(a: Any, axis: Any = None) -> Any:
    array = as_array(a)
    return math.prod(array.shape[each] for each in read_axes(axis, array.ndim))


def _about_types(function: Function) -> Function:
    """Answer a question that depends only on dtypes, by asking NumPy about small real arrays."""

    def sample(value: Any) -> Any:
        if is_weak(value):
            return value.__class__(0)
        return np.zeros((), value.dtype) if type(value) is Traced else value

    return lambda *args, **options: function(*map(sample, args), **options)


LOWERINGS.update(
    {
        np.real: as_array,
        np.imag: lambda val: new_result(call(np.zeros_like, as_array(val)).expr),
        np.fix: lambda x: call(np.trunc, x),
        np.isposinf: lambda x: as_array(x) == np.inf,
        np.isneginf: lambda x: as_array(x) == -np.inf,
        np.ndim: lambda a: 0 if is_weak(a) else as_array(a).ndim,
        np.shape: lambda a: () if is_weak(a) else as_array(a).shape,
        np.isscalar: lambda element: isinstance(element, int | float | np.generic),
        np.iterable: lambda y: isinstance(y, list | tuple) or np.ndim(y) > 0,
        np.result_type: _about_types(np.result_type),
        np.can_cast: _about_types(np.can_cast),
        np.iscomplexobj: _about_types(np.iscomplexobj),
        np.isrealobj: _about_types(np.isrealobj),
    }
)
