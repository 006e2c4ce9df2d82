"""Schedules one nest on one thread: loop order, the vector loop, and the blocks of long sums."""

from typing import NamedTuple

from eqsat.loops import transforms
from eqsat.loops.auto.nests import CACHE_BYTES, CACHE_LINE_BYTES, Loop, Nest, count_of
from eqsat.loops.auto.recorder import Recorder, names_of
from eqsat.loops.auto.vector_axis import choose_vector_axis
from eqsat.loops.costs import WIDEST_SHUFFLED_STRIDE
from eqsat.loops.rewriting import find_loop

# The most terms that a float sum adds one after another. With these runs nested, its error stays
# within that of NumPy's pairwise sum, which adds 16 in a row and then the halves.
SERIAL_TERMS = 32
# How many rows a reduction across rows reads side by side, which the prefetcher has to follow.
ROWS_AT_ONCE = 8
# The back end gives the total of a light loop this many registers, and a heavy one at least one.
LIGHT_COST = 40

# A loop's name, and the most iterations that it has, if that is known.
_Counted = tuple[str, int | None]


def arranged(recorder: Recorder, nest: Nest) -> Nest:
    """Put the kept loops in memory order, then the reduced ones, and make each run one loop."""
    before, names = len(recorder.steps), list[str]()
    for is_reduced, loops in ((False, nest.kept), (True, nest.reduced)):
        runs = [run for run in nest.runs if run[0].reduced == is_reduced]
        recorder.reorder(names_of(loops), [loop.name for run in runs for loop in run])
        names += [recorder.flatten(names_of(run)) for run in runs]
    return nest if len(recorder.steps) == before else recorder.nest(names[0])


def streams_rows(nest: Nest, run: list[Loop]) -> bool:
    """Whether a reduction across long rows should pass along them, and not down each column."""
    for access in nest.accesses:
        step = access.distance(run[-1])
        rows = count_of([loop for loop in nest.reduced if access.distance(loop) > step])
        is_long = step * access.item_bytes * count_of(run) > 4 * CACHE_LINE_BYTES
        if is_long and rows > ROWS_AT_ONCE and access.buffer_bytes > CACHE_BYTES:
            return True
    return False


def schedule_nest(recorder: Recorder, nest: Nest, *, may_stream: bool = True) -> None:
    nest = arranged(recorder, nest)
    axis = choose_vector_axis(nest, recorder.vector_bytes, may_copy=False).loops
    if not axis:
        schedule_scalar_nest(recorder, nest)
    elif axis[-1].reduced:
        _along_reduction(recorder, nest, axis[-1])
    else:
        _along_results(recorder, nest, axis[-1], may_stream)


def schedule_scalar_nest(recorder: Recorder, nest: Nest) -> None:
    _keep_in_registers(recorder, nest, _counted(nest.reduced))


def _counted(loops: list[Loop]) -> list[_Counted]:
    return [(loop.name, loop.count if loop.is_bounded else None) for loop in loops]


def _rounds(most: int | None, factor: int) -> int | None:
    return None if most is None else -(-most // factor)


def _inside(nest: Nest, loops: list[Loop], vector: Loop) -> list[Loop]:
    """Return the loops that step through the gaps between the vector loop's lanes."""
    inner = [
        loop
        for loop in loops
        if isinstance(loop.extent, int)
        and any(0 < each.distance(loop) < each.distance(vector) <= 16 for each in nest.accesses)
        and loop.count <= 16
    ]
    return inner if count_of(inner) <= 16 else []


class _Order(NamedTuple):
    """The loops outside the vector loop and inside it. 0 lanes leaves the width to the back end."""

    outer: list[_Counted]
    inner: list[_Counted]
    lanes: int = 0


def _around_vector(recorder: Recorder, nest: Nest, loops: list[Loop], vector: Loop) -> _Order:
    others = [loop for loop in loops if loop is not vector]
    within = _inside(nest, others, vector)
    current = names_of(loops)
    outside = [loop for loop in others if loop not in within]
    order = _Order(_counted(outside), _counted(within), _lanes(recorder, nest, vector))
    crossing = [loop for loop in others if nest.crossing_rows(loop, vector) > 1]
    if crossing and not within:
        # Each lane reads a line of its own, and the loop inside then uses those lines up.
        loop, rows = crossing[0], nest.crossing_rows(crossing[0], vector)
        ((name, most),), place = _counted([loop]), others.index(loop)
        if most is not None and most <= rows:
            inner = order.outer.pop(place)
        else:
            halves = recorder.split(name, rows)
            current[current.index(name) : current.index(name) + 1] = halves
            order.outer[place], inner = (halves[0], _rounds(most, rows)), (halves[1], rows)
        order = _Order(order.outer, [inner], recorder.vector_bytes // nest.item_bytes)
    recorder.reorder(current, [name for name, _ in (*order.outer, (vector.name, 0), *order.inner)])
    _unroll_short(recorder, within)
    return order


def _lanes(recorder: Recorder, nest: Nest, vector: Loop) -> int:
    """Shuffling strided elements takes registers, so a light loop does it for one at a time."""
    lanes = recorder.vector_bytes // nest.item_bytes
    shuffles = any(1 < each.distance(vector) <= WIDEST_SHUFFLED_STRIDE for each in nest.accesses)
    return (
        lanes if shuffles and nest.operator_cost <= LIGHT_COST // 2 and vector.count >= lanes else 0
    )


def _unroll_short(recorder: Recorder, loops: list[Loop]) -> None:
    """Written out, the accesses to neighbouring elements share wide loads and stores."""
    for loop in loops:
        if loop.count <= WIDEST_SHUFFLED_STRIDE:
            recorder.apply(transforms.unroll, loop.name)


def _along_reduction(recorder: Recorder, nest: Nest, vector: Loop) -> None:
    """Each lane takes its share of one total."""
    outer, inner, lanes = _around_vector(recorder, nest, nest.reduced, vector)
    ((name, most),) = _counted([vector])
    if nest.sums_floats:
        registers = 4 if nest.operator_cost <= LIGHT_COST and not lanes else 1
        block = SERIAL_TERMS * registers * recorder.vector_bytes // nest.item_bytes
        if inner:
            recorder.apply(transforms.accumulate, inner[0][0])
        if most is None or most > block:
            blocks, name = recorder.split(name, block)
            outer.append((blocks, _rounds(most, block)))
    _keep_in_registers(recorder, nest, outer)
    recorder.vectorize(name, lanes)


def _along_results(recorder: Recorder, nest: Nest, vector: Loop, may_stream: bool) -> None:
    """Each lane computes results of its own."""
    _, inner, lanes = _around_vector(recorder, nest, nest.kept, vector)
    if not inner and may_stream and streams_rows(nest, [vector]):
        _stream_rows(recorder, nest, vector)
    else:
        _unroll_short(recorder, _inside(nest, nest.reduced, vector))
        schedule_scalar_nest(recorder, nest)
    recorder.vectorize(vector.name, lanes)


def _stream_rows(recorder: Recorder, nest: Nest, vector: Loop) -> None:
    """Move the reduced loops outside the vector loop, but for a few rows at a time."""
    rows = recorder.flatten(names_of(nest.reduced))
    if len(find_loop(recorder.function, vector.name).body.stmts) > 1:
        start = recorder.fresh(f"{vector.name}_start")
        recorder.apply(transforms.distribute, vector.name, name=start)
        recorder.vectorize(start)
    if nest.is_scan:
        recorder.apply(transforms.reorder, rows, vector.name)
        return
    blocks, few = recorder.split(rows, ROWS_AT_ONCE)
    recorder.apply(transforms.reorder, blocks, vector.name)
    recorder.apply(transforms.accumulate, few)


def _keep_in_registers(recorder: Recorder, nest: Nest, loops: list[_Counted]) -> None:
    """Give reduced loops, outermost first, totals of their own: enough that no sum runs long."""
    if nest.is_scan or not loops:
        return
    terms, inside = 1, None
    for name, most in reversed(loops if nest.sums_floats else []):
        if inside and terms > 1 and (most is None or terms * most > SERIAL_TERMS):
            recorder.apply(transforms.accumulate, inside)
            terms = 1
        # Three levels take 32,768 terms, and a longer sum has been cut into parts already.
        for _ in range(2):
            if most is None or most > SERIAL_TERMS * 3 // 2:
                name, block = recorder.split(name, SERIAL_TERMS)
                recorder.apply(transforms.accumulate, block)
                most = _rounds(most, SERIAL_TERMS)
        terms, inside = terms * (most or SERIAL_TERMS), name
    recorder.apply(transforms.accumulate, inside or loops[0][0])
