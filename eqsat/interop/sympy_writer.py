"""Writes expressions as SymPy's."""

import operator
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

import sympy

from eqsat.errors import ArgumentError, LimitError
from eqsat.ir import ELEMENTWISE, DType, Expr, postorder
from eqsat.ir.interpreter.elementwise import MAX_INDEX_BITS
from eqsat.ir.operators import COMPARISONS
from eqsat.ir.symbols import normal_name

# SymPy walks an expression as a tree, and some of its constructors take time exponential in depth.
MAX_TREE_NODES = 100_000
_MAX_NODES_TO_EVALUATE = 24

Meanings = Mapping[str, Callable[..., Any]]


def _mod(dividend: Any, divisor: Any) -> Any:
    """SymPy's own simplification of Mod has given wrong results, so it is asked only of numbers."""
    are_numbers = dividend.is_Number and divisor.is_Number and not divisor.is_zero
    return sympy.Mod(dividend, divisor, evaluate=bool(are_numbers))


def _power(base: Any, exponent: Any) -> Any:
    """Raise to a power, unless SymPy would compute a huge number."""
    scale = base.as_coeff_Mul()[0]
    bits = max(abs(scale.p), scale.q).bit_length() - 1 if scale.is_Rational else 0
    if exponent.is_Rational and bits * abs(exponent) > MAX_INDEX_BITS:
        raise LimitError(f"SymPy would compute a number of over {MAX_INDEX_BITS:,} bits")
    return base**exponent


def _rounded(function: Any, value: Any, evaluate: bool = True) -> Any:
    """Apply `floor` or `ceiling`, which SymPy drops from any term that it takes for an integer.

    It would drop an unevaluated one too, whenever it rebuilt the term. But it is misled only by a
    divisor that has both twos and an odd part, so those divide one after the other.
    """
    if not _may_be_misjudged(value):
        return function(value, evaluate=evaluate)
    divisors = (term.as_coeff_Mul(rational=True)[0].q for term in sympy.Add.make_args(value))
    twos = max(divisor & -divisor for divisor in divisors)
    inner = function(value * twos, evaluate=evaluate and not _may_be_misjudged(value * twos))
    return function(inner / twos, evaluate=evaluate) if twos > 1 else inner


def _may_be_misjudged(value: Any) -> bool:
    """Whether SymPy claims to know if a quotient in here is an integer, where it is often wrong.

    It says that `x*(2*y + 2)/6` always is one, and that `(2*x + 2)*(2*y + 2)/3` never is.
    """
    if value.is_Mul and value.is_integer is not None:
        divisor = sympy.denom(value)
        if not (divisor.is_Integer and divisor.p.bit_count() == 1):
            return True
    is_arithmetic = value.is_Add or value.is_Mul or value.is_Pow
    return bool(is_arithmetic) and any(map(_may_be_misjudged, value.args))


_floor = partial(_rounded, sympy.floor)


def _trunc_div(dividend: Any, divisor: Any) -> Any:
    magnitude = _floor(abs(dividend) / abs(divisor))
    return sympy.sign(dividend) * sympy.sign(divisor) * magnitude


def _where(condition: Any, then: Any, otherwise: Any) -> Any:
    if isinstance(then, sympy.logic.boolalg.Boolean) and not then.is_Symbol:
        return sympy.ITE(condition, then, otherwise)
    return sympy.Piecewise((then, condition), (otherwise, True))


_MEANINGS: dict[str, Callable[..., Any]] = {
    **{op: getattr(operator, op) for op in ("add", "sub", "mul", "truediv", "neg", "abs")},
    **{op: getattr(sympy, op.title()) for op in ("lt", "le", "gt", "ge", "eq", "ne")},
    **{op: getattr(sympy, op.title()) for op in ("and", "or", "not", "min", "max")},
    **{op: getattr(sympy, op) for op in ("sign", "sqrt", "exp", "log", "erf")},
    **{op: getattr(sympy, op) for op in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    **{f"arc{op}": getattr(sympy, f"a{op}") for op in ("sin", "cos", "tan")},
    "floor": _floor,
    "ceil": partial(_rounded, sympy.ceiling),
    "floordiv": lambda a, b: _floor(a / b),
    "mod": _mod,
    "trunc_div": _trunc_div,
    "trunc_mod": lambda a, b: sympy.sign(a) * _mod(abs(a), abs(b)),
    "pow": _power,
    "lshift": lambda a, b: a * _power(sympy.Integer(2), b),
    "rshift": lambda a, b: _floor(a / _power(sympy.Integer(2), b)),
    "invert": lambda a: -1 - a,
    "fma": lambda a, b, c: a * b + c,
    "where": _where,
}
_UNEVALUATED: dict[str, Callable[..., Any]] = {
    **{op: partial(_MEANINGS[op], evaluate=False) for op in ("min", "max", "sign", *COMPARISONS)},
    "floor": partial(_floor, evaluate=False),
    "ceil": partial(_rounded, sympy.ceiling, evaluate=False),
    "abs": partial(sympy.Abs, evaluate=False),
    "floordiv": lambda a, b: _floor(a / b, evaluate=False),
}


def write(expr: Expr, symbols: Iterable[Any], functions: Meanings) -> Any:
    if unknown := [op for op in functions if op not in ELEMENTWISE]:
        raise ArgumentError(f"functions names {unknown[0]!r}, which is not an operator")
    known = {normal_name(str(symbol)): symbol for symbol in symbols}
    if not all(isinstance(symbol, sympy.Basic) for symbol in known.values()):
        raise ArgumentError("symbols must be a collection of SymPy's symbols")
    values: dict[Expr, Any] = {
        variable: known[name] if name in known else _symbol(variable)
        for name, variable in expr.vars.items()
    }
    for node, tree_size in _tree_sizes(expr).items():
        if node.shape or node.dtype.is_integer:
            raise ArgumentError(f"SymPy has no tensors or wrapping integers, as in `{node}`")
        if node.op != "var":
            operands = [values[arg] for arg in node.args]
            is_small = tree_size <= _MAX_NODES_TO_EVALUATE
            evaluates = is_small and not any(map(_may_be_misjudged, operands))
            meanings = {**_MEANINGS, **({} if evaluates else _UNEVALUATED), **functions}
            values[node] = _convert(node, operands, meanings)
    return values[expr]


def _tree_sizes(expr: Expr) -> dict[Expr, int]:
    sizes: dict[Expr, int] = {}
    for node in postorder([expr]):
        sizes[node] = 1 + sum(sizes[arg] for arg in node.args)
        if sizes[node] > MAX_TREE_NODES:
            raise LimitError(f"as a SymPy tree, this would have over {MAX_TREE_NODES:,} nodes")
    return sizes


def _symbol(variable: Expr) -> Any:
    if variable.dtype is not DType.INDEX:
        return sympy.Symbol(variable.name, **{"real": True} if variable.dtype.is_float else {})
    low, high = variable.bounds
    signs = {}
    if low is not None and low >= 0:
        signs["positive" if low else "nonnegative"] = True
    elif high is not None and high <= 0:
        signs["negative" if high else "nonpositive"] = True
    return sympy.Symbol(variable.name, integer=True, **signs)


def _convert(node: Expr, operands: list[Any], meanings: Meanings) -> Any:
    if node.op == "const":
        return sympy.sympify(node.value, strict=True)
    if node.op in ("cast", "float"):
        return _cast(operands[0], node.args[0].dtype, node.dtype)
    if node.op in ("eq", "ne") and node.args[0].dtype is DType.BOOL:
        return (sympy.Xor if node.op == "ne" else sympy.Equivalent)(*operands)
    if node.op not in meanings:
        raise ArgumentError(f"SymPy has no counterpart of {node.op}, in `{node}`")
    try:
        return meanings[node.op](*operands)
    except (TypeError, ValueError, ZeroDivisionError) as error:
        raise ArgumentError(f"SymPy cannot express `{node}`: {error}") from None


def _cast(operand: Any, source: DType, target: DType) -> Any:
    if source is DType.BOOL:
        return operand if target is DType.BOOL else _where(operand, 1, 0)
    if target is DType.BOOL:
        return sympy.Ne(operand, 0)
    if not source.is_float or target is not DType.INDEX:
        return operand
    return (
        operand if operand.is_integer and not _may_be_misjudged(operand) else _trunc_div(operand, 1)
    )
