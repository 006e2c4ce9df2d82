"""The rows that stand for an expression's nodes in egglog, where patterns can find them."""

from collections.abc import Sequence
from typing import Any

from eqsat.arith import Facts
from eqsat.egraph.general.patterns import any_operator, literal_operator, signature
from eqsat.egraph.general.tensor_rules import VIEW, view_operator
from eqsat.egraph.graph import EGraph
from eqsat.egraph.library import NodeRules
from eqsat.egraph.scopes import evaluated_operands
from eqsat.ir import Expr, make
from eqsat.ir.operators import COMMUTATIVE, LAZY
from eqsat.rulefile.views import build, views


class Rows:
    """Writes nodes into an e-graph, and reads them back."""

    def __init__(self, graph: EGraph[Any], book: NodeRules, facts: Facts) -> None:
        self.graph, self._book, self._facts = graph, book, facts

    def add(self, node: Expr) -> None:
        """Give egglog the node, and the other views of it that some pattern asks for."""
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
        is_ordered = node.op in LAZY and len(evaluated_operands(node, self._facts)) < len(args)
        if node.op in COMMUTATIVE and not is_ordered:
            graph.add_node(node, operator, [args[1], args[0], *args[2:]])
        if self._book.has_tensor_rules:
            self._add_views(node, is_ordered)

    def _add_views(self, node: Expr, is_ordered: bool = False) -> None:
        for head, operands in views(node):
            operator = view_operator(head.kind(len(operands)))
            is_swapped = is_ordered and head.op == node.op and tuple(operands) != node.args
            if operator in self._book.operators and not is_swapped:
                halves = [x for x in operands if x.op == head.op and x not in self.graph.classes]
                self.graph.add_node(node, operator, [*operands, head])
                for half in halves:  # It becomes a node of its own only if a rule uses it.
                    self._add_views(half)

    def node(self, operator: Any, operands: Sequence[Any]) -> Any:
        if operator[0] == VIEW:
            return build(operands[-1], operands[:-1])
        op, attrs = operator[:2]
        return make(op, operands, attrs) if len(operator) == 4 else operands[0]
