"""The data on which tensor rules are tried. Each style brings out a different kind of fault.

Random data would pass `max(v) => max(v[:100])`, as a long vector has its greatest value many times.
A constant vector with one outlier in its tail refutes it at once.
"""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from eqsat.ir import Expr
from eqsat.prove import values
from eqsat.prove.values import Column


class Draw(NamedTuple):
    """What a style needs. `numbers` are the literals of the rule.

    If the sides `round_freely`, floats must stay far from overflow; if they `are_real`, finite.
    Only the tensor that is `marked` gets an outlier, since one in another could hide it.
    """

    rng: np.random.Generator
    numbers: Sequence[Any]
    round_freely: bool
    are_real: bool
    marked: Expr | None = None


Shape = tuple[int, ...]
Style = Callable[[Expr, Shape, Draw], Column]


def small(variable: Expr, shape: Shape, draw: Draw) -> Column:
    """Numbers on which sums and short products are exact."""
    count, dtype = math.prod(shape), variable.dtype
    if dtype.is_float:
        return values.moderate_floats(dtype, draw.rng, count)
    if dtype == "bool":
        return draw.rng.random(count) < 0.5
    reach = draw.rng.choice([2, 5, 12, 40])
    return _whole(variable, draw.rng.integers(-reach, reach + 1, count))


def positive(variable: Expr, shape: Shape, draw: Draw) -> Column:
    """Roots and logarithms of a whole tensor have a value on no other data."""
    if not variable.dtype.is_float:
        return _whole(variable, draw.rng.integers(1, 8, math.prod(shape)))
    eighths = draw.rng.integers(1, draw.rng.choice([8, 33]), math.prod(shape))
    return (eighths / 8).astype(variable.dtype.numpy)


def negative(variable: Expr, shape: Shape, draw: Draw) -> Column:
    column = positive(variable, shape, draw)
    return -column if variable.dtype.is_float else _whole(variable, -column.astype(np.int64))


def edges(variable: Expr, shape: Shape, draw: Draw) -> Column:
    """The ends of the dtype's range, its special values and arbitrary bits."""
    count = math.prod(shape)
    if variable.dtype.is_float and draw.round_freely:
        special = () if draw.are_real else values.SPECIAL_FLOATS
        return values.moderate_floats(variable.dtype, draw.rng, count, special)
    return values.random_values(variable, draw.rng, 2 * count, draw.numbers)[count:]


def scaled(variable: Expr, shape: Shape, draw: Draw) -> Column:
    """Small numbers times one power of two, which for each tensor is another."""
    dtype, rng = variable.dtype, draw.rng
    column = (small if rng.random() < 0.5 else positive)(variable, shape, draw)
    if not dtype.is_float:
        return _whole(variable, column.astype(np.int64) << rng.integers(dtype.bits))
    most = values.float_info(dtype).maxexp // 3
    exponent = rng.choice([-1, 1]) * round(most ** rng.uniform(0.1, 1))
    return np.asarray(column.astype(np.float64) * 2.0**exponent, dtype.numpy)


def at_literals(variable: Expr, shape: Shape, draw: Draw) -> Column:
    """The literals of the rule and their neighbours, alone or among small numbers."""
    column, rng = small(variable, shape, draw), draw.rng
    if near := [x for number in draw.numbers for x in _neighbours(number, variable)]:
        picks = values.as_column(near, variable.dtype)
        picks = rng.choice(picks, rng.choice([1, 3, 3 * len(picks)]))
        is_replaced = rng.random(column.size) < rng.choice([0.3, 1, 1])
        column = np.where(is_replaced, rng.choice(picks, column.size), column)
    return column


def _outlier(usual: int, unusual: int) -> Style:
    def style(variable: Expr, shape: Shape, draw: Draw) -> Column:
        """One value throughout, but for an element at an end or at a literal."""
        if variable.bounds != (None, None) or not shape or 0 in shape:
            return small(variable, shape, draw)
        if draw.marked is None or draw.marked is variable:
            tensor = np.full(shape, usual)
            tensor[tuple(_position(size, draw) for size in shape)] = unusual
        else:
            tensor = np.full(shape, draw.rng.choice([usual, 1]))  # Zeros would absorb a product.
        return tensor.ravel().astype(_storage(variable))

    return style


peak, dip = _outlier(0, 3), _outlier(1, 0)


def _position(size: int, draw: Draw) -> int:
    named = [int(k) for k in draw.numbers if isinstance(k, int) and 1 < abs(k) < size]
    options = [-1, -1, -1, 0, int(draw.rng.integers(size)), *named[:4]]
    return options[draw.rng.integers(len(options))]


def _neighbours(number: Any, variable: Expr) -> list[Any]:
    dtype = variable.dtype
    if not dtype.is_float:
        whole = [int(number)] if abs(number) < 2**64 else []
        near = [sign * (k + step) for k in whole for step in (0, 0, -1, 1) for sign in (1, 1, -1)]
        return [k for k in near if values.into_bounds(k, variable) == k]
    with suppress(OverflowError):
        x, eps = float(number), float(values.float_info(dtype).eps)
        factors = (1, 1, 1, -1, 1 + eps, 1 - eps, 1 + 2**-6, 1 - 2**-6, 0.5, 2, -2)
        return [*(x * factor for factor in factors), x - 1, x + 1]
    return []


def _storage(variable: Expr) -> Any:
    return object if variable.dtype == "index" else variable.dtype.numpy


def _whole(variable: Expr, numbers: Column) -> Column:
    low, high = variable.bounds
    if low is not None and high is not None and high - low < 2**62:
        numbers = low + (numbers - low) % (high - low + 1)
    elif (low, high) != (None, None):
        return values.as_column(
            (values.into_bounds(int(k), variable) for k in numbers), variable.dtype
        )
    return numbers.astype(_storage(variable))


def _symmetric(matrix: Column) -> Column:
    return np.where(np.tri(matrix.shape[-1], dtype=bool), matrix, matrix.mT)


def _positive_definite(matrix: Column) -> Column:
    return _symmetric(matrix @ matrix.mT + np.eye(matrix.shape[-1]))


# For each property that a guard may ask of a matrix, the way to give it to a random one.
WITH_STRUCTURE: dict[str, Callable[[Column], Column]] = {
    "symmetric": _symmetric,
    "positive_definite": _positive_definite,
    "lower_triangular": np.tril,
    "upper_triangular": np.triu,
}
