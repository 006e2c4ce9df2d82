"""Runs one side of a comparison, a function or a term, and notes all that it does."""

import inspect
import numbers
import types
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from eqsat.errors import ArgumentError, EvaluationError, IndexOverflowError, LimitError
from eqsat.ir import Expr, as_dtype
from eqsat.ir.interpreter.expressions import evaluate_bound
from eqsat.ir.walk import always_evaluated
from eqsat.prove import foreign
from eqsat.prove.inputs.layouts import arranged_like
from eqsat.prove.values import Inputs, float_info
from eqsat.prove.verdicts import Crash, Undefined

_Parameter = inspect.Parameter


@dataclass(frozen=True)
class Outcome:
    """What a side gave, and what it left in the arguments that it changed."""

    value: Any
    changed: Mapping[Expr, Any] = field(default_factory=dict)
    left_range: bool | None = None
    """Whether a float overflowed or underflowed on the way. None if there is no telling."""
    met_pole: bool = False
    """Whether an operation may have had no real result, as `0.0 / 0.0` has none."""


class TermSide:
    """Under `fastmath`, a term that meets infinity or NaN is undefined."""

    def __init__(self, term: Expr, fastmath: bool) -> None:
        self.term, self._fastmath = term, fastmath
        self._floats = [n for n in always_evaluated([term]) if n.dtype.is_float and n.op != "const"]
        folds = [node for node in self._floats if node.op in ("reduce", "scan")]
        self._factors = {node.args[0] for node in folds if node.attrs[0] == "mul"}

    def __call__(self, inputs: Inputs) -> Outcome:
        try:
            value, *parts = evaluate_bound([self.term, *self._floats], inputs)
        except (EvaluationError, LimitError) as error:
            return Outcome(Undefined(str(error), isinstance(error, LimitError)))
        is_real = all(np.isfinite(part).all() for part in parts)
        if self._fastmath and not is_real:
            return Outcome(Undefined("not a real number"))
        factors = (part for n, part in zip(self._floats, parts, strict=True) if n in self._factors)
        return Outcome(value, left_range=not is_real or any(map(_may_leave_range, factors)))


class FunctionSide:
    """Passes variables by name if the function's parameters are named so, and else in order."""

    def __init__(
        self, function: Callable[..., Any], arguments: Sequence[Expr], sizes: Sequence[Expr]
    ) -> None:
        self.function = function
        self.by_position, self.by_name = _passed(function, arguments, sizes)
        self.takes_tensors = foreign.asks_for_tensors(function)
        self._has_run = False

    @property
    def is_plain(self) -> bool:
        """Whether this is Python or NumPy code, and neither torch's nor compiled by eqsat."""
        return not self.takes_tensors and not type(self.function).__module__.startswith("eqsat.")

    def __call__(self, inputs: Inputs) -> Outcome:
        outcome = self._run(inputs, self.takes_tensors)
        if not self._has_run and isinstance(outcome.value, Crash) and foreign.has_torch():
            # Only trying shows which library `lambda x: x.softmax(0)` is written for.
            other = self._run(inputs, not self.takes_tensors)
            if not isinstance(other.value, Crash):
                outcome, self.takes_tensors = other, not self.takes_tensors
        self._has_run = True
        return outcome

    def call(self, given: Mapping[Expr, Any]) -> Any:
        named = {variable.name: given[variable] for variable in self.by_name}
        return self.function(*[given[variable] for variable in self.by_position], **named)

    def _run(self, inputs: Inputs, as_tensors: bool) -> Outcome:
        given = {v: arranged_like(inputs[v], inputs[v]) for v in (*self.by_position, *self.by_name)}
        flags: list[str] = []
        try:
            if as_tensors:
                given = {variable: foreign.to_torch(value) for variable, value in given.items()}
            with np.errstate(all="call", call=lambda kind, _: flags.append(kind)):
                result = self.call(given)
        except (MemoryError, LimitError, IndexOverflowError) as error:
            return Outcome(Undefined(f"{type(error).__name__}: {error}", is_too_large=True))
        except Exception as error:
            return Outcome(Crash.of(error), left_range=isinstance(error, OverflowError))
        after = {v: foreign.to_numpy(value) for v, value in given.items() if v.shape}
        changed = {v: value for v, value in after.items() if not _is_intact(value, inputs[v])}
        is_watched = not as_tensors and isinstance(self.function, types.FunctionType | np.ufunc)
        left_range = "overflow" in flags or "underflow" in flags or (False if is_watched else None)
        met_pole = not is_watched or "invalid value" in flags or "divide by zero" in flags
        is_in_place = result is None and bool(after)
        return Outcome(
            None if is_in_place else self._numeric(result), changed, left_range, met_pole
        )

    def _numeric(self, result: Any) -> Any:
        if isinstance(result, tuple | list):
            return (tuple if isinstance(result, tuple) else list)(map(self._numeric, result))
        value = foreign.to_numpy(result)
        if isinstance(value, numbers.Number | np.ndarray | np.generic):
            return value
        found = "None" if result is None else f"a {type(result).__name__}"
        raise ArgumentError(
            f"{name_of(self.function)} returned {found}; "
            "a side gives an array, a scalar or a tuple of them"
        )


Side = TermSide | FunctionSide


def _may_leave_range(factors: Any) -> bool:
    """Whether a product could overflow or underflow in some order."""
    sizes = abs(factors[factors != 0].astype(np.float64))
    return bool(abs(np.log2(sizes)).sum() > float_info(as_dtype(factors.dtype)).maxexp - 2)


def _is_intact(after: Any, before: Any) -> bool:
    if (after.shape, after.dtype) != (before.shape, before.dtype):
        return False
    if after.dtype == object:
        return bool(np.all(after == before))
    return bool(after.tobytes() == before.tobytes())


def name_of(function: Callable[..., Any]) -> str:
    return getattr(function, "__name__", type(function).__name__)


def _passed(
    function: Callable[..., Any], arguments: Sequence[Expr], sizes: Sequence[Expr]
) -> tuple[list[Expr], list[Expr]]:
    """The variables to pass in order, and by name. A size is passed only where it is asked for."""
    unsized = [variable for variable in arguments if variable not in sizes]
    try:
        signature = inspect.signature(foreign.called_by(function))
    except ValueError:  # built-in functions may not have one
        return unsized, []
    parameters = signature.parameters
    named = [variable for variable in (*arguments, *sizes) if variable.name in parameters]
    if any(parameter.kind is _Parameter.VAR_KEYWORD for parameter in parameters.values()):
        named = [*dict.fromkeys([*named, *arguments])]
    if named and _accepts(signature, [], {variable.name: None for variable in named}):
        return [], named
    for in_order in (unsized, list(arguments)):
        if _accepts(signature, in_order, {}):
            return in_order, []
    declared = ", ".join(variable.name for variable in arguments) or "nothing"
    raise ArgumentError(
        f"{name_of(function)}{signature} cannot be called with {declared}; "
        'declare its arguments, as in vars={"x": "float32[n]"}'
    )


def _accepts(signature: inspect.Signature, args: Sequence[Any], named: dict[str, Any]) -> bool:
    try:
        signature.bind(*args, **named)
    except TypeError:
        return False
    return True
