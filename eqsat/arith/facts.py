"""The facts in scope: the analyses as the rest of eqsat uses them, on expressions.

Inside `for i in range(n)` the facts are `outer.given(0 <= i, i < n)`. They show that `n - i - 1` is
`nonnegative`, they `decide` that `i == n` is false, and they give `i % 8` the `bounds` 0 and 7.
They never rewrite anything beyond the normal form: that is the work of the rules.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from eqsat import polynomial as poly
from eqsat.arith.analysis import Analysis
from eqsat.arith.congruence import Contradiction
from eqsat.arith.fact_index import CROWD
from eqsat.arith.intervals import is_finite
from eqsat.arith.known_bits import KnownBits
from eqsat.arith.normalize import WHOLE_DTYPES, Normalizer
from eqsat.arith.ranges import Ranges, compares_floats
from eqsat.arith.relevance import nearest_first
from eqsat.arith.spelling import spelled_out
from eqsat.arith.terms import Ring, Term
from eqsat.errors import ArgumentError
from eqsat.ir import Bounds, Expr, Size, make, postorder
from eqsat.ir.costs import DEFAULT_COSTS, Costs
from eqsat.ir.properties import Properties
from eqsat.ir.symbols import as_size
from eqsat.ir.walk import links
from eqsat.lazy import cached_property

__all__ = ["ContradictionError", "Facts"]

# Past this many conditions on a place in a program, only the outermost and the nearest are kept.
MAX_CONDITIONS = 48


class ContradictionError(ArgumentError):
    """Assumptions that cannot all hold."""


class Line(NamedTuple):
    """An index as `slope * variable + rest`."""

    slope: Size
    rest: Expr


class Facts:
    """Conditions that are taken to hold, and what follows for integers and conditions.

    Every answer is about the points where the expression has a value. One object serves one thread,
    and keeps what it was asked about alive.
    """

    def __init__(
        self,
        assume: Iterable[Expr] = (),
        *,
        outer: Facts | None = None,
        about: Iterable[Expr] = (),
        costs: Costs = DEFAULT_COSTS,
        fastmath: bool = False,
    ) -> None:
        """Normal forms list their variables in the order in which `about` has them.

        With `fastmath`, here or in an outer scope, matrices have the properties of real ones.
        """
        self.ring: Ring = outer.ring if outer else Ring(costs)
        self.analysis: Analysis = Analysis(self.ring, outer.analysis if outer else None)
        conditions, about = list(assume), list(about)
        self.conditions: tuple[Expr, ...] = (*(outer.conditions if outer else ()), *conditions)
        self.fastmath: bool = fastmath or (outer is not None and outer.fastmath)
        self.matrices = Properties(self.conditions, fastmath=self.fastmath)
        self.normalizer = Normalizer(self.analysis, self.matrices)
        for node in postorder(about if conditions else ()):
            if node.op == "var" and node.dtype in WHOLE_DTYPES:
                self.normalizer.add_variable(node)
        try:
            for condition in _in_order(links("and", *conditions), about):
                self.analysis.assume(self.term(condition))
            if conditions:
                self.analysis.check_consistent()
        except Contradiction:
            raise _contradiction_among(conditions) from None
        if not outer:  # Taking in the assumptions must leave enough steps to use them.
            self.ring.search_steps = self.ring.failed_proofs = 0

    def assuming(self, *conditions: Expr) -> Facts:
        """Return the facts of an inner scope. If it is never entered: `ContradictionError`."""
        return Facts(conditions, outer=self)

    def given(self, *conditions: Expr) -> Facts:
        """Return the facts at a place in a program that is reached under these conditions.

        Most places are never asked about, so the work waits for the first question. Unlike
        `assuming`, this never raises: a place whose conditions cannot hold `is_unreachable`.
        """
        return _Place(self, conditions) if conditions else self

    @property
    def is_unreachable(self) -> bool:
        return False

    def term(self, expr: Expr) -> Term:
        """Return the normal form of an integer or a condition."""
        return self.normalizer.term(expr)

    def normal_form(self, index: Expr) -> Expr:
        """Return an index multiplied out, with like terms collected."""
        return spelled_out(self._any_term(index)) if index.args else index

    def line(self, index: Expr, variable: Expr) -> Line | None:
        """Return an index as a linear function of a variable, or None if it is not one."""
        atom, value = self.term(variable), self._any_term(index).polynomial
        others = {factors: scale for factors, scale in value.items() if atom not in factors}
        slope, rest = (spelled_out(self.ring.sum(p)) for p in (poly.cofactor(value, atom), others))
        return None if variable in postorder([slope, rest]) else Line(as_size(slope), rest)

    def _any_term(self, index: Expr) -> Term:
        try:
            return self.term(index)
        except Contradiction:  # That the facts cannot hold may show only now.
            return Normalizer(Analysis(self.ring)).term(index)

    def bounds(self, expr: Expr) -> Bounds:
        """Return inclusive bounds of an integer of any type; None is unbounded."""
        try:
            low, high = self.analysis.bounds(self.normalizer.exact(expr))
        except Contradiction:
            return None, None
        return low if is_finite(low) else None, high if is_finite(high) else None

    def holds(self, condition: Expr, as_reals: bool = False) -> bool:
        """Whether a condition is seen to be true, in every element if it is a tensor.

        With `as_reals`, floats are taken for real numbers, which are never NaN and never underflow.
        """
        if self._holds_by_integers(condition):
            return True
        if not compares_floats(condition):
            return False
        return (self.reals if as_reals else self.floats).decide(condition) is True

    @cached_property
    def floats(self) -> Ranges:
        return Ranges(self.conditions, False, self.bounds, self._holds_by_integers)

    @cached_property
    def reals(self) -> Ranges:
        return Ranges(self.conditions, True, self.bounds, self._holds_by_integers)

    @cached_property
    def bits(self) -> KnownBits:
        return KnownBits(self.analysis, self.normalizer)

    def _holds_by_integers(self, condition: Expr) -> bool:
        try:
            return self.analysis.holds(self.term(condition))
        except Contradiction:
            return True

    def nonnegative(self, index: Size) -> bool:
        return index >= 0 if isinstance(index, int) else self.holds(index >= 0)

    def decide(self, condition: Expr) -> bool | None:
        """Return a condition's value if it is seen to have only one, and else None."""
        if self.holds(condition):
            return True
        return False if self.holds(make("not", [condition])) else None

    def can_fail(self, expr: Expr) -> bool:
        """Whether an expression of any type may lack a value."""
        return self.normalizer.can_fail(expr)


class _Place(Facts):
    """Facts that are worked out when first needed, from the nearest outer ones that have been."""

    _outer: Facts
    _own: tuple[Expr, ...]

    def __init__(self, outer: Facts, conditions: tuple[Expr, ...]) -> None:
        self._root: Facts = outer._root if isinstance(outer, _Place) else outer
        if len(outer.conditions) >= MAX_CONDITIONS:
            kept, earlier = MAX_CONDITIONS // 3, outer.conditions[len(self._root.conditions) :]
            outer, conditions = self._root, earlier[:kept] + earlier[kept:][-kept:] + conditions
        self._outer, self._own = outer, conditions
        self.ring, self.conditions = outer.ring, outer.conditions + conditions
        self.fastmath, self.matrices = outer.fastmath, outer.matrices

    @cached_property
    def _settled(self) -> tuple[Facts, bool]:
        """The facts to answer with, and whether the conditions cannot hold."""
        outer, conditions = self._outer, self._own
        while isinstance(outer, _Place) and "_settled" not in vars(outer):
            conditions, outer = outer._own + conditions, outer._outer
        try:
            return outer.assuming(*conditions), outer.is_unreachable
        except ContradictionError:  # Any answer is right, so those from outside will do.
            return outer, True

    @cached_property
    def analysis(self) -> Analysis:  # type: ignore[override]
        return self._settled[0].analysis

    @cached_property
    def normalizer(self) -> Normalizer:  # type: ignore[override]
        return self._settled[0].normalizer

    @property
    def is_unreachable(self) -> bool:
        return self._settled[1]


def _contradiction_among(conditions: list[Expr]) -> ContradictionError:
    listed = ", ".join(f"`{str(condition)[:200]}`" for condition in conditions[:8])
    return ContradictionError(
        f"the assumptions contradict each other or the variables' bounds: {listed}"
    )


def _in_order(conditions: list[Expr], about: list[Expr]) -> list[Expr]:
    """`x != 0` says most once the range of x is known, so it comes after the others."""
    if len(conditions) > CROWD:
        conditions = nearest_first(conditions, about)
    return sorted(conditions, key=lambda condition: condition.op == "ne")
