"""Steps that say how a loop runs: in lanes, on threads, or written out."""

from eqsat.analysis.dependence.accesses import Access
from eqsat.analysis.dependence.queries import Dependences
from eqsat.errors import ScheduleError
from eqsat.ir import const
from eqsat.ir.statements import GPU_AXES, Function
from eqsat.loops import transforms
from eqsat.loops.checked.arguments import as_count, shown
from eqsat.loops.checked.legality import (
    may_reorder,
    require_no_barrier,
    require_no_jumps,
    require_sound_kind,
)
from eqsat.loops.checked.naming import loop_named
from eqsat.loops.checked.privacy import with_private_temporaries
from eqsat.loops.checked.ranges import changed, names_for_halves, split_into
from eqsat.loops.checked.reductions import (
    can_be_updated_after,
    fixed_updates,
    meeting_updates,
    with_combining_stores,
    with_partial_totals,
)
from eqsat.loops.costs import MAX_LANES
from eqsat.loops.indices import ZERO
from eqsat.loops.rewriting import find_loop, loop_at, path_to_loop
from eqsat.loops.scopes import facts_at
from eqsat.loops.transforms import ranges

MAX_UNROLLED = 1024


def vectorize(
    function: Function, loop: str, lanes: int | None = None, *, fastmath: bool
) -> Function:
    name = loop_named(function, loop)
    width = 0 if lanes is None else as_count(lanes, "lanes", 1, MAX_LANES)
    require_no_barrier(find_loop(function, name).body.stmts, f"vectorize {name}")

    def attempt(function: Function) -> Function:
        function = with_combining_stores(function, _shared_updates(function, name, fastmath))
        return _sound(transforms.vectorize(changed(function, name, axis=""), name, width), name)

    return with_private_temporaries(function, [name], attempt)


def parallel(function: Function, loop: str, *, fastmath: bool) -> Function:
    return _parallel(function, loop_named(function, loop), fastmath)


def _parallel(function: Function, name: str, fastmath: bool) -> Function:
    def attempt(function: Function) -> Function:
        path = path_to_loop(function, name)
        updates = _shared_updates(function, name, fastmath)
        totals = fixed_updates(updates, loop_at(path))
        if totals and all(can_be_updated_after(each, path) for each in totals):
            function = with_partial_totals(function, name, f"run {name} in parallel", fastmath)
            updates = _shared_updates(function, name, fastmath)
        # Atomic updates of a float sum would round in another way on each run.
        updates = [
            each
            for each in updates
            if fastmath or not each.buffer.dtype.is_float or each.combiner in ("min", "max")
        ]
        function = with_combining_stores(function, updates, atomic=True)
        return _sound(transforms.parallel(function, name), name)

    return with_private_temporaries(function, [name], attempt)


def bind(function: Function, loop: str, axis: str, *, fastmath: bool) -> Function:
    name = loop_named(function, loop)
    if not isinstance(axis, str) or axis not in GPU_AXES:
        raise ScheduleError(f"an axis is one of {', '.join(GPU_AXES)}, not {shown(axis)}")
    return changed(_parallel(function, name, fastmath), name, axis=axis)


def _shared_updates(function: Function, name: str, fastmath: bool) -> list[Access]:
    """List the updates that may be reordered, of buffers in which iterations may meet."""
    path, dependences = path_to_loop(function, name), Dependences(function)
    return meeting_updates(dependences, path, lambda each: may_reorder(each, fastmath))


def _sound(function: Function, name: str) -> Function:
    require_sound_kind(Dependences(function), path_to_loop(function, name))
    return function


def unroll(function: Function, loop: str, factor: int | None = None) -> Function:
    name = loop_named(function, loop)
    old = find_loop(function, name)
    require_no_jumps(old, f"unroll {name}", may_continue=True)
    require_no_barrier(old.body.stmts, f"unroll {name}")
    if factor is not None:
        halves = names_for_halves(function, name, None)
        count = as_count(factor, "a factor", 1, MAX_UNROLLED)
        return transforms.unroll(split_into(function, name, count, halves, "loop"), halves[1])
    function = changed(function, name, axis="")
    if old.start.op != "const" or old.stop.op != "const":
        function = ranges.normalize(function, name)
    path = path_to_loop(function, name)
    new = loop_at(path)
    most = facts_at(path).bounds(new.stop - new.start)[1]
    if most is None or most > MAX_UNROLLED:
        cause = f"it may run more than {MAX_UNROLLED} times; give a factor"
        raise ScheduleError(f"cannot unroll {name}: {cause}")
    if new.stop.op != "const":
        function = ranges.masked(function, name, ZERO, const(most))
    return transforms.unroll(function, name)
