"""Converts between a caller's Python values and the IR values that hold them, by their kinds."""

from collections.abc import Callable, Sequence
from enum import Enum
from functools import partial
from typing import Any

import numpy as np

from eqsat.frontend.source.boundary import arguments, guards
from eqsat.frontend.source.builder.kinds import (
    Array,
    FixedList,
    Functions,
    Kind,
    List,
    Number,
    Record,
    Static,
    Template,
    Turned,
    Union,
    VariableTuple,
    describe,
    family,
    within,
)
from eqsat.frontend.source.builder.layouts import carrier, layout, shares, slots_of
from eqsat.frontend.source.builder.values import Value, array, record
from eqsat.frontend.source.errors import Unsupported
from eqsat.ir import DType

_PYTHON_TYPES = {DType.INDEX: int, DType.FLOAT64: float, DType.BOOL: bool}


def maker_of(kind: Number) -> Callable[[Any], Any]:
    """Return what gives a number the type that it has in Python."""
    if kind.boxed:
        return partial(np.array, dtype=kind.dtype.numpy)
    return kind.subclass or (_PYTHON_TYPES[kind.dtype] if kind.weak else kind.dtype.numpy.type)


def can_be_made(kind: Kind) -> bool:
    """Of the subclasses of numbers and tuples, only enums and named tuples have no state."""
    if isinstance(kind, Number):
        return kind.subclass is None or issubclass(kind.subclass, Enum)
    is_derived = isinstance(kind, Record) and kind.is_tuple and kind.form not in (tuple, FixedList)
    return not is_derived or hasattr(kind.form, "_fields")  # type: ignore[attr-defined]


def as_buffers(value: Value) -> Value:
    """Hand over a new array in another order than C's as its buffer, which needs no heap."""
    if value.is_tuple:
        return record(value.form, (as_buffers(item) for item in value.items))
    kind = value.kind
    is_new = isinstance(kind, Array) and kind.writable and kind.origin == 0
    if is_new and value.expr.op == "transpose" and value.expr.args[0].op == "var":
        return record(Turned(value.expr.attrs[0]), [array(value.expr.args[0])])
    return value


def check_returnable(kind: Kind) -> None:
    for each in (each for each in within(kind) if not can_be_made(each)):
        raise Unsupported(
            f"a {describe(each)} cannot go back to Python. Convert it to its base type"
        )
    for each in (each for each in within(kind) if isinstance(each, Record)):
        if isinstance(each.form, Template) and not each.form.exact:
            raise Unsupported("the text of a list or an array can only be an exception's message")
        if not (each.is_tuple or each.form in (range, slice) or isinstance(each.form, Template)):
            raise Unsupported(f"a scripted function cannot return a {describe(each)} to Python")


class Converter:
    """Serves one call. A list that is reached twice is converted once, in either direction."""

    def __init__(self, functions: Sequence[Any]) -> None:
        self._functions = functions
        self._given: list[tuple[List, list[Any], list[Any]]] = []
        self._twins: dict[int, list[Any]] = {}
        self._alive: list[Any] = []
        self._views: dict[object, Any] = {}

    def to_parts(self, kind: Kind, value: Any) -> list[Any]:
        match kind:
            case Array(origin=None):
                return [value, 0]
            case Number() | Array():
                return [value]
            case Functions():
                return [self._functions.index(value)]
            case Record(_, kinds):
                pairs = zip(kinds, arguments.parts_of(value), strict=True)
                parts = [part for each, item in pairs for part in self.to_parts(each, item)]
                return [tuple(parts)] if kind.is_tuple and parts else parts
            case VariableTuple(item):
                return [self._to_elements(item, value)]
            case List():
                if id(value) not in self._twins:
                    twin = self._to_elements(kind.item, value)
                    self._twins.update({id(value): twin, id(twin): value})
                    self._given.append((kind, value, twin))
                return [self._twins[id(value)]]
            case Union():
                return self._to_union(kind, value)
        return []

    def _to_elements(self, item: Kind, values: Sequence[Any]) -> list[Any]:
        if isinstance(item, Number):
            return list(values)
        rows = (self.to_parts(item, value) for value in values)
        return [parts[0] if len(parts) == 1 else tuple(parts) for parts in rows]

    def _to_union(self, union: Union, value: Any) -> list[Any]:
        position = [family(option) for option in union.options].index(_family_of(value))
        option, shared = union.options[position], carrier(union)
        parts: list[Any] = [0 if isinstance(type, DType) else None for type in layout(union)]
        parts[0], parts[slots_of(union)[position]] = position, self.to_parts(option, value)
        if shared and shares(option, shared):
            parts[1] = shared.numpy.type(value).item()
        return parts

    def from_parts(self, kind: Kind, parts: Sequence[Any]) -> Any:
        match kind:
            case Number():
                return maker_of(kind)(parts[0])
            case Static(value):
                return value
            case Array():
                return self._from_array(kind, *parts)
            case Functions():
                return self._functions[parts[0]]
            case Record():
                return self._from_record(kind, parts)
            case VariableTuple(item):
                return tuple(self._from_elements(item, parts[0]))
            case List():
                if id(parts[0]) not in self._twins:
                    self._alive.append(parts[0])
                    self._twins[id(parts[0])] = self._from_elements(kind.item, parts[0])
                return self._twins[id(parts[0])]
            case Union(options):
                return self.from_parts(options[parts[0]], parts[slots_of(kind)[parts[0]]])
        return parts[0]

    def _from_array(self, kind: Array, found: Any, origin: int = 0) -> Any:
        """The code knows an array by its memory, which a view may share with an argument."""
        origin = kind.origin or origin
        if not origin and (kind.writable or not found.flags.writeable):
            return found
        key = origin, id(found)
        if key not in self._views:
            self._alive.append(found)
            self._views[key] = found.view()
            self._views[key].flags.writeable &= kind.writable
        return self._views[key]

    def _from_record(self, kind: Record, parts: Sequence[Any]) -> Any:
        rest = iter(parts[0] if kind.is_tuple and parts else parts)
        items = [self.from_parts(each, [next(rest) for _ in layout(each)]) for each in kind.items]
        form: Any = kind.form
        if isinstance(form, Template):
            return form.text.format(*items)
        if isinstance(form, Turned):
            return self._views.setdefault((form, id(items[0])), items[0].transpose(form.axes))
        if form is tuple or form is FixedList:
            return tuple(items) if form is tuple else items
        return tuple.__new__(form, items) if kind.is_tuple else form(*items)

    def _from_elements(self, item: Kind, elements: Sequence[Any]) -> list[Any]:
        if isinstance(item, Number):
            return list(map(maker_of(item), elements))
        is_single = len(layout(item)) == 1
        return [self.from_parts(item, [each] if is_single else each) for each in elements]

    def changes(self, sought: list[Any]) -> bool:
        """Whether this list is among those given, and the function may write it."""
        return any(given is sought and kind.site.root.written for kind, given, _ in self._given)

    def write_back(self) -> None:
        """Give the caller's lists what the function has put in them."""
        for kind, original, twin in self._given:
            if kind.site.root.written:
                original[:] = self._from_elements(kind.item, twin)


def _family_of(value: Any) -> Any:
    if type(value) is tuple:
        return VariableTuple
    if isinstance(value, list):
        return List
    if guards.python_function(value) is value is not None:
        return Functions
    description = arguments.describe(value, in_list=True)
    if isinstance(description, arguments.Composite):
        return description.form, len(description.items)
    assert isinstance(description, Kind)
    return family(description)
