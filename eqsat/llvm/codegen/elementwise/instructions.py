"""Single instructions and intrinsics on `Value`s, and the layout of the float formats."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import NamedTuple

from eqsat.ir import DType
from eqsat.llvm.codegen.elementwise.builder import Operand, Value, llvm_type

Product = Callable[[Value, Value], Value]

SIGNED = {8: DType.INT8, 16: DType.INT16, 32: DType.INT32, 64: DType.INT64}
UNSIGNED = {8: DType.UINT8, 16: DType.UINT16, 32: DType.UINT32, 64: DType.UINT64}


class FloatFormat(NamedTuple):
    width: int
    fraction_bits: int
    bias: int

    @property
    def sign_bit(self) -> int:
        return 1 << (self.width - 1)

    @property
    def smallest_normal(self) -> float:
        return 2.0 ** (1 - self.bias)

    @property
    def epsilon(self) -> float:
        return 2.0**-self.fraction_bits

    @property
    def rounder(self) -> float:
        """Adding this rounds a float to an integer, and leaves the integer in the low bits."""
        return 1.5 * 2.0**self.fraction_bits

    def power_bits(self, exponent: int) -> int:
        """The bits of 2 ** exponent."""
        return (exponent + self.bias) << self.fraction_bits


FORMATS = {
    DType.FLOAT16: FloatFormat(16, 10, 15),
    DType.BFLOAT16: FloatFormat(16, 7, 127),
    DType.FLOAT32: FloatFormat(32, 23, 127),
    DType.FLOAT64: FloatFormat(64, 52, 1023),
}


def overload_suffix(x: Value) -> str:
    """How the name of an intrinsic spells the type of `x`."""
    scalar = f"{'f' if x.dtype.is_float else 'i'}{x.dtype.bits}"
    return scalar if x.lanes == 1 else f"v{x.lanes}{scalar}"


def intrinsic(name: str, x: Value, *others: Operand) -> Value:
    """Call an intrinsic whose operands and result all have one type."""
    arguments = [str(x), *(str(x.like(other)) for other in others)]
    ref = x.builder.call(x.type, f"llvm.{name}.{overload_suffix(x)}", arguments)
    return Value(x.builder, ref, x.dtype, x.lanes)


class _Fusable(Value):
    """The result of a multiplication that LLVM may fuse into its user."""

    __slots__ = ()


def relaxed(opcode: str, x: Value, y: Value) -> Value:
    """Float arithmetic that LLVM may fuse.

    It may not reassociate or take reciprocals, which is left to the rules, nor assume that no NaN
    or infinity occurs, which would make them poison.
    """
    result = x.binary(f"{opcode} contract nsz", y)
    return _Fusable(x.builder, result.ref, x.dtype, x.lanes) if opcode == "fmul" else result


def relaxed_difference(x: Value, y: Value) -> Value:
    """A product that is centred is rounded first, so that `x*s - max(x*s)` is zero at the top."""
    subtracts_product = isinstance(y, _Fusable) and not isinstance(x, _Fusable)
    return relaxed("fsub", x, y) if subtracts_product or y.constant is not None else x - y


def convert(opcode: str, x: Value, dtype: DType) -> Value:
    return x.derive(f"{opcode} {x} to {llvm_type(dtype, x.lanes)}", dtype)


def reinterpret(x: Value, dtype: DType) -> Value:
    """The same bits as another dtype of the same width."""
    if llvm_type(dtype, x.lanes) == x.type:
        return Value(x.builder, x.ref, dtype, x.lanes)
    return convert("bitcast", x, dtype)


def unsigned_bits(x: Value) -> Value:
    return reinterpret(x, UNSIGNED[x.dtype.bits])


def signed_bits(x: Value) -> Value:
    return reinterpret(x, SIGNED[x.dtype.bits])


def resize(x: Value, dtype: DType) -> Value:
    """An integer or a bool as another integer type, wrapping if it must."""
    if x.dtype == DType.BOOL:
        return convert("zext", x, dtype)
    if dtype.bits == x.dtype.bits:
        return reinterpret(x, dtype)
    if dtype.bits < x.dtype.bits:
        return convert("trunc", x, dtype)
    return convert("sext" if x.dtype.is_signed else "zext", x, dtype)


def to_float64(x: Value) -> Value:
    return x if x.dtype == DType.FLOAT64 else convert("fpext", x, DType.FLOAT64)


def from_float64(x: Value, dtype: DType) -> Value:
    return x if dtype == DType.FLOAT64 else convert("fptrunc", x, dtype)


def select(mask: Value, if_true: Operand, if_false: Operand) -> Value:
    """At least one of the two choices must be a Value, which gives the type."""
    typed = if_true if isinstance(if_true, Value) else if_false
    assert isinstance(typed, Value)
    return typed.derive(f"select {mask}, {typed.like(if_true)}, {typed.like(if_false)}")


def any_lane(mask: Value) -> Value:
    if mask.lanes == 1:
        return mask
    name = f"llvm.vector.reduce.or.v{mask.lanes}i1"
    return Value(mask.builder, mask.builder.call("i1", name, [str(mask)]), DType.BOOL, 1)


def is_nan(x: Value) -> Value:
    return x.ne(x)


def sign_is_set(x: Value) -> Value:
    return signed_bits(x) < 0


def fabs(x: Value) -> Value:
    return intrinsic("fabs", x)


def sqrt(x: Value) -> Value:
    return intrinsic("sqrt", x)


def copysign(magnitude: Value, sign: Value) -> Value:
    return intrinsic("copysign", magnitude, sign)


def flip_sign(x: Value, sign_bits: Value) -> Value:
    """Negate the lanes where the top bit of `sign_bits` is set. Its other bits must be clear."""
    return reinterpret(unsigned_bits(x) ^ sign_bits, x.dtype)


def times_sign(x: Value, sign: Value) -> Value:
    """Negate the lanes where `sign` is negative, which takes less work than `copysign`."""
    return flip_sign(x, unsigned_bits(sign) & FORMATS[x.dtype].sign_bit)


def at_most(x: Value, limit: Operand) -> Value:
    """The smaller, or `x` if either is NaN: one instruction on x86."""
    return select(x > limit, limit, x)


def at_least(x: Value, limit: Operand) -> Value:
    """The larger, or `x` if either is NaN."""
    return select(x < limit, limit, x)


def clamp(x: Value, low: float, high: float) -> Value:
    return at_most(at_least(x, low), high)


def mul_add(x: Value, factor: Operand, addend: Operand) -> Value:
    """x * factor + addend, with one rounding where the target has FMA and two elsewhere."""
    if x.builder.target.has_fma:
        return intrinsic("fma", x, factor, addend)
    return x * factor + addend


def repeated_product(x: Value, count: int, multiply: Product) -> Value:
    """x ** count, by squaring. The powers of one value share their squares."""
    if count == 0:
        return x.like(1)
    squares = [x]
    for _ in range(count.bit_length() - 1):
        squares.append(multiply(squares[-1], squares[-1]))
    return reduce(multiply, [square for bit, square in enumerate(squares) if count >> bit & 1])


def polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """Evaluate at `x`, given the coefficients from the lowest power up."""
    if len(coefficients) < _SHORTEST_SPLIT:
        return _horner(x, coefficients)
    # Two chains in x² halve the latency. The last step keeps Horner's accuracy.
    square = x * x
    odd, even = _horner(square, coefficients[1::2]), _horner(square, coefficients[2::2])
    return mul_add(mul_add(even, x, odd), x, coefficients[0])


_SHORTEST_SPLIT = 9


def _horner(x: Value, coefficients: Sequence[float]) -> Value:
    total = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = mul_add(total, x, coefficient)
    return total


def odd_polynomial(x: Value, square: Value, coefficients: Sequence[float]) -> Value:
    """x + x³ P(x²)"""
    return mul_add(x * square, polynomial(square, coefficients), x)
