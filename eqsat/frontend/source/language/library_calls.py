"""Calls of what is not written in Python: built-ins, methods and NumPy."""

import inspect
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from eqsat.frontend.source.boundary import guards
from eqsat.frontend.source.builder.branching import for_each_option
from eqsat.frontend.source.builder.constants import is_constant, python_value
from eqsat.frontend.source.builder.frame import Frame
from eqsat.frontend.source.builder.kinds import (
    FixedList,
    Static,
)
from eqsat.frontend.source.builder.values import (
    Value,
    is_number_or_union,
    is_permuted,
    replaced,
)
from eqsat.frontend.source.errors import Unsupported, fixed_list_write
from eqsat.frontend.source.library.traced import call_traced, is_traceable
from eqsat.frontend.source.operations.iterators import behind_flat
from eqsat.frontend.source.operations.list_dtypes import DtypeVaries, array_by_contents
from eqsat.frontend.source.operations.whole_arrays import as_numpy_orders
from eqsat.frontend.source.table import (
    HANDLERS,
    REPLACEMENTS,
    TAKE_UNIONS,
    Method,
    NotHandled,
)

Named = Mapping[str, Value]
# NumPy's functions of these names do something else.
_UNLIKE_FUNCTIONS = ("resize", "compress")


def is_numpy(callee: Value) -> bool:
    """Whether a function or a method is NumPy's, and so changes no list that it is given."""
    return _is_numpys(callee.kind.value if isinstance(callee.kind, Static) else callee.form)


def _is_numpys(function: object) -> bool:
    owner = function.owner if isinstance(function, Method) else function
    return isinstance(owner, np.ufunc) or str(getattr(owner, "__module__", "")).startswith("numpy")


def call_method(
    frame: Frame, method: Method, owner: Value, args: Sequence[Value], named: Named
) -> Value:
    if owner.form is FixedList and method.name not in ("index", "count", "copy"):
        raise fixed_list_write()
    if method.owner is list and method in HANDLERS:  # these store a union as it is
        return _handled(frame, HANDLERS[method], method.name, [owner, *args], named)
    if method in HANDLERS or method in REPLACEMENTS:
        return call_library(frame, method, [owner, *args], named)
    if (
        method.owner in (np.ndarray, np.generic)
        and hasattr(np, method.name)
        and method.name not in _UNLIKE_FUNCTIONS
    ):
        return call_library(frame, getattr(np, method.name), [owner, *args], named)
    if method.owner is str and all(map(is_constant, [owner, *args])) and not named:
        result = getattr(python_value(owner), method.name)(*map(python_value, args))
        is_list = isinstance(result, list)
        constant = frame.outside.constant(tuple(result) if is_list else result)
        return frame.call(list, constant) if is_list else constant
    raise Unsupported(f"the method {method.owner.__name__}.{method.name} is not supported")


def _handled(
    frame: Frame, handler: Callable[..., Value], name: str, args: Sequence[Value], named: Named
) -> Value:
    try:
        return handler(frame, *args, **named)
    except TypeError:
        try:
            inspect.signature(handler).bind(frame, *args, **named)
        except TypeError as error:
            raise NotHandled(f"this form of {name} is not supported: {error}") from None
        raise


def call_library(frame: Frame, function: Any, args: Sequence[Value], named: Named) -> Value:
    name = getattr(function, "__name__", None) or getattr(function, "name", "this object")
    key = function if isinstance(function, Hashable) else None
    if key in REPLACEMENTS:
        return frame.call(REPLACEMENTS[key], *args, named=named)
    if guards.python_function(getattr(function, "__func__", None)):
        owner = frame.outside.constant(function.__self__)
        return frame.call(function.__func__, owner, *args, named=named)
    if source := guards.python_function(function):
        return frame.call(source, *args, named=named)
    if isinstance(function, partial):
        watched = frame.outside.watched
        fixed = {key: watched(partial(function.keywords.get, key)) for key in function.keywords}
        first = watched(partial(getattr, function, "args")).items
        return frame.call(function.func, *first, *args, named={**fixed, **named})
    if key not in HANDLERS and not is_traceable(function):
        raise Unsupported(f"{name} cannot be called in a scripted function. Pass its result in")

    def call_options(*values: Value) -> Value:
        values = tuple(map(behind_flat, values)) if _is_numpys(function) else values
        keywords = dict(zip(named, values[len(args) :], strict=True))
        try:
            return _handled_or_traced(frame, function, name, values[: len(args)], keywords)
        except DtypeVaries as varies:
            items = varies.items
            if not any(_holds(value, items) for value in values):
                raise

        def with_array(array: Value) -> Value:
            return call_options(*(replaced(value, items, array) for value in values))

        return for_each_option(frame, with_array, array_by_contents(frame, items))

    if key in TAKE_UNIONS and all(map(is_number_or_union, args)):
        return call_options(*args, *named.values())
    return for_each_option(frame, call_options, *args, *named.values())


def _handled_or_traced(
    frame: Frame, function: Any, name: str, args: Sequence[Value], named: Named
) -> Value:
    try:
        if function in HANDLERS:
            result = _handled(frame, HANDLERS[function], name, args, named)
            is_plain = not (
                _is_numpys(function) and any(map(is_permuted, [*args, *named.values()]))
            )
            return (
                result if is_plain else as_numpy_orders(frame, _real(function), args, named, result)
            )
    except NotHandled as refusal:
        if not is_traceable(function):
            raise Unsupported(str(refusal)) from None
    result = call_traced(frame, function, args, named)
    return as_numpy_orders(frame, function, args, named, result)


def _real(function: Any) -> Any:
    return getattr(function.owner, function.name) if isinstance(function, Method) else function


def _holds(value: Value, part: Value) -> bool:
    return value is part or any(_holds(item, part) for item in value.items)
