"""Rules as an e-graph runs them: a query for egglog, and a function that builds the result."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import lru_cache
from typing import Any, Generic, TypeVar

from eqsat.arith import Facts
from eqsat.egraph.engine import Pattern, Query
from eqsat.egraph.progress import Obstacle
from eqsat.egraph.templates import Inapplicable
from eqsat.errors import Place
from eqsat.ir import Expr
from eqsat.rulefile import is_literal_variable

T = TypeVar("T")

NO_VALUE = "a bound that it uses is not known, or its arithmetic on literals has no value"


class Rule(ABC, Generic[T]):
    """All of `patterns` must match, and the first is the left side.

    A *hole* is a numbered variable of the patterns. It matches the same class wherever it recurs.
    """

    name: str
    place: Place | None
    patterns: tuple[Pattern, ...]
    _holes: "Holes"
    builds_left = False
    """Whether `apply` makes a left side of its own, since the pattern shows only a part of it."""

    @property
    def slots(self) -> dict[str, int]:
        """The hole of each variable."""
        return self._holes.slots

    def fits(self, holes: Sequence[Any]) -> bool:
        """Whether the holes that must hold literals do."""
        return True

    @abstractmethod
    def apply(self, root: T, holes: Sequence[Any], facts: Facts) -> tuple[T, T] | Obstacle:
        """Return two terms that the rule makes equal, or what keeps it from that."""


def first_failure(
    guard: Sequence[Callable[[Any, Facts], bool]], holes: Sequence[Any], facts: Facts
) -> int | None:
    """Return the place of the first test that is not seen to hold."""
    try:
        for holds in guard:
            if not holds(holes, facts):
                break
        else:
            return None
    except Inapplicable:
        pass
    return guard.index(holds)


class Holes:
    """Numbers the holes of one rule's patterns, in their order of appearance."""

    def __init__(self) -> None:
        self.count = 0
        self.slots: dict[str, int] = {}
        self.literals: list[int] = []
        """The holes of `c0`, `c1` and so on."""
        self.numbers: list[tuple[int, Any]] = []
        """The holes that must hold one particular literal."""

    def fresh(self) -> int:
        self.count += 1
        return self.count - 1

    def of_variable(self, variable: Expr) -> int:
        return self.named(variable.name, is_literal_variable(variable))

    def named(self, name: str, is_literal: bool) -> int:
        if name not in self.slots:
            self.slots[name] = self.fresh()
            self.literals += [self.count - 1] * is_literal
        return self.slots[name]

    def of_number(self, number: Any) -> int:
        self.numbers.append((self.count, number))
        return self.fresh()


class RuleBook(Generic[T]):
    """Rules in their order. Those with the same patterns share a query, and so one search."""

    def __init__(self, rules: Iterable[Rule[T]]) -> None:
        self.by_query: dict[Query, list[Rule[T]]] = {}
        for rule in rules:
            self.by_query.setdefault(Query.of(rule.patterns), []).append(rule)
        self.positions = {query: position for position, query in enumerate(self.by_query)}
        self.operators = frozenset[Hashable]().union(*(query.operators for query in self.by_query))
        self.possible_with = lru_cache(maxsize=1024)(self._possible_with)

    def _possible_with(self, operators: frozenset[Hashable]) -> tuple[Query, ...]:
        """A query is run only if all its operators occur."""
        return tuple([query for query in self.by_query if query.operators <= operators])
