"""float16 and bfloat16, which registers hold as bits and operators compute in float32.

float32 has more than twice the digits of either, so rounding a sum, product, quotient or root
twice gives the same result as rounding it once.
"""

from eqsat.ir import DType
from eqsat.llvm.codegen.elementwise.builder import Value, rounded
from eqsat.llvm.codegen.elementwise.extended import exact_sum
from eqsat.llvm.codegen.elementwise.instructions import (
    at_least,
    at_most,
    convert,
    copysign,
    fabs,
    is_nan,
    reinterpret,
    resize,
    select,
    to_float64,
    unsigned_bits,
)

HALVES = (DType.FLOAT16, DType.BFLOAT16)
_EXPONENT_FIELD = 0x7F800000


def _half_type(x: Value) -> str:
    return x.type.replace("i16", "half")


def widen(x: Value) -> Value:
    """Either 16-bit float as a float32."""
    if x.constant is not None:
        return x.builder.constant(rounded(x.constant, x.dtype), DType.FLOAT32, x.lanes)
    if x.dtype == DType.BFLOAT16:
        return reinterpret(resize(unsigned_bits(x), DType.UINT32) << 16, DType.FLOAT32)
    if not x.builder.target.converts_float16:
        return _widen_in_software(resize(unsigned_bits(x), DType.UINT32))
    half = x.builder.assign(f"bitcast {x} to {_half_type(x)}")
    wide_type = x.type.replace("i16", "float")
    return x.derive(f"fpext {_half_type(x)} {half} to {wide_type}", DType.FLOAT32)


def _widen_in_software(bits: Value) -> Value:
    magnitude = bits & 0x7FFF
    moved = magnitude << 13
    normal = select(magnitude >= 0x7C00, moved | _EXPONENT_FIELD, moved + (112 << 23))
    subnormal = unsigned_bits(convert("uitofp", magnitude, DType.FLOAT32) * 2.0**-24)
    wide = select(magnitude < 0x400, subnormal, normal) | (bits & 0x8000) << 16
    return reinterpret(wide, DType.FLOAT32)


def narrow(x: Value, dtype: DType) -> Value:
    """A float32 rounded to the nearest 16-bit float."""
    if dtype == DType.BFLOAT16:
        bits = unsigned_bits(x)
        upper = bits >> 16
        narrowed = select(is_nan(x), upper | 0x40, (bits + 0x7FFF + (upper & 1)) >> 16)
    elif x.builder.target.converts_float16:
        half_type = x.type.replace("float", "half")
        half = x.builder.assign(f"fptrunc {x} to {half_type}")
        return x.derive(f"bitcast {half_type} {half} to {x.type.replace('float', 'i16')}", dtype)
    else:
        narrowed = _narrow_in_software(x)
    return reinterpret(resize(narrowed, DType.UINT16), dtype)


def _narrow_in_software(x: Value) -> Value:
    magnitude = at_most(fabs(x), 2.0**16)
    # Adding 2^13 times the leading power of two rounds away the bits that float16 lacks.
    binade = unsigned_bits(at_least(magnitude, 2.0**-14)) & _EXPONENT_FIELD
    rounder = binade + (13 << 23)
    units = unsigned_bits(magnitude + reinterpret(rounder, x.dtype)) - rounder
    bits = select(is_nan(x), 0x7E00, (binade >> 13) - (113 << 10) + units)
    return bits | unsigned_bits(x) >> 16 & 0x8000


def round_to_odd(x: Value) -> Value:
    """A float64 as a float32 whose last bit is set if inexact, so that it can round once more."""
    nearest = convert("fptrunc", x, DType.FLOAT32)
    back = to_float64(nearest)
    truncated = unsigned_bits(nearest) - resize(fabs(back) > fabs(x), DType.UINT32)
    return reinterpret(truncated | resize(back.ne(x), DType.UINT32), DType.FLOAT32)


def fma(x: Value, y: Value, z: Value) -> Value:
    """In float64 the product is exact, and the sum's error decides what would look like a tie."""
    product, addend = to_float64(widen(x)) * to_float64(widen(y)), to_float64(widen(z))
    total, error = exact_sum(product, addend)
    nudged = select(fabs(error) > 0, total + copysign(total * 2.0**-52, error), total)
    return narrow(round_to_odd(select((unsigned_bits(total) & 1).eq(0), nudged, total)), x.dtype)
