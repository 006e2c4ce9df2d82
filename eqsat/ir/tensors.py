"""Reductions and layout operators, built from the arguments that NumPy's functions take."""

import operator
from collections.abc import Sequence
from typing import Any

from eqsat.errors import AxisError, ShapeError, TypeCheckError, spelled
from eqsat.ir.build import make
from eqsat.ir.expr import Expr, Size
from eqsat.ir.promotion import apply, as_expr, cast, unify
from eqsat.ir.sizes import exact_quotient, larger, product, smaller
from eqsat.ir.symbols import as_shape, as_sizes
from eqsat.ir.types import DType, as_dtype

_ON_BOOL = {"add": "or", "mul": "and", "min": "and", "max": "or"}


def as_int(value: Any, role: str) -> int:
    """Read an attribute that must be known now: a Python int, or an integer literal."""
    try:
        is_constant = isinstance(value, Expr) and value.op == "const"
        return operator.index(value.value if is_constant else value)
    except TypeError:
        raise TypeCheckError(f"{role} must be an integer literal, not {value!r}") from None


def as_axis(axis: Any, ndim: int) -> int:
    number = as_int(axis, "an axis")
    if not -ndim <= number < ndim:
        raise AxisError(f"axis {spelled(number)} is out of range for {ndim} dimensions")
    return number % ndim


def as_axes(axis: Any, ndim: int) -> tuple[int, ...]:
    """Read NumPy's `axis` argument, in the order given; None is every axis."""
    if axis is None:
        return tuple(range(ndim))
    axes = tuple(
        as_axis(each, ndim) for each in (axis if isinstance(axis, tuple | list) else [axis])
    )
    if len(set(axes)) < len(axes):
        raise ShapeError(f"an axis is repeated in {axis}")
    return axes


def _keep_axes(result: Expr, operand: Expr, axes: Sequence[int], keepdims: Any) -> Expr:
    if not as_int(keepdims, "keepdims"):
        return result
    return reshape(result, [1 if axis in axes else n for axis, n in enumerate(operand.shape)])


def accumulator_dtype(dtype: DType) -> DType:
    """Return the dtype in which NumPy sums and multiplies an array."""
    if dtype.is_float or dtype is DType.INDEX:
        return dtype
    return DType.UINT64 if dtype.is_integer and not dtype.is_signed else DType.INT64


def _accumulated(combiner: str, operand: Any, dtype: Any) -> tuple[str, Expr]:
    """Return the combiner and the operand with which NumPy would reduce or scan."""
    values = as_expr(operand)
    if combiner in ("and", "or"):
        dtype = DType.BOOL
    elif dtype is None:
        dtype = accumulator_dtype(values.dtype) if combiner in ("add", "mul") else values.dtype
    if values.dtype is not as_dtype(dtype):
        values = cast(values, dtype)
    return _ON_BOOL.get(combiner, combiner) if values.dtype is DType.BOOL else combiner, values


def reduce(
    combiner: str, operand: Any, axis: Any = None, *, dtype: Any = None, keepdims: Any = False
) -> Expr:
    """Combine the elements along axes with add, mul, min, max, and, or or."""
    combiner, values = _accumulated(combiner, operand, dtype)
    axes = tuple(sorted(as_axes(axis, values.ndim)))
    return _keep_axes(make("reduce", [values], (combiner, axes)), values, axes, keepdims)


def scan(combiner: str, operand: Any, axis: Any = None, *, dtype: Any = None) -> Expr:
    """Return the running combination along an axis, or along the flattened operand."""
    combiner, values = _accumulated(combiner, operand, dtype)
    if axis is None:
        values, axis = reshape(values, -1), 0
    return make("scan", [values], (combiner, as_axis(axis, values.ndim)))


def arg_extreme(op: str, operand: Any, axis: Any = None, *, keepdims: Any = False) -> Expr:
    """Return argmin or argmax."""
    values = as_expr(operand)
    if axis is None:
        result = make(op, [reshape(values, -1)], (0,))
    else:
        result = make(op, [values], (as_axis(axis, values.ndim),))
    return _keep_axes(result, values, as_axes(axis, values.ndim), keepdims)


def _count(operand: Expr, axis: Any) -> Size:
    return product(operand.shape[each] for each in as_axes(axis, operand.ndim))


def _averaged_dtypes(operand: Expr, dtype: Any) -> tuple[DType, DType]:
    """Return the dtypes in which a mean is computed and returned."""
    if dtype is not None:
        return as_dtype(dtype), as_dtype(dtype)
    result = operand.dtype if operand.dtype.is_float else DType.FLOAT64
    return DType.FLOAT32 if result.bits == 16 else result, result


def mean(operand: Any, axis: Any = None, *, dtype: Any = None, keepdims: Any = False) -> Expr:
    values = as_expr(operand)
    working, result = _averaged_dtypes(values, dtype)
    total = reduce("add", values, axis, dtype=working, keepdims=keepdims)
    return cast(total / _count(values, axis), result)


def variance(
    operand: Any, axis: Any = None, *, dtype: Any = None, ddof: Any = 0, keepdims: Any = False
) -> Expr:
    """Return the variance in two passes, which stays accurate when the mean is large."""
    values = as_expr(operand)
    working, result = _averaged_dtypes(values, dtype)
    deviation = values - mean(values, axis, dtype=working, keepdims=True)
    total = reduce("add", deviation * deviation, axis, dtype=working, keepdims=keepdims)
    freedom = _count(values, axis) - ddof
    whole = as_expr(freedom).dtype is DType.INDEX
    return cast(total / (larger(freedom, 0) if whole else apply("max", freedom, 0)), result)


def std(
    operand: Any, axis: Any = None, *, dtype: Any = None, ddof: Any = 0, keepdims: Any = False
) -> Expr:
    return apply("sqrt", variance(operand, axis, dtype=dtype, ddof=ddof, keepdims=keepdims))


def reshape(operand: Any, shape: Any) -> Expr:
    """Give the elements, in C order, another shape. One size may be -1."""
    values, sizes = as_expr(operand), as_sizes(shape)
    if sizes.count(-1) == 1:
        rest = exact_quotient(product(values.shape), product(n for n in sizes if n != -1))
        if rest is None:
            raise ShapeError(f"cannot reshape {values.shape} to {sizes}")
        sizes = tuple(rest if size == -1 else size for size in sizes)
    return make("reshape", [values], (as_shape(sizes),))


def expand_dims(operand: Any, axis: Any) -> Expr:
    values = as_expr(operand)
    ndim = values.ndim + (len(axis) if isinstance(axis, tuple | list) else 1)
    axes, sizes = as_axes(axis, ndim), iter(values.shape)
    return reshape(values, [1 if each in axes else next(sizes) for each in range(ndim)])


def transpose(operand: Any, axes: Any = None) -> Expr:
    values = as_expr(operand)
    order = as_axes(axes, values.ndim)
    return make("transpose", [values], (order[::-1] if axes is None else order,))


def broadcast_to(operand: Any, shape: Any) -> Expr:
    return make("broadcast_to", [as_expr(operand)], (as_shape(shape),))


def _as_steps(steps: Sequence[Any]) -> tuple[int, ...]:
    return tuple(as_int(step, "a step") for step in steps)


def strided_slice(operand: Any, starts: Any, steps: Sequence[Any], shape: Any) -> Expr:
    """Take `shape[k]` elements along each axis k, from `starts[k]` and `steps[k]` apart."""
    return make("slice", [as_expr(operand)], (as_sizes(starts), _as_steps(steps), as_shape(shape)))


def update_slice(operand: Any, values: Any, starts: Any, steps: Sequence[Any]) -> Expr:
    """Return a copy of `operand` with `values` in the place that `strided_slice` would read."""
    args = [as_expr(operand), as_expr(values)]
    return make("update_slice", args, (as_sizes(starts), _as_steps(steps)))


def concatenate(operands: Sequence[Any], axis: Any = 0) -> Expr:
    if not isinstance(operands, tuple | list) or not operands:
        raise TypeCheckError("concatenate takes a list of one or more tensors")
    parts = unify(operands)
    return make("concatenate", parts, (as_axis(axis, parts[0].ndim),))


def diagonal(operand: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1) -> Expr:
    """Return a diagonal of two axes, as the last axis."""
    values, shift = as_expr(operand), as_int(offset, "an offset")
    pair = as_axes((axis1, axis2), values.ndim)
    others = [axis for axis in range(values.ndim) if axis not in pair]
    values = transpose(values, (*others, *pair))
    *batch, rows, columns = values.shape
    row, column = max(-shift, 0), max(shift, 0)
    count = smaller(rows - row, columns - column)
    count = larger(count, 0) if shift else count
    starts = [0] * len(batch) + [row, column]
    square = strided_slice(values, starts, [1] * values.ndim, (*batch, count, count))
    return make("diagonal", [square])


def trace(operand: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1) -> Expr:
    return reduce("add", diagonal(operand, offset, axis1, axis2), -1)


def ramp(base: Any, stride: Any, lanes: Any) -> Expr:
    """Return the vector `base + stride * k` for k from 0 to `lanes - 1`."""
    (size,) = as_shape([lanes])
    return make("ramp", unify([base, stride]), (size,))


def outer(left: Any, right: Any) -> Expr:
    return reshape(left, (-1, 1)) * reshape(right, (1, -1))
