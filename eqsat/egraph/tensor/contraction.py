"""Reorders sums of products, by reading a term as one einsum and contracting it in a good order.

This one rule factors invariants out of sums, sums before it multiplies (`sum(A @ B)`), and finds
the matrix product in `sum(A[:, :, None] * B, axis=1)`.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from eqsat.egraph.safeguards import is_scaled, keeps_its_factors
from eqsat.egraph.tensor.axes import kept_axes, reshaped_axes
from eqsat.egraph.tensor.rule import rule
from eqsat.ir import Expr, Shape, Size, cast, make
from eqsat.ir.costs import DEFAULT_COSTS
from eqsat.ir.sizes import product, size_expr
from eqsat.ir.tensors import broadcast_to, diagonal, reshape, transpose

MAX_FACTORS = 12
MAX_LABELS = 24
_MAX_STEPS = 64
_OPTIMAL_UP_TO = 5  # factors; NumPy's exhaustive search is factorial

Label = int
Labels = Sequence[Label | None]  # one for each axis; an axis of size 1 has none


class Factor(NamedTuple):
    """A tensor with no axis of size 1, and the label of each axis."""

    tensor: Expr
    labels: list[Label]


class Einsum:
    """A term as a product of factors, summed over the labels that `output` lacks."""

    def __init__(self, root: Expr) -> None:
        self.sizes: list[Size] = []
        self.factors: list[Factor] = []
        labels = [self._label(size) for size in root.shape]
        self.output = [label for label in labels if label is not None]
        pending: list[tuple[Expr, Labels]] = [(root, labels)]
        for _ in range(_MAX_STEPS):
            if pending and len(self.factors) + len(pending) < MAX_FACTORS:
                pending += reversed(self._open(*pending.pop()))
        self.factors += [_as_factor(*entry) for entry in reversed(pending)]

    def _label(self, size: Size) -> Label | None:
        if size == 1:
            return None
        self.sizes.append(size)
        return len(self.sizes) - 1

    def _open(self, term: Expr, labels: Labels) -> list[tuple[Expr, Labels]]:
        """Return a term's operands with their labels, or record it as a factor."""
        match term.op:
            case "mul" if is_scaled(term) or keeps_its_factors(term):
                pass
            case "mul" | "broadcast_to":
                return [(arg, _aligned(arg.shape, labels)) for arg in term.args]
            case "matmul":
                return self._open_product(term, list(labels))
            case "diagonal":
                return [(term.args[0], [*labels, labels[-1]])]
            case "transpose":
                return _behind(term, dict(zip(term.attrs[0], labels, strict=True)))
            case "reshape" if (axes := reshaped_axes(term)) is not None:
                return _behind(term, {old: labels[new] for new, old in axes.items()})
            case "reduce" if term.attrs[0] == "add":
                summed = {axis: self._label(term.args[0].shape[axis]) for axis in term.attrs[1]}
                return _behind(term, summed | dict(zip(kept_axes(term), labels, strict=True)))
        self.factors.append(_as_factor(term, labels))
        return []

    def _open_product(self, term: Expr, batch: list[Label | None]) -> list[tuple[Expr, Labels]]:
        left, right = term.args
        inner = self._label(left.shape[-1])
        columns = [batch.pop()] if right.ndim > 1 else []
        rows = [batch.pop()] if left.ndim > 1 else []
        operands: list[tuple[Expr, Labels]] = [
            (left, [*_aligned(left.shape[:-2], batch), *rows, inner]),
            (right, [*_aligned(right.shape[:-2], batch), inner, *columns]),
        ]
        return self._unless_scaled(term, operands)

    def _unless_scaled(
        self, product: Expr, operands: list[tuple[Expr, Labels]]
    ) -> list[tuple[Expr, Labels]]:
        """Return a product's operands to be opened, or record them as the factors they are."""
        if not keeps_its_factors(product):
            return operands
        self.factors += [_as_factor(*operand) for operand in operands]
        return []

    def contracted(self, shape: Shape) -> Expr:
        """Return the term rebuilt as products of two factors at a time."""
        factors = list(self.factors)
        for step in self._path():
            first, *others = [factors[position] for position in sorted(step)]
            factors = [factor for position, factor in enumerate(factors) if position not in step]
            while others:
                second = others.pop(0)
                needed = [*self.output, *(label for f in factors + others for label in f.labels)]
                first = self._contract(first, second, needed)
            factors.append(first)
        result = self._spread(_summed(factors[0], self.output), self.output)
        present = [*self.output, *(label for factor in self.factors for label in factor.labels)]
        repeats = product(size for label, size in enumerate(self.sizes) if label not in present)
        if repeats != 1:
            result = result * cast(size_expr(repeats), result.dtype)
        return reshape(broadcast_to(result, [self.sizes[label] for label in self.output]), shape)

    def _path(self) -> list[tuple[int, ...]]:
        if len(self.factors) < 3:
            return [tuple(range(len(self.factors)))]
        operands: list[Any] = []
        for _, labels in self.factors:
            sizes = [min(max(DEFAULT_COSTS.size(self.sizes[label]), 1), 2**15) for label in labels]
            operands += [np.broadcast_to(False, sizes), labels]
        output = [label for label in self.output if any(label in f.labels for f in self.factors)]
        search = "optimal" if len(self.factors) <= _OPTIMAL_UP_TO else "greedy"
        path = np.einsum_path(*operands, output, optimize=(search, 2**62))[0]
        return list(path[1:])

    def _contract(self, left: Factor, right: Factor, needed: list[Label]) -> Factor:
        left, right = _summed(left, needed + right.labels), _summed(right, needed + left.labels)
        shared = [label for label in left.labels if label in right.labels]
        batch = [label for label in shared if label in needed]
        inner = [label for label in shared if label not in needed]
        rows, columns = ([x for x in side.labels if x not in shared] for side in (left, right))
        if not inner or ((batch or len(inner) > 1) and not (rows and columns)):
            wider, other = sorted((left, right), key=lambda factor: -len(factor.labels))
            labels = list(dict.fromkeys(wider.labels + other.labels))
            return _summed(
                Factor(self._spread(left, labels) * self._spread(right, labels), labels), needed
            )
        stacked = [[label] for label in batch]
        matrices = self._grouped(left, [*stacked, rows, inner]) @ self._grouped(
            right, [*stacked, inner, columns]
        )
        labels = batch + rows + columns
        return Factor(reshape(matrices, [self.sizes[label] for label in labels]), labels)

    def _grouped(self, factor: Factor, groups: list[list[Label]]) -> Expr:
        """Return the factor with one axis for each group of labels that is not empty."""
        moved = transpose(
            factor.tensor, [factor.labels.index(x) for group in groups for x in group]
        )
        return reshape(moved, [product(self.sizes[x] for x in group) for group in groups if group])

    def _spread(self, factor: Factor, labels: list[Label]) -> Expr:
        """Return the factor arranged so that it broadcasts along `labels`."""
        ordered = self._grouped(factor, [[label] for label in labels if label in factor.labels])
        first = min((labels.index(label) for label in factor.labels), default=len(labels))
        return reshape(
            ordered, [self.sizes[x] if x in factor.labels else 1 for x in labels[first:]]
        )


def _aligned(shape: Shape, labels: Labels) -> Labels:
    last = labels[len(labels) - len(shape) :]
    return [None if size == 1 else label for size, label in zip(shape, last, strict=True)]


def _behind(term: Expr, labels: dict[int, Label | None]) -> list[tuple[Expr, Labels]]:
    (operand,) = term.args
    return [(operand, [labels.get(axis) for axis in range(operand.ndim)])]


def _as_factor(tensor: Expr, axis_labels: Labels) -> Factor:
    tensor = reshape(tensor, [size for size in tensor.shape if size != 1])
    labels = [label for label in axis_labels if label is not None]
    while repeated := [label for label in labels if labels.count(label) > 1]:
        first, second = [axis for axis, label in enumerate(labels) if label == repeated[0]][:2]
        tensor = diagonal(tensor, 0, first, second)
        labels = [x for axis, x in enumerate(labels) if axis not in (first, second)] + repeated[:1]
    return Factor(tensor, labels)


def _summed(factor: Factor, kept: list[Label]) -> Factor:
    axes = tuple(axis for axis, label in enumerate(factor.labels) if label not in kept)
    remaining = [label for label in factor.labels if label in kept]
    return Factor(make("reduce", [factor.tensor], ("add", axes)), remaining)


@rule(
    ("reduce", "matmul", "diagonal"),
    "sum(A @ B)",
    "trace(A @ B @ C)",
    "sum(A * u[:, None] * s, axis=1)",
    "sum(A[:, :, None] * B, axis=1)",
    "sum(broadcast_to(v, ({m}, {k})), axis=0)",
    "outer(u, v) @ B",
    "(A * s) @ v",
    "diagonal(S @ R @ S)",
    "sum(transpose(T, (0, 2, 1)) @ T @ C, axis=2)",
    fastmath=True,
)
def reorder_contraction(expr: Expr) -> Expr | None:
    if expr.op == "reduce" and expr.attrs[0] != "add":
        return None
    einsum = Einsum(expr)
    # 16-bit floats would overflow or round in partial results that NumPy keeps in float32.
    if len(einsum.sizes) > MAX_LABELS or (expr.dtype.is_float and expr.dtype.bits == 16):
        return None
    return einsum.contracted(expr.shape)


RULES = (reorder_contraction,)
