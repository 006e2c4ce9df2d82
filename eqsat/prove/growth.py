"""Spots rules that would grow the e-graph until the budget stops them."""

from collections.abc import Mapping, Sequence
from typing import Any

from eqsat.errors import Error
from eqsat.ir import Expr, const, evaluate, fold, postorder
from eqsat.rulefile import Rewrite, bound_kind, is_literal_variable

_GENERATIONS = 24
_MAX_TERMS = 1000


def growth_warning(rewrites: Sequence[Rewrite], example: Mapping[Expr, Any]) -> str | None:
    """Say why a rule explodes, if it does. `example` has values that satisfy its guard."""
    for rewrite in rewrites:
        if rewrite.left.op == "var" and not rewrite.conditions and _adds_terms(rewrite):
            return "it matches every term, its own results too, so terms grow without end"
        if _regroups(rewrite):
            return (
                "unrestricted associativity grows the e-graph without end once a term has a cycle"
            )
    literals = {v: const(value, v.dtype) for v, value in example.items() if is_literal_variable(v)}
    if _feeds_itself(rewrites, rewrites[0].left.substitute(literals)):
        return "each result gives it a new match, so it grows the e-graph without end"
    return None


def _adds_terms(rewrite: Rewrite) -> bool:
    return (
        bool(rewrite.right.args) and not is_literal_variable(rewrite.left) and not rewrite.present
    )


def _regroups(rewrite: Rewrite) -> bool:
    """Whether both sides are one operator over the same three or more arbitrary terms."""
    left, right = postorder([rewrite.left]), postorder([rewrite.right])
    leaves = [node for node in left if not node.args]
    return (
        not (rewrite.conditions or rewrite.present or rewrite.left is rewrite.right)
        and {node.op for node in left + right} == {"var", rewrite.left.op}
        and len(rewrite.left.args) == 2
        and len(left) == len(right) == 2 * len(leaves) - 1 >= 5
        and not any(map(is_literal_variable, leaves))
        and not rewrite.left.shape  # how far a matrix chain is regrouped is bounded by its sizes
    )


def _feeds_itself(rewrites: Sequence[Rewrite], start: Expr) -> bool:
    """Apply the rule to each new subterm that it makes, and see whether that ever stops."""
    seen = set(postorder([start]))
    newest, limit = [start], len(seen) + _MAX_TERMS
    for _ in range(_GENERATIONS):
        results = [_rewritten(rewrite, term) for term in newest for rewrite in rewrites]
        made = postorder([result for result in results if result is not None], seen.__contains__)
        newest = [term for term in made if term not in seen]
        seen.update(newest)
        if not newest or len(seen) > limit:
            break
    return bool(newest)


def _rewritten(rewrite: Rewrite, term: Expr) -> Expr | None:
    bindings: dict[Expr, Expr] = {}
    if rewrite.present or not _match(rewrite.left, term, bindings):
        return None
    literals = {v.name: bound.value for v, bound in bindings.items() if bound.op == "const"}
    try:
        # A guard on anything but literals cannot be evaluated, and is trusted to stop the rule.
        if all(_holds(condition, literals) for condition in rewrite.conditions):
            return rewrite.right.substitute(bindings).rewrite(fold)
    except Error:
        pass
    return None


def _holds(condition: Expr, literals: Mapping[str, Any]) -> bool:
    return not any(map(bound_kind, postorder([condition]))) and bool(evaluate(condition, literals))


def _match(pattern: Expr, term: Expr, bindings: dict[Expr, Expr]) -> bool:
    pairs = [(pattern, term)]
    while pairs:
        wanted, found = pairs.pop()
        if wanted.op == "var":
            suits = wanted.dtype is found.dtype and (
                found.op == "const" or not is_literal_variable(wanted)
            )
            if not suits or bindings.setdefault(wanted, found) is not found:
                return False
        elif wanted is not found and (
            not wanted.args or (wanted.op, wanted.attrs) != (found.op, found.attrs)
        ):
            return False
        else:
            pairs += zip(wanted.args, found.args, strict=False)
    return True
