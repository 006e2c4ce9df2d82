"""The operators of the IR. One record holds the properties of each.

    "mul": Operator(2, _NUMBERS, 2, 1, Trait.COMMUTATIVE, "*")

says that `mul` takes two numbers of one dtype in either order, and is written `*`. The simplifier
prices it at two additions, and the loop scheduler at one. What an operator *does* is not here: the
interpreter, the prover and the back end each have a table of that.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import Flag, auto
from typing import TYPE_CHECKING, Any, NamedTuple

from eqsat.ir.expr import Expr, Shape
from eqsat.ir.types import FLOAT_DTYPES, INTEGER_DTYPES, DType

_FLOATS = frozenset(FLOAT_DTYPES)
_WHOLE = frozenset((DType.INDEX, *INTEGER_DTYPES))
_NUMBERS = _FLOATS | _WHOLE
_BOOL = frozenset([DType.BOOL])
_INDEX = frozenset([DType.INDEX])
_ANY = frozenset(DType)
LAPACK_DTYPES = frozenset([DType.FLOAT32, DType.FLOAT64])


class Trait(Flag):
    NONE = 0
    COMMUTATIVE = auto()  # in its first two operands
    LAZY = auto()  # on scalars, it evaluates a later operand only if the first calls for it
    COMPARISON = auto()
    FLOAT_TEST = auto()
    MATRIX_TEST = auto()  # one bool, for a matrix or for all those of a stack
    ROUNDING = auto()
    CONVERSION = auto()
    CHEAP_BY_LITERAL = auto()  # as a division by a literal, which compiles to a multiplication
    MOVES_NO_DATA = auto()


class Operator(NamedTuple):
    """Both prices are for one element, in additions."""

    arity: int  # 0 if it is not elementwise; shapes.py then checks the operands
    dtypes: frozenset[DType]  # those that the operands may share
    price: int  # for the simplifier; users can override it
    loop_price: int  # for the loop scheduler, which expects vector code
    traits: Trait = Trait.NONE
    symbol: str | None = None
    fails: Callable[[Expr], bool] | None = None  # whether a node may lack a value


def _always(node: Expr) -> bool:
    return True


def _by_zero(node: Expr) -> bool:
    divisor = node.args[1]
    return divisor.dtype is DType.INDEX and (divisor.op != "const" or divisor.value == 0)


def _negative_power(node: Expr) -> bool:
    return node.dtype.is_signed and (node.args[1].op != "const" or node.args[1].value < 0)


def _negative_shift(node: Expr) -> bool:
    return node.dtype is DType.INDEX and _negative_power(node)


def _not_finite(node: Expr) -> bool:
    return node.dtype is DType.INDEX and node.args[0].dtype.is_float


def _by_name(rows: dict[str, Operator]) -> dict[str, Operator]:
    return {name: operator for names, operator in rows.items() for name in names.split()}


ELEMENTWISE = _by_name({
    "add": Operator(2, _NUMBERS, 1, 1, Trait.COMMUTATIVE, "+"),
    "sub": Operator(2, _NUMBERS, 1, 1, symbol="-"),
    "mul": Operator(2, _NUMBERS, 2, 1, Trait.COMMUTATIVE, "*"),
    "truediv": Operator(2, _FLOATS | _INDEX, 8, 6, symbol="/", fails=_by_zero),
    "floordiv": Operator(2, _NUMBERS, 4, 12, Trait.CHEAP_BY_LITERAL, "//", _by_zero),
    "mod": Operator(2, _NUMBERS, 4, 12, Trait.CHEAP_BY_LITERAL, "%", _by_zero),
    "trunc_div": Operator(2, _WHOLE, 4, 12, Trait.CHEAP_BY_LITERAL, fails=_by_zero),
    "trunc_mod": Operator(2, _NUMBERS, 4, 12, Trait.CHEAP_BY_LITERAL, fails=_by_zero),
    "pow": Operator(2, _NUMBERS, 60, 60, symbol="**", fails=_negative_power),
    "min max fmin fmax": Operator(2, _NUMBERS, 1, 1, Trait.COMMUTATIVE),
    "neg": Operator(1, _NUMBERS, 1, 1, symbol="-"),
    "abs sign": Operator(1, _NUMBERS, 1, 1),
    "gcd lcm": Operator(2, _WHOLE, 60, 60, Trait.COMMUTATIVE),
    "wrap_index": Operator(2, _INDEX, 4, 1, fails=_always),

    "bit_and": Operator(2, _WHOLE, 4, 1, Trait.COMMUTATIVE | Trait.CHEAP_BY_LITERAL, "&"),
    "bit_or": Operator(2, _WHOLE, 4, 1, Trait.COMMUTATIVE | Trait.CHEAP_BY_LITERAL, "|"),
    "bit_xor": Operator(2, _WHOLE, 4, 1, Trait.COMMUTATIVE | Trait.CHEAP_BY_LITERAL, "^"),
    "lshift": Operator(2, _WHOLE, 2, 1, symbol="<<", fails=_negative_shift),
    "rshift": Operator(2, _WHOLE, 4, 1, Trait.CHEAP_BY_LITERAL, ">>", _negative_shift),
    "invert": Operator(1, _WHOLE, 1, 1, symbol="~"),

    "lt": Operator(2, _NUMBERS, 1, 1, Trait.COMPARISON, "<"),
    "le": Operator(2, _NUMBERS, 1, 1, Trait.COMPARISON, "<="),
    "gt": Operator(2, _NUMBERS, 1, 1, Trait.COMPARISON, ">"),
    "ge": Operator(2, _NUMBERS, 1, 1, Trait.COMPARISON, ">="),
    "eq": Operator(2, _ANY, 1, 1, Trait.COMPARISON | Trait.COMMUTATIVE, "=="),
    "ne": Operator(2, _ANY, 1, 1, Trait.COMPARISON | Trait.COMMUTATIVE, "!="),
    "and": Operator(2, _BOOL, 1, 1, Trait.LAZY | Trait.COMMUTATIVE, "and"),
    "or": Operator(2, _BOOL, 1, 1, Trait.LAZY | Trait.COMMUTATIVE, "or"),
    "not": Operator(1, _BOOL, 1, 1, symbol="not"),
    "where": Operator(3, _ANY, 1, 1, Trait.LAZY),

    # `float` is a cast to a weak float64. `narrow` is how an index joins a fixed-width integer:
    # like a Python int in NumPy it must fit, whereas `cast` wraps.
    "cast": Operator(1, _ANY, 1, 1, Trait.CONVERSION, fails=_not_finite),
    "bitcast float": Operator(1, _ANY, 1, 1, Trait.CONVERSION),
    "narrow": Operator(1, _INDEX, 1, 1, Trait.CONVERSION, fails=_always),

    "isnan isinf isfinite signbit": Operator(1, _FLOATS, 1, 1, Trait.FLOAT_TEST),
    "floor ceil round trunc": Operator(1, _FLOATS, 1, 1, Trait.ROUNDING),
    "frac": Operator(1, _FLOATS, 2, 1),
    "fma": Operator(3, _FLOATS, 2, 1, Trait.COMMUTATIVE),
    "copysign": Operator(2, _FLOATS, 1, 1),
    "nextafter": Operator(2, _FLOATS, 8, 1),
    "ldexp": Operator(2, _FLOATS, 8, 12),
    "sqrt": Operator(1, _FLOATS, 8, 6),
    "rsqrt": Operator(1, _FLOATS, 12, 6),
    "hypot": Operator(2, _FLOATS, 20, 20, Trait.COMMUTATIVE),
    "exp exp2 expm1 log log2 log10 log1p": Operator(1, _FLOATS, 20, 20),
    "sin cos": Operator(1, _FLOATS, 20, 30),
    "tanh": Operator(1, _FLOATS, 24, 30),
    "tan sinh cosh sigmoid cbrt": Operator(1, _FLOATS, 28, 30),
    "arcsin arccos arctan erf erfc": Operator(1, _FLOATS, 28, 40),
    "arcsinh arccosh arctanh": Operator(1, _FLOATS, 40, 40),
    "arctan2 logaddexp logaddexp2": Operator(2, _FLOATS, 40, 40),
    "lgamma": Operator(1, _FLOATS, 60, 60),
})  # fmt: skip

TENSOR_OPERATORS = _by_name({
    "reshape transpose broadcast_to slice diagonal": Operator(0, _ANY, 1, 0, Trait.MOVES_NO_DATA),
    "concatenate update_slice": Operator(0, _ANY, 1, 0),
    "reduce scan ramp": Operator(0, _ANY, 1, 1),
    "argmin argmax": Operator(0, _ANY, 2, 1),
    "matmul": Operator(0, _NUMBERS, 2, 1, symbol="@"),
    "diag tril triu": Operator(0, _ANY, 1, 1),
    "kron": Operator(0, _NUMBERS, 2, 1),
    "inv solve cholesky": Operator(0, LAPACK_DTYPES, 2, 1, fails=_always),
    "det": Operator(0, LAPACK_DTYPES, 2, 1),
    "symmetric lower_triangular upper_triangular": Operator(0, _ANY, 1, 1, Trait.MATRIX_TEST),
    "positive_definite invertible": Operator(0, LAPACK_DTYPES, 2, 1, Trait.MATRIX_TEST),
    "load": Operator(0, _ANY, 2, 1, fails=_always),
    "external": Operator(0, _ANY, 20, 1, fails=_always),
})  # fmt: skip

OPERATORS = ELEMENTWISE | TENSOR_OPERATORS | _by_name({
    "var const": Operator(0, _ANY, 0, 0),
    "call": Operator(0, _ANY, 1, 1, fails=_always),  # the function has a price of its own
})  # fmt: skip


def having(trait: Trait) -> frozenset[str]:
    return frozenset(name for name, operator in OPERATORS.items() if trait in operator.traits)


COMMUTATIVE = having(Trait.COMMUTATIVE)
LAZY = having(Trait.LAZY)
COMPARISONS = having(Trait.COMPARISON)
FLOAT_TESTS = having(Trait.FLOAT_TEST)
MATRIX_TESTS = having(Trait.MATRIX_TEST)
ROUNDINGS = having(Trait.ROUNDING)
CONVERSIONS = having(Trait.CONVERSION)
SYMBOLS = {name: operator.symbol for name, operator in OPERATORS.items() if operator.symbol}

FACTORISING = ("inv", "solve", "cholesky", "det", "positive_definite", "invertible")
COMBINERS = ("add", "mul", "min", "max", "and", "or")
# What holds where a comparison does not, unless an operand is NaN.
NEGATED_COMPARISONS = {"lt": "ge", "le": "gt", "gt": "le", "ge": "lt", "eq": "ne", "ne": "eq"}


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
    fails = OPERATORS[expr.op].fails
    return fails is not None and fails(expr)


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

    if TYPE_CHECKING:  # methods.py supplies these

        def __call__(self, *operands: Any) -> Expr: ...
        def expand(self, args: Sequence[Expr]) -> Expr | None: ...


@dataclass(frozen=True)
class External:
    """A pure Python function of arrays, called as it is: the attribute of an `external` node.

    It returns one array, or a tuple of them, with the dtypes and shapes in `results`. A
    *routine* instead takes C-ordered arrays for them after its operands, and never raises.
    """

    name: str
    function: Callable[..., Any] = field(repr=False)
    results: tuple[tuple[DType, Shape], ...]
    is_routine: bool = False

    def fill(self, operands: Sequence[Any], outputs: Sequence[Any]) -> None:
        """Call a routine, with outputs of any layout."""
        packed = [each if each.flags.c_contiguous else each.copy() for each in outputs]
        self.function(*operands, *packed)
        for output, filled in zip(outputs, packed, strict=True):
            if filled is not output:
                output[...] = filled
