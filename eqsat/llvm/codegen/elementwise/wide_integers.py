"""Scalar integers of several words, for the rare cases that floats are too short for."""

from __future__ import annotations

from dataclasses import dataclass

from eqsat.ir import DType
from eqsat.llvm.codegen.elementwise.builder import Builder, Value
from eqsat.llvm.codegen.elementwise.instructions import convert, mul_add

# Short enough to convert to float64 exactly.
_PIECE_BITS = 48


@dataclass(frozen=True)
class Wide:
    """An integer of `bits` bits. Arithmetic wraps, and `>>` shifts zeros in."""

    builder: Builder
    ref: str
    bits: int

    @staticmethod
    def of(x: Value, bits: int) -> Wide:
        return Wide(x.builder, x.ref, x.dtype.bits).resize(bits, signed=x.dtype.is_signed)

    @staticmethod
    def load(name: str, table: bytes, offset: Value, bits: int) -> Wide:
        """The little-endian integer at a byte offset into a table, which the module gets."""
        builder = offset.builder
        if name not in builder.module:
            escaped = "\\" + table.hex("\\")
            definition = f'@{name} = private constant [{len(table)} x i8] c"{escaped}"'
            builder.module.define(name, definition)
        address = builder.assign(f"getelementptr i8, ptr @{name}, {offset}")
        return Wide(builder, builder.assign(f"load i{bits}, ptr {address}, align 1"), bits)

    def resize(self, bits: int, *, signed: bool = False) -> Wide:
        opcode = "trunc" if bits < self.bits else "sext" if signed else "zext"
        ref = self.builder.assign(f"{opcode} i{self.bits} {self.ref} to i{bits}")
        return Wide(self.builder, ref, bits)

    def low_bits(self, dtype: DType) -> Value:
        return Value(self.builder, self.resize(dtype.bits).ref, dtype, 1)

    def to_float64(self, exponent: int) -> Value:
        """This signed integer times 2^exponent, within one ULP."""
        total = self.builder.constant(0, DType.FLOAT64)
        for shift in reversed(range(0, self.bits, _PIECE_BITS)):
            piece = self._binary("ashr", shift).low_bits(DType.INT64)
            if shift + _PIECE_BITS < self.bits:
                piece &= 2**_PIECE_BITS - 1
            scale = 2.0 ** (shift + exponent)
            total = mul_add(convert("sitofp", piece, DType.FLOAT64), scale, total)
        return total

    def like(self, other: Wide | int) -> Wide:
        return other if isinstance(other, Wide) else Wide(self.builder, str(other), self.bits)

    def _binary(self, opcode: str, other: Wide | int) -> Wide:
        ref = self.builder.assign(f"{opcode} i{self.bits} {self.ref}, {self.like(other).ref}")
        return Wide(self.builder, ref, self.bits)

    def __add__(self, other: Wide | int) -> Wide:
        return self._binary("add", other)

    def __sub__(self, other: Wide | int) -> Wide:
        return self._binary("sub", other)

    def __mul__(self, other: Wide | int) -> Wide:
        return self._binary("mul", other)

    def __lshift__(self, other: Wide | int) -> Wide:
        return self._binary("shl", other)

    def __rshift__(self, other: Wide | int) -> Wide:
        return self._binary("lshr", other)
