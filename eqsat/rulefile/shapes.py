"""The shapes for which a tensor rule speaks.

Matrix identities are written with vectors and matrices in mind. Most are false once NumPy stretches
an axis or stacks matrices, so neither the engine nor the checker takes a rule that far.
"""

from eqsat.ir import ELEMENTWISE, Expr, postorder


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
