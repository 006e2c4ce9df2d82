"""Saturates the normal forms of integers and conditions.

Each round adds the best term so far to the e-graph, applies the rules that match, and rebuilds.
What has been beaten stays in the e-graph, where patterns and extraction still see it, but its
groupings are not added. So `trunc_div(8*i + j, 8)` takes a round to become `(8*i + j) // 8`, and
another to become `i + j // 8`, and no time goes into the groupings of a `trunc_div` that has lost.
"""

from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import Any

from eqsat import polynomial as poly
from eqsat.arith import Facts
from eqsat.arith.intervals import is_finite
from eqsat.arith.terms import DIVISIONS, ZERO_TESTS, Term
from eqsat.egraph.graph import EClass
from eqsat.egraph.index.circuit import Circuit
from eqsat.egraph.index.groupings import Fuel, SumPattern
from eqsat.egraph.index.rebuilding import MAX_DEPTH, MAX_GROWN_HEIGHT, Rebuilder, evaluated_args
from eqsat.egraph.index.seeding import Seeds
from eqsat.egraph.index.spelling import Spelling
from eqsat.egraph.progress import StopReason
from eqsat.egraph.proofs import ASSUMPTION, Reason
from eqsat.egraph.saturation import Saturation
from eqsat.egraph.settings import Settings
from eqsat.errors import TypeCheckError
from eqsat.ir import DType, Expr, var

# Out of a local minimum, the search goes through terms up to so many times as heavy as the best.
MAX_UPHILL = 2.6
MAX_TERMS_FOR_UPHILL = 80
FUEL_A_TERM = 50


class IndexSaturation(Saturation[Term]):
    def __init__(self, facts: Facts, settings: Settings) -> None:
        rules, self._ring = settings.library.index, facts.ring
        super().__init__(rules, facts, settings, attrgetter("weight"))
        fuel = Fuel(FUEL_A_TERM * (self._budget.nodes + self._size()))
        self._seeds = Seeds(self.graph, rules, facts.analysis, fuel)
        self._rebuilder = Rebuilder(self.graph, self._seeds, facts.analysis)
        self._limit = 8 * self._size() + self._budget.nodes
        self._live: set[EClass[Term]] = set()  # The classes of the best term and its parts.
        self._uphill: list[Term] = []

    def run(self, roots: Sequence[Term], on_round: Callable[[list[Term]], None]) -> list[Term]:
        """Return the lightest term found for each root."""
        graph, reason = self.graph, None
        with graph:
            best = self._rebuilder.best(roots)
            for _ in range(self._budget.iterations):
                previous, merges = best, graph.merges
                self._seed(best)
                self._apply_rules([eclass.leader for eclass in self._live])
                if graph.merges > merges:
                    best = self._rebuilder.best(best)
                    on_round(best)
                if not self._can_seed():
                    reason = StopReason.NODE_LIMIT
                elif best == previous:
                    reason = self._go_uphill()
                else:
                    self._uphill = []
                if reason:
                    break
        self._trace.stopped(reason or StopReason.ITERATION_LIMIT, self._growth)
        return best

    def _is_full(self) -> bool:
        return len(self.graph.classes) > self._limit

    def _can_seed(self) -> bool:
        """However large the input is, only so many of its terms are searched."""
        has_room = len(self._seeds.added) <= 2 * self._budget.nodes and not self._is_full()
        return has_room and self._seeds.fuel.left > 0

    def _go_uphill(self) -> StopReason | None:
        """With no progress left, give one round to terms a little heavier than their leaders.

        The other forms of a lone division are many and seldom lead anywhere, so they must show
        promise. So must all others if the best term has just a division or two to recombine.
        """
        live = {self.graph.classes[eclass.leader] for eclass in self._live}
        atoms = [c.leader.op for c in live if c.leader.args and c.leader.op != "sum"]
        is_plain = len(atoms) <= 2 and DIVISIONS.issuperset(atoms)
        heavier = [
            member
            for eclass in sorted(live, key=attrgetter("age"))
            for member in eclass.members
            if len(eclass.members) > 1 and member.weight <= MAX_UPHILL * eclass.leader.weight
            if not (is_plain or eclass.leader.op in DIVISIONS) or self._is_promising(member)
            if member not in self._rebuilder.outdated and self._has_new_atoms(member)
        ]
        if not heavier:
            return StopReason.SATURATED
        if self._uphill or len(self.graph.classes) > MAX_TERMS_FOR_UPHILL:
            return StopReason.NO_PROGRESS
        self._uphill = heavier
        return None

    def _is_promising(self, term: Term) -> bool:
        """Whether it is a remainder whose dividend stays within one period."""
        if term.op != "mod" or not (divisor := term.args[1].value):
            return False
        low, high = self._facts.analysis.bounds(term.args[0])
        return is_finite(low) and is_finite(high) and low // divisor == high // divisor

    def _has_new_atoms(self, term: Term) -> bool:
        atoms = term.args if term.op == "sum" else [term]
        return any(atom.args and atom not in self._seeds.added for atom in atoms)

    def _seed(self, best: list[Term]) -> None:
        self._live.clear()
        self._growth.clear()
        for root in (*best, *self._rebuilder.nests_in_facts):
            self._explore(root, 0)
        for term in (*self._rebuilder.follow_ups, *self._uphill):
            if self.graph.leader(term).height:
                self._live.add(self.graph.class_of(term))
                self._add(term, 0)
        self._rebuilder.follow_ups.clear()

    def _explore(self, term: Term, depth: int) -> None:
        """Add a class's leader, and all below it."""
        eclass = self.graph.class_of(term)
        if eclass not in self._live and depth <= MAX_DEPTH and eclass.leader.value is None:
            self._live.add(eclass)
            self._add(eclass.leader, depth)

    def _add(self, term: Term, depth: int) -> None:
        seeds, equalities = self._seeds, self._facts.analysis.equalities
        for arg in evaluated_args(term):
            if arg.args or equalities:
                self._explore(arg, depth + 1)
        if term not in seeds.added and self._can_seed():
            seeds.add(term)
            if equalities and not term.is_bool:
                self._use_equalities(term)
        parts = [part for part, _ in seeds.partial_sums.get(term, ())]
        for part in parts or seeds.link_pairs.get(term, []):
            self._live.add(self.graph.class_of(part))

    def _use_equalities(self, term: Term) -> None:
        for other in self._equal_by_facts(term):
            self.graph.union(term, other, Reason(ASSUMPTION))
        for dividend in self._equal_by_facts(term.args[0]) if term.op in DIVISIONS else ():
            other = self._ring.with_args(term, [dividend, term.args[1]])
            self.graph.union(term, other, Reason(ASSUMPTION))
            self._seeds.add(other)

    def _equal_by_facts(self, term: Term) -> list[Term]:
        ours, found = term.polynomial, []
        for zero in self._facts.analysis.equalities.about(ours):
            shared = [m for m, c in zero.items() if m and m in ours and ours[m] % c == 0]
            scales = dict.fromkeys(ours[monomial] // zero[monomial] for monomial in shared)
            found += [self._ring.sum(poly.add(ours, zero, -scale)) for scale in scales]
        return found

    def _expression(self, term: Term) -> Expr:
        circuit = Circuit(self._costs)
        (gate,) = Spelling([term], circuit, self._ring, self._costs).gates
        try:
            return circuit.expression(gate, DType.INDEX)[0]
        except TypeCheckError:
            return var("_")  # It mixes dtypes, so it has no written form.

    def _size(self) -> int:
        return len(self._ring.terms)

    def _union(self, left: Term, right: Term, reason: Reason) -> None:
        if right.height <= MAX_GROWN_HEIGHT:
            self.graph.union(left, right, reason)

    def _values(self, holes: list[Term]) -> Sequence[Any]:
        return [term if term.value is None else term.value for term in holes]

    def _is_settled(self, root: Term) -> bool:
        """Nothing is simpler than a polynomial in the variables."""
        return bool(root.height) and not self.graph.classes[root].leader.height

    def _node(self, operator: Any, operands: Sequence[Term]) -> Term:
        if isinstance(operator, SumPattern):
            return self._ring.sum(operator.filled(dict(enumerate(operands))))
        op, attrs = operator if isinstance(operator, tuple) else (operator, ())
        if op in ZERO_TESTS:
            return self._ring.compare(op, operands[0].polynomial)
        return self._ring.apply(op, operands, () if op == "where" else attrs)
