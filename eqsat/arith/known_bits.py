"""Which bits of an integer are known to be zeros, and which to be ones.

With `a` and `b` of type uint8, `a << 4` is `????0000` and `b & 15` is `0000????`, so the `&` of the
two is zero. Bounds cannot show that. Integers are in two's complement, with a sign that extends
without end, as Python's are: a value that is not negative has a negative mask of `zeros`.
"""

from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

from eqsat.arith.analysis import Analysis
from eqsat.arith.intervals import INF, NEG_INF, ON_INTERVALS, Interval, is_finite, meet
from eqsat.arith.normalize import WHOLE_DTYPES, Normalizer
from eqsat.arith.terms import ZERO_TESTS, Polynomial, Term
from eqsat.ir import DType
from eqsat.lazy import cached_property

_MAX_DEPTH = 16  # A normal form is shallow, but its leaves hold further ones.
_MAX_SHIFT = 4096


class Bits(NamedTuple):
    zeros: int = 0
    ones: int = 0

    @property
    def unknown(self) -> int:
        return ~(self.zeros | self.ones)

    @property
    def bounds(self) -> Interval:
        return (self.ones, ~self.zeros) if self.unknown >= 0 else (NEG_INF, INF)

    def inverted(self) -> "Bits":
        return Bits(self.ones, self.zeros)

    def shifted_left(self, count: int) -> "Bits":
        return Bits(~(~self.zeros << count), self.ones << count)

    def shifted_right(self, count: int) -> "Bits":
        return Bits(self.zeros >> count, self.ones >> count)

    def wrapped(self, dtype: DType) -> "Bits":
        if dtype is DType.INDEX:
            return self
        return Bits(~dtype.wrap(~self.zeros), dtype.wrap(self.ones))


def _exactly(value: int) -> Bits:
    return Bits(~value, value)


def _both(left: Bits, right: Bits) -> Bits:
    """Combine two things that are known of one value."""
    return Bits(left.zeros | right.zeros, left.ones | right.ones)


def _either(left: Bits, right: Bits) -> Bits:
    return Bits(left.zeros & right.zeros, left.ones & right.ones)


def _masked(value: int, known: int) -> Bits:
    return Bits(~value & known, value & known)


def _and(left: Bits, right: Bits) -> Bits:
    return Bits(left.zeros | right.zeros, left.ones & right.ones)


def _or(left: Bits, right: Bits) -> Bits:
    return Bits(left.zeros & right.zeros, left.ones | right.ones)


def _xor(left: Bits, right: Bits) -> Bits:
    return _masked(left.ones ^ right.ones, ~(left.unknown | right.unknown))


def _add(left: Bits, right: Bits) -> Bits:
    """A carry is known where it is the same with all the unknown bits clear, and all set."""
    least, most = left.ones + right.ones, ~left.zeros + ~right.zeros
    return _masked(least, ~(least ^ most | left.unknown | right.unknown))


def _multiply(left: Bits, right: Bits) -> Bits:
    """Low bits make low bits, and a product by a literal is also a sum of shifts."""
    (a, m), (b, n) = [(each.ones, each.unknown & -each.unknown) for each in (left, right)]
    steps = a * n | b * m | m * n
    found = _masked(a * b, (steps & -steps) - 1)
    if not n and 0 < b.bit_length() <= 64:
        shifts = [left.shifted_left(k) for k in range(64) if abs(b) >> k & 1]
        total = reduce(_add, shifts)
        return _both(found, total if b > 0 else _add(total.inverted(), _exactly(1)))
    return found


def _of_bounds(bounds: Interval) -> Bits:
    """All the values between two of one sign start with the bits that those have in common."""
    low, high = bounds
    if not (is_finite(low) and is_finite(high)) or low < 0 <= high:
        return Bits()
    return _masked(low, -1 << (low ^ high).bit_length())


def _of_congruence(modulus: int, residue: int) -> Bits:
    return _masked(residue, (modulus & -modulus) - 1)


_ON_BITS: dict[str, Callable[[Bits, Bits], Bits]] = {
    "bit_and": _and,
    "bit_or": _or,
    "bit_xor": _xor,
    "mul": _multiply,
    "min": _either,
    "max": _either,
    "where": _either,
}


class KnownBits:
    """The bits of the terms in one scope, wherever those terms have a value."""

    def __init__(self, analysis: Analysis, normalizer: Normalizer) -> None:
        self._analysis, self._normalizer, self._ring = analysis, normalizer, analysis.ring
        self._known: dict[Term, Bits] = {}
        self._reduced: dict[Term, Term] = {}

    def holds(self, condition: Term) -> bool:
        """Whether a condition is seen to be true once the known bits are put in."""
        return any(map(self._analysis.holds, dict.fromkeys([self._reduce(condition), condition])))

    def of(self, term: Term, depth: int = 0) -> Bits:
        if term.value is not None:
            return _exactly(int(term.value))
        if term.is_guarded or term.is_bool or depth > _MAX_DEPTH:
            return Bits()
        if term not in self._known:
            parts = [
                _of_bounds(self._analysis.bounds(term)),
                _of_congruence(*self._analysis.congruences.of(term)),
                self._assumed.get(term, Bits()),
                self._of_operator(term, depth + 1),
            ]
            self._known[term] = reduce(_both, parts)
        return self._known[term]

    @cached_property
    def _assumed(self) -> dict[Term, Bits]:
        """What facts such as `x & 12 == 4` say."""
        found: dict[Term, Bits] = {}
        for fact in self._analysis.conditions:
            polynomial = fact.args[0].polynomial if fact.op == "eq" else {}
            match [(*monomial, scale) for monomial, scale in polynomial.items() if monomial]:
                case [(Term(op="bit_and") as atom, 1)]:
                    for term, mask in (atom.args, atom.args[::-1]):
                        told = _masked(-polynomial.get((), 0), mask.value or 0)
                        found[term] = _both(found.get(term, Bits()), told)
        return found

    def _of_operator(self, term: Term, depth: int) -> Bits:
        op = term.op
        if op == "leaf":
            return self._of_leaf(term, depth)
        if op == "sum":
            return self._of_sum(term.polynomial, depth)
        if op in _ON_BITS:
            return reduce(_ON_BITS[op], [self.of(x, depth) for x in term.args[op == "where" :]])
        if op in ("lshift", "rshift"):
            return self._of_shift(term, depth)
        divisor = term.args[1].value if op in ("floordiv", "mod") else None
        if divisor is None or divisor <= 0 or divisor.bit_count() > 1:
            return Bits()
        dividend = self.of(term.args[0], depth)
        if op == "mod":
            return _and(dividend, _exactly(divisor - 1))
        return dividend.shifted_right(divisor.bit_length() - 1)

    def _of_sum(self, polynomial: Polynomial, depth: int) -> Bits:
        if len(polynomial) == 2 and polynomial.get(()) == -1:
            ((atoms, scale),) = [item for item in polynomial.items() if item[0]]
            if scale == -1 and len(atoms) == 1:  # This is the normal form of `~x`.
                return self.of(atoms[0], depth).inverted()
        products = [
            reduce(_multiply, [*(self.of(atom, depth) for atom in monomial), _exactly(scale)])
            for monomial, scale in polynomial.items()
        ]
        return reduce(_add, products)

    def _of_shift(self, shift: Term, depth: int) -> Bits:
        value, count = (self.of(arg, depth) for arg in shift.args)
        low, high = meet(self._analysis.bounds(shift.args[1]), count.bounds)
        low = min(max(low, 0), _MAX_SHIFT)
        if low <= high < low + 64:
            moved = value.shifted_left if shift.op == "lshift" else value.shifted_right
            return reduce(_either, map(moved, range(low, high + 1)))
        if shift.op == "rshift":
            return _of_bounds(ON_INTERVALS["rshift"](value.bounds, (low, high)))
        return Bits((value.zeros & ~(value.zeros + 1)) << low | (1 << low) - 1)

    def _of_leaf(self, leaf: Term, depth: int) -> Bits:
        """A cast, or an operation that may wrap, keeps the low bits of an exact value."""
        expr = leaf.attrs[0]
        if expr.op in ("cast", "narrow", "bitcast") and expr.args[0].dtype in WHOLE_DTYPES:
            exact = self._normalizer.exact(expr.args[0])
        else:
            exact = self._normalizer.term(expr)
        return (Bits() if exact is leaf else self.of(exact, depth)).wrapped(expr.dtype)

    def _reduce(self, term: Term) -> Term:
        """Return an equal term, without the operations whose outcome the bits tell."""
        if term not in self._reduced:
            is_open = term.args and not term.is_guarded
            new = self._ring.with_args(term, [*map(self._reduce, term.args)]) if is_open else term
            self._reduced[term] = self._tested(new) if new.is_bool else self._shortened(new)
        return self._reduced[term]

    def _tested(self, test: Term) -> Term:
        if test.op not in ZERO_TESTS:
            return test
        bits = self.of(test.args[0])
        low, high = bits.bounds
        if test.op == "le":
            return self._ring.truth(high <= 0) if high <= 0 or low > 0 else test
        return self._ring.truth(test.op == "ne") if bits.ones else test

    def _shortened(self, term: Term) -> Term:
        if not (bits := self.of(term)).unknown:
            return self._ring.constant(bits.ones)
        for kept, mask in (term.args, term.args[::-1]) if term.op in ("bit_and", "bit_or") else ():
            larger, smaller = (mask, kept) if term.op == "bit_and" else (kept, mask)
            if self.of(larger).ones | self.of(smaller).zeros == -1:
                return kept
        return term
