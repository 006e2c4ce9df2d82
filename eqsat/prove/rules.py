"""Checks one rule for every dtype that its heading claims, and sums that up in one status."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from eqsat.errors import Place
from eqsat.ir import DType
from eqsat.prove import tensors
from eqsat.prove.claims import rule_claim
from eqsat.prove.decide import decide, satisfying_input
from eqsat.prove.growth import growth_warning
from eqsat.prove.subjects import makes_tensors, typed_rewrites, uninterpreted
from eqsat.prove.tensor_proofs.rules import prove_tensor_rule
from eqsat.prove.verdicts import Status, Verdict
from eqsat.rulefile import Rewrite, Rule

FEWEST_CASES = 20


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class RuleVerdict(Verdict):
    """The verdict on a rule. `dtypes` has the status for each dtype that was looked at."""

    name: str
    domain: str
    place: Place | None = None
    dtypes: Mapping[DType, Status] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()

    def __str__(self) -> str:
        return "; warning: ".join([f"{self.name} {super().__str__()}", *self.warnings])


def check_rule(rule: Rule, effort: float = 1) -> RuleVerdict:
    """Prove, test or refute a rule. `effort` scales how long z3 may try."""
    typed = {} if rule.domain.tensor else typed_rewrites(rule)
    narrowest = next(iter(typed.values()), ()) or rule.example
    by_dtype: dict[DType, Verdict] = {}
    if opaque := uninterpreted(narrowest):
        verdict = Verdict(Status.ASSUMED, f"{opaque} is uninterpreted")
    elif rule.domain.tensor:
        verdict = tensors.check_tensor_rule(rule)
        if _status(verdict) is Status.TESTED:
            verdict = prove_tensor_rule(rule, effort) or verdict
    elif makes_tensors(narrowest[0]):
        verdict = tensors.check_rewrites([each for group in typed.values() for each in group])
    else:
        by_dtype = _decide_each(typed, effort)
        verdict = _summary(by_dtype, name_dtypes=len(typed) > 1)
    warning = (
        _scalar_warning(rule, list(typed.values())) if by_dtype else growth_warning(narrowest, {})
    )
    named = RuleVerdict(
        **vars(verdict),
        name=rule.name,
        domain=rule.domain.name,
        place=rule.place,
        dtypes={dtype: _status(each) for dtype, each in by_dtype.items()},
        warnings=(warning,) if warning else (),
    )
    return _unless_untried(named)


def _decide_each(typed: Mapping[DType, Sequence[Rewrite]], effort: float) -> dict[DType, Verdict]:
    verdicts: dict[DType, Verdict] = {}
    for dtype, rewrites in typed.items():
        # What z3 could not do for a narrower type of the same kind, it will not do for this one.
        hopeless = any(
            verdict.status is Status.TESTED and _is_narrower(other, dtype)
            for other, verdict in verdicts.items()
        )
        each = [decide(rule_claim(rewrite), 0 if hopeless else effort) for rewrite in rewrites]
        verdicts[dtype] = max(each, key=lambda verdict: list(Status).index(verdict.status))
        if not verdicts[dtype]:
            note = next(x.choice for x, verdict in zip(rewrites, each, strict=True) if not verdict)
            verdicts[dtype] = replace(verdicts[dtype], method=note)
            break
    return verdicts


def _is_narrower(one: DType, other: DType) -> bool:
    same_kind = (one.is_float, one.is_signed) == (other.is_float, other.is_signed)
    return same_kind and one.bits < other.bits and other is not DType.INDEX


def _summary(verdicts: Mapping[DType, Verdict], name_dtypes: bool) -> Verdict:
    last_dtype, last = list(verdicts.items())[-1]
    if not name_dtypes:
        return last
    if not last:
        return replace(last, method=f"for {last_dtype} {last.method}".strip())
    proved = {d: v for d, v in verdicts.items() if v.status is Status.PROVED}
    if len(proved) == len(verdicts):
        return Verdict(Status.PROVED, " and ".join(sorted({v.method for v in proved.values()})))
    tested = {d: v for d, v in verdicts.items() if d not in proved}
    fewest = min(tested.values(), key=lambda verdict: verdict.cases)
    parts = [f"all values of {', '.join(proved)}"] if proved else []
    parts.append(f"{fewest.method} or more of {', '.join(tested)}")
    return Verdict(Status.TESTED, "; ".join(parts), cases=fewest.cases)


def _scalar_warning(rule: Rule, typed: Sequence[Sequence[Rewrite]]) -> str | None:
    """What is wrong with a rule even if it is true."""
    for rewrites in reversed(typed):
        answer = satisfying_input(rule_claim(rewrites[0]))
        if not answer.impossible:
            return growth_warning(rewrites, answer.model or {})
    return "its guard can never hold" if rule.syntax.guard else "its left side never has a value"


def _status(verdict: Verdict) -> Status:
    """A test of next to no cases has shown nothing."""
    is_untried = verdict.status is Status.TESTED and verdict.cases < FEWEST_CASES
    return Status.ASSUMED if is_untried else verdict.status


def _unless_untried(verdict: RuleVerdict) -> RuleVerdict:
    if _status(verdict) is verdict.status:
        return verdict
    untried = [dtype for dtype, status in verdict.dtypes.items() if status is Status.ASSUMED]
    which = f" for {', '.join(untried)}" if len(verdict.dtypes) > 1 else ""
    found = "too few cases were" if verdict.cases else "no case was"
    warnings = verdict.warnings or (f"{found} found to which it applies",)
    return replace(verdict, status=Status.ASSUMED, method=f"untested{which}", warnings=warnings)
