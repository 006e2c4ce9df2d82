"""Makes arrays and numbers parameters of the kernel, and decides which are compiled in instead."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from eqsat.frontend.tracing.boundary.history import History
from eqsat.frontend.tracing.launcher import Source
from eqsat.frontend.tracing.standins.array import PyType, Traced
from eqsat.frontend.tracing.standins.numbers import Number
from eqsat.frontend.tracing.standins.operands import element_type
from eqsat.frontend.tracing.standins.strides import Strides, arrangement_of, dense_strides, extents
from eqsat.frontend.tracing.standins.views import Storage
from eqsat.frontend.tracing.trace import Check, Input, Role, Trace, refuse
from eqsat.ir import DType, Expr, Size, variables


@dataclass
class KernelTerms:
    """What a kernel computes."""

    params: dict[Expr, Any]
    """Each parameter, with its value in the traced call."""
    results: list[Expr]
    updates: dict[Expr, Expr]
    """What the kernel leaves in each array that it changes."""
    facts: list[Expr]
    checks: list[Check]
    arguments: dict[str, Expr]
    """The variable or the constant for each of the function's parameters that was asked for."""


class Inputs:
    """The kernel's parameters. What is at a `pinned` place is compiled in."""

    def __init__(self, trace: Trace, history: History, pinned: set[Hashable]) -> None:
        self._trace, self._history, self._pinned = trace, history, pinned
        self._sizes: dict[Hashable, Expr] = {}
        self.arrays: dict[Source, Traced] = {}
        self.constants: list[Source] = []
        """Outside arrays that no kernel can take, and whose contents are compiled in."""
        self.shapes: dict[Source, tuple[Any, tuple[int, ...]]] = {}
        """The dtype and shape of each array in this call, also of one that was refused."""
        self.symbolic: set[Hashable] = set()
        """The places for which the function got a Number."""

    def array(self, value: Any, source: Source, name: str, role: Role) -> Traced:
        """Stand in for an array or a NumPy scalar. The kernel checks its dtype and shape."""
        if source in self.arrays:
            return self.arrays[source]
        launcher, is_array = self._trace.launcher, isinstance(value, np.ndarray)
        launcher.require("type({}) is {}", source, type(value))
        self.shapes[source] = value.dtype, value.shape
        dtype = self._element_type(value, source, name)
        if not value.shape:
            launcher.require("{0}.shape == () and {0}.dtype == {1}", source, value.dtype)
        passed = source
        if isinstance(value, np.memmap):
            passed, value = launcher.derive("{}({})", np.asarray, source), np.asarray(value)
        varying = self._history.varying_axes(source.path, value.shape)
        shape = tuple(self._size(value, source, axis, varying) for axis in range(value.ndim))
        entry = Input(role if is_array else Role.CAPTURED, passed, value)
        variable = self._trace.add_input(name, dtype, shape, entry)
        kind = PyType.ARRAY if is_array else PyType.NUMPY_SCALAR
        strides = self._strides(value, passed, variable)
        self.arrays[source] = Traced(
            Storage(variable, source, is_mapped=passed is not source), kind, strides
        )
        return self.arrays[source]

    def _element_type(self, value: Any, source: Source, name: str) -> DType:
        if type(value) not in (np.ndarray, np.memmap) and not isinstance(value, np.generic):
            cause = f"{name} is a {type(value).__name__}, a subclass with a meaning of its own"
            raise refuse(cause, "Convert it with np.asarray outside the jitted function")
        if not value.dtype.isnative or not value.flags.aligned:
            self._trace.launcher.require("{}.flags.aligned == {}", source, value.flags.aligned)
            way_out = "Copy it with astype and a native dtype"
            raise refuse(f"{name} is byte-swapped or not aligned", way_out)
        return element_type(value.dtype)

    def _strides(self, value: Any, source: Source, variable: Expr) -> Strides | None:
        """The kernel insists on C or Fortran order if it has seen that, but not on any other."""
        launcher = self._trace.launcher
        if value.flags.c_contiguous:
            return None
        if value.flags.f_contiguous:
            return dense_strides(extents(variable.shape), range(value.ndim)[::-1])
        is_alike = "({0}.strides == {1} and {0}.shape == {2}) or {3}({0}) == {4}"
        launcher.require(
            is_alike, source, value.strides, value.shape, arrangement_of, arrangement_of(value)
        )
        places = (
            launcher.derive(f"{{}}.strides[{axis}] // {value.itemsize}", source)
            for axis in range(value.ndim)
        )
        pairs = zip(places, value.strides, strict=True)
        return tuple(Number(Input(Role.NUMBER, x, step // value.itemsize)) for x, step in pairs)

    def signature(self) -> Hashable:
        """The types of the arrays so far, and which are dense."""
        variables = (array.storage.initial for array in self.arrays.values())
        return tuple((x, self._trace.inputs[x].value.flags.c_contiguous) for x in variables)

    def changed(self) -> dict[Source, Storage]:
        """The arrays from outside that the function has written to."""
        storages = {source: array.storage for source, array in self.arrays.items()}
        return {source: x for source, x in storages.items() if x.is_written}

    def terms(
        self,
        results: list[Expr],
        updates: dict[Expr, Expr],
        checks: list[Check],
        arguments: Mapping[str, Expr] = {},
    ) -> KernelTerms:
        """Every array is a parameter, used or not, since it is the kernel that checks shapes."""
        inputs, given = self._trace.inputs, [x.storage.initial for x in self.arrays.values()]
        roots = [*given, *results, *updates.values(), *(check.term for check in checks)]
        roots += [check.condition for check in checks if check.condition is not None]
        used = set(variables([*roots, *arguments.values()]).values())
        params = {x: y.value for x, y in inputs.items() if x in used and y.role is not Role.SIZE}
        facts = [fact for fact in self._trace.facts if used.issuperset(fact.vars.values())]
        return KernelTerms(params, results, updates, facts, checks, dict(arguments))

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
