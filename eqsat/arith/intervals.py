"""Interval arithmetic on unbounded integers. An interval bounds a term wherever it has a value."""

from collections.abc import Callable
from typing import Any, TypeAlias

End: TypeAlias = Any  # an int, INF or -INF
Interval: TypeAlias = tuple[End, End]

_WIDEST = 1 << 4096


class _Infinity(float):
    """Unlike a float's infinity, it mixes with integers of any size, and times zero is zero."""

    def __neg__(self) -> End:
        return NEG_INF if self > 0 else INF

    def __abs__(self) -> End:
        return INF

    def __add__(self, other: End) -> End:
        return self

    def __rsub__(self, other: End) -> End:
        return -self

    def __mul__(self, other: End) -> End:
        return self if other > 0 else -self if other else 0

    def __rfloordiv__(self, other: End) -> End:
        return -1 if other and (other < 0) != (self < 0) else 0

    __radd__ = __sub__ = __add__
    __rmul__ = __floordiv__ = __mul__


INF: End = _Infinity("inf")
NEG_INF: End = _Infinity("-inf")
EVERYTHING: Interval = (NEG_INF, INF)
UNDECIDED: Interval = (0, 1)


def is_finite(end: End) -> bool:
    return end is not INF and end is not NEG_INF


def meet(left: Interval, right: Interval) -> Interval:
    return max(left[0], right[0]), min(left[1], right[1])


def hull(*parts: Interval) -> Interval:
    return min([part[0] for part in parts]), max([part[1] for part in parts])


def negate(value: Interval) -> Interval:
    return -value[1], -value[0]


def multiply(left: Interval, right: Interval) -> Interval:
    (a, b), (c, d) = left, right
    if a >= 0 and c >= 0:
        low, high = a * c, b * d
    else:
        corners = (a * c, a * d, b * c, b * d)
        low, high = min(corners), max(corners)
    if low > -_WIDEST and high < _WIDEST:
        return low, high
    # Repeated squaring would otherwise fill the memory with the digits of a bound.
    return (
        NEG_INF if low < -_WIDEST else min(low, _WIDEST),
        INF if high > _WIDEST else max(high, -_WIDEST),
    )


def absolute(value: Interval) -> Interval:
    low, high = value
    return max(low, -high, 0), max(-low, high)


def _by_sign_of_divisor(
    on_positive: Callable[[Interval, Interval], Interval], is_remainder: bool
) -> Callable[[Interval, Interval], Interval]:
    """Extend a division to any divisor: a negative one is turned round, and zero gives nothing."""

    def bound(dividend: Interval, divisor: Interval) -> Interval:
        low, high = divisor
        if low > 0:
            return on_positive(dividend, divisor)
        parts = [on_positive(dividend, (1, high))] if high > 0 else []
        if low < 0:
            turned = on_positive(negate(dividend), (max(-high, 1), -low))
            parts.append(negate(turned) if is_remainder else turned)
        return hull(*parts) if parts else EVERYTHING

    return bound


def _floor_quotient(dividend: Interval, divisor: Interval) -> Interval:
    (low, high), (least, most) = dividend, divisor
    return low // (most if low >= 0 else least), high // (least if high >= 0 else most)


def _floor_remainder(dividend: Interval, divisor: Interval) -> Interval:
    (low, high), (least, most) = dividend, divisor
    if least == most and is_finite(low) and is_finite(high) and low // most == high // most:
        return low % most, high % most
    return 0, min(most - 1, high) if low >= 0 else most - 1


def _truncated_quotient(dividend: Interval, divisor: Interval) -> Interval:
    (low, high), (least, most) = dividend, divisor
    return (
        low // most if low >= 0 else -(-low // least),
        high // least if high >= 0 else -(-high // most),
    )


def _truncated_remainder(dividend: Interval, divisor: Interval) -> Interval:
    low, high = dividend
    if low >= 0:
        return _floor_remainder(dividend, divisor)
    return max(low, 1 - divisor[1]), min(max(high, 0), divisor[1] - 1)


def _all_ones(end: End) -> End:
    return (1 << end.bit_length()) - 1 if is_finite(end) else INF


def _any_bits(left: Interval, right: Interval) -> Interval:
    mask = _all_ones(max(left[1], right[1], -1 - left[0], -1 - right[0]))
    return 0 if min(left[0], right[0]) >= 0 else -1 - mask, mask


def _bit_and(left: Interval, right: Interval) -> Interval:
    masks = [high for low, high in (left, right) if low >= 0]
    return (0, min(masks)) if masks else _any_bits(left, right)


def _two_to_the(count: Interval) -> Interval:
    low, high = max(count[0], 0), max(count[1], 0)
    return 1 << min(low, 4096), 1 << high if high <= 4096 else INF


def _power(base: Interval, exponent: Interval) -> Interval:
    is_even = exponent[0] == exponent[1] and exponent[0] % 2 == 0
    return (1, INF) if base[0] > 0 else (0, INF) if base[0] == 0 or is_even else EVERYTHING


def _sign(value: Interval) -> Interval:
    return (value[0] > 0) - (value[0] < 0), (value[1] > 0) - (value[1] < 0)


def _where(condition: Interval, chosen: Interval, other: Interval) -> Interval:
    return chosen if condition[0] else hull(chosen, other) if condition[1] else other


def _least(*values: Interval) -> Interval:
    return min([value[0] for value in values]), min([value[1] for value in values])


def _greatest(*values: Interval) -> Interval:
    return max([value[0] for value in values]), max([value[1] for value in values])


_floordiv = _by_sign_of_divisor(_floor_quotient, is_remainder=False)

# Conditions count as 0 and 1.
ON_INTERVALS: dict[str, Callable[..., Interval]] = {
    "add": lambda left, right: (left[0] + right[0], left[1] + right[1]),
    "sub": lambda left, right: (left[0] - right[1], left[1] - right[0]),
    "neg": negate,
    "invert": lambda value: (-1 - value[1], -1 - value[0]),
    "mul": multiply,
    "floordiv": _floordiv,
    "mod": _by_sign_of_divisor(_floor_remainder, is_remainder=True),
    "trunc_div": _by_sign_of_divisor(_truncated_quotient, is_remainder=False),
    "trunc_mod": _by_sign_of_divisor(_truncated_remainder, is_remainder=True),
    "min": _least,
    "max": _greatest,
    "and": _least,
    "or": _greatest,
    "not": lambda value: (1 - value[1], 1 - value[0]),
    "where": _where,
    "abs": absolute,
    "sign": _sign,
    "pow": _power,
    "bit_and": _bit_and,
    "bit_or": _any_bits,
    "bit_xor": _any_bits,
    "lshift": lambda value, count: multiply(value, _two_to_the(count)),
    "rshift": lambda value, count: _floordiv(value, _two_to_the(count)),
    "gcd": lambda left, right: (0, max(absolute(left)[1], absolute(right)[1])),
    "lcm": lambda left, right: (0, INF),
    # Never a single value, or folding it would take the check of the subscript away.
    "wrap_index": lambda index, size: (0, max(size[1] - 1, 1)),
}
