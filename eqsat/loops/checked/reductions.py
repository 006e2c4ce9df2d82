"""Steps that regroup a reduction."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from eqsat.analysis.dependence.accesses import Access
from eqsat.analysis.dependence.queries import Dependences, Relation, across
from eqsat.analysis.dependence.updates import as_update
from eqsat.errors import ScheduleError
from eqsat.ir import Expr, make
from eqsat.ir.jumps import jumps_in
from eqsat.ir.sizes import size_expr
from eqsat.ir.statements import For, Function, If, Stmt, Store, block, transform
from eqsat.ir.summaries import bound_in
from eqsat.ir.walk import Substitution
from eqsat.loops import transforms
from eqsat.loops.checked.arguments import as_sequence
from eqsat.loops.checked.legality import (
    depth_of,
    refuse,
    require_no_barrier,
    require_no_jumps,
    unless_commuting,
)
from eqsat.loops.checked.naming import derived_name, loop_named, new_names
from eqsat.loops.indices import is_arithmetic
from eqsat.loops.rewriting import (
    Path,
    find_loop,
    loop_at,
    path_to_loop,
    statements_before,
    with_replaced,
)
from eqsat.loops.scopes import chained, facts_at, mentions
from eqsat.loops.transforms import ranges
from eqsat.loops.transforms.reductions import factored_loops, rfactor_arrays


def with_combining_stores(
    function: Function, updates: Collection[Access], *, atomic: bool = False
) -> Function:
    """Mark some updates as free to run in any order."""
    if not updates:
        return function
    ours = {id(each.stmt) for each in updates}

    def marked(stmt: Stmt) -> Stmt | None:
        update = as_update(stmt) if isinstance(stmt, Store) and id(stmt) in ours else None
        return update and replace(update, atomic=atomic or update.atomic)

    return replace(function, body=transform(function.body, marked))


def fixed_updates(accesses: Sequence[Access], loop: For) -> list[Access]:
    """List the updates of elements that are the same in all iterations of a loop."""
    inner = set(bound_in(loop))
    return [each for each in accesses if each.combiner and not mentions(each.element, inner)]


def meeting_updates(
    dependences: Dependences, path: Path, is_wanted: Callable[[Access], bool]
) -> list[Access]:
    """List a loop's wanted updates, of the buffers in which its iterations may meet."""
    loop, depth = loop_at(path), depth_of(path)
    updates, shared = list(filter(is_wanted, dependences.inside(loop.body))), []
    for buffer in dict.fromkeys(each.buffer for each in updates):
        ours = [each for each in updates if each.buffer is buffer]
        shared += ours if dependences.conflict(ours, ours, depth, across(loop)) else []
    return shared


def _with_totals(function: Function, name: str, action: str, fastmath: bool) -> Function:
    """See that the totals of a loop can be updated after it instead, and mark their stores."""
    path, dependences = path_to_loop(function, name), Dependences(function)
    loop = loop_at(path)
    require_no_jumps(loop, action, may_continue=True)
    require_no_barrier(loop.body.stmts, action)
    totals = fixed_updates(dependences.inside(loop.body), loop)
    if not totals:
        raise ScheduleError(f"cannot {action}: it updates no fixed element")
    _require_only_updated(dependences, totals, path, action, fastmath)
    for total in totals:
        if not can_be_updated_after(total, path):
            raise ScheduleError(f"cannot {action}: {total.element} cannot be updated outside it")
    is_safe = all(_exists_anyway(total, path) for total in totals)
    function = with_combining_stores(function, totals)
    path = path_to_loop(function, name)
    runs = If(make("lt", [loop.start, loop.stop]), block(path[-1]))
    return function if is_safe else with_replaced(function, path, runs)


def _require_only_updated(
    dependences: Dependences, updates: Sequence[Access], path: Path, action: str, fastmath: bool
) -> None:
    loop, depth = loop_at(path), depth_of(path)
    # The first makes the better example, and the second finds all the rest.
    relations: list[Relation] = [across(loop), lambda *_: []]
    for relation in relations:
        related = unless_commuting(relation, fastmath)
        conflict = dependences.conflict(updates, dependences.inside(loop.body), depth, related)
        refuse(conflict, action, "the total would be updated only after the loop")


def can_be_updated_after(total: Access, path: Path) -> bool:
    """Whether an element is the same after a loop that has run, and surely exists."""
    loop = loop_at(path)
    plain = (each.args[0] if each.op == "wrap_index" else each for each in total.element.args[1:])
    if (isinstance(total.stmt, Store) and total.stmt.atomic) or not all(map(is_arithmetic, plain)):
        return False
    is_direct = any(stmt is total.stmt for stmt in loop.body.stmts) and not jumps_in(loop)
    return is_direct or _exists_anyway(total, path)


def _exists_anyway(total: Access, path: Path) -> bool:
    """A subscript may be in range only because of a condition, or because the loop runs."""
    known, indices = facts_at(path), total.element.args[1:]
    earlier = (s for depth in range(2, len(path) + 1) for s in statements_before(path[:depth]))
    if any(isinstance(s, Store) and s.element is total.element for s in earlier):
        return True
    rooms = [size_expr(n) - i - 1 for i, n in zip(indices, total.buffer.shape, strict=True)]
    return all(is_arithmetic(each) and known.nonnegative(each) for each in (*indices, *rooms))


def accumulate(function: Function, loop: str, *, fastmath: bool) -> Function:
    return accumulated(function, loop_named(function, loop), fastmath=fastmath)


def accumulated(function: Function, name: str, *, fastmath: bool) -> Function:
    return transforms.accumulate(_with_totals(function, name, f"accumulate {name}", fastmath), name)


def rfactor(
    function: Function, loop: str, *, names: Sequence[str] | None = None, fastmath: bool
) -> Function:
    name = loop_named(function, loop)
    function = ranges.clamp(function, name)
    old = find_loop(function, name)
    if not fixed_updates(Dependences(function).inside(old.body), old):
        return _with_partial_arrays(function, name, names, fastmath)
    function = _with_totals(function, name, f"rfactor {name}", fastmath)
    path = path_to_loop(function, name)
    around = factored_loops(path)
    alone = not _are_independent(function, path, around)
    if names is not None:
        wanted = as_sequence(names, "names", 1 if alone else len(around))
        names = new_names(function, path, wanted)
    return transforms.rfactor(function, name, names=names, alone=alone)


def _with_partial_arrays(
    function: Function, name: str, names: Sequence[str] | None, fastmath: bool
) -> Function:
    """Give each iteration its own copy of the arrays that it updates, as a histogram does."""
    path, dependences = path_to_loop(function, name), Dependences(function)
    loop, action = loop_at(path), f"rfactor {name}"
    require_no_jumps(loop, action, may_continue=True)
    require_no_barrier(loop.body.stmts, action)
    updates = meeting_updates(dependences, path, lambda each: each.combiner is not None)
    if not updates:
        raise ScheduleError(f"cannot {action}: it holds no reduction")
    _require_only_updated(dependences, updates, path, action, fastmath)
    combiners = {each.buffer: each.combiner or "" for each in updates}
    for each in dependences.inside(loop.body):
        if combiners.get(each.buffer, each.combiner) != each.combiner:
            raise ScheduleError(f"cannot {action}: it uses {each.buffer.name} in several ways")
    second = derived_name(function, name, "_merge")
    if names is not None:
        (second,) = new_names(function, path, as_sequence(names, "names", 1))
    return rfactor_arrays(with_combining_stores(function, updates), name, combiners, second)


def with_partial_totals(function: Function, name: str, action: str, fastmath: bool) -> Function:
    function = _with_totals(ranges.clamp(function, name), name, action, fastmath)
    return transforms.rfactor(function, name, alone=True)


def _are_independent(function: Function, path: Path, nest: Sequence[For]) -> bool:
    """Whether each iteration of the loops around a reduction has totals that nothing else uses."""
    dependences, loop = Dependences(function), loop_at(path)
    counters = [each.var for each in nest[:-1]]
    if not counters or any(mentions(end, counters) for end in loop.reads):
        return False
    totals = fixed_updates(dependences.inside(loop.body), loop)
    depth = depth_of(path) - len(counters)

    def elsewhere(first: Access, second: Access, other: Substitution) -> list[Expr]:
        return [chained("or", [make("ne", [each, other(each)]) for each in counters])]

    return dependences.conflict(totals, dependences.inside(nest[0]), depth, elsewhere) is None
