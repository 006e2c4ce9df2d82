"""The scales and the squares that the tensor form must not look into."""

from eqsat.egraph.safeguards import is_scaled
from eqsat.ir import Expr
from eqsat.ir.costs import untransposed

_LARGEST_COEFFICIENT = 2.0**16


def is_moderate(literal: Expr) -> bool:
    """Whether a literal is an ordinary coefficient, and not there to keep a value in range."""
    size = abs(literal.value)
    return not size or 1 / _LARGEST_COEFFICIENT <= size <= _LARGEST_COEFFICIENT


def is_extreme_scale(term: Expr) -> bool:
    """Whether a factor is such a literal, or a reciprocal that is smaller than a matrix."""
    if term.op == "const":
        return not is_moderate(term)
    return sum(size != 1 for size in term.shape) < 2 and is_scaled(term)


def squared_operand(node: Expr) -> Expr | None:
    """Return `t` if a node is `t * t` or sums of that, as `t @ t` and `diagonal(t.T @ t)` are."""
    if node.op == "pow":
        return node.args[0] if node.args[1] == 2 else None
    product = node.args[0] if node.op == "diagonal" else node
    if product.op not in ("mul", "matmul"):
        return None
    left, right = product.args
    if node.op == "mul" or (node.op == "matmul" and not node.shape):
        return left if left is right else None
    is_gram = (
        product.op == "matmul" and left is not right and untransposed(left) is untransposed(right)
    )
    return right if is_gram and (node is not product or node.shape == (1, 1)) else None
