"""Points at which the facts hold. A claim that fails at one of them is not worth trying to prove.

They only ever save work: nothing is concluded from them.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from eqsat.arith.intervals import INF, NEG_INF, Interval, meet
from eqsat.arith.terms import Polynomial, Term
from eqsat.errors import Error, LimitError
from eqsat.ir.interpreter.elementwise import ON_INDEX

POINTS = 7
MAX_CONDITIONS = 64  # among more, a point is too rare and too dear to look for
_REPAIRS = 4
_MAX_BITS = 4096
_REACH = (0, 3, 40, 1000, 12, 100_000, 200)  # how far each point may stray on an unbounded side

_MEANINGS: dict[str, Callable[..., Any]] = {
    **ON_INDEX,
    "le": lambda value: value <= 0,
    "eq": lambda value: value == 0,
    "ne": lambda value: value != 0,
    "not": lambda value: not value,
    "and": min,
    "or": max,
    "where": lambda condition, chosen, other: chosen if condition else other,
}


class Point:
    """Values for all leaves, drawn when they are first needed. Point 0 is the nearest to zero."""

    def __init__(self, number: int, declared: Mapping[Term, Interval]) -> None:
        self._number, self._declared = number, declared
        self.is_too_far = False  # from zero, for the values at it to be computed
        self._leaves: dict[Term, int] = {}
        self._values: dict[Term, int] = {}

    def of(self, term: Term) -> int:
        """Return a term's value. Raises `Error` or `KeyError` if it has none that can be known."""
        value = self._values.get(term, term.value)
        if value is None:
            if term.op == "sum":
                value = self.of_sum(term.polynomial)
                if value.bit_length() > _MAX_BITS:  # nested powers would fill the memory
                    self.is_too_far = True
                    raise LimitError("the value is too large")
            elif term.args:
                value = _MEANINGS[term.op](*[self.of(arg) for arg in term.args])
            else:
                value = self._leaves[term] = self._drawn(term)
            self._values[term] = value
        return value

    def of_sum(self, polynomial: Polynomial) -> int:
        total, known = 0, self._values
        for monomial, product in polynomial.items():
            for atom in monomial:
                product *= known[atom] if atom in known else self.of(atom)
            total += product
        return total

    def _range(self, leaf: Term) -> Interval:
        return meet(leaf.attrs[1], self._declared.get(leaf, leaf.attrs[1]))

    def _drawn(self, leaf: Term) -> int:
        low, high = self._range(leaf)
        nearest: int = min(max(low, 0), high)
        if not self._number:
            return nearest
        low = nearest - _REACH[self._number] if low is NEG_INF else low
        high = nearest + _REACH[self._number] if high is INF else high
        if self._number == 1:
            return int(high)
        noise = hash((leaf.support.bit_length(), self._number, 2654435761)) >> 8
        return int(low + (noise >> 2) % max(high - low + 1, 1) if noise & 3 else low)

    def violated(self, conditions: Iterable[Term]) -> list[Term]:
        found = []
        for condition in conditions:
            try:
                if not self.of(condition):
                    found.append(condition)
            except (Error, KeyError):
                found.append(condition)
        return found

    def is_repaired(self, conditions: Iterable[Term]) -> bool:
        """Move leaves until the conditions hold, which leaves the point on their boundary."""
        for _ in range(_REPAIRS):
            if not (violated := self.violated(conditions)):
                return True
            if not all(map(self._mend, violated)):
                return False
        return not self.violated(conditions)

    def _mend(self, condition: Term) -> bool:
        if not self.violated([condition]):
            return True
        if condition.op != "le" or condition not in self._values:
            return False
        (value,) = condition.args
        excess, has_moved = self._values[value], False
        for monomial, scale in sorted(value.polynomial.items(), key=lambda item: -item[1]):
            if excess > 0 and len(monomial) == 1 and monomial[0] in self._leaves:
                (leaf,) = monomial
                (low, high), old = self._range(leaf), self._leaves[leaf]
                steps = -(-excess // abs(scale))
                new = max(low, old - steps) if scale > 0 else min(high, old + steps)
                self._leaves[leaf], has_moved = new, has_moved or new != old
                excess += (new - old) * scale
        self._values = dict(self._leaves)
        return has_moved


class Witnesses:
    """The points that could be made to meet some conditions, each found when it is first needed."""

    def __init__(self, conditions: Iterable[Term], declared: Mapping[Term, Interval]) -> None:
        self._conditions, self._declared = list(conditions), declared
        self._points: list[Point] = []
        self._tried = 0 if len(self._conditions) <= MAX_CONDITIONS else POINTS

    def refute(self, claim: Callable[[Point], object]) -> bool:
        """Whether a claim is false at one of the points."""
        if any(_fails(claim, point) for point in self._points):
            return True
        while self._tried < POINTS:
            point = Point(self._tried, self._declared)
            self._tried += 1
            if point.is_repaired(self._conditions):
                self._points.append(point)
                if _fails(claim, point):
                    return True
        return False


def _fails(claim: Callable[[Point], object], point: Point) -> bool:
    try:
        return not (point.is_too_far or claim(point))
    except (Error, KeyError):
        return False
