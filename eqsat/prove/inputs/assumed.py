"""Moves an input until it meets some assumptions, which a random one seldom does.

Each condition that fails is mended in turn, for a few rounds. For `all(x > 0)` and `all(x < 1)`,
the elements outside (0, 1) are mirrored or folded into it, and those inside stay as they were.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import reduce
from typing import Any

import numpy as np

from eqsat.errors import Error
from eqsat.ir import DType, Expr, apply, const, make, postorder, substitute, var
from eqsat.ir.interpreter.expressions import as_value, evaluate_bound
from eqsat.ir.operators import NEGATED_COMPARISONS
from eqsat.lazy import cached_property
from eqsat.prove import search, values
from eqsat.prove.claims import EXACT, equivalence_claim
from eqsat.prove.smt.solver import solve
from eqsat.prove.values import Column, Inputs

_ROUNDS = 3
_REDRAWS = 6
_CANDIDATES = 5000
_LARGEST_WITNESS = 256
_MIRRORED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "eq": "eq", "ne": "ne"}
_BOUNDED = {"lt": "max", "le": "max", "gt": "min", "ge": "min"}  # and so is each element
_SELECTIONS = frozenset(["slice", "load", "diagonal", "transpose", "reshape"])


def satisfies(inputs: Mapping[Expr, Any], assumptions: Sequence[Expr]) -> bool:
    try:
        return all(evaluate_bound([assumption], inputs)[0] for assumption in assumptions)
    except Error:
        return False


class Assumed:
    """Constructs inputs for some assumptions. It leaves the variables in `sizes` alone."""

    def __init__(self, assumptions: Sequence[Expr], sizes: Sequence[Expr] = ()) -> None:
        self.assumptions, self._sizes = assumptions, sizes
        self._conditions = [part for each in assumptions for part in _conjuncts(each)]
        self._rng = np.random.default_rng(0)

    def mended(self, inputs: Inputs) -> Inputs | None:
        """An input near this one that meets the assumptions, if one is found."""
        if satisfies(inputs, self.assumptions):
            return inputs
        inputs = dict(inputs)
        for attempt in range(_ROUNDS + 1):
            if attempt == _ROUNDS:
                inputs |= self._witness(inputs)
            for condition in self._conditions:
                if not _holds(condition, inputs):
                    inputs |= next(self._cures(condition, inputs, attempt), {})
            if satisfies(inputs, self.assumptions):
                return inputs
        return None

    @cached_property
    def witnesses(self) -> list[Inputs]:
        """Scalars that meet the assumptions on scalars, found in bulk or by z3."""
        scalar = [each for each in self._conditions if values.is_scalar(each)]
        if not scalar:
            return []
        claim = equivalence_claim(const(0), const(0), scalar, False, EXACT)
        found = search.witnesses(claim, _CANDIDATES)
        found = [x for x in found if all(x.get(n, 0) <= _LARGEST_WITNESS for n in self._sizes)]
        model = None if found else solve(claim.premises, claim.variables, real=False).model
        return found if model is None else [model]

    def _witness(self, inputs: Inputs) -> Inputs:
        fitting = [
            x for x in self.witnesses if all(x.get(n, inputs[n]) == inputs[n] for n in self._sizes)
        ]
        return fitting[self._rng.integers(len(fitting))] if fitting else {}

    def _cures(self, condition: Expr, inputs: Inputs, attempt: int) -> Iterator[Inputs]:
        """Changes to one variable after which the condition holds."""
        for variable, value in self._proposals(condition, inputs, attempt):
            typed = None if variable in self._sizes else _typed(value, variable)
            if typed is not None and _holds(condition, inputs | {variable: typed}):
                yield {variable: typed}

    def _proposals(self, test: Expr, inputs: Inputs, attempt: int) -> Iterator[tuple[Expr, Any]]:
        try:
            with np.errstate(all="ignore"):
                if test.op in _MIRRORED:
                    a, b = test.args
                    both = [(test.op, a, b), (_MIRRORED[test.op], b, a)]
                    for op, target, bound in both[:: -1 if attempt % 2 else 1]:
                        yield from self._compared(op, target, bound, inputs, attempt)
                for variable in test.vars.values():
                    if variable.shape:
                        yield from ((variable, x) for x in _restructured(test, inputs[variable]))
        except (Error, ArithmeticError, ValueError):
            pass  # The condition has no value here, so only other values can help.
        for variable in test.vars.values():
            if variable not in self._sizes:
                yield variable, self._redrawn(test, variable, inputs)

    def _compared(
        self, op: str, target: Expr, bound: Expr, inputs: Inputs, attempt: int
    ) -> Iterator[tuple[Expr, Any]]:
        """Solve for the variable in `x`, `x[0]`, `abs(x)`, `x % 4` or `sum(x)`."""
        if op in ("lt", "le") and target.op == "abs" and target.args[0].op == "sub":
            value, centre = target.args[0].args
            yield from self._compared("eq", value, centre, inputs, attempt)
        now, limit = evaluate_bound([target, bound], inputs)
        inner = target.args[0] if target.op in ("abs", "mod", "reduce", "cast") else target
        if (selected := _selected(inner, inputs)) is None or np.ndim(limit) > np.ndim(now):
            return
        variable, places = selected
        whole = np.array(
            inputs[variable], np.float64 if variable.dtype.is_float else object, order="C"
        )
        old, new = whole.reshape(-1)[places], self._moved(op, now, limit, target, inputs, attempt)
        if target.op == "reduce":
            new = _with_sums(old, new, target.attrs[1], variable.dtype)
        elif target.op == "abs":
            new = np.where(old < 0, -abs(new), abs(new))
        elif target.op == "mod":
            (modulus,) = evaluate_bound(target.args[1:], inputs)
            new = old + (new - np.asarray(now, whole.dtype)) % np.asarray(modulus, whole.dtype)
        whole.reshape(-1)[places] = new
        yield variable, whole

    def _moved(
        self, op: str, now: Any, limit: Any, target: Expr, inputs: Inputs, attempt: int
    ) -> Any:
        """`now`, with the elements that do not compare so with `limit` replaced."""
        is_float = target.dtype.is_float
        now, limit = (
            np.asarray(x).astype(np.float64 if is_float else object) for x in (now, limit)
        )
        if op in ("eq", "ne"):
            return np.where(now == limit, now + (op == "ne"), limit if op == "eq" else now)
        sign, is_strict = (1 if op in ("gt", "ge") else -1), op in ("gt", "lt")
        excess = sign * (now - limit)
        is_met = np.asarray(excess > 0 if is_strict else excess >= 0, bool)
        distance, room = abs(excess), self._room(target, limit, sign, inputs)
        if is_float:
            share = self._rng.uniform(0.01, 1, np.shape(distance))
            is_lost = ~np.isfinite(distance) | (distance <= abs(limit) * 1e-3)
            distance = np.where(is_lost, share * (1 + abs(limit)), distance)
            distance = np.where(distance < room, distance, share * room) if room else distance
        else:
            distance = distance % max(int(room) - 1, 1) if room else distance // (1 + 3 * attempt)
            distance = distance + is_strict
        return np.where(is_met, now, limit + sign * distance)

    def _room(self, target: Expr, limit: Any, sign: int, inputs: Inputs) -> Any:
        """How far from `limit` the nearest bound on the other side is, or 0 if there is none."""
        ends = [0] if target.op in ("abs", "mod") and sign < 0 else []
        if not target.dtype.is_float:
            known = values.value_range(target) if target.op == "var" else (None, None)
            ends += [end + sign for end in [known[sign > 0]] if end is not None]
        for test in self._conditions:
            if test.op in ("lt", "le", "gt", "ge") and target in test.args:
                is_first = test.args[0] is target
                if (test.op in ("lt", "le")) == (is_first == (sign > 0)):
                    ends += np.ravel(evaluate_bound([test.args[is_first]], inputs)[0]).tolist()
        nearest = (max if sign > 0 else min)(np.ravel(limit).tolist(), default=0)
        return min((gap for end in ends if (gap := sign * (end - nearest)) > 0), default=0)

    def _redrawn(self, test: Expr, variable: Expr, inputs: Inputs) -> Any:
        """The variable with new values for the elements at which a condition fails."""
        value, hints = inputs[variable], values.literals_in([test])
        for _ in range(_REDRAWS):
            truth = _truth(test, inputs | {variable: value})
            if np.all(truth):
                break
            count = np.size(value)
            fresh = values.random_values(variable, self._rng, 2 * count, hints)
            fresh = self._rng.choice(fresh, count) if np.shape(truth) == np.shape(value) else fresh
            fresh = fresh[:count].reshape(np.shape(value))
            kept = truth if np.shape(truth) == np.shape(value) else False
            value = as_value(
                np.where(kept, np.asarray(value, fresh.dtype), fresh)[()], variable.dtype
            )
        return value


def _conjuncts(condition: Expr) -> Iterator[Expr]:
    """Conditions, on scalars or on each element, that hold together where this one does."""
    pending = [(condition, True)]
    while pending:
        test, is_true = pending.pop()
        joiner = "and" if is_true else "or"
        if test.op == "not":
            pending.append((test.args[0], not is_true))
        elif test.op == joiner or (test.op == "reduce" and test.attrs[0] == joiner):
            pending += [(part, is_true) for part in reversed(test.args)]
        elif is_true and test.op in _BOUNDED and _is_extreme(test.args[0], _BOUNDED[test.op]):
            yield apply(test.op, test.args[0].args[0], test.args[1])
        elif is_true:
            yield test
        else:
            negated = NEGATED_COMPARISONS.get(test.op)
            yield make(negated, test.args) if negated else make("not", [test])


def _is_extreme(term: Expr, combiner: str) -> bool:
    return term.op == "reduce" and term.attrs[0] == combiner and not term.shape


def _truth(test: Expr, inputs: Inputs) -> Any:
    try:
        return evaluate_bound([test], inputs)[0]
    except Error:
        return False


def _holds(test: Expr, inputs: Inputs) -> bool:
    return bool(np.all(_truth(test, inputs)))


def _typed(value: Any, variable: Expr) -> Any:
    """A value in its variable's type, or None if it does not fit."""
    array = np.asarray(value)
    if not variable.dtype.is_float and array.size:
        low, high = values.value_range(variable)
        if (low is not None and array.min() < low) or (high is not None and array.max() > high):
            return None
    with np.errstate(all="ignore"):
        return as_value(array[()], variable.dtype)


def _selected(term: Expr, inputs: Inputs) -> tuple[Expr, Column] | None:
    """The variable from which a term picks its elements, and their flat positions in it."""
    variable = term
    while variable.op in _SELECTIONS:
        variable = variable.args[0]
    if variable.op != "var":
        return None
    shape = np.shape(inputs[variable])
    positions = np.arange(math.prod(shape)).reshape(shape)
    if variable is term:
        return variable, positions
    numbered = var(variable.name, DType.INT64, variable.shape)
    (picked,) = substitute([term], {variable: numbered})
    return variable, np.asarray(evaluate_bound([picked], inputs | {numbered: positions})[0])


def _with_sums(array: Column, sums: Any, axes: tuple[int, ...], dtype: DType) -> Column:
    """A like array with the given sums. Floats keep few bits, so that they add exactly."""
    sums = np.expand_dims(sums, axes)
    if dtype.is_float:
        unit = abs(sums) * float(values.float_info(dtype).eps) * 256 + (sums == 0) / 1024
        scaled = np.where(sums == 0, array, array / array.sum(axes, keepdims=True) * sums)
        array = np.round(scaled / unit) * unit
    largest = abs(array) == abs(array).max(axes, keepdims=True)
    first = largest & (reduce(np.cumsum, axes, largest) == 1)
    return np.asarray(array + first * (sums - array.sum(axes, keepdims=True)))


def _symmetric(matrix: Column) -> Column:
    return np.where(np.tri(matrix.shape[-1], dtype=bool), matrix, matrix.mT)


def _positive_definite(matrix: Column) -> Column:
    """A Gram matrix of the same scale, far enough from singular for its dtype to tell."""
    size = matrix.shape[-1]
    if not values.is_float_array(matrix):
        small = np.sign(matrix)
        return np.asarray(small @ small.mT + np.eye(size, dtype=int))
    wide = np.nan_to_num(matrix.astype(np.float64), posinf=1, neginf=-1)
    scale = abs(wide).max(initial=0) or 1
    unit = wide / scale
    return _symmetric((unit @ unit.mT / max(size, 1) + np.eye(size) / 8) * (scale / 2))


_STRUCTURES: dict[str, Callable[[Column], Column]] = {
    "symmetric": _symmetric,
    "positive_definite": _positive_definite,
    "invertible": _positive_definite,
    "lower_triangular": np.tril,
    "upper_triangular": np.triu,
}


def _restructured(test: Expr, array: Column) -> Iterator[Column]:
    """The array with a structure, or in an order, that the condition may be asking for."""
    if test.op == "positive_definite":
        yield _symmetric(array)
    if test.op in _STRUCTURES:
        yield _STRUCTURES[test.op](array)
    ops = {node.op for node in postorder([test])}
    if "transpose" in ops and array.ndim > 1 and array.shape[-1] == array.shape[-2]:
        yield _symmetric(array)
        yield np.tril(array, -1) - np.tril(array, -1).mT
    if "slice" in ops:
        finite = np.nan_to_num(array) if values.is_float_array(array) else array
        for axis in range(array.ndim):
            ranks = np.indices(array.shape)[axis]
            for rising in (np.sort(finite, axis), np.sort(finite, axis) + ranks, ranks):
                yield from (rising, np.flip(rising, axis))
