"""The budget of a simplification, and the record of what it did."""

from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from eqsat.errors import ArgumentError, Place, spelled
from eqsat.ir import Expr

MAX_BUDGET = 500_000


@dataclass(frozen=True)
class Budget:
    """Limits for each e-graph: on nodes beyond the input's and on iterations, never on time."""

    nodes: int = 2000
    iterations: int = 30

    def __post_init__(self) -> None:
        for name, limit in (("max_nodes", self.nodes), ("max_iterations", self.iterations)):
            if type(limit) is not int or not 0 <= limit <= MAX_BUDGET:
                wanted = f"an int from 0 to {MAX_BUDGET}"
                raise ArgumentError(f"{name} must be {wanted}, not {spelled(limit)}")


DEFAULT_BUDGET = Budget()
LIGHT_BUDGET = Budget(nodes=400, iterations=8)


class StopReason(StrEnum):
    """Why a search ended. Of several searches, the report gives the reason that comes last here."""

    SATURATED = "saturated"
    NO_PROGRESS = "no_progress"
    ITERATION_LIMIT = "iteration_limit"
    NODE_LIMIT = "node_limit"

    def __repr__(self) -> str:
        return repr(self.value)


_STOP_REASONS = list(StopReason)


class Round(NamedTuple):
    """The best terms after one round, their joint cost, and the size of the e-graph."""

    terms: tuple[Expr, ...]
    cost: float
    nodes: int

    @property
    def term(self) -> Expr:
        return self.terms[0]


class Node(NamedTuple):
    label: str
    children: tuple[int, ...]


@dataclass(frozen=True)
class Snapshot:
    """An e-graph as plain data. `chosen` gives the position of each extracted node in its class."""

    classes: dict[int, list[Node]] = field(default_factory=dict)
    roots: tuple[int, ...] = ()
    chosen: dict[int, int] = field(default_factory=dict)


Obstacle = int | str | Exception
"""What stops a rule at a match: the place of a test in its guard, a reason, or an error."""


class Match(NamedTuple):
    """What a rule made of one match: a `right` side, or else an `obstacle`.

    `leader` gives the lightest term that has by then been found equal to `left`.
    """

    place: Place | None
    names: dict[str, Expr]
    left: Expr
    right: Expr | None
    obstacle: Obstacle | None
    is_news: bool
    leader: Callable[[], Expr]


@dataclass
class Trace:
    """Collects what the searches report. Rounds and the snapshot are kept only if `is_detailed`."""

    is_detailed: bool = False
    fired: Counter[str] = field(default_factory=Counter)
    # For each rule that a report asks about, its first match of each outcome.
    watched: dict[str, dict[Hashable, Match]] = field(default_factory=dict)
    # The rules whose patterns had a say in which groupings and spellings were added.
    seeded_for: set[str] = field(default_factory=set)
    stop_reason: StopReason = StopReason.SATURATED
    explosive: dict[str, None] = field(default_factory=dict)
    too_large: dict[Expr, None] = field(default_factory=dict)  # They were not multiplied out.
    rounds: list[Round] = field(default_factory=list)
    graph: Snapshot = field(default_factory=Snapshot)

    def offer(self, graph: Snapshot) -> None:
        """Keep the picture of the e-graph in which the most happened."""
        self.graph = max(graph, self.graph, key=lambda g: sum(map(len, g.classes.values())))

    def stopped(self, reason: StopReason, growth: Counter[str]) -> None:
        """Note the end of a search. `growth` counts the nodes that each rule has lately added."""
        self.stop_reason = max(self.stop_reason, reason, key=_STOP_REASONS.index)
        if reason in (StopReason.ITERATION_LIMIT, StopReason.NODE_LIMIT):
            most = max(growth.values(), default=0)
            culprits = [name for name, nodes in growth.most_common() if nodes and 4 * nodes >= most]
            self.explosive |= dict.fromkeys(culprits)
