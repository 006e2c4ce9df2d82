"""What is known about terms in one scope: their bounds, and which conditions hold."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import reduce
from typing import NamedTuple, TypeVar

from eqsat import polynomial as poly
from eqsat.arith import intervals
from eqsat.arith.congruence import Congruences, Contradiction, align
from eqsat.arith.elimination import TERMS_A_STEP, Elimination, implied_by
from eqsat.arith.fact_index import CROWD, FactIndex, ends_of
from eqsat.arith.intervals import EVERYTHING, INF, NEG_INF, ON_INTERVALS, UNDECIDED, Interval
from eqsat.arith.oracle import Limit
from eqsat.arith.quotients import QUOTIENTS, largest_quotient, without_quotient
from eqsat.arith.terms import HAS_CASES, ZERO_TESTS, Monomial, Polynomial, Ring, Term, subterms
from eqsat.arith.witnesses import Point, Witnesses

BOUND_STEPS = 12
PROOF_STEPS = 20
CASE_STEPS = 120  # for a proof that has to split into cases
MAX_DISJUNCTIONS = 4  # for one question; each is looked at without the others
MAX_ALTERNATIVES = 8
_MAX_NESTING = 4  # searches within searches, which chains of facts would make arbitrarily deep
_MAX_SPLIT_TERMS = 150
_FREE_STEPS = 5000
_PATIENT_FAILURES = 12  # after so many, the likely outcome of a long search is another
_FAR_BELOW = -20_000  # a sum that is seen to fall so far is taken to have no lower bound
_TRUE, _FALSE = (1, 1), (0, 0)

T = TypeVar("T")


class Disjunction(NamedTuple):
    """A fact such as `x < 0 or x > 9`. What holds under each of its alternatives holds."""

    alternatives: tuple[Term, ...]
    support: int


class Analysis:
    """Facts about terms, and what follows from them wherever those terms have a value."""

    def __init__(self, ring: Ring, outer: Analysis | None = None) -> None:
        self.ring = ring
        self.congruences: Congruences = Congruences(outer.congruences if outer else None)
        # Polynomials that are not negative, and those that are zero.
        self.inequalities: FactIndex[Polynomial] = FactIndex(outer.inequalities if outer else None)
        self.equalities: FactIndex[Polynomial] = FactIndex(outer.equalities if outer else None)
        self.conditions: dict[Term, None] = {}
        self.related_support = 0
        self._declared: dict[Term, Interval] = {}
        self._bounds: dict[Term, Interval] = {}
        self._products: dict[Monomial, Interval] = {}
        self.limits: dict[tuple[Term, int], list[Limit]] = {}  # of an atom, from one side
        self._disjunctions: list[Disjunction] = []
        self._cases: dict[Disjunction, list[Analysis]] = {}
        self._is_case = self._is_assuming = False
        self._nesting = 0
        self._witnesses: Witnesses | None = None
        if outer:
            self.conditions |= outer.conditions
            self.related_support = outer.related_support
            self._declared |= outer._declared
            self._disjunctions = outer._disjunctions.copy()

    def assuming(self, condition: Term) -> Analysis:
        """Return an inner scope. Like `assume`, it may raise `Contradiction`."""
        inner = Analysis(self.ring, self)
        inner.assume(condition)
        return inner

    def case(self, alternative: Term) -> Analysis:
        """Like `assuming`, for a scope that splits into no further cases."""
        inner = Analysis(self.ring, self)
        inner._disjunctions, inner._is_case, inner._nesting = [], True, 1
        inner.assume(alternative)
        inner.check_consistent(alternative.support)
        return inner

    def assume(self, condition: Term, is_implied: bool = False) -> None:
        """Add a fact. This, or any later question, may raise `Contradiction`.

        One that `is_implied` only puts an earlier fact in other words.
        """
        if condition in self.conditions:
            return
        if condition.value is not None:
            if not condition.value:
                raise Contradiction
            return
        self.conditions[condition] = None
        self._take_apart(condition)
        if condition.op != "le":
            self._declare(condition, _TRUE)
            self._declare(self.ring.negation(condition), _FALSE)
        for derived in (self._bounds, self._products, self.limits, self._cases):
            derived.clear()
        if not is_implied:
            self._witnesses = None

    def _take_apart(self, condition: Term) -> None:
        op, args = condition.op, condition.args
        if op == "le":
            self._assume_nonnegative(poly.scaled(args[0].polynomial, -1))
        elif op == "eq":
            self._assume_zero(args[0])
        elif op == "ne":
            self._assume_nonzero(args[0])
        elif op == "and":
            for arg in args:
                self.assume(arg)
        elif op == "not" and args[0].op == "or":
            for arg in args[0].args:
                self.assume(self.ring.negation(arg))
        elif not self._is_case:
            alternatives = self._alternatives(condition)
            if 0 < len(alternatives) <= MAX_ALTERNATIVES:
                self._disjunctions.append(Disjunction(alternatives, condition.support))

    def _alternatives(self, condition: Term) -> tuple[Term, ...]:
        """Return conditions of which one must hold for this one to, or nothing."""
        if condition.op == "not" and condition.args[0].op == "and":
            return tuple(map(self.ring.negation, condition.args[0].args))
        return condition.args if condition.op == "or" else ()

    def _declare(self, atom: Term, bounds: Interval) -> None:
        known = self._declared.get(atom, atom.attrs[1] if atom.op == "leaf" else bounds)
        self._declared[atom] = _not_empty(intervals.meet(known, bounds))

    def _assume_nonnegative(self, fact: Polynomial, depth: int = 3) -> None:
        constant, parts = fact.get((), 0), poly.without_constant(fact)
        if len(parts) == 1 and len(monomial := next(iter(parts))) == 1:
            scale = parts[monomial]
            bounds = (-(constant // scale), INF) if scale > 0 else (NEG_INF, constant // -scale)
            self._declare(monomial[0], bounds)
        else:
            self.inequalities.add(parts, fact)
            for atom in poly.atoms_of(parts):
                self.related_support |= atom.support
        if depth and len(parts) <= 2:
            for monomial, scale in parts.items():
                if len(monomial) == 1 and monomial[0].op in _SEEN_THROUGH:
                    self._assume_through(fact, monomial[0], scale, depth)

    def _assume_through(self, fact: Polynomial, atom: Term, scale: int, depth: int) -> None:
        """Pass a fact on to an atom's operands: `x // 4 < n` also says that `x < 4 * n`."""
        if atom.height > 2:
            return
        for implied in implied_by(atom, -1 if scale > 0 else 1, self):
            theirs = poly.cofactor(implied, atom)
            weights = poly.scaled(theirs, -1 if scale > 0 else 1)
            derived = poly.add_into(poly.multiply(fact, weights), implied, abs(scale))
            if not any(atom in monomial for monomial in derived):
                self._assume_nonnegative(derived, depth - 1)

    def _assume_zero(self, value: Term) -> None:
        self._assume_nonnegative(value.polynomial)
        self._assume_nonnegative(poly.scaled(value.polynomial, -1))
        atom, *others = value.args if value.op == "sum" else [value]
        is_alone = not others and poly.without_constant(value.polynomial) == atom.polynomial
        if not is_alone:
            self.equalities.add(value.polynomial, value.polynomial)
            self.congruences.assume(value, (0, 0))
        elif atom.op in ("mod", "trunc_mod"):
            (dividend, divisor), residue = atom.args, -value.polynomial.get((), 0)
            if divisor.value:
                self.congruences.assume(
                    dividend, (abs(divisor.value), residue % abs(divisor.value))
                )
            if multiple := poly.shifted(dividend.polynomial, -residue):
                factor = divisor.polynomial
                self.congruences.multiples.add(multiple | factor, (multiple, factor))

    def _assume_nonzero(self, value: Term) -> None:
        self._is_assuming = True
        try:
            low, high = self.bounds(value)
        finally:
            self._is_assuming = False
        if low == 0 or high == 0:
            positive = poly.scaled(value.polynomial, 1 if low == 0 else -1)
            if value.op == "mod" and value.args[1].value == 2:
                self.congruences.assume(value.args[0], (2, 1))
            self._assume_nonnegative(poly.shifted(positive, -1))

    def check_consistent(self, support: int = -1) -> None:
        """Raise `Contradiction` if a quick look shows that the facts cannot all hold.

        Among a crowd of them, it looks only at comparisons of the leaves in `support`.
        """
        facts = list(self.conditions)
        if len(facts) > CROWD:
            facts = [fact for fact in facts if fact.support & support and fact.op in ZERO_TESTS]
        if any(map(self._is_false, Point(0, self._declared).violated(facts))):
            raise Contradiction

    def _is_false(self, fact: Term) -> bool:
        if fact.op != "le":
            return bool(self._of_operator(fact)[1] == 0)
        search = Elimination(self, BOUND_STEPS, opens_divisions=fact.height <= 2)
        return bool(search.lower(fact.args[0].polynomial, 1) >= 1)

    def interval(self, polynomial: Polynomial) -> Interval:
        """Bound a polynomial as if its monomials were independent."""
        low = high = 0
        known = self._bounds
        for monomial, coefficient in polynomial.items():
            if len(monomial) == 1:
                least, most = known.get(monomial[0]) or self.bounds(monomial[0])
            else:
                least, most = self._products.get(monomial) or self._of_product(monomial)
            if coefficient < 0:
                least, most = most, least
            low += least * coefficient
            high += most * coefficient
        return low, high

    def _of_product(self, factors: Monomial) -> Interval:
        bounds = (1, 1)
        for factor in factors:
            bounds = intervals.multiply(bounds, self.bounds(factor))
        is_square = factors[::2] == factors[1::2]
        self._products[factors] = (max(bounds[0], 0), bounds[1]) if is_square else bounds
        return self._products[factors]

    def bounds(self, term: Term) -> Interval:
        """Return inclusive bounds; those of a condition are within 0 and 1."""
        found = self._bounds.get(term)
        if found is not None:
            return found
        if term.value is not None:
            found = self._bounds[term] = term.value, term.value
            return found
        if term.op == "sum":
            found = self.interval(term.polynomial)
        else:
            found = self._of_operator(term)
            if term in self._declared:
                found = intervals.meet(found, self._declared[term])
        self._bounds[term] = _not_empty(found)  # a fact may lead back to this term
        if (term.op == "sum" or term in self.inequalities) and self._may_search():
            found = self._tightened(term, found)
        if self._disjunctions and found[0] != found[1]:
            found = self._by_cases(term, found)
        if self.congruences.facts and not term.is_bool:
            found = align(found, self.congruences.of(term))
        self._bounds[term] = _not_empty(found)
        return found

    def _by_cases(self, term: Term, bounds: Interval) -> Interval:
        for either in self._disjunctions_about(term.support):
            if not self._may_search():
                break
            self.ring.search_steps += len(either.alternatives)
            parts = list(self._answers(either, lambda case: case.bounds(term)))
            if not parts:
                raise Contradiction
            bounds = intervals.meet(bounds, intervals.hull(*parts))
        return bounds

    def _disjunctions_about(self, support: int) -> Sequence[Disjunction]:
        """Return a few that bear on these leaves: directly if any does, or else through a fact."""
        related = self.related_support if support & self.related_support else 0
        found = [either for either in self._disjunctions if either.support & (support | related)]
        if len(found) > MAX_DISJUNCTIONS:
            found = [either for either in found if either.support & support] or found
        return ends_of(found, MAX_DISJUNCTIONS)

    def _answers(self, either: Disjunction, question: Callable[[Analysis], T]) -> Iterator[T]:
        """Yield the answer under each alternative that is not seen to be impossible."""
        if either not in self._cases:
            cases = self._cases[either] = []
            for alternative in either.alternatives:
                with suppress(Contradiction):
                    cases.append(self.case(alternative))
        for case in self._cases[either]:
            try:
                answer = question(case)
            except Contradiction:
                continue
            yield answer

    def _may_search(self) -> bool:
        """Each term and each fact earns a few steps, so that time is in proportion to them."""
        allowance = _FREE_STEPS + len(self.ring.terms) + PROOF_STEPS * len(self.conditions)
        return self._nesting < _MAX_NESTING and self.ring.search_steps < allowance

    def _tightened(self, term: Term, bounds: Interval) -> Interval:
        """Bounds are asked of every term, so only what is likely to pay is tried here."""
        polynomial = term.polynomial
        is_entangled = term.op == "sum" and self._is_entangled(term)
        if not is_entangled and not term.support & self.related_support:
            return bounds
        self._nesting += 1
        try:
            low, high = self._by_one_fact(term, bounds)
            if is_entangled:
                low = self._searched(polynomial, low)
                high = -self._searched(poly.scaled(polynomial, -1), -high)
        finally:
            self._nesting -= 1
        return low, high

    def _is_entangled(self, term: Term) -> bool:
        """Whether some parts of a sum may make up for others, by a common variable or a fact."""
        rising = falling = 0
        for monomial, coefficient in term.polynomial.items():
            for atom in monomial:
                if coefficient < 0 or atom.op in HAS_CASES:
                    falling |= atom.support
                if coefficient > 0:
                    rising |= atom.support
        related = self.related_support
        is_tied = rising & falling or (rising & related and falling & related)
        return bool(is_tied) and len(term.polynomial) - (() in term.polynomial) > 1

    def _by_one_fact(self, term: Term, bounds: Interval) -> Interval:
        """Use each fact that is about this atom, or about several terms of this sum."""
        low, high = bounds
        polynomial = term.polynomial
        if term.op == "sum" or self._is_assuming:
            facts = self.inequalities.about(polynomial)
        else:
            # An atom's bounds are kept until the next fact, so they can afford to read every one.
            facts = self.inequalities.get(term, ())
            self.ring.search_steps += len(facts) // CROWD
        for fact in facts:
            shared = [monomial for monomial in fact if monomial and monomial in polynomial]
            if len(shared) < (2 if term.op == "sum" else 1):
                continue
            for ours, theirs in {_ratio(polynomial[m], fact[m]): None for m in shared}:
                rest = poly.add_into(poly.scaled(polynomial, theirs), fact, -ours)
                if ours > 0:
                    low = max(low, -(-self.interval(rest)[0] // theirs))
                else:
                    high = min(high, self.interval(rest)[1] // theirs)
        return low, high

    def _searched(self, polynomial: Polynomial, low: intervals.End) -> intervals.End:
        if self._is_refuted(polynomial, _FAR_BELOW if low is NEG_INF else low + 1):
            return low
        return max(low, Elimination(self, BOUND_STEPS, low is NEG_INF).lower(polynomial))

    def _is_refuted(self, polynomial: Polynomial, least: int) -> bool:
        self.ring.search_steps += len(polynomial) // TERMS_A_STEP
        return self._refute(lambda point: point.of_sum(polynomial) >= least)

    def _refute(self, claim: Callable[[Point], object]) -> bool:
        if self._witnesses is None:
            self._witnesses = Witnesses(self.conditions, self._declared)
        return self._witnesses.refute(claim)

    def _of_operator(self, atom: Term) -> Interval:
        op, args = atom.op, atom.args
        if op == "leaf":
            declared: Interval = atom.attrs[1]
            return declared
        if op in ZERO_TESTS:
            return self._decide(op, args[0])
        if op not in ON_INTERVALS:
            return UNDECIDED if atom.is_bool else EVERYTHING
        found = ON_INTERVALS[op](*[self.bounds(arg) for arg in args])
        if op in ("mod", "trunc_mod") and args[1].value != 0:
            return self._of_remainder(atom, found)
        if op in QUOTIENTS and args[1].value is None and found[1] is INF:
            return found[0], largest_quotient(args[0], args[1], self)
        return found

    def _of_remainder(self, atom: Term, found: Interval) -> Interval:
        dividend, divisor = atom.args
        if (divisor.value is None or self.congruences.multiples) and self.congruences.divides(
            divisor.polynomial, dividend.polynomial
        ):
            return 0, 0
        return align(found, self.congruences.of(atom))

    def _decide(self, op: str, value: Term) -> Interval:
        low, high = self.bounds(value)
        if op == "le":
            if high <= 0 or low > 0:
                return _TRUE if high <= 0 else _FALSE
            if self.is_at_least(poly.scaled(value.polynomial, -1), 0):
                return _TRUE
            return _FALSE if self.is_at_least(value.polynomial, 1) else UNDECIDED
        equal, unequal = (_TRUE, _FALSE) if op == "eq" else (_FALSE, _TRUE)
        first, last = align((0, 0), self.congruences.of(value))
        if low > 0 or high < 0 or first > last:
            return unequal
        sides = [value.polynomial, poly.scaled(value.polynomial, -1)]
        if any(self.is_at_least(side, 1) for side in sides):
            return unequal
        is_zero = low == high or all(self.is_at_least(side, 0) for side in sides)
        return equal if is_zero else UNDECIDED

    def is_at_least(self, polynomial: Polynomial, least: int) -> bool:
        """Whether a search shows that the polynomial is never below `least`."""
        low, high = self.interval(polynomial)
        if low >= least or high < least or not self._may_search():
            return bool(low >= least)
        if self._is_refuted(polynomial, least):
            return False
        polynomial, least = without_quotient(polynomial, least, self)
        has_cases = any(atom.has_cases for monomial in polynomial for atom in monomial)
        steps = CASE_STEPS if has_cases else PROOF_STEPS
        if self.ring.failed_proofs > _PATIENT_FAILURES:
            steps //= 3
        self._nesting += 1
        try:
            search = Elimination(self, steps, opens_divisions=True)
            is_proved = search.lower(polynomial, least) >= least or any(
                all(self._answers(either, lambda case: case.is_at_least(polynomial, least)))
                for either in self._disjunctions_about(_support(polynomial))
            )
            self.ring.failed_proofs += not is_proved
            return is_proved
        finally:
            self._nesting -= 1

    def has_example(self, conditions: Sequence[Term]) -> bool:
        """Whether a point is found at which these conditions hold, and the facts too."""
        return self._refute(lambda point: not all(map(point.of, conditions)))

    def is_multiple(self, value: Term, divisor: Term) -> bool:
        if divisor.value:
            modulus, residue = self.congruences.of(value)
            if modulus % divisor.value == residue % divisor.value == 0:
                return True
        return divisor.value != 0 and self.congruences.divides(divisor.polynomial, value.polynomial)

    def holds(self, condition: Term) -> bool:
        """Whether a condition is seen to be true wherever it has a value."""
        if self._refute(lambda point: point.of(condition)):
            return False
        if self.bounds(condition)[0]:
            return True
        if condition.op == "and":
            return all(map(self.holds, condition.args))
        args = self._alternatives(condition)
        if not args or condition.is_guarded or not _is_worth_splitting(args):
            return False
        try:
            opposite = Analysis(self.ring, self)
            for arg in args[:-1]:
                opposite.assume(self.ring.negation(arg))
            return opposite.holds(args[-1])
        except Contradiction:
            return True


_SEEN_THROUGH = frozenset(["floordiv", "trunc_div", "min", "max", "abs"])


def _support(polynomial: Polynomial) -> int:
    return reduce(operator.or_, (atom.support for atom in poly.atoms_of(polynomial)), 0)


def _not_empty(bounds: Interval) -> Interval:
    if bounds[0] > bounds[1]:
        raise Contradiction
    return bounds


def _ratio(numerator: int, denominator: int) -> tuple[int, int]:
    common = math.gcd(numerator, denominator) * (1 if denominator > 0 else -1)
    return numerator // common, denominator // common


def _is_worth_splitting(terms: tuple[Term, ...]) -> bool:
    is_related = any(term.support & terms[-1].support for term in terms[:-1])
    return is_related and len(subterms(terms)) <= _MAX_SPLIT_TERMS
