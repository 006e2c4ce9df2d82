"""Lets a traced function read its arguments and its surroundings without ever going stale.

Every value from outside passes through `Watcher.admit`, with the way the launcher can read it
again. Arrays and changing numbers become parameters of the kernel; constants become guards;
functions, objects and containers are replaced by stand-ins through which reading goes on. Whatever
fits none of these, such as a file or a random generator, is refused where it is first used.
"""

import collections
import copy
import enum
import functools
import itertools
from collections.abc import Hashable
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from eqsat.frontend.dlpack import is_foreign_array, shared_array
from eqsat.frontend.tracing.boundary import classify, libraries
from eqsat.frontend.tracing.boundary.admissions import Admissions
from eqsat.frontend.tracing.boundary.classify import is_immutable, is_pure, is_users
from eqsat.frontend.tracing.boundary.functions import FunctionCopies
from eqsat.frontend.tracing.boundary.history import History
from eqsat.frontend.tracing.boundary.objects import Inlined, Proxies, guard_real_class
from eqsat.frontend.tracing.boundary.parameters import Inputs
from eqsat.frontend.tracing.boundary.proxies import is_proxy, make_opaque
from eqsat.frontend.tracing.boundary.writes import Log, changes_to
from eqsat.frontend.tracing.interception import rebuild_sequence
from eqsat.frontend.tracing.launcher import Source
from eqsat.frontend.tracing.trace import Input, Role, Trace, refuse

# A longer sequence of constants is checked as a whole, not item by item.
_MAX_SEPARATE_ITEMS = 16
_MAX_PAIRED = 4


class Watcher(Admissions):
    """The outside world, as one trace sees it."""

    def __init__(self, trace: Trace, inputs: Inputs, history: History, package: str) -> None:
        super().__init__(trace.launcher)
        self._trace, self._inputs = trace, inputs
        self._history, self._package = history, package
        self._rows: set[int] = set()  # The ids of the items of long sequences.
        self.objects = Proxies(self, trace.launcher)
        self.functions = FunctionCopies(self, trace.launcher, history)
        self.logs: list[Hashable] = []

    def admit(self, value: Any, source: Source, name: str, role: Role = Role.CAPTURED) -> Any:
        kind = type(value)
        is_number = kind in (int, float) or (
            issubclass(kind, np.number) and value.dtype.kind in "iuf"
        )
        if is_number and not (self._trace.tests_identity and self.knows(value)):
            number = self._inputs.number(value, source, name, role)
            if self._trace.tests_identity:
                self._admitted[id(value)] = value, number, source
            return number
        if kind is not tuple and not is_number and is_immutable(value):
            self._trace.require_same(source, value)
            if isinstance(value, enum.Enum):
                guard_real_class(kind, self._launcher, self._package)
            return value
        if self.knows(value):
            _, stand_in, first = self._admitted[id(value)]
            if source != first:
                self._launcher.require("{} is {}", source, first)
            return stand_in
        self._launcher.require("type({}) is {}", source, kind)
        stand_in = self._stand_in(value, source, name, role)
        # Unless the function can tell, one kernel serves `f(x, x)` and `f(x, y)` alike.
        is_data = issubclass(kind, np.ndarray | tuple) or is_foreign_array(value)
        if self._trace.tests_identity or not is_data:
            self.remember(value, stand_in, source)
        elif stand_in is not value and type(stand_in) is kind:
            self.sources[id(stand_in)] = stand_in, source
        return stand_in

    def require_separate(self, has_stores: bool) -> None:
        """Objects that had stand-ins of their own must not turn out to be one."""
        groups = collections.defaultdict(list)
        for value, stand_in, source in self._admitted.values():
            can_tell = has_stores or self._trace.tests_identity or is_proxy(stand_in)
            if can_tell and not isinstance(value, type | ModuleType | MethodType):
                groups[type(value)].append(source)
        for sources in groups.values():
            if len(sources) > _MAX_PAIRED:
                identities = ", ".join(["id({})"] * len(sources))
                self._launcher.require(f"len({{{{{identities}}}}}) == {len(sources)}", *sources)
            else:
                for pair in itertools.combinations(sources, 2):
                    self._launcher.require("{} is not {}", *pair)
        if has_stores:
            self._refuse_shared_namespaces()

    def _refuse_shared_namespaces(self) -> None:
        """An attribute is also a global, or an item of `vars`, but its stand-ins are separate."""
        for state in self.objects.outside.values():
            namespace = getattr(state.target, "__dict__", None)
            read, assigned = self.functions.names_used_in(namespace)
            is_container = self.knows(namespace) and state.namespace is None
            if is_container or assigned & state.read or (read | assigned) & state.assigned.keys():
                cause = "a variable is changed, and is reached both as an attribute and by name"
                raise refuse(cause, "Reach it in one way")

    def release(self) -> None:
        """Let go of the caller's objects now: our cycles of references would keep them longer."""
        for held in (self._admitted, self.sources, self.collectors, self.objects.outside):
            held.clear()
        self._trace.inputs.clear()

    def _stand_in(self, value: Any, source: Source, name: str, role: Role) -> Any:
        kind, package = type(value), self._package
        if issubclass(kind, np.ndarray):
            return self._array(value, source, name, role)
        if is_foreign_array(value):
            return self._foreign_array(value, source, name, role)
        if kind is tuple or (issubclass(kind, tuple) and hasattr(kind, "_make")):
            guard_real_class(kind, self._launcher, package)
            return rebuild_sequence(value, self._items(value, source, name, role))
        if kind in (list, set, *classify.DICTS):
            return self._container(value, source, name, role)
        if kind is FunctionType and classify.is_users_function(value, package):
            return self.functions.twin_of(value, source)
        if kind is FunctionType and libraries.only_silences_errors(value):
            self._launcher.require("{} is {}", source, value)
            return self.attribute(value, source, "__wrapped__")
        if kind is MethodType or kind is functools.partial:
            return self._wrapper(value, source, role)
        if issubclass(kind, type):
            return self._class(value, source, role)
        is_own_module = kind is ModuleType and is_users(value.__name__, package)
        is_plain = kind in classify.NAMESPACES or classify.is_plain_class(kind, package)
        if is_own_module or is_plain or issubclass(kind, Inlined):
            return self.objects.proxy(value, source, role)
        return self._library_value(value, source, name)

    def _class(self, value: type, source: Source, role: Role) -> Any:
        self._launcher.require("{} is {}", source, value)
        if classify.is_plain_class(value, self._package):
            return self.objects.proxy(value, source, role)
        guard_real_class(value, self._launcher, self._package)
        return libraries.stand_in(value, is_called=False)

    def _library_value(self, value: Any, source: Source, name: str) -> Any:
        if not _is_pure_library_value(value):
            return make_opaque(value, name)
        self._launcher.require("{} is {}", source, value)
        if isinstance(value, ModuleType):
            return libraries.LibraryModule(value, self.admit)
        return libraries.stand_in(value, is_called=False)

    def _array(self, value: Any, source: Source, name: str, role: Role) -> Any:
        if role is Role.CAPTURED and type(value) is np.ndarray and value.dtype.kind in "cSUMm":
            self._trace.pin(Input(role, source, value))
            self._inputs.constants.append(source)
            return np.broadcast_to(value, value.shape)  # A constant, which must not be written.
        return self._inputs.array(value, source, name, role)

    def _foreign_array(self, value: Any, source: Source, name: str, role: Role) -> Any:
        """A torch or JAX array, seen as the NumPy array that shares its memory."""
        try:
            shared = shared_array(value)
        except BufferError as error:
            way_out = "Pass an array on the CPU that needs no gradient"
            raise refuse(f"{name} cannot be read through DLPack ({error})", way_out) from None
        place = self._launcher.derive("{}({})", shared_array, source)
        return self._inputs.array(shared, place, name, role)

    def _items(self, value: Any, source: Source, name: str, role: Role) -> list[Any]:
        is_long = len(value) > _MAX_SEPARATE_ITEMS or id(value) in self._rows
        if is_long and all(map(is_immutable, value)):
            self._trace.require_same(source, copy.copy(value))
            return list(value)
        if is_long:
            self._rows.update(map(id, value))
        self._launcher.require("len({}) == {}", source, len(value))
        return [self._item(value, source, key, name, role) for key in range(len(value))]

    def _item(self, container: Any, source: Source, key: Any, name: str, role: Role) -> Any:
        place = self._launcher.derive("{}[{}]", source, key)
        return self.admit(container[key], place, f"{name}_{key}", role)

    def _container(self, value: Any, source: Source, name: str, role: Role) -> Any:
        if isinstance(value, list) and self._history.is_log.get(source.path):
            log = Log(source, self._history)
            self.logs.append(source.path)
            self.collectors.append(log.stores)
            return log
        if not isinstance(value, list) and not all(map(_is_constant_key, value)):
            raise refuse(f"the keys of {name} are objects", "Use numbers or strings")
        working = self.remember(value, copy.copy(value), source)
        if isinstance(value, list):
            working[:] = self._items(value, source, name, role)
        elif isinstance(value, set):
            self._trace.require_same(self._launcher.derive("list({})", source), list(value))
        else:
            self._fill_dict(working, value, source, name, role)
        self.collectors.append(changes_to(working, source, self._history))
        return working

    def _fill_dict(self, working: Any, value: Any, source: Source, name: str, role: Role) -> None:
        if all(type(key) is str for key in value):
            self._launcher.require("list({}) == {}", source, list(value))
        else:  # 1, 1.0 and True are equal.
            self._trace.require_same(self._launcher.derive("list({})", source), list(value))
        if isinstance(value, collections.defaultdict):
            working.default_factory = self.attribute(value, source, "default_factory")
        for key in value:
            working[key] = self._item(value, source, key, name, role)

    def _wrapper(self, value: Any, source: Source, role: Role) -> Any:
        part = functools.partial(self.attribute, value, source, role=role)
        if isinstance(value, MethodType):
            return MethodType(part("__func__"), part("__self__"))
        return functools.partial(part("func"), *part("args"), **part("keywords"))


def _is_constant_key(key: object) -> bool:
    return is_immutable(key) or (isinstance(key, type) and is_pure(key.__module__))


def _is_pure_library_value(value: Any) -> bool:
    if isinstance(value, ModuleType):
        return is_pure(value.__name__)
    if libraries.is_library_function(value) or classify.is_sentinel(value):
        return True
    is_bound = not isinstance(getattr(value, "__self__", None), ModuleType | None)
    is_function = isinstance(value, FunctionType | BuiltinFunctionType) and not is_bound
    may_hold_code = bool(getattr(value, "__closure__", None))
    return is_function and not may_hold_code and is_pure(value.__module__, value.__name__)
