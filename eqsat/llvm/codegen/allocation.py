"""Buffers on the stack and on the heap.

Each heap buffer has a slot that owns its block, and a function frees what its slots still own
however it ends.
"""

from dataclasses import replace

from eqsat.errors import AllocationError, DomainError
from eqsat.ir import DType, Expr
from eqsat.llvm.codegen.arithmetic import Linear, number
from eqsat.llvm.codegen.buffers import Buffer, packed_strides, stored_type
from eqsat.llvm.codegen.elementwise import Value
from eqsat.llvm.codegen.expressions import evaluate_sizes
from eqsat.llvm.codegen.frame import Frame
from eqsat.llvm.codegen.ranges import SIZES

# For the buffers of one function. Little, since a thread may have a stack of only 64 KiB.
_STACK_BYTES = 12 << 10
_CALLEE_STACK_BYTES = 1 << 10
# A larger buffer would use up the room that small ones need, to be kept in registers.
_LARGEST_ON_STACK = 8 << 10
# A heap buffer of a fixed size up to this is allocated once for all the iterations of a loop.
_LARGEST_REUSED = 128 << 10
# LLVM's passes may assume anything about memory that they can see was never written, so under
# them a stack buffer starts as zeros. Past this size the heap is quicker than that.
_ZEROED_BYTES = 512
_STREAMED_BYTES = 32 << 20


def allocate(frame: Frame, variable: Expr) -> Buffer:
    lanes = frame.vector.lanes if frame.vector else 1
    sizes = tuple(
        _checked_size(frame, variable, size) for size in evaluate_sizes(frame, variable.shape)
    )
    size = _byte_count(frame, variable, [number(lanes * variable.dtype.bits // 8), *sizes])
    owner = None
    fixed = None if variable in frame.returned else size.constant
    if fixed is not None and _fits_on_stack(frame, fixed):
        data = _on_stack(frame, variable.dtype, fixed)
    elif fixed is not None and 0 <= fixed <= _LARGEST_REUSED and frame.writer.in_loop:
        data = _reused(frame, variable, size)
    else:
        owner = new_owner(frame)
        data = _on_heap(frame, variable, size, owner)
    strides = packed_strides(frame.arithmetic, sizes)
    return Buffer(
        variable.dtype, data, frame.writer.depth, sizes, strides, frame.region_of(variable),
        lanes=lanes, mask=frame.mask, owner=owner,
        streams=size.range.low >= _STREAMED_BYTES and variable in frame.only_returned,
    )  # fmt: skip


def new_owner(frame: Frame) -> str:
    """A slot for a heap block. Whatever an earlier iteration left in it is freed."""
    owner = frame.writer.owner()
    if frame.writer.in_loop:
        free(frame, owner)
    return owner


def free(frame: Frame, owner: str | None) -> None:
    if owner:
        frame.writer.call("void", "eqsat_free", [f"ptr {disown(frame, owner)}"])


def disown(frame: Frame, owner: str) -> str:
    block = frame.writer.assign(f"load ptr, ptr {owner}")
    frame.writer.line(f"store ptr null, ptr {owner}")
    return block


def _no_room(frame: Frame, variable: Expr) -> int:
    return frame.program.statuses.of(
        AllocationError, f"there is no room for the buffer {variable.name}"
    )


def _checked_size(frame: Frame, variable: Expr, size: Linear) -> Linear:
    if size.range.low < 0:
        negative = frame.program.statuses.of(DomainError, "negative dimensions are not allowed")
        frame.fail_if(frame.scalar(size) < 0, negative)
    if size.range.high > SIZES.high:
        frame.fail_if(frame.scalar(size) > SIZES.high, _no_room(frame, variable))
    return replace(size, range=size.range.clipped(*SIZES))


def _byte_count(frame: Frame, variable: Expr, factors: list[Linear]) -> Linear:
    total = factors[0]
    for factor in factors[1:]:
        term, fallible = frame.arithmetic.apply(
            "mul", [total, factor], [DType.INDEX] * 2, DType.INDEX
        )
        for _, overflowed in fallible.failures if fallible else ():
            frame.fail_if(overflowed, _no_room(frame, variable))
        assert isinstance(term, Linear)
        total = term
    return total


def _fits_on_stack(frame: Frame, size: int) -> bool:
    budget = _CALLEE_STACK_BYTES if frame.is_callee else _STACK_BYTES
    if not 0 <= size <= (_ZEROED_BYTES if frame.program.optimize else _LARGEST_ON_STACK):
        return False
    return size <= 8 or frame.stack_bytes + size <= budget


def _on_stack(frame: Frame, dtype: DType, size: int) -> str:
    frame.stack_bytes += size
    count = size // (dtype.bits // 8)
    type = stored_type(dtype) if count == 1 else f"[{count} x {stored_type(dtype)}]"
    zeroed = frame.program.optimize or count == 1
    return frame.writer.slot(type, "zeroinitializer" if zeroed else None, 64 if size >= 64 else 8)


def _on_heap(frame: Frame, variable: Expr, size: Linear, owner: str) -> str:
    writer = frame.writer
    data = writer.call("ptr", "eqsat_allocate", [str(frame.scalar(size))])
    writer.line(f"store ptr {data}, ptr {owner}")
    writer.leave_if(_is_null(frame, data), _no_room(frame, variable))
    return data


def _reused(frame: Frame, variable: Expr, size: Linear) -> str:
    writer = frame.writer
    owner = writer.owner()
    with writer.when(_is_null(frame, writer.assign(f"load ptr, ptr {owner}")), rarely=True):
        _on_heap(frame, variable, size, owner)
    return writer.assign(f"load ptr, ptr {owner}")


def _is_null(frame: Frame, pointer: str) -> Value:
    return Value(frame.writer, frame.writer.assign(f"icmp eq ptr {pointer}, null"), DType.BOOL, 1)
