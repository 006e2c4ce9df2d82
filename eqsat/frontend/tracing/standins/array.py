"""The stand-in for an array or a NumPy scalar."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from enum import Enum, auto
from typing import Any

import numpy as np

from eqsat.frontend.tracing.interception import Function, call
from eqsat.frontend.tracing.standins.methods import ArrayMethods
from eqsat.frontend.tracing.standins.numbers import Dim, Number, as_dims
from eqsat.frontend.tracing.standins.strides import (
    Arrangement,
    Strides,
    dense_strides,
    extents,
    is_dense,
)
from eqsat.frontend.tracing.standins.views import FlatIterator, Storage, ViewStep, reshaping
from eqsat.frontend.tracing.trace import Role, current_trace, is_tracing, refuse
from eqsat.ir import Expr
from eqsat.ir.sizes import product

Moves = tuple[tuple[Any, Dim], ...]
"""The way from the first element of a storage to that of a view: counts, each with its stride."""


class PyType(Enum):
    """What type the value would have if the function ran on real arrays."""

    ARRAY = auto()
    NUMPY_SCALAR = auto()
    PYTHON_SCALAR = auto()  # From float(), int() or .item(). It is weak in promotion.


class Traced(ArrayMethods):
    """A view of a storage. Its value is an expression in the inputs of the trace."""

    __slots__ = (
        "_arrangement",
        "_read",
        "_strides",
        "is_writeable",
        "kind",
        "moves",
        "steps",
        "storage",
    )

    def __init__(
        self, storage: Storage, kind: PyType = PyType.ARRAY, strides: Strides | None = None
    ) -> None:
        """Without `strides`, the array is C-contiguous."""
        self.storage, self.kind, self._strides = storage, kind, strides
        self.steps: tuple[ViewStep, ...] = ()
        self.moves: Moves = ()
        self.is_writeable = True
        self._read: tuple[Expr, Expr] | None = None
        self._arrangement: Arrangement | None = None

    @property
    def expr(self) -> Expr:
        """The present value."""
        current_trace(self.storage.trace)
        whole = self.storage.value
        if self._read is None or self._read[0] is not whole:
            self._read = whole, self._values_along(self.steps)[-1]
        return self._read[1]

    def write(self, value: Expr) -> None:
        """Give this view a value of its own dtype and shape."""
        if self.kind is not PyType.ARRAY:
            raise TypeError(f"'{self.__class__.__name__}' object does not support item assignment")
        trace = current_trace(self.storage.trace)
        if not self.is_writeable:
            raise ValueError("assignment destination is read-only")
        writers = [step.write for step in self.steps if step.write]
        if self.storage.has_untracked_alias or len(writers) < len(self.steps):
            raise refuse("this writes to memory that a view made by NumPy shares", "Change a copy")
        trace.count_operations(len(self.steps) // 8)  # Each view in a long chain is rebuilt.
        wholes = self._values_along(self.steps[:-1])
        for write, whole in zip(writers[::-1], wholes[::-1], strict=False):
            value = write(whole, value)
        self.storage.value, self.storage.is_written = value, True
        trace.writes += 1

    def _values_along(self, steps: Sequence[ViewStep]) -> list[Expr]:
        values = [self.storage.value]
        for step in steps:
            values.append(step.read(values[-1]))
        return values

    def viewed(self, step: ViewStep, strides: Sequence[Dim] | None, moves: Moves = ()) -> Traced:
        storage = self.storage if self.kind is PyType.ARRAY else Storage(self.expr)
        view = Traced(storage, PyType.ARRAY, None if strides is None else tuple(strides))
        view.steps, view.moves = (*self.steps, step), (*self.moves, *moves)
        view.is_writeable = self.is_writeable and step.write is not None
        view._read = storage.value, step.read(self.expr)
        return view

    def shared_if_dense(self, result: Traced) -> Traced:
        """Note that the strides of this array decided whether `result` is a view of it."""
        if self.steps or not self.is_dense:
            self.storage.has_fragile_sharing = result.storage.has_fragile_sharing = True
        return result

    @property
    def is_dense(self) -> bool:
        return not self._strides or is_dense(extents(self.expr.shape), self._strides)

    @property
    def arrangement(self) -> Arrangement:
        if self._arrangement is None:
            is_plain = self.ndim < 2 and self.is_dense
            sizes = () if is_plain else extents(self.expr.shape)
            self._arrangement = Arrangement.of(sizes, () if is_plain else self.element_strides)
        return self._arrangement

    @property
    def flat(self) -> Traced:
        return self.viewed(FlatIterator(*reshaping((product(self.expr.shape),))), [1])

    @flat.setter
    def flat(self, values: Any) -> None:
        self.flat[:] = call(np.resize, values, self.size) if np.ndim(values) else values

    @property
    def element_strides(self) -> Strides:
        return self._strides or dense_strides(extents(self.expr.shape))

    @property
    def is_known(self) -> bool:
        """Whether Python code may look at the value, which it may unless it is an argument's."""
        return Role.ARGUMENT not in current_trace().roles_in(self.expr)

    def concrete(self) -> Any:
        """The real value. The trace then holds only while that value stays the same."""
        if not self.is_known:
            raise refuse(
                "Python needs the value of an array here, which is not known while tracing",
                "Return the value and use it outside, or pass it as a Python number",
            )
        value = np.array(current_trace().value_of(self.expr), self.dtype)
        if self.kind is PyType.PYTHON_SCALAR:
            return value.item()
        return value if self.kind is PyType.ARRAY else value[()]

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        if self.kind is PyType.PYTHON_SCALAR:
            return type(self.dtype.type(0).item())
        return np.ndarray if self.kind is PyType.ARRAY else self.dtype.type

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.expr.dtype.numpy

    @property
    def shape(self) -> tuple[Dim, ...]:
        return as_dims(self.expr.shape)

    @shape.setter
    def shape(self, _: Any) -> None:
        raise refuse("assignment to the shape of an array cannot be traced", "Use reshape")

    @property
    def ndim(self) -> int:
        return self.expr.ndim

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> Dim:
        return self.size * self.itemsize

    def operate(self, ufunc: Function, *operands: Any) -> Any:
        has_sequence = any(type(each) in (list, tuple) for each in operands)
        if ufunc is np.multiply and has_sequence and self.kind is not PyType.ARRAY:
            return NotImplemented  # A scalar repeats a sequence.
        if all(map(is_weak, operands)):
            return call(python_operator, ufunc, *operands)
        # An array's `**` has shortcuts that `np.power` lacks.
        is_raised = ufunc is np.power and operands[0] is self and self.kind is PyType.ARRAY
        return super().operate(operator.pow if is_raised else ufunc, *operands)

    def operate_in_place(self, ufunc: Function, other: Any) -> Any:
        if self.kind is PyType.ARRAY:
            return super().operate_in_place(ufunc, other)
        return self.operate(ufunc, self, other)

    def item(self, *position: Any) -> Any:
        flat = len(position) == 1 and not isinstance(position[0], tuple)
        key = position[0] if len(position) == 1 else position
        element = (self.flatten() if flat else self)[key]
        if element.size != 1:
            raise ValueError("can only convert an array of size 1 to a Python scalar")
        wide = {"b": np.bool_, "i": np.int64, "u": np.int64}.get(self.dtype.kind, np.float64)
        dtype = np.uint64 if self.dtype == np.uint64 else wide
        return python_scalar(element.reshape(()).astype(dtype).expr)

    def conjugate(self, *out: Any) -> Any:
        """Unlike the ufunc, the method of a real array returns that very array."""
        return call(np.conjugate, self, *out) if out else self

    conj = conjugate

    def __getattr__(self, name: str) -> Any:
        if self.kind is PyType.PYTHON_SCALAR and not current_trace().depth:
            getattr(self.__class__, name)  # It has none of an array's methods.
        return super().__getattr__(name)

    def tolist(self) -> Any:
        return [row.tolist() for row in self] if self.ndim else self.item()

    def copy(self, order: str = "C") -> Any:
        return super().copy(order) if self.kind is PyType.ARRAY else self

    def __round__(self, digits: Any = None) -> Any:
        if digits is None:
            return call(int, call(np.round, self))
        # Python rounds the exact value, where NumPy scales it first.
        return call(round if self.kind is PyType.PYTHON_SCALAR else np.round, self, digits)

    def __bool__(self) -> bool:
        if self.is_known:
            return bool(self.concrete())
        if not current_trace().has_launcher:
            raise refuse("a condition depends on the value of an array", "Use np.where")
        return current_trace().decide(self)

    def __index__(self) -> int:
        if self.ndim or self.dtype.kind not in "iu":
            raise TypeError("only integer scalar arrays can be converted to a scalar index")
        return operator.index(self.concrete())

    def as_integer(self) -> Dim:
        trace = current_trace()
        if trace.is_constant(self.expr) or not trace.has_launcher:
            return super().as_integer()
        return trace.stage(operator.index, (self,), {})

    def __int__(self) -> int:
        return int(self.concrete())

    def __float__(self) -> float:
        return float(self.concrete())

    def __trunc__(self) -> int:
        return math.trunc(float(self))

    def __hash__(self) -> int:  # type: ignore[override]
        if self.kind is PyType.ARRAY:
            raise TypeError("unhashable type: 'numpy.ndarray'")
        return hash(self.concrete())

    def __contains__(self, value: object) -> bool:
        return bool((self == value).any())

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        if not self.is_known:
            return super().__array__()
        # It is a copy, so a write to it would be lost.
        snapshot = np.array(self.concrete(), dtype)
        snapshot.flags.writeable = bool(copy)
        return snapshot

    def __format__(self, spec: str) -> str:
        return format(self._shown(), spec)

    def __str__(self) -> str:
        return str(self._shown())

    def _shown(self) -> Any:
        """The text of an array depends on the print options too, which no guard watches."""
        return super().__repr__() if self.ndim else self.concrete()

    def __repr__(self) -> str:
        if is_tracing():
            return repr(self._shown())
        value = self._values_along(self.steps)[-1]
        return f"<traced {value.dtype}{list(value.shape)}>"


def python_operator(ufunc: Function, *operands: Any) -> Any:
    """Stands for Python's own operator of the same name as `ufunc`, on Python's numbers."""
    return ufunc(*operands).item()


def python_scalar(value: Expr) -> Any:
    """The stand-in for a Python number. `is True` would see through that of a bool."""
    scalar = Traced(Storage(value), PyType.PYTHON_SCALAR)
    return bool(scalar) if scalar.dtype == np.bool_ and current_trace().tests_identity else scalar


def new_array(value: Expr, order: Sequence[int] | None = None) -> Traced:
    """An array in memory of its own, whose axes NumPy would lay out in `order`."""
    if order is None or len(order) != value.ndim or list(order) == sorted(order):
        return Traced(Storage(value))
    storage = Storage(value, order=tuple(order))
    return Traced(storage, strides=dense_strides(extents(value.shape), order))


def new_result(value: Expr, order: Sequence[int] | None = None) -> Traced:
    """Like `new_array`, but a scalar when there are no axes, as a ufunc's result is."""
    return new_array(value, order) if value.shape else Traced(Storage(value), PyType.NUMPY_SCALAR)


def is_weak(value: object) -> bool:
    """Whether this is, or stands for, one of Python's own numbers."""
    if type(value) is Traced:
        return value.kind is PyType.PYTHON_SCALAR
    return type(value) in (Number, bool, int, float)
