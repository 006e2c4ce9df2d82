"""Schedules one nest on one thread: loop order, the vector loop, and the blocks of long sums."""

from eqsat.loops import transforms
from eqsat.loops.auto.nests import Loop, Nest, count_of
from eqsat.loops.auto.recorder import Recorder, names_of
from eqsat.loops.auto.vector_axis import WIDEST_SHUFFLED_STRIDE, choose_vector_axis
from eqsat.loops.rewriting import find_loop

CACHE_LINE_BYTES = 64
CACHE_BYTES = 1 << 18
# The most terms that a float sum adds one after another. With these runs nested, its error stays
# within that of NumPy's pairwise sum, which adds 16 in a row and then the halves.
SERIAL_TERMS = 32
# How many rows a reduction across rows reads side by side, which the prefetcher has to follow.
ROWS_AT_ONCE = 8
# The back end gives the total of a light loop this many registers, and a heavy one at least one.
LIGHT_COST = 40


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
    return any(
        access.distance(run[-1]) * access.item_bytes * count_of(run) > 4 * CACHE_LINE_BYTES
        and access.distance(loop) > access.distance(run[-1])
        and access.buffer_bytes > CACHE_BYTES
        for access in nest.accesses
        for loop in nest.reduced
    )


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
    _keep_in_registers(recorder, nest, [(loop.name, _most(loop)) for loop in nest.reduced])


def _most(loop: Loop) -> int | None:
    return loop.count if loop.is_bounded else None


def _is_short(loop: Loop) -> bool:
    return isinstance(loop.extent, int) and loop.count <= WIDEST_SHUFFLED_STRIDE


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


def _crossing(nest: Nest, loops: list[Loop], vector: Loop) -> tuple[Loop, int] | None:
    """Find a loop that runs along the cache lines which the lanes cut across, as in a transpose."""
    for access in nest.accesses:
        is_far = CACHE_LINE_BYTES <= access.distance(vector) * access.item_bytes < 1 << 40
        if is_far and access.buffer_bytes > CACHE_BYTES:
            line = CACHE_LINE_BYTES // access.item_bytes
            for loop in loops:
                if access.distance(loop) == 1 and not Nest.depends(vector, loop):
                    return loop, min(line, 16)
    return None


def _around_vector(
    recorder: Recorder, nest: Nest, loops: list[Loop], vector: Loop
) -> tuple[list[tuple[str, int | None]], list[tuple[str, int | None]]]:
    """Order loops around the vector loop. Return the outer and the inner, with their counts."""
    others = [loop for loop in loops if loop is not vector]
    within = _inside(nest, others, vector)
    outer = [(loop.name, _most(loop)) for loop in others if loop not in within]
    inner = [(loop.name, _most(loop)) for loop in within]
    order = names_of(loops)
    if not within and (crossing := _crossing(nest, others, vector)):
        loop, line = crossing
        place, most = others.index(loop), _most(loop)
        if most is not None and most <= line:
            inner = [outer.pop(place)]
        else:
            halves = recorder.split(loop.name, line)
            order[order.index(loop.name) : order.index(loop.name) + 1] = halves
            outer[place], inner = (halves[0], most and -(-most // line)), [(halves[1], line)]
    recorder.reorder(order, [*(n for n, _ in outer), vector.name, *(n for n, _ in inner)])
    for loop in filter(_is_short, within):
        recorder.apply(transforms.unroll, loop.name)
    return outer, inner


def _along_reduction(recorder: Recorder, nest: Nest, vector: Loop) -> None:
    """Each lane takes its share of one total."""
    outer, inner = _around_vector(recorder, nest, nest.reduced, vector)
    name, most = vector.name, _most(vector)
    if nest.sums_floats:
        registers = 4 if nest.operator_cost <= LIGHT_COST else 1
        block = SERIAL_TERMS * registers * recorder.vector_bytes // nest.item_bytes
        if inner:
            recorder.apply(transforms.accumulate, inner[0][0])
        if most is None or most > block:
            blocks, name = recorder.split(name, block)
            outer.append((blocks, most and -(-most // block)))
    _keep_in_registers(recorder, nest, outer)
    recorder.apply(transforms.vectorize, name)


def _along_results(recorder: Recorder, nest: Nest, vector: Loop, may_stream: bool) -> None:
    """Each lane computes results of its own."""
    _, inner = _around_vector(recorder, nest, nest.kept, vector)
    if not inner and may_stream and streams_rows(nest, [vector]):
        _stream_rows(recorder, nest, vector)
    else:
        schedule_scalar_nest(recorder, nest)
    recorder.apply(transforms.vectorize, vector.name)


def _stream_rows(recorder: Recorder, nest: Nest, vector: Loop) -> None:
    """Move the reduced loops outside the vector loop, but for a few rows at a time."""
    rows = recorder.flatten(names_of(nest.reduced))
    count = count_of(nest.reduced)
    if count <= ROWS_AT_ONCE and not nest.is_scan:
        recorder.apply(transforms.accumulate, rows)
        return
    if len(find_loop(recorder.function, vector.name).body.stmts) > 1:
        start = recorder.fresh(f"{vector.name}_start")
        recorder.apply(transforms.distribute, vector.name, name=start)
        recorder.apply(transforms.vectorize, start)
    if not nest.is_scan:
        is_long_sum = nest.sums_floats and count > ROWS_AT_ONCE * SERIAL_TERMS
        rows, few = recorder.split(rows, ROWS_AT_ONCE * (2 if is_long_sum else 1))
    recorder.apply(transforms.reorder, rows, vector.name)
    if not nest.is_scan:
        recorder.apply(transforms.accumulate, few)


def _keep_in_registers(recorder: Recorder, nest: Nest, loops: list[tuple[str, int | None]]) -> None:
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
                most = most and -(-most // SERIAL_TERMS)
        terms, inside = terms * (most or SERIAL_TERMS), name
    recorder.apply(transforms.accumulate, inside or loops[0][0])
