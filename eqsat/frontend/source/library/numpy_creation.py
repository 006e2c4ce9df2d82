"""NumPy's functions that make arrays."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from eqsat.frontend.source import prelude
from eqsat.frontend.source.builder.branching import for_each_option
from eqsat.frontend.source.builder.constants import (
    dtype_named,
    is_constant,
    python_value,
    with_items,
)
from eqsat.frontend.source.builder.frame import Frame
from eqsat.frontend.source.builder.kinds import (
    Number,
    Order,
    Static,
    element_kind,
    is_sequence,
    options_of,
)
from eqsat.frontend.source.builder.values import (
    NONE_VALUE,
    Value,
    boxed,
    cast_to,
    is_dense,
    literal,
    record,
    size_value,
    static,
)
from eqsat.frontend.source.errors import PathEnds, Unsupported
from eqsat.frontend.source.operations import sequences, subscripts
from eqsat.frontend.source.operations.arithmetic import converted, decided, plain, to_index
from eqsat.frontend.source.operations.list_dtypes import (
    DtypeVaries,
    array_by_contents,
    dtypes_by_mask,
)
from eqsat.frontend.source.operations.orders import is_sure_to_copy
from eqsat.frontend.source.operations.ranges import named, range_length
from eqsat.frontend.source.operations.whole_arrays import fill, materialize, new_array
from eqsat.frontend.source.table import HANDLERS, Method, handles
from eqsat.ir import DType, Expr, Size, const, tensors


def dtype_of(frame: Frame, spec: Value, default: DType) -> DType:
    if spec.is_none:
        return default
    dtype = dtype_named(python_value(spec)) if is_constant(spec) else None
    if dtype is None:
        raise Unsupported("the dtype must be a constant: a bool, integer or float type")
    return dtype


def _held_dtype(frame: Frame, value: Value, dtype: Value) -> DType:
    """Return the dtype that `np.array` gives."""
    first, *others = dtypes_by_mask(value.kind)
    if others and dtype.is_none:
        raise DtypeVaries(value)
    return dtype_of(frame, dtype, first)


def _first_shape(frame: Frame, value: Value) -> Value:
    """Return the shape of a nested sequence, going by its first elements."""
    if value.is_number or value.is_array:
        return record(tuple, map(size_value, value.expr.shape))
    count = sequences.length(frame, value)
    if all(isinstance(option, Number) for option in options_of(element_kind(value.kind))):
        return record(tuple, [count])
    cause = "an empty list of rows makes an array of another rank. Use np.empty for it"
    frame.refuse_if(decided(plain("eq", count, 0)), cause)
    first = sequences.item_at(frame, value, literal(0).expr)
    return record(
        tuple, [count, *for_each_option(frame, partial(_first_shape, frame), first).items]
    )


@handles(np.array, np.copy, Method(np.ndarray, "copy"))
def _new_array(frame: Frame, object: Value, dtype: Value = NONE_VALUE) -> Value:
    if dtype.is_none and is_sequence(object.kind):
        return array_by_contents(frame, object)
    return boxed(_array(frame, object, dtype))


@handles(np.asarray, np.asanyarray)
def _asarray(frame: Frame, a: Value, dtype: Value = NONE_VALUE) -> Value:
    return boxed(as_array(frame, a, dtype))


@handles(Method(np.generic, "copy"))
def _array(frame: Frame, object: Value, dtype: Value = NONE_VALUE) -> Value:
    if object.form is range:
        object = frame.call(np.arange, *object.items)
    holds_objects = object.is_tuple and any(isinstance(i.kind, Static) for i in object.items)
    if holds_objects or not (object.is_number or object.is_array or is_sequence(object.kind)):
        frame.refuse_if(const(True), "an array can hold only numbers here")
        raise PathEnds
    held = _held_dtype(frame, object, dtype)
    if object.is_number:
        if object.is_weak and held.is_integer:
            return subscripts.as_stored(frame, object, held)
        return converted(object, held, weak=False)
    if object.is_array:
        return materialize(frame, cast_to(object.expr, held))
    result = with_shape(frame, _first_shape(frame, object), partial(_new, frame, held, None))
    if object.is_tuple and result.expr.ndim == 1:
        for position, item in enumerate(object.items):
            subscripts.write(frame, result, literal(position), item)
    else:
        frame.call(prelude.arrays.copy_rows, result, object)
    return result


def as_array(frame: Frame, a: Value, dtype: Value = NONE_VALUE) -> Value:
    """As `np.asarray`, but a number that is not boxed stays so."""
    is_ready = a.is_array and dtype_of(frame, dtype, a.expr.dtype) is a.expr.dtype
    return a if is_ready or (a.is_boxed and dtype.is_none) else _array(frame, a, dtype)


@handles(np.ascontiguousarray)
def _contiguous(frame: Frame, a: Value, dtype: Value = NONE_VALUE) -> Value:
    if a.is_number:
        return frame.call(np.ravel, as_array(frame, a, dtype))
    if not a.is_array or dtype_of(frame, dtype, a.expr.dtype) is not a.expr.dtype:
        return _array(frame, a, dtype)
    return in_c_order(frame, a)


def in_c_order(frame: Frame, a: Value) -> Value:
    """NumPy copies only if the strides turn out not to be in C order."""
    if is_dense(a):
        return a
    copy = materialize(frame, a.expr)
    return copy if is_sure_to_copy(frame, a.expr, np.ravel) else frame.view_copy(copy, a.expr)


@handles(Method(np.ndarray, "astype"), Method(np.generic, "astype"))
def _astype(frame: Frame, a: Value, dtype: Value, *, copy: Value | None = None) -> Value:
    if copy is not None and copy.known is None:
        raise Unsupported("copy must be a constant")
    result = _array(frame, a, dtype) if copy is None or copy.known else as_array(frame, a, dtype)
    return boxed(result) if a.is_boxed else result


@handles(Method(np.ndarray, "conj"), Method(np.ndarray, "conjugate"))
def _conjugate(frame: Frame, a: Value, /) -> Value:
    """Unlike the function, the method returns a real array itself."""
    return a


def _scalar_type(dtype: DType, frame: Frame, value: Value | None = None, /) -> Value:
    return as_array(frame, value or literal(0), static(dtype.numpy))


for _dtype in (dtype for dtype in DType if dtype not in (DType.INDEX, DType.BFLOAT16)):
    HANDLERS[_dtype.numpy.type] = partial(_scalar_type, _dtype)


def with_shape(frame: Frame, shape: Value, then: Callable[[list[Value]], Value]) -> Value:
    def with_sizes(items: Sequence[Value]) -> Value:
        return then([named(frame, to_index(frame, item)) for item in items])

    shape = frame.call(list, shape) if shape.is_array else shape
    return with_sizes([shape]) if shape.is_number else with_items(frame, shape, with_sizes)


def checked_size(frame: Frame, size: Value) -> Size:
    negative = plain("lt", size, 0)
    frame.raise_if(negative.expr, ValueError, "negative dimensions are not allowed")
    if size.known is not None:
        return max(int(size.known), 0)
    return (
        size.expr if size.expr.op == "var" and size.expr.bounds[0] == 0 else frame.size(size.expr)
    )


def _new(
    frame: Frame, dtype: DType, value: Value | None, sizes: list[Value], order: Order = ()
) -> Value:
    if not sizes:
        raise Unsupported("an array with no dimensions is not supported. Use a number")
    result = new_array(frame, dtype, [checked_size(frame, size) for size in sizes], order)
    if value is not None:
        fill(frame, result.expr, value)
    return result


def _filled(value: Value | None, frame: Frame, shape: Value, dtype: Value = NONE_VALUE) -> Value:
    held = dtype_of(frame, dtype, DType.FLOAT64)
    return with_shape(frame, shape, partial(_new, frame, held, value))


def _filled_like(
    value: Value | None,
    frame: Frame,
    a: Value,
    dtype: Value = NONE_VALUE,
    shape: Value = NONE_VALUE,
) -> Value:
    like = as_array(frame, a)
    held = dtype_of(frame, dtype, like.expr.dtype)
    if shape.is_none:
        return _new(frame, held, value, list(map(size_value, like.expr.shape)), like.order)
    return with_shape(frame, shape, partial(_new, frame, held, value))


for _name, _value in (("empty", None), ("zeros", literal(0)), ("ones", literal(1))):
    HANDLERS[getattr(np, _name)] = partial(_filled, _value)
    HANDLERS[getattr(np, f"{_name}_like")] = partial(_filled_like, _value)


@handles(np.full)
def _full(frame: Frame, shape: Value, fill_value: Value, dtype: Value = NONE_VALUE) -> Value:
    held = _held_dtype(frame, fill_value, dtype)
    return _filled(as_operand(frame, fill_value), frame, shape, static(held.numpy))


@handles(np.full_like)
def _full_like(frame: Frame, a: Value, fill_value: Value, dtype: Value = NONE_VALUE) -> Value:
    return _filled_like(as_operand(frame, fill_value), frame, a, dtype)


@handles(np.arange)
def _arange(frame: Frame, /, *ends: Value, dtype: Value = NONE_VALUE) -> Value:
    if any(end.is_number and end.expr.dtype.is_float for end in ends):
        parts = [literal(0), *ends, literal(1)][len(ends) > 1 :][:3]
        held = dtype_of(frame, dtype, DType.FLOAT64)
        if not held.is_float:
            raise Unsupported("arange of floats must have a float dtype")
        return as_array(frame, frame.call(prelude.arrays.float_range, *parts), dtype)
    if len(ends) == 3 and ends[2].is_number:
        frame.raise_if(decided(plain("eq", ends[2], 0)), ZeroDivisionError, "division by zero")
    start, stop, step = frame.call(range, *ends).items
    count = checked_size(frame, range_length(start, stop, step))
    values = cast_to(tensors.ramp(start.expr, step.expr, count), DType.INT64)
    return materialize(frame, cast_to(values, dtype_of(frame, dtype, DType.INT64)))


def as_operand(frame: Frame, value: Value) -> Value:
    return value if value.is_number else as_array(frame, value)


def one_element(frame: Frame, value: Value) -> Expr:
    copy = _new(frame, value.expr.dtype, value, [literal(1)])
    return (frame.view_copy(copy, value.expr) if value.is_boxed else copy).expr
