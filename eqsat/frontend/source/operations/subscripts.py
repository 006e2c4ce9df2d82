"""Subscripts of arrays: elements, views, gathers and masks."""

from collections.abc import Sequence
from functools import partial
from operator import getitem
from typing import Any

import numpy as np

from eqsat.frontend.source import prelude
from eqsat.frontend.source.builder.branching import for_each_option
from eqsat.frontend.source.builder.frame import Frame
from eqsat.frontend.source.builder.kinds import (
    Array,
    Number,
    Static,
    Union,
    describe,
    is_sequence,
    options_of,
    within,
)
from eqsat.frontend.source.builder.storage import unpack
from eqsat.frontend.source.builder.values import (
    NONE_VALUE,
    Value,
    array,
    boxed,
    cast_to,
    is_dense,
    is_number_or_union,
    literal,
    number,
    record,
    size_value,
    static,
    view_of,
)
from eqsat.frontend.source.errors import PathEnds, Unsupported, wrong_type
from eqsat.frontend.source.operations.arithmetic import converted, decided, plain, to_dtype
from eqsat.frontend.source.operations.raising import check
from eqsat.frontend.source.operations.ranges import (
    SlicePositions,
    checked_position,
    named,
    slice_window,
)
from eqsat.frontend.source.operations.whole_arrays import (
    as_numpy_orders,
    assign_elementwise,
    broadcast_together,
    check_writable,
    fill,
    materialize,
    tensor,
)
from eqsat.ir import DType, Expr, Size, apply, const, indexing, make
from eqsat.ir.objects import ArrayType
from eqsat.ir.sizes import size_expr
from eqsat.ir.statements import Store
from eqsat.ir.tensors import reshape, transpose
from eqsat.ir.views import element_of

_ELLIPSIS = Static(Ellipsis)
_WHOLE_AXIS = record(slice, [NONE_VALUE] * 3)


def read(frame: Frame, source: Value, key: Value) -> Value:
    items = _spelled_out(source, key)
    if any(item.is_array for item in items):
        like = record(tuple, (_for_a_sample(item) for item in items))
        return as_numpy_orders(frame, getitem, [source, like], {}, _gather(frame, source, items))
    if not all(map(_is_position, items)):
        return _view(frame, source, items)
    element = _load(frame, source.expr, _positions(frame, source, items))
    is_view = _ELLIPSIS in within(key.kind)
    return frame.view_copy(boxed(element), source.expr) if is_view else element


def _for_a_sample(item: Value) -> Value:
    return _WHOLE_AXIS if item.form is slice else literal(0) if _is_position(item) else item


def write(frame: Frame, target: Value, key: Value, value: Value) -> Value:
    if isinstance(value.kind, Union) and not is_number_or_union(value):
        return for_each_option(frame, partial(write, frame, target, key), value)
    check_writable(target)
    items, dtype = _spelled_out(target, key), target.expr.dtype
    if is_sequence(value.kind) or value.form is range:
        value = frame.call(np.asarray, value, frame.outside.constant(dtype.numpy))
    if value.is_none and dtype.is_integer:
        raise wrong_type("int() argument must be a real number, not 'NoneType'")
    if not (value.is_array or is_number_or_union(value)):
        frame.refuse_if(const(True), f"a {describe(value.kind)} cannot be stored in an array")
        raise PathEnds
    if any(item.is_array for item in items):
        _scatter(frame, target, items, as_stored(frame, value, dtype, checks_scalars=False))
    elif all(map(_is_position, items)):
        positions = _positions(frame, target, items)
        if value.is_array:
            is_one = plain("eq", frame.call(np.size, value), 1)
            frame.refuse_if(decided(is_one), "NumPy's versions differ on an array as an element")
            raise PathEnds(ValueError, "setting an array element with a sequence.")
        element = as_stored(frame, value, dtype).expr
        frame.emit(Store(*element_of(target.expr, positions), element))
    else:
        view = _view(frame, target, items).expr
        fill(frame, view, as_stored(frame, value, dtype))
    return NONE_VALUE


def as_stored(frame: Frame, value: Value, dtype: DType, *, checks_scalars: bool = True) -> Value:
    """NumPy stores a Python float, and any scalar in a signed array, by way of `int`."""

    def of_option(option: Value) -> Value:
        is_checked = option.is_weak or (
            checks_scalars and dtype.limits[0] < 0 and not option.is_boxed
        )
        if is_checked and option.expr.dtype is not DType.INDEX:
            option = named(frame, option)
            check(
                frame,
                _does_not_fit(option, dtype),
                OverflowError,
                _store,
                static(str(dtype)),
                option,
            )
        return to_dtype(frame, option, dtype, weak=False)

    if value.is_array:
        return value
    numbers = [each for each in options_of(value.kind) if isinstance(each, Number)]
    if not dtype.is_integer or all(_always_fits(each, dtype) for each in numbers):
        return to_dtype(frame, value, dtype, weak=False)
    return for_each_option(frame, of_option, value)


def _always_fits(kind: Number, dtype: DType) -> bool:
    if kind.known is not None:
        return bool(dtype.limits[0] <= kind.known.value <= dtype.limits[1])
    return bool(np.can_cast(kind.dtype.numpy, dtype.numpy))


def _does_not_fit(value: Value, dtype: DType) -> Value:
    (low, high), own = dtype.limits, value.expr.dtype
    if own.is_float:
        whole = plain("trunc", converted(value, DType.FLOAT64))
        inside = plain("and", plain("ge", whole, float(low)), plain("lt", whole, float(high + 1)))
        return plain("not", inside)
    low, high = max(low, own.limits[0]), min(high, own.limits[1])
    return plain("or", plain("lt", value, low), plain("gt", value, high))


def _store(dtype: str, value: Any) -> None:
    np.empty(1, dtype)[0] = value


def row(frame: Frame, source: Value, position: Expr) -> Value:
    """Return `source[position]`, for a position that is in range."""
    view = source.expr
    if view.ndim == 1:
        return _load(frame, view, [position])
    rest = view.shape[1:]
    starts = (_as_size(position), *[0] * len(rest))
    window = make("slice", [view], (starts, (1,) * view.ndim, (1, *rest)))
    return view_of(
        source, reshape(window, rest), frame.place, dense=is_dense(source), axes=range(1, view.ndim)
    )


def _is_position(item: Value) -> bool:
    return any(isinstance(option, Number) for option in options_of(item.kind))


def _is_mask(item: Value) -> bool:
    return item.is_array and item.expr.dtype is DType.BOOL


def _spelled_out(source: Value, key: Value) -> list[Value]:
    """List a subscript for every axis, with None for each new one."""
    items = key.items if key.is_tuple else [key]
    if any(isinstance(i.kind, Number) and i.kind.dtype is DType.BOOL for i in items):
        raise Unsupported("a bool as a subscript adds an axis in NumPy. Write int(...) around it")
    if any(isinstance(i.kind, Number | Array) and i.kind.dtype.is_float for i in items):
        raise PathEnds(IndexError, "only integers, slices and integer or bool arrays are indices")
    gaps = [k for k, item in enumerate(items) if item.kind == _ELLIPSIS]
    used = sum(i.expr.ndim if _is_mask(i) else not i.is_none for i in items) - len(gaps)
    if used > source.expr.ndim or len(gaps) > 1:
        raise PathEnds(IndexError, f"too many indices for {source.expr.ndim} dimensions")
    gap = gaps[0] if gaps else len(items)
    return [*items[:gap], *[_WHOLE_AXIS] * (source.expr.ndim - used), *items[gap + 1 :]]


def _positions(frame: Frame, source: Value, items: Sequence[Value]) -> list[Expr]:
    pairs = zip(items, source.expr.shape, strict=True)
    return [checked_position(frame, item, size_expr(size)) for item, size in pairs]


def _load(frame: Frame, view: Expr, positions: Sequence[Expr]) -> Value:
    buffer, indices = element_of(view, positions)
    return number(frame.let(make("load", [buffer, *indices]), frame.stem), weak=False)


def _as_size(index: Expr) -> Size:
    return index.value if index.op == "const" else index


def _view(frame: Frame, source: Value, items: Sequence[Value]) -> Value:
    view, dense = source.expr, is_dense(source)
    windows: list[tuple[Size, int, Size]] = []
    shape: list[Size] = []
    axes: list[int | None] = []
    for item in items:
        if item.is_none:
            shape.append(1)
            axes.append(None)
            continue
        axis, size = len(windows), view.shape[len(windows)]
        if item.form is not slice:
            windows.append((_as_size(checked_position(frame, item, size_expr(size))), 1, 1))
        elif isinstance(window := _window(frame, item, size), SlicePositions):
            view, dense = _with_varying_step(frame, view, axis, window), False
            windows.append((0, 1, view.shape[axis]))
        else:
            windows.append(window)
        shape += [windows[-1][2]] if item.form is slice else []
        axes += [axis] if item.form is slice else []
        follows_rows = any(count != 1 for _, _, count in windows[:-1])
        dense &= windows[-1] == (0, 1, size) or (windows[-1][1] == 1 and not follows_rows)
    window_of_all = make("slice", [view], tuple(zip(*windows, strict=True)))
    return view_of(source, reshape(window_of_all, shape), frame.place, dense=dense, axes=axes)


def _window(frame: Frame, key: Value, size: Size) -> tuple[Size, int, Size] | SlicePositions:
    """Return the start, step and count of a slice, or a Window if its step is not a constant."""
    if all(part.is_none or isinstance(part.known, int) for part in key.items):
        known = slice(*(part.known for part in key.items))
        if known.step != 0:
            return indexing.slice_window(size, known)
    window = slice_window(frame, key, size_value(size))
    if window.step.known is None:
        return window
    return _as_size(window.start.expr), window.step.known, frame.size(window.count.expr)


def _with_varying_step(frame: Frame, view: Expr, axis: int, window: SlicePositions) -> Expr:
    order = list(range(view.ndim))
    order[0], order[axis] = axis, 0
    turned = transpose(view, order)
    type = ArrayType(view.dtype, view.ndim, dense=False)
    reference = frame.primitive("array_step", [turned, *(part.expr for part in window)], type)
    sizes = [size if isinstance(size, int) else None for size in turned.shape[1:]]
    stepped = unpack(frame, Array(view.dtype, (None, *sizes), dense=False), [reference])
    return transpose(stepped.expr, order)


def _leading_mask(items: Sequence[Value]) -> Value | None:
    whole = all(item.kind == _WHOLE_AXIS.kind for item in items[1:])
    return items[0] if _is_mask(items[0]) and whole else None


def _without_masks(frame: Frame, items: Sequence[Value]) -> list[Value]:
    spread = (frame.call(np.nonzero, item).items if _is_mask(item) else [item] for item in items)
    return [each for part in spread for each in part]


def _check_masks(frame: Frame, source: Value, items: Sequence[Value]) -> None:
    sizes = iter(source.expr.shape)
    for item in (item for item in items if not item.is_none):
        for own in item.expr.shape if _is_mask(item) else [None]:
            size = next(sizes)
            if own is not None and own != size:
                differ = make("ne", [size_expr(own), size_expr(size)])
                frame.raise_if(differ, IndexError, "boolean index did not match indexed array")


def _gather(frame: Frame, source: Value, items: Sequence[Value]) -> Value:
    _check_masks(frame, source, items)
    items = _without_masks(frame, items)
    sliced = [item if item.form is slice else _WHOLE_AXIS for item in items if not item.is_none]
    view = _view(frame, source, sliced).expr
    indices = iter(broadcast_together(frame, [item for item in items if item.is_array]))
    sizes = iter(map(size_expr, view.shape))
    key: list[object] = []
    for item in items:
        size = None if item.is_none else next(sizes)
        if size is None or item.form is slice:
            key.append(size if size is None else slice(None))
        elif item.is_array:
            key.append(make("wrap_index", [cast_to(next(indices).expr, DType.INDEX), size]))
        else:
            key.append(checked_position(frame, item, size))
    return materialize(frame, tensor(indexing.getitem, view, tuple(key)))


def _scatter(frame: Frame, target: Value, items: Sequence[Value], value: Value) -> None:
    _check_masks(frame, target, items)
    mask, view = _leading_mask(items), target.expr
    if mask is not None and not value.is_array:
        spread = array(reshape(mask.expr, mask.expr.shape + (1,) * (view.ndim - mask.expr.ndim)))
        element = to_dtype(frame, value, view.dtype, weak=False)
        assign_elementwise(frame, view, partial(apply, "where"), [spread, element, target])
        return
    items = _without_masks(frame, items)
    if len(items) == 1:
        frame.call(prelude.arrays.scatter, target, items[0], value)
    else:
        # Gathering the flat position of each element finds where the values go, for any subscript.
        places = _gather(frame, frame.call(prelude.arrays.flat_positions, target), items)
        frame.call(prelude.arrays.scatter_flat, target, places, value)
