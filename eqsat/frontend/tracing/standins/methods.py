"""The operators and methods of `numpy.ndarray`, each as the NumPy function that it stands for."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from eqsat.frontend.tracing.interception import Function, Tracer, call
from eqsat.frontend.tracing.standins.numbers import Dim
from eqsat.frontend.tracing.trace import current_trace, refuse

Method = Callable[..., Any]

_FUNCTION_METHODS = """all any argmax argmin argpartition argsort choose compress conj conjugate
    cumprod cumsum diagonal dot max mean min nonzero prod put ravel repeat round searchsorted
    squeeze std sum swapaxes take trace var"""


def _method(function: Function) -> Method:
    return lambda *args, **options: call(function, *args, **options)


def _operator(ufunc: Function) -> Method:
    return lambda self, *others: self.operate(ufunc, self, *others)


def _operators(ufunc: Function) -> tuple[Method, Method, Method]:
    """The plain, reflected and in-place forms of a binary operator."""
    return (
        _operator(ufunc),
        lambda self, other: self.operate(ufunc, other, self),
        lambda self, other: self.operate_in_place(ufunc, other),
    )


def _one_or_many(values: tuple[Any, ...]) -> Any:
    return values[0] if len(values) == 1 else values


def astype(array: Any, dtype: Any, order: str = "K", casting: str = "unsafe", **rest: Any) -> Any:
    return array.astype(dtype, order, casting, **rest)


def view_as(array: Any, dtype: Any = None) -> Any:
    return array.view() if dtype is None else array.view(dtype)


class ArrayMethods(Tracer):
    """What every stand-in for an array has in common."""

    __slots__ = ()
    __hash__ = None  # type: ignore[assignment]

    shape: Any

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> Dim:
        return math.prod(self.shape)

    def length(self) -> Dim:
        """What `len` gives, but left symbolic."""
        if not self.shape:
            raise TypeError("len() of unsized object")
        return self.shape[0]

    def __len__(self) -> int:
        return operator.index(self.length())

    def __iter__(self) -> Any:
        return (self[row] for row in range(len(self)))

    def __bool__(self) -> bool:
        return bool(call(np.copy, self))

    def __repr__(self) -> str:
        raise refuse("Python needs the text of an array here", "Return it, and format it outside")

    def operate(self, ufunc: Function, *operands: Any) -> Any:
        if any(getattr(type(each), "__array_ufunc__", True) is None for each in operands):
            return NotImplemented
        return call(ufunc, *operands)

    def operate_in_place(self, ufunc: Function, other: Any) -> Any:
        return call(ufunc, self, other, out=(self,))

    __add__, __radd__, __iadd__ = _operators(np.add)
    __sub__, __rsub__, __isub__ = _operators(np.subtract)
    __mul__, __rmul__, __imul__ = _operators(np.multiply)
    __matmul__, __rmatmul__, __imatmul__ = _operators(np.matmul)
    __truediv__, __rtruediv__, __itruediv__ = _operators(np.true_divide)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators(np.floor_divide)
    __mod__, __rmod__, __imod__ = _operators(np.remainder)
    __pow__, __rpow__, __ipow__ = _operators(np.power)
    __lshift__, __rlshift__, __ilshift__ = _operators(np.left_shift)
    __rshift__, __rrshift__, __irshift__ = _operators(np.right_shift)
    __and__, __rand__, __iand__ = _operators(np.bitwise_and)
    __or__, __ror__, __ior__ = _operators(np.bitwise_or)
    __xor__, __rxor__, __ixor__ = _operators(np.bitwise_xor)
    __divmod__, __rdivmod__ = _operators(np.divmod)[:2]
    __lt__, __le__, __eq__ = map(_operator, (np.less, np.less_equal, np.equal))
    __gt__, __ge__, __ne__ = map(_operator, (np.greater, np.greater_equal, np.not_equal))
    __neg__, __pos__ = map(_operator, (np.negative, np.positive))
    __abs__, __invert__ = map(_operator, (np.absolute, np.invert))
    __getitem__, __setitem__ = _method(operator.getitem), _method(operator.setitem)
    astype, view = _method(astype), _method(view_as)
    T, mT = property(_method(np.transpose)), property(_method(np.matrix_transpose))
    real, imag = property(_method(np.real)), property(_method(np.imag))

    def reshape(self, *shape: Any, **options: Any) -> Any:
        return call(np.reshape, self, _one_or_many(shape), **options)

    def transpose(self, *axes: Any) -> Any:
        return call(np.transpose, self, _one_or_many(axes) if axes else None)

    def clip(self, min: Any = None, max: Any = None, out: Any = None, **options: Any) -> Any:
        return call(np.clip, self, min, max, out, **options)

    def copy(self, order: str = "C") -> Any:
        return call(np.copy, self, order)

    def __copy__(self) -> Any:
        return self.copy("K")

    def __deepcopy__(self, memo: object) -> Any:
        return self.copy("K")

    def __array_namespace__(self, *, api_version: str | None = None) -> Any:
        if current_trace().tests_identity:
            raise refuse("`is` would tell this module from `np`", "Use `np` directly")
        return np

    def flatten(self, order: str = "C") -> Any:
        if order not in ("C", "F"):
            return call(np.ravel, self, order).copy()
        # Copying first keeps the trace from depending on whether `ravel` would give a view.
        return call(np.ravel, self.copy(order), order)

    def fill(self, value: Any) -> None:
        self[...] = value

    def sort(self, *args: Any, **options: Any) -> None:
        self[...] = call(np.sort, self, *args, **options)

    def partition(self, *args: Any, **options: Any) -> None:
        self[...] = call(np.partition, self, *args, **options)

    def __getattr__(self, name: str) -> Any:
        if name in _FUNCTION_METHODS.split():
            return lambda *args, **options: call(getattr(np, name), self, *args, **options)
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(f"'numpy.ndarray' object has no attribute {name!r}")
        raise refuse(f"ndarray.{name} cannot be traced", "Use it outside the jitted function")
