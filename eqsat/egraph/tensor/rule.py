"""Tensor rules whose right sides have to compute axes, and so are written in Python.

They are matched like any other. `compose_transposes` asks egglog for a `transpose` node with an
operand in whose class there is another. A class may hold several such nodes with different axes,
so here a hole holds a `Tag`, which stands for one node and merges only with congruent ones.
"""

from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from eqsat.arith import Facts
from eqsat.egraph.rules import Rule
from eqsat.ir import ELEMENTWISE, Expr, parse

Rewriter = Callable[[Expr], Expr | None]

# The variables of the rules' examples, with their axes.
_EXAMPLE_SHAPES = {
    "s": "", "u": "m", "v": "k", "w": "n", "A": "mk", "D": "mk", "B": "kn", "C": "nm",
    "S": "kk", "R": "kk", "T": "mkn",
}  # fmt: skip


ANY_ELEMENTWISE = "elementwise"
TAG, OPERAND = "tag", "operand"


class Tag(NamedTuple):
    node: Expr
    is_whole: bool = False
    """Whether it stands for the term as it is written, and not for a node on classes."""
    op: str = "tag"


def kind_of(node: Expr) -> str:
    return ANY_ELEMENTWISE if node.op in ELEMENTWISE or node.op == "call" else node.op


def tag_operator(kind: str, is_whole: bool = False) -> Hashable:
    """The operator of the row that puts a tag in its node's class."""
    return ("whole" if is_whole else "node", kind)


@dataclass(frozen=True)
class PythonRule:
    """A named rewrite of a node of one of `kinds`, with an operand of one of `operands`.

    Without `operands` it reads a whole term at once, as a normal form does, and so is shown only
    the input and terms that lead their classes. A `fastmath` rule holds in any commutative ring, so
    it applies to integers always. `samples` are terms on which it fires, for `eqsat check`.
    """

    name: str
    kinds: tuple[str, ...]
    operands: tuple[str, ...]
    rewrite: Rewriter
    fastmath: bool
    samples: tuple[str, ...]

    def apply(self, expr: Expr) -> list[Expr]:
        """Return the terms that this rule makes equal to `expr`."""
        is_root = expr.op in self.kinds or kind_of(expr) in self.kinds
        has_operand = not self.operands or any(kind_of(arg) in self.operands for arg in expr.args)
        result = self.rewrite(expr) if is_root and has_operand else None
        return [] if result is None or result is expr else [result]

    def examples(self, rng: Any) -> Iterator[Expr]:
        """Yield the samples on random sizes, drawn from a NumPy generator."""
        sizes = {axis: int(rng.integers(3, 7)) for axis in "mkn"}
        declared = {
            name: f"float64{[sizes[axis] for axis in axes] or ''}"
            for name, axes in _EXAMPLE_SHAPES.items()
        }
        return (parse(sample.format(**sizes), declared) for sample in self.samples)


class TagRule(Rule[Any]):
    """A `PythonRule` for one kind of node, and one kind of operand if it asks for any."""

    builds_left, place = True, None

    def __init__(self, rule: PythonRule, kind: str, operand: str | None, fastmath: bool) -> None:
        self.name, self._rule, self._fastmath = rule.name, rule, fastmath
        self.patterns = ((tag_operator(kind, is_whole=True), 0),)
        if operand:  # The holes are the node's tag, its operand's tag, and the classes of the two.
            self.patterns = (tag_operator(kind), 0, 3), (OPERAND, 0, (tag_operator(operand), 1, 2))

    def fits(self, holes: Sequence[Tag]) -> bool:
        dtype = holes[0].node.dtype
        return not self._rule.fastmath or dtype.is_integer or (self._fastmath and dtype.is_float)

    def apply(self, root: Any, holes: Sequence[Any], facts: Facts) -> tuple[Any, Any] | None:
        node = holes[0].node
        if holes[1:]:
            inner, operand = holes[1].node, holes[2]
            node = node.with_args([inner if arg is operand else arg for arg in node.args])
        result = self._rule.rewrite(node)
        return None if result is None else (node, result)


def rule(
    kinds: str | Collection[str],
    *samples: str,
    of: str | Collection[str] = (),
    fastmath: bool = False,
) -> Callable[[Rewriter], PythonRule]:
    """Make a rule, named after the function, for nodes of some kinds `of` certain operands."""
    roots, operands = ((each,) if isinstance(each, str) else tuple(each) for each in (kinds, of))
    return lambda rewrite: PythonRule(rewrite.__name__, roots, operands, rewrite, fastmath, samples)
