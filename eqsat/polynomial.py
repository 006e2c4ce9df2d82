"""Polynomials as plain dictionaries, from a monomial to its coefficient.

    3*x*x*y - 2    is    {(x, x, y): 3, (): -2}

No coefficient is zero. An atom is any hashable value, and a monomial keeps its atoms sorted, so
equal polynomials are equal dictionaries. By default they sort by their `number`, as the terms of
arith/ do. Symbolic sizes and float expressions pass in their own order or product of monomials.
"""

import math
from collections.abc import Callable
from functools import partial, reduce
from itertools import chain
from operator import attrgetter
from typing import Any, TypeAlias, TypeVar

A = TypeVar("A")  # an atom
C = TypeVar("C", bound=Any)  # a coefficient

Monomial: TypeAlias = tuple[A, ...]
Polynomial: TypeAlias = dict[Monomial[A], C]
Key: TypeAlias = Callable[[A], Any]

by_age = attrgetter("number")


def add_into(total: Polynomial[A, C], addend: Polynomial[A, C], scale: Any = 1) -> Polynomial[A, C]:
    """Add a multiple of `addend` to `total` in place. `scale` must not be zero."""
    for monomial, coefficient in addend.items():
        if merged := total.get(monomial, 0) + coefficient * scale:
            total[monomial] = merged
        else:
            total.pop(monomial, None)  # It is absent if a product of floats underflowed.
    return total


def add(left: Polynomial[A, C], right: Polynomial[A, C], scale: Any = 1) -> Polynomial[A, C]:
    return add_into(left.copy(), right, scale)


def shifted(polynomial: Polynomial[A, C], offset: C) -> Polynomial[A, C]:
    return add(polynomial, {(): offset}) if offset else polynomial.copy()


def scaled(polynomial: Polynomial[A, C], scale: C) -> Polynomial[A, C]:
    if scale == 1:
        return polynomial.copy()
    return {monomial: c * scale for monomial, c in polynomial.items()} if scale else {}


def without_constant(polynomial: Polynomial[A, C]) -> Polynomial[A, C]:
    rest = polynomial.copy()
    rest.pop((), None)
    return rest


def times(left: Monomial[A], right: Monomial[A], key: Key[A] = by_age) -> Monomial[A]:
    return tuple(sorted(left + right, key=key)) if left and right else left or right


def multiply(
    left: Polynomial[A, C], right: Polynomial[A, C], times: Callable[..., Monomial[A]] = times
) -> Polynomial[A, C]:
    if len(left) < len(right):
        left, right = right, left
    if len(right) == 1 and () in right:
        return scaled(left, right[()])
    product: Polynomial[A, C] = {}
    for factor, scale in right.items():
        row = {times(monomial, factor): c for monomial, c in left.items()} if factor else left
        add_into(product, row, scale)
    return product


def cancel(monomial: Monomial[A], factor: Monomial[A]) -> Monomial[A] | None:
    """Return `monomial / factor`, or None if it does not go."""
    for atom in factor:
        if atom not in monomial:
            return None
        position = monomial.index(atom)
        monomial = monomial[:position] + monomial[position + 1 :]
    return monomial


def cofactor(polynomial: Polynomial[A, C], atom: A) -> Polynomial[A, C]:
    """Return what multiplies `atom`."""
    found: Polynomial[A, C] = {}
    for monomial, coefficient in polynomial.items():
        if atom in monomial:
            position = monomial.index(atom)
            found[monomial[:position] + monomial[position + 1 :]] = coefficient
    return found


def content(polynomial: Polynomial[A, int]) -> int:
    """Return the greatest common divisor of the coefficients, the constant aside."""
    return math.gcd(*[c for monomial, c in polynomial.items() if monomial])


def degree(polynomial: Polynomial[A, int]) -> int:
    return max(map(len, polynomial)) if polynomial else 0


def monomial_order(monomial: Monomial[A], key: Key[A] = by_age) -> tuple[int, list[Any]]:
    return len(monomial), [*map(key, monomial)]


def divide(
    dividend: Polynomial[A, int], divisor: Polynomial[A, int], key: Key[A] = by_age
) -> tuple[Polynomial[A, int], Polynomial[A, int]]:
    """Return a quotient and a remainder, which is empty exactly when the division goes evenly."""
    quotient: Polynomial[A, int] = {}
    remainder: Polynomial[A, int] = {}
    if len(divisor) == 1:
        ((lead, unit),) = divisor.items()
        for monomial, coefficient in dividend.items():
            rest = None if coefficient % unit else cancel(monomial, lead) if lead else monomial
            if rest is None:
                remainder[monomial] = coefficient
            else:
                quotient[rest] = coefficient // unit
        return quotient, remainder
    order = partial(monomial_order, key=key)
    lead = max(divisor, key=order)
    unit, remainder = divisor[lead], dividend.copy()
    # Dividing x**9 by x + y + z would go on for long, and could not come out even.
    for _ in range(2 * len(dividend) + 4):
        fitting = [m for m, c in remainder.items() if c % unit == 0 and cancel(m, lead) is not None]
        if not fitting:
            break
        top = max(fitting, key=order)
        step = {cancel(top, lead) or (): remainder[top] // unit}
        add_into(quotient, step)
        add_into(remainder, multiply(divisor, step, partial(times, key=key)), -1)
    return quotient, remainder


def exact_quotient(
    dividend: Polynomial[A, int], divisor: Polynomial[A, int], key: Key[A] = by_age
) -> Polynomial[A, int] | None:
    quotient, remainder = divide(dividend, divisor, key)
    return None if remainder else quotient


def atoms_of(polynomial: Polynomial[A, int]) -> tuple[A, ...]:
    return tuple(dict.fromkeys(chain.from_iterable(polynomial)))


def common_product(left: Monomial[A], right: Monomial[A]) -> Monomial[A]:
    common = []
    for atom in left:
        if (rest := cancel(right, (atom,))) is not None:
            common.append(atom)
            right = rest
    return tuple(common)


def factored(polynomial: Polynomial[A, int]) -> tuple[int, Monomial[A], Polynomial[A, int]]:
    """Split a polynomial that is not zero into a positive number, a product and what remains."""
    number, product = math.gcd(*polynomial.values()), reduce(common_product, polynomial)
    return number, product, divide(polynomial, {product: number})[0]
