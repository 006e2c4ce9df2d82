"""From the terms of one trace to the blueprint of its kernels."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from eqsat.api.arguments import rules_key
from eqsat.api.assumptions import Assumption
from eqsat.api.blueprint import Blueprint
from eqsat.api.simplify import Request
from eqsat.egraph import LIGHT_BUDGET
from eqsat.errors import FailedCheck
from eqsat.frontend.tracing import Check, KernelTerms
from eqsat.ir import Expr, const, make
from eqsat.ir.statements import Function, Layout, Raise
from eqsat.lazy import cached_property
from eqsat.loops.lowering import lower
from eqsat.loops.lowering.demand import computed_in_full
from eqsat.rulefile import RuleSet


class RuleSets(tuple[RuleSet, ...]):
    """Rule sets that compare by what they say, since each unpickled copy is a new object."""

    @cached_property
    def _text(self) -> str:
        return repr(rules_key(self))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, RuleSets) and self._text == other._text

    def __hash__(self) -> int:
        return hash(self._text)


class KernelKey(NamedTuple):
    """All that decides a kernel."""

    params: tuple[Expr, ...]
    results: tuple[Expr, ...]
    updates: tuple[tuple[Expr, Expr], ...]
    checks: tuple[Check, ...]
    layouts: tuple[tuple[Expr, Layout], ...]
    facts: tuple[Expr, ...]
    assumptions: tuple[Assumption, ...]
    rules: RuleSets
    fastmath: bool
    name: str

    @classmethod
    def of(
        cls,
        terms: KernelTerms,
        assumptions: Sequence[Assumption],
        rules: RuleSets,
        fastmath: bool,
        name: str,
    ) -> "KernelKey":
        return cls(
            tuple(terms.params),
            tuple(terms.results),
            tuple(terms.updates.items()),
            tuple(terms.checks),
            tuple((x, layout_of(value)) for x, value in terms.params.items() if x.shape),
            tuple(terms.facts),
            tuple(assumptions),
            rules,
            fastmath,
            name if name.isascii() and name.isidentifier() else "kernel",
        )


# Shared, so that a function that is traced again, or unpickled again, is not compiled again.
@functools.lru_cache(maxsize=32)
def blueprint_for(key: KernelKey) -> Blueprint:
    targets = [target for target, _ in key.updates]
    request = Request(
        [*key.results, *(term for _, term in key.updates), *(check.term for check in key.checks)],
        assume=key.facts,
        rules=key.rules,
        fastmath=key.fastmath,
        max_nodes=LIGHT_BUDGET.nodes,
        max_iterations=LIGHT_BUDGET.iterations,
    )
    checks, assumptions = list(map(tuple, key.checks)), list(map(tuple, key.assumptions))
    identity = request.key(), key.params, targets, checks, assumptions, key.layouts, key.name
    lowering, layouts = functools.partial(_lowered, key), dict(key.layouts)
    return Blueprint(
        identity,
        request,
        key.params,
        key.assumptions,
        lowering,
        layouts,
        key.facts,
        may_contradict=True,
    )


def _lowered(key: KernelKey, terms: Sequence[Expr], *, assume: Sequence[Expr]) -> Function:
    """`terms` are the simplified results, updates and checks, in that order."""
    results, outputs = len(key.results), len(key.results) + len(key.updates)
    computed = computed_in_full(terms[:outputs])
    required, evaluated = _still_to_check(key.checks, terms[outputs:], computed)
    return lower(
        key.params,
        terms[:results],
        updates=dict(zip(dict(key.updates), terms[results:outputs], strict=True)),
        layouts=dict(key.layouts),
        assume=assume,
        required=required,
        evaluated=evaluated,
        name=key.name,
        fastmath=key.fastmath,
    )


def _still_to_check(
    checks: Sequence[Check], simplified: Sequence[Expr], computed: set[Expr]
) -> tuple[dict[Expr, Raise], list[Expr]]:
    """The conditions to test and the calls to make, less those that the results take care of."""
    conditions: dict[int, Expr] = {}
    calls: dict[Expr, None] = {}
    for check, term in zip(checks, simplified, strict=True):
        if check.condition is None:
            calls |= {} if term in computed else {term: None}
            continue
        condition = term if check.condition is check.term else check.condition
        checks_itself = term in computed and term.op == "load" and condition is not term
        if not checks_itself and condition is not const(True):
            earlier = conditions.get(check.number)
            conditions[check.number] = (
                condition if earlier is None else make("and", [earlier, condition])
            )
    required = {each: Raise(FailedCheck, str(number)) for number, each in conditions.items()}
    return required, list(calls)


def layout_of(array: np.ndarray[Any, Any]) -> Layout:
    """Describe how an array lies in memory, in the terms that kernels are specialised on."""
    if array.flags.c_contiguous:
        return Layout.c_order(array.ndim)
    # An axis that is never stepped along, or that repeats one element, counts as outermost.
    steps = [
        abs(step) * (n > 1) or np.inf for n, step in zip(array.shape, array.strides, strict=True)
    ]
    order = sorted(range(array.ndim), key=lambda axis: -steps[axis])
    dense, packed = 0, array.itemsize
    for axis in reversed(order):
        if array.shape[axis] > 1 and array.strides[axis] != packed:
            break
        dense, packed = dense + 1, packed * array.shape[axis]
    return Layout(tuple(order), dense)
