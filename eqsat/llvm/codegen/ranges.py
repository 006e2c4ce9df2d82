"""Which 64-bit values an index operator can give, and whether it needs a run-time check.

`arith.overflow` asks whether a rewrite adds an overflow. This is asked of each instruction
as it is written, whose operands have passed their own checks. Both use the intervals of `arith`.
"""

from collections.abc import Sequence
from typing import NamedTuple

from eqsat.arith.intervals import EVERYTHING, ON_INTERVALS, hull
from eqsat.arith.overflow import INT64, fits
from eqsat.ir.sizes import LARGEST_SIZE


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


ANY = Range(*INT64)
# Without the least int32, so that negating and dividing stay inside.
NARROW = Range(1 - (1 << 31), (1 << 31) - 1)
SIZES = Range(0, LARGEST_SIZE)


def result_range(op: str, operands: Sequence[Range]) -> tuple[Range, bool]:
    """The range of an operator's result where it has one, and whether it always has one."""
    if op == "where":  # Only an index has a range, so that of the condition says nothing.
        return Range(*hull(*operands[1:])), True
    low, high = ON_INTERVALS[op](*operands) if op in ON_INTERVALS else EVERYTHING
    return ANY.clipped(low, high), fits((low, high)) and _is_total(op, operands)


def _is_total(op: str, operands: Sequence[Range]) -> bool:
    """Whether an operator has a value all over these ranges, overflow aside."""
    a, b = operands[0], operands[-1]
    match op:
        case "floordiv" | "trunc_div" | "mod" | "trunc_mod":
            return not b.low <= 0 <= b.high
        case "lshift" | "rshift" | "pow":
            return b.within(Range(0, 63))
        case "wrap_index":
            return a.within(Range(-b.low, b.low - 1))
    return True
