"""Turns values into plain IR values and back, to cross a join, a call or the edge of a list."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from eqsat.frontend.source.builder.frame import UNREACHABLE, Code, Frame
from eqsat.frontend.source.builder.kinds import (
    Array,
    Kind,
    List,
    Number,
    Record,
    Union,
    VariableTuple,
    element_kind,
    family,
)
from eqsat.frontend.source.builder.layouts import carrier, element_type, layout, shares, slots_of
from eqsat.frontend.source.builder.values import Value, cast_to, origin_at, record
from eqsat.frontend.source.errors import PathEnds
from eqsat.ir import DType, Expr, const, make
from eqsat.ir.objects import TupleType, Type, is_object, type_of
from eqsat.ir.statements import Allocate, Block, For, If, Layout, Primitive, Store


def pack(frame: Frame, value: Value, kind: Kind) -> list[Expr]:
    """Return a value in the layout of `kind`, which holds the value's own kind."""
    if isinstance(value.kind, Union):
        return list(value.parts) if value.kind == kind else _repack_union(frame, value, kind)
    match kind:
        case Union():
            return _pack_option(frame, value, kind)
        case Array(origin=origin):
            assert isinstance(value.kind, Array)
            reference = frame.primitive("array_ref", value.parts, layout(kind)[0], "ref")
            own = const(value.kind.origin or 0) if value.origin is None else value.origin
            return [reference, own] if origin is None else [reference]
        case Record(_, kinds):
            pairs = zip(value.items, kinds, strict=True)
            parts = [part for item, wanted in pairs for part in pack(frame, item, wanted)]
            return [_new_tuple(frame, parts)] if kind.is_tuple and parts else parts
        case VariableTuple() if value.kind != kind:
            return [copy_elements(frame, value, kind)]
    return list(value.parts[: len(layout(kind))])


def start_counting_views(frame: Frame) -> None:
    frame.view_counter = new_cells(frame, "views", [DType.INDEX], shared=False)
    store_parts(frame, frame.view_counter, [const(0)])


def counted(frame: Frame, value: Value) -> Value:
    """If a loop has just made this view, give it a negative origin, which is its alone."""
    kind = value.kind
    if not (frame.view_counter and frame.loops and isinstance(kind, Array)):
        return value
    if kind.origin != origin_at(frame.place):
        return value
    origin = frame.let(load_parts(frame, frame.view_counter)[0] - 1, "origin")
    store_parts(frame, frame.view_counter, [origin])
    return Value(replace(kind, origin=None), value.parts, origin=origin)


def unpack(frame: Frame, kind: Kind, parts: Sequence[Expr], stem: str = "t") -> Value:
    match kind:
        case Union(()):
            frame.emit(UNREACHABLE)
            raise PathEnds
        case Array(dtype, shape, dense):
            sizes = [frame.fresh("size", DType.INDEX, bounds=(0, None)) for _ in shape]
            spelled = [size if n is None else n for n, size in zip(shape, sizes, strict=True)]
            buffer = frame.fresh(stem, dtype, tuple(spelled))
            frame.emit(Primitive("array_open", (parts[0],), (*sizes, buffer)))
            frame.layouts.update({} if dense else {buffer: Layout(tuple(range(len(shape))), 0)})
            return Value(kind, (buffer,), origin=next(iter(parts[1:]), None))
        case Record(form, kinds):
            rest = iter(tuple_items(frame, parts[0]) if kind.is_tuple and parts else parts)
            items = [unpack(frame, each, [next(rest) for _ in layout(each)]) for each in kinds]
            return record(form, items)
    return Value(kind, tuple(parts))


def _new_tuple(frame: Frame, parts: Sequence[Expr]) -> Expr:
    return frame.primitive("tuple_new", parts, TupleType(tuple(map(type_of, parts))))


def tuple_items(frame: Frame, whole: Expr) -> list[Expr]:
    kind = type_of(whole)
    assert isinstance(kind, TupleType)
    return [frame.primitive("tuple_get", [whole, const(k)], t) for k, t in enumerate(kind.items)]


def pack_element(frame: Frame, value: Value, item: Kind) -> Expr:
    parts = pack(frame, value, item)
    return parts[0] if len(parts) == 1 else _new_tuple(frame, parts)


def element_at(frame: Frame, sequence: Value, position: Expr) -> Value:
    """Read a list, or a tuple of varying length, at a position that is in range."""
    item = element_kind(sequence.kind)
    whole = frame.primitive("list_get", [sequence.expr, position], element_type(item), frame.stem)
    return unpack(frame, item, [whole] if len(layout(item)) == 1 else tuple_items(frame, whole))


def copy_elements(frame: Frame, source: Value, kind: List | VariableTuple) -> Expr:
    """Return a new IR list that holds the elements of a list or a tuple."""
    first = [pack_element(frame, item, kind.item) for item in source.items]
    copy = frame.primitive("list_new", first, layout(kind)[0], frame.stem)
    if isinstance(source.kind, Record) or element_kind(source.kind) == Union(()):
        return copy
    count = frame.primitive("list_len", source.parts, DType.INDEX, "length")
    position = frame.fresh("k", DType.INDEX)
    body: Code = []
    frame.emit(For(position, const(0), count, Block()), body)
    with frame.inside(body):
        element = pack_element(frame, element_at(frame, source, position), kind.item)
        frame.emit(Primitive("list_append", (copy, element)))
    return copy


def option_of(frame: Frame, union: Value, position: int) -> Value:
    """Return a union's value, on a path where its tag is `position`."""
    assert isinstance(union.kind, Union)
    option, parts = union.kind.options[position], union.parts[slots_of(union.kind)[position]]
    if isinstance(option, Number) and carrier(union.kind):
        exact = cast_to(parts[0], option.dtype) if option.known is None else option.known
        return Value(option, (exact, parts[0]))
    return unpack(frame, option, parts)


def has_tag(union: Value, position: int) -> Expr:
    tag = union.expr
    return const(tag.value == position) if tag.op == "const" else make("eq", [tag, const(position)])


def _pack_option(frame: Frame, value: Value, union: Union) -> list[Expr]:
    position = [family(option) for option in union.options].index(family(value.kind))
    option, shared = union.options[position], carrier(union)
    parts: list[Expr | None] = [const(position), *[None] * (len(layout(union)) - 1)]
    if shared and shares(option, shared):
        assert isinstance(value.kind, Number)
        exact = value.parts[-1] if value.kind.known is None else value.kind.known
        parts[1] = cast_to(exact, shared)
    else:
        parts[slots_of(union)[position]] = pack(frame, value, option)
    pairs = zip(parts, layout(union), strict=True)
    return [_filler(frame, type) if part is None else part for part, type in pairs]


def _filler(frame: Frame, type: Type) -> Expr:
    return const(0, type) if isinstance(type, DType) else frame.primitive("undefined", [], type)


def _repack_union(frame: Frame, value: Value, kind: Kind) -> list[Expr]:
    assert isinstance(value.kind, Union)
    last = len(value.kind.options) - 1

    def packed_from(position: int) -> list[Expr]:
        def this_one() -> list[Expr]:
            return pack(frame, option_of(frame, value, position), kind)

        if position == last:
            return this_one()
        return _either(frame, has_tag(value, position), this_one, lambda: packed_from(position + 1))

    parts = packed_from(0)
    shared = carrier(kind) if isinstance(kind, Union) else None
    if shared and carrier(value.kind):
        parts[1] = cast_to(value.parts[1], shared)
    return parts


def _either(frame: Frame, condition: Expr, *arms: Callable[[], list[Expr]]) -> list[Expr]:
    codes: tuple[Code, Code] = ([], [])
    results = []
    for code, arm in zip(codes, arms, strict=True):
        with frame.inside(code):
            results.append(arm())
    if not any(codes) and not any(map(is_object, results[0])):
        return [select(condition, a, b) for a, b in zip(*results, strict=True)]
    cells = new_cells(frame, "t", [type_of(part) for part in results[0]], shared=False)
    for code, parts in zip(codes, results, strict=True):
        with frame.inside(code):
            store_parts(frame, cells, parts)
    frame.emit(If(condition, Block()), *codes)
    return load_parts(frame, cells)


def select(condition: Expr, then: Expr, otherwise: Expr) -> Expr:
    if then is otherwise:
        return then
    if then is const(True) or then is condition:
        return make("or", [condition, otherwise])
    if otherwise is const(False) or otherwise is condition:
        return make("and", [condition, then])
    return make("where", [condition, then, otherwise])


def new_cells(frame: Frame, name: str, types: Sequence[Type], *, shared: bool) -> list[Expr]:
    """Return where a value is kept across a join. A variable may share its loop's place."""
    cells = frame.cells.get(name) if shared else None
    if cells is None or [type_of(cell) for cell in cells] != list(types):
        stems = [f"{name}_tag" if k == 0 < len(types) - 1 else name for k in range(len(types))]
        cells = [frame.fresh(stem, type) for stem, type in zip(stems, types, strict=True)]
        for cell in cells:
            frame.emit(Allocate(cell))
    return cells


def store_parts(frame: Frame, cells: Sequence[Expr], parts: Sequence[Expr]) -> None:
    for cell, part in zip(cells, parts, strict=True):
        frame.emit(Store(cell, (), part))


def load_parts(frame: Frame, cells: Sequence[Expr]) -> list[Expr]:
    return [frame.let(make("load", [cell]), cell.name) for cell in cells]
