"""Turns the answers of dependence analysis into refusals that say what stands in the way."""

from collections.abc import Sequence

from eqsat.analysis.dependence.accesses import ADDRESSED, Access
from eqsat.analysis.dependence.queries import Conflict, Dependences, Relation, across, common_depth
from eqsat.errors import ScheduleError
from eqsat.ir import Expr, const, make, postorder
from eqsat.ir.jumps import jumps_in
from eqsat.ir.statements import (
    Barrier,
    Block,
    Continue,
    For,
    Function,
    LoopKind,
    Stmt,
    Store,
    While,
)
from eqsat.ir.views import base_of
from eqsat.ir.walk import Substitution
from eqsat.loops.rewriting import Path, loop_at, paths_to
from eqsat.loops.scopes import all_of, chained

_MAX_SHOWN = 60


class ConflictError(ScheduleError):
    """A step that would change the order of two accesses to `buffer`."""

    def __init__(self, message: str, buffer: Expr | None = None) -> None:
        super().__init__(message)
        self.buffer = buffer


def refuse(conflict: Conflict | None, action: str, why: str) -> None:
    """Raise if there is a conflict. `why` says what the step would do to its two accesses."""
    if conflict is None:
        return
    first, second = conflict.first, conflict.second
    subject = f"a dependence on the buffer {first.buffer.name}"
    if ADDRESSED in (first.buffer, second.buffer):
        subject = "a dependence through a list or a view"
    order = f"{_described(first)} comes before {_described(second)}"
    surely = "at the same element" if all(conflict.iterations) else "perhaps at the same element"
    message = f"cannot {action} because of {subject}: {order}, {surely}"
    if all(conflict.iterations):
        places = [", ".join(f"{k} = {v}" for k, v in each.items()) for each in conflict.iterations]
        message += f" (as at {places[0]} and then {places[1]})"
    message += f", and {why}"
    if first.combiner and first.combiner == second.combiner and not _is_free(first):
        message += ". Reordering a float sum or product needs fastmath=True"
    raise ConflictError(message, first.buffer)


def _described(access: Access) -> str:
    if access.buffer is ADDRESSED:
        return f"`{access.stmt}`"
    kind = "update" if access.combiner else "write" if access.is_write else "read"
    return f"the {kind} of {_as_written(access.element)}"


def _as_written(element: Expr) -> str:
    """Spell an element as a script does, without the checks and conversions of its subscripts."""
    if len(nodes := postorder([element])) > _MAX_SHOWN:
        return f"{base_of(element.args[0]).name}[...]"
    loads = [node for node in nodes if node.op == "load"]
    text = str(element)
    for index in (index for load in reversed(loads) for index in load.args[1:]):
        plain = index
        while plain.op in ("wrap_index", "cast"):
            plain = plain.args[0]
        text = text.replace(str(index), str(plain))
    return text.replace("[()]", "")


def _is_free(access: Access) -> bool:
    """Whether an update gives the same, or an equally good, result in any order."""
    is_exact = not access.buffer.dtype.is_float or access.combiner in ("min", "max")
    return is_exact or is_combining(access)


def is_combining(access: Access) -> bool:
    return access.is_write and isinstance(access.stmt, Store) and bool(access.stmt.combine)


def may_reorder(access: Access, fastmath: bool) -> bool:
    return access.combiner is not None and (fastmath or _is_free(access))


def commute(first: Access, second: Access, fastmath: bool) -> bool:
    is_alike = first.buffer is second.buffer and first.combiner == second.combiner
    return is_alike and may_reorder(first, fastmath) and may_reorder(second, fastmath)


def unless_commuting(relation: Relation, fastmath: bool) -> Relation:
    return lambda a, b, other: None if commute(a, b, fastmath) else relation(a, b, other)


def depth_of(path: Path) -> int:
    """Count the loops around the last statement of a path."""
    return sum(isinstance(stmt, For | While) for stmt in path[:-1])


def is_earlier(counters: Sequence[Expr], others: Sequence[Expr], *, or_same: bool = False) -> Expr:
    """Return the condition that one iteration of some nested loops comes before another."""
    same = [make("eq", pair) for pair in zip(counters, others, strict=True)]
    cases = [
        all_of([*same[:depth], make("lt", pair)])
        for depth, pair in enumerate(zip(counters, others, strict=True))
    ]
    return chained("or", [*cases, all_of(same) if or_same else const(False)])


def in_order(shared: int) -> Relation:
    """Relate an access to those that come after it."""

    def relation(first: Access, second: Access, other: Substitution) -> list[Expr]:
        counters = [level.counter for level in first.levels[shared : common_depth(first, second)]]
        is_before = first.position < second.position
        return [is_earlier(counters, list(map(other, counters)), or_same=is_before)]

    return relation


def require_no_jumps(loop: Stmt, action: str, *, may_continue: bool = False) -> None:
    for jump in jumps_in(loop):
        if not (may_continue and isinstance(jump, Continue)):
            word = type(jump).__name__.lower()
            raise ScheduleError(f"cannot {action}: a `{word}` may end the loop's body early")


def require_no_barrier(stmts: Sequence[Stmt], action: str) -> None:
    if any(isinstance(stmt, Barrier) for stmt in stmts):
        raise ScheduleError(f"cannot {action}: a barrier is in the way")


def require_sound_kinds(function: Function, roots: Sequence[Stmt], like: Function | None) -> None:
    """Check the parallel and vector loops under some outermost statements.

    A parallel loop that stands inside the same loops in the function `like` is known to be sound.
    """
    known = set[tuple[Expr, ...]]()
    if like:
        kept = set(map(id, function.body.stmts))
        gone = [stmt for stmt in like.body.stmts if id(stmt) not in kept]
        known.update(map(_counters, _paths_of(like, gone, LoopKind.PARALLEL)))
    paths = [p for p in _paths_of(function, roots, LoopKind.PARALLEL) if _counters(p) not in known]
    paths += _paths_of(function, roots, LoopKind.VECTOR)
    if paths:
        dependences = Dependences(function)
        for path in paths:
            require_sound_kind(dependences, path)


def _paths_of(function: Function, roots: Sequence[Stmt], kind: LoopKind) -> list[Path]:
    paths = paths_to(Block(tuple(roots)), lambda stmt: isinstance(stmt, For) and stmt.kind is kind)
    return [(function.body, *path[1:]) for path in paths]


def _counters(path: Path) -> tuple[Expr, ...]:
    return tuple(stmt.var for stmt in path if isinstance(stmt, For))


def require_sound_kind(dependences: Dependences, path: Path) -> None:
    loop, depth = loop_at(path), depth_of(path)
    name, accesses = loop.var.name, dependences.inside(loop.body)
    if loop.kind is LoopKind.PARALLEL:
        action, why = f"run {name} in parallel", "threads would run them in either order"
        relation = _between_threads(loop, depth)
    else:
        action, why = f"vectorize {name}", "lanes would run them the other way round"
        relation = _between_lanes(loop, depth)
    require_no_jumps(loop, action, may_continue=True)
    refuse(dependences.conflict(accesses, accesses, depth, relation), action, why)


def _between_threads(loop: For, depth: int) -> Relation:
    def relation(first: Access, second: Access, other: Substitution) -> Sequence[Expr] | None:
        stores = [each.stmt for each in (first, second) if isinstance(each.stmt, Store)]
        is_atomic = len(stores) == 2 and all(store.atomic for store in stores)
        if is_atomic and commute(first, second, fastmath=False):
            return None
        is_same_phase = first.context.phases[depth] == second.context.phases[depth]
        return across(loop)(first, second, other) if is_same_phase else None

    return relation


def _between_lanes(loop: For, depth: int) -> Relation:
    """Lanes run each statement together, and store in their order."""

    def relation(first: Access, second: Access, other: Substitution) -> Sequence[Expr] | None:
        if is_combining(first) and is_combining(second) and commute(first, second, fastmath=False):
            return None
        is_forward = first.position < second.position or (first is second and not first.is_read)
        if is_forward and common_depth(first, second) == depth + 1:
            return None
        near = [make("lt", [other(loop.var), loop.var + loop.lanes])] if loop.lanes else []
        return [make("lt", [loop.var, other(loop.var)]), *near]

    return relation
