"""Assumptions such as `x < 0 or x > 9`. What holds under each of their alternatives holds."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, TypeVar

from eqsat.arith.congruence import Contradiction
from eqsat.arith.terms import Term

if TYPE_CHECKING:
    from eqsat.arith.analysis import Analysis

MAX_DISJUNCTIONS = 4  # the latest are kept; each is looked at without the others
MAX_ALTERNATIVES = 8

T = TypeVar("T")


def alternatives_of(condition: Term, negation: Callable[[Term], Term]) -> tuple[Term, ...]:
    """Return conditions of which one must hold for this one to, or nothing."""
    if condition.op == "not" and condition.args[0].op == "and":
        return tuple(map(negation, condition.args[0].args))
    return condition.args if condition.op == "or" else ()


class Disjunction:
    """One such assumption in one scope, with an inner scope for each alternative."""

    def __init__(self, alternatives: tuple[Term, ...], support: int) -> None:
        self.alternatives, self.support = alternatives, support
        self._scopes: list[Analysis] | None = None

    def copy(self) -> Disjunction:
        """Return the same assumption, for a scope with other facts."""
        return Disjunction(self.alternatives, self.support)

    def answers(self, outer: Analysis, question: Callable[[Analysis], T]) -> Iterator[T]:
        """Yield the answer under each alternative that is not seen to be impossible."""
        if self._scopes is None:
            self._scopes = []
            for alternative in self.alternatives:
                with suppress(Contradiction):
                    self._scopes.append(outer.case(alternative))
        for scope in self._scopes:
            try:
                answer = question(scope)
            except Contradiction:
                continue
            yield answer
