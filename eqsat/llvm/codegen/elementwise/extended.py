"""Arithmetic beyond the working precision, on numbers held as a sum of a high and a low part."""

import math
from fractions import Fraction
from functools import cache

from eqsat.ir import DType
from eqsat.llvm.codegen.elementwise.builder import Value, rounded
from eqsat.llvm.codegen.elementwise.instructions import FORMATS, mul_add, reinterpret, unsigned_bits


@cache
def split_constant(
    constant: Fraction, dtype: DType, parts: int = 2, spare_bits: int = 0
) -> tuple[float, ...]:
    """Floats whose sum is nearly `constant`, largest first.

    All but the last end in `spare_bits` zeros, so that multiplying them by an integer of that
    many bits is exact.
    """
    if parts == 1:
        return (rounded(float(constant), dtype),)
    kept_bits = FORMATS[dtype].fraction_bits + 1 - spare_bits
    unit = Fraction(2) ** (math.frexp(constant)[1] - kept_bits)
    first = round(constant / unit) * unit
    return (float(first), *split_constant(constant - first, dtype, parts - 1, spare_bits))


def halves(x: Value) -> tuple[Value, Value]:
    """The upper and the lower half of the significant bits."""
    dropped = FORMATS[x.dtype].fraction_bits // 2 + 1
    high = reinterpret(unsigned_bits(x) & -(1 << dropped), x.dtype)
    return high, x - high


def ordered_sum(larger: Value, smaller: Value) -> tuple[Value, Value]:
    """The sum and its rounding error, given which operand is the larger in magnitude."""
    total = larger + smaller
    return total, (larger - total) + smaller


def exact_sum(x: Value, y: Value) -> tuple[Value, Value]:
    """The sum and its rounding error."""
    total = x + y
    absorbed = total - x
    return total, (x - (total - absorbed)) + (y - absorbed)


def product_error(x: Value, y: Value, product: Value) -> Value:
    """x * y - product without the rounding of x * y, for a `product` that is close to it."""
    if x.builder.target.has_fma:
        return mul_add(x, y, -product)
    (x_high, x_low), (y_high, y_low) = halves(x), halves(y)
    return (x_high * y_high - product) + x_high * y_low + x_low * y_high + x_low * y_low


def exact_product(x: Value, y: Value) -> tuple[Value, Value]:
    product = x * y
    return product, product_error(x, y, product)
