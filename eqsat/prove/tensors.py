"""Tests tensor rules on random shapes and data."""

import math
import random
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import cycle, islice
from typing import Any

import numpy as np

from eqsat.errors import Error
from eqsat.ir import DType, Expr, evaluate, postorder, variables
from eqsat.ir.interpreter.expressions import as_value
from eqsat.prove import values
from eqsat.prove.claims import inline_calls
from eqsat.prove.comparison import Comparison
from eqsat.prove.shrinking import clear_arrays
from eqsat.prove.values import Inputs
from eqsat.prove.verdicts import Status, Undefined, Verdict, refuted
from eqsat.rulefile import Rewrite, Rule, Variant, bound_kind
from eqsat.rulefile.attributes import BeyondAxis

_SHAPE_TRIALS = 2000
_SMALL_TRIALS, _SMALL_INSTANCES = 60, 10
_ENOUGH_INSTANCES = 80
_INPUTS_EACH = 4


def _symmetric(matrix: values.Column) -> values.Column:
    return np.where(np.tri(matrix.shape[-1], dtype=bool), matrix, matrix.mT)


def _positive_definite(matrix: values.Column) -> values.Column:
    return _symmetric(matrix @ matrix.mT + np.eye(matrix.shape[-1]))


_WITH_STRUCTURE: dict[str, Callable[[values.Column], values.Column]] = {
    "symmetric": _symmetric,
    "positive_definite": _positive_definite,
    "lower_triangular": np.tril,
    "upper_triangular": np.triu,
}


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
        if not isinstance(right, Undefined) and self.comparison.matches(inputs, left, right):
            return True
        # A test of a matrix that is singular but for rounding may go either way, on either side.
        is_test = self.comparison.left.dtype is DType.BOOL and not isinstance(right, Undefined)
        sides = (self.comparison.left, self.comparison.right)[: 1 + is_test]
        return None if any(_inverts_a_singular_matrix(side, inputs) for side in sides) else False

    def refutation(self, failure: Inputs) -> Verdict:
        inputs = clear_arrays(failure, lambda simpler: self.agrees_at(simpler) is False)
        return refuted(_by_name(inputs), *self.comparison.values(inputs), self.note)


def check_tensor_rule(rule: Rule) -> Verdict:
    try:
        return check_rewrites(samples_of(rule, random.Random(0)))
    except BeyondAxis as beyond:
        return Verdict(Status.REFUTED, beyond.cause)


def check_rewrites(rewrites: Iterable[Rewrite]) -> Verdict:
    """Test typed rewrites. If they are few, each is tried on more data."""
    instances = islice(cycle(map(_instance, rewrites)), _ENOUGH_INSTANCES)
    return _test(instances, np.random.default_rng(0))


def samples_of(rule: Rule, rng: random.Random) -> Iterator[Rewrite]:
    """Yield the rule for shapes that fit it. The first are small, for small counterexamples."""
    # 16-bit floats overflow where real numbers would not, and make poor counterexamples.
    short = [dtype for dtype in rule.domain.dtypes if dtype.is_float and dtype.bits == 16]
    dtypes = [dtype for dtype in rule.domain.dtypes if dtype not in short]
    dtypes += [] if dtypes and rule.domain.fastmath else short
    wide = [dtype for dtype in dtypes if dtype.bits == 64] or dtypes  # Sums widen the others.
    found: Counter[Variant] = Counter()
    seen: set[Expr] = set()
    for trial in range(_SHAPE_TRIALS):
        turn = found.total() + trial // _SMALL_INSTANCES
        dtype = dtypes[turn % len(dtypes)] if trial < _SHAPE_TRIALS // 10 else rng.choice(wide)
        if variants := rule.variants(dtype):
            variant = min(rng.choices(variants, k=2), key=found.__getitem__)
            scale = min(4, 2 + max(found.total() // _SMALL_INSTANCES, trial // _SMALL_TRIALS))
            rewrite = _sample(rule, dtype, variant, rng, scale)
            if rewrite and rewrite.left not in seen:
                seen.add(rewrite.left)
                found[variant] += 1
                yield rewrite


def _sample(
    rule: Rule, dtype: DType, variant: Variant, rng: random.Random, scale: int
) -> Rewrite | None:
    try:
        return rule.sample(dtype, variant, rng, scale)
    except BeyondAxis:
        raise
    except Error:
        return None  # The rule does not apply where it is ill-typed.


def _instance(rewrite: Rewrite) -> _Instance:
    sides = inline_calls(rewrite.left), inline_calls(_with_exact_bounds(rewrite.right))
    conditions = [_with_exact_bounds(condition) for condition in rewrite.conditions]
    comparison = Comparison(*sides, rewrite.rule.domain.needs_fastmath(rewrite.dtype))
    instance = f" in {rewrite.left}" if rewrite.rule.is_open else ""
    return _Instance(comparison, f"for {rewrite.dtype}{instance}", conditions)


def _with_exact_bounds(term: Expr) -> Expr:
    """Take `lo(x)` and `hi(x)` to be `x`, the tightest that they can be."""
    return term.rewrite(lambda node: node.args[0] if bound_kind(node) else None)


def _test(instances: Iterator[_Instance], rng: np.random.Generator) -> Verdict:
    cases = 0
    for instance in instances:
        for attempt in range(_INPUTS_EACH):
            inputs = _random_inputs(instance.comparison, rng, edges=attempt >= _INPUTS_EACH // 2)
            _give_structure(inputs, instance.conditions)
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


def _inverts_a_singular_matrix(term: Expr, inputs: Inputs) -> bool:
    """Rounding may give such a term a value, which then means nothing."""
    named = _by_name(inputs)
    matrices = [
        evaluate(node.args[0], named)
        for node in postorder([term])
        if node.op in ("inv", "solve") or (node.op == "invertible" and evaluate(node, named))
    ]
    finite = [matrix for matrix in matrices if matrix.size and np.isfinite(matrix).all()]
    return any((np.linalg.matrix_rank(matrix) < matrix.shape[-1]).any() for matrix in finite)


def _give_structure(inputs: Inputs, conditions: Sequence[Expr]) -> None:
    """Make each matrix what a guard asks it to be, which a random one never is."""
    for test in postorder(conditions):
        if test.op in _WITH_STRUCTURE and (matrix := test.args[0]) in inputs:
            with np.errstate(all="ignore"):
                inputs[matrix] = _WITH_STRUCTURE[test.op](inputs[matrix]).astype(matrix.dtype.numpy)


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
