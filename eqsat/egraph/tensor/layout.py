"""Exact rules: chains of layout operators cancel, and move through what computes."""

from eqsat.egraph.tensor.axes import kept_axes, padded, ranks, reshaped_axes
from eqsat.egraph.tensor.rule import ANY_ELEMENTWISE, rule
from eqsat.ir import Expr, make
from eqsat.ir.tensors import broadcast_to, reshape, transpose


@rule("transpose", "transpose(transpose(T, (1, 2, 0)), (0, 2, 1))", of="transpose")
def compose_transposes(expr: Expr) -> Expr | None:
    (inner,) = expr.args
    return transpose(inner.args[0], [inner.attrs[0][axis] for axis in expr.attrs[0]])


@rule("reshape", "reshape(reshape(T, -1), ({n}, -1))", of="reshape")
def compose_reshapes(expr: Expr) -> Expr | None:
    return reshape(expr.args[0].args[0], expr.shape)


@rule(
    ("broadcast_to", "reshape", "transpose"),
    "broadcast_to(s, ({m}, {k})).T",
    "broadcast_to(broadcast_to(v, (2, {k})), (3, 2, {k}))",
    of="broadcast_to",
)
def compose_broadcasts(expr: Expr) -> Expr | None:
    (inner,) = expr.args
    if expr.op != "broadcast_to" and inner.args[0].shape:
        return None
    return broadcast_to(inner.args[0], expr.shape)


@rule("transpose", "(A.T * u + s).T", "transpose(exp(T) + B, (2, 0, 1))", of=ANY_ELEMENTWISE)
def transpose_operands(expr: Expr) -> Expr | None:
    (inner,) = expr.args
    return inner.with_args(
        [expr.with_args([padded(arg, expr.ndim)]) if arg.shape else arg for arg in inner.args]
    )


@rule(
    ANY_ELEMENTWISE,
    "where(s > 0, A.T, D.T)",
    "reshape(A, -1) * reshape(D, -1)",
    "exp(A.T)",
    of=("transpose", "reshape"),
)
def share_layout(expr: Expr) -> Expr | None:
    """Apply once, to the result, a transpose or a reshape that every operand has."""
    first, *others = [arg for arg in expr.args if arg.shape] or [expr]
    if first.op not in ("transpose", "reshape"):
        return None
    layout = (first.op, first.attrs, first.args[0].shape)
    if any(not arg.args or (arg.op, arg.attrs, arg.args[0].shape) != layout for arg in others):
        return None
    return first.with_args([expr.with_args([a.args[0] if a.shape else a for a in expr.args])])


@rule(
    ANY_ELEMENTWISE,
    "exp(broadcast_to(v, ({m}, {k})))",
    "A + broadcast_to(s, ({m}, {k}))",
    of="broadcast_to",
)
def broadcast_last(expr: Expr) -> Expr | None:
    operands = [arg.args[0] if arg.op == "broadcast_to" else arg for arg in expr.args]
    return broadcast_to(expr.with_args(operands), expr.shape)


def _reorders_exactly(reduction: Expr) -> bool:
    """A float sum may add in any order, but a float product must keep its own."""
    return reduction.attrs[0] != "mul" or not reduction.dtype.is_float


@rule("reduce", "sum(transpose(T, (2, 0, 1)), axis=1)", "max(A.T)", of="transpose")
def reduce_transposed(expr: Expr) -> Expr | None:
    (inner,) = expr.args
    if not _reorders_exactly(expr):
        return None
    (order,), (combiner, axes) = inner.attrs, expr.attrs
    reduced = make("reduce", inner.args, (combiner, tuple(sorted(order[axis] for axis in axes))))
    return transpose(reduced, ranks([order[axis] for axis in kept_axes(expr)]))


@rule("reduce", "sum(reshape(T, -1))", "max(reshape(A, ({m}, 1, {k})), axis=2)", of="reshape")
def reduce_reshaped(expr: Expr) -> Expr | None:
    (inner,), (combiner, axes) = expr.args, expr.attrs
    if not expr.shape:
        return make("reduce", inner.args, (combiner, tuple(range(inner.args[0].ndim))))
    if (behind := reshaped_axes(inner)) is None:
        return None
    moved = tuple(behind[axis] for axis in axes if axis in behind)
    return reshape(make("reduce", inner.args, (combiner, moved)), expr.shape)


@rule("reduce", "sum(sum(T, axis=1), axis=1)", "min(min(A, axis=0))", of="reduce")
def merge_reductions(expr: Expr) -> Expr | None:
    (inner,), (combiner, axes) = expr.args, expr.attrs
    if inner.attrs[0] != combiner or not _reorders_exactly(expr):
        return None
    merged = sorted([*inner.attrs[1], *(kept_axes(inner)[axis] for axis in axes)])
    return make("reduce", inner.args, (combiner, tuple(merged)))


RULES = (
    compose_transposes,
    compose_reshapes,
    compose_broadcasts,
    transpose_operands,
    share_layout,
    broadcast_last,
    reduce_transposed,
    reduce_reshaped,
    merge_reductions,
)
