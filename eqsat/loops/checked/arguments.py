"""Checks the plain arguments of steps."""

from collections.abc import Sequence
from typing import Any

from eqsat.errors import ScheduleError

MAX_ITERATIONS = 1 << 31


def shown(value: object) -> str:
    """Quote a short text or a small number. Anything else could fill the screen."""
    is_small = isinstance(value, float) or (isinstance(value, int) and value.bit_length() < 128)
    if is_small or value is None or (isinstance(value, str) and len(value) < 80):
        return repr(value)
    return f"this {type(value).__name__}"


def as_count(value: object, role: str, least: int = 1, most: int = MAX_ITERATIONS) -> int:
    if type(value) is not int or not least <= value <= most:
        wanted = f"an integer from {least} to {most:,}"
        raise ScheduleError(f"{role} must be {wanted}, not {shown(value)}")
    return value


def as_sequence(value: object, role: str, length: int | None = None) -> list[Any]:
    if isinstance(value, str) or not isinstance(value, Sequence):
        raise ScheduleError(f"{role} must be a list or a tuple, not {shown(value)}")
    if length is not None and len(value) != length:
        raise ScheduleError(f"{role} must have {length} items, not {len(value)}")
    return list(value)
