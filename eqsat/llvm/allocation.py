"""Buffers on the stack and on the heap.

Each heap buffer has a slot that owns its block, and a function frees what its slots still own
however it ends.
"""

from dataclasses import replace

from eqsat.errors import DomainError
from eqsat.ir import DType, Expr
from eqsat.llvm.arithmetic import Linear, number
from eqsat.llvm.buffers import Buffer, packed_strides, stored_type
from eqsat.llvm.elementwise import Value
from eqsat.llvm.expressions import evaluate_sizes
from eqsat.llvm.frame import Frame
from eqsat.llvm.ranges import SIZES
from eqsat.llvm.status import AllocationError

STACK_BYTES = 128 << 10
CALLEE_STACK_BYTES = 1 << 10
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
    escapes = variable in frame.returned
    if not escapes and size.constant is not None and _fits_on_stack(frame, size.constant):
        data = _on_stack(frame, variable.dtype, size.constant)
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
    owner = frame.writer.slot("ptr", "null")
    frame.owners.append(owner)
    if any(scope.preheader for scope in frame.writer.scopes):
        free(frame, owner)
    return owner


def free(frame: Frame, owner: str) -> None:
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
    budget = CALLEE_STACK_BYTES if frame.is_callee else STACK_BYTES
    if size < 0 or (frame.program.optimize and size > _ZEROED_BYTES):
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
    failed = Value(writer, writer.assign(f"icmp eq ptr {data}, null"), DType.BOOL, 1)
    writer.leave_if(failed, _no_room(frame, variable))
    return data
