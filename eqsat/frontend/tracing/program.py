"""Runs a function on stand-ins, and gives the terms to compile and the launcher to call them."""

import inspect
import itertools
import operator
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from eqsat.errors import LimitError
from eqsat.frontend.tracing.boundary.classify import package_of
from eqsat.frontend.tracing.boundary.parameters import History, Inputs, KernelTerms
from eqsat.frontend.tracing.boundary.reads import Watcher
from eqsat.frontend.tracing.boundary.results import Outputs
from eqsat.frontend.tracing.boundary.staged_calls import Compiler, Stages
from eqsat.frontend.tracing.boundary.writes import NotATally, Store
from eqsat.frontend.tracing.errors import user_place
from eqsat.frontend.tracing.interception import Arguments, Function, Options
from eqsat.frontend.tracing.launcher import ARGS, KWARGS, Launch, Source
from eqsat.frontend.tracing.standins.array import Kind, new_result
from eqsat.frontend.tracing.standins.views import Storage
from eqsat.frontend.tracing.trace import Role, Trace

_RUN_PLAIN = "return plain.function(*args, **kwargs)"
_MAX_PAIRS = 64


@dataclass
class Program:
    """One trace of a function."""

    terms: KernelTerms
    volatile_because: str | None
    launch: Launch


def trace_call(
    function: Function, args: Arguments, options: Options, history: History, compiler: Compiler
) -> Program:
    """Trace one call. `history` decides what stays symbolic, and learns from this call."""
    pinned, insisted, allow_tallies = set(history.insisted), set[Hashable](), True
    while True:
        tracing = _Tracing(function, history, pinned, allow_tallies)
        try:
            program = tracing.run(args, options, compiler)
        except NotATally:
            allow_tallies = False
            continue
        except RecursionError:
            raise LimitError(
                f"{user_place()}: the function's calls, or the values that it reads or returns, "
                "are nested too deeply to trace"
            ) from None
        except (TypeError, LimitError):
            if not tracing.inputs.symbolic:
                raise
            # Code outside our view may insist on a real int or float, and a symbolic size may
            # grow too complex. So try again with real numbers.
            insisted |= tracing.inputs.symbolic
            pinned |= insisted
            continue
        if tracing.trace.pinned <= pinned or program.volatile_because:
            history.insisted |= insisted
            if tracing.trace.facts:
                history.assumed_sizes.add(tracing.signature)
            return program
        # A symbol whose value was needed only hinders the compiler.
        pinned |= tracing.trace.pinned


class _Tracing:
    """One run of the function."""

    def __init__(
        self, function: Function, history: History, pinned: set[Hashable], allow_tallies: bool
    ) -> None:
        self._function = function
        self._package = package_of(getattr(inspect.unwrap(function), "__module__", None))
        self.trace = Trace()
        self._history = history
        self.signature: Hashable = None
        self._launcher = self.trace.launcher
        self.inputs = Inputs(self.trace, history, pinned)
        self._watcher = Watcher(self.trace, self.inputs, self._package, allow_tallies)

    def run(self, args: Arguments, options: Options, compiler: Compiler) -> Program:
        self.trace.stage = Stages(self.inputs, self._watcher, compiler).call
        with self.trace.activate():
            returned = self._call(args, options)
            outputs = Outputs(self._launcher, self._watcher.sources, self._package)
            result = outputs.spell(returned)
            for store in (*self._stores_to_0d_arrays(), *self._watcher.effects.stores()):
                outputs.add_store(store)
        self._watcher.effects.settle_tallies()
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
        # A second trace for such arguments is likely to be due to a check on sizes that failed.
        self.signature = self.inputs.signature()
        self.trace.avoids_checks = self.signature in self._history.assumed_sizes
        function = admit(self._function, launcher.constant(self._function), "the function")
        try:
            return function(*stand_ins, **keywords)
        finally:
            if self.trace.refusal is not None:
                raise self.trace.refusal

    def _stores_to_0d_arrays(self) -> list[Store]:
        """A kernel takes an array with no axes by value, so the launcher writes to it."""
        return [
            Store(operator.setitem, source, (..., new_result(storage.value)))
            for source, storage in self.inputs.changed().items()
            if not storage.value.shape
        ]

    def _program(self, outputs: Outputs, result: str) -> Program:
        changed = self.inputs.changed()
        updates = {x.initial: x.value for x in changed.values() if x.value.shape}
        terms = self.inputs.terms(outputs.results, updates)
        passed = "".join(f"{self.trace.inputs[param].source.name}, " for param in terms.params)
        results = ", ".join(f"r{k}" for k in range(len(outputs.results)))
        body = [
            *self._plain_numpy_if_unsafe(changed),
            *self._kernel_call(passed, may_repeat=not changed),
            "if r is NotImplemented: return MISS",
            *([f"{results} = r"] if results else []),
            *outputs.lines,
            f"return {result}",
        ]
        return Program(terms, self.trace.volatile_because, self._launcher.build(body))

    def _kernel_call(self, passed: str, may_repeat: bool) -> list[str]:
        """An error of the kernel's comes too late for a handler, but not if the function is run."""
        if may_repeat and self._watcher.has_handlers and not self.trace.volatile_because:
            return [f"try: r = entry({passed})", f"except Exception: {_RUN_PLAIN}"]
        return [f"r = entry({passed})"]

    def _plain_numpy_if_unsafe(self, changed: dict[Source, Storage]) -> list[str]:
        """The terms take it that a changed array is writable and shares memory with no other."""
        if self.inputs.converted.intersection(changed):
            return [_RUN_PLAIN]
        spell = self._launcher.spell
        tests = [spell("not {}.flags.writeable", source) for source in changed]
        arrays = [source for source, x in self.inputs.arrays.items() if x.kind is Kind.ARRAY]
        if len(changed) * len(arrays) <= _MAX_PAIRS:
            pairs = (x for x in itertools.combinations(arrays, 2) if changed.keys() & x)
            tests += [spell("{}({}, {})", np.may_share_memory, *pair) for pair in pairs]
        else:
            is_written = [source in changed for source in arrays]
            tests.append(spell("{}({}" + ", {}" * len(arrays) + ")", _overlap, is_written, *arrays))
        return [f"if {test}: {_RUN_PLAIN}" for test in tests]


def _overlap(is_written: list[bool], *arrays: np.ndarray[Any, Any]) -> bool:
    """Whether a written array may share memory with another, without trying every pair."""
    if len({id(array) for array in arrays if array.flags.owndata}) == len(arrays):
        return False
    spans = [(*byte_bounds(x), flag) for x, flag in zip(arrays, is_written, strict=True) if x.size]
    end_of_any = end_of_written = 0
    for start, end, written in sorted(spans):
        if start < (end_of_any if written else end_of_written):
            return True
        end_of_any, end_of_written = max(end_of_any, end), end if written else end_of_written
    return False


def _positional_names(function: Function) -> list[str]:
    code = getattr(inspect.unwrap(function), "__code__", None)
    return list(code.co_varnames[: code.co_argcount]) if code else []
