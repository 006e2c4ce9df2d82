"""`jit`, which compiles a NumPy function by tracing it."""

from __future__ import annotations

import functools
import os
import sys
import threading
from collections.abc import Callable
from types import FunctionType, MethodType
from typing import Any, NamedTuple, overload

import numpy as np

from eqsat.api.compile import Kernel, compile_terms, layout_of
from eqsat.errors import ArgumentError
from eqsat.frontend.tracing import (
    MISS,
    History,
    Inlined,
    Launch,
    Program,
    Terms,
    is_tracing,
    trace_call,
)
from eqsat.ir import Expr
from eqsat.ir.statements import Layout

MAX_TRACES = 256
"""How many traces a function keeps. Past that it forgets the oldest."""
_TRIED_FIRST = 4


@overload
def jit(function: Callable[..., Any], /, *, fastmath: bool = False) -> Jitted: ...
@overload
def jit(*, fastmath: bool = False) -> Callable[[Callable[..., Any]], Jitted]: ...


def jit(function: Callable[..., Any] | None = None, /, *, fastmath: bool = False) -> Any:
    """Compile a NumPy function into fused, vectorised and threaded loops when it is first called.

    Results have NumPy's values, shapes and dtypes. `fastmath` also allows the algebra of real
    numbers. Use it as `@jit`, `@jit(fastmath=True)` or `jit(function)`.
    """
    if function is None:
        return functools.partial(jit, fastmath=fastmath)
    if not callable(function):
        raise ArgumentError(f"jit takes a function, not {type(function).__name__}")
    return Jitted(function.__wrapped__ if isinstance(function, Jitted) else function, fastmath)


class JitInfo(NamedTuple):
    """What a jitted function has done so far."""

    traces: int
    kernels: int
    retraced_because: str | None
    """Why the function has to be traced on every call, if it has."""


class _KernelKey(NamedTuple):
    """All that decides a kernel."""

    params: tuple[Expr, ...]
    results: tuple[Expr, ...]
    updates: tuple[tuple[Expr, Expr], ...]
    layouts: tuple[tuple[Expr, Layout], ...]
    facts: tuple[Expr, ...]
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


class Jitted(Inlined):
    """A function that `jit` has wrapped."""

    def __init__(self, function: Callable[..., Any], fastmath: bool) -> None:
        functools.update_wrapper(self, function, updated=())
        self.fastmath = fastmath
        self._history = History()
        self._variants: tuple[_Variant, ...] = ()
        self._tried_first: tuple[_Variant, ...] = ()
        self._info = JitInfo(0, 0, None)
        self._latest: Kernel | None = None
        self._locks: dict[int, threading.RLock] = {}  # By process: a fork may copy a held lock.

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        for launch, entry, _, _ in self._tried_first:
            result = launch(args, kwargs, entry, self.__wrapped__)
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
            result = launch(args, kwargs, kernel.entry, self.__wrapped__)
            if result is MISS:
                raise ArgumentError(
                    f"the arguments of {self!r}, or the values that it reads, are not of the "
                    "dtypes, shapes and layouts for which this kernel was made"
                )
            return result

        return _compile(self._key(program.terms)), lambda kernel: functools.partial(call, kernel)

    def info(self) -> JitInfo:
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
                result = variant.launch(args, kwargs, variant.entry, self.__wrapped__)
                if result is not MISS:
                    self._favour(variant)
                    return result
            with self._lock():
                if self._variants is tried:  # Or another thread has just compiled what we need.
                    fresh = self._add_variant(args, kwargs)
        result = fresh.launch(args, kwargs, fresh.entry, self.__wrapped__)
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
        self._info = JitInfo(traces + 1, kernels + is_new, program.volatile_because)
        variant = _Variant(program.launch, kernel.entry, kernel, terms)
        if program.volatile_because is None:
            self._variants = (*self._variants[1 - MAX_TRACES :], variant)
            self._favour(variant)
        return variant

    def _trace(self, args: tuple[Any, ...], kwargs: dict[str, Any], history: History) -> Program:
        def compiler(terms: Terms) -> Callable[..., Any]:
            return _compile(self._key(terms)).entry

        return trace_call(self.__wrapped__, args, kwargs, history, compiler)

    def _key(self, terms: Terms) -> _KernelKey:
        name = getattr(self, "__name__", "")
        return _KernelKey(
            tuple(terms.params),
            tuple(terms.results),
            tuple(terms.updates.items()),
            tuple((x, layout_of(value)) for x, value in terms.params.items() if x.shape),
            tuple(terms.facts),
            self.fastmath,
            name if name.isascii() and name.isidentifier() else "kernel",
        )

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else _BoundJitted(self, instance)

    def __reduce__(self) -> str | tuple[Any, ...]:
        path = getattr(self, "__qualname__", "")
        found: Any = sys.modules.get(self.__module__)
        for name in path.split("."):
            found = getattr(found, name, None)
        if found is not self:
            return Jitted, (self.__wrapped__, self.fastmath)
        by_value = self.__module__ == "__main__" and isinstance(self.__wrapped__, FunctionType)
        return (Jitted, (self._picklable, self.fastmath)) if by_value else path

    @functools.cached_property
    def _picklable(self) -> FunctionType:
        """The function under a name that leads to it, since its own name leads to us.

        `pickle` sends that name, while cloudpickle, which Dask uses, sends a function of
        `__main__` whole.
        """
        own = self.__wrapped__
        twin = FunctionType(own.__code__, own.__globals__, None, own.__defaults__, own.__closure__)
        twin.__kwdefaults__, twin.__module__ = own.__kwdefaults__, own.__module__
        twin.__qualname__ = f"{own.__qualname__}._picklable"
        return twin

    def __repr__(self) -> str:
        name = getattr(self, "__qualname__", None) or repr(self.__wrapped__)
        return f"eqsat.jit({name}{', fastmath=True' * self.fastmath})"


class _BoundJitted(Inlined):
    """A jitted method of one object."""

    def __init__(self, jitted: Jitted, instance: object) -> None:
        self._jitted, self.__self__ = jitted, instance

    @property
    def __wrapped__(self) -> MethodType:
        return MethodType(self._jitted.__wrapped__, self.__self__)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._jitted(self.__self__, *args, **kwargs)

    def lower(self, /, *args: Any, **kwargs: Any) -> Kernel:
        return self._jitted.lower(self.__self__, *args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._jitted, name)

    def __reduce__(self) -> tuple[Any, ...]:
        return _BoundJitted, (self._jitted, self.__self__)
