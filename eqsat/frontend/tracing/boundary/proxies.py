"""Stand-ins for namespaces, which pass every name that is read through the trace's watcher."""

import functools
import inspect
import sys
from argparse import Namespace
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, NamedTuple

from eqsat.frontend.tracing.launcher import Source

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


class Watched(NamedTuple):
    """An object from outside the traced function."""

    target: Any
    source: Source
    read: Callable[["Proxy", str], Any]
    assigned: dict[str, Any]
    """The attributes that the traced code has set, which the real object does not have yet."""


class Proxy:
    """Stands in for an object or a module of the user's."""

    __slots__ = ("_watched",)

    def __getattribute__(self, name: str) -> Any:
        state = watched(self)
        if name == "__class__" and name not in sys._getframe(1).f_code.co_names:
            return type(state.target)  # For isinstance, which reads nothing from the class.
        return state.assigned[name] if name in state.assigned else state.read(self, name)

    def __setattr__(self, name: str, value: Any) -> None:
        state = watched(self)
        if isinstance(inspect.getattr_static(state.target, name, None), property):
            state.read(self, f"{name}=")(value)
        else:
            state.assigned[name] = value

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
