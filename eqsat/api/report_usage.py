"""The arithmetic and the memory that tensor terms take, for reports."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from eqsat.ir import Expr, postorder
from eqsat.ir.costs import Costs
from eqsat.ir.operators import Trait, having

HEADINGS = ("operations", "memory moved", "peak memory")
_VIEWS = having(Trait.MOVES_NO_DATA)


class Usage(NamedTuple):
    """`peak_bytes` is for one operator at a time, as NumPy runs them. The inputs do not count."""

    operations: int
    bytes_moved: int
    peak_bytes: int

    def cells(self) -> tuple[str, str, str]:
        operations, moved, peak = self
        return _rounded(operations, ""), _rounded(moved, "B"), _rounded(peak, "B")


def is_on_tensors(node: Expr) -> bool:
    """Loading one element, as `A[i, j]` does, is scalar work."""
    reads_tensor = node.op != "load" and any(arg.shape for arg in node.args)
    return reads_tensor or bool(node.args and node.shape)


def usage_of(roots: Sequence[Expr], costs: Costs) -> Usage:
    work = costs.work(roots)
    return Usage(round(work.operations), round(work.bytes), _peak_bytes(roots, costs))


def _peak_bytes(roots: Sequence[Expr], costs: Costs) -> int:
    """A tensor is held from its operator until the last use of it, or of a view of it."""
    owners: dict[Expr, Expr] = {}
    sizes: dict[Expr, int] = {}
    for node in postorder(roots):
        owners[node] = owners[node.args[0]] if node.op in _VIEWS else node
        if node.op not in _VIEWS:
            is_stored = bool(node.args and node.shape) and 0 not in node.shape
            sizes[node] = is_stored * costs.elements(node.shape) * node.dtype.numpy.itemsize
    uses = Counter(owners[x] for x in (*roots, *(arg for node in sizes for arg in node.args)))
    held = peak = 0
    for node, size in sizes.items():
        held += size
        peak = max(peak, held)
        for operand in map(owners.__getitem__, node.args):
            uses[operand] -= 1
            held -= 0 if uses[operand] else sizes[operand]
    return peak


def _rounded(count: int, unit: str) -> str:
    """Return three digits and a prefix, as in `1.25 MB`."""
    for power, prefix in enumerate(["", "k", "M", "G", "T", "P"]):
        if count < 999.5 * 1000**power:
            return f"{count / 1000**power:.3g} {prefix}{unit}".rstrip()
    return f"over 999 P{unit}"
