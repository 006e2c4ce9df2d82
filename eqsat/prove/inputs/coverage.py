"""Keeps count of what a test has tried, for its verdict to say."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from eqsat.ir import DType, Expr
from eqsat.prove.inputs.layouts import Layout, layout_of
from eqsat.prove.values import Inputs

_MAX_LISTED = 6


class Coverage:
    """The inputs on which both sides had values and agreed."""

    def __init__(self, sizes: Sequence[Expr]) -> None:
        self.cases = 0
        self._lengths: dict[Expr, set[int]] = {size: set() for size in sizes}
        self._ranges: dict[Expr, tuple[Any, Any]] = {}
        self._with_specials: set[Expr] = set()
        self._layouts: set[Layout] = set()

    def add(self, inputs: Inputs) -> None:
        self.cases += 1
        for variable, value in inputs.items():
            if variable in self._lengths:
                self._lengths[variable].add(int(value))
            else:
                self._layouts.add(layout_of(value))
                self._widen(variable, value)

    def add_scalars(self, rows: Sequence[Inputs]) -> None:
        self.cases += len(rows)
        for variable in rows[0] if rows else ():
            self._widen(variable, [inputs[variable] for inputs in rows])

    def _widen(self, variable: Expr, value: Any) -> None:
        array = np.asarray(value, object if variable.dtype is DType.INDEX else None).ravel()
        if variable.dtype.is_float:
            count, array = array.size, array[np.isfinite(array)]
            if array.size < count:
                self._with_specials.add(variable)
        if array.size:
            low, high = self._ranges.get(variable, (math.inf, -math.inf))
            number = float if variable.dtype.is_float else int
            self._ranges[variable] = min(low, number(array.min())), max(high, number(array.max()))

    def __str__(self) -> str:
        parts = [f"{self.cases:,} input{'s' * (self.cases != 1)}"]
        parts += [_sizes(size, sorted(seen)) for size, seen in self._lengths.items() if seen]
        for variable, (low, high) in self._ranges.items():
            is_fixed = variable.shape and all(isinstance(size, int) for size in variable.shape)
            shape = f" of shape {variable.shape}" if is_fixed else ""
            specials = ", and not finite" * (variable in self._with_specials)
            parts.append(f"{variable.name}{shape} from {_short(low)} to {_short(high)}{specials}")
        if len(self._layouts) > 1:
            parts.append(f"{len(self._layouts)} layouts")
        return "; ".join(parts)


def _sizes(size: Expr, lengths: list[int]) -> str:
    if len(lengths) <= _MAX_LISTED:
        return f"size {size.name} = {', '.join(map(str, lengths))}"
    return f"{len(lengths)} sizes {size.name} from {lengths[0]} to {lengths[-1]}"


def _short(number: float) -> str:
    if isinstance(number, int) and abs(number) >= 2**1000:
        return f"{'-' * (number < 0)}2**{number.bit_length()}"
    return str(number) if isinstance(number, int) and abs(number) < 10**7 else f"{number:.3g}"
