"""The scales and the squares that the tensor form must not look into.

It knows them by their shape, which the rules may change: a square `t * t` may turn into a product
of two spellings of `t`, and that, reordered, can come out negative. So before any rule runs, such
a `t` is put behind a *fence*. Its inside is simplified, but nothing moves in or out.
"""

from collections.abc import Sequence

from eqsat.egraph.safeguards import FENCE, is_scaled
from eqsat.ir import Expr, make, postorder
from eqsat.ir.costs import untransposed

_PRODUCTS = frozenset(["matmul", "solve", "kron", "diag"])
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


def is_outer_product(node: Expr) -> bool:
    return node.op == "mul" and all(arg.shape != node.shape for arg in node.args)


def fenced(roots: Sequence[Expr]) -> list[Expr]:
    """Fence each product that is squared, and both sides of `(A * s) @ (B * s)`."""
    nodes = [node for node in postorder(roots) if node.args]
    products: set[Expr] = set()  # The floats with a product of tensors in them.
    kept: set[Expr] = set()
    for node in filter(lambda node: node.dtype.is_float, nodes):
        if node.op in _PRODUCTS or is_outer_product(node) or not products.isdisjoint(node.args):
            products.add(node)
        operand = squared_operand(node)
        if operand is not None and operand.shape and operand in products:
            kept.add(untransposed(operand))
        sides = [untransposed(arg) for arg in node.args if node.op == "matmul"]
        if sides and all(map(_is_scaled_matrix, sides)):
            kept.update(sides)
    new: dict[Expr, Expr] = {}
    for node in nodes if kept else ():
        rebuilt = node.with_args([new.get(arg, arg) for arg in node.args])
        new[node] = make("call", [rebuilt], (FENCE,)) if node in kept else rebuilt
    return [new.get(root, root) for root in roots]


def _is_scaled_matrix(node: Expr) -> bool:
    if node.op not in ("mul", "truediv") or any(arg.op == "const" for arg in node.args):
        return False
    whole = [arg for arg in node.args if arg.shape == node.shape]
    return any(arg.op not in _PRODUCTS and not is_outer_product(arg) for arg in whole)


def without_fence(term: Expr) -> Expr:
    if term.op == "transpose":
        return term.with_args([without_fence(term.args[0])])
    return term.args[0] if term.op == "call" and term.attrs[0] is FENCE else term
