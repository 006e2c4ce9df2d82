"""`eqsat.check`: a verdict on each rule."""

import multiprocessing
import numbers
import os
import signal
from collections.abc import Generator, Iterable, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from functools import partial
from pathlib import Path

from eqsat.api.arguments import listed, read_rules
from eqsat.errors import ArgumentError, Error, RuleError
from eqsat.prove.rules import RuleVerdict, check_rule
from eqsat.rulefile import Rule, RuleSet, builtin_rules

RuleSource = str | os.PathLike[str] | RuleSet | Rule


class CheckReport(tuple[RuleVerdict, ...]):
    """The verdicts, in the order of the rules. It is falsy if any rule is refuted."""

    def __bool__(self) -> bool:
        return all(self)

    def __str__(self) -> str:
        return "\n".join(map(str, self))

    def __repr__(self) -> str:
        return "\n".join(map(repr, self)) or "<no rules>"


def check(*sources: RuleSource | Iterable[RuleSource], effort: float = 1) -> CheckReport:
    """Prove, test or refute each rule, or with no arguments each built-in one.

    A source is a file, a folder of `.rules` files, a rule set, a rule, or a list of these.
    `effort` multiplies the number of steps that z3 may take.
    """
    return CheckReport(check_each(collect_rules(sources), effort))


def collect_rules(sources: Sequence[RuleSource | Iterable[RuleSource]]) -> list[Rule]:
    if not sources:
        return list(builtin_rules())
    return [rule for several in sources for each in listed(several) for rule in _rules_in(each)]


def _rules_in(source: RuleSource) -> list[Rule]:
    if isinstance(source, Rule):
        return [source]
    if not isinstance(source, str | os.PathLike) or not os.path.isdir(source):
        return list(*read_rules([source]))
    files = sorted(Path(source).glob("*.rules"))
    if not files:
        raise RuleError(f"the folder {source} has no .rules file")
    return [rule for rule_set in read_rules(files) for rule in rule_set]


def check_each(
    rules: Sequence[Rule], effort: float, jobs: int = 1
) -> Generator[RuleVerdict, None, None]:
    """Yield the verdicts in order, working in `jobs` processes."""
    if not isinstance(effort, numbers.Real) or not 0 < float(effort) <= 1000:
        raise ArgumentError(f"effort must be above 0 and at most 1000, not {effort!r}")
    check_one = partial(check_rule, effort=effort)
    if jobs == 1:
        yield from map(check_one, rules)
        return
    others = multiprocessing.active_children()
    ignore_interrupts = partial(signal.signal, signal.SIGINT, signal.SIG_IGN)
    with ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn"), ignore_interrupts) as pool:
        try:
            for pending in [pool.submit(check_one, rule) for rule in rules]:
                yield pending.result()
        except BrokenExecutor:
            raise Error("a process died while checking, perhaps for want of memory") from None
        finally:  # or Ctrl-C would wait for every rule
            for worker in multiprocessing.active_children():
                if worker not in others:
                    worker.terminate()
