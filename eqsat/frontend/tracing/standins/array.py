"""The stand-in for an array or a NumPy scalar."""

from __future__ import annotations

import math
import operator
import sys
from collections.abc import Sequence
from enum import Enum, auto
from typing import Any

import numpy as np

from eqsat.frontend.tracing.bytecode import decides_a_raise
from eqsat.frontend.tracing.interception import Function, call
from eqsat.frontend.tracing.standins.methods import ArrayMethods
from eqsat.frontend.tracing.standins.numbers import Dim, Number, as_dims
from eqsat.frontend.tracing.standins.views import (
    FlatIterator,
    Step,
    Storage,
    Strides,
    dense_strides,
    is_dense,
    reshaping,
    sizes_now,
)
from eqsat.frontend.tracing.trace import Role, current_trace, refuse
from eqsat.ir import DType, Expr, const, make, promotion
from eqsat.ir.sizes import product

PLACEHOLDER = "<traced "
"""How the text of a value that is not known yet begins."""

# Python's ints never wrap, so these are done on indices, which raise where they overflow.
_INTEGER_OPERATORS: dict[Function, str] = {
    np.add: "add", np.subtract: "sub", np.multiply: "mul", np.floor_divide: "floordiv",
    np.remainder: "mod", np.power: "pow", np.left_shift: "lshift", np.negative: "neg",
    np.absolute: "abs", np.invert: "invert",
}  # fmt: skip


class Kind(Enum):
    """What type the value would have if the function ran on real arrays."""

    ARRAY = auto()
    NUMPY_SCALAR = auto()
    PYTHON_SCALAR = auto()  # From float(), int() or .item(). It is weak in promotion.


class Traced(ArrayMethods):
    """A view of a storage. Its value is an expression in the inputs of the trace."""

    __slots__ = ("_read", "_strides", "kind", "steps", "storage")

    def __init__(
        self,
        storage: Storage,
        kind: Kind = Kind.ARRAY,
        steps: tuple[Step, ...] = (),
        strides: Strides | None = None,
    ) -> None:
        self.storage, self.kind, self.steps, self._strides = storage, kind, steps, strides
        self._read: tuple[Expr, Expr] | None = None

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
        writers = [step.write for step in self.steps if step.write]
        if self.kind is not Kind.ARRAY:
            raise TypeError(f"'{self.__class__.__name__}' object does not support item assignment")
        if len(writers) < len(self.steps):
            raise ValueError("assignment destination is read-only")
        trace = current_trace(self.storage.trace)
        if self.storage.has_fragile_sharing:
            trace.pin_layouts()
        trace.count_operations(len(self.steps) // 8)  # Each view in a long chain is rebuilt.
        wholes = self._values_along(self.steps[:-1])
        for write, whole in zip(writers[::-1], wholes[::-1], strict=False):
            value = write(whole, value)
        self.storage.value = value

    def _values_along(self, steps: Sequence[Step]) -> list[Expr]:
        values = [self.storage.value]
        for step in steps:
            values.append(step.read(values[-1]))
        return values

    def viewed(self, step: Step, strides: Sequence[int]) -> Traced:
        storage = self.storage if self.kind is Kind.ARRAY else Storage(self.expr)
        view = Traced(storage, Kind.ARRAY, (*self.steps, step), tuple(strides))
        view._read = storage.value, step.read(self.expr)
        return view

    def shared_if_dense(self, result: Traced) -> Traced:
        """Note that the strides of this array decided whether `result` is a view of it."""
        if self.steps or not self.is_dense:
            self.storage.has_fragile_sharing = result.storage.has_fragile_sharing = True
        return result

    @property
    def is_dense(self) -> bool:
        return not self._strides or is_dense(sizes_now(self.expr.shape), self._strides)

    @property
    def flat(self) -> Traced:
        return self.viewed(FlatIterator(*reshaping((product(self.expr.shape),))), [1])

    @flat.setter
    def flat(self, values: Any) -> None:
        self.flat[:] = call(np.resize, values, self.size) if np.ndim(values) else values

    @property
    def element_strides(self) -> Strides:
        """The layout that NumPy would have in this call, which decides when a reshape copies."""
        return self._strides or dense_strides(sizes_now(self.expr.shape))

    @property
    def is_known(self) -> bool:
        """Whether Python code may look at the value, which it may unless it is an argument's."""
        return Role.ARGUMENT not in current_trace().roles_in(self.expr)

    def concrete(self) -> Any:
        """The real value. The trace then holds only while that value stays the same."""
        if not self.is_known:
            raise refuse(
                "Python needs the value of an array here, which is not known while tracing",
                "Compute it outside and pass it as a Python number, or compile with eqsat.script",
            )
        value = np.array(current_trace().value_of(self.expr), self.dtype)
        if self.kind is Kind.PYTHON_SCALAR:
            return value.item()
        return value if self.kind is Kind.ARRAY else value[()]

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        if self.kind is Kind.PYTHON_SCALAR:
            return type(self.dtype.type(0).item())
        return np.ndarray if self.kind is Kind.ARRAY else self.dtype.type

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
        if ufunc is np.power and (shortcut := self._power_shortcut(operands[1])):
            return call(shortcut, self)
        has_sequence = any(type(each) in (list, tuple) for each in operands)
        if ufunc is np.multiply and has_sequence and self.kind is not Kind.ARRAY:
            return NotImplemented  # A scalar repeats a sequence.
        if not all(map(is_weak, operands)):
            return super().operate(ufunc, *operands)
        if ufunc in _INTEGER_OPERATORS and not any(isinstance(x, float) for x in operands):
            exact = make(_INTEGER_OPERATORS[ufunc], [_as_index(each) for each in operands])
            return Traced(Storage(promotion.strong(exact)), Kind.PYTHON_SCALAR)
        result = call(ufunc, *operands)
        return tuple(part.item() for part in result) if type(result) is tuple else result.item()

    def _power_shortcut(self, exponent: Any) -> Function | None:
        """The ufunc that ndarray's `**` calls in place of `power`. Squaring keeps bools narrow."""
        if self.kind is not Kind.ARRAY:
            return None
        if type(exponent) is int and exponent == 2:
            return np.square
        is_half = type(exponent) is float and exponent == 0.5
        return np.sqrt if is_half and self.dtype.kind == "f" else None

    def operate_in_place(self, ufunc: Function, other: Any) -> Any:
        if self.kind is Kind.ARRAY:
            return super().operate_in_place(ufunc, other)
        return self.operate(ufunc, self, other)

    def item(self, *position: Any) -> Traced:
        flat = len(position) == 1 and not isinstance(position[0], tuple)
        key = position[0] if len(position) == 1 else position
        element = (self.flatten() if flat else self)[key]
        if element.size != 1:
            raise ValueError("can only convert an array of size 1 to a Python scalar")
        wide = {"b": np.bool_, "i": np.int64, "u": np.int64}.get(self.dtype.kind, np.float64)
        dtype = np.uint64 if self.dtype == np.uint64 else wide
        return Traced(Storage(element.reshape(()).astype(dtype).expr), Kind.PYTHON_SCALAR)

    def tolist(self) -> Any:
        return [row.tolist() for row in self] if self.ndim else self.item()

    def copy(self, order: str = "C") -> Any:
        return super().copy(order) if self.kind is Kind.ARRAY else self

    def __round__(self, digits: Any = None) -> Any:
        if digits is None:
            return call(np.round, self).astype(np.int64).item()
        # Python rounds the exact value, where NumPy scales it first.
        return call(round if self.kind is Kind.PYTHON_SCALAR else np.round, self, digits)

    def __bool__(self) -> bool:
        if self.is_known:
            return bool(self.concrete())
        if decides_a_raise(sys._getframe(1)) and self.size == 1:
            return bool(current_trace().stage(bool, (self,), {}))
        return super().__bool__()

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
        if self.kind is Kind.ARRAY:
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
        return format(self.concrete(), spec) if self.is_known else repr(self)

    def __repr__(self) -> str:
        value = self._values_along(self.steps)[-1]
        return f"{PLACEHOLDER}{value.dtype}{list(value.shape)}>"


def new_array(value: Expr, order: Sequence[int] | None = None) -> Traced:
    """An array in memory of its own, whose axes NumPy would lay out in `order`."""
    if order is None or len(order) != value.ndim:
        return Traced(Storage(value))
    strides = dense_strides(sizes_now(value.shape), order)
    return Traced(Storage(value), strides=strides)


def new_result(value: Expr, order: Sequence[int] | None = None) -> Traced:
    """Like `new_array`, but a scalar when there are no axes, as a ufunc's result is."""
    return new_array(value, order) if value.shape else Traced(Storage(value), Kind.NUMPY_SCALAR)


def is_weak(value: object) -> bool:
    """Whether this is, or stands for, one of Python's own numbers."""
    if type(value) is Traced:
        return value.kind is Kind.PYTHON_SCALAR
    return type(value) in (Number, bool, int, float)


def _as_index(number: Any) -> Expr:
    if type(number) is Number:
        return number.as_parameter(DType.INDEX)
    return (
        make("cast", [number.expr], (DType.INDEX,))
        if type(number) is Traced
        else const(int(number))
    )
