"""`einsum` and `dot`, as the diagonals, matrix products and sums that rules know.

Operands are contracted two at a time, the cheapest pair first: `einsum("ij,jk,k->i", A, B, v)`
becomes `A @ (B @ v)`.
"""

import itertools
import math
import string
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from eqsat.errors import ShapeError, SizeMismatch, TypeCheckError
from eqsat.ir.costs import DEFAULT_COSTS
from eqsat.ir.expr import Expr, Shape, Size
from eqsat.ir.labelled import Labelled, among, contract, with_labels
from eqsat.ir.promotion import apply, cast, strong, unify
from eqsat.ir.shapes import broadcast_shapes
from eqsat.ir.tensors import reshape
from eqsat.ir.types import DType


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
        message = f"the shapes {first.shape} and {second.shape} have no dot product"
        raise ShapeError(message) from SizeMismatch(first.shape[-1:], second.shape[-2:-1])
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
    if operands[0].dtype is DType.BOOL:
        counts = contracted([cast(each, DType.INT64) for each in operands], inputs, output, guess)
        return apply("ne", counts, 0)
    sizes: dict[str, Shape] = {}
    for term, labels in zip(operands, inputs, strict=True):
        for label, size in zip(labels, term.shape, strict=True):
            if size != term.shape[labels.index(label)]:
                message = f"the axes named {label!r} differ in size: {term.shape}"
                raise ShapeError(message) from SizeMismatch(
                    (size,), (term.shape[labels.index(label)],)
                )
            sizes[label] = broadcast_shapes([sizes.get(label, ()), (size,)])
    terms = [_labelled(term, labels) for term, labels in zip(operands, inputs, strict=True)]
    order = tuple(map(ord, output))
    while len(terms) > 1:
        first, second = _cheapest_pair(terms, guess)
        right, left = terms.pop(second), terms.pop(first)
        wanted = order + tuple(label for term in terms for label in term.labels)
        terms.insert(first, contract(left, right, tuple(dict.fromkeys(wanted)), is_last=not terms))
    result = terms[0].keeping(order)
    return reshape(result.spread(among(order, result.labels)), [sizes[x][0] for x in output])


def _labelled(term: Expr, labels: str) -> Labelled:
    """An axis of size 1 may stretch, so it gets no label."""
    long = {axis: size for axis, size in enumerate(term.shape) if size != 1}
    return with_labels(reshape(term, [*long.values()]), tuple(ord(labels[axis]) for axis in long))


def _cheapest_pair(terms: list[Labelled], guess: Callable[[Size], int]) -> tuple[int, int]:
    sizes = [dict(zip(each.labels, map(guess, each.term.shape), strict=True)) for each in terms]
    pairs = itertools.combinations(range(len(terms)), 2)
    return min(pairs, key=lambda pair: math.prod((sizes[pair[0]] | sizes[pair[1]]).values()))
