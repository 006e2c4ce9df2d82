"""Values: a kind, and the IR that computes the value at the point being translated."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from types import NoneType
from typing import Any

import numpy as np

from eqsat.errors import Place, RunTimeRefusal
from eqsat.frontend.source.builder.kinds import (
    Array,
    Kind,
    Number,
    Order,
    Record,
    Static,
    Template,
    describe,
    normal_order,
    options_of,
    within,
)
from eqsat.frontend.source.errors import PathEnds, wrong_type
from eqsat.ir import DType, Expr, Size, const, fold, make, rewrite


@dataclass(frozen=True, eq=False)
class Value:
    """`parts` are the IR values of its kind's layout, except that an array's is a view.

    A record has `items` instead. A number that came out of a union has a second part, the same
    number as the union holds it, and an array's dtype has the array.
    """

    kind: Kind
    parts: tuple[Expr, ...] = ()
    items: tuple[Value, ...] = ()
    origin: Expr | None = None  # of an array whose kind leaves it open

    @property
    def expr(self) -> Expr:
        return self.parts[0]

    @property
    def known(self) -> Any:
        """The value of a number, if the compiler knows it, and else None."""
        known = self.kind.known if isinstance(self.kind, Number) else None
        return None if known is None else known.value

    @property
    def form(self) -> Hashable:
        return self.kind.form if isinstance(self.kind, Record) else None

    @property
    def is_tuple(self) -> bool:
        return isinstance(self.kind, Record) and self.kind.is_tuple

    @property
    def is_number(self) -> bool:
        return isinstance(self.kind, Number)

    @property
    def is_array(self) -> bool:
        return isinstance(self.kind, Array)

    @property
    def is_weak(self) -> bool:
        return isinstance(self.kind, Number) and self.kind.weak

    @property
    def is_boxed(self) -> bool:
        return isinstance(self.kind, Number) and self.kind.boxed

    @property
    def subclass(self) -> type | None:
        return self.kind.subclass if isinstance(self.kind, Number) else None

    @property
    def order(self) -> Order:
        return self.kind.order if isinstance(self.kind, Array) else ()

    @property
    def is_none(self) -> bool:
        return isinstance(self.kind, Static) and self.kind.value is None


def number(expr: Expr, *, weak: bool = True, known: Expr | None = None) -> Value:
    return Value(Number(expr.dtype, weak, expr if expr.op == "const" else known), (expr,))


def literal(value: Any) -> Value:
    """Return a Python or NumPy scalar."""
    base = int if isinstance(value, int) else float
    expr = const(base(value) if subclass_of(value) else value)
    weak = not isinstance(value, np.generic | np.ndarray)
    kind = Number(expr.dtype, weak, expr, isinstance(value, np.ndarray), subclass_of(value))
    return Value(kind, (expr,))


def subclass_of(value: Any) -> type | None:
    is_derived = isinstance(value, int | float) and not isinstance(value, np.generic)
    return type(value) if is_derived and type(value) not in (bool, int, float) else None


def size_value(size: Size) -> Value:
    return number(size) if isinstance(size, Expr) else literal(size)


def static(value: Any) -> Value:
    return Value(Static(value))


def record(form: Any, items: Iterable[Value]) -> Value:
    items = tuple(items)
    return Value(Record(form, tuple(item.kind for item in items)), items=items)


def array(
    view: Expr,
    *,
    dense: bool = True,
    order: Order = (),
    writable: bool = True,
    origin: int = 0,
) -> Value:
    shape = tuple(size if isinstance(size, int) else None for size in view.shape)
    kind = Array(view.dtype, shape, dense, normal_order(order, shape), writable, origin)
    return Value(kind, (view,))


def view_of(
    source: Value, view: Expr, place: Place, *, dense: bool, axes: Sequence[int | None] = ()
) -> Value:
    """`axes` has the source's axis for each of the view's, or None for a new one."""
    kind = source.kind if isinstance(source.kind, Array) else Array(view.dtype, ())
    kept = [axes.index(axis) for axis in kind.order or range(len(kind.shape)) if axis in axes]
    order = (*(k for k in range(view.ndim) if k not in kept), *kept) if axes else ()
    return array(view, dense=dense, order=order, writable=kind.writable, origin=origin_at(place))


def origin_at(place: Place) -> int:
    return place.line << 12 | place.column


def boxed(value: Value) -> Value:
    """Make an array with no dimensions of a NumPy scalar. Return any other value as it is."""
    return (
        Value(replace(value.kind, boxed=True), value.parts)
        if isinstance(value.kind, Number)
        else value
    )


def is_permuted(value: Value) -> bool:
    return any(isinstance(kind, Array) and bool(kind.order) for kind in within(value.kind))


def replaced(value: Value, old: Value, new: Value) -> Value:
    """Put one value in place of another, at any depth of a record."""
    if value is old or not value.items:
        return new if value is old else value
    return record(value.form, [replaced(item, old, new) for item in value.items])


def unsuited(message: str, *values: Value) -> PathEnds:
    """Python raises a TypeError here, unless one of the values can do more than is modelled."""
    kinds = [value.kind for value in values]
    objects = (k for k in kinds if isinstance(k, Static) and type(k.value) not in (str, NoneType))
    if any(objects) or any(isinstance(value.form, Template) for value in values):
        names = " and a ".join(map(describe, kinds))
        return PathEnds(RunTimeRefusal, f"this operation on a {names} is not supported")
    return wrong_type(message)


def is_dense(value: Value) -> bool:
    return isinstance(value.kind, Array) and value.kind.dense


def is_number_or_union(value: Value) -> bool:
    return all(isinstance(option, Number) for option in options_of(value.kind))


def folded(expr: Expr) -> Expr:
    """Compute every operator whose operands are constants."""
    return rewrite([expr], lambda node: fold(node) if node.args else None)[0]


def cast_to(expr: Expr, dtype: DType) -> Expr:
    """Cast, unless the dtype is right already."""
    if expr.dtype is dtype:
        return expr
    cast = make("cast", [expr], (dtype,))
    return folded(cast) if expr.op == "const" else cast


NONE_VALUE = static(None)
