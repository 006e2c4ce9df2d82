"""One compiled form of a scripted function, and the calling of it."""

from __future__ import annotations

import copy
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from eqsat.api.arguments import rules_key
from eqsat.errors import OverflowRefusal, Place, RunTimeRefusal, spelled
from eqsat.frontend.source.boundary import arguments
from eqsat.frontend.source.boundary.arguments import CallArgs, Pattern
from eqsat.frontend.source.boundary.copies import arrays_in, call_on_copies, overlap
from eqsat.frontend.source.boundary.launchers import launcher_for
from eqsat.frontend.source.translation import Translation
from eqsat.frontend.tracing import Launch
from eqsat.ir import DType
from eqsat.locks import COMPILER_LOCK
from eqsat.loops.user_rules import UserRules
from eqsat.passes import PassManager, default_pipeline

if TYPE_CHECKING:
    from eqsat.llvm.host.scripted import ScriptKernel


class Variant:
    """The code that takes arguments not to overlap is compiled first, and the other if needed."""

    def __init__(
        self,
        described: tuple[tuple[str, Hashable], ...],
        pattern: Pattern,
        translation: Translation,
        fastmath: bool,
        rules: UserRules,
    ) -> None:
        self.described, self.pattern, self.translation = described, pattern, translation
        self._fastmath, self._rules, self.kernels = fastmath, rules, 0
        self._kernel = self._compile(disjoint=True)
        self.entry = self._kernel.entry
        self._overlapping: ScriptKernel | None = None
        self._locating: tuple[Translation, ScriptKernel] | None = None
        self._launchers: dict[Hashable, Launch | None] = {}

    def _compile(self, *, disjoint: bool) -> ScriptKernel:
        from eqsat.llvm import cached, host_vector_bytes
        from eqsat.llvm.host.scripted import ScriptKernel
        from eqsat.passes.lowering.steps import lower

        module, fastmath = self.translation.module, self._fastmath

        def build() -> ScriptKernel:
            optimised = PassManager().run(default_pipeline(fastmath=fastmath), module)
            width = host_vector_bytes()
            lowered = lower(optimised, disjoint=disjoint, fastmath=fastmath, vector_bytes=width)
            lowered = lowered._replace(module=self._rules.in_module(lowered.module))
            return ScriptKernel(lowered, fastmath=fastmath)

        self.kernels += 1
        return cached(("script", module, disjoint, fastmath, rules_key(self._rules.rules)), build)

    def _entry_for_overlaps(self) -> Callable[..., Any]:
        if self._overlapping is None:
            with COMPILER_LOCK:
                self._overlapping = self._overlapping or self._compile(disjoint=False)
        return self._overlapping.entry

    def fits(self, call: CallArgs) -> bool:
        return call.described == self.described and arguments.matches(self.pattern, call.sizes)

    def serves(self, call: CallArgs) -> bool:
        return self.fits(call) and all(guard.holds() for guard in self.translation.guards)

    def launcher_for(
        self, call: CallArgs, args: Sequence[Any], kwargs: dict[str, Any]
    ) -> Launch | None:
        key = (*map(type, args), *kwargs)
        if key not in self._launchers:
            self._launchers[key] = launcher_for(self.translation, call, args, kwargs)
        return self._launchers[key]

    def call(self, values: Sequence[Any]) -> Any:
        return self.translation.call(self._run, values)

    def _run(self, *parts: Any) -> Any:
        result = self.entry(*parts)
        if result is not NotImplemented:
            return result
        plain, writes = (
            _with_plain_numbers(self.translation, parts),
            bool(self._kernel.native.written),
        )
        places = self.translation.place, self.translation.reads_dtype
        for copies_read_only in (False, True):
            result = call_on_copies(
                self._run_once, plain, *places, writes=writes, read_only=copies_read_only
            )
            if result is not NotImplemented:
                return result
        cause = "an array from outside the function has changed its shape, dtype or flags"
        raise RunTimeRefusal(cause, self.translation.place)

    def _run_once(self, *parts: Any) -> Any:
        result = self.entry(*parts)
        return self._entry_for_overlaps()(*parts) if result is NotImplemented else result

    def locate(self, values: Sequence[Any], translate: Callable[[], Translation]) -> Place:
        """Find the line at which a call fails, by making it on copies in code that marks its lines.

        Expressions are shared and have no places, so the code that failed cannot say.
        """
        from eqsat.llvm.host.scripted import ScriptKernel
        from eqsat.passes.lowering.steps import as_plain_loops, lower_as_scheduled

        with COMPILER_LOCK:
            if self._locating is None:
                marked = translate()
                module = as_plain_loops(PassManager().run("specialize", marked.module), False)
                self._locating = marked, ScriptKernel(lower_as_scheduled(module, disjoint=False))
            marked, kernel = self._locating
        reached = np.full(1, -1)

        def run(*parts: Any) -> None:
            if not overlap(arrays_in(parts)):  # Copies of arrays that overlap would not.
                copies = (reached if p is marked.line_cell else copy.deepcopy(p) for p in parts)
                kernel.entry(*_with_plain_numbers(marked, list(copies)))

        with suppress(Exception):
            run(*marked.parts_for(values))
        return marked.lines[reached[0]] if reached[0] >= 0 else marked.place


def _with_plain_numbers(translation: Translation, parts: Sequence[Any]) -> list[Any]:
    dtypes = (param.dtype for param in translation.module.functions[0].params)
    return list(map(partial(_plain, translation.place), dtypes, parts))


def _plain(place: Place, dtype: Any, value: Any) -> Any:
    if not isinstance(dtype, DType) or np.ndim(value):
        return value
    if dtype is not DType.INDEX:
        return dtype.numpy.type(value)
    if not dtype.limits[0] <= value <= dtype.limits[1]:
        raise OverflowRefusal(f"the argument {spelled(int(value))} does not fit 64 bits", place)
    return int(value)
