"""Rules of a ring: matrix chains reassociate, and sums distribute."""

from functools import cache

from eqsat.egraph.tensor.axes import padded
from eqsat.egraph.tensor.rule import ANY_ELEMENTWISE, rule
from eqsat.ir import Expr, make
from eqsat.ir.costs import DEFAULT_COSTS
from eqsat.ir.tensors import broadcast_to

MAX_CHAIN = 32


def _chain(root: Expr) -> list[Expr] | None:
    """List the factors of nested products: matrices, and perhaps a vector at either end."""
    factors: list[Expr] = []
    pending = [(root, True, True)]
    while pending and len(factors) + len(pending) <= MAX_CHAIN:
        term, is_first, is_last = pending.pop()
        if term.op == "transpose" and term.ndim == 2 and term.args[0].op == "matmul":
            left, right = term.args[0].args
            term = _flipped(right) @ _flipped(left) if left.ndim == right.ndim == 2 else term
        if term.op == "matmul" and _continues_chain(term, is_first, is_last):
            pending += [(term.args[1], False, is_last), (term.args[0], is_first, False)]
        else:
            factors.append(term)
    return None if pending else factors


def _flipped(matrix: Expr) -> Expr:
    return matrix.args[0] if matrix.op == "transpose" else matrix.T


def _continues_chain(product: Expr, is_first: bool, is_last: bool) -> bool:
    left, right = (arg.ndim for arg in product.args)
    return (left == 2 or (left == 1 and is_first)) and (right == 2 or (right == 1 and is_last))


@rule("matmul", "A @ B @ w", "u @ (A @ B @ C) @ u", "(A @ B).T @ u", fastmath=True)
def order_matrix_chain(expr: Expr) -> Expr | None:
    """Parenthesise a chain for the fewest multiplications, by dynamic programming."""
    factors = _chain(expr)
    if factors is None or len(factors) < 3:
        return None
    rows = factors[0].shape[0] if factors[0].ndim == 2 else 1
    columns = factors[-1].shape[1] if factors[-1].ndim == 2 else 1
    sizes = [DEFAULT_COSTS.size(n) for n in (rows, *(f.shape[0] for f in factors[1:]), columns)]

    @cache
    def best(first: int, stop: int) -> tuple[int, int]:
        """Return the least cost of factors[first:stop], and the split that gives it."""
        return min(
            (
                (best(first, k)[0] + best(k, stop)[0] + sizes[first] * sizes[k] * sizes[stop], k)
                for k in range(first + 1, stop)
            ),
            default=(0, stop),
        )

    def build(first: int, stop: int) -> Expr:
        split = best(first, stop)[1]
        return factors[first] if split == stop else build(first, split) @ build(split, stop)

    return build(0, len(factors))


@rule(
    "reduce",
    "sum(u[:, None] + v)",
    "sum(u[:, None] - v, axis=1)",
    of=ANY_ELEMENTWISE,
    fastmath=True,
)
def distribute_sum(expr: Expr) -> Expr | None:
    """Sum the operands of an outer sum apart.

    A full-sized float operand is left alone, since `sum(x - mean)` is written so for accuracy.
    """
    (inner,) = expr.args
    if expr.attrs[0] != "add" or inner.op not in ("add", "sub"):
        return None
    if inner.dtype.is_float and any(padded(a, inner.ndim).shape == inner.shape for a in inner.args):
        return None
    return inner.with_args(
        [make("reduce", [broadcast_to(arg, inner.shape)], expr.attrs) for arg in inner.args]
    )


RULES = (order_matrix_chain, distribute_sum)
