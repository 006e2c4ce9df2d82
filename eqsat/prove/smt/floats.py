"""Float types as IEEE 754 defines them. Functions that it does not define exactly stay opaque."""

import math
from collections.abc import Sequence

import numpy as np
import z3

from eqsat.ir import DType, Expr
from eqsat.prove.smt.unknowns import Unknowns
from eqsat.prove.values import EXTREMES, float_info

_ROUNDED = {
    "add": z3.fpAdd, "sub": z3.fpSub, "mul": z3.fpMul, "truediv": z3.fpDiv,
    "sqrt": z3.fpSqrt, "fma": z3.fpFMA,
}  # fmt: skip
_EXACT = {
    "neg": z3.fpNeg, "abs": z3.fpAbs, "isnan": z3.fpIsNaN, "isinf": z3.fpIsInf,
    "lt": z3.fpLT, "le": z3.fpLEQ, "gt": z3.fpGT, "ge": z3.fpGEQ, "eq": z3.fpEQ, "ne": z3.fpNEQ,
}  # fmt: skip
_TO_INTEGRAL = {"floor": z3.RTN, "ceil": z3.RTP, "round": z3.RNE, "trunc": z3.RTZ}


class Floats:
    """With `signs_only`, a product or quotient has the right sign and an opaque size.

    That spares z3 building a 64-bit divider to learn that `-x / y` is `-(x / y)`.
    """

    def __init__(self, unknowns: Unknowns, signs_only: bool = False) -> None:
        self._signs_only = signs_only
        self._unknowns, self._context = unknowns, unknowns.context
        self._nearest = z3.RNE(self._context)

    def _sort(self, dtype: DType) -> z3.FPSortRef:
        info = float_info(dtype)
        return z3.FPSort(int(info.nexp), int(info.nmant) + 1, self._context)

    def variable(self, variable: Expr) -> z3.FPRef:
        return z3.FreshConst(self._sort(variable.dtype))

    def constant(self, value: float, dtype: DType) -> z3.FPRef:
        bits = int(np.array(value, dtype.numpy).view(f"uint{dtype.bits}"))
        return z3.simplify(self.from_bits(z3.BitVecVal(bits, dtype.bits, self._context), dtype))

    def read(self, numeral: z3.FPNumRef, dtype: DType) -> float:
        if numeral.isNaN():
            return math.nan
        bits = z3.simplify(z3.fpToIEEEBV(numeral, self._context)).as_long()
        return float(np.array(bits, f"uint{dtype.bits}").view(dtype.numpy))

    def opaque(self, name: str, args: Sequence[z3.ExprRef], dtype: DType) -> z3.FPRef:
        return self._unknowns.opaque(name, args, self._sort(dtype))

    def convert(self, term: z3.FPRef, source: DType, target: DType) -> z3.FPRef:
        if target is DType.BFLOAT16 and source is DType.FLOAT64:  # ml_dtypes rounds twice
            term = self.convert(term, source, DType.FLOAT32)
        return z3.fpFPToFP(self._nearest, term, self._sort(target), self._context)

    def from_integer(self, term: z3.ExprRef, source: DType, target: DType) -> z3.FPRef | None:
        if not z3.is_bv(term):
            return None
        first = DType.FLOAT32 if target is DType.BFLOAT16 else target
        first = DType.FLOAT64 if source is DType.INDEX else first
        convert = z3.fpSignedToFP if source.is_signed else z3.fpUnsignedToFP
        rounded = convert(self._nearest, term, self._sort(first), self._context)
        return rounded if first is target else self.convert(rounded, first, target)

    def to_integer(self, term: z3.FPRef, sort: z3.SortRef, signed: bool) -> z3.ExprRef | None:
        if not z3.is_bv_sort(sort):
            return None
        convert = z3.fpToSBV if signed else z3.fpToUBV
        return convert(z3.RTZ(self._context), term, sort, self._context)

    def from_bits(self, bits: z3.BitVecRef, dtype: DType) -> z3.FPRef:
        return z3.fpBVToFP(bits, self._sort(dtype), self._context)

    def to_bits(self, term: z3.FPRef) -> z3.BitVecRef:
        bits = z3.fpToIEEEBV(term, self._context)
        return z3.If(self._is_nan(term), self._unknowns.unspecified(bits.sort()), bits)

    def apply(self, node: Expr, args: Sequence[z3.FPRef]) -> z3.ExprRef | None:
        op, first, context = node.op, args[0], self._context
        if op in ("add", "mul", "fma"):  # z3 is slow to see that these commute
            args = [*sorted(args[:2], key=lambda term: term.get_id()), *args[2:]]
        if self._signs_only and op in ("mul", "truediv"):
            return self._signed_opaque(node, *args)
        if op in _ROUNDED:
            return _ROUNDED[op](self._nearest, *args, context)
        if op in _EXACT:
            return _EXACT[op](*args, context)
        if op in _TO_INTEGRAL:
            return z3.fpRoundToIntegral(_TO_INTEGRAL[op](context), first, context)
        if op in EXTREMES:
            return self._extreme(op, *args)
        return self._by_cases(node, args)

    def _by_cases(self, node: Expr, args: Sequence[z3.FPRef]) -> z3.ExprRef | None:
        """The operators that z3 lacks."""
        op, first, context = node.op, args[0], self._context
        if op == "pow" and node.args[1].op == "const" and node.args[1].value == 0:
            return self.constant(1.0, node.dtype)  # IEEE 754 says so even of NaN
        if op == "isfinite":
            return z3.Not(z3.Or(self._is_nan(first), z3.fpIsInf(first, context)))
        if op == "signbit":
            return self._signbit(first)
        if op == "copysign":
            return self._with_sign(first, self._signbit(args[1]))
        if op == "sign":
            zero, one = (self.constant(value, node.dtype) for value in (0.0, 1.0))
            zero = first if node.dtype is DType.BFLOAT16 else zero  # ml_dtypes keeps -0.0
            unit = self._with_sign(one, z3.fpIsNegative(first, context))
            return z3.If(self._is_nan(first), first, z3.If(z3.fpIsZero(first, context), zero, unit))
        return None

    def _signed_opaque(self, node: Expr, a: z3.FPRef, b: z3.FPRef) -> z3.FPRef:
        sizes = [z3.fpAbs(operand, self._context) for operand in (a, b)]
        size = self.opaque(node.op, sizes, node.dtype)
        has_nan = z3.Or(self._is_nan(a), self._is_nan(b))
        self._unknowns.facts.append(z3.Implies(has_nan, self._is_nan(size)))
        if node.op == "mul":
            self._unknowns.facts.append(size == self.opaque(node.op, sizes[::-1], node.dtype))
        return self._with_sign(size, z3.Xor(*(z3.fpIsNegative(x, self._context) for x in (a, b))))

    def _is_nan(self, term: z3.FPRef) -> z3.BoolRef:
        return z3.fpIsNaN(term, self._context)

    def _either(self) -> z3.BoolRef:
        return self._unknowns.unspecified(z3.BoolSort(self._context))

    def _signbit(self, term: z3.FPRef) -> z3.BoolRef:
        return z3.If(self._is_nan(term), self._either(), z3.fpIsNegative(term, self._context))

    def _with_sign(self, term: z3.FPRef, negative: z3.BoolRef) -> z3.FPRef:
        size = z3.fpAbs(term, self._context)
        return z3.If(negative, z3.fpNeg(size, self._context), size)

    def _extreme(self, op: str, a: z3.FPRef, b: z3.FPRef) -> z3.FPRef:
        beats = z3.fpLT if op.endswith("min") else z3.fpGT
        tie = z3.And(z3.fpEQ(a, b, self._context), self._either())
        wins_by_nan = self._is_nan(b if op.startswith("f") else a)
        return z3.If(z3.Or(wins_by_nan, beats(a, b, self._context), tie), a, b)
