"""Steps that decide when a buffer holds memory."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace

from eqsat.arith import Facts
from eqsat.errors import ScheduleError
from eqsat.ir import Expr, make
from eqsat.ir.rewriting import substitute_in
from eqsat.ir.sizes import size_expr
from eqsat.ir.statements import (
    Allocate,
    Block,
    Free,
    Function,
    Return,
    Stmt,
    block,
    transform,
)
from eqsat.ir.summaries import used_by
from eqsat.loops.indices import ONE, flat_index, minus, unravelled
from eqsat.loops.rewriting import find_buffer, redirected


def lifetimes(body: Block) -> dict[Expr, tuple[int, int]]:
    """For each buffer that a block allocates and uses, the first and last statement that does."""
    allocated = [stmt.buffer for stmt in body.stmts if isinstance(stmt, Allocate)]
    users: dict[Expr, list[int]] = {buffer: [] for buffer in allocated}
    for place, stmt in enumerate(body.stmts):
        if not isinstance(stmt, Allocate | Free):
            for buffer in filter(users.__contains__, used_by(stmt)):
                users[buffer].append(place)
    return {buffer: (places[0], places[-1]) for buffer, places in users.items() if places}


def trim_lifetimes(function: Function) -> Function:
    """Allocate each outermost buffer just before its first use, and free it after its last."""
    stmts = function.body.stmts
    before: list[list[Stmt]] = [[] for _ in stmts]
    after: list[list[Stmt]] = [[] for _ in stmts]
    for buffer, (first, last) in lifetimes(function.body).items():
        before[first].append(Allocate(buffer))
        if buffer.shape and not isinstance(stmts[last], Return):
            after[last].append(Free(buffer))
    body = [
        block(*allocations, stmt, *frees)
        for allocations, stmt, frees in zip(before, stmts, after, strict=True)
        if not isinstance(stmt, Allocate | Free)
    ]
    return replace(function, body=block(*body))


def reuse(function: Function, buffer: str, dead: str) -> Function:
    """Keep a buffer in the memory of an earlier one of the same dtype, which is no longer read."""
    new, old = find_buffer(function, buffer), find_buffer(function, dead)
    if new.dtype is not old.dtype:
        raise ScheduleError(f"cannot keep {buffer} in {dead}: they differ in dtype")
    if new is old or new in function.params or old in function.params:
        raise ScheduleError(f"cannot keep {buffer} in {dead}: they must be two allocated buffers")

    return reuse_all(function, {new: old})


def reuse_all(function: Function, homes: Mapping[Expr, Expr]) -> Function:
    """Keep each of some buffers in the memory of its home, in one pass over the function."""
    dropped = {*map(Allocate, homes), *map(Free, homes.values())}

    def merged(stmt: Stmt) -> Stmt | None:
        return block() if isinstance(stmt, Allocate | Free) and stmt in dropped else None

    def renamed(stmt: Stmt) -> Stmt:
        stmt = transform(stmt, merged)
        for new in sorted(filter(homes.__contains__, used_by(stmt)), key=str):
            stmt = _moved(stmt, new, homes[new])
        return stmt

    return replace(function, body=block(*map(renamed, function.body.stmts)))


def _moved(stmt: Stmt, new: Expr, old: Expr) -> Block:
    if new.shape == old.shape:
        return substitute_in(stmt, {new: old})

    def freed(each: Stmt) -> Stmt | None:
        return Free(old) if each == Free(new) else None

    moved = redirected(transform(stmt, freed), new, _placement(new, old))
    if new in used_by(moved):
        cause = f"they differ in shape, and {new.name} is used as a whole"
        raise ScheduleError(f"cannot keep {new.name} in {old.name}: {cause}")
    return moved


def _placement(new: Expr, old: Expr) -> Callable[[tuple[Expr, ...]], Expr]:
    """Keep the subscripts if each axis has room, and else the order of the elements."""
    ours, theirs = ([size_expr(size) for size in each.shape] for each in (new, old))
    facts = Facts()
    if new.ndim == old.ndim and all(map(facts.nonnegative, map(minus, theirs, ours))):
        return lambda indices: make("load", [old, *indices])
    if not facts.nonnegative(math.prod(theirs, start=ONE) - math.prod(ours, start=ONE)):
        raise ScheduleError(f"cannot keep {new.name} in {old.name}: it may not fit")
    return lambda indices: make("load", [old, *unravelled(flat_index(indices, ours), theirs)])
