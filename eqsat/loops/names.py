"""Fresh names for loops, buffers and values."""

import weakref
from collections.abc import Callable, Iterable
from functools import wraps
from typing import TypeVar

from eqsat.ir import variables
from eqsat.ir.statements import Function, Stmt, walk

T = TypeVar("T")


def remembered(compute: Callable[[Stmt], T]) -> Callable[[Stmt], T]:
    """Keep a fact about a statement while it lives, so that a step costs only what it changes.

    The key is the statement's identity, since its hash would walk it.
    """
    known: dict[int, tuple[weakref.ref[Stmt], T]] = {}

    @wraps(compute)
    def lookup(stmt: Stmt) -> T:
        key = id(stmt)
        if key not in known:
            known[key] = weakref.ref(stmt, lambda _: known.pop(key, None)), compute(stmt)
        return known[key][1]

    return lookup


@remembered
def names_bound_in(stmt: Stmt) -> frozenset[str]:
    return frozenset(variable.name for each in walk(stmt) for variable in each.binds)


class Names:
    """Hands out names that differ from each other and from those taken at the start."""

    def __init__(self, taken: Iterable[str]) -> None:
        self.taken = set(taken)
        self._last: dict[str, int] = {}

    @classmethod
    def of(cls, function: Function) -> "Names":
        return cls(set(variables(function.params)).union(*map(names_bound_in, function.body.stmts)))

    def fresh(self, stem: str) -> str:
        """Return `stem` itself if it is free, and otherwise `stem` with a number."""
        name = stem
        while name in self.taken:
            self._last[stem] = self._last.get(stem, 0) + 1
            name = self.numbered(stem, self._last[stem])
        self.taken.add(name)
        return name

    def numbered(self, stem: str, number: int) -> str:
        return f"{stem}{'_' * stem[-1].isdigit()}{number}"
