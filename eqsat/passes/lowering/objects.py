"""Replaces lists, tuples and array references by words, with a heap that collects its garbage.

A loop that allocates starts each iteration by checking whether the heap has doubled. If so it frees
what it has allocated and no longer reaches. Blocks from before the loop are all kept, so only the
loop's own variables are roots, and no caller's need to be known.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache, reduce
from importlib.resources import files
from typing import NamedTuple

from eqsat.ir import DType, Expr, const, make, var
from eqsat.ir.objects import ArrayType, ListType, Type, is_object, type_of
from eqsat.ir.sizes import product, size_expr
from eqsat.ir.statements import (
    Allocate,
    Block,
    Call,
    For,
    Function,
    If,
    IndirectCall,
    Let,
    Module,
    Primitive,
    Return,
    Stmt,
    Store,
    While,
    block,
    callees_in,
    is_primitive,
    walk,
)
from eqsat.ir.text.module_parser import parse_module
from eqsat.ir.views import multiply_add, only_moves_unit_axes
from eqsat.loops.indices import ONE, ZERO
from eqsat.passes.call_graph import without_unreachable
from eqsat.passes.lowering.escapes import allocating_functions, escaping_buffers
from eqsat.passes.lowering.words import WORD_BYTES, Head, Heap, element_form, words_of
from eqsat.passes.splitting import Splitter

# A heap is not collected until it has grown by this much.
SLACK_BYTES = 1 << 20


@dataclass
class Lowered:
    """The entry takes the address of its heap, and then its arguments' words.

    `results` has None for what it returns as it is.
    """

    module: Module
    results: list[Type | None] = field(default_factory=list)


def needs_words(module: Module) -> bool:
    stmts = (stmt for function in module.functions for stmt in walk(function.body))
    return any(map(is_object, module.functions[0].params)) or any(
        isinstance(stmt, Primitive | IndirectCall) for stmt in stmts
    )


def with_objects_as_words(module: Module) -> Lowered:
    lowered, allocating = Lowered(module), allocating_functions(module)
    functions = [_Lowering(each, lowered, allocating).run() for each in module.functions]
    lowered.module = without_unreachable(Module((*functions, *_heap_functions())))
    return lowered


@cache
def _heap_functions() -> tuple[Function, ...]:
    text = files("eqsat.passes.lowering").joinpath("heap.ir").read_text(encoding="utf-8")
    return parse_module(text).functions


class _Placement(NamedTuple):
    owner: Expr
    address: Expr
    strides: Sequence[Expr]


def _dense_strides(shape: Sequence[Expr | int]) -> list[Expr]:
    return [size_expr(product(shape[axis + 1 :])) for axis in range(len(shape))]


class _Lowering(Splitter):
    def __init__(self, function: Function, lowered: Lowered, allocating: set[str]) -> None:
        super().__init__(function)
        self._lowered, self._allocating = lowered, allocating
        self._on_heap = escaping_buffers(function)
        self._owners: dict[Expr, Expr] = {}
        self._heap = self._new("heap")

    def run(self) -> Function:
        function = self.function
        if function is self._lowered.module.functions[0]:
            returns = (stmt.values for stmt in walk(function.body) if isinstance(stmt, Return))
            self._lowered.results = [*map(self._result_type, zip(*returns, strict=True))]
        params = (self._heap, *self.declare(function.params))
        return replace(function, params=params, body=self.block(function.body), packing=None)

    def _result_type(self, column: Sequence[Expr]) -> Type | None:
        if self._on_heap.intersection(column):
            return ArrayType(column[0].dtype, column[0].ndim, dense=False)
        return type_of(column[0]) if is_object(column[0]) else None

    def part_types(self, type: Type) -> list[Type]:
        return [word.dtype for word in words_of(type)]

    def _new(self, stem: str, dtype: DType = DType.INDEX) -> Expr:
        return var(self.names.namesake(stem), dtype)

    def _let(self, value: Expr) -> Expr:
        if value.args:
            self.out.append(Let(self._new("word", value.dtype), value))
        return self.out[-1].binds[0] if value.args else value

    def _word(self, address: Expr, position: int, dtype: DType = DType.INDEX) -> Expr:
        """Return a mutable scalar that lies some words after an address."""
        word, where = self._new("word", dtype), multiply_add(address, 1, position * WORD_BYTES)
        self.out.append(Primitive("view", (where,), (word,)))
        return word

    def _read(self, address: Expr, position: int, dtype: DType = DType.INDEX) -> Expr:
        return self._let(make("load", [self._word(address, position, dtype)]))

    def _write(self, address: Expr, position: int, value: Expr) -> None:
        self.out.append(Store(self._word(address, position, value.dtype), (), value))

    def _new_block(self, size: Expr, width: int = 1, pointers: int = 0) -> Expr:
        new = self._new("block")
        self.out.append(
            Call("heap_new·0", (self._heap, size, const(width), const(pointers)), (new,))
        )
        return new

    def statement(self, stmt: Stmt) -> None:
        match stmt:
            case Allocate(buffer) if buffer in self._on_heap:
                size = reduce(lambda a, b: a * b, buffer.shape, const(buffer.dtype.bits // 8))
                owner = self._owners[buffer] = self._new_block(size)
                view = (self._read(owner, Head.DATA), *_dense_strides(buffer.shape))
                self.out.append(Primitive("view", view, (buffer,)))
            case Allocate(cell) if is_object(cell):
                super().statement(stmt)
                self.out += [Store(part, (), ZERO) for part in self._blocks_in(cell)]
            case For() | While() if any(map(self._allocates, walk(stmt))):
                self._collecting_loop(stmt)
            case _:
                super().statement(stmt)

    def _blocks_in(self, cell: Expr) -> list[Expr]:
        pairs = zip(self.parts[cell], words_of(type_of(cell)), strict=True)
        return [part for part, word in pairs if word.is_block]

    def _allocates(self, stmt: Stmt) -> bool:
        is_new = is_primitive(stmt, "list_new") or not self._on_heap.isdisjoint(stmt.binds)
        return is_new or not self._allocating.isdisjoint(callees_in(stmt))

    def _collecting_loop(self, loop: For | While) -> None:
        def set_limit() -> None:
            self.out.append(Store(limit, (), 2 * self._read(self._heap, Heap.BYTES) + SLACK_BYTES))

        limit, oldest_kept = self._new("limit"), self._read(self._heap, Heap.NEWEST)
        self.out.append(Allocate(limit))
        set_limit()
        cells = dict.fromkeys(b for s in walk(loop) for b in s.buffers if b in self.parts)
        roots = [make("load", [part]) for cell in cells for part in self._blocks_in(cell)]
        outer, self.out = self.out, []
        is_full = self._read(self._heap, Heap.BYTES) > make("load", [limit])
        test, self.out = self.out, [Call("heap_mark·0", (root,)) for root in roots]
        self.out.append(Call("heap_collect·0", (self._heap, oldest_kept)))
        set_limit()
        collection, self.out = If(is_full, block(*self.out)), outer
        self.out.append(replace(loop, body=block(*test, collection, self.block(loop.body))))

    def call(self, stmt: Call | IndirectCall) -> None:
        args, results = (self._heap, *self.split(stmt.args)), self.declare(stmt.results)
        if isinstance(stmt, Call):
            self.out.append(Call(stmt.callee, args, results))
            return
        cells = [self.names.like(result) for result in results]
        self.out += map(Allocate, cells)
        for number, callee in stmt.callees:
            own = tuple(map(self.names.like, results))
            stores = (Store(cell, (), each) for cell, each in zip(cells, own, strict=True))
            chosen = make("eq", [stmt.selector, const(number)])
            self.out.append(If(chosen, block(Call(callee, args, own), *stores)))
        self.out += [Let(r, make("load", [cell])) for r, cell in zip(results, cells, strict=True)]

    def leave(self, values: Sequence[Expr]) -> None:
        is_entry = self.function is self._lowered.module.functions[0]
        words: list[Expr] = []
        for position, value in enumerate(values):
            as_reference = is_entry and value.shape and self._lowered.results[position]
            words += (
                self._reference(value, self._placement(value))
                if as_reference
                else self.split([value])
            )
        self.out.append(Return(tuple(words)))

    def primitive(self, stmt: Primitive) -> None:
        match stmt:
            case Primitive("tuple_new", items, (result,)):
                self.name(result, self.split(items))
            case Primitive("tuple_get", (whole, position), (result,)):
                self.name(result, self.item_parts(whole, position.value))
            case Primitive("undefined", (), (result,)):
                self.name(result, [const(0, word.dtype) for word in words_of(type_of(result))])
            case Primitive("array_ref", (view,), (result,)):
                self.name(result, self._reference(view, self._placement(view)))
            case Primitive("array_step", (view, start, step, count), (result,)):
                owner, address, (stride, *rest) = self._placement(view)
                address = multiply_add(start * stride, view.dtype.bits // 8, address)
                sizes = map(size_expr, view.shape[1:])
                self.name(result, [owner, address, count, *sizes, stride * step, *rest])
            case Primitive("array_open", (reference,), (*sizes, buffer)):
                self._open(reference, sizes, buffer)
            case Primitive("list_new", items, (result,)):
                self._new_list(result, items)
            case _:
                self._on_list(stmt)

    def _reference(self, view: Expr, placement: _Placement) -> list[Expr]:
        return [placement.owner, placement.address, *map(size_expr, view.shape), *placement.strides]

    def _placement(self, view: Expr) -> _Placement:
        if not view.args:
            address, *strides = found = [self._new("word") for _ in range(view.ndim + 1)]
            self.out.append(Primitive("locate", (view,), tuple(found)))
            return _Placement(self._owners.get(view, ZERO), address, strides)
        whole = self._placement(view.args[0])
        if view.op == "transpose":
            return whole._replace(strides=[whole.strides[axis] for axis in view.attrs[0]])
        if view.op == "reshape" and not only_moves_unit_axes(view):
            return whole._replace(strides=_dense_strides(view.shape))
        if view.op == "reshape":
            kept = (s for s, n in zip(whole.strides, view.args[0].shape, strict=True) if n != 1)
            return whole._replace(strides=[ONE if n == 1 else next(kept) for n in view.shape])
        offset, (starts, steps, _) = ZERO, view.attrs
        for start, stride in zip(starts, whole.strides, strict=True):
            offset = multiply_add(size_expr(start), stride, offset)
        strides = [multiply_add(s, step, 0) for s, step in zip(whole.strides, steps, strict=True)]
        address = multiply_add(offset, view.dtype.bits // 8, whole.address)
        return _Placement(whole.owner, address, strides)

    def _open(self, reference: Expr, sizes: Sequence[Expr], buffer: Expr) -> None:
        self._owners[buffer], address, *rest = map(self._let, self.split([reference]))
        self.out += map(Let, sizes, rest)
        kind = type_of(reference)
        is_dense = isinstance(kind, ArrayType) and kind.dense
        strides = _dense_strides(buffer.shape) if is_dense else rest[buffer.ndim :]
        self.out.append(Primitive("view", (address, *strides), (buffer,)))

    def _new_list(self, result: Expr, items: Sequence[Expr]) -> None:
        kind = type_of(result)
        assert isinstance(kind, ListType)
        width, pointers = element_form(kind.item)
        new = self._new_block(const(max(len(items), 4) * width * WORD_BYTES), width, pointers)
        data = self._read(new, Head.DATA)
        for position, item in enumerate(items):
            for k, word in enumerate(self.split([item]), position * width):
                self._write(data, k, word)
        self._write(new, Head.LENGTH, const(len(items)))
        self.name(result, [new])

    def _on_list(self, stmt: Primitive) -> None:
        kind, (at,) = type_of(stmt.args[0]), map(self._let, self.split(stmt.args[:1]))
        assert isinstance(kind, ListType)
        if stmt.name == "list_len":
            self.name(stmt.results[0], [self._read(at, Head.LENGTH)])
            return
        position = (
            self._read(at, Head.LENGTH) if stmt.name == "list_append" else self._let(stmt.args[1])
        )
        if stmt.name == "list_delete":
            self.out.append(Call("heap_move·0", (at, position + 1, position)))
            return
        if stmt.name in ("list_append", "list_insert"):
            is_full = self._read(at, Head.LENGTH) >= self._read(at, Head.CAPACITY)
            self.out.append(If(is_full, Block((Call("heap_grow·0", (self._heap, at)),))))
        if stmt.name == "list_append":
            self._write(at, Head.LENGTH, position + 1)
        elif stmt.name == "list_insert":
            self.out.append(Call("heap_move·0", (at, position, position + 1)))
        element = multiply_add(
            position, element_form(kind.item)[0] * WORD_BYTES, self._read(at, Head.DATA)
        )
        if stmt.name == "list_get":
            words = enumerate(words_of(kind.item))
            self.name(stmt.results[0], [self._read(element, k, word.dtype) for k, word in words])
        else:
            for k, word in enumerate(self.split(stmt.args[-1:])):
                self._write(element, k, word)
