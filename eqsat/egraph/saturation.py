"""The one place where a rule is matched, applied and recorded, whatever it is about.

An iteration asks egglog for the new matches of every rule, has each rule check its guard and build
its right side, and merges that into the class that matched. The two kinds of e-graph, `index` and
`general`, differ only around this: in which terms they add, and in how they pick a result.
"""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Generic

from eqsat.arith import Facts
from eqsat.egraph.graph import EGraph, T
from eqsat.egraph.progress import Match, Obstacle
from eqsat.egraph.proofs import Proofs, Reason
from eqsat.egraph.rules import Rule, RuleBook
from eqsat.egraph.settings import Settings
from eqsat.ir import Expr
from eqsat.lazy import cached_property


class Saturation(ABC, Generic[T]):
    """One e-graph, of terms that all have a value wherever its input has one."""

    def __init__(
        self,
        rules: RuleBook[T],
        facts: Facts,
        settings: Settings,
        weigh: Callable[[T], int],
        may_merge: Callable[[T, T], bool] = lambda left, right: False,
    ) -> None:
        self.graph = EGraph(rules, weigh, may_merge)
        self._facts = facts
        self._costs, self._budget, self._trace = settings.costs, settings.budget, settings.trace
        self.graph.unions = [] if self._trace.is_detailed else None
        self._applied: set[tuple[object, ...]] = set()
        self._growth: Counter[str] = Counter()

    @cached_property
    def proofs(self) -> Proofs:
        return Proofs(self.graph.unions or (), self.graph.nodes, self._node)

    def _apply_rules(self, within: Iterable[T] | None = None) -> None:
        """Fire the rules at each new match, or at those whose root equals a term `within`."""
        classes, facts, watched = self.graph.classes, self._facts, self._trace.watched
        for query, root, holes in self.graph.search(within):
            if self._is_full():
                return
            values, where = self._values(holes), None
            for rule in self.graph.rules.by_query[query]:
                if self._is_settled(root) or not rule.fits(values):
                    continue
                where = where or tuple([classes[term] for term in (root, *holes)])
                if (rule, where) in self._applied:
                    continue  # On other leaders it would only give a congruent term.
                outcome = rule.apply(root, values, facts)
                if watched and rule.name in watched:
                    self._note(rule, root, holes, outcome)
                if isinstance(outcome, tuple):
                    self._applied.add((rule, where))
                    self._fire(rule, *outcome, holes)

    def _is_news(self, left: T, right: T) -> bool:
        classes = self.graph.classes
        return left is not right and classes.get(left, left) is not classes.get(right)

    def _note(
        self, rule: Rule[T], root: T, holes: list[T], outcome: tuple[T, T] | Obstacle
    ) -> None:
        sides, obstacle = (outcome, None) if isinstance(outcome, tuple) else (None, outcome)
        is_news = sides is not None and self._is_news(*sides)
        kind = (
            rule.place,
            is_news,
            obstacle if isinstance(obstacle, int) else type(obstacle).__name__,
        )
        if kind not in (matches := self._trace.watched[rule.name]):
            written = self._expression
            names = {name: written(holes[hole]) for name, hole in rule.slots.items()}
            left, right = map(written, sides) if sides else (written(root), None)
            assert left is not None
            matches[kind] = Match(
                rule.place, names, left, right, obstacle, is_news,
                lambda: written(self.graph.leader(root)),
            )  # fmt: skip

    def _fire(self, rule: Rule[T], left: T, right: T, holes: Sequence[T]) -> None:
        size, is_news = self._size(), self._is_news(left, right)
        if is_news:
            self._trace.fired[rule.name] += 1  # It is counted first, as a failed union lists rules.
        pattern = None if rule.builds_left else rule.patterns[0]
        self._union(left, right, Reason(rule, new=holes if pattern else (), pattern=pattern))
        if is_news:
            self._growth[rule.name] += self._size() - size

    def _union(self, left: T, right: T, reason: Reason) -> None:
        self.graph.union(left, right, reason)

    def _values(self, holes: list[T]) -> Sequence[Any]:
        """The holes as the rules read them."""
        return holes

    def _is_settled(self, root: T) -> bool:
        """Whether no rule could improve on a class any more."""
        return False

    @abstractmethod
    def _expression(self, term: T) -> Expr:
        """Return a term as a report shows it."""

    @abstractmethod
    def _size(self) -> int:
        """Return how many terms there are, to tell which rules make the e-graph grow."""

    @abstractmethod
    def _is_full(self) -> bool:
        """Whether the budget of nodes is spent."""

    @abstractmethod
    def _node(self, operator: Any, operands: Sequence[T]) -> T:
        """Return the term that a row of the e-graph stands for."""
