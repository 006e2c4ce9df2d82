"""exp and its relatives, from exp(x) = 2^n exp(r) with |r| <= ln(2) / 2."""

import math

from eqsat.llvm.codegen.elementwise import coefficients
from eqsat.llvm.codegen.elementwise.builder import Value
from eqsat.llvm.codegen.elementwise.extended import ordered_sum, split_constant
from eqsat.llvm.codegen.elementwise.instructions import (
    FORMATS,
    clamp,
    fabs,
    mul_add,
    polynomial,
    reinterpret,
    select,
    unsigned_bits,
)

LN2 = math.log(2)


def ln2_parts(x: Value) -> tuple[float, ...]:
    """ln 2 in two parts, the first of which can be multiplied exactly by any exponent."""
    return split_constant(coefficients.LN2, x.dtype, spare_bits=12)


def nearest_integer(x: Value, factor: float, offset: int = 0) -> tuple[Value, Value]:
    """n = round(x * factor) as a float, and an integer whose low bits are n + offset."""
    rounder = FORMATS[x.dtype].rounder + offset
    shifted = x + rounder if factor == 1 else mul_add(x, factor, rounder)
    return shifted - rounder, unsigned_bits(shifted)


def reduce_by_ln2(x: Value, offset: int) -> tuple[Value, Value]:
    """r = x - n ln 2, and an integer whose low bits are n + offset."""
    n, field = nearest_integer(x, 1 / LN2, offset)
    high, low = ln2_parts(x)
    return mul_add(n, -low, mul_add(n, -high, x)), field


def power_of_two(field: Value, like: Value) -> Value:
    """The float whose exponent field is the low bits of `field`."""
    return reinterpret(field << FORMATS[like.dtype].fraction_bits, like.dtype)


def scale_in_two_steps(x: Value, field: Value) -> Value:
    """x * 2^n, given n + 2 * bias. Two factors reach both subnormals and infinity.

    At the lowest n both factors are zero, so exp(-inf) never meets the slow hardware path for
    underflow.
    """
    first = power_of_two(field >> 1, x)
    second = unsigned_bits(power_of_two(field, x)) - unsigned_bits(first)
    return x * first * reinterpret(second, x.dtype)


def widest_argument(x: Value) -> float:
    """The largest argument of exp whose n suits `scale_in_two_steps`."""
    return 2 * FORMATS[x.dtype].bias * LN2


def exp(x: Value) -> Value:
    limit = widest_argument(x)
    r, field = reduce_by_ln2(clamp(x, -limit, limit), 2 * FORMATS[x.dtype].bias)
    return scale_in_two_steps(polynomial(r, (1, *coefficients.EXP[x.dtype])), field)


def fast_exp(x: Value) -> Value:
    """Results below three times the smallest normal number may be zero."""
    bias = FORMATS[x.dtype].bias
    # One factor of 2^(n - 1) covers the range, from zero at one end to infinity at the other.
    r, field = reduce_by_ln2(clamp(x, (1 - bias) * LN2, (bias + 2) * LN2), bias - 1)
    doubled = [2 * term for term in (1, *coefficients.EXP_FAST[x.dtype])]
    return polynomial(r, doubled) * power_of_two(field, x)


def exp2(x: Value) -> Value:
    limit = 2 * FORMATS[x.dtype].bias
    x = clamp(x, -limit, limit)
    n, field = nearest_integer(x, 1, limit)
    return scale_in_two_steps(polynomial(x - n, (1, *coefficients.EXP2[x.dtype])), field)


def exp_of_sum(high: Value, low: Value, excess: Value | None = None) -> Value:
    """exp(high + low) * (1 + excess), with little more error than one rounding."""
    limit = widest_argument(high)
    low = select(fabs(high) < limit, low, 0)
    high = clamp(high, -limit, limit)
    n, field = nearest_integer(high, 1 / LN2, 2 * FORMATS[high.dtype].bias)
    ln2_high, ln2_low = ln2_parts(high)
    r, r_low = ordered_sum(mul_add(n, -ln2_high, high), mul_add(n, -ln2_low, low))
    leading, error = ordered_sum(r.like(1), r)
    curve = polynomial(r, coefficients.EXPM1[r.dtype])
    rest = mul_add(r * r, curve, mul_add(r_low, leading, error))
    if excess is not None:
        rest = mul_add(leading + rest, excess, rest)
    return scale_in_two_steps(leading + rest, field)


def expm1(x: Value) -> Value:
    layout = FORMATS[x.dtype]
    bounded = clamp(x, -(layout.fraction_bits + 4) * LN2, (layout.bias + 1.4) * LN2)
    r, field = reduce_by_ln2(bounded, layout.bias - 1)
    reduced = mul_add(r * r, polynomial(r, coefficients.EXPM1[x.dtype]), r)
    half_scale = power_of_two(field, x)  # 2^n itself can overflow where the result does not.
    half = mul_add(half_scale, reduced, half_scale - 0.5)
    return select(fabs(x) < layout.epsilon / 4, x, half + half)


def sigmoid(x: Value) -> Value:
    decay = exp(-fabs(x))
    return select(x < 0, decay, 1) / (1 + decay)


def fast_sigmoid(x: Value) -> Value:
    """Results below the smallest normal number are zero."""
    layout = FORMATS[x.dtype]
    growth = fast_exp(-x)
    return 1 / (1 + select(growth > 1 / layout.smallest_normal, math.inf, growth))
