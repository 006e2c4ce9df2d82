"""Iteration spaces. Equal ones share their loop counters, and so the formulas built on them."""

from collections.abc import Sequence
from dataclasses import dataclass

from eqsat.arith import Facts
from eqsat.ir import Expr, Shape, make
from eqsat.ir.names import Names
from eqsat.loops.indices import ZERO, counter


@dataclass(frozen=True, eq=False)
class Space:
    """Loops from 0 to each of `extents`, outermost first. No extent is 1."""

    extents: Shape
    counters: tuple[Expr, ...]
    facts: Facts

    @property
    def is_empty(self) -> bool:
        return 0 in self.extents or self.facts.is_unreachable


class Spaces:
    """Holds the one `Space` of each shape.

    Inside a space no extent is 0. What must hold for empty loops too is simplified by `outside`.
    """

    def __init__(self, assume: Sequence[Expr], names: Names) -> None:
        self._assume, self._names = assume, names
        self.outside = Facts().given(*assume)
        self._counter_names: list[str] = []
        self._known: dict[Shape, Space] = {}

    def covering(self, shape: Shape) -> tuple[Space, tuple[Expr, ...]]:
        """Return the space that visits a shape, and the index that it gives each axis."""
        extents = tuple([size for size in shape if size != 1])
        if extents not in self._known:
            while len(self._counter_names) < len(extents):
                self._counter_names.append(self._names.fresh("axis"))
            counters = tuple(map(counter, self._counter_names, extents))
            pairs = zip(counters, extents, strict=True)
            below = [make("lt", [each, n]) for each, n in pairs if isinstance(n, Expr)]
            self._known[extents] = Space(extents, counters, Facts().given(*self._assume, *below))
        space = self._known[extents]
        remaining = iter(space.counters)
        return space, tuple([ZERO if size == 1 else next(remaining) for size in shape])
