"""A compiled module whose arguments and results may be lists and tuples."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from eqsat.errors import Refusal
from eqsat.ir.objects import is_object, type_of
from eqsat.ir.statements import Function
from eqsat.llvm.host.heap import CallHeap
from eqsat.llvm.host.kernel import NativeKernel, compile_module
from eqsat.passes.lowering.steps import LoweredModule


class ScriptKernel:
    """Takes and gives what the interpreter would for the module before it was lowered.

    `entry` returns NotImplemented for arguments that it was not compiled for.
    """

    def __init__(self, lowered: LoweredModule, *, fastmath: bool = False) -> None:
        self._lowered, self._function = lowered, lowered.signature
        self.native: NativeKernel = compile_module(
            lowered.module,
            fastmath=fastmath,
            optimize=True,
            disjoint=lowered.disjoint,
            exact_errors=lowered.exact_errors,
        )

    @property
    def entry(self) -> Callable[..., Any]:
        if self._lowered.results is not None:
            return self._call_with_heap
        return self.native.entry if self._function.packing is None else self._call_and_pack

    def _call_and_pack(self, *arguments: Any) -> Any:
        return packed_result(self._function, self.native.entry(*arguments))

    def _call_with_heap(self, *arguments: Any) -> Any:
        heap = CallHeap()
        try:
            words = [heap.address]
            for param, value in zip(self._function.params, arguments, strict=True):
                words += heap.to_words(type_of(param), value) if is_object(param) else [value]
            listed = heap.arrays if self._lowered.saves_lists else []
            saved = [(each, each.copy()) for each in listed if each.flags.writeable]
            heap.arrays += [value for value in arguments if isinstance(value, np.ndarray)]
            try:
                return self._finish(heap, words)
            except Refusal:
                for array, before in saved:
                    array[...] = before
                raise
        finally:
            heap.free()

    def _finish(self, heap: CallHeap, words: Sequence[Any]) -> Any:
        try:
            returned = self.native.entry(*words)
        finally:
            if self._lowered.writes_lists:
                heap.write_back()
        if returned is NotImplemented:
            return returned
        rest = iter(_as_values(returned))
        types = self._lowered.results or []
        values = [next(rest) if type is None else heap.from_words(type, rest) for type in types]
        return self._function.packed(values)


def _as_values(returned: Any) -> tuple[Any, ...]:
    return returned if type(returned) is tuple else () if returned is None else (returned,)


def packed_result(function: Function, returned: Any) -> Any:
    """Apply a function's packing to what its native code returned."""
    return returned if returned is NotImplemented else function.packed(_as_values(returned))
