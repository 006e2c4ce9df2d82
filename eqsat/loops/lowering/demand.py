"""Finds the tensors of which a kernel computes every element, so that none of their errors hide."""

from collections.abc import Iterable, Sequence

from eqsat.ir import ELEMENTWISE, Expr
from eqsat.ir.operators import FACTORISING, LAZY

_READING_ALL = frozenset(
    ["reduce", "scan", "argmin", "argmax", "reshape", "transpose", "concatenate", "external"]
)


def computed_in_full(roots: Iterable[Expr]) -> set[Expr]:
    """The roots, and nodes below them that no slice, choice or empty axis can leave out."""
    found, pending = set[Expr](), list(roots)
    while pending:
        if (node := pending.pop()) not in found:
            found.add(node)
            pending += _read_in_full(node)
    return found


def _read_in_full(node: Expr) -> Sequence[Expr]:
    if node.op in _READING_ALL or node.op in FACTORISING:
        return node.args
    if node.op == "update_slice":
        return node.args[1:]
    if node.op not in ELEMENTWISE and node.op not in ("load", "broadcast_to", "matmul"):
        return ()
    args = node.args[:1] if node.op in LAZY else node.args[node.op == "load" :]
    has_elements = all(isinstance(size, int) and size for size in node.shape)
    return [arg for arg in args if has_elements or arg.shape == node.shape]
