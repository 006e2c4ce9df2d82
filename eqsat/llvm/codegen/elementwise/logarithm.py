"""Logarithms, from x = 2^k (1 + f) with 1 + f between √½ and √2.

With s = f / (2 + f), log(1 + f) = 2 arctanh(s), which needs only a short polynomial.
"""

import math
from collections.abc import Sequence
from fractions import Fraction

from eqsat.llvm.codegen.elementwise import coefficients
from eqsat.llvm.codegen.elementwise.builder import Value
from eqsat.llvm.codegen.elementwise.control import rarely
from eqsat.llvm.codegen.elementwise.exponential import LN2, ln2_parts
from eqsat.llvm.codegen.elementwise.extended import (
    exact_product,
    ordered_sum,
    product_error,
    split_constant,
)
from eqsat.llvm.codegen.elementwise.instructions import (
    FORMATS,
    clamp,
    copysign,
    mul_add,
    polynomial,
    reinterpret,
    select,
    signed_bits,
    unsigned_bits,
)


def is_not_positive_normal(x: Value) -> Value:
    # One signed comparison: the addition moves exactly the positive normals to the bottom.
    layout = FORMATS[x.dtype]
    moved = signed_bits(x) + (layout.sign_bit - (1 << layout.fraction_bits))
    return moved > (2 * layout.bias << layout.fraction_bits) - layout.sign_bit - 1


def decompose(x: Value) -> tuple[Value, Value]:
    """k and 1 + f. Where the logarithm is infinite or NaN, so is k, and f is still finite."""
    layout = FORMATS[x.dtype]
    # The exponent field becomes a float by being placed in the low bits of 2^fraction_bits.
    origin = x.like(2.0**layout.fraction_bits + layout.bias)

    def normalise() -> list[Value]:
        small = x < layout.smallest_normal
        moved = select(small, origin + layout.fraction_bits, origin)
        moved = select(x > 0, moved, select(x.eq(0), x.like(math.inf), math.nan))
        moved = select(x.eq(math.inf), -math.inf, moved)
        return [select(small, x * 2.0**layout.fraction_bits, x), moved]

    normal, origin = rarely(is_not_positive_normal(x), [x, origin], normalise)
    fraction_mask = (1 << layout.fraction_bits) - 1
    root_half = layout.power_bits(-1) + int((math.sqrt(2) - 1) * 2**layout.fraction_bits)
    carried = unsigned_bits(normal) + (layout.power_bits(0) - root_half)
    field = carried >> layout.fraction_bits | layout.power_bits(layout.fraction_bits)
    mantissa = (carried & fraction_mask) + root_half
    return reinterpret(field, x.dtype) - origin, reinterpret(mantissa, x.dtype)


def log_near_one(f: Value, terms: Sequence[float] = ()) -> Value:
    """log(1 + f), written as f minus a correction so that the error of s hardly counts."""
    s = f / (f + 2)
    square = s * s
    curve = polynomial(square, terms or coefficients.LOG[f.dtype])
    return mul_add(s, mul_add(square, curve, -f), f)


def log(x: Value) -> Value:
    k, mantissa = decompose(x)
    return mul_add(k, LN2, log_near_one(mantissa - 1))


def log2(x: Value) -> Value:
    k, mantissa = decompose(x)
    return mul_add(log_near_one(mantissa - 1), 1 / LN2, k)


def log10(x: Value) -> Value:
    """Exact at the powers of ten."""
    k, mantissa = decompose(x)
    ratio = coefficients.LN2 / coefficients.LN10
    high, low = split_constant(ratio, x.dtype, spare_bits=12)
    # The bound stops an infinite k from giving inf - inf.
    bounded = clamp(k, -4096, 4096)
    rest = mul_add(log_near_one(mantissa - 1), float(1 / coefficients.LN10), bounded * low)
    return mul_add(k, high, rest)


def log1p_parts(x: Value) -> tuple[Value, Value]:
    """k and the rest, with log(1 + x) = k ln 2 + rest."""
    layout = FORMATS[x.dtype]
    total = x + 1
    k, mantissa = decompose(total)
    scale = unsigned_bits(mantissa) - unsigned_bits(total) + layout.power_bits(0)
    lost = (x - (total - 1)) * reinterpret(scale, x.dtype)
    # What the sum lost stops mattering long before 2^-k leaves the range of floats.
    f = (mantissa - 1) + select(total < layout.epsilon**-2, lost, 0)
    return k, log_near_one(f)


def unsigned_log1p(x: Value) -> Value:
    """log(1 + x), but for the sign of a zero."""
    k, rest = log1p_parts(x)
    return mul_add(k, LN2, rest)


def log1p(x: Value) -> Value:
    return copysign(unsigned_log1p(x), x)


def extended_log(x: Value) -> tuple[Value, Value]:
    """The logarithm of a float64 as a high and a low part, good to about 64 bits."""
    k, mantissa = decompose(x)
    f = mantissa - 1
    divisor, divisor_low = ordered_sum(f.like(2), f)
    inverse = 1 / divisor
    s = f * inverse
    s_low = -mul_add(s, divisor_low, product_error(s, divisor, f)) * inverse
    square, square_low = exact_product(s, s)
    cube, cube_low = exact_product(square, s)
    two_thirds, two_thirds_low = split_constant(Fraction(2, 3), x.dtype)
    cubic, low = exact_product(cube, x.like(two_thirds))
    low = mul_add(mul_add(square_low, s, cube_low), two_thirds, mul_add(cube, two_thirds_low, low))
    # The slope of 2 arctanh(s) carries the low part of s.
    low = mul_add(s_low, polynomial(square, (2, 2, 2)), low)
    ln2_high, ln2_low = ln2_parts(x)
    series, series_error = ordered_sum(s + s, cubic)
    high, high_error = ordered_sum(k * ln2_high, series)
    low = mul_add(k, ln2_low, low + series_error + high_error)
    tail = polynomial(square, coefficients.LOG_TAIL[x.dtype])
    return ordered_sum(high, mul_add(cube * square, tail, low))
