"""Saturates normal forms.

Each round shows egglog the best term so far, applies the rules that match, and rebuilds. What has
been beaten stays in the e-graph, where patterns and extraction still see it, but is not explored.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from eqsat import polynomial as poly
from eqsat.arith.analysis import Analysis
from eqsat.arith.terms import DIVISIONS, Term
from eqsat.egraph.graph import EClass, EGraph
from eqsat.egraph.index.divisions import IndexRule
from eqsat.egraph.index.exposure import Exposure
from eqsat.egraph.index.patterns import IndexRules
from eqsat.egraph.index.rebuilding import MAX_DEPTH, MAX_GROWN_HEIGHT, Rebuilder, evaluated_args
from eqsat.egraph.index.shapes import Effort
from eqsat.egraph.progress import Budget, StopReason, Trace
from eqsat.egraph.templates import Inapplicable, Value, as_term, as_value

# A detour goes through a term that is at most so many times as heavy as its leader.
MAX_DETOUR = 2.6
MAX_TERMS_FOR_DETOURS = 80
EFFORT_A_TERM = 50


class Saturation:
    """One e-graph of terms that all have a value wherever the input has one."""

    def __init__(self, rules: IndexRules, analysis: Analysis, budget: Budget, trace: Trace) -> None:
        self.graph = EGraph[Term](rules.queries, lambda term: term.weight)
        self._rules, self._analysis, self._budget, self._trace = rules, analysis, budget, trace
        self._ring = analysis.ring
        effort = Effort(EFFORT_A_TERM * (budget.nodes + len(self._ring.terms)))
        self._exposure = Exposure(self.graph, rules, analysis, effort)
        self._rebuilder = Rebuilder(self.graph, self._exposure, analysis, self._apply_to_division)
        self._live: set[EClass[Term]] = set()
        self._divisions: list[Term] = []  # those among the live terms
        self._detours: list[Term] = []
        self._growth: Counter[str] = Counter()
        self._limit = 0

    def run(self, roots: Sequence[Term], on_round: Callable[[list[Term]], None]) -> list[Term]:
        """Return the lightest term found for each root."""
        graph, reason = self.graph, None
        with graph:
            self._limit = 8 * len(self._ring.terms) + self._budget.nodes
            best = self._rebuilder.best(roots)
            for _ in range(self._budget.iterations):
                previous, merges = best, graph.merges
                self._iterate(best)
                if graph.merges > merges:
                    best = self._rebuilder.best(best)
                    on_round(best)
                if self._is_full():
                    reason = StopReason.NODE_LIMIT
                elif best == previous:
                    reason = self._take_detours()
                else:
                    self._detours = []
                if reason:
                    break
        del self._rebuilder  # it refers back to this object, which would keep both alive
        self._trace.stopped(reason or StopReason.ITERATION_LIMIT, self._growth)
        return best

    def _is_full(self) -> bool:
        """However large the input is, only so many of its terms are searched."""
        return (
            len(self._exposure.shown) > 2 * self._budget.nodes
            or self._exposure.effort.left <= 0
            or len(self.graph.classes) > self._limit
        )

    def _take_detours(self) -> StopReason | None:
        """With no progress left, give one round to terms a little heavier than their leaders.

        The other forms of a lone division are left out: they are many, and seldom lead anywhere.
        """
        classes = [c for c in self._live if len(c.members) > 1 and c.leader.op not in DIVISIONS]
        detours = [
            member
            for eclass in sorted(classes, key=lambda eclass: eclass.age)
            for member in eclass.members
            if member.weight <= MAX_DETOUR * eclass.leader.weight
            if member not in self._rebuilder.outdated and self._has_unseen_atoms(member)
        ]
        if not detours:
            return StopReason.SATURATED
        if self._detours or len(self.graph.classes) > MAX_TERMS_FOR_DETOURS:
            return StopReason.NO_PROGRESS
        self._detours = detours
        return None

    def _has_unseen_atoms(self, term: Term) -> bool:
        atoms = term.args if term.op == "sum" else [term]
        return any(atom.args and atom not in self._exposure.shown for atom in atoms)

    def _iterate(self, best: list[Term]) -> None:
        self._live.clear()
        self._growth.clear()
        for root in best:
            self._explore(root, 0)
        for term in (*self._rebuilder.follow_ups, *self._detours):
            if self.graph.leader(term).height:
                self._live.add(self.graph.class_of(term))
                self._show(term, 0)
        self._rebuilder.follow_ups.clear()
        for rules, root, holes in self._exposure.matches_without_search(self._divisions):
            self._apply(rules, root, [self.graph.leader(term) for term in holes])
        self._divisions.clear()
        if self._exposure.has_news:
            self._exposure.has_news = False
            for query, root, leaders in self.graph.search(self._live):
                self._apply(self._rules.by_query[query], root, leaders)

    def _explore(self, term: Term, depth: int) -> None:
        """Show egglog a class's leader, and all below it."""
        eclass = self.graph.class_of(term)
        if eclass not in self._live and depth <= MAX_DEPTH and eclass.leader.value is None:
            self._live.add(eclass)
            self._show(eclass.leader, depth)

    def _show(self, term: Term, depth: int) -> None:
        exposure, equalities = self._exposure, self._analysis.equalities
        for arg in evaluated_args(term):
            if arg.args or equalities:
                self._explore(arg, depth + 1)
        if term not in exposure.shown and not self._is_full():
            exposure.show(term)
            if equalities and not term.is_bool:
                self._use_equalities(term)
        if term.op in DIVISIONS:
            self._divisions.append(term)
        parts = [piece for piece, _ in exposure.pieces.get(term, ())]
        for part in parts or exposure.link_pairs.get(term, []):
            self._live.add(self.graph.class_of(part))

    def _use_equalities(self, term: Term) -> None:
        for other in self._equal_by_facts(term):
            self.graph.union(term, other)
        if term.op in DIVISIONS:
            for other in self._equal_by_facts(term.args[0]):
                self._exposure.add_node(term, [other, term.args[1]])

    def _equal_by_facts(self, term: Term) -> list[Term]:
        ours, found = term.polynomial, []
        for zero in self._analysis.equalities.about(ours):
            shared = [m for m, c in zero.items() if m and m in ours and ours[m] % c == 0]
            scales = dict.fromkeys(ours[monomial] // zero[monomial] for monomial in shared)
            found += [self._ring.sum(poly.add(ours, zero, -scale)) for scale in scales]
        return found

    def _apply_to_division(self, division: Term) -> None:
        """A pattern that is one division needs no search, so its rules apply to each at once."""
        self._apply(
            self._rules.on_divisions.alone.get((division.op, None), ()), division, division.args
        )

    def _apply(self, rules: Iterable[IndexRule], root: Term, match: Sequence[Term]) -> None:
        classes, values = self.graph.classes, [as_value(term) for term in match]
        for rule in rules:
            # Nothing is simpler than a polynomial in the variables.
            if len(classes) > self._limit or (root.height and not classes[root].leader.height):
                return
            known = len(self._ring.terms)
            right = self._right_side(rule, values)
            if (
                right
                and right.height <= MAX_GROWN_HEIGHT
                and classes.get(right) is not classes[root]
            ):
                self._trace.fired[rule.name] += 1
                self._growth[rule.name] += len(self._ring.terms) - known
                self.graph.union(root, right)

    def _right_side(self, rule: IndexRule, values: list[Value]) -> Term | None:
        for hole in rule.literals:
            if type(values[hole]) is Term:
                return None
        for hole, number in rule.numbers:
            if values[hole] != number:
                return None
        try:
            for holds in rule.conditions:
                if not holds(values, self._analysis):
                    return None
            return as_term(rule.right(values, self._analysis), self._ring)
        except Inapplicable:
            return None
