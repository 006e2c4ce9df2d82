"""Iteration: walking over a sequence by position, and iterators, which are as lazy as Python's.

An iterator is a record. One over sequences, such as a `zip` of two lists, starts out with no state,
so that a loop which is its only user can count through it. Before anything else can get hold of it,
it is `started`: it gains a position on the heap, which all its holders share.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from eqsat.frontend.source import prelude
from eqsat.frontend.source.builder.branching import choose, for_each_option
from eqsat.frontend.source.builder.frame import Frame
from eqsat.frontend.source.builder.kinds import (
    INDEX,
    Kind,
    List,
    Record,
    Static,
    Union,
    VariableTuple,
    describe,
    is_sequence,
    options_of,
    within,
)
from eqsat.frontend.source.builder.storage import copy_elements, element_at
from eqsat.frontend.source.builder.values import Value, literal, record, static, unsuited
from eqsat.frontend.source.errors import Unsupported
from eqsat.frontend.source.operations import sequences
from eqsat.frontend.source.operations.arithmetic import decided, plain
from eqsat.frontend.source.operations.ranges import named
from eqsat.ir import DType, const
from eqsat.ir.statements import Primitive

DONE = static(prelude.iterators.DONE)
PAST_ANY_END = literal(DType.INDEX.limits[1])


class Walk(NamedTuple):
    """How to visit an iterable by position. `length` can change if one of `lists` is resized."""

    length: Callable[[], Value]
    item: Callable[[Value], Value]
    lists: tuple[List, ...] = ()


class Walked(NamedTuple):
    """The form of an iterator with no state. `walk` takes the frame and the record's items.

    It is `inert` if getting an element does nothing that could be noticed.
    """

    type: type
    walk: Callable[..., Walk]
    inert: bool = True


class Stepped(NamedTuple):
    """The form of an iterator whose items are the arguments of `step`, a function of the prelude.

    With no `step`, they are something that can be walked, and a list that holds the position.
    """

    type: type
    step: Callable[..., Any] | None = None


class Deferred(NamedTuple):
    """The form of an iterator with no state yet, which cannot be walked by position.

    Both functions take the record's items: `start` gives it a state, and `collect`, of the prelude,
    lists all its elements with plain loops, which the passes can unroll.
    """

    type: type
    start: Callable[..., Value]
    collect: Callable[..., Any]


def _has_form(kind: Kind, *form: type) -> bool:
    return any(isinstance(k, Record) and isinstance(k.form, form) for k in options_of(kind))


def is_iterator(value: Value) -> bool:
    return _has_form(value.kind, Walked, Stepped, Deferred)


def can_walk(value: Value) -> bool:
    return not _has_form(value.kind, Stepped, Deferred)


def is_inert(value: Value) -> bool:
    forms = (option.form for option in options_of(value.kind) if isinstance(option, Record))
    return can_walk(value) and all(form.inert for form in forms if isinstance(form, Walked))


def flat(values: Value) -> Value:
    """Return `a.flat`, given `a.ravel()`."""
    return record(Walked(np.flatiter, walk_of), [values])


def behind_flat(value: Value) -> Value:
    """Return the array for `a.flat`, which also serves as one, and any other value as it is."""
    while isinstance(value.form, Walked | Stepped) and value.form.type is np.flatiter:
        value = value.items[0]
    return value


def started(frame: Frame, value: Value) -> Value:
    """Give a state to an iterator that has none. Return any other value as it is."""
    if not _has_form(value.kind, Walked, Deferred):
        return value
    return for_each_option(
        frame, lambda each: iterator(frame, each) if is_iterator(each) else each, value
    )


def iterator(frame: Frame, source: Value) -> Value:
    """Return `iter(source)`."""

    def of_option(option: Value) -> Value:
        if isinstance(option.form, Stepped):
            return option
        if isinstance(option.form, Deferred):
            return option.form.start(frame, *option.items)
        walk_of(frame, option)  # raises if it is not iterable
        kind = VariableTuple(INDEX)
        position = Value(kind, (copy_elements(frame, record(tuple, [literal(0)]), kind),))
        own = option.form.type if isinstance(option.form, Walked) else type(iter(()))
        return record(Stepped(own), [option, position])

    return for_each_option(frame, of_option, source)


def advance(
    frame: Frame,
    running: Value,
    at_end: Callable[[], Value],
    then: Callable[[Value], Value] = lambda item: item,
) -> Value:
    """Return `then` of the next element of an iterator that has a state, or else `at_end()`."""

    def of_option(option: Value) -> Value:
        if not isinstance(option.form, Stepped):
            raise unsuited(f"'{describe(option.kind)}' object is not an iterator", option)
        if option.form.step is None:
            return by_position(*option.items)
        outcome = frame.call(option.form.step, *option.items)
        return for_each_option(
            frame, lambda v: at_end() if v.kind == DONE.kind else then(v), outcome
        )

    def by_position(source: Value, state: Value) -> Value:
        walk, position = walk_of(frame, source), element_at(frame, state, const(0))
        has_more = named(frame, plain("lt", position, walk.length()))
        # A list may grow, but its iterator stays finished.
        following = plain("where", has_more, plain("add", position, 1), PAST_ANY_END)
        frame.emit(Primitive("list_set", (state.expr, const(0), following.expr)))
        return choose(frame, has_more, lambda: then(walk.item(position)), at_end)

    return for_each_option(frame, of_option, running)


def walk_of(frame: Frame, source: Value) -> Walk:
    """`can_walk` must hold."""
    if isinstance(source.kind, Union):
        return Walk(
            lambda: for_each_option(frame, lambda each: walk_of(frame, each).length(), source),
            lambda k: for_each_option(frame, lambda each: walk_of(frame, each).item(k), source),
            tuple(each for each in within(source.kind) if isinstance(each, List)),
        )
    if isinstance(source.form, Walked):
        return source.form.walk(frame, *source.items)
    if isinstance(source.kind, Static) and isinstance(source.kind.value, str):
        source = frame.outside.constant(tuple(source.kind.value))
    if isinstance(source.kind, Static) and isinstance(source.kind.value, Iterable):
        raise Unsupported(f"a {describe(source.kind)} cannot be iterated here. Use a list")
    if not (source.is_array or source.form is range or is_sequence(source.kind)):
        raise unsuited(f"'{describe(source.kind)}' object is not iterable", source)
    if source.is_tuple and len(source.items) > sequences.MAX_SELECTED:
        source = sequences.as_variable_tuple(frame, source)
    return Walk(
        partial(sequences.length, frame, source),
        lambda k: sequences.item_at(frame, source, frame.let(k.expr)),
        (source.kind,) if isinstance(source.kind, List) else (),
    )


def unpacked(frame: Frame, source: Value, before: int, after: int | None) -> Sequence[Value]:
    """Return the values for `a, b = source`, or with `after` for `a, *rest, z = source`."""
    if not is_inert(source):
        source = frame.call(list, source)
    walk = walk_of(frame, source)
    count, least = named(frame, walk.length()), before + (after or 0)
    too_few = f"not enough values to unpack (expected {'' if after is None else 'at least '}{least}"
    got = "" if count.known is None else f", got {count.known}"
    frame.raise_if(decided(plain("lt", count, least)), ValueError, f"{too_few}{got})")
    items = []
    if after is None:
        too_many = f"too many values to unpack (expected {before})"
        frame.raise_if(decided(plain("gt", count, before)), ValueError, too_many)
    else:
        middle = record(slice, [literal(before), plain("sub", count, after), literal(1)])
        items.append(sequences.get_item(frame, frame.call(list, source), middle))
        last = count if count.known is None else literal(count.known)
        items += [walk.item(plain("sub", last, back)) for back in range(after, 0, -1)]
    return [*(walk.item(literal(k)) for k in range(before)), *items]
