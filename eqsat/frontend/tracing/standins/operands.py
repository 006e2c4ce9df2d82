"""Turns what NumPy accepts as an operand into an expression of the wanted dtype and shape."""

import enum
import operator
import signal
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from eqsat.errors import TypeCheckError
from eqsat.frontend.tracing.interception import Tracer, call, has_tracers, leaves_of, map_leaves
from eqsat.frontend.tracing.standins.array import PyType, Traced, is_weak, new_array
from eqsat.frontend.tracing.standins.numbers import (
    Dim,
    Number,
    as_dims,
    as_integer,
    as_sizes,
    compute,
    value_now,
)
from eqsat.frontend.tracing.standins.strides import axis_order, sizes_now
from eqsat.frontend.tracing.standins.views import Storage, reshaped
from eqsat.frontend.tracing.trace import current_trace, refuse
from eqsat.ir import DType, Expr, as_dtype, const, make, promotion
from eqsat.ir.views import resized

COMPLEX_WAY_OUT = "Keep the real and imaginary parts in two real arrays"
# NumPy 2.0 promotes a member of an IntEnum, such as this one, as it does a plain int.
_ENUMS_ARE_WEAK = (np.ones(1, np.int8) * signal.SIGINT).dtype == np.int8


def element_type(dtype: Any) -> DType:
    """The IR's type for a NumPy dtype."""
    dtype = np.dtype(dtype)
    if dtype.kind == "c":
        raise refuse("complex numbers cannot be compiled", COMPLEX_WAY_OUT)
    try:
        return as_dtype(dtype)
    except TypeCheckError:
        raise refuse(
            f"arrays of {dtype} cannot be compiled", "Convert to a bool, integer or float dtype"
        ) from None


def is_real_array(value: object) -> bool:
    return issubclass(type(value), np.ndarray)


def is_inexact(array: Traced) -> bool:
    """Whether NumPy's Python code takes the array for a float. It does not know bfloat16."""
    return issubclass(array.dtype.type, np.inexact)


def is_computed_int(value: Any) -> bool:
    """Whether this stands for a Python int that comes from an array, as `int(x[0])` does."""
    return type(value) is Traced and value.__class__ is int


def as_array(value: Any) -> Traced:
    """What `np.asarray` would give, except that a traced NumPy scalar stays as it is."""
    if type(value) is Traced:
        if value.kind is not PyType.PYTHON_SCALAR:
            return value
        expr = expr_of(value, DType.INT64) if is_computed_int(value) else value.expr
        return Traced(Storage(expr), PyType.NUMPY_SCALAR)
    if type(value) is Number:
        dtype = DType.INT64 if value.is_int else DType.FLOAT64
        return Traced(Storage(_from_number(value, dtype)), PyType.NUMPY_SCALAR)
    if isinstance(value, list | tuple) and has_tracers(value):
        stacked: Traced = call(np.stack, value)
        return stacked
    if is_real_array(value) and type(value) not in (np.ndarray, np.memmap):
        raise refuse(
            f"{type(value).__name__} is a subclass of ndarray with a meaning of its own",
            "Convert it with np.asarray outside the jitted function",
        )
    array = np.asarray(value)
    element_type(array.dtype)
    order = axis_order(array.strides) if array.ndim > 1 else None
    return new_array(current_trace().constant(array), order)


def adopted(result: Any) -> Any:
    """Trace the arrays that NumPy has just made, so that traced values can index and fill them."""

    def adopt(value: Any) -> Any:
        is_plain = type(value) is np.ndarray and value.dtype.kind in "biuf" and value.itemsize <= 8
        return as_array(value) if is_plain else value

    return map_leaves(adopt, result) if isinstance(result, tuple | list) else adopt(result)


def operand(value: Any) -> Any:
    """Like `as_array`, but Python's numbers stay weak."""
    if isinstance(value, enum.Enum) and isinstance(value, int) and _ENUMS_ARE_WEAK:
        return int(value)
    return value if is_weak(value) else as_array(value)


def promotion_key(value: Any) -> Any:
    """What `ufunc.resolve_dtypes` takes for an operand: a dtype, or the type of a weak number."""
    if not is_weak(value):
        return value.dtype
    return np.dtype(bool) if value.__class__ is bool else value.__class__


def common_dtype(*operands: Any) -> np.dtype[Any]:
    samples = [each.__class__(0) if is_weak(each) else each.dtype for each in operands]
    return np.result_type(*samples)


def convert(value: Expr, dtype: DType) -> Expr:
    """Cast as `astype` does."""
    if value.dtype is dtype:
        return value
    if value.op == "const" and dtype is not DType.INDEX:
        with np.errstate(all="ignore"):
            return const(np.array(value.value, value.dtype.numpy).astype(dtype.numpy).item(), dtype)
    return make("cast", [value], (dtype,))


def expr_of(value: Any, dtype: DType) -> Expr:
    """An operand's value in `dtype`. A Python int has to fit, as in NumPy."""
    if type(value) is Number:
        return _from_number(value, dtype)
    if type(value) in (bool, int, float):
        with np.errstate(all="ignore"):
            return const(np.array(value, dtype.numpy).item(), dtype)
    if not is_computed_int(value):
        return convert(as_array(value).expr, dtype)
    if dtype.is_integer and dtype is not value.expr.dtype:
        return promotion.convert(convert(value.expr, DType.INDEX), dtype)
    return convert(value.expr, dtype)


def require_fits(value: Any, dtype: DType) -> None:
    """Check that each scalar in `value` fits an integer dtype. Only an array is cast regardless."""
    for scalar in leaves_of(value) if dtype.is_integer else ():
        is_scalar = type(scalar) is Traced or isinstance(scalar, np.generic)
        if is_scalar and not np.can_cast(scalar.dtype, dtype.numpy):
            number, (low, high) = as_array(scalar), dtype.limits
            if number.expr.dtype.is_float:
                wide = number.astype(np.float64)
                fits = (wide > low - 1.0) & (wide < high + 1.0)
            else:
                fits = (number >= low) & (number <= high)
            cause = f"a number does not fit {dtype}. Clip it, or convert it with astype"
            current_trace().require(fits.all().expr, cause)


def _from_number(number: Number, dtype: DType) -> Expr:
    if number.is_size and not current_trace().has_launcher:
        return promotion.convert(number.as_size(), dtype)
    if dtype.is_float:
        real = compute(float, number) if number.is_int else number
        return convert(real.as_parameter(DType.FLOAT64), dtype)
    if dtype is DType.BOOL:
        return const(bool(number))
    whole = number if number.is_int else compute(int, number)
    low, high = dtype.limits
    if low <= whole <= min(high, DType.INDEX.limits[1]):
        return convert(whole.as_parameter(DType.INDEX), dtype)
    return expr_of(whole.pin(), dtype)


def show_shape(shape: Iterable[Dim]) -> str:
    return str(tuple(shape)).replace(" ", "")


def broadcast_dims(shapes: Sequence[tuple[Dim, ...]]) -> tuple[Dim, ...]:
    """NumPy's broadcast shape. Of two equal sizes, a static one is kept."""
    result: list[Dim] = [1] * max(map(len, shapes), default=0)
    for shape in shapes:
        for axis, size in enumerate(shape, len(result) - len(shape)):
            merged = _broadcast_pair(result[axis], size)
            if merged is None:
                shown = " ".join(map(show_shape, shapes))
                raise ValueError(f"operands could not be broadcast together with shapes {shown}")
            result[axis] = merged
    return tuple(result)


def _broadcast_pair(left: Dim, right: Dim) -> Dim | None:
    for unit, other in ((left, right), (right, left)):
        if type(unit) is int and unit == 1:
            return other
    if value_now(left) == value_now(right) and left == right:
        return right if type(right) is int else left
    for unit, other in ((left, right), (right, left)):
        if value_now(unit) == 1 and unit == 1:
            return other
    return None


def aligned(value: Expr, shape: tuple[Dim, ...]) -> Expr:
    """Spell the sizes of a value that broadcasts to `shape` so that the IR can see that it does."""
    target = shape[len(shape) - value.ndim :]
    pairs = zip(sizes_now(value.shape), value.shape, target, strict=True)
    sizes = [1 if own == 1 or now != value_now(wanted) else wanted for now, own, wanted in pairs]
    return resized(value, as_sizes(sizes))


def align(values: Sequence[Expr]) -> list[Expr]:
    """Check that operands broadcast together, and make the IR agree."""
    shapes = {value.shape for value in values if value.shape}
    if len(shapes) < 2:
        return list(values)
    shape = broadcast_dims([as_dims(value.shape) for value in values])
    return [aligned(value, shape) for value in values]


def stretched(value: Expr, shape: tuple[Dim, ...]) -> Expr:
    """Broadcast a value to exactly `shape`."""
    own = as_dims(value.shape)
    pairs = zip(own[::-1], shape[::-1], strict=False)
    if len(own) > len(shape) or not all(_stretches(size, wanted) for size, wanted in pairs):
        raise ValueError(
            f"could not broadcast input array from shape {show_shape(own)} "
            f"into shape {show_shape(shape)}"
        )
    return make("broadcast_to", [aligned(value, shape)], (as_sizes(shape),))


def _stretches(size: Dim, wanted: Dim) -> bool:
    if type(size) is int and size == 1:
        return True
    return bool(size == wanted if value_now(size) == value_now(wanted) else size == 1)


def assignable(value: Any, dtype: DType, shape: tuple[Dim, ...]) -> Expr:
    """What `target[...] = value` stores in a target of this dtype and shape."""
    source = expr_of(value, dtype)
    extra = source.ndim - len(shape)
    if extra > 0 and all(size == 1 for size in as_dims(source.shape[:extra])):
        source = reshaped(source, source.shape[extra:])
    return stretched(source, shape)


def layout_like(operands: Iterable[Any]) -> tuple[int, ...] | None:
    """The order of axes in which NumPy lays out what it computes from these. None is C's."""
    arrays = [each for each in operands if type(each) is Traced and each.ndim > 1]
    if all(each.is_dense for each in arrays):
        return None
    iterator = np.nditer([*map(_miniature, arrays), None], ["zerosize_ok"])
    return axis_order(iterator.operands[-1].strides)


def _miniature(array: Traced) -> np.ndarray[Any, Any]:
    """A small real array that lies in the same way."""
    shape = [min(size, 2) for size in sizes_now(array.expr.shape)]
    return array.arrangement.filled(np.empty(shape))


def read_shape(shape: Any) -> tuple[Dim, ...]:
    """Read NumPy's `shape` argument: one integer or several."""
    several = np.ndim(shape) > 0 if isinstance(shape, Tracer) else isinstance(shape, Iterable)
    return tuple(map(as_integer, shape if several else [shape]))


def read_axis(axis: Any, ndim: int) -> int:
    return normalize_axis_index(operator.index(axis), ndim)


def read_axes(axis: Any, ndim: int) -> tuple[int, ...]:
    """Read NumPy's `axis` argument, in the order given. None is every axis."""
    if axis is None:
        return tuple(range(ndim))
    return normalize_axis_tuple(tuple(map(operator.index, read_shape(axis))), ndim)
