"""What a call's arguments look like, which decides whether compiled code can serve the call."""

from collections.abc import Container, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from eqsat.errors import ArgumentError, TypeCheckError
from eqsat.frontend.dlpack import as_numpy
from eqsat.frontend.source.builder.kinds import (
    MAX_NESTING,
    Array,
    Number,
    Static,
    VariableTuple,
    order_of,
)
from eqsat.ir import DType, as_dtype
from eqsat.ir.statements import Layout

# Code is specialised on the length of a list with at most this many items, as it is on a shape.
LONGEST_SPREAD = 8

_PYTHON_NUMBERS = {
    bool: Number(DType.BOOL, weak=True),
    int: Number(DType.INDEX, weak=True),
    float: Number(DType.FLOAT64, weak=True),
}
_NOT_CALLED = ("__new__", "__init__", "__repr__", "__getnewargs__", "__hash__", "__reduce__")


class ArrayArgument(NamedTuple):
    dtype: DType
    layout: Layout
    writable: bool


class Composite(NamedTuple):
    """A tuple, a range or a slice."""

    form: type
    items: tuple[Hashable, ...]


class Listed(NamedTuple):
    """A list, by the different descriptions of its elements."""

    items: tuple[Hashable, ...]
    is_subclass: bool


@dataclass(frozen=True)
class Fixed:
    """Numbers that are compiled in, such as an axis. `text` tells 1 from 1.0 and from True."""

    value: Any = field(compare=False)
    text: str


def can_be_fixed(value: Any) -> bool:
    if isinstance(value, tuple):
        return all(each is None or can_be_fixed(each) for each in value)
    return type(value) in _PYTHON_NUMBERS or isinstance(value, np.integer)


def has_constant(description: Hashable) -> bool:
    """Whether the value itself of an argument, or of a part of it, is compiled in."""
    if isinstance(description, Composite | Listed):
        return any(map(has_constant, description.items))
    return isinstance(description, Fixed | Static)


def parts_of(value: Any) -> Sequence[Any]:
    return value if isinstance(value, tuple) else (value.start, value.stop, value.step)


def describe(value: Any, *, depth: int = 0, in_list: bool = False) -> Hashable:
    """Return all that compiled code assumes of a value, apart from its sizes."""
    if number := _PYTHON_NUMBERS.get(type(value)):
        return number
    if depth > MAX_NESTING:
        raise ArgumentError(
            f"lists and tuples may nest {MAX_NESTING} deep, and not hold themselves"
        )
    if isinstance(value, np.ndarray | np.generic) and not isinstance(value, str):
        return _describe_array(value, in_list)
    check_not_overriding(type(value))
    if isinstance(value, tuple | range | slice):
        items = (describe(item, depth=depth + 1, in_list=in_list) for item in parts_of(value))
        return Composite(type(value), tuple(items))
    if isinstance(value, list):
        types, is_subclass = set(map(type, value)), type(value) is not list
        if types <= _PYTHON_NUMBERS.keys():
            items = (kind for type, kind in _PYTHON_NUMBERS.items() if type in types)
        else:
            items = (describe(item, depth=depth + 1, in_list=True) for item in value)
        return Listed(tuple(dict.fromkeys(items)), is_subclass)
    if isinstance(value, int | float):
        base = _PYTHON_NUMBERS[int if isinstance(value, int) else float]
        return replace(base, subclass=type(value))
    if isinstance(value, str):
        return Static(value)
    if isinstance(value, complex | dict | set | bytearray) or hasattr(type(value), "__array__"):
        advice = "Give it numbers, tuples, lists, or arrays from np.asarray"
        raise ArgumentError(f"a scripted function cannot take a {type(value).__name__}. {advice}")
    return Static(value)


def check_not_overriding(kind: type) -> None:
    """A subclass of a number, a tuple or a list computes as its base, so it must act as that."""
    base = next((each for each in (int, float, tuple, list) if issubclass(kind, each)), kind)
    for owner in (each for each in kind.__mro__ if base is not kind and each.__module__ != "enum"):
        for name, member in vars(owner).items():
            is_own = isinstance(member, FunctionType) and member.__module__ != "enum"
            if is_own and hasattr(base, name) and name not in _NOT_CALLED:
                raise ArgumentError(f"{kind.__name__} has its own {name}, which is not supported")


def _describe_array(value: Any, in_list: bool) -> Hashable:
    if isinstance(value, np.ndarray) and type(value) not in (np.ndarray, np.memmap):
        raise ArgumentError(f"{type(value).__name__} has a meaning of its own. Use np.asarray")
    try:
        dtype = as_dtype(value.dtype)
    except TypeCheckError:
        raise ArgumentError(f"a scripted function cannot take the dtype {value.dtype}") from None
    if not value.ndim:
        return Number(dtype, weak=False, boxed=isinstance(value, np.ndarray))
    flags = value.flags
    if not in_list:
        return ArrayArgument(dtype, simple_layout(value), flags.writeable)
    if not (flags.aligned and value.dtype.isnative):
        raise ArgumentError("an array in a list must be aligned, and in the machine's byte order")
    return Array(dtype, (None,) * value.ndim, flags.c_contiguous, order_of(value), flags.writeable)


def table_kind(numbers: list[Any]) -> VariableTuple:
    """Return the kind of a constant sequence of Python numbers of one type."""
    return VariableTuple(_PYTHON_NUMBERS[type(numbers[0])])


def simple_layout(value: np.ndarray[Any, Any]) -> Layout:
    """C order, Fortran order, or any strides at all in the order that they have."""
    axes = tuple(range(value.ndim))
    if value.flags.c_contiguous:
        return Layout(axes, value.ndim)
    if value.flags.f_contiguous:
        return Layout(axes[::-1], value.ndim)
    return Layout(order_of(value) or axes, 0)


def sizes_in(values: Sequence[Any]) -> Iterator[int]:
    """Yield the sizes of arrays and the lengths of lists, except of those that are in lists."""
    for value in values:
        if isinstance(value, np.ndarray):
            yield from value.shape
        elif isinstance(value, list):
            yield min(len(value), LONGEST_SPREAD + 1)
        elif isinstance(value, tuple):
            yield from sizes_in(value)


class CallArgs(NamedTuple):
    """`described` has the parameters that the caller gave, and `values` their values."""

    described: tuple[tuple[str, Hashable], ...]
    values: tuple[Any, ...]
    sizes: tuple[int, ...]

    @classmethod
    def of(cls, given: Mapping[str, Any], fixed: Container[str]) -> "CallArgs":
        """The numbers of the parameters in `fixed` are compiled in."""
        values = tuple(map(as_numpy, given.values()))
        described = tuple(
            (name, Fixed(v, repr(v)) if name in fixed and can_be_fixed(v) else describe(v))
            for name, v in zip(given, values, strict=True)
        )
        return cls(described, values, tuple(sizes_in(values)))

    def is_like(self, other: "CallArgs") -> bool:
        """Whether the two differ in nothing but the layouts of arrays."""
        return self.sizes == other.sizes and _alike(self.described, other.described)

    def outline(self) -> dict[str, str]:
        """Describe each argument for a message."""
        pairs = zip(self.described, self.values, strict=True)
        return {n: d.text if isinstance(d, Fixed) else _outline(value) for (n, d), value in pairs}


def _alike(one: Any, other: Any) -> bool:
    if isinstance(one, ArrayArgument) and isinstance(other, ArrayArgument):
        return one.dtype is other.dtype and len(one.layout.order) == len(other.layout.order)
    if isinstance(one, tuple) and isinstance(other, tuple):
        return len(one) == len(other) and all(map(_alike, one, other))
    return bool(one == other)


def _outline(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return f"{value.dtype.name}{list(value.shape)}"
    if isinstance(value, tuple):
        return f"({', '.join(map(_outline, value))})"
    if isinstance(value, list):
        return f"a list of length {len(value)}"
    return type(value).__name__ if isinstance(value, int | float | np.number) else repr(value)


class Symbol(NamedTuple):
    """A size that varies. Sizes with the same symbol are equal."""

    number: int


Pattern = tuple[int | Symbol, ...]


def matches(pattern: Pattern, sizes: Sequence[int]) -> bool:
    seen: dict[Symbol, int] = {}
    return all(
        size == (seen.setdefault(wanted, size) if isinstance(wanted, Symbol) else wanted)
        for wanted, size in zip(pattern, sizes, strict=True)
    )


def generalised(earlier: Sequence[Pattern], sizes: Sequence[int]) -> Pattern:
    """Return the pattern to compile for next.

    The first fixes every size. The second frees those that varied, and keeps those equal that
    varied together. The third lets them differ, and the fourth frees them all.
    """
    if not earlier:
        return tuple(sizes)
    symbols: dict[Hashable, Symbol] = {}
    pattern: list[int | Symbol] = []
    for position, (old, size) in enumerate(zip(earlier[-1], sizes, strict=True)):
        key = (old, size) if len(earlier) == 1 else position
        stays = old == size and len(earlier) < 3
        pattern.append(size if stays else symbols.setdefault(key, Symbol(len(symbols))))
    return tuple(pattern)
