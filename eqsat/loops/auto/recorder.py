"""Applies steps to a function, and keeps the list of them."""

from collections.abc import Callable, Sequence
from typing import Any

from eqsat.ir import DType, Expr, Size, variables
from eqsat.ir.names import Names
from eqsat.ir.statements import For, Function, Let
from eqsat.loops import transforms
from eqsat.loops.auto.nests import Loop, Nest
from eqsat.loops.costs import nominal
from eqsat.loops.rewriting import find_loop
from eqsat.loops.transforms import Step

# A guess at a tile size that depends on symbolic sizes: long enough for a vector loop.
COMPUTED_FACTOR = 256


class Recorder:
    """A function in the course of being scheduled for registers of `vector_bytes`."""

    def __init__(self, function: Function, vector_bytes: int, names: Names) -> None:
        self.function, self.vector_bytes, self.fresh = function, vector_bytes, names.fresh
        self.steps: list[Step] = []
        sizes = [each for each in variables(function.params).values() if each.dtype is DType.INDEX]
        self._sizes = {size: nominal(size) for size in sizes if not size.shape}

    def apply(self, transform: Callable[..., Function], *args: Any, **options: Any) -> None:
        step = Step(transform, args, options)
        self.function = step(self.function)
        self.steps.append(step)

    def nest(self, loop: str | For) -> Nest:
        """Analyse the nest that a loop leads, as it stands now."""
        outermost = find_loop(self.function, loop) if isinstance(loop, str) else loop
        return Nest(self.function, self._sizes, outermost)

    def split(self, loop: str, factor: Size) -> tuple[str, str]:
        names = self.fresh(f"{loop}o"), self.fresh(f"{loop}i")
        self.apply(transforms.split, loop, factor, names=names)
        if isinstance(factor, Expr):
            lets = [stmt for stmt in self.function.body.stmts if isinstance(stmt, Let)]
            self._sizes |= {let.var: COMPUTED_FACTOR for let in lets if let.value is factor}
        return names

    def vectorize(self, loop: str, lanes: int = 0) -> None:
        self.apply(transforms.vectorize, loop, *([lanes] if lanes else []))

    def reorder(self, old: Sequence[str], new: Sequence[str]) -> None:
        if list(old) != list(new):
            self.apply(transforms.reorder, *new)

    def flatten(self, loops: Sequence[str], **options: bool) -> str:
        if len(loops) == 1:
            return loops[0]
        name = self.fresh("".join(loops))
        self.apply(transforms.flatten, *loops, name=name, **options)
        return name


def names_of(loops: Sequence[Loop]) -> list[str]:
    return [loop.name for loop in loops]
