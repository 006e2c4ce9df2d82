"""Reads the arguments that the public functions share: terms, `vars`, `assume` and `rules`."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from eqsat.errors import RuleError
from eqsat.ir import Expr, FunctionDef, as_condition, as_expr, declare, tensors, variables
from eqsat.ir.text.reader import lookup_in, read_text
from eqsat.rulefile import RuleSet, load_rules

Term = Expr | str | int | float
Declarations = Mapping[Any, Any] | None
Assumptions = Expr | str | Iterable[Expr | str]
Rules = RuleSet | str | os.PathLike[str] | Iterable[RuleSet | str | os.PathLike[str]]


class Arguments(NamedTuple):
    terms: list[Expr]
    assume: list[Expr]
    rules: list[RuleSet]
    functions: dict[str, FunctionDef]


def read_arguments(
    terms: Iterable[Any], vars: Declarations = None, assume: Assumptions = (), rules: Rules = ()
) -> Arguments:
    """Read expressions, numbers and text in one scope, where a name means one variable."""
    sources, facts, rule_sets = list(terms), listed(assume), read_rules(rules)
    functions = declared_functions(rule_sets)
    built = [item for item in (*sources, *facts) if isinstance(item, Expr)]
    lookup = lookup_in(variables([*built, *declare(vars).values()]))

    def read(source: Any, name: str) -> Any:
        return read_text(source, lookup, functions, name) if isinstance(source, str) else source

    exprs = [as_expr(read(source, "<expression>")) for source in sources]
    conditions = [as_assumption(read(fact, "<assumption>")) for fact in facts]
    return Arguments(exprs, conditions, rule_sets, functions)


def listed(value: Any) -> list[Any]:
    """Take one item, or several."""
    if value is None:
        return []
    is_several = isinstance(value, Iterable) and not isinstance(value, str | bytes | RuleSet)
    return list(value) if is_several else [value]


def read_rules(rules: Rules) -> list[RuleSet]:
    return [item if isinstance(item, RuleSet) else load_rules(item) for item in listed(rules)]


def rules_key(rule_sets: Sequence[RuleSet]) -> tuple[Any, ...]:
    """Return plain values that say all that some rules do, for the key of a cached kernel."""
    texts = [(rule.name, rule.content, rules.is_trusted) for rules in rule_sets for rule in rules]
    return texts, declared_functions(rule_sets)


def declared_functions(rule_sets: Iterable[RuleSet]) -> dict[str, FunctionDef]:
    functions: dict[str, FunctionDef] = {}
    for rule_set in rule_sets:
        for name, function in rule_set.functions.items():
            if functions.setdefault(name, function) != function:
                raise RuleError(f"two rule files declare the function {name} differently")
    return functions


def as_assumption(fact: Any) -> Expr:
    """A condition on tensors is about every element, so `w > 0.0` is read as `all(w > 0.0)`."""
    condition = as_condition(fact, "an assumption")
    return tensors.reduce("and", condition) if condition.shape else condition
