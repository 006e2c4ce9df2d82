"""Tests tensor rules on the shapes and the data at which faults show.

Small shapes come first, for small counterexamples. Then come high ranks, and axes as long as the
numbers in the rule, as a tile, or as one more or less than a power of two. So
`sum(v) => sum(v[:4])`, which is true of every small vector, is refuted by one of length 5.
"""

import math
import random
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, cycle, islice, permutations, product
from typing import Any, NamedTuple

import numpy as np

from eqsat.errors import Error
from eqsat.ir import DType, Expr, apply, evaluate, postorder, substitute, var, variables
from eqsat.ir.interpreter.expressions import as_value
from eqsat.lazy import cached_property
from eqsat.locks import COMPILER_LOCK
from eqsat.prove import tensor_data as data
from eqsat.prove import values
from eqsat.prove.artefacts import is_artefact
from eqsat.prove.claims import inline_calls
from eqsat.prove.comparison import Comparison
from eqsat.prove.shrinking import clear_arrays
from eqsat.prove.values import Inputs
from eqsat.prove.verdicts import Status, Undefined, Verdict, refuted
from eqsat.rulefile import Rewrite, Rule, Variant, bound_kind
from eqsat.rulefile.attributes import BeyondAxis
from eqsat.rulefile.samples import Scale


class Plan(NamedTuple):
    """How many instances to try: small ones, and for each of `sizes` or of the rule's own."""

    small: int
    sizes: tuple[int, ...]
    each_size: int
    each_own_size: int


_BESIDE_POWERS = tuple(2**k + step for k in (3, 4, 5, 6, 7, 8, 10) for step in (-1, 0, 1))
FULL = Plan(80, (5, 6, 12, 24, 48, 100, *_BESIDE_POWERS, 513, 1000, 4096, 4097), 1, 8)
QUICK = Plan(40, (5, 7, 8, 9, 16, 17, 32, 33, 64, 65, 129, 256, 1025), 1, 3)

_TRIALS_EACH = 8  # draws of shapes, for each instance that is wanted
_MOST_TRIALS, _FEWEST_INSTANCES = 2000, 5
_SMALL_TRIALS, _SMALL_INSTANCES = 60, 10
_HIGH_RANKS, _HIGHEST_RANK = (5, 6), 10
_MOST_ELEMENTS, _LARGEST_SQUARE = 100_000, 513
_GUARD_TRIALS = 12
_LONG = 5
_EFFORT = 0.05

_OTHER_STYLES = (
    data.edges, data.at_literals, data.scaled, data.positive, data.small, data.edges,
    data.at_literals, data.scaled, data.negative, data.peak, data.dip,
)  # fmt: skip


@dataclass(frozen=True)
class _Instance:
    """A rule for one dtype and shape of each variable."""

    rewrite: Rewrite
    comparison: Comparison
    conditions: Sequence[Expr]

    @classmethod
    def of(cls, rewrite: Rewrite) -> "_Instance":
        sides = inline_calls(rewrite.left), inline_calls(_with_exact_bounds(rewrite.right))
        comparison = Comparison(*sides, rewrite.rule.domain.needs_fastmath(rewrite.dtype))
        return cls(rewrite, comparison, [_with_exact_bounds(test) for test in rewrite.conditions])

    @cached_property
    def terms(self) -> list[Expr]:
        return [self.comparison.left, self.comparison.right, *self.conditions]

    @cached_property
    def variables(self) -> list[Expr]:
        return list(variables(self.terms).values())

    @cached_property
    def numbers(self) -> list[Any]:
        """Those of the text, and those that typing or a declared function has brought in."""
        literals = [x for x in postorder(self.terms) if x.op == "const" and x.dtype != DType.BOOL]
        found = [*self.rewrite.rule.numbers, *(literal.value for literal in literals)]
        finite = [number for number in dict.fromkeys(found) if abs(number) < math.inf]
        # `A * 3 == 3003` and `A + 5 == 100` turn on numbers that they do not name.
        pairs = [*permutations([number for number in finite if 1 < abs(number) < 2**64][:3], 2)]
        return [*finite, *(a - b for a, b in pairs), *(a / b for a, b in pairs if a > b)]

    @cached_property
    def long_variables(self) -> list[Expr]:
        return [v for v in self.variables if any(type(n) is int and n >= _LONG for n in v.shape)]

    def agrees_at(self, inputs: Inputs) -> bool | None:
        """Whether the sides agree; None if the rule says nothing about this input."""
        if not _hold(self.conditions, inputs):
            return None
        left, right = self.comparison.values(inputs)
        if isinstance(left, Undefined) or (isinstance(right, Undefined) and right.is_too_large):
            return None
        if not isinstance(right, Undefined) and self.comparison.matches(inputs, left, right):
            return True
        return None if self.comparison.rounds_freely and is_artefact(self.terms, inputs) else False

    def refutation(self, failure: Inputs) -> Verdict:
        inputs = clear_arrays(failure, lambda simpler: self.agrees_at(simpler) is False)
        note = f"for {self.rewrite.dtype}"
        note += f" in {self.rewrite.left}" if self.rewrite.rule.is_open else ""
        shapes = [f"{each} of shape {each.shape}" for each in self.variables if each.shape]
        note += f" with {', '.join(shapes)}" if self.long_variables else ""
        return refuted(_by_name(inputs), *self.comparison.values(inputs), note)


@dataclass
class _Coverage:
    """What the inputs on which a rule held have spanned."""

    cases: int = 0
    shapes: set[tuple[int, ...]] = field(default_factory=set)
    least: float = math.inf
    most: float = -math.inf

    def add(self, instance: _Instance, inputs: Inputs) -> None:
        self.cases += 1
        self.shapes.add(values.concrete_shape(instance.comparison.left, inputs))
        for value in map(np.asarray, inputs.values()):
            self.shapes.add(value.shape)
            with np.errstate(invalid="ignore"):
                numbers = value.astype(np.float64)
            finite = numbers[np.isfinite(numbers)]
            self.least = finite.min(initial=self.least)
            self.most = finite.max(initial=self.most)

    def verdict(self) -> Verdict:
        ranks, sizes = [len(shape) for shape in self.shapes], [*chain(*self.shapes)]
        spans = [f"ranks {min(ranks)} to {max(ranks)}"] if sizes else []
        spans += [f"sizes {min(sizes):,} to {max(sizes):,}"] if sizes else []
        spans += [f"values {self.least:.3g} to {self.most:.3g}"] if self.least <= self.most else []
        method = ", ".join([f"{self.cases:,} cases of random shapes and data", *spans])
        return Verdict(Status.TESTED, method, cases=self.cases)


def check_tensor_rule(rule: Rule, plan: Plan = FULL) -> Verdict:
    samples = _Samples(rule, random.Random(0))
    small = _repeated(samples.small(plan.small), plan.small)
    try:
        return _test(chain(small, map(_Instance.of, samples.large(plan))))
    except BeyondAxis as beyond:
        return Verdict(Status.REFUTED, beyond.cause)


def check_rewrites(rewrites: Iterable[Rewrite], plan: Plan = FULL) -> Verdict:
    """Test rewrites whose shapes are fixed."""
    return _test(_repeated(rewrites, plan.small))


def _repeated(rewrites: Iterable[Rewrite], count: int) -> Iterator[_Instance]:
    """If the rewrites are few, each is tried on more data."""
    return islice(cycle(map(_Instance.of, rewrites)), count)


class _Samples:
    """Draws a rule for shapes that fit it, and no instance twice."""

    def __init__(self, rule: Rule, rng: random.Random) -> None:
        self._rule, self._rng = rule, rng
        self._found: Counter[Variant] = Counter()
        self._seen: set[Expr] = set()
        # 16-bit floats overflow where real numbers would not, and make poor counterexamples.
        short = [dtype for dtype in rule.domain.dtypes if dtype.is_float and dtype.bits == 16]
        others = [dtype for dtype in rule.domain.dtypes if dtype not in short]
        self._dtypes = others if others and rule.domain.fastmath else others + short
        wide = [dtype for dtype in others if dtype.bits == 64 and dtype is not DType.INDEX]
        self._wide = wide or others or short  # A sum widens the others, which may be ill-typed.

    def small(self, count: int) -> Iterator[Rewrite]:
        """Shapes that fit may be rare or few. It stops early unless it has next to none."""
        dtypes = self._dtypes
        for trial in range(_MOST_TRIALS):
            found = self._found.total()
            if trial > _TRIALS_EACH * count and found >= _FEWEST_INSTANCES:
                return
            dtype = dtypes[(found + trial // _SMALL_INSTANCES) % len(dtypes)]
            dtype = dtype if trial < 200 else self._rng.choice(self._wide)
            limit = min(4, 2 + max(8 * found // count, trial // _SMALL_TRIALS))
            yield from self._drawn(dtype, Scale(limit, limit))

    def large(self, plan: Plan) -> Iterator[Rewrite]:
        rule, own = self._rule, self._rule.long_sizes
        asks_for_rank = any(word in rule.text for word in ("ndim", "len", "axes", "axis"))
        ranks = [size for size in own if size <= _HIGHEST_RANK and asks_for_rank]
        for rank in sorted({*_HIGH_RANKS, *ranks}):
            yield from self._several(Scale(rank, 2), plan.each_size + (rank in ranks))
        named = [size for size in own if size in rule.numbers]
        for size in sorted({*plan.sizes, *own}):
            scale = Scale(3, 3, (size, *(other for other in named if other != size)))
            if size in own:
                square = size * size if size <= _LARGEST_SQUARE else 0
                scale = scale._replace(elements=max(scale.elements, 3 * size, square))
            count = plan.each_own_size if size in own else plan.each_size
            yield from self._several(scale, count, is_own=size in own)

    def _several(self, scale: Scale, count: int, is_own: bool = False) -> Iterator[Rewrite]:
        """A guard may hold only at the rule's own sizes, so those get more draws."""
        trials = range(count * _TRIALS_EACH * (1 + 2 * is_own))
        dtypes = (self._rng.choice(self._wide if k % 3 else self._dtypes) for k in trials)
        drawn = (rewrite for dtype in dtypes for rewrite in self._drawn(dtype, scale))
        return islice(drawn, count)

    def _drawn(self, dtype: DType, scale: Scale) -> Iterator[Rewrite]:
        """Yield one instance, if a draw succeeds."""
        if not (variants := self._rule.variants(dtype)):
            return
        variant = min(self._rng.choices(variants, k=2), key=self._found.__getitem__)
        try:
            rewrite = self._rule.sample(dtype, variant, self._rng, scale)
        except BeyondAxis:
            raise
        except Error:
            return  # The rule does not apply where it is ill-typed.
        if rewrite and rewrite.left not in self._seen and _suits(rewrite, scale):
            self._seen.add(rewrite.left)
            self._found[variant] += 1
            yield rewrite


def _suits(rewrite: Rewrite, scale: Scale) -> bool:
    """Whether an instance has the long axis that was asked for, and is quick to evaluate."""
    nodes = postorder([rewrite.left, rewrite.right])
    shapes = [[size for size in node.shape if isinstance(size, int)] for node in nodes]
    has_long_axis = not scale.long or any(scale.long[0] in shape for shape in shapes)
    return has_long_axis and max(map(math.prod, shapes)) <= max(_MOST_ELEMENTS, 2 * scale.elements)


def _with_exact_bounds(term: Expr) -> Expr:
    """Take `lo(x)` and `hi(x)` to be `x`, the tightest that they can be."""
    return term.rewrite(lambda node: node.args[0] if bound_kind(node) else None)


def _test(instances: Iterable[_Instance]) -> Verdict:
    rng, coverage, others = np.random.default_rng(0), _Coverage(), cycle(_OTHER_STYLES)
    solved: set[DType] = set()
    for instance in instances:
        comparison = instance.comparison
        if instance.rewrite.dtype not in solved and _turns_on_an_equality(instance):
            solved.add(instance.rewrite.dtype)
            if (found := _by_solver(instance)) and instance.agrees_at(found) is False:
                return instance.refutation(found)
        draw = data.Draw(rng, instance.numbers, comparison.rounds_freely, comparison.fastmath)
        marked = [draw._replace(marked=variable) for variable in instance.long_variables[:3]]
        styles = [data.small, *islice(others, 1 if marked else 3)]
        for style, how in [*product(styles, [draw]), *product([data.peak, data.dip], marked)]:
            inputs = _inputs(instance, style, how)
            agrees = instance.agrees_at(inputs)
            if agrees is None and style is data.small:
                agrees = instance.agrees_at(inputs := _inputs(instance, data.positive, draw))
            if agrees is False:
                return instance.refutation(inputs)
            if agrees:
                coverage.add(instance, inputs)
    return coverage.verdict()


def _turns_on_an_equality(instance: _Instance) -> bool:
    """Samples miss the one integer for which an elementwise `A * 7 == 864193` holds."""
    return (
        any(node.op in ("eq", "ne") for node in postorder(instance.terms[:2]))
        and all(map(values.is_elementwise, instance.terms))
        and not any(node.dtype.is_float for node in postorder(instance.terms))
        and all(type(size) is int and size for v in instance.variables for size in v.shape)
    )


def _by_solver(instance: _Instance) -> Inputs | None:
    """Fill each tensor with an element on which z3 finds that the sides differ."""
    with COMPILER_LOCK:
        from eqsat.prove.smt.solver import solve

    scalars = {v: var(v.name, v.dtype) if v.shape else v for v in instance.variables}
    left, right, *conditions = substitute(instance.terms, scalars)
    differ = [*conditions, apply("ne", left, right)]
    model = solve(differ, list(scalars.values()), False, _EFFORT).model
    return model and {
        v: as_value(np.full(values.concrete_shape(v, {}), model[scalar])[()], v.dtype)
        for v, scalar in scalars.items()
    }


def _inputs(instance: _Instance, style: data.Style, draw: data.Draw) -> Inputs:
    """Draw inputs, and then again those that a part of the guard rejects."""
    rng = draw.rng
    sizes = values.size_variables(instance.terms)
    inputs = {size: values.into_bounds(int(rng.integers(4)), size) for size in sizes}

    def fill(chosen: Iterable[Expr], style: data.Style) -> None:
        for variable in [each for each in chosen if each not in sizes]:
            shape = values.concrete_shape(variable, inputs)
            with np.errstate(all="ignore"):
                tensor = style(variable, shape, draw)
                tensor = _with_structure(variable, tensor.reshape(shape), instance.conditions)
            inputs[variable] = as_value(tensor[()], variable.dtype)

    fill(instance.variables, style)
    for condition in [each for each in instance.conditions if each.vars]:
        for _ in range(_GUARD_TRIALS):
            if _hold([condition], inputs):
                break
            fill(condition.vars.values(), _OTHER_STYLES[rng.integers(len(_OTHER_STYLES))])
    return inputs


def _with_structure(variable: Expr, tensor: values.Column, guard: Sequence[Expr]) -> values.Column:
    """Make a matrix what the guard asks it to be, which a random one never is."""
    for test in postorder(guard):
        if test.op in data.WITH_STRUCTURE and test.args[0] is variable:
            tensor = data.WITH_STRUCTURE[test.op](tensor).astype(tensor.dtype)
    return tensor


def _hold(conditions: Sequence[Expr], inputs: Inputs) -> bool:
    try:
        return all(evaluate(condition, _by_name(inputs)) for condition in conditions)
    except Error:
        return False


def _by_name(inputs: Inputs) -> dict[str, Any]:
    return {variable.name: value for variable, value in inputs.items()}
