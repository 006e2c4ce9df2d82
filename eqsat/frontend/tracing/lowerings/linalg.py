"""Inverses, solves, determinants and Cholesky factors, as the nodes that rules know.

A rule may replace an inverse, or cancel it. So the trace also requires `invertible` of the matrix,
and a call for which that fails goes to the plain function, which raises.
"""

import operator
from typing import Any

import numpy as np

from eqsat.frontend.tracing.interception import NoLowering, lowers
from eqsat.frontend.tracing.standins.array import Traced, new_result
from eqsat.frontend.tracing.standins.numbers import Dim, as_dims, as_sizes
from eqsat.frontend.tracing.standins.operands import aligned, as_array, broadcast_dims, convert
from eqsat.frontend.tracing.trace import current_trace
from eqsat.ir import DType, Expr, make, matrices
from eqsat.ir.operators import LAPACK_DTYPES
from eqsat.ir.views import resized

_SINGULAR = "a matrix is singular, or so nearly that rounding decides. Use lstsq or pinv"


def _float_dtype(*arrays: Traced) -> DType:
    """Return the dtype of the result. A call on constants is for NumPy to make at once."""
    trace, exprs = current_trace(), [array.expr for array in arrays]
    dtypes = {x.dtype if x.dtype.is_float else DType.FLOAT64 for x in exprs}
    # `script` stores the result of each call, so a check could not share its factors.
    if not trace.has_launcher or not dtypes <= LAPACK_DTYPES or all(map(trace.is_constant, exprs)):
        raise NoLowering
    return DType.FLOAT64 if DType.FLOAT64 in dtypes else DType.FLOAT32


def _square(array: Traced, *others: Dim) -> Expr:
    """Return a square matrix, with one spelling for its two sizes and the `others`."""
    if array.ndim < 2 or any(size != array.shape[-1] for size in (array.shape[-2], *others)):
        raise NoLowering
    side = as_sizes(broadcast_dims([(size,) for size in (*array.shape[-2:], *others)]))
    return resized(array.expr, (*array.expr.shape[:-2], *side, *side))


def _of_floats(a: Any) -> Expr:
    array = as_array(a)
    dtype = _float_dtype(array)
    return convert(_square(array), dtype)


def _require_invertible(matrix: Expr) -> None:
    current_trace().require(make("invertible", [matrix]), _SINGULAR)


@lowers(np.linalg.inv)
def inv(a: Any) -> Traced:
    matrix = _of_floats(a)
    _require_invertible(matrix)
    return new_result(make("inv", [matrix]))


@lowers(np.linalg.solve)
def solve(a: Any, b: Any) -> Traced:
    left, right = as_array(a), as_array(b)
    if not right.ndim:
        raise NoLowering
    dtype = _float_dtype(left, right)
    matrix = convert(_square(left, right.shape[-2:][0]), dtype)
    batch = broadcast_dims([left.shape[:-2], right.shape[:-2]])
    if any(size == 0 for size in batch):  # NumPy then looks at no matrix.
        raise NoLowering
    sides = convert(right.expr, dtype)
    operands = []
    for operand, core in ((matrix, matrix.shape[-2:]), (sides, sides.shape[-2:])):
        core = (matrix.shape[-1], *core[1:])
        sized = resized(operand, (*operand.shape[:-2], *core))
        operands.append(aligned(sized, (*batch, *as_dims(core))))
    _require_invertible(operands[0])
    return new_result(make("solve", operands))


@lowers(np.linalg.det)
def det(a: Any) -> Traced:
    return new_result(make("det", [_of_floats(a)]))


@lowers(np.linalg.cholesky)
def cholesky(a: Any, /, *, upper: Any = False) -> Traced:
    if type(upper) is not bool:
        raise NoLowering
    matrix = _of_floats(a)
    factor = make("cholesky", [matrices.swapped(matrix) if upper else matrix])
    current_trace().require_evaluated(factor)
    return new_result(matrices.swapped(factor) if upper else factor)


@lowers(np.linalg.matrix_power)
def matrix_power(a: Any, n: Any) -> Traced:
    array, exponent = as_array(a), operator.index(n)
    matrix = _square(array)
    if exponent == 1:
        return array
    if exponent < 0:
        matrix, exponent = inv(array).expr, -exponent
    return new_result(matrices.matrix_power(matrix, exponent))
