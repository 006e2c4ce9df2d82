"""Steps on the range of one loop. They keep the order of all accesses, so few are refused."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from eqsat.arith import Facts
from eqsat.errors import Error, ScheduleError
from eqsat.ir import DType, Expr, Size, const, make, parse, var, variables
from eqsat.ir.jumps import jumps_in
from eqsat.ir.sizes import size_expr
from eqsat.ir.statements import (
    Allocate,
    Break,
    For,
    Function,
    If,
    LoopKind,
    Stmt,
    Store,
    While,
    block,
)
from eqsat.loops import transforms
from eqsat.loops.checked.arguments import as_count, as_sequence, shown
from eqsat.loops.checked.legality import require_no_barrier
from eqsat.loops.checked.naming import derived_name, loop_named, new_names
from eqsat.loops.indices import ZERO, ceiling_quotient, is_arithmetic, minus, plus, times
from eqsat.loops.rewriting import extent_of, find_loop, loop_at, path_to_loop, with_replaced
from eqsat.loops.simplifying import simplified
from eqsat.loops.transforms import ranges

TAILS = ("short", "mask", "loop")
# Masked iterations still take time.
MAX_MASKED = 1 << 20


def split(
    function: Function,
    loop: str,
    factor: Size | str,
    *,
    names: Sequence[str] | None = None,
    tail: str = "short",
) -> Function:
    name = loop_named(function, loop)
    halves = names_for_halves(function, name, names)
    return split_into(function, name, as_factor(function, factor), halves, tail)


def names_for_halves(function: Function, name: str, wanted: Sequence[str] | None) -> list[str]:
    if wanted is None:
        return [derived_name(function, name, suffix) for suffix in "oi"]
    return new_names(
        function, path_to_loop(function, name), as_sequence(wanted, "names", 2), [name]
    )


def as_factor(function: Function, factor: Size | str) -> Size:
    if not isinstance(factor, str | Expr):
        return as_count(factor, "a factor")
    sizes = variables(function.params)
    try:
        index = parse(str(factor), vars=sizes)
    except Error as error:
        raise ScheduleError(f"cannot read the factor {factor!r}: {error}") from None
    if not is_arithmetic(index) or any(sizes.get(n) is not v for n, v in index.vars.items()):
        raise ScheduleError(f"a factor is a number, or a formula of the sizes, and {factor} is not")
    if index.op == "const":
        return as_count(index.value, "a factor")
    if not Facts().nonnegative(index - 1):
        raise ScheduleError(f"the factor {factor} may not be positive; write max({factor}, 1)")
    return index


def split_into(
    function: Function, name: str, factor: Size, halves: Sequence[str], tail: str = "short"
) -> Function:
    if not isinstance(tail, str) or tail not in TAILS:
        raise ScheduleError(f"a tail is one of {', '.join(map(repr, TAILS))}, not {shown(tail)}")
    if tail == "mask" and isinstance(factor, int):
        as_count(factor, "the factor of a masked split", most=MAX_MASKED)
    function = ranges.clamp(function, name) if tail == "loop" else function
    old, (outer, inner) = find_loop(function, name), halves
    require_no_barrier(old.body.stmts, f"split {name}")
    if tail == "loop":
        _require_no_break(old, f"split {name} with a loop for its tail")
        middle = old.stop - extent_of(old) % size_expr(factor)
        if simplified(middle - old.stop, Facts()) is not ZERO:
            function = ranges.slice_at(function, name, middle, "tail")
    function = transforms.split(function, name, factor, names=halves)
    short = find_loop(function, inner).stop
    whole = short.args[0] if short.op == "min" else short
    if tail == "mask":
        function = ranges.masked(function, inner, ZERO, whole)
    elif tail == "loop":
        function = changed(function, inner, stop=whole)
    if old.kind is not LoopKind.SERIAL:
        heir = outer if old.kind is LoopKind.PARALLEL else inner
        function = changed(function, heir, kind=old.kind, lanes=old.lanes, axis=old.axis)
    return _with_breaks_passed_on(function, outer, inner)


def changed(function: Function, name: str, **fields: Any) -> Function:
    path = path_to_loop(function, name)
    return with_replaced(function, path, replace(loop_at(path), **fields))


def _with_breaks_passed_on(function: Function, outer: str, inner: str) -> Function:
    """A `break` has to leave both halves."""
    path = path_to_loop(function, inner)
    loop = loop_at(path)
    if not any(isinstance(jump, Break) for jump in jumps_in(loop)):
        return function
    flag = var(derived_name(function, outer, "_done"), DType.BOOL)

    def flagged(stmt: Stmt) -> Stmt:
        if isinstance(stmt, Break):
            return block(Store(flag, (), const(True)), stmt)
        if isinstance(stmt, For | While):
            return stmt
        return stmt.with_children(map(flagged, stmt.children))

    start = Allocate(flag), Store(flag, (), const(False))
    leave = If(make("load", [flag]), block(Break()))
    return with_replaced(function, path, *start, loop.with_children([flagged(loop.body)]), leave)


def _require_no_break(loop: For, action: str) -> None:
    require_no_barrier(loop.body.stmts, action)
    if any(isinstance(jump, Break) for jump in jumps_in(loop)):
        raise ScheduleError(f"cannot {action}: a `break` may end it early")


def slice_head(function: Function, loop: str, count: int) -> Function:
    return _sliced(function, loop_named(function, loop), count, "head")


def slice_tail(function: Function, loop: str, count: int) -> Function:
    return _sliced(function, loop_named(function, loop), count, "tail")


def _sliced(function: Function, name: str, count: int, part: str) -> Function:
    """Move `count` iterations at one end to a loop of their own, whose names end in the `part`."""
    _require_no_break(find_loop(function, name), f"slice {name}")
    function, size = ranges.clamp(function, name), const(as_count(count, "a count", 0))
    start, stop = find_loop(function, name).reads
    ends = [plus(start, size), stop] if part == "head" else [minus(stop, size), start]
    return ranges.slice_at(function, name, make("min" if part == "head" else "max", ends), part)


def pad(function: Function, loop: str, multiple: int) -> Function:
    """Round a loop's count up to a multiple, and mask the iterations that this adds."""
    name = loop_named(function, loop)
    require_no_barrier(find_loop(function, name).body.stmts, f"pad {name}")
    function = ranges.clamp(function, name)
    old, step = find_loop(function, name), const(as_count(multiple, "a multiple", most=MAX_MASKED))
    count = times(ceiling_quotient(extent_of(old), step), step)
    return ranges.masked(function, name, old.start, plus(old.start, count))


def normalize(function: Function, loop: str) -> Function:
    return ranges.normalize(function, loop_named(function, loop))
