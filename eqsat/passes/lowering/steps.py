"""Runs the lowering steps in order, from an optimised module to one that a back end can take.

In `rows.append(a + b)`, the sum becomes a loop nest that fills a new buffer. Then the list, and its
reference to that buffer, become 64-bit words on a heap that the caller provides.
"""

from dataclasses import replace
from string import digits
from typing import NamedTuple

from eqsat.analysis.aliasing import writes_of
from eqsat.ir.names import Names, label
from eqsat.ir.objects import ArrayType, ListType, TupleType, Type, type_of
from eqsat.ir.rewriting import renamed_in
from eqsat.ir.statements import For, Function, Module, walk
from eqsat.loops.rewriting import stores_in
from eqsat.passes.lowering.independent import with_independent_loops_marked
from eqsat.passes.lowering.objects import needs_words, with_objects_as_words
from eqsat.passes.lowering.tensors import with_tensors_as_loops
from eqsat.passes.lowering.undo import with_writes_saved
from eqsat.passes.naming import with_plain_names, with_unique_names
from eqsat.passes.specialize import with_shapes_answered


class LoweredModule(NamedTuple):
    """A module of scalars, buffers and addresses, with what its caller has to know."""

    module: Module
    signature: Function  # the entry as it was, with its lists and tuples
    results: list[Type | None] | None  # as in `Lowered`; None if the entry takes no heap
    disjoint: bool  # whether it assumes that no written argument overlaps another
    writes_lists: bool
    exact_errors: bool = False  # whether a failure must leave memory as Python would
    saves_lists: bool = False  # whether the caller must restore listed arrays after a refusal


def lower(module: Module, *, disjoint: bool, fastmath: bool, vector_bytes: int) -> LoweredModule:
    """Schedule a module's loops and whole-array expressions, and turn its objects into words."""
    # The entry cannot check that the arrays in a list are apart from its other arguments.
    disjoint &= not any(map(_holds_arrays, map(type_of, module.functions[0].params)))

    def marked(function: Function) -> Function:
        function = with_shapes_answered(with_unique_names(function))
        return with_independent_loops_marked(function, disjoint=disjoint and not function.private)

    def in_loops(function: Function) -> Function:
        apart = disjoint and not function.private
        return with_tensors_as_loops(
            function, disjoint=apart, fastmath=fastmath, vector_bytes=vector_bytes
        )

    saved, saves_lists = with_writes_saved(Module(tuple(map(marked, module.functions))))
    lowered = _in_words(module, Module(tuple(map(in_loops, saved.functions))), disjoint)
    return lowered._replace(exact_errors=True, saves_lists=saves_lists)


def lower_as_scheduled(module: Module, *, disjoint: bool) -> LoweredModule:
    """Turn a module's objects into words, and leave its loops as they are."""
    return _in_words(module, module, disjoint)


def _in_words(source: Module, plain: Module, disjoint: bool) -> LoweredModule:
    words = with_objects_as_words(plain) if needs_words(plain) else None
    module, results = (words.module, words.results) if words else (plain, None)
    writes_lists = any(writes_of(each.body).lists for each in source.functions)
    return LoweredModule(module, source.functions[0], results, disjoint, writes_lists)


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
