"""The analyses as the rest of eqsat uses them: on expressions, under a set of assumptions."""

from __future__ import annotations

from collections.abc import Iterable

from eqsat import polynomial as poly
from eqsat.arith.analysis import Analysis
from eqsat.arith.congruence import Contradiction
from eqsat.arith.fact_index import CROWD
from eqsat.arith.intervals import is_finite
from eqsat.arith.normalize import WHOLE_DTYPES, Normalizer
from eqsat.arith.relevance import nearest_first
from eqsat.arith.terms import Ring, Term
from eqsat.errors import ArgumentError
from eqsat.ir import Bounds, Expr, make, postorder

__all__ = ["ContradictionError", "Facts"]


class ContradictionError(ArgumentError):
    """Assumptions that cannot all hold."""


class Facts:
    """Conditions that are taken to hold, and what follows for integers and conditions.

    Every answer is about the points where the expression has a value. One object serves one thread,
    and keeps what it was asked about alive.
    """

    def __init__(
        self, assume: Iterable[Expr] = (), *, outer: Facts | None = None, about: Iterable[Expr] = ()
    ) -> None:
        """Normal forms list their variables in the order in which `about` has them."""
        self.ring: Ring = outer.ring if outer else Ring()
        self.analysis: Analysis = Analysis(self.ring, outer.analysis if outer else None)
        self.normalizer = Normalizer(self.analysis)
        conditions, about = list(assume), list(about)
        for node in postorder(about if conditions else ()):
            if node.op == "var" and node.dtype in WHOLE_DTYPES:
                self.normalizer.add_variable(node)
        try:
            for condition in _in_order(_conjuncts(conditions), about):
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

    def term(self, expr: Expr) -> Term:
        """Return the normal form of an integer or a condition."""
        return self.normalizer.term(expr)

    def bounds(self, expr: Expr) -> Bounds:
        """Return inclusive bounds of an integer of any type; None is unbounded."""
        try:
            low, high = self.analysis.bounds(self.normalizer.exact(expr))
        except Contradiction:
            return None, None
        return low if is_finite(low) else None, high if is_finite(high) else None

    def holds(self, condition: Expr) -> bool:
        """Whether a condition is seen to be true."""
        try:
            return self.analysis.holds(self.term(condition))
        except Contradiction:
            return True

    def decide(self, condition: Expr) -> bool | None:
        """Return a condition's value if it is seen to have only one, and else None."""
        if self.holds(condition):
            return True
        return False if self.holds(make("not", [condition])) else None

    def difference(self, left: Expr, right: Expr) -> int | None:
        """Return `left - right` if the normal forms of two indices differ by a constant."""
        difference = poly.add(self.term(left).polynomial, self.term(right).polynomial, -1)
        return self.ring.sum(difference).value

    def can_fail(self, expr: Expr) -> bool:
        """Whether an expression of any type may lack a value."""
        return self.normalizer.can_fail(expr)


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


def _conjuncts(conditions: list[Expr]) -> list[Expr]:
    nodes = postorder(conditions, stop=lambda node: node.op != "and")
    return [node for node in nodes if node.op != "and"]
