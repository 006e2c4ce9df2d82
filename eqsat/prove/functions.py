"""Calls a user's function or kernel as one side of a comparison."""

import inspect
import numbers
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from eqsat.errors import ArgumentError
from eqsat.ir import DType, Expr
from eqsat.prove.claims import Tolerance
from eqsat.prove.comparison import agree
from eqsat.prove.rounding import rounding_allowance
from eqsat.prove.verdicts import Undefined

_Parameter = inspect.Parameter


class FunctionSide:
    """Passes variables by name if the function's parameters are named so, and else in order."""

    def __init__(
        self, function: Callable[..., Any], arguments: Sequence[Expr], sizes: Sequence[Expr]
    ) -> None:
        self._function = function
        self._in_order = list(arguments)
        self._by_name = _named_arguments(function, arguments, sizes)

    def __call__(self, inputs: Mapping[Expr, Any]) -> Any:
        # Copies, since the function may write to its arguments.
        given = {v: x.copy() if isinstance(x, np.ndarray) else x for v, x in inputs.items()}
        try:
            with np.errstate(all="ignore"):
                if self._by_name is None:
                    result = self._function(*(given[variable] for variable in self._in_order))
                else:
                    result = self._function(**{v.name: given[v] for v in self._by_name})
        except (ArithmeticError, IndexError, ValueError) as error:
            return Undefined(f"{type(error).__name__}: {error}")
        if not _is_numeric(result):
            found = "None" if result is None else f"a {type(result).__name__}"
            raise ArgumentError(
                f"{name_of(self._function)} returned {found}; "
                "a side gives an array, a scalar or a tuple of them"
            )
        return result


def _is_numeric(result: Any) -> bool:
    if isinstance(result, tuple | list):
        return all(map(_is_numeric, result))
    return isinstance(result, numbers.Number) or hasattr(result, "__array__")


def name_of(function: Callable[..., Any]) -> str:
    return getattr(function, "__name__", type(function).__name__)


def _named_arguments(
    function: Callable[..., Any], arguments: Sequence[Expr], sizes: Sequence[Expr]
) -> list[Expr] | None:
    try:
        signature = inspect.signature(function)
    except ValueError:  # built-in functions may not have one
        return None
    parameters = signature.parameters
    named = [variable for variable in (*arguments, *sizes) if variable.name in parameters]
    if any(parameter.kind is _Parameter.VAR_KEYWORD for parameter in parameters.values()):
        named = [*dict.fromkeys([*named, *arguments])]
    if named and _accepts(signature, [], {variable.name: None for variable in named}):
        return named
    if _accepts(signature, arguments, {}):
        return None
    declared = ", ".join(variable.name for variable in arguments) or "nothing"
    raise ArgumentError(
        f"{name_of(function)}{signature} cannot be called with {declared}; "
        'declare its arguments, as in vars={"x": "float32[n]"}'
    )


def _accepts(signature: inspect.Signature, args: Sequence[Any], named: dict[str, Any]) -> bool:
    try:
        signature.bind(*args, **named)
    except TypeError:
        return False
    return True


def results_agree(left: Any, right: Any, tolerance: Tolerance, rounds_freely: bool) -> bool:
    """Compare results, or tuples of them. Without a tolerance, arrays must share a dtype."""
    if isinstance(left, tuple | list) and isinstance(right, tuple | list):
        pairs = zip(left, right, strict=False)
        same = (results_agree(a, b, tolerance, rounds_freely) for a, b in pairs)
        return len(left) == len(right) and all(same)
    if isinstance(left, tuple) or isinstance(right, tuple):
        return False
    a, b = np.asarray(left), np.asarray(right)
    typed = hasattr(left, "dtype") and hasattr(right, "dtype") and object not in (a.dtype, b.dtype)
    if typed and a.dtype != b.dtype and not tolerance:
        return False
    if rounds_freely and not tolerance:
        allowance = rounding_allowance(d for d in DType if d in (a.dtype.name, b.dtype.name))
        tolerance = Tolerance(allowance, allowance)
    return agree(a, b, tolerance)
