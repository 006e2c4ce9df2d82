"""Reads float terms as rational functions of *atoms*, each node once.

An atom is a *leaf*, such as a variable or a reduction, or a *function* of rational functions. So
`sin(x + x) * y` and `y * sin(2*x)` are the same product of two atoms.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from eqsat import polynomial as poly
from eqsat.egraph.reals.rational import MAX_DEGREE, Rational, TooLargeError
from eqsat.ir import ELEMENTWISE, DType, Expr
from eqsat.ir.costs import PRICES
from eqsat.ir.operators import COMMUTATIVE, CONVERSIONS
from eqsat.ir.shapes import broadcast_shapes
from eqsat.ir.walk import postorder_through

_RING = frozenset(["add", "sub", "mul", "truediv", "neg", "fma"])
# The last two tell the zeros apart, and real numbers have only one.
_OPAQUE = frozenset(["where", "ldexp", "nextafter", *CONVERSIONS, "copysign", "arctan2"])
_HEAVIEST = 10**6


class Atom(NamedTuple):
    """`support` has a bit for each leaf within. A leaf has no `op`."""

    term: Expr
    support: int
    op: str = ""
    args: tuple[Rational, ...] = ()


class Reading(NamedTuple):
    """`weight` is the price of the term's arithmetic as a tree, down to its atoms."""

    value: Rational
    support: int = 0
    weight: int = 0
    has_cancelled: bool = False  # in this very operator


def whole_exponent(node: Expr) -> int | None:
    exponent = node.args[1] if node.op == "pow" else node
    is_whole = exponent is not node and exponent.op == "const" and exponent.value % 1 == 0
    return int(exponent.value) if is_whole and abs(exponent.value) <= MAX_DEGREE else None


def is_arithmetic(node: Expr) -> bool:
    is_in_ring = node.op in _RING or whole_exponent(node) is not None
    return is_in_ring and node.args[0].dtype.is_float


def is_function(node: Expr) -> bool:
    is_known = node.op in ELEMENTWISE and node.op not in _OPAQUE
    return (
        is_known and node.dtype.is_float and node.args[0].dtype.is_float and not is_arithmetic(node)
    )


def combined(op: str, args: Sequence[Rational]) -> Rational | None:
    """Return the value of an operator of the field, or None for any other."""
    match op, args:
        case "add", (left, right):
            return left + right
        case "sub", (left, right):
            return left - right
        case "mul", (left, right):
            return left * right
        case "truediv", (left, right):
            return left / right
        case "neg", (operand,):
            return -operand
        case "fma", (left, right, addend):
            return left * right + addend
        case "pow", (base, exponent) if (number := exponent.number) is not None:
            is_whole = number.denominator == 1 and abs(number) <= MAX_DEGREE
            return base ** int(number) if is_whole else None
    return None


class Reader:
    """The atoms and readings of one dtype. What passes the limits is a leaf, and is `too_large`."""

    def __init__(self, dtype: DType) -> None:
        self.dtype = dtype
        self.atoms: list[Atom] = []
        self.too_large: dict[Expr, None] = {}
        self._readings: dict[Expr, Reading] = {}
        self._functions: dict[tuple[str, tuple[Rational, ...]], int] = {}

    def read(self, term: Expr) -> Reading:
        if term not in self._readings:
            for node in postorder_through([term], _read_operands, self._readings):
                self._readings[node] = self._reading(node)
        return self._readings[term]

    def atom_of(self, node: Expr) -> int | None:
        """Return the atom that a node is, unless it is a number or arithmetic that is read."""
        reading = self.read(node)
        return None if reading.weight else reading.value.atom

    def find(self, op: str, args: tuple[Rational, ...]) -> int | None:
        found = self._functions.get((op, args))
        return (
            self._functions.get((op, args[::-1])) if found is None and op in COMMUTATIVE else found
        )

    def add_function(self, term: Expr, op: str, args: tuple[Rational, ...]) -> int:
        support = 0
        for atom in (atom for arg in args for atom in arg.atoms):
            support |= self.atoms[atom].support
        self._functions[op, args] = len(self.atoms)
        self.atoms.append(Atom(term, support, op, args))
        return len(self.atoms) - 1

    def _reading(self, node: Expr) -> Reading:
        if node.op == "const" and math.isfinite(node.value):
            return Reading(Rational.of_number(node.value))
        operands = [self._readings[arg] for arg in _read_operands(node)]
        try:
            if is_arithmetic(node):
                return self._arithmetic(node, operands)
            if operands and self._has_its_own_shape(node, operands):
                return self._function(node, tuple([operand.value for operand in operands]))
        except TooLargeError:
            self.too_large[node] = None
        except ZeroDivisionError:
            pass
        self.atoms.append(Atom(node, 1 << len(self.atoms)))
        return Reading(Rational.of_atom(len(self.atoms) - 1), self.atoms[-1].support)

    def _arithmetic(self, node: Expr, operands: list[Reading]) -> Reading:
        values = [operand.value for operand in operands]
        value = combined(node.op, values)
        assert value is not None
        support = 0
        for operand in operands:
            support |= operand.support
        is_square = node.op == "mul" and node.args[0] is node.args[1]
        weight = max(PRICES[node.op], 1) + sum([each.weight for each in operands[is_square:]])
        is_compound = node.op == "truediv" and not values[1].is_polynomial
        has_cancelled = is_compound or (
            node.op not in ("neg", "pow") and not is_square and _cancels(node.op, values, value)
        )
        return Reading(value, support, min(weight, _HEAVIEST), has_cancelled)

    def _has_its_own_shape(self, node: Expr, operands: list[Reading]) -> bool:
        """`sin(x + v - v)` has the shape of v, so it must not stand for `sin(x)`."""
        shapes = (self.atoms[atom].term.shape for each in operands for atom in each.value.atoms)
        return not node.shape or broadcast_shapes([(), *shapes]) == node.shape

    def _function(self, node: Expr, args: tuple[Rational, ...]) -> Reading:
        atom = self.find(node.op, args)
        if atom is None:
            atom = self.add_function(node, node.op, args)
        elif self._weight_within(node) < self._weight_within(self.atoms[atom].term):
            self.atoms[atom] = self.atoms[atom]._replace(term=node)
        return Reading(Rational.of_atom(atom), self.atoms[atom].support)

    def _weight_within(self, function: Expr) -> int:
        """One that no term has yet used may be written in any way, so it counts as the heaviest."""
        found = [self._readings.get(arg) for arg in function.args]
        return sum([reading.weight if reading else _HEAVIEST for reading in found])


def _read_operands(node: Expr) -> Sequence[Expr]:
    return node.args if is_arithmetic(node) or is_function(node) else ()


def _cancels(op: str, operands: list[Rational], value: Rational) -> bool:
    """Whether a result has fewer terms or a lower degree than unrelated operands would give."""
    left, right, *addend = operands
    if addend:
        product = left * right
        return _cancels("mul", [left, right], product) or _cancels("add", [product, *addend], value)
    a, b, c, d = left.above, left.below, right.above, right.below
    terms, degree = len(value.above), poly.degree(value.below)
    if op in ("add", "sub"):
        counts = (len(a), len(c)) if b == d else (len(a) * len(d), len(c) * len(b))
        # Terms always merge where a number joins a quotient, so there some must vanish.
        expected = sum(counts) if left.is_polynomial == right.is_polynomial else max(counts)
        return terms < expected or degree < max(map(poly.degree, (b, d)))
    c, d = (d, c) if op == "truediv" else (c, d)
    has_vanished = min(len(a), len(c)) > 1 and terms <= max(len(a), len(c))
    return has_vanished or degree < poly.degree(b) + poly.degree(d)
