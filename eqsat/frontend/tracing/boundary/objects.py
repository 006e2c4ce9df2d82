"""Attributes of the user's objects, modules and classes, looked up as Python does.

Methods, properties and `__getattr__` are traced like any other function, with a proxy as `self`.
None of the user's code ever runs on a real object.
"""

import abc
import enum
import inspect
from types import FunctionType, GetSetDescriptorType, MemberDescriptorType, MethodType, ModuleType
from typing import Any

from eqsat.frontend.tracing.boundary.admissions import Admissions
from eqsat.frontend.tracing.boundary.classify import is_immutable, is_pure, is_users
from eqsat.frontend.tracing.boundary.proxies import Proxy, Watched, make_proxy, real, watched
from eqsat.frontend.tracing.boundary.writes import ABSENT
from eqsat.frontend.tracing.errors import is_standard_library
from eqsat.frontend.tracing.interception import Arguments, Options
from eqsat.frontend.tracing.launcher import LauncherBuilder, Source
from eqsat.frontend.tracing.trace import Role, current_trace, refuse, refuse_state


class Inlined:
    """A callable that a trace replaces by the function that it wraps."""

    __wrapped__: Any


# Getting one of these runs none of the user's code.
_INERT = (
    FunctionType, classmethod, staticmethod, Inlined, MemberDescriptorType, GetSetDescriptorType
)  # fmt: skip


class Proxies:
    """The proxies of one trace."""

    def __init__(self, watcher: Admissions, launcher: LauncherBuilder) -> None:
        self._watcher, self._launcher = watcher, launcher
        self.outside: dict[int, Watched] = {}

    def proxy(self, target: Any, source: Source, role: Role) -> Proxy:
        state = self.outside[id(target)] = Watched(target, source, self, role)
        self._watcher.collectors.append(state.stores)
        return make_proxy(state)

    def instantiate(self, proxy: Proxy, args: Arguments, options: Options) -> Proxy:
        made = self._blank(watched(proxy).target)
        self._bound(made, "__init__")(*args, **options)
        return made

    def _blank(self, kind: Any) -> Proxy:
        has_hooks = kind.__new__ is not object.__new__ or hasattr(kind, "__del__")
        if has_hooks or type(kind) not in (type, abc.ABCMeta):
            cause = f"{kind.__name__} has a metaclass, `__new__` or `__del__`"
            raise refuse(cause, "Make the object outside the jitted function")
        blank = kind.__new__(kind)
        source = self._launcher.constant(blank)
        return make_proxy(Watched(blank, source, self, Role.CAPTURED, is_new=True))

    def read(self, proxy: Proxy, name: str) -> Any:
        state = watched(proxy)
        target, kind = state.target, type(state.target)
        if name == "__dict__":
            return self._namespace(state)
        if name == "__dataclass_fields__":
            return getattr(target, name)
        if name == "__reduce_ex__" and _is_copied_plainly(kind):
            return lambda _: (lambda: self._blank(kind), (), dict(self._namespace(state)))
        if name == "__call__" and isinstance(target, Inlined):
            name = "__wrapped__"
        elif isinstance(kind.__getattribute__, FunctionType):
            raise refuse(f"{kind.__name__} defines `__getattribute__`", "Use `__getattr__`")
        state.read.add(name)
        if isinstance(_member(kind, name), property):
            return self._property(proxy, name)
        value = self._assigned(state, name)
        if value is not ABSENT:
            return value
        return self._unassigned(proxy, name)

    def _property(self, proxy: Proxy, name: str) -> Any:
        kind = type(watched(proxy).target)
        try:
            return self._accessor(kind, name, "fget")(proxy)
        except AttributeError:
            if hasattr(kind, "__getattr__"):
                raise refuse(
                    f"the property {name} raises AttributeError", "Return a default"
                ) from None
            raise

    def write(self, proxy: Proxy, name: str, value: Any) -> None:
        """Set an attribute, or with ABSENT delete it."""
        kind = type(watched(proxy).target)
        hook, arguments = ("__delattr__", ()) if value is ABSENT else ("__setattr__", (value,))
        if isinstance(_member(kind, hook), FunctionType):
            self._bound(proxy, hook)(name, *arguments)
        else:
            self.write_directly(proxy, name, value)

    def write_directly(self, proxy: Proxy, name: str, value: Any) -> None:
        state = watched(proxy)
        kind, member = type(state.target), _member(type(state.target), name)
        if isinstance(member, property) and value is ABSENT:
            self._accessor(kind, name, "fdel")(proxy)
        elif isinstance(member, property):
            self._accessor(kind, name, "fset")(proxy, value)
        elif isinstance(member, MemberDescriptorType):
            state.assign(name, value)
        elif hasattr(type(member), "__set__") or not hasattr(state.target, "__dict__"):
            raise refuse(f"{kind.__name__} has rules for setting {name}", "Use a property")
        else:
            state.assign(name, value)

    def inherited(self, proxy: Proxy, after: type, name: str) -> Any:
        """What `super(after, proxy)` gives for a name."""
        target = watched(proxy).target
        kind = target if isinstance(target, type) else type(target)
        bases = kind.__mro__[kind.__mro__.index(after) + 1 :]
        member = next((vars(base)[name] for base in bases if name in vars(base)), ABSENT)
        if member is object.__setattr__:
            return MethodType(self.write_directly, proxy)
        if member is object.__init__:
            return lambda: None
        if not isinstance(member, FunctionType | classmethod | staticmethod | property):
            raise refuse(f"super().{name} is not a method in Python", "Name its class instead")
        source = self._launcher.derive("getattr(super({}, {}), {})", after, kind, name)
        if isinstance(member, property):
            return self._watcher.attribute(member, source, "fget")(proxy)
        method = self._watcher.admit(getattr(super(after, kind), name), source, name)
        is_bound = isinstance(member, FunctionType) and kind is not target
        return MethodType(method, proxy) if is_bound else method

    def _bound(self, proxy: Proxy, name: str) -> Any:
        kind = type(watched(proxy).target)
        if getattr(kind, name) is object.__init__:
            return lambda: None
        return MethodType(self._watcher.attribute(kind, self._launcher.constant(kind), name), proxy)

    def _accessor(self, kind: type, name: str, which: str) -> Any:
        source = self._launcher.derive("getattr({}, {})", kind, name)
        return self._watcher.attribute(getattr(kind, name), source, which)

    def _namespace(self, state: Watched) -> dict[str, Any]:
        if state.is_new:
            return state.assigned
        if state.namespace is None:
            state.namespace = self._watcher.attribute(
                state.target, state.source, "__dict__", state.role
            )
            for earlier in list(state.assigned.items()):
                state.assign(*earlier)
        return state.namespace

    def _assigned(self, state: Watched, name: str) -> Any:
        """What the traced code has set on the object, or ABSENT if it has not touched the name."""
        target, namespace = state.target, state.namespace
        value = (state.assigned if namespace is None else namespace).get(name, ABSENT)
        if value is not ABSENT:
            return value
        if name in state.assigned or (namespace is not None and name in vars(target)):
            if _member(type(target), name) is ABSENT and not hasattr(type(target), "__getattr__"):
                raise AttributeError(f"{type(target).__name__!r} object has no attribute {name!r}")
            raise refuse(f"{name} is read after it is deleted", "Set it to None instead")
        bases = (target if isinstance(target, type) else type(target)).__mro__
        if any(name in self.outside[id(x)].assigned for x in bases if id(x) in self.outside):
            cause = f"{name} is set on a class, and then read through an object or a subclass"
            raise refuse(cause, "Read it through that class")
        return ABSENT

    def _unassigned(self, proxy: Proxy, name: str) -> Any:
        state = watched(proxy)
        target, kind = state.target, type(state.target)
        found = inspect.getattr_static(target, name, ABSENT)
        is_empty_slot = isinstance(found, MemberDescriptorType) and not _has_slot(target, name)
        if found is ABSENT or is_empty_slot:
            return self._missing(proxy, name)
        is_inherited = found is _member(target if isinstance(target, type) else kind, name)
        if is_inherited and hasattr(type(found), "__get__") and not isinstance(found, _INERT):
            # A cached property is out of the way once it has a value.
            self._launcher.require("{} not in getattr({}, {}, ())", name, state.source, "__dict__")
            raise refuse(f"{kind.__name__}.{name} is a {type(found).__name__}", "Use a property")
        if not state.is_new:
            return self._watcher.attribute(target, state.source, name, state.role)
        if isinstance(found, FunctionType | Inlined):
            return self._bound(proxy, name)
        return self._watcher.attribute(target, state.source, name)

    def _missing(self, proxy: Proxy, name: str) -> Any:
        state = watched(proxy)
        target, kind = state.target, type(state.target)
        if isinstance(target, ModuleType | type) and inspect.getattr_static(
            target, "__getattr__", None
        ):
            raise refuse_state(f"{name} is computed by the `__getattr__` of a module or a class")
        if not hasattr(kind, "__getattr__"):
            self._launcher.require("not hasattr({}, {})", state.source, name)
            return getattr(target, name)
        self._launcher.require(
            "{}({}, {}, None) is None", inspect.getattr_static, state.source, name
        )
        return self._bound(proxy, "__getattr__")(name)


class Super:
    """What `super()` gives in a traced method."""

    def __init__(self, after: Any, proxy: Proxy) -> None:
        object.__setattr__(self, "arguments", (real(after), proxy))

    def __getattribute__(self, name: str) -> Any:
        after, proxy = object.__getattribute__(self, "arguments")
        return watched(proxy).objects.inherited(proxy, after, name)


def _member(kind: type, name: str) -> Any:
    return next((vars(base)[name] for base in kind.__mro__ if name in vars(base)), ABSENT)


def _is_copied_plainly(kind: type) -> bool:
    hooks = ("__reduce_ex__", "__reduce__", "__getstate__")
    is_default = all(getattr(kind, hook) is getattr(object, hook) for hook in hooks)
    return is_default and not hasattr(kind, "__slots__")


def _has_slot(target: Any, name: str) -> bool:
    try:
        object.__getattribute__(target, name)
    except AttributeError:
        return False
    return True


def guard_real_class(kind: type, launcher: LauncherBuilder, package: str) -> None:
    """Admit a class that has to stay real: an enum, a named tuple, an exception or a library's."""
    current_trace().real_classes.add(kind)
    members = []
    for base in kind.__mro__:
        if is_users(base.__module__, package):
            members += [(base, name, member) for name, member in vars(base).items()]
        elif not is_pure(base.__module__, base.__name__) and not issubclass(kind, BaseException):
            raise refuse_state(f"the function uses the class {base.__name__}")
    for base, name, member in members:
        if _is_users_code(member) or not (_is_internal(name, member) or _is_constant(member)):
            cause = f"{base.__name__}.{name} cannot be watched, as its class is not a plain one"
            raise refuse(cause, "Use a dataclass, or a function in place of the method")
        if not _is_internal(name, member) and not isinstance(member, enum.Enum):
            launcher.require("getattr({}, {}) is {}", base, name, member)


def _is_constant(member: Any) -> bool:
    return is_immutable(member.value if isinstance(member, enum.Enum) else member)


def _is_users_code(member: Any) -> bool:
    function = getattr(member, "fget", None) or getattr(member, "__func__", member)
    if not isinstance(function, FunctionType) or function.__name__ == "__annotate__":
        return False
    filename = function.__code__.co_filename
    return not is_standard_library(filename) and not function.__globals__.get("_tuple_new")


def _is_internal(name: str, member: Any) -> bool:
    """Whether a member is the bookkeeping of Python, `enum` or `namedtuple`."""
    is_field = type(member).__name__ == "_tuplegetter" or isinstance(member, enum.property)
    is_reserved = name.startswith("_") and name.endswith("_")
    return is_field or is_reserved or name in ("_field_defaults", "_make", "_replace", "_asdict")
