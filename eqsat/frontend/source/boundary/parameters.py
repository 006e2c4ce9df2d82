"""The parameters of the entry function, and how the values of a call are given to them."""

from collections.abc import Callable, Collection, Hashable, Sequence
from typing import Any

import numpy as np

from eqsat.frontend.source.boundary import arguments
from eqsat.frontend.source.boundary.arguments import (
    ArrayArgument,
    Composite,
    Fixed,
    Listed,
    Pattern,
    Symbol,
)
from eqsat.frontend.source.boundary.conversion import Converter
from eqsat.frontend.source.builder.frame import Frame
from eqsat.frontend.source.builder.kinds import Kind, List, Number, Record, Static, join_all
from eqsat.frontend.source.builder.layouts import layout
from eqsat.frontend.source.builder.storage import copy_elements
from eqsat.frontend.source.builder.values import Value, array, record
from eqsat.ir import DType, Expr, Size
from eqsat.ir.statements import Layout

Feeder = Callable[[Any, Converter], Sequence[Any]]
"""Gives the values of the parameters that stand for one argument."""


class Parameters:
    """Declares parameters in a frame. Lists that are in `whole_lists` are never spread."""

    def __init__(self, frame: Frame, pattern: Pattern, whole_lists: Collection[Hashable]) -> None:
        self.frame, self._sizes, self._whole_lists = frame, iter(pattern), whole_lists
        self.params: list[Expr] = []
        self.layouts: dict[Expr, Layout] = {}
        self.lists: list[List] = []
        self.spread: dict[Hashable, List] = {}
        self._symbols: dict[Symbol, Expr] = {}

    def declare(self, name: str, description: Hashable) -> tuple[Value, Feeder]:
        match description:
            case Number(dtype, boxed=is_boxed):
                self.frame.program.lends_boxes |= is_boxed
                return Value(description, (self._param(name, dtype),)), lambda value, _: [value]
            case Static(constant) | Fixed(constant):
                return self.frame.outside.constant(constant), lambda *_: []
            case ArrayArgument(_, order):
                sizes = [self._size(next(self._sizes)) for _ in order.order]
                return self._buffer(name, description, sizes), lambda value, _: [value]
            case Composite(form, items):
                values, feeder = self._several(name, items, arguments.parts_of)
                return record(form, values), feeder
        assert isinstance(description, Listed)
        return self._list(name, description)

    def capture(self, value: np.ndarray[Any, Any] | list[Any]) -> Value:
        if isinstance(value, list):
            kind = arguments.table_kind(value)
            return Value(kind, (self._param("captured", layout(kind)[0]),))
        description = arguments.describe(value)
        assert isinstance(description, ArrayArgument)
        return self._buffer("captured", description, value.shape)

    def _param(self, name: str, type: Any, shape: Sequence[Size] = ()) -> Expr:
        self.params.append(self.frame.fresh(name, type, tuple(shape)))
        return self.params[-1]

    def _size(self, size: int | Symbol) -> Size:
        if isinstance(size, Symbol) and size not in self._symbols:
            self._symbols[size] = self.frame.fresh(f"n{size.number}", DType.INDEX, bounds=(0, None))
        return self._symbols[size] if isinstance(size, Symbol) else size

    def _buffer(self, name: str, description: ArrayArgument, shape: Sequence[Size]) -> Value:
        dtype, layout, writable = description
        buffer, dense = self._param(name, dtype, shape), layout == Layout.c_order(len(shape))
        if not dense:
            self.layouts[buffer] = self.frame.layouts[buffer] = layout
        return array(buffer, dense=dense, order=layout.order, writable=writable)

    def _several(
        self, name: str, items: Sequence[Hashable], parts_of: Callable[[Any], Sequence[Any]]
    ) -> tuple[list[Value], Feeder]:
        declared = [self.declare(f"{name}_{k}", item) for k, item in enumerate(items)]
        feeders = [feeder for _, feeder in declared]

        def feed(value: Any, converter: Converter) -> list[Any]:
            pairs = zip(feeders, parts_of(value), strict=True)
            return [each for feeder, part in pairs for each in feeder(part, converter)]

        return [value for value, _ in declared], feed

    def _list(self, name: str, description: Listed) -> tuple[Value, Feeder]:
        """A short list of numbers that the function only reads is passed element by element."""
        kind, length = self._kind(description), next(self._sizes)
        assert isinstance(kind, List)
        is_plain = len(description.items) < 2 and all(type(i) is Number for i in description.items)
        is_short = isinstance(length, int) and length <= arguments.LONGEST_SPREAD
        if is_plain and is_short and description not in self._whole_lists:
            assert isinstance(length, int)
            self.spread[description] = kind
            values, feeder = self._several(name, description.items * length, lambda value: value)
            return Value(kind, (copy_elements(self.frame, record(tuple, values), kind),)), feeder
        whole = Value(kind, (self._param(name, layout(kind)[0]),))
        return whole, lambda value, converter: converter.to_parts(kind, value)

    def _kind(self, description: Hashable) -> Kind:
        """Lists that look alike share a site, since two arguments may be the same list."""
        match description:
            case Listed(items, is_subclass):
                site = self.frame.program.list_site(description)
                site.root.has_subclass |= is_subclass
                self.lists.append(List(site))
                site.admit(join_all(map(self._kind, items)))
                return List(site)
            case Composite(form, items):
                return Record(form, tuple(map(self._kind, items)))
            case Static(constant):
                return self.frame.outside.constant(constant).kind
        assert isinstance(description, Kind)
        return description
