"""What `explain` found, and its form as text."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from eqsat.api.report_steps import chain_lines
from eqsat.api.report_usage import HEADINGS, Usage
from eqsat.egraph.derivation import Step
from eqsat.egraph.progress import Round, Snapshot, StopReason
from eqsat.errors import ArgumentError
from eqsat.ir import Expr
from eqsat.lazy import cached_property


@dataclass(frozen=True)
class Findings:
    """What a simplification did. `input` and `result` are lists if a list was given.

    `rules_fired` counts the new equalities that each rule found, and `rules_idle` says why each of
    the user's other rules found none. `explosive` names the rules that were adding most of the
    nodes if a limit ended the search, and any that fired on a pattern which matches every term.
    `too_large` has the terms that kept their form, since multiplying them out would pass a limit.
    The two usages are None unless the input computes a tensor or reads a whole one.
    """

    input: Any
    result: Any
    cost_before: float
    cost_after: float
    usage_before: Usage | None
    usage_after: Usage | None
    stop_reason: StopReason
    rules_fired: dict[str, int]
    rules_idle: dict[str, str]
    explosive: tuple[str, ...]
    too_large: tuple[Expr, ...]
    rounds: tuple[Round, ...] = field(repr=False)
    graph: Snapshot = field(repr=False)
    _reasons: dict[str, str] = field(repr=False)  # For the user's rules, if they are in no step.
    _reason_for_builtin: Callable[[str], str] = field(repr=False, compare=False)
    _derive: Callable[[], list[Step]] = field(repr=False, compare=False)

    @cached_property
    def steps(self) -> list[Step]:
        """The chain of rewrites from `input` to `result`."""
        return self._derive()

    def why(self, rule: str) -> str:
        """Say what became of a rule with this name, which is one of the user's or a built-in one.

        It had no match, a part of its guard failed, it fired and lost on cost, or it is a step.
        """
        if not isinstance(rule, str):
            raise ArgumentError(f"why takes the name of a rule, not {type(rule).__name__}")
        for number, step in enumerate(self.steps if rule in self.rules_fired else (), start=1):
            if step.rule == rule:
                return f"it fired, and step {number} of the result uses it"
        return self._reasons.get(rule) or self._reason_for_builtin(rule)

    def __getstate__(self) -> dict[str, Any]:
        """The e-graphs cannot be pickled or copied, so the steps are read from them now."""
        return self.__dict__ | {"_derive": partial(list, self.steps)}

    def __str__(self) -> str:
        usage = usage_rows(self)
        lines = [
            f"before   cost {self.cost_before:<5.12g} {self.input}",
            f"after    cost {self.cost_after:<5.12g} {self.result}",
            *("{:8} {:>10} {:>14} {:>13}".format(*x) for x in usage and [("", *HEADINGS), *usage]),
            *(["steps:", *chain_lines(self.steps)] if self.steps else []),
            f"stopped: {self.stop_reason}",
        ]
        if self.explosive:
            lines.append(f"the budget went to: {', '.join(self.explosive)}")
        lines += [f"too large to multiply out: {str(term)[:80]}" for term in self.too_large[:5]]
        lines.append("rules that fired:" if self.rules_fired else "no rule fired")
        lines += [f"{times:6}  {name}" for name, times in self.rules_fired.items()]
        lines += [f"{name} did not fire: {cause}" for name, cause in self.rules_idle.items()]
        lines += [f"{name} is not in the result: {cause}" for name, cause in losers(self).items()]
        return "\n".join(lines)


def losers(report: Findings) -> dict[str, str]:
    """Return the user's rules that fired and are in no step, each with the reason."""
    unused = report.rules_fired.keys() - {step.rule for step in report.steps}
    return {name: reason for name, reason in report._reasons.items() if name in unused}


def usage_rows(report: Findings) -> list[tuple[str, ...]]:
    if report.usage_before is None or report.usage_after is None:
        return []
    return [("before", *report.usage_before.cells()), ("after", *report.usage_after.cells())]
