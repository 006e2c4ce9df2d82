"""The cheapest order in which to multiply some factors, by dynamic programming over their subsets.

A subset is a bit mask. Only those that are connected by labels are tried, so a chain of n matrices
has about n*n/2. The order is optimal for any network of 10 factors, and for chains of 40. Past
that, or once the effort is spent, only the cheapest subsets of each size are kept.
"""

import heapq
from collections.abc import Callable, Hashable, Sequence
from functools import cache
from typing import NamedTuple

from eqsat.egraph.algebra.effort import Effort
from eqsat.ir import DType
from eqsat.ir.costs import BYTE_PRICE, Costs

_SUBSETS_KEPT = 2560  # of all sizes together
_LEAST_KEPT = 2  # of each size

Tree = int | tuple["Tree", "Tree"]  # A leaf is the position of a factor.


class Leaf(NamedTuple):
    """A factor's labels, as a mask. Equal atoms have equal `kind`.

    An inverse or a sum `is_applied` to a neighbour, and so need not be built.
    """

    labels: int
    kind: int
    is_applied: bool = False


class _Plan(NamedTuple):
    cost: float
    tree: Tree
    labels: int  # those that are still needed
    kinds: int  # a hash of its atoms
    is_applied: bool = False


class Network(NamedTuple):
    """`key` is equal for subsets with equal products, and `is_built` says that one is free."""

    leaves: Sequence[Leaf]
    free: int
    sizes: Sequence[int]
    key: Callable[[int], Hashable]
    is_built: Callable[[int, int], bool]  # It takes a subset and the hash of its atoms.


def hash_of_kinds(kinds: Sequence[int]) -> int:
    return sum(hash((kind, 0)) for kind in kinds)


def cheapest_order(network: Network, costs: Costs, dtype: DType, effort: Effort) -> Tree:
    """The factors must be connected."""
    return _Search(network, costs, dtype, effort).run()


class _Search:
    def __init__(self, network: Network, costs: Costs, dtype: DType, effort: Effort) -> None:
        self._network, self._costs, self._dtype, self._effort = network, costs, dtype, effort
        self._elements = cache(self._count_elements)
        self._needed = cache(self._labels_needed_outside)

    def run(self) -> Tree:
        leaves = self._network.leaves
        singles = {
            1 << place: _Plan(0, place, labels, hash_of_kinds([kind]), is_applied)
            for place, (labels, kind, is_applied) in enumerate(leaves)
        }
        levels = [{}, singles]
        for count in range(2, len(leaves) + 1):
            found: dict[int, _Plan] = {}
            for part in range(1, count // 2 + 1):
                self._join_all(levels[part], levels[count - part], found)
            for subset, plan in found.items():
                if self._network.is_built(subset, plan.kinds):
                    found[subset] = plan._replace(cost=0)
            width = _LEAST_KEPT if self._effort.is_spent else _SUBSETS_KEPT // len(leaves)
            kept = heapq.nsmallest(width, found, key=lambda subset: found[subset].cost)
            levels.append({subset: found[subset] for subset in sorted(kept)})
        (plan,) = levels[-1].values()
        return plan.tree

    def _join_all(
        self, lefts: dict[int, _Plan], rights: dict[int, _Plan], found: dict[int, _Plan]
    ) -> None:
        key = self._network.key
        self._effort.spend(len(lefts) * len(rights) // 16)
        for first, left in lefts.items():
            for second, right in rights.items():
                is_mirrored = lefts is rights and first > second
                if first & second or not left.labels & right.labels or is_mirrored:
                    continue
                are_twins = left.kinds == right.kinds and key(first) == key(second)
                cost = left.cost if are_twins else left.cost + right.cost
                best = found.get(subset := first | second)
                if best is None or cost < best.cost:
                    labels = (left.labels | right.labels) & self._needed(subset)
                    cost += self._step(left, right, labels) * (0.6 if are_twins else 1)
                    if best is None or cost < best.cost:
                        tree = left.tree, right.tree
                        found[subset] = _Plan(cost, tree, labels, left.kinds + right.kinds)

    def _step(self, left: _Plan, right: _Plan, kept: int) -> float:
        self._effort.spend(1)
        size, shared = self._elements, left.labels & right.labels
        rows, columns = size(left.labels & ~shared), size(right.labels & ~shared)
        if inner := shared & ~kept:
            one = self._costs.of_product(rows, size(inner), columns, self._dtype)
            cost = size(shared & kept) * one
            if shared.bit_count() > 1 and 1 in (rows, columns):  # It multiplies, and then sums.
                cost += size(left.labels | right.labels) * self._costs.price("add")
        else:
            stored = 2 * BYTE_PRICE * self._dtype.numpy.itemsize
            cost = size(kept) * (self._costs.price("mul") + stored)
        # What is not applied along one axis has to be built, at about the cost of a product.
        applied = [side for side in (left, right) if side.is_applied]
        can_apply = inner == shared and inner.bit_count() == 1
        return cost + sum(size(side.labels) ** 1.5 for side in applied[can_apply:])

    def _count_elements(self, labels: int) -> int:
        sizes = [size for bit, size in enumerate(self._network.sizes) if labels >> bit & 1]
        return self._costs.elements(tuple(sizes))

    def _labels_needed_outside(self, subset: int) -> int:
        needed = self._network.free
        for place, leaf in enumerate(self._network.leaves):
            if not subset >> place & 1:
                needed |= leaf.labels
        return needed
