"""Operators on values that may differ from lane to lane.

An index stays in the form `base + shift + step * lane` for as long as it can, since that is what
tells a contiguous access from a gather. Other index vectors are held in 32 bits where their range
allows: most processors cannot multiply, divide or convert 64-bit lanes.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from eqsat.ir import DType
from eqsat.ir.operators import COMPARISONS, ELEMENTWISE
from eqsat.llvm.codegen.elementwise import Result, Value, emit, emit_out_of_line
from eqsat.llvm.codegen.elementwise.instructions import resize
from eqsat.llvm.codegen.ranges import ANY, NARROW, Range, result_range
from eqsat.llvm.codegen.vectors import lane_numbers
from eqsat.llvm.codegen.writer import Placed, Writer

RING_OPERATORS = frozenset(["add", "sub", "mul", "neg"])

# On operands and a result that fit in 32 bits, these mean the same for int32 as for index.
_NARROWABLE = RING_OPERATORS | {
    "floordiv", "mod", "trunc_div", "trunc_mod", "min", "max", "abs", "where", "cast", "float",
    "bit_and", "bit_or", "bit_xor", "rshift", *COMPARISONS,
}  # fmt: skip

# Each of these takes LLVM a millisecond or more, so past a number a function calls shared copies.
_LONG_OPERATORS = {op for op, operator in ELEMENTWISE.items() if operator.loop_price >= 20}
_LONG_OPERATORS -= {"hypot", "pow", "lgamma", "gcd", "lcm"}
_MAX_INLINE = 48


@dataclass(frozen=True, slots=True)
class Linear:
    """The index `base + shift + step * lane`. Without a step it is one scalar for all lanes."""

    base: Placed | None
    shift: int
    range: Range
    step: Linear | None = None
    lanes: int = 1

    @property
    def constant(self) -> int | None:
        return self.shift if self.base is None and self.step is None else None

    @property
    def stride(self) -> int | None:
        """The step, if it is known now."""
        return 0 if self.step is None else self.step.constant

    @property
    def multiple_of(self) -> int:
        """A divisor of the value in lane 0."""
        return math.gcd(self.base.multiple_of if self.base else 0, self.shift)

    @property
    def first(self) -> Linear:
        """The value in lane 0."""
        if self.base is None:
            return number(self.shift)
        return Linear(self.base, self.shift, self.range)


Term = Linear | Placed


def number(value: int) -> Linear:
    return Linear(None, value, Range(value, value))


def scalar_index(placed: Placed) -> Linear:
    return Linear(placed, 0, placed.range)


def term_of(placed: Placed) -> Term:
    """A value as a term: every scalar index is `Linear`."""
    is_scalar_index = placed.value.dtype is DType.INDEX and placed.value.lanes == 1
    return scalar_index(placed) if is_scalar_index else placed


def across(first: Linear, lanes: int, range: Range) -> Linear:
    """Consecutive indices, one a lane."""
    return Linear(first.base, first.shift, range, number(1) if lanes > 1 else None, lanes)


def lane_indices(lanes: int) -> Linear:
    return across(number(0), lanes, Range(0, lanes - 1))


def lanes_of(term: Term) -> int:
    return term.lanes if isinstance(term, Linear) else term.value.lanes


class Arithmetic:
    """Applies operators to terms. Failures are returned, for the caller to test or defer."""

    def __init__(self, writer: Writer, fastmath: bool) -> None:
        self.writer = writer
        self.fastmath = fastmath
        self._long_operators = 0

    def apply(
        self, op: str, operands: Sequence[Term], dtypes: Sequence[DType], dtype: DType
    ) -> tuple[Term, Result | None]:
        """The result, and what carries its failures if it can have any."""
        range, safe = self._range(op, operands, dtypes, dtype)
        if dtype is DType.INDEX and safe and range.low == range.high:
            return number(range.low), None
        linear = self._linear(op, operands, range) if dtype is DType.INDEX else None
        if linear is not None and safe:
            return linear, None
        if op == "truediv" and self._divides_by_scalar(operands, dtype):
            return self._times_reciprocal(operands[0], operands[1], dtype), None
        placed = self._emit(op, operands, dtypes, dtype, range, safe)
        if dtype is DType.INDEX:
            placed = placed._replace(multiple_of=_multiple_of(op, operands))
        if linear is not None and (linear.lanes > 1 or op == "wrap_index"):
            return linear, placed.fallible
        return term_of(placed), placed.fallible

    def wrapping(self, op: str, *operands: Term) -> Term:
        """Address arithmetic: only the final value has to fit, so nothing is checked."""
        range, safe = result_range(op, [operand.range for operand in operands])
        if safe and range.low == range.high:
            return number(range.low)
        range = range if safe else ANY
        dtypes = [DType.INDEX] * len(operands)
        return self._linear(op, operands, range) or self._emit(
            op, operands, dtypes, DType.INDEX, range, True
        )

    def scalar(self, op: str, *operands: Linear) -> Linear:
        """An unchecked operator on scalar indices."""
        if op in RING_OPERATORS:
            result = self.wrapping(op, *operands)
        else:
            result, _ = self.apply(op, operands, [DType.INDEX] * len(operands), DType.INDEX)
        assert isinstance(result, Linear)
        return result

    def value(self, term: Term, lanes: int | None = None) -> Value:
        """A term in a register of its own dtype, in this many lanes."""
        return self.place(term, lanes or lanes_of(term)).value

    def place(self, term: Term, lanes: int, index_dtype: DType = DType.INDEX) -> Placed:
        """A term in a register. An index takes the width of `index_dtype`."""
        if isinstance(term, Linear):
            placed = self._place_linear(term, index_dtype)
        elif term.range != ANY or term.value.dtype is DType.INDEX:  # Only an index has a range.
            placed = self._resize(term, index_dtype)
        else:
            placed = term
        return self._splat(placed, lanes)

    def _has_enough_inline(self) -> bool:
        self._long_operators += 1
        return self._long_operators > _MAX_INLINE

    def _divides_by_scalar(self, operands: Sequence[Term], dtype: DType) -> bool:
        """Whether one reciprocal may stand in for a division in every lane."""
        dividend, divisor = operands
        if not (self.fastmath and isinstance(divisor, Placed) and divisor.value.dtype is dtype):
            return False
        return dtype.bits >= 32 and lanes_of(divisor) == 1 < lanes_of(dividend)

    def _times_reciprocal(self, dividend: Term, divisor: Term, dtype: DType) -> Term:
        """The reciprocal of a subnormal number may overflow, so such a divisor is lifted first."""

        def apply(op: str, *operands: Term, result: DType = dtype) -> Term:
            dtypes = [DType.BOOL if op == "where" else dtype, *[dtype] * (len(operands) - 1)]
            return self.apply(op, operands, dtypes, result)[0]

        limits = np.finfo(dtype.numpy)
        one, least, lift = (
            Placed(self.writer.constant(float(each), dtype))
            for each in (1, limits.smallest_normal, 1 / limits.eps)
        )
        is_subnormal = apply("lt", apply("abs", divisor), least, result=DType.BOOL)
        scale = apply("where", is_subnormal, lift, one)
        reciprocal = apply("truediv", one, apply("mul", divisor, scale))
        return apply("mul", apply("mul", dividend, reciprocal), scale)

    def _range(
        self, op: str, operands: Sequence[Term], dtypes: Sequence[DType], dtype: DType
    ) -> tuple[Range, bool]:
        source = dtypes[-1]
        if dtype is not DType.INDEX:
            if op == "narrow":
                return ANY, operands[0].range.within(Range(*dtype.limits))
            return ANY, source is DType.INDEX and op != "truediv"
        if source is DType.INDEX:
            return result_range(op, [operand.range for operand in operands])
        if source.is_float:
            return ANY, False
        limits = Range(*source.limits)
        return ANY.clipped(*limits), limits.within(ANY)

    def _emit(
        self,
        op: str,
        operands: Sequence[Term],
        dtypes: Sequence[DType],
        dtype: DType,
        range: Range,
        safe: bool,
    ) -> Placed:
        lanes = max(map(lanes_of, operands))
        ranges = [t.range for t, d in zip(operands, dtypes, strict=True) if d is DType.INDEX]
        involved = [*ranges, range] if dtype is DType.INDEX else ranges
        narrow = (
            lanes > 1 and safe and op in _NARROWABLE and all(r.within(NARROW) for r in involved)
        )
        width = DType.INT32 if narrow else DType.INDEX
        placed = [self.place(operand, lanes, width) for operand in operands]
        values = [each.value for each in placed]
        result_dtype = width if dtype is DType.INDEX else dtype
        nonnegative = bool(ranges) and all(each.low >= 0 for each in ranges)

        def build() -> Result | Value:
            if op in _LONG_OPERATORS and dtype.is_float and self._has_enough_inline():
                return emit_out_of_line(op, values, dtype, fastmath=self.fastmath)
            return emit(
                op, values, result_dtype,
                fastmath=self.fastmath, checked=not safe, nonnegative=nonnegative,
            )  # fmt: skip

        key = (op, dtype, safe, range, *[(value.ref, value.dtype) for value in values], lanes)
        return self.writer.once(key, max(each.depth for each in placed), build, range)

    def _linear(self, op: str, operands: Sequence[Term], range: Range) -> Linear | None:
        """The result of an operator in linear form, if it has one. It may have wrapped."""
        a, b = operands[0], operands[-1]
        if not (isinstance(a, Linear) and isinstance(b, Linear)):
            return None
        match op:
            case "add" | "sub":
                return self._sum(op, a, b, range)
            case "neg":
                return self._sum("sub", number(0), a, range)
            case "mul" if a.step is None or b.step is None:
                swap = a.constant is not None or b.step is not None
                return self._scaled(*((b, a) if swap else (a, b)), range)
            case "mod" if a.step is None and b.constant and a.multiple_of % b.constant == 0:
                return number(0)
            case "wrap_index" if a.range.low >= 0:
                return replace(a, range=a.range.clipped(*range))
        return None

    def _sum(self, op: str, a: Linear, b: Linear, range: Range) -> Linear:
        if b.base is None:
            base = a.base
        elif a.base is None and op == "add":
            base = b.base
        else:
            base = self._instruction(op, a.base or self._constant(0), b.base)
        step = a.step
        if b.step is not None:
            step = self._sum(op, a.step or number(0), b.step, ANY)
        shift = DType.INT64.wrap(a.shift + b.shift if op == "add" else a.shift - b.shift)
        return _normal(base, shift, range, step, max(a.lanes, b.lanes))

    def _scaled(self, a: Linear, factor: Linear, range: Range) -> Linear:
        if factor.constant == 1:
            return a
        if factor.constant == 0 or a.constant == 0:
            return number(0)
        step = a.step and self._scaled(a.step, factor, ANY)
        by = self._place_linear(factor, DType.INDEX)
        if factor.constant is not None:
            base = a.base and self._instruction("mul", a.base, by)
            return _normal(base, DType.INT64.wrap(a.shift * factor.constant), range, step, a.lanes)
        if a.first.constant in (0, 1):
            return _normal(by if a.shift else None, 0, range, step, a.lanes)
        base = self._instruction("mul", self._place_linear(a.first, DType.INDEX), by)
        return _normal(base, 0, range, step, a.lanes)

    def _place_linear(self, term: Linear, dtype: DType) -> Placed:
        first = term.base or self._constant(term.shift)
        if term.base is not None and term.shift:
            first = self._instruction("add", first, self._constant(term.shift))
        first = self._resize(first, dtype)
        if term.step is not None:
            offsets = Placed(lane_numbers(self.writer, dtype, term.lanes, term.stride or 1))
            if term.stride is None:
                offsets = self._instruction(
                    "mul", offsets, self.place(term.step, term.lanes, dtype)
                )
            first = self._instruction("add", self._splat(first, term.lanes), offsets)
        return Placed(first.value, first.depth, term.range, None, term.multiple_of)

    def _constant(self, value: int) -> Placed:
        return Placed(self.writer.constant(value, DType.INDEX), multiple_of=value)

    def _instruction(self, opcode: str, a: Placed, b: Placed) -> Placed:
        key = (opcode, a.value.type, a.value.ref, b.value.ref)
        placed = self.writer.once(
            key, max(a.depth, b.depth), lambda: a.value.binary(opcode, b.value)
        )
        divisors = a.multiple_of, b.multiple_of
        multiple_of = abs(math.prod(divisors)) if opcode == "mul" else math.gcd(*divisors)
        return placed._replace(multiple_of=multiple_of if multiple_of < 1 << 32 else 1)

    def _resize(self, placed: Placed, dtype: DType) -> Placed:
        value = placed.value
        if value.dtype is dtype:
            return placed
        if value.constant is not None:
            return Placed(self.writer.constant(value.constant, dtype, value.lanes), 0, placed.range)
        key = ("resize", value.ref, dtype)
        return self.writer.once(key, placed.depth, lambda: resize(value, dtype), placed.range)

    def _splat(self, placed: Placed, lanes: int) -> Placed:
        value = placed.value
        if value.lanes == lanes:
            return placed
        if value.constant is not None:
            return Placed(value.splat(lanes), 0, placed.range)
        key = ("splat", value.ref, value.dtype, lanes)
        return self.writer.once(key, placed.depth, lambda: value.splat(lanes), placed.range)


def _multiple_of(op: str, operands: Sequence[Term]) -> int:
    """A divisor of a scalar index that was not kept in linear form."""
    divisors = [
        each.multiple_of if isinstance(each, Linear) and each.step is None else 1
        for each in operands
    ]
    return math.gcd(*divisors) if op in ("add", "sub", "min", "max", "mod") else 1


def _normal(
    base: Placed | None, shift: int, range: Range, step: Linear | None, lanes: int
) -> Linear:
    if step is not None and step.constant != 0:
        return Linear(base, shift, range, step, lanes)
    return number(shift) if base is None else Linear(base, shift, range)
