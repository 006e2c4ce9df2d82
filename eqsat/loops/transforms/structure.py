"""Steps that change the shape of a loop nest, or how one loop runs."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from eqsat.arith import Facts
from eqsat.errors import ScheduleError
from eqsat.ir import DType, Expr, Size, make, parse, postorder, var, variables
from eqsat.ir.names import Names
from eqsat.ir.rewriting import substitute_in
from eqsat.ir.sizes import size_expr
from eqsat.ir.statements import Allocate, Block, For, Function, Let, LoopKind, Stmt, block, walk
from eqsat.ir.summaries import used_by
from eqsat.loops.indices import (
    ZERO,
    ceiling_quotient,
    counter,
    flat_index,
    is_arithmetic,
    minus,
    plus,
    times,
    unravelled,
)
from eqsat.loops.rewriting import extent_of, loop_at, nested, path_to_loop, with_replaced
from eqsat.loops.scopes import mentions
from eqsat.loops.simplifying import simplified


def _loop(name: str, extent: Expr, body: Stmt) -> For:
    return For(counter(name, extent), ZERO, extent, block(body))


def split(
    function: Function, loop: str, factor: Size | str, *, names: Sequence[str] | None = None
) -> Function:
    """Make one loop two: the inner runs `factor` times, or fewer in the last round of the outer.

    `factor` is positive, and may be an expression of the function's sizes, or the text of one.
    """
    if isinstance(factor, str):
        factor = parse(factor, vars=variables(function.params))
    step = size_expr(factor)
    if not Facts().nonnegative(factor - 1):
        raise ScheduleError(f"cannot split {loop} by {factor}: a factor must be positive")
    if step.args:
        function, step = _with_named_factor(function, step)
    path = path_to_loop(function, loop)
    old = loop_at(path)
    extent = extent_of(old)
    if names is None:
        fresh = Names.of(function).fresh
        names = fresh(f"{old.var.name}o"), fresh(f"{old.var.name}i")
    outer = _loop(names[0], ceiling_quotient(extent, step), Block())
    first = times(outer.var, step)
    is_even = extent.op == step.op == "const" and extent.value % step.value == 0
    inner = _loop(names[1], step if is_even else make("min", [step, minus(extent, first)]), Block())
    body = substitute_in(old.body, {old.var: plus(plus(first, inner.var), old.start)})
    return with_replaced(function, path, replace(outer, body=block(replace(inner, body=body))))


def _with_named_factor(function: Function, factor: Expr) -> tuple[Function, Expr]:
    """Name a computed factor at the start of the function, once for all the loops it splits."""
    for stmt in function.body.stmts:
        if isinstance(stmt, Let) and stmt.value is factor:
            return function, stmt.var
    name = var(Names.of(function).fresh("tile"), bounds=(1, None))
    return replace(function, body=block(Let(name, factor), function.body)), name


def _chain(function: Function, loops: Sequence[str]) -> tuple[tuple[Stmt, ...], list[For]]:
    """Return the path to the outermost of some loops, and every loop from it to the innermost."""
    paths = sorted((path_to_loop(function, name) for name in loops), key=len)
    top, bottom = len(paths[0]) - 1, paths[-1]
    is_nested = all(path[-1] is bottom[len(path) - 1] for path in paths)
    if not is_nested or len(set(map(len, paths))) < len(paths):
        raise ScheduleError(f"the loops {', '.join(loops)} are not inside one another")
    chain = [stmt for stmt in bottom[top:] if isinstance(stmt, For)]
    for outer, inner in pairwise(chain):
        if len(outer.body.stmts) > 1 or outer.body.stmts[0] is not inner:
            raise ScheduleError(
                f"{outer.var.name} holds more than the loop {inner.var.name}; distribute it first"
            )
    return paths[0], chain


def reorder(function: Function, *loops: str) -> Function:
    """Put perfectly nested loops in this order, outermost first. Others keep their places."""
    if len(loops) < 2:
        return function
    path, chain = _chain(function, loops)
    by_name = {loop.var.name: loop for loop in chain}
    moving = iter(loops)
    order = [by_name[next(moving)] if loop.var.name in loops else loop for loop in chain]
    for place, loop in reversed(list(enumerate(order))):
        _require_independent(loop, order[place + 1 :])
    return with_replaced(function, path, nested(order, chain[-1].body))


def _require_independent(loop: For, others: Sequence[For]) -> None:
    used = postorder([loop.start, loop.stop])
    for other in others:
        if other.var in used:
            raise ScheduleError(f"the range of {loop.var.name} depends on {other.var.name}")


def flatten(
    function: Function, *loops: str, name: str | None = None, keep_names: bool = False
) -> Function:
    """Make one loop of several that are directly inside one another, given outermost first.

    With `keep_names` the old counters stay, as values that are computed from the new one.
    """
    path, chain = _chain(function, loops)
    if [loop.var.name for loop in chain] != list(loops):
        raise ScheduleError(f"the loops {', '.join(loops)} do not follow one another")
    total = extent_of(chain[0])
    for place, loop in enumerate(chain[1:], 1):
        _require_independent(loop, chain[:place])
        total = times(total, extent_of(loop))
    name = name or Names.of(function).fresh("_".join(loop.var.name for loop in chain))
    flat = _loop(name, total, Block())
    places = unravelled(flat.var, list(map(extent_of, chain)))
    values = {loop.var: plus(at, loop.start) for loop, at in zip(chain, places, strict=True)}
    if keep_names:
        body = block(*(Let(loop.var, values[loop.var]) for loop in chain), chain[-1].body)
    else:
        body = substitute_in(chain[-1].body, values | _flat_places(chain, flat.var))
    return with_replaced(function, path, replace(flat, body=body))


def _flat_places(chain: Sequence[For], flat: Expr) -> dict[Expr, Expr]:
    """Map the indices that count through all the loops, such as `i * m + j`, to the new counter."""
    counters = [loop.var for loop in chain]
    place = flat_index(counters, list(map(extent_of, chain)))
    if any(loop.start is not ZERO for loop in chain) or not is_arithmetic(place):
        return {}
    found: dict[Expr, Expr] = {}
    for index in _sums_of(counters, chain[-1].body):
        facts = Facts()
        line = facts.line(index, counters[-1])
        if line is not None and isinstance(line.slope, int):
            rest = simplified(index - place * line.slope, facts)
            if not mentions(rest, counters):
                found[index] = plus(times(flat, size_expr(line.slope)), rest)
    return found


def _sums_of(counters: Sequence[Expr], body: Block) -> list[Expr]:
    """List the indices in a body that only add and multiply, and that use all of some counters."""
    uses: dict[Expr, frozenset[Expr]] = {}
    for node in postorder(read for stmt in walk(body) for read in stmt.reads):
        is_polynomial = node.op in ("var", "const", "add", "sub", "mul")
        if is_polynomial and node.dtype is DType.INDEX and all(arg in uses for arg in node.args):
            own = frozenset([node] if node in counters else [])
            uses[node] = own.union(*(uses[arg] for arg in node.args))
    return [node for node, used in uses.items() if len(used) == len(counters) and node.args]


def fuse(function: Function, *loops: str) -> Function:
    """Join neighbouring loops over the same range into the first of them."""
    paths = [path_to_loop(function, name) for name in loops]
    first, parent = loop_at(paths[0]), paths[0][-2]
    if any(path[-2] is not parent for path in paths):
        raise ScheduleError(f"the loops {', '.join(loops)} are not in one block")
    position = {id(stmt): place for place, stmt in enumerate(parent.children)}
    start, stop = position[id(first)], position[id(paths[-1][-1])] + 1
    run = parent.children[start:stop]
    joined = [stmt for stmt in run if not isinstance(stmt, Allocate)]
    if list(map(id, joined)) != [id(path[-1]) for path in paths]:
        raise ScheduleError(f"the loops {', '.join(loops)} do not follow one another")
    bodies = [first.body]
    for loop in map(loop_at, paths[1:]):
        if loop.start is not first.start or loop.stop is not first.stop:
            raise ScheduleError(f"{first.var.name} and {loop.var.name} differ in range")
        bodies.append(substitute_in(loop.body, {loop.var: first.var}))
    allocations = [stmt for stmt in run if isinstance(stmt, Allocate)]
    before, after = parent.children[:start], parent.children[stop:]
    fused = replace(first, body=block(*bodies))
    return with_replaced(function, paths[0][:-1], *before, *allocations, fused, *after)


def move(function: Function, loop: str, before: str) -> Function:
    """Run a loop just before an earlier one of the same block, with the buffers that it needs."""
    path, anchor = path_to_loop(function, loop), path_to_loop(function, before)
    stmts = path[-2].children
    position = {id(stmt): place for place, stmt in enumerate(stmts)}
    start, stop = position.get(id(anchor[-1])), position[id(path[-1])]
    if start is None or start >= stop:
        raise ScheduleError(f"{before} is not an earlier loop in the block of {loop}")
    needed = used_by(path[-1])
    passed = stmts[start:stop]
    carried = [s for s in passed if not isinstance(s, For) and not needed.isdisjoint(s.binds)]
    if not all(isinstance(stmt, Allocate) for stmt in carried):
        raise ScheduleError(f"cannot move {loop} before {before}: it uses a value named after that")
    rest = [stmt for stmt in passed if stmt not in carried]
    order = [*stmts[:start], *carried, path[-1], *rest, *stmts[stop + 1 :]]
    return with_replaced(function, path[:-1], *order)


def distribute(function: Function, loop: str, at: int = -1, *, name: str | None = None) -> Function:
    """Move the statements before number `at` of a loop's body to a loop `name` of their own."""
    path = path_to_loop(function, loop)
    old = loop_at(path)
    head, tail = Block(old.body.stmts[:at]), Block(old.body.stmts[at:])
    if not head.stmts or not tail.stmts:
        raise ScheduleError(f"cannot cut {loop} at statement {at}: one side would be empty")
    needed = used_by(tail)
    for bound in (each for stmt in head.stmts for each in stmt.binds if not isinstance(stmt, For)):
        if bound in needed:
            raise ScheduleError(f"cannot cut {loop} at statement {at}: {bound.name} spans the cut")
    copy = var(name or Names.of(function).fresh(old.var.name), bounds=old.var.bounds)
    first = replace(old, var=copy, body=substitute_in(head, {old.var: copy}))
    return with_replaced(function, path, first, replace(old, body=tail))


def _with_kind(function: Function, loop: str, kind: LoopKind, lanes: int = 0) -> Function:
    path = path_to_loop(function, loop)
    return with_replaced(function, path, replace(loop_at(path), kind=kind, lanes=lanes))


def vectorize(function: Function, loop: str, lanes: int = 0) -> Function:
    """Run `lanes` iterations at once; 0 leaves the number to the back end."""
    return _with_kind(function, loop, LoopKind.VECTOR, lanes)


def parallel(function: Function, loop: str) -> Function:
    """Share the iterations among threads."""
    return _with_kind(function, loop, LoopKind.PARALLEL)


def unroll(function: Function, loop: str) -> Function:
    """Write out every iteration of a loop whose count is a constant."""
    if extent_of(loop_at(path_to_loop(function, loop))).op != "const":
        raise ScheduleError(f"cannot unroll {loop}: its count is not a constant")
    return _with_kind(function, loop, LoopKind.UNROLLED)
