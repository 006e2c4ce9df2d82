"""Joins the chains of several e-graphs and scopes into one derivation of whole expressions.

The simplifier tries things and keeps the cheapest. Each attempt is noted here as "this list of
expressions became that one", with a function that can tell how. Only the attempts on the way from
the input to the result are ever asked.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

from eqsat.egraph.proofs import NORMAL_FORM, SATURATION, Chain, Link
from eqsat.errors import Place
from eqsat.ir import Expr, postorder

MAX_NODES = 2000
"""Each step is a whole expression, so a derivation of a larger one would take quadratic time."""

Roots = tuple[Expr, ...]


@dataclass(frozen=True)
class Step:
    """`before` becomes `after` by `rule`, which names a rule or a procedure."""

    rule: str
    before: Any
    after: Any
    place: Place | None = field(default=None, repr=False)
    """Where the rule is written, if it is in a file."""
    is_backward: bool = field(default=False, repr=False)
    """Whether the rule is read from right to left."""


class Attempts:
    """What has been made of some expressions, within one scope."""

    def __init__(self, roots: Sequence[Expr]) -> None:
        self._start = tuple(roots)
        self._origins: dict[Roots, tuple[Roots, Callable[[], Chain]]] = {}

    def note(
        self, before: Sequence[Expr], after: Sequence[Expr], how: Callable[[], Chain] = list
    ) -> None:
        """`how` gives steps whose terms are lists of expressions. The normal form does the rest."""
        if tuple(after) not in (self._start, tuple(before)):
            self._origins.setdefault(tuple(after), (tuple(before), how))

    def chain(self, results: Sequence[Expr]) -> Chain:
        parts, after = [], tuple(results)
        while after != self._start:
            before, how = self._origins[after]
            parts.append([*_within_limits(before, after, how), Link(NORMAL_FORM, after)])
            after = before
        return [link._replace(term=tuple(link.term)) for part in parts[::-1] for link in part]


def _within_limits(before: Roots, after: Roots, how: Callable[[], Chain]) -> Chain:
    try:
        return how() if len(postorder(before)) <= MAX_NODES else [Link(SATURATION, after)]
    except RecursionError:
        return [Link(SATURATION, after)]


def steps_of(start: Roots, chain: Chain, as_given: Callable[[list[Expr]], Any]) -> list[Step]:
    """Drop the steps that change nothing, and any stretch that comes back to where it began."""
    kept: Chain = [Link(None, start)]
    places = {start: 0}
    for link in chain:
        if link.name is kept[-1].name is NORMAL_FORM:
            del places[kept.pop().term]
        if link.term in places:
            for dropped in kept[places[link.term] + 1 :]:
                del places[dropped.term]
            del kept[len(places) :]
        else:
            places[link.term] = len(kept)
            kept.append(link)
    return [
        Step(
            getattr(link.name, "name", link.name),
            as_given(list(previous.term)),
            as_given(list(link.term)),
            getattr(link.name, "place", None),
            link.is_backward and not isinstance(link.name, str),
        )
        for previous, link in pairwise(kept)
    ]
