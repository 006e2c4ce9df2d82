"""Lets a traced function read its arguments and its surroundings without ever going stale.

Every value from outside passes through `Watcher.admit`, with the way the launcher can read it
again. Arrays and changing numbers become parameters of the kernel; constants become checks;
functions, objects and containers are replaced by stand-ins through which reading goes on. Whatever
fits none of these makes the trace volatile, so the function is traced again on the next call.
"""

import builtins
import collections
import copy
import enum
import functools
import inspect
import operator
from collections.abc import Iterator
from types import BuiltinFunctionType, CellType, FrameType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from eqsat.frontend.dlpack import is_foreign_array, shared_array
from eqsat.frontend.tracing.boundary import libraries
from eqsat.frontend.tracing.boundary.classify import (
    is_immutable,
    is_plain_object,
    is_pure,
    is_users,
)
from eqsat.frontend.tracing.boundary.parameters import Inputs
from eqsat.frontend.tracing.boundary.proxies import Globals, Proxy, Watched, make_proxy, watched
from eqsat.frontend.tracing.boundary.writes import ABSENT, Effects, Store, can_be_tally
from eqsat.frontend.tracing.bytecode import is_being_called, tallies
from eqsat.frontend.tracing.errors import is_standard_library
from eqsat.frontend.tracing.interception import rebuild_sequence
from eqsat.frontend.tracing.launcher import Source
from eqsat.frontend.tracing.standins.operands import as_array
from eqsat.frontend.tracing.trace import Input, Role, Trace, refuse

_DICTS = (dict, collections.OrderedDict, collections.defaultdict, collections.Counter)
# A longer sequence of constants is checked as a whole, not item by item.
_MAX_SEPARATE_ITEMS = 16
# Python reads these from a function's globals without asking `__missing__`.
_MODULE_FACTS = ("__name__", "__package__", "__spec__")


class Inlined:
    """A callable that a trace replaces by the function that it wraps."""

    __wrapped__: Any


class Watcher:
    """The outside world, as one trace sees it."""

    def __init__(self, trace: Trace, inputs: Inputs, package: str, allow_tallies: bool) -> None:
        self._trace, self._launcher, self._inputs = trace, trace.launcher, inputs
        self._package, self._allow_tallies = package, allow_tallies
        self._admitted: dict[int, tuple[Any, Any, Source]] = {}
        self._globals: dict[int, Globals] = {}
        self._rows: set[int] = set()  # The ids of the items of long sequences.
        self.effects = Effects()
        self.has_handlers = False
        """Whether any of the traced code has a `try` or a `with`."""
        self.sources: dict[int, tuple[Any, Source]] = {}
        """For the id of each stand-in for an object, that stand-in and where the object is."""

    def admit(self, value: Any, source: Source, name: str, role: Role = Role.CAPTURED) -> Any:
        """Return what the traced code gets for `value`, which the launcher finds at `source`."""
        kind = type(value)
        if isinstance(value, np.ndarray):
            return self._array(value, source, name, role)
        if is_foreign_array(value):
            return self._foreign_array(value, source, name, role)
        if kind in (int, float) or (isinstance(value, np.number) and value.dtype.kind in "iuf"):
            return self._inputs.number(value, source, name, role)
        if isinstance(value, tuple) and (kind is tuple or hasattr(kind, "_make")):
            self._launcher.require("type({}) is {}", source, kind)
            self._admit_class(kind)
            return rebuild_sequence(value, self._items(value, source, name, role))
        if is_immutable(value) or (kind is slice and is_immutable(value.__reduce__()[1])):
            self._trace.require_same(source, value)
            if isinstance(value, enum.Enum):
                self._admit_enum(kind)
            return value
        if id(value) in self._admitted:
            _, stand_in, first = self._admitted[id(value)]
            if source != first:
                self._launcher.require("{} is {}", source, first)
            return stand_in
        return self._remember(value, self._object(value, source, name, role), source)

    def release(self) -> None:
        """Let go of the caller's objects now: our cycles of references would keep them longer."""
        self._admitted.clear()
        self.sources.clear()
        self.effects.pending.clear()
        self._trace.inputs.clear()

    def _remember(self, value: Any, stand_in: Any, source: Source) -> Any:
        self._admitted[id(value)] = value, stand_in, source
        self.sources[id(stand_in)] = stand_in, source
        return stand_in

    def _array(self, value: Any, source: Source, name: str, role: Role) -> Any:
        is_plain = type(value) in (np.ndarray, np.memmap)
        if role is Role.CAPTURED and is_plain and value.dtype.kind in "cSUMm":
            self._trace.pin(Input(role, source, value))
            return np.broadcast_to(value, value.shape)
        if role is Role.CAPTURED and (not is_plain or value.dtype.hasobject):
            self._trace.mark_volatile(f"it uses {name}, which is not a plain array of numbers")
            return value
        return self._inputs.array(value, source, name, role) if is_plain else as_array(value)

    def _foreign_array(self, value: Any, source: Source, name: str, role: Role) -> Any:
        """A torch or JAX array, seen as the NumPy array that shares its memory."""
        try:
            shared = shared_array(value)
        except BufferError as error:
            way_out = "Pass an array on the CPU that needs no gradient"
            raise refuse(f"{name} cannot be read through DLPack ({error})", way_out) from None
        self._launcher.require("type({}) is {}", source, type(value))
        place = self._launcher.derive("{}({})", shared_array, source)
        return self._inputs.array(shared, place, name, role)

    def _object(self, value: Any, source: Source, name: str, role: Role) -> Any:
        kind = type(value)
        if kind in (list, set, *_DICTS):
            return self._container(value, source, name, role)
        if kind is FunctionType and is_users(value.__globals__.get("__name__"), self._package):
            return self._function(value, source)
        if kind is MethodType or kind is functools.partial or isinstance(value, Inlined):
            self._launcher.require("type({}) is {}", source, kind)
            return self._wrapper(value, source, name, role)
        is_own_module = kind is ModuleType and is_users(value.__name__, self._package)
        if is_own_module or is_plain_object(value, self._package):
            self._launcher.require("type({}) is {}", source, kind)
            read = functools.partial(self._read_attribute, role=role)
            state = Watched(value, source, read)
            self.effects.pending.append(state.stores)
            return make_proxy(state)
        if isinstance(value, type):
            self._admit_class(value)
        elif not _is_pure_library_value(value):
            self._trace.mark_volatile(f"it uses {name}, of type {kind.__name__}")
            return value
        self._launcher.require("{} is {}", source, value)
        if isinstance(value, ModuleType):
            return libraries.LibraryModule(value, self.admit)
        return libraries.stand_in(value, is_called=False)

    def _items(self, value: Any, source: Source, name: str, role: Role) -> list[Any]:
        is_long = len(value) > _MAX_SEPARATE_ITEMS or id(value) in self._rows
        if is_long and all(map(is_immutable, value)):
            self._trace.require_same(source, copy.copy(value))
            return list(value)
        if is_long:
            self._rows.update(map(id, value))
        self._launcher.require("len({}) == {}", source, len(value))
        return [self._item(value, source, key, f"{name}_{key}", role) for key in range(len(value))]

    def _item(self, container: Any, source: Source, key: Any, name: str, role: Role) -> Any:
        return self.admit(container[key], self._launcher.derive("{}[{}]", source, key), name, role)

    def _container(self, value: Any, source: Source, name: str, role: Role) -> Any:
        self._launcher.require("type({}) is {}", source, type(value))
        self.effects.read.add(id(value))
        if not isinstance(value, list) and not all(map(_is_constant_key, value)):
            self._trace.mark_volatile(f"it uses {name}, whose keys are objects")
        working = self._remember(value, copy.copy(value), source)
        if isinstance(value, list):
            working[:] = self._items(value, source, name, role)
        elif isinstance(value, set):
            self._trace.require_same(source, value.copy())
        else:
            if all(type(key) is str for key in value):
                self._launcher.require("list({}) == {}", source, list(value))
            else:  # 1, 1.0 and True are equal.
                self._trace.require_same(self._launcher.derive("list({})", source), list(value))
            if isinstance(value, collections.defaultdict):
                working.default_factory = self._attribute(value, source, "default_factory")
            for key in value:
                working[key] = self._item(value, source, key, f"{name}_{key}", role)
        self.effects.watch_container(working, source)
        return working

    def _attribute(self, owner: Any, source: Source, name: str, role: Role = Role.CAPTURED) -> Any:
        place = self._launcher.derive("getattr({}, {})", source, name)
        return self.admit(getattr(owner, name), place, name, role)

    def _wrapper(self, value: Any, source: Source, name: str, role: Role) -> Any:
        part = functools.partial(self._attribute, value, source, role=role)
        if isinstance(value, Inlined):
            return part("__wrapped__")
        if isinstance(value, MethodType):
            return MethodType(part("__func__"), part("__self__"))
        return functools.partial(part("func"), *part("args"), **part("keywords"))

    def _admit_class(self, kind: type) -> None:
        """Classes are used as they are, so their constants are checked and their code is not."""
        if issubclass(kind, enum.Enum):
            self._admit_enum(kind)
        if issubclass(kind, enum.Enum | BaseException):
            return
        for base in kind.__mro__:
            if not is_users(base.__module__, self._package):
                if not is_pure(base.__module__):
                    self._trace.mark_volatile(f"it uses the class {base.__name__}")
                continue
            self._launcher.require("{}({}) == {}", _own_names, base, _own_names(base))
            for name, member in vars(base).items():
                if is_immutable(member) and not name.startswith("__"):
                    place = self._launcher.derive("getattr({}, {})", base, name)
                    self._trace.require_same(place, member)
                elif not _is_generated(name, member):
                    self._trace.mark_volatile(f"it uses the class {base.__name__}")

    def _admit_enum(self, kind: type[enum.Enum]) -> None:
        bases = [base for base in kind.__mro__ if is_users(base.__module__, self._package)]
        members = [member for base in bases for member in vars(base).values()]
        has_code = any(_is_users_code(getattr(x, "fget", x)) for x in members)
        if has_code or not all(is_immutable(each.value) for each in kind):
            self._trace.mark_volatile(f"it uses the class {kind.__name__}")

    def _function(self, function: FunctionType, source: Source) -> FunctionType:
        """A copy of the function whose globals, closure and defaults are watched."""
        code, real_cells = function.__code__, function.__closure__ or ()
        self._launcher.require(
            "{0}.__code__ is {1} and {0}.__globals__ is {2}", source, code, function.__globals__
        )
        self.has_handlers |= bool(code.co_exceptiontable)
        is_new = [id(cell) not in self._admitted for cell in real_cells]
        places = [
            self._launcher.derive(f"{{}}.__closure__[{k}]", source) for k in range(len(real_cells))
        ]
        cells = tuple(
            self._remember(cell, CellType(), place) if new else self.admit(cell, place, "")
            for cell, place, new in zip(real_cells, places, is_new, strict=True)
        )
        result = FunctionType(code, self._globals_for(function.__globals__), None, None, cells)
        self._remember(function, result, source)
        for k, name in enumerate(code.co_freevars):
            may_tally = name in tallies(code)
            if is_new[k]:
                self._fill_cell(cells[k], real_cells[k], places[k], name, may_tally)
            if not may_tally:
                self.effects.read.add(places[k] if is_new[k] else self.sources[id(cells[k])][1])
        self._copy_attributes(function, result, source)
        return result

    def _copy_attributes(self, function: FunctionType, twin: FunctionType, source: Source) -> None:
        twin.__name__, twin.__qualname__ = function.__name__, function.__qualname__
        for name in ("__defaults__", "__kwdefaults__"):
            if getattr(function, name):
                setattr(twin, name, self._attribute(function, source, name))
        if vars(function).keys() - {"__wrapped__", *functools.WRAPPER_ASSIGNMENTS}:
            twin.__dict__ = self._attribute(function, source, "__dict__")
            return
        if {"getattr", "hasattr"}.intersection(function.__code__.co_names):
            self._launcher.require("len(vars({})) == {}", source, len(vars(function)))
        self.effects.pending.append(lambda: (Store(setattr, source, x) for x in vars(twin).items()))

    def _fill_cell(
        self, cell: CellType, real: CellType, source: Source, name: str, may_tally: bool
    ) -> None:
        try:
            value = real.cell_contents
        except ValueError:
            return
        if may_tally and self._allow_tallies and can_be_tally(value):
            assign = functools.partial(setattr, real, "cell_contents")
            cell.cell_contents = self.effects.tally(
                source, value, lambda: cell.cell_contents, assign
            )
            return
        place = self._launcher.derive("{}.cell_contents", source)
        before = cell.cell_contents = self.admit(value, place, name)

        def collect() -> Iterator[Store]:
            if cell.cell_contents is not before:
                yield Store(setattr, source, ("cell_contents", cell.cell_contents))

        self.effects.pending.append(collect)

    def _globals_for(self, real: dict[str, Any]) -> Globals:
        if id(real) in self._globals:
            return self._globals[id(real)]
        read = functools.partial(self._read_global, real, {})
        seen = self._globals[id(real)] = Globals(read)
        seen.update({name: real[name] for name in _MODULE_FACTS if name in real})
        # The body of a class skips `__missing__` of its globals, but not that of its built-ins.
        fallback = seen["__builtins__"] = Globals(read)
        fallback.update({name: x for name, x in vars(builtins).items() if name not in real})
        fallback["__import__"] = self._import
        preset = set(seen)

        def collect() -> Iterator[Store]:
            for name, value in seen.items():
                if name not in preset and not self.effects.is_tally((id(real), name)):
                    yield Store(operator.setitem, self._launcher.constant(real), (name, value))

        self.effects.pending.append(collect)
        return seen

    def _read_global(
        self, real: dict[str, Any], cache: dict[str, Any], name: str, frame: FrameType
    ) -> Any:
        if name not in real:
            self._launcher.require("{} not in {}", name, real)
            value = vars(builtins)[name]
            if not is_pure("builtins", name):
                self._trace.mark_volatile(f"it uses {name}")
            return libraries.stand_in(value, is_being_called(frame))
        key = (id(real), name)
        if self._allow_tallies and name in tallies(frame.f_code) and can_be_tally(real[name]):
            latest = functools.partial(self._globals[id(real)].get, name, ABSENT)
            assign = functools.partial(operator.setitem, real, name)
            return self.effects.tally(key, real[name], latest, assign)
        self.effects.read.add(key)
        if name not in cache:
            cache[name] = self._item(real, self._launcher.constant(real), name, name, Role.CAPTURED)
        value = cache[name]
        return libraries.stand_in(value, is_being_called(frame)) if type(value) is type else value

    def _import(self, *args: Any, **options: Any) -> Any:
        module = builtins.__import__(*args, **options)
        return self.admit(module, self._launcher.constant(module), module.__name__)

    def _read_attribute(self, proxy: Proxy, name: str, role: Role) -> Any:
        target, source = watched(proxy).target, watched(proxy).source
        member = inspect.getattr_static(target, name.removesuffix("="), None)
        if isinstance(member, property):
            accessor = member.fset if name.endswith("=") else member.fget
            method = self.admit(accessor, self._launcher.constant(accessor), name)
            return MethodType(method, proxy) if name.endswith("=") else method(proxy)
        if not hasattr(target, name):
            self._launcher.require("not hasattr({}, {})", source, name)
        return self._attribute(target, source, name, role)


def _is_constant_key(key: object) -> bool:
    return is_immutable(key) or (isinstance(key, type) and is_pure(key.__module__))


def _is_pure_library_value(value: Any) -> bool:
    if isinstance(value, ModuleType):
        return is_pure(value.__name__)
    if libraries.is_library_function(value):
        return True
    is_bound = not isinstance(getattr(value, "__self__", None), ModuleType | None)
    is_function = isinstance(value, FunctionType | BuiltinFunctionType) and not is_bound
    return is_function and is_pure(value.__module__, value.__name__)


def _own_names(kind: type) -> list[str]:
    return [name for name in vars(kind) if not name.startswith("__")]


def _is_users_code(member: Any) -> bool:
    code = getattr(getattr(member, "__func__", member), "__code__", None)
    return code is not None and not is_standard_library(code.co_filename)


def _is_generated(name: str, member: Any) -> bool:
    """Whether a class member is Python's bookkeeping, or was written by dataclass or namedtuple."""
    if name == "__dataclass_fields__":
        return not any(_is_users_code(field.default_factory) for field in member.values())
    function = inspect.unwrap(getattr(member, "__func__", member))
    if isinstance(function, FunctionType):
        filename = function.__code__.co_filename
        is_synthetic = filename == "<string>" and name.startswith("__") and name != "__call__"
        return is_synthetic or is_standard_library(filename)
    is_field = type(member).__name__ in ("_tuplegetter", "member_descriptor")
    return is_field or name.startswith("__") or name in ("_abc_impl", "_field_defaults")
