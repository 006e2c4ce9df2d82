"""Which 64-bit values an index operator can give, and whether it needs a run-time check."""

import operator
from collections.abc import Callable, Sequence
from typing import NamedTuple


class Range(NamedTuple):
    """Inclusive bounds."""

    low: int
    high: int

    def within(self, other: "Range") -> bool:
        return other.low <= self.low and self.high <= other.high

    def clipped(self, low: int | None, high: int | None) -> "Range":
        """The part between two bounds. Only unreachable code has none, and it keeps the whole."""
        part = Range(
            self.low if low is None else max(self.low, low),
            self.high if high is None else min(self.high, high),
        )
        return part if part.low <= part.high else self


ANY = Range(-(1 << 63), (1 << 63) - 1)
# Without the least int32, so that negating and dividing stay inside.
NARROW = Range(1 - (1 << 31), (1 << 31) - 1)
SIZES = Range(0, 1 << 48)

_MONOTONIC: dict[str, Callable[[int, int], int]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "min": min,
    "fmin": min,
    "max": max,
    "fmax": max,
}


def result_range(op: str, operands: Sequence[Range]) -> tuple[Range, bool]:
    """The range of an operator's result where it has one, and whether it always has one."""
    exact, defined = _unbounded_range(op, operands)
    if exact.within(ANY):
        return exact, defined
    return ANY.clipped(*exact), False


def _unbounded_range(op: str, operands: Sequence[Range]) -> tuple[Range, bool]:
    a, b = operands[0], operands[-1]
    if op in _MONOTONIC:
        return _corners(_MONOTONIC[op], a, b), True
    match op:
        case "neg":
            return Range(-a.high, -a.low), True
        case "invert":
            return Range(~a.high, ~a.low), True
        case "abs":
            return Range(0, max(-a.low, a.high)), True
        case "sign":
            return Range(-1, 1), True
        case "where":
            return Range(min(operands[1].low, b.low), max(operands[1].high, b.high)), True
        case "floordiv" | "trunc_div" | "mod" | "trunc_mod" if b.low >= 0 and b.high > 0:
            return _division_range(op, a, Range(max(b.low, 1), b.high)), b.low > 0
        case "bit_and" if max(a.low, b.low) >= 0:
            return Range(0, min(side.high for side in (a, b) if side.low >= 0)), True
        case "bit_and" | "bit_or" | "bit_xor":
            filled = Range(0, (1 << max(a.high, b.high).bit_length()) - 1)
            return filled if min(a.low, b.low) >= 0 else ANY, True
        case "lshift" | "rshift" if b.within(Range(0, 63)):
            return _corners(getattr(operator, op), a, b), True
        case "wrap_index":
            return Range(0, max(b.high - 1, 0)), a.within(Range(-b.low, b.low - 1))
    return ANY, False


def _division_range(op: str, dividend: Range, divisor: Range) -> Range:
    if op in ("floordiv", "mod") or dividend.low >= 0:
        if op.endswith("div"):
            return _corners(operator.floordiv, dividend, divisor)
        if (
            dividend.low // divisor.high == dividend.high // divisor.low
            and divisor.low == divisor.high
        ):
            return Range(dividend.low % divisor.low, dividend.high % divisor.low)
        return Range(0, divisor.high - 1)
    if op == "trunc_div":
        return Range(dividend.low, max(dividend.high, 0))
    return Range(1 - divisor.high, divisor.high - 1)


def _corners(function: Callable[[int, int], int], a: Range, b: Range) -> Range:
    values = [function(x, y) for x in a for y in b]
    return Range(min(values), max(values))
