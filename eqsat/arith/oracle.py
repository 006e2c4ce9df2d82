"""What the searches of `elimination` and `quotients` may ask of the `Analysis` that runs them."""

from typing import Protocol

from eqsat.arith.congruence import Congruences
from eqsat.arith.fact_index import FactIndex
from eqsat.arith.intervals import Interval
from eqsat.arith.terms import Polynomial, Ring, Term

Limit = tuple[Polynomial, Polynomial]  # one that is not negative, and an atom's cofactor in it


class Oracle(Protocol):
    ring: Ring
    congruences: Congruences
    inequalities: FactIndex[Polynomial]
    related_support: int
    limits: dict[tuple[Term, int], list[Limit]]

    def bounds(self, term: Term) -> Interval: ...
    def interval(self, polynomial: Polynomial) -> Interval: ...
    def is_at_least(self, polynomial: Polynomial, least: int) -> bool: ...
