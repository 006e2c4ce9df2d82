"""Tells z3 what `&` does to unbounded integers where a guard speaks of a power of two.

Guards say so in two ways: `c & (c - 1) == 0`, and `c & -c`, the lowest set bit. The tests prove the
three lemmas by induction on the bits.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import z3

from eqsat.prove.smt.division import Division, is_zero

_MAX_RELATED = 6  # instances grow with the square of this


class BitAnd(NamedTuple):
    """`first & second == value`."""

    first: z3.ArithRef
    second: z3.ArithRef
    value: z3.ArithRef


def shows_one_bit(test: BitAnd) -> z3.BoolRef:
    """Where this holds, the second operand is a power of two."""
    return z3.And(test.second > 0, test.first == test.second - 1, test.value == 0)


def shows_lowest_bit(test: BitAnd) -> z3.BoolRef:
    """Where this holds, the value is a power of two that divides the first operand."""
    return z3.And(test.first != 0, test.second == -test.first)


def mask_lemma(use: BitAnd, size: z3.ArithRef, remainder: z3.ArithRef) -> z3.BoolRef:
    """True if `size` is a power of two, and `remainder` is `use.first % size`."""
    return z3.And(
        z3.Implies(use.second == size - 1, use.value == remainder),
        z3.Implies(use.second == -size, use.value == use.first - remainder),
        z3.Implies(z3.And(remainder == 0, use.second >= 0, use.second < size), use.value == 0),
    )


def mask_lemmas(
    applications: Sequence[BitAnd], divide: Callable[[z3.ArithRef, z3.ArithRef], Division]
) -> Iterator[z3.BoolRef]:
    """Instances of the lemmas, for each power of two that one of the `applications` may show."""
    related = applications[:_MAX_RELATED]
    for test in _both_ways(related):
        if is_zero(test.second - test.first - 1):
            size, holds = test.second, shows_one_bit(test)
        elif is_zero(test.first + test.second) and test.first.get_id() < test.second.get_id():
            size, holds = test.value, shows_lowest_bit(test)
            yield z3.Implies(holds, z3.And(size > 0, divide(test.first, size).remainder == 0))
        else:
            continue
        for use in _both_ways([other for other in related if other.value is not test.value]):
            yield z3.Implies(holds, mask_lemma(use, size, divide(use.first, size).remainder))


def _both_ways(applications: Sequence[BitAnd]) -> list[BitAnd]:
    return [*applications, *(BitAnd(second, first, value) for first, second, value in applications)]
