"""Payne and Hanek's reduction of any angle modulo π/2, in wide integers."""

from eqsat.ir import DType
from eqsat.llvm.elementwise import coefficients
from eqsat.llvm.elementwise.builder import Value
from eqsat.llvm.elementwise.control import Values, map_lanes, out_of_line
from eqsat.llvm.elementwise.instructions import (
    UNSIGNED,
    at_least,
    convert,
    from_float64,
    mul_add,
    select,
    signed_bits,
    times_sign,
    to_float64,
    unsigned_bits,
)

# Zeros before the binary point let the window start there for angles as small as 2^-10.
_LEADING_ZERO_BYTES = 8
_TABLE = bytes(_LEADING_ZERO_BYTES) + coefficients.TWO_OVER_PI
_WINDOW_BYTES = 24


def reduce_huge_angle(x: Value) -> Values:
    """r and n with x = n π/2 + r and |r| <= π/4. Only the two low bits of n are given.

    Lanes below 1 in magnitude get arbitrary results, and r is NaN where x is not finite.
    """
    dtypes = [x.dtype, UNSIGNED[x.dtype.bits]]
    return out_of_line(
        "reduce_angle", lambda x: map_lanes(_reduce_scalar, [x], dtypes), [x], dtypes
    )


def _reduce_scalar(x: Value) -> Values:
    builder = x.builder
    angle = to_float64(x)
    turns = _quarter_turns(unsigned_bits(angle))
    nearest = builder.assign(f"lshr i128 {builder.assign(f'add i128 {turns}, {1 << 125}')}, 126")
    n = x.derive(f"trunc i128 {nearest} to i{x.dtype.bits}", UNSIGNED[x.dtype.bits])
    r = _radians(x, builder.assign(f"shl i128 {turns}, 2")) + (angle - angle)
    return [from_float64(times_sign(r, angle), x.dtype), select(signed_bits(x) < 0, -n, n)]


def _quarter_turns(bits: Value) -> str:
    """|x| * 2/π modulo 4, as an i128 with 126 bits after the point.

    Earlier bits of 2/π than those in the window only add multiples of 4.
    """
    builder = bits.builder
    table = "".join(f"\\{byte:02x}" for byte in reversed(_TABLE))
    builder.module.define(
        "maths.two_over_pi",
        f'@maths.two_over_pi = private constant [{len(_TABLE)} x i8] c"{table}"',
    )
    exponent = at_least(bits >> 52 & 0x7FF, 1023) - 1075
    skipped_bits = exponent + (8 * _LEADING_ZERO_BYTES - 2)
    mantissa = (bits & (2**52 - 1) | 2**52) << (skipped_bits & 7)
    offset = len(_TABLE) - _WINDOW_BYTES - (skipped_bits >> 3)
    address = builder.assign(f"getelementptr i8, ptr @maths.two_over_pi, {offset}")
    window = builder.assign(f"load i192, ptr {address}, align 1")
    product = builder.assign(f"mul i192 {window}, {builder.assign(f'zext {mantissa} to i192')}")
    return builder.assign(f"trunc i192 {builder.assign(f'lshr i192 {product}, 64')} to i128")


def _radians(like: Value, fraction: str) -> Value:
    """fraction * 2^-128 * π/2 as a float64, for a signed i128."""
    builder = like.builder
    wide = builder.assign(f"sext i128 {fraction} to i192")
    scaled = builder.assign(f"mul i192 {wide}, {round(coefficients.PI * 2**62)}")
    # Pieces short enough to convert exactly, so that a cancellation between them is harmless.
    total = builder.constant(0, DType.FLOAT64)
    for shift, opcode in [(144, "ashr"), (96, "lshr"), (48, "lshr")]:
        moved = builder.assign(f"{opcode} i192 {scaled}, {shift}")
        piece = like.derive(f"trunc i192 {moved} to i64", DType.INT64)
        piece = piece if opcode == "ashr" else piece & (2**48 - 1)
        total = mul_add(convert("sitofp", piece, DType.FLOAT64), 2.0 ** (shift - 191), total)
    return total
