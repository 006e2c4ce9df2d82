"""Steps that cut a loop's body into several loops, or join several into one."""

from dataclasses import replace
from itertools import combinations

from eqsat.analysis.dependence.queries import Dependences, Relation, across
from eqsat.errors import ScheduleError
from eqsat.ir import make, var
from eqsat.ir.rewriting import substitute_in
from eqsat.ir.statements import (
    Barrier,
    Block,
    For,
    Function,
    LoopKind,
    Raise,
    block,
    walk,
)
from eqsat.loops import transforms
from eqsat.loops.checked.arguments import as_count
from eqsat.loops.checked.legality import (
    depth_of,
    refuse,
    require_no_barrier,
    require_no_jumps,
    unless_commuting,
)
from eqsat.loops.checked.naming import derived_name, loop_named, new_names
from eqsat.loops.checked.privacy import with_private_temporaries
from eqsat.loops.indices import is_arithmetic, minus
from eqsat.loops.rewriting import (
    extent_of,
    find_loop,
    loop_at,
    path_to_loop,
    statements_before,
    with_replaced,
)
from eqsat.loops.scopes import facts_at
from eqsat.loops.slicing import bounds_checks
from eqsat.loops.transforms.fission import separated


def distribute(
    function: Function, loop: str, at: int = -1, *, name: str | None = None, fastmath: bool
) -> Function:
    old = loop_named(function, loop)
    path = path_to_loop(function, old)
    count = len(loop_at(path).body.stmts)
    if count < 2:
        raise ScheduleError(f"cannot distribute {old}: it holds only one statement")
    if not as_count(at, "the place of the cut", 1 - count, count - 1):
        raise ScheduleError(f"cannot cut {old} at statement 0: one side would be empty")
    first = derived_name(function, old, "_before")
    if name is not None:
        (first,) = new_names(function, path, [name])
    # Private temporaries are allocated at the start, so the cut is counted from the end.
    place, action = at if at < 0 else at - count, f"distribute {old}"
    return with_private_temporaries(
        function, [old], lambda f: cut(f, old, place, (first, old), action, fastmath)
    )


def cut(
    function: Function, loop: str, at: int, names: tuple[str, str], action: str, fastmath: bool
) -> Function:
    """Make two loops of the statements before `at`, and of the rest. An empty one is left out."""
    path = path_to_loop(function, loop)
    old, dependences = loop_at(path), Dependences(function)
    require_no_jumps(old, action)
    require_no_barrier(old.body.stmts, action)
    head, tail = (dependences.inside(Block(s)) for s in (old.body.stmts[:at], old.body.stmts[at:]))
    conflict = dependences.conflict(
        tail, head, depth_of(path), unless_commuting(across(old), fastmath)
    )
    refuse(conflict, action, f"with {loop} cut in two they would run the other way round")
    allocations, *bodies = separated(function, path, at)
    if not all(body.stmts for body in bodies):
        names = loop, loop
    loops = []
    for name, body in zip(names, bodies, strict=True):
        if body.stmts:
            counter = var(name, bounds=old.var.bounds)
            loops.append(replace(old, var=counter, body=substitute_in(body, {old.var: counter})))
    return with_replaced(function, path, *allocations, *loops)


def fuse(function: Function, *loops: str, barrier: bool = False, fastmath: bool) -> Function:
    names = [loop_named(function, each) for each in loops]
    if len(set(names)) < max(len(names), 2):
        raise ScheduleError("fusing takes two or more different loops")
    action = f"fuse {' and '.join(names)}"
    for name in names:
        loop = find_loop(function, name)
        require_no_jumps(loop, action)
        require_no_barrier(() if barrier else loop.body.stmts, action)
        if barrier and loop.kind is not LoopKind.PARALLEL:
            raise ScheduleError(f"cannot {action} with a barrier: {name} is not parallel")
        function = _aligned(function, name, names[0])
    if barrier:
        for name in names[:-1]:
            path = path_to_loop(function, name)
            loop = loop_at(path)
            function = with_replaced(
                function, path, replace(loop, body=block(loop.body, Barrier()))
            )
        return transforms.fuse(function, *names)
    transforms.fuse(function, *names)  # Loops that are not neighbours have no order to check.
    return with_private_temporaries(function, names, lambda f: _joined(f, names, action, fastmath))


def _aligned(function: Function, name: str, model: str) -> Function:
    """Give a loop the very range of another that has as many iterations."""
    path, first = path_to_loop(function, name), find_loop(function, model)
    loop, facts = loop_at(path), facts_at(path)
    if loop.start is first.start and loop.stop is first.stop:
        return function
    gap = extent_of(loop) - extent_of(first)
    if not (is_arithmetic(gap) and facts.nonnegative(gap) and facts.nonnegative(-gap)):
        counts = " and ".join(str(extent_of(each)) for each in (first, loop))
        raise ScheduleError(f"cannot fuse {model} and {name}: they run {counts} times")
    body = substitute_in(loop.body, {loop.var: loop.var + minus(loop.start, first.start)})
    return with_replaced(
        function, path, replace(loop, start=first.start, stop=first.stop, body=body)
    )


def _joined(function: Function, names: list[str], action: str, fastmath: bool) -> Function:
    dependences, depth = Dependences(function), depth_of(path_to_loop(function, names[0]))
    for one, two in combinations([find_loop(function, name) for name in names], 2):
        relation = unless_commuting(_overtaken(one, two), fastmath)
        firsts, seconds = dependences.inside(one.body), dependences.inside(two.body)
        conflict = dependences.conflict(firsts, seconds, depth, relation)
        refuse(conflict, action, "in one loop they would run the other way round")
    return transforms.fuse(function, *names)


def _overtaken(one: For, two: For) -> Relation:
    """Relate an iteration of one loop to those of the next that would now come before it."""
    return lambda first, second, other: [make("lt", [other(two.var), one.var])]


def move(function: Function, loop: str, before: str, *, fastmath: bool) -> Function:
    name, anchor = loop_named(function, loop), loop_named(function, before)
    moved, action = transforms.move(function, name, anchor), f"move {name} before {anchor}"
    path, dependences = path_to_loop(function, name), Dependences(function)
    start = len(statements_before(path_to_loop(function, anchor)))
    passed = Block(tuple(statements_before(path)[start:]))
    require_no_barrier(passed.stmts, action)
    require_no_jumps(block(passed, path[-1]), action)
    if any(isinstance(s, Raise) for s in walk(passed)) or any(map(bounds_checks, passed.stmts)):
        raise ScheduleError(f"cannot {action}: it would pass a check that it may rely on")
    relation = unless_commuting(lambda *_: [], fastmath)
    firsts, seconds = dependences.inside(passed), dependences.inside(path[-1])
    conflict = dependences.conflict(firsts, seconds, depth_of(path), relation)
    refuse(conflict, action, "they would run the other way round")
    return moved
