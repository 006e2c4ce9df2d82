"""Stand-ins for objects, modules and classes, which pass every attribute through the watcher."""

import functools
import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Protocol

from eqsat.frontend.tracing.boundary.classify import NAMESPACES
from eqsat.frontend.tracing.boundary.writes import ABSENT, DeferredWrite
from eqsat.frontend.tracing.launcher import Source
from eqsat.frontend.tracing.trace import Role, current_trace, refuse, refuse_state

_NOT_FORWARDED = frozenset([
    "__class__", "__class_getitem__", "__del__", "__delattr__", "__getattr__", "__getattribute__",
    "__init__", "__init_subclass__", "__new__", "__setattr__", "__slots__",
])  # fmt: skip


class Attributes(Protocol):
    """Looks up and sets attributes for proxies, as Python would on the real objects."""

    def read(self, proxy: Any, name: str) -> Any: ...
    def write(self, proxy: Any, name: str, value: Any) -> None: ...
    def inherited(self, proxy: Any, after: Any, name: str) -> Any: ...
    def instantiate(self, proxy: Any, args: Any, options: Any) -> Any: ...


@dataclass
class Watched:
    """An object from outside the traced function, or a blank one in place of one that it makes."""

    target: Any
    source: Source
    objects: Attributes
    role: Role
    is_new: bool = False
    assigned: dict[str, Any] = field(default_factory=dict)
    """What the traced code has set, or ABSENT if it deleted it. The real object is unchanged."""
    deleted: dict[str, None] = field(default_factory=dict)
    read: set[str] = field(default_factory=set)
    namespace: dict[str, Any] | None = None
    """The working copy of `__dict__`, once the traced code has asked for it."""

    def assign(self, name: str, value: Any) -> None:
        if value is ABSENT:
            self.deleted[name] = None
        self.assigned[name] = value
        if self.namespace is not None and value is ABSENT:
            self.namespace.pop(name, None)
        elif self.namespace is not None:
            self.namespace[name] = value

    def stores(self) -> Iterator[DeferredWrite]:
        # The class's own `__setattr__` has been traced, so it must not run again.
        base = type if isinstance(self.target, type) else object
        yield from (DeferredWrite(_delete, self.source, (name,)) for name in self.deleted)
        for name, value in self.assigned.items():
            latest = value if self.namespace is None else self.namespace.get(name, ABSENT)
            if latest is not ABSENT:
                yield DeferredWrite(base.__setattr__, self.source, (name, latest))


def _delete(target: Any, name: str) -> None:
    with suppress(AttributeError):  # The traced code may have set it itself.
        delattr(target, name)


class Proxy:
    """Its real `__dict__` is what has been assigned, so that `object.__setattr__` works on it."""

    __slots__ = ("__dict__", "_watched")

    def __getattribute__(self, name: str) -> Any:
        state = watched(self)
        if name == "__class__" and name not in sys._getframe(1).f_code.co_names:
            return type(state.target)  # For isinstance, which reads nothing from the class.
        return state.objects.read(self, name)

    def __setattr__(self, name: str, value: Any) -> None:
        watched(self).objects.write(self, name, value)

    def __delattr__(self, name: str) -> None:
        if not isinstance(getattr(type(watched(self).target), name, None), property):
            getattr(self, name)
        watched(self).objects.write(self, name, ABSENT)

    def __eq__(self, other: object) -> bool:
        kind = type(watched(self).target)
        return (
            vars(self) == vars(other)
            if kind in NAMESPACES and isinstance(other, kind)
            else other is self
        )

    def __hash__(self) -> int:
        state = watched(self)
        if state.is_new:
            raise refuse("this hashes an object that the function has made", "Use a list")
        current_trace().launcher.require("hash({}) == {}", state.source, hash(state.target))
        return hash(state.target)

    def __repr__(self) -> str:
        raise refuse("Python needs the text of an object here", "Format it outside")


class ClassProxy(Proxy):
    """Stands in for a class of the user's."""

    __slots__ = ()

    def __call__(self, /, *args: Any, **options: Any) -> Any:
        return watched(self).objects.instantiate(self, args, options)

    def __instancecheck__(self, instance: object) -> bool:
        return issubclass(real_type(instance), watched(self).target)

    def __or__(self, other: Any) -> Any:
        return watched(self).target | real(other)

    def __ror__(self, other: Any) -> Any:
        return real(other) | watched(self).target

    def __subclasscheck__(self, kind: type) -> bool:
        return issubclass(real(kind), watched(self).target)


class Opaque:
    """Stands in for what has state that no guard can watch. It can be passed on, but not used."""

    __slots__ = ("_name",)

    def __getattribute__(self, name: str) -> Any:
        return _refuse_use(self)


def _refuse_use(opaque: Opaque, *_: Any, **__: Any) -> Any:
    name, kind = object.__getattribute__(opaque, "_name"), type(opaque).__name__
    raise refuse_state(f"the function uses {name}, a {kind}, whose state cannot be watched")


def make_opaque(value: Any, name: str) -> Opaque:
    """Python looks operators up on the class, so its own has each that the value's has."""
    kind = type(value)
    operators = (x for x in dir(kind) if x.startswith("__") and callable(getattr(kind, x, None)))
    special = {x: _refuse_use for x in operators if x not in _NOT_FORWARDED or "attr" in x}
    opaque: Opaque = object.__new__(
        type(kind.__name__, (Opaque,), {"__slots__": (), "__bool__": _refuse_use, **special})
    )
    object.__setattr__(opaque, "_name", name)
    return opaque


def watched(proxy: Proxy) -> Watched:
    state: Watched = object.__getattribute__(proxy, "_watched")
    return state


def is_proxy(value: Any) -> bool:
    return issubclass(type(value), Proxy)


def real(value: Any) -> Any:
    return watched(value).target if is_proxy(value) else value


def real_type(value: Any) -> Any:
    """The type of the value that this is, or stands in for."""
    return type(watched(value).target) if is_proxy(value) else value.__class__


def make_proxy(state: Watched) -> Proxy:
    kind: Any = type(state.target)
    proxy: Proxy = object.__new__(ClassProxy if issubclass(kind, type) else _proxy_class(kind))
    object.__setattr__(proxy, "_watched", state)
    state.assigned = object.__getattribute__(proxy, "__dict__")
    return proxy


@functools.lru_cache(maxsize=256)
def _proxy_class(kind: type) -> type:
    """Python looks operators up on the class, so a proxy's needs those that `kind` defines."""

    def forward(name: str) -> Callable[..., Any]:
        return lambda self, *args, **options: getattr(self, name)(*args, **options)

    special: dict[str, Any] = {
        name: member and forward(name)
        for base in kind.__mro__[-2::-1]
        for name, member in vars(base).items()
        if name.startswith("__") and name not in _NOT_FORWARDED and _is_special(name, member)
    }
    if hasattr(kind, "__dataclass_fields__"):  # `replace` and `asdict` look on the class too.
        special["__dataclass_fields__"] = kind.__dataclass_fields__
    return type(kind.__name__, (Proxy,), {"__slots__": (), "__hash__": Proxy.__hash__, **special})


def _is_special(name: str, member: Any) -> bool:
    """Whether this is a method in Python, compiled or not, or the None that switches one off."""
    is_method = inspect.isfunction(member) or (callable(member) and hasattr(member, "__wrapped__"))
    return is_method or (member is None and name in ("__hash__", "__array_ufunc__"))
