"""NumPy's subscripts: slices, None, `...`, integers and integer tensors."""

from typing import Any

from eqsat.errors import OutOfRangeError, ShapeError, TypeCheckError
from eqsat.ir.build import make
from eqsat.ir.expr import Expr, Size
from eqsat.ir.promotion import as_expr, cast
from eqsat.ir.shapes import broadcast_shapes
from eqsat.ir.sizes import canonical, is_nonnegative, larger, smaller
from eqsat.ir.symbols import as_size
from eqsat.ir.tensors import as_int, ramp, reshape, strided_slice
from eqsat.ir.types import DType


def load(source: Expr, *indices: Any) -> Expr:
    """Return the elements of `source` at one index, or tensor of indices, for each axis."""
    return make("load", [source, *map(_as_index, indices)])


def _as_index(value: Any) -> Expr:
    index = as_expr(value)
    if index.dtype is not DType.INDEX and not index.dtype.is_integer:
        raise TypeCheckError(f"a subscript must be an integer, not {index.dtype}")
    return cast(index, DType.INDEX)


def slice_window(size: Size, window: slice) -> tuple[Size, int, Size]:
    """Return the first position, the step and the count that a slice takes from an axis."""
    step = 1 if window.step is None else as_int(window.step, "a step")
    if step == 0:
        raise ShapeError("a slice step cannot be zero")
    first, last = (0, size) if step > 0 else (-1, size - 1)
    low_end, high_end = (window.start, window.stop)[:: 1 if step > 0 else -1]
    low, low_is_from_end = _position(low_end, size, first)
    high, high_is_from_end = _position(high_end, size, last)
    # Clamping the ends only outward gives A[2:], A[1:-1] and A[:-2] the same count.
    low = larger(low, first) if low_is_from_end else low
    high = high if high_is_from_end else smaller(high, last)
    count = canonical((larger(high - low, 0) + abs(step) - 1) // abs(step))
    return smaller(low, last) if step > 0 else larger(high, first), step, count


def _position(end: Any, size: Size, default: Size) -> tuple[Size, bool]:
    """Return where an end of a slice lies, and whether it counts from the end of the axis."""
    if end is None:
        return canonical(default), False
    offset = as_size(end)
    if is_nonnegative(offset):
        return offset, False
    if is_nonnegative(-1 - offset):
        return size + offset, True
    raise TypeCheckError(f"the sign of the slice bound {offset} must follow from its bounds")


def getitem(source: Expr, key: Any) -> Expr:
    """Return `source[key]`."""
    written = list(key) if isinstance(key, tuple) else [key]
    items = _spell_out(written, source.ndim)
    subscripts = [item for item in items if item is not None]
    if not any(item is None or isinstance(item, slice) for item in items):
        _check_literals(source, subscripts)
        return load(source, *subscripts) if subscripts or source.op == "var" else source
    if all(isinstance(item, slice) or _is_literal(item) for item in subscripts):
        _check_literals(source, subscripts)
        if all(
            isinstance(s, slice) or _fits(s, n)
            for s, n in zip(subscripts, source.shape, strict=True)
        ):
            return _view(source, items)
    return _gather(source, items, _indices_are_adjacent(written))


def _spell_out(items: list[Any], ndim: int) -> list[Any]:
    """Replace `...`, written or implied, by whole slices, and numbers by expressions."""
    used = sum(item is not None and item is not Ellipsis for item in items)
    gaps = [place for place, item in enumerate(items) if item is Ellipsis]
    if used > ndim or len(gaps) > 1:
        raise ShapeError(f"too many subscripts for {ndim} dimensions")
    gap = gaps[0] if gaps else len(items)
    items = [*items[:gap], *[slice(None)] * (ndim - used), *items[gap + 1 :]]
    return [item if item is None or isinstance(item, slice) else _as_index(item) for item in items]


def _is_literal(item: Any) -> bool:
    return isinstance(item, Expr) and item.op == "const"


def _fits(index: Expr, size: Size) -> bool:
    return is_nonnegative(size - max(index.value + 1, -index.value))


def _check_literals(source: Expr, subscripts: list[Any]) -> None:
    for item, size in zip(subscripts, source.shape, strict=True):
        if _is_literal(item) and isinstance(size, int) and not _fits(item, size):
            raise OutOfRangeError(f"index {item} is out of range for an axis of size {size}")


def _view(source: Expr, items: list[Any]) -> Expr:
    sizes = iter(source.shape)
    windows: list[tuple[Size, int, Size]] = []
    shape: list[Size] = []
    for item in items:
        if item is None:
            shape.append(1)
        elif isinstance(item, slice):
            windows.append(slice_window(next(sizes), item))
            shape.append(windows[-1][2])
        else:
            size = next(sizes)
            windows.append((item.value if item.value >= 0 else size + item.value, 1, 1))
    starts, steps, counts = zip(*windows, strict=True) if windows else ((), (), ())
    return reshape(strided_slice(source, starts, steps, counts), shape)


def _indices_are_adjacent(items: list[Any]) -> bool:
    places = [
        place
        for place, item in enumerate(items)
        if item is not None and item is not Ellipsis and not isinstance(item, slice)
    ]
    return places == list(range(places[0], places[-1] + 1))


def _gather(source: Expr, items: list[Any], adjacent: bool) -> Expr:
    """Load with a tensor of indices for every axis; a slice becomes a ramp."""
    gathered = broadcast_shapes(item.shape for item in items if isinstance(item, Expr))
    # NumPy puts the gathered axes where the indices stand, or first if they stand apart.
    place = next(k for k, item in enumerate(items) if isinstance(item, Expr)) if adjacent else 0
    plain = sum(not isinstance(item, Expr) for item in items)
    sizes = iter(source.shape)
    indices: list[Expr] = []
    shape: list[Size] = []
    for item in items:
        if isinstance(item, Expr):
            next(sizes)
            trailing = (1,) * (plain - place) if item.shape else ()
            indices.append(reshape(item, item.shape + trailing))
        elif item is None:
            shape.append(1)
        else:
            start, step, count = slice_window(next(sizes), item)
            following = plain - len(shape) - 1 + (len(gathered) if len(shape) < place else 0)
            indices.append(reshape(ramp(start, step, count), (count, *[1] * following)))
            shape.append(count)
    return reshape(load(source, *indices), (*shape[:place], *gathered, *shape[place:]))
