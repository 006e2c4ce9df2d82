"""Compiles rules into queries on expression nodes, and instantiates their right sides.

A *hole* is a numbered variable of a query. `x * 1.0` becomes two patterns: a `mul` of holes 0 and
1, and the mark of the literal `1.0` on hole 1.
"""

from collections.abc import Callable, Hashable, Sequence

from eqsat.arith import Facts
from eqsat.egraph.engine import Pattern
from eqsat.egraph.index.patterns import is_integer_logic
from eqsat.egraph.progress import Obstacle
from eqsat.egraph.rules import NO_VALUE, Holes, Rule, first_failure
from eqsat.egraph.templates import (
    Inapplicable,
    Value,
    as_value,
    asks_about_bits,
    compile_guard,
    compile_template,
    counted,
    guards_of,
)
from eqsat.errors import Error
from eqsat.ir import DType, Expr, cast, const, fold, make, postorder
from eqsat.rulefile import (
    Rewrite,
    bound_kind,
    count_kind,
    form_kind,
    is_defined_test,
    is_literal_variable,
)
from eqsat.rulefile.views import MIRRORED


def signature(node: Expr) -> tuple[Hashable, tuple[Expr, ...]]:
    """Return a node's operator in the e-graph, and its operands there."""
    op, args = node.op, node.args
    if op in MIRRORED:
        op, args = MIRRORED[op], args[::-1]
    return (op, node.attrs, args[-1].dtype, len(args)), args


def any_operator(dtype: DType) -> Hashable:
    """Return the operator that marks each class of a dtype, for a pattern without an operator."""
    return ("anything", dtype)


def literal_operator(number: Expr | None = None) -> Hashable:
    """Return the operator that marks a literal's class, or that of every literal.

    Without such marks, `x * 1.0` would match every product.
    """
    return ("literal", number)


class NodeRule(Rule[Expr]):
    """One direction of a rule on elements, for one dtype."""

    def __init__(self, rewrite: Rewrite) -> None:
        self.name, self.place = rewrite.name, rewrite.rule.place
        self.rewrite = rewrite
        self._holes = holes = Holes()
        sides = (rewrite.left, *rewrite.present)
        self._named = {x for x in postorder(sides, stop=_is_computed) if is_literal_variable(x)}
        self._computed: list[tuple[int, Expr]] = []  # Literals such as `32 - c0`, in their holes.
        roots = [self._root(node) for node in sides]
        literals = [*[(hole, None) for hole in holes.literals], *holes.numbers]
        self.patterns = (*roots, *[(literal_operator(number), hole) for hole, number in literals])
        self._guards = [self._compile_guard(condition) for condition in guards_of(rewrite)]

    def _root(self, node: Expr) -> Pattern:
        return (
            self._operator(node) if node.args else (any_operator(node.dtype), self._pattern(node))
        )

    def _pattern(self, node: Expr) -> Pattern:
        if node.op == "const":
            return self._holes.of_number(node)
        if node.op == "var":
            return self._holes.of_variable(node)
        if _is_computed(node) and self._named.issuperset(node.vars.values()):
            self._holes.literals.append(hole := self._holes.fresh())
            self._computed.append((hole, node))
            return hole
        return self._operator(node)

    def _operator(self, node: Expr) -> Pattern:
        operator, args = signature(node)
        return (operator, *map(self._pattern, args))

    def _compile_guard(self, condition: Expr) -> Callable[[Sequence[Expr], Facts], bool]:
        slots = self._holes.slots
        if is_defined_test(condition):
            used = [slots[name] for name in condition.vars]
            return lambda match, facts: not any(facts.can_fail(match[slot]) for slot in used)
        if is_integer_logic(condition) and not any(map(form_kind, postorder([condition]))):
            holds = compile_guard(condition, slots, may_wrap=True)
            return lambda match, facts: holds(_Values(match, facts), facts)
        as_reals, has_bits = self.rewrite.rule.domain.fastmath, asks_about_bits(condition)

        def holds_filled(match: Sequence[Expr], facts: Facts) -> bool:
            test = self._filled(condition, match, facts)
            if facts.holds(test, as_reals):
                return True
            return has_bits and not facts.can_fail(test) and facts.bits.holds(facts.term(test))

        return holds_filled

    def fits(self, holes: Sequence[Expr]) -> bool:
        """Under fastmath a class may hold several literals, and it is its leader that counts."""
        return all(holes[hole] is number for hole, number in self._holes.numbers)

    def apply(
        self, root: Expr, holes: Sequence[Expr], facts: Facts
    ) -> tuple[Expr, Expr] | Obstacle:
        try:
            if any(self._filled(x, holes, facts) is not holes[hole] for hole, x in self._computed):
                return "a number that its pattern computes is not the one that stands there"
            if (failed := first_failure(self._guards, holes, facts)) is not None:
                return failed
            right = self._filled(self.rewrite.right, holes, facts)
            return root, make("broadcast_to", [right], (root.shape,))
        except Inapplicable:
            return NO_VALUE
        except Error as error:
            return error.with_traceback(None)  # The rule does not suit these shapes.

    def _filled(self, template: Expr, match: Sequence[Expr], facts: Facts) -> Expr:
        slots = self._holes.slots
        filled: dict[Expr, Expr] = {}
        for node in postorder([template], stop=lambda node: bool(bound_kind(node))):
            if node.op == "var":
                found = match[slots[node.name]] if node.name in slots else node
                is_widened = found.dtype is not node.dtype  # a guard's integers do not wrap
                filled[node] = _folded(cast(found, node.dtype)) if is_widened else found
            elif bound_kind(node):
                filled[node] = const(self._bound(node, match, facts))
            elif kind := count_kind(node):
                operand = filled[node.args[0]]
                filled[node] = const(
                    counted(kind, operand.value if operand.op == "const" else None)
                )
            elif form_kind(node):
                first, *others = [match[slots[arg.name]] for arg in node.args]
                filled[node] = const(first is not others[0] if others else first.op == "var")
            else:
                filled[node] = _folded(node.with_args([filled[arg] for arg in node.args]))
        return filled[template]

    def _bound(self, asked: Expr, match: Sequence[Expr], facts: Facts) -> int:
        """A template takes all arithmetic as exact, so what may wrap is built and bounded."""
        if is_integer_logic(asked):
            template = compile_template(asked, self._holes.slots)
            return int(template(_Values(match, facts), facts.analysis))
        (operand,) = asked.args
        is_widened = operand.op == "cast" and operand.args[0].dtype.is_integer
        term = self._filled(operand.args[0] if is_widened else operand, match, facts)
        if (end := facts.bounds(term)[bound_kind(asked) == "hi"]) is None:
            raise Inapplicable
        return end


def _is_computed(node: Expr) -> bool:
    """Whether this is arithmetic on literals, of which a term has only the outcome."""
    is_arithmetic = bool(node.args and node.vars) and not node.shape and node.op != "call"
    return is_arithmetic and all(map(is_literal_variable, node.vars.values()))


def _folded(node: Expr) -> Expr:
    value = fold(node) if node.args else None
    return node if value is None else value


class _Values(Sequence[object]):
    """A match as integer templates read it. Only the holes that they ask for are normalised."""

    def __init__(self, match: Sequence[Expr], facts: Facts) -> None:
        self._match, self._facts = match, facts

    def __len__(self) -> int:
        return len(self._match)

    def __getitem__(self, hole: Value) -> Value:
        return as_value(self._facts.normalizer.exact(self._match[hole]))
