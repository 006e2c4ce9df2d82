"""The slow ways that a compiled function takes to stay exact, and the warnings that they give."""

import contextvars
import functools
import inspect
import linecache
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from eqsat.errors import PerformanceWarning, Place
from eqsat.frontend.dlpack import as_numpy
from eqsat.lazy import cached_property


class Reason(NamedTuple):
    """Why a call is slow. Without a place, it concerns the function as a whole."""

    cause: str
    """What stands in the way, and after a full stop the way out."""
    place: Place | None = None


class Fallback:
    """The plain function behind a compiled one, and the reasons that it has warned of."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self.latest: Reason | None = None
        self._warned: set[tuple[str, str, int]] = set()

    def __call__(self, reason: Reason, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Run the plain function. The warning comes first, as a filter may make it an error."""
        self.warn("runs uncompiled", reason)
        return self.run(args, kwargs)

    def run(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """As in a kernel, the arrays of other libraries come in as NumPy's."""
        keywords = {name: as_numpy(value) for name, value in kwargs.items()}
        return self.function(*map(as_numpy, args), **keywords)

    def warn(self, slow_way: str, reason: Reason) -> None:
        """Say, once for each reason, that the function `slow_way`, as in "runs uncompiled"."""
        self.latest = reason
        place = reason.place or self._definition
        if (key := (reason.cause, place.source, place.line)) in self._warned:
            return
        name = getattr(self.function, "__qualname__", None) or type(self.function).__name__
        message = f"{name} {slow_way}, because of line {place.line}: {reason.cause}"
        warnings.warn_explicit(message, PerformanceWarning, place.source, place.line)
        self._warned.add(key)

    @cached_property
    def _definition(self) -> Place:
        return definition_of(self.function)


def definition_of(function: Callable[..., Any]) -> Place:
    """The first line of a function, or of the one that a method, a partial or an object calls."""
    while isinstance(function, functools.partial):
        function = function.func
    candidates = (inspect.unwrap(function), type(function).__call__)
    code = next((each.__code__ for each in candidates if hasattr(each, "__code__")), None)
    if code is None:
        return Place("<built-in>", 1, 1)
    source, line = code.co_filename, code.co_firstlineno
    return Place(source, line, 1, linecache.getline(source, line))


def _errstate_variable() -> contextvars.ContextVar[Any]:
    """The variable that `np.errstate` sets. Reading it is thirty times as quick as `np.geterr`."""
    context = contextvars.Context()
    context.run(np.seterr, all="ignore")
    (variable,) = context
    return variable


errstate = _errstate_variable().get
DEFAULT_ERRSTATE = contextvars.Context().run(errstate)
FLOAT_ERRORS_ARE_HANDLED = Reason(
    "np.errstate asks for more than a warning, and kernels do not detect floating-point errors. "
    "Leave the mode at 'warn' or 'ignore', and test the result with np.isfinite"
)


def handles_float_errors() -> bool:
    """Whether `np.errstate` now asks NumPy to raise, print, log or call."""
    return _handles_float_errors(errstate())


@functools.lru_cache(maxsize=16)
def _handles_float_errors(state: object) -> bool:
    """`state` is the key of the cache alone: NumPy makes a new one for every change."""
    return not {"ignore", "warn"}.issuperset(np.geterr().values())
