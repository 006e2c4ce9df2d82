"""The check that a user's rule gets before it is used: a search for a counterexample, and no proof.

It tries the same inputs on every run, and gives z3 a few steps only where samples are blind. What
it reports has been replayed by the interpreter, so a true rule always passes.
"""

from dataclasses import replace

from eqsat.ir import DType, postorder
from eqsat.locks import COMPILER_LOCK
from eqsat.prove import search, tensors
from eqsat.prove.claims import Claim, rule_claim
from eqsat.prove.subjects import makes_tensors, typed_rewrites, uninterpreted
from eqsat.prove.values import Inputs
from eqsat.prove.verdicts import Verdict
from eqsat.rulefile import Rewrite, Rule

_SAMPLES, _MANY_SAMPLES = 1500, 20_000
_EFFORT = 0.02
_SMALL_DOMAIN = 1 << 16


def quick_refutation(rule: Rule) -> Verdict | None:
    """Return a counterexample, or None if none is found or the rule cannot be evaluated."""
    typed = {} if rule.domain.tensor else typed_rewrites(rule)
    rewrites = [each for group in typed.values() for each in group]
    if uninterpreted(rewrites or rule.example):
        return None
    if rule.domain.tensor:
        verdict = tensors.check_tensor_rule(rule, tensors.QUICK)
    elif makes_tensors(rewrites[0]):
        verdict = tensors.check_rewrites(rewrites, tensors.QUICK)
    else:
        return _scalar_refutation(rewrites, names_dtype=len(typed) > 1)
    return None if verdict else verdict


def _scalar_refutation(rewrites: list[Rewrite], names_dtype: bool) -> Verdict | None:
    looked_closely: set[str] = set()  # That is slow, so one dtype stands for the rest.
    for rewrite in rewrites:
        claim = rule_claim(rewrite)
        verdict, found = None, _search(claim)
        if found.failure is not None:
            verdict = _confirmed(claim, found.failure)
        elif not found.complete and rewrite.choice not in looked_closely:
            looked_closely.add(rewrite.choice)
            verdict = _closer_look(claim, is_rare=found.cases < _SAMPLES // 5)
        if verdict is not None:
            note = f"for {rewrite.dtype} " if names_dtype else ""
            return replace(verdict, method=f"{note}{rewrite.choice}".strip())
    return None


def _search(claim: Claim) -> search.SearchResult:
    """The result is `complete` only if every input was tried."""
    sampled = replace(search.sample(_on_floats(claim), _SAMPLES), complete=False)
    if sampled.failure is not None or claim.real:
        return sampled
    exhausted = search.exhaust(claim, _SMALL_DOMAIN)
    return exhausted if exhausted.complete or exhausted.failure is not None else sampled


def _closer_look(claim: Claim, is_rare: bool) -> Verdict | None:
    """`is_rare` says that the guard lets few samples through."""
    if is_rare and (failure := search.sample(_on_floats(claim), _MANY_SAMPLES).failure):
        return _confirmed(claim, failure)
    solved = _by_solver(claim, _EFFORT) if is_rare or _may_elude_samples(claim) else None
    return None if solved else solved


def _confirmed(claim: Claim, failure: Inputs) -> Verdict | None:
    """Floats only approximate the reals, so there a proof outranks a sample that disagrees."""
    is_proved = claim.real and _by_solver(claim, 1)
    return None if is_proved else search.refutation(_on_floats(claim), failure)


def _on_floats(claim: Claim) -> Claim:
    return claim.on_floats() if claim.real else claim


def _may_elude_samples(claim: Claim) -> bool:
    """`x * 7 == 700007` holds at one point, and in `x + 1e20 + 1` floats lose the 1."""
    nodes = postorder([claim.left, claim.right])
    sizes = [abs(node.value) for node in nodes if node.op == "const" and node.value]
    is_unbounded = claim.real or any(v.dtype is DType.INDEX for v in claim.variables)
    if is_unbounded and any(not 1e-4 < size < 1e4 for size in sizes):
        return True
    return any(node.op in ("eq", "ne") for node in nodes) and bool(sizes)


def _by_solver(claim: Claim, effort: float) -> Verdict | None:
    with COMPILER_LOCK:
        from eqsat.prove.decide import by_solver

    return by_solver(claim, effort)
