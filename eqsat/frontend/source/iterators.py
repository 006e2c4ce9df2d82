"""Iterators that variables hold.

An iterator is compiled as a sequence, which walking does not use up. So a variable holds it with
a record of its uses, and a second use is an error where Python would go on from the first.
"""

import itertools

import numpy as np

from eqsat.frontend.source import sequences
from eqsat.frontend.source.arithmetic import plain
from eqsat.frontend.source.branching import for_each_option
from eqsat.frontend.source.errors import ScriptTypeError
from eqsat.frontend.source.frame import Frame
from eqsat.frontend.source.kinds import Kind, List, Record, VariableTuple, options_of
from eqsat.frontend.source.storage import copy_elements
from eqsat.frontend.source.values import Value, literal, record
from eqsat.ir.statements import Primitive

COMPUTED_AS_LISTS = (
    map, filter, itertools.chain, itertools.accumulate, itertools.repeat, np.ndenumerate,
)  # fmt: skip
_WALKED_IN_PLACE = (zip, enumerate, reversed, itertools.product)


class _Held:
    """The form of an iterator in a variable. Its items are the iterator and a list of its uses."""


def as_iterator(items: Value) -> Value:
    """Note that a new list stands for an iterator."""
    if isinstance(items.kind, List):
        items.kind.site.for_iterator = True
    return items


def _is_iterator(kind: Kind) -> bool:
    if isinstance(kind, List):
        return kind.site.holds_iterators
    return isinstance(kind, Record) and kind.form in _WALKED_IN_PLACE


def held(frame: Frame, value: Value) -> Value:
    """Return what a variable holds when it is given this value."""

    def hold(option: Value) -> Value:
        if not _is_iterator(option.kind):
            return option
        kind = VariableTuple(literal(True).kind)
        uses = Value(kind, (copy_elements(frame, record(tuple, []), kind),))
        return record(_Held, [option, uses])

    in_prelude = frame.caller_place is not None
    if in_prelude or not any(map(_is_iterator, options_of(value.kind))):
        return value
    return for_each_option(frame, hold, value)


def taken(frame: Frame, name: str, value: Value, *, uses_up: bool) -> Value:
    """Return the value that a variable was given."""

    def take(option: Value) -> Value:
        if option.form is not _Held:
            return option
        iterator, uses = option.items
        if uses_up:
            cause = f"the iterator {name!r} is used a second time. Keep its elements in a list"
            is_used = plain("gt", sequences.length(frame, uses), 0)
            frame.raise_if(is_used.expr, ScriptTypeError, f"{frame.place}: {cause}")
            frame.emit(Primitive("list_append", (uses.expr, literal(True).expr)))
        return iterator

    is_held = any(isinstance(k, Record) and k.form is _Held for k in options_of(value.kind))
    return for_each_option(frame, take, value) if is_held else value
