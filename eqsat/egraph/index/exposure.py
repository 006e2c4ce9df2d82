"""Shows terms to egglog as nodes, in each form that a pattern could match."""

from collections.abc import Iterable, Sequence
from itertools import combinations, islice

from eqsat.arith.analysis import Analysis
from eqsat.arith.terms import CHAINS, COMMUTATIVE, DIVISIONS, Polynomial, Term
from eqsat.egraph.graph import EGraph
from eqsat.egraph.index.divisions import Divisions, Match, spread
from eqsat.egraph.index.patterns import IndexRules, Place, operator_of
from eqsat.egraph.index.shapes import Effort, Shape, ShapeSearch, View, neighbourhoods
from eqsat.ir.operators import LAZY

MAX_LINKS_SPLIT = 6
MAX_LINK_PAIRS = 40


class Exposure:
    """The terms that egglog has seen.

    A rule may match just a part of a sum or a chain. Such a part has a class of its own, and is
    listed in `pieces`, with the multiple of it that the sum holds, or in `link_pairs`.
    """

    def __init__(
        self, graph: EGraph[Term], rules: IndexRules, analysis: Analysis, effort: Effort
    ) -> None:
        self._graph, self._rules, self._analysis = graph, rules, analysis
        self._ring, self.effort = analysis.ring, effort
        self.shown: set[Term] = set()
        self.pieces: dict[Term, list[tuple[Term, Polynomial]]] = {}
        self.link_pairs: dict[Term, list[Term]] = {}
        self.has_news = False  # whether a search could find a match that the last one did not
        self._matches: list[Match] = []
        self._divisions = Divisions(rules.on_divisions, graph)
        # A quotient and its remainder ask for the same views.
        self._views: dict[tuple[Term, Term | None, Shape], list[View]] = {}

    def show(self, term: Term) -> None:
        self.shown.add(term)
        if term.op == "sum":
            self._add_sum(term)
        elif term.op in DIVISIONS:
            self._add_division(term)
        elif term.args and operator_of(term) in self._rules.operators:
            self._add_atom(term)

    def _add_sum(self, term: Term) -> None:
        shapes = self._rules.shapes_at(None, term)
        for part, suited in neighbourhoods(term.polynomial, shapes):
            search = ShapeSearch(part, None, self._analysis, self.effort)
            for shape in suited:
                for view in search.views(shape):
                    piece = term
                    if view.rest or view.scale != {(): 1} or part is not term.polynomial:
                        piece = self._ring.sum(shape.filled(view.holes))
                        self.pieces.setdefault(term, []).append((piece, view.scale))
                    self._add_view(piece, None, shape, view)
                    if rules := self._rules.on_divisions.alone.get((None, shape)):
                        self._graph.class_of(piece)
                        self._matches.append(Match(rules, piece, spread(view, shape)))

    def _add_view(self, term: Term, place: Place | None, shape: Shape, view: View) -> None:
        is_near_root = self._rules.searched.get((place, shape))
        if is_near_root is not None:
            self._graph.add_node(term, shape, view.operands())
            self.has_news |= is_near_root

    def _add_atom(self, atom: Term) -> None:
        op, args = atom.op, atom.args
        self.has_news = True
        if op in CHAINS and len(args) > 2:
            self._add_chain(atom)
            return
        self.add_node(atom, args)
        if op in COMMUTATIVE or (op in CHAINS and not atom.is_guarded):
            self.add_node(atom, args[::-1])
        elif op in ("eq", "ne"):
            self.add_node(atom, [self._ring.apply("neg", args)])

    def _add_division(self, division: Term) -> None:
        dividend, divisor = division.args
        if divisor.value != 0:
            self.add_node(division, division.args)
            self._divisions.add(division)
            operands = [*self._graph.classes[dividend].members, divisor]
            self.has_news |= self._rules.on_divisions.calls_for_search(division, operands)

    def matches_without_search(self, live: list[Term]) -> list[Match]:
        """Return the new matches that need no search, given the divisions being explored."""
        found, self._matches = self._matches, []
        for division in live:
            found += self._divisions.matches(division)
        return found

    def add_node(self, atom: Term, args: Sequence[Term]) -> None:
        self._graph.add_node(atom, operator_of(atom), args)
        alone = self._rules.on_divisions.alone
        # In a chain, the node with the operands swapped sees to the second one.
        for position, arg in enumerate(args[:1] if atom.op in CHAINS else args):
            if arg.value is not None or arg.is_bool or (atom.op in LAZY and arg.is_guarded):
                continue
            if shapes := self._rules.shapes_at(place := (atom.op, position), arg):
                sibling = args[1 - position] if len(args) == 2 else None
                search = ShapeSearch(arg.polynomial, sibling, self._analysis, self.effort)
                for shape in shapes:
                    if (key := (arg, sibling, shape)) not in self._views:
                        self._views[key] = search.views(shape)
                    for view in self._views[key]:
                        self._add_view(arg, place, shape, view)
                        if not position and (rules := alone.get((atom.op, shape))):
                            self._matches.append(
                                Match(rules, atom, [*spread(view, shape), args[1]])
                            )

    def _add_chain(self, chain: Term) -> None:
        """Show a chain as each link beside the others, and each pair of links as a piece of it."""
        op, links, ring = chain.op, chain.args, self._ring
        if chain.is_guarded:
            self.add_node(chain, [ring.apply(op, links[:-1]), links[-1]])
            return
        if op in ("min", "max"):  # only these stand inside other patterns
            for link in links if len(links) <= MAX_LINKS_SPLIT else links[-1:]:
                others = ring.apply(op, [other for other in links if other is not link])
                self.add_node(chain, [others, link])
                self.add_node(chain, [link, others])
        pairs = self.link_pairs[chain] = [ring.apply(op, pair) for pair in _pairs(links)]
        for pair in pairs:
            if pair not in self.shown:
                self.show(pair)


def _pairs(links: tuple[Term, ...]) -> Iterable[tuple[Term, Term]]:
    """Return the pairs of links that a rule might join: in a long chain, just the related ones."""
    pairs = (
        (first, second)
        for first, second in combinations(links, 2)
        if len(links) <= MAX_LINKS_SPLIT or first.support & second.support or not second.support
    )
    return islice(pairs, MAX_LINK_PAIRS)
