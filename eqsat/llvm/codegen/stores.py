"""Stores: plain, interleaved, scattered, combining and atomic."""

from collections.abc import Sequence

from eqsat.ir import DType
from eqsat.ir.constants import neutral
from eqsat.ir.statements import Store
from eqsat.llvm.codegen.arithmetic import Linear, Term, lanes_of, number
from eqsat.llvm.codegen.buffers import (
    Buffer,
    from_stored,
    read,
    stored_dtype,
    stored_type,
    to_stored,
    write,
)
from eqsat.llvm.codegen.elementwise import Value
from eqsat.llvm.codegen.frame import Accumulator, Frame, StridedStore
from eqsat.llvm.codegen.loads import lane_offsets, scalar_offsets
from eqsat.llvm.codegen.vectors import blend, extract, interleave, reverse

WIDEST_INTERLEAVED_STRIDE = 8


def store(frame: Frame, stmt: Store, indices: Sequence[Term], term: Term) -> None:
    """Write a statement whose subscripts and value have been evaluated."""
    buffer, combine, atomic = frame.buffer(stmt.buffer), stmt.combine, stmt.atomic
    offset = buffer.offset(frame.arithmetic, indices)
    explicit = [size for index in stmt.indices for size in index.shape if isinstance(size, int)]
    lanes = frame.vector.lanes if frame.vector else max(explicit, default=1)
    if lanes_of(offset) == lanes_of(term) == buffer.lanes == 1 and not combine:
        lanes = 1
    value = frame.arithmetic.value(term, lanes)
    if not combine and _defer(frame, buffer, offset, value):
        return
    flush(frame, buffer)
    if buffer.lanes > 1:
        _store_private(frame, buffer, offset, value, combine)
    elif lanes == 1:
        _update(frame, buffer, frame.arithmetic.value(offset), value, combine, atomic)
    elif combine and isinstance(offset, Linear) and offset.step is None:
        _reduce(frame, buffer, offset, value, combine, atomic)
    elif isinstance(offset, Linear) and offset.stride in (1, -1) and not atomic:
        _store_run(frame, buffer, offset, value, combine)
    else:
        _scatter(frame, buffer, offset, value, combine, atomic)
    buffer.region.version += 1


def flush(frame: Frame, buffer: Buffer | None = None) -> None:
    """Write the waiting stores: all of them, or those that may overlap one buffer."""
    due = [s for s in frame.strided_stores if buffer is None or s.buffer.region is buffer.region]
    frame.strided_stores = [s for s in frame.strided_stores if not any(s is each for each in due)]
    for each in due:
        _scatter(frame, each.buffer, each.offset, each.value, None, False)
        each.buffer.region.version += 1


def finish_reductions(frame: Frame, accumulators: Sequence[Accumulator], lanes: int) -> None:
    writer = frame.writer
    for each in accumulators:
        with writer.when(read(writer, each.used, DType.BOOL)):
            partial = read(writer, each.lanes, each.buffer.dtype, lanes)
            total = frame.fold(partial, each.combine)
            _update(frame, each.buffer, each.offset, total, each.combine, each.atomic)
        each.buffer.region.version += 1


def _defer(frame: Frame, buffer: Buffer, offset: Term, value: Value) -> bool:
    if not isinstance(offset, Linear) or frame.mask is not None or buffer.lanes > 1:
        return False
    stride = offset.stride or 0
    if not 1 < stride <= WIDEST_INTERLEAVED_STRIDE:
        return False
    frame.note_unmaskable()
    newcomer = StridedStore(buffer, offset, value)
    group = [each for each in frame.strided_stores if each.buffer.region is buffer.region]
    if not all(_are_neighbours(each, newcomer) for each in group):
        flush(frame, buffer)
        group = []
    frame.strided_stores.append(newcomer)
    if len(group) + 1 == stride:
        group = sorted([*group, newcomer], key=lambda each: each.offset.shift)
        frame.strided_stores = [s for s in frame.strided_stores if s.buffer is not buffer]
        start, value = group[0].offset.first, interleave([each.value for each in group])
        buffer.write_run(start, buffer.address(frame.scalar(start)), value)
        buffer.region.version += 1
    return True


def _are_neighbours(a: StridedStore, b: StridedStore) -> bool:
    def pattern(each: StridedStore) -> tuple[object, ...]:
        base = each.offset.base
        return each.buffer, base and base.value.ref, each.offset.stride, each.offset.lanes

    return pattern(a) == pattern(b) and 0 < abs(a.offset.shift - b.offset.shift) < (
        a.offset.stride or 0
    )


def _update(
    frame: Frame, buffer: Buffer, offset: Value, value: Value, combine: str | None, atomic: bool
) -> None:
    """Store one element."""
    address = buffer.address(offset)
    if combine and atomic:
        _update_atomically(frame, address, value, combine)
        return
    if combine:
        value = frame.combined(combine, buffer.read(frame.writer, address), value)
    buffer.write(address, value)


def _update_atomically(frame: Frame, address: str, value: Value, combine: str) -> None:
    writer, dtype = frame.writer, value.dtype
    if combine == "add" and dtype.is_integer:
        writer.assign(f"atomicrmw add ptr {address}, {value} monotonic")
        return
    bits, retry, done = f"i{dtype.bits}", writer.label("retry"), writer.label("done")
    writer.goto(retry)
    seen = writer.assign(f"load atomic {bits}, ptr {address} monotonic, align {dtype.bits // 8}")
    old = Value(writer, "", stored_dtype(dtype), 1)
    old = from_stored(old.derive(f"bitcast {bits} {seen} to {old.type}"), dtype)
    new = writer.assign(f"bitcast {to_stored(frame.combined(combine, old, value))} to {bits}")
    outcome = writer.assign(
        f"cmpxchg weak ptr {address}, {bits} {seen}, {bits} {new} monotonic monotonic"
    )
    won = writer.assign(f"extractvalue {{ {bits}, i1 }} {outcome}, 1")
    writer.line(f"br i1 {won}, label %{done}, label %{retry}")
    writer.start(done)


def _store_private(
    frame: Frame, buffer: Buffer, offset: Term, value: Value, combine: str | None
) -> None:
    """Store to a buffer of which each lane has its own copy."""
    offsets = lane_offsets(frame, buffer, offset)
    if lanes_of(offset) > 1:
        _scatter(frame, buffer, offsets, value, combine, False)
        return
    assert isinstance(offsets, Linear)
    address = buffer.address(frame.scalar(offsets.first))
    mask = None if frame.mask is buffer.mask else frame.mask
    if combine or mask is not None:
        old = buffer.read(frame.writer, address, buffer.lanes)
        value = frame.combined(combine, old, value) if combine else value
        value = value if mask is None else blend(mask, value, old)
    buffer.write(address, value)


def _store_run(
    frame: Frame, buffer: Buffer, offset: Linear, value: Value, combine: str | None
) -> None:
    writer, mask, start = frame.writer, frame.mask, offset.first
    if not frame.writer.target.masks_memory(buffer.element_bytes):
        frame.note_unmaskable()
    if offset.stride == -1:
        start = frame.arithmetic.scalar("sub", start, number(offset.lanes - 1))
        value, mask = reverse(value), None if mask is None else reverse(mask)
    address = buffer.address(frame.scalar(start))
    if mask is None:
        if combine:
            value = frame.combined(combine, buffer.read(writer, address, value.lanes), value)
        buffer.write_run(start, address, value)
        return
    with frame.masked(mask):
        if combine:
            value = frame.combined(combine, buffer.read_masked(writer, address, mask), value)
    buffer.write_masked(address, value, mask)


def _reduce(
    frame: Frame, buffer: Buffer, offset: Linear, value: Value, combine: str, atomic: bool
) -> None:
    """Combine every active lane into one element."""
    writer, loop, place = frame.writer, frame.vector, frame.arithmetic.place(offset, 1)
    start = writer.constant(neutral(combine, value.dtype).value, value.dtype, value.lanes)
    if frame.mask is not None:
        value = blend(frame.mask, value, start)
    if loop is None or place.depth >= loop.body_depth or buffer.region in loop.loaded:
        _update(frame, buffer, place.value, frame.fold(value, combine), combine, atomic)
        return
    key = (buffer, place.value.ref, combine, atomic)
    if key not in loop.accumulators:
        slots = writer.slot(stored_type(value.dtype, value.lanes)), writer.slot("i8")
        loop.accumulators[key] = Accumulator(buffer, place.value, combine, atomic, *slots)
        with writer.at(loop.body_depth - 1):
            write(slots[0], start)
            write(slots[1], writer.constant(False, DType.BOOL))
    accumulator = loop.accumulators[key]
    partial = read(writer, accumulator.lanes, value.dtype, value.lanes)
    write(accumulator.lanes, frame.combined(combine, partial, value))
    write(accumulator.used, writer.constant(True, DType.BOOL))


def _scatter(
    frame: Frame, buffer: Buffer, offset: Term, value: Value, combine: str | None, atomic: bool
) -> None:
    """Store lane by lane and in order, since several lanes may name one element."""
    writer, mask = frame.writer, frame.mask
    frame.note_unmaskable()
    if mask is None and not combine and lanes_of(offset) > 1:
        for lane, each in enumerate(scalar_offsets(frame, offset)):
            buffer.write(buffer.address(each), extract(value, lane))
        return
    offsets = frame.arithmetic.value(offset)
    counter = writer.slot("i64")
    write(counter, writer.constant(0, DType.INDEX))
    with writer.counting(counter, writer.constant(value.lanes, DType.INDEX)) as position:
        active = writer.constant(True, DType.BOOL) if mask is None else extract(mask, position)
        with writer.when(active):
            element = extract(value, position)
            _update(frame, buffer, extract(offsets, position), element, combine, atomic)
