"""Compares the values of two terms, scalars or tensors, on one input."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from eqsat.errors import EvaluationError, LimitError
from eqsat.ir import Expr, postorder
from eqsat.ir.interpreter.expressions import evaluate_bound
from eqsat.ir.walk import always_evaluated
from eqsat.lazy import cached_property
from eqsat.prove.claims import EXACT, Tolerance
from eqsat.prove.rounding import accumulates, differ_beyond_rounding
from eqsat.prove.values import EXTREMES, Inputs, is_float_array
from eqsat.prove.verdicts import Undefined


def agree(left: Any, right: Any, tolerance: Tolerance = EXACT) -> bool:
    """Whether two scalars or arrays are the same. All NaNs are one value."""
    return np.shape(left) == np.shape(right) and bool(np.all(_same(left, right, tolerance, True)))


def _same(left: Any, right: Any, tolerance: Tolerance, signed_zeros: bool) -> NDArray[np.bool_]:
    a, b = np.asarray(left), np.asarray(right)
    if not (is_float_array(a) or is_float_array(b)):
        return np.asarray(a == b)
    with np.errstate(all="ignore"):
        a, b = a.astype(np.float64), b.astype(np.float64)
        same = a == b
        if tolerance:
            allowed = tolerance.absolute + tolerance.relative * np.maximum(abs(a), abs(b))
            same |= np.isfinite(a - b) & (abs(a - b) <= allowed)
        elif signed_zeros:
            same &= np.signbit(a) == np.signbit(b)
    return np.asarray(same | (np.isnan(a) & np.isnan(b)))


@dataclass(frozen=True)
class Comparison:
    """Two terms that should agree, with the freedom that their meaning leaves them."""

    left: Expr
    right: Expr
    fastmath: bool = False
    tolerance: Tolerance = EXACT

    @cached_property
    def _float_nodes(self) -> list[Expr]:
        return [node for node in postorder([self.left, self.right]) if node.dtype.is_float]

    @cached_property
    def rounds_freely(self) -> bool:
        """Whether the order of some float arithmetic is open, as it is in any sum."""
        return self.fastmath or any(map(accumulates, self._float_nodes))

    @cached_property
    def keeps_signed_zeros(self) -> bool:
        ops = {node.op for node in self._float_nodes}
        return not (self.rounds_freely or ops & {"reduce", "scan", *EXTREMES})

    @property
    def type_difference(self) -> str:
        ours, theirs = self.left.dtype, self.right.dtype
        return "" if ours is theirs else f"the dtypes differ, {ours} and {theirs}"

    def values(self, inputs: Inputs) -> tuple[Any, Any]:
        """What each side gives. Under fastmath, one that meets infinity or NaN is undefined."""
        return self.value(self.left, inputs), self.value(self.right, inputs)

    def matches(self, inputs: Inputs, left: Any, right: Any) -> bool:
        """Whether the values that the sides gave for `inputs`, both defined, count as equal."""
        if self.type_difference or np.shape(left) != np.shape(right):
            return False
        same = _same(left, right, self.tolerance, self.keeps_signed_zeros)
        allows_rounding = self.fastmath or (self.rounds_freely and not self.tolerance)
        if allows_rounding and not same.all():
            same = same | ~differ_beyond_rounding(self.left, self.right, inputs)
        return bool(same.all())

    def value(self, term: Expr, inputs: Inputs) -> Any:
        floats = [n for n in always_evaluated([term]) if n.dtype.is_float and n.op != "const"]
        try:
            value, *parts = evaluate_bound([term, *(floats if self.fastmath else ())], inputs)
        except (EvaluationError, LimitError) as error:
            return Undefined(str(error), isinstance(error, LimitError))
        is_real = all(np.isfinite(part).all() for part in parts)
        return value if is_real else Undefined("not a real number")
