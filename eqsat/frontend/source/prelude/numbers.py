"""The methods of numbers, and the parts of `math` that are not operators of the IR."""

import math
from typing import Any

import numpy as np

from eqsat.frontend.source.table import Method, fail_like, refuse, replaces


@replaces(math.fsum)
def exact_sum(source: Any) -> Any:
    """Keep the sum as floats that do not overlap, so that nothing is rounded until the end."""
    parts: list[float] = []
    for item in source:
        carried, kept = float(item), 0
        for k in range(len(parts)):
            small, large = carried, parts[k]
            if abs(small) > abs(large):
                small, large = large, small
            carried = large + small
            if math.isinf(carried) and math.isfinite(large):
                fail_like(OverflowError, math.fsum, (small, large))
            if math.isinf(small) and small == -large:
                fail_like(ValueError, math.fsum, (small, large))
            if math.isfinite(carried) and carried - large != small:
                parts[kept] = small - (carried - large)
                kept += 1
        parts[kept:] = [carried]
    return sum(parts, 0.0)


@replaces(divmod)
def quotient_and_remainder(left: Any, right: Any) -> Any:
    return left // right, left % right


def modular_power(base: Any, exponent: Any, modulus: Any) -> Any:
    if exponent < 0:
        refuse("pow with a modulus does not support a negative exponent")
    if modulus == 0:
        fail_like(ValueError, pow, base, exponent, modulus)
    result, base = 1 % modulus, base % modulus
    while exponent:
        if exponent & 1:
            result = result * base % modulus
        base, exponent = base * base % modulus, exponent >> 1
    return result


def round_integer(value: Any, digits: Any) -> Any:
    unit = 10 ** max(-digits, 0)
    quotient, rest = divmod(value, unit)
    return (quotient + (2 * rest + quotient % 2 > unit)) * unit


@replaces(Method(int, "bit_length"))
def bit_length(value: Any) -> Any:
    rest, count = abs(value), 0
    while rest:
        rest, count = rest >> 1, count + 1
    return count


@replaces(Method(int, "bit_count"))
def bit_count(value: Any) -> Any:
    rest, count = abs(value), 0
    while rest:
        rest, count = rest & (rest - 1), count + 1
    return count


@replaces(Method(float, "is_integer"))
def is_integer(value: Any) -> Any:
    return bool(value % 1 == 0)


@replaces(math.factorial)
def factorial(count: Any) -> Any:
    if count < 0:
        fail_like(ValueError, math.factorial, count)
    return math.prod(range(2, count + 1))


@replaces(math.comb)
def combinations(count: Any, chosen: Any) -> Any:
    if count < 0 or chosen < 0:
        fail_like(ValueError, math.comb, count, chosen)
    result = int(chosen <= count)
    for k in range(1, min(chosen, count - chosen) + 1):
        shared = math.gcd(result, k)
        result = result // shared * (int(count - k + 1) // (k // shared))
    return result


def gaps(p: Any, q: Any) -> Any:
    if len(p) != len(q):
        raise ValueError("both points must have the same number of dimensions")
    return [float(p[k]) - float(q[k]) for k in range(len(p))]


@replaces(math.isqrt)
def integer_root(value: Any) -> Any:
    if value < 0:
        fail_like(ValueError, math.isqrt, value)
    root = int(math.sqrt(value))
    return root - 1 if root * root > value else root


@replaces(math.isclose)
def is_close(a: Any, b: Any, *, rel_tol: Any = 1e-09, abs_tol: Any = 0.0) -> Any:
    if rel_tol < 0 or abs_tol < 0:
        raise ValueError("tolerances must be non-negative")
    a, b = float(a), float(b)
    if math.isinf(a) or math.isinf(b):
        return a == b
    return abs(a - b) <= max(rel_tol * max(abs(a), abs(b)), abs_tol)


@replaces(math.modf)
def split_fraction(value: Any) -> Any:
    fraction, whole = np.modf(np.float64(value))
    return float(fraction), float(whole)


@replaces(math.degrees)
def degrees(angle: Any) -> Any:
    return float(angle) * (180 / math.pi)


@replaces(math.radians)
def radians(angle: Any) -> Any:
    return float(angle) * (math.pi / 180)
