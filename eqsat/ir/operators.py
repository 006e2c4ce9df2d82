"""The operators of the IR: how many operands each takes, and of which dtypes."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from eqsat import ir
from eqsat.ir.expr import Expr, Shape
from eqsat.ir.types import FLOAT_DTYPES, INTEGER_DTYPES, DType

_FLOATS = frozenset(FLOAT_DTYPES)
_WHOLE = frozenset((DType.INDEX, *INTEGER_DTYPES))
_NUMBERS = _FLOATS | _WHOLE
_BOOL = frozenset([DType.BOOL])
_INDEX = frozenset([DType.INDEX])
_ANY = frozenset(DType)


class Signature(NamedTuple):
    """An elementwise operator's operand count, and the dtypes that its operands may share."""

    arity: int
    dtypes: frozenset[DType]


def _each(names: str, arity: int, dtypes: frozenset[DType]) -> dict[str, Signature]:
    return dict.fromkeys(names.split(), Signature(arity, dtypes))


COMPARISONS = frozenset(["lt", "le", "gt", "ge", "eq", "ne"])
# What holds where a comparison does not, unless an operand is NaN.
NEGATED_COMPARISONS = {"lt": "ge", "le": "gt", "gt": "le", "ge": "lt", "eq": "ne", "ne": "eq"}
# On scalars, these evaluate a later operand only if the first calls for it.
LAZY = frozenset(["where", "and", "or"])
FLOAT_TESTS = frozenset(["isnan", "isinf", "isfinite", "signbit"])
ROUNDINGS = frozenset(["floor", "ceil", "round", "trunc"])
# `float` is a cast to a weak float64. `narrow` is how an index joins a fixed-width integer: like a
# Python int in NumPy it must fit, whereas `cast` wraps.
CONVERSIONS = frozenset(["cast", "bitcast", "float", "narrow"])

ELEMENTWISE: dict[str, Signature] = {
    **_each("add sub mul floordiv mod trunc_mod pow min max fmin fmax", 2, _NUMBERS),
    **_each("neg abs sign", 1, _NUMBERS),
    **_each("truediv", 2, _FLOATS | _INDEX),
    **_each("trunc_div bit_and bit_or bit_xor lshift rshift gcd lcm", 2, _WHOLE),
    **_each("invert", 1, _WHOLE),
    **_each("lt le gt ge", 2, _NUMBERS),
    **_each("eq ne", 2, _ANY),
    **_each("and or", 2, _BOOL),
    **_each("not", 1, _BOOL),
    **_each("where", 3, _ANY),
    **_each("cast bitcast float", 1, _ANY),
    **_each("narrow", 1, _INDEX),
    **_each("wrap_index", 2, _INDEX),
    **_each("sqrt rsqrt cbrt exp exp2 expm1 log log2 log10 log1p", 1, _FLOATS),
    **_each("sin cos tan arcsin arccos arctan sinh cosh tanh arcsinh arccosh arctanh", 1, _FLOATS),
    **_each("sigmoid erf erfc lgamma floor ceil round trunc frac", 1, _FLOATS),
    **_each("isnan isinf isfinite signbit", 1, _FLOATS),
    **_each("arctan2 hypot logaddexp logaddexp2 copysign nextafter ldexp", 2, _FLOATS),
    **_each("fma", 3, _FLOATS),
}

# The attributes of each operator that is not elementwise, in order.
TENSOR_OPERATORS: dict[str, tuple[str, ...]] = {
    "reduce": ("combiner", "axes"),
    "argmin": ("axis",),
    "argmax": ("axis",),
    "scan": ("combiner", "axis"),
    "matmul": (),
    "reshape": ("shape",),
    "transpose": ("axes",),
    "broadcast_to": ("shape",),
    "slice": ("starts", "steps", "shape"),
    "update_slice": ("starts", "steps"),
    "concatenate": ("axis",),
    "diagonal": (),
    "ramp": ("lanes",),
    "load": (),
    "external": ("function", "result"),
}

COMBINERS = ("add", "mul", "min", "max", "and", "or")

OPERATORS = ("var", "const", "call", *ELEMENTWISE, *TENSOR_OPERATORS)


def promoted_operands(op: str, args: Sequence[Expr]) -> Sequence[Expr]:
    """Return the operands of an elementwise operator that share one dtype."""
    return args[1:] if op == "where" else args[:1] if op == "ldexp" else args


def tests_for_nan(expr: Expr) -> bool:
    """Whether this node asks if a float is NaN or infinite, in one of the usual ways."""
    if expr.op not in COMPARISONS or not expr.args[0].dtype.is_float:
        return expr.op in ("isnan", "isinf", "isfinite")
    left, right = expr.args
    return left is right or any(arg.op == "const" and math.isinf(arg.value) for arg in expr.args)


def can_fail(expr: Expr) -> bool:
    """Whether this node, its operands aside, may lack a value. 64-bit overflow does not count."""
    op, args = expr.op, expr.args
    if op in ("wrap_index", "narrow", "load", "external", "call"):
        return True
    if op == "cast":
        return expr.dtype is DType.INDEX and args[0].dtype.is_float
    if op == "pow" and expr.dtype.is_signed:
        return args[1].op != "const" or args[1].value < 0
    if len(args) != 2 or args[0].dtype is not DType.INDEX:
        return False
    if op in ("floordiv", "mod", "trunc_div", "trunc_mod", "truediv"):
        return args[1].op != "const" or args[1].value == 0
    return op in ("lshift", "rshift") and (args[1].op != "const" or args[1].value < 0)


@dataclass(frozen=True)
class FunctionDef:
    """An elementwise function that a rule file declares: the attribute of a `call` node.

    `body` is its definition as text, or None if it is uninterpreted; `known` holds the declared
    functions that the body may call. Operands share a dtype.
    """

    name: str
    params: tuple[str, ...]
    cost: int = 1
    body: str | None = None
    known: tuple["FunctionDef", ...] = field(default=(), repr=False)

    def __call__(self, *operands: Any) -> Expr:
        return ir.promotion.call(self, *operands)

    def expand(self, args: Sequence[Expr]) -> Expr | None:
        """Return the definition on these operands, or None if there is none."""
        if self.body is None:
            return None
        scope = dict(zip(self.params, args, strict=True))
        known = {function.name: function for function in self.known}
        return ir.text.reader.read_text(self.body, scope.__getitem__, known, self.name)


@dataclass(frozen=True)
class External:
    """A pure Python function of arrays, called as it is: the attribute of an `external` node.

    It returns one array, or a tuple of them, with the dtypes and shapes in `results`.
    """

    name: str
    function: Callable[..., Any] = field(repr=False)
    results: tuple[tuple[DType, Shape], ...]
