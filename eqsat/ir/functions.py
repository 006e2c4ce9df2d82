"""The functions of the text syntax, by name. The parser and `eqsat.ops` both read this table."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial, reduce
from typing import Any

from eqsat.errors import Error, TypeCheckError
from eqsat.ir import einsum, matrices, tensors
from eqsat.ir.build import make
from eqsat.ir.expr import Expr
from eqsat.ir.operators import CONVERSIONS, ELEMENTWISE
from eqsat.ir.promotion import apply, as_expr, bitcast, cast
from eqsat.ir.quantization import dequantize, quantize
from eqsat.ir.types import DType, as_dtype

ALIASES = {
    "subtract": "sub", "multiply": "mul", "divide": "truediv", "true_divide": "truediv",
    "floor_divide": "floordiv", "remainder": "mod", "fmod": "trunc_mod", "power": "pow",
    "negative": "neg", "absolute": "abs", "minimum": "min", "maximum": "max", "rint": "round",
    "bitwise_and": "bit_and", "bitwise_or": "bit_or", "bitwise_xor": "bit_xor",
    "left_shift": "lshift", "right_shift": "rshift",
    "less": "lt", "less_equal": "le", "greater": "gt", "greater_equal": "ge",
    "equal": "eq", "not_equal": "ne",
    "logical_and": "and", "logical_or": "or", "logical_not": "not",
    "and_": "and", "or_": "or", "not_": "not",
    "asin": "arcsin", "acos": "arccos", "atan": "arctan", "atan2": "arctan2", "matmul": "matmul",
}  # fmt: skip


def _extreme(op: str, *operands: Any, **options: Any) -> Expr:
    """Return the least or greatest of several operands, or of one tensor's elements."""
    if len(operands) > 1 and not options:
        return reduce(partial(apply, op), operands[1:], as_expr(operands[0]))
    if len(operands) != 1 or not as_expr(operands[0]).shape:
        raise TypeCheckError(f"{op} takes two or more operands, or one tensor and an axis")
    return tensors.reduce(op, *operands, **options)


def _square(operand: Any) -> Expr:
    return apply("mul", operand, operand)


def _clip(operand: Any, low: Any, high: Any) -> Expr:
    return apply("min", apply("max", operand, low), high)


def _arange(count: Any) -> Expr:
    return cast(tensors.ramp(0, 1, count), DType.INT64)


def _float(operand: Any) -> Expr:
    return make("float", [as_expr(operand)])


def _narrow(operand: Any, dtype: Any) -> Expr:
    return make("narrow", [as_expr(operand)], (as_dtype(dtype),))


REDUCTION_NAMES = {
    "add": "sum", "mul": "prod", "min": "min", "max": "max", "and": "all", "or": "any",
}  # fmt: skip
SCAN_NAMES = {
    "add": "cumsum", "mul": "cumprod", "min": "cummin", "max": "cummax",
    "and": "cumall", "or": "cumany",
}  # fmt: skip

FUNCTIONS: dict[str, Callable[..., Expr]] = {
    **{
        op: partial(apply, op)
        for op in ELEMENTWISE
        if op not in CONVERSIONS and op not in ("and", "or", "not")
    },
    **{alias: partial(apply, op) for alias, op in ALIASES.items()},
    **{dtype.value: partial(cast, dtype=dtype) for dtype in DType},
    **{name: partial(tensors.reduce, combiner) for combiner, name in REDUCTION_NAMES.items()},
    **{name: partial(tensors.scan, combiner) for combiner, name in SCAN_NAMES.items()},
    "min": partial(_extreme, "min"),
    "max": partial(_extreme, "max"),
    "argmin": partial(tensors.arg_extreme, "argmin"),
    "argmax": partial(tensors.arg_extreme, "argmax"),
    "square": _square,
    "clip": _clip,
    "cast": cast,
    "bitcast": bitcast,
    "float": _float,
    "narrow": _narrow,
    "quantize": quantize,
    "dequantize": dequantize,
    "mean": tensors.mean,
    "var": tensors.variance,
    "std": tensors.std,
    "reshape": tensors.reshape,
    "expand_dims": tensors.expand_dims,
    "transpose": tensors.transpose,
    "broadcast": tensors.broadcast_to,
    "broadcast_to": tensors.broadcast_to,
    "strided_slice": tensors.strided_slice,
    "update_slice": tensors.update_slice,
    "concatenate": tensors.concatenate,
    "diagonal": tensors.diagonal,
    "trace": tensors.trace,
    "outer": tensors.outer,
    "einsum": einsum.einsum,
    "dot": einsum.dot,
    "eye": matrices.eye,
    "diag": matrices.diag,
    "kron": matrices.kron,
    "stack": matrices.stack,
    "norm": matrices.norm,
    "matrix_power": matrices.matrix_power,
    "solve": matrices.solve,
    **{op: partial(matrices.triangle, op) for op in ("tril", "triu")},
    **{
        op: partial(matrices.of_floats, op)
        for op in ("inv", "cholesky", "det", "positive_definite", "invertible")
    },
    **{
        op: partial(matrices.has_structure, op)
        for op in ("symmetric", "lower_triangular", "upper_triangular")
    },
    "ramp": tensors.ramp,
    "arange": _arange,
}


def call_by_name(
    name: str, function: Callable[..., Expr], args: Sequence[Any], options: Mapping[str, Any]
) -> Expr:
    """Call a builder, and blame wrong arguments on the name that the user wrote."""
    try:
        return function(*args, **options)
    except Error:
        raise
    except TypeError as error:
        cause = re.sub(r"^\S+\(\) ", "", str(error))
        raise TypeCheckError(f"wrong arguments for {name}: {cause}") from None
