"""Rational functions with exact coefficients: the normal form of real arithmetic.

`(x*x - 1) / (2*x - 2)` is the pair `x + 1` and `2`. The two polynomials have whole coefficients and
no common divisor, so equal functions are equal pairs. Equal pairs always prove equal values,
wherever no divisor is zero.
"""

from __future__ import annotations

from fractions import Fraction

from eqsat import polynomial as poly
from eqsat.egraph.reals.factoring import (
    MAX_TERMS,
    ONE,
    Polynomial,
    cancelled,
    is_constant,
    leading,
    multiply,
)

MAX_DEGREE = 32
_MAX_PRODUCTS = 4 * MAX_TERMS
_MAX_BITS = 4000


class TooLargeError(Exception):
    """A polynomial would pass the limit on its terms, its degree or its coefficients."""


class Rational:
    """The constructor takes polynomials with no common divisor, and `reduced` takes any."""

    __slots__ = ("_hash", "above", "below")

    def __init__(self, above: Polynomial, below: Polynomial = ONE) -> None:
        if below is not ONE and below[leading(below)] < 0:
            above, below = poly.scaled(above, -1), poly.scaled(below, -1)
        self.above, self.below = above, below if above else ONE
        self._hash = 0

    @staticmethod
    def reduced(above: Polynomial, below: Polynomial) -> Rational:
        if not below:
            raise ZeroDivisionError
        return Rational(*cancelled(above, below)[1:]) if above else Rational({})

    @staticmethod
    def of_number(number: float | Fraction) -> Rational:
        above, below = number.as_integer_ratio()
        return Rational({(): above} if above else {}, ONE if below == 1 else {(): below})

    @staticmethod
    def of_atom(atom: int) -> Rational:
        return Rational({(atom,): 1})

    @property
    def number(self) -> Fraction | None:
        is_number = is_constant(self.above) and self.is_polynomial
        return Fraction(self.above.get((), 0), self.below[()]) if is_number else None

    @property
    def atom(self) -> int | None:
        if len(self.above) != 1 or self.below != ONE:
            return None
        ((monomial, coefficient),) = self.above.items()
        return monomial[0] if len(monomial) == coefficient == 1 else None

    @property
    def atoms(self) -> tuple[int, ...]:
        return poly.atoms_of(self.above | self.below)

    @property
    def is_polynomial(self) -> bool:
        return is_constant(self.below)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Rational) and (self.above, self.below) == (
            other.above,
            other.below,
        )

    def __hash__(self) -> int:
        if not self._hash:
            self._hash = hash((frozenset(self.above.items()), frozenset(self.below.items())))
        return self._hash

    def __neg__(self) -> Rational:
        return Rational(poly.scaled(self.above, -1), self.below)

    def __add__(self, other: Rational) -> Rational:
        common, ours, theirs = cancelled(self.below, other.below)
        total = poly.add(product(self.above, theirs), product(other.above, ours))
        _, above, common = cancelled(_bounded(total), common) if total else (ONE, total, ONE)
        return Rational(above, product(product(ours, theirs), common))

    def __sub__(self, other: Rational) -> Rational:
        return self + -other

    def __mul__(self, other: Rational) -> Rational:
        if not (self.above and other.above):
            return Rational({})
        _, a, d = cancelled(self.above, other.below)
        _, c, b = cancelled(other.above, self.below)
        return Rational(product(a, c), product(b, d))

    def __truediv__(self, other: Rational) -> Rational:
        return self * other**-1

    def __pow__(self, exponent: int) -> Rational:
        above, below = (self.above, self.below) if exponent >= 0 else (self.below, self.above)
        if not below:
            raise ZeroDivisionError
        return Rational(power(above, abs(exponent)), power(below, abs(exponent)))


def product(left: Polynomial, right: Polynomial) -> Polynomial:
    if ONE in (left, right):
        return left if right == ONE else right
    if (
        len(left) * len(right) > _MAX_PRODUCTS
        or poly.degree(left) + poly.degree(right) > MAX_DEGREE
    ):
        raise TooLargeError
    return _bounded(multiply(left, right))


def power(base: Polynomial, exponent: int) -> Polynomial:
    result = ONE
    for _ in range(exponent):
        result = product(result, base)
    return result


def _bounded(polynomial: Polynomial) -> Polynomial:
    if len(polynomial) > MAX_TERMS or any(c.bit_length() > _MAX_BITS for c in polynomial.values()):
        raise TooLargeError
    return polynomial
