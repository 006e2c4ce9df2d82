"""Runs the rules on whole tensors, whose patterns leave axes, shapes and dtypes open.

`transpose(transpose(A, p), q)` asks egglog for a transpose of a transpose. A class may hold several
with different axes, so each row ends in its `Head`, which a hole picks up. The names then have
values, and the rule's text is read with them: first its guard, then both its sides.
"""

from collections.abc import Container, Hashable, Sequence
from typing import Any

from eqsat.arith import Facts
from eqsat.egraph import rules
from eqsat.egraph.engine import Pattern
from eqsat.egraph.general.patterns import any_operator
from eqsat.egraph.progress import Obstacle
from eqsat.egraph.templates import Inapplicable
from eqsat.errors import Error
from eqsat.ir import DType, Expr, const, fold
from eqsat.rulefile import Rule, bound_kind, is_defined_test
from eqsat.rulefile.guards import is_literal_name
from eqsat.rulefile.patterns import Leaf, Operator, Variant, heads_in

VIEW = "view"


def view_operator(kind: Hashable) -> Hashable:
    return (VIEW, kind)


class TensorRule(rules.Rule[Expr]):
    """One variant of a rule, for all of `dtypes`."""

    builds_left = True

    def __init__(self, rule: Rule, variant: Variant, dtypes: Sequence[DType]) -> None:
        self.name, self.place = rule.name, rule.place
        self._rule, self._variant = rule, variant
        self._dtypes: Container[DType] = dtypes
        self._holes = rules.Holes()
        self._operators: list[tuple[int, Operator]] = []
        self.patterns = tuple(
            (any_operator(dtypes[0]), self._pattern(part))
            if isinstance(part, Leaf)
            else self._pattern(part)
            for part in variant.patterns
        )

    def _pattern(self, part: Leaf | Operator) -> Pattern:
        holes = self._holes
        if isinstance(part, Operator):
            self._operators.append((head := holes.fresh(), part))
            return (view_operator(part.kind), *map(self._pattern, part.operands), head)
        if part.name:
            return holes.named(part.name, is_literal_name(part.name))
        return holes.fresh() if part.number is None else holes.of_number(part.number)

    def fits(self, holes: Sequence[Expr]) -> bool:
        literals, numbers = self._holes.literals, self._holes.numbers
        return all(holes[hole].op == "const" for hole in literals) and all(
            _literal(holes[hole]) == number for hole, number in numbers
        )

    def apply(self, root: Expr, holes: Sequence[Any], facts: Facts) -> tuple[Expr, Expr] | Obstacle:
        bound = {name: holes[hole] for name, hole in self._holes.slots.items()}
        for hole, operator in self._operators:
            for name, value in operator.named(holes[hole].attrs):
                if bound.setdefault(name, value) != value:
                    return f"{name} would have two values"
        reading = self._rule.reading(self._variant, bound, root)
        if reading is None:
            return "its variables do not share a dtype that its heading covers"
        if reading.dtype not in self._dtypes:
            return "it needs fastmath for this dtype"
        try:
            for position, condition in enumerate(reading.conditions()):
                if not self._holds(condition, facts):
                    return position
            # The pattern `sum(A, axis=0)` matches any sum, and only its reading tells the axis.
            heads = heads_in(self._variant.patterns[0], reading.left, bound)
            pairs = zip(heads or (), self._operators, strict=False)
            if heads is None or any(head != holes[hole] for head, (hole, _) in pairs):
                return "its pattern has other axes or sizes"
            reading.require_plain_shapes()
            right = reading.right
            return reading.left, _with_bounds(right, facts) if self._rule.has_bounds else right
        except Inapplicable:
            return rules.NO_VALUE
        except Error as error:
            return error.with_traceback(None)  # The rule does not suit these shapes.

    def _holds(self, condition: Expr, facts: Facts) -> bool:
        if condition.op == "const":
            return bool(condition.value)
        if is_defined_test(condition):
            return not facts.can_fail(condition.args[0])
        return facts.holds(_with_bounds(condition, facts) if self._rule.has_bounds else condition)


def _literal(term: Expr) -> Any:
    number = term if term.op == "const" else fold(term) if term.op == "cast" else None
    return None if number is None else number.value


def _with_bounds(term: Expr, facts: Facts) -> Expr:
    def known(node: Expr) -> Expr | None:
        if not (kind := bound_kind(node)):
            return None
        if (end := facts.bounds(node.args[0])[kind == "hi"]) is None:
            raise Inapplicable
        return const(end)

    return term.rewrite(known)
