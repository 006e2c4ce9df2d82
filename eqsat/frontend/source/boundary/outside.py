"""Turns the Python objects that a function reads from outside into values, with their guards."""

import builtins
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from types import FunctionType
from typing import Any, Protocol

import numpy as np

from eqsat.errors import Place
from eqsat.frontend.source import prelude
from eqsat.frontend.source.boundary import arguments, guards, hooks
from eqsat.frontend.source.builder.kinds import (
    Functions,
    Kind,
    List,
    ListSite,
    Progress,
    VariableTuple,
    element_kind,
    within,
)
from eqsat.frontend.source.builder.layouts import layout
from eqsat.frontend.source.builder.values import Value, array, literal, record, static
from eqsat.frontend.source.errors import (
    PassingNeed,
    PathEnds,
    ScriptError,
    Unsupported,
)
from eqsat.frontend.source.syntax.definitions import Definition
from eqsat.ir import Expr, Shape, as_dtype, const
from eqsat.ir.objects import Type

# A longer constant sequence of numbers is given to the code, which is quicker to compile.
LONGEST_SPELLED_OUT = 512
TIMES = (np.datetime64, np.timedelta64)
"""The IR has no such scalars, so they are constant objects."""


class OpenFrame(Protocol):
    """What the rest of the program sees of a function whose translation has begun."""

    captured: list[Value]
    definition: Definition

    @property
    def place(self) -> Place: ...
    @property
    def site(self) -> Hashable: ...
    def fresh(self, stem: str, type: Type, shape: Shape = ()) -> Expr: ...
    def list_from(self, items: Value, kind: List) -> Value: ...


class ReadingProgram(Protocol):
    """The program that does the reading."""

    frames: list[OpenFrame]
    writes: list[tuple[ListSite, Place]]
    progress: Progress
    lends_boxes: bool

    def definition(self, function: FunctionType) -> Definition: ...
    def list_site(self, key: Hashable) -> ListSite: ...


class Outside:
    """`captured` has the hidden arguments. The IR knows a function by its place in `functions`."""

    def __init__(self, program: ReadingProgram) -> None:
        self._program = program
        self.functions: list[FunctionType] = []
        self.captured: list[np.ndarray[Any, Any] | list[Any]] = []
        self._builtins_used: dict[int, set[str]] = {}
        self._constant_arrays: dict[Hashable, np.ndarray[Any, Any]] = {}
        self._tables: dict[str, list[Any]] = {}
        self.start_attempt()

    def start_attempt(self) -> None:
        self.guards: dict[Hashable, guards.Guard] = {}
        self.lists: dict[int, tuple[list[Any], ListSite]] = {}

    def check_lists_unchanged(self) -> None:
        roots = [site.root for _, site in self.lists.values()]
        for site, place in self._program.writes:
            if site.root in roots:
                cause = "this may change a global or a default list. Pass it as an argument"
                raise ScriptError(cause, place)

    def holds_list(self, kind: Kind) -> bool:
        """Whether a value of this kind may be or hold one of the lists from outside."""
        return any(List(site) in within(kind) for _, site in self.lists.values())

    def function_number(self, function: FunctionType) -> int:
        if function not in self.functions:
            self.functions.append(function)
        return self.functions.index(function)

    def variable(self, function: FunctionType, name: str) -> Value:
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
        for name in self._program.definition(function).assumed_builtins:
            self._watch_builtin(function.__globals__, name)

    def attribute(self, owner: Any, name: str) -> Value:
        if guards.is_stable(owner):
            return self.constant(getattr(owner, name))
        return self.watched(partial(getattr, owner, name), (id(owner), name))

    def check_stored(self, owner: Any, name: str) -> None:
        """Leave this path to the plain function if code supplies an attribute.

        Guards are tried in order, so the one that is added here keeps later ones from running it.
        """
        is_hooked = hooks.has_hook(owner, "__getattribute__")
        if not is_hooked and hooks.may_be_computed(owner, name) and type(owner).__dictoffset__:
            self.watched(lambda: name in owner.__dict__, (id(owner), "holds", name))
        hooks.check_not_computed(owner, name)

    def asked(self, read: Callable[[], Any], methods: Sequence[str], owner: Any) -> Value:
        """Like `watched`, for a `read` that may call these special methods of an object."""
        hooks.check_none(methods, owner)
        return self.watched(read)

    def item(self, container: Any, key: Any) -> Value:
        def holds_key() -> bool:
            return dict.__contains__(container, key)

        if isinstance(container, defaultdict) and not self.watched(holds_key).known:
            raise PathEnds(PassingNeed, f"this adds a key to a defaultdict. {hooks.READ_OUTSIDE}")
        return self.asked(lambda: container[key], hooks.ITEM, container)

    def watched(self, read: Callable[[], Any], key: Hashable = None) -> Value:
        """Return what `read` gives now, and let the compiled code serve only while it does."""
        try:
            guard = self.guards[key or read] = guards.guard_of(read, self._program.frames[-1].place)
        except (LookupError, TypeError) as error:
            raise Unsupported(f"this raises {error!r}") from None
        if not guard.holds():
            raise Unsupported("this gives a new value each time. Pass it in as an argument")
        return self.constant(guard.value)

    def constant(self, value: Any) -> Value:
        if isinstance(value, complex | np.complexfloating):
            raise Unsupported("complex numbers are not supported. Keep the two parts apart")
        if isinstance(value, np.ndarray | np.generic) and not isinstance(value, (str, *TIMES)):
            arguments.describe(value)
            self._program.lends_boxes |= isinstance(value, np.ndarray) and not value.ndim
            return self._captured(value) if value.ndim else literal(value)
        arguments.check_not_overriding(type(value))
        if isinstance(value, int | float):
            return literal(value)
        if isinstance(value, range | slice):
            return record(type(value), map(self.constant, (value.start, value.stop, value.step)))
        if isinstance(value, tuple):
            is_plain = type(value) is tuple
            return (
                self._tuple(value) if is_plain else record(type(value), map(self.constant, value))
            )
        if isinstance(value, list):
            return self._outside_list(value)
        if type(value) is FunctionType and guards.python_function(value):
            return Value(Functions((value,)), (const(self.function_number(value)),))
        return static(value)

    def _tuple(self, value: Sequence[Any]) -> Value:
        if len(value) > LONGEST_SPELLED_OUT and set(map(type, value)) in ({int}, {float}, {bool}):
            return self._captured(self._tables.setdefault(repr(value), list(value)))
        return record(tuple, map(self.constant, value))

    def _outside_list(self, value: list[Any]) -> Value:
        items = self._tuple(value)
        kind = List(self._program.list_site(("outside", element_kind(items.kind))))
        kind.site.admit(element_kind(items.kind))
        kind.site.root.has_subclass |= type(value) is not list
        self.lists[id(value)] = value, kind.site
        if items.kind == VariableTuple(kind.item):  # nothing may write it, so it needs no copy
            return Value(kind, items.parts)
        return self._program.frames[-1].list_from(items, kind)

    def constant_array(self, value: np.ndarray[Any, Any]) -> Value:
        key = (value.dtype, value.shape, value.tobytes())
        return self._captured(self._constant_arrays.setdefault(key, np.ascontiguousarray(value)))

    def _captured(self, value: Any) -> Value:
        """Make a hidden argument of a table, or of an array, whose changes the code sees."""
        frame = self._program.frames[-1]
        position = next((k for k, each in enumerate(self.captured) if each is value), None)
        if position is None:
            self.captured.append(value)
        if position is not None and position < len(frame.captured):
            return frame.captured[position]
        self._program.progress.changed = True
        if isinstance(value, list):
            kind = arguments.table_kind(value)
            return Value(kind, (frame.fresh("captured", layout(kind)[0]),))
        return array(frame.fresh("captured", as_dtype(value.dtype), value.shape))
