"""An e-graph of Python terms, held in egglog.

egglog finds the matches and the congruences. As in egg, guards and right sides are the host's: they
need integers of any size, floats of any width, shapes and the analyses, none of which egglog has.
So each class keeps its terms here. The one of least weight is its *leader*, which stands for the
class in a match.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from operator import itemgetter
from types import TracebackType
from typing import Generic, Protocol, TypeVar

from eqsat.egraph.engine import Engine, Query
from eqsat.egraph.proofs import REORDERED, Reason
from eqsat.egraph.rules import RuleBook


class Member(Protocol):
    @property
    def op(self) -> str: ...


T = TypeVar("T", bound=Member)


class ConstantsMerged(Exception):
    """Two different constants, the arguments of this exception, were found to be equal."""


class EClass(Generic[T]):
    """Terms that are equal. Of those that weigh least, the oldest leads."""

    __slots__ = ("age", "leader", "members", "name", "rank")

    def __init__(self, term: T, weight: int, age: int) -> None:
        self.members, self.leader, self.age = [term], term, age
        self.rank = (weight, age)
        self.name = 0  # egglog has not heard of it


class EGraph(Generic[T]):
    """Use it in a `with` block. `may_merge` says whether two constants may share a class."""

    def __init__(
        self,
        rules: RuleBook[T],
        weigh: Callable[[T], int],
        may_merge: Callable[[T, T], bool] = lambda left, right: False,
    ) -> None:
        self.classes: dict[T, EClass[T]] = {}
        self.merges = 0
        self.nodes: dict[tuple[Hashable, tuple[T, ...]], T] = {}
        """For an operator and its operands, the term that they make."""
        self.unions: list[tuple[T, T, Reason]] | None = None
        """Set it to a list to have every union recorded, for a derivation."""
        self._birth: dict[T, int] = {}
        self.rules, self._weigh, self._may_merge = rules, weigh, may_merge
        self._engine: Engine | None = None
        self._operators: set[Hashable] = set()
        # Nodes reach egglog only when it is needed, which for many terms is never.
        self._waiting: list[tuple[Hashable, tuple[T, ...]]] = []
        self._named: dict[int, T] = {}
        self._is_stale = False
        self._matches: list[tuple[Query, T, list[T]]] = []
        self._reported: set[tuple[object, ...]] = set()

    def __enter__(self) -> EGraph[T]:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: object, trace: TracebackType | None
    ) -> None:
        # An interrupted engine is in an unknown state, so it is dropped: here, in its own thread.
        engine, self._engine = self._engine, None
        if engine and kind is None:
            engine.release()

    def class_of(self, term: T) -> EClass[T]:
        found = self.classes.get(term)
        if found is None:
            weight = -1 if term.op == "const" else self._weigh(term)
            age = self._birth[term] = len(self.classes)
            found = self.classes[term] = EClass(term, weight, age)
        return found

    def leader(self, term: T) -> T:
        found = self.classes.get(term)
        return found.leader if found else term

    def add_node(self, result: T, operator: Hashable, operands: Iterable[T]) -> None:
        """Say that `result` is `operator` on `operands`."""
        terms = (result, *operands)
        for term in terms:
            if term not in self.classes:
                self.class_of(term)
        twin = self.nodes.get(node := (operator, terms[1:]))
        if twin is not None:  # as `x + y` is for `y + x` with its operands swapped
            self.union(twin, result, REORDERED)
            return
        self.nodes[node] = result
        self._waiting.append((operator, terms))
        self._operators.add(operator)
        self._is_stale = True

    def union(self, left: T, right: T, reason: Reason) -> bool:
        """Say that two terms are equal, and return whether that is news."""
        if self.unions is not None and left is not right:
            self.unions.append((left, right, reason))
        kept, gone = self.class_of(left), self.class_of(right)
        if kept is gone:
            return False
        if self._engine and kept.name and gone.name:
            self._engine.union(kept.name, gone.name)
            self._is_stale = True
        self._merge(kept, gone)
        return True

    def _merge(self, kept: EClass[T], gone: EClass[T]) -> None:
        if kept.leader.op == gone.leader.op == "const" and not self._may_merge(
            kept.leader, gone.leader
        ):
            raise ConstantsMerged(kept.leader, gone.leader)
        if len(kept.members) < len(gone.members):
            kept, gone = gone, kept
        if gone.rank < kept.rank:
            kept.leader, kept.rank = gone.leader, gone.rank
        kept.members += gone.members
        kept.name, kept.age = kept.name or gone.name, min(kept.age, gone.age)
        for member in gone.members:
            self.classes[member] = kept
        self.merges += 1

    def search(self, within: Iterable[T] | None = None) -> list[tuple[Query, T, list[T]]]:
        """Restore congruence, and return the matches that are new or have new leaders in holes.

        With `within`, a match waits until its root is equal to one of these terms.
        """
        # Whoever names the terms rebuilds them too, so what a union makes possible is a new node.
        if self._is_stale and (self._waiting or within is None):
            self._step()
        classes, found = self.classes, []
        wanted = None if within is None else {classes[term] for term in within}
        for query, root, holes in self._matches:
            if wanted is None or classes[root] in wanted:
                leaders = [classes[hole].leader for hole in holes]
                if (key := (query, classes[root].age, *leaders)) not in self._reported:
                    self._reported.add(key)
                    found.append((query, root, leaders))
        return found

    def _loaded_engine(self) -> Engine:
        engine = self._engine = self._engine or Engine.acquire()
        for operator, terms in self._waiting:
            names = []
            for term in terms:
                eclass = self.classes[term]
                if not eclass.name:
                    eclass.name = engine.new_name()
                    self._named[eclass.name] = term
                names.append(eclass.name)
            engine.add(names[0], operator, names[1:])
        self._waiting.clear()
        return engine

    def _step(self) -> None:
        possible = self.rules.possible_with(self.rules.operators & self._operators)
        if not (possible or self.merges):
            return
        self._is_stale = False
        equal, matches = self._loaded_engine().step(possible)
        named, classes = self._named, self.classes
        pairs = [(named[a], named[b]) for a, b in equal if a in named and b in named]
        # egglog's order depends on what its engine did before; ours must not.
        if pairs := [(a, b) for a, b in pairs if classes[a] is not classes[b]]:
            self._merge_in_order(pairs)
        order, keyed = self.rules.positions, []
        for query, names in matches:
            terms = [named[name] for name in names]
            keyed.append((order[query], [classes[term].age for term in terms], query, terms))
        keyed.sort(key=itemgetter(0, 1))
        self._matches += [(query, terms[0], terms[1:]) for _, _, query, terms in keyed]

    def _merge_in_order(self, pairs: list[tuple[T, T]]) -> None:
        for left, right in pairs:
            kept, gone = self.classes[left], self.classes[right]
            if kept is not gone:
                self._merge(kept, gone)
        for eclass in {id(self.classes[left]): self.classes[left] for left, _ in pairs}.values():
            eclass.members.sort(key=self._birth.__getitem__)
