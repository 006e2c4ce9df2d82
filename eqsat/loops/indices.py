"""Index arithmetic inside loops: counters, and subscripts in the normal form of `eqsat.arith`."""

from collections.abc import Mapping, Sequence
from functools import reduce
from typing import NamedTuple

from eqsat import polynomial as poly
from eqsat.arith import ContradictionError, Facts
from eqsat.arith.analysis import Analysis
from eqsat.arith.congruence import Contradiction
from eqsat.arith.normalize import Normalizer
from eqsat.arith.terms import Polynomial, Term
from eqsat.ir import DType, Expr, Size, const, make, postorder, var
from eqsat.ir.sizes import size_expr
from eqsat.ir.symbols import as_size

ZERO, ONE = const(0), const(1)

_ARITHMETIC = frozenset(["var", "const", "add", "sub", "neg", "mul", "min", "max"])
_DIVISIONS = ("floordiv", "mod")


def counter(name: str, extent: Size) -> Expr:
    """Return the variable of a loop from 0 to `extent`, with the bounds that follow from that."""
    most = largest(extent)
    return var(name, bounds=(0, None if most is None else max(most - 1, 0)))


def largest(size: Size) -> int | None:
    """Return an upper bound of a size, if it has one."""
    if isinstance(size, int):
        return size
    return int(size.value) if size.op == "const" else Facts().bounds(size)[1]


def plus(left: Expr, right: Expr) -> Expr:
    if left.op == right.op == "const":
        return const(left.value + right.value)
    return right if left is ZERO else left if right is ZERO else make("add", [left, right])


def minus(left: Expr, right: Expr) -> Expr:
    if left.op == right.op == "const":
        return const(left.value - right.value)
    return left if right is ZERO else make("sub", [left, right])


def times(left: Expr, right: Expr) -> Expr:
    if left.op == right.op == "const":
        return const(left.value * right.value)
    return right if left is ONE else left if right is ONE else make("mul", [left, right])


def ceiling_quotient(total: Expr, part: Expr) -> Expr:
    if total.op == part.op == "const":
        return const(-(-total.value // part.value))
    return total if part is ONE else make("floordiv", [plus(total, minus(part, ONE)), part])


def flat_index(indices: Sequence[Expr], shape: Sequence[Size]) -> Expr:
    """Return the place of an element in C order."""
    flat = ZERO
    for index, size in zip(indices, shape, strict=True):
        flat = index if flat is ZERO else plus(times(flat, size_expr(size)), index)
    return flat


def unravelled(flat: Expr, shape: Sequence[Size]) -> list[Expr]:
    """Return the indices of the element at a place in C order."""
    indices: list[Expr] = []
    for size in map(size_expr, reversed(shape[1:])):
        indices.append(make("mod", [flat, size]))
        flat = make("floordiv", [flat, size])
    return [flat, *reversed(indices)] if shape else []


class Line(NamedTuple):
    """An index as `slope * counter + rest`."""

    slope: Size
    rest: Expr


class Ranges:
    """What holds inside some loops: each counter is below its extent, and `assume` is true."""

    def __init__(self, extents: Mapping[Expr, Size], assume: Sequence[Expr] = ()) -> None:
        below = [make("lt", [each, n]) for each, n in extents.items() if isinstance(n, Expr)]
        try:
            self.facts = Facts([*assume, *below])
            self.is_empty = 0 in extents.values()
        except ContradictionError:
            self.facts, self.is_empty = Facts(), True
        self._exprs: dict[Term, Expr] = {}
        self._reduced: dict[Term, Term] = {}

    @staticmethod
    def knows(index: Expr) -> bool:
        """Whether an index is arithmetic on counters and sizes, and depends on no data."""
        return all(
            node.dtype is DType.INDEX and (node.op in _ARITHMETIC or node.op in _DIVISIONS)
            for node in postorder([index])
        )

    def simplify(self, index: Expr) -> Expr:
        """Return the normal form, without the divisions, minima and maxima that ranges decide."""
        return self._expr(self._term(index)) if index.args else index

    def nonnegative(self, index: Size) -> bool:
        if isinstance(index, int):
            return index >= 0
        return self._at_least_zero(self._term(index).polynomial)

    def decide(self, test: Expr) -> bool | None:
        """Return whether `test >= 0`, or None if that is not the same everywhere."""
        value = self._term(test).polynomial
        if self._at_least_zero(value):
            return True
        return False if self._at_least_zero(poly.add({(): -1}, value, -1)) else None

    def clamped(self, index: Expr, most: Size) -> Expr:
        return self.simplify(make("min", [make("max", [index, ZERO]), size_expr(most)]))

    def line(self, index: Expr, variable: Expr) -> Line | None:
        """Return an index as a linear function of a variable, or None if it is not one."""
        ring, atom = self.facts.ring, self.facts.term(variable)
        value = self._term(index).polynomial
        slope = ring.sum(poly.cofactor(value, atom))
        rest = ring.sum({factors: c for factors, c in value.items() if atom not in factors})
        parts = self._expr(slope), self._expr(rest)
        return None if variable in postorder(parts) else Line(as_size(parts[0]), parts[1])

    def _at_least_zero(self, value: Polynomial) -> bool:
        try:
            return self.facts.analysis.holds(self.facts.ring.compare("le", poly.scaled(value, -1)))
        except Contradiction:  # the loops never run
            return True

    def _term(self, index: Expr) -> Term:
        try:
            return self._reduce(self.facts.term(index))
        except Contradiction:  # the loops never run, which showed only now
            return Normalizer(Analysis(self.facts.ring)).term(index)

    def _reduce(self, term: Term) -> Term:
        """Normal forms have a bounded height, so this and `_expr` may recurse."""
        if not term.args:
            return term
        if term not in self._reduced:
            new = self.facts.ring.with_args(term, [self._reduce(arg) for arg in term.args])
            if new.op in _DIVISIONS:
                new = self._divided(new.op, *new.args)
            elif new.op in ("min", "max"):
                new = self._chosen(new)
            elif new.op == "sum":
                new = self._recombined(new)
            self._reduced[term] = new
        return self._reduced[term]

    def _divided(self, op: str, dividend: Term, divisor: Term) -> Term:
        """Take out the multiples of the divisor. If less than one is left, the division goes."""
        ring = self.facts.ring
        if not divisor.polynomial:
            return ring.apply(op, [dividend, divisor])
        quotient, remainder = poly.divide(dividend.polynomial, divisor.polynomial)
        carries = [0, -1]
        least = self.facts.bounds(self._expr(ring.sum(remainder)))[0]
        if divisor.value is not None and least is not None:
            carries = [least // divisor.value]
        for carry in carries:
            rest = poly.add(remainder, divisor.polynomial, -carry) if carry else remainder
            room = poly.shifted(poly.add(divisor.polynomial, rest, -1), -1)
            if self._at_least_zero(rest) and self._at_least_zero(room):
                return ring.sum(rest if op == "mod" else poly.shifted(quotient, carry))
        left = ring.apply(op, [ring.sum(remainder), divisor])
        return left if op == "mod" else ring.sum(poly.add(quotient, left.polynomial))

    def _chosen(self, extreme: Term) -> Term:
        sign = 1 if extreme.op == "min" else -1
        kept = list(extreme.args)
        for loser in extreme.args:
            gaps = (poly.add(loser.polynomial, t.polynomial, -1) for t in kept if t is not loser)
            if any(self._at_least_zero(poly.scaled(gap, sign)) for gap in gaps):
                kept.remove(loser)
        return self.facts.ring.apply(extreme.op, kept)

    def _recombined(self, total: Term) -> Term:
        """Undo one reshape with another: `x // m * m + x % m` is `x`."""
        ring = self.facts.ring
        for atom in total.args:
            if atom.op == "mod" and (scale := poly.cofactor(total.polynomial, atom)):
                dividend, divisor = atom.args
                quotient = self._divided("floordiv", dividend, divisor)
                multiple = poly.multiply(quotient.polynomial, divisor.polynomial)
                gap = poly.add(poly.add(dividend.polynomial, multiple, -1), atom.polynomial, -1)
                joined = ring.sum(poly.add(total.polynomial, poly.multiply(scale, gap)))
                if _division_count(joined) < _division_count(total) - 1:
                    return self._recombined(joined) if joined.op == "sum" else joined
        return total

    def _expr(self, term: Term) -> Expr:
        if term not in self._exprs:
            self._exprs[term] = self._built(term)
        return self._exprs[term]

    def _built(self, term: Term) -> Expr:
        if term.op == "const":
            return const(term.value)
        if term.op == "leaf":
            leaf: Expr = term.attrs[0]
            return leaf
        if term.op == "sum":
            return self._sum(term.polynomial)
        args = [self._expr(arg) for arg in term.args]
        if term.op in ("le", "eq", "ne"):
            args.append(ZERO)
        if term.op in ("min", "max", "and", "or"):
            return reduce(lambda left, right: make(term.op, [left, right]), args)
        return make(term.op, args, term.attrs)

    def _sum(self, value: Polynomial) -> Expr:
        """Write the terms with the largest steps first, the constant and the negative ones last."""
        total = ZERO
        order = sorted(value.items(), key=lambda t: (t[1] < 0, -len(t[0]), -abs(t[1])))
        for factors, scale in order:
            is_added = scale > 0 or total is ZERO
            parts = [*map(self._expr, factors), const(scale if is_added else -scale)]
            total = (plus if is_added else minus)(total, reduce(times, parts))
        return total


def _division_count(term: Term) -> int:
    return sum(atom.op in _DIVISIONS for atom in (term.args if term.op == "sum" else [term]))
