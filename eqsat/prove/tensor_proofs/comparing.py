"""Shows that two terms are equal: as written, by counting operands, part by part, or by z3."""

from collections.abc import Callable, Sequence
from itertools import product

from eqsat.prove.smt.scripts import Session
from eqsat.prove.tensor_proofs import folds, sums, terms
from eqsat.prove.tensor_proofs.contraction import Relation, contracted
from eqsat.prove.tensor_proofs.solving import follows
from eqsat.prove.tensor_proofs.terms import BOOL, TRUE, NoProof, Term

_MAX_QUESTIONS = 300
_MAX_PAIRS = 36


class Comparer:
    """`premises` hold throughout, as do the `relations` between matrices and their inverses."""

    def __init__(self, fresh: Callable[[], Term], session: Session) -> None:
        self.premises: dict[Term, None] = {}
        self.relations: list[Relation] = []
        self._fresh, self._session = fresh, session
        self._questions = 0
        self._answers: dict[tuple[Term, Term, Term], bool] = {}

    def holds(self, goal: Term, given: Term = TRUE, with_folds: bool = True) -> bool:
        if all(part in self.premises for part in terms.conjuncts(goal)):
            return True
        self._questions += 1
        if self._questions > _MAX_QUESTIONS:
            raise NoProof
        return follows(goal, given, [*self.premises], self._session, with_folds)

    def expansion(self, kind: str, deep: bool = False, given: Term = TRUE) -> sums.Expansion:
        return sums.Expansion(
            kind, deep, self._fresh, lambda a, b: self.holds(terms.equal(a, b), given)
        )

    def equal(self, left: Term, right: Term, given: Term = TRUE) -> bool:
        if left is right or left.sort != right.sort:
            return left is right
        if not (left.has_fold or right.has_fold):
            return self.holds(terms.equal(left, right), given)
        key = left, right, given
        if key not in self._answers:
            self._answers[key] = (
                self._by_counting(left, right, given)
                or self._by_parts(left, right, given)
                or self._by_cases(left, right, given)
                or self.shows(terms.equal(left, right), given)
            )
        return self._answers[key]

    def shows(self, goal: Term, given: Term = TRUE) -> bool:
        """Ask z3, and if need be again, after telling it which folds are equal."""
        if self.holds(goal, given):
            return True
        found = [part for part in terms.subterms([goal, given]) if part.op == "fold"]
        pairs = [
            (a, b)
            for (j, a), (k, b) in product(enumerate(found), repeat=2)
            if j < k and a.data.kind == b.data.kind and a.sort == b.sort and a.data != b.data
            if goal is not terms.equal(a, b)
        ]
        lemmas = [
            terms.equal(*pair)
            for pair in pairs[:_MAX_PAIRS]
            if self._by_counting(*pair, given) or self._by_parts(*pair, given)
        ]
        # Sums are compared as if no divisor were zero, which z3 must not hold against their bodies.
        has_sums = any(part.data.kind == "add" for part in found)
        return bool(lemmas) and self.holds(goal, terms.all_of([given, *lemmas]), not has_sums)

    def _by_counting(self, left: Term, right: Term, given: Term) -> bool:
        if left.op == right.op == "not":
            left, right = left.args[0], right.args[0]
        kinds = dict.fromkeys(x.data.kind for x in terms.subterms([left, right]) if x.op == "fold")
        for kind, deep in product(filter(sums.is_commutative, kinds), (False, True)):
            if (kind == "and") == (left.sort == BOOL):
                expansion = self.expansion(kind, deep, given)
                sides = [expansion.summands(side) for side in (left, right)]
                if self._agree(expansion, sides, given):
                    return True
        return False

    def _agree(
        self, expansion: sums.Expansion, sides: list[list[sums.Summand]], given: Term
    ) -> bool:
        def holds(goal: Term, guard: Term) -> bool:
            return self.holds(goal, terms.all_of([given, guard]))

        if expansion.kind == "add" and self.relations:
            sides = [
                contracted(side, self.relations, expansion, holds, self._fresh) for side in sides
            ]
        conditions = sums.agreement(expansion.kind, sides, expansion.deep)
        if conditions is not None and self.holds(terms.all_of(conditions), given):
            return True
        if expansion.kind != "add" or any(each.variables for side in sides for each in side):
            return False
        # No sum is left, so z3 can use all that it knows of the atoms.
        values = [terms.product([x.weight, *x.atoms]) for side in sides for x in side]
        guards = [x.guard for side in sides for x in side]
        parts = [terms.choice(g, x, terms.like(x, 0)) for g, x in zip(guards, values, strict=True)]
        signed = [x if k < len(sides[0]) else -x for k, x in enumerate(parts)]
        return self.holds(terms.equal(terms.total(signed), 0), given)

    def _by_cases(self, left: Term, right: Term, given: Term) -> bool:
        split, other = (left, right) if left.op == "if" else (right, left)
        return split.op == "if" and all(
            self.equal(branch, other, terms.all_of([given, test]))
            for branch, test in zip(
                split.args[1:], (split.args[0], terms.negation(split.args[0])), strict=True
            )
        )

    def _by_parts(self, left: Term, right: Term, given: Term) -> bool:
        if left.op != right.op or (len(left.args) != len(right.args) and left.op != "fold"):
            return False
        if left.op == "fold":
            size, position = left.args[0], self._fresh()
            if left.data.kind != right.data.kind or not self.equal(size, right.args[0], given):
                return False
            inside = terms.all_of([given, terms.within(position, size)])
            return self.equal(folds.body_at(left, position), folds.body_at(right, position), inside)
        if left.data != right.data or not left.args:
            return False
        orders: list[Sequence[Term]] = [right.args]
        if left.op in ("product", "extreme", "and") or (left.op == "call" and left.data[1]):
            orders.append(right.args[::-1])
        return any(
            all(self.equal(a, b, given) for a, b in zip(left.args, order, strict=True))
            for order in orders
        )
