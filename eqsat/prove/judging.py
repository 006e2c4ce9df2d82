"""Says whether what two sides did on one input is a difference, and of which kind."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from eqsat.ir import Expr
from eqsat.ir.interpreter.expressions import as_value
from eqsat.lazy import cached_property
from eqsat.prove import values
from eqsat.prove.claims import Tolerance
from eqsat.prove.closeness import Mask, Pair, Rounding, equal, is_inexact, nudged, widened
from eqsat.prove.inputs.assumed import Assumed
from eqsat.prove.sides import Outcome, Side, TermSide
from eqsat.prove.values import Column, Inputs
from eqsat.prove.verdicts import Crash, Undefined

Terms = Sequence[tuple[Expr, Expr]]  # The two sides' terms for each result.

# How Python, NumPy and torch say that an operation has no value, as a term's would have none.
_NO_VALUE = re.compile(
    r"math domain error|expected a (positive|nonnegative|number in|finite)"
    r"|singular|not positive.definite|convert float (NaN|infinity)",
    re.IGNORECASE,
)
_EMPTY_AXIS = re.compile(
    r"zero-size array|empty sequence|(is|an) empty|numel\(\) == 0|non-zero size"
)
_MODERATE_EXPONENT = 4
_FACTORS = 4  # A product may hold an input this often, as the square of a variance does.


class Difference(NamedTuple):
    """What the two sides gave, or left in an argument."""

    note: str
    left: Any
    right: Any


@dataclass(frozen=True)
class Agreement:
    has_numbers: bool
    """Whether anything was compared, other than empty arrays, infinities and NaN."""


@dataclass
class Judge:
    """With `fastmath`, or if a side `accumulates` floats, rounding is no difference."""

    sides: tuple[Side, Side]
    tolerance: Tolerance
    fastmath: bool
    accumulates: bool
    signed_zeros: bool
    assumed: Assumed
    terms_at: Callable[[Inputs], Terms | None]
    plain: Inputs | None = None
    largest_literal: float = 0

    @property
    def allows_rounding(self) -> bool:
        return self.fastmath or self.accumulates

    def __call__(self, inputs: Inputs) -> Difference | Agreement | Undefined:
        left, right = (side(inputs) for side in self.sides)
        if isinstance(left.value, Undefined) or isinstance(right.value, Undefined):
            return self._without_value(inputs, left, right)
        if note := _difference_in_structure(left.value, right.value):
            return Difference(note, left.value, right.value)
        changed = [v for v in inputs if v in left.changed or v in right.changed]
        pairs, has_numbers = _pairs(left, right, changed, inputs), False
        results = len(pairs) - len(changed)
        for number, (a, b) in enumerate(pairs):
            note = self._difference_in_type(a, b)
            pair = np.asarray(a), np.asarray(b)
            has_numbers = has_numbers or bool(_is_finite(pair[0]).any())
            if not note and not (differs := self._differs(pair)).any():
                continue
            if not note and self.allows_rounding:
                if self._is_out_of_range(inputs, left, right):
                    return Undefined("out of the range of floats")
                rounding = self._rounding(inputs, pair, number, changed)
                if rounding.explains(differs, left.met_pole or right.met_pole):
                    continue
            if number < results:
                return Difference(note or _place(differs), left.value, right.value)
            name = changed[number - results].name
            return Difference(f"they leave different values in the argument {name}", a, b)
        return Agreement(has_numbers)

    def _without_value(
        self, inputs: Inputs, left: Outcome, right: Outcome
    ) -> Difference | Undefined:
        """An exception is a difference, unless it says what the other side says with a NaN."""
        failed, other = (left, right) if isinstance(left.value, Undefined) else (right, left)
        failure: Undefined = failed.value
        if isinstance(other.value, Undefined):
            return other.value if isinstance(other.value, Crash) else failure
        if not isinstance(failure, Crash):
            return failure
        finite = [_is_finite(np.asarray(leaf)) for leaf in _leaves(other.value)]
        is_arithmetic = issubclass(failure.kind, ArithmeticError) or _NO_VALUE.search(failure.cause)
        if is_arithmetic and not all(each.all() for each in finite):
            return failure
        if _EMPTY_AXIS.search(failure.cause) and not any(each.any() for each in finite):
            return failure
        if is_arithmetic and self.allows_rounding and self._is_out_of_range(inputs, left, right):
            return failure
        is_singular = is_arithmetic and failure.kind.__name__.endswith("LinAlgError")
        if is_singular and self.fastmath and self._is_isolated(inputs, failed is right):
            return failure
        return Difference("just one side raises", left.value, right.value)

    def _is_isolated(self, inputs: Inputs, side: int) -> bool:
        """Whether a side that fails here has a value right beside, as at a singular matrix."""
        return any(
            not isinstance(self.sides[side](near).value, Undefined) for near in nudged(inputs)
        )

    def _difference_in_type(self, a: Any, b: Any) -> str:
        x, y = np.asarray(a), np.asarray(b)
        if x.shape != y.shape:
            return f"the shapes differ, {x.shape} and {y.shape}"
        dtypes = [side.term.dtype for side in self.sides if isinstance(side, TermSide)]
        if len(set(dtypes)) > 1:
            return f"the dtypes differ, {dtypes[0]} and {dtypes[1]}"
        if (x.dtype.kind == "c") != (y.dtype.kind == "c") and object not in (x.dtype, y.dtype):
            return "just one side is complex"
        is_typed = hasattr(a, "dtype") and hasattr(b, "dtype") and object not in (x.dtype, y.dtype)
        if (
            not is_typed
            or x.dtype == y.dtype
            or (self.tolerance and is_inexact(x) and is_inexact(y))
        ):
            return ""
        return f"the dtypes differ, {x.dtype} and {y.dtype}"

    def _differs(self, pair: Pair) -> Mask:
        same = equal(*pair, self.tolerance, self.signed_zeros and not self.allows_rounding)
        if self.allows_rounding and not same.all():
            # Whether a sum that meets infinity is NaN depends on its order.
            a, b = pair
            if is_inexact(a) and is_inexact(b):
                a, b = widened(a), widened(b)
                same = same | (np.isnan(a) & np.isinf(b)) | (np.isinf(a) & np.isnan(b))
        return ~same

    def _is_out_of_range(self, inputs: Inputs, *outcomes: Outcome) -> bool:
        """Whether overflow or underflow on the way excuses a difference.

        Under `fastmath` it always does. In a sum or a product it does if the inputs themselves
        could leave the range when multiplied, which the 100 that overflows `exp` cannot.
        """
        total, most, largest = _exponents(inputs)
        if not (self.fastmath or _FACTORS * total > 1):
            return False
        for outcome in outcomes:
            if outcome.left_range:
                return True
            if isinstance(outcome.value, Undefined):
                continue
            arrays = [np.asarray(leaf) for leaf in _leaves(outcome.value)]
            is_finite = all(_is_finite(array).all() for array in arrays)
            is_silent = not (is_finite or outcome.met_pole)
            if outcome.left_range is None:
                is_moderate = largest <= _MODERATE_EXPONENT and total <= 1
                if _FACTORS * most > 1 or not (is_finite or is_moderate):
                    return True
            elif _FACTORS * most > 1 and any(type(x) is float for x in _leaves(outcome.value)):
                return True  # Python's own floats overflow in silence.
            elif _FACTORS * most > 1 and is_silent and self.fastmath and self.accumulates:
                return True  # So do `np.linalg` and `np.einsum`.
        return False

    def _rounding(self, inputs: Inputs, pair: Pair, number: int, changed: list[Expr]) -> Rounding:
        terms, usual = self.terms_at(inputs), self._usual_sizes
        return Rounding(
            inputs,
            pair,
            lambda near: self._rerun(number, changed, self._kept_valid(near, inputs)),
            terms[number] if terms and number < len(terms) else None,
            usual[number] if number < len(usual) else 1,
            self.largest_literal,
            self.fastmath,
        )

    def _kept_valid(self, near: Inputs, inputs: Inputs) -> Inputs:
        """`near` within the assumptions. An element that must go far for that goes back instead."""
        mended = self.assumed.mended(near) or inputs
        for variable in (v for v in near if mended[v] is not near[v]):
            old, new = (widened(np.asarray(x[variable])) for x in (inputs, mended))
            is_far = abs(new - old) > abs(old) / 64
            value: Any = np.where(is_far, inputs[variable], mended[variable])
            mended = mended | {variable: as_value(value[()], variable.dtype)}
        return mended

    def _rerun(self, number: int, changed: list[Expr], inputs: Inputs) -> Pair | None:
        left, right = (side(inputs) for side in self.sides)
        if isinstance(left.value, Undefined) or isinstance(right.value, Undefined):
            return None
        pairs = _pairs(left, right, changed, inputs)
        return (
            None
            if number >= len(pairs)
            else (np.asarray(pairs[number][0]), np.asarray(pairs[number][1]))
        )

    @cached_property
    def _usual_sizes(self) -> list[float]:
        """How large each result is for inputs near 1."""
        sizes: list[float] = []
        while self.plain is not None and (pair := self._rerun(len(sizes), [], self.plain)):
            each = [abs(widened(x))[_is_finite(x)] for x in pair if is_inexact(x)]
            sizes.append(max((float(np.median(x)) for x in each if x.size), default=0))
        return sizes


def mixes_elements(side: Side, inputs: Inputs) -> bool:
    """Whether a function is seen to do more with its floats than work on each element alone."""
    arrays = sorted((v for v in inputs if v.shape), key=lambda v: -inputs[v].size)
    before = [np.asarray(leaf) for leaf in _results(side(inputs))]
    if not arrays or not any(map(is_inexact, [*before, *map(np.asarray, inputs.values())])):
        return False
    whole = inputs[arrays[0]]
    if any(result.shape != whole.shape for result in before):
        return True
    for place in {0, whole.size // 2, whole.size - 1} if whole.size else ():
        other = whole.copy()
        other.flat[place] += 1
        after = _results(side(inputs | {arrays[0]: other}))
        for old, new in zip(before, after, strict=False):
            if (
                np.shape(new) != old.shape
                or np.sum(~equal(old, np.asarray(new), Tolerance(), False)) > 1
            ):
                return True
    return False


def _results(outcome: Outcome) -> list[Any]:
    is_defined = not isinstance(outcome.value, Undefined)
    return [*_leaves(outcome.value), *outcome.changed.values()] if is_defined else []


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, tuple) or (isinstance(value, list) and any(map(np.ndim, value))):
        for item in value:
            yield from _leaves(item)
    elif value is not None:
        yield value


def _pairs(
    left: Outcome, right: Outcome, changed: list[Expr], inputs: Inputs
) -> list[tuple[Any, Any]]:
    """Each result of both sides, and then each argument that one of them has changed."""
    after = [(left.changed.get(v, inputs[v]), right.changed.get(v, inputs[v])) for v in changed]
    return [*_matched(left.value, right.value), *after]


def _matched(left: Any, right: Any) -> Iterator[tuple[Any, Any]]:
    if isinstance(left, tuple | list) and isinstance(right, tuple | list):
        for pair in zip(left, right, strict=False):
            yield from _matched(*pair)
    elif left is not None and right is not None:
        yield left, right


def _difference_in_structure(left: Any, right: Any) -> str:
    if isinstance(left, tuple | list) and isinstance(right, tuple | list):
        if len(left) != len(right):
            return f"they give {len(left)} and {len(right)} results"
        return next(filter(None, map(_difference_in_structure, left, right)), "")
    if isinstance(left, tuple) or isinstance(right, tuple):
        return "just one side gives a tuple"
    return "just one side gives None" if (left is None) != (right is None) else ""


def _place(differs: Mask) -> str:
    """Where a result that is too long to read differs first."""
    return f"they differ at {np.argwhere(differs)[0].tolist()}" if differs.size > 16 else ""


def _is_finite(array: Column) -> Mask:
    return np.asarray(np.isfinite(array) if is_inexact(array) else np.ones(array.shape, bool))


def _exponents(inputs: Inputs) -> tuple[float, float, float]:
    """The floats' binary exponents: their sum and their largest as shares of the range, and it."""
    total = most = largest = 0.0
    for variable, value in inputs.items():
        if variable.dtype.is_float:
            sizes = abs(widened(np.asarray(value)))
            exponents = abs(np.log2(sizes[np.isfinite(sizes) & (sizes > 0)]))
            top, limit = exponents.max(initial=0), values.float_info(variable.dtype).maxexp
            total, most, largest = (
                total + exponents.sum() / limit,
                max(most, top / limit),
                max(largest, top),
            )
    return total, most, largest
