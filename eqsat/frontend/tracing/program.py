"""Runs a function on stand-ins, and gives the terms to compile and the launcher to call them."""

import inspect
import itertools
import operator
from dataclasses import dataclass
from typing import Any

import numpy as np

from eqsat.frontend.tracing.array import new_result
from eqsat.frontend.tracing.effects import NotATally, Store
from eqsat.frontend.tracing.history import History
from eqsat.frontend.tracing.inputs import Inputs
from eqsat.frontend.tracing.launcher import ARGS, KWARGS, Launch, Source
from eqsat.frontend.tracing.outputs import Outputs
from eqsat.frontend.tracing.trace import Role, Trace
from eqsat.frontend.tracing.tracer import Arguments, Function, Options
from eqsat.frontend.tracing.values import package_of
from eqsat.frontend.tracing.views import Storage
from eqsat.frontend.tracing.watcher import Watcher
from eqsat.ir import Expr, variables


@dataclass
class Program:
    """One trace of a function: pure terms over `params`."""

    params: dict[Expr, Any]
    """Each parameter of the kernel, with its value in the traced call."""
    results: list[Expr]
    updates: dict[Expr, Expr]
    """What the function leaves in each array that it changes."""
    facts: list[Expr]
    volatile_because: str | None
    launch: Launch


def trace_call(function: Function, args: Arguments, options: Options, history: History) -> Program:
    """Trace one call. `history` decides what stays symbolic, and learns from this call."""
    allow_tallies = True
    while True:
        pinned = len(history.pinned)
        tracing = _Tracing(function, history, allow_tallies)
        try:
            program = tracing.run(args, options)
        except NotATally:
            allow_tallies = False
            continue
        except TypeError:
            if not tracing.inputs.symbolic:
                raise
            break
        # A symbol whose value was needed only hinders the compiler.
        if len(history.pinned) == pinned or program.volatile_because:
            return program
    # Code outside our view may insist on a real int or float, so try again with those.
    before = history.pinned
    history.pinned = before | tracing.inputs.symbolic
    try:
        return trace_call(function, args, options, history)
    except Exception:
        history.pinned = before
        raise


class _Tracing:
    """One run of the function."""

    def __init__(self, function: Function, history: History, allow_tallies: bool) -> None:
        self._function, self._history = function, history
        self._package = package_of(getattr(inspect.unwrap(function), "__module__", None))
        self._trace = Trace()
        self._launcher = self._trace.launcher
        self.inputs = Inputs(self._trace, history)
        self._watcher = Watcher(self._trace, self.inputs, self._package, allow_tallies)

    def run(self, args: Arguments, options: Options) -> Program:
        with self._trace.activate():
            returned = self._call(args, options)
            outputs = Outputs(self._launcher, self._watcher.sources, self._package)
            result = outputs.spell(returned)
            for store in (*self._stores_to_0d_arrays(), *self._watcher.effects.stores()):
                outputs.add_store(store)
        self._watcher.effects.settle_tallies()
        self._history.pinned |= self._trace.pinned
        program = self._program(outputs, result)
        self._watcher.release()
        return program

    def _call(self, args: Arguments, options: Options) -> Any:
        launcher, admit = self._launcher, self._watcher.admit
        launcher.require(f"len(args) == {len(args)}")
        launcher.require(f"len(kwargs) == {len(options)}" if options else "not kwargs")
        names = itertools.chain(_positional_names(self._function), itertools.repeat("arg"))
        stand_ins = [
            admit(value, launcher.derive(f"{{}}[{place}]", ARGS), next(names), Role.ARGUMENT)
            for place, value in enumerate(args)
        ]
        keywords = {
            name: admit(value, launcher.derive("{}[{}]", KWARGS, name), name, Role.ARGUMENT)
            for name, value in options.items()
        }
        function = admit(self._function, launcher.constant(self._function), "the function")
        try:
            return function(*stand_ins, **keywords)
        finally:
            if self._trace.refusal is not None:
                raise self._trace.refusal

    def _stores_to_0d_arrays(self) -> list[Store]:
        """A kernel takes an array with no axes by value, so the launcher writes to it."""
        return [
            Store(operator.setitem, source, (..., new_result(storage.value)))
            for source, storage in self.inputs.changed().items()
            if not storage.value.shape
        ]

    def _program(self, outputs: Outputs, result: str) -> Program:
        inputs, arrays = self._trace.inputs, self.inputs.arrays
        changed = self.inputs.changed()
        updates = {x.initial: x.value for x in changed.values() if x.value.shape}
        given = [array.storage.initial for array in arrays.values()]
        used = set(variables([*given, *outputs.results, *updates.values()]).values())
        params = [x for x in inputs if x in used and inputs[x].role is not Role.SIZE]
        passed = "".join(f"{inputs[param].source.name}, " for param in params)
        results = ", ".join(f"r{k}" for k in range(len(outputs.results)))
        body = [
            *self._plain_numpy_if_unsafe(changed),
            f"r = entry({passed})",
            "if r is NotImplemented: return MISS",
            *([f"{results} = r"] if results else []),
            *outputs.lines,
            f"return {result}",
        ]
        return Program(
            {param: inputs[param].value for param in params},
            outputs.results,
            updates,
            [fact for fact in self._trace.facts if used.issuperset(fact.vars.values())],
            self._trace.volatile_because,
            self._launcher.build(body),
        )

    def _plain_numpy_if_unsafe(self, changed: dict[Source, Storage]) -> list[str]:
        """The terms take it that a changed array is writable and shares memory with no other."""
        spell, arrays = self._launcher.spell, self.inputs.arrays
        tests = [
            spell("not {}.flags.writeable", source)
            if self._trace.inputs[storage.initial].source == source
            else "True"  # The kernel gets a converted copy.
            for source, storage in changed.items()
        ]
        for first, second in itertools.combinations(arrays, 2):
            if first in changed or second in changed:
                tests.append(spell("{}({}, {})", np.may_share_memory, first, second))
        return [f"if {' or '.join(tests)}: return plain(*args, **kwargs)"] if tests else []


def _positional_names(function: Function) -> list[str]:
    code = getattr(inspect.unwrap(function), "__code__", None)
    return list(code.co_varnames[: code.co_argcount]) if code else []
