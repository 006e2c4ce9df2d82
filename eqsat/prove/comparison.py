"""Compares the values of two terms, scalars or tensors, on one input."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from eqsat.errors import EvaluationError, LimitError
from eqsat.ir import Expr, postorder
from eqsat.ir.interpreter import evaluate_bound
from eqsat.prove.claims import EXACT, EXTREMES, Tolerance, rounding_allowance
from eqsat.prove.definedness import always_evaluated
from eqsat.prove.verdicts import Undefined


def is_float_array(array: np.ndarray[Any, Any]) -> bool:
    return "float" in array.dtype.name


def agree(left: Any, right: Any, tolerance: Tolerance = EXACT, signed_zeros: bool = True) -> bool:
    """Whether two scalars or arrays are the same. All NaNs are one value."""
    a, b = np.asarray(left), np.asarray(right)
    if a.shape != b.shape:
        return False
    if not (is_float_array(a) or is_float_array(b)):
        return bool(np.all(a == b))
    with np.errstate(all="ignore"):
        a, b = a.astype(np.float64), b.astype(np.float64)
        same = a == b
        if tolerance:
            allowed = tolerance.absolute + tolerance.relative * np.maximum(abs(a), abs(b))
            same |= np.isfinite(a - b) & (abs(a - b) <= allowed)
        elif signed_zeros:
            same &= np.signbit(a) == np.signbit(b)
    return bool(np.all(same | (np.isnan(a) & np.isnan(b))))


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
        return self.fastmath or any(
            node.op == "matmul" or (node.op in ("reduce", "scan") and node.attrs[0] not in EXTREMES)
            for node in self._float_nodes
        )

    @cached_property
    def _keeps_signed_zeros(self) -> bool:
        ops = {node.op for node in self._float_nodes}
        return not (self.rounds_freely or ops & {"reduce", "scan", *EXTREMES})

    @property
    def type_difference(self) -> str:
        ours, theirs = self.left.dtype, self.right.dtype
        return "" if ours is theirs else f"the dtypes differ, {ours} and {theirs}"

    def values(self, inputs: Mapping[Expr, Any]) -> tuple[Any, Any]:
        """What each side gives. Under fastmath, one that meets infinity or NaN is undefined."""
        return self.value(self.left, inputs), self.value(self.right, inputs)

    def matches(self, inputs: Mapping[Expr, Any], left: Any, right: Any) -> bool:
        """Whether the values that the sides gave for `inputs`, both defined, count as equal."""
        if self.type_difference:
            return False
        if agree(left, right, self.tolerance, self._keeps_signed_zeros):
            return True
        if not self.rounds_freely or self.tolerance or not self._float_nodes:
            return False
        parts = [p for side in (self.left, self.right) for p in self._float_parts(side, inputs)]
        largest = max((np.abs(part[np.isfinite(part)]).max(initial=0) for part in parts), default=0)
        allowance = rounding_allowance(node.dtype for node in self._float_nodes)
        return agree(left, right, Tolerance(absolute=allowance * largest))

    def value(self, term: Expr, inputs: Mapping[Expr, Any]) -> Any:
        try:
            (value,) = evaluate_bound([term], inputs)
        except (EvaluationError, LimitError) as error:
            return Undefined(str(error))
        if self.fastmath and not all(np.isfinite(p).all() for p in self._float_parts(term, inputs)):
            return Undefined("not a real number")
        return value

    def _float_parts(self, term: Expr, inputs: Mapping[Expr, Any]) -> list[np.ndarray[Any, Any]]:
        nodes = [
            node for node in always_evaluated(term) if node.dtype.is_float and node.op != "const"
        ]
        return [np.asarray(value, np.float64) for value in evaluate_bound(nodes, inputs)]
