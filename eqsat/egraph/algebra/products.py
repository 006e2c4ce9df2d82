"""Writes one monomial as an expression, two factors at a time, and each partial product once."""

import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import cache, reduce

from eqsat.egraph.algebra.effort import PER_FACTOR, Effort
from eqsat.egraph.algebra.forms import Algebra, Atom, Role
from eqsat.egraph.algebra.monomials import Factor, Monomial, canonical_in_any_order
from eqsat.egraph.algebra.ordering import Leaf, Network, Tree, cheapest_order, hash_of_kinds
from eqsat.ir import Expr, const, make, postorder
from eqsat.ir.costs import Costs
from eqsat.ir.labelled import Labelled, Labels, among, apart_from, combine, contract, with_labels
from eqsat.ir.tensors import broadcast_to, reshape

# It multiplies a tensor by a sum, keeping some labels. It may decline.
Distribute = Callable[[Factor, Labelled, Labels], Labelled | None]
Scaling = list[tuple[str, Expr]]  # Multiplications and divisions by scalars.


class OutOfRangeError(Exception):
    """A coefficient would overflow or lose its digits in the term's dtype."""


class Products:
    """Remembers what it has written. What is `kept` will be computed anyway, and is then free."""

    def __init__(
        self, algebra: Algebra, costs: Costs, effort: Effort, distribute: Distribute
    ) -> None:
        self._effort = effort
        self._algebra, self._costs, self._distribute = algebra, costs, distribute
        self._written: dict[Monomial, Labelled] = {}
        self._kinds: set[int] = set()  # The hash of the atoms of each of those.
        self._kept: dict[Expr, None] = {}
        self.given: set[Expr] = set()  # The atoms that were read, which no plan has to pay for.

    def price(self, terms: Sequence[Expr]) -> float:
        unpaid = self._unpaid(terms)
        self._effort.spend(len(unpaid))
        return self._costs.of_nodes(unpaid)

    def keep(self, term: Expr) -> None:
        self._kept |= dict.fromkeys(self._unpaid([term]))

    def _unpaid(self, terms: Sequence[Expr]) -> list[Expr]:
        def is_paid(node: Expr) -> bool:
            return node in self._kept or node in self.given

        return [node for node in postorder(terms, stop=is_paid) if not is_paid(node)]

    def write(
        self, monomial: Sequence[Factor], scale: Fraction, order: Labels, is_shrunk: bool
    ) -> Labelled:
        """`order` has the free labels. If it `is_shrunk`, a small scale comes before any sum."""
        scaling, parts = self._coefficient(scale), []
        is_early = is_shrunk and abs(scale) < 1
        for part in _connected(monomial):
            labels = [label for factor in part for label in factor.labels]
            if labels and (max(labels) >= 0 or is_early):
                parts.append(part)
            elif not labels and self._is_divisor(part[0]):
                scaling.append(("truediv", self._tensor(part[0]).term))
            else:
                scaling.append(("mul", self._contracted(part, order).term))
        if not parts:
            multipliers = [step for step in scaling if step[0] == "mul"]
            start = multipliers[-1][1] if multipliers else const(1, self._algebra.dtype)
            divisors = [step for step in scaling if step[0] != "mul"]
            return Labelled(_scaled(start, multipliers[:-1] + divisors), ())
        first, *others = sorted(parts, key=lambda part: self._elements(part, order))
        result = self._scaled_part(first, scaling, order, is_early)
        for part in others:
            result = self._times(result, part, order)
        return result

    def _times(self, left: Labelled, part: list[Factor], order: Labels) -> Labelled:
        """Return an outer product."""
        if len(part) == 1 and self._divides(part[0], order):
            return combine("truediv", left, self._tensor(part[0]), order)
        pair = sorted((left, self._contracted(part, order)), key=lambda side: side.labels[:1])
        return combine("mul", pair[0], pair[1], order)

    def _coefficient(self, scale: Fraction) -> Scaling:
        dtype = self._algebra.dtype
        if scale == 1:
            return []
        if not dtype.is_float:
            return [("mul", const(dtype.wrap(int(scale)), dtype))]
        if not 2.0**-100 < abs(scale) < 2.0**100:
            raise OutOfRangeError
        # A third has no exact float, so dividing by three is nearer to what was written.
        divides = const(scale, dtype).value != scale and const(1 / scale, dtype).value == 1 / scale
        number = const(1 / scale if divides else scale, dtype)
        if not math.isfinite(number.value) or not number.value:
            raise OutOfRangeError
        return [("truediv" if divides else "mul", number)]

    def _scaled_part(
        self, part: list[Factor], scaling: Scaling, order: Labels, is_early: bool
    ) -> Labelled:
        """Scale the product, or its smallest factor if that is cheaper or has to come first."""

        def scaled(tensor: Labelled) -> Labelled:
            return tensor._replace(term=_scaled(tensor.term, scaling))

        plain = [f for f in part if self._algebra.atoms[f.atom].role is Role.PLAIN]
        plain = [factor for factor in plain if not self._is_applied(factor)]
        smallest = min(plain, key=lambda f: self._elements([f], f.labels), default=None)
        if not scaling or smallest is None:
            return scaled(self._contracted(part, order))
        candidates = [] if is_early else [scaled(self._contracted(part, order))]
        if is_early or self._elements([smallest], smallest.labels) < self._elements(part, order):
            others = part.copy()
            others[part.index(smallest)] = self.factor(scaled(self._tensor(smallest)))
            candidates.append(self._contracted(others, order))
        if len(candidates) == 1:
            return candidates[0]
        return min(candidates, key=lambda each: self.price([each.term]))

    def factor(self, tensor: Labelled) -> Factor:
        """Make an atom of something that has been written."""
        return Factor(self._algebra.number(Atom(tensor.term, tensor.term.shape)), tensor.labels)

    def _elements(self, factors: Sequence[Factor], labels: Labels) -> int:
        sizes = {x: n for f in factors for x, n in zip(f.labels, self._sizes(f), strict=True)}
        return self._costs.elements(tuple([sizes[x] for x in sizes if x in labels]))

    def _sizes(self, factor: Factor) -> Sequence[Expr | int]:
        return self._algebra.atoms[factor.atom].sizes

    def _tensor(self, factor: Factor) -> Labelled:
        tensor, sizes, _ = self._algebra.atoms[factor.atom]
        return with_labels(reshape(tensor, sizes), factor.labels)

    def _value(self, factor: Factor) -> Labelled:
        term, labels = self._tensor(factor)
        is_reciprocal = self._is_divisor(factor)
        return Labelled(
            make("truediv", [const(1, term.dtype), term]) if is_reciprocal else term, labels
        )

    def _is_divisor(self, factor: Factor) -> bool:
        return self._algebra.atoms[factor.atom].role is Role.DIVISOR

    def _divides(self, factor: Factor, kept: Labels) -> bool:
        return self._is_divisor(factor) and not apart_from(factor.labels, kept)

    def _is_inverse(self, factor: Factor) -> bool:
        return self._algebra.atoms[factor.atom].tensor.op == "inv"

    def _is_applied(self, factor: Factor) -> bool:
        return factor.atom in self._algebra.sums or self._is_inverse(factor)

    def _contracted(self, part: list[Factor], order: Labels) -> Labelled:
        """Return the product of connected factors, summed over the labels that `order` lacks."""
        self._effort.spend(PER_FACTOR * len(part))
        factors = [*part, *self._ones_for(part, order)]
        tree = self._tree(factors, order) if len(factors) > 2 else (0, 1) if factors[1:] else 0
        return self._built(factors, tree, order, is_last=True).keeping(order)

    def _ones_for(self, part: list[Factor], order: Labels) -> list[Factor]:
        """The sum of an inverse's columns is a solve with a vector of ones."""
        uses = [label for factor in part for label in factor.labels]
        one = const(1, self._algebra.dtype)
        return [
            self.factor(Labelled(broadcast_to(one, [size]), (label,)))
            for factor in filter(self._is_inverse, part)
            for label, size in zip(factor.labels, self._sizes(factor), strict=True)
            if label not in order and uses.count(label) == 1
        ]

    def _tree(self, factors: list[Factor], order: Labels) -> Tree:
        uses = [label for factor in factors for label in dict.fromkeys(factor.labels)]
        sizes = {x: n for f in factors for x, n in zip(f.labels, self._sizes(f), strict=True)}
        # A label that only one factor has is summed over at once.
        labels = [label for label in sizes if label in order or uses.count(label) > 1]

        def mask(some: Labels) -> int:
            return sum(1 << bit for bit, label in enumerate(labels) if label in some)

        @cache
        def key(subset: int) -> Monomial:
            places = [place for place in range(len(factors)) if subset >> place & 1]
            return self._key(factors, places, order)[0]

        def is_built(subset: int, kinds: int) -> bool:
            written = self._written.get(key(subset)) if kinds in self._kinds else None
            return written is not None and written.term in self._kept

        leaves = [Leaf(mask(f.labels), f.atom, self._is_applied(f)) for f in factors]
        lengths = [max(1, self._costs.size(sizes[label])) for label in labels]
        network = Network(leaves, mask(order), lengths, key, is_built)
        return cheapest_order(network, self._costs, self._algebra.dtype, self._effort)

    def _key(
        self, factors: list[Factor], places: list[int], order: Labels
    ) -> tuple[Monomial, tuple[int, ...]]:
        """Return what equal partial products share, and the labels that the rest still needs."""
        self._effort.spend(len(places) ** 2 // 2)  # Each step of a spelling scans what is left.
        outside = {x for k, f in enumerate(factors) if k not in places for x in f.labels}
        inside = [factors[place] for place in places]
        return canonical_in_any_order(inside, {*outside, *order}, self._algebra.symmetric)

    def _built(self, factors: list[Factor], tree: Tree, order: Labels, is_last: bool) -> Labelled:
        if isinstance(tree, int):
            return self._value(factors[tree])
        key, needed = self._key(factors, _leaves(tree), order)
        if key not in self._written:
            wanted = among(order, needed) + apart_from(needed, order)
            term, labels = self._step(factors, tree, order, wanted, is_last)
            self._written[key] = Labelled(term, tuple(map(needed.index, labels)))
            self._kinds.add(hash_of_kinds([factor.atom for factor in key]))
        term, places = self._written[key]
        return Labelled(term, tuple([needed[place] for place in places]))

    def _step(
        self,
        factors: list[Factor],
        pair: tuple[Tree, Tree],
        order: Labels,
        wanted: Labels,
        is_last: bool,
    ) -> Labelled:
        left, right = (self._built(factors, side, order, is_last=False) for side in pair)
        for side, other in (pair[1], left), (pair[0], right):
            if not isinstance(side, int):
                continue
            factor = factors[side]
            if self._divides(factor, other.labels):
                return combine("truediv", other, self._tensor(factor)).keeping(wanted)
            is_sum = factor.atom in self._algebra.sums
            if is_sum and (distributed := self._distribute(factor, other, wanted)):
                return distributed
        return contract(left, right, wanted, is_last)


def _scaled(term: Expr, scaling: Scaling) -> Expr:
    """Multiply by the product of the multipliers, and then divide. No reciprocal is formed."""
    multipliers = [scalar for op, scalar in scaling if op == "mul"]
    if multipliers == [-1]:
        term, multipliers = make("neg", [term]), []
    term = reduce(lambda left, right: make("mul", [left, right]), [*multipliers, term])
    for divisor in [scalar for op, scalar in scaling if op == "truediv"]:
        term = make("truediv", [term, divisor])
    return term


def _connected(factors: Sequence[Factor]) -> list[list[Factor]]:
    """Group the factors that labels link, keeping their order."""
    groups: list[tuple[set[int], list[int]]] = []
    for place, factor in enumerate(factors):
        labels, places = set(factor.labels), [place]
        for group in [group for group in groups if group[0] & labels]:
            groups.remove(group)
            labels, places = labels | group[0], places + group[1]
        groups.append((labels, places))
    return [[factors[place] for place in sorted(places)] for _, places in groups]


def _leaves(tree: Tree) -> list[int]:
    return [tree] if isinstance(tree, int) else [*_leaves(tree[0]), *_leaves(tree[1])]
