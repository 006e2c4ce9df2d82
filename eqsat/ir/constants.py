"""Constants."""

import math
import operator
from typing import Any

import numpy as np

from eqsat.errors import ConstantRangeError, TypeCheckError
from eqsat.ir.expr import Expr, find, intern
from eqsat.ir.types import DType, as_dtype

PYTHON_DTYPES = (DType.BOOL, DType.INDEX, DType.FLOAT64)
_INDEX = DType.INDEX


def const(value: Any, dtype: Any = None) -> Expr:
    """Return a constant. Floats round to `dtype`; an integer that does not fit it is an error.

    Without a dtype, a Python int is an index and a NumPy scalar keeps its own.
    """
    if type(value) is int and (dtype is None or dtype is _INDEX):  # by far the commonest
        key: tuple[Any, ...] = ("const", _INDEX, value)
        node = find(key)
        return intern(key, (), (value, _INDEX), _INDEX, (), True) if node is None else node
    if type(dtype) is not DType:
        dtype = _dtype_of(value) if dtype is None else as_dtype(dtype)
    if dtype.is_float:
        value = _rounded(value, dtype)
        key = ("const", dtype, value.hex())  # tells -0.0 from 0.0, and makes all NaNs one
    else:
        value = bool(value) if dtype is DType.BOOL else _whole(value, dtype)
        key = ("const", dtype, value)
    node = find(key)
    if node is None:
        node = intern(key, (), (value, dtype), dtype, (), dtype in PYTHON_DTYPES)
    return node


def _dtype_of(value: Any) -> DType:
    if isinstance(value, np.generic) or (isinstance(value, np.ndarray) and value.ndim == 0):
        return as_dtype(value.dtype)
    for kind, dtype in zip((bool, int, float), PYTHON_DTYPES, strict=True):
        if isinstance(value, kind):
            return dtype
    found = type(value).__name__
    if type(value).__module__.startswith("sympy."):
        found = f"SymPy's {found}, which from_sympy converts"
    elif callable(value):
        found = "a function, which jit or script compiles"
    raise TypeCheckError(f"expected an expression or a real number, not {found}")


def _rounded(value: Any, dtype: DType) -> float:
    try:
        exact = float(value)
    except OverflowError:
        raise ConstantRangeError(f"the integer is too large to convert to {dtype}") from None
    if dtype is DType.FLOAT64:
        return exact
    with np.errstate(over="ignore", under="ignore"):
        return float(dtype.numpy.type(exact))


def _whole(value: Any, dtype: DType) -> int:
    try:
        whole = int(operator.index(bool(value) if isinstance(value, np.bool_) else value))
    except TypeError:
        raise TypeCheckError(f"{value!r} is not an integer, so it cannot be {dtype}") from None
    if dtype is not DType.INDEX and dtype.wrap(whole) != whole:
        low, high = dtype.limits
        shown = whole if whole.bit_length() < 256 else "the integer"
        raise ConstantRangeError(f"{shown} does not fit {dtype}, which holds {low}..{high}")
    return whole


def identity(combiner: str, dtype: DType) -> Expr:
    """Return the constant from which a reduction starts."""
    if combiner in ("min", "max"):
        low, high = (-math.inf, math.inf) if dtype.is_float else dtype.limits
        return const(high if combiner == "min" else low, dtype)
    return const(int(combiner in ("mul", "and")), dtype)


def neutral(combiner: str, dtype: DType) -> Expr:
    """Return what a combiner leaves every value unchanged with. Adding 0.0 would change -0.0."""
    return const(-0.0, dtype) if combiner == "add" and dtype.is_float else identity(combiner, dtype)
