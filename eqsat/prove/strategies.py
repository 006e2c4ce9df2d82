"""Hypothesis strategies for the values of variables."""

import math
from collections.abc import Sequence
from functools import cache, partial
from typing import Any

import numpy as np
from hypothesis import reject
from hypothesis import strategies as st

from eqsat.errors import LimitError
from eqsat.ir import DType, Expr, variables
from eqsat.ir.interpreter.expressions import as_value
from eqsat.prove import values
from eqsat.prove.inputs.assumed import Assumed, satisfies
from eqsat.prove.inputs.plan import MAX_ELEMENTS
from eqsat.prove.values import Inputs

_LENGTHS = (0, 1, 2, 2, 3, 3, 4, 7, 8, 9, 17, 33, 65)  # around the lengths of vector registers
_DRAWN_ELEMENTS = 24  # a larger array is filled from a seed; drawing each element would crawl
_LARGEST_SEED = 2**32


def inputs_for(terms: Sequence[Expr], assumptions: Sequence[Expr]) -> st.SearchStrategy[Inputs]:
    """Values for some terms' variables, within their bounds and the assumptions."""
    roots = [*terms, *assumptions]
    sizes = values.size_variables(roots)
    named = list(variables(roots).values())
    hints = values.literals_in(roots)
    fallbacks = Assumed(assumptions, sizes).witnesses

    strategy_for = cache(partial(_values, hints=hints))  # building one costs more than drawing

    def complete(draw: st.DrawFn, scalars: Inputs) -> Inputs:
        inputs = dict(scalars)
        for size in sizes:
            if size not in inputs:
                inputs[size] = as_value(
                    values.into_bounds(draw(st.sampled_from(_LENGTHS)), size), size.dtype
                )
        # Now and then all floats are tame at once, or one NaN would hide every other mistake.
        tame = draw(st.sampled_from([True, False, False]))
        for variable in named:
            if variable not in inputs:
                shape = values.concrete_shape(variable, inputs)
                inputs[variable] = draw(strategy_for(variable, shape, tame))
        return {variable: inputs[variable] for variable in named}

    @st.composite
    def inputs(draw: st.DrawFn) -> Inputs:
        drawn = complete(draw, {})
        if fallbacks and not satisfies(drawn, assumptions):
            drawn = complete(draw, draw(st.sampled_from(fallbacks)))
        mended = Assumed(assumptions, sizes).mended(drawn)  # A new one, so that a draw repeats.
        if mended is None:
            reject()
        return mended

    return inputs()


def _values(
    variable: Expr, shape: tuple[int, ...], tame: bool, hints: Sequence[Any]
) -> st.SearchStrategy[Any]:
    dtype, count = variable.dtype, math.prod(shape)
    if count > MAX_ELEMENTS:
        raise LimitError(f"{variable.name} has over {MAX_ELEMENTS:,} elements, too many to test")

    def from_seed(seed: int) -> Any:
        rng = np.random.default_rng(seed)
        if not dtype.is_float or not tame:
            return rng.permutation(values.random_values(variable, rng, count, hints)).reshape(shape)
        return values.moderate_floats(dtype, rng, count).reshape(shape)

    if count > _DRAWN_ELEMENTS:
        return st.integers(0, _LARGEST_SEED).map(from_seed)
    rows = st.lists(_elements(variable, tame, hints), min_size=count, max_size=count)
    return rows.map(lambda row: as_value(values.as_column(row, dtype).reshape(shape)[()], dtype))


def _elements(variable: Expr, tame: bool, hints: Sequence[Any]) -> st.SearchStrategy[Any]:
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
    if tame:
        return moderate
    width: Any = 32 if dtype is DType.BFLOAT16 else dtype.bits
    return st.one_of(moderate, edges, st.floats(width=width, allow_nan=False), st.floats(-10, 10))
