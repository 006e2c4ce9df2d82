"""Proposes groupings of a sum, so that patterns match up to associativity and commutativity.

Rules that reorder and regroup would fill the e-graph with exponentially many sums. Instead a sum is
kept flat, and is added only in the groupings that some pattern asks for. Take `(12*i + 4*j + k) //
8` and the pattern `(x * y + z) // w`. The dividend equals `x * y + z` in endless ways, but the `y`
that can matter divide both the divisor and some coefficients. So it is offered as `(3*i + j) * 4 +
k`, a node whose operator is the pattern of the sum and whose operands are `3*i + j`, `4` and `k`.

A grouping is a fact of ring algebra alone. egglog does the matching: it joins these nodes with the
divisions around them and inside them, through the classes that rules have merged.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import reduce
from itertools import islice
from typing import NamedTuple

from eqsat import polynomial as poly
from eqsat.arith.analysis import Analysis
from eqsat.arith.intervals import is_finite
from eqsat.arith.terms import Polynomial, Term
from eqsat.lazy import cached_property

ANY, LITERAL = "any term", "a literal"
MAX_FACTORS = 6
MAX_TERMS_SEARCHED_WHOLE = 24
_FREE_STEPS, _STEPS_A_TERM = 5000, 4  # for one pattern, which could else take quadratic time

Part = tuple[int, tuple[int, ...]]  # a coefficient, and the holes that it multiplies
Holes = dict[int, Term]


@dataclass(frozen=True, eq=False)  # Equal patterns are made one object, which hashes quickly.
class SumPattern:
    """A sum of products of holes, such as `x // y * y + x % y`, which is `h0 * h1 + h2`.

    The kind of a hole is ANY, LITERAL or an operator: here "floordiv", ANY and "mod". Each entry
    of `shared` says that a hole is also an operand of such an operator, so that it need not be
    guessed: (1, 0, 1) is "h1 is the operand of h0 at position 1". Likewise `other_operand` is the
    hole that is also the other operand of the sum's parent, as `y` is in `(x * y + z) // y`.

    At the root of a rule, the pattern may match any multiple of some of a sum's terms.
    """

    kinds: tuple[str, ...]
    monomials: tuple[Part, ...]
    shared: tuple[tuple[int, int, int], ...]
    other_operand: int | None
    is_root: bool
    is_compared: bool
    are_related: bool  # Its operators have a variable in common.

    @cached_property
    def operators(self) -> frozenset[str]:
        return frozenset(self.kinds) - {ANY, LITERAL}

    @cached_property
    def parts(self) -> tuple[Part, ...]:
        """The monomials in the order of matching: those that leave the least choice come first."""

        def freedom(part: Part) -> tuple[int, int]:
            kinds = [self.kinds[hole] for hole in part[1]]
            if self.operators.intersection(kinds):
                return 0, len(kinds)
            if ANY not in kinds:
                return 1, 0
            return 2, -len(kinds) - (abs(part[0]) != 1)

        return tuple(sorted(self.monomials, key=freedom))

    @cached_property
    def operator_counts(self) -> tuple[tuple[str, int], ...]:
        """How many different atoms of each operator a subject needs."""
        return tuple((op, self.kinds.count(op)) for op in sorted(self.operators))

    @cached_property
    def takes_all(self) -> bool:
        """Whether it has to match a whole sum, or has a hole that can take what is left."""
        linked = {hole for hole, _, _ in self.shared}
        return not self.is_root or any(
            len(holes) == 1
            and self.kinds[holes[0]] == ANY
            and holes[0] not in linked
            and abs(c) == 1
            for c, holes in self.monomials
        )

    @cached_property
    def is_local(self) -> bool:
        """Whether all of its terms are about one variable."""
        with_operator = [
            any(self.kinds[h] in self.operators for h in holes) for _, holes in self.monomials
        ]
        return all(with_operator) and (len(with_operator) == 1 or self.are_related)

    def filled(self, holes: Holes) -> Polynomial:
        total: Polynomial = {}
        for coefficient, factors in self.monomials:
            product = reduce(poly.multiply, [holes[hole].polynomial for hole in factors], _ONE)
            poly.add_into(total, product, coefficient)
        return total


class Grouping(NamedTuple):
    """The subject is `scale` times the pattern on `holes`, plus `rest`."""

    holes: Holes
    scale: Polynomial
    rest: Polynomial

    def operands(self) -> list[Term]:
        return [self.holes[hole] for hole in range(len(self.holes))]


_ONE: Polynomial = {(): 1}


@dataclass(slots=True)
class Fuel:
    """What some searches may still spend between them, in terms of a sum that are looked at."""

    left: int


class GroupingSearch:
    """The groupings of one sum, which is an operand beside `other_operand` if it is given."""

    def __init__(
        self, subject: Polynomial, other_operand: Term | None, analysis: Analysis, fuel: Fuel
    ) -> None:
        self._subject, self._other, self._analysis = subject, other_operand, analysis
        self._ring, self._fuel = analysis.ring, fuel
        self._known_factors: dict[bool, list[Term]] = {}
        self._atoms: dict[str, list[Term]] = {}

    def groupings(self, pattern: SumPattern) -> list[Grouping]:
        if pattern.operators and not self._atoms:
            for atom in poly.atoms_of(self._subject):
                self._atoms.setdefault(atom.op, []).append(atom)
        for op, count in pattern.operator_counts:
            if len(self._atoms.get(op, ())) < count:
                return []
        self._pattern = pattern
        holes: Holes = {}
        if pattern.other_operand is not None and not self._bind(
            holes, pattern.other_operand, self._other
        ):
            return []
        scale = _ONE if pattern.takes_all or not pattern.operators else None
        size = len(self._subject)
        self._steps_left = steps = min(self._fuel.left, _FREE_STEPS + _STEPS_A_TERM * size)
        found = list(islice(self._match(0, self._subject, holes, scale), 12 + min(2 * size, 50)))
        self._fuel.left -= steps - self._steps_left
        return found

    def _bind(self, holes: Holes, hole: int, term: Term | None) -> bool:
        if term is None or (self._pattern.kinds[hole] == LITERAL and term.value is None):
            return False
        holes.setdefault(hole, term)
        return True

    def _match(
        self, position: int, left: Polynomial, holes: Holes, scale: Polynomial | None
    ) -> Iterator[Grouping]:
        """Match the parts from `position` on against what is `left` of the subject."""
        pattern = self._pattern
        self._steps_left -= len(left)
        if self._steps_left < 0:
            return
        if position == len(pattern.parts):
            if not left or not pattern.takes_all:
                yield Grouping(holes, scale or _ONE, left)
            return
        open_holes = [hole for hole in pattern.parts[position][1] if hole not in holes]
        choices = self._choices(open_holes, holes, left) if open_holes else None
        if choices is not None:
            for bound in choices:
                yield from self._match(position, left, bound, scale)
        elif known := _known_product(pattern.parts[position], holes, scale or _ONE):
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
        kinds = self._pattern.kinds
        for hole in open_holes:
            if kinds[hole] in self._pattern.operators:
                return self._atoms_for(hole, holes)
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
        is_constant = self._pattern.takes_all and not self._pattern.parts[position][1]
        if is_constant or all(left.get(monomial) == c for monomial, c in part.items()):
            return poly.add(left, part, -1), scale
        return None

    def _atoms_for(self, hole: int, holes: Holes) -> Iterator[Holes]:
        pattern = self._pattern
        taken = [term for other, term in holes.items() if pattern.kinds[other] in pattern.operators]
        for atom in self._atoms[pattern.kinds[hole]]:
            self._steps_left -= 1
            if self._steps_left < 0:
                return
            if atom in taken or (
                taken and pattern.are_related and not atom.support & taken[0].support
            ):
                continue
            bound = {**holes, hole: atom}
            for operand, owner, position in pattern.shared:
                if owner == hole and not self._bind(bound, operand, atom.args[position]):
                    break
            else:
                yield bound

    def _fillings(
        self, position: int, hole: int, known: Polynomial, left: Polynomial
    ) -> Iterator[tuple[Polynomial, Polynomial]]:
        """Yield values for the one open hole of a part, each with what it leaves of the subject."""
        pattern = self._pattern
        is_last = position == len(pattern.parts) - 1
        is_bare = len(pattern.parts[position][1]) == 1 and known in (_ONE, {(): -1})
        if pattern.kinds[hole] == LITERAL:
            number = poly.divide(left, known)[0].get(())
            if number or (is_bare and pattern.is_compared):
                value: Polynomial = {(): number} if number else {}
                yield value, poly.add(left, poly.multiply(value, known), -1)
        elif not is_bare:
            yield from self._quotients(known, left, is_last)
        elif is_last:
            if left or not pattern.is_root:
                yield poly.scaled(left, known[()]), {}
        else:
            for share in self._shares(left, known[()]):
                yield poly.scaled(share, known[()]), poly.add(left, share, -1)

    def _shares(self, left: Polynomial, sign: int) -> Iterator[Polynomial]:
        """Yield what one of two bare holes might take."""
        if self._pattern.is_compared:
            share = {m: c for m, c in left.items() if m and (c > 0) == (sign > 0)}
            yield share
            if () in left:
                yield {**share, (): left[()]}
        elif self._other is not None and self._other.op != "const":
            theirs = self._other.polynomial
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
        is_other = self._other is not None and self._other.polynomial == divisor
        if step > 1 and not is_last and not self._pattern.is_root:
            quotient, rest = self._carried(quotient, rest, step, by_bounds=not is_other)
        if quotient:
            yield quotient, rest
        if step > 1 and is_other:
            # A fact about 42*i + j says more of the remainder if that keeps both terms.
            if linked := self._linked_to(rest, quotient):
                yield poly.add(quotient, linked, -1), poly.add(rest, linked, step)
            # 42*i + j is also 43*i + (j - i), whose second part may lie within one step.
            for bias in dict.fromkeys([0, step // 2]):
                rounded = {m: q for m, c in rest.items() if m and (q := (c + bias) // step)}
                if rounded and (bias or min(rest.values()) > 0 or len(rest) <= 3):
                    remainder = poly.add(rest, rounded, -step)
                    yield poly.add(quotient, rounded), remainder

    def _linked_to(self, rest: Polynomial, quotient: Polynomial) -> Polynomial:
        """Return the terms of the quotient that a fact mentions beside a term of the rest."""
        facts = self._analysis.inequalities.about(rest)
        linked = {m: c for m, c in quotient.items() if m and any(m in fact for fact in facts)}
        return linked if len(linked) < len(quotient) else {}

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
        if only_literals not in self._known_factors:  # several patterns ask
            self._known_factors[only_literals] = self._factors(left, only_literals)
        return self._known_factors[only_literals]

    def _factors(self, left: Polynomial, only_literals: bool) -> list[Term]:
        """Return what several terms of a sum have in common, and with the other operand."""
        other_operand = self._other
        if other_operand is not None and other_operand.value == 0:
            return []
        if other_operand is not None and other_operand.value is None and not only_literals:
            found = _common_factors(left, other_operand.polynomial)
        else:
            modulus = (other_operand and other_operand.value) or 0
            found = [{(): number} for number in _common_numbers(left, modulus)]
            if other_operand is None and not only_literals and not self._pattern.is_compared:
                atoms = {atom: None for monomial in left if len(monomial) > 1 for atom in monomial}
                found += [atom.polynomial for atom in atoms]
        if other_operand is not None and not only_literals:
            found = self._known_multiples(other_operand) + found
        factors = dict.fromkeys(self._ring.sum(factor) for factor in found[:MAX_FACTORS])
        return [factor for factor in factors if factor is not other_operand]


def _known_product(part: Part, holes: Holes, scale: Polynomial) -> Polynomial:
    """Multiply all of a part but its open holes."""
    coefficient, factors = part
    known = scale if coefficient == 1 else poly.scaled(scale, coefficient)
    for hole in factors:
        if hole in holes:
            factor = holes[hole].polynomial
            known = factor if known is _ONE else poly.multiply(known, factor)
    return known


def local_sums(
    whole: Polynomial, patterns: list[SumPattern]
) -> list[tuple[Polynomial, list[SumPattern]]]:
    """Return the parts of a sum to search, each with its patterns.

    A long sum is split by what its atoms are built on, so that not all pairs have to be tried.
    """
    if len(whole) <= MAX_TERMS_SEARCHED_WHOLE:
        return [(whole, patterns)] if patterns else []
    local = [pattern for pattern in patterns if pattern.is_local]
    parts: dict[Term, Polynomial] = {}
    for monomial, coefficient in whole.items():
        for atom in monomial:
            if atom.args:
                parts.setdefault(_stem(atom), {})[monomial] = coefficient
    others = [pattern for pattern in patterns if not pattern.is_local]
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
