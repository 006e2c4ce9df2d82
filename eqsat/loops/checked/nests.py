"""Steps on several loops that are inside one another."""

from collections.abc import Sequence
from dataclasses import replace

from eqsat.analysis.dependence.queries import Dependences
from eqsat.errors import ScheduleError
from eqsat.ir import DType, Size, make, var
from eqsat.ir.names import label
from eqsat.ir.statements import Allocate, For, Function, If, Let, Stmt, While, block
from eqsat.loops import transforms
from eqsat.loops.checked.arguments import as_sequence
from eqsat.loops.checked.fission import cut
from eqsat.loops.checked.legality import (
    depth_of,
    is_earlier,
    refuse,
    require_no_barrier,
    require_no_jumps,
    unless_commuting,
)
from eqsat.loops.checked.limits import require_within_limits
from eqsat.loops.checked.naming import derived_name, loop_named, namesake, new_names
from eqsat.loops.checked.privacy import with_private_temporaries
from eqsat.loops.checked.ranges import as_factor, names_for_halves, split_into
from eqsat.loops.checked.tidying import tidied
from eqsat.loops.rewriting import (
    Path,
    extent_of,
    find_loop,
    loads_in,
    loop_at,
    nested,
    path_to_loop,
    statements_before,
    with_replaced,
)
from eqsat.loops.scopes import facts_at, mentions
from eqsat.loops.transforms import ranges


def reorder(function: Function, *loops: str, fastmath: bool) -> Function:
    return _reordered(function, [loop_named(function, each) for each in loops], fastmath)


def _reordered(function: Function, names: list[str], fastmath: bool) -> Function:
    old = _nest_of(function, names)
    named = iter(names)
    new = [next(named) if each in names else each for each in old]
    moving = [place for place in range(len(old)) if old[place] != new[place]]
    if not moving:
        return function
    old, new = (order[moving[0] : moving[-1] + 1] for order in (old, new))
    action = f"put the loops in the order {', '.join(new)}"

    def attempt(function: Function) -> Function:
        function = _perfected(function, old, action, fastmath)
        path, dependences = path_to_loop(function, old[0]), Dependences(function)
        before, after = ([find_loop(function, n).var for n in order] for order in (old, new))
        swaps = unless_commuting(
            lambda first, second, other: [
                is_earlier(before, list(map(other, before))),
                is_earlier(list(map(other, after)), after),
            ],
            fastmath,
        )
        accesses = dependences.inside(find_loop(function, old[-1]).body)
        conflict = dependences.conflict(accesses, accesses, depth_of(path), swaps)
        refuse(conflict, action, "in the new order they would run the other way round")
        widened = ranges.rectangular(function, old, new)
        swapped = transforms.reorder(widened, *new)
        return swapped if widened is function else ranges.tighten(swapped, new)

    return with_private_temporaries(function, old, attempt)


def _nest_of(function: Function, names: Sequence[str]) -> list[str]:
    """List every loop from the outermost of some to the innermost."""
    if not names or len(set(names)) < len(names):
        raise ScheduleError("the step takes one or more loops, and each of them once")
    paths = sorted((path_to_loop(function, name) for name in names), key=len)
    between = paths[-1][len(paths[0]) - 1 :]
    nest = [stmt.var.name for stmt in between if isinstance(stmt, For)]
    if not set(names) <= set(nest):
        raise ScheduleError(f"the loops {', '.join(names)} are not inside one another")
    if any(isinstance(stmt, While) for stmt in between):
        raise ScheduleError(f"a `while` loop stands between {nest[0]} and {nest[-1]}")
    return nest


def _perfected(function: Function, nest: list[str], action: str, fastmath: bool) -> Function:
    """Move all that stands between some loops to loops of its own, or into the innermost."""
    for name in nest:
        loop = find_loop(function, name)
        require_no_jumps(loop, action, may_continue=name == nest[-1])
        require_no_barrier(loop.body.stmts, action)
    for place, outer in reversed(list(enumerate(nest[:-1]))):
        inner = nest[place + 1]
        while isinstance((path := path_to_loop(function, inner))[-3], If):
            function = _with_branch_inside(function, path, nest[-1], action)
        if path[-2].children[-1] is not path[-1]:
            names = outer, derived_name(function, outer, "_after")
            at = len(statements_before(path)) + 1
            function = cut(function, outer, at, names, action, fastmath)
        if statements_before(path_to_loop(function, inner)):
            names = derived_name(function, outer, "_before"), outer
            function = cut(function, outer, -1, names, action, fastmath)
            function = _with_values_inside(function, outer, nest[place + 1 :], action)
    return function


def _with_branch_inside(function: Function, path: Path, innermost: str, action: str) -> Function:
    """Take a loop out of the `if` around it, and test the condition in each iteration instead."""
    branch, body, loop = path[-3], path[-2], loop_at(path)
    assert isinstance(branch, If)
    before = statements_before(path)
    after = body.children[len(before) + 1 :]
    allocations = [
        s
        for s in before
        if isinstance(s, Allocate) and all(isinstance(n, int) for n in s.buffer.shape)
    ]
    before = [stmt for stmt in before if stmt not in allocations]
    nest = [s for s in path_to_loop(function, innermost)[len(path) - 1 :] if isinstance(s, For)]
    facts = facts_at(path[:-2])
    if any(s.binds and not isinstance(s, For) for s in before) or any(
        facts.can_fail(end) for each in nest for end in each.reads
    ):
        raise ScheduleError(f"cannot {action}: {loop.var.name} needs the `if` around it")
    test, naming = branch.condition, list[Stmt]()
    if loads_in([test]):
        naming.append(Let(var(derived_name(function, "taken", ""), DType.BOOL), test))
        test = naming[0].binds[0]
    tests = [test, make("not", [test])][:: 1 if body is branch.then else -1]
    other = branch.otherwise if body is branch.then else branch.then
    inner = nested(nest, block(If(tests[0], nest[-1].body)))
    parts = [(tests[1], other.stmts), (tests[0], before), (tests[0], after)]
    others = [block(If(test, block(*stmts))) if stmts else block() for test, stmts in parts]
    return with_replaced(function, path[:-2], *naming, *allocations, *others[:2], inner, others[2])


def _with_values_inside(function: Function, outer: str, inner: list[str], action: str) -> Function:
    path = path_to_loop(function, outer)
    loop, nest = loop_at(path), [find_loop(function, name) for name in inner]
    values = loop.body.stmts[:-1]
    named = [each for stmt in values for each in stmt.binds]
    for each in nest:
        if any(mentions(end, named) for end in each.reads):
            raise ScheduleError(f"cannot {action}: the range of {each.var.name} depends on data")
    body = nested(nest, block(*values, nest[-1].body))
    return with_replaced(function, path, replace(loop, body=body))


def tile(
    function: Function,
    loops: Sequence[str],
    factors: Sequence[Size | str],
    *,
    names: Sequence[Sequence[str]] | None = None,
    tail: str = "short",
    fastmath: bool,
) -> Function:
    olds = [loop_named(function, each) for each in as_sequence(loops, "the loops")]
    _nest_of(function, olds)
    sizes = [as_factor(function, each) for each in as_sequence(factors, "the factors", len(olds))]
    wanted = [None] * len(olds) if names is None else as_sequence(names, "names", len(olds))
    pairs, plain = [], function
    for old, size, halves in zip(olds, sizes, wanted, strict=True):
        pairs.append(names_for_halves(function, old, halves))
        function = require_within_limits(split_into(function, old, size, pairs[-1], tail))
    order = [pair[half] for half in (0, 1) for pair in pairs]
    return _reordered(tidied(function, set(map(id, plain.body.stmts))), order, fastmath)


def flatten(
    function: Function,
    *loops: str,
    name: str | None = None,
    keep_names: bool = False,
    fastmath: bool,
) -> Function:
    olds = [loop_named(function, each) for each in loops]
    if _nest_of(function, olds) != olds:
        raise ScheduleError(f"the loops {', '.join(olds)} do not follow one another")
    path = path_to_loop(function, olds[0])
    if name is None:
        flat = namesake(function, _joined_label(list(map(label, olds))))
    else:
        (flat,) = new_names(function, path, [name], () if keep_names else olds)

    def attempt(function: Function) -> Function:
        function = _perfected(function, olds, f"flatten {', '.join(olds)}", fastmath)
        widened = ranges.rectangular(function, olds, None)
        is_masked = widened is not function
        for each in olds:
            widened = ranges.clamp(widened, each, at=olds[0])
        joined = transforms.flatten(widened, *olds, name=flat, keep_names=keep_names)
        return ranges.tighten(joined, [flat]) if is_masked else joined

    return with_private_temporaries(function, olds, attempt)


def _joined_label(labels: list[str]) -> str:
    """The halves of a split take back the name of the whole."""
    stem = labels[0][:-1]
    return stem if stem and labels == [f"{stem}o", f"{stem}i"] else "_".join(labels)


def scalarize(function: Function, loop: str, *, fastmath: bool) -> Function:
    nest = [find_loop(function, loop_named(function, loop))]
    while len(inner := [s for s in nest[-1].body.stmts if isinstance(s, For)]) == 1:
        nest += inner
    nest.sort(key=lambda each: extent_of(each).op == "const")
    return _reordered(function, [each.var.name for each in nest], fastmath)
