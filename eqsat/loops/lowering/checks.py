"""Checks on sizes: static ones at once, and symbolic ones when the kernel runs."""

import math
from collections.abc import Iterator, Sequence

from eqsat.arith import Facts
from eqsat.errors import DomainError, LimitError, OutOfRangeError
from eqsat.ir import Expr, Size, apply, postorder
from eqsat.ir.sizes import size_expr
from eqsat.ir.statements import If, Raise, Stmt, block
from eqsat.loops.simplifying import simplified


def require_countable(terms: Sequence[Expr]) -> None:
    for shape in dict.fromkeys(node.shape for node in postorder(terms)):
        if math.prod(size for size in shape if isinstance(size, int) and size) >= 2**63:
            raise LimitError("a tensor in a kernel must have fewer than 2**63 elements")


def size_checks(terms: Sequence[Expr], facts: Facts) -> list[Stmt]:
    """Return the statements that raise where a term has no value, before any memory is touched."""
    checks = {
        condition: error for node in postorder(terms) for condition, error in _faults(node, facts)
    }
    return [If(condition, block(error)) for condition, error in checks.items()]


def _faults(node: Expr, facts: Facts) -> Iterator[tuple[Expr, Raise]]:
    if node.op in ("slice", "broadcast_to", "reshape", "ramp"):
        for size in node.shape:
            if not facts.nonnegative(size):
                yield apply("lt", size, 0), Raise(DomainError, "a size is negative")
    if node.op == "reduce" and node.attrs[0] in ("min", "max"):
        error = Raise(DomainError, "an empty axis has no least or greatest element")
        for size in (node.args[0].shape[axis] for axis in node.attrs[1]):
            if not facts.nonnegative(size - 1):
                yield apply("lt", size, 1), error
    elif node.op in ("slice", "update_slice"):
        counts = node.shape if node.op == "slice" else node.args[1].shape
        for window in zip(node.args[0].shape, *node.attrs[:2], counts, strict=True):
            yield from _window_faults(*window, facts=facts)


def _window_faults(
    size: Size, start: Size, step: int, count: Size, *, facts: Facts
) -> Iterator[tuple[Expr, Raise]]:
    if count == 0 or (start, step, count) == (0, 1, size):
        return
    last = start + (count - 1) * step
    low, high = (start, last) if step > 0 else (last, start)
    for margin in (low, size - 1 - high):
        if not facts.nonnegative(margin):
            outside = apply("lt", simplified(size_expr(margin), facts), 0)
            condition = apply("and", apply("gt", size_expr(count), 0), outside)
            yield condition, Raise(OutOfRangeError, "a slice leaves its axis")
