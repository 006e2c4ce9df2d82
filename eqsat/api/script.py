"""`script`, which compiles a Python function from its source."""

from __future__ import annotations

import contextlib
import functools
import inspect
import sys
from collections.abc import Callable, Hashable, Set
from types import FunctionType, MethodType
from typing import Any, NamedTuple, TypeVar, overload

from eqsat.api.script_variant import Variant, are_direct
from eqsat.errors import ArgumentError
from eqsat.frontend.source.boundary import arguments
from eqsat.frontend.source.boundary.arguments import Fixed, Pattern
from eqsat.frontend.source.boundary.conversion import Converter
from eqsat.frontend.source.boundary.guards import python_function
from eqsat.frontend.source.errors import NeedsStaticSizes
from eqsat.frontend.source.translation import Translation, translate
from eqsat.frontend.tracing import is_tracing
from eqsat.ir.statements import Module
from eqsat.locks import process_lock
from eqsat.passes import PassManager, Pipeline, default_pipeline

MAX_VARIANTS = 128
"""How many compiled forms a function keeps. Past that it forgets the oldest."""
_TRIED_FIRST = 4
_Built = TypeVar("_Built")

_lock = process_lock()


@overload
def script(function: Callable[..., Any], /, *, fastmath: bool = False) -> Script: ...
@overload
def script(*, fastmath: bool = False) -> Callable[[Callable[..., Any]], Script]: ...


def script(function: Callable[..., Any] | None = None, /, *, fastmath: bool = False) -> Any:
    """Compile a function with loops, branches, lists, tuples and calls when it is first called.

    It returns and raises what it does in Python. `fastmath` also allows the algebra of real
    numbers. Use it as `@script`, `@script(fastmath=True)` or `script(function)`.
    """
    if function is None:
        return functools.partial(script, fastmath=fastmath)
    source = python_function(function)
    if source is None:
        raise ArgumentError(f"script takes a function written in Python, not {function!r}")
    return Script(source, fastmath)


class _Call(NamedTuple):
    """`described` has the parameters that the caller gave, and `values` their values."""

    described: tuple[tuple[str, Hashable], ...]
    values: tuple[Any, ...]
    sizes: tuple[int, ...]


class Script:
    """A function that `script` has wrapped."""

    def __init__(self, function: FunctionType, fastmath: bool) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function, self.fastmath = function, fastmath
        self.compilations = 0
        """How many times the function has been compiled."""
        self._signature = inspect.signature(function, follow_wrapped=False)
        self._variants: tuple[Variant, ...] = ()
        self._tried_first: tuple[Variant, ...] = ()
        self._patterns: dict[Hashable, list[Pattern]] = {}
        self._fixed: frozenset[str] = frozenset()  # parameters whose numbers are compiled in

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if not kwargs:
            for variant in self._tried_first:
                result = variant.call_quickly(args)
                if result is not NotImplemented:
                    return result
        if is_tracing():
            return self._function(*args, **kwargs)
        call, variant = self._fixing_as_needed(self._variant_for, args, kwargs)
        if not kwargs and variant.allow_quick_calls(args, call.values):
            others = (each for each in self._tried_first if each is not variant)
            self._tried_first = (variant, *others)[:_TRIED_FIRST]
        return variant.call(call.values)

    def ir(self, /, *args: Any, passes: str | Pipeline | None = None, **kwargs: Any) -> Module:
        """Return the module for these arguments, after the full pipeline or after `passes`."""
        pipeline = default_pipeline(fastmath=self.fastmath) if passes is None else passes
        if not isinstance(pipeline, str | Pipeline):
            raise ArgumentError(f"passes must be the text of a pipeline, not {passes!r}")
        return PassManager().run(pipeline, self.translate(*args, **kwargs).module)

    def translate(self, /, *args: Any, **kwargs: Any) -> Translation:
        """Return the front end's work for these arguments, with their sizes fixed."""
        return self._fixing_as_needed(self._translate_as_given, args, kwargs)[1]

    def plain(
        self, /, *args: Any, **kwargs: Any
    ) -> tuple[Module, bool, Callable[[Any], Callable[..., Any]]]:
        """Return the loop nests as they are written, `fastmath`, and a way to call other code.

        The last takes a kernel that was compiled from a form of the module, and gives a function
        that is called like this one, with arguments of the same types and shapes.
        """
        from eqsat.llvm.scripted import as_plain_loops, packed_result

        first, translation = self._fixing_as_needed(self._translate_as_given, args, kwargs)
        fixed = {name for name, each in first.described if isinstance(each, Fixed)}
        pipeline = default_pipeline(fastmath=self.fastmath, keep_loops=True)
        module = as_plain_loops(PassManager().run(pipeline, translation.module), self.fastmath)

        is_direct = not kwargs and are_direct(first.described, args, first.values)
        direct_types = tuple(map(type, args)) if is_direct else None

        def call(kernel: Any, /, *args: Any, **kwargs: Any) -> Any:
            if not all(guard.holds() for guard in translation.guards):
                raise ArgumentError(f"a global of {self!r} has changed since it was scheduled")
            if not kwargs and tuple(map(type, args)) == direct_types:
                result = kernel.entry(*args, *translation.captured)
                if result is not NotImplemented:
                    result = packed_result(module.functions[0], result)
                    return translation.result_from(result, Converter(translation.functions))
            given = self._read(args, kwargs, fixed)
            if given.sizes != first.sizes or not _alike(given.described, first.described):
                raise ArgumentError(f"{self!r} was scheduled for other types or shapes")
            return translation.call(
                lambda *parts: packed_result(module.functions[0], kernel(*parts)), given.values
            )

        return module, self.fastmath, lambda kernel: functools.partial(call, kernel)

    def _fixing_as_needed(
        self, build: Callable[[_Call], _Built], args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[_Call, _Built]:
        """If an axis or a rank depends on numbers among the arguments, compile those in."""
        call = self._read(args, kwargs, self._fixed)
        try:
            return call, build(call)
        except NeedsStaticSizes:
            pairs = zip(call.described, call.values, strict=True)
            numbers = {n for (n, _), value in pairs if arguments.can_be_fixed(value)} - self._fixed
            for more in [{name} for name in sorted(numbers)] + [numbers] * (len(numbers) > 1):
                call = self._read(args, kwargs, self._fixed | more)
                with contextlib.suppress(NeedsStaticSizes):
                    built = build(call)
                    self._fixed |= more
                    return call, built
            raise

    def _read(self, args: tuple[Any, ...], kwargs: dict[str, Any], fixed: Set[str]) -> _Call:
        try:
            given = self._signature.bind(*args, **kwargs).arguments
        except TypeError as error:
            raise ArgumentError(f"{self._function.__name__}(): {error}") from None
        values = tuple(map(arguments.as_numpy, given.values()))
        described = tuple(
            (name, Fixed(value, repr(value)))
            if name in fixed and arguments.can_be_fixed(value)
            else (name, arguments.describe(value))
            for name, value in zip(given, values, strict=True)
        )
        return _Call(described, values, tuple(arguments.sizes_in(values)))

    def _translate_as_given(self, call: _Call) -> Translation:
        return self._translate(call, call.sizes)

    def _translate(self, call: _Call, pattern: Pattern) -> Translation:
        given = dict(call.described)
        left_out = (p for name, p in self._signature.parameters.items() if name not in given)
        defaults = {p.name: () if p.kind is p.VAR_POSITIONAL else p.default for p in left_out}
        optimise = functools.partial(PassManager().run, default_pipeline())
        return translate(self._function, given, defaults, pattern, optimise)

    def _variant_for(self, call: _Call) -> Variant:
        def known() -> Variant | None:
            return next((v for v in self._variants if v.serves(call.described, call.sizes)), None)

        if variant := known():
            return variant
        with _lock:
            return known() or self._add_variant(call)

    def _add_variant(self, call: _Call) -> Variant:
        earlier = self._patterns.setdefault(call.described, [])
        fitting = (pattern for pattern in earlier if arguments.matches(pattern, call.sizes))
        pattern = next(fitting, None) or arguments.generalised(earlier, call.sizes)
        try:
            translation = self._translate(call, pattern)
            earlier += [pattern] * (pattern not in earlier)
        except NeedsStaticSizes:
            if pattern == call.sizes:
                raise
            pattern, translation = call.sizes, self._translate(call, call.sizes)
        variant = Variant(call.described, pattern, translation, self.fastmath)
        self._variants = (variant, *self._variants)[:MAX_VARIANTS]
        kept = {each.described for each in self._variants}
        self._patterns = {key: value for key, value in self._patterns.items() if key in kept}
        self.compilations += 1
        return variant

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __reduce__(self) -> Any:
        function = self._function
        path = function.__qualname__.split(".")
        found: object = functools.reduce(
            lambda o, n: getattr(o, n, None), path, sys.modules.get(function.__module__)
        )
        is_importable = found is self and function.__module__ != "__main__"
        return function.__qualname__ if is_importable else (Script, (function, self.fastmath))

    def __repr__(self) -> str:
        return f"<scripted function {self._function.__qualname__}>"


def _alike(given: Any, wanted: Any) -> bool:
    """Compare descriptions of arguments. A kernel copes with another layout by itself."""
    if isinstance(wanted, arguments.Buffer):
        return (
            isinstance(given, arguments.Buffer)
            and given.dtype is wanted.dtype
            and len(given.layout.order) == len(wanted.layout.order)
        )
    if isinstance(wanted, tuple) and isinstance(given, tuple):
        return len(given) == len(wanted) and all(map(_alike, given, wanted))
    return bool(given == wanted)
