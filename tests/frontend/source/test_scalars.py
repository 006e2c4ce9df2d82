"""Numbers and control flow. Each function is compared with itself as CPython runs it."""

import math

import numpy as np
from support.programs import function_from
from support.scripting import agrees_on

F32 = np.array([0.1, -2.5, 3.25, 7.0], np.float32)
U8 = np.array([200, 100, 3, 255], np.uint8)


@agrees_on((7, 2), (-7, 2), (7, -2), (7, 0), (2**62, 3))
def test_python_integers(a, b):
    return a // b, a % b, a / b, -a, ~a, a >> 1, a & b, a | b, a ^ b, abs(a), divmod(a, b)


@agrees_on((7.5, 2.0), (-7.5, 2.0), (1.0, 0.0), (3, 0.5))
def test_python_floats(a, b):
    return a // b, a % b, a / b, a**2, int(a), round(a), round(a / 3, 2), float(a > b)


@agrees_on((2, 10), (2, -2), (0, -1), (-3, 3))
def test_a_negative_power_of_an_int_is_a_float(a, b):
    return a**b, pow(a, 3, 7)


@agrees_on((2.675,), (0.125,), (-1234.5,), (1e300,))
def test_rounding_to_digits(x):
    return round(x, 2), round(x, -1), round(25, -1), round(2.5)


@agrees_on((True, False), (True, True))
def test_bools_count_as_ints(a, b):
    return a + b, a & b, a * 3, -a, a < b, not a, a and b, a or 5


@agrees_on((2**53 + 1, 2.0**53), (3, 3.0), (3, math.nan))
def test_ints_compare_exactly_with_floats(i, x):
    return i == x, i > x, x <= i


@agrees_on((F32, 0.1), (U8, 3))
def test_python_numbers_are_weak(a, k):
    return a[0] * k, a[1] + 1, a[0] / 3, k * 2, a[0] > k, np.float64(k) * a[0], float(a[0]) * a[1]


@agrees_on((F32,), (F32[:0],), (U8,), (np.array([True, True]),))
def test_a_total_takes_the_type_of_what_is_added(a):
    total = 0
    for i in range(len(a)):
        total += a[i]
    return total, total - 1, total / 3


@agrees_on((U8,), (U8[:0],), (F32,))
def test_a_start_that_the_elements_type_cannot_hold(a):
    best, least = -1, 1e300
    for value in a:
        if value > best:
            best = value
        least = min(least, value)
    return best, least, max(0, best)


@agrees_on((10,), (1,))
def test_an_int_that_becomes_a_float(n):
    steps = 0
    while n > 1:
        n = n / 3
        steps += 1
    return n, steps


@agrees_on((F32,), (F32[:0],))
def test_a_variable_that_may_be_none(a):
    best = None
    for i, value in enumerate(a):
        if best is None or value > a[best]:
            best = i
    return best


@agrees_on((3,), (0,))
def test_a_variable_that_may_be_unbound(n):
    for i in range(n):
        last = i * i
    return i, last


@agrees_on((2, 20, 3), (20, 2, -4), (0, 5, 0), (5, 5, 1))
def test_ranges(start, stop, step):
    total = 0
    for i in range(start, stop, step):
        total = total * 3 + i
    for i in reversed(range(start, stop, 2)):
        total = (total * 3 + i) % 1009
    return total, len(range(start, stop, step)), 8 in range(start, stop, step)


@agrees_on((30,), (4,))
def test_break_continue_and_else(n):
    found = 0
    for i in range(2, n):
        if i % 5 == 0:
            continue
        for j in range(2, i):
            if i % j == 0:
                break
        else:
            found += i
        if found > 60:
            break
    else:
        found = -found
    return found


@agrees_on((27,), (1,))
def test_while_with_early_return(n):
    steps = 0
    while True:
        if n == 1:
            return steps
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        if (steps := steps + 1) > 100:
            break
    return -1.5


@agrees_on((0.5,), (-1.0,), (np.float32(0.25),))
def test_math(x):
    return (
        (math.sqrt(x), math.exp(x), math.log(x, 2), math.sin(x), math.atan2(x, 2), math.pi * x),
        (math.floor(x * 9), math.ceil(x), math.hypot(x, 3), math.isnan(x), math.fabs(x)),
        (math.gcd(12, 18), math.comb(9, 4), math.isqrt(99), math.factorial(6), math.radians(x)),
        (np.sqrt(x), np.exp(x), np.maximum(x, 0), np.floor(x), np.deg2rad(x), np.clip(x, 0, 0.3)),
    )


@agrees_on((1.0, math.nan), (math.nan, 1.0), (1, 1.0), (np.uint8(3), 300))
def test_min_and_max_keep_the_first(a, b):
    return min(a, b), max(a, b), max(a, b, 2), min((b, a))


# Not in this module's own source, whose assertions pytest rewrites.
require_natural = function_from("def f(k):\n    assert k >= 0, f'{k} is negative'\n", "f")


class TooLarge(ValueError):
    pass


@agrees_on((F32, 9), (F32, -1), (F32, 0), (F32, 1), (F32, 2), (F32, 4), messages=True)
def test_exceptions_keep_their_messages(a, k):
    a[0] = 5
    require_natural(k)
    if k > len(a):
        raise TooLarge(f"{k} is past {a.shape}, and a[1] is {a[1]:.2f} {{}}")
    if k == 0:
        raise KeyError("no " + str(k))
    if k == 1:
        raise RuntimeError("bad %d, %s" % (k, a[2]))  # noqa: UP031
    if k == 2:
        raise NotImplementedError
    return k


@agrees_on((2**63 - 1, 2.0**63), (-(2**63), -(2.0**63)), (5, math.inf), (5, math.nan))
def test_the_largest_ints_compare_exactly_with_floats(n, x):
    return n == x, n < x, x <= n, x != n
