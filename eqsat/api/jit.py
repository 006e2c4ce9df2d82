"""`jit`, which compiles a NumPy function by tracing it, and takes a detour where it cannot.

Each call goes the first of these ways that does exactly what the plain function does:
1. the kernel of a trace whose guards hold, made now if there is none;
2. code compiled from the function's source, as by `script`;
3. the plain function, with a warning.
"""

from __future__ import annotations

import functools
import os
import threading
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, overload

from eqsat.api.arguments import Assumptions, Rules, read_rules
from eqsat.api.decorated import Decorated, Info
from eqsat.api.detours import Detours, signature_of
from eqsat.api.jit_assumptions import ParameterAssumptions, as_texts
from eqsat.api.kernel import Kernel
from eqsat.api.planner import Planner
from eqsat.api.traced_kernels import KernelKey, RuleSets, blueprint_for
from eqsat.api.trust import require_true
from eqsat.errors import ArgumentError, LimitError
from eqsat.frontend.fallback import FLOAT_ERRORS_ARE_HANDLED, Reason, handles_float_errors
from eqsat.frontend.tracing import (
    MISS,
    History,
    KernelTerms,
    Launch,
    TracedProgram,
    Untraced,
    is_tracing,
    rerun,
    trace_call,
)
from eqsat.rulefile import RuleSet

MAX_TRACES = 256
"""How many traces a function keeps. Past that it forgets the oldest."""
WARNED_WASTE, MAX_WASTE = 10, 32
"""After this many traces in a row that no later call has used, it warns, and then stops tracing."""
MAX_REFUSALS = 4
"""After this many refusals for arguments of the same types, it stops tracing for them."""
_TRIED_FIRST = 4

_Args = tuple[Any, ...]
_Keywords = dict[str, Any]
_Way = Callable[[_Args, _Keywords], Any]


@overload
def jit(
    function: Callable[..., Any],
    /,
    *,
    fastmath: bool = False,
    rules: Rules = (),
    assume: Assumptions = (),
) -> Jitted: ...
@overload
def jit(
    *, fastmath: bool = False, rules: Rules = (), assume: Assumptions = ()
) -> Callable[[Callable[..., Any]], Jitted]: ...


def jit(
    function: Callable[..., Any] | None = None,
    /,
    *,
    fastmath: bool = False,
    rules: Rules = (),
    assume: Assumptions = (),
) -> Any:
    """Compile a NumPy function into fused, vectorised and threaded loops when it is first called.

    Each call does what the plain function does. Where no kernel can, the plain function is run,
    with a `PerformanceWarning`. `fastmath` also allows the algebra of real numbers, `rules` adds
    rule files of your own, loaded or as paths, and `assume` gives conditions on the parameters,
    such as "positive_definite(A)". Use it as `@jit`, `@jit(fastmath=True)` or `jit(function)`.
    """
    if function is None:
        return functools.partial(jit, fastmath=fastmath, rules=rules, assume=as_texts(assume))
    if not callable(function):
        raise ArgumentError(f"jit takes a function, not {type(function).__name__}")
    plain = function.__wrapped__ if isinstance(function, Decorated) else function
    return Jitted(plain, bool(fastmath), read_rules(rules), as_texts(assume))


@dataclass(eq=False)
class _Variant:
    """The guards of one trace, and where they lead: to its kernel, or without one to a detour."""

    launch: Launch
    entry: Callable[..., Any]
    planner: Planner | None = None
    key: KernelKey | None = None
    has_branches: bool = False
    is_reused: bool = False

    def kernel_for(self, args: _Args, kwargs: _Keywords) -> Kernel | None:
        """The kernel that would make a call, if this variant has one."""
        found = []

        def inspect_only(*values: Any) -> Any:
            if self.planner is not None and self.planner.blueprint.accepts(values):
                found.append(self.planner.kernel_for(values))
            return NotImplemented

        self.launch(args, kwargs, inspect_only, lambda *_: MISS)
        return found[0] if found else None


class Jitted(Decorated):
    """A function that `jit` has wrapped."""

    __slots__ = (
        "_assumptions", "_detours", "_forgotten_kernels", "_history", "_locks", "_refusals",
        "_rules", "_traces", "_tried_first", "_variants", "_waste", "fastmath",
    )  # fmt: skip
    _decorator = "jit"

    def __init__(
        self,
        function: Callable[..., Any],
        fastmath: bool,
        rules: Sequence[RuleSet] = (),
        assume: Sequence[str] = (),
    ) -> None:
        require_true(rules)  # Later, a detour would take the error for code that cannot be traced.
        super().__init__(function, fastmath=fastmath, rules=list(rules), assume=list(assume))
        self._assumptions = ParameterAssumptions(assume, self._fallback, rules)
        self.fastmath, self._rules = fastmath, RuleSets(rules)
        self._history, self._detours = History(), Detours(self._fallback, fastmath, rules)
        self._variants: tuple[_Variant, ...] = ()
        self._tried_first: tuple[tuple[Launch, Callable[..., Any]], ...] = ()
        self._traces = self._forgotten_kernels = 0
        self._refusals, self._waste = Counter[Hashable](), Counter[Hashable]()
        self._locks: dict[int, threading.RLock] = {}  # By process: a fork may copy a held lock.

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        for launch, entry in self._tried_first:
            result = launch(args, kwargs, entry, self._fallback)
            if result is not MISS:
                return result
        return self._call_slowly(args, kwargs)

    def lower(self, /, *args: Any, **kwargs: Any) -> Kernel:
        """Return the kernel for these arguments without running it. `str()` is its loop nest."""
        with self._lock():
            for variant in self._variants:
                if kernel := variant.kernel_for(args, kwargs):
                    return kernel
            program = self._program(args, kwargs, self._history)
            planner = self._compile(program).planner
            assert planner is not None
            return planner.kernel_for(list(program.terms.params.values()))

    def specialize(
        self, args: _Args, kwargs: _Keywords
    ) -> tuple[Kernel, Callable[[Kernel], Callable[..., Any]]]:
        """Return the kernel for just these shapes, and a way to call another in its place."""
        program = self._program(args, kwargs, History())
        launch = program.launch

        def call(kernel: Kernel, /, *args: Any, **kwargs: Any) -> Any:
            result = launch(args, kwargs, kernel.entry, self._fallback)
            if result is MISS:
                raise ArgumentError(
                    f"the arguments of {self!r}, or the values that it reads, are not of the "
                    "dtypes, shapes and layouts for which this kernel was made"
                )
            return result

        kernel = _planner(self._key(program.terms), program.terms).latest
        return kernel, lambda kernel: functools.partial(call, kernel)

    def info(self) -> Info:
        """Return how often the function has been traced and compiled, and why it has been slow."""
        translations, kernels, _ = self._detours.info()
        reason = self._fallback.latest
        kernels += self._forgotten_kernels + _count_kernels(self._variants)
        return Info(self._traces + translations, kernels, reason and reason.cause)

    def _call_slowly(self, args: _Args, kwargs: _Keywords) -> Any:
        if is_tracing():
            return self.__wrapped__(*args, **kwargs)
        if handles_float_errors():
            return self._fallback(FLOAT_ERRORS_ARE_HANDLED, args, kwargs)
        way: _Way | None = None
        while way is None:
            tried = self._variants
            for variant in tried:
                result = variant.launch(args, kwargs, variant.entry, self._fallback)
                if result is not MISS:
                    self._favour(variant, args, kwargs)
                    return result
            signature = signature_of(args, kwargs)
            way = self._detours.standing.get(signature)
            if way is None:
                with self._lock():
                    if self._variants is tried:  # Or another thread has just traced what we need.
                        way = self._find_way(signature, args, kwargs)
        return way(args, kwargs)

    def _lock(self) -> threading.RLock:
        return self._locks.setdefault(os.getpid(), threading.RLock())

    def _favour(self, variant: _Variant, args: _Args, kwargs: _Keywords) -> None:
        if not variant.is_reused:
            variant.is_reused = True
            self._waste.pop(signature_of(args, kwargs), None)
        self._tried_first = (
            *self._tried_first[: _TRIED_FIRST - 1],
            (variant.launch, variant.entry),
        )

    def _find_way(self, signature: Hashable, args: _Args, kwargs: _Keywords) -> _Way:
        """Trace a call that no variant serves, and return what makes it."""
        if self._waste[signature] >= MAX_WASTE:
            return self._detours.stand(signature, self._reason_for_waste())
        outcome = self._trace(args, kwargs, self._history)
        if isinstance(outcome, Untraced):
            if outcome.is_likely_to_raise:
                return functools.partial(self._rerun, signature, outcome)
            return self._detour(signature, outcome)
        try:
            variant = self._compile(outcome)
        except LimitError as error:
            return self._detours.stand(signature, Reason(str(error)))
        self._waste[signature] += 1
        if self._waste[signature] >= WARNED_WASTE:
            self._fallback.warn("is traced for every call", self._reason_for_waste())
        return functools.partial(self._launch_fresh, variant)

    def _launch_fresh(self, variant: _Variant, args: _Args, kwargs: _Keywords) -> Any:
        result = variant.launch(args, kwargs, variant.entry, self._fallback)
        if result is not MISS:
            return result
        reason = Reason(
            "what it reads changed while it was compiled. Pass such values as arguments"
        )
        return self._fallback(reason, args, kwargs)

    def _rerun(self, signature: Hashable, outcome: Untraced, args: _Args, kwargs: _Keywords) -> Any:
        """The trace raised. Unless the plain function does too, such calls need a detour."""
        result = rerun(self._fallback, outcome.error, outcome.is_pure, args, kwargs)
        with self._lock():
            self._detour(signature, outcome)
        self._fallback.warn("runs uncompiled", outcome.reason)
        return result

    def _detour(self, signature: Hashable, outcome: Untraced) -> _Way:
        """Remember which calls cannot be traced: as few as the guards allow, until that costs."""
        self._refusals[signature] += outcome.launch is not None
        if is_past_a_limit := isinstance(outcome.error, LimitError):
            self._keep([each for each in self._variants if not each.has_branches])
            self._tried_first = ()
        if is_past_a_limit or self._refusals[signature] > MAX_REFUSALS:
            return self._detours.stand(signature, outcome.reason)
        detour = self._detours.new(outcome.reason)
        if outcome.launch is not None:
            self._add(_Variant(outcome.launch, detour))
        return detour

    def _reason_for_waste(self) -> Reason:
        if place := self._history.changed_pin:
            cause = "Python needs a value here that keeps changing, as `range(n)` or a format does"
            return Reason(f"{cause}. Move this out of the jitted function", place)
        cause = "what is compiled in, such as a string, a list's length or a layout, keeps changing"
        return Reason(f"{cause}. Pass only arrays and numbers that change")

    def _compile(self, program: TracedProgram) -> _Variant:
        key = self._key(program.terms)
        known = next((each.planner for each in self._variants if each.key == key), None)
        planner = known or _planner(key, program.terms)
        self._traces += 1
        return self._add(
            _Variant(program.launch, planner.entry, planner, key, program.has_branches)
        )

    def _add(self, variant: _Variant) -> _Variant:
        self._variants = (*self._variants, variant)
        if len(self._variants) > MAX_TRACES:
            self._keep(self._variants[1:])
        return variant

    def _keep(self, variants: Sequence[_Variant]) -> None:
        self._forgotten_kernels += _count_kernels(self._variants) - _count_kernels(variants)
        self._variants = tuple(variants)

    def _program(self, args: _Args, kwargs: _Keywords, history: History) -> TracedProgram:
        outcome = self._trace(args, kwargs, history)
        if isinstance(outcome, Untraced):
            raise outcome.error
        return outcome

    def _trace(self, args: _Args, kwargs: _Keywords, history: History) -> TracedProgram | Untraced:
        def compiler(terms: KernelTerms) -> Callable[..., Any]:
            return _planner(self._key(terms), terms).entry

        named = self._assumptions.names
        return trace_call(self.__wrapped__, args, kwargs, history, compiler, named)

    def _key(self, terms: KernelTerms) -> KernelKey:
        assumptions, name = self._assumptions.about(terms), getattr(self, "__name__", "")
        return KernelKey.of(terms, assumptions, self._rules, self.fastmath, name)


def _planner(key: KernelKey, terms: KernelTerms) -> Planner:
    return Planner(blueprint_for(key), list(terms.params.values()))


def _count_kernels(variants: Sequence[_Variant]) -> int:
    return sum(planner.kernel_count for planner in {each.planner for each in variants} if planner)
