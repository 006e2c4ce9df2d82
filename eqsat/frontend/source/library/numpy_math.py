"""NumPy's ufuncs, reductions and products."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from eqsat.frontend.source import prelude
from eqsat.frontend.source.builder.branching import choose
from eqsat.frontend.source.builder.constants import with_python_values
from eqsat.frontend.source.builder.frame import Frame
from eqsat.frontend.source.builder.kinds import Number, Static, element_kind, is_sequence
from eqsat.frontend.source.builder.values import (
    NONE_VALUE,
    Value,
    array,
    boxed,
    cast_to,
    literal,
    size_value,
)
from eqsat.frontend.source.errors import boxed_write, wrong_type
from eqsat.frontend.source.library.numpy_creation import as_array, as_operand, one_element
from eqsat.frontend.source.operations.arithmetic import plain
from eqsat.frontend.source.operations.operators import truth
from eqsat.frontend.source.operations.whole_arrays import (
    elementwise,
    materialize,
    tensor,
    update,
    with_size,
)
from eqsat.frontend.source.table import HANDLERS, NotHandled, handles
from eqsat.ir import DType, Expr, apply, tensors
from eqsat.ir.functions import FUNCTIONS
from eqsat.ir.promotion import CLIP_DROPS_BOUNDS, strong
from eqsat.ir.sizes import product


def _ufunc(
    builder: Callable[..., Expr], frame: Frame, *args: Value, out: Value = NONE_VALUE
) -> Value:
    out = out.items[0] if out.is_tuple and len(out.items) == 1 else out
    if out.is_boxed:
        raise boxed_write()
    if not (out.is_array or out.is_none):
        raise wrong_type("return arrays must be of ArrayType")
    operands = [as_operand(frame, arg) for arg in args]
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
    return builder(*(cast_to(operand, DType.BOOL) for operand in operands))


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


@cache
def _where_wraps() -> bool:
    """Whether this NumPy casts a Python int that does not fit the other branch."""
    try:
        np.where(True, np.int8(0), 300)
    except OverflowError:
        return False
    return True


@handles(np.where)
def _where(frame: Frame, condition: Value, /, *branches: Value) -> Value:
    if not branches:
        return frame.call(np.nonzero, condition)

    def where(test: Expr, *values: Expr) -> Expr:
        values = tuple(map(strong, values)) if all(value.weak for value in values) else values
        fixed = [value.dtype for value in values if value.dtype.is_integer]
        if fixed and _where_wraps():
            values = tuple(cast_to(v, fixed[0]) if v.dtype is DType.INDEX else v for v in values)
        return apply("where", cast_to(test, DType.BOOL), *values)

    return boxed(_ufunc(where, frame, condition, *branches))


@handles(np.clip)
def _clip(frame: Frame, a: Value, a_min: Value, a_max: Value = NONE_VALUE) -> Value:
    result = as_array(frame, a)
    if a_min.is_none and a_max.is_none:
        if not CLIP_DROPS_BOUNDS:
            raise NotHandled
        return materialize(frame, result.expr)
    for op, limit in (("max", a_min), ("min", a_max)):
        if not limit.is_none:
            result = _ufunc(partial(_limited, op), frame, result, limit)
    return result


def _limited(op: str, value: Expr, limit: Expr) -> Expr:
    if CLIP_DROPS_BOUNDS and value.dtype.is_integer and limit.dtype is DType.INDEX:
        low, high = value.dtype.limits
        limit = apply(op, limit, low if op == "max" else min(high, DType.INDEX.limits[1]))
    return apply(op, value, limit)


# With no array in between, the passes can fold `np.prod(x.shape)`.
_ON_SIZES = {"sum": (prelude.sequences.total, 0), "prod": (prelude.sequences.product, 1)}


def _holds_ints(value: Value) -> bool:
    item = element_kind(value.kind) if is_sequence(value.kind) else None
    return isinstance(item, Number) and item.dtype is DType.INDEX


def _reduction(
    name: str, frame: Frame, a: Value, axis: Value = NONE_VALUE, **options: Value
) -> Value:
    if options.keys() - {"dtype", "keepdims", "ddof"}:
        raise NotHandled
    if name in _ON_SIZES and axis.is_none and not options and _holds_ints(a):
        function, start = _ON_SIZES[name]
        whole = partial(frame.call, function, a, named={"start": literal(np.int64(start))})
        return choose(frame, truth(frame, a), whole, lambda: literal(np.float64(start)))
    values = as_array(frame, a)
    gives_number = values.is_number and name not in ("cumsum", "cumprod")

    def reduce_with(constants: list[Any]) -> Value:
        if name in ("min", "max", "argmin", "argmax"):
            axes = tensor(tensors.as_axes, constants[0], values.expr.ndim)
            count = size_value(product(values.expr.shape[k] for k in axes))
            frame.raise_if(plain("eq", count, 0).expr, ValueError, f"{name} of an empty array")
        named = dict(zip(["axis", *options], constants, strict=True))
        result = tensor(FUNCTIONS[name], values.expr, **named)
        return materialize(frame, tensors.reshape(result, ()) if gives_number else result)

    if values.is_number:
        values = array(one_element(frame, values))
    return with_python_values(frame, [axis, *options.values()], reduce_with, "an axis or an option")


for _name in "sum prod min max all any mean var std argmin argmax cumsum cumprod".split():  # noqa: SIM905
    HANDLERS[getattr(np, _name)] = partial(_reduction, _name)
HANDLERS.update({np.amin: HANDLERS[np.min], np.amax: HANDLERS[np.max]})


@handles(np.linalg.norm)
def _norm(frame: Frame, x: Value, **options: Value) -> Value:
    if "ord" in options:
        raise NotHandled
    return frame.call(prelude.arrays.norm, x, named=options)


def _sorting(
    replacement: Callable[..., Any], frame: Frame, a: Value, kind: Value = NONE_VALUE
) -> Value:
    values = as_array(frame, a)
    if values.expr.ndim != 1 or isinstance(values.expr.shape[0], int):
        raise NotHandled
    return frame.call(replacement, values)


HANDLERS.update(
    {
        np.sort: partial(_sorting, prelude.arrays.sort),
        np.argsort: partial(_sorting, prelude.arrays.argsort),
    }
)


@handles(np.searchsorted)
def _searchsorted(frame: Frame, a: Value, v: Value, side: Value | None = None) -> Value:
    """One search is far quicker than a call of NumPy."""
    sides = {Static("left"): False, Static("right"): True}
    kind = Static("left") if side is None else side.kind
    if not (
        v.is_number
        and a.is_array
        and a.expr.ndim == 1
        and isinstance(kind, Static)
        and kind in sides
    ):
        raise NotHandled
    return frame.call(prelude.arrays.insertion_point, a, as_array(frame, v), literal(sides[kind]))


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
