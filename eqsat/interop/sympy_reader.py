"""Reads SymPy's expressions, Inductor's integer functions included."""

import math
from collections import Counter
from collections.abc import Callable, Mapping
from functools import partial, reduce
from itertools import pairwise
from typing import Any, NamedTuple

import sympy

from eqsat.arith import Facts
from eqsat.errors import ArgumentError
from eqsat.ir import DType, Expr, apply, cast, const, convert, declare, var
from eqsat.ir.symbols import normal_name

_OPERATORS = {
    "StrictLessThan": "lt", "LessThan": "le", "StrictGreaterThan": "gt", "GreaterThan": "ge",
    "Equality": "eq", "Unequality": "ne", "And": "and", "Or": "or", "Not": "not", "Xor": "ne",
    "Min": "min", "Max": "max", "Abs": "abs", "sign": "sign", "Mod": "mod", "PythonMod": "mod",
    "FloorDiv": "floordiv", "CleanDiv": "floordiv", "Add": "add", "Mul": "mul", "Pow": "pow",
    "PowByNatural": "pow", "floor": "floor", "ceiling": "ceil", "ITE": "where", "Where": "where",
    "FloorToInt": "floor", "CeilToInt": "ceil", "IntTrueDiv": "truediv", "FloatTrueDiv": "truediv",
    "BitwiseFn_bitwise_and": "bit_and", "BitwiseFn_bitwise_or": "bit_or",
    "BitwiseFn_bitwise_xor": "bit_xor", "asin": "arcsin", "acos": "arccos", "atan": "arctan",
    "asinh": "arcsinh", "sqrt": "sqrt", "log2": "log2", "TruncToFloat": "trunc",
    **{name: name for name in ("exp", "log", "sin", "cos", "tan", "sinh", "cosh", "tanh", "erf")},
}  # fmt: skip
# Over a common denominator, these work on the numerators. The first give a numerator back.
_KEEPS_DENOMINATOR = ("add", "mod", "min", "max", "abs")
_CANCELS_DENOMINATOR = ("sign", "floordiv", "lt", "le", "gt", "ge", "eq", "ne")
_CONNECTIVES = ("And", "Or", "Not", "Xor", "Implies", "Equivalent", "ITE")
_ONE = const(1)


class _Ratio(NamedTuple):
    """An exact quotient of indices, as SymPy's `x / 2` is. Any other value is over 1."""

    top: Expr
    bottom: Expr = _ONE

    def value(self) -> Expr:
        return self.top if self.bottom is _ONE else self.top / self.bottom


def read(expr: Any, vars: Mapping[Any, Any] | None) -> Expr:
    if not isinstance(expr, sympy.Basic | int | float):
        raise ArgumentError(f"from_sympy takes a SymPy expression, not {type(expr).__name__}")
    root, declared = sympy.sympify(expr, strict=True), declare(vars)
    values: dict[Any, _Ratio] = {}
    conditions: set[Any] = set()
    pending = [root]
    while pending:
        node = pending[-1]
        operands = _operands(node)
        if missing := [operand for operand in operands if operand not in values]:
            pending += missing
            conditions.update(_conditions_in(node))
        elif _is_variable(pending.pop()):
            values[node] = _Ratio(_variable(node, declared, node in conditions))
        else:
            values[node] = _convert(node, [values[operand] for operand in operands])
    _refuse_namesakes([node for node in values if _is_variable(node)])
    top, bottom = values[root]
    is_whole = bottom is not _ONE and root.is_integer and _is_exact(top, bottom)
    return top // bottom if is_whole else values[root].value()


def _is_exact(top: Expr, bottom: Expr) -> bool:
    """Confirm that a quotient is an integer. SymPy counts only the twos in a divisor."""
    is_power_of_two = bottom.op == "const" and bottom.value.bit_count() == 1
    return is_power_of_two or Facts().holds(apply("eq", top % bottom, 0))


def _refuse_namesakes(symbols: list[Any]) -> None:
    """SymPy tells symbols apart by their assumptions too, and a variable has only its name."""
    for name, count in Counter(normal_name(str(symbol)) for symbol in symbols).items():
        if count > 1:
            raise ArgumentError(f"{count} different SymPy symbols are named {name}")


def _is_variable(node: Any) -> bool:
    return isinstance(node, sympy.Symbol | sympy.Idx)


def _operands(node: Any) -> list[Any]:
    if node.is_Piecewise:
        return [part for piece in node.args for part in piece.args]
    return [] if _is_variable(node) else list(node.args)


def _conditions_in(node: Any) -> list[Any]:
    if node.is_Piecewise:
        return [piece.cond for piece in node.args]
    return list(node.args) if type(node).__name__ in _CONNECTIVES else []


def _variable(symbol: Any, declared: Mapping[str, Expr], is_condition: bool) -> Expr:
    name = str(symbol)  # a Dummy prints with a leading underscore
    if name in declared:
        return declared[name]
    if is_condition and not symbol.is_real:  # SymPy has no type for a Boolean symbol
        return var(name, DType.BOOL)
    if isinstance(symbol, sympy.Idx):
        ends = symbol.lower, symbol.upper
        low, high = (int(end) if isinstance(end, sympy.Integer) else None for end in ends)
        return var(name, bounds=(low, high))
    if symbol.is_real and not symbol.is_integer:
        return var(name, DType.FLOAT64)
    low = 1 if symbol.is_positive else 0 if symbol.is_nonnegative else None
    high = -1 if symbol.is_negative else 0 if symbol.is_nonpositive else None
    return var(name, bounds=(low, high))


def _as_float(part: _Ratio) -> Expr:
    return convert(part.value(), DType.FLOAT64)


_COMPOSITES: dict[str, Callable[..., _Ratio]] = {
    "Identity": lambda a: a,
    "UnevaluatedExpr": lambda a: a,
    "ModularIndexing": lambda a, b, c: _Ratio(a.value() // b.value() % c.value()),
    "frac": lambda a: _apply("mod", a, _Ratio(_ONE)),
    "Implies": lambda a, b: _apply("or", _apply("not", a), b),
    "Equivalent": lambda *parts: reduce(
        partial(_apply, "and"), (_apply("eq", *pair) for pair in pairwise(parts))
    ),
    "ToFloat": lambda a: _Ratio(_as_float(a)),
    "TruncToInt": lambda a: _Ratio(cast(a.value(), DType.INDEX)),
    "RoundToInt": lambda a: _Ratio(cast(apply("round", _as_float(a)), DType.INDEX)),
    "FloatPow": lambda a, b: _Ratio(_as_float(a) ** _as_float(b)),
}


def _convert(node: Any, parts: list[_Ratio]) -> _Ratio:
    name = type(node).__name__.removeprefix("OpaqueUnaryFn_")
    if not parts:
        return _number(node)
    if name in _COMPOSITES:
        return _COMPOSITES[name](*parts)
    if node.is_Piecewise:
        return _piecewise(parts)
    if name not in _OPERATORS:
        raise ArgumentError(f"eqsat has no counterpart of SymPy's {name}")
    op = _OPERATORS[name]
    if op in ("not", "where", "floor", "ceil") or len(parts) == 1:
        return _apply(op, *parts)
    return reduce(partial(_apply, op), parts)


def _number(node: Any) -> _Ratio:
    if node in (sympy.true, sympy.false):
        return _Ratio(const(bool(node)))
    if node.is_Rational:
        return _Ratio(const(int(node.p)), const(int(node.q)))
    if node.is_extended_real or node is sympy.nan:
        return _Ratio(const(float(node)))
    raise ArgumentError(f"eqsat has no counterpart of SymPy's {node}")


def _piecewise(parts: list[_Ratio]) -> _Ratio:
    *guarded, result, last_condition = parts
    if last_condition.top is not const(True):
        raise ArgumentError("a Piecewise must end with the condition True")
    for value, condition in reversed(list(zip(guarded[::2], guarded[1::2], strict=True))):
        result = _apply("where", condition, value, result)
    return result


def _times(left: Expr, right: Expr) -> Expr:
    if left.op == right.op == "const":
        return const(left.value * right.value)
    return left if right is _ONE else right if left is _ONE else left * right


def _apply(op: str, *parts: _Ratio) -> _Ratio:
    if any(part.top.dtype is not DType.INDEX for part in parts[op == "where" :]):
        result = apply(op, *(part.value() for part in parts))
        return _Ratio(cast(result, DType.INDEX) if op in ("floor", "ceil") else result)
    first, last = parts[0], parts[-1]
    match op:
        case "mul":
            return _Ratio(_times(first.top, last.top), _times(first.bottom, last.bottom))
        case "pow":
            return _power(first, last)
        case "floor" | "ceil" if first.bottom is not _ONE:
            top, bottom = first
            return _Ratio(top // bottom if op == "floor" else -(-top // bottom))
        case "where":
            return _choice(first.top, parts[1], last)
    if op in _KEEPS_DENOMINATOR + _CANCELS_DENOMINATOR:
        numerators, bottom = _over_common_denominator(parts)
        return _Ratio(apply(op, *numerators), bottom if op in _KEEPS_DENOMINATOR else _ONE)
    return _Ratio(apply(op, *(part.value() for part in parts)))


def _choice(condition: Expr, then: _Ratio, otherwise: _Ratio) -> _Ratio:
    top = apply("where", condition, then.top, otherwise.top)
    if then.bottom is otherwise.bottom and then.bottom.op == "const":
        return _Ratio(top, then.bottom)
    return _Ratio(top, apply("where", condition, then.bottom, otherwise.bottom))


def _over_common_denominator(parts: tuple[_Ratio, ...]) -> tuple[list[Expr], Expr]:
    """Return the numerators over one denominator, which is positive."""
    if all(part.bottom.op == "const" for part in parts):
        common = math.lcm(*(part.bottom.value for part in parts))
        return [_times(top, const(common // bottom.value)) for top, bottom in parts], const(common)
    bottoms = list(dict.fromkeys(part.bottom for part in parts))
    product = reduce(_times, bottoms)
    tops = [reduce(_times, [b for b in bottoms if b is not bottom], top) for top, bottom in parts]
    if all(map(Facts().holds, (bottom > 0 for bottom in bottoms))):
        return tops, product
    return [top * product for top in tops], product * product


def _power(base: _Ratio, exponent: _Ratio) -> _Ratio:
    if exponent.bottom is not _ONE:
        return _Ratio(base.value() ** exponent.value())
    if exponent.top.op != "const":
        return _Ratio(
            base.top**exponent.top, _ONE if base.bottom is _ONE else base.bottom**exponent.top
        )
    count = exponent.top.value
    top, bottom = (part if part is _ONE or abs(count) == 1 else part ** abs(count) for part in base)
    return _Ratio(top, bottom) if count >= 0 else _Ratio(bottom, top)
