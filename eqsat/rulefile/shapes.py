"""The shapes for which a tensor rule speaks.

Matrix identities are written with vectors and matrices in mind. Most are false once NumPy stretches
an axis or stacks matrices, so neither the engine nor the checker takes a rule that far.
"""

import ast
from collections.abc import Container

from eqsat.ir import ELEMENTWISE, Expr, postorder, var
from eqsat.rulefile.syntax import Phrase

ANY_SIZE = var("_n", bounds=(1, None))  # of each axis, until a tensor rule has a match

# These leave no trace on a scalar, so that `sum(x * y) => sum(x) * sum(y)` would be proved.
_IDLE_ON_SCALARS = frozenset(["T", "transpose", "sum", "prod", "mean", "var", "std", "all", "any"])


def check_shapes(phrase: Phrase, side: Expr, is_tensor: bool, declared: Container[str]) -> None:
    """Refuse a side of a rule that would not mean, for shapes, what it seems to."""
    sizes = [size for node in postorder([side]) for size in node.shape]
    for size in sizes:
        if isinstance(size, Expr) and size.vars.keys() - {ANY_SIZE.name}:
            raise phrase.error(f"a size in a rule must be a number, not {size}")
    if is_tensor or sizes:
        return
    for node in ast.walk(phrase.tree):
        match node:
            case ast.Call(ast.Name(name)) | ast.Attribute(_, name) if (
                name in _IDLE_ON_SCALARS and name not in declared
            ):
                cause = f"{name} needs a tensor; put the rule under [tensor] or [tensor fastmath]"
                raise phrase.part(node).error(cause)


def shape_objection(left: Expr, right: Expr) -> str | None:
    """Say why a rule does not apply to the shapes for which these sides were typed."""
    nodes = postorder([left, right])
    for node in nodes:
        if node.op == "var" and node.name[0].isupper() and not node.shape:
            return f"{node} has a capital, so it does not match a scalar"
        if node.op in ELEMENTWISE or node.op == "call":
            if any(arg.shape not in ((), node.shape) for arg in node.args):
                return f"the operands of {node} differ in shape"
        elif node.op in ("matmul", "diagonal") and any(arg.ndim > 2 for arg in node.args):
            return f"an operand of {node} has more than two axes"
    products = [node.args for node in nodes if node.op == "matmul"]
    for first, _ in products:
        if first.ndim == 1 and any(first is second for _, second in products):
            return f"the vector {first} would be both a row and a column"
    return None
