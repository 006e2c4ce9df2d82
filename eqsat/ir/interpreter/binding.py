"""Checks the values that a user gives the interpreter against the variables' declarations."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from eqsat.errors import ArgumentError, spelled
from eqsat.ir.constants import const
from eqsat.ir.expr import Expr
from eqsat.ir.interpreter.expressions import as_value, evaluate_bound
from eqsat.ir.sizes import size_expr
from eqsat.ir.symbols import normal_name, show_type
from eqsat.ir.types import DType


def evaluate(expr: Expr, values: Mapping[Any, Any] | None = None) -> Any:
    """Check the values of an expression's variables, by name or by variable, and evaluate it."""
    (result,) = evaluate_bound([expr], bind(expr.vars, values or {}))
    return np.array(result) if expr.shape else result


def bind(declared: Mapping[str, Expr], given: Mapping[Any, Any]) -> dict[Expr, Any]:
    """Return each variable's value. Symbolic sizes that are not given come from the shapes."""
    named = {_name_of(key): value for key, value in given.items()}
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


def _name_of(key: Any) -> str:
    if isinstance(key, str):
        return normal_name(key)
    if isinstance(key, Expr) and key.op == "var":
        return key.name
    raise ArgumentError(f"a value is given for {key!r}, which is not a variable or a name")


def _mismatch(variable: Expr, found: str) -> ArgumentError:
    return ArgumentError(f"{variable.name} is declared as {show_type(variable)}, but {found}")


def _checked(variable: Expr, value: Any) -> Any:
    try:
        shape = np.shape(value)
    except ValueError:
        raise _mismatch(variable, "its rows differ in length") from None
    if len(shape) != variable.ndim:
        raise _mismatch(variable, f"has the shape {shape}")
    if isinstance(value, np.ndarray) and type(value) not in (np.ndarray, np.memmap):
        raise _mismatch(variable, f"is a {type(value).__name__}, whose own meaning would be lost")
    if isinstance(value, np.ndarray) and not _holds(value, variable.dtype):
        raise _mismatch(variable, f"has the dtype {value.dtype}")
    try:
        result = as_value(_converted(variable, value), variable.dtype)
    except (TypeError, ValueError, OverflowError) as error:
        raise _mismatch(variable, str(error)) from None
    low, high = variable.bounds
    if (low is not None and np.any(result < low)) or (high is not None and np.any(result > high)):
        found = spelled(value) if isinstance(value, int) else value
        raise _mismatch(variable, f"{found} is outside those bounds")
    return result


def _holds(array: np.ndarray[Any, Any], dtype: DType) -> bool:
    return array.dtype.kind in "iuO" if dtype is DType.INDEX else array.dtype.name == dtype


def _converted(variable: Expr, value: Any) -> Any:
    """Numbers and lists take the variable's dtype; an array already has it."""
    if not variable.shape:
        return const(value, variable.dtype).value
    if isinstance(value, np.ndarray):
        return value
    return np.array(value, object if variable.dtype is DType.INDEX else variable.dtype.numpy)


def _check_shape(variable: Expr, value: Any, values: Mapping[Expr, Any]) -> None:
    sizes = [size_expr(size) for size in variable.shape]
    expected = tuple(evaluate_bound(sizes, values))
    if value.shape != expected:
        raise _mismatch(variable, f"has the shape {value.shape} and not {expected}")
