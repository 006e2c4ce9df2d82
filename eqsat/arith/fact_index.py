"""Facts filed under their atoms, so that a question costs the same however many there are."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import chain, combinations
from typing import TypeVar

from eqsat.arith.terms import Polynomial, Term
from eqsat.polynomial import atoms_of

CROWD = 32  # facts about one atom; among more, a question reads those that suit it
_MAX_PAIRED_ATOMS = 8

T = TypeVar("T")
Key = Term | frozenset[Term]


class FactIndex(dict[Key, list[T]]):
    """All the facts of one kind in a scope, under each atom and each pair of atoms."""

    __slots__ = ("_own", "count")

    def __init__(self, outer: FactIndex[T] | None) -> None:
        self._own: set[Key] = set()  # the other lists are shared with another scope
        self.count: int = 0
        if outer:
            self.update(outer)
            self.count = outer.count
            outer._own.clear()

    def add(self, polynomial: Polynomial, fact: T) -> None:
        self.count += 1
        atoms = atoms_of(polynomial)
        for key in chain[Key](atoms, _pairs(atoms)):
            if key not in self._own:
                self._own.add(key)
                self[key] = [*self.get(key, ())]
            self[key].append(fact)

    def about(self, polynomial: Polynomial, atom: Term | None = None) -> Iterable[T]:
        """Return the facts that have an atom of the polynomial, or that have `atom` if it is given.

        Of a crowd, these are the ones with two atoms of the polynomial, the first, which are the
        assumptions nearest to the input, and the last, which are about the innermost scope.
        """
        if not self:
            return ()
        keys: list[Key] = [atom] if atom else [*atoms_of(polynomial)]
        if len(keys) == 1 and len(only := self.get(keys[0], ())) <= CROWD:
            return only
        filed = [fact for key in keys for fact in self.get(key, ())[: CROWD + 1]]
        if len(filed) <= CROWD:
            return dict(zip(map(id, filed), filed, strict=True)).values()
        keys[:0] = [pair for pair in _pairs(atoms_of(polynomial)) if not atom or atom in pair]
        found: dict[int, T] = {}
        for key in keys:
            found |= {id(fact): fact for fact in ends_of(self.get(key, ()), CROWD)}
            if len(found) >= 2 * CROWD:
                break
        return found.values()


def ends_of(facts: Sequence[T], count: int) -> Sequence[T]:
    """Return this many of the first and last facts."""
    return facts if len(facts) <= count else [*facts[: count // 2], *facts[-count // 2 :]]


def _pairs(atoms: Sequence[Term]) -> Iterable[frozenset[Term]]:
    return map(frozenset, combinations(atoms[:_MAX_PAIRED_ATOMS], 2))
