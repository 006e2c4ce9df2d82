"""Runs a function on stand-ins, and gives the terms to compile and the launcher to call them.

A launcher makes a call in three steps: its guards read the outside world, the kernel computes, and
the stores and prints follow. The kernel too fails only before it writes. So wherever a call goes
wrong, nothing has changed yet, and the plain function can make it instead.
"""

import inspect
import itertools
import operator
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from eqsat.errors import (
    ArgumentError,
    FailedCheck,
    IndexOverflowError,
    LimitError,
    Refusal,
    RuleError,
)
from eqsat.frontend.fallback import Fallback, Reason, definition_of
from eqsat.frontend.tracing.boundary.classify import package_of
from eqsat.frontend.tracing.boundary.history import History, Retrace
from eqsat.frontend.tracing.boundary.named_arguments import by_name, terms_of
from eqsat.frontend.tracing.boundary.parameters import Inputs, KernelTerms
from eqsat.frontend.tracing.boundary.reads import Watcher
from eqsat.frontend.tracing.boundary.results import Outputs
from eqsat.frontend.tracing.boundary.staged_calls import Compiler, Stages
from eqsat.frontend.tracing.boundary.writes import DeferredWrite
from eqsat.frontend.tracing.errors import (
    TraceError,
    TraceLimitError,
    as_reported,
    is_check,
    raised_at,
)
from eqsat.frontend.tracing.interception import Arguments, Function, Options
from eqsat.frontend.tracing.launcher import ARGS, KWARGS, Launch, Source
from eqsat.frontend.tracing.standins.array import PyType, new_result
from eqsat.frontend.tracing.standins.views import Storage
from eqsat.frontend.tracing.trace import Abandoned, Role, Trace, refuse

MAX_OUTCOMES = 4
"""A launcher runs its stages before it can miss, so each way through the conditions costs all."""
_MAX_PAIRS = 64
_READ_ONLY = Reason("it writes to an array that is read-only. Pass a copy")
_OVERLAPPING = Reason("an array that it changes may share memory with another. Pass a copy")


@dataclass
class TracedProgram:
    """One trace of a function."""

    terms: KernelTerms
    launch: Launch
    has_branches: bool


@dataclass
class Untraced:
    """A call that ended in a refusal, or in an error that the plain function may not raise."""

    error: Exception
    launch: Launch | None
    """It calls `entry(args, kwargs)` if a trace would end alike. None if no guard can tell."""
    is_pure: bool
    """Whether the function had no handlers, and had not yet changed anything."""

    @property
    def is_likely_to_raise(self) -> bool:
        """A refusal may come from the message of an exception that is about to be raised."""
        return not isinstance(self.error, Refusal) or is_check(self.error.place)

    @property
    def reason(self) -> Reason:
        if isinstance(self.error, Refusal):
            return Reason(self.error.cause, self.error.place)
        return _reason_for(self.error)


def trace_call(
    function: Function,
    args: Arguments,
    options: Options,
    history: History,
    compiler: Compiler,
    named: Sequence[str] = (),
) -> TracedProgram | Untraced:
    """Trace one call. `history` decides what stays symbolic, and learns from this call.

    The terms say what stands for each of the `named` parameters.
    """
    pinned, insisted = set(history.insisted), set[Hashable]()
    first: Untraced | None = None
    while True:
        tracing = _Tracing(function, history, pinned, named)
        outcome = tracing.run(args, options, compiler)
        if outcome is None:
            continue
        history.note_pins(tracing.trace.pins)
        if isinstance(outcome, Untraced):
            if first or not tracing.may_need_numbers(outcome.error):
                return first or outcome
            first, insisted = outcome, set(tracing.inputs.symbolic)
            pinned |= insisted
        elif tracing.trace.pinned <= pinned:
            history.insisted |= insisted
            if tracing.trace.facts:
                history.assumed_sizes.add(tracing.signature)
            return outcome
        else:
            pinned |= tracing.trace.pinned  # A symbol whose value was needed hinders the compiler.


def rerun(
    plain: Fallback, error: Exception, is_pure: bool, args: Arguments, options: Options
) -> Any:
    """Make a call that has failed in a trace or a kernel again, with the plain function."""
    try:
        return plain.run(args, options)
    except Exception as raised:
        reported = as_reported(raised, error) if is_pure else raised
        if reported is raised:
            raise
    raise reported


def _reason_for(error: Exception) -> Reason:
    """Its text may hold values, so it is left out: one warning has to cover all such calls."""
    place = getattr(error, "place", None) or raised_at(error)
    if isinstance(error, IndexOverflowError):
        return Reason(
            "a Python int does not fit 64 bits. Use a float, or take it modulo 2**63", place
        )
    kind = next(each for each in type(error).__mro__ if package_of(each.__module__) != "eqsat")
    cause = f"compiled code raises {kind.__name__} here, and Python does not or handles it"
    return Reason(f"{cause}. Move this line out of the jitted function", place)


@dataclass(frozen=True)
class _Recovery:
    """What a launcher does when its kernel raises."""

    reasons: list[Reason]
    is_pure: bool
    writes: bool

    def __call__(self, plain: Fallback, error: Exception, args: Arguments, options: Options) -> Any:
        if self.writes and isinstance(error, MemoryError):
            raise error  # This alone can come after a write.
        if type(error) is ArgumentError:  # Only the test of an assumption raises this.
            return plain(Reason(f"{error}. Pass others, or do not assume it"), args, options)
        result = rerun(plain, error, self.is_pure, args, options)
        is_ours = isinstance(error, FailedCheck)
        reason = (
            self.reasons[int(str(error))] if is_ours else _reason_for(error)._replace(place=None)
        )
        plain.warn("runs uncompiled", reason)
        return result


class _Tracing:
    """One run of the function."""

    def __init__(
        self, function: Function, history: History, pinned: set[Hashable], named: Sequence[str]
    ) -> None:
        self._function, self._history, self._named = function, history, named
        self._stand_ins: dict[str, Any] = {}
        self._package = package_of(getattr(inspect.unwrap(function), "__module__", None))
        self.trace = Trace()
        self.trace.tests_identity = "identity" in history.observations
        history.is_outdated = False
        self.signature: Hashable = None
        self._is_running = False
        self._launcher = self.trace.launcher
        self.inputs = Inputs(self.trace, history, pinned)
        self._watcher = Watcher(self.trace, self.inputs, history, self._package)

    def run(
        self, args: Arguments, options: Options, compiler: Compiler
    ) -> TracedProgram | Untraced | None:
        """None means that the history has learnt something, and the run must be repeated."""
        self.trace.stage = Stages(self.inputs, self._watcher, compiler).call
        try:
            outcome = self._attempt(args, options)
        except Retrace:
            return None
        finally:
            self._watcher.release()
            self._stand_ins.clear()
        is_rejected = isinstance(outcome, Untraced) and type(outcome.error) is TypeError
        if is_rejected and self._watcher.logs:  # Code in C, such as heapq, insists on a real list.
            self._history.is_log |= dict.fromkeys(self._watcher.logs, False)
            return None
        return None if self._history.is_outdated else outcome

    def _attempt(self, args: Arguments, options: Options) -> TracedProgram | Untraced:
        try:
            with self.trace.activate():
                return self._program(self._call(args, options))
        except RuleError:
            raise
        except RecursionError as error:
            cause = "calls or values are nested too deeply to trace. Use a loop"
            return self._untraced(TraceLimitError(cause, raised_at(error)))
        except (Exception, SystemExit, Abandoned) as error:
            return self._untraced(self.trace.refusal or _as_exception(error))

    def may_need_numbers(self, error: Exception) -> bool:
        """Code outside our view may insist on a real int, and a symbol may grow too complex."""
        is_too_long = isinstance(self.trace.refusal, TraceLimitError)
        is_likely = isinstance(error, TypeError | LimitError) and not is_too_long
        return is_likely and bool(self.inputs.symbolic)

    def _call(self, args: Arguments, options: Options) -> Any:
        launcher, admit = self._launcher, self._watcher.admit
        sources = launcher.unpack(ARGS, len(args))
        launcher.require(f"len(kwargs) == {len(options)}" if options else "not kwargs")
        names = itertools.chain(_positional_names(self._function), itertools.repeat("arg"))
        stand_ins = [
            admit(value, source, name, Role.ARGUMENT)
            for value, source, name in zip(args, sources, names, strict=False)
        ]
        keywords = {
            name: admit(value, launcher.derive("{}[{}]", KWARGS, name), name, Role.ARGUMENT)
            for name, value in options.items()
        }
        if len(options) > 1 and _may_see_keyword_order(self._function):
            launcher.require("list(kwargs) == {}", list(options))
        # A second trace for such arguments is likely to be due to a check on sizes that failed.
        self.signature = self.inputs.signature()
        self.trace.avoids_checks = self.signature in self._history.assumed_sizes
        function = admit(self._function, launcher.constant(self._function), "the function")
        if self._named:
            self._stand_ins = by_name(
                self._named, self._function, function, tuple(stand_ins), keywords
            )
        self._is_running = True
        returned = function(*stand_ins, **keywords)
        self._require_faithful()
        self._is_running = False
        return returned

    def _require_faithful(self) -> None:
        """Refuse a run that has come to its end by a way that later calls must not rely on."""
        trace, outcomes = self.trace, self._history.outcomes
        if self._history.is_outdated:
            raise Retrace
        if trace.refusal is not None:
            raise trace.refusal
        if trace.failure is not None:
            cause = "the function handles an error of NumPy's. Test for that case beforehand"
            raise TraceError(cause, raised_at(trace.failure))
        if trace.decisions:
            outcomes.add(tuple(trace.decisions))
        if trace.decisions and len(outcomes) > MAX_OUTCOMES:
            cause = "its branches depend on the values in an array, in many ways. Use np.where"
            raise TraceLimitError(cause, trace.decisions[-1][0])

    def _untraced(self, error: Exception) -> Untraced:
        if isinstance(error, Refusal) and not self._is_running:
            error.place = definition_of(self._function)  # It concerns arguments or results.
        for source, (dtype, shape) in self.inputs.shapes.items():
            self._launcher.require("({0}.dtype, {0}.shape) == {1}", source, (dtype, shape))
        can_tell = not self.trace.has_failed_on_data and not isinstance(error, TraceLimitError)
        launch = self._launcher.build(["return entry(args, kwargs)"]) if can_tell else None
        return Untraced(error, launch, self._is_pure(self._watcher.stores()))

    def _is_pure(self, stores: list[DeferredWrite]) -> bool:
        has_effects = stores or self.trace.printed or self.inputs.changed()
        return not has_effects and not self._watcher.functions.has_handlers

    def _program(self, returned: Any) -> TracedProgram:
        changed, stores = self.inputs.changed(), self._watcher.stores()
        self._watcher.require_separate(bool(stores))
        outputs = Outputs(self._launcher, self._watcher.sources, self._package)
        result = outputs.spell(returned)
        for printed in self.trace.printed:
            outputs.add_print(*printed)
        for store in (*_stores_to_0d_arrays(changed), *stores):
            outputs.add_store(store)
        lines = outputs.finish()
        updates = {x.initial: x.value for x in changed.values() if x.value.shape}
        checks, arguments = list(self.trace.checks), terms_of(self._stand_ins)
        terms = self.inputs.terms(outputs.results, updates, checks, arguments)
        recovery = _Recovery(list(self.trace.reasons), self._is_pure(stores), bool(updates))
        body = [
            *self._plain_numpy_if_unsafe(changed),
            *self._kernel_call(terms, [*lines, f"return {result}"]),
            self._launcher.spell("return {}(plain, failure, args, kwargs)", recovery),
        ]
        return TracedProgram(terms, self._launcher.build(body), bool(self.trace.decisions))

    def _kernel_call(self, terms: KernelTerms, on_success: list[str]) -> list[str]:
        passed = "".join(f"{self.trace.inputs[param].source.name}, " for param in terms.params)
        results = ", ".join(f"r{k}" for k in range(len(terms.results)))
        unpacking = ["if r is NotImplemented: return MISS", *[f"{results} = r"] * bool(results)]
        return [
            f"try: r = entry({passed})",
            "except Exception as error: failure = error",
            "else:",
            *(f"    {line}" for line in (*unpacking, *on_success)),
        ]

    def _plain_numpy_if_unsafe(self, changed: dict[Source, Storage]) -> list[str]:
        """The terms take it that a changed array is writable and shares memory with no other."""
        if any(self.inputs.arrays[source].arrangement.may_overlap for source in changed):
            raise refuse("it writes to an array whose elements may overlap", "Pass a copy")
        spell, run_plain = self._launcher.spell, self._launcher.run_plain
        arrays = [source for source, x in self.inputs.arrays.items() if x.kind is PyType.ARRAY]
        arrays += self.inputs.constants
        if len(changed) * len(arrays) <= _MAX_PAIRS:
            pairs = (x for x in itertools.combinations(arrays, 2) if changed.keys() & x)
            overlaps = [spell("{}({}, {})", np.may_share_memory, *pair) for pair in pairs]
        else:
            is_written = [source in changed for source in arrays]
            overlaps = [spell("{}({}" + ", {}" * len(arrays) + ")", _overlap, is_written, *arrays)]
        return [
            *(
                f"if not {source.name}.flags.writeable: {run_plain(_READ_ONLY)}"
                for source in changed
            ),
            *(f"if {test}: {run_plain(_OVERLAPPING)}" for test in overlaps),
        ]


def _as_exception(error: BaseException) -> Exception:
    return error if isinstance(error, Exception) else RuntimeError(error)


def _stores_to_0d_arrays(changed: dict[Source, Storage]) -> list[DeferredWrite]:
    """A kernel takes an array with no axes by value, so the launcher writes to it."""
    return [
        DeferredWrite(operator.setitem, source, (..., new_result(storage.value)))
        for source, storage in changed.items()
        if not storage.value.shape
    ]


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


def _may_see_keyword_order(function: Function) -> bool:
    code = getattr(function, "__code__", None)
    return code is None or bool(code.co_flags & inspect.CO_VARKEYWORDS)
