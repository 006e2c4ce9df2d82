"""The values on which terms are tried: small ones, those at the edges, and arbitrary bits."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from eqsat.ir import ELEMENTWISE, DType, Expr, postorder, variables
from eqsat.ir.interpreter.expressions import evaluate_bound

Column = NDArray[Any]
Inputs = dict[Expr, Any]  # a value for each variable

EXTREMES = frozenset(["min", "max", "fmin", "fmax"])
SPECIAL_FLOATS = (-0.0, math.inf, -math.inf, math.nan)
_MODERATE = np.concatenate([np.arange(-32, 33) / 8, np.repeat(np.arange(-4, 5), 7)])
_SMALL_RANGES = (2, 5, 12, 40)
_LARGEST_UNUSUAL = 1e4


def float_info(dtype: DType) -> np.finfo[Any]:
    """Like `numpy.finfo`, which does not know bfloat16."""
    return ml_dtypes.finfo(dtype.numpy)  # type: ignore[no-untyped-call]


def is_float_array(array: Column) -> bool:
    return "float" in array.dtype.name


@cache
def edge_values(dtype: DType) -> tuple[Any, ...]:
    """The values at which operators change their behaviour, simplest first."""
    if dtype is DType.BOOL:
        return (False, True)
    if dtype.is_float:
        info = float_info(dtype)
        eps, tiny, least, most = map(
            float, (info.eps, info.tiny, info.smallest_subnormal, info.max)
        )
        sizes = [0.0, 1.0, 2.0, 0.5, 3.0, 1.5, 2.5, 0.1, math.inf, most, tiny, least, 3 * least]
        sizes += [eps, 1 + eps, 1 - eps / 2, 1 / eps, 2 / eps, math.sqrt(most), math.sqrt(tiny)]
        return (*(size * sign for size in sizes for sign in (1, -1)), math.nan)
    widths = (3, 4, 5, 6, 7, 8, 15, 16, 31, 32, 62, 63, 64)
    whole = [0, 1, 2, 3, *(2**width + step for width in widths for step in (0, -1, 1))]
    signed = [size * sign for size in whole for sign in (1, -1)]
    return tuple(dict.fromkeys(signed if dtype is DType.INDEX else map(dtype.wrap, signed)))


def literals_in(terms: Iterable[Expr]) -> list[Any]:
    """The numbers that terms mention, and their neighbours: a mistake often hides beside one."""
    nodes = [node for node in postorder(terms) if node.op == "const" and node.dtype != DType.BOOL]
    return [*dict.fromkeys(node.value + step for node in nodes for step in (0, -1, 1))]


def notable_values(dtype: DType, hints: Sequence[Any]) -> list[Any]:
    return [*edge_values(dtype), *(hint for hint in hints if _suits(hint, dtype))]


def is_scalar(term: Expr) -> bool:
    """Whether a term is elementwise operators on scalars throughout."""
    return is_elementwise(term) and not any(node.shape for node in postorder([term]))


def is_elementwise(term: Expr) -> bool:
    return all(not node.args or node.op in ELEMENTWISE for node in postorder([term]))


def value_range(variable: Expr) -> tuple[int | None, int | None]:
    """The bounds of an integer or bool variable, from its declaration and its dtype."""
    if variable.dtype is DType.INDEX:
        return variable.bounds
    (low, high), (least, most) = variable.bounds, variable.dtype.limits
    return least if low is None else low, most if high is None else high


def count_values(variable: Expr) -> float:
    """How many values a scalar variable can take."""
    if variable.dtype.is_float:
        return float(2**variable.dtype.bits)
    low, high = value_range(variable)
    return math.inf if low is None or high is None else min(high - low + 1, 2**64)


def every_value(variable: Expr) -> Column:
    if variable.dtype.is_float:
        bits = variable.dtype.bits
        return _one_nan(np.arange(2**bits, dtype=f"uint{bits}").view(variable.dtype.numpy))
    low, high = value_range(variable)
    assert low is not None and high is not None
    return as_column(range(low, high + 1), variable.dtype)


def as_column(values: Iterable[Any], dtype: DType) -> Column:
    """An array in the interpreter's form, where indices are Python's own integers."""
    with np.errstate(all="ignore"):
        return np.array(list(values), object if dtype is DType.INDEX else dtype.numpy)


def random_values(
    variable: Expr, rng: np.random.Generator, count: int, hints: Sequence[Any] = ()
) -> Column:
    """Values within the variable's bounds.

    The first half are all small, so that rows of several variables often satisfy a guard such as
    `c0 % c1 == 0`. The rest mix in edges, `hints` and arbitrary bits.
    """
    dtype = variable.dtype
    if dtype is DType.BOOL:
        return rng.random(count) < 0.5
    reach = np.resize(_SMALL_RANGES, count)
    small = rng.integers(-reach, reach + 1)
    small = np.where(rng.random(count) < 0.4, np.abs(small), small)  # guards favour positives
    notable = rng.choice(as_column(notable_values(dtype, hints), dtype), count)
    if dtype.is_float:
        notable = np.where(rng.random(count) < 0.6, notable, _near(hints, dtype, rng, count))
    sources = [
        small.astype(object if dtype is DType.INDEX else dtype.numpy),
        notable,
        _arbitrary(dtype, rng, count),
    ]
    choice = rng.choice(3, count, p=(0.3, 0.4, 0.3)) * (np.arange(count) >= count // 2)
    column: Column = np.stack(sources)[choice, np.arange(count)]
    if variable.bounds == (None, None):
        return column
    return as_column((into_bounds(int(value), variable) for value in column), dtype)


def moderate_floats(
    dtype: DType, rng: np.random.Generator, count: int, unusual: Sequence[float] = ()
) -> Column:
    """Multiples of 1/8 up to 4, on which sums and short products neither round nor overflow.

    One is replaced by a value from `unusual`. More would turn every sum into NaN.
    """
    floats: Column = rng.choice(_MODERATE.astype(dtype.numpy), count)
    if unusual and count:
        floats[rng.integers(count)] = rng.choice(as_column(unusual, dtype))
    return floats


def unusual_floats(terms: Iterable[Expr], fastmath: bool) -> list[float]:
    """What to mix into moderate floats: those beside a threshold, and the special ones."""
    hints = [float(hint) for hint in literals_in(terms) if 4 < abs(hint) < _LARGEST_UNUSUAL]
    return [*hints, *(-hint for hint in hints), *(() if fastmath else SPECIAL_FLOATS)]


def real_numbers(
    dtype: DType, rng: np.random.Generator, count: int, hints: Sequence[Any]
) -> Column:
    """Floats that stand in for the reals: moderate ones, larger and smaller, and near `hints`."""
    literals = [hint * scale for hint in _finite(hints) for scale in (1, -1, 2)]
    sources = [
        moderate_floats(dtype, rng, count),
        rng.choice(as_column([0, *literals], dtype), count),
        _near(hints, dtype, rng, count),
        (rng.choice([-1, 1], count) * 10 ** rng.uniform(-3, 3, count)).astype(dtype.numpy),
    ]
    choice = rng.choice(len(sources), count, p=(0.5, 0.15, 0.2, 0.15))
    column: Column = np.stack(sources)[choice, np.arange(count)]
    return column


def _near(hints: Sequence[Any], dtype: DType, rng: np.random.Generator, count: int) -> Column:
    """Floats at all distances from a literal. A loose threshold fails only just inside it."""
    centres = rng.choice(_finite(hints) or [1.0], count) * rng.choice([1, 1, -1], count)
    distances = rng.choice([-1, 1], count) * 2 ** -rng.exponential(4, count)
    with np.errstate(over="ignore"):
        near: Column = (centres * (1 + distances)).astype(dtype.numpy)
    return near


def _finite(hints: Sequence[Any]) -> list[float]:
    return [float(hint) for hint in hints if 0 < abs(hint) < 2**1023]


def into_bounds(value: int, variable: Expr) -> int:
    """Move an integer inside a variable's bounds. A small one lands near an end."""
    low, high = value_range(variable)
    if (low is None or value >= low) and (high is None or value <= high):
        return value
    if low is not None and high is not None:
        return low + value % (high - low + 1)
    return low + abs(value) if low is not None else (high or 0) - abs(value)


def _one_nan(floats: Column) -> Column:
    """No promise is made about a NaN's payload, and a signalling one changes what `pow` gives."""
    with np.errstate(invalid="ignore"):
        return np.where(np.isnan(floats), floats.dtype.type(math.nan), floats)


def _suits(hint: Any, dtype: DType) -> bool:
    if dtype.is_float:
        return isinstance(hint, float) or abs(hint) < 2**1000
    return isinstance(hint, int) and (dtype is DType.INDEX or dtype.wrap(hint) == hint)


def _arbitrary(dtype: DType, rng: np.random.Generator, count: int) -> Column:
    bits = np.frombuffer(rng.bytes(count * dtype.numpy.itemsize), dtype.numpy)
    if dtype.is_float:
        usual = rng.normal(0, 3, count).astype(bits.dtype)
        return np.where(rng.random(count) < 0.5, _one_nan(bits), usual)
    scaled: Column = bits >> rng.integers(0, dtype.bits, count).astype(dtype.numpy)
    if dtype is DType.INDEX:
        return scaled.astype(object)
    return np.where(rng.random(count) < 0.5, bits, scaled)


def concrete_shape(variable: Expr, scalars: Mapping[Expr, Any]) -> tuple[int, ...]:
    """A variable's shape, given the values of its symbolic sizes."""
    sizes = (s if isinstance(s, int) else evaluate_bound([s], scalars)[0] for s in variable.shape)
    return tuple(max(size, 0) for size in sizes)


def size_variables(terms: Iterable[Expr]) -> list[Expr]:
    """The variables on which some shape depends. Tests keep these small."""
    sizes = [size for node in postorder(terms) for size in node.shape if isinstance(size, Expr)]
    return list(variables(sizes).values())
