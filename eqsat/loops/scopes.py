"""What is known at a place in a function, and the arithmetic of loop ranges that builds on it."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import reduce
from itertools import pairwise

from eqsat.arith import Facts
from eqsat.ir import DType, Expr, can_fail, const, make, postorder
from eqsat.ir.operators import COMPARISONS
from eqsat.ir.rewriting import substitute_in
from eqsat.ir.statements import Block, For, If, Let, Raise, Stmt
from eqsat.ir.walk import links
from eqsat.loops.indices import ONE, ZERO, counter, is_arithmetic, minus, plus
from eqsat.loops.rewriting import Path, extent_of, statements_before
from eqsat.loops.simplifying import simplified


def facts_at(path: Path) -> Facts:
    """Return what holds where the last statement of a path starts."""
    facts: list[Expr] = []
    for depth, (parent, child) in enumerate(pairwise(path)):
        facts += facts_inside(parent, child)
        for sibling in statements_before((parent, child)):
            if depth or not isinstance(sibling, Let):
                facts += facts_after(sibling)
    return Facts().given(*facts)


def facts_inside(stmt: Stmt, body: Stmt) -> list[Expr]:
    if isinstance(stmt, For):
        return steady([make("le", [stmt.start, stmt.var]), make("lt", [stmt.var, stmt.stop])])
    if isinstance(stmt, If) and stmt.then is not stmt.otherwise:
        return steady(conjuncts(stmt.condition, negated=body is not stmt.then))
    return []


def facts_after(stmt: Stmt) -> list[Expr]:
    match stmt:
        case Let(name, value) if name.dtype is DType.INDEX and not name.shape:
            return steady([make("eq", [name, value])])
        case If(condition, Block((Raise(),))):
            return steady(conjuncts(condition, negated=True))
    return []


def steady(tests: Iterable[Expr]) -> list[Expr]:
    """Keep the comparisons of indices that no store can change."""
    return [
        test
        for test in tests
        if (plain := test.args[0] if test.op == "not" else test).op in COMPARISONS
        and all(map(is_arithmetic, plain.args))
    ]


def conjuncts(condition: Expr, *, negated: bool = False) -> list[Expr]:
    if negated:
        return [make("not", [test]) for test in links("or", condition)]
    return links("and", condition)


def all_of(tests: Sequence[Expr]) -> Expr:
    return chained("and", tests) if tests else const(True)


def chained(op: str, operands: Iterable[Expr]) -> Expr:
    return reduce(lambda left, right: make(op, [left, right]), operands)


def mentions(expr: Expr, variables: Iterable[Expr]) -> bool:
    return not set(variables).isdisjoint(postorder([expr]))


def may_fail(value: Expr) -> bool:
    return any(can_fail(node) and node.op != "load" for node in postorder([value]))


def narrowed(loop: For, low: Expr, index: Expr, high: Expr, facts: Facts) -> For | None:
    """Keep the iterations in which `low <= index <= high`, if that is linear in the counter."""
    narrow = at_least_zero(loop, minus(index, low), facts)
    return narrow and at_least_zero(narrow, minus(high, index), facts)


def at_least_zero(loop: For, index: Expr, facts: Facts) -> For | None:
    """Keep the iterations in which an index is not negative, if it is linear in the counter."""
    line = facts.line(index, loop.var) if is_arithmetic(index) else None
    if line is None or not isinstance(line.slope, int) or not line.slope:
        return None
    steps = line.rest if abs(line.slope) == 1 else line.rest // abs(line.slope)
    if line.slope > 0:
        return replace(loop, start=simplified(make("max", [loop.start, -steps]), facts))
    return replace(loop, stop=simplified(make("min", [loop.stop, plus(steps, ONE)]), facts))


def from_zero(loop: For, facts: Facts) -> For:
    """Shift a loop so that it starts at 0."""
    extent = simplified(extent_of(loop), facts)
    shifted = counter(loop.var.name, extent)
    body = substitute_in(loop.body, {loop.var: plus(loop.start, shifted)})
    return replace(loop, var=shifted, start=ZERO, stop=extent, body=body)
