"""Traces a function into expressions alone, with no launcher to guard them or to repeat effects.

So whatever `program` leaves to the launcher is either put in the expression, as the arithmetic on a
float argument is, or refused, as a write to an argument is.
"""

import inspect
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple, NoReturn

import numpy as np

from eqsat.errors import Place, Refusal
from eqsat.frontend.fallback import definition_of
from eqsat.frontend.tracing.boundary.classify import package_of
from eqsat.frontend.tracing.boundary.history import History, Retrace
from eqsat.frontend.tracing.boundary.parameters import Inputs
from eqsat.frontend.tracing.boundary.reads import Watcher
from eqsat.frontend.tracing.errors import TraceError, TraceLimitError, raised_at
from eqsat.frontend.tracing.interception import Arguments, Function, Options, name_of
from eqsat.frontend.tracing.launcher import ARGS, KWARGS, Source
from eqsat.frontend.tracing.standins.array import Traced, is_weak, python_scalar
from eqsat.frontend.tracing.standins.masked import Masked
from eqsat.frontend.tracing.standins.operands import as_array, is_real_array
from eqsat.frontend.tracing.trace import Abandoned, Input, Role, Trace, refuse
from eqsat.ir import DType, Expr, as_dtype, const, tensors, var, variables
from eqsat.ir.names import Names, label
from eqsat.ir.walk import Substitution

MAX_LITERALS = 10_000


class Expressions(NamedTuple):
    results: Expr | list[Expr]
    inputs: list[Expr]
    """The variables of the parameters, in their order, and then those of captured arrays."""


def trace_expressions(function: Function, args: Arguments, options: Options) -> Expressions:
    history = History()
    while True:
        history.is_outdated = False
        trace = Trace()
        run = PureRun(function, history, trace, NamedInputs(trace, history))
        try:
            outcome = run.outcome(args, options)
        except Retrace:
            continue
        if not history.is_outdated:
            return outcome


class NamedInputs(Inputs):
    """Makes a variable of every float argument, and keeps the names that the function uses."""

    def __init__(self, trace: Trace, history: History) -> None:
        super().__init__(trace, history, set())
        self.names: dict[Expr, str] = {}

    def array(self, value: Any, source: Source, name: str, role: Role) -> Traced:
        array = super().array(value, source, name, role)
        self.names.setdefault(array.storage.initial, name)
        return array

    def number(self, value: Any, source: Source, name: str, role: Role) -> Any:
        if role is not Role.ARGUMENT or type(value) is not float:
            return super().number(value, source, name, role)
        variable = self._trace.add_input(name, DType.FLOAT64, (), Input(role, source, value))
        self.names[variable] = name
        return python_scalar(variable)


class PureRun:
    """One run of a function on stand-ins."""

    def __init__(
        self, function: Function, history: History, trace: Trace, inputs: NamedInputs
    ) -> None:
        self._function, self._trace, self._inputs = function, trace, inputs
        self._trace.stage = _refuse_stage
        self._trace.tests_identity = "identity" in history.observations
        package = package_of(getattr(inspect.unwrap(function), "__module__", None))
        self._watcher = Watcher(self._trace, self._inputs, history, package)

    def outcome(self, args: Arguments, options: Options) -> Expressions:
        try:
            with self._trace.activate():
                returned = self._call(args, options)
                self._require_pure()
                return self._expressions(returned)
        except RecursionError as error:
            cause = "calls or values are nested too deeply to trace. Use a loop"
            raise TraceLimitError(cause, raised_at(error)) from None
        except (Exception, Abandoned):
            if self._trace.refusal is None:
                raise
            raise self._trace.refusal from None
        finally:
            self._watcher.release()

    def _call(self, args: Arguments, options: Options) -> Any:
        launcher, admit = self._trace.launcher, self._watcher.admit
        names = _parameter_names(self._function)
        sources = launcher.unpack(ARGS, len(args))
        given = zip(args, sources, _positional(names), strict=False)
        stand_ins = [self._admit(*each) for each in given]
        keywords = dict(options)
        for name in dict.fromkeys([*filter(options.__contains__, names), *options]):
            source = launcher.derive("{}[{}]", KWARGS, name)
            keywords[name] = self._admit(options[name], source, name)
        function = admit(self._function, launcher.constant(self._function), "the function")
        return function(*stand_ins, **keywords)

    def _admit(self, argument: Any, source: Source, name: str) -> Any:
        return self._watcher.admit(argument, source, name, Role.ARGUMENT)

    def _require_pure(self) -> None:
        trace = self._trace
        if trace.refusal is not None:
            raise trace.refusal
        if trace.failure is not None:
            cause = "the function handles an error of NumPy's. Test for that case beforehand"
            raise TraceError(cause, raised_at(trace.failure))
        for storage in self._inputs.changed().values():
            name = self._inputs.names[storage.initial]
            self._refuse(f"the function writes to {name}", "Change a copy, and return that")
        if trace.printed or self._watcher.stores():
            effect = "prints" if trace.printed else "changes something outside itself"
            self._refuse(f"the function {effect}", "Do that outside the function")
        for variable, name in self._inputs.names.items():
            if pin := trace.pins.get(trace.inputs[variable].source.path):
                self._refuse(f"Python needs the value of {name}", "Pass a Python int", pin[1])

    def _refuse(self, cause: str, way_out: str, place: Place | None = None) -> NoReturn:
        message = f"{cause}, which an expression cannot say. {way_out}"
        raise TraceError(message, place or definition_of(self._function))

    def _expressions(self, returned: Any) -> Expressions:
        is_several = isinstance(returned, tuple | list)
        terms = [self._term(each) for each in (returned if is_several else [returned])]
        names = Names()
        renamed = {
            x: var(names.fresh(label(name) if name.isidentifier() else x.name), x.dtype, x.shape)
            for x, name in self._inputs.names.items()
        }
        others = (x for x in variables(terms).values() if x not in renamed)
        literals = {x: self._literal(x) for x in others}
        terms = list(map(Substitution(renamed | literals), terms))
        return Expressions(terms if is_several else terms[0], list(renamed.values()))

    def _term(self, value: Any) -> Expr:
        if type(value) is Masked:
            self._refuse("the shape of the result depends on a mask", "Use np.where")
        is_data = type(value) is Traced or is_real_array(value) or isinstance(value, np.generic)
        if not is_data and not is_weak(value):
            found = "None" if value is None else f"a {type(value).__name__}"
            self._refuse(f"the function returns {found}", "Return real arrays, or a tuple of them")
        return as_array(value).expr

    def _literal(self, variable: Expr) -> Expr:
        """Write out an array that the function has made from literals, element by element."""
        array = np.asarray(self._trace.inputs[variable].value)
        dtype, flat = as_dtype(array.dtype), array.ravel()
        if not array.shape:
            return const(array.item(), variable.dtype)
        if flat.tobytes() == flat[:1].tobytes() * flat.size:
            return tensors.broadcast_to(const(flat[0] if flat.size else 0, dtype), array.shape)
        if flat.size > MAX_LITERALS:
            cause = f"the function makes an array of over {MAX_LITERALS:,} constants"
            raise TraceLimitError(f"{cause}. Pass it as an argument", definition_of(self._function))
        elements = [tensors.reshape(const(each, dtype), 1) for each in flat.tolist()]
        return tensors.reshape(tensors.concatenate(elements), array.shape)


def _refuse_stage(function: Function, *_: Any) -> Refusal:
    if function is bool:
        cause = "this branch depends on an argument's value, which an expression cannot say"
        raise refuse(cause, "Use np.where")
    cause = f"what {name_of(function)} gives here has a shape or a type that depends on data"
    raise refuse(f"{cause}, which an expression cannot say", "Compute it outside, and pass it in")


def _parameter_names(function: Function) -> list[str]:
    """A name with a star takes all further positions."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return []
    return ["*" * (each.kind is each.VAR_POSITIONAL) + each.name for each in parameters]


def _positional(names: list[str]) -> Iterator[str]:
    for name in [*names, "*arg"]:
        if not name.startswith("*"):
            yield name
            continue
        yield from (f"{name[1:]}_{number}" for number in itertools.count())
