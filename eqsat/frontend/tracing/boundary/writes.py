"""What a traced function changes outside itself: containers, attributes, variables and output.

The function runs on copies. What it did to them becomes a store, which the launcher makes on every
call once the kernel has succeeded.
"""

import copy
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, NoReturn, Self

from eqsat.frontend.tracing.boundary.history import History, Retrace
from eqsat.frontend.tracing.launcher import Source

ABSENT: Any = object()


class Store(NamedTuple):
    """The call `function(target, *arguments)`, whose arguments may hold stand-ins."""

    function: Callable[..., Any]
    target: Source
    arguments: tuple[Any, ...]


Collector = Callable[[], Iterator[Store]]
"""It is asked, after the trace, for the stores that it has seen."""


def changes_to(working: Any, source: Source, history: History) -> Collector:
    """Watch the copy that the function gets of a list, a set or a dict."""
    before = copy.copy(working)

    def collect() -> Iterator[Store]:
        has_grown = isinstance(working, list) and len(working) > len(before)
        if has_grown and source.path not in history.is_log:
            history.is_log[source.path] = _has_same_items(working[: len(before)], before)
            raise Retrace
        if not _has_same_items(working, before):
            yield Store(_refill, source, (copy.copy(working),))

    return collect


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

    def stores(self) -> Iterator[Store]:
        if self._items:
            yield Store(list.extend, self._source, (self._items,))

    def _read(self, *_: Any) -> NoReturn:
        self._history.is_log[self._source.path] = False
        raise Retrace

    __getattr__ = __getitem__ = __setitem__ = __delitem__ = __iter__ = __len__ = __repr__ = _read
    __add__ = __radd__ = __mul__ = __rmul__ = __imul__ = __reduce_ex__ = _read
    __eq__ = __lt__ = __le__ = __gt__ = __ge__ = _read
    __class__ = property(_read)


def _has_same_items(left: Any, right: Any) -> bool:
    if isinstance(left, dict):
        return _has_same_items([*left, *left.values()], [*right, *right.values()])
    if isinstance(left, set):
        return set(map(id, left)) == set(map(id, right))
    return len(left) == len(right) and all(a is b for a, b in zip(left, right, strict=True))


def _refill(container: Any, items: Any) -> None:
    container.clear()
    (container.extend if isinstance(container, list) else container.update)(items)
