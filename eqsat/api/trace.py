"""`trace`, which turns a NumPy function into an expression."""

from collections.abc import Callable
from typing import Any

from eqsat.api import parameter_order
from eqsat.api.decorated import Decorated
from eqsat.errors import ArgumentError
from eqsat.frontend.tracing.pure import trace_expressions


def trace(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Return what a NumPy function computes, as an expression, or a list for several results.

    Each array and float among the example arguments becomes a variable with its dtype and shape,
    named after its parameter. So does an array that the function reads from outside, under the
    name that it has there. Any other value, such as an int, is taken as a constant. A function
    that changes anything outside itself, or that branches on a variable, is refused.
    """
    if not callable(function):
        raise ArgumentError(f"trace takes a function, not {type(function).__name__}")
    plain = function.__wrapped__ if isinstance(function, Decorated) else function
    results, inputs = trace_expressions(plain, args, kwargs)
    parameter_order.remember(inputs)
    return results
