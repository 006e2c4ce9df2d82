"""Builds index arithmetic inside loops: counters, sums and products, and places in C order."""

from collections.abc import Sequence

from eqsat.arith import Facts
from eqsat.ir import DType, Expr, Size, const, make, postorder, var
from eqsat.ir.sizes import size_expr

ZERO, ONE = const(0), const(1)

ARITHMETIC = frozenset(
    ["var", "const", "add", "sub", "neg", "mul", "min", "max", "floordiv", "mod"]
)


def is_arithmetic(index: Expr) -> bool:
    """Whether an index is arithmetic on counters and sizes, and depends on no data."""
    return all(node.dtype is DType.INDEX and node.op in ARITHMETIC for node in postorder([index]))


def division_count(*indices: Expr) -> int:
    return sum(node.op in ("floordiv", "mod") for node in postorder(indices))


def counter(name: str, extent: Size) -> Expr:
    """Return the variable of a loop from 0 to `extent`, with the bounds that follow from that."""
    most = largest(extent)
    return var(name, bounds=(0, None if most is None else max(most - 1, 0)))


def largest(size: Size) -> int | None:
    """Return an upper bound of a size, if it has one."""
    if isinstance(size, int):
        return size
    return int(size.value) if size.op == "const" else Facts().bounds(size)[1]


def plus(left: Expr, right: Expr) -> Expr:
    if left.op == right.op == "const":
        return const(left.value + right.value)
    return right if left is ZERO else left if right is ZERO else make("add", [left, right])


def minus(left: Expr, right: Expr) -> Expr:
    if left.op == right.op == "const":
        return const(left.value - right.value)
    return left if right is ZERO else make("sub", [left, right])


def times(left: Expr, right: Expr) -> Expr:
    if left.op == right.op == "const":
        return const(left.value * right.value)
    return right if left is ONE else left if right is ONE else make("mul", [left, right])


def ceiling_quotient(total: Expr, part: Expr) -> Expr:
    if total.op == part.op == "const":
        return const(-(-total.value // part.value))
    return total if part is ONE else make("floordiv", [plus(total, minus(part, ONE)), part])


def flat_index(indices: Sequence[Expr], shape: Sequence[Size]) -> Expr:
    """Return the place of an element in C order."""
    flat = ZERO
    for index, size in zip(indices, shape, strict=True):
        flat = index if flat is ZERO else plus(times(flat, size_expr(size)), index)
    return flat


def unravelled(flat: Expr, shape: Sequence[Size]) -> list[Expr]:
    """Return the indices of the element at a place in C order."""
    indices: list[Expr] = []
    for size in map(size_expr, reversed(shape[1:])):
        indices.append(make("mod", [flat, size]))
        flat = make("floordiv", [flat, size])
    return [flat, *reversed(indices)] if shape else []
