"""Shows things about whole tensors, by showing them of one element at an unknown index."""

from collections.abc import Callable

from eqsat.ir import Expr, Shape
from eqsat.prove.smt.scripts import Session
from eqsat.prove.tensor_proofs import terms
from eqsat.prove.tensor_proofs.comparing import Comparer
from eqsat.prove.tensor_proofs.elements import Element, Elements, Index
from eqsat.prove.tensor_proofs.terms import TRUE, Term


class Tensors:
    def __init__(
        self, real: bool, session: Session, factorised: Callable[[Expr, Index], Element]
    ) -> None:
        self.real = real
        self.elements = Elements(real, factorised)
        self.comparer = Comparer(self.elements.fresh, session)

    def assume(self, condition: Term) -> None:
        self.comparer.premises |= dict.fromkeys(terms.conjuncts(condition))

    def throughout(self, shape: Shape, holds: Callable[[Index], Term]) -> bool:
        if shape and self.elements.everywhere(shape, holds) in self.comparer.premises:
            return True
        index, inside = self.elements.any_index(shape)
        return self.comparer.shows(holds(index), inside)

    def is_real(self, node: Expr) -> Term:
        return self.elements.everywhere(node.shape, lambda i: self.elements.at(node, i).is_real)

    def same_shape(self, left: Shape, right: Shape) -> bool:
        if left == right or len(left) != len(right):
            return left == right
        sizes = map(terms.equal, self.elements.sizes(left), self.elements.sizes(right))
        return self.comparer.holds(terms.all_of(sizes))

    def same(self, left: Expr, right: Expr, given: Term = TRUE) -> bool:
        """Whether the elements are equal wherever both are real."""
        if left is right:
            return True
        if left.dtype is not right.dtype or not self.same_shape(left.shape, right.shape):
            return False
        index, inside = self.elements.any_index(left.shape)
        sides = [self.elements.at(side, index) for side in (left, right)]
        given = terms.all_of([given, inside, *(side.is_real for side in sides)])
        if self.comparer.equal(sides[0].value, sides[1].value, given):
            return True
        if not left.dtype.is_integer:
            return False
        one, other = (self.elements.scalars.exact(side.value, left.dtype) for side in sides)
        return self.comparer.equal(one, other, given)

    def keeps_real(self, left: Expr, right: Expr) -> bool:
        """Whether each element on the right is real where that on the left is."""
        index, inside = self.elements.any_index(left.shape)
        premise, goal = (self.elements.at(side, index).is_real for side in (left, right))
        return self.comparer.shows(goal, terms.all_of([inside, premise]))
