"""`einsum` and `dot`, as the diagonals, matrix products and sums that rules know.

Operands are contracted two at a time, the cheapest pair first: `einsum("ij,jk,k->i", A, B, v)`
becomes `A @ (B @ v)`.
"""

import itertools
import math
import string
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from eqsat.errors import ShapeError, TypeCheckError
from eqsat.ir import tensors
from eqsat.ir.costs import DEFAULT_COSTS
from eqsat.ir.expr import Expr, Size
from eqsat.ir.promotion import apply, strong, unify
from eqsat.ir.shapes import broadcast_shapes
from eqsat.ir.sizes import product


class _Labelled(NamedTuple):
    """An operand, with a distinct label for each axis."""

    term: Expr
    labels: str

    def arranged(self, labels: str) -> Expr:
        """The term with its axes in the order of `labels`, and a unit axis for those it lacks."""
        order = [self.labels.index(label) for label in _among(labels, self.labels)]
        missing = [axis for axis, label in enumerate(labels) if label not in self.labels]
        return tensors.expand_dims(tensors.transpose(self.term, order), missing)

    def keeping(self, wanted: str) -> "_Labelled":
        """Sum over the axes that nothing else needs."""
        axes = tuple(axis for axis, label in enumerate(self.labels) if label not in wanted)
        total = tensors.reduce("add", self.term, axes, dtype=self.term.dtype)
        return _Labelled(total, _among(self.labels, wanted))

    def sizes(self, labels: str) -> list[Size]:
        return [self.term.shape[self.labels.index(label)] for label in labels]


def _among(labels: str, wanted: str) -> str:
    return "".join(label for label in labels if label in wanted)


def _apart_from(labels: str, unwanted: str) -> str:
    return "".join(label for label in labels if label not in unwanted)


def einsum(subscripts: Any, *operands: Any) -> Expr:
    if not isinstance(subscripts, str) or not operands:
        raise TypeCheckError('einsum takes subscripts such as "ij,jk->ik", and then its operands')
    terms = unify([strong(operand) for operand in operands])
    return contracted(terms, *read_subscripts(subscripts, [term.ndim for term in terms]))


def dot(left: Any, right: Any) -> Expr:
    first, second = strong(left), strong(right)
    if not first.ndim or not second.ndim:
        return first * second
    if first.ndim == 1 or second.ndim <= 2:
        return first @ second
    if first.shape[-1] != second.shape[-2]:
        raise ShapeError(f"the shapes {first.shape} and {second.shape} have no dot product")
    own, other = _labels(0, first.ndim), _labels(first.ndim, second.ndim - 1)
    inputs = [own, other[:-1] + own[-1] + other[-1]]
    return contracted(unify([first, second]), inputs, own[:-1] + other)


def _labels(first: int, count: int) -> str:
    """Return labels that no user can write."""
    return "".join(chr(ord("Ā") + first + axis) for axis in range(count))


def read_subscripts(subscripts: str, ranks: Sequence[int]) -> tuple[list[str], str]:
    """Return the labels of each operand and of the result, with `...` spelled out."""
    given, arrow, output = subscripts.replace(" ", "").partition("->")
    inputs = given.split(",")
    if set(given + output) - set(string.ascii_letters + ".,"):
        raise TypeCheckError(f"the subscripts {subscripts!r} must be letters")
    if len(inputs) != len(ranks):
        raise ShapeError(f"{subscripts!r} takes {len(inputs)} operands, not {len(ranks)}")
    hidden = [rank - len(text.replace("...", "")) for text, rank in zip(inputs, ranks, strict=True)]
    batch = _labels(0, max(hidden))
    if not arrow:
        once = [label for label, count in Counter(given).items() if count == 1 and label != ","]
        output = "..." + "".join(sorted(once))
    inputs = [
        t.replace("...", batch[len(batch) - n :]) for t, n in zip(inputs, hidden, strict=True)
    ]
    output = output.replace("...", batch)
    if list(map(len, inputs)) != list(ranks) or "." in "".join(inputs):
        raise ShapeError(f"{subscripts!r} does not suit operands of {tuple(ranks)} dimensions")
    if len(set(output)) < len(output) or not set(batch) <= set(output) <= set("".join(inputs)):
        raise ShapeError(f"the result in {subscripts!r} must name axes of the operands, each once")
    return inputs, output


def contracted(
    operands: Sequence[Expr],
    inputs: Sequence[str],
    output: str,
    guess: Callable[[Size], int] = DEFAULT_COSTS.size,
) -> Expr:
    """Return the einsum of operands of one dtype. `guess` gives the sizes that choose the order."""
    terms = [_diagonals(term, labels) for term, labels in zip(operands, inputs, strict=True)]
    while len(terms) > 1:
        first, second = _cheapest_pair(terms, guess)
        right, left = terms.pop(second), terms.pop(first)
        terms.insert(first, _contract(left, right, output + "".join(t.labels for t in terms)))
    return terms[0].keeping(output).arranged(output)


def _diagonals(term: Expr, labels: str) -> _Labelled:
    for label in dict.fromkeys(labels):
        while labels.count(label) > 1:
            first, second = labels.index(label), labels.rindex(label)
            if term.shape[first] != term.shape[second]:
                raise ShapeError(f"the axes named {label!r} differ in size: {term.shape}")
            term = tensors.diagonal(term, 0, first, second)
            labels = labels[:first] + labels[first + 1 : second] + labels[second + 1 :] + label
    return _Labelled(term, labels)


def _cheapest_pair(terms: list[_Labelled], guess: Callable[[Size], int]) -> tuple[int, int]:
    sizes = [dict(zip(each.labels, map(guess, each.term.shape), strict=True)) for each in terms]
    pairs = itertools.combinations(range(len(terms)), 2)
    return min(pairs, key=lambda pair: math.prod((sizes[pair[0]] | sizes[pair[1]]).values()))


def _contract(left: _Labelled, right: _Labelled, wanted: str) -> _Labelled:
    left, right = left.keeping(wanted + right.labels), right.keeping(wanted + left.labels)
    shared = _among(left.labels, right.labels)
    batch, summed = _among(shared, wanted), _apart_from(shared, wanted)
    rows, columns = _apart_from(left.labels, shared), _apart_from(right.labels, shared)
    labels = batch + rows + columns
    if not summed or not (rows or columns) or left.sizes(summed) != right.sizes(summed):
        products = left.arranged(labels + summed) * right.arranged(labels + summed)
        return _Labelled(products, labels + summed).keeping(labels)
    depth = product(left.sizes(summed))
    heights = [product(left.sizes(rows))] * bool(rows or batch)
    widths = [product(right.sizes(columns))] * bool(columns or batch)
    first = left.arranged(batch + rows + summed), [*left.sizes(batch), *heights, depth]
    second = right.arranged(batch + summed + columns), [*right.sizes(batch), depth, *widths]
    result = apply("matmul", tensors.reshape(*first), tensors.reshape(*second))
    stacks = broadcast_shapes(tuple(each.sizes(batch)) for each in (left, right))
    shape = [*stacks, *left.sizes(rows), *right.sizes(columns)]
    return _Labelled(tensors.reshape(result, shape), labels)
