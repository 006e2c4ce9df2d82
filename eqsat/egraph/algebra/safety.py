"""The scales and the squares that the tensor form must not look into.

It knows them by their shape, which the rules may change: a square `t * t` may turn into a product
of two spellings of `t`, and that, reordered, can come out negative. So before any rule runs, such
a `t` is put behind a *fence*. Its inside is simplified, but nothing moves in or out.
"""

from collections.abc import Iterator, Sequence

from eqsat.egraph.safeguards import FENCE, LARGEST_COEFFICIENT, is_scaled
from eqsat.ir import Expr, make, postorder
from eqsat.ir.costs import is_stored, untransposed
from eqsat.ir.operators import ELEMENTWISE

_PRODUCTS = frozenset(["matmul", "solve", "kron", "diag"])
_SUMS, _PICKS = ("add", "sub"), ("diagonal", "load", "slice")
_MAX_WEIGHTS = 16  # in one product, so that time stays linear


def is_moderate(literal: Expr) -> bool:
    """Whether a literal is an ordinary coefficient, and not there to keep a value in range."""
    size = abs(literal.value)
    return not size or 1 / LARGEST_COEFFICIENT <= size <= LARGEST_COEFFICIENT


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
    """Fence each product that is squared, and the scaled operands of a product that has several."""
    nodes = [node for node in postorder(roots) if node.args and node.dtype.is_float]
    kept = {*_squared_products(nodes, roots), *_scaled_operands(nodes)}
    new: dict[Expr, Expr] = {}
    for node in postorder(roots) if kept else ():
        rebuilt = node.with_args([new.get(arg, arg) for arg in node.args])
        new[node] = make("call", [rebuilt], (FENCE,)) if node in kept else rebuilt
    return [new.get(root, root) for root in roots]


def _squared_products(nodes: list[Expr], roots: Sequence[Expr]) -> Iterator[Expr]:
    """Yield each `t` of `t * t`, `w * t * t` or `t.T @ diag(w) @ t` that has a product in it.

    The last of these has sums of squares only on its diagonal. If nothing picks from that, `t` may
    be reordered unless it is a sum, whose terms would cancel after they are squared.
    """
    products: set[Expr] = set()  # The terms with a product of tensors in them.
    weighted: dict[Expr, list[Expr]] = {}  # Of each term, the ones that it is, but for weights.
    picked = _picked_from(nodes)
    multiplied = _only_multiplied(nodes, roots)
    for node in nodes:
        if node.op in _PRODUCTS or is_outer_product(node) or not products.isdisjoint(node.args):
            products.add(node)
        inner = [term for arg in _weighted_operands(node) for term in weighted.get(arg, ())]
        weighted[node] = [node, *inner][:_MAX_WEIGHTS] if node in products and node.shape else []
        if (operand := squared_operand(node)) is not None and weighted.get(operand):
            yield untransposed(operand)
        elif node.op in ("mul", "matmul") and not is_outer_product(node):
            left, right = (weighted.get(arg, []) for arg in node.args)
            term = next((untransposed(each) for each in left if each in right), None)
            if term is None or node.args[0] is node.args[1] or term.op == "diag":
                continue
            is_gram = node.op == "matmul" and node.shape and node not in picked
            is_read = node not in multiplied or _has_plain_term(term, products)
            if not is_gram or (term.op in _SUMS and is_read):
                yield term


def _weighted_operands(node: Expr) -> Sequence[Expr]:
    """Return the operands whose elements a node only moves or multiplies by weights."""
    if node.op == "matmul":
        left, right = node.args
        return [right] if left.op == "diag" else [left] if right.op == "diag" else []
    if node.op == "mul":
        return node.args
    return node.args[:1] if node.op in ("truediv", "neg", "transpose", "reshape") else []


def _picked_from(nodes: list[Expr]) -> set[Expr]:
    """Return the matrices of which, by way of elementwise operators, only a part is used."""
    found: set[Expr] = set()
    for node in reversed(nodes):
        passes_on = node.op in ELEMENTWISE or node.op == "transpose"
        if node.op in _PICKS or (passes_on and node in found):
            found.update(node.args)
    return found


def _only_multiplied(nodes: list[Expr], roots: Sequence[Expr]) -> set[Expr]:
    others = {arg for node in nodes if node.op != "matmul" for arg in node.args}
    return {*nodes} - others - {*roots}


def _has_plain_term(total: Expr, products: set[Expr]) -> bool:
    """Whether it may be a centred matrix or a residual, as `X - outer(u, mean)` is."""
    return any(is_stored(x) and x not in products and x.shape == total.shape for x in total.args)


def _scaled_operands(nodes: list[Expr]) -> Iterator[Expr]:
    """Yield both sides of `(A * w) @ (B * w)`, and both ends of `(x * s) @ A @ (x * s)`."""
    by_scalars: dict[Expr, list[Expr]] = {}  # For each chain of products, one such operand.
    for node in nodes:
        if node.op == "transpose":
            by_scalars[node] = by_scalars.get(node.args[0], [])
        elif node.op == "mul" and _is_scaled_matrix(node) and not all(x.shape for x in node.args):
            by_scalars[node] = [node]
        elif node.op == "matmul":
            sides = [untransposed(arg) for arg in node.args]
            if all(map(_is_scaled_matrix, sides)):
                yield from sides
            left, right = (by_scalars.get(arg, []) for arg in node.args)
            if left and right:
                yield from left + right
            by_scalars[node] = left or right


def _is_scaled_matrix(node: Expr) -> bool:
    if node.op not in ("mul", "truediv") or any(arg.op == "const" for arg in node.args):
        return False
    whole = [arg for arg in node.args if arg.shape == node.shape]
    return any(arg.op not in _PRODUCTS and not is_outer_product(arg) for arg in whole)


def without_fence(term: Expr) -> Expr:
    if term.op == "transpose":
        return term.with_args([without_fence(term.args[0])])
    return term.args[0] if term.op == "call" and term.attrs[0] is FENCE else term
