"""Where NumPy would put an array's elements, which decides whether `ravel` or `reshape` copies.

Strides count elements. Like sizes, they are Numbers where they can change from call to call, so
each decision that is taken on them becomes a guard. `x[:, :k].ravel()` is a view if `k` is the
width of `x` and a copy otherwise, and a trace that saw one serves no call that needs the other.
"""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.lib.stride_tricks import as_strided

from eqsat.frontend.tracing.standins.numbers import Dim, Number, as_dims, value_now, values_now
from eqsat.frontend.tracing.trace import current_trace
from eqsat.ir import Shape

Strides: TypeAlias = tuple[Dim, ...]
Array: TypeAlias = np.ndarray[Any, Any]

_REPEATED, _PACKED, _SPACED, _OVERLAPPING = range(4)


def sizes_now(shape: Shape) -> tuple[int, ...]:
    return values_now(as_dims(shape))


def extents(shape: Shape) -> tuple[Dim, ...]:
    """Sizes to compute strides with. What is found out about them is no concern of the kernel's."""
    if not current_trace().has_launcher:
        return sizes_now(shape)
    return tuple(Number(x.entry) if type(x) is Number else x for x in as_dims(shape))


def times(left: Dim, right: Dim) -> Dim:
    for unit, other in ((left, right), (right, left)):
        if type(unit) is int and unit == 1:
            return other
    return left * right


def _equal(left: Dim, right: Dim) -> bool:
    is_same = type(left) is type(right) is Number and left.entry.source == right.entry.source
    return is_same or bool(left == right)


def dense_strides(shape: Sequence[Dim], order: Sequence[int] | None = None) -> Strides:
    """The strides of a new array whose axes vary fastest last in `order`."""
    strides, packed = [1] * len(shape), 1
    for axis in reversed(range(len(shape)) if order is None else order):
        strides[axis], packed = packed, times(packed, shape[axis])
    return tuple(strides)


def axis_order(strides: Strides) -> tuple[int, ...]:
    return tuple(sorted(range(len(strides)), key=lambda axis: -abs(value_now(strides[axis]))))


def is_dense(shape: Sequence[Dim], strides: Strides) -> bool:
    """Whether an array is C-contiguous."""
    axes = zip(shape, strides, dense_strides(shape), strict=True)
    return all(_equal(actual, dense) or size == 1 for size, actual, dense in axes) or 0 in shape


def strides_after_reshape(
    shape: Sequence[Dim], strides: Strides, target: Sequence[Dim]
) -> Strides | None:
    """The strides of the view that NumPy's reshape gives, or None if it has to copy."""
    if is_dense(shape, strides):
        return dense_strides(target)
    runs: list[list[Dim]] = []  # The length and stride of each evenly spaced run of axes.
    for size, stride in zip(shape, strides, strict=True):
        if size != 1 and runs and _equal(runs[-1][1], times(size, stride)):
            runs[-1] = [runs[-1][0] * size, stride]
        elif size != 1:
            runs.append([size, stride])
    result = []
    for size in target:
        if size == 1:
            result.append(0)
            continue
        if runs[0][0] % size:
            return None
        runs[0][0] //= size
        result.append(times(*runs[0]))
        if runs[0][0] == 1:
            runs.pop(0)
    return tuple(result)


class Arrangement(NamedTuple):
    """How an array lies in memory, whatever its sizes. NumPy treats all such arrays alike."""

    order: tuple[int, ...] = ()
    """The axes that are longer than one, from the outermost."""
    spacings: tuple[int, ...] = ()
    """For each of those, how it follows the axes inside it. It is negative for a reversed axis."""

    @classmethod
    def of(cls, shape: Sequence[Dim], strides: Strides) -> "Arrangement":
        is_long = [bool(size > 1) for size in shape]
        if any(not long and size == 0 for long, size in zip(is_long, shape, strict=True)):
            return cls()
        order = [axis for axis in axis_order(strides) if is_long[axis]]
        spacings, packed, reach = list[int](), 1, 0
        for axis in reversed(order):
            now = value_now(strides[axis])
            step = -strides[axis] if now < 0 else strides[axis]
            loose = _SPACED if abs(now) > reach else _OVERLAPPING
            spacing = _REPEATED if now == 0 else _PACKED if _equal(step, packed) else loose
            spacings.insert(0, -spacing if now < 0 else spacing)
            packed = times(step, shape[axis]) if now else packed
            reach += abs(now) * (value_now(shape[axis]) - 1)
        return cls(tuple(order), tuple(spacings))

    @property
    def is_packed(self) -> bool:
        """Whether some order of the axes makes the array contiguous."""
        return all(spacing == _PACKED for spacing in self.spacings)

    @property
    def is_c_order(self) -> bool:
        return self.is_packed and list(self.order) == sorted(self.order)

    @property
    def may_overlap(self) -> bool:
        """Whether two of its elements may be one place in memory."""
        return any(abs(spacing) in (_REPEATED, _OVERLAPPING) for spacing in self.spacings)

    def full_order(self, ndim: int) -> tuple[int, ...]:
        """`order`, with each short axis left where it is."""
        long = iter(self.order)
        return tuple(next(long) if axis in self.order else axis for axis in range(ndim))

    def strides(self, shape: Sequence[Dim]) -> Strides:
        """Those of an array that lies like this, with the smallest gaps."""
        strides, packed = [0] * len(shape), 1
        for axis, spacing in zip(self.order[::-1], self.spacings[::-1], strict=True):
            if spacing != _REPEATED:
                step = packed if abs(spacing) == _PACKED else packed + 1
                strides[axis], packed = -step if spacing < 0 else step, times(step, shape[axis])
        return tuple(strides)

    def filled(self, values: Array) -> Array:
        """A copy of an array that lies like this."""
        if not self.order or not values.size:
            return values.copy()
        strides = self.strides(values.shape)
        spans = [stride * (size - 1) for stride, size in zip(strides, values.shape, strict=True)]
        start = -sum(span for span in spans if span < 0)
        memory = np.empty(sum(map(abs, spans)) + 1, values.dtype)
        result = view_of(memory, [(start, 1)], values.shape, strides, values.dtype, True)
        result[...] = values
        return result


def arrangement_of(array: Array) -> Arrangement:
    return _arrangement(array.shape, array.strides, array.itemsize)


@functools.lru_cache(maxsize=1024)
def _arrangement(shape: tuple[int, ...], strides: tuple[int, ...], itemsize: int) -> Arrangement:
    return Arrangement.of(shape, tuple(stride // itemsize for stride in strides))


def view_of(
    base: Array,
    moves: Sequence[tuple[int, int]],
    shape: Sequence[int],
    strides: Sequence[int],
    dtype: np.dtype[Any],
    writeable: bool,
) -> Array:
    """A view of `base` that starts after `moves`, each a number of steps and their stride."""
    size = base.itemsize
    start = 0 if 0 in shape else sum(int(count) * stride for count, stride in moves) * size
    steps = [stride * size for stride in strides]
    words = base.view(f"u{size}")  # bfloat16 cannot be exported as a buffer.
    view: Array
    if base.flags.forc and 0 not in shape:
        view = np.ndarray(shape, words.dtype, words, start, steps)
    else:
        view = as_strided(as_strided(words, (2,), (start,))[1:], shape, steps)
    return view.view(dtype) if writeable else read_only(view.view(dtype))


def read_only(array: Array) -> Array:
    array.flags.writeable = False
    return array
