"""Rewrites tensor expressions into the few operators that become loops directly."""

from collections.abc import Sequence

import numpy as np

from eqsat.errors import TypeCheckError
from eqsat.ir import DType, Expr, External, apply, cast, const, identity, make, postorder, tensors
from eqsat.ir.sizes import product
from eqsat.loops.costs import VIEWS, nominal
from eqsat.loops.indices import largest

# Below these, the call to BLAS and the temporaries around it cost more than its kernel saves.
BLAS_LEAST_SIDE = 5
BLAS_LEAST_PRODUCTS = 32**3
# The lengths of block in which a long vector is searched for its extreme.
SEARCH_BLOCKS = range(512, 4096)
LEAST_BLOCKS = 64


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
    """Add bools and small integers in 32 bits where that is exact: twice the lanes."""
    source = values.args[0] if values.op == "cast" and values.dtype.bits == 64 else values
    count = largest(product(values.shape[axis] for axis in axes))
    if source.dtype.is_float or source.dtype.bits > 16 or source is values or count is None:
        return values
    return cast(source, DType.INT32) if count * (source.dtype.limits[1] + 1) < 2**31 else values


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
    """A long vector is read only once: its best block is found, and then the place in that."""
    values = cast(values, DType.UINT8) if values.dtype is DType.BOOL else values
    blocks = _in_blocks(values)
    if blocks is None:
        return _position_of_extreme(op, values, axis, computed_once)
    extremes = _reduce(blocks, op.removeprefix("arg"), (1,))
    best = _position_of_extreme(op, extremes, 0, computed_once)
    return best * blocks.shape[1] + _position_of_extreme(op, blocks[best], 0, computed_once)


def _in_blocks(values: Expr) -> Expr | None:
    if values.ndim != 1 or nominal(values.shape[0]) < LEAST_BLOCKS * SEARCH_BLOCKS.start:
        return None
    (count,), source = values.shape, values.args[0] if values.op == "reshape" else values
    if source.ndim > 1:
        rows, length = source.shape[0], product(source.shape[1:])
        if nominal(rows) >= LEAST_BLOCKS and nominal(length) >= SEARCH_BLOCKS.start:
            return tensors.reshape(source, (rows, length))
    lengths = (each for each in SEARCH_BLOCKS if isinstance(count, int) and count % each == 0)
    return next((tensors.reshape(values, (-1, length)) for length in lengths), None)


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
    places = tensors.ramp(const(0, dtype), const(1, dtype), count)
    places = tensors.reshape(places, (count, *[1] * (values.ndim - axis - 1)))
    candidates = apply("where", found, places, cast(count - 1, dtype))
    return _in_dtype(_reduce(candidates, "min", (axis,)), DType.INT64)
