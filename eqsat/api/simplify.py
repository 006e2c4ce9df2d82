"""`simplify` and `explain`."""

from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from functools import partial
from typing import Any, TypedDict, Unpack, overload

from eqsat.api.arguments import Assumptions, Declarations, Rules, Term, read_arguments, rules_key
from eqsat.api.report import Findings
from eqsat.api.report_reasons import reason_for_rule
from eqsat.api.report_usage import is_on_tensors, usage_of
from eqsat.api.trust import require_true
from eqsat.egraph import DEFAULT_BUDGET, Budget, Outcome, simplify_terms
from eqsat.egraph.derivation import steps_of
from eqsat.egraph.progress import Round, Trace
from eqsat.egraph.safeguards import unsealed
from eqsat.errors import ArgumentError
from eqsat.ir import Expr, postorder
from eqsat.ir.costs import DEFAULT_COSTS, Costs
from eqsat.locks import COMPILER_LOCK
from eqsat.loops.user_rules import UserRules
from eqsat.rulefile import Rule, builtin_rules


class Options(TypedDict, total=False):
    """The keyword arguments of `simplify`, which `explain` takes too."""

    vars: Declarations
    assume: Assumptions
    rules: Rules
    builtin_rules: bool
    fastmath: bool
    costs: Mapping[str, float] | None
    max_nodes: int
    max_iterations: int


class Report(Findings):
    """The findings of `explain`, which a notebook shows as HTML."""

    def _repr_html_(self) -> str:
        with COMPILER_LOCK:
            from eqsat.api.report_html import render_fragment

        return render_fragment(self)


@overload
def simplify(expr: Term, **options: Unpack[Options]) -> Expr: ...
@overload
def simplify(expr: list[Any] | tuple[Term, ...], **options: Unpack[Options]) -> list[Expr]: ...
def simplify(expr: Any, **options: Unpack[Options]) -> Any:
    """Return the cheapest expression found that equals `expr` wherever that has a value.

    `expr` is an expression or its text. A list of them gives a list that is cheapest as a whole.

    vars: bounds or a type for the names in text, as in `{"i": (0, 63), "x": "float32[n]"}`.
    assume: conditions that are known to hold.
    rules: rule files of your own, loaded or as paths; `builtin_rules=False` uses these alone.
    fastmath: treat floats as real numbers.
    costs: prices that replace the default ones, as in `{"mul": 3, "//": 20}`.
    max_nodes, max_iterations: the budget of each e-graph.
    """
    return _as_given(expr, Request(expr, **options).run(is_detailed=False).results)


def explain(expr: Term | Sequence[Term], **options: Unpack[Options]) -> Report:
    """Simplify as `simplify` does, and report the costs, the steps and the rules that fired."""
    request = Request(expr, **options)
    outcome = request.run(is_detailed=True, watched=request.user_rules())
    reasons = {rule.name: _reason(rule, request, outcome) for rule in request.user_rules()}
    trace, cost = outcome.trace, request.costs.of(outcome.results)
    rounds = [step for step in trace.rounds if step.cost >= cost]
    if not rounds or rounds[-1].terms != tuple(outcome.results):
        rounds.append(Round(tuple(outcome.results), cost, rounds[-1].nodes if rounds else 0))
    has_tensors = any(map(is_on_tensors, postorder(request.terms)))
    return Report(
        input=_as_given(expr, request.terms),
        result=_as_given(expr, outcome.results),
        cost_before=request.costs.of(request.terms),
        cost_after=cost,
        usage_before=usage_of(request.terms, request.costs) if has_tensors else None,
        usage_after=usage_of(outcome.results, request.costs) if has_tensors else None,
        stop_reason=trace.stop_reason,
        rules_fired=_Counts(trace.fired.most_common()),
        rules_idle={name: why for name, why in reasons.items() if name not in trace.fired},
        explosive=tuple(dict.fromkeys([*trace.explosive, *_catch_alls(request, trace)])),
        too_large=tuple(unsealed([*trace.too_large])),
        rounds=tuple(rounds),
        graph=trace.graph,
        _reasons=reasons,
        _reason_for_builtin=partial(_reason_for_builtin, request),
        _derive=lambda: steps_of(tuple(request.terms), outcome.chain(), partial(_as_given, expr)),
    )


class _Counts(dict[str, int]):
    """Like a `Counter`, but it prints as a plain dictionary."""

    def __missing__(self, name: str) -> int:
        return 0


def _catch_alls(request: "Request", trace: Trace) -> list[str]:
    """Return the rules like `x => x + 0`, which grow every class without ever filling the graph."""
    fired = [rule for rule in request.user_rules() if rule.name in trace.fired]
    return [
        rule.name for rule in fired if any(rewrite.left.op == "var" for rewrite in rule.example)
    ]


def _reason(rule: Rule, request: "Request", outcome: Outcome) -> str:
    rounds = [term for step in outcome.trace.rounds for term in step.terms]
    terms = [*request.terms, *outcome.results, *rounds]
    return reason_for_rule(rule, outcome.trace, terms, request.costs, request.fastmath)


def _reason_for_builtin(request: "Request", name: str) -> str:
    """Watching every rule would slow `explain` down, so the search is run again for this one."""
    rules = {rule.name: rule for rule in builtin_rules()}
    if name not in rules:
        names = [*(rule.name for rule in request.user_rules()), *rules]
        close = get_close_matches(str(name), names, n=1)
        hint = f"; did you mean {close[0]}?" if close else ""
        raise ArgumentError(f"there is no rule named {name}{hint}")
    if not request.has_builtin_rules:
        return "the built-in rules are turned off"
    return _reason(rules[name], request, request.run(is_detailed=True, watched=[rules[name]]))


def _as_given(given: object, terms: list[Expr]) -> Any:
    return terms if isinstance(given, list | tuple) else terms[0]


class Request:
    """The arguments of a call, read and checked."""

    def __init__(
        self,
        expr: Any,
        vars: Declarations = None,
        assume: Assumptions = (),
        rules: Rules = (),
        builtin_rules: bool = True,
        fastmath: bool = False,
        costs: Mapping[str, float] | None = None,
        max_nodes: int = DEFAULT_BUDGET.nodes,
        max_iterations: int = DEFAULT_BUDGET.iterations,
        **unknown: Any,
    ) -> None:
        if unknown:
            known = ", ".join(Options.__annotations__)
            raise ArgumentError(f"unknown option {next(iter(unknown))}; the options are {known}")
        sources = expr if isinstance(expr, list | tuple) else [expr]
        self.terms, self.assume, self._rules, self._functions = read_arguments(
            sources, vars, assume, rules
        )
        require_true(self._rules)
        self._builtin_rules, self.fastmath = bool(builtin_rules), bool(fastmath)
        self._budget = Budget(max_nodes, max_iterations)
        self._prices = dict(costs) if isinstance(costs, Mapping) else costs
        self.costs = DEFAULT_COSTS if costs is None else Costs(costs, self._functions)

    @property
    def has_rules(self) -> bool:
        return bool(self._rules)

    @property
    def has_builtin_rules(self) -> bool:
        return self._builtin_rules

    def costs_at(self, sizes: Mapping[Expr, int]) -> Costs:
        return Costs(self._prices, self._functions, sizes) if sizes else self.costs

    def user_rules(self) -> list[Rule]:
        return [rule for rules in self._rules for rule in rules]

    def for_subscripts(self) -> UserRules:
        costs = None if self._prices is None else self.costs
        return UserRules(tuple(self._rules), self._builtin_rules, costs)

    def key(self) -> tuple[Any, ...]:
        """Plain values that between them decide the outcome."""
        options = self._builtin_rules, self.fastmath, self._prices, self._budget
        return self.terms, self.assume, rules_key(self._rules), options

    def run(self, is_detailed: bool, watched: Sequence[Rule] = ()) -> Outcome:
        names = [rule.name for rule in watched]
        return self._simplified(
            assume=self.assume, costs=self.costs, is_detailed=is_detailed, watched=names
        )

    def for_kernel(self, assume: Sequence[Expr], sizes: Mapping[Expr, int]) -> tuple[Expr, ...]:
        """Return the terms to compile, under these conditions and for these estimates of sizes."""
        outcome = self._simplified(assume=assume, costs=self.costs_at(sizes), in_64_bits=True)
        return tuple(outcome.results)

    def _simplified(self, **options: Any) -> Outcome:
        return simplify_terms(
            self.terms,
            fastmath=self.fastmath,
            rules=self._rules,
            builtin_rules=self._builtin_rules,
            budget=self._budget,
            **options,
        )
