"""Steps that add nests, and so come before tiling: transposed copies and partial reductions."""

from eqsat.ir.statements import For, walk
from eqsat.loops import transforms
from eqsat.loops.auto.nests import Access, Loop, Nest, count_of
from eqsat.loops.auto.recorder import Recorder, names_of
from eqsat.loops.auto.vector_axis import VectorAxis, choose_vector_axis
from eqsat.loops.auto.vector_nest import arranged, streams_rows

# A reduction with fewer results than this cannot keep the threads busy by its results alone.
ENOUGH_RESULTS = 16
# The size of one partial reduction: in elements when it runs along memory, and in rows when it runs
# across. Neither depends on the number of threads, and so neither does the rounding.
ELEMENTS_PER_PART = 1 << 14
ROWS_PER_PART = 256


def prepare(recorder: Recorder, nest: Nest) -> str | None:
    """Return the name of the nest that merges this one's partial reductions, if it gets any."""
    axis = choose_vector_axis(nest, recorder.vector_bytes, may_copy=True)
    for access in {access.buffer: access for access in axis.transposed}.values():
        _transpose(recorder, nest, access, axis.loops[-1])
    if axis.transposed:
        nest = recorder.nest(nest.name)
        axis = choose_vector_axis(nest, recorder.vector_bytes, may_copy=False)
    part = _part_size(nest, axis)
    return _reduce_in_parts(recorder, nest, part) if part else None


def _transpose(recorder: Recorder, nest: Nest, access: Access, vector: Loop) -> None:
    """Read from a copy in which the lanes are neighbours."""
    buffer, moved = access.buffer, access.indices.index(vector.counter)
    order = [axis for axis in recorder.function.layout(buffer).order if axis != moved]
    name = recorder.fresh(f"{buffer.name}_t")
    recorder.apply(transforms.cache_read, buffer.name, nest.name, (*order, moved), name=name)
    if nest.loops[0] in access.strides:
        return
    # Every row needs the whole copy, so it must not stand between nests that could share tiles.
    stmts = recorder.function.body.stmts
    loops = [stmt for stmt in stmts if isinstance(stmt, For)]
    copy = loops[[loop.var.name for loop in loops].index(nest.name) - 1]
    first = copy
    for stmt in reversed(stmts[: stmts.index(copy)]):
        if any(buffer in each.buffers for each in walk(stmt)):
            break
        first = stmt if isinstance(stmt, For) else first
    if first is not copy:
        recorder.apply(transforms.move, copy.var.name, first.var.name)


def _part_size(nest: Nest, axis: VectorAxis) -> int | None:
    """Return how many of its terms each partial reduction should take, if there should be any."""
    if not nest.reduced or nest.is_scan:
        return None
    terms, results = count_of(nest.reduced), count_of(nest.kept)
    if axis.loops and not axis.loops[-1].reduced:
        width = count_of(axis.loops)
        has_few = results // min(width, 256) < ENOUGH_RESULTS
        is_split = has_few or (nest.sums_floats and streams_rows(nest, axis.loops))
        rows = max(ROWS_PER_PART, ELEMENTS_PER_PART // width // ROWS_PER_PART * ROWS_PER_PART)
        if not is_split or terms <= rows:
            return None
        return rows if terms >= ENOUGH_RESULTS * rows else rows // 2
    has_few = results < ENOUGH_RESULTS
    return ELEMENTS_PER_PART if has_few and terms > 2 * ELEMENTS_PER_PART else None


def _reduce_in_parts(recorder: Recorder, nest: Nest, terms: int) -> str:
    nest = arranged(recorder, nest)
    kept, reduced = names_of(nest.kept), nest.reduced
    # The parts are cut from the outermost loops that leave enough terms inside.
    depth = next(k for k in range(len(reduced)) if _fits(reduced[k + 1 :], terms))
    factor = max(terms // count_of(reduced[depth + 1 :]), 1)
    outer = names_of(reduced[: depth + 1])
    if factor > 1:
        outer[-1], _ = recorder.split(outer[-1], factor)
    parts = recorder.flatten(outer)
    merging = [recorder.fresh(f"{name}_merge") for name in [*kept, parts]]
    recorder.apply(transforms.rfactor, parts, names=tuple(merging))
    return merging[0]


def _fits(inner: list[Loop], terms: int) -> bool:
    return count_of(inner) <= terms or not all(loop.is_bounded for loop in inner)
