"""Ring algebra on tensors: a normal form, from which the e-graph gets other plans for a term.

Take `(A @ B + C) @ v`. `reading` makes it the sum `A[0, -1] * B[-1, -2] * v[-2] + C[0, -1] * v[-1]`
(see `forms` and `monomials`). `writing` tries to take `v` out again, and `products` multiplies each
monomial in the order that `ordering` finds. The result, `A @ (B @ v) + C @ v`, is added to the
e-graph as equal to the input, and extraction decides between them.

Integers are a ring, so they always get this. Floats get it under fastmath.
"""

from collections import Counter
from collections.abc import Container, Iterator, Sequence

from eqsat.arith import Facts
from eqsat.egraph.algebra.effort import PER_NODE, Effort
from eqsat.egraph.algebra.forms import Algebra
from eqsat.egraph.algebra.reading import Mark, Reach, Reader, Reading, is_ring_operation
from eqsat.egraph.algebra.safety import is_outer_product, squared_operand, without_fence
from eqsat.egraph.algebra.writing import Writer
from eqsat.egraph.scopes import evaluated_nodes
from eqsat.egraph.settings import Settings
from eqsat.ir import Expr, const, make, postorder
from eqsat.ir.properties import Property

_CONTRACTIONS = frozenset(["matmul", "solve", "inv", "reduce", "diagonal", "diag", "kron"])

Plan = list[tuple[Expr, Expr]]  # Terms and their equals, which share their parts.


class TensorForms:
    """Offers other plans for the sums and products in one e-graph."""

    def __init__(self, facts: Facts, settings: Settings, nodes: int) -> None:
        self._facts, self._costs, self._trace = facts, settings.costs, settings.trace
        self._fastmath = settings.library.fastmath
        self._effort = Effort(nodes)
        self._planned: set[Expr] = set()
        self._wholes: set[tuple[Expr, ...]] = set()

    def plans(self, roots: Sequence[Expr]) -> Iterator[Plan]:
        """Plan all that is within the roots together."""
        if tuple(roots) not in self._wholes:
            self._wholes.add(tuple(roots))
            yield from self._plans(roots, skipped=())

    def plans_for_parts(self, terms: Sequence[Expr]) -> Iterator[Plan]:
        """Plan what is new in each term, by itself."""
        for term in terms:
            if term.args and (term.shape or term.args[0].shape):
                yield from self._plans([term], skipped=self._planned)

    def _plans(self, roots: Sequence[Expr], skipped: Container[Expr]) -> Iterator[Plan]:
        if self._effort.is_spent:
            return
        nodes = evaluated_nodes(roots, self._facts)
        self._effort.spend(len(nodes))
        rings = _worth_reading(nodes, self._fastmath)
        fresh = [node for node in nodes if node in rings and node not in skipped]
        self._planned.update(fresh)
        uses = Counter([*roots, *(arg for node in nodes for arg in dict.fromkeys(node.args))])
        outermost = {*roots, *(arg for node in nodes for arg in _closed_operands(node, rings))}
        for dtype in dict.fromkeys([node.dtype for node in fresh]):
            own = [node for node in fresh if node.dtype is dtype]
            yield from self._plans_at_each_reach(own, outermost, {x for x in nodes if uses[x] > 1})
            yield [*self._sums_of_squares(own)]

    def _plans_at_each_reach(
        self, nodes: list[Expr], outermost: set[Expr], shared: set[Expr]
    ) -> Iterator[Plan]:
        """A wider reach is tried only if a narrower one has left something closed."""
        wanted = {Reach.SHARED_CLOSED}
        for reach in filter(wanted.__contains__, Reach):
            closed = shared if reach is Reach.SHARED_CLOSED else ()
            terms = [node for node in nodes if node in outermost or node in closed]
            if self._effort.is_spent:
                self._trace.too_large |= dict.fromkeys(terms[-1:])
                return
            self._effort.spend(PER_NODE * len(nodes))
            reader = Reader(Algebra(nodes[0].dtype, self._is_symmetric), reach, shared)
            yield [*self._plan(reader, terms, set(nodes))]
            wanted |= reader.wider
            if reach is not Reach.EVERYTHING:
                self._trace.too_large |= reader.too_large

    def _is_symmetric(self, matrix: Expr) -> bool:
        return Property.SYMMETRIC in self._facts.matrices.of(matrix)

    def _plan(
        self, reader: Reader, terms: list[Expr], rings: set[Expr]
    ) -> Iterator[tuple[Expr, Expr]]:
        writer = Writer(reader.algebra, self._costs, self._effort)
        pending, done = terms[::-1], set(terms)
        while pending:
            term = pending.pop()
            if self._effort.is_overdrawn:
                self._trace.too_large[term] = None
                return
            reading = reader.read(term)
            if reader.reach is Reach.EVERYTHING and not _has_cancelled(reading):
                continue
            if (written := writer.write(reading, term.shape)) is None:
                continue
            yield term, written
            # What stayed closed is a term of its own.
            closed = postorder([written], stop=reader.closed.__contains__)
            for node in filter(reader.closed.__contains__, closed):
                for inner in node.args if node is term else [node]:
                    if inner in rings and inner not in done:
                        done.add(inner)
                        pending.append(inner)

    def _sums_of_squares(self, nodes: list[Expr]) -> Iterator[tuple[Expr, Expr]]:
        """Reorder the squared norm of a thin product. Rounding must not take it below zero."""
        for node in nodes:
            square = node.args[0] if node.op == "reduce" else node
            operand = squared_operand(square) if node.dtype.is_float else None
            if operand is None or node.ndim == operand.ndim:
                continue
            opened = square.with_args([without_fence(arg) for arg in square.args])
            whole = opened if square is node else node.with_args([opened])
            algebra = Algebra(node.dtype, self._is_symmetric)
            reader = Reader(algebra, Reach.PRODUCTS, opened_square=opened)
            if reader.is_thin_product(without_fence(operand)):
                writer = Writer(algebra, self._costs, self._effort)
                if (written := writer.write(reader.read(whole), node.shape)) is not None:
                    yield node, make("max", [written, const(0, node.dtype)])


def has_new_atoms(old: Expr, new: Expr) -> bool:
    """If a rule has only moved layouts and signs about, the normal form has seen its result."""

    def is_atom(node: Expr) -> bool:
        return not is_ring_operation(node) or node.op in ("broadcast_to", "inv", "solve")

    before, after = ({*filter(is_atom, postorder([term], stop=is_atom))} for term in (old, new))
    return before != after


def shows_structure(old: Expr, new: Expr) -> bool:
    """Whether the normal form can look into a matrix in its new spelling, and not in its old."""
    was_atom = old.op == "inv" or not is_ring_operation(old)
    return was_atom and new.ndim == 2 and new.op != "transpose" and is_ring_operation(new)


def _worth_reading(nodes: list[Expr], fastmath: bool) -> set[Expr]:
    """Return the ring operations with a contraction or a structure in them."""
    found: set[Expr] = set()
    for node in nodes:
        is_ring = node.dtype.is_integer or (fastmath and node.dtype.is_float)
        if node.args and is_ring:
            is_contraction = node.op in _CONTRACTIONS or is_outer_product(node)
            if (is_contraction or not found.isdisjoint(node.args)) and is_ring_operation(node):
                found.add(node)
    return found


def _closed_operands(node: Expr, rings: set[Expr]) -> Sequence[Expr]:
    return node.args if node not in rings else node.args[: node.op in ("inv", "solve")]


def _has_cancelled(reading: Reading) -> bool:
    """Only where nearly nothing is left may a safeguard be opened."""
    return len(reading.form.terms) < 2 and Mark.CANCELLED in reading.marks
