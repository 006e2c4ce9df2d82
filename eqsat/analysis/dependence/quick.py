"""The quick tier: tests that show, without isl, that two iterations touch different elements.

Take `a[512*i + j]` with `0 <= j < 512`, and a second iteration `(i', j')` with `i < i'`. Both
subscripts have the stride 512 in `i`, so the second is at least `512 + j' - j` above the first.
That is positive by the range of `j`, and so the two never meet. The same holds for a symbolic
stride, which isl could only approximate.

A test that fails shows nothing: the accesses may still be independent.
"""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from eqsat.arith import Facts
from eqsat.arith.facts import Line
from eqsat.ir import DType, Expr, const, make, postorder
from eqsat.ir.sizes import size_expr
from eqsat.lazy import cached_property

# Larger subscripts and conditions are left to isl, whose work is counted.
MAX_NODES = 64


class Slice(NamedTuple):
    """A subscript `stride * counter + offset`, which is another one in each iteration."""

    axis: int
    stride: int
    offset: Expr


def slices(indices: Sequence[Expr], counter: Expr, varying: Collection[Expr]) -> set[Slice]:
    """Find the subscripts that move with a counter, and with nothing else that is `varying`.

    Accesses that have a slice in common can only meet within one iteration.
    """
    found: set[Slice] = set()
    for axis, index in enumerate(indices):
        nodes = postorder([index])
        others = (node for node in nodes if node is not counter)
        if counter in nodes and not any(node in varying or node.op == "load" for node in others):
            line = _line(index, counter)
            if line and isinstance(line.slope, int) and line.slope:
                found.add(Slice(axis, line.slope, line.rest))
    return found


def steps_by_one(index: Expr, counter: Expr, varying: Collection[Expr]) -> bool:
    """Whether an index is the counter, plus what is the same in every iteration."""
    return any(each.stride == 1 for each in slices([index], counter, varying))


class Iterations:
    """Two iterations, of which some conditions hold.

    `ordered` has the counters that are less in the first, each with its value in the second.
    """

    def __init__(self, conditions: Sequence[Expr], ordered: Sequence[tuple[Expr, Expr]]) -> None:
        self._conditions, self._ordered = conditions, ordered

    def differ(self, first: Expr, second: Expr) -> bool:
        """Whether a subscript of the first iteration surely differs from one of the second."""
        if first is second or not (self._ordered and _is_plain(first) and _is_plain(second)):
            return False
        below, above = [(first, second)], [(second, first)]
        for counter, later in self._ordered:
            ours, theirs = _line(first, counter), _line(second, later)
            if ours and theirs and ours.slope == theirs.slope:
                if ours == theirs and isinstance(ours.slope, int) and ours.slope:
                    return True
                stride, start, later_start = size_expr(ours.slope), ours.rest, theirs.rest
                # The subscripts are closest in neighbouring iterations.
                if self._holds("ge", stride, const(0)):
                    below.append((start, later_start + stride))
                elif self._holds("le", stride, const(0)):
                    above.append((later_start + stride, start))
        return any(self._holds("lt", *pair) for pair in reversed(below + above))

    def _holds(self, op: str, left: Expr, right: Expr) -> bool:
        return self._facts.holds(make(op, [left, right])) or self._facts.is_unreachable

    @cached_property
    def _facts(self) -> Facts:
        return Facts().given(*filter(_is_plain, self._conditions))


def _is_plain(expr: Expr) -> bool:
    """Whether an index or a condition is small, and reads no memory."""
    nodes = postorder([expr])
    return len(nodes) <= MAX_NODES and all(
        node.dtype in (DType.INDEX, DType.BOOL) and not node.shape and node.op != "load"
        for node in nodes
    )


def _line(index: Expr, counter: Expr) -> Line | None:
    return Line(1, const(0)) if index is counter else Facts().line(index, counter)
