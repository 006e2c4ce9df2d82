"""Made-up operands, on which NumPy is asked what kind of result a call has."""

import math
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from eqsat.frontend.tracing.trace import is_tracing
from eqsat.ir import DType


def made_up(dtype: DType, shape: tuple[int, ...]) -> np.ndarray[Any, Any]:
    """A value that suits most functions: sorted, invertible, and in range as an index."""
    if not dtype.is_float and (len(shape) < 2 or dtype is DType.BOOL):
        return np.full(shape, dtype is DType.BOOL, dtype.numpy)
    if len(shape) < 2:
        count = math.prod(shape)
        return (
            (0.25 + np.arange(count) * (0.5 / max(count - 1, 1))).astype(dtype.numpy).reshape(shape)
        )
    is_matrix = dtype.is_float or shape[-1] == shape[-2] > 1
    return np.broadcast_to(np.eye(shape[-2], shape[-1]) * is_matrix, shape).astype(dtype.numpy)


class _MatchesWhileTracing(type):
    def __subclasscheck__(cls, category: type) -> bool:
        return is_tracing()


class _AnyWarningOfATrace(Warning, metaclass=_MatchesWhileTracing):
    """As a filter's category, it matches every warning of a thread that is tracing."""


@contextmanager
def quietly() -> Iterator[None]:
    """Ignore the warnings of this thread alone."""
    is_local = getattr(sys.flags, "context_aware_warnings", False)
    ignoring = warnings.catch_warnings(action="ignore") if is_local else _ignoring_traces()
    with ignoring, np.errstate(all="ignore"):
        yield


@contextmanager
def _ignoring_traces() -> Iterator[None]:
    """Here `catch_warnings` would swap the filters of all threads."""
    filters: Any = warnings.filters
    entry = ("ignore", None, _AnyWarningOfATrace, None, 0)
    filters.insert(0, entry)
    try:
        yield
    finally:
        with suppress(ValueError):  # Another thread may have reset the filters.
            filters.remove(entry)
