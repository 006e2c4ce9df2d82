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

from eqsat.errors import Place, Refusal
from eqsat.frontend.fallback import Reason
from eqsat.frontend.tracing.errors import TraceError, TraceLimitError, is_check, user_place
from eqsat.frontend.tracing.launcher import LauncherBuilder, Source
from eqsat.ir import DType, Expr, Shape, as_dtype, const, postorder, var, variables
from eqsat.ir.interpreter.expressions import evaluate_bound
from eqsat.ir.symbols import FLOAT_LITERALS
from eqsat.ir.walk import symbolic_sizes

MAX_OPERATIONS = 20_000
MAX_DECISIONS_PER_LINE = 4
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


class Check(NamedTuple):
    """What a kernel must find true, or must compute without an error, to do what Python does."""

    number: int
    """Which of the trace's `reasons` explains it."""
    term: Expr
    """The condition, or else the gather or external call that may fail."""
    condition: Expr | None
    """For a gather, that its indices are in range. It is needless if all the gather is computed."""


class Abandoned(BaseException):
    """Ends a function that has caught a refusal and gone on, as a loop that retries would."""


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
        self.pins: dict[Hashable, tuple[Any, Place | None]] = {}
        """For each number or array whose value Python needed, that value and the line."""
        self.checks: dict[Check, None] = {}
        self.reasons: dict[Reason, int] = {}
        self.decisions: list[tuple[Place | None, bool]] = []
        """Each branch on data so far, and its outcome. A check that would raise is no branch."""
        self.printed: list[Any] = []
        """The arguments and keywords of each `print`."""
        self.real_classes: set[type] = set()
        """The classes from outside that the function holds as they are."""
        self.tests_identity = False
        """Whether the function uses `is`, which no stand-in can intercept."""
        self.refusal: Refusal | None = None
        self.failure: Exception | None = None
        """The first error that a NumPy call gave the function."""
        self.has_failed_on_data = False
        """Whether a stage raised. No guard tells the calls that do the same from the others."""
        self.depth = 0
        """How many lowerings are running, one inside another."""
        self.writes = 0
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
        for variable in variables([expr]).values():
            self.pin(self.inputs[variable])
        return self.peek(expr)

    def peek(self, expr: Expr) -> Any:
        """The value of an expression in this call. The trace does not come to depend on it."""
        values = {x: self.inputs[x].value for x in variables([expr]).values()}
        return evaluate_bound([expr], values)[0]

    def pin(self, entry: Input) -> None:
        if entry.role is not Role.CONSTANT and entry.source.path not in self.pins:
            value = entry.value.copy() if isinstance(entry.value, np.ndarray) else entry.value
            self.pinned |= entry.origins
            self.pins[entry.source.path] = value, user_place()
            self.require_same(entry.source, value)

    def require(self, condition: Expr, cause: str, gather: Expr | None = None) -> None:
        """Leave a call to the plain function unless a scalar condition on its data holds."""
        if not (self.is_constant(condition) and self.value_of(condition)):
            term = condition if gather is None else gather
            self.checks[Check(self._number_of(cause), term, condition)] = None

    def require_evaluated(self, call: Expr) -> None:
        """Have an external call made even if nothing uses its result, since it may raise."""
        self.checks[Check(-1, call, None)] = None

    def _number_of(self, cause: str) -> int:
        return self.reasons.setdefault(Reason(cause, user_place()), len(self.reasons))

    def decide(self, condition: Any) -> bool:
        """The truth of a traced value, by a stage. The trace serves calls with the same outcome."""
        place = user_place()
        if sum(each == place for each, _ in self.decisions) >= MAX_DECISIONS_PER_LINE:
            raise self.give_up(
                "a loop tests the values in an array. Use np.where, or put the loop in a function "
                "that eqsat.script can compile"
            )
        outcome = bool(self.stage(bool, (condition,), {}))
        if not is_check(place):
            self.decisions.append((place, outcome))
        return outcome

    def require_same(self, source: Source, value: object) -> None:
        self.needs_launcher = True
        self.launcher.require("{0} is {1} or {2}({0}, {1})", source, value, is_same)

    def count_operations(self, count: int = 1) -> None:
        self._operations += count
        if self._operations > MAX_OPERATIONS:
            raise self.give_up(
                f"the function makes over {MAX_OPERATIONS:,} NumPy calls, and tracing unrolls "
                "Python's loops. Put the loop in a function that eqsat.script can compile"
            )

    def give_up(self, cause: str) -> Refusal:
        """The error for a function that other calls like this one will not get through either."""
        return self.record(TraceLimitError(cause, user_place()))

    def record(self, refusal: Refusal) -> Refusal:
        """Make a refusal fail the trace even if the function catches it."""
        if self.refusal is not None and self.has_launcher:
            raise Abandoned
        self.refusal = self.refusal or refusal
        return refusal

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


def refuse(cause: str, way_out: str) -> Refusal:
    """The error for what cannot be traced."""
    error = TraceError(f"{cause}. {way_out}", user_place())
    return trace.record(error) if (trace := _current.get()) else error


def refuse_state(cause: str) -> Refusal:
    """The error for state that no guard can watch, or an effect that no launcher can repeat."""
    return refuse(cause, "Do that outside the jitted function, and pass in the values")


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
    if isinstance(known, int | str | bytes | Enum | np.dtype):
        return bool(value == known)
    if isinstance(known, np.generic):
        return bool(value.dtype == known.dtype and value.tobytes() == known.tobytes())
    return repr(value) == repr(known)


def _is_same_item(value: Any, known: Any) -> bool:
    return value is known or is_same(value, known)


def _is_free(name: str) -> bool:
    return not keyword.iskeyword(name) and name not in FLOAT_LITERALS
