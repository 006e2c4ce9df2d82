"""Matrices with structure, and linear algebra, built from the arguments that NumPy takes.

`diag`, `tril`, `triu`, `kron` and the tests of structure are nodes, so that rules can see them.
Each means what `definition` gives for it, in the interpreter and in kernels alike.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from eqsat.errors import EvaluationError, ShapeError, SizeMismatch, TypeCheckError
from eqsat.ir import tensors
from eqsat.ir.build import make
from eqsat.ir.constants import const
from eqsat.ir.expr import Expr, Size
from eqsat.ir.promotion import apply, as_expr, cast, strong, unify
from eqsat.ir.shapes import require_square
from eqsat.ir.sizes import LARGEST_SIZE
from eqsat.ir.symbols import as_shape
from eqsat.ir.tensors import as_int, broadcast_to, expand_dims, reshape
from eqsat.ir.types import DType, as_dtype


# It is not in errors.py, since importing eqsat must not import NumPy.
class LinAlgError(EvaluationError, np.linalg.LinAlgError):
    """A matrix that is singular, or not positive definite, where it must not be."""


def swapped(matrix: Expr) -> Expr:
    """Return the transpose of a matrix, or of each one in a stack."""
    *batch, rows, columns = range(matrix.ndim)
    return tensors.transpose(matrix, (*batch, columns, rows))


def _on_diagonals(test: str, rows: Size, columns: Size, offset: int) -> Expr:
    """Return a mask that compares the number of each element's diagonal with `offset`."""
    offset = max(-LARGEST_SIZE, min(offset, LARGEST_SIZE))  # A larger one would wrap.
    row = cast(tensors.ramp(offset, 1, rows), DType.INT64)
    column = cast(tensors.ramp(0, 1, columns), DType.INT64)
    return apply(test, expand_dims(column, 0), expand_dims(row, 1))


def _masked(mask: Expr, values: Expr) -> Expr:
    return make("where", [mask, values, const(0, values.dtype)])


def eye(rows: Any, columns: Any = None, k: Any = 0, dtype: Any = DType.FLOAT64) -> Expr:
    height, width = as_shape([rows, rows if columns is None else columns])
    offset = as_int(k, "an offset")
    if offset or height != width:
        return cast(_on_diagonals("eq", height, width, offset), dtype)
    return make("diag", [broadcast_to(const(1, as_dtype(dtype)), (height,))])


def is_identity(node: Expr) -> bool:
    """Whether a node is what `eye(n)` gives."""
    is_constant = node.op == "diag" and node.args[0].op == "broadcast_to"
    return is_constant and node is eye(node.shape[0], dtype=node.dtype)


def diag(operand: Any, k: Any = 0) -> Expr:
    """Return the matrix with a vector on a diagonal, or a diagonal of a matrix."""
    values, offset = strong(operand), as_int(k, "an offset")
    if values.ndim == 2:
        return tensors.diagonal(values, offset)
    if not offset or values.ndim != 1:
        return make("diag", [values])
    zeros = broadcast_to(const(0, values.dtype), (abs(offset),))
    columns = make("concatenate", [zeros, values] if offset > 0 else [values, zeros], (0,))
    return _masked(_on_diagonals("eq", columns.shape[0], columns.shape[0], offset), columns)


def triangle(op: str, operand: Any, k: Any = 0) -> Expr:
    """Return `tril` or `triu`. As in NumPy, a vector stands for each row of a square."""
    values = strong(operand)
    if values.ndim == 1:
        values = broadcast_to(values, values.shape * 2)
    return make(op, [values], (as_int(k, "an offset"),))


def kron(left: Any, right: Any) -> Expr:
    factors = unify([strong(left), strong(right)])
    ndim = max(factor.ndim for factor in factors)
    first, second = (reshape(x, (1,) * (ndim - x.ndim) + x.shape) for x in factors)
    is_node = ndim == 2 and first.dtype is not DType.BOOL
    return make("kron", [first, second]) if is_node else _all_products(first, second)


def _all_products(left: Expr, right: Expr) -> Expr:
    outer = expand_dims(left, tuple(range(1, 2 * left.ndim, 2)))
    inner = expand_dims(right, tuple(range(0, 2 * right.ndim, 2)))
    return reshape(outer * inner, [m * n for m, n in zip(left.shape, right.shape, strict=True)])


def stack(operands: Sequence[Any], axis: Any = 0) -> Expr:
    if not isinstance(operands, tuple | list) or not operands:
        raise TypeCheckError("stack takes a list of one or more tensors")
    parts = [strong(operand) for operand in operands]
    for part in parts:
        if part.shape != parts[0].shape:
            message = f"cannot stack the shapes {parts[0].shape} and {part.shape}"
            raise ShapeError(message) from SizeMismatch(parts[0].shape, part.shape)
    place = tensors.as_axis(axis, parts[0].ndim + 1)
    return tensors.concatenate([expand_dims(part, place) for part in parts], place)


def _as_float(operand: Any) -> Expr:
    values = strong(operand)
    return values if values.dtype.is_float else cast(values, DType.FLOAT64)


def of_floats(op: str, operand: Any) -> Expr:
    """Return `inv`, `det` or the like. As in `numpy.linalg`, integers count as float64."""
    return make(op, [_as_float(operand)])


def solve(matrix: Any, sides: Any) -> Expr:
    return make("solve", unify([_as_float(matrix), _as_float(sides)]))


def has_structure(op: str, operand: Any) -> Expr:
    """Return `symmetric`, `lower_triangular` or `upper_triangular`."""
    return make(op, [as_expr(operand)])


def matrix_power(operand: Any, n: Any) -> Expr:
    """Return a power of a matrix by repeated squaring."""
    matrix, exponent = strong(operand), as_int(n, "an exponent")
    require_square("matrix_power", matrix)
    if exponent == 0:
        return broadcast_to(eye(matrix.shape[-1], dtype=matrix.dtype), matrix.shape)
    result = base = matrix if exponent > 0 else of_floats("inv", matrix)
    for bit in f"{abs(exponent):b}"[1:]:
        result = result @ result @ base if bit == "1" else result @ result
    return result


def norm(operand: Any, ord: Any = None, axis: Any = None, keepdims: Any = False) -> Expr:
    """Return a norm of vectors, or of matrices where it needs no singular values."""
    values = _as_float(operand)
    order = ord.value if isinstance(ord, Expr) and ord.op == "const" else ord
    axes = tensors.as_axes(axis, values.ndim)
    if len(axes) not in (1, 2) and not (order is None and axis is None):
        raise ShapeError(f"a norm is taken along one axis or two, not {len(axes)}")
    if order is None or order == ("fro" if len(axes) == 2 else 2):
        return apply("sqrt", tensors.reduce("add", values * values, axes, keepdims=keepdims))
    extremes = {float("inf"): "max", float("-inf"): "min"}
    if len(axes) == 2 and order in (1, -1, *extremes):
        summed = axes[0] if order in (1, -1) else axes[1]
        totals = tensors.reduce("add", abs(values), summed, keepdims=True)
        return tensors.reduce("max" if order > 0 else "min", totals, axes, keepdims=keepdims)
    if len(axes) == 2 or not isinstance(order, int | float):
        raise TypeCheckError(f"norm has no order {ord!r} along {len(axes)} axes")
    if order in (1, *extremes):
        return tensors.reduce(extremes.get(order, "add"), abs(values), axes, keepdims=keepdims)
    terms = abs(values) ** order if order else cast(apply("ne", values, 0), values.dtype)
    total = tensors.reduce("add", terms, axes, keepdims=keepdims)
    return total ** (1 / order) if order else total


def _triangle(test: str, matrix: Expr, offset: int) -> Expr:
    rows, columns = matrix.shape[-2:]
    return _masked(_on_diagonals(test, rows, columns, offset), matrix)


def _is_zero(values: Expr) -> Expr:
    return tensors.reduce("and", make("eq", [values, const(0, values.dtype)]))


def _symmetric(matrix: Expr) -> Expr:
    """A NaN matches a NaN, so that `A + A.T` is symmetric whatever `A` holds."""
    mirror = swapped(matrix)
    same = make("eq", [matrix, mirror])
    if matrix.dtype.is_float:
        same |= make("isnan", [matrix]) & make("isnan", [mirror])
    return tensors.reduce("and", same)


_DEFINITIONS: dict[str, Callable[..., Expr]] = {
    "diag": lambda v: _masked(_on_diagonals("eq", v.shape[0], v.shape[0], 0), v),
    "tril": lambda a, k: _triangle("le", a, k),
    "triu": lambda a, k: _triangle("ge", a, k),
    "kron": _all_products,
    "symmetric": _symmetric,
    "lower_triangular": lambda a: _is_zero(_triangle("ge", a, 1)),
    "upper_triangular": lambda a: _is_zero(_triangle("le", a, -1)),
}
DEFINED = frozenset(_DEFINITIONS)


def definition(node: Expr) -> Expr:
    """Return what an operator in `DEFINED` means, in terms of operators that are not."""
    return _DEFINITIONS[node.op](*node.args, *node.attrs)
