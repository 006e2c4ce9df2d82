"""Fresh names for loops, buffers and values."""

from collections.abc import Iterable

from eqsat.ir import variables
from eqsat.ir.statements import Function, walk


class Names:
    """Hands out names that differ from each other and from those taken at the start."""

    def __init__(self, taken: Iterable[str]) -> None:
        self._taken = set(taken)
        self._last: dict[str, int] = {}

    @classmethod
    def of(cls, function: Function) -> "Names":
        bound = [variable.name for stmt in walk(function.body) for variable in stmt.binds]
        return cls([*variables(function.params), *bound])

    def fresh(self, stem: str) -> str:
        """Return `stem` itself if it is free, and otherwise `stem` with a number."""
        name = stem
        while name in self._taken:
            self._last[stem] = self._last.get(stem, 0) + 1
            name = f"{stem}{'_' * stem[-1].isdigit()}{self._last[stem]}"
        self._taken.add(name)
        return name
