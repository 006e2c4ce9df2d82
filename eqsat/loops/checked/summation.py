"""Keeps a float sum that may add in any order within the error bound of pairwise summation."""

from contextlib import suppress

from eqsat.errors import ScheduleError
from eqsat.ir.statements import For, Function, LoopKind, walk
from eqsat.loops.auto.vector_nest import SERIAL_TERMS
from eqsat.loops.checked.naming import uniquely_named
from eqsat.loops.checked.ranges import names_for_halves, split_into
from eqsat.loops.checked.reductions import accumulated
from eqsat.loops.rewriting import extent_of, loop_at, path_to_loop
from eqsat.loops.scopes import facts_at
from eqsat.loops.transforms.reductions import totals_of

LONGEST_RUN = 2 * SERIAL_TERMS
# A vector loop has at least about this many totals side by side.
LANES = 16
# Blocks of blocks, this deep, hold more terms than memory does.
MAX_LEVELS = 5


def with_blocked_sums(function: Function) -> Function:
    """Add each long sum in nested blocks. The loops run in the same order as before."""
    loops = [stmt.var.name for stmt in walk(function.body) if isinstance(stmt, For)]
    for name in reversed(loops):
        with suppress(ScheduleError):  # The total is read inside, so this is a running sum.
            function = _blocked(function, name)
    return function


def _blocked(function: Function, name: str) -> Function:
    for _ in range(MAX_LEVELS):
        path = path_to_loop(function, name)
        loop = loop_at(path)
        if loop.kind not in (LoopKind.SERIAL, LoopKind.VECTOR) or not _sums(loop):
            return function
        width = LANES if loop.kind is LoopKind.VECTOR else 1
        most = facts_at(path).bounds(extent_of(loop))[1]
        if most is not None and most <= LONGEST_RUN * width:
            break
        outer, inner = names_for_halves(function, name, None)
        function = split_into(function, name, SERIAL_TERMS * width, (outer, inner))
        function, name = accumulated(uniquely_named(function), inner, fastmath=False), outer
    is_inside_another = any(isinstance(s, For) and _sums(s) & _sums(loop) for s in path[:-1])
    return accumulated(function, name, fastmath=False) if is_inside_another else function


def _sums(loop: For) -> set[tuple[object, ...]]:
    return {each for each in totals_of(loop) if each[2] == "add" and each[0].dtype.is_float}
