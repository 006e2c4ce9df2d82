"""The normal form of a tensor: a sum of monomials with exact coefficients.

    (eye(n) - 2 * outer(u, v)) @ x    is    x[0] - 2 * u[0] * v[-1] * x[-1]

The identity matrix is a *delta*, which puts one label in the place of another and then vanishes. A
broadcast is a label that no factor has. An axis of size 1 has no label, and one that a reshape or a
Kronecker product splits has several. Terms with equal forms are equal at every size.
"""

import itertools
from collections.abc import Callable, Hashable, Mapping, Sequence
from enum import Enum, auto
from fractions import Fraction
from typing import NamedTuple

from eqsat import polynomial as poly
from eqsat.egraph.algebra.monomials import Factor, Monomial, canonical
from eqsat.ir import DType, Expr, Shape, Size, cast
from eqsat.ir.matrices import eye
from eqsat.ir.sizes import exact_quotient, is_nonnegative, product

Terms = poly.Polynomial[Factor, Fraction]
Axes = tuple[Shape, ...]  # For each axis, the sizes of its labels.
Names = Sequence[Hashable]

_APART = 10_000  # More than the bound labels of any one operand.


class Form(NamedTuple):
    """The free labels are numbered through all of `axes`."""

    axes: Axes
    terms: Terms

    @property
    def sizes(self) -> Shape:
        return tuple(itertools.chain(*self.axes))


class Role(Enum):
    PLAIN = auto()
    DELTA = auto()
    DIVISOR = auto()  # It stands for the reciprocal of its tensor.
    SUM = auto()  # A product may be distributed over it.


class Atom(NamedTuple):
    """A tensor that the form does not look into, reshaped to `sizes`."""

    tensor: Expr
    sizes: Shape
    role: Role = Role.PLAIN


class Algebra:
    """The atoms of one dtype, and arithmetic on the forms that are made of them."""

    def __init__(self, dtype: DType, is_symmetric: Callable[[Expr], bool]) -> None:
        self.dtype, self._is_symmetric = dtype, is_symmetric
        self.atoms: list[Atom] = []
        self.symmetric: set[int] = set()
        self.sums: dict[int, Terms] = {}  # What each atom of that role stands for.
        self._numbers: dict[Atom, int] = {}

    def number(self, atom: Atom) -> int:
        if atom not in self._numbers:
            self._numbers[atom] = len(self.atoms)
            is_square = atom.sizes == atom.tensor.shape == atom.sizes[:1] * 2 and atom.sizes
            if is_square and (atom.role is Role.DELTA or self._is_symmetric(atom.tensor)):
                self.symmetric.add(len(self.atoms))
            self.atoms.append(atom)
        return self._numbers[atom]

    def whole(self, tensor: Expr, role: Role = Role.PLAIN, axes: Axes | None = None) -> Form:
        """Return the form that is one atom."""
        form = Form(axes_of(tensor.shape) if axes is None else axes, {})
        number = self.number(Atom(tensor, form.sizes, role))
        return form._replace(terms=self.product([Factor(number, tuple(range(len(form.sizes))))]))

    def identity(self, size: Size) -> Form:
        deltas = [] if size == 1 else [self._delta(size, 0, 1)]
        return Form(axes_of((size, size)), self.product(deltas))

    def _delta(self, size: Size, row: int, column: int) -> Factor:
        atom = Atom(eye(size, dtype=self.dtype), (size, size), Role.DELTA)
        return Factor(self.number(atom), (row, column))

    def is_delta(self, factor: Factor) -> bool:
        return self.atoms[factor.atom].role is Role.DELTA

    def is_selection(self, factor: Factor) -> bool:
        """Whether it is a matrix such as `eye(n)[1:]`, with at most one entry in a row."""
        tensor = self.atoms[factor.atom].tensor
        is_part = tensor.op in ("slice", "load") and tensor.args[0].op == "diag"
        is_mask = tensor.op in ("cast", "where") and tensor.args[0].op == "eq"
        return len(factor.labels) == 2 and (is_part or is_mask)

    def product(self, factors: Sequence[Factor], summed: Mapping[int, Size] | None = None) -> Terms:
        """Return one monomial. A label in `summed` that no factor has counts it that many times."""
        factors, bound = list(factors), dict(summed or {})
        if any(map(self.is_delta, factors)):
            factors = self._without_deltas(factors, bound)
        present = {label for factor in factors for label in factor.labels}
        scale = Fraction(1)
        for size in [size for label, size in bound.items() if label not in present]:
            if isinstance(size, int):
                scale *= size
            else:
                factors.append(Factor(self.number(Atom(cast(size, self.dtype), ())), ()))
        return {canonical(factors, self.symmetric): scale} if scale else {}

    def _without_deltas(self, factors: list[Factor], bound: dict[int, Size]) -> list[Factor]:
        """Let the least free label stand for all that deltas tie to it. Only their deltas stay."""
        names: dict[int, int] = {}
        sizes: dict[int, Size] = {}
        for delta in filter(self.is_delta, factors):
            for label in delta.labels:
                names.setdefault(label, label)
                sizes[label] = self.atoms[delta.atom].sizes[0]
            kept, gone = sorted((names[x] for x in delta.labels), key=lambda x: (x < 0, x))
            names = {old: kept if new == gone else new for old, new in names.items()}
        others = [factor for factor in factors if not self.is_delta(factor)]
        result = [Factor(atom, tuple([names.get(x, x) for x in labels])) for atom, labels in others]
        for old, new in names.items():
            bound.pop(old, None)
            if old == new < 0:
                bound[old] = sizes[old]
            elif old != new and old >= 0:
                result.append(self._delta(sizes[old], new, old))
        return result

    def multiplied(
        self, operands: Sequence[tuple[Terms, Sequence[int]]], summed: Mapping[int, Size]
    ) -> Terms:
        """Multiply sums out. Each comes with new names for its free labels."""
        terms, labels = operands[0]
        if len(operands) == 1 and not summed and list(labels) == [*range(len(labels))]:
            return terms
        renamed = [
            [(_renamed(monomial, labels, place), scale) for monomial, scale in terms.items()]
            for place, (terms, labels) in enumerate(operands, 1)
        ]
        total: Terms = {}
        for choice in itertools.product(*renamed):
            factors, scale = list[Factor](), Fraction(1)
            for own, coefficient in choice:
                factors, scale = factors + own, scale * coefficient
            poly.add_into(total, self.product(factors, summed), scale)
        return total

    def einsum(
        self, operands: Sequence[tuple[Form, Names]], output: Names, shape: Shape
    ) -> Form | None:
        """Multiply forms with named axes, and sum over the names that `output` lacks."""
        aligned = self._aligned(operands, output, shape)
        if aligned is None:
            return None
        placed, axes, summed = aligned
        return Form(axes, self.multiplied(placed, summed))

    def added(self, operands: Sequence[tuple[Form, Names]], shape: Shape, sign: int) -> Form | None:
        """Add or subtract two forms, whose axes are named by their numbers in `shape`."""
        aligned = self._aligned(operands, range(len(shape)), shape)
        if aligned is None:
            return None
        left, right = (self.multiplied([operand], {}) for operand in aligned[0])
        return Form(aligned[1], poly.add(left, right, sign))

    def _aligned(
        self, operands: Sequence[tuple[Form, Names]], output: Names, shape: Shape
    ) -> tuple[list[tuple[Terms, list[int]]], Axes, dict[int, Size]] | None:
        """Split the axes of one name alike, and label them. That may prove impossible."""
        splits: dict[Hashable, Shape] = dict(zip(output, axes_of(shape), strict=True))
        is_settled = False
        while not is_settled:
            for form, names in operands:
                for name, own in zip(names, form.axes, strict=True):
                    known = splits.get(name, ())
                    common = common_split(known, own) if known and own else known or own
                    if common is None:
                        return None
                    splits[name] = common
            wanted = [
                tuple([own and splits[name] for name, own in zip(names, form.axes, strict=True)])
                for form, names in operands
            ]
            operands = [(self.split(f, w), n) for (f, n), w in zip(operands, wanted, strict=True)]
            is_settled = [form.axes for form, _ in operands] == wanted
        free, bound = itertools.count(), itertools.count(-1, -1)
        labels = {n: [next(free if n in output else bound) for _ in splits[n]] for n in splits}
        placed = [
            (
                form.terms,
                [x for n, own in zip(names, form.axes, strict=True) if own for x in labels[n]],
            )
            for form, names in operands
        ]
        sizes = {x: size for n in splits for x, size in zip(labels[n], splits[n], strict=True)}
        summed = {label: size for label, size in sizes.items() if label < 0}
        return placed, tuple([splits[name] for name in output]), summed

    def reshaped(self, form: Form, shape: Shape) -> Form | None:
        sizes = common_split(form.sizes, tuple([size for size in shape if size != 1]))
        if sizes is None:
            return None
        finer = self.split(form, _grouped(sizes, [product(axis) for axis in form.axes]))
        return Form(_grouped(finer.sizes, shape), finer.terms)

    def split(self, form: Form, axes: Axes) -> Form:
        """Give a form finer labels. Both sides of a delta are split, so that it stays one."""
        if axes == form.axes:
            return form
        pieces = list(_grouped(tuple(itertools.chain(*axes)), form.sizes))
        for delta in filter(self.is_delta, itertools.chain(*form.terms)):
            whole, other = sorted(delta.labels, key=lambda label: len(pieces[label]))
            if len(pieces[whole]) == 1:
                pieces[whole] = pieces[other]
        starts = [0, *itertools.accumulate(map(len, pieces))]
        finer = [tuple(range(*ends)) for ends in itertools.pairwise(starts)]
        terms: Terms = {}
        for monomial, scale in form.terms.items():
            factors = [new for old in monomial for new in self._split_factor(old, pieces, finer)]
            poly.add_into(terms, self.product(factors), scale)
        sizes = tuple(itertools.chain(*pieces))
        return Form(_grouped(sizes, [product(axis) for axis in form.axes]), terms)

    def _split_factor(
        self, factor: Factor, pieces: list[Shape], finer: list[tuple[int, ...]]
    ) -> list[Factor]:
        tensor, sizes, role = atom = self.atoms[factor.atom]
        parts = [pieces[x] if x >= 0 else (n,) for x, n in zip(factor.labels, sizes, strict=True)]
        labels = [finer[x] if x >= 0 else (x,) for x in factor.labels]
        if role is Role.DELTA and parts[0] == parts[1]:
            return list(map(self._delta, parts[0], *labels))
        if (new := tuple(itertools.chain(*parts))) != sizes:
            atom = Atom(tensor, new, role if role is Role.DIVISOR else Role.PLAIN)
        return [Factor(self.number(atom), tuple(itertools.chain(*labels)))]


def axes_of(shape: Shape) -> Axes:
    return tuple([() if size == 1 else (size,) for size in shape])


def common_split(left: Shape, right: Shape) -> Shape | None:
    """Return sizes whose runs multiply to either shape: (2, 3, 4) for (6, 4) and (2, 12)."""
    if left == right:
        return left
    found, first, second = [], list(left), list(right)
    while first and second:
        if first[0] == second[0]:
            found.append(first.pop(0))
            second.pop(0)
        elif (rest := _quotient(first[0], second[0])) is not None:
            found.append(second.pop(0))
            first[0] = rest
        elif (rest := _quotient(second[0], first[0])) is not None:
            found.append(first.pop(0))
            second[0] = rest
        else:
            return None
    return tuple(found)


def _quotient(size: Size, divisor: Size) -> Size | None:
    quotient = exact_quotient(size, divisor)
    return quotient if quotient is not None and is_nonnegative(quotient) else None


def _grouped(sizes: Shape, shape: Sequence[Size]) -> Axes:
    """Cut `sizes` into the runs that multiply to each size of `shape`."""
    axes, start = [], 0
    for size in shape:
        end = next(k for k in range(start, len(sizes) + 1) if product(sizes[start:k]) == size)
        axes.append(sizes[start:end])
        start = end
    return tuple(axes)


def _renamed(monomial: Monomial, labels: Sequence[int], place: int) -> list[Factor]:
    return [
        Factor(atom, tuple([labels[x] if x >= 0 else x - place * _APART for x in own]))
        for atom, own in monomial
    ]
