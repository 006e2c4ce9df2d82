"""The base of all stand-ins, and the one point at which NumPy's calls on them are intercepted."""

from __future__ import annotations

import inspect
import operator
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, TypeVar

import numpy as np

from eqsat.frontend.tracing.errors import located
from eqsat.frontend.tracing.trace import current_trace, refuse

Function = Callable[..., Any]
Arguments = tuple[Any, ...]
Options = dict[str, Any]
_F = TypeVar("_F", bound=Function)

LOWERINGS: dict[Function, Function] = {}
"""For each NumPy function, the one that does its work on traced arrays."""

_CONTAINERS = (tuple, list, dict, slice)
_HANDLERS: dict[int, Callable[[Function, Arguments, Options], Any]] = {}


class NoLowering(Exception):
    """Raised by a lowering for a form of its function that NumPy itself has to run."""


class Tracer:
    """A stand-in for a value that is known only when the compiled function is called."""

    __slots__ = ()
    priority: ClassVar[int] = 0
    """A call is handled by the operand with the highest."""

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **options: Any) -> Any:
        return call(ufunc if method == "__call__" else getattr(ufunc, method), *args, **options)

    def __array_function__(self, function: Function, _: Any, args: Any, options: Any) -> Any:
        return call(function, *args, **options)

    def __array__(self, *args: Any, **options: Any) -> Any:
        raise refuse(
            "this call is not one that eqsat traces, and it needs the values of a traced array",
            "Write it with the functions of NumPy or scipy.special, or make it outside the jitted "
            "function",
        )

    def as_integer(self) -> Any:
        """What `operator.index` gives, but left symbolic if it can be."""
        return operator.index(self)  # type: ignore[arg-type]


def call(function: Function, /, *args: Any, **options: Any) -> Any:
    """Apply a NumPy function to arguments among which there may be stand-ins."""
    trace = current_trace()
    try:
        trace.count_operations()
        priority = max((tracer.priority for tracer in tracers_in((args, options))), default=0)
        return _HANDLERS[priority](function, args, options)
    except Exception as error:
        replacement = located(error)
        if not trace.depth:
            trace.failure = trace.failure or replacement
        if replacement is error:
            raise
        raise replacement from None


def handles(kind: type[Tracer]) -> Callable[[_F], _F]:
    """Register what `call` does when `kind` has the highest priority among the arguments."""

    def register(handler: _F) -> _F:
        _HANDLERS[kind.priority] = handler
        return handler

    return register


def lowers(*functions: Function | str) -> Callable[[_F], _F]:
    """Register a lowering. A function that only some versions of NumPy have is given by name."""

    def register(lowering: _F) -> _F:
        for function in functions:
            if found := getattr(np, function, None) if isinstance(function, str) else function:
                LOWERINGS[found] = lowering
        return lowering

    return register


def try_lowering(lowering: Function, args: Arguments, options: Options) -> Any:
    """Call a lowering. An option that it does not take is for NumPy to handle or reject."""
    trace = current_trace()
    trace.depth += 1
    try:
        return lowering(*args, **options)
    except TypeError:
        try:
            inspect.signature(lowering).bind(*args, **options)
        except TypeError:
            raise NoLowering from None
        raise
    finally:
        trace.depth -= 1


def tracers_in(value: Any) -> Iterator[Tracer]:
    if isinstance(value, Tracer):
        yield value
    elif isinstance(value, list | tuple):
        for item in value:
            yield from tracers_in(item)
    elif isinstance(value, dict):
        yield from tracers_in(list(value.values()))
    elif isinstance(value, slice):
        yield from tracers_in((value.start, value.stop, value.step))


def has_tracers(value: Any) -> bool:
    return any(True for _ in tracers_in(value))


def map_leaves(function: Function, value: Any) -> Any:
    """Rebuild nested tuples, lists, dicts and slices with `function` applied to all else."""
    if not isinstance(value, _CONTAINERS):
        return function(value)
    if isinstance(value, dict):
        return {key: map_leaves(function, item) for key, item in value.items()}
    if isinstance(value, slice):
        return slice(*map_leaves(function, (value.start, value.stop, value.step)))
    return rebuild_sequence(value, [map_leaves(function, item) for item in value])


def leaves_of(value: Any) -> list[Any]:
    found: list[Any] = []
    map_leaves(found.append, value)
    return found


def rebuild_sequence(like: Any, items: list[Any]) -> Any:
    return getattr(type(like), "_make", type(like))(items)


def name_of(function: Function) -> str:
    owner = getattr(function, "__self__", None)
    if isinstance(owner, np.ufunc):
        return f"{owner.__name__}.{function.__name__}"
    module = getattr(function, "__module__", None) or ""
    prefix = module.removeprefix("numpy.") + "." if module in ("numpy.linalg", "numpy.fft") else ""
    return prefix + getattr(function, "__name__", type(function).__name__).lstrip("_")
