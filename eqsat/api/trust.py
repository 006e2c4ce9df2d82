"""Refuses a user's rule that a quick check refutes, unless its file was loaded with `trust`."""

from collections.abc import Sequence
from functools import cache, partial
from weakref import WeakSet

from eqsat.cache import cached
from eqsat.errors import RuleError
from eqsat.locks import COMPILER_LOCK
from eqsat.rulefile import Rule, RuleSet, builtin_rules

_MAX_REMEMBERED = 20_000
_ADVICE = (
    "Correct it, or if it is a deliberate approximation, "
    "use `eqsat.load_rules(path, trust=True)` or `--trust-rules`"
)

_passed: WeakSet[RuleSet] = WeakSet()
_counterexamples: dict[tuple[object, ...], str | None] = {}  # by the meaning of a rule


def require_true(rule_sets: Sequence[RuleSet]) -> None:
    """Raise RuleError for the first false rule, with its place and its counterexample."""
    for rules in rule_sets:
        if rules.is_trusted or rules in _passed:
            continue
        for rule in rules:
            if found := _counterexample(rule):
                raise RuleError(f"rule {rule.name} is false: {found}. {_ADVICE}", rule.place)
        _passed.add(rules)


def _counterexample(rule: Rule) -> str | None:
    key = ("quick check", *rule.content)
    if (found := _counterexamples.get(key, "")) == "":
        if len(_counterexamples) >= _MAX_REMEMBERED:
            _counterexamples.clear()
        found = _counterexamples[key] = cached(key, partial(_check, rule))
    return found


@cache
def _checked_before_release() -> frozenset[tuple[object, ...]]:
    return frozenset(rule.content for rule in builtin_rules())


def _check(rule: Rule) -> str | None:
    if rule.content in _checked_before_release():
        return None
    with COMPILER_LOCK:
        from eqsat.prove.quick import quick_refutation

    verdict = quick_refutation(rule)
    return None if verdict is None else verdict.detail
