"""One compiled form of a scripted function, and the calling of it."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from eqsat.errors import ArgumentError, IndexOverflowError
from eqsat.frontend.source.boundary import arguments
from eqsat.frontend.source.boundary.arguments import Buffer, Pattern
from eqsat.frontend.source.boundary.conversion import Converter
from eqsat.frontend.source.builder.kinds import NONE, Array, Number
from eqsat.frontend.source.translation import Translation
from eqsat.ir import DType
from eqsat.passes import PassManager, default_pipeline

if TYPE_CHECKING:
    from eqsat.llvm.scripted import ScriptKernel


class Variant:
    """The code that takes arguments not to overlap is compiled first, and the other if needed."""

    def __init__(
        self,
        described: tuple[tuple[str, Hashable], ...],
        pattern: Pattern,
        translation: Translation,
        fastmath: bool,
    ) -> None:
        self.described, self._pattern, self._translation = described, pattern, translation
        self._fastmath, self._guards = fastmath, translation.guards
        self._entry = self._compile(disjoint=True).entry
        self._types: tuple[type, ...] | None = None
        self._is_final = translation.result == NONE or isinstance(translation.result, Array)

    def _compile(self, *, disjoint: bool) -> ScriptKernel:
        from eqsat.llvm import cached
        from eqsat.llvm.scripted import ScriptKernel

        module, fastmath = self._translation.module, self._fastmath

        def build() -> ScriptKernel:
            optimised = PassManager().run(default_pipeline(fastmath=fastmath), module)
            return ScriptKernel(optimised, disjoint=disjoint, fastmath=fastmath)

        return cached(("script", module, disjoint, fastmath), build)

    @cached_property
    def _overlapping_entry(self) -> Callable[..., Any]:
        return self._compile(disjoint=False).entry

    def serves(self, described: Hashable, sizes: Sequence[int]) -> bool:
        fits = described == self.described and arguments.matches(self._pattern, sizes)
        return fits and all(guard.holds() for guard in self._guards)

    def allow_quick_calls(self, args: tuple[Any, ...], values: tuple[Any, ...]) -> bool:
        if are_direct(self.described, args, values):
            self._types = tuple(map(type, args))
        return self._types is not None

    def call_quickly(self, args: tuple[Any, ...]) -> Any:
        """Return NotImplemented if this cannot serve the call just as it is."""
        if tuple(map(type, args)) != self._types:
            return NotImplemented
        for guard in self._guards:
            if not guard.holds():
                return NotImplemented
        result = self._entry(*args, *self._translation.captured)
        if self._is_final or result is NotImplemented:
            return result
        return self._translation.result_from(result, Converter(self._translation.functions))

    def call(self, values: Sequence[Any]) -> Any:
        return self._translation.call(self._run, values)

    def _run(self, *parts: Any) -> Any:
        result = self._entry(*parts)
        if result is not NotImplemented:
            return result
        params = self._translation.module.functions[0].params
        usable = [_usable(p.dtype, part) for p, part in zip(params, parts, strict=True)]
        try:
            result = self._entry(*usable)
            result = self._overlapping_entry(*usable) if result is NotImplemented else result
        finally:
            for part, copy in zip(parts, usable, strict=True):
                _write_back(part, copy)
        if result is NotImplemented:
            raise ArgumentError("an array from outside the function has changed its shape or dtype")
        return result


def are_direct(
    described: tuple[tuple[str, Hashable], ...], args: tuple[Any, ...], values: tuple[Any, ...]
) -> bool:
    """Numbers and arrays can go straight to the native code, which checks them itself."""
    is_flat = len(args) == len(values) and all(isinstance(d, Number | Buffer) for _, d in described)
    return is_flat and all(np.ndim(v) or not isinstance(v, np.ndarray) for v in values)


def _usable(dtype: Any, value: Any) -> Any:
    """Copy an array that is read-only, unaligned or byte-swapped. Make a number a plain one."""
    if isinstance(value, np.ndarray) and value.ndim:
        is_fine = value.flags.writeable and value.flags.aligned and value.dtype.isnative
        return (
            value if is_fine else value.astype(dtype.numpy, order="F" if value.flags.fnc else "C")
        )
    if dtype is DType.INDEX:
        if not dtype.limits[0] <= value <= dtype.limits[1]:
            raise IndexOverflowError(f"the argument {value} does not fit 64 bits")
        return int(value)
    return dtype.numpy.type(value) if isinstance(dtype, DType) else value


def _write_back(original: Any, copy: Any) -> None:
    is_copy = copy is not original and isinstance(copy, np.ndarray)
    if is_copy and original.astype(copy.dtype).tobytes() != copy.tobytes():
        original[...] = copy
