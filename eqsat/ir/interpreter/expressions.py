"""The reference interpreter of expressions.

An index is a Python int (a tensor of them, an array of objects) and a scalar bool is Python's;
everything else is NumPy's.
"""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from eqsat.errors import (
    AllocationError,
    DomainError,
    Error,
    EvaluationError,
    LimitError,
    OutOfRangeError,
    TypeCheckError,
)
from eqsat.ir.constants import const
from eqsat.ir.expr import Expr, postorder
from eqsat.ir.interpreter.elementwise import ON_ARRAYS, ON_INDEX, convert_index, on_each, to_index
from eqsat.ir.interpreter.tensors import TENSOR_MEANINGS
from eqsat.ir.matrices import DEFINED, definition
from eqsat.ir.operators import CONVERSIONS, LAZY
from eqsat.ir.symbols import var
from eqsat.ir.types import DType

MAX_TENSOR_BYTES = 1 << 31
_BYTES_OF_AN_INDEX = 40  # a Python int, and the pointer to it


def evaluate_bound(
    roots: Sequence[Expr], values: Mapping[Expr, Any], *, wrap_subscripts: bool = True
) -> list[Any]:
    """Evaluate with values that are trusted to suit their variables.

    Without `wrap_subscripts`, as in a loop nest, a negative subscript is an error.
    """
    nodes = postorder(roots)
    uses = Counter(arg for node in nodes for arg in node.args if arg.shape and arg not in roots)
    # An error is a value until the end, so that where, and and or can discard it.
    known: dict[Expr, Any] = {}
    with np.errstate(all="ignore"):
        for node in nodes:
            try:
                if node.op == "load" and not wrap_subscripts:
                    _refuse_negative([_defined(known[index]) for index in node.args[1:]])
                known[node] = values[node] if node.op == "var" else _step(node, known, values)
            except (EvaluationError, LimitError) as error:
                known[node] = error.with_traceback(None)
            if uses:
                _release_operands(node, uses, known)
    return [_defined(known[root]) for root in roots]


def _release_operands(node: Expr, uses: Counter[Expr], known: dict[Expr, Any]) -> None:
    """Drop each tensor after its last use, or a long chain would hold them all."""
    for arg in node.args:
        if arg in uses:
            uses[arg] -= 1
            if not uses[arg]:
                del known[arg]


def fold(expr: Expr) -> Expr | None:
    """Return the constant that a scalar operator gives on constants, or None if it gives none."""
    if expr.shape or expr.op == "external" or any(arg.op != "const" for arg in expr.args):
        return None
    try:
        return None if expr.op == "var" else const(evaluate_bound([expr], {})[0], expr.dtype)
    except Error:
        return None


def _refuse_negative(indices: list[Any]) -> None:
    if any(np.any(index < 0) for index in indices):
        raise OutOfRangeError(f"a load at {indices} has a negative subscript")


def _defined(value: Any) -> Any:
    if isinstance(value, Error):
        raise value
    return value


def _step(node: Expr, known: Mapping[Expr, Any], values: Mapping[Expr, Any]) -> Any:
    if node.op == "const":
        return as_value(node.value, node.dtype)
    operands = [known[arg] for arg in node.args]
    if node.op in LAZY and not node.shape:
        test = _defined(operands[0])
        if node.op == "where":
            return operands[1 if test else 2]
        return operands[1] if test == (node.op == "and") else test
    operands = [_defined(operand) for operand in operands]
    if node.shape:
        _check_room(_concrete(node.shape, values), node.dtype, operands)
    if node.op == "call" or node.op in DEFINED:
        return _call(node, operands)
    if node.op in TENSOR_MEANINGS:
        attrs = [_concrete(attr, values) for attr in node.attrs]
        return as_value(TENSOR_MEANINGS[node.op](operands, *attrs), node.dtype)
    return as_value(_elementwise(node, operands), node.dtype)


def _check_room(shape: tuple[int, ...], dtype: DType, operands: list[Any]) -> None:
    """Refuse a huge tensor, unless an operand of its size shows that there is room."""
    if min(shape) < 0:
        raise DomainError(f"the shape {shape} has a negative size")
    count = math.prod(size or 1 for size in shape)  # NumPy refuses huge sizes even beside a 0
    element = _BYTES_OF_AN_INDEX if dtype is DType.INDEX else dtype.numpy.itemsize
    if count * element > MAX_TENSOR_BYTES and count > sum(map(np.size, operands)):
        raise AllocationError(f"a tensor of {dtype}{list(shape)} is too large to evaluate")


def as_value(value: Any, dtype: DType) -> Any:
    """Put a scalar or an array in the interpreter's form for `dtype`."""
    if isinstance(value, np.ndarray) and value.ndim:
        return value.astype(object if dtype is DType.INDEX else dtype.numpy, copy=False)
    if dtype is DType.INDEX:
        return int(value)
    return bool(value) if dtype is DType.BOOL else np.asarray(value).astype(dtype.numpy)[()]


def _elementwise(node: Expr, operands: list[Any]) -> Any:
    if node.op == "where":
        dtype = object if node.dtype is DType.INDEX else None
        return np.where(operands[0], *(np.asarray(branch, dtype) for branch in operands[1:]))
    if node.op in CONVERSIONS:
        return _convert(node, operands[0])
    if node.args[0].dtype is DType.INDEX:
        return on_each(ON_INDEX[node.op], operands)
    return ON_ARRAYS[node.op](*operands)


def _convert(node: Expr, operand: Any) -> Any:
    if node.op == "bitcast":
        return np.asarray(operand).view(node.dtype.numpy)
    if node.args[0].dtype is DType.INDEX:
        return on_each(lambda v: convert_index(v, node.dtype, node.op == "narrow"), [operand])
    return on_each(to_index, [operand]) if node.dtype is DType.INDEX else operand


def _call(node: Expr, operands: list[Any]) -> Any:
    params = [var(f"p{k}", arg.dtype, np.shape(operands[k])) for k, arg in enumerate(node.args)]
    if node.op in DEFINED:
        body = definition(node.with_args(params))
        return evaluate_bound([body], dict(zip(params, operands, strict=True)))[0]
    expanded = node.attrs[0].expand(params)
    if expanded is None:
        raise TypeCheckError(f"{node.attrs[0].name} is uninterpreted, so it has no value")
    (result,) = evaluate_bound([expanded], dict(zip(params, operands, strict=True)))
    shape = np.broadcast_shapes(*map(np.shape, operands))
    return np.broadcast_to(result, shape) if shape else result


def _concrete(attr: Any, values: Mapping[Expr, Any]) -> Any:
    if isinstance(attr, Expr):
        return evaluate_bound([attr], values)[0]
    return tuple(_concrete(item, values) for item in attr) if isinstance(attr, tuple) else attr
