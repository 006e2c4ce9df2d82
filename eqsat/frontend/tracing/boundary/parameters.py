"""Makes arrays and numbers parameters of the kernel, and decides which are compiled in instead."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np

from eqsat.frontend.tracing.launcher import Source
from eqsat.frontend.tracing.standins.array import Kind, Traced
from eqsat.frontend.tracing.standins.numbers import Number
from eqsat.frontend.tracing.standins.operands import element_type
from eqsat.frontend.tracing.standins.views import Storage
from eqsat.frontend.tracing.trace import Input, Role, Trace
from eqsat.ir import DType, Expr, Size, variables

# A kernel gains most from knowing short axes, so they stay static until they are seen to change.
_SHORT_AXIS = 16
_SHAPES_KEPT = 8


@dataclass
class KernelTerms:
    """What a kernel computes."""

    params: dict[Expr, Any]
    """Each parameter, with its value in the traced call."""
    results: list[Expr]
    updates: dict[Expr, Expr]
    """What the kernel leaves in each array that it changes."""
    facts: list[Expr]


class History:
    """What the traces of one function have seen at each place that it reads."""

    def __init__(self) -> None:
        self._first_numbers: dict[Hashable, object] = {}
        self._changed_numbers: set[Hashable] = set()
        self._shapes: dict[Hashable, list[tuple[int, ...]]] = {}
        self.insisted: set[Hashable] = set()
        """Places for which the Python code has refused a stand-in."""
        self.assumed_sizes: set[Hashable] = set()
        """The signatures for which a trace has relied on a condition on sizes."""

    def number_varies(self, path: Hashable, value: object) -> bool:
        first = self._first_numbers.setdefault(path, value)
        if first is not value and first != value:
            self._changed_numbers.add(path)
        return path in self._changed_numbers

    def varying_axes(self, path: Hashable, shape: tuple[int, ...]) -> dict[int, Hashable]:
        """The axes to leave symbolic, each with a key that axes of one common size share."""
        seen = self._shapes.setdefault((path, len(shape)), [])
        if shape not in seen and len(seen) < _SHAPES_KEPT:
            seen.append(shape)
        # A third shape means that the second guess was too narrow.
        generalise = len(seen) > 2
        return {
            axis: sizes
            for axis, sizes in enumerate(zip(*seen, shape, strict=True))
            if len(set(sizes)) > 1 or (generalise and shape[axis] > _SHORT_AXIS)
        }


class Inputs:
    """The kernel's parameters. What is at a `pinned` place is compiled in."""

    def __init__(self, trace: Trace, history: History, pinned: set[Hashable]) -> None:
        self._trace, self._history, self._pinned = trace, history, pinned
        self._sizes: dict[Hashable, Expr] = {}
        self.arrays: dict[Source, Traced] = {}
        self.converted: set[Source] = set()
        """The arrays of which the kernel gets a copy."""
        self.symbolic: set[Hashable] = set()
        """The places for which the function got a Number."""

    def array(self, value: Any, source: Source, name: str, role: Role) -> Traced:
        """Stand in for an array or a NumPy scalar. The kernel checks its dtype and shape."""
        if source in self.arrays:
            return self.arrays[source]
        dtype, launcher = element_type(value.dtype), self._trace.launcher
        is_array = isinstance(value, np.ndarray)
        launcher.require("type({}) is {}", source, type(value))
        if not value.shape:
            launcher.require("{0}.shape == () and {0}.dtype == {1}", source, value.dtype)
        passed = source
        if isinstance(value, np.memmap):
            passed, value = launcher.derive("{}({})", np.asarray, source), np.asarray(value)
        if not value.dtype.isnative or not value.flags.aligned:
            launcher.require("{}.dtype == {}", source, value.dtype)
            passed = launcher.derive("{}.astype({})", passed, dtype.numpy)
            self.converted.add(source)
            value = value.astype(dtype.numpy)
        varying = self._history.varying_axes(source.path, value.shape)
        shape = tuple(self._size(value, source, axis, varying) for axis in range(value.ndim))
        entry = Input(role if is_array else Role.CAPTURED, passed, value)
        variable = self._trace.add_input(name, dtype, shape, entry)
        strides = tuple(stride // value.itemsize for stride in value.strides)
        kind = Kind.ARRAY if is_array else Kind.NUMPY_SCALAR
        self.arrays[source] = Traced(Storage(variable, source), kind, strides=strides)
        return self.arrays[source]

    def signature(self) -> Hashable:
        """The types of the arrays so far, and which are dense."""
        return tuple((x.storage.initial, x.is_dense) for x in self.arrays.values())

    def changed(self) -> dict[Source, Storage]:
        """The arrays from outside that the function has written to."""
        storages = {source: array.storage for source, array in self.arrays.items()}
        return {source: x for source, x in storages.items() if x.value is not x.initial}

    def terms(self, results: list[Expr], updates: dict[Expr, Expr]) -> KernelTerms:
        """Every array is a parameter, used or not, since it is the kernel that checks shapes."""
        inputs, given = self._trace.inputs, [x.storage.initial for x in self.arrays.values()]
        used = set(variables([*given, *results, *updates.values()]).values())
        params = {x: y.value for x, y in inputs.items() if x in used and y.role is not Role.SIZE}
        facts = [fact for fact in self._trace.facts if used.issuperset(fact.vars.values())]
        return KernelTerms(params, results, updates, facts)

    def _size(self, value: Any, source: Source, axis: int, varying: dict[int, Hashable]) -> Size:
        size: int = value.shape[axis]
        path = (source.path, axis)
        if axis not in varying or path in self._pinned:
            return size
        self.symbolic.add(path)
        inputs = self._trace.inputs
        if varying[axis] in self._sizes:
            variable = self._sizes[varying[axis]]
            inputs[variable] = inputs[variable]._replace(origins=inputs[variable].origins | {path})
            return variable
        read = self._trace.launcher.derive(f"{{}}.shape[{axis}]", source)
        entry = Input(Role.SIZE, read, size, frozenset([path]))
        variable = self._sizes[varying[axis]] = self._trace.add_input("n", DType.INDEX, (), entry)
        return variable

    def number(self, value: Any, source: Source, name: str, role: Role) -> Any:
        """Stand in for a Python or NumPy number, unless it is better compiled in.

        A float that is passed as an argument is expected to change. Any other number is taken for a
        constant until it does.
        """
        is_python = type(value) in (int, float)
        varies = self._history.number_varies(source.path, value)
        expected = role is Role.ARGUMENT and not isinstance(value, int | np.integer)
        if not (expected or varies) or source.path in self._pinned:
            self._trace.require_same(source, value)
            return value
        if not is_python:
            return self.array(value, source, name, role)
        self._trace.launcher.require("type({}) is {}", source, type(value))
        self.symbolic.add(source.path)
        # A float stays a parameter even where Python needs its value, so the kernel is reused.
        origins = frozenset([source.path] if type(value) is int else [])
        return Number(Input(Role.NUMBER, source, value, origins), name)
