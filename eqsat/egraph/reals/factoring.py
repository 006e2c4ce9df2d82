"""Greatest common divisors and factors of polynomials with whole coefficients.

An atom is a number here, so `{(0, 0): 1, (1, 1): -1}` is `x*x - y*y`. Both searches are bounded:
what they return always divides, but a hard case may have more factors than they find.
"""

import math
from collections import Counter
from functools import partial
from typing import TypeAlias

from eqsat import polynomial as poly

Monomial: TypeAlias = poly.Monomial[int]
Polynomial: TypeAlias = poly.Polynomial[int, int]

ONE: Polynomial = {(): 1}
MAX_TERMS, MAX_FACTORED_TERMS = 64, 24
_MAX_BITS = 20_000  # of a value in the search for a common divisor
_TRIES = 3


def times(left: Monomial, right: Monomial) -> Monomial:
    return tuple(sorted(left + right))


multiply = partial(poly.multiply, times=times)


def leading(polynomial: Polynomial) -> Monomial:
    """The greatest monomial, in an order that multiplication keeps."""
    return max(polynomial, key=lambda monomial: (len(monomial), monomial))


def is_constant(polynomial: Polynomial) -> bool:
    return not any(polynomial)


def quotient(dividend: Polynomial, divisor: Polynomial) -> Polynomial | None:
    """Divide, or return None if that leaves a remainder."""
    if len(divisor) == 1:
        return poly.exact_quotient(dividend, divisor)
    lead, rest, found = leading(divisor), dividend.copy(), Polynomial()
    while rest:
        top = leading(rest)
        monomial = poly.cancel(top, lead)
        if monomial is None or rest[top] % divisor[lead] or len(found) > MAX_TERMS:
            return None
        found[monomial] = rest[top] // divisor[lead]
        poly.add_into(rest, multiply(divisor, {monomial: found[monomial]}), -1)
    return found


def cancelled(left: Polynomial, right: Polynomial) -> tuple[Polynomial, Polynomial, Polynomial]:
    """Return the greatest common divisor, and what is left of each polynomial without it."""
    common = gcd(left, right)
    if common != ONE:
        first, second = quotient(left, common), quotient(right, common)
        if first is not None and second is not None:
            return common, first, second
    return ONE, left, right


def gcd(left: Polynomial, right: Polynomial) -> Polynomial:
    if ONE in (left, right):
        return ONE
    if not left or not right:
        return left or right
    (a, first, left), (b, second, right) = poly.factored(left), poly.factored(right)
    common = {poly.common_product(first, second): math.gcd(a, b)}
    if len(left) == 1 or len(right) == 1:
        return common
    return multiply(common, _primitive_gcd(left, right))


def _primitive_gcd(left: Polynomial, right: Polynomial) -> Polynomial:
    shared = set(poly.atoms_of(left)) & set(poly.atoms_of(right))
    for one, other in ((left, right), (right, left)):
        if own := set(poly.atoms_of(one)) - shared:  # A common divisor has none of these.
            return _gcd_of_all([other, *_coefficients(one, own).values()])
    # The heuristic of Char, Geddes and Gonnet (1989): put a large number in the place of one atom,
    # find the divisor of what that leaves, and read the atom's powers back from its digits.
    atom, base = min(shared), 2 * min(max(map(abs, each.values())) for each in (left, right)) + 29
    for _ in range(_TRIES):
        if base.bit_length() * max(poly.degree(left), poly.degree(right)) > _MAX_BITS:
            break
        values = gcd(_evaluated(left, atom, base), _evaluated(right, atom, base))
        guess = poly.factored(_from_digits(values, atom, base))[2]
        if quotient(left, guess) is not None and quotient(right, guess) is not None:
            return _positive(guess)
        base = base * 11 + 2
    return ONE


def _gcd_of_all(polynomials: list[Polynomial]) -> Polynomial:
    common, *others = sorted(polynomials, key=len)
    for other in others:
        common = gcd(common, other)
    return common


def _coefficients(polynomial: Polynomial, atoms: set[int]) -> dict[Monomial, Polynomial]:
    """Read a polynomial as one in some of its atoms, with the others in its coefficients."""
    groups: dict[Monomial, Polynomial] = {}
    for monomial, coefficient in polynomial.items():
        group = groups.setdefault(tuple([atom for atom in monomial if atom in atoms]), {})
        group[tuple([atom for atom in monomial if atom not in atoms])] = coefficient
    return groups


def _evaluated(polynomial: Polynomial, atom: int, value: int) -> Polynomial:
    total: Polynomial = {}
    for power, coefficient in _coefficients(polynomial, {atom}).items():
        poly.add_into(total, coefficient, value ** len(power))
    return total


def _from_digits(values: Polynomial, atom: int, base: int) -> Polynomial:
    found: Polynomial = {}
    for monomial, value in values.items():
        power, rest = monomial, value
        while rest:
            if digit := (rest + base // 2) % base - base // 2:
                found[power] = digit
            power, rest = times(power, (atom,)), (rest - digit) // base
    return found


def _positive(polynomial: Polynomial) -> Polynomial:
    return poly.scaled(polynomial, 1 if polynomial[leading(polynomial)] > 0 else -1)


def factors(polynomial: Polynomial) -> tuple[int, list[tuple[Polynomial, int]]]:
    """Split a polynomial that is not zero into a number, and factors with their exponents."""
    number, product, rest = poly.factored(polynomial)
    found = Counter[tuple[tuple[Monomial, int], ...]]((((atom,), 1),) for atom in product)
    pending = [rest]
    while pending:
        part = pending.pop()
        divisor = None if is_constant(part) else _proper_divisor(part)
        if divisor is not None and (other := quotient(part, divisor)) is not None:
            common, other, divisor = cancelled(other, divisor)
            pending += [other, divisor, common, common]
            continue
        number *= 1 if part[leading(part)] > 0 else -1
        if not is_constant(part):
            found[tuple(sorted(_positive(part).items()))] += 1
    return number, [(dict(factor), exponent) for factor, exponent in found.items()]


def is_product_of_sums(polynomial: Polynomial) -> bool:
    if not 1 < len(polynomial) <= MAX_FACTORED_TERMS:
        return False
    return _proper_divisor(poly.factored(polynomial)[2]) is not None


def _proper_divisor(polynomial: Polynomial) -> Polynomial | None:
    """Find a factor that lacks an atom, one that is repeated, or one of a quadratic."""
    by_atom = {atom: _coefficients(polynomial, {atom}) for atom in poly.atoms_of(polynomial)}
    atom, powers = min(by_atom.items(), key=lambda item: max(map(len, item[1])))
    if not is_constant(content := _gcd_of_all([*powers.values()])):
        return content
    if max(map(len, powers)) == 1:
        return None
    derivative = {
        poly.cancel(m, (atom,)) or (): c * m.count(atom) for m, c in polynomial.items() if atom in m
    }
    if not is_constant(repeated := gcd(polynomial, derivative)):
        return repeated
    for powers in by_atom.values():
        top = max(powers, key=len)
        half = top[: len(top) // 2]
        if half and len(top) % 2 == 0 and powers.keys() <= {top, half, ()}:
            a, b, c = (powers.get(power, {}) for power in (top, half, ()))
            if root := square_root(poly.add(multiply(b, b), multiply(a, c), -4)):
                multiple = poly.add(poly.add(b, root), multiply(a, {half: 2}))
                if not is_constant(divisor := gcd(polynomial, multiple)):
                    return divisor
    return None


def square_root(square: Polynomial) -> Polynomial | None:
    if not square or square[top := leading(square)] < 0:
        return None
    first = {top[::2]: math.isqrt(square[top])}
    root = first.copy()
    for _ in range(len(square) + 1):
        rest = poly.add(square, multiply(root, root), -1)
        if not rest:
            return root
        step = quotient({(top := leading(rest)): rest[top]}, poly.scaled(first, 2))
        if step is None:
            return None
        poly.add_into(root, step)
    return None
