"""Proves that one tensor may replace another, for every value of their symbolic sizes."""

from collections.abc import Container, Sequence

from eqsat.errors import Error
from eqsat.ir import DType, Expr, postorder
from eqsat.ir.operators import LAZY
from eqsat.ir.walk import links, postorder_through
from eqsat.prove.claims import inline_calls
from eqsat.prove.smt.scripts import Session
from eqsat.prove.tensor_proofs import terms
from eqsat.prove.tensor_proofs.elements import STRUCTURES
from eqsat.prove.tensor_proofs.matrices import Matrices
from eqsat.prove.tensor_proofs.scalar_claims import holds_of_scalars
from eqsat.prove.tensor_proofs.terms import FALSE, NoProof
from eqsat.rulefile import is_literal_variable

MAX_NODES, MAX_DEPTH = 400, 40
_FAILING = ("inv", "solve", "cholesky")


class Proof:
    """One attempt. A rule must not rest on the law that it states, so `is_rule` withholds some.

    A rule's variables stand for terms, which may fail unless they are among the `defined`.
    """

    def __init__(
        self, real: bool, session: Session, is_rule: bool = False, defined: Container[str] = ()
    ) -> None:
        self._matrices = Matrices(real, session)
        self._tensors, self._elements = self._matrices.tensors, self._matrices.tensors.elements
        self._effort, self._is_rule = session.effort, is_rule
        self._safe = defined
        self._defined: dict[Expr, None] = {}

    @property
    def widths(self) -> set[DType]:
        """The integer types that others of their kind cannot replace in this proof."""
        return self._elements.scalars.widths

    def shows(self, left: Expr, right: Expr, assumptions: Sequence[Expr]) -> bool:
        """Whether `right` has the value of `left` wherever that has one, on the assumptions."""
        if left.dtype is not right.dtype or not _is_small([left, right, *assumptions]):
            return False
        try:
            left, right, *assumptions = map(inline_calls, (left, right, *assumptions))
            return _is_small([left, right, *assumptions]) and self._shows(left, right, assumptions)
        except (NoProof, Error, RecursionError):
            return False

    def _shows(self, left: Expr, right: Expr, assumptions: Sequence[Expr]) -> bool:
        tensors, matrices = self._tensors, self._matrices
        if self._is_rule:
            matrices.lawless += [side.args[0] for side in (left, right) if side.op == "det"]
            self._find_fallible(left, right)
        self._assume(links("and", *assumptions), left)
        is_proved = (
            all(map(self._require, postorder([right])))
            and tensors.same_shape(left.shape, right.shape)
            and tensors.keeps_real(left, right)
            and (
                tensors.same(left, right)
                or matrices.by_definition(left, right)
                or matrices.by_definition(right, left)
            )
        )
        if is_proved or tensors.comparer.holds(FALSE):
            return True
        if self._elements.fallible:
            return False
        self.widths.update(DType)
        is_defined = self._defined.__contains__
        return holds_of_scalars(left, right, assumptions, is_defined, tensors.real, self._effort)

    def _find_fallible(self, left: Expr, right: Expr) -> None:
        """As on scalars, only an index or a condition counts as able to fail."""
        certain = postorder_through([left], _evaluated_operands)
        self._elements.fallible += [
            node
            for node in postorder([left])
            if node.op == "var" and node.dtype in (DType.INDEX, DType.BOOL)
            if node not in certain and node.name not in self._safe and not is_literal_variable(node)
        ]
        if self._elements.fallible and any(node.shape for node in postorder([left, right])):
            raise NoProof  # A tensor fails as a whole, which its elements do not show.

    def _assume(self, assumptions: Sequence[Expr], left: Expr) -> None:
        elements, tensors = self._elements, self._tensors
        for test in assumptions:
            structure = "symmetric" if test.op == "positive_definite" else test.op
            # Floats that compare equal may differ in the sign of a zero.
            if structure in STRUCTURES and not elements.scalars.is_coded(test.args[0].dtype):
                elements.structure.setdefault(test.args[0], []).append(structure)
        evaluated = postorder_through([*assumptions, left], _evaluated_operands)
        for node in evaluated:
            for shape, holds in elements.requirements(node):
                tensors.assume(elements.everywhere(shape, holds))
            if node.op == "var":
                tensors.assume(terms.all_of(elements.limits(node)))
            if node in assumptions:
                self._assume_condition(node)
            self._take_as_defined(node)

    def _assume_condition(self, test: Expr) -> None:
        matrix = test.args[0] if test.args else test
        if test.op == "positive_definite":
            self._matrices.assume_defined("cholesky", matrix)
        if test.op in ("invertible", "positive_definite"):
            self._matrices.assume_defined("inv", matrix)
        is_built_in = matrix.op == "var" and test.op in self._elements.structure.get(matrix, ())
        if not is_built_in:
            self._tensors.assume(terms.all_of(self._elements.at(test, ())))

    def _take_as_defined(self, node: Expr) -> None:
        if _factorises(node):
            self._matrices.assume_defined(node.op, node.args[0])
        self._defined[node] = None

    def _require(self, node: Expr) -> bool:
        """Show that a node raises no error, once that is known of its operands."""
        if node in self._defined:
            return True
        if node.op == "var":
            self._tensors.assume(terms.all_of(self._elements.limits(node)))
        elif not all(self._tensors.throughout(*each) for each in self._elements.requirements(node)):
            return False
        earlier = [each for each in self._defined if _factorises(each)]
        if node.op == "external" or (
            node.op in _FAILING and not self._matrices.is_defined(node, earlier)
        ):
            return False
        self._take_as_defined(node)
        return True


def _factorises(node: Expr) -> bool:
    """A solve for a stack of right sides need not, since the stack may be empty."""
    is_stretched = node.op == "solve" and node.args[1].shape[:-2] not in (
        (),
        node.args[0].shape[:-2],
    )
    return node.op in _FAILING and not is_stretched


def _evaluated_operands(node: Expr) -> Sequence[Expr]:
    return node.args[:1] if node.op in LAZY and not node.shape else node.args


def _is_small(roots: Sequence[Expr]) -> bool:
    depths: dict[Expr, int] = {}
    for node in postorder(roots):
        depths[node] = 1 + max([depths[arg] for arg in node.args], default=0)
    return len(depths) <= MAX_NODES and max(depths.values()) <= MAX_DEPTH
