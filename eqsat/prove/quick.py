"""The check that a user's rule gets before it is used: a search for a counterexample, and no proof.

It tries the same inputs on every run. What it reports has been replayed by the interpreter, so a
true rule always passes.
"""

from collections.abc import Iterator
from dataclasses import replace

from eqsat.locks import COMPILER_LOCK
from eqsat.prove import search, tensors
from eqsat.prove.claims import Claim, rule_claim
from eqsat.prove.subjects import makes_tensors, typed_rewrites, uninterpreted
from eqsat.prove.values import Inputs
from eqsat.prove.verdicts import Verdict
from eqsat.rulefile import Rule

_SAMPLES, _MANY_SAMPLES = 1500, 20_000
_SMALL_DOMAIN = 1 << 16


def quick_refutation(rule: Rule) -> Verdict | None:
    """Return a counterexample, or None if none is found or the rule cannot be evaluated."""
    typed = {} if rule.domain.tensor else typed_rewrites(rule)
    rewrites = [each for group in typed.values() for each in group]
    if uninterpreted(rewrites or rule.example):
        return None
    if rule.domain.tensor:
        verdict = tensors.check_tensor_rule(rule, tensors.QUICK)
        return None if verdict else verdict
    if makes_tensors(rewrites[0]):
        verdict = tensors.check_rewrites(rewrites, tensors.QUICK)
        return None if verdict else verdict
    for dtype, group in typed.items():
        for rewrite in group:
            if (found := _refutation(rule_claim(rewrite))) is not None:
                note = f"for {dtype} " if len(typed) > 1 else ""
                return replace(found, method=f"{note}{rewrite.choice}".strip())
    return None


def _refutation(claim: Claim) -> Verdict | None:
    tried = claim.on_floats() if claim.real else claim
    failure = next(filter(lambda inputs: inputs is not None, _failures(tried)), None)
    if failure is None or (claim.real and _holds_over_the_reals(claim)):
        return None
    return search.refutation(tried, failure)


def _failures(claim: Claim) -> Iterator[Inputs | None]:
    sampled = search.sample(claim, _SAMPLES)
    yield sampled.failure
    exhausted = search.SearchResult() if claim.real else search.exhaust(claim, _SMALL_DOMAIN)
    yield exhausted.failure
    if sampled.cases < _SAMPLES // 5 and not exhausted.complete:  # The guard lets few through.
        yield search.sample(claim, _MANY_SAMPLES).failure


def _holds_over_the_reals(claim: Claim) -> bool:
    """Floats only approximate the reals, so z3 has the last word on a sample that disagrees."""
    with COMPILER_LOCK:
        from eqsat.prove.decide import closer_look

    return closer_look(claim).status == "proved"
