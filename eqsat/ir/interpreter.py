"""The reference interpreter of expressions.

An index is a Python int (a tensor of them, an array of objects) and a scalar bool is Python's;
everything else is NumPy's.
"""

from collections.abc import Callable, Mapping, MutableMapping, Sequence
from typing import Any

import numpy as np

from eqsat.errors import (
    DomainError,
    Error,
    EvaluationError,
    LimitError,
    OutOfRangeError,
    TypeCheckError,
)
from eqsat.ir.binding import bind
from eqsat.ir.expr import Expr
from eqsat.ir.leaves import const, var
from eqsat.ir.operators import COMBINERS, CONVERSIONS
from eqsat.ir.scalars import ON_ARRAYS, ON_INDEX, convert_index, to_index
from eqsat.ir.types import DType
from eqsat.ir.walk import postorder, variables

_COMBINERS: dict[str, Any] = {op: ON_ARRAYS[op] for op in COMBINERS}


def evaluate(expr: Expr | str, values: Mapping[Any, Any] | None = None) -> Any:
    """Return an expression's value, given those of its variables, by name or by variable."""
    if isinstance(expr, str):
        from eqsat.ir.parser import parse

        expr = parse(expr)
    result = evaluate_bound([expr], bind(variables([expr]), values or {}))[0]
    return np.array(result) if expr.shape else result


def evaluate_bound(
    roots: Sequence[Expr], values: Mapping[Expr, Any], *, wrap_subscripts: bool = True
) -> list[Any]:
    """Evaluate with values that are trusted to suit their variables.

    Without `wrap_subscripts`, as in a loop nest, a negative subscript is an error.
    """
    # An error is a value until the end, so that where, and and or can discard it.
    known: dict[Expr, Any] = {}
    with np.errstate(all="ignore"):
        for node in postorder(roots):
            try:
                if node.op == "load" and not wrap_subscripts:
                    _refuse_negative([_defined(known[index]) for index in node.args[1:]])
                known[node] = values[node] if node.op == "var" else _step(node, known, values)
            except (EvaluationError, LimitError) as error:
                known[node] = error.with_traceback(None)
    return [_defined(known[root]) for root in roots]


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


def _step(node: Expr, known: MutableMapping[Expr, Any], values: Mapping[Expr, Any]) -> Any:
    if node.op == "const":
        return as_value(node.value, node.dtype)
    operands = [known[arg] for arg in node.args]
    if node.op in ("where", "and", "or") and not node.shape:
        test = _defined(operands[0])
        if node.op == "where":
            return operands[1 if test else 2]
        return operands[1] if test == (node.op == "and") else test
    operands = [_defined(operand) for operand in operands]
    if node.op == "call":
        return _call(node, operands)
    if node.op in TENSOR_MEANINGS:
        attrs = [_concrete(attr, values) for attr in node.attrs]
        return as_value(TENSOR_MEANINGS[node.op](operands, *attrs), node.dtype)
    return as_value(_elementwise(node, operands), node.dtype)


def as_value(value: Any, dtype: DType) -> Any:
    """Put a scalar or an array in the interpreter's form for `dtype`."""
    if isinstance(value, np.ndarray) and value.ndim:
        return value.astype(object if dtype is DType.INDEX else dtype.numpy, copy=False)
    if dtype is DType.INDEX:
        return int(value)
    return bool(value) if dtype is DType.BOOL else np.asarray(value).astype(dtype.numpy)[()]


def _each(function: Callable[..., Any], operands: list[Any]) -> Any:
    if any(isinstance(operand, np.ndarray) for operand in operands):
        return np.frompyfunc(function, len(operands), 1)(*operands)
    return function(*operands)


def _elementwise(node: Expr, operands: list[Any]) -> Any:
    if node.op == "where":
        dtype = object if node.dtype is DType.INDEX else None
        return np.where(operands[0], *(np.asarray(branch, dtype) for branch in operands[1:]))
    if node.op in CONVERSIONS:
        return _convert(node, operands[0])
    if node.args[0].dtype is DType.INDEX:
        return _each(ON_INDEX[node.op], operands)
    return ON_ARRAYS[node.op](*operands)


def _convert(node: Expr, operand: Any) -> Any:
    if node.op == "bitcast":
        return np.asarray(operand).view(node.dtype.numpy)
    if node.args[0].dtype is DType.INDEX:
        return _each(lambda v: convert_index(v, node.dtype, node.op == "narrow"), [operand])
    return _each(to_index, [operand]) if node.dtype is DType.INDEX else operand


def _call(node: Expr, operands: list[Any]) -> Any:
    params = [var(f"p{k}", arg.dtype, np.shape(operands[k])) for k, arg in enumerate(node.args)]
    definition = node.attrs[0].expand(params)
    if definition is None:
        raise TypeCheckError(f"{node.attrs[0].name} is uninterpreted, so it has no value")
    (result,) = evaluate_bound([definition], dict(zip(params, operands, strict=True)))
    shape = np.broadcast_shapes(*map(np.shape, operands))
    return np.broadcast_to(result, shape) if shape else result


def _concrete(attr: Any, values: Mapping[Expr, Any]) -> Any:
    if isinstance(attr, Expr):
        return evaluate_bound([attr], values)[0]
    return tuple(_concrete(item, values) for item in attr) if isinstance(attr, tuple) else attr


def _array(value: Any) -> Any:
    return np.asarray(value, object if type(value) is int else None)


def _nonempty(values: Any, axes: Sequence[int]) -> Any:
    if any(values.shape[axis] == 0 for axis in axes):
        raise DomainError("an empty axis has no least or greatest element")
    return values


def _reduce(operands: list[Any], combiner: str, axes: tuple[int, ...]) -> Any:
    values = _nonempty(operands[0], axes) if combiner in ("min", "max") else operands[0]
    short_float = values.dtype.itemsize == 2 and values.dtype.kind not in "iu"
    return _COMBINERS[combiner].reduce(values, axes, np.float32 if short_float else values.dtype)


def _window(whole: Any, starts: Any, steps: Any, counts: Any) -> Any:
    axes = [
        start + step * np.arange(n) for start, step, n in zip(starts, steps, counts, strict=True)
    ]
    if any(
        ((axis < 0) | (axis >= size)).any() for axis, size in zip(axes, whole.shape, strict=True)
    ):
        raise OutOfRangeError(f"a slice leaves the shape {whole.shape}")
    return np.ix_(*axes)


def _update_slice(operands: list[Any], starts: Any, steps: Any) -> Any:
    result = np.array(_array(operands[0]))
    result[_window(result, starts, steps, np.shape(operands[1]))] = operands[1]
    return result


def _ramp(operands: list[Any], lanes: int) -> Any:
    base, stride = map(_array, operands)
    return base + stride * np.arange(lanes).astype(base.dtype)


def _load(operands: list[Any]) -> Any:
    source = _array(operands[0])
    pairs = zip(operands[1:], source.shape, strict=True)
    indices = [_each(ON_INDEX["wrap_index"], [index, size]) for index, size in pairs]
    return source[tuple(np.asarray(index, np.intp) for index in indices)]


def _external(operands: list[Any], external: Any, result: int) -> Any:
    results = external.function(*operands)
    return results[result] if isinstance(results, tuple) else results


TENSOR_MEANINGS: dict[str, Callable[..., Any]] = {
    "reduce": _reduce,
    "argmin": lambda x, axis: _nonempty(x[0], [axis]).argmin(axis),
    "argmax": lambda x, axis: _nonempty(x[0], [axis]).argmax(axis),
    "scan": lambda x, combiner, axis: _COMBINERS[combiner].accumulate(x[0], axis, x[0].dtype),
    "matmul": lambda x: np.matmul(*x),
    "reshape": lambda x, shape: _array(x[0]).reshape(shape),
    "transpose": lambda x, axes: x[0].transpose(axes),
    "broadcast_to": lambda x, shape: np.broadcast_to(_array(x[0]), shape),
    "slice": lambda x, *window: x[0][_window(x[0], *window)],
    "update_slice": _update_slice,
    "concatenate": np.concatenate,
    "diagonal": lambda x: x[0].diagonal(0, -2, -1),
    "ramp": _ramp,
    "load": _load,
    "external": _external,
}
