"""The pass `unroll`."""

from dataclasses import replace

from eqsat.analysis.aliasing import Aliases, writes_of
from eqsat.ir import DType, const, make, postorder, var
from eqsat.ir.jumps import own_jumps
from eqsat.ir.names import Names
from eqsat.ir.statements import (
    Allocate,
    Block,
    Break,
    For,
    Function,
    If,
    LoopKind,
    Stmt,
    Store,
    While,
    block,
    is_primitive,
    transform,
    walk,
)
from eqsat.passes.jumps import without_own_jumps
from eqsat.passes.manager import Context
from eqsat.passes.naming import copy_of
from eqsat.passes.registry import register_pass
from eqsat.passes.rewriting import Loop, size_of, touches_arrays, variables_in
from eqsat.passes.simplify.forward import MAX_UNROLLED, Forward


@register_pass("unroll")
def unroll(
    function: Function,
    context: Context,
    *,
    max_trips: int = 32,
    max_array_trips: int = 4,
    max_size: int = 600,
    keep_loops: bool = False,
) -> Function:
    """Replace short loops with a known number of iterations by copies of their bodies."""
    names, max_size = Names.of(function), min(max_size, MAX_UNROLLED)

    def most_trips(loop: For | While) -> int:
        """Unrolling removes lists. A loop over arrays gains only if it is short and inner."""
        is_innermost = not any(isinstance(stmt, Loop) for stmt in walk(loop.body))
        removes_lists = _uses_lists(loop) and (is_innermost or not keep_loops)
        if removes_lists or not touches_arrays(loop.body):
            return max_trips
        return max_array_trips if is_innermost and not keep_loops else -1

    def most_copies(loop: For | While) -> int:
        """The copies of a loop over arrays will not fold away, so they get less room."""
        room = max_size // 4 if touches_arrays(loop.body) else max_size
        return room // max(size_of(loop.body), 1)

    def unrolled(loop: Stmt) -> Stmt | None:
        if not isinstance(loop, For) or (trips := loop.trips) is None:
            return None
        is_wanted = loop.kind is LoopKind.SERIAL and trips <= most_trips(loop)
        fits = trips <= most_copies(loop)
        is_wanted |= loop.kind is LoopKind.UNROLLED
        return _copies_of(loop, names) if fits and is_wanted else None

    def most_peels(loop: While) -> int:
        return min(most_trips(loop), most_copies(loop))

    if any(isinstance(s, While) and most_peels(s) > 0 for s in walk(function.body)):
        forward = Forward(function, Aliases(function), keep_loops=True, peels=most_peels)
        peeled = forward.run()
        if forward.has_peeled:
            function, names = peeled, Names.of(peeled)
    return replace(function, body=transform(function.body, unrolled))


def _uses_lists(loop: For | While) -> bool:
    """A short list or tuple that is read at the counter may have become a choice by now."""
    stmts = list(walk(loop.body))
    nodes = postorder(read for stmt in stmts for read in stmt.reads)
    tests = (node.args[0] for node in nodes if node.op == "where")
    selects = any(t.op == "eq" and t.args[0] in loop.binds and t.args[1] is const(0) for t in tests)
    positions = [stmt.reads[1] for stmt in stmts if is_primitive(stmt, "list_get")]
    follows_counter = any(each in loop.binds for each in variables_in(positions))
    is_measured = isinstance(loop, While) and any(is_primitive(s, "list_len") for s in stmts)
    return selects or follows_counter or is_measured or bool(writes_of(loop).lists)


def _copies_of(loop: For, names: Names) -> Block:
    """Unroll a loop whose ends are constants."""
    counts = [{loop.var: const(k)} for k in range(loop.start.value, loop.stop.value)]
    if not any(isinstance(jump, Break) for jump in own_jumps(loop.body)):
        body = without_own_jumps(loop.body, lambda _: [], names)
        return block(*(copy_of(body, names, count) for count in counts))
    flag = var(names.namesake("running"), DType.BOOL)
    stop = [Store(flag, (), const(False))]
    body = without_own_jumps(loop.body, lambda j: stop if isinstance(j, Break) else [], names)
    copies = (If(make("load", [flag]), copy_of(body, names, count)) for count in counts)
    return block(Allocate(flag), Store(flag, (), const(True)), *copies)
