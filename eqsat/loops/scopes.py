"""What is known at a place in a function, and the arithmetic of loop ranges that builds on it."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import reduce
from itertools import pairwise

from eqsat.ir import DType, Expr, can_fail, const, make, postorder
from eqsat.ir.operators import COMPARISONS
from eqsat.ir.rewriting import substitute_in
from eqsat.ir.statements import Block, For, If, Let, Raise, Stmt
from eqsat.loops.indices import ONE, ZERO, Ranges, counter, minus, plus
from eqsat.loops.rewriting import Path, extent_of, statements_before

_OPPOSITE = {"min": "max", "max": "min"}


def ranges_at(path: Path) -> Ranges:
    """Return what holds where the last statement of a path starts."""
    return Ranges({}, facts_at(path))


def facts_at(path: Path) -> list[Expr]:
    facts: list[Expr] = []
    for depth, (parent, child) in enumerate(pairwise(path)):
        facts += facts_inside(parent, child)
        for sibling in statements_before((parent, child)):
            if depth or not isinstance(sibling, Let):
                facts += facts_after(sibling)
    return facts


def facts_inside(stmt: Stmt, body: Stmt) -> list[Expr]:
    if isinstance(stmt, For):
        return steady([make("le", [stmt.start, stmt.var]), make("lt", [stmt.var, stmt.stop])])
    if isinstance(stmt, If):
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
        and all(map(Ranges.knows, plain.args))
    ]


def conjuncts(condition: Expr, *, negated: bool = False) -> list[Expr]:
    if negated:
        return [make("not", [test]) for test in links(condition, "or")]
    return links(condition, "and")


def links(chain: Expr, op: str) -> list[Expr]:
    """Return the distinct operands of a nest of one operator: the reverse of `chained`."""
    return [node for node in postorder([chain], lambda node: node.op != op) if node.op != op]


def all_of(tests: Sequence[Expr]) -> Expr:
    return chained("and", tests) if tests else const(True)


def chained(op: str, operands: Iterable[Expr]) -> Expr:
    return reduce(lambda left, right: make(op, [left, right]), operands)


def mentions(expr: Expr, variables: Iterable[Expr]) -> bool:
    return not set(variables).isdisjoint(postorder([expr]))


def may_fail(value: Expr) -> bool:
    return any(can_fail(node) and node.op != "load" for node in postorder([value]))


def clean(index: Expr, ranges: Ranges) -> Expr:
    """Simplify an index. `min(i + 4, n) - i` becomes `min(4, n - i)`, whose bound can be seen."""
    if not Ranges.knows(index):
        return index
    plain = ranges.simplify(index)
    opened = _with_extremes_outside(plain)
    return plain if opened is plain else min(ranges.simplify(opened), plain, key=_length)


def _with_extremes_outside(index: Expr, depth: int = 5) -> Expr:
    if index.op not in ("add", "sub", *_OPPOSITE) or not depth:
        return index
    left, right = (_with_extremes_outside(arg, depth - 1) for arg in index.args)
    if index.op in _OPPOSITE or (left.op in _OPPOSITE) == (right.op in _OPPOSITE):
        return make(index.op, [left, right])
    if left.op in _OPPOSITE:
        op, parts = left.op, [make(index.op, [side, right]) for side in left.args]
    else:
        op = right.op if index.op == "add" else _OPPOSITE[right.op]
        parts = [make(index.op, [left, side]) for side in right.args]
    return make(op, [_with_extremes_outside(part, depth - 1) for part in parts])


def _length(index: Expr) -> int:
    return sum(bool(node.args) for node in postorder([index]))


def narrowed(loop: For, low: Expr, index: Expr, high: Expr, ranges: Ranges) -> For | None:
    """Keep the iterations in which `low <= index <= high`, if that is linear in the counter."""
    narrow = at_least_zero(loop, minus(index, low), ranges)
    return narrow and at_least_zero(narrow, minus(high, index), ranges)


def at_least_zero(loop: For, index: Expr, ranges: Ranges) -> For | None:
    """Keep the iterations in which an index is not negative, if it is linear in the counter."""
    line = ranges.line(index, loop.var) if Ranges.knows(index) else None
    if line is None or not isinstance(line.slope, int) or not line.slope:
        return None
    steps = line.rest if abs(line.slope) == 1 else line.rest // abs(line.slope)
    if line.slope > 0:
        return replace(loop, start=clean(make("max", [loop.start, -steps]), ranges))
    return replace(loop, stop=clean(make("min", [loop.stop, plus(steps, ONE)]), ranges))


def from_zero(loop: For, ranges: Ranges) -> For:
    """Shift a loop so that it starts at 0."""
    extent = clean(extent_of(loop), ranges)
    shifted = counter(loop.var.name, extent)
    body = substitute_in(loop.body, {loop.var: plus(loop.start, shifted)})
    return replace(loop, var=shifted, start=ZERO, stop=extent, body=body)
