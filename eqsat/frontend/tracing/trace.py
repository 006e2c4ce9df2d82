"""The state of one run of a function on stand-ins: its inputs, and what it has assumed of them."""

from __future__ import annotations

import keyword
from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from enum import Enum, auto
from typing import Any, NamedTuple

import numpy as np

from eqsat.errors import LimitError
from eqsat.frontend.tracing.errors import TraceError, user_place
from eqsat.frontend.tracing.launcher import LauncherBuilder, Source
from eqsat.ir import DType, Expr, Shape, as_dtype, const, postorder, var, variables
from eqsat.ir.interpreter.expressions import evaluate_bound
from eqsat.ir.leaves import FLOAT_LITERALS
from eqsat.ir.walk import symbolic_sizes

MAX_OPERATIONS = 20_000
_NODES_PER_OPERATION = 32  # How many nodes the interpreter evaluates in the time of one call.


class Role(Enum):
    """Where an input comes from, which decides whether Python code may look at its value."""

    ARGUMENT = auto()  # An array that the caller passed. It may not.
    CAPTURED = auto()  # An array from a global or an attribute, or a NumPy scalar.
    CONSTANT = auto()  # An array that the function made from literals.
    NUMBER = auto()  # A Python int or float.
    SIZE = auto()  # An axis of an array, which the kernel reads from the array.


class Input(NamedTuple):
    role: Role
    source: Source
    value: Any
    origins: frozenset[Hashable] = frozenset()
    """The places whose being symbolic makes this value symbolic."""


class Trace:
    """Everything that the traced function has depended on so far."""

    def __init__(self, avoids_checks: bool = False, has_launcher: bool = True) -> None:
        self.has_launcher = has_launcher
        self.needs_launcher = False
        """Whether the terms and `facts` alone fall short of describing the call."""
        self.avoids_checks = avoids_checks
        """Whether to compute what holds for every size, where a check would give simpler loops."""
        self.launcher = LauncherBuilder()
        self.stage: Callable[..., Any] = _refuse_stage
        """`stage(function, args, options)` makes a call whose result's shape depends on data."""
        self.inputs: dict[Expr, Input] = {}
        self.facts: dict[Expr, None] = {}
        """Conditions on sizes that the launcher checks, for the compiler to rely on."""
        self.pinned: set[Hashable] = set()
        self.volatile_because: str | None = None
        """Set if the function reads what no check can watch, so the trace serves one call only."""
        self.refusal: TraceError | None = None
        self._names: set[str] = set()
        self._suffixes = Counter[str]()
        self._roles: dict[Expr, frozenset[Role]] = {}
        self._constants: dict[Hashable, Expr] = {}
        self._numbers: dict[tuple[str, DType], Expr] = {}
        self._operations = 0

    def add_input(self, name: str, dtype: DType, shape: Shape, entry: Input) -> Expr:
        """Return a new variable, named as closely to `name` as the IR allows."""
        stem = name if name.isascii() and name.isidentifier() else "value"
        name = stem
        while name in self._names or not _is_free(name):
            self._suffixes[stem] += 1
            name = f"{stem}_{self._suffixes[stem]}"
        self._names.add(name)
        variable = var(name, dtype, shape, (0, None) if entry.role is Role.SIZE else None)
        self.inputs[variable] = entry
        return variable

    def declare(self, variable: Expr, entry: Input) -> None:
        """Take an existing variable as an input."""
        self._names.add(variable.name)
        self.inputs[variable] = entry

    def number(self, name: str, dtype: DType, entry: Input) -> Expr:
        """The scalar parameter through which the launcher passes a Python number."""
        self.needs_launcher = True
        key = (entry.source.name, dtype)
        if key not in self._numbers:
            self._numbers[key] = self.add_input(name, dtype, (), entry)
        return self._numbers[key]

    def constant(self, array: np.ndarray[Any, Any]) -> Expr:
        """An expression for the present contents of a real array."""
        dtype = as_dtype(array.dtype)
        if not array.shape:
            return const(array.item(), dtype)
        key = (dtype, array.shape, array.tobytes())
        if key not in self._constants:
            frozen = np.array(array, dtype.numpy, order="C")
            entry = Input(Role.CONSTANT, self.launcher.constant(frozen), frozen)
            self._constants[key] = self.add_input("constant", dtype, array.shape, entry)
        return self._constants[key]

    def roles_in(self, expr: Expr) -> frozenset[Role]:
        """The roles of the inputs that an expression depends on."""
        known = self._roles
        for node in postorder([expr], stop=known.__contains__):
            if node not in known:
                own = frozenset([self.inputs[node].role] if node.op == "var" else [])
                from_sizes = map(self.roles_in, symbolic_sizes(node))
                known[node] = own.union(*(known[arg] for arg in node.args), *from_sizes)
        return known[expr]

    def is_constant(self, expr: Expr) -> bool:
        """Whether an expression is made from literals alone."""
        return self.roles_in(expr) <= {Role.CONSTANT}

    def folded(self, expr: Expr) -> Expr:
        """A long computation on literals as its result, so that looking at it again is quick."""
        if not self.is_constant(expr) or len(postorder([expr])) < _NODES_PER_OPERATION:
            return expr
        return self.constant(np.array(self.value_of(expr), expr.dtype.numpy))

    def value_of(self, expr: Expr) -> Any:
        """Compute an expression now, and let the trace serve only calls that give the same."""
        self.count_operations(len(postorder([expr])) // _NODES_PER_OPERATION)
        values = {}
        for variable in variables([expr]).values():
            self.pin(self.inputs[variable])
            values[variable] = self.inputs[variable].value
        return evaluate_bound([expr], values)[0]

    def pin(self, entry: Input) -> None:
        if entry.role is not Role.CONSTANT:
            self.pinned |= entry.origins
            is_array = isinstance(entry.value, np.ndarray)
            self.require_same(entry.source, entry.value.copy() if is_array else entry.value)

    def pin_layouts(self) -> None:
        """Let the trace serve only arrays with the same sizes and strides."""
        for variable, entry in self.inputs.items():
            if entry.role is Role.SIZE:
                self.pin(entry)
            elif variable.shape and self.has_launcher and not entry.value.flags.c_contiguous:
                self.launcher.require("{}.strides == {}", entry.source, entry.value.strides)

    def require_same(self, source: Source, value: object) -> None:
        self.needs_launcher = True
        self.launcher.require("{0} is {1} or {2}({0}, {1})", source, value, is_same)

    def mark_volatile(self, reason: str) -> None:
        self.volatile_because = self.volatile_because or reason

    def count_operations(self, count: int = 1) -> None:
        self._operations += count
        if self._operations > MAX_OPERATIONS:
            raise LimitError(
                f"{user_place()}: the function makes over {MAX_OPERATIONS:,} NumPy calls, since "
                "tracing unrolls Python's loops. Use eqsat.script, or jit the body of the loop"
            )

    @contextmanager
    def activate(self) -> Iterator[None]:
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)


_current: ContextVar[Trace | None] = ContextVar("trace", default=None)


def is_tracing() -> bool:
    return _current.get() is not None


def current_trace(expected: Trace | None = None) -> Trace:
    trace = _current.get()
    if trace is None or expected not in (None, trace):
        raise TraceError(
            "this value stood in for another while a function was traced, and has no meaning "
            "outside that call or its thread. Return it from the function instead",
            user_place(),
        )
    return trace


def refuse(cause: str, way_out: str) -> TraceError:
    """The error for what cannot be traced. It fails the trace even if the function catches it."""
    error = TraceError(f"{cause}. {way_out}", user_place())
    if trace := _current.get():
        trace.refusal = trace.refusal or error
    return error


def _refuse_stage(*_: Any) -> Any:
    raise refuse("the shape of this result depends on the values in an array", "Use eqsat.jit")


def is_same(value: Any, known: Any) -> bool:
    """Whether two values cannot be told apart: 1 is not 1.0, nor 0.0 -0.0, but NaN is NaN."""
    if type(value) is not type(known):
        return False
    if isinstance(known, np.ndarray):
        same_type = (value.dtype, value.shape) == (known.dtype, known.shape)
        return bool(same_type and value.tobytes() == known.tobytes())
    if isinstance(known, list | tuple):
        return len(value) == len(known) and all(map(_is_same_item, value, known))
    if isinstance(known, float | complex | np.inexact):
        return repr(value) == repr(known)
    return bool(value == known)


def _is_same_item(value: Any, known: Any) -> bool:
    return value is known or is_same(value, known)


def _is_free(name: str) -> bool:
    return not keyword.iskeyword(name) and name not in FLOAT_LITERALS
