"""The forms of the calls that tracing leaves to NumPy and SciPy, such as `np.sort(x)`."""

import math
import sys
from typing import Any

import numpy as np

from eqsat.errors import ArgumentError
from eqsat.frontend.tracing.standins.array import PyType
from eqsat.frontend.tracing.standins.external_calls import Recipe, Slot
from eqsat.interop.numpy_source.forms import Context, Form, Kind, Piece, Term, form, listed, piece
from eqsat.ir import Expr

# These are known to return new arrays. Any other function might return a view of an argument.
_COPYING = ("np.linalg.", "np.fft.", "scipy.linalg.", "scipy.special.", "np.sort", "np.argsort")


class _Unwritable(Exception):
    """A call that has no public spelling."""


def external(context: Context, node: Expr) -> Form:
    called, position = node.attrs
    try:
        result = _calls(context, called.function, node)
    except _Unwritable:
        raise ArgumentError(f"to_numpy cannot write the call of {called.name}") from None
    if len(called.results) > 1:
        return form("{}[{}]", result, position).marked(Kind.VIEW)
    return result


def _calls(context: Context, recipe: Any, node: Expr) -> Form:
    if not isinstance(recipe, Recipe):
        raise _Unwritable
    values: list[Term] = list(node.args)
    for function, args, options in recipe.steps:
        name = _public_name(function)
        arguments = [_argument(context, arg, values) for arg in args]
        arguments += [piece("{}={}", k, _argument(context, x, values)) for k, x in options.items()]
        is_new = isinstance(function, np.ufunc) or name.startswith(_COPYING)
        kind = Kind.FALLIBLE if is_new else Kind.FALLIBLE | Kind.BORROWED
        result = form("{}({})", name, listed(arguments)).marked(kind)
        values.append(result)
    return result


def _public_name(function: Any) -> str:
    """Return the shortest path by which NumPy or SciPy offers a function or a type."""
    name, home = getattr(function, "__name__", ""), getattr(function, "__module__", None) or ""
    if isinstance(owner := getattr(function, "__self__", None), np.ufunc):
        return f"{_public_name(owner)}.{name}"
    for module in ("numpy", ".".join(home.split(".")[:2]), "scipy.special"):
        is_public = module.split(".")[0] in ("numpy", "scipy") and "._" not in module
        if is_public and vars(sys.modules.get(module, sys)).get(name) is function:
            return f"{module.replace('numpy', 'np')}.{name}"
    raise _Unwritable


def _argument(context: Context, value: Any, values: list[Term]) -> Piece:
    if isinstance(value, Slot):
        term = values[value.number]
        if isinstance(term, Expr) and value.kind is not PyType.PYTHON_SCALAR:
            term = context.typed(term)
        return [term]
    if type(value) in (list, tuple):
        items = listed(_argument(context, item, values) for item in value)
        return piece("[{}]" if type(value) is list else "({},)" if value else "()", items)
    if isinstance(value, np.dtype):
        value = value.type
    if isinstance(value, np.generic):
        return piece("{}({})", _public_name(type(value)), _argument(context, value.item(), values))
    if type(value) is float and not math.isfinite(value):
        return [repr(value).replace("inf", "np.inf").replace("nan", "np.nan")]
    if value is None or type(value) in (bool, int, float, str):
        return [repr(value)]
    return [value.__name__ if any(value is x for x in (bool, int, float)) else _public_name(value)]
