"""Tests tensor rules on random shapes and data."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, Protocol

import numpy as np

from eqsat.errors import Error
from eqsat.ir import DType, Expr, Shape, evaluate, variables
from eqsat.ir.interpreter.expressions import as_value
from eqsat.prove import values
from eqsat.prove.claims import inline_calls
from eqsat.prove.comparison import Comparison
from eqsat.prove.shrinking import clear_arrays
from eqsat.prove.values import Inputs
from eqsat.prove.verdicts import Status, Undefined, Verdict, refuted
from eqsat.rulefile import Rule, bound_kind

_SHAPE_TRIALS = 400
_SMALL_TRIALS = 20
_ENOUGH_INSTANCES = 80
_EXAMPLE_ROUNDS = 12
_INPUTS_EACH = 4


class ProgrammedRule(Protocol):
    """A tensor rule written in Python, because it has to compute axes."""

    @property
    def name(self) -> str: ...

    @property
    def fastmath(self) -> bool: ...

    def examples(self, rng: np.random.Generator) -> Iterable[Expr]: ...

    def apply(self, term: Expr, /) -> Iterable[Expr]: ...


@dataclass(frozen=True)
class _Instance:
    """A rule for one dtype and shape of each variable. `note` heads its counterexample."""

    comparison: Comparison
    note: str
    conditions: Sequence[Expr] = ()

    def agrees_at(self, inputs: Inputs) -> bool | None:
        """Whether the sides agree; None if the rule says nothing about this input."""
        left, right = self.comparison.values(inputs)
        if isinstance(left, Undefined) or not _hold(self.conditions, _by_name(inputs)):
            return None
        return not isinstance(right, Undefined) and self.comparison.matches(inputs, left, right)

    def refutation(self, failure: Inputs) -> Verdict:
        inputs = clear_arrays(failure, lambda simpler: self.agrees_at(simpler) is False)
        return refuted(_by_name(inputs), *self.comparison.values(inputs), self.note)


def check_written(rule: Rule, dtypes: Sequence[DType]) -> Verdict:
    rng = np.random.default_rng(0)
    return _test(islice(_written_instances(rule, dtypes, rng), _ENOUGH_INSTANCES), rng)


def check_programmed(rule: ProgrammedRule) -> Verdict:
    rng = np.random.default_rng(0)
    return _test(_programmed_instances(rule, rng), rng)


def _written_instances(
    rule: Rule, dtypes: Sequence[DType], rng: np.random.Generator
) -> Iterator[_Instance]:
    """The rule, typed for shapes that fit it."""
    tensors = rule.syntax.left.variables if rule.domain.tensor else ()
    for trial in range(_SHAPE_TRIALS):
        shapes = _random_shapes(tensors, rng, trial)
        try:
            rewrites = rule.rewrites(dtypes[trial % len(dtypes)], shapes)
        except Error:
            continue
        for rewrite in rewrites:
            sides = inline_calls(rewrite.left), inline_calls(_with_exact_bounds(rewrite.right))
            conditions = [_with_exact_bounds(condition) for condition in rewrite.conditions]
            yield _Instance(
                Comparison(*sides, rule.domain.fastmath), f"for {rewrite.dtype}", conditions
            )


def _with_exact_bounds(term: Expr) -> Expr:
    """Take `lo(x)` and `hi(x)` to be `x`, the tightest that they can be."""
    return term.rewrite(lambda node: node.args[0] if bound_kind(node) else None)


def _random_shapes(names: Iterable[str], rng: np.random.Generator, trial: int) -> dict[str, Shape]:
    """Early trials are small, for the sake of small counterexamples."""
    most_axes = min(4, 2 + trial // _SMALL_TRIALS)
    largest = 2 if most_axes < 4 else rng.integers(2, 5)
    smallest = largest if rng.random() < 0.4 else 1  # equal sizes fit any product
    usual_rank = rng.choice([1, 2, 2, 2, 3, 4])
    shapes: dict[str, Shape] = {}
    for name in names:
        rank = min(most_axes, usual_rank if rng.random() < 0.7 else rng.integers(0, 4))
        shapes[name] = tuple(rng.integers(smallest, largest + 1, rank).tolist())
    return shapes


def _programmed_instances(rule: ProgrammedRule, rng: np.random.Generator) -> Iterator[_Instance]:
    for _ in range(_EXAMPLE_ROUNDS):
        for before in rule.examples(rng):
            for after in rule.apply(before):
                yield _Instance(Comparison(before, after, rule.fastmath), f"{before} => {after}")


def _test(instances: Iterator[_Instance], rng: np.random.Generator) -> Verdict:
    cases = 0
    for instance in instances:
        for attempt in range(_INPUTS_EACH):
            inputs = _random_inputs(instance.comparison, rng, edges=attempt >= _INPUTS_EACH // 2)
            agrees = instance.agrees_at(inputs)
            if agrees is False:
                return instance.refutation(inputs)
            cases += agrees is True
    return Verdict(Status.TESTED, f"{cases:,} cases of random shapes and data", cases=cases)


def _by_name(inputs: Inputs) -> dict[str, Any]:
    return {variable.name: value for variable, value in inputs.items()}


def _hold(conditions: Sequence[Expr], named: dict[str, Any]) -> bool:
    try:
        return all(evaluate(condition, named) for condition in conditions)
    except Error:
        return False


def _random_inputs(comparison: Comparison, rng: np.random.Generator, edges: bool) -> Inputs:
    terms = [comparison.left, comparison.right]
    inputs = {v: values.into_bounds(int(rng.integers(4)), v) for v in values.size_variables(terms)}
    for variable in variables(terms).values():
        if variable not in inputs:
            shape = values.concrete_shape(variable, inputs)
            elements = _random_elements(variable, math.prod(shape), comparison, rng, edges)
            inputs[variable] = as_value(elements.reshape(shape)[()], variable.dtype)
    return inputs


def _random_elements(
    variable: Expr, count: int, comparison: Comparison, rng: np.random.Generator, edges: bool
) -> values.Column:
    if not variable.dtype.is_float or (edges and not comparison.rounds_freely):
        small, mixed = np.split(values.random_values(variable, rng, 2 * count), 2)
        return mixed if edges else small
    unusual = values.unusual_floats([comparison.left, comparison.right], comparison.fastmath)
    return values.moderate_floats(variable.dtype, rng, count, unusual if edges else ())
