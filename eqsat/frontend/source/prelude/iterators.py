"""The steps of iterators. Each takes an iterator's state and returns its next element, or DONE."""

from typing import Any

DONE = object()


def next_mapped(function: Any, source: Any) -> Any:
    for items in source:
        return function(*items)
    return DONE


def next_filtered(function: Any, source: Any) -> Any:
    for item in source:
        if item if function is None else function(item):
            return item
    return DONE


def next_present(source: Any) -> Any:
    """The source gives None for an element that is left out, and else a tuple of that element."""
    for wrapped in source:
        if wrapped is not None:
            return wrapped[0]
    return DONE


def next_numbered(source: Any, numbers: Any) -> Any:
    for item in source:
        return next(numbers), item
    return DONE


def next_zipped(strict: Any, first: Any, *rest: Any) -> Any:
    for item in first:
        if not rest:
            return (item,)
        others = next_zipped(False, *rest)
        if others is not DONE:
            return (item, *others)
        if strict:
            raise ValueError("zip() arguments differ in length")
        return DONE
    if strict and rest and any(True for other in rest for _ in other):
        raise ValueError("zip() arguments differ in length")
    return DONE


def next_chained(sources: Any, current: Any) -> Any:
    """`current` is a list that holds the iterator in hand, once there is one."""
    while True:
        for inner in current:
            for item in inner:
                return item
        for source in sources:
            current.clear()
            current.append(iter(source))
            break
        else:
            return DONE


def next_accumulated(source: Any, function: Any, initial: Any, total: Any) -> Any:
    """`total` is a list that holds the last element given, once there is one."""
    if initial is not None and not total:
        total.append(initial)
        return initial
    for item in source:
        if total:
            total[0] = total[0] + item if function is None else function(total[0], item)
        else:
            total.append(item)
        return total[0]
    return DONE
