"""Python's integers in 64 bits: where a result would not fit or does not exist, a lane fails."""

from collections.abc import Callable

from eqsat.ir import DType
from eqsat.llvm.codegen.elementwise import integers
from eqsat.llvm.codegen.elementwise.builder import Value, llvm_type
from eqsat.llvm.codegen.elementwise.control import Values, rarely, repeat
from eqsat.llvm.codegen.elementwise.failures import Failure, Result
from eqsat.llvm.codegen.elementwise.instructions import (
    convert,
    intrinsic,
    overload_suffix,
    reinterpret,
    resize,
    select,
    signed_bits,
    unsigned_bits,
)

_LEAST = DType.INDEX.limits[0]


def _with_overflow(name: str, x: Value, y: Value) -> tuple[Value, Value]:
    record = f"{{{x.type}, {llvm_type(DType.BOOL, x.lanes)}}}"
    symbol = f"llvm.{name}.with.overflow.{overload_suffix(x)}"
    pair = x.builder.call(record, symbol, [str(x), str(y)])
    value = x.derive(f"extractvalue {record} {pair}, 0")
    return value, x.derive(f"extractvalue {record} {pair}, 1", DType.BOOL)


def _overflowing(value: Value, mask: Value) -> Result:
    return Result(value, ((Failure.OVERFLOW, mask),))


def add(x: Value, y: Value) -> Result:
    return _overflowing(*_with_overflow("sadd", x, y))


def sub(x: Value, y: Value) -> Result:
    return _overflowing(*_with_overflow("ssub", x, y))


def _multiply(x: Value, y: Value) -> tuple[Value, Value]:
    if x.constant is not None:
        x, y = y, x
    if x.lanes == 1 or y.constant is None or y.constant <= 0:
        return _with_overflow("smul", x, y)
    # The intrinsic would take a vector apart.
    least, greatest = DType.INDEX.limits
    factor = int(y.constant)
    return x * y, (x < -(-least // factor)) | (x > greatest // factor)


def mul(x: Value, y: Value) -> Result:
    return _overflowing(*_multiply(x, y))


def neg(x: Value) -> Result:
    return _overflowing(-x, x.eq(_LEAST))


def absolute(x: Value) -> Result:
    return _overflowing(integers.absolute(x), x.eq(_LEAST))


def if_zero(y: Value) -> tuple[tuple[Failure, Value], ...]:
    return () if y.constant else ((Failure.ZERO_DIVISION, y.eq(0)),)


def quotient(divide: Callable[[Value, Value], Value], x: Value, y: Value) -> Result:
    failures = if_zero(y)
    if y.constant in (None, -1):
        failures += ((Failure.OVERFLOW, x.eq(_LEAST) & y.eq(-1)),)
    return Result(divide(x, y), failures)


def remainder(divide: Callable[[Value, Value], Value], x: Value, y: Value) -> Result:
    return Result(divide(x, y), if_zero(y))


def truediv(x: Value, y: Value) -> Result:
    """Correctly rounded, as in Python, even for operands that a float64 cannot hold."""
    usual = convert("sitofp", x, DType.FLOAT64) / convert("sitofp", y, DType.FLOAT64)
    a, b = unsigned_bits(integers.absolute(x)), unsigned_bits(integers.absolute(y))

    def divide_exactly() -> Values:
        exact = intrinsic("copysign", _long_division(a, b), usual)
        return [select(a.eq(0) | b.eq(0), usual, exact)]

    return Result(rarely((a | b) > 2**53, [usual], divide_exactly)[0], if_zero(y))


def _long_division(a: Value, b: Value) -> Value:
    """a / b as a float64, for unsigned integers in 1..2^63."""
    divisor = select(b.eq(0), 1, b)

    def step(digits: Value, rest: Value, scale: Value) -> tuple[Values, Value]:
        short = digits < 2**55
        doubled = rest + rest
        digit = doubled >= divisor
        following = [
            digits + digits + resize(digit, digits.dtype),
            select(digit, doubled - divisor, doubled),
            scale * 0.5,
        ]
        state = [
            select(short, *pair) for pair in zip(following, (digits, rest, scale), strict=True)
        ]
        return state, short & a.ne(0)

    one = a.builder.constant(1, DType.FLOAT64, a.lanes)
    whole = a.binary("udiv", divisor)
    digits, rest, scale = repeat([whole, a - whole * divisor, one], step)
    # A set last bit stands for the rest, so that the conversion rounds the right way.
    return convert("uitofp", digits | resize(rest.ne(0), a.dtype), DType.FLOAT64) * scale


def shift_left(x: Value, count: Value) -> Result:
    value = integers.shift_left(x, count)
    lost = integers.shift_right(value, count).ne(x) & (count >= 0)
    negative = integers.if_negative(Failure.NEGATIVE_SHIFT, count)
    return Result(value, (*negative, (Failure.OVERFLOW, lost)))


def shift_right(x: Value, count: Value) -> Result:
    value = integers.shift_right(x, count)
    return Result(value, integers.if_negative(Failure.NEGATIVE_SHIFT, count))


def power(x: Value, y: Value) -> Result:
    value, overflow = integers.power_by_squaring(x, y, _multiply)
    negative = integers.if_negative(Failure.NEGATIVE_POWER, y)
    return Result(value, (*negative, (Failure.OVERFLOW, overflow & (y >= 0))))


def gcd(x: Value, y: Value) -> Result:
    value = integers.gcd(x, y)
    return _overflowing(value, value < 0)


def lcm(x: Value, y: Value) -> Result:
    product, overflow = _with_overflow("umul", *integers.lcm_factors(x, y))
    return _overflowing(reinterpret(product, x.dtype), overflow | (signed_bits(product) < 0))


def from_the_end(index: Value, size: Value) -> Value:
    return select(index < 0, index + size, index)


def wrap_index(index: Value, size: Value) -> Result:
    def wrapped() -> list[Value]:
        value = from_the_end(index, size)
        return [value, (value < 0) | (value >= size) | (size < 0)]

    if index.lanes > 1:
        value, fails = wrapped()
    else:  # Most subscripts count from the start, and LLVM tests those in one comparison.
        unusual = (index < 0) | (index >= size)
        value, fails = rarely(unusual, [index, unusual.like(False)], wrapped)
    return Result(value, ((Failure.OUT_OF_RANGE, fails),))
