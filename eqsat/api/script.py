"""`script`, which compiles a Python function from its source."""

from __future__ import annotations

import contextlib
import functools
import inspect
import operator
from collections.abc import Callable, Hashable, Mapping, Sequence, Set
from types import FunctionType
from typing import Any, TypeVar, overload

from eqsat.api.arguments import Rules, read_rules
from eqsat.api.decorated import Decorated, Info
from eqsat.api.script_recompiles import Recompiles
from eqsat.api.script_variant import Variant
from eqsat.api.trust import require_true
from eqsat.errors import ArgumentError, Error, LimitError, Place, Refusal, RunTimeRefusal
from eqsat.frontend.fallback import (
    FLOAT_ERRORS_ARE_HANDLED,
    Fallback,
    Reason,
    definition_of,
    handles_float_errors,
)
from eqsat.frontend.source.boundary import arguments
from eqsat.frontend.source.boundary.arguments import CallArgs, Fixed, Pattern
from eqsat.frontend.source.boundary.guards import python_function, signature_of
from eqsat.frontend.source.boundary.launchers import launcher_for
from eqsat.frontend.source.builder.program import Policy
from eqsat.frontend.source.errors import (
    NeedsPlainCall,
    NeedsStaticSizes,
    PassingNeed,
    ScriptArgumentError,
    ScriptError,
    ScriptLimitError,
    UnforeseenSizes,
)
from eqsat.frontend.source.translation import Translation, translate
from eqsat.frontend.tracing import MISS, Launch, is_tracing
from eqsat.frontend.tracing.boundary.classify import package_of
from eqsat.ir.statements import Module
from eqsat.locks import COMPILER_LOCK
from eqsat.loops.user_rules import UserRules
from eqsat.passes import PassManager, Pipeline, default_pipeline
from eqsat.rulefile import RuleSet

MAX_VARIANTS = 128
"""How many compiled forms a function keeps. Past that it forgets the oldest."""
_TRIED_FIRST = 4
_EACH_SHAPE = "this needs constant sizes, and they keep changing. Move it out of the function"
_CALLBACK = "{} is left to NumPy, which is slow to call. Call it once, on whole arrays"
_Built = TypeVar("_Built")


@overload
def script(
    function: Callable[..., Any], /, *, fastmath: bool = False, rules: Rules = ()
) -> Script: ...
@overload
def script(
    *, fastmath: bool = False, rules: Rules = ()
) -> Callable[[Callable[..., Any]], Script]: ...


def script(
    function: Callable[..., Any] | None = None, /, *, fastmath: bool = False, rules: Rules = ()
) -> Any:
    """Compile a function with loops, branches, lists, tuples and calls when it is first called.

    It returns and raises what it does in Python. `fastmath` also allows the algebra of real
    numbers, and `rules` are your own, for its indices and conditions. Use it as `@script`,
    `@script(fastmath=True)` or `script(function)`.
    """
    if function is None:
        return functools.partial(script, fastmath=fastmath, rules=rules)
    source = python_function(function)
    if source is None:
        raise ArgumentError(f"script takes a function written in Python, not {function!r}")
    return Script(source, fastmath=fastmath, rules=read_rules(rules))


class Script(Decorated):
    """A function that `script` has wrapped."""

    _decorator = "script"

    def __init__(
        self,
        function: FunctionType,
        *,
        fastmath: bool,
        rules: Sequence[RuleSet] = (),
        fallback: Fallback | None = None,
    ) -> None:
        """Whoever gives a `fallback` shares its warnings, and catches every refusal."""
        require_true(rules)
        super().__init__(function, fastmath=fastmath, rules=list(rules))
        self._fallback, self._is_shared = fallback or self._fallback, fallback is not None
        self._recompiles = Recompiles(self._fallback)
        self._function, self.fastmath, self.user_rules = function, fastmath, UserRules(tuple(rules))
        package = package_of(function.__globals__.get("__name__")) if fallback else None
        self._policy = Policy(confirms_errors=True, own_package=package)
        self._survived: set[Reason] = set()  # passing needs after which the plain function returned
        self._latest_signature = tuple[object, ...](), inspect.Signature()
        self._translations = self._forgotten_kernels = 0
        self._variants: tuple[Variant, ...] = ()
        self._tried_first: tuple[tuple[Launch, Callable[..., Any]], ...] = ()
        self._patterns: dict[Hashable, list[Pattern]] = {}
        self._fixed: dict[str, Reason] = {}  # parameters whose numbers are compiled in

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        try:
            for launch, entry in self._tried_first:
                result = launch(args, kwargs, entry, self._fallback)
                if result is not MISS:
                    return result
            return self._call_slowly(args, kwargs)
        except NeedsPlainCall as refusal:
            if self._is_shared:
                raise
            reason, is_passing = Reason(refusal.cause, refusal.place), type(refusal) is PassingNeed
        except UnforeseenSizes as refusal:
            if not self._fix_integers(args, kwargs, refusal):
                raise
            return self(*args, **kwargs)
        except RunTimeRefusal as refusal:
            if refusal.place:
                raise
            raise type(refusal)(refusal.cause, self._locate(args, kwargs)) from None
        if not is_passing or reason in self._survived:
            return self._fallback(reason, args, kwargs)
        result = self._fallback.run(args, kwargs)
        self._survived.add(reason)
        return result

    def _fix_integers(self, args: tuple[Any, ...], kwargs: dict[str, Any], need: Refusal) -> bool:
        """Compile in the integers among the arguments. Return whether any was not yet."""
        call = self._read(args, kwargs, self._fixed.keys())
        pairs = zip(call.described, call.values, strict=True)
        names = [n for (n, _), v in pairs if arguments.can_be_fixed(v) and type(v) is not float]
        more = {name: _fixed_by(name, need) for name in names if name not in self._fixed}
        if more:
            self._fixed, self._tried_first = self._fixed | more, ()
        return bool(more)

    def _locate(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Place:
        call, variant = self._fixing_as_needed(self._variant_for, args, kwargs)
        marked = functools.partial(self._translate, call, variant.pattern, marks_lines=True)
        try:
            return variant.locate(call.values, marked)
        except Error:  # Without the passes, the code may be past a limit.
            return variant.translation.place

    def _call_slowly(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if is_tracing():
            return self._function(*args, **kwargs)
        if handles_float_errors():
            return self._fallback(FLOAT_ERRORS_ARE_HANDLED, args, kwargs)
        call, variant = self._fixing_as_needed(self._variant_for, args, kwargs)
        if launcher := variant.launcher_for(call, args, kwargs):
            others = (each for each in self._tried_first if each[0] is not launcher)
            self._tried_first = ((launcher, variant.entry), *others)[:_TRIED_FIRST]
        return variant.call(call.values)

    def info(self) -> Info:
        """Return how often the function has been translated and compiled."""
        kernels = self._forgotten_kernels + sum(each.kernels for each in self._variants)
        return Info(self._translations, kernels, None)

    def ir(self, /, *args: Any, passes: str | Pipeline | None = None, **kwargs: Any) -> Module:
        """Return the module for these arguments, after the full pipeline or after `passes`."""
        pipeline = default_pipeline(fastmath=self.fastmath) if passes is None else passes
        if not isinstance(pipeline, str | Pipeline):
            raise ArgumentError(f"passes must be the text of a pipeline, not {passes!r}")
        module = PassManager().run(pipeline, self.translate(*args, **kwargs).module)
        return self.user_rules.in_module(module) if passes is None else module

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
        with COMPILER_LOCK:
            from eqsat.llvm.host.scripted import packed_result
            from eqsat.passes.lowering.steps import as_plain_loops

        first, translation = self._fixing_as_needed(self._translate_as_given, args, kwargs)
        fixed = {name for name, each in first.described if isinstance(each, Fixed)}
        pipeline = default_pipeline(fastmath=self.fastmath, keep_loops=True)
        module = as_plain_loops(PassManager().run(pipeline, translation.module), self.fastmath)
        launch = launcher_for(translation, first, args, kwargs)
        packed, outline = functools.partial(packed_result, module.functions[0]), first.outline()
        first = first._replace(values=())

        def call(kernel: Any, /, *args: Any, **kwargs: Any) -> Any:
            if launch:
                result = launch(
                    args, kwargs, lambda *parts: packed(kernel.entry(*parts)), self._fallback
                )
                if result is not MISS:
                    return result
            if not all(guard.holds() for guard in translation.guards):
                raise ArgumentError(f"a global of {self!r} has changed since it was scheduled")
            given = self._read(args, kwargs, fixed)
            if not given.is_like(first):
                cause = _difference(outline, given.outline())
                raise ArgumentError(f"{self!r} was scheduled for other types or shapes{cause}")
            return translation.call(lambda *parts: packed(kernel(*parts)), given.values)

        return module, self.fastmath, lambda kernel: functools.partial(call, kernel)

    def _fixing_as_needed(
        self, build: Callable[[CallArgs], _Built], args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[CallArgs, _Built]:
        """If an axis or a rank depends on numbers among the arguments, compile those in."""
        call = self._read(args, kwargs, self._fixed.keys())
        try:
            return call, build(call)
        except NeedsStaticSizes as need:
            fixed = self._fixed.keys()
            pairs = zip(call.described, call.values, strict=True)
            numbers = {n for (n, _), value in pairs if arguments.can_be_fixed(value)} - fixed
            for more in [{name} for name in sorted(numbers)] + [numbers] * (len(numbers) > 1):
                call = self._read(args, kwargs, fixed | more)
                with contextlib.suppress(NeedsStaticSizes):
                    built = build(call)
                    self._fixed = self._fixed | {name: _fixed_by(name, need) for name in more}
                    return call, built
            raise

    def _signature(self) -> inspect.Signature:
        """Reloading in a notebook replaces the code and the defaults of a function in place."""
        function = self._function
        parts = function.__code__, function.__defaults__, *(function.__kwdefaults__ or {}).values()
        made_for, signature = self._latest_signature
        if len(parts) != len(made_for) or any(map(operator.is_not, parts, made_for)):
            signature = signature_of(function)
            self._latest_signature = parts, signature
        return signature

    def _read(self, args: tuple[Any, ...], kwargs: dict[str, Any], fixed: Set[str]) -> CallArgs:
        try:
            given = self._signature().bind(*args, **kwargs).arguments
        except TypeError as error:
            raise ArgumentError(f"{self._function.__name__}(): {error}") from None
        try:
            return CallArgs.of(given, fixed)
        except ArgumentError as error:
            raise ScriptArgumentError(str(error), definition_of(self._function)) from None

    def _translate_as_given(self, call: CallArgs) -> Translation:
        with COMPILER_LOCK:
            return self._translate(call, call.sizes, Policy())

    def _translate(
        self,
        call: CallArgs,
        pattern: Pattern,
        policy: Policy | None = None,
        marks_lines: bool = False,
    ) -> Translation:
        given, policy = dict(call.described), policy or self._policy
        left_out = (p for name, p in self._signature().parameters.items() if name not in given)
        defaults = {p.name: () if p.kind is p.VAR_POSITIONAL else p.default for p in left_out}
        optimise = functools.partial(PassManager().run, default_pipeline())
        return translate(
            self._function, given, defaults, pattern, optimise, policy, marks_lines=marks_lines
        )

    def _variant_for(self, call: CallArgs) -> Variant:
        def known() -> Variant | None:
            return next((v for v in self._variants if v.serves(call)), None)

        if variant := known():
            return variant
        with COMPILER_LOCK:
            try:
                return known() or self._add_variant(call)
            except Refusal:
                raise
            except Error as error:
                kind = ScriptLimitError if isinstance(error, LimitError) else ScriptError
                raise kind(str(error), definition_of(self._function)) from error

    def _add_variant(self, call: CallArgs) -> Variant:
        self._recompiles.note(call, self._variants, self._fixed)
        earlier = self._patterns.setdefault(call.described, [])
        fitting = (pattern for pattern in earlier if arguments.matches(pattern, call.sizes))
        pattern = next(fitting, None) or arguments.generalised(earlier, call.sizes)
        try:
            translation = self._translate(call, pattern)
            earlier += [pattern] * (pattern not in earlier)
        except NeedsStaticSizes as need:
            if pattern == call.sizes:
                raise
            pattern, translation = call.sizes, self._translate(call, call.sizes)
            self._recompiles.count(Reason(_EACH_SHAPE, need.place))
        for place, name in translation.callbacks_in_loops.items():
            self._fallback.warn("calls Python in a loop", Reason(_CALLBACK.format(name), place))
        variant = Variant(call.described, pattern, translation, self.fastmath, self.user_rules)
        self._forgotten_kernels += sum(each.kernels for each in self._variants[MAX_VARIANTS - 1 :])
        self._variants = (variant, *self._variants)[:MAX_VARIANTS]
        kept = {each.described for each in self._variants}
        self._patterns = {key: value for key, value in self._patterns.items() if key in kept}
        self._translations += 1
        return variant


def _fixed_by(name: str, need: Refusal) -> Reason:
    cause = f"this needs the argument {name} as a constant, and it keeps changing"
    return Reason(f"{cause}. Move it out of the function", need.place)


def _difference(wanted: Mapping[str, str], given: Mapping[str, str]) -> str:
    for name in {**wanted, **given}:
        if wanted.get(name) != given.get(name):
            was, now = (each.get(name, "left out") for each in (wanted, given))
            return f": {name} was {was}, and is now {now}"
    return ""
