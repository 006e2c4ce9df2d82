"""The rows that stand for an expression's nodes in egglog, where patterns can find them."""

from collections.abc import Container, Hashable, Sequence
from typing import Any

from eqsat.arith import Facts
from eqsat.egraph.general.patterns import any_operator, literal_operator, signature
from eqsat.egraph.general.tensor_rules import VIEW, view_operator
from eqsat.egraph.graph import EGraph
from eqsat.egraph.library import NodeRules
from eqsat.egraph.scopes import evaluated_operands
from eqsat.ir import Expr, make
from eqsat.ir.operators import COMMUTATIVE, LAZY
from eqsat.rulefile.views import Head, build, views


class Rows:
    """Writes nodes into an e-graph, and reads them back."""

    def __init__(self, graph: EGraph[Any], book: NodeRules, facts: Facts) -> None:
        self.graph, self._book, self._facts = graph, book, facts
        self._operators: set[str] = set()
        self._heads: dict[Head, Head] = {}  # A derivation tells terms apart by identity.
        self._nodes: list[Expr] = []
        self._viewed = 0  # So many nodes have the views that the rules in force ask for.

    def add(self, node: Expr) -> None:
        """Give egglog the node, and the marks on it that some pattern asks for."""
        graph, wanted = self.graph, self._book.operators
        marks = [any_operator(node.dtype)]
        if node.op == "const":
            marks += literal_operator(), literal_operator(node)
        for mark in filter(wanted.__contains__, marks):
            graph.add_node(node, mark, [node])
        if not node.args:
            return
        operator, args = signature(node)
        graph.add_node(node, operator, args)
        if node.op in COMMUTATIVE and not self._is_ordered(node):
            graph.add_node(node, operator, [args[1], args[0], *args[2:]])
        self._operators.add(node.op)
        self._nodes.append(node)

    def _is_ordered(self, node: Expr) -> bool:
        return node.op in LAZY and len(evaluated_operands(node, self._facts)) < len(node.args)

    def wake_rules(self) -> None:
        """Bring in the tensor rules whose operators have occurred, and the views that they see."""
        if self._viewed == len(self._nodes):
            return
        earlier, book = self.graph.rules, self._book.book_for(self._operators)
        self.graph.rules = book
        if book is not self._book:
            if more := book.operators - earlier.operators:
                for node in self._nodes[: self._viewed]:
                    self._add_views(node, more)
            for node in self._nodes[self._viewed :]:
                self._add_views(node, book.operators)
        self._viewed = len(self._nodes)

    def _add_views(self, node: Expr, wanted: Container[Hashable]) -> None:
        for head, operands in views(node):
            operator = view_operator(head.kind(len(operands)))
            is_swapped = head.op == node.op and operands[0] is not node.args[0]
            if operator in wanted and not (is_swapped and self._is_ordered(node)):
                halves = [x for x in operands if x.op == head.op and x not in self.graph.classes]
                self.graph.add_node(node, operator, [*operands, self._heads.setdefault(head, head)])
                for half in halves:  # It becomes a node of its own only if a rule uses it.
                    self._add_views(half, wanted)

    def node(self, operator: Any, operands: Sequence[Any]) -> Any:
        if operator[0] == VIEW:
            return build(operands[-1], operands[:-1])
        op, attrs = operator[:2]
        return make(op, operands, attrs) if len(operator) == 4 else operands[0]
