"""Payne and Hanek's reduction of any angle modulo π/2, in wide integers."""

from eqsat.llvm.codegen.elementwise import coefficients
from eqsat.llvm.codegen.elementwise.builder import Value
from eqsat.llvm.codegen.elementwise.instructions import (
    UNSIGNED,
    at_least,
    from_float64,
    select,
    sign_is_set,
    times_sign,
    to_float64,
    unsigned_bits,
)
from eqsat.llvm.codegen.elementwise.wide_integers import Wide

# Zeros before the binary point give the window room to start there for small angles.
_LEADING_ZERO_BYTES = 8
_TABLE = (bytes(_LEADING_ZERO_BYTES) + coefficients.TWO_OVER_PI)[::-1]
_WINDOW_BITS = 192


def reduce_huge_angle(x: Value) -> tuple[Value, Value]:
    """r and n with x = n π/2 + r and |r| <= π/4, for a scalar. Only n modulo 4 is right.

    Below 1 in magnitude the results are arbitrary, and r is NaN where x is not finite.
    """
    angle = to_float64(x)
    turns = _quarter_turns(unsigned_bits(angle))
    n = ((turns + 2**125) >> 126).low_bits(UNSIGNED[x.dtype.bits])
    fraction = (turns << 2).resize(192, signed=True)
    r = (fraction * round(coefficients.PI * 2**62)).to_float64(-191) + (angle - angle)
    return from_float64(times_sign(r, angle), x.dtype), select(sign_is_set(x), -n, n)


def _quarter_turns(bits: Value) -> Wide:
    """|x| * 2/π modulo 4, with 126 bits after the point, from the bits of a float64.

    The bits of 2/π before the window only add multiples of 4.
    """
    exponent = at_least(bits >> 52 & 0x7FF, 1023) - 1075
    skipped_bits = exponent + (8 * _LEADING_ZERO_BYTES - 2)
    mantissa = (bits & (2**52 - 1) | 2**52) << (skipped_bits & 7)
    offset = len(_TABLE) - _WINDOW_BITS // 8 - (skipped_bits >> 3)
    window = Wide.load("maths.two_over_pi", _TABLE, offset, _WINDOW_BITS)
    return (window * Wide.of(mantissa, _WINDOW_BITS) >> 64).resize(128)
