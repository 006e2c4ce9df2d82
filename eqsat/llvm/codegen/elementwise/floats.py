"""The operators on floats whose results are exact, or rounded only once."""

import math

import numpy as np

from eqsat.ir import DType
from eqsat.llvm.codegen.elementwise.builder import Value
from eqsat.llvm.codegen.elementwise.c_library import call_c_library
from eqsat.llvm.codegen.elementwise.control import rarely
from eqsat.llvm.codegen.elementwise.exponential import power_of_two
from eqsat.llvm.codegen.elementwise.extended import halves
from eqsat.llvm.codegen.elementwise.half_precision import HALVES, widen
from eqsat.llvm.codegen.elementwise.instructions import (
    FORMATS,
    at_least,
    at_most,
    clamp,
    convert,
    copysign,
    fabs,
    from_float64,
    intrinsic,
    is_nan,
    mul_add,
    reinterpret,
    select,
    to_float64,
    unsigned_bits,
)


def _is_number_constant(x: Value) -> bool:
    return x.constant is not None and not math.isnan(x.constant)


def _extreme(x: Value, y: Value, *, largest: bool) -> Value:
    """The larger or the smaller, and NaN if either is."""
    if x.builder.target.is_aarch64:
        return intrinsic("maximum" if largest else "minimum", x, y)
    if _is_number_constant(x):
        x, y = y, x
    chosen = at_least(x, y) if largest else at_most(x, y)
    if _is_number_constant(y):
        return chosen
    # All ones is a NaN, and an OR is cheaper than a blend. A reduction's total comes as x, which
    # keeps the comparison out of its chain of dependences.
    bits = unsigned_bits(chosen)
    return reinterpret(bits | convert("sext", is_nan(y), bits.dtype), x.dtype)


def minimum(x: Value, y: Value) -> Value:
    return _extreme(x, y, largest=False)


def maximum(x: Value, y: Value) -> Value:
    return _extreme(x, y, largest=True)


def fmin(x: Value, y: Value) -> Value:
    return select(is_nan(x), y, at_most(x, y))


def fmax(x: Value, y: Value) -> Value:
    return select(is_nan(x), y, at_least(x, y))


def sign(x: Value) -> Value:
    return select(x > 0, 1, select(x < 0, -1, fabs(x)))


def frac(x: Value) -> Value:
    return copysign(select(fabs(x).eq(math.inf), 0, x - intrinsic("trunc", x)), x)


def fmod(x: Value, y: Value) -> Value:
    """The exact remainder with the sign of x. Only huge quotients need the C library."""
    a, b = fabs(x), fabs(y)
    layout = FORMATS[x.dtype]
    # Rounding can make this one too many, never too few.
    quotient = intrinsic("trunc", a / b)
    if x.builder.target.has_fma:
        rest = mul_add(-quotient, b, a)
        hard = (quotient > 1 / layout.epsilon) | b.eq(math.inf)
    else:
        high, low = halves(b)
        rest = (a - quotient * high) - quotient * low
        hard = (quotient > 2.0 ** (layout.fraction_bits // 2 - 1)) | (a + b > 2.0**layout.bias)
    usual = copysign(select(rest < 0, rest + b, rest), x)
    return rarely(hard, [usual], lambda: [call_c_library("fmod", x, y)])[0]


def _signs_differ(remainder: Value, y: Value) -> Value:
    return remainder.ne(0) & ((remainder < 0) ^ (y < 0))


def mod(x: Value, y: Value) -> Value:
    remainder = fmod(x, y)
    return copysign(select(_signs_differ(remainder, y), remainder + y, remainder), y)


def floordiv(x: Value, y: Value) -> Value:
    """The quotient that goes with `mod`, rounded in the same steps as NumPy's."""
    remainder = fmod(x, y)
    quotient = (x - remainder) / y
    quotient = select(_signs_differ(remainder, y), quotient - 1, quotient)
    floor = intrinsic("floor", quotient)
    nearest = select(quotient - floor > 0.5, floor + 1, floor)
    plain = x / y
    return select(y.eq(0), plain, copysign(nearest, plain))


def nextafter(x: Value, y: Value) -> Value:
    """For any float dtype, the 16-bit ones included."""
    start, goal = (widen(x), widen(y)) if x.dtype in HALVES else (x, y)
    bits = unsigned_bits(x)
    outwards = (goal > start) ^ (start < 0)
    smallest = unsigned_bits(y) & FORMATS[x.dtype].sign_bit | 1
    moved = select(start.eq(0), smallest, select(outwards, bits + 1, bits - 1))
    # At opposite zeros C takes y. For float16, NumPy 2.4 keeps x and 2.5 does not, so we ask it.
    keeps_x = x.dtype == DType.FLOAT16 and not np.signbit(
        np.nextafter(np.float16(0.0), np.float16(-0.0))
    )
    settled = select(start.eq(goal), x if keeps_x else y, reinterpret(moved, x.dtype))
    return select(is_nan(start), x, select(is_nan(goal), y, settled))


def ldexp(x: Value, n: Value) -> Value:
    """x * 2^n with one rounding, for an int64 n."""
    wide = to_float64(x)
    bias = FORMATS[DType.FLOAT64].bias
    if x.dtype != DType.FLOAT64:
        return from_float64(wide * power_of_two(clamp(n, -400, 400) + bias, wide), x.dtype)
    # Three factors span every result. The last takes as much of n as it can, so that an earlier
    # one can only round on the way to zero.
    last = clamp(n, 1 - bias, bias)
    middle = clamp(n - last, 1 - bias, bias)
    first = clamp(n - last - middle, 1 - bias, bias)
    for exponent in (first, middle, last):
        wide = wide * power_of_two(exponent + bias, wide)
    return wide
