"""Nested functions as values, and the variables that they hold."""

from collections.abc import Hashable
from typing import NamedTuple

from eqsat.frontend.source.builder.branching import for_each_option
from eqsat.frontend.source.builder.frame import Frame
from eqsat.frontend.source.builder.kinds import UNBOUND, Kind, Record, Union, within
from eqsat.frontend.source.builder.values import (
    Value,
    record,
)
from eqsat.frontend.source.errors import Unsupported
from eqsat.frontend.source.syntax.definitions import Definition


class Closure(NamedTuple):
    """The form of a nested function. Its items are its defaults, then the variables in `captured`.

    Until it leaves the function `owner` that defined it, it captures nothing, and so sees that
    function's variables as they are when it is called.
    """

    definition: Definition
    owner: Hashable = None
    captured: tuple[str, ...] = ()


def closed(frame: Frame, value: Value, depth: int = 0) -> Value:
    """Give each of this frame's closures in a value the variables that it reads."""
    form = value.form
    if isinstance(form, Closure) and form.owner == frame.key:
        if depth > len(frame.definition.locals):
            raise Unsupported("nested functions that call each other are not supported")
        names = [name for name in form.definition.free_variables if name != form.definition.name]
        values = [closed(frame, frame.variables.get(n, Value(UNBOUND)), depth + 1) for n in names]
        return record(Closure(form.definition, None, tuple(names)), [*value.items, *values])
    if isinstance(value.kind, Union) and any(f.owner == frame.key for f in closures_in(value.kind)):
        return for_each_option(frame, lambda option: closed(frame, option, depth), value)
    if value.items:
        return record(form, [closed(frame, item, depth) for item in value.items])
    return value


def closures_in(kind: Kind) -> list[Closure]:
    forms = (each.form for each in within(kind) if isinstance(each, Record))
    return [form for form in forms if isinstance(form, Closure)]


def check_not_captured(frame: Frame, name: str) -> None:
    """Refuse to assign a variable of which a closure that came back from a call holds a copy."""
    own = frame.definition
    held = (value for each, value in frame.variables.items() if each != name)
    for form in (form for value in held for form in closures_in(value.kind)):
        if name in form.captured and form.definition.owner_of(name) is own:
            raise Unsupported(f"{name} cannot change while a function or a generator holds it")
