"""`eqsat.check`: a verdict on each rule."""

import multiprocessing
import os
import signal
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from eqsat.egraph.library import PYTHON_RULES
from eqsat.errors import ArgumentError
from eqsat.prove.rules import AnyRule, RuleVerdict, check_rule
from eqsat.rulefile import Rule, RuleSet, builtin_rules, load_rules

RuleSource = str | os.PathLike[str] | RuleSet | Rule


class CheckReport(tuple[RuleVerdict, ...]):
    """The verdicts, in the order of the rules. It is falsy if any rule is refuted."""

    def __bool__(self) -> bool:
        return all(self)

    def __str__(self) -> str:
        return "\n".join(map(str, self))


def check(*sources: RuleSource, effort: float = 1) -> CheckReport:
    """Prove, test or refute the rules in some files or rule sets; with none, the built-in rules.

    `effort` multiplies the number of steps that z3 may take.
    """
    return CheckReport(check_each(collect_rules(sources), effort))


def collect_rules(sources: Sequence[RuleSource]) -> list[AnyRule]:
    if not sources:
        return [*builtin_rules(), *PYTHON_RULES]
    rules: list[AnyRule] = []
    for source in sources:
        if isinstance(source, Rule):
            rules.append(source)
        else:
            rules += source if isinstance(source, RuleSet) else load_rules(source)
    return rules


def check_each(rules: Sequence[AnyRule], effort: float, jobs: int = 1) -> Iterator[RuleVerdict]:
    """Yield the verdicts in order, working in `jobs` processes."""
    if not 0 < effort <= 1000:
        raise ArgumentError(f"effort must be above 0 and at most 1000, not {effort}")
    check_one = partial(check_rule, effort=effort)
    if jobs == 1:
        yield from map(check_one, rules)
        return
    die_quietly_on_interrupt = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    context = multiprocessing.get_context("spawn")
    pool = ProcessPoolExecutor(jobs, context, die_quietly_on_interrupt)
    try:
        elsewhere = pool.map(check_one, [rule for rule in rules if isinstance(rule, Rule)])
        for rule in rules:  # those written in Python do not pickle
            yield next(elsewhere) if isinstance(rule, Rule) else check_one(rule)
    finally:
        pool.shutdown(cancel_futures=True)
