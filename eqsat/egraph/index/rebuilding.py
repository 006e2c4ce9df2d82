"""Rebuilds terms on the leaders of their operands, and so finds what a rule has made possible.

In `(8*i + j) // 8 - i`, a rule makes the quotient equal to `i + j // 8`, which then leads its
class. Rebuilding the sum on that leader normalises it, and `i` cancels. Rebuilding also folds
whatever the analyses show to be constant, as `j // 8` is if `0 <= j < 8`.
"""

from collections.abc import Iterable, Sequence
from functools import partial

from eqsat import polynomial as poly
from eqsat.arith.analysis import Analysis
from eqsat.arith.normalize import MAX_HEIGHT
from eqsat.arith.terms import DIVISIONS, HAS_CASES, ZERO_TESTS, Polynomial, Term
from eqsat.egraph.graph import EGraph
from eqsat.egraph.index.seeding import Seeds
from eqsat.egraph.proofs import BOUNDS, NORMAL_FORM, Reason
from eqsat.egraph.templates import as_term
from eqsat.ir.operators import LAZY

MAX_GROWN_HEIGHT = MAX_HEIGHT + 4
MAX_DEPTH = 3 * MAX_HEIGHT  # of a walk through classes, which may be longer than any one term
MAX_FACTS = 200


class Rebuilder:
    def __init__(self, graph: EGraph[Term], seeds: Seeds, analysis: Analysis) -> None:
        self._graph, self._seeds, self._analysis, self._ring = graph, seeds, analysis, analysis.ring
        self.outdated: set[Term] = set()
        """Terms that have been rebuilt on better operands, and leave their work to the new ones."""
        self.follow_ups: list[Term] = []
        """Sums in which some parts were joined. Others may fit together too, which would be hidden
        once each had been simplified by itself."""
        self.nests_in_facts: dict[Term, None] = {}
        """Nested divisions that a fact bounds. The input may have them only in a simpler form."""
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
        return term in self._seeds.added and term not in self.outdated

    def _rebuild(self, term: Term, depth: int) -> None:
        graph, args = self._graph, self._improved_args(term, depth)
        if args != term.args:
            rebuilt = self._ring.with_args(term, args)
            if rebuilt.height <= MAX_GROWN_HEIGHT:
                reason = Reason(NORMAL_FORM, partial(self._ring.with_args, term), term.args, args)
                graph.union(term, rebuilt, reason)
                if rebuilt.weight < term.weight:
                    self.outdated.add(term)
        elif term not in self._analysed:
            self._analysed.add(term)
            self._analyse(term)
        if term in self._seeds.partial_sums:
            self._exchange_partial_sums(term, depth)
        elif term in self._seeds.link_pairs:
            self._exchange_links(term, depth)

    def _improved_args(self, term: Term, depth: int) -> tuple[Term, ...]:
        evaluated, leader = evaluated_args(term), self._graph.leader
        if evaluated is not term.args:
            return tuple(self._improved(a, depth) if a in evaluated else a for a in term.args)
        # Only a fact can show more of a variable than its declaration does.
        has_facts, analysed = bool(self._analysis.conditions), self._analysed
        return tuple(
            [
                self._improved(arg, depth)
                if arg.args or (has_facts and arg.value is None and arg not in analysed)
                else leader(arg)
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
                value = as_term(bool(low) if term.is_bool else low, self._ring)
                self._graph.union(term, value, Reason(BOUNDS))

    def _exchange_partial_sums(self, term: Term, depth: int) -> None:
        """Exchange each part of a sum for the form that leaves the sum lightest, all in one go."""
        ring, total = self._ring, term.polynomial.copy()
        exchanged: list[tuple[Term, Term, Polynomial]] = []
        for part, scale in self._seeds.partial_sums[term]:
            if len(self._graph.classes[part].members) == 1:
                continue
            taken = poly.multiply(part.polynomial, scale)
            if all(total.get(monomial) == c for monomial, c in taken.items()):
                self._improved(part, depth)
                if found := self._lightest_form(total, part, scale, taken):
                    poly.add_into(total, found[1])
                    exchanged.append((part, found[0], scale))
        if not exchanged:
            return
        old, new, scales = zip(*exchanged, strict=True)

        def with_parts(forms: Sequence[Term]) -> Term:
            result = term.polynomial.copy()
            for part, form, scale in zip(old, forms, scales, strict=True):
                poly.add_into(result, poly.multiply(ring.add(form, part, -1).polynomial, scale))
            return ring.sum(result)

        joined = ring.sum(total)
        is_news = self._graph.union(term, joined, Reason(NORMAL_FORM, with_parts, old, new))
        if is_news and joined.op == "sum" and joined.height:
            self.follow_ups.append(joined)

    def _lightest_form(
        self, total: Polynomial, part: Term, scale: Polynomial, taken: Polynomial
    ) -> tuple[Term, Polynomial] | None:
        """Return another form of a part that makes `total` lighter, and the change to `total`."""
        best, least = None, 0
        for form in self._graph.classes[part].members:
            if form is not part and form not in self.outdated:
                change = poly.add(self._ring.product(form.polynomial, scale), taken, -1)
                if _is_clean(total, change) and (gain := self._gain(total, change)) < least:
                    best, least = (form, change), gain
        return best

    def _gain(self, total: Polynomial, change: Polynomial) -> int:
        before = {monomial: total[monomial] for monomial in change if monomial in total}
        weigh = self._ring.weights.of_sum
        return weigh(poly.add(before, change)) - weigh(before)

    def _exchange_links(self, chain: Term, depth: int) -> None:
        """Put one term in the place of each pair of links that a rule has joined."""
        rest, joined = dict.fromkeys(chain.args), dict[Term, Term]()
        for pair in self._seeds.link_pairs[chain]:
            better = self._improved(pair, depth)
            if better.op != chain.op and all(link in rest for link in pair.args):
                joined[pair] = better
                for link in pair.args:
                    del rest[link]

        def with_pairs(forms: Sequence[Term]) -> Term:
            firsts = {pair.args[0]: form for pair, form in zip(joined, forms, strict=True)}
            links = [firsts.get(x, x) for x in chain.args if x in rest or x in firsts]
            return self._ring.apply(chain.op, links)

        old, new = list(joined), list(joined.values())
        self._graph.union(chain, with_pairs(new), Reason(NORMAL_FORM, with_pairs, old, new))

    def _leader_in_fact(self, atom: Term, fact: Term) -> Term:
        if fact.op != "le" or atom.height < 2 or atom.op not in DIVISIONS:
            return self._graph.leader(atom)
        self.nests_in_facts[atom] = None
        return self._improved(atom, 0)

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


def evaluated_args(term: Term) -> Sequence[Term]:
    """Return the operands that have a value wherever the term has one."""
    if term.op not in LAZY or not term.is_guarded:
        return term.args
    return [arg for position, arg in enumerate(term.args) if not (position and arg.is_guarded)]
