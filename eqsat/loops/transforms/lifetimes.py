"""Steps that decide when a buffer holds memory."""

from dataclasses import replace

from eqsat.errors import ScheduleError
from eqsat.ir import Expr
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
from eqsat.loops.names import names_bound_in
from eqsat.loops.rewriting import find_buffer, replaced_in, used_by


def lifetimes(body: Block) -> dict[Expr, tuple[int, int]]:
    """For each buffer that a block allocates and uses, the first and last statement that does."""
    allocated = [stmt.buffer for stmt in body.stmts if isinstance(stmt, Allocate)]
    users: dict[Expr, list[int]] = {buffer: [] for buffer in allocated}
    for place, stmt in enumerate(body.stmts):
        if not isinstance(stmt, Allocate | Free):
            for buffer in used_by(stmt).intersection(users):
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
    """Keep a buffer in the memory of an earlier one of the same type, which is no longer read."""
    new, old = find_buffer(function, buffer), find_buffer(function, dead)
    if (new.dtype, new.shape) != (old.dtype, old.shape):
        raise ScheduleError(f"cannot keep {buffer} in {dead}: they differ in dtype or shape")
    if new is old or new in function.params or old in function.params:
        raise ScheduleError(f"cannot keep {buffer} in {dead}: they must be two allocated buffers")

    def merged(stmt: Stmt) -> Stmt | None:
        return block() if stmt in (Allocate(new), Free(old)) else None

    def renamed(stmt: Stmt) -> Stmt:
        is_touched = new in used_by(stmt) or not names_bound_in(stmt).isdisjoint([buffer, dead])
        is_touched = is_touched or isinstance(stmt, Free)
        return replaced_in(transform(stmt, merged), {new: old}) if is_touched else stmt

    return replace(function, body=block(*map(renamed, function.body.stmts)))
