"""Rewrites tensor expressions into the few operators that become loops directly."""

import math
from collections.abc import Sequence

import numpy as np

from eqsat.errors import TypeCheckError
from eqsat.ir import (
    DType,
    Expr,
    External,
    Size,
    apply,
    cast,
    const,
    identity,
    make,
    postorder,
    tensors,
)
from eqsat.ir.sizes import canonical, exact_quotient, larger, product, size_expr, smaller
from eqsat.loops.costs import VIEWS, nominal, nominal_count
from eqsat.loops.indices import largest
from eqsat.loops.lowering.elements import needs_loop

# Below these, the call to BLAS and the temporaries around it cost more than its kernel saves.
BLAS_LEAST_SIDE = 5
BLAS_LEAST_PRODUCTS = 32**3
# The extreme of an axis is sought block by block if the axis and the whole array are this long.
LEAST_SEARCHED_BYTES = 4096
LEAST_SEARCHED_ELEMENTS = 1 << 15
LEAST_SEARCHED_ROWS = 128

_TOTALS = (DType.INT8, DType.INT16, DType.INT32)


def to_primitives(terms: Sequence[Expr]) -> tuple[list[Expr], list[Expr]]:
    """Return terms without matmul, argmin, argmax, calls, or reductions in 16-bit floats.

    The second list holds the nodes that must be computed once and stored.
    """
    new: dict[Expr, Expr] = {}
    computed_once: list[Expr] = []
    for old in postorder(terms):
        args = tuple([new[arg] for arg in old.args])
        node = old if args == old.args else old.with_args(args)
        if node.op in ("argmin", "argmax"):
            node = _search(node.op, node.args[0], node.attrs[0], computed_once)
        elif node.op == "matmul":
            node = _matmul(node)
        elif node.op == "reduce":
            node = _reduce(node.args[0], *node.attrs)
        elif node.op == "call":
            node = _inlined(node)
        new[old] = node
    return [new[term] for term in terms], computed_once


def _inlined(call: Expr) -> Expr:
    definition = call.attrs[0].expand(call.args)
    if definition is None:
        raise TypeCheckError(f"{call.attrs[0].name} is uninterpreted, so it cannot be compiled")
    body = definition.rewrite(lambda node: _inlined(node) if node.op == "call" else None)
    return tensors.broadcast_to(body, call.shape)


def _widened(values: Expr) -> Expr:
    is_short = values.dtype.is_float and values.dtype.bits == 16
    return cast(values, DType.FLOAT32) if is_short else values


def _in_dtype(values: Expr, dtype: DType) -> Expr:
    return values if values.dtype is dtype else cast(values, dtype)


def _counted(values: Expr, axes: tuple[int, ...]) -> Expr:
    """Add bools and small integers in as few bits as are exact, for more lanes."""
    source = values
    while source.op == "cast" and _holds_all(source.dtype, source.args[0].dtype):
        source = source.args[0]
    count = largest(product(values.shape[axis] for axis in axes))
    if values.dtype.bits < 64 or source.dtype.is_float or source.dtype.bits > 16 or count is None:
        return values
    # Narrowing the result of a wide comparison would cost what the lanes save.
    least_bits = min(max(part.dtype.bits for part in _operands_of_test(source)), 32)
    most = count * (source.dtype.limits[1] + 1)
    exact = (each for each in _TOTALS if each.bits >= least_bits and most <= each.limits[1])
    dtype = next(exact, None)
    return values if dtype is None else _in_dtype(source, dtype)


def _holds_all(wide: DType, narrow: DType) -> bool:
    return DType.INDEX not in (wide, narrow) and np.can_cast(narrow.numpy, wide.numpy)


def _operands_of_test(test: Expr) -> list[Expr]:
    parts = postorder([test], lambda node: node.dtype is not DType.BOOL or needs_loop(node))
    return [part for part in parts if part.shape] or [test]


def _reduce(values: Expr, combiner: str, axes: tuple[int, ...]) -> Expr:
    terms = _counted(values, axes) if combiner == "add" else values
    total = make("reduce", [_widened(terms)], (combiner, axes))
    if any(values.shape[axis] == 0 for axis in axes):
        return tensors.broadcast_to(identity(combiner, values.dtype), total.shape)
    return _in_dtype(total, values.dtype)


def _matmul(node: Expr) -> Expr:
    left, right = map(_widened, node.args)
    if left.dtype.is_float and left.ndim > 1 and right.ndim > 1:
        rows, inner, columns = map(nominal, (*left.shape[-2:], right.shape[-1]))
        sides = min(rows, inner, columns)
        if sides >= BLAS_LEAST_SIDE and rows * inner * columns >= BLAS_LEAST_PRODUCTS:
            blas = External("matmul", np.matmul, ((left.dtype, node.shape),))
            return _in_dtype(make("external", [left, right], (blas, 0)), node.dtype)
    if right.ndim > 1:
        if left.ndim > 1:
            right = tensors.expand_dims(right, -3)
        left = tensors.expand_dims(left, -1)
    products = make("mul", [left, right])
    axis = products.ndim - min(right.ndim, 2)
    return _in_dtype(_reduce(products, "add", (axis,)), node.dtype)


def _rounded_parts(values: Expr) -> list[Expr]:
    while values.op in VIEWS or values.op in ("abs", "neg", "cast"):
        values = values.args[0]
    return [values] if values.args and values.dtype.is_float else []


def _search(op: str, values: Expr, axis: int, computed_once: list[Expr]) -> Expr:
    """A long last axis is read only once: its best block is found, and then the place in that."""
    values = cast(values, DType.UINT8) if values.dtype is DType.BOOL else values
    batch, count = values.shape[:-1], values.shape[axis]
    # A symbolic axis of a table is often short, and every row would pay for its two searches.
    is_long = nominal(count) * values.dtype.bits // 8 >= LEAST_SEARCHED_BYTES
    is_long = is_long and (not batch or isinstance(count, int))
    if axis < len(batch) or not is_long or nominal_count(values.shape) < LEAST_SEARCHED_ELEMENTS:
        return _position_of_extreme(op, values, axis, computed_once)
    table = values.args[0] if values.op == "reshape" and not batch else values
    if table.ndim > 1 and nominal(table.shape[axis]) >= LEAST_SEARCHED_ROWS:
        values = table  # blocks of whole rows need no division to find their elements
    rows, row_length = values.shape[axis], product(values.shape[axis + 1 :])
    block = 2 << math.isqrt(nominal(count)).bit_length()
    height = max(block // nominal(row_length), 1)
    extremes = _extremes_of_blocks(op.removeprefix("arg"), values, axis, height)
    best = cast(_position_of_extreme(op, extremes, axis, computed_once), DType.INDEX)
    # A short last block reaches back into the one before it, which does not hold the extreme.
    taken = smaller(height, rows)
    first = apply("min", apply("max", best * height, 0), size_expr(canonical(rows - taken)))
    first_row = cast(first, DType.INT64)
    window = _rows_from(values, first, taken)
    return first_row * row_length + _position_of_extreme(op, window, axis, computed_once)


def _extremes_of_blocks(combiner: str, values: Expr, axis: int, height: int) -> Expr:
    """Reduce each `height` places of an axis with all that follows it. The last may be fewer."""
    batch, rows, rest = values.shape[:axis], values.shape[axis], values.shape[axis + 1 :]

    def extremes(first: Size, count: Size, each: Size) -> Expr:
        starts = (*[0] * axis, first, *[0] * len(rest))
        shape = (*batch, canonical(count * each), *rest)
        part = tensors.strided_slice(values, starts, [1] * values.ndim, shape)
        blocks = tensors.reshape(part, (*batch, count, each, *rest))
        return _reduce(blocks, combiner, tuple(range(axis + 1, blocks.ndim)))

    if (count := exact_quotient(rows, height)) is not None:
        return extremes(0, count, height)
    count = larger(rows - 1, 0) // height
    last = extremes(count * height, 1, canonical(rows - count * height))
    return tensors.concatenate([extremes(0, count, height), last], axis)


def _rows_from(values: Expr, first: Expr, count: Size) -> Expr:
    """Return `count` places of the axis after those of `first`, with the later axes flattened."""
    batch = first.shape
    places = tensors.expand_dims(first, -1) + _counting(count, DType.INDEX)
    leading = [
        tensors.reshape(_counting(size, DType.INDEX), (size, *[1] * (len(batch) - axis)))
        for axis, size in enumerate(batch)
    ]
    rows = values[(*leading, places)]
    return tensors.reshape(rows, (*batch, product(rows.shape[len(batch) :])))


def _counting(count: Size, dtype: DType) -> Expr:
    return tensors.ramp(const(0, dtype), const(1, dtype), count)


def _position_of_extreme(op: str, values: Expr, axis: int, computed_once: list[Expr]) -> Expr:
    """Find the extreme, then the first place that holds it: both vectorise along any axis."""
    # Under fastmath two copies of one formula may round differently, and then none would match.
    computed_once += _rounded_parts(values)
    count = values.shape[axis]
    extreme = tensors.expand_dims(_reduce(values, op.removeprefix("arg"), (axis,)), axis)
    found = make("eq", [values, extreme])
    if values.dtype.is_float:
        found = make("or", [found, make("isnan", [values])])
    is_narrow = isinstance(count, int) and count < 2**31 and values.dtype.bits < 64
    dtype = DType.INT32 if is_narrow else DType.INT64
    places = tensors.reshape(_counting(count, dtype), (count, *[1] * (values.ndim - axis - 1)))
    candidates = apply("where", found, places, cast(count - 1, dtype))
    return _in_dtype(_reduce(candidates, "min", (axis,)), DType.INT64)
