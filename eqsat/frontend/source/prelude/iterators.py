"""Iterators. A `next_` function takes the state of one, and returns its next element or DONE."""

from typing import Any

from eqsat.frontend.source.table import take

DONE = object()


def next_mapped(function: Any, source: Any) -> Any:
    taken = take(source)
    return function(*taken[0]) if taken else DONE


def next_filtered(function: Any, source: Any) -> Any:
    for item in source:
        if item if function is None else function(item):
            return item
    return DONE


def all_filtered(function: Any, source: Any) -> Any:
    return [item for item in source if (item if function is None else function(item))]


def next_present(source: Any) -> Any:
    """The source gives None for an element that is left out, and else a tuple of that element."""
    for wrapped in source:
        if wrapped is not None:
            return wrapped[0]
    return DONE


def next_numbered(source: Any, numbers: Any) -> Any:
    taken = take(source)
    return (next(numbers), taken[0]) if taken else DONE


def next_zipped(strict: Any, first: Any, *rest: Any) -> Any:
    taken = take(first)
    if not rest:
        return (taken[0],) if taken else DONE
    if taken:
        others = next_zipped(False, *rest)
        if others is not DONE:
            return (taken[0], *others)
    if strict and (taken or _any_has_more(*rest)):
        raise ValueError("zip() arguments differ in length")
    return DONE


def _any_has_more(first: Any, *rest: Any) -> Any:
    return bool(take(first)) or (bool(rest) and _any_has_more(*rest))


def next_chained(sources: Any, current: Any) -> Any:
    """`current` is a list that holds the iterator in hand, once there is one."""
    while True:
        taken = take(current[0]) if current else None
        if taken:
            return taken[0]
        following = take(sources)
        if not following:
            return DONE
        if current:
            current.pop()
        current.append(iter(following[0]))


def all_chained(*sources: Any) -> Any:
    return [item for source in sources for item in source]


def all_accumulated(source: Any, function: Any, initial: Any) -> Any:
    totals = [] if initial is None else [initial]
    for item in source:
        if totals:
            item = totals[-1] + item if function is None else function(totals[-1], item)
        totals.append(item)
    return totals


def next_accumulated(source: Any, function: Any, initial: Any, total: Any) -> Any:
    """`total` is a list that holds the last element given, once there is one."""
    if initial is not None and not total:
        total.append(initial)
        return initial
    taken = take(source)
    if not taken:
        return DONE
    item = taken[0]
    if total:
        item = total.pop() + item if function is None else function(total.pop(), item)
    total.append(item)
    return item
