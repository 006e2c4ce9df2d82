"""`make`, the one checked constructor of operator nodes. No ill-typed expression gets past it."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from eqsat.errors import TypeCheckError
from eqsat.ir.constants import PYTHON_DTYPES, const
from eqsat.ir.expr import Expr, find, intern
from eqsat.ir.operators import (
    COMPARISONS,
    ELEMENTWISE,
    FLOAT_TESTS,
    SYMBOLS,
    FunctionDef,
    promoted_operands,
)
from eqsat.ir.shapes import TYPE_RULES, Type, broadcast_shapes, shared_dtype
from eqsat.ir.types import DType

# These keep Python's scalars weak, as `1 + 2.0` is a Python float and `np.sqrt(2.0)` is not.
_PYTHON_OPERATORS = frozenset([*SYMBOLS, "abs", "min", "max", "where"])
# These give the dtype of their operands, so `make` has little to check.
_CLOSED = {
    op: ELEMENTWISE[op].dtypes for op in ("add", "sub", "mul", "floordiv", "mod", "min", "max")
}


def make(op: str, args: Sequence[Expr], attrs: tuple[Any, ...] = ()) -> Expr:
    """Return an operator's node. Operands broadcast, but are not promoted: `apply` does that.

    Sizes among `attrs` must be canonical. What has no spelling of its own, such as the negation
    of a literal or a transpose that moves nothing, gives the simpler node.
    """
    args = tuple(args)
    key = (op, attrs, *map(id, args))  # the node keeps its operands, and so their ids, alive
    node = find(key)
    if node is not None:
        return node
    if op in _CLOSED and len(args) == 2:  # the commonest case, without the general checks
        left, right = args
        if left.dtype is right.dtype and left.shape == right.shape and left.dtype in _CLOSED[op]:
            weak = left.weak and right.weak
            return intern(key, args, attrs, left.dtype, left.shape, weak)
    dtype, shape = _type_of(op, args, attrs)
    if (shortcut := _SHORTCUTS.get(op)) and (simpler := shortcut(args[0], *attrs)) is not None:
        return simpler
    return intern(key, args, attrs, dtype, shape, _is_weak(op, args, dtype))


def _type_of(op: str, args: tuple[Expr, ...], attrs: tuple[Any, ...]) -> Type:
    if op in ELEMENTWISE:
        return _elementwise_dtype(op, args, attrs), broadcast_shapes(arg.shape for arg in args)
    if op == "call":
        return _call_type(attrs[0], args)
    if op in TYPE_RULES:
        return TYPE_RULES[op](args, *attrs)
    raise TypeCheckError(f"unknown operator {op!r}")


def check_arity(name: str, expected: int, given: int) -> None:
    if expected != given:
        plural = "" if expected == 1 else "s"
        raise TypeCheckError(f"{name} takes {expected} operand{plural}, not {given}")


def _elementwise_dtype(op: str, args: tuple[Expr, ...], attrs: tuple[Any, ...]) -> DType:
    check_arity(op, ELEMENTWISE[op].arity, len(args))
    dtype = shared_dtype(op, promoted_operands(op, args))
    if dtype not in ELEMENTWISE[op].dtypes:
        raise TypeCheckError(f"`{SYMBOLS.get(op, op)}` is not defined for type {dtype}")
    if op == "where" and args[0].dtype is not DType.BOOL:
        raise TypeCheckError(f"a condition must have type bool, not {args[0].dtype}")
    if op == "ldexp" and args[1].dtype is not DType.INT64:
        raise TypeCheckError(f"the exponent of ldexp must have type int64, not {args[1].dtype}")
    if op in COMPARISONS or op in FLOAT_TESTS:
        return DType.BOOL
    if op == "float" or (op == "truediv" and dtype is DType.INDEX):
        return DType.FLOAT64
    return _converted_dtype(op, dtype, *attrs) if op in ("cast", "bitcast", "narrow") else dtype


def _converted_dtype(op: str, source: DType, target: DType) -> DType:
    if op == "narrow" and not target.is_integer:
        raise TypeCheckError(f"narrow gives a fixed-width integer type, not {target}")
    if op == "bitcast" and (
        source.bits != target.bits or {source, target} & {DType.INDEX, DType.BOOL}
    ):
        raise TypeCheckError(f"bitcast needs numbers of one fixed width, not {source} and {target}")
    return target


def _call_type(function: FunctionDef, args: tuple[Expr, ...]) -> Type:
    check_arity(function.name, len(function.params), len(args))
    definition = function.expand(args)
    dtype = shared_dtype(function.name, args) if definition is None else definition.dtype
    return dtype, broadcast_shapes(arg.shape for arg in args)


def _is_weak(op: str, args: tuple[Expr, ...], dtype: DType) -> bool:
    if dtype is DType.INDEX or op == "float":
        return True
    if op == "where" and not args[0].shape:
        args = args[1:]
    return op in _PYTHON_OPERATORS and all(arg.weak for arg in args)


def _is_literal(expr: Expr) -> bool:
    return expr.op == "const" and expr.weak


def _cast_shortcut(operand: Expr, target: DType) -> Expr | None:
    if operand.dtype is target:
        # On a weak float or bool, the cast is what makes it strong.
        return None if operand.weak and target is not DType.INDEX else operand
    if not _is_literal(operand):
        return None
    value = operand.value
    if target.is_integer or target is DType.INDEX:
        if operand.dtype.is_float and not math.isfinite(value):
            return None
        return const(target.wrap(int(value)) if target.is_integer else int(value), target)
    if isinstance(value, int) and value.bit_length() > 1023:
        return None
    literal = const(value, target)
    return make("cast", [literal], (target,)) if target in PYTHON_DTYPES else literal


def _narrow_shortcut(operand: Expr, target: DType) -> Expr | None:
    fits = operand.op == "const" and target.wrap(operand.value) == operand.value
    return const(operand.value, target) if fits else None


def _slice_shortcut(operand: Expr, starts: Any, steps: Any, shape: Any) -> Expr | None:
    whole = shape == operand.shape and set(starts) <= {0} and set(steps) <= {1}
    return operand if whole else None


_SHORTCUTS: dict[str, Callable[..., Expr | None]] = {
    "neg": lambda operand: const(-operand.value) if _is_literal(operand) else None,
    "cast": _cast_shortcut,
    "narrow": _narrow_shortcut,
    "reduce": lambda operand, combiner, axes: None if axes else operand,
    "reshape": lambda operand, shape: operand if shape == operand.shape else None,
    "broadcast_to": lambda operand, shape: operand if shape == operand.shape else None,
    "transpose": lambda operand, axes: operand if list(axes) == sorted(axes) else None,
    "slice": _slice_shortcut,
}
