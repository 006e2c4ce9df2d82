"""The expression node: typed, immutable and hash-consed.

Equal expressions are one object, so `==` and `hash` take constant time at any depth. The methods
import the modules that do their work when called, since those modules all build on this one.
"""

from __future__ import annotations

import os
import threading
import weakref
from collections.abc import Callable, Mapping
from typing import Any, NoReturn, TypeAlias

from eqsat.errors import TypeCheckError
from eqsat.ir.types import DType

Bounds: TypeAlias = tuple[int | None, int | None]


def _operator(op: str) -> Callable[..., Expr]:
    def method(*operands: Any) -> Expr:
        from eqsat.ir.promotion import apply

        return apply(op, *operands)

    return method


def _operators(op: str) -> tuple[Callable[..., Expr], Callable[..., Expr]]:
    forward = _operator(op)
    return forward, lambda right, left: forward(left, right)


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

    @property
    def vars(self) -> dict[str, Expr]:
        """The variables by name, symbolic sizes included."""
        from eqsat.ir.walk import variables

        return variables([self])

    @property
    def T(self) -> Expr:
        from eqsat.ir.tensors import transpose

        return transpose(self)

    def with_args(self, args: tuple[Expr, ...] | list[Expr]) -> Expr:
        """Return the same operator on other operands."""
        from eqsat.ir.build import make

        return make(self.op, args, self.attrs) if self.args else self

    def rewrite(self, function: Callable[[Expr], Any]) -> Expr:
        """Rebuild bottom-up, replacing each node by `function(node)`; None keeps the node."""
        from eqsat.ir.walk import rewrite

        return rewrite([self], function)[0]

    def substitute(self, replacements: Mapping[Any, Any]) -> Expr:
        """Replace subterms, or variables given by name, all at once."""
        from eqsat.ir.walk import substitute

        return substitute([self], replacements)[0]

    __add__, __radd__ = _operators("add")
    __sub__, __rsub__ = _operators("sub")
    __mul__, __rmul__ = _operators("mul")
    __truediv__, __rtruediv__ = _operators("truediv")
    __floordiv__, __rfloordiv__ = _operators("floordiv")
    __mod__, __rmod__ = _operators("mod")
    __pow__, __rpow__ = _operators("pow")
    __matmul__, __rmatmul__ = _operators("matmul")
    __lshift__, __rlshift__ = _operators("lshift")
    __rshift__, __rrshift__ = _operators("rshift")
    __and__, __rand__ = _operators("bit_and")
    __or__, __ror__ = _operators("bit_or")
    __xor__, __rxor__ = _operators("bit_xor")
    __lt__ = _operator("lt")
    __le__ = _operator("le")
    __gt__ = _operator("gt")
    __ge__ = _operator("ge")
    __neg__ = _operator("neg")
    __abs__ = _operator("abs")
    __invert__ = _operator("invert")

    def __pos__(self) -> Expr:
        return self

    def __getitem__(self, key: Any) -> Expr:
        from eqsat.ir.indexing import getitem

        return getitem(self, key)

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

    def __reduce__(self) -> tuple[Any, ...]:
        from eqsat.ir.walk import flatten, unflatten

        return unflatten, (flatten(self),)

    def __str__(self) -> str:
        from eqsat.ir.printer import show

        return show(self)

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


_nodes: weakref.WeakValueDictionary[tuple[Any, ...], Expr] = weakref.WeakValueDictionary()
_lock = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_lock.acquire,
        after_in_parent=_lock.release,
        after_in_child=_lock._at_fork_reinit,  # type: ignore[attr-defined]
    )

find = _nodes.get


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
    assign = object.__setattr__
    assign(node, "op", key[0])
    assign(node, "args", args)
    assign(node, "attrs", attrs)
    assign(node, "dtype", dtype)
    assign(node, "shape", shape)
    assign(node, "weak", weak)
    with _lock:
        return _nodes.setdefault(key, node)
