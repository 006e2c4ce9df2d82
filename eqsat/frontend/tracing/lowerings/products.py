"""Matrix products and contractions, as the matmul, diagonal and reduce that rules know."""

import functools
import math
import operator
import string
from typing import Any

import numpy as np

from eqsat.errors import TypeCheckError
from eqsat.frontend.tracing.interception import LOWERINGS, Function, NoLowering, call, lowers
from eqsat.frontend.tracing.lowerings.reductions import working_dtype
from eqsat.frontend.tracing.lowerings.shaping import moveaxis
from eqsat.frontend.tracing.standins.array import Traced, new_result
from eqsat.frontend.tracing.standins.external_calls import TypedPlan, call_like
from eqsat.frontend.tracing.standins.masked import Masked
from eqsat.frontend.tracing.standins.numbers import Dim, as_dim, as_sizes, value_now
from eqsat.frontend.tracing.standins.operands import (
    aligned,
    as_array,
    broadcast_dims,
    common_dtype,
    convert,
    element_type,
    read_axes,
    show_shape,
)
from eqsat.ir import DType, make, matrices
from eqsat.ir.einsum import contracted, read_subscripts
from eqsat.ir.sizes import larger, smaller
from eqsat.ir.views import resized

# A filter up to this long is summed as shifted slices. NumPy's own loop suits longer ones.
_MAX_UNROLLED_FILTER = 32


@lowers(np.matmul, np.linalg.matmul)
def matmul(x1: Any, x2: Any, /, *, dtype: Any = None) -> Traced:
    left, right = as_array(x1), as_array(x2)
    if not left.ndim or not right.ndim:
        raise ValueError("matmul: an input operand does not have enough dimensions")
    inner = left.shape[-1], right.shape[-min(2, right.ndim)]
    if inner[0] != inner[1]:
        shapes = f"{show_shape(left.shape)} and {show_shape(right.shape)}"
        raise ValueError(f"matmul: shapes {shapes} not aligned: {inner[0]!r} != {inner[1]!r}")
    (depth,) = broadcast_dims([(size,) for size in inner])
    batch = broadcast_dims([left.shape[:-2], right.shape[:-2]])
    cores = (*left.shape[-2:-1], depth), (depth, *right.shape[1:][-1:])
    result = element_type(_matmul_dtype(left, right) if dtype is None else dtype)
    working = DType.INT64 if result is DType.BOOL else working_dtype(result)
    factors = []
    for factor, core in zip((left, right), cores, strict=True):
        value = resized(factor.expr, (*factor.expr.shape[:-2], *as_sizes(core)))
        factors.append(convert(convert(aligned(value, (*batch, *core)), result), working))
    return new_result(convert(make("matmul", factors), result))


def _matmul_dtype(left: Traced, right: Traced) -> np.dtype[Any]:
    """Unlike `dot`, the ufuncs have no loop for bfloat16."""
    return np.matmul.resolve_dtypes((left.dtype, right.dtype, None))[-1]


@lowers(np.dot)
def dot(a: Any, b: Any) -> Any:
    left, right = as_array(a), as_array(b)
    if not left.ndim or not right.ndim:
        return _scaled(left, right)
    if left.ndim == 1 or right.ndim <= 2:
        return matmul(left, right, dtype=common_dtype(left, right))
    return tensordot(left, right, (-1, -2))


@lowers(np.inner)
def inner(a: Any, b: Any, /) -> Any:
    left, right = as_array(a), as_array(b)
    return tensordot(left, right, (-1, -1))[()] if left.ndim and right.ndim else dot(a, b)


def _scaled(left: Traced, right: Traced) -> Any:
    if common_dtype(left, right).kind == "f":
        # BLAS has its own answers for -0.0, and for zero times infinity.
        return call_like(left * right, np.dot, left, right)
    return left * right


@lowers(np.tensordot, np.linalg.tensordot)
def tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    left, right = as_array(a), as_array(b)
    pair = axes if isinstance(axes, tuple | list) else (range(-axes, 0), range(axes))
    own, other = read_axes(pair[0], left.ndim), read_axes(pair[1], right.ndim)
    if [left.shape[k] for k in own] != [right.shape[k] for k in other]:
        raise ValueError("shape-mismatch for sum")
    first = string.ascii_letters[: left.ndim]
    second = list(string.ascii_letters[left.ndim : left.ndim + right.ndim])
    for mine, theirs in zip(own, other, strict=True):
        second[theirs] = first[mine]
    free = [label for label in (*first, *second) if (label in first) != (label in second)]
    return einsum(f"{first},{''.join(second)}->{''.join(free)}", left, right)[...]


@lowers(np.einsum)
def einsum(subscripts: Any, *operands: Any, dtype: Any = None, optimize: Any = False) -> Any:
    if not isinstance(subscripts, str) or not operands:
        raise NoLowering
    arrays = [as_array(each) for each in operands]
    try:
        inputs, output = read_subscripts(subscripts, [array.ndim for array in arrays])
    except TypeCheckError:
        raise NoLowering from None
    if len(arrays) == 1 and dtype is None and set(inputs[0]) == set(output):
        return _einsum_view(arrays[0], inputs[0], output)
    element = element_type(common_dtype(*arrays) if dtype is None else dtype)
    axes: dict[str, list[tuple[Dim]]] = {}
    for array, labels in zip(arrays, inputs, strict=True):
        for label, size in zip(labels, array.shape, strict=True):
            _require_same(label, size, array.shape[labels.index(label)])
            axes.setdefault(label, []).append((size,))
    sizes = {label: broadcast_dims(shapes)[0] for label, shapes in axes.items()}
    terms = [
        convert(aligned(array.expr, tuple(sizes[label] for label in labels)), element)
        for array, labels in zip(arrays, inputs, strict=True)
    ]
    return new_result(contracted(terms, inputs, output, lambda size: value_now(as_dim(size))))


def _require_same(label: str, size: Dim, other: Dim) -> None:
    if size is not other and size != other:
        raise ValueError(f"dimensions for collapsing index '{label}' don't match")


def _einsum_view(array: Any, labels: str, output: str) -> Any:
    """An einsum that sums nothing is a view of diagonals."""
    for label in output:
        while labels.count(label) > 1:
            first, second = labels.index(label), labels.rindex(label)
            _require_same(label, array.shape[first], array.shape[second])
            array = array.diagonal(0, first, second)
            labels = labels[:first] + labels[first + 1 : second] + labels[second + 1 :] + label
    return array.transpose([labels.index(label) for label in output])[()]


@lowers(np.trace)
def trace(a: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1, dtype: Any = None) -> Any:
    return as_array(a).diagonal(offset, axis1, axis2).sum(-1, dtype)


def _matmul_like(subscripts: str, x1: Any, x2: Any) -> Any:
    left, right = as_array(x1), as_array(x2)
    return einsum(subscripts, left, right, dtype=_matmul_dtype(left, right))


@lowers(np.vecdot, np.linalg.vecdot)
def vecdot(x1: Any, x2: Any, /, *, axis: Any = -1) -> Any:
    left, right = (moveaxis(each, axis, -1) for each in (x1, x2))
    if left.shape[-1] != right.shape[-1]:
        raise NoLowering
    return _matmul_like("...i,...i->...", left, right)


@lowers(np.cross)
def cross(a: Any, b: Any, *, axis: Any = -1) -> Any:
    left, right = (moveaxis(each, axis, 0) for each in (a, b))
    if left.shape[0] != 3 or right.shape[0] != 3:
        raise NoLowering
    pairs = ((1, 2), (2, 0), (0, 1))
    return np.stack([left[i] * right[j] - left[j] * right[i] for i, j in pairs], axis)


@lowers(np.kron)
def kron(a: Any, b: Any) -> Any:
    left, right = as_array(a), as_array(b)
    dtype = element_type(np.multiply.resolve_dtypes((left.dtype, right.dtype, None))[-1])
    return new_result(matrices.kron(convert(left.expr, dtype), convert(right.expr, dtype)))


def _filter(function: Function, a: Any, v: Any, mode: str) -> Any:
    """`convolve` or `correlate`."""
    signal, weights = np.atleast_1d(as_array(a), as_array(v))
    if signal.ndim != 1 or weights.ndim != 1 or mode not in ("full", "same", "valid"):
        raise NoLowering
    is_convolution = function is np.convolve
    is_shorter = type(signal.size) is int and (
        type(weights.size) is not int or signal.size < weights.size
    )
    if is_convolution and is_shorter:
        signal, weights = weights, signal
    taps = weights.size
    if type(taps) is int and 0 < taps <= _MAX_UNROLLED_FILTER and taps <= signal.size:
        return _shifted_sum(signal, weights if is_convolution else weights[::-1], mode)
    sizes = as_sizes([signal.size, weights.size])
    long, short = as_dim(larger(*sizes)), as_dim(smaller(*sizes))
    count = {"full": signal.size + weights.size - 1, "same": long, "valid": long - short + 1}[mode]
    like = call(np.empty, count, common_dtype(signal, weights))
    return call_like(like, function, signal, weights, mode)


def _shifted_sum(signal: Any, weights: Any, mode: str) -> Any:
    taps = weights.size
    margins = {"full": (taps - 1, taps - 1), "same": (taps // 2, (taps - 1) // 2), "valid": (0, 0)}
    before, after = margins[mode]
    count = signal.size - taps + 1
    terms = [signal[tap : tap + count] * weights[taps - 1 - tap] for tap in range(taps)]
    head = _partial_overlaps(signal, weights, before)
    tail = _partial_overlaps(signal[::-1], weights[::-1], after)[::-1]
    return np.concatenate([head, functools.reduce(operator.add, terms), tail])


def _partial_overlaps(signal: Any, weights: Any, count: int) -> Any:
    """The last `count` sums before the weights lie wholly on the signal.

    Padding with zeros would not do: beside an infinite weight they give NaN.
    """
    taps = weights.size
    positions = np.arange(taps - 1 - count, taps - 1)[:, None] - np.arange(taps)
    products = signal[np.maximum(positions, 0)] * weights
    return np.where(positions >= 0, products, False).sum(1, products.dtype)


@lowers(np.linalg.lstsq)
def lstsq(a: Any, b: Any, rcond: Any = None) -> tuple[Any, ...]:
    matrix = as_array(a)
    # There are as many singular values as rows or as columns, whichever are fewer.
    is_tall = (
        matrix.ndim == 2 and type(matrix.shape[1]) is int and matrix.shape[0] >= matrix.shape[1]
    )
    planned = TypedPlan(_lstsq, (matrix, as_array(b), rcond), {}, follows_sizes=is_tall)
    fit, residuals, has_residuals, rank, singular = planned.results("linalg.lstsq")
    return fit, Masked(residuals, has_residuals), rank, singular


def _lstsq(a: Any, b: Any, rcond: Any) -> tuple[Any, ...]:
    """NumPy leaves the residuals empty for some matrices. Here they keep their shape."""
    fit, residuals, rank, singular = np.linalg.lstsq(a, b, rcond)
    count = math.prod(b.shape[1:])
    return fit, np.resize(residuals, count), np.full(count, residuals.size > 0), rank, singular


def outer_of(ufunc: np.ufunc, a: Any, b: Any, /, **options: Any) -> Any:
    """`ufunc.outer`."""
    left, right = as_array(a), as_array(b)
    return call(ufunc, left[(..., *[None] * right.ndim)], right, **options)


@lowers(np.outer)
def outer(a: Any, b: Any) -> Any:
    return outer_of(np.multiply, as_array(a).flatten(), as_array(b).flatten())


lowers("matvec")(functools.partial(_matmul_like, "...ij,...j->...i"))
lowers("vecmat")(functools.partial(_matmul_like, "...i,...ij->...j"))
LOWERINGS.update(
    {
        np.convolve: lambda a, v, mode="full": _filter(np.convolve, a, v, mode),
        np.correlate: lambda a, v, mode="valid": _filter(np.correlate, a, v, mode),
        np.vdot: lambda a, b: dot(as_array(a).flatten(), as_array(b).flatten()),
        np.linalg.trace: lambda x, *, offset=0, dtype=None: trace(x, offset, -2, -1, dtype),
    }
)
