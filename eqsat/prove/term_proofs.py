"""Proves that two terms agree, by exact means alone.

The e-graph is such a means only in its default mode, and only by rules that have proofs. Under
`fastmath` it folds constants in floats, where `1e20 + 1 - 1e20` is 0, so claims about real numbers
go to z3 and to the exact normal form of tensors.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from eqsat.egraph import simplify_terms
from eqsat.errors import Error
from eqsat.ir import DType, Expr, const, postorder, substitute, var, variables
from eqsat.lazy import cached_property
from eqsat.prove import values
from eqsat.prove.claims import Claim, Tolerance, equivalence_claim
from eqsat.prove.decide import closer_look, first_look, satisfying_input
from eqsat.prove.rules import check_rule
from eqsat.prove.tensor_proofs import prove_tensors
from eqsat.prove.verdicts import Status, Verdict
from eqsat.rulefile import builtin_rules


@dataclass(frozen=True)
class TermClaim:
    """Two terms agree wherever both are defined. `effort` scales how long z3 may try."""

    left: Expr
    right: Expr
    assumptions: Sequence[Expr]
    tolerance: Tolerance
    fastmath: bool
    effort: float = 1

    @property
    def is_well_typed(self) -> bool:
        return (self.left.dtype, self.left.shape) == (self.right.dtype, self.right.shape)

    def by_elements(self) -> Verdict | None:
        """Settle elementwise terms on scalars, which a counterexample then consists of."""
        claim = self._about_elements
        if claim is None:
            return None
        # A quick look comes first, so that a fault in the simplifier cannot vouch for itself.
        verdict = first_look(claim)
        if verdict is None and not self._floats:
            verdict = self._by_egraph()
        if verdict is None:
            verdict = closer_look(claim, self.effort)
        if verdict and claim.premises and satisfying_input(claim).impossible:
            return Verdict(Status.PROVED, "vacuously, since no input gives both sides a value")
        return verdict

    def as_wholes(self) -> Verdict | None:
        """A proof, for terms that `by_elements` has left open."""
        if self.left is self.right:
            return Verdict(Status.PROVED, "they are the same term")
        if self.left.dtype is not self.right.dtype:
            return None
        if not all(map(values.is_scalar, (self.left, self.right))):
            proof = prove_tensors(self.left, self.right, self.assumptions, self.fastmath)
            if proof is not None:
                return proof
        return self._by_egraph() if self._floats or self._about_elements is None else None

    @cached_property
    def _floats(self) -> set[DType]:
        return {node.dtype for node in postorder([self.left, self.right]) if node.dtype.is_float}

    @cached_property
    def _about_elements(self) -> Claim | None:
        """Elementwise terms agree if they agree on scalars that meet what is assumed of each."""
        terms = [self.left, self.right]
        if not self.is_well_typed or not all(map(values.is_elementwise, terms)):
            return None
        facts = [_of_each(fact, self.left) for fact in self.assumptions]
        if not all(map(values.is_elementwise, facts)):
            return None
        used = variables([*terms, *facts]).values()
        scalars = {v: var(v.name, v.dtype, bounds=v.bounds) for v in used if v.shape}
        left, right, *facts = substitute([*terms, *facts], scalars)
        return equivalence_claim(left, right, facts, self.fastmath, self.tolerance)

    def _by_egraph(self) -> Verdict | None:
        if not self.is_well_typed or (self.fastmath and self._floats):
            return None
        terms = [self.left, self.right]
        if self.left.dtype is DType.INDEX and not self.left.shape:
            terms += [self.left - self.right, const(0)]
        try:
            outcome = simplify_terms(terms, assume=self.assumptions)
        except Error:
            return None
        results = outcome.results
        if not any(one is other for one, other in zip(results[::2], results[1::2], strict=True)):
            return None
        is_sound = all(_is_proved(name, frozenset(self._floats)) for name in outcome.trace.fired)
        return Verdict(Status.PROVED, "e-graph") if is_sound else None


def _of_each(fact: Expr, term: Expr) -> Expr:
    """`all(x > 0)` as `x > 0`, if it speaks of every element that goes into `term`."""
    if fact.op == "reduce" and fact.attrs[0] == "and" and not fact.shape:
        test = fact.args[0]
        if test.shape == term.shape[term.ndim - test.ndim :] and test.ndim <= term.ndim:
            return test
    return fact


@cache
def _is_proved(name: str, floats: frozenset[DType]) -> bool:
    """Some built-in rules about wide floats or about tensors are only tested."""
    for rule in builtin_rules():
        if rule.name == name and (rule.domain.tensor or floats & set(rule.domain.dtypes)):
            verdict = check_rule(rule)
            statuses = [verdict.dtypes[d] for d in floats if d in verdict.dtypes] or [
                verdict.status
            ]
            if any(status is not Status.PROVED for status in statuses):
                return False
    return True
