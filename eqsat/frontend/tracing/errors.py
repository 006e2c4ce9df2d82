"""Errors of tracing, each pointing at the line of the user's code that caused it."""

import functools
import linecache
import os
import re
import sys
import sysconfig
import traceback
from collections.abc import Iterable
from itertools import chain, islice
from types import CodeType, FrameType

import numpy as np

from eqsat import errors
from eqsat.errors import Error, LimitError, LocatedError, Place, Refusal

_RAISING = re.compile(r"(^|:)\s*(assert|raise)\b")


class TraceError(Refusal, TypeError):
    """Python code that works on NumPy's arrays but cannot be compiled."""


class TraceLimitError(Refusal, LimitError):
    """A function that is too long, or branches too much, for any trace of it to pay."""


class TracedValueError(LocatedError, ValueError):
    """What NumPy reports as a ValueError."""


class TracedTypeError(LocatedError, TypeError):
    """What NumPy reports as a TypeError."""


class TracedIndexError(LocatedError, IndexError):
    """What NumPy reports as an IndexError."""


class TracedOverflowError(LocatedError, OverflowError):
    """What NumPy reports as an OverflowError."""


class TracedAxisError(LocatedError, np.exceptions.AxisError):
    """What NumPy reports as an AxisError."""


class TracedLinAlgError(LocatedError, np.linalg.LinAlgError):
    """What NumPy reports as a LinAlgError."""


_LOCATED: dict[type[Exception], type[LocatedError]] = {
    np.exceptions.AxisError: TracedAxisError,
    np.linalg.LinAlgError: TracedLinAlgError,
    ValueError: TracedValueError,
    IndexError: TracedIndexError,
    OverflowError: TracedOverflowError,
    TypeError: TracedTypeError,
}


def located(error: Exception) -> Exception:
    """The error as one of ours at the user's line. `except ValueError` and the like still work."""
    if isinstance(error, LocatedError | LimitError):
        return error
    for kind, ours in _LOCATED.items():
        if isinstance(error, kind):
            return ours(str(error), user_place())
    return LocatedError(str(error), user_place()) if isinstance(error, Error) else error


def as_reported(error: Exception, ours: Exception) -> Exception:
    """NumPy's error as an `eqsat.Error` too, if it is the one that `ours` foresaw."""
    kind = _LOCATED.get(type(error))
    if kind is None or not (isinstance(ours, Error) and isinstance(ours, type(error))):
        return error
    return kind(str(error), raised_at(error)).with_traceback(error.__traceback__)


def raised_at(error: BaseException) -> Place | None:
    """The innermost line of the user's that an error has passed through."""
    entries, entry = [], error.__traceback__
    while entry is not None:
        entries.append((entry.tb_frame, entry.tb_lasti))
        entry = entry.tb_next
    return _innermost_of_user(entries[::-1])


def user_place() -> Place | None:
    """The innermost line of the traced code, or else the line that called the jitted function."""
    frames = traceback.walk_stack(sys._getframe())
    return _innermost_of_user([(frame, frame.f_lasti) for frame, _ in frames])


def _innermost_of_user(entries: list[tuple[FrameType, int]]) -> Place | None:
    """Each entry is a frame and the offset of its instruction, from the innermost outward."""
    ours = _folders_of([errors.__file__, np.__file__])
    # Traced code runs with a stand-in for its globals.
    traced = (
        (frame, offset)
        for frame, offset in entries
        if type(frame.f_globals) is not dict or not is_installed(frame.f_code.co_filename)
    )
    for frame, offset in chain(traced, entries):
        filename = frame.f_code.co_filename
        if not filename.startswith(ours) and not is_standard_library(filename):
            return _place_of(frame.f_code, offset)
    return None


def _folders_of(files: Iterable[str]) -> tuple[str, ...]:
    return tuple(os.path.dirname(file) + os.sep for file in files)


def is_installed(filename: str) -> bool:
    return "site-packages" in filename or "dist-packages" in filename


def is_standard_library(filename: str) -> bool:
    return filename.startswith((_standard_library(), "<frozen")) and not is_installed(filename)


@functools.cache
def _standard_library() -> str:
    return sysconfig.get_path("stdlib") + os.sep


def _place_of(code: CodeType, offset: int) -> Place:
    line, _, column, _ = next(islice(code.co_positions(), offset // 2, None))
    line = line or code.co_firstlineno
    text = linecache.getline(code.co_filename, line)
    return Place(code.co_filename, line, (column or 0) + 1, text)


def is_check(place: Place | None) -> bool:
    """Whether a line seems to be there only to raise. This is a guess, so it steers only speed."""
    if place is None:
        return False
    following = linecache.getline(place.source, place.line + 1)
    return bool(_RAISING.search(place.text) or re.match(r"\s*raise\b", following))
