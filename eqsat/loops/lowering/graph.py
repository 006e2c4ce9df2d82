"""Facts about the nodes of a whole term, each found in one pass over them in postorder."""

from collections.abc import Sequence

from eqsat.ir import ELEMENTWISE, DType, Expr, can_fail
from eqsat.ir.operators import LAZY
from eqsat.loops.lowering.elements import needs_loop

# LLVM takes more than linear time over one long loop body, so a formula is cut at these sizes.
MAX_FORMULA_DEPTH = 192
MAX_FORMULA_NODES = 1024


def formula_cuts(nodes: Sequence[Expr]) -> list[Expr]:
    """Return the tensors to store, so that no formula between them is very deep or large."""
    depths: dict[Expr, int] = {}
    uncounted: dict[Expr, int] = {}  # a shared node counts for its first reader only
    cuts: list[Expr] = []
    for node in nodes:
        depth = max([depths[arg] for arg in node.args], default=0) + (node.op in ELEMENTWISE)
        count = sum([uncounted.pop(arg, 0) for arg in node.args]) + (node.op in ELEMENTWISE)
        can_cut = node.op in ELEMENTWISE and bool(node.shape) and node.dtype is not DType.INDEX
        is_cut = can_cut and (depth >= MAX_FORMULA_DEPTH or count >= MAX_FORMULA_NODES)
        if is_cut:
            cuts.append(node)
        depths[node], uncounted[node] = (0, 0) if is_cut or needs_loop(node) else (depth, count)
    return cuts


def reduction_depths(nodes: Sequence[Expr]) -> dict[Expr, int]:
    depths: dict[Expr, int] = {}
    for node in nodes:
        depths[node] = max([depths[arg] for arg in node.args], default=0) + needs_loop(node)
    return depths


def lazy_nodes(nodes: Sequence[Expr]) -> set[Expr]:
    """Find the scalars that may fail and that only a branch of where, and or or evaluates."""
    fallible: set[Expr] = set()
    for node in nodes:
        if node.args and (may_raise(node) or not fallible.isdisjoint(node.args)):
            fallible.add(node)
    guarded: set[Expr] = set()
    for node in reversed(nodes if fallible else []):
        if node in guarded:
            guarded.update(node.args)
        elif node.op in LAZY and not node.shape:
            guarded.update(node.args[1:])
    return {node for node in guarded & fallible if not node.shape}


def may_raise(node: Expr) -> bool:
    """Whether an operator may raise in compiled code, where an index can also overflow."""
    return can_fail(node) or (node.dtype is DType.INDEX and node.op != "cast" and bool(node.args))
