"""The complex arrays that np.fft gives. NumPy holds them; kernels see only what is real again."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from eqsat.frontend.tracing.interception import (
    Arguments,
    Function,
    Options,
    handles,
    map_leaves,
    name_of,
    tracers_in,
)
from eqsat.frontend.tracing.standins import methods
from eqsat.frontend.tracing.standins.array import Traced
from eqsat.frontend.tracing.standins.external_calls import TypedPlan, on_copy
from eqsat.frontend.tracing.standins.masked import packed
from eqsat.frontend.tracing.standins.numbers import as_dims
from eqsat.frontend.tracing.standins.operands import COMPLEX_WAY_OUT, is_real_array
from eqsat.frontend.tracing.trace import refuse

_KEEPING_SIZES = {
    operator.pow,
    np.real,
    np.imag,
    np.angle,
    np.where,
    np.copy,
    np.sum,
    np.mean,
    methods.astype,
}


class ComplexArray(methods.ArrayMethods):
    """A complex array, as the NumPy call that gives it; or a subscript of another, as a view."""

    __slots__ = ("_call", "_has_untracked_views", "_parent", "parts")
    priority = 2

    def __init__(
        self, producer: TypedPlan, parent: tuple[ComplexArray, Any, TypedPlan] | None = None
    ) -> None:
        self._call, self._parent = producer, parent
        self._has_untracked_views = False
        self.parts: dict[Function, Traced] = parent[0].parts if parent else {}
        """The views `real` and `imag` that have been taken. Kernels hold them as copies."""

    @property
    def producer(self) -> TypedPlan:
        """The call that gives the present value."""
        if any(part.storage.is_written for part in self.parts.values()):
            raise refuse(
                "this reads a complex array after a part of it was changed", "Copy the part"
            )
        if self._parent is not None:
            whole, key, seen = self._parent
            if whole.producer is not seen:
                self._call = TypedPlan(operator.getitem, (whole.producer, key), {})
                self._parent = whole, key, whole.producer
        return self._call

    def assign(self, key: Any, value: Any) -> None:
        if self._has_untracked_views:
            raise refuse("this changes a complex array that has other views", "Change a copy")
        updated = TypedPlan(on_copy, _unwrap((operator.setitem, self, key, value)), {}, True)
        if self._parent is None:
            self._call = updated
        else:
            self._parent[0].assign(self._parent[1], ComplexArray(updated))

    def __bool__(self) -> bool:
        return bool(self != 0)

    @property
    def is_view(self) -> bool:
        """Whether this may share memory with another complex array."""
        return self._has_untracked_views or self._parent is not None

    def share(self) -> None:
        self._has_untracked_views = True
        if self._parent is not None:
            self._parent[0].share()

    def as_pairs(self) -> Any:
        """A real array with the two parts along a new last axis."""
        return TypedPlan(to_pairs, (self.producer,), {}, True).results(
            name_of(self.producer.function)
        )

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self.producer.sample)

    @property
    def dtype(self) -> Any:
        return self.producer.sample.dtype

    @property
    def shape(self) -> tuple[Any, ...]:
        return as_dims(self.producer.shapes[0])


def to_pairs(values: Any) -> Any:
    return np.stack([values.real, values.imag], -1)


def from_pairs(pairs: Any, dtype: Any) -> Any:
    return np.ascontiguousarray(pairs).view(dtype).reshape(pairs.shape[:-1])[()]


def _unwrap(value: Any) -> Any:
    return map_leaves(
        lambda leaf: leaf.producer if type(leaf) is ComplexArray else packed(leaf), value
    )


def is_complex(sample: Any) -> bool:
    return issubclass(type(sample), np.ndarray | np.generic) and sample.dtype.kind == "c"


def finish(planned: TypedPlan, name: str) -> Any:
    """Stand-ins for the results of a call, which stays with NumPy while they are complex."""
    return ComplexArray(planned) if is_complex(planned.sample) else planned.results(name)


@handles(ComplexArray)
def _call_on_complex(function: Function, args: Arguments, options: Options) -> Any:
    if function is operator.setitem:
        if type(args[0]) is not ComplexArray:
            raise refuse("this stores complex numbers in a real array", COMPLEX_WAY_OUT)
        return args[0].assign(*args[1:])
    if function in (np.shape, np.ndim, np.size) and len(args) == 1:
        return getattr(args[0], function.__name__)
    if (out := next(tracers_in(options.get("out")), None)) is not None:
        rest = {name: value for name, value in options.items() if name != "out"}
        return _store(out, _call_on_complex(function, args, rest))
    is_fft = name_of(function).startswith("fft.")
    follows_sizes = is_fft or isinstance(function, np.ufunc) or function in _KEEPING_SIZES
    planned = TypedPlan(function, _unwrap(args), _unwrap(options), follows_sizes)
    whole = args[0] if args and type(args[0]) is ComplexArray else None
    if whole is not None and _shares_memory(planned.sample, whole.producer.sample):
        if function is operator.getitem:
            return ComplexArray(planned, (whole, args[1], whole.producer))
        whole.share()
        if is_complex(planned.sample):
            view = ComplexArray(planned)
            view.parts = whole.parts
            view.share()
            return view
        part = planned.results(name_of(function))
        if (earlier := whole.parts.setdefault(function, part)) is not part:
            earlier.storage.has_untracked_alias = part.storage.has_untracked_alias = True
        return part
    return finish(planned, name_of(function))


def _shares_memory(result: Any, operand: Any) -> bool:
    return is_real_array(result) and bool(np.may_share_memory(result, operand))


def _store(out: Any, result: Any) -> Any:
    out[...] = result
    return out
