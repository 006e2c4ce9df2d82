"""One compiled form of a scripted function, and the calling of it."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from eqsat.errors import ArgumentError, IndexOverflowError, spelled
from eqsat.frontend.source.boundary import arguments
from eqsat.frontend.source.boundary.arguments import Call, Pattern
from eqsat.frontend.source.boundary.launchers import launcher_for
from eqsat.frontend.source.translation import Translation
from eqsat.frontend.tracing import Launch
from eqsat.ir import DType
from eqsat.locks import COMPILER_LOCK
from eqsat.passes import PassManager, default_pipeline

if TYPE_CHECKING:
    from eqsat.llvm.scripted import ScriptKernel


class Variant:
    """The code that takes arguments not to overlap is compiled first, and the other if needed."""

    def __init__(
        self,
        described: Hashable,
        pattern: Pattern,
        translation: Translation,
        fastmath: bool,
    ) -> None:
        self.described, self._pattern, self._translation = described, pattern, translation
        self._fastmath, self.kernels = fastmath, 0
        self.entry = self._compile(disjoint=True).entry
        self._overlapping: ScriptKernel | None = None
        self._launchers: dict[Hashable, Launch | None] = {}

    def _compile(self, *, disjoint: bool) -> ScriptKernel:
        from eqsat.llvm import cached
        from eqsat.llvm.scripted import ScriptKernel

        module, fastmath = self._translation.module, self._fastmath

        def build() -> ScriptKernel:
            optimised = PassManager().run(default_pipeline(fastmath=fastmath), module)
            return ScriptKernel(optimised, disjoint=disjoint, fastmath=fastmath)

        self.kernels += 1
        return cached(("script", module, disjoint, fastmath), build)

    def _entry_for_overlaps(self) -> Callable[..., Any]:
        if self._overlapping is None:
            with COMPILER_LOCK:
                self._overlapping = self._overlapping or self._compile(disjoint=False)
        return self._overlapping.entry

    def serves(self, described: Hashable, sizes: Sequence[int]) -> bool:
        fits = described == self.described and arguments.matches(self._pattern, sizes)
        return fits and all(guard.holds() for guard in self._translation.guards)

    def launcher_for(
        self, call: Call, args: Sequence[Any], kwargs: dict[str, Any]
    ) -> Launch | None:
        key = (*map(type, args), *kwargs)
        if key not in self._launchers:
            self._launchers[key] = launcher_for(self._translation, call, args, kwargs)
        return self._launchers[key]

    def call(self, values: Sequence[Any]) -> Any:
        return self._translation.call(self._run, values)

    def _run(self, *parts: Any) -> Any:
        result = self.entry(*parts)
        if result is not NotImplemented:
            return result
        params = self._translation.module.functions[0].params
        usable = [_usable(p.dtype, part) for p, part in zip(params, parts, strict=True)]
        try:
            result = self.entry(*usable)
            result = self._entry_for_overlaps()(*usable) if result is NotImplemented else result
        finally:
            for part, copy in zip(parts, usable, strict=True):
                _write_back(part, copy)
        if result is NotImplemented:
            raise ArgumentError("an array from outside the function has changed its shape or dtype")
        return result


def _usable(dtype: Any, value: Any) -> Any:
    """Copy an array that is read-only, unaligned or byte-swapped. Make a number a plain one."""
    if isinstance(value, np.ndarray) and value.ndim:
        is_fine = value.flags.writeable and value.flags.aligned and value.dtype.isnative
        value = np.asarray(value)
        return (
            value if is_fine else value.astype(dtype.numpy, order="F" if value.flags.fnc else "C")
        )
    if dtype is DType.INDEX:
        if not dtype.limits[0] <= value <= dtype.limits[1]:
            raise IndexOverflowError(f"the argument {spelled(int(value))} does not fit 64 bits")
        return int(value)
    return dtype.numpy.type(value) if isinstance(dtype, DType) else value


def _write_back(original: Any, copy: Any) -> None:
    is_copy = isinstance(copy, np.ndarray) and not np.may_share_memory(original, copy)
    if is_copy and original.astype(copy.dtype).tobytes() != copy.tobytes():
        original[...] = copy
