"""Compiles a module that may hold lists, tuples and whole-array expressions."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from string import digits
from typing import Any

import numpy as np

from eqsat.errors import Refusal
from eqsat.ir.names import Names, label
from eqsat.ir.objects import ArrayType, ListType, TupleType, Type, is_object, type_of
from eqsat.ir.rewriting import renamed_in
from eqsat.ir.statements import For, Function, Module, walk
from eqsat.llvm.host.heap import CallHeap
from eqsat.llvm.host.kernel import NativeKernel, compile_module
from eqsat.llvm.target import host_vector_bytes
from eqsat.loops.rewriting import stores_in
from eqsat.passes.aliasing import writes_of
from eqsat.passes.lowering.independent import with_independent_loops_marked
from eqsat.passes.lowering.objects import Lowered, needs_words, with_objects_as_words
from eqsat.passes.lowering.tensors import with_tensors_as_loops
from eqsat.passes.lowering.undo import Undoable, with_writes_saved
from eqsat.passes.naming import with_plain_names, with_unique_names
from eqsat.passes.specialize import with_shapes_answered


class ScriptKernel:
    """Takes and gives what the interpreter would for the module.

    With `disjoint`, it serves only arguments of which none that is written overlaps another.
    `entry` returns NotImplemented for arguments that it was not compiled for.
    """

    def __init__(
        self, module: Module, *, disjoint: bool, fastmath: bool = False, is_scheduled: bool = False
    ) -> None:
        self._function = module.functions[0]
        # The entry cannot check that the arrays in a list are apart from its other arguments.
        disjoint &= is_scheduled or not any(map(_holds_arrays, map(type_of, self._function.params)))
        plain, self._saves_lists = (
            (module, False) if is_scheduled else _in_loops(module, disjoint, fastmath)
        )
        self._lowered: Lowered | None = with_objects_as_words(plain) if needs_words(plain) else None
        self._writes_lists = any(writes_of(each.body).lists for each in module.functions)
        self.native: NativeKernel = compile_module(
            self._lowered.module if self._lowered else plain,
            fastmath=fastmath,
            optimize=True,
            disjoint=disjoint,
            exact_errors=not is_scheduled,
        )

    @property
    def entry(self) -> Callable[..., Any]:
        if self._lowered:
            return self._call_with_heap
        return self.native.entry if self._function.packing is None else self._call_and_pack

    def _call_and_pack(self, *arguments: Any) -> Any:
        return packed_result(self._function, self.native.entry(*arguments))

    def _call_with_heap(self, *arguments: Any) -> Any:
        assert self._lowered is not None
        heap = CallHeap()
        try:
            words = [heap.address]
            for param, value in zip(self._function.params, arguments, strict=True):
                words += heap.to_words(type_of(param), value) if is_object(param) else [value]
            listed = heap.arrays if self._saves_lists else []
            saved = [(each, each.copy()) for each in listed if each.flags.writeable]
            heap.arrays += [value for value in arguments if isinstance(value, np.ndarray)]
            try:
                return self._finish(heap, words, self._lowered)
            except Refusal:
                for array, before in saved:
                    array[...] = before
                raise
        finally:
            heap.free()

    def _finish(self, heap: CallHeap, words: Sequence[Any], lowered: Lowered) -> Any:
        try:
            returned = self.native.entry(*words)
        finally:
            if self._writes_lists:
                heap.write_back()
        if returned is NotImplemented:
            return returned
        rest = iter(_as_values(returned))
        return self._function.packed(
            [
                next(rest) if type is None else heap.from_words(type, rest)
                for type in lowered.results
            ]
        )


def _as_values(returned: Any) -> tuple[Any, ...]:
    return returned if type(returned) is tuple else () if returned is None else (returned,)


def packed_result(function: Function, returned: Any) -> Any:
    """Apply a function's packing to what its native code returned."""
    return returned if returned is NotImplemented else function.packed(_as_values(returned))


def as_plain_loops(module: Module, fastmath: bool) -> Module:
    """Replace whole-array expressions by loops, and schedule nothing."""
    return with_plain_names(Module(tuple(_plain(each, fastmath) for each in module.functions)))


def _plain(function: Function, fastmath: bool) -> Function:
    """A new loop is named after the buffer that it fills, and leaves `i` and `j` to the user."""
    function = with_unique_names(function)
    written = {stmt.var for stmt in walk(function.body) if isinstance(stmt, For)}
    function = with_tensors_as_loops(function, disjoint=True, fastmath=fastmath, vector_bytes=None)
    fresh = Names.of(function).namesake
    names = {
        loop.var.name: fresh(f"{label(store.buffer.name)}_{label(loop.var.name).rstrip(digits)}")
        for loop in walk(function.body)
        if isinstance(loop, For) and loop.var not in written
        for store in stores_in(loop)[-1:]
    }
    return replace(function, body=renamed_in(function.body, names))


def _holds_arrays(type: Type) -> bool:
    if isinstance(type, TupleType):
        return any(map(_holds_arrays, type.items))
    return _holds_arrays(type.item) if isinstance(type, ListType) else isinstance(type, ArrayType)


def _in_loops(module: Module, disjoint: bool, fastmath: bool) -> Undoable:
    def marked(function: Function) -> Function:
        function = with_shapes_answered(with_unique_names(function))
        return with_independent_loops_marked(function, disjoint=disjoint and not function.private)

    def lowered(function: Function) -> Function:
        apart, width = disjoint and not function.private, host_vector_bytes()
        return with_tensors_as_loops(
            function, disjoint=apart, fastmath=fastmath, vector_bytes=width
        )

    undoable = with_writes_saved(Module(tuple(map(marked, module.functions))))
    return undoable._replace(module=Module(tuple(map(lowered, undoable.module.functions))))
