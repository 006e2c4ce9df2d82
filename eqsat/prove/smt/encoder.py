"""Translates a scalar term to z3, handing each node to the theory of its operands.

Where an operator fails, its value here is arbitrary: a claim states definedness separately.
"""

from collections.abc import Sequence
from typing import Any

import z3

from eqsat.ir import DType, Expr, fold, postorder
from eqsat.ir.interpreter.expressions import as_value
from eqsat.ir.operators import CONVERSIONS
from eqsat.prove.smt.bitvectors import BitVectors, widened
from eqsat.prove.smt.floats import Floats
from eqsat.prove.smt.integers import Integers
from eqsat.prove.smt.reals import Reals
from eqsat.prove.smt.unknowns import Unknowns

_LOGIC = {
    "and": z3.And,
    "or": z3.Or,
    "not": z3.Not,
    "eq": lambda a, b: a == b,
    "ne": z3.Xor,
}


class Encoder:
    """With `bits`, integers are bit vectors; with `real`, floats are real numbers."""

    def __init__(self, *, bits: bool, real: bool, signs_only: bool = False) -> None:
        self.unknowns = Unknowns()
        self.integers = (BitVectors if bits else Integers)(self.unknowns)
        self.floats = Reals(self.unknowns) if real else Floats(self.unknowns, signs_only)
        self._terms: dict[Expr, z3.ExprRef] = {}

    def encode(self, term: Expr) -> z3.ExprRef:
        for node in postorder([term], stop=self._terms.__contains__):
            if node not in self._terms:
                self._terms[node] = self._node(node, [self._terms[arg] for arg in node.args])
        return self._terms[term]

    def identities(self) -> list[z3.BoolRef]:
        """What is known of the opaque functions. Ask once every term has been encoded."""
        theories = [t for t in (self.integers, self.floats) if isinstance(t, Integers | Reals)]
        return [fact for theory in theories for fact in theory.identities()]

    def read(self, numeral: z3.ExprRef, dtype: DType) -> Any:
        """A value from a model, in the interpreter's form."""
        if dtype is DType.BOOL:
            return z3.is_true(numeral)
        return as_value(self._theory(dtype).read(numeral, dtype), dtype)

    def _theory(self, dtype: DType) -> BitVectors | Integers | Floats | Reals:
        return self.floats if dtype.is_float else self.integers

    def _constant(self, value: Any, dtype: DType) -> z3.ExprRef:
        if dtype is DType.BOOL:
            return z3.BoolVal(value, self.unknowns.context)
        return self._theory(dtype).constant(value, dtype)

    def _node(self, node: Expr, args: Sequence[z3.ExprRef]) -> z3.ExprRef:
        if node.op == "const":
            return self._constant(node.value, node.dtype)
        if node.op == "var":
            if node.dtype is DType.BOOL:
                return z3.FreshBool(ctx=self.unknowns.context)
            return self._theory(node.dtype).variable(node)
        if isinstance(self.floats, Floats) and (folded := fold(node)) is not None:
            return self._constant(folded.value, node.dtype)
        result = self._operator(node, args)
        if result is not None:
            return result
        source = node.args[0].dtype
        is_real_function = (
            isinstance(self.floats, Reals) and source is node.dtype and source.is_float
        )
        name = node.op if is_real_function else f"{node.op} from {source} to {node.dtype}"
        return self._theory(node.dtype).opaque(name, args, node.dtype)

    def _operator(self, node: Expr, args: Sequence[z3.ExprRef]) -> z3.ExprRef | None:
        source = node.args[0].dtype
        if node.op == "where":
            test, *branches = args
            if z3.is_bv(branches[0]):
                width = max(branch.size() for branch in branches)
                branches = [widened(branch, width) for branch in branches]
            return z3.If(test, *branches)
        if node.op == "bitcast" and (source.is_float or node.dtype.is_float):
            return self._bitcast(args[0], source, node.dtype)
        if node.op == "narrow" and isinstance(self.integers, Integers):
            return args[0]  # Where it has a value, that is its operand.
        if node.op in CONVERSIONS:
            return self._convert(args[0], source, node.dtype)
        if source is DType.BOOL:
            return _LOGIC[node.op](*args)
        if node.op == "truediv" and source is DType.INDEX and isinstance(self.floats, Reals):
            return z3.ToReal(args[0]) / z3.ToReal(args[1])
        return self._theory(source).apply(node, args)

    def _bitcast(self, term: z3.ExprRef, source: DType, target: DType) -> z3.ExprRef | None:
        if isinstance(self.floats, Reals) or isinstance(self.integers, Integers):
            return None
        bits = self.floats.to_bits(term) if source.is_float else term
        return self.floats.from_bits(bits, target) if target.is_float else bits

    def _convert(self, term: z3.ExprRef, source: DType, target: DType) -> z3.ExprRef | None:
        if source is target:
            return term
        if source is DType.BOOL:
            return z3.If(term, self._constant(1, target), self._constant(0, target))
        if target is DType.BOOL:
            return z3.Not(z3.fpIsZero(term, term.ctx)) if z3.is_fp(term) else term != 0
        if source.is_float == target.is_float:
            return self._theory(source).convert(term, source, target)
        if target.is_float:
            return self.floats.from_integer(term, source, target)
        if target is DType.INDEX and isinstance(self.integers, BitVectors):
            return None
        return self.floats.to_integer(term, self._constant(0, target).sort(), target.is_signed)
