"""Errors of tracing, each pointing at the line of the user's code that caused it."""

import functools
import linecache
import os
import sys
import sysconfig
import traceback
from collections.abc import Iterable
from itertools import chain, islice
from types import FrameType

import numpy as np

import eqsat
from eqsat.errors import Error, LimitError, LocatedError, Place, Refusal


class TraceError(Refusal, TypeError):
    """Python code that works on NumPy's arrays but cannot be compiled."""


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


def user_place() -> Place | None:
    """The innermost line of the traced code, or else the line that called the jitted function."""
    frames = [frame for frame, _ in traceback.walk_stack(sys._getframe())]
    ours = _folders_of([eqsat.__file__, np.__file__])
    # Traced code runs with a stand-in for its globals.
    traced = (
        frame
        for frame in frames
        if type(frame.f_globals) is not dict or not is_installed(frame.f_code.co_filename)
    )
    for frame in chain(traced, frames):
        filename = frame.f_code.co_filename
        if not filename.startswith(ours) and not is_standard_library(filename):
            return _place_of(frame)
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


def _place_of(frame: FrameType) -> Place:
    code = frame.f_code
    line, _, column, _ = next(islice(code.co_positions(), frame.f_lasti // 2, None))
    line = line or frame.f_lineno
    text = linecache.getline(code.co_filename, line)
    return Place(code.co_filename, line, (column or 0) + 1, text)
