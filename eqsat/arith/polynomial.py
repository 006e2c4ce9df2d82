"""Integer polynomials as plain dictionaries, from a product of atoms to its coefficient.

No coefficient is zero, and the constant stands under the empty product.
"""

from __future__ import annotations

import math
from functools import reduce
from itertools import chain
from operator import attrgetter
from typing import TYPE_CHECKING, TypeAlias

if TYPE_CHECKING:
    from eqsat.arith.terms import Term

Monomial: TypeAlias = tuple["Term", ...]
Polynomial: TypeAlias = dict[Monomial, int]

by_age = attrgetter("number")


def add_into(total: Polynomial, addend: Polynomial, scale: int = 1) -> Polynomial:
    """Add a multiple of `addend` to `total` in place. `scale` must not be zero."""
    for monomial, coefficient in addend.items():
        if merged := total.get(monomial, 0) + coefficient * scale:
            total[monomial] = merged
        else:
            del total[monomial]
    return total


def add(left: Polynomial, right: Polynomial, scale: int = 1) -> Polynomial:
    return add_into(left.copy(), right, scale)


def shifted(polynomial: Polynomial, offset: int) -> Polynomial:
    return add(polynomial, {(): offset}) if offset else polynomial.copy()


def scaled(polynomial: Polynomial, scale: int) -> Polynomial:
    if scale == 1:
        return polynomial.copy()
    return {monomial: c * scale for monomial, c in polynomial.items()} if scale else {}


def without_constant(polynomial: Polynomial) -> Polynomial:
    rest = polynomial.copy()
    rest.pop((), None)
    return rest


def times(left: Monomial, right: Monomial) -> Monomial:
    return tuple(sorted(left + right, key=by_age)) if left and right else left or right


def multiply(left: Polynomial, right: Polynomial) -> Polynomial:
    if len(left) < len(right):
        left, right = right, left
    if len(right) == 1 and () in right:
        return scaled(left, right[()])
    product: Polynomial = {}
    for factor, scale in right.items():
        row = {times(monomial, factor): c for monomial, c in left.items()} if factor else left
        add_into(product, row, scale)
    return product


def cancel(monomial: Monomial, factor: Monomial) -> Monomial | None:
    """Return `monomial / factor`, or None if it does not go."""
    for atom in factor:
        if atom not in monomial:
            return None
        position = monomial.index(atom)
        monomial = monomial[:position] + monomial[position + 1 :]
    return monomial


def cofactor(polynomial: Polynomial, atom: Term) -> Polynomial:
    """Return what multiplies `atom`."""
    found: Polynomial = {}
    for monomial, coefficient in polynomial.items():
        if atom in monomial:
            position = monomial.index(atom)
            found[monomial[:position] + monomial[position + 1 :]] = coefficient
    return found


def content(polynomial: Polynomial) -> int:
    """Return the greatest common divisor of the coefficients, the constant aside."""
    return math.gcd(*[c for monomial, c in polynomial.items() if monomial])


def degree(polynomial: Polynomial) -> int:
    return max(map(len, polynomial)) if polynomial else 0


def monomial_order(monomial: Monomial) -> tuple[int, list[int]]:
    return len(monomial), [atom.number for atom in monomial]


def divide(dividend: Polynomial, divisor: Polynomial) -> tuple[Polynomial, Polynomial]:
    """Return a quotient and a remainder, which is empty exactly when the division goes evenly."""
    quotient: Polynomial = {}
    remainder: Polynomial = {}
    if len(divisor) == 1:
        ((lead, unit),) = divisor.items()
        for monomial, coefficient in dividend.items():
            rest = None if coefficient % unit else cancel(monomial, lead) if lead else monomial
            if rest is None:
                remainder[monomial] = coefficient
            else:
                quotient[rest] = coefficient // unit
        return quotient, remainder
    lead = max(divisor, key=monomial_order)
    unit, remainder = divisor[lead], dividend.copy()
    # Dividing x**9 by x + y + z would go on for long, and could not come out even.
    for _ in range(2 * len(dividend) + 4):
        fitting = [m for m, c in remainder.items() if c % unit == 0 and cancel(m, lead) is not None]
        if not fitting:
            break
        top = max(fitting, key=monomial_order)
        step = {cancel(top, lead) or (): remainder[top] // unit}
        add_into(quotient, step)
        add_into(remainder, multiply(divisor, step), -1)
    return quotient, remainder


def exact_quotient(dividend: Polynomial, divisor: Polynomial) -> Polynomial | None:
    quotient, remainder = divide(dividend, divisor)
    return None if remainder else quotient


def atoms_of(polynomial: Polynomial) -> tuple[Term, ...]:
    return tuple(dict.fromkeys(chain.from_iterable(polynomial)))


def common_product(left: Monomial, right: Monomial) -> Monomial:
    common = []
    for atom in left:
        if (rest := cancel(right, (atom,))) is not None:
            common.append(atom)
            right = rest
    return tuple(common)


def factored(polynomial: Polynomial) -> tuple[int, Monomial, Polynomial]:
    """Split a polynomial that is not zero into a positive number, a product and what remains."""
    number, product = math.gcd(*polynomial.values()), reduce(common_product, polynomial)
    return number, product, divide(polynomial, {product: number})[0]
