"""Shows terms to egglog as nodes, in each form that a pattern could match."""

from collections.abc import Iterable, Sequence
from itertools import combinations, islice

from eqsat.arith.analysis import Analysis
from eqsat.arith.polynomial import Polynomial
from eqsat.arith.terms import CHAINS, COMMUTATIVE, DIVISIONS, LAZY, Term
from eqsat.egraph.graph import EGraph
from eqsat.egraph.index.patterns import IndexRules, operator_of
from eqsat.egraph.index.shapes import Shape, ShapeSearch, View, neighbourhoods

MAX_LINKS_SPLIT = 6
MAX_LINK_PAIRS = 40


class Exposure:
    """The terms that egglog has seen.

    A rule may match just a part of a sum or a chain. Such a part has a class of its own, and is
    listed in `pieces`, with the multiple of it that the sum holds, or in `link_pairs`.
    """

    def __init__(self, graph: EGraph[Term], rules: IndexRules, analysis: Analysis) -> None:
        self._graph, self._rules, self._analysis = graph, rules, analysis
        self._ring = analysis.ring
        self.shown: set[Term] = set()
        self.pieces: dict[Term, list[tuple[Term, Polynomial]]] = {}
        self.link_pairs: dict[Term, list[Term]] = {}
        self.has_news = False  # whether a search could find a match that the last one did not
        self._dividends: set[int] = set()
        # A quotient and its remainder ask for the same views.
        self._views: dict[tuple[Term, Term | None, Shape], list[View]] = {}

    def show(self, term: Term) -> None:
        self.shown.add(term)
        if term.op == "sum":
            self._add_sum(term)
        elif term.args and operator_of(term) in self._rules.operators:
            self._add_atom(term)

    def _add_sum(self, term: Term) -> None:
        shapes = self._rules.shapes_at(None, term)
        for part, suited in neighbourhoods(term.polynomial, shapes):
            search = ShapeSearch(part, None, self._analysis)
            for shape in suited:
                for view in search.views(shape):
                    piece = term
                    if view.rest or view.scale != {(): 1} or part is not term.polynomial:
                        piece = self._ring.sum(shape.filled(view.holes))
                        self.pieces.setdefault(term, []).append((piece, view.scale))
                    self._add_view(piece, shape, view)

    def _add_view(self, term: Term, shape: Shape, view: View) -> None:
        self._graph.add_node(term, shape, [view.holes[hole] for hole in range(len(shape.kinds))])
        self.has_news = True

    def _add_atom(self, atom: Term) -> None:
        op, args = atom.op, atom.args
        if op in DIVISIONS:
            if args[1].value != 0:
                self.add_node(atom, args)
                self.has_news |= self._touches_another(atom)
            return
        self.has_news = True
        if op in CHAINS and len(args) > 2:
            self._add_chain(atom)
            return
        self.add_node(atom, args)
        if op in COMMUTATIVE or (op in CHAINS and not atom.is_guarded):
            self.add_node(atom, args[::-1])
        elif op in ("eq", "ne"):
            self.add_node(atom, [self._ring.apply("neg", args)])

    def _touches_another(self, division: Term) -> bool:
        """Whether a division is nested with another node, or has the dividend of one."""
        dividend = self._graph.class_of(division.args[0])
        is_shared = dividend.age in self._dividends
        self._dividends.add(dividend.age)
        if is_shared or self._rules.searches_widely or division.args[0] is division.args[1]:
            return True
        operands = [*dividend.members, division.args[1]]
        nestings = self._rules.nestings
        return any(0 < nestings.get((division.op, o.op), 0) <= o.height for o in operands)

    def add_node(self, atom: Term, args: Sequence[Term]) -> None:
        self._graph.add_node(atom, operator_of(atom), args)
        # In a chain, the node with the operands swapped sees to the second one.
        for position, arg in enumerate(args[:1] if atom.op in CHAINS else args):
            if arg.value is not None or arg.is_bool or (atom.op in LAZY and arg.is_guarded):
                continue
            if shapes := self._rules.shapes_at((atom.op, position), arg):
                sibling = args[1 - position] if len(args) == 2 else None
                search = ShapeSearch(arg.polynomial, sibling, self._analysis)
                for shape in shapes:
                    if (key := (arg, sibling, shape)) not in self._views:
                        self._views[key] = search.views(shape)
                    for view in self._views[key]:
                        self._add_view(arg, shape, view)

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
