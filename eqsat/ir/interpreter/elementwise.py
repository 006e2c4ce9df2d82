"""What each elementwise operator computes: Python's meaning for `index`, NumPy's for the rest."""

import math
import operator
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np

from eqsat.errors import (
    DivisionByZeroError,
    DomainError,
    IndexOverflowError,
    LimitError,
    OutOfRangeError,
    spelled,
)
from eqsat.ir.types import DType

MAX_INDEX_BITS = 1 << 16


def _limit(bits: int) -> None:
    if bits > MAX_INDEX_BITS:
        raise LimitError(f"an index would have over {MAX_INDEX_BITS:,} bits")


def _dividing(function: Callable[[int, int], Any]) -> Callable[[int, int], Any]:
    def checked(dividend: int, divisor: int) -> Any:
        if divisor == 0:
            raise DivisionByZeroError("division by zero")
        return function(dividend, divisor)

    return checked


def _trunc_div(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor) if (dividend < 0) != (divisor < 0) else dividend // divisor


def _true_div(dividend: int, divisor: int) -> float:
    try:
        return dividend / divisor
    except OverflowError:
        raise IndexOverflowError("the quotient is too large for a float") from None


def _multiply(left: int, right: int) -> int:
    _limit(left.bit_length() + right.bit_length() if left and right else 0)
    return left * right


def _natural(value: int, role: str) -> int:
    if value < 0:
        raise DomainError(f"negative {role}")
    return value


def _power(base: int, exponent: int) -> int:
    _limit((abs(base).bit_length() - 1) * _natural(exponent, "exponent"))
    return int(base**exponent)


def _shift_left(value: int, count: int) -> int:
    _limit(bool(value) * (value.bit_length() + _natural(count, "shift count")))
    return value and value << count


def _wrap_index(index: int, size: int) -> int:
    if not -size <= index < size:
        raise OutOfRangeError(
            f"index {spelled(int(index))} is out of range for an axis of size {size}"
        )
    return index % size


_PYTHONS_OWN = ("add", "sub", "neg", "abs", "invert", "lt", "le", "gt", "ge", "eq", "ne")

ON_INDEX: dict[str, Callable[..., Any]] = {
    **{op: getattr(operator, op) for op in _PYTHONS_OWN},
    "mul": _multiply,
    "truediv": _dividing(_true_div),
    "floordiv": _dividing(operator.floordiv),
    "mod": _dividing(operator.mod),
    "trunc_div": _dividing(_trunc_div),
    "trunc_mod": _dividing(lambda a, b: a - b * _trunc_div(a, b)),
    "pow": _power,
    "sign": lambda value: (value > 0) - (value < 0),
    "min": min,
    "max": max,
    "fmin": min,
    "fmax": max,
    "bit_and": operator.and_,
    "bit_or": operator.or_,
    "bit_xor": operator.xor,
    "lshift": _shift_left,
    "rshift": lambda value, count: value >> _natural(count, "shift count"),
    "gcd": math.gcd,
    "lcm": lambda a, b: abs(_multiply(a // (math.gcd(a, b) or 1), b)),
    "wrap_index": _wrap_index,
}


def _in_double(function: Callable[[float], float]) -> Callable[[Any], Any]:
    each = np.vectorize(function, otypes=[np.float64])
    return lambda values: each(np.asarray(values, np.float64))


def _lgamma(value: float) -> float:
    try:
        return math.lgamma(value)
    except (ValueError, OverflowError):
        return math.inf


def _sigmoid(values: Any) -> Any:
    wide = np.asarray(values, np.float64)
    small = np.exp(-np.abs(wide))
    return np.where(wide < 0, small, 1) / (1 + small)


def _fma(left: Any, right: Any, addend: Any) -> Any:
    narrow = np.asarray(left).dtype != np.float64

    def fused(a: float, b: float, c: float) -> float:
        if not all(map(math.isfinite, (a, b, c))):
            return c if math.isfinite(a) and math.isfinite(b) else a * b + c
        exact = Fraction(a) * Fraction(b) + Fraction(c)
        return _to_double(exact, narrow) if exact else a * b + c

    doubles = [np.asarray(operand, np.float64) for operand in (left, right, addend)]
    return np.vectorize(fused, otypes=[np.float64])(*doubles)


def _to_double(exact: Fraction, sticky: bool) -> float:
    """Round to float64; with `sticky`, to an odd neighbour, so that a second rounding is right."""
    try:
        nearest = float(exact)
    except OverflowError:
        return math.inf if exact > 0 else -math.inf
    if sticky and nearest != exact and not int(np.float64(nearest).view(np.int64)) & 1:
        return math.nextafter(nearest, math.inf if exact > nearest else -math.inf)
    return nearest


def _array_power(base: Any, exponent: Any) -> Any:
    try:
        return np.power(base, exponent)
    except ValueError:
        raise DomainError("negative exponent") from None


_SAME_NAME = """add sign fmin fmax invert gcd lcm sqrt cbrt exp exp2 expm1 log log2 log10 log1p
    sin cos tan arcsin arccos arctan arctan2 sinh cosh tanh arcsinh arccosh arctanh hypot logaddexp
    logaddexp2 copysign nextafter floor ceil trunc isnan isinf isfinite signbit abs"""

ON_ARRAYS: dict[str, Callable[..., Any]] = {
    **{op: getattr(np, op) for op in _SAME_NAME.split()},
    "sub": np.subtract,
    "mul": np.multiply,
    "truediv": np.true_divide,
    "floordiv": np.floor_divide,
    "mod": np.remainder,
    "trunc_div": lambda a, b: np.floor_divide(np.subtract(a, np.fmod(a, b)), b),
    "trunc_mod": np.fmod,
    "pow": _array_power,
    "neg": np.negative,
    "min": np.minimum,
    "max": np.maximum,
    "bit_and": np.bitwise_and,
    "bit_or": np.bitwise_or,
    "bit_xor": np.bitwise_xor,
    "lshift": np.left_shift,
    "rshift": np.right_shift,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "eq": np.equal,
    "ne": np.not_equal,
    "and": np.logical_and,
    "or": np.logical_or,
    "not": np.logical_not,
    "round": np.rint,
    "frac": lambda values: np.modf(values)[0],
    "rsqrt": lambda values: 1 / np.sqrt(np.asarray(values, np.float64)),
    "sigmoid": _sigmoid,
    "erf": _in_double(math.erf),
    "erfc": _in_double(math.erfc),
    "lgamma": _in_double(_lgamma),
    "ldexp": lambda a, n: np.ldexp(np.asarray(a, np.float64), np.clip(n, -9999, 9999)),
    "fma": _fma,
}


def on_each(function: Callable[..., Any], operands: list[Any]) -> Any:
    """Apply a function of Python's numbers to scalars, or to every element of arrays."""
    if any(isinstance(operand, np.ndarray) for operand in operands):
        return np.frompyfunc(function, len(operands), 1)(*operands)
    return function(*operands)


def convert_index(value: int, target: DType, checked: bool) -> Any:
    """Convert an index to a Python value that `target` can hold."""
    if target.is_integer:
        if checked and target.wrap(value) != value:
            raise IndexOverflowError(f"an index does not fit {target}")
        return target.wrap(value)
    return bool(value) if target is DType.BOOL else _true_div(value, 1)


def to_index(value: Any) -> int:
    try:
        return int(value)
    except OverflowError:
        raise IndexOverflowError("cannot convert infinity to an index") from None
    except ValueError:
        raise DomainError("cannot convert NaN to an index") from None
