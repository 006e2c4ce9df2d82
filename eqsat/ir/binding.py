"""Checks the values that a user gives the interpreter against the variables' declarations."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from eqsat.errors import ArgumentError, TypeCheckError
from eqsat.ir.expr import Expr
from eqsat.ir.leaves import const, normal_name
from eqsat.ir.printer import show_type
from eqsat.ir.types import DType


def bind(declared: Mapping[str, Expr], given: Mapping[Any, Any]) -> dict[Expr, Any]:
    """Return each variable's value. Symbolic sizes that are not given come from the shapes."""
    named = {
        key.name if isinstance(key, Expr) else normal_name(key): value
        for key, value in given.items()
    }
    values = {
        variable: _checked(variable, named[name])
        for name, variable in declared.items()
        if name in named
    }
    for variable, value in list(values.items()):
        for size, actual in zip(variable.shape, np.shape(value), strict=True):
            if isinstance(size, Expr) and size.op == "var" and size not in values:
                values[size] = _checked(size, actual)
    if missing := [name for name, variable in declared.items() if variable not in values]:
        raise ArgumentError(f"no value for {', '.join(missing)}")
    for variable, value in values.items():
        if variable.shape:
            _check_shape(variable, value, values)
    return values


def _mismatch(variable: Expr, found: str) -> ArgumentError:
    return ArgumentError(f"{variable.name} is declared as {show_type(variable)}, but {found}")


def _checked(variable: Expr, value: Any) -> Any:
    from eqsat.ir.interpreter import as_value

    if np.ndim(value) != variable.ndim:
        raise _mismatch(variable, f"has the shape {np.shape(value)}")
    try:
        if not variable.shape:
            result = as_value(const(value, variable.dtype).value, variable.dtype)
        else:
            result = as_value(_as_array(variable, value), variable.dtype)
    except (TypeCheckError, TypeError, ValueError, OverflowError) as error:
        raise (
            error if isinstance(error, ArgumentError) else _mismatch(variable, str(error))
        ) from None
    low, high = variable.bounds
    if (low is not None and np.any(result < low)) or (high is not None and np.any(result > high)):
        raise _mismatch(variable, f"{value} is outside those bounds")
    return result


def _as_array(variable: Expr, value: Any) -> Any:
    if not isinstance(value, np.ndarray):
        return np.array(value, object if variable.dtype is DType.INDEX else variable.dtype.numpy)
    is_index = variable.dtype is DType.INDEX and value.dtype.kind in "iuO"
    if not is_index and value.dtype.name != variable.dtype:
        raise _mismatch(variable, f"has the dtype {value.dtype}")
    return value


def _check_shape(variable: Expr, value: Any, values: Mapping[Expr, Any]) -> None:
    from eqsat.ir.interpreter import evaluate_bound

    expected = tuple(
        size if isinstance(size, int) else evaluate_bound([size], values)[0]
        for size in variable.shape
    )
    if value.shape != expected:
        raise _mismatch(variable, f"has the shape {value.shape} and not {expected}")
