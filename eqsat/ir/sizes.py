"""Sizes of axes: ints, or index expressions in one canonical form so that `==` compares them.

A size is read as a polynomial and written back in a fixed order, so that `(n + 1) * m` and
`m + n * m` both become `m * n + m`.
"""

import itertools
import math
import operator
from collections.abc import Callable, Iterable
from functools import reduce
from typing import Any

from eqsat import polynomial as poly
from eqsat.errors import LimitError
from eqsat.ir.constants import const
from eqsat.ir.expr import Expr, Size, intern, postorder
from eqsat.ir.types import DType

MAX_SIZE_TERMS = 256
MAX_SIZE_NODES = 1_000
# Kernels refuse a longer axis, so analyses may count on this bound.
LARGEST_SIZE = 1 << 48

_ARITHMETIC: dict[str, Callable[..., int]] = {
    "add": operator.add, "sub": operator.sub, "neg": operator.neg, "mul": operator.mul,
    "min": min, "max": max, "floordiv": lambda left, right: left // (right or 1),
}  # fmt: skip

# An atom is anything but a sum or a product. They sort by their text, which no run changes.
_Terms = poly.Polynomial[Expr, int]


def canonical(size: Size) -> Size:
    """Multiply a size out and order its terms; a constant becomes an int."""
    if not isinstance(size, Expr) or size.op == "var":
        return size
    return from_polynomial(as_polynomial(size))


def size_expr(size: Size) -> Expr:
    return size if isinstance(size, Expr) else const(size)


def product(sizes: Iterable[Size]) -> Size:
    """Return the number of elements in a shape."""
    total: Size = 1
    for size in sizes:
        total = size if total == 1 else total * size
    return canonical(total)


def exact_quotient(dividend: Size, divisor: Size) -> Size | None:
    """Divide one size by another, or return None if it is not seen to go evenly."""
    above, below = as_polynomial(size_expr(dividend)), as_polynomial(size_expr(divisor))
    quotient = poly.exact_quotient(above, below, key=str) if below else None
    return None if quotient is None else from_polynomial(quotient)


def estimate(size: Expr, guess: Callable[[Expr], int]) -> int:
    """Compute a size from a guess for each part of it that is not arithmetic."""
    values: dict[Expr, int] = {}
    for node in postorder([size], stop=lambda node: node.op not in _ARITHMETIC):
        if node.op in _ARITHMETIC:
            values[node] = _ARITHMETIC[node.op](*[values[arg] for arg in node.args])
        else:
            values[node] = node.value if node.op == "const" else guess(node)
    return values[size]


def is_nonnegative(size: Size) -> bool:
    """Whether the declared bounds of its variables show that a size is never negative."""
    return (_least(size) if isinstance(size, Expr) else size) >= 0


def larger(left: Size, right: Size) -> Size:
    return _choose("max", left, right)


def smaller(left: Size, right: Size) -> Size:
    return _choose("min", left, right)


def _choose(op: str, left: Size, right: Size) -> Size:
    def prevails(one: Size, other: Size) -> bool:
        return is_nonnegative(one - other if op == "max" else other - one)

    orders = (left, right), (right, left)
    for one, other in orders:
        if prevails(one, other):
            return canonical(one)
    # max(max(n - 2, 0) - 2, 0) is max(n - 4, 0), so slices of slices keep small sizes.
    for one, other in orders:
        for kept, dropped in itertools.permutations(_alternatives(op, one), 2):
            if prevails(other, dropped):
                return _choose(op, kept, other)
    # `make` checks shapes with this module, so it cannot be called here. Two indices need no check.
    args = size_expr(canonical(left)), size_expr(canonical(right))
    return intern((op, (), *map(id, args)), args, (), DType.INDEX, (), weak=True)


def _alternatives(op: str, size: Size) -> list[Size]:
    """Return `[a + c, b + c]` if the size is `op(a, b) + c`."""
    for factors, scale in as_polynomial(size_expr(size)).items():
        if scale == 1 and len(factors) == 1 and factors[0].op == op:
            return [canonical(size - factors[0] + operand) for operand in factors[0].args]
    return []


def _least(size: Expr) -> float:
    """Return a lower bound, which is minus infinity if the variables' bounds give none."""
    least: dict[Expr, float] = {}
    for node, terms in _terms_of_each_node(size).items():
        is_factor = (node,) in terms
        least[node] = _least_factor(node, least) if is_factor else _least_sum(terms, least)
    return least[size]


def _least_sum(terms: _Terms, least: dict[Expr, float]) -> float:
    total: float = 0
    for factors, scale in terms.items():
        lows = [least[factor] for factor in factors]
        if factors and (scale < 0 or (len(lows) > 1 and min(lows) < 0)):
            return -math.inf
        total += scale * math.prod(lows)
    return total


def _least_factor(factor: Expr, least: dict[Expr, float]) -> float:
    if factor.op == "var" and factor.bounds[0] is not None:
        return factor.bounds[0]
    if factor.op in ("min", "max"):
        return (min if factor.op == "min" else max)(least[arg] for arg in factor.args)
    if factor.op == "floordiv" and factor.args[1].op == "const" and factor.args[1].value > 0:
        low = least[factor.args[0]]
        return low if math.isinf(low) else low // int(factor.args[1].value)
    return -math.inf


def as_polynomial(size: Expr) -> _Terms:
    return _terms_of_each_node(size)[size]


def _terms_of_each_node(size: Expr) -> dict[Expr, _Terms]:
    nodes = postorder([size], stop=lambda node: node.op not in _ARITHMETIC)
    if len(nodes) > MAX_SIZE_NODES:
        raise LimitError(f"a symbolic size has over {MAX_SIZE_NODES:,} nodes")
    terms: dict[Expr, _Terms] = {}
    for node in nodes:
        is_opened = node.op in _ARITHMETIC
        terms[node] = _node_terms(node, [terms[arg] for arg in node.args if is_opened])
    return terms


def _node_terms(node: Expr, operands: list[_Terms]) -> _Terms:
    match node.op:
        case "const":
            return {(): node.value} if node.value else {}
        case "add" | "sub":
            return poly.add(operands[0], operands[1], 1 if node.op == "add" else -1)
        case "neg":
            return poly.scaled(operands[0], -1)
        case "mul":
            return _multiply(*operands)
        case "min" | "max" if all(operand.keys() <= {()} for operand in operands):
            value = (min if node.op == "min" else max)(operand.get((), 0) for operand in operands)
            return {(): value} if value else {}
        case "floordiv" if list(operands[1]) == [()]:
            dividend, divisor = operands[0], operands[1][()]
            if all(scale % divisor == 0 for factors, scale in dividend.items() if factors):
                return {factors: c // divisor for factors, c in dividend.items() if c // divisor}
    return {(node,): 1}


def _multiply(left: _Terms, right: _Terms) -> _Terms:
    total = poly.multiply(left, right, lambda one, other: poly.times(one, other, key=str))
    if sum(len(factors) + 1 for factors in total) > MAX_SIZE_TERMS:
        raise LimitError(f"a symbolic size multiplies out to over {MAX_SIZE_TERMS} factors")
    return total


def from_polynomial(terms: _Terms) -> Size:
    total: Size = 0
    for factors in sorted(terms, key=lambda f: (terms[f] < 0, -len(f), [*map(str, reversed(f))])):
        scale = terms[factors] if total == 0 else abs(terms[factors])
        term: Any = reduce(operator.mul, factors if factors and scale == 1 else (*factors, scale))
        total = term if total == 0 else total + term if terms[factors] > 0 else total - term
    return total
