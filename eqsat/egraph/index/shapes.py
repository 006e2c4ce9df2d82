"""Finds the ways in which a polynomial can be written in the shape of a sum in a pattern.

`12*i + 4*j + k` has the shape `x * y + z` in endless ways. Those that can matter are few: `y` is
what some terms have in common with each other, or with the divisor beside them.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import islice
from typing import NamedTuple

from eqsat import polynomial as poly
from eqsat.arith.analysis import Analysis
from eqsat.arith.intervals import is_finite
from eqsat.arith.terms import Polynomial, Term

ANY, LITERAL = "any term", "a literal"
MAX_FACTORS = 6
MAX_TERMS_SEARCHED_WHOLE = 24
_FREE_STEPS, _STEPS_A_TERM = 5000, 4  # for one shape, which could else take quadratic time

Part = tuple[int, tuple[int, ...]]  # a coefficient, and the holes that it multiplies
Holes = dict[int, Term]


@dataclass(frozen=True, eq=False)  # equal shapes are registered as one, which hashes quickly
class Shape:
    """A sum of products of holes. A hole's kind is ANY, LITERAL, or the operator of an anchor.

    Each of `ties` says that a hole is also an operand of an anchor: (hole, anchor, position).
    `sibling` is the hole that is also the other operand of the sum's parent. At the root of a
    pattern, a shape may match a multiple of some of a sum's terms.
    """

    kinds: tuple[str, ...]
    monomials: tuple[Part, ...]
    ties: tuple[tuple[int, int, int], ...]
    sibling: int | None
    is_root: bool
    is_compared: bool
    are_related: bool  # the anchors have a variable in common

    @cached_property
    def anchors(self) -> frozenset[str]:
        return frozenset(self.kinds) - {ANY, LITERAL}

    @cached_property
    def parts(self) -> tuple[Part, ...]:
        """The monomials in the order of matching: those that leave the least choice come first."""

        def freedom(part: Part) -> tuple[int, int]:
            kinds = [self.kinds[hole] for hole in part[1]]
            if self.anchors.intersection(kinds):
                return 0, len(kinds)
            if ANY not in kinds:
                return 1, 0
            return 2, -len(kinds) - (abs(part[0]) != 1)

        return tuple(sorted(self.monomials, key=freedom))

    @cached_property
    def anchor_counts(self) -> tuple[tuple[str, int], ...]:
        """How many different atoms of each operator a subject needs."""
        return tuple((op, self.kinds.count(op)) for op in sorted(self.anchors))

    @cached_property
    def takes_all(self) -> bool:
        """Whether the shape has to match a whole sum, or has a hole that can take what is left."""
        tied = {hole for hole, _, _ in self.ties}
        return not self.is_root or any(
            len(holes) == 1 and self.kinds[holes[0]] == ANY and holes[0] not in tied and abs(c) == 1
            for c, holes in self.monomials
        )

    @cached_property
    def is_local(self) -> bool:
        """Whether all of the shape's terms are about one variable."""
        anchored = [
            any(self.kinds[h] in self.anchors for h in holes) for _, holes in self.monomials
        ]
        return all(anchored) and (len(anchored) == 1 or self.are_related)

    def filled(self, holes: Holes) -> Polynomial:
        total: Polynomial = {}
        for coefficient, factors in self.monomials:
            product = reduce(poly.multiply, [holes[hole].polynomial for hole in factors], _ONE)
            poly.add_into(total, product, coefficient)
        return total


class View(NamedTuple):
    """The subject is `scale` times the shape on `holes`, plus `rest`."""

    holes: Holes
    scale: Polynomial
    rest: Polynomial

    def operands(self) -> list[Term]:
        return [self.holes[hole] for hole in range(len(self.holes))]


_ONE: Polynomial = {(): 1}


@dataclass(slots=True)
class Effort:
    """What some searches may still spend between them, in terms of a sum that are looked at."""

    left: int


class ShapeSearch:
    """The views of one subject. `sibling` is the other operand of its parent, if it has one."""

    def __init__(
        self, subject: Polynomial, sibling: Term | None, analysis: Analysis, effort: Effort
    ) -> None:
        self._subject, self._sibling, self._analysis = subject, sibling, analysis
        self._ring, self._effort = analysis.ring, effort
        self._known_factors: dict[bool, list[Term]] = {}
        self._atoms: dict[str, list[Term]] = {}
        for atom in poly.atoms_of(subject):
            self._atoms.setdefault(atom.op, []).append(atom)

    def views(self, shape: Shape) -> list[View]:
        for op, count in shape.anchor_counts:
            if len(self._atoms.get(op, ())) < count:
                return []
        self._shape = shape
        holes: Holes = {}
        if shape.sibling is not None and not self._bind(holes, shape.sibling, self._sibling):
            return []
        scale = _ONE if shape.takes_all or not shape.anchors else None
        size = len(self._subject)
        self._steps_left = steps = min(self._effort.left, _FREE_STEPS + _STEPS_A_TERM * size)
        found = list(islice(self._match(0, self._subject, holes, scale), 12 + min(2 * size, 50)))
        self._effort.left -= steps - self._steps_left
        return found

    def _bind(self, holes: Holes, hole: int, term: Term | None) -> bool:
        if term is None or (self._shape.kinds[hole] == LITERAL and term.value is None):
            return False
        holes.setdefault(hole, term)
        return True

    def _match(
        self, position: int, left: Polynomial, holes: Holes, scale: Polynomial | None
    ) -> Iterator[View]:
        """Match the parts from `position` on against what is `left` of the subject."""
        shape = self._shape
        self._steps_left -= len(left)
        if self._steps_left < 0:
            return
        if position == len(shape.parts):
            if not left or not shape.takes_all:
                yield View(holes, scale or _ONE, left)
            return
        open_holes = [hole for hole in shape.parts[position][1] if hole not in holes]
        choices = self._choices(open_holes, holes, left) if open_holes else None
        if choices is not None:
            for bound in choices:
                yield from self._match(position, left, bound, scale)
        elif known := _known_product(shape.parts[position], holes, scale or _ONE):
            if open_holes:
                for filling, rest in self._fillings(position, open_holes[0], known, left):
                    bound = {**holes, open_holes[0]: self._ring.sum(filling)}
                    yield from self._match(position + 1, rest, bound, scale or _ONE)
            elif taken := self._taken_out(position, known, left, scale):
                yield from self._match(position + 1, taken[0], holes, taken[1])

    def _choices(
        self, open_holes: list[int], holes: Holes, left: Polynomial
    ) -> Iterable[Holes] | None:
        """Return the ways to fill one hole of a part, or None if it follows by division."""
        kinds = self._shape.kinds
        for hole in open_holes:
            if kinds[hole] in self._shape.anchors:
                return self._anchorings(hole, holes)
        if len(open_holes) == 1:
            return None
        hole = min(open_holes[::-1], key=lambda hole: kinds[hole] != LITERAL)
        return [{**holes, hole: value} for value in self._factors_of(left, kinds[hole] == LITERAL)]

    def _taken_out(
        self, position: int, part: Polynomial, left: Polynomial, scale: Polynomial | None
    ) -> tuple[Polynomial, Polynomial] | None:
        """Return what a part without open holes leaves, and the scale, which the first one sets."""
        if scale is None:
            multiple, rest = poly.divide(left, part)
            return (rest, multiple) if multiple else None
        is_constant = self._shape.takes_all and not self._shape.parts[position][1]
        if is_constant or all(left.get(monomial) == c for monomial, c in part.items()):
            return poly.add(left, part, -1), scale
        return None

    def _anchorings(self, hole: int, holes: Holes) -> Iterator[Holes]:
        shape = self._shape
        taken = [term for other, term in holes.items() if shape.kinds[other] in shape.anchors]
        for atom in self._atoms[shape.kinds[hole]]:
            self._steps_left -= 1
            if self._steps_left < 0:
                return
            if atom in taken or (
                taken and shape.are_related and not atom.support & taken[0].support
            ):
                continue
            bound = {**holes, hole: atom}
            for tied, anchor, position in shape.ties:
                if anchor == hole and not self._bind(bound, tied, atom.args[position]):
                    break
            else:
                yield bound

    def _fillings(
        self, position: int, hole: int, known: Polynomial, left: Polynomial
    ) -> Iterator[tuple[Polynomial, Polynomial]]:
        """Yield values for the one open hole of a part, each with what it leaves of the subject."""
        shape = self._shape
        is_last = position == len(shape.parts) - 1
        is_bare = len(shape.parts[position][1]) == 1 and known in (_ONE, {(): -1})
        if shape.kinds[hole] == LITERAL:
            number = poly.divide(left, known)[0].get(())
            if number or (is_bare and shape.is_compared):
                value: Polynomial = {(): number} if number else {}
                yield value, poly.add(left, poly.multiply(value, known), -1)
        elif not is_bare:
            yield from self._quotients(known, left, is_last)
        elif is_last:
            if left or not shape.is_root:
                yield poly.scaled(left, known[()]), {}
        else:
            for share in self._shares(left, known[()]):
                yield poly.scaled(share, known[()]), poly.add(left, share, -1)

    def _shares(self, left: Polynomial, sign: int) -> Iterator[Polynomial]:
        """Yield what one of two bare holes might take."""
        if self._shape.is_compared:
            share = {m: c for m, c in left.items() if m and (c > 0) == (sign > 0)}
            yield share
            if () in left:
                yield {**share, (): left[()]}
        elif self._sibling is not None and self._sibling.op != "const":
            theirs = self._sibling.polynomial
            own = {m: c for m, c in left.items() if theirs.get(m) != c}
            if len(own) < len(left):
                yield own
                yield poly.add(left, own, -1)
        elif len(left) > 1:
            for monomial, coefficient in islice(left.items(), MAX_FACTORS):
                yield {monomial: coefficient}

    def _quotients(
        self, divisor: Polynomial, left: Polynomial, is_last: bool
    ) -> Iterator[tuple[Polynomial, Polynomial]]:
        quotient, rest = poly.divide(left, divisor)
        step = divisor.get((), 0) if len(divisor) == 1 else 0
        is_sibling = self._sibling is not None and self._sibling.polynomial == divisor
        if step > 1 and not is_last and not self._shape.is_root:
            quotient, rest = self._carried(quotient, rest, step, by_bounds=not is_sibling)
        if quotient:
            yield quotient, rest
        if step > 1 and is_sibling:
            # A fact about 42*i + j says more of the remainder if that keeps both terms.
            if tied := self._tied_to(rest, quotient):
                yield poly.add(quotient, tied, -1), poly.add(rest, tied, step)
            # 42*i + j is also 43*i + (j - i), whose second part may lie within one step.
            for bias in dict.fromkeys([0, step // 2]):
                rounded = {m: q for m, c in rest.items() if m and (q := (c + bias) // step)}
                if rounded and (bias or min(rest.values()) > 0 or len(rest) <= 3):
                    remainder = poly.add(rest, rounded, -step)
                    yield poly.add(quotient, rounded), remainder

    def _tied_to(self, rest: Polynomial, quotient: Polynomial) -> Polynomial:
        """Return the terms of the quotient that a fact mentions beside a term of the rest."""
        facts = self._analysis.inequalities.about(rest)
        tied = {m: c for m, c in quotient.items() if m and any(m in fact for fact in facts)}
        return tied if len(tied) < len(quotient) else {}

    def _carried(
        self, quotient: Polynomial, rest: Polynomial, step: int, by_bounds: bool
    ) -> tuple[Polynomial, Polynomial]:
        """Move whole steps out of the remainder, so that its least value lies within the first."""
        least = rest.get((), 0)
        if by_bounds and is_finite(low := self._analysis.bounds(self._ring.sum(rest))[0]):
            least = low
        carry = least // step
        if not carry:
            return quotient, rest
        return poly.shifted(quotient, carry), poly.shifted(rest, -carry * step)

    def _known_multiples(self, divisor: Term) -> list[Polynomial]:
        facts = self._analysis.congruences.multiples.about(self._subject | divisor.polynomial)
        return [
            multiple
            for multiple, factor in facts
            if poly.exact_quotient(factor, divisor.polynomial) is not None
        ]

    def _factors_of(self, left: Polynomial, only_literals: bool) -> list[Term]:
        if left is not self._subject:
            return self._factors(left, only_literals)
        if only_literals not in self._known_factors:  # several shapes ask
            self._known_factors[only_literals] = self._factors(left, only_literals)
        return self._known_factors[only_literals]

    def _factors(self, left: Polynomial, only_literals: bool) -> list[Term]:
        """Return what several terms of a sum have in common, and with its sibling if it has one."""
        sibling = self._sibling
        if sibling is not None and sibling.value == 0:
            return []
        if sibling is not None and sibling.value is None and not only_literals:
            found = _common_factors(left, sibling.polynomial)
        else:
            modulus = (sibling and sibling.value) or 0
            found = [{(): number} for number in _common_numbers(left, modulus)]
            if sibling is None and not only_literals and not self._shape.is_compared:
                atoms = {atom: None for monomial in left if len(monomial) > 1 for atom in monomial}
                found += [atom.polynomial for atom in atoms]
        if sibling is not None and not only_literals:
            found = self._known_multiples(sibling) + found
        factors = dict.fromkeys(self._ring.sum(factor) for factor in found[:MAX_FACTORS])
        return [factor for factor in factors if factor is not sibling]


def _known_product(part: Part, holes: Holes, scale: Polynomial) -> Polynomial:
    """Multiply all of a part but its open holes."""
    coefficient, factors = part
    known = scale if coefficient == 1 else poly.scaled(scale, coefficient)
    for hole in factors:
        if hole in holes:
            factor = holes[hole].polynomial
            known = factor if known is _ONE else poly.multiply(known, factor)
    return known


def neighbourhoods(whole: Polynomial, shapes: list[Shape]) -> list[tuple[Polynomial, list[Shape]]]:
    """Return the parts of a sum to search, each with its shapes.

    A long sum is split by what its atoms are built on, so that not all pairs have to be tried.
    """
    if len(whole) <= MAX_TERMS_SEARCHED_WHOLE:
        return [(whole, shapes)] if shapes else []
    local = [shape for shape in shapes if shape.is_local]
    parts: dict[Term, Polynomial] = {}
    for monomial, coefficient in whole.items():
        for atom in monomial:
            if atom.args:
                parts.setdefault(_stem(atom), {})[monomial] = coefficient
    others = [shape for shape in shapes if not shape.is_local]
    return [*[(part, local) for part in parts.values()], (whole, others)]


def _stem(atom: Term) -> Term:
    """Return the term at the bottom of a nest of divisions."""
    while atom.args and atom.op != "sum":
        atom = atom.args[0]
    return atom


def _common_numbers(polynomial: Polynomial, modulus: int) -> list[int]:
    """Return the numbers that divide `modulus` and the largest few coefficients."""
    sizes = {math.gcd(c, modulus) for monomial, c in polynomial.items() if monomial}
    found: list[int] = []
    running = modulus
    for size in sorted(sizes, reverse=True):
        running = math.gcd(running, size)
        found += running, size
    return [number for number in dict.fromkeys(found) if number > 1]


def _common_factors(polynomial: Polynomial, divisor: Polynomial) -> list[Polynomial]:
    """Return the factors of a symbolic divisor that multiply some atom of the polynomial."""
    number, product, core = poly.factored(divisor)
    atoms = poly.atoms_of(polynomial)[:MAX_TERMS_SEARCHED_WHOLE]
    strides = [poly.cofactor(polynomial, atom) for atom in atoms]
    found: list[Polynomial] = []
    for stride in (polynomial, *strides):
        theirs = poly.factored(stride)
        common = {poly.common_product(product, theirs[1]): math.gcd(number, theirs[0])}
        if len(core) > 1 and poly.exact_quotient(theirs[2], core) is not None:
            common = poly.multiply(common, core)
        if common != _ONE and common not in found:
            found.append(common)
    return found
