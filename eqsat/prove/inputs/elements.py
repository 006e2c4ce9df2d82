"""The elements of test inputs, in styles that each bring out another kind of fault."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from eqsat.ir import DType, Expr
from eqsat.lazy import cached_property
from eqsat.prove import values
from eqsat.prove.inputs import literals
from eqsat.prove.inputs.literals import Number
from eqsat.prove.values import Column

_MAX_LITERALS = 48
_NEAR_EXPONENTS = (2, -2, 3, -3, 1, -1, 4, -5, 6, -7, 9, -9)
_FAR_STEPS = 12


class Elements:
    """Draws the elements of one variable. With `finite`, there are no infinities and no NaN."""

    SMALL, RANDOM, POSITIVE, LITERAL, SPARSE = 0, 1, 3, 9, 13  # The turns of some styles.
    WIDE = (1, 2, 6, 8, 25)  # and of those that spread over many values

    def __init__(
        self, variable: Expr, hints: Sequence[Number], finite: bool, rng: np.random.Generator
    ) -> None:
        self._variable, self._dtype = variable, variable.dtype
        self._hints, self._finite, self._rng = hints[:_MAX_LITERALS], finite, rng
        self.styles: list[Callable[[int, int], Any]] = [
            self._small, self._random, self._scaled, self._positive, self._with_notable,
            self._ties, self._scaled, self._negative, self._all_scales, self._literal,
            self._sorted, self._scaled, self._constant, self._sparse, self._random,
            self._any_notable, self._with_edge,
        ]  # fmt: skip
        """Each takes a count, and a turn by which those with a scale go through all scales."""

    def draw(self, count: int, turn: int) -> Column:
        """Elements in the style whose turn it is. Variables with one turn have one scale."""
        rounds, place = divmod(turn, len(self.styles))
        style = self.styles[place]
        repeats = self.styles.count(style) * rounds + self.styles[:place].count(style)
        return self.column(style(count, repeats))

    def plain(self, count: int) -> Column:
        """Positive values near 1 that differ, on which most functions are defined."""
        if self._dtype.is_float:
            steps = self._rng.permutation(count) + self._rng.uniform(0.3, 0.7, count)
            return self.column(0.25 + 0.75 * steps / max(count, 1))
        return self.column(self._rng.integers(1, 10, count))

    def column(self, numbers: Any) -> Column:
        """Numbers in the variable's dtype and within its bounds."""
        dtype, array = self._dtype, np.asarray(numbers)
        if dtype is DType.BOOL:
            return array if array.dtype == bool else np.asarray(array % 2 == 1)
        if dtype.is_float:
            most = float(values.float_info(dtype).max)
            wide = array.astype(np.float64)
            keeps = ~np.isfinite(wide) & (not self._finite)
            inside = np.where(keeps, wide, np.clip(np.nan_to_num(wide), -most, most))
            return inside.astype(dtype.numpy)
        if self._variable.bounds != (None, None):
            bounded = (values.into_bounds(int(number), self._variable) for number in array)
            return values.as_column(bounded, dtype)
        return array.astype(object if dtype is DType.INDEX else dtype.numpy)

    @cached_property
    def notable(self) -> Column:
        """The literals with their neighbours, and the ends of the range."""
        return self._fitting([*self._beside(self._hints), *self._edges])

    @cached_property
    def derived(self) -> Column:
        """What the code may compute from its literals, with the neighbours."""
        return self._fitting(self._beside(literals.combined(self._hints)))

    @cached_property
    def _literals(self) -> Column:
        return self._fitting([0, 1, *self._hints])

    @cached_property
    def _edges(self) -> list[Any]:
        ends = [end + step for end in self._variable.bounds if end for step in (0, 1, -1)]
        return [*values.edge_values(self._dtype), *ends]

    def _beside(self, numbers: Sequence[Number]) -> list[Any]:
        if not self._dtype.is_float:
            return [s * int(n) + step for n in numbers for s in (1, -1) for step in (0, 1, -1)]
        eps = float(values.float_info(self._dtype).eps)
        factors = (1, -1, 1 + eps, 1 - eps, 1.01, 0.99, 2.5, -2.5, 0.4)
        return [float(n) * factor for n in numbers for factor in factors]

    def _fitting(self, numbers: Sequence[Any]) -> Column:
        if self._dtype.is_float:
            column = self.column(numbers)
            _, firsts = np.unique(column.view(f"u{column.itemsize}"), return_index=True)
            return column[np.sort(firsts)]
        whole = dict.fromkeys(n for n in numbers if isinstance(n, int))
        inside = [n for n in whole if values.into_bounds(n, self._variable) == n]
        return values.as_column(inside or [values.into_bounds(0, self._variable)], self._dtype)

    @cached_property
    def _exponents(self) -> list[float]:
        """The powers of ten to scale by: common ones first, then the whole range."""
        top = math.log10(float(values.float_info(self._dtype).max))
        far = [sign * top * step / _FAR_STEPS for step in range(1, _FAR_STEPS) for sign in (1, -1)]
        return [*(each for each in _NEAR_EXPONENTS if abs(each) < top), *far]

    def _small(self, count: int, _: int = 0) -> Any:
        if self._dtype.is_float:
            return values.moderate_floats(self._dtype, self._rng, count)
        return self._rng.integers(-9 * self._dtype.is_signed, 10, count)

    def _random(self, count: int, _: int = 0) -> Any:
        if self._dtype.is_float:
            return self._rng.normal(0, 1, count) * self._rng.choice([0.5, 1, 4])
        return self._rng.integers(-100 * self._dtype.is_signed, 101, count)

    def _positive(self, count: int, _: int = 0) -> Any:
        if self._dtype.is_float:
            return self._rng.uniform(0.01, 1, count) * self._rng.choice([1, 1, 10])
        return self._rng.integers(1, self._rng.choice([4, 20, 100]), count)

    def _negative(self, count: int, _: int) -> Any:
        return -self._positive(count)

    def _ties(self, count: int, _: int) -> Any:
        return self._rng.integers(0, 3, count)

    def _sorted(self, count: int, turn: int) -> Any:
        return np.sort(self._random(count))[:: 1 if turn % 2 else -1]

    def _constant(self, count: int, turn: int) -> Any:
        return np.repeat(self._random(1) * (turn % 4 > 0), count)

    def _sparse(self, count: int, _: int) -> Any:
        """Zeros but for the ends and one more, so that no lost element hides in a long sum."""
        kept = np.isin(np.arange(count), [0, count - 1, int(self._rng.integers(count or 1))])
        return self._positive(count) * kept

    def _scaled(self, count: int, turn: int) -> Any:
        if self._dtype.is_float:
            sign = (0, 1, 0, -1, 0)[turn % 5]
            base = sign * self._positive(count) if sign else self._rng.normal(0, 1, count)
            return base * 10.0 ** self._exponents[turn % len(self._exponents)]
        return self._bits(count, turn * 11 % self._width)

    def _all_scales(self, count: int, turn: int) -> Any:
        if not self._dtype.is_float:
            return self._bits(count, self._rng.integers(0, self._width, count))
        reach = max(self._exponents) if turn % 2 else 3
        return self._rng.choice([-1, 1], count) * 10 ** self._rng.uniform(-reach, reach, count)

    @property
    def _width(self) -> int:
        return 8 * self._dtype.numpy.itemsize

    def _bits(self, count: int, shift: Any) -> Any:
        if self._dtype is DType.BOOL:
            return self._rng.random(count) < self._rng.random()
        low, high = values.value_range(self._variable)
        if low is not None and high is not None and self._variable.bounds != (None, None):
            return [low + int(share * (high - low)) for share in self._rng.random(count)]
        bits = np.frombuffer(self._rng.bytes(count * self._width // 8), self._dtype.numpy)
        return bits >> np.asarray(shift, bits.dtype)

    def _literal(self, count: int, _: int) -> Any:
        return self._rng.choice(self._literals, count)

    def _any_notable(self, count: int, _: int) -> Any:
        return self._rng.choice(self.notable, count)

    def _with_notable(self, count: int, _: int) -> Any:
        return self.holding(self._rng.choice(self.notable, 1), count)

    def _with_edge(self, count: int, turn: int) -> Any:
        edges = values.SPECIAL_FLOATS if self._dtype.is_float and not self._finite else [0]
        return self.holding(self.column([edges[turn % len(edges)]]), count)

    def holding(self, wanted: Column, count: int) -> Column:
        """Small elements, among which are as many of `wanted` as fit."""
        column = self.column(self._small(count))
        places = self._rng.permutation(count)[: len(wanted)]
        column[places] = wanted[: len(places)]
        return column
