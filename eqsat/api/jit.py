"""`jit`, which compiles a NumPy function by tracing it."""

from __future__ import annotations

import functools
import os
import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, overload

import numpy as np

from eqsat.api.arguments import Rules, read_rules
from eqsat.api.compile import Kernel, compile_terms, layout_of
from eqsat.api.decorated import Decorated, Info
from eqsat.errors import ArgumentError
from eqsat.frontend.tracing import (
    MISS,
    History,
    KernelTerms,
    Launch,
    Program,
    is_tracing,
    trace_call,
)
from eqsat.ir import Expr
from eqsat.ir.statements import Layout
from eqsat.rulefile import RuleSet

MAX_TRACES = 256
"""How many traces a function keeps. Past that it forgets the oldest."""
_TRIED_FIRST = 4


@overload
def jit(
    function: Callable[..., Any], /, *, fastmath: bool = False, rules: Rules = ()
) -> Jitted: ...
@overload
def jit(*, fastmath: bool = False, rules: Rules = ()) -> Callable[[Callable[..., Any]], Jitted]: ...


def jit(
    function: Callable[..., Any] | None = None, /, *, fastmath: bool = False, rules: Rules = ()
) -> Any:
    """Compile a NumPy function into fused, vectorised and threaded loops when it is first called.

    Results have NumPy's values, shapes and dtypes. `fastmath` also allows the algebra of real
    numbers, and `rules` adds rule files of your own, loaded or as paths. Use it as `@jit`,
    `@jit(fastmath=True)` or `jit(function)`.
    """
    if function is None:
        return functools.partial(jit, fastmath=fastmath, rules=rules)
    if not callable(function):
        raise ArgumentError(f"jit takes a function, not {type(function).__name__}")
    plain = function.__wrapped__ if isinstance(function, Decorated) else function
    return Jitted(plain, bool(fastmath), read_rules(rules))


class _Rules(tuple[RuleSet, ...]):
    """Rule sets that compare by what they say, since each unpickled copy is a new object."""

    @functools.cached_property
    def _text(self) -> str:
        return repr([(each.rules, each.functions) for each in self])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Rules) and self._text == other._text

    def __hash__(self) -> int:
        return hash(self._text)


class _KernelKey(NamedTuple):
    """All that decides a kernel."""

    params: tuple[Expr, ...]
    results: tuple[Expr, ...]
    updates: tuple[tuple[Expr, Expr], ...]
    layouts: tuple[tuple[Expr, Layout], ...]
    facts: tuple[Expr, ...]
    rules: _Rules
    fastmath: bool
    name: str

    def accept(self, values: tuple[Any, ...]) -> bool:
        """Whether the kernel would take these arguments."""
        sizes: dict[Expr, int] = {}
        layouts = dict(self.layouts)
        return all(
            isinstance(value, np.ndarray)
            and (value.dtype, value.ndim) == (param.dtype.numpy, param.ndim)
            and layout_of(value) == layouts[param]
            and all(
                actual == (size if isinstance(size, int) else sizes.setdefault(size, actual))
                for size, actual in zip(param.shape, value.shape, strict=True)
            )
            for param, value in zip(self.params, values, strict=True)
            if param.shape
        )


# Shared, so that a function that is traced again, or unpickled again, is not compiled again.
@functools.lru_cache(maxsize=32)
def _compile(terms: _KernelKey) -> Kernel:
    return compile_terms(
        terms.params,
        terms.results,
        layouts=dict(terms.layouts),
        assume=terms.facts,
        updates=dict(terms.updates),
        rules=terms.rules,
        fastmath=terms.fastmath,
        name=terms.name,
    )


class _Variant(NamedTuple):
    """One trace of the function, compiled."""

    launch: Launch
    entry: Callable[..., Any]
    kernel: Kernel
    terms: _KernelKey

    def describes(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
        verdicts = []

        def inspect_only(*values: Any) -> Any:
            verdicts.append(self.terms.accept(values))
            return NotImplemented

        self.launch(args, kwargs, inspect_only, lambda *_, **__: MISS)
        return any(verdicts)


class Jitted(Decorated):
    """A function that `jit` has wrapped."""

    __slots__ = (
        "_history", "_info", "_latest", "_locks", "_rules", "_tried_first", "_variants", "fastmath",
    )  # fmt: skip
    _decorator = "jit"

    def __init__(
        self, function: Callable[..., Any], fastmath: bool, rules: Sequence[RuleSet] = ()
    ) -> None:
        super().__init__(function, fastmath=fastmath, rules=list(rules))
        self.fastmath, self._rules = fastmath, _Rules(rules)
        self._history = History()
        self._variants: tuple[_Variant, ...] = ()
        self._tried_first: tuple[_Variant, ...] = ()
        self._info = Info(0, 0, None)
        self._latest: Kernel | None = None
        self._locks: dict[int, threading.RLock] = {}  # By process: a fork may copy a held lock.

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        for launch, entry, _, _ in self._tried_first:
            result = launch(args, kwargs, entry, self._fallback)
            if result is not MISS:
                return result
        return self._call_slowly(args, kwargs)

    def lower(self, /, *args: Any, **kwargs: Any) -> Kernel:
        """Return the kernel for these arguments without running it. `str()` is its loop nest."""
        with self._lock():
            known = (each for each in self._variants if each.describes(args, kwargs))
            return (next(known, None) or self._add_variant(args, kwargs)).kernel

    def specialize(
        self, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[Kernel, Callable[[Kernel], Callable[..., Any]]]:
        """Return the kernel for just these shapes, and a way to call another in its place."""
        program = self._trace(args, kwargs, History())
        if program.volatile_because:
            raise ArgumentError(f"{self!r} has no one kernel, as {program.volatile_because}")
        launch = program.launch

        def call(kernel: Kernel, /, *args: Any, **kwargs: Any) -> Any:
            result = launch(args, kwargs, kernel.entry, self._fallback)
            if result is MISS:
                raise ArgumentError(
                    f"the arguments of {self!r}, or the values that it reads, are not of the "
                    "dtypes, shapes and layouts for which this kernel was made"
                )
            return result

        return _compile(self._key(program.terms)), lambda kernel: functools.partial(call, kernel)

    def info(self) -> Info:
        """Return how often the function has been traced and compiled."""
        return self._info

    def _call_slowly(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if is_tracing():
            return self.__wrapped__(*args, **kwargs)
        tried: tuple[_Variant, ...] = ()
        fresh = None
        while fresh is None:
            tried = self._variants
            for variant in tried:
                result = variant.launch(args, kwargs, variant.entry, self._fallback)
                if result is not MISS:
                    self._favour(variant)
                    return result
            with self._lock():
                if self._variants is tried:  # Or another thread has just compiled what we need.
                    fresh = self._add_variant(args, kwargs)
        result = fresh.launch(args, kwargs, fresh.entry, self._fallback)
        if result is MISS:
            raise ArgumentError(f"what {self!r} reads changed while it was being compiled")
        return result

    def _lock(self) -> threading.RLock:
        return self._locks.setdefault(os.getpid(), threading.RLock())

    def _favour(self, variant: _Variant) -> None:
        if not any(each is variant for each in self._tried_first):
            self._tried_first = (*self._tried_first[: _TRIED_FIRST - 1], variant)

    def _add_variant(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> _Variant:
        program = self._trace(args, kwargs, self._history)
        terms = self._key(program.terms)
        known = (each.kernel for each in self._variants if each.terms == terms)
        kernel = next(known, None) or _compile(terms)
        is_new = kernel is not self._latest and all(x.kernel is not kernel for x in self._variants)
        self._latest = kernel
        traces, kernels, _ = self._info
        self._info = Info(traces + 1, kernels + is_new, program.volatile_because)
        variant = _Variant(program.launch, kernel.entry, kernel, terms)
        if program.volatile_because is None:
            self._variants = (*self._variants[1 - MAX_TRACES :], variant)
            self._favour(variant)
        return variant

    def _trace(self, args: tuple[Any, ...], kwargs: dict[str, Any], history: History) -> Program:
        def compiler(terms: KernelTerms) -> Callable[..., Any]:
            return _compile(self._key(terms)).entry

        return trace_call(self.__wrapped__, args, kwargs, history, compiler)

    def _key(self, terms: KernelTerms) -> _KernelKey:
        name = getattr(self, "__name__", "")
        return _KernelKey(
            tuple(terms.params),
            tuple(terms.results),
            tuple(terms.updates.items()),
            tuple((x, layout_of(value)) for x, value in terms.params.items() if x.shape),
            tuple(terms.facts),
            self._rules,
            self.fastmath,
            name if name.isascii() and name.isidentifier() else "kernel",
        )
