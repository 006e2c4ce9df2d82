"""Picks one node for each class so that the whole result, with its sharing, is cheap.

The exact problem is NP-hard, so this is hill climbing: one class changes its node at a time, while
that saves. It starts from the input, from the cheapest trees, from the trees that are cheapest if
each node's price is split among all that could share it, and from each plan of the tensor form.
"""

import heapq
from collections import Counter
from collections.abc import Callable, Container, Sequence
from typing import NamedTuple

from eqsat.ir import Expr

_HUGE = 1e300  # a tree can be exponentially larger than its graph
_MAX_SWEEPS = 4
_MAX_PLANS, _PLAN_DISCOUNT = 6, 1e-6
_FREE_WORK, _WORK_A_CLASS = 20_000, 20  # a climb's steps, which would else be quadratic


class Option(NamedTuple):
    """A node of a class. Classes are numbers here."""

    node: Expr
    price: float
    children: tuple[int, ...]


Choice = dict[int, Option]
# For a node such as a solve: the class of the matrix that it factorises, and the price of that.
Factors = Callable[[Expr], tuple[int, float] | None]


def extract(
    options: dict[int, list[Option]],
    roots: Sequence[int],
    originals: Container[Expr],
    plans: Sequence[Container[Expr]],
    factors: Factors,
) -> Choice:
    """Return the chosen node of each class that the roots need, operands first."""
    options, plain = _with_factorisations(options, factors)
    familiar = _cheapest_trees(options, lambda o: 0 if o.node in originals else o.price)
    starts = [familiar, _cheapest_trees(options, lambda option: option.price)]
    starts.append(_cheapest_trees(options, _shared_price(options, familiar, roots)))
    starts += [_cheapest_trees(options, _favouring(plan)) for plan in plans[-_MAX_PLANS:] if plan]
    climbs = [_Climb(options, start, roots) for start in starts]
    for climb in climbs:
        climb.run()
    best = min(climbs, key=lambda climb: climb.cost).needed()
    return {eclass: plain.get(option, option) for eclass, option in best.items() if eclass >= 0}


def _with_factorisations(
    options: dict[int, list[Option]], factors: Factors
) -> tuple[dict[int, list[Option]], dict[Option, Option]]:
    """Give each factorisation a class, with a negative number, so that its users can share it.

    Also return, for each option that has gained such a child, what it was before.
    """
    extended = {eclass: group.copy() for eclass, group in options.items()}
    plain = {}
    for eclass, group in options.items():
        for place, option in enumerate(group):
            if (found := factors(option.node)) is not None:
                extended[~found[0]] = [Option(option.node, found[1], ())]
                user = option._replace(children=(*option.children, ~found[0]))
                extended[eclass][place], plain[user] = user, option
    return extended, plain


def _favouring(plan: Container[Expr]) -> Callable[[Option], float]:
    return lambda option: option.price * (_PLAN_DISCOUNT if option.node in plan else 1)


def _shared_price(
    options: dict[int, list[Option]], current: Choice, roots: Sequence[int]
) -> Callable[[Option], float]:
    """Split a node's price among the classes in use that could read it, as with a reciprocal."""
    readers: Counter[int] = Counter()
    for eclass in _Climb(options, current, roots).needed():
        readers.update({child for option in options[eclass] for child in option.children})
    shares = {o.node: readers[eclass] or 1 for eclass, group in options.items() for o in group}
    return lambda option: option.price / shares[option.node]


def _cheapest_trees(options: dict[int, list[Option]], price: Callable[[Option], float]) -> Choice:
    """Knuth's extension of Dijkstra's algorithm. Children are settled first, so no cycle forms."""
    flat = [(eclass, option) for eclass, group in options.items() for option in group]
    waiting = [len(set(option.children)) for _, option in flat]
    users: dict[int, list[int]] = {}
    for number, (_, option) in enumerate(flat):
        for child in set(option.children):
            users.setdefault(child, []).append(number)
    ready = [
        (price(option), number) for number, (_, option) in enumerate(flat) if not option.children
    ]
    heapq.heapify(ready)
    costs: dict[int, float] = {}
    choice: Choice = {}
    while ready:
        cost, number = heapq.heappop(ready)
        eclass, option = flat[number]
        if eclass in choice:
            continue
        choice[eclass], costs[eclass] = option, cost
        for user in users.get(eclass, ()):
            waiting[user] -= 1
            if not waiting[user] and flat[user][0] not in choice:
                parent = flat[user][1]
                total = price(parent) + sum([costs[child] for child in set(parent.children)])
                heapq.heappush(ready, (min(total, _HUGE), user))
    return choice


class _Climb:
    """A choice, with a count of each class's users, so that a change is priced where it acts."""

    def __init__(self, options: dict[int, list[Option]], choice: Choice, roots: Sequence[int]):
        self._options, self._choice, self._roots = options, choice, roots
        self._users: Counter[int] = Counter()
        self._work = _FREE_WORK + _WORK_A_CLASS * len(options)
        self.cost = self._count(roots, 1)

    def _count(self, classes: Sequence[int], change: int) -> float:
        """Add or remove a user of each class, and return the price of what that starts or ends."""
        total: float = 0
        pending, users, edge = list(classes), self._users, int(change > 0)
        while pending:
            eclass = pending.pop()
            users[eclass] += change
            self._work -= 1
            if users[eclass] == edge:
                option = self._choice[eclass]
                total += option.price
                pending += option.children
        return total

    def run(self) -> None:
        for _ in range(_MAX_SWEEPS):
            before = self.cost
            for eclass in self.needed():
                for option in self._options[eclass]:
                    if (
                        self._users[eclass]
                        and option is not self._choice[eclass]
                        and self._work > 0
                    ):
                        self._try(eclass, option)
            if self.cost == before:
                return

    def _try(self, eclass: int, option: Option) -> None:
        current, users = self._choice[eclass], self._users[eclass]
        added = option.price + self._count(option.children, 1)
        if self._users[eclass] > users:  # the option needs its own class, as `x * 1.0` does
            self._count(option.children, -1)
            return
        saved = current.price + self._count(current.children, -1)
        if added < saved and not self._reaches(option.children, eclass):
            self._choice[eclass] = option
            self.cost += added - saved
        else:
            self._count(current.children, 1)
            self._count(option.children, -1)

    def _reaches(self, starts: Sequence[int], target: int) -> bool:
        seen, pending = set(starts), list(starts)
        while pending and target not in seen:
            fresh = set(self._choice[pending.pop()].children) - seen
            seen |= fresh
            pending += fresh
        self._work -= len(seen)
        return target in seen

    def needed(self) -> Choice:
        order: Choice = {}
        pending = [(root, False) for root in reversed(self._roots)]
        while pending:
            eclass, is_ready = pending.pop()
            if is_ready:
                order[eclass] = self._choice[eclass]
            elif eclass not in order:
                pending.append((eclass, True))
                pending += [(child, False) for child in self._choice[eclass].children]
        return order
