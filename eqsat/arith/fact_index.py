"""Facts filed under their atoms, so that a question costs the same however many there are."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import chain, combinations, islice
from typing import Generic, TypeVar

from eqsat.arith.terms import Polynomial, Term
from eqsat.polynomial import atoms_of

CROWD = 32  # facts about one atom; among more, a question reads those that suit it
_MAX_PAIRED_ATOMS = 8

T = TypeVar("T")
Key = Term | frozenset[Term]


class FactIndex(Generic[T]):
    """All the facts of one kind in a scope, under each atom and each pair of atoms."""

    def __init__(self, outer: FactIndex[T] | None) -> None:
        self._filed: dict[Key, list[T]] = outer._filed.copy() if outer else {}
        self._own: set[Key] = set()  # the other lists are shared with another scope
        self._count = len(outer) if outer else 0
        if outer:
            outer._own.clear()

    def __len__(self) -> int:
        return self._count

    def __contains__(self, atom: Term) -> bool:
        return atom in self._filed

    def add(self, polynomial: Polynomial, fact: T) -> None:
        self._count += 1
        for key in chain[Key](atoms_of(polynomial), _pairs(polynomial)):
            if key not in self._own:
                self._own.add(key)
                self._filed[key] = [*self._filed.get(key, ())]
            self._filed[key].append(fact)

    def of(self, atom: Term) -> Sequence[T]:
        return self._filed.get(atom, ())

    def about(self, polynomial: Polynomial, atom: Term | None = None) -> Iterable[T]:
        """Return the facts that have an atom of the polynomial, or that have `atom` if it is given.

        Of a crowd, these are the ones with two atoms of the polynomial, the first, which are the
        assumptions nearest to the input, and the last, which are about the innermost scope.
        """
        if not self._count:
            return ()
        keys: list[Key] = [atom] if atom else [*atoms_of(polynomial)]
        if sum(len(self._filed.get(key, ())) for key in keys) > CROWD:
            keys[:0] = [pair for pair in _pairs(polynomial) if not atom or atom in pair]
        found: dict[int, T] = {}
        for key in keys:
            found |= {id(fact): fact for fact in ends_of(self._filed.get(key, ()), CROWD)}
            if len(found) >= 2 * CROWD:
                break
        return found.values()


def ends_of(facts: Sequence[T], count: int) -> Sequence[T]:
    """Return this many of the first and last facts."""
    return facts if len(facts) <= count else [*facts[: count // 2], *facts[-count // 2 :]]


def _pairs(polynomial: Polynomial) -> Iterable[frozenset[Term]]:
    return map(frozenset, combinations(islice(atoms_of(polynomial), _MAX_PAIRED_ATOMS), 2))
