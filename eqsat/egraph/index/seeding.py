"""Adds a normal form to the e-graph, as a node for each form in which a pattern could match it.

`min(a, b, c)` is added as `min(min(a, b), c)`, `min(c, min(a, b))` and so on, and a sum in each of
its `groupings`. A rule may also match just a part of a sum or a chain: in `x // 4 * 8 + x % 4 * 2 +
j`, the rule `round_off` matches the *partial sum* `x // 4 * 4 + x % 4`, of which the whole holds
two. Such a part gets a class of its own, and `rebuilding` puts back what the rules make of it.
"""

from collections.abc import Iterable, Sequence
from itertools import combinations, islice

from eqsat.arith.analysis import Analysis
from eqsat.arith.terms import CHAINS, COMMUTATIVE, DIVISIONS, Polynomial, Term
from eqsat.egraph.graph import EGraph
from eqsat.egraph.index.groupings import Fuel, GroupingSearch, SumPattern, local_sums
from eqsat.egraph.index.patterns import IndexRules, operator_of
from eqsat.ir.operators import LAZY

MAX_LINKS_SPLIT = 6
MAX_LINK_PAIRS = 40


class Seeds:
    """The terms that have been added to one e-graph."""

    def __init__(self, graph: EGraph[Term], rules: IndexRules, analysis: Analysis, fuel: Fuel):
        self._graph, self._rules, self._analysis = graph, rules, analysis
        self._ring, self.fuel = analysis.ring, fuel
        self.added: set[Term] = set()
        self.partial_sums: dict[Term, list[tuple[Term, Polynomial]]] = {}
        """For a sum, its parts that fit a pattern, each with the multiple of it in the sum."""
        self.link_pairs: dict[Term, list[Term]] = {}
        """For a chain of `min`, `max`, `and` or `or`, the chains of two of its links."""
        # A quotient and its remainder ask for the same groupings.
        self._grouped: set[tuple[Term, Term | None, SumPattern]] = set()

    def add(self, term: Term) -> None:
        self.added.add(term)
        op, args = term.op, term.args
        if op == "sum":
            self._add_sum(term)
        elif not args or operator_of(term) not in self._rules.operators:
            return
        elif op in CHAINS and len(args) > 2:
            self._add_chain(term)
        elif op not in DIVISIONS or args[1].value != 0:
            self._add_node(term, args)
            if op in COMMUTATIVE or (op in CHAINS and not term.is_guarded):
                self._add_node(term, args[::-1])
            elif op in ("eq", "ne"):
                self._add_node(term, [self._ring.apply("neg", args)])

    def _add_sum(self, term: Term) -> None:
        for part, patterns in local_sums(term.polynomial, self._rules.sums_for(term, None)):
            search = GroupingSearch(part, None, self._analysis, self.fuel)
            for pattern in patterns:
                for grouping in search.groupings(pattern):
                    matched = term
                    if grouping.rest or grouping.scale != {(): 1} or part is not term.polynomial:
                        matched = self._ring.sum(pattern.filled(grouping.holes))
                        self.partial_sums.setdefault(term, []).append((matched, grouping.scale))
                    self._graph.add_node(matched, pattern, grouping.operands())

    def _add_node(self, atom: Term, args: Sequence[Term]) -> None:
        self._graph.add_node(atom, operator_of(atom), args)
        # In a chain, the node with the operands swapped sees to the second one.
        for position, arg in enumerate(args[:1] if atom.op in CHAINS else args):
            if arg.value is None and not arg.is_bool and not (atom.op in LAZY and arg.is_guarded):
                other = args[1 - position] if len(args) == 2 else None
                self._add_groupings(arg, self._rules.sums_for(arg, (atom.op, position)), other)

    def _add_groupings(self, operand: Term, patterns: list[SumPattern], other: Term | None) -> None:
        search = None
        for pattern in patterns:
            if (key := (operand, other, pattern)) not in self._grouped:
                self._grouped.add(key)
                search = search or GroupingSearch(
                    operand.polynomial, other, self._analysis, self.fuel
                )
                for grouping in search.groupings(pattern):
                    self._graph.add_node(operand, pattern, grouping.operands())

    def _add_chain(self, chain: Term) -> None:
        """Add a chain as each link beside the others, and each pair of links as a part of it."""
        op, links, ring = chain.op, chain.args, self._ring
        if chain.is_guarded:
            self._add_node(chain, [ring.apply(op, links[:-1]), links[-1]])
            return
        if op in ("min", "max"):  # Only these stand inside other patterns.
            for link in links if len(links) <= MAX_LINKS_SPLIT else links[-1:]:
                others = ring.apply(op, [other for other in links if other is not link])
                self._add_node(chain, [others, link])
                self._add_node(chain, [link, others])
        pairs = self.link_pairs[chain] = [ring.apply(op, pair) for pair in _pairs(links)]
        for pair in pairs:
            if pair not in self.added:
                self.add(pair)


def _pairs(links: tuple[Term, ...]) -> Iterable[tuple[Term, Term]]:
    """Return the pairs of links that a rule might join: in a long chain, just the related ones."""
    pairs = (
        (first, second)
        for first, second in combinations(links, 2)
        if len(links) <= MAX_LINKS_SPLIT or first.support & second.support or not second.support
    )
    return islice(pairs, MAX_LINK_PAIRS)
