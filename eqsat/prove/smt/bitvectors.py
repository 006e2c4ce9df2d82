"""Integer types as bit vectors. A bounded index is a signed vector that widens as it needs to."""

import operator
from collections.abc import Callable, Sequence

import z3

from eqsat.ir import DType, Expr
from eqsat.prove.smt.arithmetic import ARITHMETIC, Table, like, power, small_exponent
from eqsat.prove.smt.unknowns import NotEncodable, Unknowns

_WIDEST = 512


def _or_zero(divide: Callable[..., z3.BitVecRef]) -> Callable[..., z3.BitVecRef]:
    return lambda a, b: z3.If(b == 0, b, divide(a, b))


def _floor_divide(a: z3.BitVecRef, b: z3.BitVecRef) -> z3.BitVecRef:
    rounded_up = z3.And(z3.SRem(a, b) != 0, (a < 0) != (b < 0))
    return z3.If(rounded_up, a / b - 1, a / b)


# Over-long and negative shift counts mean in z3 what they mean in NumPy.
_SIGNED: Table = {
    **ARITHMETIC,
    "bit_and": operator.and_,
    "bit_or": operator.or_,
    "bit_xor": operator.xor,
    "invert": operator.invert,
    "lshift": operator.lshift,
    "rshift": operator.rshift,
    "floordiv": _or_zero(_floor_divide),
    "mod": _or_zero(operator.mod),
    "trunc_div": _or_zero(operator.truediv),
    "trunc_mod": _or_zero(z3.SRem),
}
_UNSIGNED: Table = {
    **_SIGNED,
    **dict.fromkeys(["floordiv", "trunc_div"], _or_zero(z3.UDiv)),
    **dict.fromkeys(["mod", "trunc_mod"], _or_zero(z3.URem)),
    **dict.fromkeys(["min", "fmin"], lambda a, b: z3.If(z3.ULT(a, b), a, b)),
    **dict.fromkeys(["max", "fmax"], lambda a, b: z3.If(z3.UGT(a, b), a, b)),
    "lt": z3.ULT,
    "le": z3.ULE,
    "gt": z3.UGT,
    "ge": z3.UGE,
    "rshift": z3.LShR,
    "abs": lambda a: a,
    "sign": lambda a: z3.If(a == 0, a, like(a, 1)),
}


class BitVectors:
    def __init__(self, unknowns: Unknowns) -> None:
        self._unknowns = unknowns

    def variable(self, variable: Expr) -> z3.BitVecRef:
        (low, high), dtype = variable.bounds, variable.dtype
        if dtype is not DType.INDEX:
            width = dtype.bits
        elif low is None or high is None:
            raise NotEncodable
        else:
            width = _checked(max(low.bit_length(), high.bit_length()) + 1)
        term = z3.FreshConst(z3.BitVecSort(width, self._unknowns.context))
        table = _SIGNED if dtype.is_signed else _UNSIGNED
        for test, end in (("ge", low), ("le", high)):
            if end is not None:
                self._unknowns.facts.append(table[test](term, like(term, end)))
        return term

    def constant(self, value: int, dtype: DType) -> z3.BitVecRef:
        width = _checked(max(2, value.bit_length() + 1)) if dtype is DType.INDEX else dtype.bits
        return z3.BitVecVal(value, width, self._unknowns.context)

    def read(self, numeral: z3.BitVecNumRef, dtype: DType) -> int:
        return int(numeral.as_signed_long() if dtype.is_signed else numeral.as_long())

    def convert(self, term: z3.BitVecRef, source: DType, target: DType) -> z3.BitVecRef:
        signed = term if source.is_signed else z3.ZeroExt(1, term)
        if target is DType.INDEX:
            return signed
        return z3.Extract(target.bits - 1, 0, widened(signed, target.bits))

    def opaque(self, name: str, args: Sequence[z3.ExprRef], dtype: DType) -> z3.BitVecRef:
        if dtype is DType.INDEX:
            raise NotEncodable
        return self._unknowns.opaque(name, args, z3.BitVecSort(dtype.bits, self._unknowns.context))

    def apply(self, node: Expr, args: Sequence[z3.BitVecRef]) -> z3.ExprRef | None:
        dtype = node.args[0].dtype
        if dtype is DType.INDEX:
            width = _checked(_room_for(node, [arg.size() for arg in args]))
            args = [widened(arg, width) for arg in args]
        if node.op == "pow":
            exponent = small_exponent(node)
            return None if exponent is None else power(args[0], exponent)
        table = _SIGNED if dtype.is_signed else _UNSIGNED
        return table[node.op](*args) if node.op in table else None


def widened(term: z3.BitVecRef, width: int) -> z3.BitVecRef:
    return z3.SignExt(width - term.size(), term) if width > term.size() else term


def _checked(width: int) -> int:
    if width > _WIDEST:
        raise NotEncodable
    return width


def _room_for(node: Expr, widths: list[int]) -> int:
    """A width at which an operator on indices cannot overflow."""
    if node.op == "mul":
        return sum(widths)
    if node.op == "pow":
        return max(widths) * max(small_exponent(node) or 1, 1)
    if node.op == "lshift":
        count = node.args[1]
        most = count.value if count.op == "const" else 1 << widths[1] - 1
        return int(max(widths) + max(most, 0))
    grows = node.op in ("add", "sub", "neg", "abs", "floordiv", "trunc_div", "wrap_index")
    return max(widths) + grows
