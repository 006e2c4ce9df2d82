"""Settles a claim about scalars by the cheapest means that will do."""

from dataclasses import replace

from eqsat.ir import DType, make, postorder, var
from eqsat.prove import exact, search
from eqsat.prove.claims import EXACT, Claim
from eqsat.prove.smt.solver import Answer, solve
from eqsat.prove.values import Inputs
from eqsat.prove.verdicts import Status, Verdict, refuted

_FIRST_SAMPLES = 600
_MANY_SAMPLES = 30_000
_SMALL_DOMAIN = 1 << 17  # quicker to exhaust than to encode
_LARGE_DOMAIN = 1 << 24  # three 8-bit variables
_BITWISE = frozenset(["var", "bit_and", "bit_or", "bit_xor", "invert"])


def decide(claim: Claim, effort: float = 1) -> Verdict:
    """Prove, refute or test a claim. With no `effort`, z3 is not asked."""
    verdict = first_look(claim)
    return closer_look(claim, effort) if verdict is None else verdict


def closer_look(claim: Claim, effort: float = 1) -> Verdict:
    """Settle what `first_look` has left open."""
    if claim.real:
        return _decide_over_reals(claim, effort)
    verdict = by_solver(claim, effort) if effort else None
    if verdict is None:
        verdict = _by_exhaustion(claim, _LARGE_DOMAIN)
    return _by_sampling(claim, _MANY_SAMPLES) if verdict is None else verdict


def first_look(claim: Claim) -> Verdict | None:
    """Settle what takes only milliseconds. Most false claims end here."""
    if claim.real:
        return None
    sampled = _by_sampling(claim, _FIRST_SAMPLES)
    if not sampled:
        return sampled
    if _is_bitwise(claim):
        # Bits do not affect each other, and the bits of 0 and -1 are all alike.
        narrow = {v: var(v.name, bounds=(-1, 0)) for v in claim.variables}
        left, right = claim.left.substitute(narrow), claim.right.substitute(narrow)
        return _by_exhaustion(Claim(left, right, ()), _SMALL_DOMAIN)
    return _by_exhaustion(claim, _SMALL_DOMAIN)


def satisfying_input(claim: Claim) -> Answer:
    """Find an input that meets the premises, or show that there is none."""
    if claim.variables and (found := search.witnesses(claim, _FIRST_SAMPLES)):
        return Answer(model=found[0], exact=True)
    return solve(claim.premises, claim.variables, claim.real)


def _is_bitwise(claim: Claim) -> bool:
    return not claim.premises and all(
        node.dtype is DType.INDEX
        and (node.value in (0, -1) if node.op == "const" else node.op in _BITWISE)
        and (node.op != "var" or node.bounds == (None, None))
        for node in postorder([claim.left, claim.right])
    )


def _by_sampling(claim: Claim, count: int) -> Verdict:
    outcome = search.sample(claim, count)
    if outcome.failure is not None:
        return search.refutation(claim, outcome.failure)
    return Verdict(Status.TESTED, f"{outcome.cases:,} samples", cases=outcome.cases)


def _by_exhaustion(claim: Claim, limit: int) -> Verdict | None:
    outcome = search.exhaust(claim, limit)
    if outcome.failure is not None:
        return search.refutation(claim, outcome.failure)
    return Verdict(Status.PROVED, "exhaustion") if outcome.complete else None


def by_solver(claim: Claim, effort: float) -> Verdict | None:
    """Prove or refute a claim with z3, if it can within its steps."""
    strict = replace(claim, tolerance=EXACT)  # far easier, and enough for a proof
    conditions = [*claim.premises, make("not", [strict.goal])]
    answer = solve(conditions, claim.variables, claim.real, effort)
    if answer.impossible:
        return Verdict(Status.PROVED, "z3, over the reals" if claim.real else "z3")
    if answer.model is None:
        return None
    if claim.real and (real := _by_fractions(claim, answer.model)) is not None:
        return real
    if claim.real and not answer.exact:
        claim = claim.on_floats()
    return search.refutation(claim, answer.model) if search.fails_at(claim, answer.model) else None


def _by_fractions(claim: Claim, inputs: Inputs) -> Verdict | None:
    """What fractions show, if floats do not: they may round both sides to one value."""
    if claim.flags or search.fails_at(claim, inputs):
        return None
    found = exact.exact_difference(claim.left, claim.right, claim.premises, inputs, claim.tolerance)
    named = {claim.labels.get(v, v.name): value for v, value in inputs.items()}
    return None if found is None else refuted(named, *found, exact.NOTE)


def _decide_over_reals(claim: Claim, effort: float) -> Verdict:
    """Floats only approximate the reals, so here a proof outranks a sample that disagrees."""
    solved = by_solver(claim, effort)
    if solved:
        return solved
    sampled = _by_sampling(claim.on_floats(), _MANY_SAMPLES)
    return sampled if solved is None or not sampled else solved
