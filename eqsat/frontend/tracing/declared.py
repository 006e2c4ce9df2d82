"""Traces a function on declared variables, whose sizes may be symbolic, for a prover to read."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

from eqsat.frontend.tracing.boundary.history import History, Retrace
from eqsat.frontend.tracing.interception import Function
from eqsat.frontend.tracing.launcher import Source
from eqsat.frontend.tracing.pure import Expressions, NamedInputs, PureRun
from eqsat.frontend.tracing.standins.array import Traced
from eqsat.frontend.tracing.standins.numbers import as_dim
from eqsat.frontend.tracing.trace import Input, Role, Trace
from eqsat.ir import DType, Expr, Size, variables
from eqsat.ir.walk import Substitution

_MAX_RETRACES = 8


class Declared(NamedTuple):
    results: list[Expr]
    guards: list[Expr]
    """The conditions on sizes under which the function takes the way that was traced."""


class _Argument(NamedTuple):
    variable: Expr
    value: Any


def trace_declared(
    function: Function,
    by_position: Sequence[Expr],
    by_name: Mapping[str, Expr],
    example: Mapping[Expr, Any],
) -> Declared | None:
    """What a function computes from some variables, or None if terms and guards cannot say it."""
    history = History()
    args = tuple(_Argument(variable, example[variable]) for variable in by_position)
    options = {name: _Argument(variable, example[variable]) for name, variable in by_name.items()}
    for _ in range(_MAX_RETRACES):
        history.is_outdated = False
        run = _DeclaredRun(function, history, example)
        try:
            results = run.outcome(args, options).results
        except Retrace:
            continue
        except Exception:  # Whatever the cause, the function itself can still be tested.
            return None
        if not history.is_outdated:
            return Declared(results if isinstance(results, list) else [results], run.guards)
    return None


class _DeclaredTrace(Trace):
    """There is no launcher to compute with sizes, or to watch what is read from outside."""

    def require_same(self, source: Source, value: object) -> None:
        """A global or a default is taken as it is now."""


class _DeclaredInputs(NamedInputs):
    """Gives the next array that it admits the shape of the variable `declared`."""

    declared: Expr | None = None

    def _size(self, value: Any, source: Source, axis: int, varying: dict[int, Hashable]) -> Size:
        return int(value.shape[axis]) if self.declared is None else self.declared.shape[axis]


class _DeclaredRun(PureRun):
    _inputs: _DeclaredInputs

    def __init__(self, function: Function, history: History, example: Mapping[Expr, Any]) -> None:
        trace = _DeclaredTrace(avoids_checks=True, has_launcher=False)
        super().__init__(function, history, trace, _DeclaredInputs(trace, history))
        self._renamed: dict[Expr, Expr] = {}
        self.guards: list[Expr] = []
        for variable, value in example.items():
            if variable.dtype is DType.INDEX and not variable.shape:
                source = trace.launcher.derive("{}({})", int, value)
                trace.declare(variable, Input(Role.SIZE, source, value, frozenset([variable.name])))
                self._renamed[variable] = variable

    def _admit(self, argument: Any, source: Source, name: str) -> Any:
        variable, value = argument
        if variable in self._renamed:
            return as_dim(variable)
        self._inputs.declared = variable
        stand_in = super()._admit(value, source, name)
        self._inputs.declared = None
        if type(stand_in) is not Traced:
            stand_in = self._inputs.array(value, source, name, Role.ARGUMENT)
        self._renamed[stand_in.storage.initial] = variable
        return stand_in

    def _expressions(self, returned: Any) -> Expressions:
        trace = self._trace
        terms = [self._term(x) for x in (returned if isinstance(returned, tuple) else [returned])]
        others = [x for x in variables(terms).values() if x not in self._renamed]
        is_computed_in_python = any(trace.inputs[x].role is Role.NUMBER for x in others)
        if trace.needs_launcher or trace.pinned or trace.checks or is_computed_in_python:
            self._refuse("the function depends on more than its sizes", "Test it")
        self.guards = list(trace.facts)
        known = Substitution(self._renamed | {x: self._literal(x) for x in others})
        return Expressions([*map(known, terms)], [])
