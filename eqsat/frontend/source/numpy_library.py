"""The NumPy functions that work on arrays of any size. `traced.py` has the rest, for fixed sizes."""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from eqsat.frontend.source import prelude, sequences, subscripts
from eqsat.frontend.source.arithmetic import converted, plain, to_index
from eqsat.frontend.source.branching import for_each_option
from eqsat.frontend.source.constants import (
    is_constant,
    python_value,
    with_items,
    with_python_values,
)
from eqsat.frontend.source.errors import PathEnds, Unsupported, wrong_type
from eqsat.frontend.source.frame import Frame
from eqsat.frontend.source.kinds import Array, Kind, Number, describe, element_kind, options_of
from eqsat.frontend.source.library import HANDLERS, REPLACEMENTS, Method, NotHandled, handles
from eqsat.frontend.source.ranges import named, range_length
from eqsat.frontend.source.values import (
    NONE_VALUE,
    Value,
    array,
    as_dtype,
    is_dense,
    literal,
    number,
    record,
    size_value,
    static,
)
from eqsat.frontend.source.whole_arrays import (
    allocate,
    elementwise,
    fill,
    materialize,
    resized,
    tensor,
    update,
    with_size,
)
from eqsat.ir import DType, Expr, Size, apply, tensors
from eqsat.ir.functions import FUNCTIONS
from eqsat.ir.promotion import strong
from eqsat.ir.sizes import exact_quotient, product, size_expr
from eqsat.ir.types import promote

REPLACEMENTS.update({
    np.nonzero: prelude.nonzero, np.flatnonzero: prelude.flat_nonzero, np.eye: prelude.eye,
    np.identity: prelude.identity, np.count_nonzero: prelude.count_nonzero,
    np.unravel_index: prelude.unravel, np.linspace: prelude.linspace,
    Method(np.ndarray, "item"): prelude.array_item, Method(np.ndarray, "fill"): prelude.array_fill,
    Method(np.ndarray, "tolist"): prelude.array_tolist, Method(np.ndarray, "sort"): prelude.array_sort,
    Method(np.ndarray, "flatten"): prelude.array_flatten,
})  # fmt: skip


def dtype_of(frame: Frame, spec: Value, default: DType) -> DType:
    if spec.is_none:
        return default
    dtype = frame.program.dtype_named(python_value(spec)) if is_constant(spec) else None
    if dtype is None:
        raise Unsupported("the dtype must be a constant: a bool, integer or float type")
    return dtype


def _held_dtype(kind: Kind) -> DType | None:
    """Return the dtype that `np.array` gives to a value of this kind."""
    found = []
    for option in options_of(kind):
        if isinstance(option, Number | Array):
            found.append(DType.INT64 if option.dtype is DType.INDEX else option.dtype)
        elif subscripts.is_sequence(option):
            found += filter(None, [_held_dtype(element_kind(option))])
    return reduce(promote, found) if found else None


def _first_shape(frame: Frame, value: Value) -> Value:
    """Return the shape of a nested sequence, going by its first elements."""
    if value.is_number or value.is_array:
        return record(tuple, map(size_value, value.expr.shape))
    count = sequences.length(frame, value)
    if all(isinstance(option, Number) for option in options_of(element_kind(value.kind))):
        return record(tuple, [count])
    frame.raise_if(plain("eq", count, 0).expr, ValueError, "an empty list of rows has no shape")
    first = sequences.item_at(frame, value, literal(0).expr)
    return record(
        tuple, [count, *for_each_option(frame, partial(_first_shape, frame), first).items]
    )


@handles(np.array, np.copy, Method(np.ndarray, "copy"))
def _array(frame: Frame, object: Value, dtype: Value = NONE_VALUE) -> Value:
    if object.form is range:
        object = frame.call(np.arange, *object.items)
    if not (object.is_number or object.is_array or subscripts.is_sequence(object.kind)):
        raise wrong_type(f"cannot make an array of numbers from {describe(object.kind)}")
    held = dtype_of(frame, dtype, _held_dtype(object.kind) or DType.FLOAT64)
    if object.is_number:
        return converted(object, held, weak=False)
    if object.is_array:
        return materialize(frame, as_dtype(object.expr, held))
    result = _with_shape(frame, _first_shape(frame, object), partial(_new, frame, held, None))
    if object.is_tuple and result.expr.ndim == 1:
        for position, item in enumerate(object.items):
            subscripts.write(frame, result, literal(position), item)
    else:
        frame.call(prelude.copy_rows, result, object)
    return result


@handles(np.asarray, np.asanyarray)
def as_array(frame: Frame, a: Value, dtype: Value = NONE_VALUE) -> Value:
    is_ready = a.is_array and dtype_of(frame, dtype, a.expr.dtype) is a.expr.dtype
    return a if is_ready else _array(frame, a, dtype)


@handles(np.ascontiguousarray)
def _contiguous(frame: Frame, a: Value, dtype: Value = NONE_VALUE) -> Value:
    return as_array(frame, a, dtype) if is_dense(a) else _array(frame, a, dtype)


@handles(Method(np.ndarray, "astype"), Method(np.generic, "astype"))
def _astype(frame: Frame, a: Value, dtype: Value) -> Value:
    return _array(frame, a, dtype)


def _scalar_type(dtype: DType, frame: Frame, value: Value | None = None, /) -> Value:
    return as_array(frame, value or literal(0), static(dtype.numpy))


for _dtype in (dtype for dtype in DType if dtype not in (DType.INDEX, DType.BFLOAT16)):
    HANDLERS[_dtype.numpy.type] = partial(_scalar_type, _dtype)


def _with_shape(frame: Frame, shape: Value, then: Callable[[list[Value]], Value]) -> Value:
    def with_sizes(items: Sequence[Value]) -> Value:
        return then([named(frame, to_index(frame, item)) for item in items])

    return with_sizes([shape]) if shape.is_number else with_items(frame, shape, with_sizes)


def _as_size(frame: Frame, size: Value) -> Size:
    negative = plain("lt", size, 0)
    frame.raise_if(negative.expr, ValueError, "negative dimensions are not allowed")
    if size.known is not None:
        return max(int(size.known), 0)
    return (
        size.expr if size.expr.op == "var" and size.expr.bounds[0] == 0 else frame.size(size.expr)
    )


def _new(frame: Frame, dtype: DType, value: Value | None, sizes: list[Value]) -> Value:
    if not sizes:
        raise Unsupported("an array with no dimensions is not supported. Use a number")
    buffer = allocate(frame, dtype, [_as_size(frame, size) for size in sizes])
    if value is not None:
        fill(frame, buffer, value)
    return array(buffer)


def _filled(value: Value | None, frame: Frame, shape: Value, dtype: Value = NONE_VALUE) -> Value:
    held = dtype_of(frame, dtype, DType.FLOAT64)
    return _with_shape(frame, shape, partial(_new, frame, held, value))


def _filled_like(
    value: Value | None,
    frame: Frame,
    a: Value,
    dtype: Value = NONE_VALUE,
    shape: Value = NONE_VALUE,
) -> Value:
    like = as_array(frame, a).expr
    shape = record(tuple, map(size_value, like.shape)) if shape.is_none else shape
    return _filled(value, frame, shape, static(like.dtype.numpy) if dtype.is_none else dtype)


for _name, _value in (("empty", None), ("zeros", literal(0)), ("ones", literal(1))):
    HANDLERS[getattr(np, _name)] = partial(_filled, _value)
    HANDLERS[getattr(np, f"{_name}_like")] = partial(_filled_like, _value)


@handles(np.full)
def _full(frame: Frame, shape: Value, fill_value: Value, dtype: Value = NONE_VALUE) -> Value:
    held = dtype_of(frame, dtype, _held_dtype(fill_value.kind) or DType.FLOAT64)
    return _filled(_operand(frame, fill_value), frame, shape, static(held.numpy))


@handles(np.full_like)
def _full_like(frame: Frame, a: Value, fill_value: Value, dtype: Value = NONE_VALUE) -> Value:
    return _filled_like(_operand(frame, fill_value), frame, a, dtype)


@handles(np.arange)
def _arange(frame: Frame, /, *ends: Value, dtype: Value = NONE_VALUE) -> Value:
    if any(end.is_number and end.expr.dtype.is_float for end in ends):
        parts = [literal(0), *ends, literal(1)][len(ends) > 1 :][:3]
        return as_array(frame, frame.call(prelude.float_range, *parts), dtype)
    start, stop, step = frame.call(range, *ends).items
    count = _as_size(frame, range_length(start, stop, step))
    values = as_dtype(tensors.ramp(start.expr, step.expr, count), DType.INT64)
    return materialize(frame, as_dtype(values, dtype_of(frame, dtype, DType.INT64)))


def _operand(frame: Frame, value: Value) -> Value:
    return value if value.is_number else as_array(frame, value)


def _ufunc(
    builder: Callable[..., Expr], frame: Frame, *args: Value, out: Value = NONE_VALUE
) -> Value:
    operands = [_operand(frame, arg) for arg in args]
    if all(operand.is_weak for operand in operands):
        operands = [as_array(frame, operand) for operand in operands]
    if out.is_array:
        return update(frame, out, builder, operands)
    return elementwise(frame, builder, operands)


def _call_ufunc(ufunc: np.ufunc, frame: Frame, *args: Value, out: Value = NONE_VALUE) -> Value:
    inputs, outputs = args[: ufunc.nin], args[ufunc.nin :]
    builder = FUNCTIONS[ufunc.__name__]
    if ufunc.__name__.startswith("logical_"):
        builder = partial(_on_truths, builder)
    return _ufunc(builder, frame, *inputs, out=outputs[0] if outputs else out)


def _on_truths(builder: Callable[..., Expr], *operands: Expr) -> Expr:
    return builder(*(as_dtype(operand, DType.BOOL) for operand in operands))


for _name in FUNCTIONS:
    _function = getattr(np, _name, None)
    if isinstance(_function, np.ufunc) and _function.__name__ in FUNCTIONS:
        HANDLERS[_function] = partial(_call_ufunc, _function)


@handles(np.fabs)
def _fabs(frame: Frame, x: Value, /) -> Value:
    return _ufunc(lambda value: apply("copysign", value, 1), frame, x)


@handles(np.round, np.around)
def _round(frame: Frame, a: Value, decimals: Value | None = None) -> Value:
    if decimals is not None and decimals.known != 0:
        raise NotHandled
    return _ufunc(FUNCTIONS["round"], frame, a)


@handles(np.where)
def _where(frame: Frame, condition: Value, /, *branches: Value) -> Value:
    if not branches:
        return frame.call(np.nonzero, condition)

    def where(test: Expr, *values: Expr) -> Expr:
        values = tuple(map(strong, values)) if all(value.weak for value in values) else values
        return apply("where", as_dtype(test, DType.BOOL), *values)

    return _ufunc(where, frame, condition, *branches)


@handles(np.clip)
def _clip(frame: Frame, a: Value, a_min: Value, a_max: Value = NONE_VALUE) -> Value:
    result = as_array(frame, a)
    for op, limit in (("max", a_min), ("min", a_max)):
        if not limit.is_none:
            result = _ufunc(partial(_limited, op), frame, result, limit)
    return result


def _limited(op: str, value: Expr, limit: Expr) -> Expr:
    if value.dtype.is_integer and limit.dtype is DType.INDEX:  # NumPy allows any Python int here
        low, high = value.dtype.limits
        inside = apply("min", apply("max", limit, low), min(high, DType.INDEX.limits[1]))
        limit = as_dtype(inside, value.dtype)
    return apply(op, value, limit)


def _reduction(
    name: str, frame: Frame, a: Value, axis: Value = NONE_VALUE, **options: Value
) -> Value:
    if options.keys() - {"dtype", "keepdims", "ddof"}:
        raise NotHandled
    values = as_array(frame, a)

    def reduce_with(constants: list[Any]) -> Value:
        if name in ("min", "max", "argmin", "argmax"):
            axes = tensor(tensors.as_axes, constants[0], values.expr.ndim)  # type: ignore[arg-type]
            count = size_value(product(values.expr.shape[k] for k in axes))  # type: ignore[misc]
            frame.raise_if(plain("eq", count, 0).expr, ValueError, f"{name} of an empty array")
        named = dict(zip(["axis", *options], constants, strict=True))
        return materialize(frame, tensor(FUNCTIONS[name], values.expr, **named))

    if values.is_number:
        values = array(_one_element(frame, values))
    return with_python_values(frame, [axis, *options.values()], reduce_with, "an axis or an option")


def _one_element(frame: Frame, value: Value) -> Expr:
    return _new(frame, value.expr.dtype, value, [literal(1)]).expr


for _name in "sum prod min max all any mean var std argmin argmax cumsum cumprod".split():  # noqa: SIM905
    HANDLERS[getattr(np, _name)] = partial(_reduction, _name)
HANDLERS.update({np.amin: HANDLERS[np.min], np.amax: HANDLERS[np.max]})


@handles(np.linalg.norm)
def _norm(frame: Frame, x: Value, **options: Value) -> Value:
    if "ord" in options:
        raise NotHandled
    return frame.call(prelude.norm, x, named=options)


def _sorting(
    replacement: Callable[..., Any], frame: Frame, a: Value, kind: Value = NONE_VALUE
) -> Value:
    values = as_array(frame, a)
    if values.expr.ndim != 1 or isinstance(values.expr.shape[0], int):
        raise NotHandled
    return frame.call(replacement, values)


HANDLERS.update(
    {np.sort: partial(_sorting, prelude.sort), np.argsort: partial(_sorting, prelude.argsort)}
)


@handles(np.matmul, np.dot)
def _matmul(frame: Frame, a: Value, b: Value) -> Value:
    left, right = as_array(frame, a).expr, as_array(frame, b).expr
    if not (0 < left.ndim <= 2 and 0 < right.ndim <= 2):
        raise NotHandled
    complaint = "matmul: the operands' inner dimensions differ"
    right = with_size(frame, right, 0, left.shape[-1], complaint)
    return materialize(frame, tensor(apply, "matmul", left, right))


@handles(np.outer)
def _outer(frame: Frame, a: Value, b: Value) -> Value:
    return materialize(frame, tensors.outer(as_array(frame, a).expr, as_array(frame, b).expr))


@handles(np.trace)
def _trace(frame: Frame, a: Value) -> Value:
    return materialize(frame, tensor(tensors.trace, as_array(frame, a).expr))


@handles(np.concatenate)
def _concatenate(frame: Frame, arrays: Value, /, axis: Value | None = None) -> Value:
    def join(number: Any, *parts: Value) -> Value:
        first, *rest = views = [as_array(frame, part).expr for part in parts]
        if number is None or any(view.ndim != first.ndim for view in views):
            raise NotHandled
        along: Any = tensor(tensors.as_axis, number, first.ndim)  # type: ignore[arg-type]
        complaint = "the arrays' dimensions must match, except for the concatenation axis"
        for other in (k for k in range(first.ndim) if k != along):
            rest = [with_size(frame, view, other, first.shape[other], complaint) for view in rest]
        return materialize(frame, tensors.concatenate([first, *rest], along))

    def with_axis(constants: list[Any]) -> Value:
        each = partial(for_each_option, frame, partial(join, constants[0]))
        return with_items(frame, arrays, lambda parts: each(*parts))

    return with_python_values(frame, [axis or literal(0)], with_axis, "an axis")


@handles(np.broadcast_arrays)
def _broadcast_arrays(frame: Frame, *args: Value) -> Value:
    if len({arg.expr.shape for arg in args}) < 2:
        return record(tuple, args)
    picks = [partial(lambda k, *exprs: exprs[k], k) for k in range(len(args))]
    copies = [elementwise(frame, pick, args).expr for pick in picks]
    return record(tuple, [array(resized(copy, copies[0].shape)) for copy in copies])


@handles(np.transpose, Method(np.ndarray, "transpose"))
def _transpose(frame: Frame, a: Value, *order: Value, axes: Value = NONE_VALUE) -> Value:
    values = as_array(frame, a)
    if len(order) > 1 or (order and order[0].is_number):
        order = (record(tuple, order),)

    def turned(constants: list[Any]) -> Value:
        view = tensor(tensors.transpose, values.expr, constants[0])
        return values if view is values.expr else array(view, dense=False)

    return with_python_values(frame, order or [axes], turned, "the order of the axes")


@handles(np.reshape, Method(np.ndarray, "reshape"))
def _reshape(frame: Frame, a: Value, shape: Value, *more: Value) -> Value:
    values = _contiguous(frame, a)
    flat = tensors.reshape(values.expr if values.is_array else _one_element(frame, values), -1)
    complaint = "cannot reshape the array to a shape of another size"

    def reshaped(given: list[Value]) -> Value:
        sizes = [-1 if size.known == -1 else _as_size(frame, size) for size in given]
        if sizes.count(-1) > 1:
            raise PathEnds(ValueError, "can only specify one unknown dimension")
        others = product(size for size in sizes if size != -1)
        rest = exact_quotient(flat.shape[0], others) if -1 in sizes else 1
        if rest is None:
            frame.raise_if(plain("eq", size_value(others), 0).expr, ValueError, complaint)
            rest = _as_size(frame, plain("floordiv", size_value(flat.shape[0]), size_value(others)))
        sizes = [rest if size == -1 else size for size in sizes]
        if product(sizes) == flat.shape[0] and values.is_array:
            return array(tensors.reshape(values.expr, sizes))
        return array(tensors.reshape(with_size(frame, flat, 0, product(sizes), complaint), sizes))

    return _with_shape(frame, record(tuple, [shape, *more]) if more else shape, reshaped)


@handles(np.ravel)
def _ravel(frame: Frame, a: Value) -> Value:
    return _reshape(frame, a, literal(-1))


@handles(np.shape)
def _shape(frame: Frame, a: Value) -> Value:
    values = as_array(frame, a)
    return record(tuple, sequences.sizes_of(frame, values) if values.is_array else [])


@handles(np.ndim)
def _ndim(frame: Frame, a: Value) -> Value:
    values = as_array(frame, a).expr
    rank = size_expr(values.ndim)
    return number(frame.primitive("rank_of", [values], DType.INDEX, "rank"), known=rank)


@handles(np.size)
def _size(frame: Frame, a: Value) -> Value:
    return reduce(partial(plain, "mul"), _shape(frame, a).items or [literal(1)])
