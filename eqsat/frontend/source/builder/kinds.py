"""Kinds: what the compiler knows of a Python value.

A variable that has different kinds on different paths gets their union, with a tag at run time.
So `total = 0` stays Python's int until the first `total += a[i]`, just as it does in Python.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any, NamedTuple

from eqsat.frontend.source.errors import TooLarge
from eqsat.ir import DType, Expr

MAX_NESTING = 12
MAX_PARTS = 4096

Order = tuple[int, ...]
"""The axes of an array, from the largest stride to the smallest. That of C is empty."""


class Kind:
    """The base of all kinds."""


@dataclass(frozen=True)
class Number(Kind):
    """A weak number is Python's own. `known` is its value, if that is the same on every path.

    A boxed number is an array with no dimensions. `subclass` is one of int or float, as an enum is.
    """

    dtype: DType
    weak: bool
    known: Expr | None = None
    boxed: bool = False
    subclass: type | None = None

    @property
    def is_whole(self) -> bool:
        return not self.dtype.is_float


@dataclass(frozen=True, eq=False)
class Static(Kind):
    """An object that exists only at compile time: None, a string, a dtype, a module."""

    value: Any

    @property
    def _key(self) -> object:
        is_plain = type(self.value) is str or type(self.value).__module__ == "numpy.dtypes"
        return (type(self.value), self.value) if is_plain else id(self.value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Static) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)


@dataclass(frozen=True)
class Functions(Kind):
    """One of some Python functions. The IR holds the number that the program gave it."""

    members: tuple[Any, ...]


@dataclass(frozen=True)
class Record(Kind):
    """A fixed number of parts: a tuple, a range, a slice, a closure. `form` says which."""

    form: Hashable
    items: tuple[Kind, ...]
    parts: int = field(init=False, compare=False)  # at all depths

    def __post_init__(self) -> None:
        options = (option for item in self.items for option in options_of(item))
        parts = len(self.items) + sum(each.parts for each in options if isinstance(each, Record))
        if parts > MAX_PARTS:
            raise TooLarge(f"a tuple or a display may have {MAX_PARTS:,} parts. Use an array")
        object.__setattr__(self, "parts", parts)

    @property
    def is_tuple(self) -> bool:
        return isinstance(self.form, type) and issubclass(self.form, tuple)


class Template(NamedTuple):
    """The form of a record whose items are the numbers for `str.format`."""

    text: str
    exact: bool = True  # or else it names the type of a list or an array in place of the contents


class Turned(NamedTuple):
    """The form of a record that holds a buffer, which Python gets with its axes in this order."""

    axes: tuple[int, ...]


class FixedList(tuple[Any, ...]):
    """The form of a list of arrays from NumPy. It cannot change, so each keeps its own shape."""


@dataclass(frozen=True)
class Array(Kind):
    """A size of None varies. A dense array is in C order, with no gaps.

    A view is a new object, even if it shows all of its source. So `origin` numbers the place that
    made it, and is 0 for any other array. If that varies it is None, and the IR holds the number.
    """

    dtype: DType
    shape: tuple[int | None, ...]
    dense: bool = True
    order: Order = ()
    writable: bool = True
    origin: int | None = 0


def normal_order(order: Iterable[int], shape: Sequence[object]) -> Order:
    """An axis of size one has no place of its own in the order."""
    order = tuple(order)
    wide = [axis for axis in order if shape[axis] != 1]
    return () if wide == sorted(wide) else order


def order_of(array: Any) -> Order:
    """Return the order of one of NumPy's arrays. It keeps a broadcast axis where it is."""
    moving = [k for k in range(array.ndim) if array.strides[k] and array.shape[k] > 1]
    by_stride = iter(sorted(moving, key=lambda k: -abs(array.strides[k])))
    return normal_order(
        (next(by_stride) if k in moving else k for k in range(array.ndim)), array.shape
    )


@dataclass(frozen=True)
class Union(Kind):
    """One of several kinds, none of which is a union. With no options, there is no value."""

    options: tuple[Kind, ...]


NOTHING: Kind = Union(())
NONE = Static(None)
UNBOUND = Static(object())
INDEX = Number(DType.INDEX, weak=True)


@dataclass(frozen=True)
class VariableTuple(Kind):
    """A tuple whose length varies. The IR holds it as a list that never changes."""

    item: Kind


@dataclass
class Progress:
    """Whether a translation has learnt something that its earlier part should have known."""

    changed: bool = False


@dataclass(eq=False)
class ListSite:
    """The lists that one place in the source makes. Sites whose lists can meet are merged."""

    progress: Progress
    item: Kind = NOTHING
    written: bool = False
    has_subclass: bool = False
    merged_into: ListSite | None = field(default=None, repr=False)

    @property
    def root(self) -> ListSite:
        site = self
        while site.merged_into:
            site = site.merged_into
        return site

    def admit(self, kind: Kind) -> None:
        """Widen the kind of the elements."""
        wider = join(self.root.item, kind)
        if wider != self.root.item:
            self.root.item, self.progress.changed = join(self.root.item, wider), True

    def merge(self, other: ListSite) -> None:
        kept, lost = self.root, other.root
        if kept is not lost:
            lost.merged_into, self.progress.changed = kept, True
            kept.written |= lost.written
            kept.has_subclass |= lost.has_subclass
            kept.admit(lost.item)


@dataclass(frozen=True, eq=False)
class List(Kind):
    site: ListSite

    @property
    def item(self) -> Kind:
        return self.site.root.item

    def __eq__(self, other: object) -> bool:
        return isinstance(other, List) and self.site.root is other.site.root

    def __hash__(self) -> int:
        return 0  # sites merge while kinds are in use as keys


def options_of(kind: Kind) -> tuple[Kind, ...]:
    return kind.options if isinstance(kind, Union) else (kind,)


def is_sequence(kind: Kind) -> bool:
    return isinstance(kind, List | VariableTuple) or (isinstance(kind, Record) and kind.is_tuple)


def within(kind: Kind) -> list[Kind]:
    """List a kind and the kinds of all that its values hold, apart from unions."""
    found, pending = dict[Kind, None](), [kind]
    while pending:
        for option in options_of(pending.pop()):
            if option not in found:
                found[option] = None
                pending += option.items if isinstance(option, Record) else ()
                pending += [option.item] if isinstance(option, List | VariableTuple) else ()
    return list(found)


def family(kind: Kind) -> object:
    """Kinds of one family join to one kind, and others to a union."""
    match kind:
        case Number(dtype, weak, _, boxed, subclass):
            return (dtype, Array) if boxed else (dtype, subclass or weak)
        case Array(dtype, shape, _, order, writable):
            return Array, dtype, len(shape), order, writable
        case Record(form, items):
            return VariableTuple if form is tuple else (form, len(items))
    return kind if isinstance(kind, Static) else type(kind)


def join(left: Kind, right: Kind) -> Kind:
    """Return the least kind that holds both."""
    if left == right:
        return left
    merged = {family(option): option for option in options_of(left)}
    for option in options_of(right):
        key = family(option)
        merged[key] = _join_in_family(merged[key], option) if key in merged else option
    # Python's numbers come first, so that a branch and the loop around it agree on the tags.
    options = tuple(sorted(merged.values(), key=lambda o: not (isinstance(o, Number) and o.weak)))
    return options[0] if len(options) == 1 else Union(options)


def join_all(kinds: Iterable[Kind]) -> Kind:
    return reduce(join, kinds, NOTHING)


def _join_in_family(left: Kind, right: Kind) -> Kind:
    match left, right:
        case _ if left == right:
            return left
        case Number() as number, _:
            return replace(number, known=None)
        case Array() as one, Array() as other:
            sizes = (a if a == b else None for a, b in zip(one.shape, other.shape, strict=True))
            dense = one.dense and other.dense
            origin = one.origin if one.origin == other.origin else None
            return replace(one, shape=tuple(sizes), dense=dense, origin=origin)
        case Record(form, items), Record(_, others) if len(items) == len(others):
            return Record(form, tuple(map(join, items, others)))
        case Functions(members), Functions(others):
            return Functions(tuple(dict.fromkeys(members + others)))
        case List(site), List(other):
            site.merge(other)
            return left
    return VariableTuple(join(element_kind(left), element_kind(right)))


def element_kind(kind: Kind) -> Kind:
    """Return the kind of any element of a list or a tuple."""
    if isinstance(kind, Record):
        return join_all(kind.items)
    assert isinstance(kind, List | VariableTuple)
    return kind.item


def without_values(kind: Kind, *, floats_only: bool = False) -> Kind:
    """Forget the values of numbers, so that calls can share a translation."""
    if isinstance(kind, Record):
        items = (without_values(item, floats_only=floats_only) for item in kind.items)
        return Record(kind.form, tuple(items))
    if isinstance(kind, Array) and kind.origin:
        return replace(kind, origin=None)
    forgets = isinstance(kind, Number) and (kind.dtype.is_float or not floats_only)
    return replace(kind, known=None) if isinstance(kind, Number) and forgets else kind


def describe(kind: Kind) -> str:
    """Name a kind as Python names the type."""
    match kind:
        case Number(subclass=type() as subclass):
            return subclass.__name__
        case Number(dtype, True):
            return {DType.INDEX: "int", DType.FLOAT64: "float"}.get(dtype, "bool")
        case Number(boxed=True):
            return "ndarray"
        case Number(dtype):
            return f"numpy.{dtype}"
        case Static(value):
            return type(value).__name__
        case Record(Template()):
            return "str"
        case Record(form):
            named = list if form is FixedList else getattr(form, "type", form)
            return named.__name__ if isinstance(named, type) else "function"
        case Union(options):
            return " or ".join(map(describe, options))
    return {Array: "ndarray", List: "list", VariableTuple: "tuple"}.get(type(kind), "function")
