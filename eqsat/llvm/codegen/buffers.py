"""Where a buffer lies, and the plain loads and stores of its elements."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

from eqsat.ir import DType
from eqsat.llvm.codegen.arithmetic import Arithmetic, Linear, Term, number
from eqsat.llvm.codegen.elementwise import Value, llvm_type
from eqsat.llvm.codegen.writer import Writer
from eqsat.llvm.target import LLVM_VERSION

_CACHE_LINE = 64


@dataclass(eq=False)
class MemoryRegion:
    """Memory that overlaps no other region.

    `tag` tells LLVM so. `version` changes whenever the contents may have, and `written_depth` is
    the body of the innermost open loop that writes here, which no load may leave.
    """

    tag: str = ""
    version: int = 0
    written_depth: int = 0


@dataclass(frozen=True, eq=False)
class Buffer:
    """A buffer in scope. Sizes and strides count elements."""

    dtype: DType
    data: str
    depth: int
    sizes: tuple[Linear, ...]
    strides: tuple[Linear, ...]
    region: MemoryRegion
    packed: bool = True
    # A buffer allocated inside a vector loop has a copy for each lane, interleaved, and belongs
    # to the lanes that were active there.
    lanes: int = 1
    mask: Value | None = None
    # The slot that owns its heap block, or the argument that it came from.
    owner: str | None = None
    argument: str | None = None
    # A page-aligned result that is never read here, and is too large to stay in the cache.
    streams: bool = False

    @property
    def element_bytes(self) -> int:
        return self.dtype.bits // 8

    def offset(self, arithmetic: Arithmetic, indices: Sequence[Term]) -> Term:
        total: Term = number(0)
        for index, stride in zip(indices, self.strides, strict=True):
            total = arithmetic.wrapping("add", total, arithmetic.wrapping("mul", index, stride))
        return total

    def span(self, arithmetic: Arithmetic) -> tuple[Linear, Linear]:
        """The least offset, and how many lie between it and the greatest."""
        scalar = arithmetic.scalar
        if self.packed:
            return number(0), product(arithmetic, [*self.sizes, number(self.lanes)])
        low, count, present = number(0), number(1), number(1)
        for size, stride in zip(self.sizes, self.strides, strict=True):
            reach = scalar("mul", scalar("sub", size, number(1)), stride)
            down, up = scalar("min", reach, number(0)), scalar("max", reach, number(0))
            low, count = scalar("add", low, down), scalar("add", count, scalar("sub", up, down))
            present = scalar("min", present, size)
        return low, scalar("mul", count, present)

    def address(self, offset: Value, data: str | None = None) -> str:
        """The address of an element, or a vector of addresses."""
        if offset.constant == 0 and offset.lanes == 1:
            return data or self.data
        element = stored_type(self.dtype)
        return offset.builder.assign(f"getelementptr {element}, ptr {data or self.data}, {offset}")

    def read(self, writer: Writer, address: str, lanes: int = 1) -> Value:
        return read(writer, address, self.dtype, lanes, self.region.tag)

    def write(self, address: str, value: Value) -> None:
        write(address, value, self.region.tag)

    def write_run(self, start: Linear, address: str, value: Value) -> None:
        """Write consecutive elements, past the cache if they are whole lines of a stream."""
        line = _CACHE_LINE // self.element_bytes
        if self.streams and value.lanes % line == start.multiple_of % line == 0:
            options = f"align {_CACHE_LINE}, !nontemporal !{{i32 1}}{self.region.tag}"
            value.builder.line(f"store {to_stored(value)}, ptr {address}, {options}")
        else:
            self.write(address, value)

    def read_masked(self, writer: Writer, address: str, mask: Value) -> Value:
        type = stored_type(self.dtype, mask.lanes)
        arguments = f"{self._aligned(address)}, {mask}, {type} zeroinitializer"
        ref = writer.assign(f"call {type} @llvm.masked.load({arguments})")
        return from_stored(Value(writer, ref, stored_dtype(self.dtype), mask.lanes), self.dtype)

    def write_masked(self, address: str, value: Value, mask: Value) -> None:
        arguments = f"{to_stored(value)}, {self._aligned(address)}, {mask}"
        value.builder.line(f"call void @llvm.masked.store({arguments})")

    def _aligned(self, address: str) -> str:
        """Before LLVM 22, a masked access takes its alignment as an operand."""
        if LLVM_VERSION < 22:
            return f"ptr {address}, i32 {self.element_bytes}"
        return f"ptr align {self.element_bytes} {address}"


def product(arithmetic: Arithmetic, factors: Sequence[Linear]) -> Linear:
    return reduce(lambda a, b: arithmetic.scalar("mul", a, b), factors, number(1))


def packed_strides(arithmetic: Arithmetic, sizes: Sequence[Linear]) -> tuple[Linear, ...]:
    return tuple(product(arithmetic, sizes[:axis:-1]) for axis in range(len(sizes)))


def stored_dtype(dtype: DType) -> DType:
    return DType.UINT8 if dtype is DType.BOOL else dtype


def stored_type(dtype: DType, lanes: int = 1) -> str:
    return llvm_type(stored_dtype(dtype), lanes)


def to_stored(value: Value) -> Value:
    if value.dtype is not DType.BOOL:
        return value
    return value.derive(f"zext {value} to {stored_type(value.dtype, value.lanes)}", DType.UINT8)


def from_stored(value: Value, dtype: DType) -> Value:
    if dtype is not DType.BOOL:
        return value
    truth = value.ne(0)
    truth.byte = value
    return truth


def read(writer: Writer, address: str, dtype: DType, lanes: int = 1, tag: str = "") -> Value:
    type = stored_type(dtype, lanes)
    ref = writer.assign(f"load {type}, ptr {address}, align {dtype.bits // 8}{tag}")
    return from_stored(Value(writer, ref, stored_dtype(dtype), lanes), dtype)


def write(address: str, value: Value, tag: str = "") -> None:
    alignment = value.dtype.bits // 8
    value.builder.line(f"store {to_stored(value)}, ptr {address}, align {alignment}{tag}")


def word_address(writer: Writer, record: str, position: int) -> str:
    """The address of a field in a record of 8-byte words."""
    return writer.assign(f"getelementptr i64, ptr {record}, i64 {position}") if position else record
