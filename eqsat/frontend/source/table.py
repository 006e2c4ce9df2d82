"""The table of library functions and methods that a scripted function may call."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from eqsat.frontend.source.builder.values import Value

_F = TypeVar("_F", bound=Callable[..., Any])

HANDLERS: dict[Any, Callable[..., Value]] = {}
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


@dataclass(frozen=True)
class Intrinsic:
    """A function for the prelude and for desugared code, which has a handler and no Python."""

    name: str

    def __call__(self, *args: Any) -> Any:
        raise TypeError(f"{self.name} exists only in compiled code")


is_or_equals = Intrinsic("is_or_equals")
"""How lists and tuples compare their elements."""
refuse = Intrinsic("refuse")
"""Refuses the call with this cause, at the user's line."""
fail_like = Intrinsic("fail_like")
"""Takes a class of exceptions, and a function with arguments on which it raises one."""
take = Intrinsic("take")
"""Gives a tuple of an iterator's next element, or None."""
generator = Intrinsic("generator")
"""See `Desugarer._generator`."""


def _register(table: dict[Any, Any], *functions: Hashable) -> Callable[[_F], _F]:
    def register(entry: _F) -> _F:
        table.update(dict.fromkeys(functions, entry))
        return entry

    return register


def handles(*functions: Hashable) -> Callable[[_F], _F]:
    return _register(HANDLERS, *functions)


def replaces(*functions: Hashable) -> Callable[[_F], _F]:
    return _register(REPLACEMENTS, *functions)
