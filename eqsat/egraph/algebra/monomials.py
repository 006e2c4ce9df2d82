"""Products of tensors over labelled axes, and the one spelling that equal products share.

`(A @ B).T` is the product `A[1, -1] * B[-1, 0]`. The labels from 0 up are *free*: they are the axes
of the result. A negative label is *bound*, and is summed over. `B.T @ A.T` has the same factors in
another order, and `canonical` gives both the same order and the same bound labels.
"""

from collections.abc import Callable, Container, Sequence
from typing import NamedTuple

# Symmetries tie. Past this many tries, two spellings of a product may pass for two products.
_MAX_TRIES = 24


class Factor(NamedTuple):
    """An atom, by its number, and the label of each of its axes."""

    atom: int
    labels: tuple[int, ...]


Monomial = tuple[Factor, ...]


class _Naming(NamedTuple):
    """New labels for old ones, and how many free and bound ones have been given out."""

    names: dict[int, int]
    free: int = 0
    bound: int = 0

    def extended(self, labels: Sequence[int], is_free: Callable[[int], bool]) -> "_Naming":
        names, free, bound = self
        for label in labels:
            if label not in names:
                names = names | {label: free if is_free(label) else -1 - bound}
                free, bound = (free + 1, bound) if is_free(label) else (free, bound + 1)
        return _Naming(names, free, bound)


def canonical(factors: Sequence[Factor], symmetric: Container[int]) -> Monomial:
    """Order the factors and rename the bound labels. The atoms in `symmetric` may swap theirs."""
    free = {label: label for factor in factors for label in factor.labels if label >= 0}
    return _spelled(factors, _Naming(free), (), symmetric)[0]


def canonical_in_any_order(
    factors: Sequence[Factor], free: Container[int], symmetric: Container[int]
) -> tuple[Monomial, tuple[int, ...]]:
    """Rename the free labels too, so that transposes agree. Also return those in the new order."""
    monomial, names = _spelled(factors, _Naming({}), free, symmetric)
    return monomial, tuple(sorted((x for x in names if names[x] >= 0), key=names.__getitem__))


def _spelled(
    factors: Sequence[Factor], start: _Naming, free: Container[int], symmetric: Container[int]
) -> tuple[Monomial, dict[int, int]]:
    """Walk from the labels that have names, always to the least factor, and try each tie."""
    pending: list[tuple[Monomial, list[Factor], _Naming]] = [((), list(factors), start)]
    finished, tries = [], 1
    while pending:
        done, rest, naming = pending.pop()
        if not rest:
            finished.append((done, naming.names))
            continue
        near = [f for f in rest if not naming.names.keys().isdisjoint(f.labels)] or rest
        atom = min([factor.atom for factor in near])
        steps = []
        for factor in dict.fromkeys([f for f in near if f.atom == atom]):
            for labels in (factor.labels, factor.labels[::-1])[: 1 + (atom in symmetric)]:
                extended = naming.extended(labels, free.__contains__)
                steps.append((tuple([extended.names[x] for x in labels]), factor, extended))
        least = min([step[0] for step in steps])
        ties = [step for step in steps if step[0] == least]
        if len(ties[0][2].names) == len(naming.names) or tries >= _MAX_TRIES:
            ties = ties[:1]  # Those that name nothing new are the same factor.
        tries += len(ties) - 1
        for _, factor, extended in ties:
            others = rest.copy()
            others.remove(factor)
            pending.append(((*done, Factor(atom, least)), others, extended))
    return min(finished, key=lambda each: each[0])
