"""What a traced function changes outside itself: containers, attributes, variables and output.

The function runs on copies. What it did to them becomes a store, which the launcher makes on every
call once the kernel has succeeded.
"""

import copy
import itertools
import operator
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, NoReturn, Self

from eqsat.frontend.tracing.boundary.history import History
from eqsat.frontend.tracing.launcher import Source

ABSENT: Any = object()


class DeferredWrite(NamedTuple):
    """The call `function(target, *arguments)`, whose arguments may hold stand-ins."""

    function: Callable[..., Any]
    target: Source
    arguments: tuple[Any, ...]


Collector = Callable[[], Iterator[DeferredWrite]]
"""It is asked, after the trace, for the stores that it has seen."""


def changes_to(working: Any, source: Source, history: History) -> Collector:
    """Watch the copy that the function gets of a list, a set or a dict."""
    before = copy.copy(working)

    def collect() -> Iterator[DeferredWrite]:
        has_grown = isinstance(working, list) and len(working) > len(before)
        if has_grown and source.path not in history.is_log:
            history.is_log[source.path] = all(map(operator.is_, working, before))
            raise history.retrace()
        for function, *arguments in _edits(before, working):
            yield DeferredWrite(function, source, tuple(arguments))

    return collect


def _edits(before: Any, after: Any) -> Iterator[tuple[Any, ...]]:
    """Only what has changed is written, since other threads may be changing the other items."""
    if isinstance(after, set):
        yield from ((set.discard, item) for item in before - after)
        yield from ((set.add, item) for item in after - before)
    elif isinstance(after, list):
        shared = min(len(before), len(after))
        changed = (k for k in range(shared) if before[k] is not after[k])
        yield from ((operator.setitem, k, after[k]) for k in changed)
        if len(before) != len(after):
            yield _replace_tail, shared, after[shared:]
    else:
        kept = list(itertools.takewhile(_follows(list(before)), after))
        yield from ((operator.delitem, key) for key in before.keys() - set(kept))
        unchanged = {key for key in kept if before[key] is after[key]}
        yield from ((operator.setitem, k, item) for k, item in after.items() if k not in unchanged)


def _follows(keys: list[Any]) -> Callable[[Any], bool]:
    """A test that is true of keys for as long as they come in this order, some left out."""
    remaining = iter(keys)
    return lambda key: key in remaining


def _replace_tail(items: list[Any], start: int, tail: list[Any]) -> None:
    items[start:] = tail


class Log:
    """Stands in for a list that is only appended to, so that one trace serves it at any length."""

    def __init__(self, source: Source, history: History) -> None:
        self._source, self._history, self._items = source, history, list[Any]()

    def append(self, item: Any, /) -> None:
        self._items.append(item)

    def extend(self, items: Iterable[Any], /) -> None:
        self._items.extend(items)

    def __iadd__(self, items: Iterable[Any]) -> Self:  # type: ignore[misc]
        self.extend(items)
        return self

    def stores(self) -> Iterator[DeferredWrite]:
        if self._items:
            yield DeferredWrite(list.extend, self._source, (self._items,))

    def _read(self, *_: Any) -> NoReturn:
        self._history.is_log[self._source.path] = False
        raise self._history.retrace()

    __getattr__ = __getitem__ = __setitem__ = __delitem__ = __iter__ = __len__ = __repr__ = _read
    __add__ = __radd__ = __mul__ = __rmul__ = __imul__ = __reduce_ex__ = _read
    __eq__ = __lt__ = __le__ = __gt__ = __ge__ = _read
    __class__ = property(_read)
