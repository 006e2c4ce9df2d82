"""Copies an e-graph into plain data, for a picture of it."""

from collections.abc import Sequence

from eqsat.arith.terms import Term, subterms
from eqsat.egraph.general.extraction import Choice, Option
from eqsat.egraph.graph import EGraph
from eqsat.egraph.progress import Node, Snapshot
from eqsat.egraph.proofs import SATURATION, Reason
from eqsat.errors import spelled
from eqsat.ir import Expr, External, FunctionDef
from eqsat.ir.operators import SYMBOLS

_MAX_LABEL = 60
_OPERAND = "□"
_LABELS = SYMBOLS | {"le": "□ <= 0", "eq": "□ == 0", "ne": "□ != 0"}


def snapshot_of_nodes(
    options: dict[int, list[Option]], roots: Sequence[int], choice: Choice
) -> Snapshot:
    classes = {
        number: [
            Node(_label(option.node, bool(option.children)), option.children) for option in group
        ]
        for number, group in options.items()
    }
    chosen = {number: options[number].index(option) for number, option in choice.items()}
    return Snapshot(classes, tuple(roots), chosen)


def _label(node: Expr, is_operator: bool) -> str:
    if not is_operator:
        return str(node)[:_MAX_LABEL]
    attrs = [
        attr.name if isinstance(attr, FunctionDef | External) else str(attr) for attr in node.attrs
    ]
    name = [] if node.op == "call" else [SYMBOLS.get(node.op, node.op)]
    return " ".join([*name, *attrs])[:_MAX_LABEL]


def snapshot_of_terms(
    graph: EGraph[Term], roots: Sequence[Term], cheapest: Sequence[Term]
) -> Snapshot:
    """Show the classes that the roots can reach. A sum is one node, with its atoms as children."""
    unions, graph.unions = graph.unions, None  # These unions are for the picture alone.
    for root, term in zip(roots, cheapest, strict=True):
        graph.union(root, term, Reason(SATURATION))
    graph.unions = unions
    classes: dict[int, list[Node]] = {}
    pending = list(roots)
    while pending:
        eclass = graph.class_of(pending.pop())
        if eclass.age not in classes:
            classes[eclass.age] = list({_term_node(graph, term): None for term in eclass.members})
            pending += [arg for member in eclass.members for arg in member.args]
    chosen: dict[int, int] = {}
    for term in subterms(cheapest):
        number = graph.class_of(term).age
        chosen.setdefault(number, classes[number].index(_term_node(graph, term)))
    return Snapshot(classes, tuple(graph.class_of(root).age for root in roots), chosen)


def _term_node(graph: EGraph[Term], term: Term) -> Node:
    operands = (
        [atom for monomial in term.polynomial for atom in monomial]
        if term.op == "sum"
        else term.args
    )
    return Node(_term_label(term)[:_MAX_LABEL], tuple(graph.class_of(arg).age for arg in operands))


def _term_label(term: Term) -> str:
    if not term.args:
        return repr(term)
    if term.op != "sum":
        return str(term.attrs[0].name) if term.attrs else _LABELS.get(term.op, term.op)
    parts: list[str] = []
    for monomial, coefficient in term.polynomial.items():
        number = [spelled(abs(coefficient))] if abs(coefficient) != 1 or not monomial else []
        parts += "-" if coefficient < 0 else "+", "*".join(number + [_OPERAND] * len(monomial))
    return " ".join(parts).removeprefix("+ ")
