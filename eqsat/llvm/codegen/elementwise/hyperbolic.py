"""The hyperbolic functions and their inverses."""

import math
from collections.abc import Sequence

from eqsat.llvm.codegen.elementwise import coefficients
from eqsat.llvm.codegen.elementwise.builder import Value
from eqsat.llvm.codegen.elementwise.exponential import (
    LN2,
    nearest_integer,
    power_of_two,
    reduce_by_ln2,
)
from eqsat.llvm.codegen.elementwise.instructions import (
    FORMATS,
    at_most,
    clamp,
    fabs,
    mul_add,
    odd_polynomial,
    polynomial,
    reinterpret,
    select,
    sqrt,
    times_sign,
    unsigned_bits,
)
from eqsat.llvm.codegen.elementwise.logarithm import log1p_parts, unsigned_log1p


def _saturation(x: Value) -> float:
    """An argument from which tanh rounds to one."""
    return (FORMATS[x.dtype].fraction_bits + 4) * LN2 / 2


def _bounded_tanh(x: Value, terms: Sequence[float]) -> Value:
    """The addition formula on x = n ln(2) / 2 + r, whose first part has tanh (2^n-1) / (2^n+1).

    The curve is flat wherever n is large, so one part of ln 2 is enough.
    """
    n, field = nearest_integer(x, 2 / LN2, FORMATS[x.dtype].bias)
    r = mul_add(n, -LN2 / 2, x)
    reduced = odd_polynomial(r, r * r, terms)
    scale = power_of_two(field, x)
    below, above = scale - 1, scale + 1
    return mul_add(above, reduced, below) / mul_add(below, reduced, above)


def tanh(x: Value) -> Value:
    magnitude = at_most(fabs(x), _saturation(x))
    return times_sign(_bounded_tanh(magnitude, coefficients.TANH[x.dtype]), x)


def fast_tanh(x: Value) -> Value:
    limit = _saturation(x)
    return _bounded_tanh(clamp(x, -limit, limit), coefficients.TANH_FAST[x.dtype])


def _hyperbolic_sum(x: Value, *, odd: bool) -> Value:
    """sinh or cosh of |x|, by the addition formula on n ln 2 + r."""
    layout = FORMATS[x.dtype]
    r, field = reduce_by_ln2(at_most(fabs(x), (layout.bias + 2.4) * LN2), layout.bias - 2)
    square = r * r
    terms = coefficients.EXPM1[x.dtype]
    cosh_excess = square * polynomial(square, terms[::2])
    sinh_r = odd_polynomial(r, square, terms[1::2])
    # Quarters of 2^n and 2^-n, so that only the last doubling can overflow.
    rising = power_of_two(field, x)
    bounded = unsigned_bits(at_most(rising, 1 / layout.epsilon))
    falling = reinterpret(2 * layout.power_bits(-2) - bounded, x.dtype)
    own, other = rising + falling, rising - falling
    if odd:
        own, other = other, own
    half = own + mul_add(other, sinh_r, own * cosh_excess)
    return half + half


def sinh(x: Value) -> Value:
    tiny = fabs(x) < FORMATS[x.dtype].epsilon
    return select(tiny, x, times_sign(_hyperbolic_sum(x, odd=True), x))


def cosh(x: Value) -> Value:
    return _hyperbolic_sum(x, odd=False)


def _log1p_or_log_of_double(x: Value, argument: Value) -> Value:
    """log1p(argument), or log(2x) where x is so large that they agree and x² might overflow."""
    large = x > 4 / FORMATS[x.dtype].epsilon
    k, rest = log1p_parts(select(large, x, argument))
    return mul_add(select(large, k + 1, k), LN2, rest)


def arcsinh(x: Value) -> Value:
    a = fabs(x)
    argument = mul_add(a, a / (1 + sqrt(mul_add(a, a, 1))), a)
    return times_sign(_log1p_or_log_of_double(a, argument), x)


def arccosh(x: Value) -> Value:
    excess = select(x < 1, math.nan, x - 1)
    return _log1p_or_log_of_double(x, excess + sqrt(mul_add(excess, excess, excess + excess)))


def arctanh(x: Value) -> Value:
    a = fabs(x)
    doubled = a + a
    argument = select(a > 1, math.nan, mul_add(doubled, a / (1 - a), doubled))
    return times_sign(0.5 * unsigned_log1p(argument), x)
