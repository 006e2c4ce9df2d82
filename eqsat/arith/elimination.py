"""Lower bounds of polynomials whose parts depend on each other, by eliminating atoms in turn.

An atom gives way to a bound of it: one from the facts in scope (`i <= n - 1`), one that its
operator implies (`4 * (x // 4) <= x`), or a number. Where it is one of several values, as `min` and
`where` are, each is a case. The search is cut short by a count of steps, never by the clock.
"""

import math
from collections.abc import Iterator
from itertools import chain

from eqsat import polynomial as poly
from eqsat.arith.intervals import INF, NEG_INF, End, is_finite
from eqsat.arith.oracle import Limit, Oracle
from eqsat.arith.terms import DIVISIONS, Polynomial, Term

MAX_TERMS = 40
MAX_DEPTH = 20
TERMS_A_STEP = 8  # work on a longer polynomial counts as several steps


class Elimination:
    """One search for a lower bound."""

    def __init__(self, analysis: Oracle, steps: int, opens_divisions: bool) -> None:
        self._analysis, self._steps, self._opens_divisions = analysis, steps, opens_divisions

    def lower(self, polynomial: Polynomial, goal: End = INF, depth: int = 0) -> End:
        """Return a lower bound; the search ends as soon as it has one of at least `goal`."""
        best, ceiling = self._analysis.interval(polynomial)
        self._steps -= 1
        self._analysis.ring.search_steps += 1 + len(polynomial) // TERMS_A_STEP
        if best >= goal or best == ceiling or ceiling < goal < INF:
            return best
        if self._steps < 0 or depth > MAX_DEPTH or len(polynomial) > MAX_TERMS:
            return best
        for atom, factor, sign in self._candidates(polynomial):
            if cases := _cases(atom, sign):
                return max(best, self._worst_case(polynomial, atom, factor, cases, goal, depth))
            weaker = self._weakenings(polynomial, atom, factor, sign)
            if (first := next(weaker, None)) is None:
                continue
            for rest, scale in chain([first], weaker, self._at_end(polynomial, atom, factor, sign)):
                scaled_goal = goal if goal is INF else (goal - 1) * scale + 1
                best = max(best, -(-self.lower(rest, scaled_goal, depth + 1) // scale))
                if best >= goal or self._steps < 0:
                    break
            return best
        return max(best, self._by_numbers(polynomial, goal, depth))

    def _candidates(self, polynomial: Polynomial) -> Iterator[tuple[Term, Polynomial, int]]:
        """Yield the atoms worth eliminating, each with its cofactor and that one's sign."""
        facts = self._analysis.inequalities
        atoms: dict[Term, int] = {}
        seen = shared = 0
        for monomial, coefficient in polynomial.items():
            for atom in monomial:
                if atom not in atoms:
                    atoms[atom] = coefficient
                    shared |= seen & atom.support
                    seen |= atom.support
        if len(atoms) > 1 or self._opens_divisions:
            shared |= self._analysis.related_support
        ranked = [
            (not _cases(atom, sign), -atom.height, sign > 0, atom.number, atom)
            for atom, sign in atoms.items()
            if atom in facts or (atom.args and atom.support & shared)
        ]
        for *_, atom in sorted(ranked):
            factor = poly.cofactor(polynomial, atom)
            if sign := self._sign(factor):
                yield atom, factor, sign

    def _sign(self, factor: Polynomial) -> int:
        low, high = self._analysis.interval(factor)
        return 1 if low >= 0 else -1 if high <= 0 else 0

    def _worst_case(
        self,
        polynomial: Polynomial,
        atom: Term,
        factor: Polynomial,
        cases: list[Polynomial],
        goal: End,
        depth: int,
    ) -> End:
        worst = INF
        for case in cases:
            rest = _replaced(polynomial, atom, factor, case)
            worst = min(worst, self.lower(rest, min(goal, worst), depth + 1))
            if worst is NEG_INF or worst < goal < INF:
                return NEG_INF
        return worst

    def _weakenings(
        self, polynomial: Polynomial, atom: Term, factor: Polynomial, sign: int
    ) -> Iterator[tuple[Polynomial, int]]:
        """Yield pairs `(rest, scale)` without the atom, where `polynomial * scale >= rest`."""
        for fact, theirs in self._limits(polynomial, atom, sign):
            if len(theirs) == 1 and (unit := theirs.get(())):
                if (unit > 0) == (sign > 0):
                    common = math.gcd(unit, *factor.values())
                    multiplier = {m: c * sign // common for m, c in factor.items()}
                    scale = abs(unit) // common
                    taken = poly.multiply(multiplier, fact)
                    yield poly.add_into(poly.scaled(polynomial, scale), taken, -1), scale
            elif (ratio := poly.exact_quotient(factor, theirs)) and self._sign(ratio) > 0:
                yield poly.add(polynomial, poly.multiply(ratio, fact), -1), 1

    def _at_end(
        self, polynomial: Polynomial, atom: Term, factor: Polynomial, sign: int
    ) -> Iterator[tuple[Polynomial, int]]:
        """Yield the weakening that puts a number for the atom, if there is one."""
        end = self._analysis.bounds(atom)[sign < 0]
        if is_finite(end) and len(polynomial) - (() in polynomial) > 1:
            yield _replaced(polynomial, atom, factor, {(): end} if end else {}), 1

    def _limits(self, polynomial: Polynomial, atom: Term, sign: int) -> Iterator[Limit]:
        analysis = self._analysis
        for fact in analysis.inequalities.about(polynomial, atom):
            yield fact, poly.cofactor(fact, atom)
        if not self._opens_divisions and atom.op in ("floordiv", "trunc_div"):
            return
        if (atom, sign) not in analysis.limits:
            implied = implied_by(atom, sign, analysis)
            analysis.limits[atom, sign] = [(fact, poly.cofactor(fact, atom)) for fact in implied]
        yield from analysis.limits[atom, sign]

    def _by_numbers(self, polynomial: Polynomial, goal: End, depth: int) -> End:
        """Put a number for one factor of a product, which lets `n * m - m` be seen as positive."""
        products = [monomial for monomial in polynomial if len(monomial) > 1]
        if len(polynomial) - (() in polynomial) < 2:
            return NEG_INF
        atoms = dict.fromkeys(atom for monomial in products for atom in monomial)
        for atom in sorted(atoms, key=lambda atom: self._analysis.bounds(atom)[1] is INF):
            factor = poly.cofactor(polynomial, atom)
            sign = self._sign(factor)
            if sign and is_finite(end := self._analysis.bounds(atom)[sign < 0]):
                rest = _replaced(polynomial, atom, factor, {(): end} if end else {})
                return self.lower(rest, goal, depth + 1)
        return NEG_INF


def _replaced(polynomial: Polynomial, atom: Term, factor: Polynomial, by: Polynomial) -> Polynomial:
    rest = {monomial: c for monomial, c in polynomial.items() if atom not in monomial}
    return poly.add_into(rest, poly.multiply(factor, by))


def _cases(atom: Term, sign: int) -> list[Polynomial]:
    """Return the values among which the atom is, if a bound has to hold for each of them."""
    if atom.op == "where":
        return [branch.polynomial for branch in atom.args[1:]]
    if atom.op == ("min" if sign > 0 else "max"):
        return [arg.polynomial for arg in atom.args]
    if atom.op == "abs" and sign < 0:
        return [atom.args[0].polynomial, poly.scaled(atom.args[0].polynomial, -1)]
    return []


def implied_by(atom: Term, sign: int, analysis: Oracle) -> list[Polynomial]:
    """Return polynomials that are not negative, and bound the atom from below if `sign` is 1."""
    op, own = atom.op, atom.polynomial
    if op in ("min", "max"):
        if (op == "max") != (sign > 0):
            return []
        return [poly.add_into(poly.scaled(own, sign), arg.polynomial, -sign) for arg in atom.args]
    if op == "abs":
        return [poly.add(own, atom.args[0].polynomial, s) for s in (-1, 1)] if sign > 0 else []
    if op == "wrap_index":
        return [poly.shifted(poly.add(atom.args[1].polynomial, own, -1), -1)] if sign < 0 else []
    return _implied_by_division(atom, sign, analysis) if op in DIVISIONS else []


def _implied_by_division(atom: Term, sign: int, analysis: Oracle) -> list[Polynomial]:
    op, own = atom.op, atom.polynomial
    dividend, divisor = atom.args
    is_natural = analysis.bounds(dividend)[0] >= 0
    if analysis.bounds(divisor)[0] < 0 or divisor.value == 0:
        return []
    largest = poly.shifted(divisor.polynomial, -1)
    if op in ("mod", "trunc_mod"):
        limits = [largest] * (divisor.value is None) + [dividend.polynomial] * is_natural
        return [poly.add(limit, own, -1) for limit in limits] if sign < 0 else []
    remainder = poly.add(dividend.polynomial, poly.multiply(divisor.polynomial, own), -1)
    if op == "trunc_div" and not is_natural:
        return [poly.add(largest, remainder, -sign)]
    least = slack = 0
    if divisor.value:
        modulus, residue = analysis.congruences.of(dividend)
        step = math.gcd(modulus, divisor.value)
        least, slack = residue % step, step - 1 - residue % step
    if sign > 0:
        return [poly.shifted(poly.add(largest, remainder, -1), -slack)]
    symbolic = [poly.add(dividend.polynomial, own, -1)] * (is_natural and divisor.value is None)
    return [poly.shifted(remainder, -least), *symbolic]
