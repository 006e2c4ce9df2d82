"""Congruences: `(modulus, residue)` says that a value is `residue` plus a multiple of `modulus`.

A modulus of 0 means exactly `residue`, and a modulus of 1 says nothing.
"""

import math
from functools import reduce
from typing import TypeAlias

from eqsat import polynomial as poly
from eqsat.arith.fact_index import FactIndex
from eqsat.arith.intervals import Interval, is_finite
from eqsat.arith.terms import Polynomial, Term

Congruence: TypeAlias = tuple[int, int]
UNKNOWN: Congruence = (1, 0)
_MAX_MODULUS_BITS = 4096
_MAX_NESTING = 6  # of facts that lead to further facts, as `x == y + 4` and `y == z + 4` do


class Contradiction(Exception):
    """The facts in scope cannot all hold."""


def _reduced(modulus: int, residue: int) -> Congruence:
    if modulus.bit_length() > _MAX_MODULUS_BITS:
        return UNKNOWN
    return modulus, residue % modulus if modulus else residue


def either(left: Congruence, right: Congruence) -> Congruence:
    return _reduced(math.gcd(left[0], right[0], left[1] - right[1]), left[1])


def both(left: Congruence, right: Congruence) -> Congruence:
    """Combine two congruences of one value, by the Chinese remainder theorem."""
    (m, r), (n, s) = left, right
    common = math.gcd(m, n)
    if (s - r) % common if common else s != r:
        raise Contradiction
    if not m or not n:
        return right if m else left
    return _reduced(m // common * n, r + (s - r) // common * pow(m // common, -1, n // common) * m)


def _product(left: Congruence, right: Congruence) -> Congruence:
    (m, r), (n, s) = left, right
    return _reduced(math.gcd(m * n, m * s, n * r), r * s)


def align(bounds: Interval, congruence: Congruence) -> Interval:
    """Move both ends inward to values that have the congruence."""
    (low, high), (modulus, residue) = bounds, congruence
    if not modulus:
        return max(low, residue), min(high, residue)
    return (
        low + (residue - low) % modulus if is_finite(low) else low,
        high - (high - residue) % modulus if is_finite(high) else high,
    )


class Congruences:
    """The congruence of each term, and what divides it, under the facts that were added."""

    def __init__(self, outer: "Congruences | None" = None) -> None:
        facts, multiples = (outer.facts, outer.multiples) if outer else (None, None)
        self.facts: FactIndex[tuple[Polynomial, Congruence]] = FactIndex(facts)
        # Pairs of a multiple and its factor, filed under the atoms of both.
        self.multiples: FactIndex[tuple[Polynomial, Polynomial]] = FactIndex(multiples)
        self._nesting = 0
        self._known: dict[Term, Congruence] = {}

    def assume(self, value: Term, congruence: Congruence) -> None:
        both(self.of(value), congruence)
        self.facts.add(value.polynomial, (value.polynomial, congruence))
        self._known.clear()

    def of(self, term: Term) -> Congruence:
        if term.value is not None:
            return 0, term.value
        found = self._known.get(term)
        if found is None:
            found = self._of_sum(term.polynomial) if term.op == "sum" else self._of_atom(term)
            self._known[term] = found  # a fact may lead back to this term
            if self.facts and not term.is_guarded and self._nesting < _MAX_NESTING:
                self._nesting += 1
                try:
                    found = self._known[term] = self._with_facts(term.polynomial, found)
                finally:
                    self._nesting -= 1
        return found

    def _with_facts(self, polynomial: Polynomial, found: Congruence) -> Congruence:
        for fact, (modulus, residue) in self.facts.about(polynomial):
            for monomial, coefficient in fact.items():
                if monomial and (ours := polynomial.get(monomial)) and ours % coefficient == 0:
                    scale = ours // coefficient
                    rest = self._of_sum(poly.add(polynomial, fact, -scale))
                    total = math.gcd(rest[0], modulus * scale), rest[1] + residue * scale
                    found = both(found, _reduced(*total))
                    break
        return found

    def _of_sum(self, polynomial: Polynomial) -> Congruence:
        modulus = residue = 0
        for monomial, coefficient in polynomial.items():
            step, offset = reduce(_product, map(self.of, monomial)) if monomial else (0, 1)
            modulus, residue = math.gcd(modulus, step * coefficient), residue + offset * coefficient
            if modulus == 1:
                return UNKNOWN
        return _reduced(modulus, residue)

    def _of_atom(self, atom: Term) -> Congruence:
        op, args = atom.op, atom.args
        if op in ("mod", "trunc_mod"):
            modulus, residue = self.of(args[0])
            return _reduced(math.gcd(modulus, *self.of(args[1])) or 1, residue)
        if op == "floordiv" and (divisor := args[1].value):
            modulus, residue = self.of(args[0])
            if modulus % divisor == 0:
                return _reduced(abs(modulus // divisor), residue // divisor)
        elif op in ("min", "max", "where"):
            return reduce(either, map(self.of, args[op == "where" :]))
        elif op == "abs":
            modulus, residue = self.of(args[0])
            return either((modulus, residue), (modulus, -residue))
        elif op == "mul":
            return _product(self.of(args[0]), self.of(args[1]))
        return UNKNOWN

    def divides(self, divisor: Polynomial, value: Polynomial, depth: int = 2) -> bool:
        """Whether `value` is seen to be a multiple of a divisor that need not be constant."""
        remainder = poly.divide(value, divisor)[1]
        if not remainder:
            return True
        for multiple, factor in self.multiples.about(remainder | divisor) if depth else ():
            quotient, rest = poly.divide(remainder, multiple)
            if (
                quotient
                and self.divides(divisor, rest, depth - 1)
                and self.divides(divisor, poly.multiply(quotient, factor), depth - 1)
            ):
                return True
        return False
