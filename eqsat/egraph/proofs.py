"""Reads back from an e-graph why two of its terms are equal, as a chain of rewrites.

Every union comes with a `Reason`. Say that `a // 1` was joined to `a` by the rule `div_one`, and
later `min(a // 1, b)` to `min(a, b)` with the reason "the same operator on these equal operands".
To explain the second, the first is looked up, and its step is shown in place: `min(a // 1, b)`
becomes `min(a, b)` by `div_one`.

The unions are the edges of a graph, and an explanation is a shortest path in it. An edge may rest
only on older ones, so explaining ends (Nieuwenhuis and Oliveras, 2005; Flatt and others, 2022).
None of this runs until someone asks for the steps.
"""

from __future__ import annotations

import heapq
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from itertools import groupby
from typing import Any, NamedTuple

from eqsat.egraph.engine import Pattern

# The procedures that a step may name in place of a rule.
NORMAL_FORM, BOUNDS, ASSUMPTION, FOLDING = "normal form", "bounds", "assumption", "folding"
SATURATION = "saturation"  # many steps in one, for a term that is too large to follow

_LONG_CHAIN, MAX_STEPS = 8, 100
_MEASURED_EDGES = 1000

Build = Callable[[Sequence[Any]], Any]


class Reason(NamedTuple):
    """The left term is `build(old)`. Its parts become `new`, and then `name` gives the right one.

    For a firing of a rule, `pattern` has matched the left term, with `new` in its holes.
    Without `build`, some `steps` may come first, through terms that the e-graph never held.
    """

    name: Any
    build: Build | None = None
    old: Sequence[Any] = ()
    new: Sequence[Any] = ()
    pattern: Pattern | None = None
    steps: Sequence[Link] = ()


REORDERED = Reason(NORMAL_FORM)


class Link(NamedTuple):
    """One step of a chain: the rule or procedure, and the term that it leads to."""

    name: Any
    term: Any
    is_backward: bool = False


Chain = list[Link]


def in_context(build: Build, old: Sequence[Any], chains: Sequence[Chain]) -> Chain:
    """Follow the chains of some parts within the whole. Steps by one rule are taken at once."""
    parts, pending = list(old), [chain[::-1] for chain in chains]
    whole: Chain = []
    while waiting := [k for k, chain in enumerate(pending) if chain]:
        # A step that another part has yet to reach waits for it, or it would be shown twice.
        later = {link.name for k in waiting for link in pending[k][:-1]}
        next_links = [pending[k][-1] for k in waiting]
        chosen = next((link for link in next_links if link.name not in later), next_links[0])
        for k in waiting:
            if pending[k][-1].name is chosen.name:
                parts[k] = pending[k].pop().term
        whole.append(chosen._replace(term=build(parts)))
    return whole


def shortened(chain: Chain) -> Chain:
    """Keep a chain short, since every step of it is built again for each term around it.

    A long one gets one step for each run of a rule. If that is not enough, its first steps are one.
    """
    if len(chain) <= _LONG_CHAIN:
        return chain
    runs = [list(run)[-1] for _, run in groupby(chain, lambda x: (x.name, x.is_backward))]
    if len(runs) <= MAX_STEPS:
        return runs
    return [Link(SATURATION, runs[-MAX_STEPS].term), *runs[1 - MAX_STEPS :]]


class _Edge(NamedTuple):
    left: Any
    right: Any
    reason: Reason
    length: int


class Proofs:
    """The equalities of one e-graph. `node(operator, operands)` makes the term of a row."""

    def __init__(
        self,
        unions: Iterable[tuple[Any, Any, Reason]],
        nodes: Mapping[tuple[Hashable, tuple[Any, ...]], Any],
        node: Callable[[Any, Sequence[Any]], Any],
    ) -> None:
        self._nodes, self._node = nodes, node
        self._edges: list[_Edge] = []
        self._touching: dict[Any, list[int]] = defaultdict(list)
        self._parents: dict[Any, Any] = {}
        self._chains: dict[int, Chain] = {}
        self._by_classes: dict[tuple[Hashable, ...], tuple[Any, ...]] = {}
        self._stale = deque(nodes)  # The rows that `_by_classes` may lack under their current key.
        self._users: dict[Any, list[Any]] = defaultdict(list)
        for row in nodes:
            for operand in row[1]:
                self._users[operand].append(row)
        for left, right, reason in unions:
            if reason.pattern is None:
                self._add(left, right, reason)
            else:
                self._add(self._instance(reason.pattern, reason.new), right, Reason(reason.name))
        self._restore_congruence()

    def chain(self, build: Build, old: Sequence[Any], new: Sequence[Any]) -> Chain:
        """The steps from `build(old)` to `build(new)`, whose parts are equal."""
        return self._within(Reason(NORMAL_FORM, build, old, new), len(self._edges))

    def _class(self, term: Any) -> Any:
        while (parent := self._parents.get(term, term)) is not term:
            self._parents[term] = term = self._parents.get(parent, parent)
        return term

    def _add(self, left: Any, right: Any, reason: Reason) -> None:
        if left is right:
            return
        parts = [
            pair for pair in zip(reason.old, reason.new, strict=True) if pair[0] is not pair[1]
        ]
        if any(self._class(old) is not self._class(new) for old, new in parts):
            self._restore_congruence()
        length = self._length(parts)
        for end in (left, right):
            self._touching[end].append(len(self._edges))
        self._edges.append(_Edge(left, right, reason, length))
        self._join(self._class(left), self._class(right))

    def _length(self, parts: list[tuple[Any, Any]]) -> int:
        """Count an edge's steps. Doing so takes a search, so a late edge is just taken as long."""
        count = len(self._edges)
        if parts and count > _MEASURED_EDGES:
            return count
        paths = [self._path(old, new, count) for old, new in parts]
        return sum(self._edges[number].length for path in paths for number in path) or 1

    def _join(self, gone: Any, kept: Any) -> None:
        if gone is not kept:
            if len(self._users[gone]) > len(self._users[kept]):
                gone, kept = kept, gone
            self._parents[gone] = kept
            self._stale += self._users[gone]
            self._users[kept] += self._users.pop(gone)

    def _restore_congruence(self) -> None:
        """egglog says that classes are equal but not why, so its congruences are found again."""
        while self._stale:
            operator, operands = row = self._stale.popleft()
            first = self._by_classes.setdefault((operator, *map(self._class, operands)), operands)
            twin, term = self._nodes[operator, first], self._nodes[row]
            if self._class(twin) is not self._class(term):
                self._add(twin, term, self._congruence(operator, first, operands))

    def _congruence(self, operator: Hashable, old: Sequence[Any], new: Sequence[Any]) -> Reason:
        return Reason(NORMAL_FORM, lambda operands: self._node(operator, operands), old, new)

    def _instance(self, pattern: Pattern, holes: Sequence[Any]) -> Any:
        """Return a pattern with its holes filled, and join that to the term which it matched."""
        if isinstance(pattern, int):
            return holes[pattern]
        operator, operands = pattern[0], [self._instance(part, holes) for part in pattern[1:]]
        if (operator, *map(self._class, operands)) not in self._by_classes:
            self._restore_congruence()
        matched = self._by_classes[operator, *map(self._class, operands)]
        instance = self._node(operator, operands)
        self._add(
            self._nodes[operator, matched], instance, self._congruence(operator, matched, operands)
        )
        return instance

    def _path(self, start: Any, goal: Any, before: int) -> list[int]:
        """The shortest way by Dijkstra's algorithm, over the edges that are older than `before`."""
        reached, queue = set(), [(0, list[int](), start)]
        while True:
            length, path, term = heapq.heappop(queue)
            if term is goal:
                return path
            if term not in reached:
                reached.add(term)
                for number in self._touching[term]:
                    left, right, _, more = self._edges[number]
                    if number < before and (end := left if right is term else right) not in reached:
                        heapq.heappush(queue, (length + more, [*path, number], end))

    def _between(self, start: Any, goal: Any, before: int) -> Chain:
        chain: Chain = []
        for number in self._path(start, goal, before):
            left, forward = self._edges[number].left, self._of_edge(number)
            if left is (chain[-1].term if chain else start):
                chain += forward
            else:
                ends = zip(forward, [left, *(link.term for link in forward)], strict=False)
                chain += [Link(x.name, end, not x.is_backward) for x, end in ends][::-1]
        return chain

    def _of_edge(self, number: int) -> Chain:
        if number not in self._chains:
            left, right, reason, _ = self._edges[number]
            chain = self._within(reason, number) if reason.build else [*reason.steps]
            if reason.build and (start := reason.build(reason.old)) is not left:
                chain.insert(0, Link(NORMAL_FORM, start))
            if not chain or chain[-1].term is not right:
                chain.append(Link(reason.name, right))
            self._chains[number] = chain
        return self._chains[number]

    def _within(self, reason: Reason, before: int) -> Chain:
        """A part is left as it is if the whole ends the same without it, as with a dead branch."""
        build, old, new = reason.build, reason.old, list(reason.new)
        assert build is not None
        goal = build(new)
        for k, part in enumerate(old):
            if part is not new[k] and build([*new[:k], part, *new[k + 1 :]]) is goal:
                new[k] = part
        chains = [self._between(*pair, before) for pair in zip(old, new, strict=True)]
        return in_context(build, old, chains)
