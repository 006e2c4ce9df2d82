"""The operators that mean the same on z3's integers, reals and signed bit vectors."""

import operator
from collections.abc import Callable
from functools import reduce

import z3

from eqsat.ir import Expr

Table = dict[str, Callable[..., z3.ExprRef]]

_LARGEST_EXPONENT = 16

ARITHMETIC: Table = {
    **{
        op: getattr(operator, op)
        for op in ["add", "sub", "mul", "neg", "lt", "le", "gt", "ge", "eq", "ne"]
    },
    **dict.fromkeys(["min", "fmin"], lambda a, b: z3.If(a < b, a, b)),
    **dict.fromkeys(["max", "fmax"], lambda a, b: z3.If(a > b, a, b)),
    "abs": lambda a: z3.If(a < 0, -a, a),
    "sign": lambda a: z3.If(a > 0, like(a, 1), z3.If(a < 0, like(a, -1), a)),
    "wrap_index": lambda index, size: z3.If(index < 0, index + size, index),
}


def like(term: z3.ExprRef, value: int) -> z3.ExprRef:
    """A number of the same sort as `term`."""
    return term.sort().cast(value)


def small_exponent(node: Expr, times: int = 1) -> int | None:
    """A multiple of a power's literal exponent, if it is whole and can be multiplied out."""
    exponent = node.args[1]
    if exponent.op != "const" or not abs(exponent.value) <= _LARGEST_EXPONENT:
        return None
    scaled = exponent.value * times
    return int(scaled) if scaled == int(scaled) else None


def power(base: z3.ExprRef, exponent: int) -> z3.ExprRef:
    return reduce(operator.mul, [base] * exponent, like(base, 1))
