"""Tensors with a label for each axis, and their products as matrix products and sums.

If `A` has the labels (0, 1) and `v` has (0,), then `contract(A, v, wanted=(1,))` is `v @ A`.
"""

from collections.abc import Container, Iterable, Sequence
from typing import NamedTuple

from eqsat.ir.build import make
from eqsat.ir.expr import Expr, Size
from eqsat.ir.sizes import product
from eqsat.ir.tensors import diagonal, reshape, transpose

Labels = tuple[int, ...]


class Labelled(NamedTuple):
    """A term with a distinct label for each axis."""

    term: Expr
    labels: Labels

    def sizes(self, labels: Iterable[int]) -> list[Size]:
        return [self.term.shape[self.labels.index(label)] for label in labels]

    def grouped(self, groups: Sequence[Labels]) -> Expr:
        """Return the term with one axis for each group of labels that is not empty."""
        moved = transpose(self.term, [self.labels.index(x) for group in groups for x in group])
        return reshape(moved, [product(self.sizes(group)) for group in groups if group])

    def spread(self, labels: Labels) -> Expr:
        """Return the term arranged so that it broadcasts along `labels`."""
        ordered = self.grouped([(label,) for label in among(labels, self.labels)])
        first = min(map(labels.index, self.labels), default=len(labels))
        sizes = dict(zip(self.labels, self.term.shape, strict=True))
        return reshape(ordered, [sizes.get(label, 1) for label in labels[first:]])

    def keeping(self, wanted: Container[int]) -> "Labelled":
        """Sum over the other axes."""
        axes = tuple(axis for axis, label in enumerate(self.labels) if label not in wanted)
        return Labelled(make("reduce", [self.term], ("add", axes)), among(self.labels, wanted))


def among(labels: Labels, wanted: Container[int]) -> Labels:
    return tuple([label for label in labels if label in wanted])


def apart_from(labels: Labels, unwanted: Container[int]) -> Labels:
    return tuple([label for label in labels if label not in unwanted])


def with_labels(term: Expr, labels: Labels) -> Labelled:
    """Label a term's axes. A label that is repeated takes a diagonal."""
    for label in dict.fromkeys(labels):
        while labels.count(label) > 1:
            pair = [axis for axis, each in enumerate(labels) if each == label][:2]
            term = diagonal(term, 0, *pair)
            labels = (*[each for axis, each in enumerate(labels) if axis not in pair], label)
    return Labelled(term, labels)


def combine(op: str, left: Labelled, right: Labelled, order: Labels = ()) -> Labelled:
    """Apply an elementwise operator. The axes follow `order` if it has all, or else an operand."""
    wider, other = sorted((left, right), key=lambda side: -len(side.labels))
    labels = tuple(dict.fromkeys(wider.labels + other.labels))
    if set(labels) <= set(order):
        labels = among(order, labels)
    return Labelled(make(op, [left.spread(labels), right.spread(labels)]), labels)


def contract(left: Labelled, right: Labelled, wanted: Labels, is_last: bool = False) -> Labelled:
    """Multiply, and sum over all but `wanted`. The last product tries to give their order, too."""
    left, right = left.keeping(wanted + right.labels), right.keeping(wanted + left.labels)
    shared = among(left.labels, right.labels)
    inner = apart_from(shared, wanted)
    are_matrices = len(shared) < min(len(left.labels), len(right.labels))
    if not inner or (len(shared) > 1 and not are_matrices):
        return combine("mul", left, right, wanted if is_last else ()).keeping(wanted)

    def transposes(result: Labelled) -> tuple[bool, int]:
        is_out_of_order = is_last and result.labels != among(wanted, result.labels)
        return is_out_of_order, _transposed_operands(result.term)

    batch = among(wanted, shared)
    orders = (left, right), (right, left)
    return min((_matrix_product(*pair, batch, inner) for pair in orders), key=transposes)


def _matrix_product(left: Labelled, right: Labelled, batch: Labels, inner: Labels) -> Labelled:
    rows, columns = (apart_from(side.labels, batch + inner) for side in (left, right))
    stacked = [(label,) for label in batch]
    matrices = left.grouped([*stacked, rows, inner]), right.grouped([*stacked, inner, columns])
    result = make("matmul", matrices)
    shape = [*result.shape[: len(batch)], *left.sizes(rows), *right.sizes(columns)]
    return Labelled(reshape(result, shape), batch + rows + columns)


def _transposed_operands(term: Expr) -> int:
    def unshaped(node: Expr) -> Expr:
        return node.args[0] if node.op == "reshape" else node

    return sum(unshaped(operand).op == "transpose" for operand in unshaped(term).args)
