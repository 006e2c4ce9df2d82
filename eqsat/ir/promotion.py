"""`apply`, which builds an operator on mixed operands by spelling out NumPy 2's promotion.

With `x` a float32 and `k` an int32, `x + k` becomes `float64(x) + float64(k)`. Python's own numbers
are weak, which means that they take the dtype beside them: `x + 1` stays a float32.
"""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from eqsat.errors import TypeCheckError
from eqsat.ir.build import check_arity, make
from eqsat.ir.constants import PYTHON_DTYPES, const
from eqsat.ir.expr import Expr
from eqsat.ir.operators import COMPARISONS, ELEMENTWISE, ROUNDINGS, SYMBOLS, FunctionDef
from eqsat.ir.types import DType, as_dtype, promote

# From 2.1 on, `clip` does without a bound, and drops a Python int that the dtype cannot reach.
CLIP_DROPS_BOUNDS = np.lib.NumpyVersion(np.__version__) >= "2.1.0"

# What these operators mean on NumPy's bools. Python's own bools are integers to all but & | ^ ~.
_BITWISE_ON_BOOL = {"bit_and": "and", "bit_or": "or", "bit_xor": "ne", "invert": "not"}
_ARITHMETIC_ON_BOOL = {
    "add": "or", "mul": "and", "min": "and", "max": "or", "fmin": "and", "fmax": "or",
}  # fmt: skip
_SWAPPED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "eq": "eq", "ne": "ne"}
_SAME_TYPED = {
    op: each.dtypes for op, each in ELEMENTWISE.items() if each.arity == 2 and op != "ldexp"
}


def as_expr(value: Any) -> Expr:
    """Return an expression as it is, and a Python or NumPy scalar as a constant."""
    if isinstance(value, Expr):
        return value
    node = const(value)
    return cast(node, node.dtype) if isinstance(value, np.generic | np.ndarray) else node


def as_condition(value: Any, role: str = "a condition") -> Expr:
    """Return a bool expression. A Python bool is refused: it is what `i == 0` gives."""
    if isinstance(value, bool):
        raise TypeCheckError(
            f"{role} is the Python bool {value}. `==` and `!=` compare the structure of "
            "expressions; to compare their values, use ops.eq and ops.ne"
        )
    condition = as_expr(value)
    if condition.dtype is not DType.BOOL:
        raise TypeCheckError(f"{role} must have type bool, not {condition.dtype}")
    return condition


def cast(operand: Any, dtype: Any) -> Expr:
    """Convert as NumPy's `astype` does: integers wrap, and floats round toward zero."""
    return make("cast", [as_expr(operand)], (as_dtype(dtype),))


def bitcast(operand: Any, dtype: Any) -> Expr:
    """Read the same bits as another type of the same width."""
    return make("bitcast", [as_expr(operand)], (as_dtype(dtype),))


def width(operand: Any) -> Expr:
    """Return the number of bits of a type, or of a term's."""
    dtype = operand if isinstance(operand, DType) else as_expr(operand).dtype
    if dtype in (DType.INDEX, DType.BOOL):
        raise TypeCheckError(f"the type {dtype} has no width")
    return const(dtype.bits)


def convert(operand: Any, dtype: DType) -> Expr:
    """Convert as promotion does: like `cast`, but an index must fit, and weak stays weak."""
    expr = as_expr(operand)
    if expr.dtype is dtype:
        return expr
    if expr.op == "const" and expr.weak and (dtype.is_float or not expr.dtype.is_float):
        return const(expr.value, dtype)
    if expr.dtype is DType.INDEX and dtype.is_integer:
        return make("narrow", [expr], (dtype,))
    if expr.weak and dtype is DType.FLOAT64:
        return make("float", [expr])
    return make("cast", [expr], (dtype,))


def strong(operand: Any) -> Expr:
    """Return what `numpy.asarray` makes of a value: an index becomes int64."""
    expr = as_expr(operand)
    if expr.dtype is DType.INDEX:
        return convert(expr, DType.INT64)
    return cast(expr, expr.dtype)


def result_dtype(operands: Sequence[Expr]) -> DType:
    """Return the dtype that NumPy 2 gives to a mix of arrays and Python scalars."""
    kinds = [operand.dtype for operand in operands if operand.weak]
    weak = max(kinds, key=PYTHON_DTYPES.index, default=DType.BOOL)
    others = [operand.dtype for operand in operands if not operand.weak]
    if not others:
        return weak
    dtype = reduce(promote, others)
    if weak is DType.FLOAT64 and not dtype.is_float:
        return DType.FLOAT64
    return DType.INT64 if weak is DType.INDEX and dtype is DType.BOOL else dtype


def unify(operands: Sequence[Any]) -> list[Expr]:
    """Convert operands to the dtype that they promote to."""
    exprs = [as_expr(operand) for operand in operands]
    dtype = result_dtype(exprs)
    return [convert(expr, dtype) for expr in exprs]


def call(function: FunctionDef, *operands: Any) -> Expr:
    check_arity(function.name, len(function.params), len(operands))
    return make("call", unify(operands), (function,))


def apply(op: str, *operands: Any) -> Expr:
    """Apply an elementwise operator, or matmul, to expressions and scalars of any dtypes."""
    if len(operands) == 2 and op in _SAME_TYPED:  # the commonest case needs no promotion
        left, right = operands
        if (
            isinstance(left, Expr)
            and isinstance(right, Expr)
            and left.dtype is right.dtype
            and left.dtype in _SAME_TYPED[op]
        ):
            return make(op, operands)
    if op == "matmul":
        return _matmul(*unify(operands))
    if op not in ELEMENTWISE:
        raise TypeCheckError(f"unknown operator {op!r}")
    check_arity(op, ELEMENTWISE[op].arity, len(operands))
    if op == "where":
        return _where(*operands)
    if op in ("and", "or", "not"):
        return make(op, [as_condition(operand, f"an operand of `{op}`") for operand in operands])
    args = [as_expr(operand) for operand in operands]
    if op == "ldexp":
        return _ldexp(*args)
    dtype = result_dtype(args)
    if dtype is DType.BOOL and op in _BITWISE_ON_BOOL:
        return apply(_BITWISE_ON_BOOL[op], *operands)
    if dtype is DType.BOOL and not all(arg.weak for arg in args):
        if op in _ARITHMETIC_ON_BOOL:
            return make(_ARITHMETIC_ON_BOOL[op], args)
        if op == "abs":
            return args[0]
    if op in ROUNDINGS and not dtype.is_float:
        return args[0]
    if op in COMPARISONS and (exact := _compare_mixed_integers(op, *args)) is not None:
        return exact
    dtype = _operand_dtype(op, args, dtype)
    return make(op, [convert(arg, dtype) for arg in args])


def _operand_dtype(op: str, args: list[Expr], dtype: DType) -> DType:
    """Return the dtype in which NumPy computes `op`, given the one that `args` promote to."""
    accepted = ELEMENTWISE[op].dtypes
    if dtype in accepted:
        return dtype
    all_weak = all(arg.weak for arg in args)
    if op == "truediv":
        return DType.INDEX if all_weak else DType.FLOAT64
    if DType.INT8 in accepted:
        if dtype is DType.BOOL and all_weak:
            return DType.INDEX
        if dtype is DType.BOOL and op not in ("sub", "neg", "sign"):
            return DType.INT8
    elif DType.FLOAT16 in accepted:
        if all_weak or (dtype is DType.INT64 and any(arg.weak for arg in args)):
            return DType.FLOAT64
        return reduce(promote, [arg.dtype for arg in args if not arg.weak], DType.FLOAT16)
    found = " and ".join(arg.dtype for arg in args)
    raise TypeCheckError(f"`{SYMBOLS.get(op, op)}` is not defined for operands of type {found}")


def _where(condition: Any, *branches: Any) -> Expr:
    test = as_condition(condition)
    values = unify(branches)
    if test.shape and not test.weak and values[0].dtype is DType.INDEX:
        values = [strong(value) for value in values]
    return make("where", [test, *values])


def _matmul(left: Expr, right: Expr) -> Expr:
    if left.dtype is DType.BOOL:
        return apply("ne", apply("matmul", cast(left, "int64"), cast(right, "int64")), 0)
    return make("matmul", [left, right])


def _ldexp(mantissa: Expr, exponent: Expr) -> Expr:
    if exponent.dtype.is_float:
        raise TypeCheckError(f"the exponent of ldexp must be an integer, not {exponent.dtype}")
    dtype = _operand_dtype("ldexp", [mantissa], mantissa.dtype)
    return make("ldexp", [convert(mantissa, dtype), convert(exponent, DType.INT64)])


def _compare_mixed_integers(op: str, left: Expr, right: Expr) -> Expr | None:
    """Compare exactly, as NumPy does, where no fixed-width type holds both sides."""
    for test, first, second in ((op, left, right), (_SWAPPED[op], right, left)):
        if first.dtype.is_integer and second.dtype is DType.INDEX:
            return _compare_with_index(test, first, second)
        if first.dtype is DType.UINT64 and second.dtype.is_signed:
            unsigned = make(test, [first, cast(second, DType.UINT64)])
            if test in ("gt", "ge", "ne"):
                return make("or", [second < 0, unsigned])
            return make("and", [second >= 0, unsigned])
    return None


def _compare_with_index(op: str, integer: Expr, index: Expr) -> Expr | None:
    low, high = integer.dtype.limits
    if index.op != "const":
        if integer.dtype is not DType.UINT64:
            return cast(make(op, [cast(integer, DType.INDEX), index]), DType.BOOL)
        # A compiled index cannot hold every uint64, so the comparison stays unsigned.
        inside = make(op, [integer, cast(index, DType.UINT64)])
        below, above = const(op in ("gt", "ge", "ne")), const(op in ("lt", "le", "ne"))
        return make("where", [index < 0, below, make("where", [index >> 64 > 0, above, inside])])
    if low <= index.value <= high:
        return None
    holds = op == "ne" or op in (("lt", "le") if index.value > high else ("gt", "ge"))
    return make("le" if holds else "gt", [integer, const(high, integer.dtype)])
