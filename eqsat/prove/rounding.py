"""Tells a real difference between two float terms from one that rounding explains.

No fixed tolerance can: `log(1 + exp(x))` is accurate although it passes through 1e10, and
`(1 + x) - 1` is not. So the terms are run again with each rounded result moved by a few units in
the last place, and a difference counts only if it is well beyond how far that moves it.
"""

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from eqsat.errors import EvaluationError
from eqsat.ir import (
    ELEMENTWISE,
    DType,
    Expr,
    apply,
    const,
    make,
    matrices,
    postorder,
    var,
    variables,
)
from eqsat.ir.interpreter.expressions import as_value, evaluate_bound
from eqsat.ir.operators import FACTORISING, NEGATED_COMPARISONS, ROUNDINGS
from eqsat.prove import values
from eqsat.prove.values import EXTREMES, Inputs

_PAIRS_OF_RUNS = 8
_NOISE = 4  # its standard deviation, in machine epsilons
_MARGIN = 2
_PERIODIC = frozenset(["sin", "cos", "tan"])
_EXACT = frozenset(["neg", "abs", "sign", "copysign", "where", "bitcast", *EXTREMES, *ROUNDINGS])


def rounding_allowance(dtypes: Iterable[DType]) -> float:
    """The most that rounding is taken to cost, relatively: half the coarsest float's digits."""
    epsilons = [float(values.float_info(dtype).eps) for dtype in set(dtypes) if dtype.is_float]
    return math.sqrt(max(epsilons, default=0))


def accumulates(node: Expr) -> bool:
    """Whether this is a sum or product of floats, whose order is open."""
    folds = node.op in ("reduce", "scan") and node.attrs[0] not in EXTREMES
    return node.dtype.is_float and (folds or node.op == "matmul" or node.op in FACTORISING)


def differ_beyond_rounding(left: Expr, right: Expr, inputs: Inputs) -> NDArray[np.bool_]:
    """Say of each element whether the terms differ there by more than rounding explains."""
    with np.errstate(all="ignore"):
        gap = _gap(*evaluate_bound([left, right], inputs))
        differs: NDArray[np.bool_] = np.asarray(gap != 0)
        is_special = ~np.isfinite(gap)
        for run in _noisy_runs([left, right], inputs):
            moved = abs(_gap(*run) - gap) if run else np.inf
            differs = differs & (is_special | (abs(gap) > _MARGIN * moved))
            if not differs.any():
                break
    return differs


def rounding_spread(left: Expr, right: Expr, inputs: Inputs) -> Iterator[NDArray[np.float64]]:
    """How far each of some runs with other rounding moves the difference; NaN if without bound."""
    gap = _gap(*evaluate_bound([left, right], inputs))
    for run in _noisy_runs([left, right], inputs):
        moved = abs(_gap(*run) - gap) if run else np.full_like(gap, np.nan)
        yield np.where(np.isfinite(gap), np.where(np.isfinite(moved), moved, np.nan), 0)


def _gap(left: Any, right: Any) -> NDArray[np.float64]:
    a, b = np.asarray(left), np.asarray(right)
    if not values.is_float_array(a):
        return np.asarray(a != b, np.float64)
    a, b = a.astype(np.float64), b.astype(np.float64)
    return np.where((a == b) | (np.isnan(a) & np.isnan(b)), 0, a - b)


def _noisy_runs(terms: list[Expr], inputs: Inputs) -> Iterator[list[Any] | None]:
    """The terms' values under noise, or None where it makes one fail.

    Runs come in pairs with opposite noise, so that a value near a step is moved across it.
    """
    noisy = _NoisyTerms(terms, inputs)
    for seed in range(_PAIRS_OF_RUNS if noisy.spreads else 0):
        for sign in (1, -1):
            try:
                yield evaluate_bound(noisy.terms, _WithNoise(inputs, noisy.spreads, seed, sign))
            except EvaluationError:
                yield None


class _NoisyTerms:
    """Terms in which each rounded result is multiplied by a variable of its own."""

    def __init__(self, terms: list[Expr], inputs: Inputs) -> None:
        self.spreads: dict[Expr, float] = {}
        self._inputs = inputs
        self._unused_prefix = "_" * (1 + max(map(len, variables(terms)), default=0))
        new: dict[Expr, Expr] = {}
        for node in postorder(terms):
            new[node] = self._noisy(node, [new[arg] for arg in node.args])
        self.terms = [new[term] for term in terms]

    def _noisy(self, node: Expr, args: list[Expr]) -> Expr:
        if accumulates(node):
            steps = self._steps(node)
            operands = [self._scaled(arg, steps) for arg in args]
            if node.op in FACTORISING:  # Elimination spreads its errors, even to zeros.
                size = matrices.norm(args[0], axis=(-2, -1), keepdims=True)
                operands[0] = args[0] + size * (self._factor(args[0], steps) - 1)
            total = self._scaled(node.with_args(operands), steps)
            return total + self._underflow(node, steps) if self._may_underflow(node) else total
        if node.op == "pow" and node.dtype.is_float:  # A negative base has only whole powers.
            args[1] = make("where", [node.args[0] < 0, node.args[1], args[1]])
        if node.op in NEGATED_COMPARISONS or node.op in ROUNDINGS:
            args = [_unless_exact(*each) for each in zip(node.args, args, strict=True)]
        rebuilt = node.with_args(args)
        if not node.dtype.is_float or not _rounds(node):
            return rebuilt
        if node.op in ("const", "add", "sub"):
            return self._scaled(rebuilt)
        if node.op in _PERIODIC:  # an operand that is off by much of a period says nothing
            is_lost = abs(args[0] - node.args[0]) > math.pi / 8
            rebuilt = make("where", [is_lost, const(math.nan, node.dtype), rebuilt])
        # The rest can underflow, which is an absolute error, unless an operand is zero.
        underflow = const(float(values.float_info(node.dtype).tiny), node.dtype)
        for arg in args:
            underflow = make("where", [apply("eq", arg, 0), const(0, node.dtype), underflow])
        factor = self._factor(node, 1)
        return make("add", [make("mul", [rebuilt, factor]), (factor - 1) * underflow])

    def _may_underflow(self, node: Expr) -> bool:
        if node.op != "matmul":
            return False
        try:
            operands = evaluate_bound(node.args, self._inputs)
        except EvaluationError:  # It is in a branch that is not taken.
            return False
        a, b = (float(abs(x[x != 0].astype(np.float64)).min(initial=1)) for x in operands)
        return a * b < float(values.float_info(node.dtype).tiny)

    def _underflow(self, product: Expr, steps: int) -> Expr:
        """The absolute error of a matrix product, in each sum that has a term other than zero."""
        zero, one = const(0, product.dtype), const(1, product.dtype)
        masks = [make("where", [apply("eq", arg, 0), zero, one]) for arg in product.args]
        tiny = const(float(values.float_info(product.dtype).tiny), product.dtype)
        error = make("where", [product.with_args(masks) > 0, tiny, zero])
        return (self._factor(product, steps) - 1) * error

    def _steps(self, node: Expr) -> int:
        """How many terms a sum has."""
        shape = values.concrete_shape(node.args[0], self._inputs)
        if node.op == "reduce":
            return math.prod(shape[axis] for axis in node.attrs[1])
        return shape[int(node.attrs[1]) if node.op == "scan" else -1]

    def _scaled(self, term: Expr, steps: int = 1) -> Expr:
        return make("mul", [term, self._factor(term, steps)])

    def _factor(self, term: Expr, steps: int) -> Expr:
        factor = var(f"{self._unused_prefix}{len(self.spreads)}", term.dtype, term.shape)
        spread = _NOISE * float(values.float_info(term.dtype).eps) * math.sqrt(steps)
        self.spreads[factor] = min(spread, rounding_allowance([term.dtype]) / _NOISE)
        return factor


def _unless_exact(term: Expr, noisy: Expr) -> Expr:
    """Noise must not move a threshold, or an exact `x + 0.5`, across a step."""
    if term.op == "const":
        return term
    is_simple = all(
        arg.op == "var" or (arg.op == "const" and not _rounds(arg)) for arg in term.args
    )
    if term.op not in ("add", "sub") or not term.dtype.is_float or not is_simple:
        return noisy
    a, b = term.args[0], term.args[1] if term.op == "add" else -term.args[1]
    is_exact = apply("and", apply("eq", term - a, b), apply("eq", term - b, a))
    return make("where", [is_exact, term, noisy])


def _rounds(node: Expr) -> bool:
    if node.op == "const":  # 0.1 stands for a tenth; 0.5 is what it seems
        return math.isfinite(node.value) and node.value.as_integer_ratio()[1] > 64
    return node.op in ELEMENTWISE and node.op not in _EXACT


class _WithNoise(dict[Expr, Any]):
    """Inputs that draw each factor as it is needed, so that few are held at a time."""

    def __init__(self, inputs: Inputs, spreads: Mapping[Expr, float], seed: int, sign: int) -> None:
        super().__init__(inputs)
        self._spreads, self._rng, self._sign = spreads, np.random.default_rng(seed), sign

    def __missing__(self, factor: Expr) -> Any:
        noise = self._rng.normal(0, self._spreads[factor], values.concrete_shape(factor, self))
        return as_value(1 + self._sign * noise, factor.dtype)
