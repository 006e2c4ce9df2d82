"""What a traced function changes outside itself: containers, attributes and variables.

The function runs on copies. What it did to them becomes a store that the launcher repeats on every
call. The exception is a tally, an outside list or counter that the function only adds to: like
`print`, that happens when the function is traced and not again.
"""

import copy
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from eqsat.frontend.tracing.boundary.classify import is_immutable
from eqsat.frontend.tracing.interception import map_leaves, tracers_in
from eqsat.frontend.tracing.launcher import Source
from eqsat.frontend.tracing.standins.numbers import Number, value_now

ABSENT: Any = object()


class Store(NamedTuple):
    """The call `function(target, *arguments)`, whose arguments may hold stand-ins."""

    function: Callable[..., Any]
    target: Source
    arguments: tuple[Any, ...]


class NotATally(Exception):
    """A variable that looked like a tally is read elsewhere, or was given a traced value."""


@dataclass
class Effects:
    """Each entry of `pending` is asked, after the trace, for the stores that it has seen."""

    pending: list[Callable[[], Iterator[Store]]] = field(default_factory=list)
    _tallies: dict[Any, tuple[Callable[[], Any], Callable[[Any], None]]] = field(
        default_factory=dict
    )
    _scratch: dict[Any, Any] = field(default_factory=dict)
    read: set[Any] = field(default_factory=set)
    """The variables, and the ids of containers, that the trace depends on."""

    def stores(self) -> list[Store]:
        return [store for collect in self.pending for store in collect()]

    def watch_container(self, working: Any, source: Source) -> None:
        before = copy.copy(working)

        def collect() -> Iterator[Store]:
            if not _has_same_items(working, before):
                yield Store(refill, source, (copy.copy(working),))

        self.pending.append(collect)

    def tally(
        self, key: Any, value: Any, latest: Callable[[], Any], assign: Callable[[Any], None]
    ) -> Any:
        """Hand out a scratch copy of a tally. `latest` gives what was assigned to it, or ABSENT."""
        if key not in self._scratch:
            scratch = self._scratch[key] = copy.copy(value)

            def final() -> Any:
                return scratch if latest() is ABSENT else latest()

            def write(result: Any) -> None:
                if final() is scratch and not is_immutable(value):
                    refill(value, result)
                else:
                    assign(result)

            self._tallies[key, id(value)] = final, write
        return self._scratch[key]

    def is_tally(self, key: Any) -> bool:
        return key in self._scratch

    def settle_tallies(self) -> None:
        for keys, (final, _) in self._tallies.items():
            holds_data = any(type(x) is not Number or not x.is_size for x in tracers_in(final()))
            if holds_data or self.read.intersection(keys):
                raise NotATally
        for final, write in self._tallies.values():
            write(map_leaves(value_now, final()))


def can_be_tally(value: object) -> bool:
    if type(value) in (list, set):
        return all(map(is_immutable, value))  # type: ignore[call-overload]
    if isinstance(value, dict):
        return all(map(is_immutable, value.values()))
    return type(value) is int


def _has_same_items(left: Any, right: Any) -> bool:
    if isinstance(left, set):
        return bool(left == right)
    if isinstance(left, dict):
        return list(left) == list(right) and all(left[key] is right[key] for key in left)
    return len(left) == len(right) and all(a is b for a, b in zip(left, right, strict=True))


def refill(container: Any, items: Any) -> None:
    container.clear()
    (container.extend if isinstance(container, list) else container.update)(items)
