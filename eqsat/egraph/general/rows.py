"""The rows that stand for an expression's nodes in egglog, where patterns can find them."""

from collections.abc import Sequence
from typing import Any

from eqsat.arith import Facts
from eqsat.egraph.general.patterns import any_operator, literal_operator, loose_operator, signature
from eqsat.egraph.graph import EGraph
from eqsat.egraph.rules import RuleBook
from eqsat.egraph.scopes import evaluated_nodes, evaluated_operands
from eqsat.egraph.tensor.rule import OPERAND, TAG, Tag, kind_of, tag_operator
from eqsat.ir import Expr, make
from eqsat.ir.operators import COMMUTATIVE, LAZY

# In a long term, a rule that reads whole terms is shown only some of the inner nodes.
_INNER_NODES_SHOWN, _STRIDE = 100, 16


class Rows:
    """Writes nodes into an e-graph, and reads them back."""

    def __init__(
        self, graph: EGraph[Any], book: RuleBook[Any], facts: Facts, fastmath: bool
    ) -> None:
        self.graph, self._book, self._facts, self._fastmath = graph, book, facts, fastmath
        self._shown_whole: set[Expr] = set()
        self._inner_nodes = 0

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
        if node.attrs and loose_operator(node) in wanted:
            graph.add_node(node, loose_operator(node), [*args, node])
        if (node.shape or node.args[0].shape) and tag_operator(kind_of(node)) in wanted:
            graph.add_node(tag := Tag(node), (TAG, operator), args)
            graph.add_node(node, tag_operator(kind_of(node)), [tag, node])
            for arg in filter(lambda arg: arg.shape, node.args):
                graph.add_node(tag, OPERAND, [tag, arg])

    def values(self, holes: list[Any]) -> Sequence[Any]:
        """Give each tag's node the leaders as operands, or a rule would nest terms without end."""
        if type(holes[0]) is not Tag or holes[0].is_whole:
            return holes
        leader = self.graph.leader
        return [
            Tag(hole.node.with_args(list(map(leader, hole.node.args))))
            if type(hole) is Tag
            else leader(hole)
            for hole in holes
        ]

    def show_whole(self, roots: Sequence[Expr]) -> None:
        """Let the rules that read a whole term match at these terms and within them."""
        nodes = evaluated_nodes(roots, self._facts, self._shown_whole)
        self._shown_whole.update(nodes)
        users = {arg: node.op for node in nodes for arg in node.args if arg not in roots}
        for node in nodes:
            is_real = self._fastmath and node.dtype.is_float
            is_tensor = node.args and (node.shape or node.args[0].shape)
            operator = tag_operator(node.op, is_whole=True)
            if operator in self._book.operators and (is_real or is_tensor):
                is_inner = tag_operator(users.get(node, ""), is_whole=True) in self._book.operators
                self._inner_nodes += is_inner
                count = self._inner_nodes
                if not is_inner or count <= _INNER_NODES_SHOWN or count % _STRIDE == 0:
                    self.graph.add_node(node, operator, [Tag(node, is_whole=True)])

    def node(self, operator: Any, operands: Sequence[Expr]) -> Any:
        if operator[0] == TAG:
            return Tag(self.node(operator[1], operands))
        op, attrs = operator[:2]
        return make(op, operands, attrs) if len(operator) == 4 else operands[0]
