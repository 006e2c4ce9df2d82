"""Values: a kind, and the IR that computes the value at the point being translated."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from eqsat.frontend.source.builder.kinds import Array, Kind, Number, Record, Static, options_of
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

    @property
    def expr(self) -> Expr:
        return self.parts[0]

    @property
    def known(self) -> Any:
        """The value of a number, if the compiler knows it, and else None."""
        is_known = isinstance(self.kind, Number) and self.kind.known is not None
        return self.kind.known.value if is_known else None  # type: ignore[attr-defined]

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
    def is_none(self) -> bool:
        return isinstance(self.kind, Static) and self.kind.value is None


def number(expr: Expr, *, weak: bool = True, known: Expr | None = None) -> Value:
    return Value(Number(expr.dtype, weak, expr if expr.op == "const" else known), (expr,))


def literal(value: Any) -> Value:
    """Return a Python or NumPy scalar."""
    expr, weak = const(value), not isinstance(value, np.generic | np.ndarray)
    return Value(Number(expr.dtype, weak, expr, isinstance(value, np.ndarray)), (expr,))


def size_value(size: Size) -> Value:
    return number(size) if isinstance(size, Expr) else literal(size)


def static(value: Any) -> Value:
    return Value(Static(value))


def record(form: Any, items: Iterable[Value]) -> Value:
    items = tuple(items)
    return Value(Record(form, tuple(item.kind for item in items)), items=items)


def array(view: Expr, *, dense: bool = True) -> Value:
    shape = tuple(size if isinstance(size, int) else None for size in view.shape)
    return Value(Array(view.dtype, shape, dense), (view,))


def is_dense(value: Value) -> bool:
    return isinstance(value.kind, Array) and value.kind.dense


def is_number_or_union(value: Value) -> bool:
    return all(isinstance(option, Number) for option in options_of(value.kind))


def folded(expr: Expr) -> Expr:
    """Compute every operator whose operands are constants."""
    return rewrite([expr], lambda node: fold(node) if node.args else None)[0]


def as_dtype(expr: Expr, dtype: DType) -> Expr:
    """Cast, unless the dtype is right already."""
    if expr.dtype is dtype:
        return expr
    cast = make("cast", [expr], (dtype,))
    return folded(cast) if expr.op == "const" else cast


NONE_VALUE = static(None)
