"""Writes expressions as SymPy's."""

import operator
from collections.abc import Callable
from typing import Any

import sympy

from eqsat.errors import ArgumentError
from eqsat.ir import DType, Expr, postorder


def _mod(dividend: Any, divisor: Any) -> Any:
    # SymPy's own simplification of Mod has given wrong results, so it is not asked.
    return sympy.Mod(dividend, divisor, evaluate=False)


def _trunc_div(dividend: Any, divisor: Any) -> Any:
    magnitude = sympy.floor(abs(dividend) / abs(divisor))
    return sympy.sign(dividend) * sympy.sign(divisor) * magnitude


def _where(condition: Any, then: Any, otherwise: Any) -> Any:
    if isinstance(then, sympy.logic.boolalg.Boolean) and not then.is_Symbol:
        return sympy.ITE(condition, then, otherwise)
    return sympy.Piecewise((then, condition), (otherwise, True))


_MEANINGS: dict[str, Callable[..., Any]] = {
    **{op: getattr(operator, op) for op in ("add", "sub", "mul", "truediv", "pow", "neg", "abs")},
    **{op: getattr(sympy, op.title()) for op in ("lt", "le", "gt", "ge", "eq", "ne")},
    **{op: getattr(sympy, op.title()) for op in ("and", "or", "not", "min", "max")},
    **{op: getattr(sympy, op) for op in ("sign", "floor", "sqrt", "exp", "log", "erf")},
    **{op: getattr(sympy, op) for op in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    **{f"arc{op}": getattr(sympy, f"a{op}") for op in ("sin", "cos", "tan")},
    "ceil": sympy.ceiling,
    "floordiv": lambda a, b: sympy.floor(a / b),
    "mod": _mod,
    "trunc_div": _trunc_div,
    "trunc_mod": lambda a, b: sympy.sign(a) * _mod(abs(a), abs(b)),
    "lshift": lambda a, b: a * 2**b,
    "rshift": lambda a, b: sympy.floor(a / 2**b),
    "invert": lambda a: -1 - a,
    "fma": lambda a, b, c: a * b + c,
    "where": _where,
}


def write(expr: Expr, symbols: Any) -> Any:
    if not isinstance(expr, Expr):
        raise ArgumentError(f"to_sympy takes an expression, not {type(expr).__name__}")
    known = {str(symbol): symbol for symbol in symbols}
    values: dict[Expr, Any] = {}
    for node in postorder([expr]):
        if node.shape or node.dtype.is_integer:
            raise ArgumentError(f"SymPy has no tensors or wrapping integers, as in `{node}`")
        if node.op == "var":
            values[node] = known[node.name] if node.name in known else _symbol(node)
        else:
            values[node] = _convert(node, [values[arg] for arg in node.args])
    return values[expr]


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


def _convert(node: Expr, operands: list[Any]) -> Any:
    if node.op == "const":
        return sympy.sympify(node.value, strict=True)
    if node.op in ("cast", "float"):
        return _cast(operands[0], node.args[0].dtype, node.dtype)
    if node.op in ("eq", "ne") and node.args[0].dtype is DType.BOOL:
        return (sympy.Xor if node.op == "ne" else sympy.Xnor)(*operands)
    if node.op not in _MEANINGS:
        raise ArgumentError(f"SymPy has no counterpart of {node.op}, in `{node}`")
    try:
        return _MEANINGS[node.op](*operands)
    except (TypeError, ValueError, ZeroDivisionError) as error:
        raise ArgumentError(f"SymPy cannot express `{node}`: {error}") from None


def _cast(operand: Any, source: DType, target: DType) -> Any:
    if source is DType.BOOL:
        return operand if target is DType.BOOL else _where(operand, 1, 0)
    if target is DType.BOOL:
        return sympy.Ne(operand, 0)
    return _trunc_div(operand, 1) if source.is_float and target is DType.INDEX else operand
