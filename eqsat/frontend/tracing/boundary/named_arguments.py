"""Finds what stands for a function's parameters in its kernel, for assumptions to speak of."""

import inspect
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from eqsat.errors import TypeCheckError
from eqsat.frontend.tracing.interception import Arguments, Function, Options
from eqsat.frontend.tracing.standins.array import Traced
from eqsat.frontend.tracing.standins.numbers import Number
from eqsat.frontend.tracing.trace import Role, current_trace
from eqsat.ir import DType, Expr, as_dtype, const
from eqsat.ir.sizes import size_expr


def by_name(
    names: Sequence[str], plain: Function, twin: Function, args: Arguments, options: Options
) -> dict[str, Any]:
    """The stand-ins for some parameters. `twin` is the copy of `plain` that has their defaults."""
    found: dict[str, Any] = {}
    with suppress(TypeError, ValueError):  # The call itself reports arguments that do not bind.
        found.update(inspect.signature(plain).bind(*args, **options).arguments)
        if not found.keys() >= set(names):
            for name, parameter in inspect.signature(twin).parameters.items():
                found.setdefault(name, parameter.default)
    return {name: found[name] for name in names if name in found}


def terms_of(stand_ins: dict[str, Any]) -> dict[str, Expr]:
    """Their values on entry. Only arrays and numbers have any."""
    found = {}
    for name, value in stand_ins.items():
        with suppress(TypeCheckError):  # No dtype holds such a number.
            if type(value) is Traced:
                found[name] = value.storage.initial
            elif type(value) is Number:
                found[name] = _parameter_for(value)
            elif type(value) in (bool, int, float):
                found[name] = const(value)
            elif issubclass(type(value), np.number | np.bool_):
                found[name] = const(value.item(), as_dtype(value.dtype))
    return found


def _parameter_for(number: Number) -> Expr:
    """A number is passed in each dtype in which it is used. Take one that the terms have."""
    for variable, entry in current_trace().inputs.items():
        is_same = entry.role is Role.NUMBER and entry.source == number.entry.source
        if is_same and variable.dtype.is_float != number.is_int:
            return variable
    return size_expr(number.as_size()) if number.is_int else number.as_parameter(DType.FLOAT64)
