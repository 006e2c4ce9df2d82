"""The forms of the calls that tracing leaves to NumPy and SciPy, such as `np.sort(x)`."""

import math
import operator
import sys
from typing import Any

import numpy as np

from eqsat.errors import ArgumentError
from eqsat.frontend.tracing.standins.array import PyType
from eqsat.frontend.tracing.standins.external_calls import Recipe, Slot, on_copy
from eqsat.interop.numpy_source.forms import Context, Form, Kind, Piece, Term, form, listed, piece
from eqsat.ir import Expr

# These are known to return new arrays. Any other function might return a view of an argument.
_COPYING = ("np.linalg.", "np.fft.", "scipy.linalg.", "scipy.special.", "np.sort", "np.argsort")
# Tracing pads the residuals of `lstsq` and adds their mask, which moves the results after them.
_OF_LSTSQ = {0: 0, 3: 2, 4: 3}


class _Unwritable(Exception):
    """A call that has no public spelling."""


def external(context: Context, node: Expr) -> Form:
    called, position = node.attrs
    if called.name == "linalg.lstsq" and position in _OF_LSTSQ:
        ((_, args, _),) = called.function.steps
        arguments = listed(_argument(context, arg, list(node.args)) for arg in args)
        fitted = form("np.linalg.lstsq({})", arguments).marked(Kind.FALLIBLE)
        return form("{}[{}]", fitted, _OF_LSTSQ[position]).marked(Kind.VIEW)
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
        is_scatter = function is on_copy and args[0] is operator.setitem
        call = (
            _scatter(context, args[1], args[2], args[3], values)
            if is_scatter
            else _call(context, function, args, options, values)
        )
        values.append(result := call.marked(Kind.FALLIBLE))
    return result


def _call(context: Context, function: Any, args: Any, options: Any, values: list[Term]) -> Form:
    name = _public_name(function)
    arguments = [_argument(context, arg, values) for arg in args]
    arguments += [piece("{}={}", key, _argument(context, x, values)) for key, x in options.items()]
    is_new = isinstance(function, np.ufunc) or name.startswith(_COPYING)
    return form("{}({})", name, listed(arguments)).marked(Kind.PLAIN if is_new else Kind.BORROWED)


def _scatter(context: Context, whole: Any, key: Any, new: Any, values: list[Term]) -> Form:
    def spelled(item: Any) -> Piece:
        if type(item) is not slice:
            return ["..."] if item is Ellipsis else _argument(context, item, values)
        ends = [[] if x is None else spelled(x) for x in (item.start, item.stop, item.step)]
        return piece("{}:{}:{}", *ends)

    items = listed(map(spelled, key if type(key) is tuple else [key]))
    return form("{}[{}] = {}", spelled(whole), items, spelled(new)).marked(Kind.UPDATE)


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
