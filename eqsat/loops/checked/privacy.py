"""Gives each iteration its own copy of a temporary, where no value passes through it."""

from collections.abc import Callable, Sequence

from eqsat.analysis.dependence.accesses import Access
from eqsat.analysis.dependence.queries import Dependences
from eqsat.ir import Expr
from eqsat.ir.statements import Allocate, Block, For, Function, Stmt, Store, walk
from eqsat.loops.checked.legality import ConflictError, depth_of
from eqsat.loops.checked.naming import namesake
from eqsat.loops.rewriting import (
    Path,
    loop_at,
    path_to_loop,
    paths_to,
    statements_before,
    with_replaced,
)
from eqsat.loops.scopes import may_fail
from eqsat.loops.slicing import allocated_by, without_unread, written_by
from eqsat.loops.transforms.buffers import localize


def with_private_temporaries(
    function: Function, loops: Sequence[str], attempt: Callable[[Function], Function]
) -> Function:
    """Try a step. If a temporary stands in its way, make that private to a loop, and try again."""
    while True:
        try:
            return attempt(function)
        except ConflictError as error:
            tries = (privatized(function, error.buffer, loop) for loop in reversed(loops))
            private = next((each for each in tries if each), None)
            if private is None:
                raise
            function = private


def privatized(function: Function, buffer: Expr | None, loop: str) -> Function | None:
    path = path_to_loop(function, loop)
    is_outer = buffer in allocated_by(function.body) and buffer not in allocated_by(path[-1])
    if buffer is None or not is_outer or buffer not in written_by(path[-1]):
        return None
    dependences = Dependences(function)
    if buffer in dependences.accesses.addressed or carried_read(dependences, buffer, path):
        return None
    inside = set(dependences.inside(path[-1]))
    outside = [each for each in dependences.inside(function.body, buffer) if each not in inside]
    if any(each.is_read and _may_follow(dependences, each, path) for each in outside):
        return None
    return without_unread(
        localize(function, path, buffer, namesake(function, buffer.name)), [buffer]
    )


def carried_read(dependences: Dependences, buffer: Expr, path: Path) -> Access | None:
    """Find a read in a loop of an element that the same iteration may not have written."""
    body = loop_at(path).body
    reads = [each for each in dependences.inside(body, buffer) if each.is_read]
    return dependences.exposed(reads, [body], depth_of(path) + 1)


def without_dead_fill(function: Function, buffer: Expr) -> Function:
    """Remove the fill of `np.zeros` and its like, if every element that is read is overwritten."""
    homes = paths_to(function.body, lambda stmt: stmt == Allocate(buffer))
    stmts = homes[0][-2].children if homes else ()
    writers = [place for place, stmt in enumerate(stmts) if buffer in written_by(stmt)]
    if len(writers) < 2 or not _only_fills(stmts[writers[0]], buffer):
        return function
    dependences, later = Dependences(function), stmts[writers[0] + 1 :]
    reads = [each for each in dependences.inside(Block(tuple(later)), buffer) if each.is_read]
    if buffer in dependences.accesses.addressed or dependences.exposed(
        reads, later, depth_of(homes[0])
    ):
        return function
    return with_replaced(function, (*homes[0][:-1], stmts[writers[0]]))


def _only_fills(stmt: Stmt, buffer: Expr) -> bool:
    return all(
        isinstance(each, For | Block | Store)
        and set(each.buffers) <= {buffer}
        and not any(map(may_fail, each.reads))
        for each in walk(stmt)
    )


def _may_follow(dependences: Dependences, read: Access, loop: Path) -> bool:
    """Whether a read outside a loop may get a value that the loop wrote."""
    theirs = paths_to(loop[0], lambda stmt: stmt is read.stmt)[0]
    common = sum(a is b for a, b in zip(loop, theirs, strict=False))
    parent, shared = loop[common - 1], depth_of(loop[: common + 1])
    is_repeated = shared > dependences.accesses.depths[read.buffer]
    if not isinstance(parent, Block):
        around = theirs[common : common + 1]
        return is_repeated and dependences.exposed([read], around, shared) is not None
    place = len(statements_before(loop[: common + 1]))
    if len(statements_before(theirs[: common + 1])) > place:
        return dependences.exposed([read], parent.stmts[place + 1 :], shared) is not None
    return is_repeated and dependences.exposed([read], parent.stmts[:place], shared) is not None


def privatized_within(function: Function, buffer: Expr, loops: Sequence[For]) -> Function:
    """Make a buffer private to as many of some loops as it can be, innermost first."""
    for name in [loop.var.name for loop in reversed(loops)]:
        if any(isinstance(s, For) and s.var.name == name for s in walk(function.body)):
            function = privatized(function, buffer, name) or function
    return function
