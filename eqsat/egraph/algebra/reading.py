"""Reads a tensor expression into its normal form, from the leaves up.

How far to read is a choice, and each `Reach` suits other terms. `(A + outer(u, v)) @ x` is one
product with a sum in it for the first two, and two products for the others. A node that is not
read into is *closed*: it becomes an atom, and its inside is a term of its own.

What people write for safety stays closed too (see `safeguards`), unless we read everything.
"""

import math
from collections.abc import Callable, Container
from enum import Flag, IntEnum, auto
from fractions import Fraction
from typing import NamedTuple

from eqsat import polynomial as poly
from eqsat.egraph.algebra.forms import Algebra, Atom, Form, Names, Role, Terms
from eqsat.egraph.algebra.monomials import Factor, Monomial
from eqsat.egraph.algebra.safety import is_extreme_scale, is_moderate, squared_operand
from eqsat.ir import Expr, make, postorder
from eqsat.ir.costs import untransposed

MAX_TERMS = 32  # in a product that is multiplied out
MAX_FACTORS = 40
MAX_POWER = 4
MAX_NESTING = 8  # of the sums over which one product may be distributed

_LAYOUT = frozenset(["transpose", "reshape", "broadcast_to"])
_OPENED = _LAYOUT | {"add", "sub", "neg", "mul", "truediv", "pow", "fma", "matmul", "reduce"}
_OPENED |= {"diagonal", "diag", "kron", "solve", "inv"}
# NumPy keeps the sums within these in float32, so other products would overflow or round.
_OPENED_IN_16_BITS = frozenset(["transpose", "matmul", "add", "sub"])


class Reach(IntEnum):
    SHARED_CLOSED = auto()  # What is used twice is computed once.
    PRODUCTS = auto()  # A sum within a product is an atom.
    EXPANDED = auto()
    EVERYTHING = auto()


class Mark(Flag):
    NONE = 0
    SCALED = auto()  # It is a product with a divisor or an extreme literal in it.
    SHRUNK = auto()  # A literal below 1 was applied before any product.
    CANCELLED = auto()  # Some monomials of a sum in it have cancelled.


class Reading(NamedTuple):
    form: Form
    marks: Mark = Mark.NONE
    nesting: int = 0


def is_ring_operation(node: Expr) -> bool:
    """Whether the normal form may look into a node."""
    is_short = node.dtype.is_float and node.dtype.bits == 16
    if node.op not in (_OPENED_IN_16_BITS if is_short else _OPENED):
        return False
    if any(0 in each.shape or each.dtype is not node.dtype for each in (node, *node.args)):
        return False
    match node.op:
        case "reduce":
            return bool(node.attrs[0] == "add")
        case "pow":
            return any(node.args[1] == power for power in range(2, MAX_POWER + 1))
        case "solve" | "inv":
            return node.args[0].ndim == 2 and node.ndim <= 2
    return True


class Reader:
    """`wider` collects the reaches that would have read more than this one did."""

    def __init__(
        self,
        algebra: Algebra,
        reach: Reach,
        shared: Container[Expr] = (),
        opened_square: Expr | None = None,
    ) -> None:
        self.algebra, self.reach = algebra, reach
        self._shared, self._opened_square = shared, opened_square
        self._is_careful = algebra.dtype.is_float and reach < Reach.EVERYTHING
        self._readings: dict[Expr, Reading] = {}
        self.wider: set[Reach] = set()
        self.closed: set[Expr] = set()
        self.too_large: dict[Expr, None] = {}

    def read(self, root: Expr) -> Reading:
        def is_leaf(node: Expr) -> bool:
            return node in self._readings or not is_ring_operation(node) or node.op == "inv"

        for node in postorder([root], stop=is_leaf):
            if node not in self._readings and node.dtype is self.algebra.dtype:
                self._readings[node] = self._opened(node) or self._closed(node)
        return self._readings[root]

    def is_thin_product(self, node: Expr) -> bool:
        """Whether a term is one product, of factors that are smaller than itself, and unscaled."""
        form, marks, nesting = self.read(node)
        return len(form.terms) == 1 and self._has_structure(form) and not marks and not nesting

    def _closed(self, node: Expr) -> Reading:
        self.closed.add(node)
        return Reading(self.algebra.whole(node))

    def _kept_safe(self, node: Expr) -> Reading:
        self.wider.add(Reach.EVERYTHING)
        return self._closed(node)

    def _opened(self, node: Expr) -> Reading | None:
        if self._is_coefficient(node):
            return Reading(Form((), {(): Fraction(node.value)} if node.value else {}))
        if not is_ring_operation(node):
            return None
        is_square = node is not self._opened_square and squared_operand(node) is not None
        if self._is_careful and is_square:
            return self._kept_safe(node)
        first, axes = node.args[0], range(node.ndim)
        match node.op:
            case "inv":
                return self._inverse(first)
            case "add" | "sub":
                return self._sum(node)
            case "fma":
                return self.read(make("add", [make("mul", node.args[:2]), node.args[2]]))
            case "truediv":
                return self._quotient(node)
            case "mul":
                return self._product(node, [(arg, _broadcast(arg, node)) for arg in node.args])
            case "pow":
                return self._product(node, [(first, axes)] * int(node.args[1].value))
            case "matmul" | "solve":
                return self._product(node, _matrix_operands(node))
            case "kron":
                return self._kronecker(node)
            case "neg":
                return self._changed(self._operand(first), lambda form: _scaled(form, -1))
            case "reshape":
                change = self.algebra.reshaped
                return self._changed(self._operand(first), lambda form: change(form, node.shape))
            case "diag":
                eye = Reading(self.algebra.identity(node.shape[0]))
                return self._einsum(node, [(self._factor(first), [0]), (eye, axes)])
            case "reduce":
                return self._einsum(node, [(self._addend(first), _summed_axes(node))])
            case "diagonal":
                return self._einsum(node, [(self._operand(first), [*axes, axes[-1]])])
            case "transpose":
                return self._einsum(node, [(self._operand(first), _inverse_order(node.attrs[0]))])
        return self._einsum(node, [(self._operand(first), _broadcast(first, node))])

    def _is_coefficient(self, node: Expr) -> bool:
        if node.op != "const" or not self.algebra.dtype.is_float:
            return node.op == "const"
        return is_moderate(node) if self._is_careful else math.isfinite(node.value)

    def _operand(self, node: Expr) -> Reading:
        # A view has nothing to share, and structure is better not built at all.
        is_work = node.op not in _LAYOUT and node.op not in ("diag", "inv")
        is_shared = self.reach is Reach.SHARED_CLOSED and node in self._shared
        if is_shared and is_work and is_ring_operation(node):
            self.wider.add(Reach.PRODUCTS)
            return self._closed(node)
        return self._readings.get(node) or self.read(node)

    def _addend(self, node: Expr) -> Reading:
        """Read a term of a sum. A difference of plain values is computed first."""
        reading = self._operand(node)
        terms = reading.form.terms
        if self._is_careful and all(map(self._is_plain, terms)) and _has_both_signs(terms):
            return self._kept_safe(node)
        return reading

    def _factor(self, node: Expr) -> Reading:
        """Read an operand of a product. A difference is computed first, unless it has structure."""
        form, marks, nesting = reading = self._operand(node)
        if len(form.terms) < 2:
            return reading
        spanning = (self._spans(monomial, len(form.sizes)) for monomial in form.terms)
        if self._is_careful and _has_both_signs(form.terms) and not any(spanning):
            return self._kept_safe(node)
        if self.reach >= Reach.EXPANDED:
            return reading
        self.wider.add(Reach.EXPANDED)
        if nesting == MAX_NESTING:
            return self._closed(node)
        self.closed.add(node)
        self.algebra.sums[self.algebra.number(Atom(node, form.sizes, Role.SUM))] = form.terms
        return Reading(self.algebra.whole(node, Role.SUM, form.axes), marks, nesting + 1)

    def _is_plain(self, monomial: Monomial) -> bool:
        tensors = [factor for factor in monomial if factor.labels]
        return len(tensors) < 2 and not any(map(self._is_sparse, tensors))

    def _is_sparse(self, factor: Factor) -> bool:
        return self.algebra.is_delta(factor) or self.algebra.is_selection(factor)

    def _has_structure(self, form: Form) -> bool:
        """Whether some monomial has no factor that is as large as the whole."""
        return not all(self._is_dense(monomial, len(form.sizes)) for monomial in form.terms)

    def _is_dense(self, monomial: Monomial, rank: int) -> bool:
        tensors = [factor for factor in monomial if not self._is_sparse(factor)]
        return not rank or any({*factor.labels} >= {*range(rank)} for factor in tensors)

    def _spans(self, monomial: Monomial, rank: int) -> bool:
        """Whether it is diagonal or a product of thinner factors. A mean is neither."""
        labels = {label for factor in monomial for label in factor.labels}
        return labels >= {*range(rank)} and not self._is_dense(monomial, rank)

    def _sum(self, node: Expr) -> Reading | None:
        left, right = readings = [self._addend(arg) for arg in node.args]
        operands = [(r.form, _broadcast(a, node)) for r, a in zip(readings, node.args, strict=True)]
        form = self.algebra.added(operands, node.shape, 1 if node.op == "add" else -1)
        marks = (left.marks | right.marks) & ~Mark.SCALED
        if form and len(form.terms) < max(len(left.form.terms), len(right.form.terms)):
            marks |= Mark.CANCELLED
        return form and Reading(form, marks, max(left.nesting, right.nesting))

    def _inverse(self, matrix: Expr) -> Reading | None:
        inverse = self._closed(make("inv", [untransposed(matrix)]))
        order = (0, 1) if untransposed(matrix) is matrix else (1, 0)
        return self._einsum(matrix, [(inverse, order)])

    def _quotient(self, node: Expr) -> Reading | None:
        dividend, divisor = node.args
        names = [_broadcast(arg, node) for arg in node.args]
        if self._is_coefficient(divisor) and divisor.value:
            reciprocal = Reading(Form((), {(): 1 / Fraction(divisor.value)}))
        else:
            self.closed.add(divisor)
            reciprocal = Reading(self.algebra.whole(divisor, Role.DIVISOR), Mark.SCALED)
        return self._scaling(node, dividend, reciprocal, names)

    def _product(self, node: Expr, operands: list[tuple[Expr, Names]]) -> Reading | None:
        names = [own for _, own in operands]
        for (scale, own), (term, other) in (operands, operands[::-1]) if node.op == "mul" else ():
            if self._is_careful and is_extreme_scale(scale):
                reading = self._closed(scale)._replace(marks=Mark.SCALED)
                return self._scaling(node, term, reading, [other, own])
            if self._is_coefficient(scale):
                return self._scaling(node, term, self._operand(scale), [other, own])
        terms = [term for term, _ in operands]
        readings = [self._factor(term) for term in terms]
        if self._is_careful and len(terms) == 2 and all(map(self._is_guarded, readings)):
            readings = [self._kept_safe(term) for term in terms]
        while self._is_too_large(readings):
            self.too_large[node] = None
            largest = max(range(len(terms)), key=lambda k: _weight(readings[k].form.terms))
            readings[largest] = self._closed(terms[largest])
        return self._einsum(node, list(zip(readings, names, strict=True)))

    def _scaling(
        self, node: Expr, term: Expr, scale: Reading, names: list[Names]
    ) -> Reading | None:
        """Read a term times a scale, which may move only if that saves building the term."""
        if Mark.SCALED not in scale.marks:
            reading = self._addend(term)
            shrinks = any(abs(coefficient) < 1 for coefficient in scale.form.terms.values())
            if shrinks and any(map(self._is_elementwise, reading.form.terms)):
                scale = scale._replace(marks=Mark.SHRUNK)
        elif self._is_careful and not self._has_structure(self._operand(term).form):
            return self._kept_safe(node)
        else:
            reading = self._factor(term)
            if not any(factor.labels for monomial in reading.form.terms for factor in monomial):
                scale = scale._replace(marks=Mark.NONE)  # Nothing is there to overflow.
        return self._einsum(node, list(zip((reading, scale), names, strict=True)))

    def _is_guarded(self, reading: Reading) -> bool:
        """Whether it is scaled or an elementwise product, as each side of `(x*s) * (y*s)` is."""
        if Mark.SCALED in reading.marks:
            return True
        if len(reading.form.terms) != 1 or self._has_structure(reading.form):
            return False
        (monomial,) = reading.form.terms
        return len(monomial) > 1 and self._is_elementwise(monomial)

    def _is_elementwise(self, monomial: Monomial) -> bool:
        """Whether it has tensors, and none of them is summed over or a delta."""
        labels = [label for factor in monomial for label in factor.labels]
        return min(labels, default=-1) >= 0 and not any(map(self.algebra.is_delta, monomial))

    def _is_too_large(self, readings: list[Reading]) -> bool:
        sums = [reading.form.terms for reading in readings]
        factors = sum(max(map(len, terms), default=0) for terms in sums)
        lengths = [len(terms) for terms in sums]
        return factors > MAX_FACTORS or math.prod(lengths) > max(MAX_TERMS, *lengths)

    def _kronecker(self, node: Expr) -> Reading | None:
        left, right = node.args
        shape = (left.shape[0], right.shape[0], left.shape[1], right.shape[1])
        outer = make("mul", [left[:, None, :, None], right[:, None, :]])
        return self.read(make("reshape", [outer], (node.shape,))) if outer.shape == shape else None

    def _einsum(self, node: Expr, operands: list[tuple[Reading, Names]]) -> Reading | None:
        forms = [(reading.form, names) for reading, names in operands]
        form = self.algebra.einsum(forms, range(node.ndim), node.shape)
        marks = Mark.NONE
        for reading, _ in operands:
            marks |= reading.marks
        return form and Reading(form, marks, max(reading.nesting for reading, _ in operands))

    def _changed(self, reading: Reading, change: Callable[[Form], Form | None]) -> Reading | None:
        form = change(reading.form)
        return form and reading._replace(form=form)


def _scaled(form: Form, scale: int) -> Form:
    return form._replace(terms=poly.scaled(form.terms, Fraction(scale)))


def _has_both_signs(terms: Terms) -> bool:
    return len({scale > 0 for scale in terms.values()}) == 2


def _weight(terms: Terms) -> int:
    return sum(len(monomial) + 1 for monomial in terms)


def _broadcast(operand: Expr, result: Expr) -> Names:
    """An axis is named by its number in the result."""
    return range(result.ndim - operand.ndim, result.ndim)


def _inverse_order(order: tuple[int, ...]) -> Names:
    return [order.index(axis) for axis in range(len(order))]


def _summed_axes(reduction: Expr) -> Names:
    kept = iter(range(reduction.ndim))
    axes = range(reduction.args[0].ndim)
    return [-1 - axis if axis in reduction.attrs[1] else next(kept) for axis in axes]


def _matrix_operands(node: Expr) -> list[tuple[Expr, Names]]:
    left, right = node.args
    batch = list(range(node.ndim))
    columns = [batch.pop()] if right.ndim > 1 else []
    rows = [batch.pop()] if left.ndim > 1 else []
    stacks = [batch[len(batch) - len(side.shape[:-2]) :] for side in node.args]
    left = make("inv", [left]) if node.op == "solve" else left
    return [(left, [*stacks[0], *rows, -1]), (right, [*stacks[1], -1, *columns])]
