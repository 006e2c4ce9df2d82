"""Finds the steps of a result that could leave 64 bits although no step of its input does.

Indices are unbounded, so `a * b % p * c % p` equals `a * b * c % p`. In C or in a kernel it is the
inner remainder that keeps the product from overflowing.
"""

from collections.abc import Callable, Mapping, Sequence

from eqsat import polynomial as poly
from eqsat.arith.analysis import Analysis
from eqsat.arith.congruence import Contradiction
from eqsat.arith.facts import Facts
from eqsat.arith.intervals import EVERYTHING, ON_INTERVALS, UNDECIDED, Interval
from eqsat.arith.terms import Polynomial, Term
from eqsat.ir import DType, Expr, postorder
from eqsat.ir.walk import always_evaluated
from eqsat.lazy import cached_property

INT64: Interval = DType.INT64.limits
MAX_STEPS_ASSUMED = 40


def overflowing(
    old: Sequence[Expr],
    new: Sequence[Expr],
    forms: Callable[[], Mapping[Expr, Expr]],
    facts: Facts,
    in_64_bits: bool,
) -> set[Expr]:
    """Return the nodes of `new` that have such a step in them. `forms` maps old nodes to new.

    With `in_64_bits`, every index variable is a 64-bit value. Without, those that are unbounded
    are Python's integers, and so is whatever is computed from them.
    """
    inputs = _Inputs(old, new, forms, facts)
    ranges: dict[Expr, Interval] = {}
    found: set[Expr] = set()
    for node in postorder(new):
        if node.dtype is not DType.INDEX:
            bounds = UNDECIDED
        elif node.op == "const":
            bounds = node.value, node.value
            if in_64_bits and not fits(bounds) and not inputs.vouch_for(node):
                found.add(node)
        elif node.op not in ON_INTERVALS:
            bounds = _leaf_bounds(node, facts, in_64_bits)
        elif EVERYTHING in (operands := [ranges[arg] for arg in node.args]):
            bounds = EVERYTHING
        else:
            bounds = ON_INTERVALS[node.op](*operands)
            if not (fits(bounds) and all(map(fits, operands))):
                if not inputs.vouch_for(node):
                    found.add(node)
                bounds = _clamped(bounds)
        ranges[node] = bounds
        if found and not found.isdisjoint(node.args):
            found.add(node)
    return found


def adds_overflow(old: Sequence[Expr], new: Sequence[Expr], facts: Facts) -> bool:
    """Whether compiled code could overflow in computing `new` where it does not in `old`."""
    try:
        return bool(overflowing(old, new, dict, facts, in_64_bits=True))
    except Contradiction:  # neither is ever computed
        return False


def _leaf_bounds(leaf: Expr, facts: Facts, in_64_bits: bool) -> Interval:
    bounds = facts.analysis.bounds(facts.term(leaf))
    return _clamped(bounds) if in_64_bits else bounds if fits(bounds) else EVERYTHING


def fits(bounds: Interval) -> bool:
    return bool(INT64[0] <= bounds[0] and bounds[1] <= INT64[1])


def _clamped(bounds: Interval) -> Interval:
    return min(max(bounds[0], INT64[0]), INT64[1]), max(min(bounds[1], INT64[1]), INT64[0])


def _is_huge(node: Expr) -> bool:
    return node.op == "const" and node.dtype is DType.INDEX and not fits((node.value,) * 2)


class _Inputs:
    """What follows if the input does not overflow. Intervals settle most, so this is all lazy."""

    def __init__(
        self,
        old: Sequence[Expr],
        new: Sequence[Expr],
        forms: Callable[[], Mapping[Expr, Expr]],
        facts: Facts,
    ) -> None:
        self._old, self._new, self._find_forms, self._facts = old, new, forms, facts

    def vouch_for(self, step: Expr) -> bool:
        """Whether a step of the result fits wherever those of the input do."""
        if self._has_huge_literal:
            return True
        # What the input computes only in a branch says nothing of what is always computed.
        is_eager = step in self._eager_new
        if step in (self._eager if is_eager else self._all):
            return True
        if any(map(_is_huge, step.args)):
            return False
        term = self._facts.term(step)
        if term in (self._eager_terms if is_eager else self._all_terms):
            return True
        try:
            return all(self._analysis.is_at_least(side, 0) for side in _margins(term))
        except Contradiction:
            return True

    def _steps(self, nodes: list[Expr]) -> dict[Expr, None]:
        """Return the indices among some old nodes, in their old forms and their new."""
        indices = [node for node in nodes if node.dtype is DType.INDEX]
        return dict.fromkeys([*indices, *[self._forms.get(node, node) for node in indices]])

    @cached_property
    def _forms(self) -> Mapping[Expr, Expr]:
        return self._find_forms()

    @cached_property
    def _has_huge_literal(self) -> bool:
        return any(map(_is_huge, postorder(self._old)))

    @cached_property
    def _all(self) -> dict[Expr, None]:
        return self._steps(postorder(self._old))

    @cached_property
    def _eager(self) -> dict[Expr, None]:
        return self._steps(always_evaluated(self._old))

    @cached_property
    def _eager_new(self) -> set[Expr]:
        return set(always_evaluated(self._new))

    @cached_property
    def _all_terms(self) -> dict[Term, None]:
        return dict.fromkeys(map(self._facts.term, self._all))

    @cached_property
    def _eager_terms(self) -> dict[Term, None]:
        return dict.fromkeys(map(self._facts.term, self._eager))

    @cached_property
    def _analysis(self) -> Analysis:
        ring = self._facts.ring
        analysis = Analysis(ring, self._facts.analysis)
        for term in self._eager_terms if len(self._eager_terms) <= MAX_STEPS_ASSUMED else ():
            for margin in _margins(term):
                if self._facts.analysis.interval(margin)[0] < 0:
                    analysis.assume(ring.compare("le", poly.scaled(margin, -1)))
        return analysis


def _margins(term: Term) -> list[Polynomial]:
    """Return the polynomials that are not negative exactly if the term fits."""
    value = term.polynomial
    return [poly.shifted(value, -INT64[0]), poly.shifted(poly.scaled(value, -1), INT64[1])]
