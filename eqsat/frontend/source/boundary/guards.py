"""What a scripted function reads from outside: globals, closure cells, attributes and defaults.

Each read is a constant in the compiled code, with a guard that says whether it still is.
"""

import builtins
import functools
import inspect
from collections.abc import Callable
from types import BuiltinMethodType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from eqsat.errors import Place
from eqsat.frontend.source.errors import Unsupported
from eqsat.frontend.tracing import Inlined

_STABLE_PACKAGES = ("numpy", "math", "operator", "functools", "builtins")


class Guard(NamedTuple):
    """`contents` is a copy of a value that may change and stay the same object, such as a list."""

    read: Callable[[], Any]
    value: Any
    contents: Any = None
    place: Place | None = None

    def holds(self) -> bool:
        try:
            now = self.read()
        except (LookupError, AttributeError, ValueError):
            return False
        if self.contents is not None:
            return _is_same(now, self.contents)
        return now is self.value or _is_same(now, self.value)


class _Items(NamedTuple):
    type: Any
    items: list[Any]


def guard_of(read: Callable[[], Any], place: Place | None = None) -> Guard:
    value = read()
    return Guard(read, value, _snapshot(value) if _may_change(value) else None, place)


def _may_change(value: Any) -> bool:
    is_mutable = isinstance(value, list) or _is_boxed(value)
    return is_mutable or (isinstance(value, tuple) and any(map(_may_change, value)))


def _is_boxed(value: Any) -> bool:
    return isinstance(value, np.ndarray) and not value.ndim


def _snapshot(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return _Items(type(value), list(map(_snapshot, value)))
    return value.copy() if _is_boxed(value) else value


def _is_same(now: Any, then: Any) -> bool:
    if isinstance(then, _Items):
        is_alike = len(now) == len(then.items) if then.type is type(now) else False
        return is_alike and all(map(_is_same, now, then.items))
    if type(now) is not type(then):
        return False
    if isinstance(now, MethodType | BuiltinMethodType | Inlined):
        return bool(now == then)
    if _is_boxed(then):
        return not now.ndim and _is_same(now[()], then[()])
    if isinstance(now, tuple):
        return len(now) == len(then) and all(map(_is_same, now, then))
    return now is then or (
        isinstance(now, int | float | str | np.generic) and repr(now) == repr(then)
    )


def is_stable(owner: Any) -> bool:
    """Whether an object's attributes need no guard."""
    name = owner.__name__ if isinstance(owner, ModuleType) else type(owner).__module__
    is_library_object = isinstance(owner, ModuleType) or name != "builtins"
    return is_library_object and name.partition(".")[0] in _STABLE_PACKAGES


def reader_of(function: FunctionType, name: str) -> Callable[[], Any] | None:
    """Return what reads a global or a closure cell, or None for one of Python's built-ins."""
    free = function.__code__.co_freevars
    if name in free and function.__closure__:
        cell = function.__closure__[free.index(name)]
        return functools.partial(getattr, cell, "cell_contents")
    if name in function.__globals__:
        return functools.partial(function.__globals__.__getitem__, name)
    if not hasattr(builtins, name):
        raise Unsupported(f"the name {name!r} is not defined")
    return None


def signature_of(function: FunctionType) -> inspect.Signature:
    """Return the parameters that the code has. A decorator may advertise others."""
    bare = FunctionType(function.__code__, {}, None, function.__defaults__, function.__closure__)
    bare.__kwdefaults__ = function.__kwdefaults__
    return inspect.signature(bare)


def python_function(value: Any) -> FunctionType | None:
    """Return the function whose source is compiled when this object is called, if there is one."""
    if isinstance(value, Inlined):
        value = getattr(value, "__wrapped__", None)
    if not isinstance(value, FunctionType):
        return None
    return None if str(value.__module__).partition(".")[0] in _STABLE_PACKAGES else value
