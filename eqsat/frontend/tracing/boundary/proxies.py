"""Stand-ins for namespaces, which pass every name that is read through the trace's watcher."""

import functools
import inspect
import sys
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any

from eqsat.frontend.tracing.boundary.writes import ABSENT, Store
from eqsat.frontend.tracing.launcher import Source
from eqsat.frontend.tracing.trace import refuse

_NOT_FORWARDED = frozenset([
    "__class__", "__class_getitem__", "__del__", "__delattr__", "__getattr__", "__getattribute__",
    "__init__", "__init_subclass__", "__new__", "__setattr__", "__slots__",
])  # fmt: skip


class Globals(dict[str, Any]):
    """A module's globals. It holds only what the traced code assigns, and asks for the rest."""

    def __init__(self, read: Callable[[str, Any], Any]) -> None:
        self._read = read

    def __missing__(self, name: str) -> Any:
        return self._read(name, sys._getframe(1))


@dataclass
class Watched:
    """An object from outside the traced function."""

    target: Any
    source: Source
    read: Callable[["Proxy", str], Any]
    assigned: dict[str, Any] = field(default_factory=dict)
    """What the traced code has set, or ABSENT if it deleted it. The real object is unchanged."""
    namespace: dict[str, Any] | None = None
    """The working copy of `__dict__`, once the traced code has asked for it."""

    def assign(self, name: str, value: Any) -> None:
        self.assigned[name] = value
        if self.namespace is not None and value is ABSENT:
            self.namespace.pop(name, None)
        elif self.namespace is not None:
            self.namespace[name] = value

    def recall(self, name: str) -> Any:
        """An attribute that the traced code has set."""
        if self.assigned[name] is ABSENT:
            raise AttributeError(f"{type(self.target).__name__!r} object has no attribute {name!r}")
        kind = type(self.target)
        setters = (
            kind.__setattr__,
            getattr(inspect.getattr_static(kind, name, None), "__set__", None),
        )
        if any(hasattr(x, "__code__") for x in setters):
            raise refuse(
                f"{kind.__name__} has code of its own for setting {name}, so its value is unknown",
                "Keep the value in a local variable too",
            )
        return self.assigned[name]

    def stores(self) -> Iterator[Store]:
        for name, value in self.assigned.items():
            latest = (self.namespace or {}).get(name, value)
            if latest is ABSENT:
                yield Store(_delete, self.source, (name,))
            else:
                yield Store(setattr, self.source, (name, latest))


def _delete(target: Any, name: str) -> None:
    with suppress(AttributeError):  # The traced code may have set it itself.
        delattr(target, name)


class Proxy:
    """Stands in for an object or a module of the user's."""

    __slots__ = ("_watched",)

    def __getattribute__(self, name: str) -> Any:
        state = watched(self)
        if name == "__class__" and name not in sys._getframe(1).f_code.co_names:
            return type(state.target)  # For isinstance, which reads nothing from the class.
        if name == "__dict__" and state.namespace is None:
            state.namespace = state.read(self, name)
            for earlier in list(state.assigned.items()):
                state.assign(*earlier)
        if state.namespace is not None and name in state.namespace:
            return state.namespace[name]
        return state.recall(name) if name in state.assigned else state.read(self, name)

    def __setattr__(self, name: str, value: Any) -> None:
        state = watched(self)
        if isinstance(inspect.getattr_static(state.target, name, None), property):
            state.read(self, f"{name}=")(value)
        else:
            state.assign(name, value)

    def __delattr__(self, name: str) -> None:
        getattr(self, name)
        watched(self).assign(name, ABSENT)

    def __eq__(self, other: object) -> bool:
        if isinstance(self, SimpleNamespace | Namespace) and isinstance(
            other, type(watched(self).target)
        ):
            return vars(self) == vars(other)
        return other is self or other is watched(self).target

    def __hash__(self) -> int:
        return hash(watched(self).target)

    def __repr__(self) -> str:
        return repr(watched(self).target)


def watched(proxy: Proxy) -> Watched:
    state: Watched = object.__getattribute__(proxy, "_watched")
    return state


def make_proxy(state: Watched) -> Proxy:
    kind: type = type(state.target)
    proxy: Proxy = object.__new__(_proxy_class(kind))
    object.__setattr__(proxy, "_watched", state)
    return proxy


@functools.lru_cache(maxsize=256)
def _proxy_class(kind: type) -> type:
    """Python looks operators up on the class, so a proxy's needs those that `kind` defines."""

    def forward(name: str) -> Callable[..., Any]:
        return lambda self, *args, **options: getattr(self, name)(*args, **options)

    special: dict[str, Any] = {
        name: forward(name)
        for base in kind.__mro__[:-1]
        for name, member in vars(base).items()
        if name.startswith("__") and name not in _NOT_FORWARDED and inspect.isfunction(member)
    }
    if hasattr(kind, "__dataclass_fields__"):  # `replace` and `asdict` look on the class too.
        special["__dataclass_fields__"] = kind.__dataclass_fields__
    return type(kind.__name__, (Proxy,), {"__slots__": (), "__hash__": Proxy.__hash__, **special})
