"""Writes LLVM IR as text, which is many times faster than building it with `llvmlite.ir`."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from functools import cache

import numpy as np

from eqsat.ir import DType
from eqsat.llvm.target import Target


class ModuleText:
    """The declarations, globals and functions of one module."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self._items: dict[str, str] = {}

    def define(self, name: str, text: str) -> None:
        """Add a top-level item, unless there already is one of that name."""
        self._items.setdefault(name, text)

    def __contains__(self, name: str) -> bool:
        return name in self._items

    def __str__(self) -> str:
        return "\n".join(self._items.values()) + "\n"


class Builder:
    """The body of one function. `block` is the label of the block being written."""

    def __init__(self, module: ModuleText) -> None:
        self.module = module
        self.target = module.target
        self.block = "entry"
        self._entry_lines: list[str] = []
        self._lines: list[str] = []
        self._names = 0

    def label(self, hint: str) -> str:
        """A fresh name for a block or a register, without the `%`."""
        self._names += 1
        return f"{hint}.{self._names}"

    def start(self, label: str) -> None:
        self._lines.append(f"{label}:")
        self.block = label

    def line(self, instruction: str) -> None:
        self._lines.append(f"  {instruction}")

    def entry_line(self, instruction: str) -> None:
        """Put an instruction at the top of the function."""
        self._entry_lines.append(f"  {instruction}")

    def assign(self, instruction: str) -> str:
        """Write an instruction, and return the register that holds its result."""
        self._names += 1
        register = f"%v{self._names}"
        self._lines.append(f"  {register} = {instruction}")
        return register

    def call(self, result_type: str, name: str, arguments: Sequence[str]) -> str:
        """Call a function, declaring it if need be. An argument is a type, then a value."""
        if name not in self.module:
            types = ", ".join(_leading_type(argument) for argument in arguments)
            self.module.define(name, f"declare {result_type} @{name}({types})")
        instruction = f"call {result_type} @{name}({', '.join(arguments)})"
        if result_type != "void":
            return self.assign(instruction)
        self.line(instruction)
        return ""

    def constant(self, number: float, dtype: DType, lanes: int = 1) -> Value:
        """`number` in every lane. Integers wrap and floats round to fit the dtype."""
        literal = _literal(number, dtype)
        ref = literal if lanes == 1 else f"splat ({llvm_type(dtype)} {literal})"
        return Value(self, ref, dtype, lanes, number)

    def text(self) -> str:
        return "\n".join(["entry:", *self._entry_lines, *self._lines])


class Value:
    """A scalar (one lane) or a vector in a register.

    The Python operators are the bare machine instructions, chosen by dtype: shifts must be in
    range, and `>>` is arithmetic on signed types. The other operand may be a Python number.
    """

    __slots__ = ("builder", "byte", "constant", "dtype", "lanes", "ref", "type")

    def __init__(
        self, builder: Builder, ref: str, dtype: DType, lanes: int, constant: float | None = None
    ) -> None:
        self.builder = builder
        self.ref = ref
        self.dtype = dtype
        self.lanes = lanes
        self.constant = constant
        self.type = llvm_type(dtype, lanes)
        # For a bool that was loaded, what memory held: widening that is quicker than a mask.
        self.byte: Value | None = None

    def __str__(self) -> str:
        return f"{self.type} {self.ref}"

    def __bool__(self) -> bool:
        raise TypeError("a Value is only known when the generated code runs")

    def splat(self, lanes: int) -> Value:
        """This scalar in each of `lanes` lanes."""
        if lanes == self.lanes:
            return self
        builder = self.builder
        if self.constant is not None:
            return builder.constant(self.constant, self.dtype, lanes)
        vector = llvm_type(self.dtype, lanes)
        first = builder.assign(f"insertelement {vector} poison, {self}, i32 0")
        ref = builder.assign(
            f"shufflevector {vector} {first}, {vector} poison, <{lanes} x i32> zeroinitializer"
        )
        return Value(builder, ref, self.dtype, lanes)

    def like(self, other: Operand) -> Value:
        """A number as a constant of this type. A Value is returned as it is."""
        if isinstance(other, Value):
            return other
        return self.builder.constant(other, self.dtype, self.lanes)

    def derive(self, instruction: str, dtype: DType | None = None) -> Value:
        """The result of an instruction, with as many lanes and by default the same dtype."""
        return Value(
            self.builder, self.builder.assign(instruction), dtype or self.dtype, self.lanes
        )

    def binary(self, opcode: str, other: Operand) -> Value:
        return self.derive(f"{opcode} {self.type} {self.ref}, {self.like(other).ref}")

    def compare(self, predicate: str, other: Operand) -> Value:
        """Compare by "lt", "le", "gt", "ge", "eq" or "ne". Only "ne" is true of NaN."""
        if self.dtype.is_float:
            opcode = "fcmp une" if predicate == "ne" else f"fcmp o{predicate}"
        elif predicate in ("eq", "ne"):
            opcode = f"icmp {predicate}"
        else:
            opcode = f"icmp {'s' if self.dtype.is_signed else 'u'}{predicate}"
        return self.derive(f"{opcode} {self}, {self.like(other).ref}", DType.BOOL)

    def _arithmetic(self, opcode: str, other: Operand) -> Value:
        return self.binary(f"f{opcode}" if self.dtype.is_float else opcode, other)

    def __add__(self, other: Operand) -> Value:
        return self._arithmetic("add", other)

    def __sub__(self, other: Operand) -> Value:
        return self._arithmetic("sub", other)

    def __rsub__(self, other: float) -> Value:
        return self.like(other) - self

    def __mul__(self, other: Operand) -> Value:
        return self._arithmetic("mul", other)

    __radd__ = __add__
    __rmul__ = __mul__

    def __truediv__(self, other: Operand) -> Value:
        return self.binary("fdiv", other)

    def __rtruediv__(self, other: float) -> Value:
        return self.like(other) / self

    def __neg__(self) -> Value:
        return self.derive(f"fneg {self}") if self.dtype.is_float else 0 - self

    def __and__(self, other: Operand) -> Value:
        return self.binary("and", other)

    def __or__(self, other: Operand) -> Value:
        return self.binary("or", other)

    def __xor__(self, other: Operand) -> Value:
        return self.binary("xor", other)

    def __invert__(self) -> Value:
        return self.binary("xor", -1)

    def __lshift__(self, other: Operand) -> Value:
        return self.binary("shl", other)

    def __rshift__(self, other: Operand) -> Value:
        return self.binary("ashr" if self.dtype.is_signed else "lshr", other)

    def __lt__(self, other: Operand) -> Value:
        return self.compare("lt", other)

    def __le__(self, other: Operand) -> Value:
        return self.compare("le", other)

    def __gt__(self, other: Operand) -> Value:
        return self.compare("gt", other)

    def __ge__(self, other: Operand) -> Value:
        return self.compare("ge", other)

    def eq(self, other: Operand) -> Value:
        return self.compare("eq", other)

    def ne(self, other: Operand) -> Value:
        return self.compare("ne", other)


Operand = Value | float

_SCALAR_TYPES = {"bool": "i1", "float32": "float", "float64": "double"}


@cache
def llvm_type(dtype: DType, lanes: int = 1) -> str:
    """The type in a register. Both 16-bit floats are held as their bits."""
    scalar = _SCALAR_TYPES.get(dtype) or f"i{dtype.bits}"
    return scalar if lanes == 1 else f"<{lanes} x {scalar}>"


def rounded(number: float, dtype: DType) -> float:
    """The value that `number` has as a constant of a float dtype."""
    if dtype == DType.FLOAT64:
        return float(number)
    with np.errstate(all="ignore"):
        return float(dtype.numpy.type(float(number)))


def _literal(number: float, dtype: DType) -> str:
    if dtype == DType.BOOL:
        return "true" if number else "false"
    if not dtype.is_float:
        half = 1 << (dtype.bits - 1)
        return str((int(number) + half) % (2 * half) - half)
    if dtype.bits == 16:
        return str(np.array(rounded(number, dtype), dtype.numpy).view(np.int16))
    # LLVM spells a float as the bits of the double with the same value.
    return "0x" + struct.pack(">d", rounded(number, dtype)).hex()


def _leading_type(argument: str) -> str:
    if argument.startswith("<"):
        return argument[: argument.index(">") + 1]
    return argument.partition(" ")[0]
