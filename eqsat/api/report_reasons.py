"""Says why a rule is not in a result: it had no match, its guard failed, or it lost on cost."""

import ast

from eqsat.api.report_matching import nearest_miss, quoted
from eqsat.egraph.progress import Match, Trace
from eqsat.errors import LocatedError
from eqsat.ir import Expr, postorder
from eqsat.ir.costs import Costs
from eqsat.rulefile import Rule


def reason_for_rule(
    rule: Rule, trace: Trace, terms: list[Expr], costs: Costs, fastmath: bool
) -> str:
    """The trace must have watched the rule. `terms` are the input and what became of it."""
    matches = [match for match in trace.watched[rule.name].values() if match.place == rule.place]
    if rule.domain.equation and rule.name in trace.fired:
        return "it fired, but the form that it led to lost on cost"
    if not matches:
        return _why_unmatched(rule, postorder(terms), fastmath)
    match = max(matches, key=_progress)
    if match.is_news:
        return _why_lost(match, costs)
    if match.right is not None:
        return f"it matched {quoted(match.left)}, but what it says was known already"
    values = ", ".join(f"{name} = {quoted(term)}" for name, term in match.names.items())
    return f"it matched {quoted(match.left)} with {values or 'no names'}, but {_hitch(rule, match)}"


def _progress(match: Match) -> tuple[bool, bool, bool, int]:
    """Of all its matches, the one at which a rule got furthest says most."""
    obstacle = match.obstacle
    test = obstacle if isinstance(obstacle, int) else -1
    return match.is_news, match.right is not None, isinstance(obstacle, Exception), test


def _hitch(rule: Rule, match: Match) -> str:
    match match.obstacle:
        case int(position):
            test = ast.unparse(rule.syntax.tests[position].tree)
            return f"the part `{test}` of its guard could not be shown to hold"
        case LocatedError(cause=cause):
            return cause.removeprefix(f"rule {rule.name}: ")
    return str(match.obstacle)


def _why_lost(match: Match, costs: Costs) -> str:
    def priced(term: Expr) -> str:
        return f"{quoted(term)} (cost {costs.of([term]):.12g})"

    left, right = match.left, match.right
    assert right is not None
    rivals = [term for term in (left, match.leader()) if term is not right]
    rival = min(rivals, key=lambda term: costs.of([term]), default=left)
    if costs.of([rival]) <= costs.of([right]):
        return f"it fired at {quoted(left)}, but {priced(right)} lost on cost to {priced(rival)}"
    return f"it turned {priced(left)} into {priced(right)}, but the result came another way"


def _why_unmatched(rule: Rule, nodes: list[Expr], fastmath: bool) -> str:
    dtypes = [node.dtype for node in nodes if node.dtype in rule.domain.dtypes]
    if not fastmath and all(map(rule.domain.needs_fastmath, dtypes or rule.domain.dtypes)):
        return "it needs fastmath"
    if not dtypes:
        return f"it stands under [{rule.domain.name}], and no term here has such a type"
    if rule.domain.equation:
        return "it is an equation, and no use of it led to a cheaper term that is as safe"
    return f"its pattern matched nothing: {nearest_miss(rule, nodes)}"
