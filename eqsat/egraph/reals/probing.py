"""Tells whether another form of a term is as safe in floating point as the term itself.

Both are equal as real numbers, but `x*x - 2*x*y + y*y` loses the digits that `(x - y)**2` has where
x is near y, and `log(x * y)` overflows where `log(x) + log(y)` does not. So both are computed at
*probes*, each with a running bound on its rounding error. The probes are fixed: tiny, plain and
huge values of either sign, and points at which one of the sums in the two forms vanishes.
"""

import math
import random
from collections.abc import Callable, Container, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from eqsat.arith.ranges import Ranges
from eqsat.ir import DType, Expr, postorder
from eqsat.ir.interpreter.elementwise import ON_ARRAYS

_PLAIN = (1.0, 2.0, 0.5, 0.3, 0.7, 1.3, 2.9, 11.3, 3000.1)
_PROBES, _PROBES_OF_A_SUM, _MAX_SUMS = 768, 16, 16
_ALLOWED_LOSS = 16  # The new form's error may be this many times the old one's.
_LOGARITHMS = frozenset(["log", "log2", "log10"])


class _Probed(NamedTuple):
    value: Any
    error: Any


def is_as_safe(
    old: Expr,
    new: Expr,
    leaf_of: Callable[[Expr], Expr | None],
    rounded: Container[Expr],
    ranges: Ranges,
) -> bool:
    """`leaf_of` gives the input that a node stands for, if any. `rounded` are inexact literals."""
    nodes = postorder([old, new], lambda node: leaf_of(node) is not None)
    leaves = {node: leaf for node in nodes if (leaf := leaf_of(node)) is not None}
    kind = np.float64 if old.dtype is DType.FLOAT64 else np.float32
    probes = _Probes(nodes, leaves, rounded, np.finfo(kind))
    written = [node for node in postorder([old], leaves.__contains__) if node not in leaves]
    with np.errstate(all="ignore"):
        inputs = probes.inputs(ranges, any(map(_is_scaling, written)))
        values = probes.values(inputs)
        wanted, allowed = probes.with_error(old, values, excused=0)
        # The rounding of `x + y` in `sin(x + y)` must not count, or no angles would be added.
        value, error = probes.with_error(new, values, excused=4 * float(probes.info.eps))
        error = np.where(np.isfinite(error), error, abs(value - wanted))
        # Beside a huge input, a result that is as tiny as its reciprocal may become zero.
        root = math.sqrt(probes.info.max)
        is_huge = np.any([abs(each) > root for each in inputs.values()], axis=0)
        floor = np.where(is_huge, 1 / root, probes.info.smallest_subnormal)
        is_kept = error <= _ALLOWED_LOSS * (allowed + floor)
        return bool(np.all(is_kept | ~np.isfinite(wanted) | ~np.isfinite(allowed)))


class _Probes:
    """Computes some nodes at all probes at once."""

    def __init__(
        self, nodes: list[Expr], leaves: dict[Expr, Expr], rounded: Container[Expr], info: Any
    ) -> None:
        self._nodes, self._leaves, self._rounded, self.info = nodes, leaves, rounded, info
        self._inner = [node for node in nodes if node.args and node not in leaves]

    def inputs(self, ranges: Ranges, has_scaling: bool) -> dict[Expr, Any]:
        has_functions = any(node.op not in _ERRORS for node in self._inner)
        inputs = {
            leaf: _samples(number, self.info.dtype, has_functions, has_scaling).copy()
            for number, leaf in enumerate(dict.fromkeys(self._leaves.values()))
        }
        self._move_to_zeros(inputs)
        for leaf, values in inputs.items():
            low, high = np.array(ranges.of(leaf)[:2], self.info.dtype)
            inputs[leaf] = np.clip(
                abs(values) if low >= 0 else -abs(values) if high <= 0 else values, low, high
            )
        return inputs

    def _move_to_zeros(self, inputs: dict[Expr, Any]) -> None:
        """Give each sum some probes, and solve for one of its inputs there by the secant method."""
        sums = [node for node in self._inner if node.op in ("add", "sub", "fma")][:_MAX_SUMS]
        targets = []
        for number, node in enumerate(sums):
            below = postorder([node], self._leaves.__contains__)
            choices = [self._leaves[each] for each in below if each in self._leaves]
            for k, leaf in enumerate(choices[:1] + choices[-1:]):
                start = _PROBES + (2 * number + k) * _PROBES_OF_A_SUM // 2
                targets.append((node, inputs[leaf], slice(start, start + _PROBES_OF_A_SUM // 2)))
        before = self.values(inputs)
        starts = [
            (values[part].copy(), before[node][part].copy()) for node, values, part in targets
        ]
        for _, values, part in targets:
            values[part] *= 2
        after = self.values(inputs)
        for (node, values, part), (start, height) in zip(targets, starts, strict=True):
            zero = start - height * start / (after[node][part] - height)
            zero[::2] *= 1 + 2**-12
            values[part] = np.where(np.isfinite(zero), zero, start)

    def values(self, inputs: dict[Expr, Any]) -> dict[Expr, Any]:
        values: dict[Expr, Any] = {}
        for node in self._nodes:
            if node in self._leaves:
                values[node] = inputs[self._leaves[node]]
            elif not node.args:
                values[node] = self.info.dtype.type(node.value)
            elif node.op == "fma":
                left, right, addend = (values[arg] for arg in node.args)
                values[node] = left * right + addend
            else:
                result = ON_ARRAYS[node.op](*[values[arg] for arg in node.args])
                values[node] = np.asarray(result, self.info.dtype)
        return values

    def with_error(self, root: Expr, values: dict[Expr, Any], excused: float) -> _Probed:
        found: dict[Expr, _Probed] = {}
        for node in postorder([root], self._leaves.__contains__):
            value, error = np.asarray(values[node], np.float64), np.zeros(())
            if node in self._rounded:
                error = abs(value) * float(self.info.eps)
            elif node.args and node not in self._leaves:
                args = [found[arg] for arg in node.args]
                error = _inherited(node.op, value, args, excused)
                error = error + abs(value) * float(self.info.eps)
                error = error + float(self.info.smallest_subnormal) * (args[0].value != 0)
            found[node] = _Probed(value, error)
        return found[root]


def _is_scaling(node: Expr) -> bool:
    """Whether a node makes a variable smaller, by a literal or by a divisor that is not a sum."""
    if node.op == "truediv":
        return node.args[0].op != "const" and node.args[1].op not in ("add", "sub", "fma")
    return node.op in ("mul", "fma") and any(
        arg.op == "const" and abs(arg.value) < 1 for arg in node.args[:2]
    )


def _of_product(value: Any, left: _Probed, right: _Probed) -> Any:
    return abs(left.value) * right.error + (abs(right.value) + right.error) * left.error


_ERRORS: dict[str, Callable[..., Any]] = {
    "neg": lambda value, a: a.error,
    "add": lambda value, a, b: a.error + b.error,
    "sub": lambda value, a, b: a.error + b.error,
    "mul": _of_product,
    "fma": lambda value, a, b, c: _of_product(value, a, b) + c.error,
    "truediv": lambda value, a, b: (a.error + abs(value) * b.error) / abs(b.value),
    "pow": lambda value, a, b: abs(value * b.value) * _relative(a) + 0 * b.error,
}


def _relative(operand: _Probed) -> Any:
    return np.where(operand.error == 0, 0, operand.error / abs(operand.value))


def _inherited(op: str, value: Any, args: Sequence[_Probed], excused: float) -> Any:
    """Bound the error that a result has from its operands. It is not finite after an overflow.

    Of a function's operand, a relative error up to `excused` is let go.
    """
    if op in _ERRORS:
        return _ERRORS[op](value, *args)
    if op in _LOGARITHMS:
        return _relative(args[0])
    if op in ("sqrt", "cbrt", "abs"):
        return abs(value) * _relative(args[0])
    slope = 1 if op in ("sin", "cos") else np.minimum(abs(value), 1 if op != "exp" else math.inf)
    return slope * sum([np.maximum(arg.error - excused * abs(arg.value), 0) for arg in args])


@lru_cache(maxsize=128)
def _samples(number: int, dtype: Any, has_functions: bool, has_scaling: bool) -> Any:
    """Return the values of one input. In the first few probes, all inputs are equal."""
    most = float(np.finfo(dtype).max)
    sizes = [0.0, 1e-6, 1e7, *(most**e for e in (-1.05, -0.8, -0.55, -0.3, 0.3, 0.55, 0.8))]
    if has_functions:  # exp just overflows at the last
        sizes += [math.pi / 2, math.pi, 30.0, *(math.log(most) * e for e in (0.6, 0.99, 1.008))]
    elif has_scaling:  # `a/2 + b/2` has a value there, and `a + b` has none
        sizes += [most * 0.9] * 2
    values = [sign * size for size in (*sizes, *_PLAIN[:5]) for sign in (1, -1)]
    rng = random.Random(number)
    drawn = rng.choices(values, k=_PROBES - len(values))
    plain = rng.choices(_PLAIN, k=_PROBES_OF_A_SUM * _MAX_SUMS)
    return np.array(values + drawn + plain, dtype)
