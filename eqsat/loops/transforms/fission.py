"""Cuts a loop's body in two where names span the cut."""

from collections.abc import Callable
from dataclasses import replace

from eqsat.errors import ScheduleError
from eqsat.ir import Expr, make, var
from eqsat.ir.names import Names
from eqsat.ir.rewriting import substitute_in
from eqsat.ir.sizes import size_expr
from eqsat.ir.statements import (
    Allocate,
    Barrier,
    Block,
    For,
    Free,
    Function,
    Let,
    Stmt,
    Store,
    block,
)
from eqsat.ir.summaries import bound_in, used_by
from eqsat.ir.symbols import as_size
from eqsat.loops.indices import ZERO, is_arithmetic, minus
from eqsat.loops.rewriting import (
    Path,
    extent_of,
    loads_in,
    loop_at,
    paths_to,
    redirected,
    with_replaced,
)
from eqsat.loops.scopes import facts_at, mentions
from eqsat.loops.simplifying import simplified
from eqsat.loops.slicing import Slice, bounds_checks, written_by


def separated(function: Function, path: Path, at: int) -> tuple[list[Stmt], Block, Block]:
    """Return what goes before a loop, and the two parts of its body, which then share no name.

    A value is computed again after the cut if it would come out the same. Other values, and
    buffers, get a place for each iteration in a new buffer.
    """
    loop, fresh = loop_at(path), Names.of(function).fresh
    head, tail = list(loop.body.stmts[:at]), Block(loop.body.stmts[at:])
    steady = _steady_values(loop, head)
    again = Slice([*steady, tail], lambda s: not any(s is each for each in steady), lambda _: False)
    copies = {
        stmt.var: var(fresh(stmt.var.name), stmt.var.dtype, stmt.var.shape, stmt.var.bounds)
        for stmt in again.stmts
        if isinstance(stmt, Let)
    }
    tail = substitute_in(block(*again.stmts[: len(copies)], tail), copies)
    first = _without_unused(head, set(copies))
    allocations: list[Stmt] = []
    for stmt in [each for each in first.stmts if not isinstance(each, For)]:
        for name in used_by(tail).intersection(stmt.binds):
            wide = _widened(name, stmt, path)
            allocations.append(Allocate(wide))
            first, tail = (_kept_in(part, name, wide, loop) for part in (first, tail))
    return allocations, first, tail


def _steady_values(loop: For, head: list[Stmt]) -> list[Let]:
    changing = {*written_by(loop), *bound_in(loop.body)}
    if not all(isinstance(s, Block | Let | Store | Allocate | Barrier) or s.BODIES for s in head):
        return []
    steady = []
    for stmt in head:
        if isinstance(stmt, Let) and not mentions(stmt.value, changing):
            changing.remove(stmt.var)
            steady.append(stmt)
    return steady


def _without_unused(stmts: list[Stmt], moved: set[Expr]) -> Block:
    """Drop the values that only the other part uses. That makes their bounds checks too."""
    kept: list[Stmt] = []
    for stmt in reversed(stmts):
        is_moved = isinstance(stmt, Let) and stmt.var in moved
        is_guard = is_moved and bounds_checks(stmt) and kept
        if not is_moved or is_guard or stmt.binds[0] in used_by(Block(tuple(kept))):
            kept.append(stmt)
    return Block(tuple(reversed(kept)))


def _widened(name: Expr, definition: Stmt, path: Path) -> Expr:
    loop, facts = loop_at(path), facts_at(path)
    inner = bound_in(loop)
    is_plain = isinstance(definition, Allocate) or (isinstance(definition, Let) and not name.shape)
    if not is_plain or any(mentions(size_expr(size), inner) for size in name.shape):
        raise ScheduleError(f"cannot cut {loop.var.name} in two: {name.name} spans the cut")
    count = make("max", [extent_of(loop), ZERO])
    if is_arithmetic(count):
        count = simplified(count, facts)
        most = facts.bounds(count)[1]
        count = count if most is None else size_expr(most)
    return var(name.name, name.dtype, (as_size(count), *name.shape))


def _kept_in(part: Block, name: Expr, wide: Expr, loop: For) -> Block:
    def place(indices: tuple[Expr, ...]) -> Expr:
        return make("load", [wide, minus(loop.var, loop.start), *indices])

    stmts: list[Stmt] = []
    for stmt in part.stmts:
        if isinstance(stmt, Let) and stmt.var is name:
            stmts.append(Store.to(place(()), stmt.value))
        elif not (isinstance(stmt, Allocate | Free) and stmt.buffer is name):
            stmts.append(stmt)
    is_value = any(isinstance(stmt, Let) and stmt.var is name for stmt in loop.body.stmts)
    body = Block(tuple(stmts))
    moved = substitute_in(body, {name: place(())}) if is_value else redirected(body, name, place)
    if name in used_by(moved):
        raise ScheduleError(f"cannot cut {loop.var.name} in two: {name.name} is used as a whole")
    return moved


def with_named_ends(loop: For, fresh: Callable[[str], str]) -> Block:
    """Name the ends of a loop that are read from memory, so that they can be used again."""
    ends = {"start": loop.start, "stop": loop.stop}
    lets = {
        end: Let(var(fresh(f"{loop.var.name}_{role}")), end)
        for role, end in ends.items()
        if loads_in([end])
    }
    return block(*lets.values(), loop.with_exprs(lambda e: lets[e].var if e in lets else e))


def without_barriers(function: Function) -> Function:
    """Run each phase of a parallel loop as a loop of its own."""
    while paths := paths_to(function.body, lambda stmt: isinstance(stmt, Barrier)):
        path = paths[0][:-2]
        loop = loop_at(path)
        at = [isinstance(stmt, Barrier) for stmt in loop.body.stmts].index(True)
        fresh = Names.of(function).fresh
        # The ends are evaluated once, and the first phase may change what they read.
        if loads_in(loop.reads):
            function = with_replaced(function, path, with_named_ends(loop, fresh))
            continue
        before, head, tail = separated(function, path, at)
        place = [isinstance(stmt, Barrier) for stmt in tail.stmts].index(True)
        tail = Block(tail.stmts[:place] + tail.stmts[place + 1 :])
        halves = [replace(loop, body=body) for body in (head, tail) if body.stmts]
        function = with_replaced(function, path, *before, *halves)
    return function
