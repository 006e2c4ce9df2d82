"""Writes polynomials and rational functions as expressions.

`3*x*x + 4*x` has the Horner form `(x*3 + 4) * x`, and `x*x - y*y` the factors `(x + y) * (x - y)`.
"""

import operator
from collections import Counter
from collections.abc import Callable, Iterator
from fractions import Fraction
from functools import reduce
from itertools import product

from eqsat import polynomial as poly
from eqsat.egraph.reals.factoring import (
    MAX_FACTORED_TERMS,
    Monomial,
    Polynomial,
    factors,
    is_constant,
    leading,
    square_root,
)
from eqsat.egraph.reals.rational import Rational
from eqsat.ir import DType, Expr, const, make
from eqsat.ir.costs import DEFAULT_COSTS

Fractional = poly.Polynomial[int, Fraction]

_LARGEST_WHOLE = 2**16  # Larger coefficients come from clearing the denominators of literals.
_ROUNDING = {DType.FLOAT16: 11, DType.BFLOAT16: 8, DType.FLOAT32: 24, DType.FLOAT64: 53}
_UNIT = Fraction(1)


class OutOfRangeError(Exception):
    """A coefficient would overflow or lose its digits in the term's dtype."""


class Writer:
    """`term_of` gives the expression of an atom. `rounded` collects the inexact literals."""

    def __init__(self, dtype: DType, term_of: Callable[[int], Expr], fuses: bool = False) -> None:
        self._dtype, self._term_of, self._fuses = dtype, term_of, fuses
        self.rounded: set[Expr] = set()

    def plain(self, value: Rational) -> Expr:
        """Write a rational function without looking for factors."""
        if value.is_polynomial:
            return self.horner(_fractional(value.above, Fraction(1, value.below[()])))
        scale = 1 / _unit_of(value.below)
        above, below = (self.horner(_fractional(p, scale)) for p in (value.above, value.below))
        return above / below

    def forms(self, value: Rational) -> Iterator[Expr]:
        """Yield a rational function with each side factored or not, and scaled inside or out."""
        sides = map(self._products, (value.above, value.below))
        for (a, above), (b, below) in product(*sides) if value.above else ():
            yield self._product(a / b, above, below)
            if above and below and abs(a / b) > 1:
                yield self._product(a / b, [self._product(_UNIT, above, below)], [])
        yield self.plain(value)
        if (above_root := square_root(value.above)) and (below_root := square_root(value.below)):
            yield _raised(self.plain(Rational(above_root, below_root)), 2)

    def _products(self, polynomial: Polynomial) -> list[tuple[Fraction, list[Expr]]]:
        """Return ways to write a polynomial as a number times some expressions."""
        if is_constant(polynomial):
            return [(Fraction(polynomial[()]), [])]
        ways = [(1, [(polynomial, 1)])]
        if len(polynomial) <= MAX_FACTORED_TERMS:
            number, parts = factors(polynomial)
            ways[:0] = [(number, parts)] if sum(exponent for _, exponent in parts) > 1 else []
        found = []
        for number, parts in ways:
            scale, bases = Fraction(number), dict[int, list[Expr]]()
            for part, exponent in parts:
                unit = _unit_of(part)
                scale *= unit**exponent
                bases.setdefault(exponent, []).append(self.horner(_fractional(part, 1 / unit)))
            terms = [_raised(_multiplied(each), e) for e, each in bases.items() if e > 1]
            terms += bases.get(1, [])
            found.append((scale, terms))
        return found

    def horner(self, polynomial: Fractional) -> Expr:
        """Write a polynomial, taking out the power that the most terms share, again and again."""
        shared = Counter(atom for monomial in polynomial for atom in dict.fromkeys(monomial))
        if not shared or max(shared.values()) < 2:
            return self._joined([(scale, monomial, None) for monomial, scale in polynomial.items()])
        ((atom, _),) = shared.most_common(1)
        having = {monomial: scale for monomial, scale in polynomial.items() if atom in monomial}
        factor = (atom,) * min(monomial.count(atom) for monomial in having)
        inner = self.horner({poly.cancel(m, factor) or (): scale for m, scale in having.items()})
        rest = {monomial: scale for monomial, scale in polynomial.items() if atom not in monomial}
        taken = self._monomial(_UNIT, factor, inner)
        if len(rest) > 1:
            return self._sum(taken, self.horner(rest))
        return self._joined([(_UNIT, (), taken), *((c, m, None) for m, c in rest.items())])

    def _joined(self, terms: list[tuple[Fraction, Monomial, Expr | None]]) -> Expr:
        """Add terms, a positive one first and the constant last."""
        if not terms:
            return const(0, self._dtype)
        first, *others = sorted(terms, key=lambda t: (t[0] < 0, not t[1] and t[2] is None))
        total = self._monomial(*first)
        for scale, monomial, extra in others:
            # A literal takes the sign at no cost, and lets the sum fuse with a product.
            is_literal = extra is None and (abs(scale) != 1 if monomial else total.op == "mul")
            if scale > 0 or (self._fuses and is_literal):
                total = self._sum(total, self._monomial(scale, monomial, extra))
            else:
                total = total - self._monomial(-scale, monomial, extra)
        return total

    def _sum(self, left: Expr, right: Expr) -> Expr:
        for term, addend in ((left, right), (right, left)) if self._fuses else ():
            if term.op == "mul":
                return make("fma", [*term.args, addend])
        return left + right

    def _monomial(self, scale: Fraction, monomial: Monomial, extra: Expr | None) -> Expr:
        terms = [_raised(self._term_of(atom), e) for atom, e in Counter(monomial).items()]
        return self._product(scale, terms if extra is None else [extra, *terms], [])

    def _product(self, scale: Fraction, above: list[Expr], below: list[Expr]) -> Expr:
        if scale == -1 and above:
            for side in (above, below):
                for k, term in enumerate(side):
                    if term.op == "sub":
                        turned = [*side[:k], term.args[1] - term.args[0], *side[k + 1 :]]
                        sides = (turned, below) if side is above else (above, turned)
                        return self._product(_UNIT, *sides)
        if abs(scale) != 1 or not above:
            above, scale = [*above, self._number(scale)], _UNIT
        result = _multiplied(above) / _multiplied(below) if below else _multiplied(above)
        return result if scale > 0 else -result

    def _number(self, value: Fraction) -> Expr:
        try:
            number = const(float(value), self._dtype)
            error = 0 if number.value == value else abs(Fraction(number.value) / value - 1)
        except OverflowError:
            raise OutOfRangeError from None
        if error * 2 ** _ROUNDING[self._dtype] > 1:
            raise OutOfRangeError
        if error:
            self.rounded.add(number)
        return number


def _unit_of(polynomial: Polynomial) -> Fraction:
    """Return the number to take out of a polynomial, so that its coefficients become small."""
    number, lead = poly.factored(polynomial)[0], polynomial[leading(polynomial)]
    is_small = max(map(abs, polynomial.values())) <= number * _LARGEST_WHOLE
    return Fraction((number if lead > 0 else -number) if is_small else lead)


def _fractional(polynomial: Polynomial, scale: Fraction) -> Fractional:
    return {monomial: coefficient * scale for monomial, coefficient in polynomial.items()}


def _raised(base: Expr, exponent: int) -> Expr:
    if exponent == 1:
        return base
    half = _raised(base, exponent // 2)
    return half * half * base if exponent % 2 else half * half


def _multiplied(terms: list[Expr]) -> Expr:
    """Multiply the smallest tensors first, so that fewer products are full-sized."""
    return reduce(operator.mul, sorted(terms, key=lambda term: DEFAULT_COSTS.elements(term.shape)))
