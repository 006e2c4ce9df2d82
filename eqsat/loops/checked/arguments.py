"""Checks the plain arguments of steps."""

import operator
from collections.abc import Sequence
from typing import Any

from eqsat.errors import ScheduleError

MOST_ITERATIONS = 1 << 40


def as_count(value: Any, role: str, least: int = 1, most: int = MOST_ITERATIONS) -> int:
    try:
        count = operator.index(value)
    except TypeError:
        count = None
    if count is None or isinstance(value, bool) or not least <= count <= most:
        raise ScheduleError(f"{role} must be an integer from {least} to {most}, not {value!r}")
    return count


def as_sequence(value: Any, role: str, length: int | None = None) -> list[Any]:
    if isinstance(value, str) or not isinstance(value, Sequence):
        raise ScheduleError(f"{role} must be a list or a tuple, not {value!r}")
    if length is not None and len(value) != length:
        raise ScheduleError(f"{role} must have {length} items, not {len(value)}")
    return list(value)
