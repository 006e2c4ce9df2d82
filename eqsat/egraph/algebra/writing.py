"""Writes a normal form as an expression, and takes a factor out of a sum wherever that is cheaper.

Factoring also decides whether a product is distributed. To multiply `A + outer(u, v)` by `x`, the
two monomials `A @ x` and `u * (v @ x)` are written, and `x` is taken out again only if that pays.
"""

from fractions import Fraction

from eqsat import polynomial as poly
from eqsat.egraph.algebra.effort import Effort
from eqsat.egraph.algebra.forms import Algebra, Role, Terms
from eqsat.egraph.algebra.monomials import Factor, Monomial
from eqsat.egraph.algebra.products import OutOfRangeError, Products
from eqsat.egraph.algebra.reading import Mark, Reading
from eqsat.ir import Expr, Shape, const, make
from eqsat.ir.costs import Costs
from eqsat.ir.labelled import Labelled, Labels, combine
from eqsat.ir.matrices import eye
from eqsat.ir.tensors import broadcast_to, reshape

_MAX_PASSES = 3

# A factor with its bound labels numbered from -1, and whether the rest of the monomial has each.
_Common = tuple[Factor, tuple[bool, ...]]


class Writer:
    """Writes terms that are all to be computed, so that each may use the parts of those before."""

    def __init__(self, algebra: Algebra, costs: Costs, effort: Effort) -> None:
        self._algebra, self._costs, self._effort = algebra, costs, effort
        self._products = Products(algebra, costs, effort, self._distributed)
        self._known_atoms = 0
        self._is_shrunk = False

    def write(self, reading: Reading, shape: Shape) -> Expr | None:
        """Return None if a coefficient does not fit the dtype."""
        form, atoms = reading.form, self._algebra.atoms
        fresh = atoms[self._known_atoms :]
        self._products.given |= {atom.tensor for atom in fresh if atom.role is not Role.SUM}
        self._is_shrunk = Mark.SHRUNK in reading.marks
        try:
            total = self._sum(self._factored(form.terms, form.sizes), form.sizes, is_final=True)
        except OutOfRangeError:
            return None
        finally:
            self._known_atoms = len(atoms)
        return reshape(broadcast_to(total.spread(_labels(form.sizes)), form.sizes), shape)

    def _sum(self, terms: Terms, sizes: Shape, is_final: bool = False) -> Labelled:
        """Add the monomials up: the small ones first, so that fewer additions are full-sized."""
        if not terms:
            return Labelled(const(0, self._algebra.dtype), ())
        ordered = sorted(terms, key=lambda monomial: len(_free_labels(monomial)))
        first = next((m for m in ordered[:2] if terms[m] > 0), ordered[0])
        total = None
        for monomial in [first, *(each for each in ordered if each is not first)]:
            scale = terms[monomial]
            term = self._monomial(monomial, scale if total is None else abs(scale), sizes)
            if is_final:
                self._products.keep(term.term)
            op = "add" if scale > 0 else "sub"
            total = term if total is None else combine(op, total, term, _labels(sizes))
        assert total is not None
        return total

    def _monomial(self, monomial: Monomial, scale: Fraction, sizes: Shape) -> Labelled:
        others = [factor for factor in monomial if not self._algebra.is_delta(factor)]
        if len(sizes) != 2 or len(others) == len(monomial):
            return self._products.write(monomial, scale, _labels(sizes), self._is_shrunk)
        if not others and scale == 1:
            return Labelled(eye(sizes[0], dtype=self._algebra.dtype), (0, 1))
        line = self._products.write(others, scale, (0,), self._is_shrunk).term
        return Labelled(make("diag", [broadcast_to(line, sizes[:1])]), (0, 1))

    def _price(self, terms: Terms, sizes: Shape) -> float:
        return self._products.price([self._sum(terms, sizes).term])

    def _factored(self, terms: Terms, sizes: Shape) -> Terms:
        """Take out common factors, those of the most monomials first, while that saves."""
        for _ in range(_MAX_PASSES if len(terms) > 1 else 0):
            count = len(terms)
            for common, group in self._groups(terms):
                present = {m: place for m, place in group.items() if m in terms}
                shortest = min(map(len, present), default=0)
                # The longer ones may be thin products, which are better left apart.
                dense = {m: place for m, place in present.items() if len(m) == shortest}
                for members in [present, dense][: 1 + (dense != present)]:
                    if len(members) > 1 and not self._effort.is_spent:
                        apart = {monomial: terms[monomial] for monomial in members}
                        joined = self._joined(common, members, terms, sizes)
                        if self._price(joined, sizes) < self._price(apart, sizes):
                            terms = _replaced(terms, apart, joined)
                            break
            if len(terms) == count:
                break
        return terms

    def _groups(self, terms: Terms) -> list[tuple[_Common, dict[Monomial, int]]]:
        """Return each factor that monomials share, with its place in each of them."""
        groups: dict[_Common, dict[Monomial, int]] = {}
        for monomial in terms:
            for place, (atom, labels) in enumerate(monomial):
                if not labels or self._algebra.atoms[atom].role is Role.DIVISOR:
                    continue  # A scale is applied before the sum, for safety.
                if any(self._has_rules(f) for k, f in enumerate(monomial) if k != place):
                    continue  # The product may be far cheaper than its price here.
                bound = _bound_labels(monomial[place])
                rest = {x for k, f in enumerate(monomial) if k != place for x in f.labels}
                renamed = tuple([-1 - bound.index(x) if x < 0 else x for x in labels])
                common = Factor(atom, renamed), tuple([label in rest for label in bound])
                groups.setdefault(common, {}).setdefault(monomial, place)

        def promise(group: tuple[_Common, dict[Monomial, int]]) -> tuple[int, int]:
            (factor, _), members = group
            return len(members), self._costs.elements(self._algebra.atoms[factor.atom].sizes)

        return sorted([g for g in groups.items() if len(g[1]) > 1], key=promise, reverse=True)

    def _has_rules(self, factor: Factor) -> bool:
        tensor = self._algebra.atoms[factor.atom].tensor
        return self._algebra.is_selection(factor) or (
            tensor.op == "concatenate" and tensor.ndim > 1
        )

    def _joined(
        self, common: _Common, members: dict[Monomial, int], terms: Terms, sizes: Shape
    ) -> Terms:
        """Return some monomials as the product of their common factor and a sum."""
        factor, rank, algebra = common[0], len(sizes), self._algebra
        bound = _bound_labels(factor)
        own_sizes = dict(zip(factor.labels, algebra.atoms[factor.atom].sizes, strict=True))
        inner_sizes = (*sizes, *[own_sizes[label] for label in bound])
        inner: Terms = {}
        for monomial, place in members.items():
            freed = {x: rank + k for k, x in enumerate(_bound_labels(monomial[place]))}
            rest = [
                Factor(atom, tuple([freed.get(x, x) for x in labels]))
                for atom, labels in monomial[:place] + monomial[place + 1 :]
            ]
            poly.add_into(inner, algebra.product(rest), terms[monomial])
        inner = self._factored(inner, inner_sizes)
        if len(inner) > 1:
            inner = {(self._products.factor(self._sum(inner, inner_sizes)),): Fraction(1)}
        outer: Terms = {
            (
                Factor(factor.atom, tuple([x if x >= 0 else rank - 1 - x for x in factor.labels])),
            ): Fraction(1)
        }
        labels = [*range(rank), *bound]
        return algebra.multiplied([(outer, labels), (inner, labels)], {})

    def _distributed(self, total: Factor, other: Labelled, wanted: Labels) -> Labelled | None:
        algebra = self._algebra
        if self._effort.is_spent:
            return None
        sizes = dict(zip(total.labels, algebra.atoms[total.atom].sizes, strict=True))
        sizes |= zip(other.labels, other.term.shape, strict=True)
        names = {x: wanted.index(x) if x in wanted else -1 - k for k, x in enumerate(sizes)}
        tensor = self._products.factor(Labelled(other.term, _labels(other.term.shape)))
        operands: list[tuple[Terms, list[int]]] = [
            (algebra.sums[total.atom], [names[label] for label in total.labels]),
            ({(tensor,): Fraction(1)}, [names[label] for label in other.labels]),
        ]
        terms = algebra.multiplied(operands, {names[x]: sizes[x] for x in sizes if names[x] < 0})
        shape = tuple([sizes[label] for label in wanted])
        result = self._sum(self._factored(terms, shape), shape)
        if len(result.labels) < len(shape):
            result = Labelled(broadcast_to(result.spread(_labels(shape)), shape), _labels(shape))
        return Labelled(result.term, tuple([wanted[place] for place in result.labels]))


def _labels(sizes: Shape) -> Labels:
    return tuple(range(len(sizes)))


def _free_labels(monomial: Monomial) -> set[int]:
    return {label for factor in monomial for label in factor.labels if label >= 0}


def _bound_labels(factor: Factor) -> list[int]:
    return [label for label in dict.fromkeys(factor.labels) if label < 0]


def _replaced(terms: Terms, old: Terms, new: Terms) -> Terms:
    """Put `new` where the first of `old` stood, so that a sum keeps the order of its terms."""
    result: Terms = {}
    first = next(iter(old))
    for monomial, scale in terms.items():
        if monomial == first or monomial not in old:
            poly.add_into(result, new if monomial == first else {monomial: scale})
    return result
