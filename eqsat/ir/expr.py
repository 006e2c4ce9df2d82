"""The expression node: typed, immutable and hash-consed.

Equal expressions are one object, so `==` and `hash` take constant time at any depth. The methods
that build, walk or print expressions are only declared here, and methods.py supplies them.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, NoReturn, TypeAlias

from eqsat.errors import TypeCheckError
from eqsat.ir.types import DType
from eqsat.locks import NODE_TABLE_LOCK

Bounds: TypeAlias = tuple[int | None, int | None]


class Expr:
    """An operator applied to operands. Build one with `var`, `parse`, `ops` or Python's operators.

    `attrs` holds what is not an operand, such as an axis. `weak` says that Python would hold the
    value as its own bool, int or float, which takes the dtype of whatever stands beside it.
    """

    __slots__ = ("__weakref__", "args", "attrs", "dtype", "op", "shape", "weak")
    __array_ufunc__ = None  # makes a NumPy scalar on the left defer to our operators
    __match_args__ = ("op", "args", "attrs")

    op: str
    args: tuple[Expr, ...]
    attrs: tuple[Any, ...]
    dtype: DType
    shape: Shape
    weak: bool

    @property
    def name(self) -> str:
        """The name of a variable."""
        if self.op != "var":
            raise AttributeError(f"only a variable has a name, and this is {self.op!r}")
        name: str = self.attrs[0]
        return name

    @property
    def bounds(self) -> Bounds:
        """The declared, inclusive bounds of a variable; None is unbounded."""
        if self.op != "var":
            raise AttributeError(f"only a variable has bounds, and this is {self.op!r}")
        bounds: Bounds = self.attrs[3]
        return bounds

    @property
    def value(self) -> Any:
        """The value of a constant, as a Python bool, int or float."""
        if self.op != "const":
            raise AttributeError(f"only a constant has a value, and this is {self.op!r}")
        return self.attrs[0]

    @property
    def ndim(self) -> int:
        return len(self.shape)

    if TYPE_CHECKING:

        @property
        def vars(self) -> dict[str, Expr]: ...
        @property
        def T(self) -> Expr: ...
        def with_args(self, args: Iterable[Expr | float]) -> Expr: ...
        def rewrite(self, function: Callable[[Expr], Any]) -> Expr: ...
        def substitute(self, replacements: Mapping[Any, Any]) -> Expr: ...
        def __eq__(self, other: object) -> bool: ...  # a constant also equals its number
        def __hash__(self) -> int: ...
        def __getitem__(self, key: Any) -> Expr: ...
        def __neg__(self) -> Expr: ...
        def __add__(self, other: Any) -> Expr: ...

        __abs__ = __invert__ = __neg__
        __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __pow__ = __rpow__ = __add__
        __truediv__ = __rtruediv__ = __floordiv__ = __rfloordiv__ = __mod__ = __rmod__ = __add__
        __and__ = __rand__ = __or__ = __ror__ = __xor__ = __rxor__ = __matmul__ = __add__
        __lshift__ = __rlshift__ = __rshift__ = __rrshift__ = __rmatmul__ = __add__
        __lt__ = __le__ = __gt__ = __ge__ = __add__

    def __pos__(self) -> Expr:
        return self

    def __divmod__(self, divisor: Any) -> tuple[Expr, Expr]:
        return self // divisor, self % divisor

    def __rdivmod__(self, dividend: Any) -> tuple[Expr, Expr]:
        return dividend // self, dividend % self

    __iter__ = None  # or Python would iterate through __getitem__ without end

    def __bool__(self) -> NoReturn:
        raise TypeCheckError(
            "an expression has no truth value; use ops.where, & and | for conditions, "
            "and ops.min and ops.max for min and max"
        )

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError("expressions are immutable")

    def __delattr__(self, name: str) -> NoReturn:
        raise AttributeError("expressions are immutable")

    def __repr__(self) -> str:
        return str(self)


Size: TypeAlias = int | Expr
Shape: TypeAlias = tuple[Size, ...]


class Const(Expr):
    """A constant, which also equals the Python number that it holds."""

    __slots__ = ()

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Expr):
            return self is other
        return bool(self.attrs[0] == other) if isinstance(other, int | float) else NotImplemented

    def __hash__(self) -> int:
        return hash(self.attrs[0])

    def __int__(self) -> int:
        return int(self.attrs[0])

    def __float__(self) -> float:
        return float(self.attrs[0])


# A WeakValueDictionary would do, at twice the cost of every node that is built.
_table: dict[tuple[Any, ...], weakref.ref[Expr]] = {}
_set_op, _set_args, _set_attrs, _set_dtype, _set_shape, _set_weak = (
    vars(Expr)[slot].__set__ for slot in ("op", "args", "attrs", "dtype", "shape", "weak")
)
_remove_if_dead = vars(weakref)["_remove_dead_weakref"]  # atomic, so it needs no lock


def find(key: tuple[Any, ...]) -> Expr | None:
    entry = _table.get(key)
    return None if entry is None else entry()


def intern(
    key: tuple[Any, ...],
    args: tuple[Expr, ...],
    attrs: tuple[Any, ...],
    dtype: DType,
    shape: Shape,
    weak: bool,
) -> Expr:
    """Return the one node with this key, whose first item is the operator. Nothing is checked."""
    node = object.__new__(Const if key[0] == "const" else Expr)
    _set_op(node, key[0])
    _set_args(node, args)
    _set_attrs(node, attrs)
    _set_dtype(node, dtype)
    _set_shape(node, shape)
    _set_weak(node, weak)
    # This callback runs no Python code, in which a Ctrl-C would be dropped.
    entry = weakref.ref(node, partial(next, map(_remove_if_dead, (_table,), (key,))))
    with NODE_TABLE_LOCK:
        existing = _table.setdefault(key, entry)()
        if existing is None:
            _table[key] = entry
    return node if existing is None else existing


def postorder(roots: Iterable[Expr], stop: Callable[[Expr], bool] | None = None) -> list[Expr]:
    """List each distinct node once, operands first and left to right.

    Nodes for which `stop` holds are listed, but not entered.
    """
    order: list[Expr] = []
    seen: set[int] = set()
    stack: list[tuple[Any, Iterator[Expr]]] = [(None, iter(list(roots)))]
    while stack:
        for node in stack[-1][1]:
            if id(node) in seen:
                continue
            seen.add(id(node))
            if node.args and not (stop and stop(node)):
                stack.append((node, iter(node.args)))
                break
            order.append(node)
        else:
            order.append(stack.pop()[0])
    return order[:-1]
