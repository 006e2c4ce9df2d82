"""What a tensor rule can compute from sizes, axes and windows.

A shape, an order of axes and a set of axes are all tuples, so a few functions on tuples serve them.
If `sum(A, axis=k)` has matched with `k = (1,)` and a cube, `without(axes(A), k)` is `(0, 2)`: the
axes that are left. A *window* is what a slice takes, a tuple with a `Range` for each axis.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from eqsat.errors import RuleError, ShapeError, TypeCheckError
from eqsat.ir import DType, Expr, Size, apply, as_expr, const, make, tensors
from eqsat.ir.functions import FUNCTIONS
from eqsat.ir.indexing import slice_window
from eqsat.ir.promotion import width
from eqsat.ir.sizes import canonical
from eqsat.ir.symbols import as_shape, as_size, as_sizes


class BeyondAxis(RuleError):
    """A slice that leaves its axis, or an extreme of no elements. Symbolic sizes would hide it."""


@dataclass(frozen=True)
class Range:
    """The positions that a slice takes from one axis. Only a proof leaves the step unknown."""

    start: Size
    step: Size
    count: Size

    def at(self, position: Size) -> Size:
        return canonical(self.start + position * self.step)

    def part(self, inner: "Range") -> "Range":
        """What means nothing is left out, or slices of slices could differ in it without end."""
        if inner.count == 0:
            return Range(0, 1, 0)
        step = 1 if inner.count == 1 else canonical(self.step * inner.step)
        return Range(self.at(inner.start), step, inner.count)

    def shifted(self, offset: Size) -> "Range":
        return Range(canonical(self.start + offset), self.step, self.count)

    def end(self, is_upper: bool) -> Size:
        last = self.at(self.count - 1)
        if isinstance(self.step, Expr):
            return apply("where", self.step > 0 if is_upper else self.step < 0, last, self.start)
        return last if is_upper == (self.step > 0) else self.start


Window = tuple[Range, ...]


def window_of(starts: Any, steps: Any, counts: Any) -> Window:
    return tuple(map(Range, starts, steps, counts))


def plain(value: Any) -> Any:
    """Return an attribute as a node holds it, with ints for literals and canonical sizes."""
    if isinstance(value, tuple):
        return tuple(map(plain, value))
    return as_size(value) if isinstance(value, Expr) else value


def _items(value: Any) -> tuple[Any, ...]:
    """One axis may stand for a tuple of them, as it may in NumPy."""
    items = plain(value)
    return items if isinstance(items, tuple) else (items,)


def sole(value: Any) -> Any:
    """The axes of a reduction are a tuple, which stands for a number if it has just one."""
    return value[0] if isinstance(value, tuple) and len(value) == 1 else value


def _places(key: Any, length: int) -> list[int]:
    return [tensors.as_axis(place, length) for place in _items(key)]


def subscript(container: Any, key: Any) -> Any:
    """Return `container[key]`, for a tensor or a tuple."""
    parts = key if isinstance(key, tuple) else (key,)
    has_ranges = any(isinstance(part, Range) for part in parts)
    if not isinstance(container, tuple):
        return _windowed(as_expr(container), parts) if has_ranges else as_expr(container)[key]
    if has_ranges:
        if len(container) != len(parts):
            raise ShapeError("the two windows differ in their number of axes")
        pairs = zip(map(_as_range, container), map(_as_range, parts), strict=True)
        return tuple(outer.part(inner) for outer, inner in pairs)
    if isinstance(key, slice):
        start, step, count = map(int, slice_window(len(container), key))  # type: ignore[arg-type]
        return tuple(container[start + k * step] for k in range(count))
    picked = tuple(container[place] for place in _places(key, len(container)))
    return picked if isinstance(key, tuple) else picked[0]


def _as_range(value: Any) -> Range:
    if not isinstance(value, Range):
        raise TypeCheckError(f"expected the range of one axis of a window, not {value}")
    return value


def _windowed(tensor: Expr, parts: tuple[Any, ...]) -> Expr:
    """A window lines up with the last axes and leaves one of size 1, as broadcasting does."""
    if len(parts) < tensor.ndim:
        raise ShapeError(f"a window on {len(parts)} axes does not suit the shape {tensor.shape}")
    ranges = {}
    for axis, size in enumerate(tensor.shape):
        part = parts[axis - tensor.ndim]
        each = Range(*slice_window(size, part)) if isinstance(part, slice) else _as_range(part)
        is_stretched = size == 1 and each.count != 0 and (each.start, each.count) != (0, 1)
        ranges[axis] = Range(0, 1, 1) if is_stretched else each
    return _sliced(tensor, ranges)


def _sliced(tensor: Expr, ranges: dict[int, Range]) -> Expr:
    window = [ranges.get(axis) or Range(0, 1, size) for axis, size in enumerate(tensor.shape)]
    starts, steps, counts = ([getattr(x, field) for x in window] for field in Range.__match_args__)
    try:
        return make("slice", [tensor], (as_sizes(starts), tuple(steps), as_shape(counts)))
    except ShapeError as error:
        raise BeyondAxis(str(error)) from None


def take(operand: Any, positions: Any, axis: Any) -> Expr:
    """Subscript one axis with integers or a range, or several axes with a range each."""
    tensor = as_expr(operand)
    if isinstance(positions, Expr):
        return tensor[(*[slice(None)] * tensors.as_axis(axis, tensor.ndim), positions)]
    ranges, axes = _items(positions), _places(axis, tensor.ndim)
    if len(ranges) != len(axes):
        raise ShapeError(f"take has {len(ranges)} ranges for {len(axes)} axes")
    return _sliced(tensor, dict(zip(axes, map(_as_range, ranges), strict=True)))


def _shape(operand: Any) -> tuple[Size, ...]:
    if isinstance(operand, tuple):
        return tuple(_as_range(each).count for each in operand)
    return as_expr(operand).shape


def _size(operand: Any, axis: Any) -> Size:
    shape = _shape(operand)
    return shape[tensors.as_axis(sole(axis), len(shape))]


def _length(items: Any) -> Size:
    if isinstance(items, Expr) and items.shape:
        raise TypeCheckError("len takes a tuple or a range; for a tensor, write size(A, 0)")
    return items.count if isinstance(items, Range) else len(_items(items))


def _of_ranges(field: str) -> Callable[[Any], Any]:
    def read(ranges: Any) -> Any:
        return (
            tuple(map(read, ranges))
            if isinstance(ranges, tuple)
            else getattr(_as_range(ranges), field)
        )

    return read


def _extreme(name: str) -> Callable[..., Any]:
    def choose(*operands: Any, **options: Any) -> Any:
        if len(operands) == 1 and isinstance(operands[0], Range):
            return operands[0].end(is_upper=name == "max")
        if len(operands) == 1:  # A scalar is a tensor too, with no axes to reduce.
            tensor = as_expr(operands[0])
            if any(tensor.shape[k] == 0 for k in tensors.as_axes(options.get("axis"), tensor.ndim)):
                raise BeyondAxis(f"{name} of an empty axis has no value")
            return tensors.reduce(name, tensor, **options)
        return FUNCTIONS[name](*operands, **options)

    return choose


def _range(first: Any, stop: Any = None) -> Range:
    start, end = (0, as_size(first)) if stop is None else (as_size(first), as_size(stop))
    return Range(start, 1, canonical(end - start))


def _long(operand: Any) -> tuple[int, ...]:
    shape = operand.shape if isinstance(operand, Expr) else _items(operand)
    return tuple(axis for axis, size in enumerate(shape) if size != 1)


def _without(items: Any, places: Any) -> tuple[Any, ...]:
    values = _items(items)
    dropped = _places(places, len(values))
    return tuple(value for place, value in enumerate(values) if place not in dropped)


def _put(items: Any, place: Any, value: Any) -> tuple[Any, ...]:
    values = list(_items(items))
    values[tensors.as_axis(place, len(values))] = plain(value)
    return tuple(values)


def _find(items: Any, wanted: Any) -> Any:
    values = _items(items)
    places = tuple(values.index(each) for each in _items(wanted) if each in values)
    if not (places or isinstance(wanted, tuple)):
        raise ShapeError(f"{wanted} is not among {values}")
    return places if isinstance(wanted, tuple) else places[0]


def _padded(operand: Any, ndim: Any) -> Expr:
    tensor = as_expr(operand)
    return tensors.reshape(
        tensor, (1,) * (tensors.as_int(ndim, "a rank") - tensor.ndim) + tensor.shape
    )


def joined(operands: Any, axis: Any = 0) -> Expr:
    """Concatenate, and copy no part twice: one that is joined along the same axis is opened."""
    whole = tensors.concatenate(operands, axis)
    parts = [
        part
        for arg in whole.args
        for part in (arg.args if (arg.op, arg.attrs) == (whole.op, whole.attrs) else [arg])
    ]
    return make("concatenate", parts, whole.attrs)


def constants(dtype: DType) -> dict[str, Callable[..., Any]]:
    """Return the builders of constant tensors, which in a rule have its dtype."""

    def filled(value: int) -> Callable[[Any], Expr]:
        return lambda shape: tensors.broadcast_to(const(value, dtype), shape)

    def eye(*sizes: Any, **options: Any) -> Expr:
        return FUNCTIONS["eye"](*sizes, **{"dtype": dtype, **options})

    return {"zeros": filled(0), "ones": filled(1), "eye": eye}


# These give no tensor, so a pattern does not look into their operands.
MEASURES: dict[str, Callable[..., Any]] = {
    "shape": _shape,
    "size": _size,
    "ndim": lambda operand: len(_shape(operand)),
    "axes": lambda operand: tuple(range(len(_shape(operand)))),
    "dtype": lambda operand: as_expr(operand).dtype,
    "variable": lambda operand: as_expr(operand).op == "var",
    "different": lambda first, second: as_expr(first) is not as_expr(second),
    "width": width,
    "len": _length,
    "long": _long,
    "without": _without,
    "put": _put,
    "find": _find,
    "range": _range,
    "start": _of_ranges("start"),
    "step": _of_ranges("step"),
}
IN_TENSOR_RULES: dict[str, Callable[..., Any]] = {
    **MEASURES,
    "take": take,
    "padded": _padded,
    "min": _extreme("min"),
    "max": _extreme("max"),
}
