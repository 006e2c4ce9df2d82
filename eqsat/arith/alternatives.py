"""Assumptions such as `x < 0 or x > 9`. What holds under each of their alternatives holds."""

from collections.abc import Callable
from typing import NamedTuple

from eqsat.arith.terms import Term

MAX_DISJUNCTIONS = 4  # for one question; each is looked at without the others
MAX_ALTERNATIVES = 8


def alternatives_of(condition: Term, negation: Callable[[Term], Term]) -> tuple[Term, ...]:
    """Return conditions of which one must hold for this one to, or nothing."""
    if condition.op == "not" and condition.args[0].op == "and":
        return tuple(map(negation, condition.args[0].args))
    return condition.args if condition.op == "or" else ()


class Disjunction(NamedTuple):
    alternatives: tuple[Term, ...]
    support: int
