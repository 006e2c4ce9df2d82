"""Integers of fixed width, as NumPy computes them: they wrap, and no operand makes them trap."""

from collections.abc import Callable
from functools import reduce
from operator import or_

from eqsat.ir import DType
from eqsat.llvm.codegen.elementwise.builder import Value
from eqsat.llvm.codegen.elementwise.control import Values, rarely, repeat
from eqsat.llvm.codegen.elementwise.failures import Failure, Result
from eqsat.llvm.codegen.elementwise.instructions import (
    FORMATS,
    convert,
    intrinsic,
    reinterpret,
    repeated_product,
    resize,
    select,
    unsigned_bits,
)

# Multiplies two integers, and gives a mask of the lanes that overflowed if it checks for that.
Multiply = Callable[[Value, Value], tuple[Value, Value]]


def minimum(x: Value, y: Value) -> Value:
    return intrinsic("smin" if x.dtype.is_signed else "umin", x, y)


def maximum(x: Value, y: Value) -> Value:
    return intrinsic("smax" if x.dtype.is_signed else "umax", x, y)


def absolute(x: Value) -> Value:
    return maximum(x, -x) if x.dtype.is_signed else x


def sign(x: Value) -> Value:
    capped = minimum(x, x.like(1))
    return maximum(capped, x.like(-1)) if x.dtype.is_signed else capped


def _in_shift_range(count: Value) -> Value:
    """Negative counts are over-long, as in NumPy."""
    return unsigned_bits(count) < count.dtype.bits


def shift_left(x: Value, count: Value) -> Value:
    if count.constant is not None and 0 <= count.constant < x.dtype.bits:
        return x << count
    return select(_in_shift_range(count), x << count, 0)


def shift_right(x: Value, count: Value) -> Value:
    if count.constant is not None and 0 <= count.constant < x.dtype.bits:
        return x >> count
    if x.dtype.is_signed:
        return x >> select(_in_shift_range(count), count, x.dtype.bits - 1)
    return select(_in_shift_range(count), x >> count, 0)


def trunc_div(x: Value, y: Value) -> Value:
    """The quotient rounded towards zero. It is 0 if y is 0, and INT_MIN for INT_MIN / -1."""
    opcode = "sdiv" if x.dtype.is_signed else "udiv"
    if y.constant is not None:
        return x * y if y.constant in (0, -1) else x.binary(opcode, y)
    # For 0 and -1, which can trap, the quotient is x * y.
    awkward = unsigned_bits(y + 1) < 2 if x.dtype.is_signed else y.eq(0)
    divisor = select(awkward, 1, y)
    if x.lanes == 1:
        quotient = x.binary(opcode, divisor)
    elif x.dtype.bits < 64:
        quotient = _divide_as_floats(x, divisor)
    else:
        usual, too_large = _divide_small(x, divisor)
        (quotient,) = rarely(too_large, [usual], lambda: [x.binary(opcode, divisor)])
    return select(awkward, -x & y, quotient)


def _divide_as_floats(x: Value, y: Value) -> Value:
    """No vector unit divides integers. With this many spare bits, rounding never reaches one."""
    dtype = DType.FLOAT64 if x.dtype.bits == 32 else DType.FLOAT32
    opcode = "sitofp" if x.dtype.is_signed else "uitofp"
    quotient = convert(opcode, x, dtype) / convert(opcode, y, dtype)
    if x.dtype == DType.UINT32:
        return convert("fptoui", quotient, x.dtype)
    return resize(convert("fptosi", quotient, DType.INT32), x.dtype)


def _divide_small(x: Value, y: Value) -> tuple[Value, Value]:
    """The same for 64 bits, and a mask of the lanes whose operands are too large for that.

    They become floats by way of the low bits of a constant, since AVX2 cannot convert them.
    """
    origin = x.builder.constant(FORMATS[DType.FLOAT64].rounder, DType.FLOAT64, x.lanes)
    bits = reinterpret(origin, x.dtype)
    a, b = (reinterpret(each + bits, origin.dtype) - origin for each in (x, y))
    quotient = reinterpret(intrinsic("trunc", a / b) + origin, x.dtype) - bits
    spread = (x + 2**50) | (y + 2**50) if x.dtype.is_signed else x | y
    return quotient, (spread & -(2**51)).ne(0)


def _unless_zero(divisor: Value, remainder: Value) -> Value:
    return remainder if divisor.constant else select(divisor.eq(0), 0, remainder)


def trunc_mod(x: Value, y: Value) -> Value:
    return _unless_zero(y, x - trunc_div(x, y) * y)


def _is_power_of_two(y: Value) -> bool:
    return y.constant is not None and y.constant > 0 and int(y.constant).bit_count() == 1


def floordiv(x: Value, y: Value) -> Value:
    if _is_power_of_two(y):
        return x >> int(y.constant or 0).bit_length() - 1
    if not x.dtype.is_signed:
        return trunc_div(x, y)
    if y.constant is not None and y.constant > 0:
        # For negative x, x // y == ~(~x // y), and ~x is not negative.
        negative = x >> x.dtype.bits - 1
        return (x ^ negative).binary("udiv", y) ^ negative
    quotient = trunc_div(x, y)
    remainder = _unless_zero(y, x - quotient * y)
    return quotient - resize(remainder.ne(0) & ((remainder ^ y) < 0), x.dtype)


def mod(x: Value, y: Value) -> Value:
    if _is_power_of_two(y):
        return x & int(y.constant or 0) - 1
    return _unless_zero(y, x - floordiv(x, y) * y)


def as_unsigned(function: Callable[[Value, Value], Value], x: Value, y: Value) -> Value:
    """Apply a division to operands known not to be negative, which needs no sign fix-ups."""
    divisor = unsigned_bits(y)
    if y.constant is not None:
        divisor = divisor.like(y.constant % 2**y.dtype.bits)
    return reinterpret(function(unsigned_bits(x), divisor), x.dtype)


def unsigned_gcd(x: Value, y: Value) -> Value:
    """Unsigned, so that the magnitude of INT_MIN fits."""

    def step(a: Value, b: Value) -> tuple[Values, Value]:
        remainder = trunc_mod(a, b)
        return [select(b.eq(0), a, b), remainder], remainder.ne(0)

    return repeat([unsigned_bits(absolute(x)), unsigned_bits(absolute(y))], step)[0]


def gcd(x: Value, y: Value) -> Value:
    return reinterpret(unsigned_gcd(x, y), x.dtype)


def lcm_factors(x: Value, y: Value) -> tuple[Value, Value]:
    """Two unsigned integers whose product is the least common multiple."""
    return trunc_div(unsigned_bits(absolute(x)), unsigned_gcd(x, y)), unsigned_bits(absolute(y))


def lcm(x: Value, y: Value) -> Value:
    first, second = lcm_factors(x, y)
    return reinterpret(first * second, x.dtype)


def _wrapping_multiply(x: Value, y: Value) -> tuple[Value, Value]:
    return x * y, x.builder.constant(False, DType.BOOL, x.lanes)


def power_by_squaring(x: Value, y: Value, multiply: Multiply) -> tuple[Value, Value]:
    """x ** y, and a mask of the lanes in which a product that it needed overflowed."""
    overflow = x.builder.constant(False, DType.BOOL, x.lanes)
    if y.constant is not None and y.constant > 0:
        masks = [overflow]

        def multiply_and_record(first: Value, second: Value) -> Value:
            product, overflowed = multiply(first, second)
            masks.append(overflowed)
            return product

        return repeated_product(x, int(y.constant), multiply_and_record), reduce(or_, masks)

    def step(result: Value, overflow: Value, base: Value, bits: Value) -> tuple[Values, Value]:
        result, overflowed = multiply(result, select((bits & 1).ne(0), base, 1))
        square, square_overflowed = multiply(base, base)
        remaining = bits >> 1
        more = remaining.ne(0)
        return [result, overflow | overflowed | square_overflowed & more, square, remaining], more

    result, overflow, *_ = repeat([x.like(1), overflow, x, unsigned_bits(y)], step)
    return result, overflow


def if_negative(failure: Failure, x: Value) -> tuple[tuple[Failure, Value], ...]:
    """`failure` where x < 0, or nothing if x cannot be negative."""
    if not x.dtype.is_signed or (x.constant is not None and x.constant >= 0):
        return ()
    return ((failure, x < 0),)


def power(x: Value, y: Value) -> Result:
    value, _ = power_by_squaring(x, y, _wrapping_multiply)
    return Result(value, if_negative(Failure.NEGATIVE_POWER, y))
