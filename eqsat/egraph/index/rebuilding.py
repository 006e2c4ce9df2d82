"""Rebuilds terms on the leaders of their operands.

Rebuilding normalises, so what a rule takes out of a division cancels against the sum around it. It
also folds whatever the analyses show to be constant.
"""

from collections.abc import Callable, Iterable, Sequence

from eqsat import polynomial as poly
from eqsat.arith.analysis import Analysis
from eqsat.arith.normalize import MAX_HEIGHT
from eqsat.arith.terms import DIVISIONS, HAS_CASES, ZERO_TESTS, Polynomial, Term, weight_of
from eqsat.egraph.graph import EGraph
from eqsat.egraph.index.exposure import Exposure
from eqsat.egraph.templates import as_term
from eqsat.ir.operators import LAZY

MAX_GROWN_HEIGHT = MAX_HEIGHT + 4
MAX_DEPTH = 3 * MAX_HEIGHT  # of a walk through classes, which may be longer than any one term
MAX_FACTS = 200


class Rebuilder:
    """`on_division` is called once for each division that stands on the best operands."""

    def __init__(
        self,
        graph: EGraph[Term],
        exposure: Exposure,
        analysis: Analysis,
        on_division: Callable[[Term], None],
    ) -> None:
        self._graph, self._exposure, self._analysis = graph, exposure, analysis
        self._ring, self._on_division = analysis.ring, on_division
        # A term that has been rebuilt on better operands leaves its work to the new one.
        self.outdated: set[Term] = set()
        # Sums in which some pieces were joined. Others may fit together too, which would be hidden
        # once each had been simplified by itself.
        self.follow_ups: list[Term] = []
        self._rebuilt_ever: set[Term] = set()
        self._rebuilt_now: set[Term] = set()
        self._analysed: set[Term] = set()

    def best(self, roots: Iterable[Term]) -> list[Term]:
        """Rebuild all under `roots`, and return their leaders."""
        self._rebuilt_now.clear()
        best = [self._improved(root, 0) for root in roots]
        if self._analysis.conditions and self._restate_facts():
            self._rebuilt_now.clear()
            self._analysed.clear()
            best = [self._improved(root, 0) for root in best]
        return [self._graph.leader(root) for root in best]

    def _improved(self, term: Term, depth: int) -> Term:
        """Rebuild a class's leader, its new members and those being explored; return the leader."""
        graph, now, ever = self._graph, self._rebuilt_now, self._rebuilt_ever
        while True:
            eclass = graph.classes.get(term) or graph.class_of(term)
            member = leader = eclass.leader
            if leader.value is not None or depth > MAX_DEPTH:
                return leader
            if leader in now:
                for member in eclass.members if leader.height else ():
                    if member not in now and (member not in ever or self._is_explored(member)):
                        break
                else:
                    return leader
            now.add(member)
            ever.add(member)
            self._rebuild(member, depth + 1)

    def _is_explored(self, term: Term) -> bool:
        return term in self._exposure.shown and term not in self.outdated

    def _rebuild(self, term: Term, depth: int) -> None:
        graph, args = self._graph, self._improved_args(term, depth)
        if args != term.args:
            rebuilt = self._ring.with_args(term, args)
            if rebuilt.height <= MAX_GROWN_HEIGHT:
                graph.union(term, rebuilt)
                if rebuilt.weight < term.weight:
                    self.outdated.add(term)
        elif term not in self._analysed:
            self._analysed.add(term)
            self._analyse(term)
        if term in self._exposure.pieces:
            joined = self._with_better_pieces(term, depth)
            if graph.union(term, joined) and joined.op == "sum" and joined.height:
                self.follow_ups.append(joined)
        elif term in self._exposure.link_pairs:
            graph.union(term, self._with_better_links(term, depth))

    def _improved_args(self, term: Term, depth: int) -> tuple[Term, ...]:
        evaluated = evaluated_args(term)
        if evaluated is not term.args:
            return tuple(self._improved(a, depth) if a in evaluated else a for a in term.args)
        classes, analysed = self._graph.classes, self._analysed
        return tuple(
            [
                (classes[arg].leader if arg in analysed else arg)
                if not arg.args and (arg in analysed or arg.value is not None)
                else self._improved(arg, depth)
                for arg in term.args
            ]
        )

    def _analyse(self, term: Term) -> None:
        # Bounding a sum is slow, and seldom shows more than bounding its atoms did.
        if (
            term.op != "sum"
            or self._analysis.equalities
            or any(atom.op in HAS_CASES for atom in term.args)
        ):
            low, high = self._analysis.bounds(term)
            if low == high:
                self._graph.union(term, as_term(bool(low) if term.is_bool else low, self._ring))
            elif term.op in DIVISIONS and term.args[1].value != 0:
                self._on_division(term)

    def _with_better_pieces(self, term: Term, depth: int) -> Term:
        """Exchange each piece of a sum for the form that leaves the sum lightest, all in one go."""
        total = term.polynomial.copy()
        for piece, scale in self._exposure.pieces[term]:
            if len(self._graph.classes[piece].members) == 1:
                continue
            taken = poly.multiply(piece.polynomial, scale)
            if all(total.get(monomial) == c for monomial, c in taken.items()):
                self._improved(piece, depth)
                changes = [
                    poly.add(self._ring.product(form.polynomial, scale), taken, -1)
                    for form in self._graph.classes[piece].members
                    if form not in self.outdated and form is not piece
                ]
                changes = [change for change in changes if _is_clean(total, change)]
                best = min(changes, key=lambda change: _weight_gained(total, change), default={})
                if _weight_gained(total, best) < 0:
                    poly.add_into(total, best)
        return self._ring.sum(total)

    def _with_better_links(self, chain: Term, depth: int) -> Term:
        links = dict(zip(chain.args, chain.args, strict=True))
        for pair in self._exposure.link_pairs[chain]:
            better = self._improved(pair, depth)
            if better.op != chain.op and all(links.get(link) is link for link in pair.args):
                links[pair.args[0]] = better
                del links[pair.args[1]]
        return self._ring.apply(chain.op, list(links.values()))

    def _leader_in_fact(self, atom: Term, fact: Term) -> Term:
        """A bounded nest may be in the input only in a simpler form, so it is rebuilt too."""
        is_nest = fact.op == "le" and atom.height > 1 and atom.op in DIVISIONS
        return self._improved(atom, 0) if is_nest else self._graph.leader(atom)

    def _restate_facts(self) -> bool:
        """Say each fact again of the terms that now lead, or rewriting would lose it."""
        analysis, ring = self._analysis, self._ring
        count = len(analysis.conditions)
        for condition in list(analysis.conditions) if count < MAX_FACTS else ():
            if condition.op in ZERO_TESTS and condition.height > 1:
                (value,) = condition.args
                atoms = value.args if value.op == "sum" else condition.args
                leaders = tuple([self._leader_in_fact(atom, condition) for atom in atoms])
                if leaders != atoms:
                    value = ring.with_args(value, leaders) if value.op == "sum" else leaders[0]
                    analysis.assume(ring.with_args(condition, [value]), is_implied=True)
        return len(analysis.conditions) > count


def _is_clean(total: Polynomial, change: Polynomial) -> bool:
    """Whether a change removes atoms outright, or else trades them without adding terms.

    `x // 4 * 9 + x % 4` is cheaper as `x // 4 * 5 + x`, but no longer shows its digits to the rules
    for what stands around it. Such changes are left to extraction.
    """
    atoms = terms = 0
    for monomial, coefficient in change.items():
        before = total.get(monomial, 0)
        step = bool(before + coefficient) - bool(before)
        if any(atom.op in DIVISIONS for atom in monomial):
            if not step:
                return False
            atoms += step
        terms += step
    return atoms < 0 or terms <= 0


def _weight_gained(total: Polynomial, change: Polynomial) -> int:
    gained = 0
    for monomial, coefficient in change.items():
        before = total.get(monomial, 0)
        gained += weight_of(monomial, before + coefficient) - weight_of(monomial, before)
    return gained


def evaluated_args(term: Term) -> Sequence[Term]:
    """Return the operands that have a value wherever the term has one."""
    if term.op not in LAZY or not term.is_guarded:
        return term.args
    return [arg for position, arg in enumerate(term.args) if not (position and arg.is_guarded)]
