"""Hypothesis strategies for the values of variables."""

import math
from collections.abc import Mapping, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
from hypothesis import reject
from hypothesis import strategies as st

from eqsat.errors import Error, LimitError
from eqsat.ir import DType, Expr, const, variables
from eqsat.ir.interpreter.expressions import as_value, evaluate_bound
from eqsat.prove import search, values
from eqsat.prove.claims import EXACT, equivalence_claim
from eqsat.prove.smt.solver import solve
from eqsat.prove.values import Inputs

MAX_ELEMENTS = 1 << 24
SMALL_SIZES = (0, 1, 2, 2, 3, 3, 4)
LARGER_SIZES = (*SMALL_SIZES, 7, 8, 9, 17, 33, 65)  # around the lengths of vector registers

_DRAWN_ELEMENTS = 24  # a larger array is filled from a seed; drawing each element would crawl
_CANDIDATE_INPUTS = 5000
_LARGEST_SEED = 2**32


# Which floats to draw: with None any, and else moderate ones mixed with these.
Floats = tuple[float, ...] | None


def inputs_for(
    terms: Sequence[Expr],
    assumptions: Sequence[Expr] = (),
    floats: Floats = None,
    lengths: Sequence[int] = LARGER_SIZES,
) -> st.SearchStrategy[Inputs]:
    """Values for some terms' variables, within their bounds and the assumptions.

    Symbolic sizes come from `lengths`, as far as their bounds allow.
    """
    roots = [*terms, *assumptions]
    sizes = values.size_variables(roots)
    named = list(variables(roots).values())
    hints = values.literals_in(roots)
    fallbacks = _scalars_that_satisfy(assumptions, sizes)

    strategy_for = cache(partial(_values, hints=hints))  # building one costs more than drawing

    def complete(draw: st.DrawFn, scalars: Inputs) -> Inputs:
        inputs = dict(scalars)
        for size in sizes:
            if size not in inputs:
                inputs[size] = as_value(
                    values.into_bounds(draw(st.sampled_from(lengths)), size), size.dtype
                )
        # Now and then all floats are tame at once, or one NaN would hide every other mistake.
        kind = draw(st.sampled_from([(), floats, floats]))
        for variable in named:
            if variable not in inputs:
                shape = values.concrete_shape(variable, inputs)
                inputs[variable] = draw(strategy_for(variable, shape, kind))
        return {variable: inputs[variable] for variable in named}

    @st.composite
    def inputs(draw: st.DrawFn) -> Inputs:
        drawn = complete(draw, {})
        if fallbacks and not satisfies(drawn, assumptions):
            drawn = complete(draw, draw(st.sampled_from(fallbacks)))
        if not satisfies(drawn, assumptions):
            reject()
        return drawn

    return inputs()


def satisfies(inputs: Mapping[Expr, Any], assumptions: Sequence[Expr]) -> bool:
    try:
        return all(evaluate_bound([assumption], inputs)[0] for assumption in assumptions)
    except Error:
        return False


def _scalars_that_satisfy(assumptions: Sequence[Expr], sizes: Sequence[Expr]) -> list[Inputs]:
    """Blind draws rarely meet an assumption such as `n % 64 == 0`, so some are found in bulk."""
    scalar = [fact for fact in assumptions if values.is_scalar(fact)]
    if not scalar:
        return []
    claim = equivalence_claim(const(0), const(0), scalar, False, EXACT)
    found = search.witnesses(claim, _CANDIDATE_INPUTS)
    found = [inputs for inputs in found if all(inputs.get(size, 0) <= 256 for size in sizes)]
    if not found:
        model = solve(claim.premises, claim.variables, real=False).model
        return [] if model is None else [model]
    return found


def _values(
    variable: Expr, shape: tuple[int, ...], floats: Floats, hints: Sequence[Any]
) -> st.SearchStrategy[Any]:
    dtype, count = variable.dtype, math.prod(shape)
    if count > MAX_ELEMENTS:
        raise LimitError(f"{variable.name} has over {MAX_ELEMENTS:,} elements, too many to test")

    def from_seed(seed: int) -> Any:
        rng = np.random.default_rng(seed)
        if not dtype.is_float or floats is None:
            return rng.permutation(values.random_values(variable, rng, count, hints)).reshape(shape)
        unusual = floats if rng.random() < 0.5 else ()
        return values.moderate_floats(dtype, rng, count, unusual).reshape(shape)

    if count > _DRAWN_ELEMENTS:
        return st.integers(0, _LARGEST_SEED).map(from_seed)
    rows = st.lists(_elements(variable, floats, hints), min_size=count, max_size=count)
    return rows.map(lambda row: as_value(values.as_column(row, dtype).reshape(shape)[()], dtype))


def _elements(variable: Expr, floats: Floats, hints: Sequence[Any]) -> st.SearchStrategy[Any]:
    dtype = variable.dtype
    if dtype is DType.BOOL:
        return st.booleans()
    edges = st.sampled_from(values.notable_values(dtype, hints))
    if not dtype.is_float:
        low, high = values.value_range(variable)
        ends = st.sampled_from([end for end in (low, high) if end is not None] or [0])
        near = st.one_of(st.integers(-12, 12), edges, st.integers(-300, 300), ends)
        return st.one_of(
            near.map(lambda n: values.into_bounds(n, variable)), st.integers(low, high)
        )
    moderate = st.one_of(st.integers(-4, 4), st.integers(-32, 32).map(lambda n: n / 8))
    if floats is not None:
        return st.one_of(moderate, st.sampled_from(floats)) if floats else moderate
    width: Any = 32 if dtype is DType.BFLOAT16 else dtype.bits
    return st.one_of(moderate, edges, st.floats(width=width, allow_nan=False), st.floats(-10, 10))
