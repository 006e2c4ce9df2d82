"""`compile`: from expressions to native kernels, by way of the simplifier and the schedule."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from eqsat.errors import ArgumentError
from eqsat.ir import Expr
from eqsat.ir.leaves import normal_name
from eqsat.ir.statements import Function, Layout
from eqsat.loops.auto import auto_schedule
from eqsat.loops.lowering import lower


class Kernel:
    """Native code for some expressions. Call it with their variables, by name or in order.

    `str(kernel)` is its loop nest. `plain` is that before scheduling, and `steps` lead from there
    to `function`. `entry` is the bare machine code, which takes arguments by position and returns
    NotImplemented if they are not just what it was compiled for.
    """

    def __init__(self, plain: Function, *, fastmath: bool = False) -> None:
        from eqsat.llvm import compile_module, host_vector_bytes

        self.plain = plain
        self.function, self.steps = auto_schedule(plain, host_vector_bytes())
        self._native = compile_module(self.function, fastmath=fastmath)
        self._names = tuple(param.name for param in plain.params)
        self.entry = self._native.entry

    @property
    def llvm_ir(self) -> str:
        return self._native.llvm_ir

    @property
    def assembly(self) -> str:
        return self._native.assembly

    def __call__(self, /, *arguments: Any, **named: Any) -> Any:
        return self._native(*arguments)

    def __str__(self) -> str:
        return str(self.function)


def layout_of(array: np.ndarray[Any, Any]) -> Layout:
    """Describe how an array lies in memory, in the terms that kernels are specialised on."""
    if array.flags.c_contiguous:
        return Layout.c_order(array.ndim)
    # An axis that is never stepped along, or that repeats one element, counts as outermost.
    steps = [abs(step) * (n > 1) or np.inf for n, step in zip(array.shape, array.strides, strict=True)]
    order = sorted(range(array.ndim), key=lambda axis: -steps[axis])
    dense, packed = 0, array.itemsize
    for axis in reversed(order):
        if array.shape[axis] > 1 and array.strides[axis] != packed:
            break
        dense, packed = dense + 1, packed * array.shape[axis]
    return Layout(tuple(order), dense)


def compile_terms(
    params: Sequence[Expr],
    results: Sequence[Expr],
    *,
    layouts: Mapping[Expr, Layout] | None = None,
    assume: Sequence[Expr] = (),
    updates: Mapping[Expr, Expr] | None = None,
    fastmath: bool = False,
    name: str = "kernel",
) -> Kernel:
    """Simplify, lower, schedule and compile. `lower` says what the arguments mean."""
    plain = lower(params, results, updates=updates, layouts=layouts, assume=assume, name=name)
    return Kernel(plain, fastmath=fastmath)
