"""Rewrites argmin and argmax as reductions."""

import math

from eqsat.ir import DType, Expr, Shape, Size, apply, cast, const, make, tensors
from eqsat.ir.sizes import canonical, exact_quotient, larger, product, size_expr, smaller
from eqsat.loops.costs import VIEWS, nominal, nominal_count
from eqsat.loops.lowering.totals import in_dtype, reduced

# The extreme of an axis is sought block by block if the axis and the whole array are this long.
LEAST_SEARCHED_BYTES = 4096
LEAST_SEARCHED_ELEMENTS = 1 << 15
LEAST_SEARCHED_ROWS = 16
MAX_SEARCHED_AXES = 6  # the elements of a block take a division for each


def position_of_extreme(op: str, values: Expr, axis: int, computed_once: list[Expr]) -> Expr:
    """A long last axis is read only once: its best block is found, and then the place in that."""
    values = cast(values, DType.UINT8) if values.dtype is DType.BOOL else values
    batch, count = values.shape[:-1], values.shape[axis]
    table = values.args[0] if values.op == "reshape" and not batch else values
    if axis < len(batch) or not _has_long_rows(values) or table.ndim > MAX_SEARCHED_AXES:
        return _in_two_passes(op, values, axis, computed_once)
    values = values if batch else _in_rows(table)
    rows, row_length = values.shape[axis], product(values.shape[axis + 1 :])
    block = 2 << math.isqrt(nominal(count)).bit_length()
    height = max(block // nominal(row_length), 1)
    extremes = _extremes_of_blocks(op.removeprefix("arg"), values, axis, height)
    best = cast(_in_two_passes(op, extremes, axis, computed_once), DType.INDEX)
    # A short last block reaches back into the one before it, which does not hold the extreme.
    taken = smaller(height, rows)
    first = apply("min", apply("max", best * height, 0), size_expr(canonical(rows - taken)))
    first_row = cast(first, DType.INT64)
    window = _rows_from(values, first, taken)
    return first_row * row_length + _in_two_passes(op, window, axis, computed_once)


def _in_rows(table: Expr) -> Expr:
    """Join leading axes until the first is long. Blocks of its rows need few divisions."""
    while table.ndim > 1 and nominal(table.shape[0]) < LEAST_SEARCHED_ROWS:
        table = tensors.reshape(table, (product(table.shape[:2]), *table.shape[2:]))
    return table


def _has_long_rows(values: Expr) -> bool:
    """A symbolic axis of a table is often short, and every row would pay for two searches."""
    length = values.shape[-1]
    if values.ndim > 1 and not isinstance(length, int):
        return False
    is_long = nominal(length) * values.dtype.bits // 8 >= LEAST_SEARCHED_BYTES
    return is_long and nominal_count(values.shape) >= LEAST_SEARCHED_ELEMENTS


def _extremes_of_blocks(combiner: str, values: Expr, axis: int, height: int) -> Expr:
    """Reduce each `height` places of an axis with all that follows it. The last may be fewer."""
    batch, rows, rest = values.shape[:axis], values.shape[axis], values.shape[axis + 1 :]

    def extremes(first: Size, count: Size, each: Size) -> Expr:
        starts = (*[0] * axis, first, *[0] * len(rest))
        shape = (*batch, canonical(count * each), *rest)
        part = tensors.strided_slice(values, starts, [1] * values.ndim, shape)
        blocks = tensors.reshape(part, (*batch, count, each, *rest))
        return reduced(blocks, combiner, tuple(range(axis + 1, blocks.ndim)))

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


def _in_two_passes(op: str, values: Expr, axis: int, computed_once: list[Expr]) -> Expr:
    """Find the extreme, then the first place that holds it: both vectorise along any axis."""
    # Under fastmath two copies of one formula may round differently, and then none would match.
    computed_once += _rounded_parts(values)
    count = values.shape[axis]
    axes: tuple[int, ...] = (axis,)
    shape: Shape = (count, *[1] * (values.ndim - axis - 1))
    if values.ndim == 1 and values.op == "reshape" and values.args[0].shape:
        values = values.args[0]  # the loops over a flattened table then need no division
        shape, axes = values.shape, tuple(range(values.ndim))
    extreme = tensors.expand_dims(reduced(values, op.removeprefix("arg"), axes), axes)
    found = make("eq", [values, extreme])
    if values.dtype.is_float:
        found = make("or", [found, make("isnan", [values])])
    is_narrow = isinstance(count, int) and count < 2**31 and values.dtype.bits < 64
    dtype = DType.INT32 if is_narrow else DType.INT64
    places = tensors.reshape(_counting(count, dtype), shape)
    candidates = apply("where", found, places, cast(count - 1, dtype))
    return in_dtype(reduced(candidates, "min", axes), DType.INT64)


def _rounded_parts(values: Expr) -> list[Expr]:
    while values.op in VIEWS or values.op in ("abs", "neg", "cast"):
        values = values.args[0]
    return [values] if values.args and values.dtype.is_float else []
