"""Tensor rules that have to compute axes, and so are written in Python."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from eqsat.ir import Expr, parse

Rewriter = Callable[[Expr], Expr | None]

# The variables of the rules' examples, with their axes.
_EXAMPLE_SHAPES = {
    "s": "", "u": "m", "v": "k", "w": "n", "A": "mk", "D": "mk", "B": "kn", "C": "nm",
    "S": "kk", "R": "kk", "T": "mkn",
}  # fmt: skip


@dataclass(frozen=True)
class PythonRule:
    """A named rewrite of terms whose operator is one of `ops`.

    A `fastmath` rule holds in any commutative ring, so it applies to integers always. `samples`
    are terms on which it fires, for `eqsat check`. One that `reads_deeply` sees through nests of
    its own operators, so it need not be applied at each of them.
    """

    name: str
    ops: frozenset[str]
    rewrite: Rewriter
    fastmath: bool
    samples: tuple[str, ...]
    reads_deeply: bool = False

    def apply(self, expr: Expr) -> list[Expr]:
        """Return the terms that this rule makes equal to `expr`."""
        result = self.rewrite(expr) if expr.op in self.ops else None
        return [] if result is None or result is expr else [result]

    def examples(self, rng: Any) -> Iterator[Expr]:
        """Yield the samples on random sizes, drawn from a NumPy generator."""
        sizes = {axis: int(rng.integers(3, 7)) for axis in "mkn"}
        declared = {
            name: f"float64{[sizes[axis] for axis in axes] or ''}"
            for name, axes in _EXAMPLE_SHAPES.items()
        }
        return (parse(sample.format(**sizes), declared) for sample in self.samples)


def rule(
    ops: Any, *samples: str, fastmath: bool = False, reads_deeply: bool = False
) -> Callable[[Rewriter], PythonRule]:
    """Make a rule, named after the function, for one operator or a collection of them."""
    operators = frozenset([ops] if isinstance(ops, str) else ops)
    return lambda rewrite: PythonRule(
        rewrite.__name__, operators, rewrite, fastmath, samples, reads_deeply
    )
