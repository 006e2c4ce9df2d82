"""Facts filed under their atoms, so that a question costs the same however many there are."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Generic, TypeVar

from eqsat.arith.polynomial import Polynomial, atoms_of
from eqsat.arith.terms import Term

MAX_FACTS_AN_ATOM = 32  # the latest are kept, since those are about the innermost scope

T = TypeVar("T")


class FactIndex(Generic[T]):
    """The facts of one kind in a scope. Its length counts all that were ever added."""

    def __init__(self, outer: FactIndex[T] | None) -> None:
        self.by_atom: dict[Term, tuple[T, ...]] = outer.by_atom.copy() if outer else {}
        self._count = len(outer) if outer else 0

    def __len__(self) -> int:
        return self._count

    def add(self, polynomial: Polynomial, fact: T) -> None:
        self._count += 1
        for atom in atoms_of(polynomial):
            self.by_atom[atom] = (*self.of(atom)[1 - MAX_FACTS_AN_ATOM :], fact)

    def of(self, atom: Term) -> tuple[T, ...]:
        return self.by_atom.get(atom, ())

    def about(self, polynomial: Polynomial) -> Iterable[T]:
        """Return each fact that has an atom of the polynomial, or some of them if they are many."""
        found: dict[int, T] = {}
        for monomial in polynomial if self._count else ():
            for atom in monomial:
                for fact in self.by_atom.get(atom, ()):
                    found[id(fact)] = fact
            if len(found) >= MAX_FACTS_AN_ATOM:
                break
        return found.values()
