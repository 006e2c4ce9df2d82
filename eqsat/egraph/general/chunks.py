"""Cuts a large term into chunks, so that time is linear and no e-graph takes much memory."""

from collections.abc import Callable, Sequence
from itertools import count

from eqsat.ir import Expr, postorder, var
from eqsat.ir.operators import LAZY
from eqsat.ir.walk import symbolic_sizes

MAX_CHUNK = 2000  # nodes


def simplified_in_chunks(
    roots: Sequence[Expr], nodes: list[Expr], simplify: Callable[[list[Expr]], list[Expr]]
) -> list[Expr]:
    """Simplify `nodes`, which the roots evaluate and which come operands first, some at a time."""
    sizes = [size for node in nodes if node.shape for size in symbolic_sizes(node)]
    names = {node.name for node in postorder([*roots, *sizes]) if node.op == "var"}
    last_use = {arg: position for position, node in enumerate(nodes) for arg in node.args}
    last_use |= dict.fromkeys(roots, len(nodes))
    done: dict[Expr, Expr] = {}
    for start in range(0, len(nodes), MAX_CHUNK):
        end = min(start + MAX_CHUNK, len(nodes))
        chunk = _Chunk(nodes[start:end], done, names)
        outputs = [node for node in nodes[start:end] if last_use.get(node, 0) >= end]
        done.update(zip(outputs, chunk.simplified(outputs, simplify), strict=True))
    return [done[root] for root in roots]


class _Chunk:
    """Some nodes, on the results of earlier chunks.

    Of such a result they see the top operator, which lets a pattern match across the cut. Its
    operands are stand-in variables.
    """

    def __init__(self, nodes: list[Expr], done: dict[Expr, Expr], taken: set[str]) -> None:
        self._names = (name for number in count() if (name := f"part{number}") not in taken)
        self._stand_ins: dict[Expr, Expr] = {}
        self._inputs = {
            arg: self._top_of(done[arg]) for node in nodes for arg in node.args if arg in done
        }
        self._cut = self._inputs.copy()
        for node in nodes:
            self._cut[node] = node.with_args([self._cut.get(arg, arg) for arg in node.args])

    def _top_of(self, result: Expr) -> Expr:
        if result.op in LAZY:  # a stand-in would hide that a branch may have no value
            return self._stand_in(result)
        return result.with_args([self._stand_in(arg) for arg in result.args])

    def _stand_in(self, node: Expr) -> Expr:
        if node.args and node not in self._stand_ins:
            self._stand_ins[node] = var(next(self._names), node.dtype, shape=node.shape)
        return self._stand_ins.get(node, node)

    def simplified(
        self, outputs: list[Expr], simplify: Callable[[list[Expr]], list[Expr]]
    ) -> list[Expr]:
        # The inputs count as results, since they may be computed whatever happens here.
        results = simplify([self._cut[node] for node in (*outputs, *self._inputs)])[: len(outputs)]
        whole = {stand_in: node for node, stand_in in self._stand_ins.items()}
        for node in postorder(results):
            if node not in whole:
                whole[node] = node.with_args([whole[arg] for arg in node.args])
        return [whole[result] for result in results]
