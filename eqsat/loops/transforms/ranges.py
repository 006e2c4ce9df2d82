"""Steps that change the range of a loop, and run the same iterations in the same order."""

from collections.abc import Sequence
from dataclasses import replace

from eqsat.analysis.dependence.accesses import Level
from eqsat.errors import ScheduleError
from eqsat.ir import Expr, const, make, postorder, var
from eqsat.ir.names import Names
from eqsat.ir.rewriting import substitute_in
from eqsat.ir.statements import Block, For, Function, If, block
from eqsat.ir.summaries import bound_in
from eqsat.ir.walk import links
from eqsat.loops.indices import is_arithmetic, minus
from eqsat.loops.rewriting import (
    duplicate,
    extent_of,
    find_loop,
    loop_at,
    nested,
    path_to_loop,
    with_replaced,
)
from eqsat.loops.scopes import (
    all_of,
    at_least_zero,
    chained,
    conjuncts,
    facts_at,
    from_zero,
    mentions,
    steady,
)
from eqsat.loops.simplifying import simplified
from eqsat.loops.windows import Region


def normalize(function: Function, loop: str) -> Function:
    """Shift a loop so that it starts at 0."""
    path = path_to_loop(function, loop)
    return with_replaced(function, path, from_zero(loop_at(path), facts_at(path)))


def clamp(function: Function, loop: str, at: str | None = None) -> Function:
    """Let a loop stop no earlier than it starts, so that it has a count outside the loop `at`."""
    path = path_to_loop(function, loop)
    old, known = loop_at(path), facts_at(path_to_loop(function, at) if at else path)
    if is_arithmetic(extent_of(old)) and known.nonnegative(extent_of(old)):
        return function
    return with_replaced(
        function, path, replace(old, stop=simplified(make("max", [old.stop, old.start]), known))
    )


def slice_at(function: Function, loop: str, middle: Expr, part: str) -> Function:
    """Cut a range in two. The `part`, "head" or "tail", is the one that gets new names."""
    path = path_to_loop(function, loop)
    old, fresh = loop_at(path), Names.of(function).fresh
    middle = simplified(middle, facts_at(path))
    halves = {"head": block(replace(old, stop=middle)), "tail": block(replace(old, start=middle))}
    bound = dict.fromkeys(each.name for each in bound_in(old))
    halves[part] = duplicate(halves[part], {name: fresh(f"{name}_{part}") for name in bound})
    return with_replaced(function, path, *halves.values())


def masked(function: Function, loop: str, start: Expr, stop: Expr) -> Function:
    """Give a loop a wider range, and skip the iterations outside the old one."""
    path = path_to_loop(function, loop)
    old = loop_at(path)
    return with_replaced(function, path, _guarded(*_widened(old, start, stop)))


def _widened(loop: For, start: Expr, stop: Expr) -> tuple[For, list[Expr]]:
    counter = var(loop.var.name)
    tests = [make("le", [e, counter]) for e in links("max", loop.start) if e is not start]
    tests += [make("lt", [counter, e]) for e in links("min", loop.stop) if e is not stop]
    body = substitute_in(loop.body, {loop.var: counter})
    return replace(loop, var=counter, start=start, stop=stop, body=body), tests


def _guarded(loop: For, tests: Sequence[Expr]) -> For:
    return replace(loop, body=block(If(all_of(tests), loop.body))) if tests else loop


def rectangular(function: Function, loops: Sequence[str], order: Sequence[str] | None) -> Function:
    """Widen perfectly nested loops until they can take a new order, or if None, any order.

    The innermost loop gets a mask, which `tighten` can turn back into ranges.
    """
    path = path_to_loop(function, loops[0])
    nest, region = [find_loop(function, name) for name in loops], Region(path)
    wider, tests = list[For](), list[Expr]()
    for place, loop in enumerate(nest):
        staying = order[: order.index(loops[place])] if order else ()
        leaving = [each for each in nest[:place] if each.var.name not in staying]
        levels = [Level(each, each.var, each.start, each.stop, False) for each in leaving]
        start, stop = (_outermost(region, loop, levels, upward=up) for up in (False, True))
        wider.append(replace(loop, start=start, stop=stop))
        if (start, stop) != (loop.start, loop.stop):
            tests += _widened(loop, start, stop)[1]
    if not tests:
        return function
    return with_replaced(function, path, nested(wider, block(If(all_of(tests), nest[-1].body))))


def _outermost(region: Region, loop: For, levels: list[Level], *, upward: bool) -> Expr:
    end, counters = loop.stop if upward else loop.start, [level.counter for level in levels]
    bounds = region.bounds(end, levels, upward=upward) if mentions(end, counters) else (end,)
    if not bounds or any(node.op == "load" for node in postorder(bounds)):
        raise ScheduleError(f"the range of {loop.var.name} varies, and has no known bounds")
    numbers = [each for each in bounds if each.op == "const"]
    # The factor of a split is the bound under which flattening gives back the old counter.
    factors = [each for each in bounds if each in end.args]
    return simplified(
        chained("min" if upward else "max", numbers or factors or bounds), region.facts
    )


def tighten(function: Function, loops: Sequence[str]) -> Function:
    """Turn what can be of a mask, inside perfectly nested loops, into their ranges."""
    paths = [path_to_loop(function, name) for name in loops]
    nest = list(map(loop_at, paths))
    match nest[-1].body.stmts:
        case (If(condition, body, Block(())),):
            left: list[Expr] = []
        case _:
            return function
    for test in conjuncts(condition):
        places = [k for k, loop in enumerate(nest) if mentions(test, [loop.var])]
        narrower = None
        if places and test.op in ("le", "lt") and steady([test]):
            room = minus(minus(test.args[1], test.args[0]), const(int(test.op == "lt")))
            room = simplified(room, facts_at((*paths[-1], loop_at(paths[-1]).body)))
            narrower = at_least_zero(nest[places[-1]], room, facts_at(paths[places[-1]]))
        if narrower:
            nest[places[-1]] = narrower
        else:
            left.append(test)
    body = block(If(all_of(left), body)) if left else body
    return with_replaced(function, paths[0], nested(nest, body))
