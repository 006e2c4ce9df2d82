"""What each primitive does in the reference interpreter, on Python's and NumPy's own objects."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from eqsat.errors import OutOfRangeError
from eqsat.ir.expr import Expr
from eqsat.ir.sizes import size_expr
from eqsat.ir.views import VIEW_OPERATORS


def numpy_view(view: Expr, evaluate: Callable[..., list[Any]]) -> Any:
    """Evaluate a tensor so that, if it is a view of a buffer, it shares the buffer's memory."""
    if view.op not in VIEW_OPERATORS:
        return evaluate(view)[0]
    whole = np.asarray(numpy_view(view.args[0], evaluate))
    shape = evaluate(*map(size_expr, view.shape))
    if view.op == "transpose":
        return whole.transpose(view.attrs[0])
    if view.op == "reshape":
        return whole.reshape(shape)
    starts = evaluate(*map(size_expr, view.attrs[0]))
    return whole[tuple(map(_window, whole.shape, starts, view.attrs[1], shape))]


def _window(size: int, start: int, step: int, count: int) -> slice:
    if count == 0:
        return slice(0)
    last = start + (count - 1) * step
    if count < 0 or not (0 <= start < size and 0 <= last < size):
        raise OutOfRangeError(f"the slice from {start} to {last} leaves an axis of {size}")
    return slice(start, last + step if last + step >= 0 else None, step)


def _at_position(operation: Callable[..., Any], spare: int = 0) -> Callable[..., Any]:
    def checked(items: list[Any], position: int, *value: Any) -> Any:
        if not 0 <= position < len(items) + spare:
            raise OutOfRangeError(f"position {position} is outside a list of {len(items)}")
        return operation(items, position, *value)

    return checked


ON_VALUES: dict[str, Callable[..., Any]] = {
    "shape_of": np.shape,
    "rank_of": np.ndim,
    "same_dtype": operator.is_,
    "undefined": lambda: None,
    "tuple_new": lambda *items: items,
    "tuple_get": operator.getitem,
    "list_new": lambda *items: list(items),
    "list_len": len,
    "list_get": _at_position(operator.getitem),
    "list_set": _at_position(operator.setitem),
    "list_append": list.append,
    "list_insert": _at_position(list.insert, spare=1),
    "list_delete": _at_position(operator.delitem),
    "array_ref": lambda array: array,
    "array_step": lambda array, *window: array[_window(len(array), *window)],
    "array_open": lambda array: (*array.shape, array),
    "assign": lambda target, value: np.copyto(target, value),
}
