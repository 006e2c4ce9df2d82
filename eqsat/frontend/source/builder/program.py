"""What the translations of a module's functions share, within an attempt and between attempts.

A list's element kind and a recursive function's result are known only once all the code that
uses them has been seen. So the whole module is translated again until an attempt learns nothing.
"""

import builtins
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from types import FunctionType
from typing import Any, TypeVar

import numpy as np

from eqsat.errors import ArgumentError, Place
from eqsat.frontend.source import prelude
from eqsat.frontend.source.boundary import arguments, guards
from eqsat.frontend.source.builder.frame import Frame
from eqsat.frontend.source.builder.kinds import (
    NOTHING,
    Functions,
    Kind,
    List,
    ListSite,
    Progress,
    VariableTuple,
    element_kind,
    join,
    layout,
    without_values,
)
from eqsat.frontend.source.builder.stand_ins import StandIn
from eqsat.frontend.source.builder.storage import copy_elements
from eqsat.frontend.source.builder.values import Value, array, literal, record, static
from eqsat.frontend.source.errors import ScriptError, Unsupported
from eqsat.frontend.source.syntax.definitions import Definition, definition_of
from eqsat.ir import DType, as_dtype, const
from eqsat.ir.statements import Function
from eqsat.passes.naming import UniqueNames

# Past this many copies of a function, further ones are not specialised on the values of numbers.
MOST_SPECIALISED = 16
# A longer constant sequence of numbers is given to the code, which is quicker to compile.
LONGEST_SPELLED_OUT = 512
_Memory = TypeVar("_Memory")
_prelude_definition = cache(definition_of)


@dataclass(eq=False)
class Instance:
    """A Python function, translated for some kinds of arguments."""

    name: str
    definition: Definition
    kinds: tuple[Kind, ...]
    key: Hashable
    result: Kind = NOTHING
    function: Function | None = None  # None while it is being translated
    is_recursive: bool = False
    resized: list[ListSite | None] = field(default_factory=list)
    stand_ins: list[StandIn] = field(default_factory=list)


@dataclass
class Question:
    """A value that has to be a constant, and those that the passes have found it to have."""

    number: int
    complaint: str
    place: Place
    answers: list[int] = field(default_factory=list)


class Program:
    """`translate` gives an instance its function and its result."""

    def __init__(
        self, translate: Callable[["Program", Instance, Sequence[str], Place | None], None]
    ) -> None:
        self._translate = translate
        self.progress = Progress()
        self.has_symbolic_sizes = False
        self.functions: list[FunctionType] = []
        self.captured: list[np.ndarray[Any, Any] | list[Any]] = []
        self.questions: dict[Hashable, Question] = {}
        self.results: dict[Hashable, Kind] = {}
        self._definitions: dict[FunctionType, Definition] = {}
        self._builtins_used: dict[int, set[str]] = {}
        self._sites: dict[Hashable, ListSite] = {}
        self._loops: dict[Hashable, Any] = {}
        self._constant_arrays: dict[Hashable, np.ndarray[Any, Any]] = {}
        self._tables: dict[str, list[Any]] = {}
        self.outside_lists: dict[ListSite, list[Any]] = {}
        self.start_attempt()

    def start_attempt(self) -> None:
        self.progress.changed = False
        self.names = UniqueNames()
        self.instances: dict[Hashable, Instance] = {}
        self.active: list[Instance] = []
        self.frames: list[Frame] = []
        self.guards: dict[Hashable, guards.Guard] = {}
        self.resized: list[ListSite | None] = []  # in the order of the code; None is any list
        self.writes: list[tuple[ListSite, Place]] = []

    @property
    def is_in_loop(self) -> bool:
        return any(frame.loops for frame in self.frames)

    def definition(self, function: FunctionType) -> Definition:
        if function not in self._definitions:
            is_prelude = prelude.holds(function)
            self._definitions[function] = (_prelude_definition if is_prelude else definition_of)(
                function
            )
        return self._definitions[function]

    def instance(
        self, caller: Frame, definition: Definition, given: Mapping[str, Kind]
    ) -> Instance:
        in_prelude = prelude.holds(definition.function)
        kinds = self._generalised(definition, tuple(given.values()), in_prelude)
        key = (definition, kinds, caller.site if in_prelude else None)
        instance = self.instances.get(key)
        if instance is None:
            result = self.results.get(key, NOTHING)
            instance = Instance(self.names.fresh(definition.name), definition, kinds, key, result)
            self.instances[key], first = instance, len(self.resized)
            self._translate(self, instance, list(given), caller.place if in_prelude else None)
            instance.resized = self.resized[first:]
        elif instance.function is None:
            instance.is_recursive = True
            self.resized.append(None)
        else:
            self.resized += dict.fromkeys(instance.resized)
        return instance

    def _generalised(
        self, definition: Definition, kinds: tuple[Kind, ...], in_prelude: bool
    ) -> tuple[Kind, ...]:
        """A recursive call takes the kinds of the call that it is in as well, so that it ends."""
        copies = sum(each.definition is definition for each in self.instances.values())
        exact = in_prelude or copies < MOST_SPECIALISED
        kinds = tuple(without_values(kind, floats_only=exact) for kind in kinds)
        outer = next((each for each in self.active[::-1] if each.definition is definition), None)
        return kinds if outer is None or in_prelude else tuple(map(join, outer.kinds, kinds))

    def list_site(self, key: Hashable) -> ListSite:
        return self._sites.setdefault(key, ListSite(self.progress))

    def loop_memory(self, key: Hashable, new: Callable[[], _Memory]) -> _Memory:
        memory: _Memory = self._loops.setdefault(key, new())
        return memory

    def question(self, key: Hashable, complaint: str, place: Place) -> Question:
        return self.questions.setdefault(key, Question(len(self.questions), complaint, place))

    def note_write(self, site: ListSite, place: Place, *, resizes: bool) -> None:
        site.root.written = True
        self.writes.append((site, place))
        self.resized += [site] * resizes

    def resized_since(self, mark: int, lists: Sequence[List]) -> bool:
        roots = [each.site.root for each in lists]
        return bool(roots) and any(
            site is None or site.root in roots for site in self.resized[mark:]
        )

    def check_outside_lists(self) -> None:
        roots = [site.root for site in self.outside_lists]
        for site, place in self.writes:
            if site.root in roots:
                cause = "this may change a global or a default list. Pass it as an argument"
                raise ScriptError(cause, place)

    def function_number(self, function: FunctionType) -> int:
        if function not in self.functions:
            self.functions.append(function)
        return self.functions.index(function)

    def outer_variable(self, function: FunctionType, name: str) -> Value:
        read = guards.reader_of(function, name)
        if read is None:
            if not prelude.holds(function):
                self._watch_builtin(function.__globals__, name)
            return static(getattr(builtins, name))
        try:
            value = read()
        except ValueError:
            raise Unsupported(f"the variable {name!r} has no value yet") from None
        is_fixed = prelude.holds(function)
        return self.constant(value) if is_fixed else self.watched(read, (function, name))

    def _watch_builtin(self, namespace: dict[str, Any], name: str) -> None:
        """One guard for each module says that no global has come to hide a built-in in use."""
        names = self._builtins_used.setdefault(id(namespace), set())
        names.add(name)
        self.guards[id(namespace)] = guards.guard_of(partial(namespace.keys().isdisjoint, names))

    def watch_function(self, function: FunctionType) -> None:
        """Reloading in a notebook replaces the code and the defaults of a function in place."""
        if prelude.holds(function):
            return
        for name in ("__code__", "__defaults__", "__kwdefaults__"):
            if getattr(function, name):
                self.guards[function, name] = guards.guard_of(partial(getattr, function, name))
        for name in (keywords := function.__kwdefaults__ or {}):
            self.guards[id(keywords), name] = guards.guard_of(partial(keywords.get, name))
        for name in self.definition(function).assumed_builtins:
            self._watch_builtin(function.__globals__, name)

    def attribute(self, owner: Any, name: str) -> Value:
        if guards.is_stable(owner):
            return self.constant(getattr(owner, name))
        return self.watched(partial(getattr, owner, name), (id(owner), name))

    def watched(self, read: Callable[[], Any], key: Hashable = None) -> Value:
        """Return what `read` gives now, and let the compiled code serve only while it does."""
        try:
            guard = self.guards[key or read] = guards.guard_of(read)
        except (LookupError, TypeError) as error:
            raise Unsupported(f"this raises {error!r}") from None
        return self.constant(guard.value)

    def constant(self, value: Any) -> Value:
        if isinstance(value, complex | np.complexfloating):
            raise Unsupported("complex numbers are not supported. Keep the two parts apart")
        if isinstance(value, np.ndarray | np.generic) and not isinstance(value, str):
            try:
                arguments.describe(value)
            except ArgumentError as error:
                raise Unsupported(str(error)) from None
            return self._captured(value) if value.ndim else literal(value)
        if isinstance(value, int | float):
            return literal(value)
        if isinstance(value, range | slice):
            return record(type(value), map(self.constant, (value.start, value.stop, value.step)))
        if isinstance(value, tuple):
            is_named = hasattr(value, "_fields")
            return (
                record(type(value), map(self.constant, value)) if is_named else self._tuple(value)
            )
        if isinstance(value, list):
            return self._outside_list(value)
        if function := guards.python_function(value):
            return Value(Functions((function,)), (const(self.function_number(function)),))
        return static(value)

    def _tuple(self, value: Sequence[Any]) -> Value:
        if len(value) > LONGEST_SPELLED_OUT and set(map(type, value)) in ({int}, {float}, {bool}):
            return self._captured(self._tables.setdefault(repr(value), list(value)))
        return record(tuple, map(self.constant, value))

    def _outside_list(self, value: list[Any]) -> Value:
        items = self._tuple(value)
        kind = List(self.list_site(("outside", id(value))))
        kind.site.admit(element_kind(items.kind))
        self.outside_lists[kind.site] = value
        if items.kind == VariableTuple(kind.item):  # nothing may write it, so it needs no copy
            return Value(kind, items.parts)
        return Value(kind, (copy_elements(self.frames[-1], items, kind),))

    def constant_array(self, value: np.ndarray[Any, Any]) -> Value:
        key = (value.dtype, value.shape, value.tobytes())
        return self._captured(self._constant_arrays.setdefault(key, np.ascontiguousarray(value)))

    def _captured(self, value: Any) -> Value:
        """Make a hidden argument of a table, or of an array, whose changes the code must see."""
        frame = self.frames[-1]
        position = next((k for k, each in enumerate(self.captured) if each is value), None)
        if position is None:
            self.captured.append(value)
        if position is not None and position < len(frame.captured):
            return frame.captured[position]
        self.progress.changed = True
        if isinstance(value, list):
            kind = arguments.table_kind(value)
            return Value(kind, (frame.fresh("captured", layout(kind)[0]),))
        return array(frame.fresh("captured", as_dtype(value.dtype), value.shape))

    @staticmethod
    def dtype_named(spec: Any) -> DType | None:
        try:
            return None if spec is None else as_dtype(np.dtype(spec))
        except (TypeError, ValueError):
            return None
