"""Functions that make arrays: from other values, filled, counted, or triangular."""

import math
from functools import partial
from typing import Any

import numpy as np

from eqsat.frontend.tracing.interception import (
    LOWERINGS,
    NoLowering,
    has_tracers,
    lowers,
)
from eqsat.frontend.tracing.lowerings.elementwise import order_of
from eqsat.frontend.tracing.standins.array import PyType, Traced, is_weak, new_array
from eqsat.frontend.tracing.standins.numbers import Dim, as_integer, as_size, as_sizes, compute
from eqsat.frontend.tracing.standins.operands import (
    as_array,
    assignable,
    convert,
    element_type,
    read_shape,
    require_fits,
)
from eqsat.ir import DType, matrices, tensors


@lowers(np.array)
def array(
    object: Any, dtype: Any = None, *, copy: Any = True, order: Any = "K", ndmin: Any = 0
) -> Any:
    if not has_tracers(object):
        raise NoLowering
    source = as_array(object)
    if source.kind is not PyType.ARRAY:
        source = new_array(source.expr)
    wanted = source.dtype if dtype is None else dtype
    if isinstance(object, list | tuple) or is_weak(object):
        require_fits(object, element_type(wanted))
    result = source.astype(wanted, order, copy=bool(copy))
    if order in ("C", "F") and not copy:
        source.shared_if_dense(result)
    return result[(None,) * (ndmin - result.ndim)] if ndmin > result.ndim else result


@lowers(np.asarray, np.asanyarray)
def asarray(a: Any, dtype: Any = None, order: Any = None, *, copy: Any = None) -> Any:
    return array(a, dtype, copy=copy, order=order)


def _sizes(shape: Any) -> tuple[Dim, ...]:
    sizes = read_shape(shape)
    if any(size < 0 for size in sizes):
        raise ValueError("negative dimensions are not allowed")
    return sizes


@lowers(np.full)
def full(shape: Any, fill_value: Any, dtype: Any = None, order: str = "C") -> Traced:
    element = element_type(as_array(fill_value).dtype if dtype is None else dtype)
    value = assignable(fill_value, element, _sizes(shape))
    return new_array(value, range(value.ndim)[::-1] if order == "F" else None)


@lowers(np.full_like)
def full_like(
    a: Any,
    fill_value: Any,
    dtype: Any = None,
    order: str = "K",
    subok: bool = True,
    shape: Any = None,
) -> Traced:
    like = as_array(a)
    sizes = like.shape if shape is None else shape
    value = full(sizes, fill_value, like.dtype if dtype is None else dtype).expr
    return new_array(value, order_of(like, order))


def _uniform(fill: int, shape: Any, dtype: Any = None, order: str = "C") -> Traced:
    return full(shape, fill, np.dtype(dtype), order)


def _uniform_like(fill: int, a: Any, *args: Any, **options: Any) -> Traced:
    return full_like(a, fill, *args, **options)


def _count_up(count: Dim, dtype: DType = DType.INT64) -> Traced:
    return new_array(convert(tensors.ramp(0, 1, as_size(count)), dtype))


@lowers(np.arange)
def arange(start: Any = 0, stop: Any = None, step: Any = None, dtype: Any = None) -> Any:
    start, stop = (0, start) if stop is None else (start, stop)
    bounds = [start, stop, 1 if step is None else step]
    if not all(is_weak(each) and type(each) is not Traced for each in bounds):
        raise NoLowering
    start, stop, step = bounds
    if all(isinstance(each, int) for each in bounds):
        count = (stop - start + step + (-1 if step > 0 else 1)) // step
        counted = _count_up(max(count, 0))
        counted = counted if type(step) is int and step == 1 else counted * step
        counted = counted if type(start) is int and start == 0 else counted + start
        return counted if dtype is None else counted.astype(dtype)
    if dtype is not None and np.dtype(dtype) != np.float64:
        raise NoLowering
    count = compute(math.ceil, (stop - start) / step)
    # NumPy steps by the distance between its first two elements.
    return start + _count_up(max(count, 0), DType.FLOAT64) * ((start + step) - start)


@lowers(np.linspace)
def linspace(
    start: Any, stop: Any, num: Any = 50, endpoint: bool = True, *, dtype: Any = None
) -> Any:
    count = as_integer(num)
    is_plain = np.ndim(start) == np.ndim(stop) == 0 and np.dtype(dtype).kind == "f"
    if not is_plain or count < 0 or not has_tracers((start, stop, num)):
        raise NoLowering
    working = np.result_type(start, stop, 1.0)
    first, last = (as_array(end).astype(working) for end in (start, stop))
    positions = _count_up(count)
    steps = compute(max, count - endpoint, 1)
    points = positions.astype(working) * ((last - first) / steps) + first
    if endpoint:
        points = np.where(positions == steps, last, points)
    return points if dtype is None else points.astype(dtype)


def _grid(N: Any, M: Any, k: Any) -> tuple[Any, Any]:
    """The row numbers, shifted by `k`, and the column numbers of a matrix."""
    rows, columns = _sizes([N, N if M is None else M])
    return _count_up(rows)[:, None] + k, _count_up(columns)


@lowers(np.eye)
def eye(N: Any, M: Any = None, k: Any = 0, dtype: Any = float) -> Any:
    if type(k) is not int:
        return np.equal(*_grid(N, M, k)).astype(dtype)
    rows, columns = as_sizes(_sizes([N, N if M is None else M]))
    return new_array(matrices.eye(rows, columns, k, element_type(np.dtype(dtype))))


@lowers(np.tri)
def tri(N: Any, M: Any = None, k: Any = 0, dtype: Any = float) -> Any:
    return _triangle("tril", _uniform(1, [N, N if M is None else M], dtype), k)


def _triangle(op: str, m: Any, k: Any = 0) -> Any:
    matrix = as_array(m)
    if matrix.ndim < 2:
        raise NoLowering
    if type(k) is int:
        return new_array(matrices.triangle(op, matrix.expr, k))
    rows, columns = _grid(matrix.shape[-2], matrix.shape[-1], k)
    keeps = rows >= columns if op == "tril" else rows <= columns
    return np.where(keeps, matrix, matrix.dtype.type(0))


@lowers(np.diag)
def diag(v: Any, k: Any = 0) -> Any:
    values = as_array(v)
    if values.ndim == 2:
        return values.diagonal(k)
    if values.ndim != 1:
        raise ValueError("Input must be 1- or 2-d.")
    if type(k) is int:
        return new_array(matrices.diag(values.expr, k))
    columns = np.pad(values, (max(k, 0), max(-k, 0)))
    return np.where(eye(columns.size, None, k, bool), columns, values.dtype.type(0))


@lowers(np.fill_diagonal)
def fill_diagonal(a: Any, val: Any) -> None:
    if a.ndim != 2 or np.shape(val) not in ((), (min(a.shape),)):
        raise NoLowering
    values = as_array(val)
    require_fits(val, a.expr.dtype)
    columns = np.pad(values, (0, a.shape[1] - values.size)) if values.ndim else val
    np.copyto(a, columns, "unsafe", eye(a.shape[0], a.shape[1], dtype=bool))


@lowers(np.ix_)
def ix(*args: Any) -> tuple[Any, ...]:
    lines = [as_array(each) for each in args]
    if any(line.ndim != 1 or line.dtype.kind not in "iu" for line in lines):
        raise NoLowering
    return tuple(np.meshgrid(*lines, sparse=True, indexing="ij", copy=False))


@lowers(np.indices)
def indices(dimensions: Any, dtype: Any = int, sparse: bool = False) -> Any:
    lines = [_count_up(size).astype(dtype) for size in _sizes(dimensions)]
    grids = np.meshgrid(*lines, sparse=sparse, indexing="ij")
    return grids if sparse else np.stack(grids)


LOWERINGS.update(
    {
        np.ascontiguousarray: lambda a, dtype=None: array(a, dtype, copy=None, order="C", ndmin=1),
        np.asfortranarray: lambda a, dtype=None: array(a, dtype, copy=None, order="F", ndmin=1),
        np.zeros: partial(_uniform, 0),
        np.empty: partial(_uniform, 0),
        np.ones: partial(_uniform, 1),
        np.zeros_like: partial(_uniform_like, 0),
        np.empty_like: partial(_uniform_like, 0),
        np.ones_like: partial(_uniform_like, 1),
        np.identity: lambda n, dtype=None: eye(n, dtype=dtype),
        np.tril: partial(_triangle, "tril"),
        np.triu: partial(_triangle, "triu"),
        np.diagflat: lambda v, k=0: diag(as_array(v).flatten(), k),
    }
)
