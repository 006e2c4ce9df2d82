"""Decides whether two arrays of results count as equal, given how their sides round.

Where the order of float arithmetic is open, no fixed tolerance tells rounding from a fault: two
honest variances of [1e8, 1e8 + 1] may differ in every digit, while `x * 1e-5` is not 0. So an
element that differs is put to these questions, and counts only if none explains it:

1. Is it within a few units in the last place, more for a longer sum?
2. Does a small change to the inputs move the results as far? That is their conditioning.
3. Do the sides' terms move as far when each step is rounded differently? If there are no terms: is
   it below what the sides could lose of their usual results?
4. Does the difference itself jump about between nearly equal inputs, as rounding errors do?
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from eqsat.errors import Error
from eqsat.ir import Expr
from eqsat.lazy import cached_property
from eqsat.prove.claims import Tolerance
from eqsat.prove.inputs.layouts import arranged_like
from eqsat.prove.rounding import rounding_spread
from eqsat.prove.values import Column, Inputs

Mask = NDArray[np.bool_]
Pair = tuple[Column, Column]

_ULPS = 8
_ULPS_PER_ELEMENT = 1 / 4
_LARGEST_SHARE = 1 / 8  # of a jump, that passes for conditioning
_RUNS_FOR_CONDITIONING = 3
_RUNS_FOR_NOISE = 24  # at each of three distances
_MARGIN = 4
_CANCELLED = 2**12  # in epsilons, on inputs near 1


def is_inexact(array: Column) -> bool:
    return array.dtype.kind in "fc" or array.dtype.name == "bfloat16"


def epsilon_of(*arrays: Any) -> float:
    """The spacing of the coarsest floats among some arrays, or 0 if there are none."""
    floats = [x.dtype for x in map(np.asarray, arrays) if is_inexact(x)]
    return max((float(ml_dtypes.finfo(dtype).eps) for dtype in floats), default=0.0)  # type: ignore[no-untyped-call]


def widened(array: Column) -> Column:
    is_complex = array.dtype.kind == "c" or (
        array.dtype == object and any(isinstance(x, complex) for x in array.flat)
    )
    return array.astype(np.complex128 if is_complex else np.float64)


def equal(a: Column, b: Column, tolerance: Tolerance, signed_zeros: bool) -> Mask:
    """Which elements have the same value, or are within the tolerance. All NaNs are one value."""
    if not (is_inexact(a) or is_inexact(b)):
        return np.asarray((a == b) | ((a != a) & (b != b)))
    try:
        a, b = widened(a), widened(b)
    except OverflowError:  # An index is beyond all floats.
        return np.asarray(a == b)
    same = a == b
    if tolerance:
        allowed = tolerance.absolute + tolerance.relative * np.maximum(abs(a), abs(b))
        same |= np.isfinite(a - b) & (abs(a - b) <= allowed)
    elif signed_zeros:
        same &= np.signbit(a.real) == np.signbit(b.real)
    return np.asarray(same | (np.isnan(a) & np.isnan(b)))


@dataclass
class Rounding:
    """One result of two sides at one input, and the means to look at its surroundings."""

    inputs: Inputs
    results: Pair
    rerun: Callable[[Inputs], Pair | None]
    terms: tuple[Expr, Expr] | None
    usual_size: float
    """Of this result, for inputs near 1."""
    largest_literal: float
    fastmath: bool
    """It excuses a narrower type on the way, and a NaN at a point, like that of `x / x` at 0."""

    def explains(self, differs: Mask, met_pole: bool) -> bool:
        """Whether rounding, or a pole that a side has met, accounts for all that differs."""
        if not self._epsilon:
            return False
        questions = [self._last_places, self._conditioning, self._lost_on_the_way, self._noise]
        if not all(map(is_inexact, self.results)):
            # A comparison of rounded numbers may go either way.
            questions = [self._lost_on_the_way] * bool(self.terms) + [self._absorbed, self._noise]
        elif not self.fastmath and all(map(_is_benign, self.inputs.values())):
            questions[2:] = [self._some_cancellation]
        for question in [self._at_a_point] * (met_pole and self.fastmath) + questions:
            for explained in question():
                differs = differs & ~explained
                if not differs.any():
                    return True
        return False

    @cached_property
    def _epsilon(self) -> float:
        return epsilon_of(*self.results, *self.inputs.values())

    @cached_property
    def _share(self) -> float:
        """The relative error that a stable way to the result may have."""
        count = max(map(np.count_nonzero, self.inputs.values()), default=1)
        return min(1, self._epsilon * (_ULPS + int(count) * _ULPS_PER_ELEMENT))

    @cached_property
    def _gap(self) -> Column:
        return _gap(*self.results)

    def _within(self, allowed: Any) -> Mask:
        return np.asarray(np.isfinite(self._gap) & (abs(self._gap) <= allowed))

    def _last_places(self) -> Iterator[Mask]:
        a, b = map(widened, self.results)
        tiny = max(float(ml_dtypes.finfo(x.dtype).tiny) for x in self.results)  # type: ignore[no-untyped-call]
        yield self._within(self._share * (np.maximum(abs(a), abs(b)) + tiny))

    def _conditioning(self) -> Iterator[Mask]:
        """Take a long step and scale its effect down, so that a jump does not count in full."""
        step = math.sqrt(self._epsilon)
        scale = min(_LARGEST_SHARE, _MARGIN * self._share / step)
        for run in self._nearby(step, _RUNS_FOR_CONDITIONING):
            moved = sum(abs(_gap(*each)) for each in zip(run, self.results, strict=True))
            yield self._within(scale * np.where(np.isfinite(moved), moved, 0))

    def _some_cancellation(self) -> Iterator[Mask]:
        yield self._within(self._epsilon * _CANCELLED * max(self.usual_size, 1))

    def _lost_on_the_way(self) -> Iterator[Mask]:
        if self.terms is not None:
            try:
                moved = rounding_spread(*self.terms, self.inputs)
                yield from (self._within(2 * each) | np.isnan(each) for each in moved)
            except Error:
                pass
            return
        largest = self._magnitudes.max(initial=1)
        # Past this, a square absorbs its own root.
        is_huge = largest > _MARGIN * max(self._epsilon**-0.75, self.largest_literal)
        yield self._within(self._share * self.usual_size * largest ** (1 + is_huge))

    def _absorbed(self) -> Iterator[Mask]:
        """Whether one float is lost beside another, so that a choice between results may be too."""
        sizes = self._magnitudes
        yield np.asarray(sizes.max(initial=0) * self._epsilon**0.75 > sizes.min(initial=np.inf))

    @cached_property
    def _magnitudes(self) -> Column:
        """Of the floats in the input, other than zeros, infinities and NaN."""
        floats = (np.ravel(x) for x in self.inputs.values() if epsilon_of(x))
        sizes = abs(np.concatenate([[], *map(widened, floats)]))
        return np.asarray(sizes[np.isfinite(sizes) & (sizes > 0)])

    def _noise(self) -> Iterator[Mask]:
        """The input itself is left out, so that a fault at just that point stays a fault."""
        for step in (_ULPS * self._epsilon, self._epsilon**0.5, max(2**-9, self._epsilon)):
            first = None
            for run in self._nearby(step, _RUNS_FOR_NOISE):
                gap = _gap(*run)
                first = gap if first is None else first
                spread = abs(gap - first)
                yield self._within(_MARGIN * np.where(np.isfinite(spread), spread, 0))

    def _at_a_point(self) -> Iterator[Mask]:
        if not np.isfinite(self._gap).all():
            for run in self._runs(nudged(self.inputs)):
                yield np.asarray(~np.isfinite(self._gap) & np.isfinite(_gap(*run)))

    def _nearby(self, step: float, count: int) -> Iterator[Pair]:
        return self._runs(_around(self.inputs, step, count))

    def _runs(self, inputs: Iterator[Inputs]) -> Iterator[Pair]:
        for run in map(self.rerun, inputs):
            if run is not None and run[0].shape == run[1].shape == self._gap.shape:
                yield run


def nudged(inputs: Inputs) -> Iterator[Inputs]:
    """Inputs right beside this one, in which no float is zero and no two are equal."""
    if step := math.sqrt(epsilon_of(*inputs.values())):
        yield from _around(inputs, step, _RUNS_FOR_NOISE, moves_zeros=True)


def _around(inputs: Inputs, step: float, count: int, moves_zeros: bool = False) -> Iterator[Inputs]:
    """Inputs whose every element is off by about `step`, relatively."""
    rng = np.random.default_rng(count)
    for _ in range(count):
        yield {v: _moved(v, value, step, rng, moves_zeros) for v, value in inputs.items()}


def _is_benign(value: Any) -> bool:
    """Whether floats are near 1 and well apart, so that only a narrower type loses many digits."""
    array = np.asarray(value)
    if not is_inexact(array) or not array.size:
        return True
    low, high = widened(array).min(), widened(array).max()
    return bool(0.25 <= low <= high <= 1 and (array.size == 1 or high - low > 0.3))


def _gap(a: Column, b: Column) -> Column:
    if not (is_inexact(a) or is_inexact(b)):
        return np.asarray(a != b, np.float64)
    a, b = widened(a), widened(b)
    return np.where((a == b) | (np.isnan(a) & np.isnan(b)), 0, a - b)


def _moved(
    variable: Expr, value: Any, step: float, rng: np.random.Generator, moves_zeros: bool
) -> Any:
    array = np.asarray(value)
    is_wide_integer = array.dtype.kind in "iu" and variable.dtype.is_integer
    if not (variable.dtype.is_float or (is_wide_integer and variable.bounds == (None, None))):
        return value
    shares = rng.uniform(0.5, 1, array.shape) * rng.choice([-step, step], array.shape)
    if variable.dtype.is_float:
        wide = widened(array)
        moved = (wide * (1 + shares) + moves_zeros * (wide == 0) * shares).astype(array.dtype)
    else:
        moved = array - (widened(array) * abs(shares)).astype(array.dtype)
    return arranged_like(np.asarray(moved)[()], value)
