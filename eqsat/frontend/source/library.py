"""The table of library functions and methods that a scripted function may call."""

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, TypeVar

from eqsat.frontend.source.values import Value

Handler = Callable[..., Value]
_H = TypeVar("_H", bound=Handler)

HANDLERS: dict[Any, Handler] = {}
"""Each takes the frame and then the call's arguments, none of which is a union."""

REPLACEMENTS: dict[Any, Callable[..., Any]] = {}
"""Functions of the prelude that are called instead."""

TAKE_UNIONS: set[Any] = set()
"""Functions whose handlers take unions of numbers, and need no branch on the tag."""


class Method(NamedTuple):
    """The form of a record that holds a method's receiver."""

    owner: type
    name: str


class NotHandled(Exception):
    """Raised by a handler for a form of its function that it leaves to the tracer."""


def handles(*functions: Hashable) -> Callable[[_H], _H]:
    def register(handler: _H) -> _H:
        HANDLERS.update(dict.fromkeys(functions, handler))
        return handler

    return register
