"""Loads: one for all lanes, a run of memory and a shuffle, or a gather.

A load in an inactive lane, or in the branch of a `where` that is not taken, may point anywhere.
It is kept inside its buffer instead of being skipped, so that expressions need no branches.
"""

import math
from collections.abc import Sequence

from eqsat.ir import DType
from eqsat.llvm.codegen.arithmetic import Linear, Term, lane_indices, lanes_of, number
from eqsat.llvm.codegen.buffers import Buffer, stored_type
from eqsat.llvm.codegen.elementwise import Value
from eqsat.llvm.codegen.frame import Frame
from eqsat.llvm.codegen.ranges import ANY, Range
from eqsat.llvm.codegen.vectors import blend, extract, gather_scalars, shuffle
from eqsat.llvm.codegen.writer import RARELY, Placed
from eqsat.loops.costs import WIDEST_SHUFFLED_STRIDE


def load(frame: Frame, buffer: Buffer, indices: Sequence[Term], *, speculative: bool) -> Placed:
    offset = buffer.offset(frame.arithmetic, indices)
    risky = speculative or (frame.mask is not None and lanes_of(offset) > 1)
    if buffer.lanes > 1:
        offset = lane_offsets(frame, buffer, offset)
    if lanes_of(offset) == 1 or not _is_run(offset):
        return _load_lanes(frame, buffer, offset, risky)
    assert isinstance(offset, Linear) and offset.stride is not None
    maskable = offset.stride == 1 and frame.writer.target.masks_memory(buffer.element_bytes)
    if not maskable and buffer.lanes == 1:
        frame.note_unmaskable()
    if risky and maskable and not speculative:
        return _load_masked(frame, buffer, offset)
    lead, count = _run_around(buffer, offset)
    start = frame.arithmetic.scalar("sub", offset.first, number(lead))
    run = _load_run(frame, buffer, start, count, risky)
    if offset.stride == 1:
        return run
    picks = tuple(lead + lane * offset.stride for lane in range(offset.lanes))
    return frame.writer.once((run.value.ref, picks), run.depth, lambda: shuffle(run.value, picks))


def is_inside(frame: Frame, buffer: Buffer, indices: Sequence[Term]) -> bool:
    """Whether the ranges of these subscripts keep them inside a buffer."""
    count = math.prod(max(size.range.low, 0) for size in buffer.sizes)
    offset = buffer.offset(frame.arithmetic, indices)
    return (buffer.packed or not indices) and offset.range.within(Range(0, count - 1))


def lane_offsets(frame: Frame, buffer: Buffer, offset: Term) -> Term:
    """Where each lane's own copy of an element lies."""
    scaled = frame.arithmetic.wrapping("mul", offset, number(buffer.lanes))
    return frame.arithmetic.wrapping("add", scaled, lane_indices(buffer.lanes))


def scalar_offsets(frame: Frame, offset: Term) -> list[Value]:
    """The offset of each lane."""
    if isinstance(offset, Linear):
        scalar, step = frame.arithmetic.scalar, offset.step or number(0)
        first = Linear(offset.base, offset.shift, ANY)
        distances = (scalar("mul", step, number(lane)) for lane in range(offset.lanes))
        return [frame.scalar(scalar("add", first, distance)) for distance in distances]
    return [extract(offset.value, lane) for lane in range(offset.value.lanes)]


def _is_run(offset: Term) -> bool:
    stride = offset.stride if isinstance(offset, Linear) else None
    return stride is not None and abs(stride) <= WIDEST_SHUFFLED_STRIDE


def _run_around(buffer: Buffer, offset: Linear) -> tuple[int, int]:
    """How many elements to read before lane 0's, and how many in all."""
    stride, lanes = offset.stride or 0, offset.lanes
    if stride > 1 and buffer.packed and buffer.lanes == 1:
        # Whole rows if there are such, so that x[i, 0], x[i, 1] and x[i, 2] share one load.
        start = offset.base.multiple_of if offset.base else 0
        if start % stride == math.prod(size.multiple_of for size in buffer.sizes) % stride == 0:
            return offset.shift % stride, lanes * stride
    reach = (lanes - 1) * abs(stride)
    return reach if stride < 0 else 0, reach + 1


def _depth(frame: Frame, buffer: Buffer, address_depth: int) -> int:
    # LLVM's own passes move loads when they run, and know more about when that is safe.
    earliest = frame.writer.depth if frame.program.optimize else frame.writer.earliest_load
    return max(earliest, buffer.depth, buffer.region.written_depth, address_depth)


def _load_run(frame: Frame, buffer: Buffer, start: Linear, count: int, risky: bool) -> Placed:
    offset = frame.arithmetic.place(start, 1)

    def build() -> Value:
        address = buffer.address(offset.value)
        if risky:
            address = _address_or_copy(frame, buffer, offset.value, address, count)
        return buffer.read(frame.writer, address, count)

    key = ("run", buffer, buffer.region.version, offset.value.ref, count, risky)
    depth = frame.writer.depth if risky else _depth(frame, buffer, offset.depth)
    return frame.writer.once(key, depth, build)


def _address_or_copy(frame: Frame, buffer: Buffer, offset: Value, address: str, count: int) -> str:
    """The address of a run, or of a padded copy if it reaches outside the buffer."""
    writer, scalar = frame.writer, frame.arithmetic.scalar
    low, available = buffer.span(frame.arithmetic)
    starts = frame.scalar(scalar("max", scalar("sub", available, number(count - 1)), number(0)))
    lowest, total = frame.scalar(low), frame.scalar(available)
    position = offset - lowest
    outside = position.derive(f"icmp uge {position}, {starts.ref}", DType.BOOL)
    before, rescue, after = writer.block, writer.label("rescue"), writer.label("after")
    writer.line(f"br {outside}, label %{rescue}, label %{after}, {RARELY}")
    writer.start(rescue)
    copy = writer.slot(f"[{count} x {stored_type(buffer.dtype)}]")
    arguments = [f"ptr {copy}", f"i64 {count}", f"ptr {buffer.address(lowest)}", str(total)]
    writer.call(
        "void", "eqsat_copy_part", [*arguments, str(position), f"i64 {buffer.element_bytes}"]
    )
    writer.goto(after)
    return writer.assign(f"phi ptr [{address}, %{before}], [{copy}, %{rescue}]")


def _load_masked(frame: Frame, buffer: Buffer, offset: Linear) -> Placed:
    writer, mask, start = frame.writer, frame.mask, frame.scalar(offset.first)
    assert mask is not None
    key = ("masked", buffer, buffer.region.version, start.ref, mask.ref)
    return writer.once(
        key, writer.depth, lambda: buffer.read_masked(writer, buffer.address(start), mask)
    )


def _load_lanes(frame: Frame, buffer: Buffer, offset: Term, risky: bool) -> Placed:
    """One scalar load a lane, which on most processors is as fast as a gather instruction."""
    writer, lanes = frame.writer, lanes_of(offset)
    if lanes == 1 and not risky:
        assert isinstance(offset, Linear)
        return _load_run(frame, buffer, offset, 1, risky)
    if lanes > 1:
        frame.note_unmaskable()

    def build() -> Value:
        data, offsets = buffer.data, offset
        if risky:
            data, offsets = _confined(frame, buffer, frame.arithmetic.value(offset))
        addresses = [buffer.address(each, data) for each in scalar_offsets(frame, offsets)]
        elements = [buffer.read(writer, address) for address in addresses]
        return gather_scalars(elements) if lanes > 1 else elements[0]

    key = ("lanes", buffer, buffer.region.version, _identity(offset), risky)
    return writer.once(key, writer.depth, build)


def _identity(offset: Term | None) -> object:
    if isinstance(offset, Linear):
        return _identity(offset.base), offset.shift, _identity(offset.step), offset.lanes
    return offset and offset.value.ref


def _confined(frame: Frame, buffer: Buffer, offsets: Value) -> tuple[str, Placed]:
    """A base address and offsets that are all safe to read, and unchanged where they were."""
    writer = frame.writer
    low, available = (frame.scalar(part) for part in buffer.span(frame.arithmetic))
    position = offsets - low.splat(offsets.lanes)
    inside = position.derive(
        f"icmp ult {position}, {available.splat(offsets.lanes).ref}", DType.BOOL
    )
    data = buffer.data
    if not available.constant:
        writer.module.define("nothing", "@nothing = internal constant i64 0")
        data = writer.assign(f"select {available.eq(0)}, ptr @nothing, ptr {data}")
    return data, Placed(blend(inside, offsets, offsets.like(0)), writer.depth)
