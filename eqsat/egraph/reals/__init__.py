"""The algebra of real numbers, element by element, for fastmath."""

from collections.abc import Iterator, Sequence

from eqsat.arith import Facts
from eqsat.egraph.reals.collecting import collect_terms
from eqsat.egraph.scopes import evaluated_nodes
from eqsat.ir import Expr

_ARITHMETIC = frozenset(["add", "sub", "mul", "truediv", "neg", "pow", "fma"])
# In a long term, only some of the inner nodes are read.
_INNER_NODES_READ, _STRIDE = 100, 16


class RealForms:
    """Offers other forms of the float arithmetic in one e-graph."""

    def __init__(self, facts: Facts) -> None:
        self._facts = facts
        self._seen: set[Expr] = set()
        self._inner_nodes = 0

    def offers(self, roots: Sequence[Expr]) -> Iterator[tuple[Expr, Expr]]:
        """Yield pairs of a term within `roots` and another that equals it."""
        nodes = evaluated_nodes(roots, self._facts, self._seen)
        self._seen.update(nodes)
        users = {arg: node.op for node in nodes for arg in node.args if arg not in roots}
        for node in nodes:
            if node.op in _ARITHMETIC and node.dtype.is_float:
                is_inner = users.get(node) in _ARITHMETIC
                self._inner_nodes += is_inner
                count = self._inner_nodes
                is_read = not is_inner or count <= _INNER_NODES_READ or count % _STRIDE == 0
                if is_read and (form := collect_terms(node)) is not None:
                    yield node, form
