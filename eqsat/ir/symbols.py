"""Variables, and the sizes that users give, in which a name stands for a variable."""

import keyword
import math
import operator
import unicodedata
from collections.abc import Iterable
from typing import Any

from eqsat.errors import LimitError, ShapeError, TypeCheckError, spelled
from eqsat.ir.expr import Bounds, Expr, Shape, Size, intern
from eqsat.ir.objects import ObjectType
from eqsat.ir.sizes import canonical
from eqsat.ir.types import DType, as_dtype

FLOAT_LITERALS = {"inf": math.inf, "nan": math.nan}
MAX_DIMENSIONS = 64  # as in NumPy


def var(
    name: str,
    dtype: Any = "index",
    shape: Iterable[Size | str] = (),
    bounds: Bounds | None = None,
) -> Expr:
    """Return a variable.

    A size in `shape` is an int, an index expression, or the name of a symbolic size. `bounds` are
    inclusive, None is unbounded, and only integer types have them.
    """
    if isinstance(dtype, tuple | list | range):
        raise TypeCheckError(f"{dtype} is not a dtype; bounds are a pair such as bounds=(0, 7)")
    name, dtype = _checked_name(name), dtype if isinstance(dtype, ObjectType) else as_dtype(dtype)
    attrs = (
        name,
        dtype,
        as_shape(shape) if shape != () else (),
        _checked_bounds(name, dtype, bounds),
    )
    return intern(("var", (), attrs), (), attrs, dtype, attrs[2], dtype is DType.INDEX)


def normal_name(name: str) -> str:
    """Spell a name as Python's parser does."""
    return unicodedata.normalize("NFKC", name)


def _checked_name(name: str) -> str:
    if not isinstance(name, str) or not name.isidentifier():
        raise TypeCheckError(f"{name!r} cannot name a variable: it must be a Python identifier")
    name = normal_name(name)
    if keyword.iskeyword(name) or name in FLOAT_LITERALS:
        raise TypeCheckError(f"{name!r} cannot name a variable: it is a reserved word")
    return name


def _checked_bounds(name: str, dtype: DType, bounds: Bounds | None) -> Bounds:
    try:
        low, high = (None if end is None else operator.index(end) for end in bounds or (None, None))
    except (TypeError, ValueError):
        raise TypeCheckError(
            f"the bounds of {name} must be two integers or None, not {spelled(bounds)}; "
            "a symbolic bound goes in assume="
        ) from None
    if low is not None and high is not None and low > high:
        raise TypeCheckError(
            f"the bounds of {name} are empty: {spelled(low)} is above {spelled(high)}"
        )
    for end in (low, high):
        if end is None or dtype is DType.INDEX:
            continue
        if not dtype.is_integer:
            raise TypeCheckError(f"{name} is {dtype}, and only integer types take bounds")
        if dtype.wrap(end) != end:
            raise TypeCheckError(f"the bound {spelled(end)} of {name} does not fit {dtype}")
    return low, high


def as_size(size: Any) -> Size:
    """Read a size as users give it: an integer, an index expression or a name."""
    if isinstance(size, str):
        return var(size, bounds=(0, None))
    if isinstance(size, Expr):
        if size.dtype is not DType.INDEX or size.shape:
            raise ShapeError(f"a size must be a scalar index, and {size} is not")
        return canonical(size)
    try:
        return operator.index(size)
    except TypeError:
        raise ShapeError(f"a size must be an integer, a name or an index, not {size!r}") from None


def as_sizes(sizes: Any) -> Shape:
    """Read one size, or several, of either sign."""
    several = isinstance(sizes, Iterable) and not isinstance(sizes, str)
    return tuple(map(as_size, sizes if several else [sizes]))


def as_shape(sizes: Any) -> Shape:
    shape = as_sizes(sizes)
    if any(isinstance(size, int) and size < 0 for size in shape):
        raise ShapeError(f"the shape {shape} has a negative size")
    if len(shape) > MAX_DIMENSIONS:
        raise LimitError(f"a tensor has at most {MAX_DIMENSIONS} axes, not {len(shape)}")
    return shape


def show_type(variable: Expr) -> str:
    """Return a variable's type as `vars` takes it."""
    bounds = "" if variable.bounds == (None, None) else spelled(variable.bounds)
    shape = f"[{', '.join(map(spelled, variable.shape))}]" if variable.shape else ""
    return f"{variable.dtype}{bounds}{shape}"
