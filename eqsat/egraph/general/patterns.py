"""Compiles rules into queries on expression nodes, and instantiates their right sides."""

from collections.abc import Callable, Hashable, Iterable, Sequence

from eqsat.arith import Facts
from eqsat.egraph.engine import Pattern, Query
from eqsat.egraph.index.patterns import is_integer_logic
from eqsat.egraph.templates import (
    Inapplicable,
    Value,
    as_value,
    compile_condition,
    compile_template,
)
from eqsat.errors import Error
from eqsat.ir import DType, Expr, cast, const, fold, postorder
from eqsat.rulefile import Rewrite, bound_kind, is_defined_test, is_literal_variable

_MIRRORED = {"gt": "lt", "ge": "le"}


def signature(node: Expr) -> tuple[Hashable, tuple[Expr, ...]]:
    """Return a node's operator in the e-graph, and its operands there."""
    op, args = node.op, node.args
    if op in _MIRRORED:
        op, args = _MIRRORED[op], args[::-1]
    return (op, node.attrs, args[-1].dtype, len(args)), args


def loose_operator(node: Expr) -> Hashable:
    """Return the operator that tensor rules see, which leaves out axes and shapes.

    Such a node does not decide its own value, so it has its class as a last operand.
    """
    return ("loosely", node.op, node.dtype, len(node.args))


def any_operator(dtype: DType) -> Hashable:
    """Return the operator that marks each class of a dtype, for a pattern without an operator."""
    return ("anything", dtype)


def literal_operator(number: Expr | None = None) -> Hashable:
    """Return the operator that marks a literal's class, or that of every literal.

    Without such marks, `x * 1.0` would match every product.
    """
    return ("literal", number)


class _Holes:
    """Numbers the holes of a rule's patterns."""

    def __init__(self, is_loose: bool) -> None:
        self.slots: dict[str, int] = {}
        self.literals: list[int] = []
        self.numbers: list[tuple[int, Expr]] = []
        self._is_loose, self._count = is_loose, 0

    def _fresh(self) -> int:
        self._count += 1
        return self._count - 1

    def root(self, node: Expr) -> Pattern:
        return self._pattern(node) if node.args else (any_operator(node.dtype), self._pattern(node))

    def marks(self) -> list[Pattern]:
        """Return the patterns which say that holes hold literals."""
        wanted = [*[(hole, None) for hole in self.literals], *self.numbers]
        return [(literal_operator(number), hole) for hole, number in wanted]

    def _pattern(self, node: Expr) -> Pattern:
        if node.op == "var" and node.name != "_n":
            if node.name not in self.slots:
                self.slots[node.name] = self._fresh()
                self.literals += [self.slots[node.name]] * is_literal_variable(node)
            return self.slots[node.name]
        if not node.args or (
            self._is_loose and all(n.op != "var" or n.name == "_n" for n in postorder([node]))
        ):
            hole = self._fresh()
            self.numbers += [(hole, node)] * (node.op == "const")
            return hole
        if self._is_loose and node.attrs:
            return (loose_operator(node), *map(self._pattern, node.args), self._fresh())
        operator, args = signature(node)
        return (operator, *map(self._pattern, args))


class NodeRule:
    """One direction of a rule from a file, for one dtype."""

    def __init__(self, rewrite: Rewrite, direction: int) -> None:
        self.name, self.rewrite, self._direction = rewrite.name, rewrite, direction
        self._is_tensor = rewrite.rule.domain.tensor
        self._holes = holes = _Holes(self._is_tensor)
        self.patterns = (*map(holes.root, (rewrite.left, *rewrite.present)), *holes.marks())
        self._guards = [self._compile_guard(condition) for condition in rewrite.conditions]

    def _compile_guard(self, condition: Expr) -> Callable[[Sequence[Expr], Facts], bool]:
        slots = self._holes.slots
        if is_defined_test(condition):
            used = [slots[name] for name in condition.vars]
            return lambda match, facts: not any(facts.can_fail(match[slot]) for slot in used)
        if not is_integer_logic(condition):
            return lambda match, facts: facts.holds(self._filled(condition, match, facts))
        holds = compile_condition(condition, slots)
        return lambda match, facts: holds(_Values(match, facts), facts.analysis)

    def apply(self, root: Expr, match: Sequence[Expr], facts: Facts) -> tuple[Expr, Expr] | None:
        """Return two expressions that the rule makes equal, the second new, or None."""
        holes = self._holes
        for hole in holes.literals:
            if match[hole].op != "const":
                return None
        for hole, number in holes.numbers:
            if match[hole] is not number:
                return None
        try:
            if not all(holds(match, facts) for holds in self._guards):
                return None
            if not self._is_tensor:
                return root, self._filled(self.rewrite.right, match, facts)
            # The axes in both sides depend on the operands' ranks, so they are read again.
            shapes = {name: match[slot].shape for name, slot in holes.slots.items()}
            typed = self.rewrite.rule.rewrites(self.rewrite.dtype, shapes)[self._direction]
            return self._filled(typed.left, match, facts), self._filled(typed.right, match, facts)
        except (Inapplicable, Error):
            return None  # an infinite bound, or shapes that the rule does not suit

    def _filled(self, template: Expr, match: Sequence[Expr], facts: Facts) -> Expr:
        slots = self._holes.slots
        filled: dict[Expr, Expr] = {}
        for node in postorder([template], stop=lambda node: bool(bound_kind(node))):
            if node.op == "var":
                found = match[slots[node.name]] if node.name in slots else node
                is_widened = found.dtype is not node.dtype  # a guard's integers do not wrap
                filled[node] = _folded(cast(found, node.dtype)) if is_widened else found
            elif bound_kind(node):
                bound = compile_template(node, slots)(_Values(match, facts), facts.analysis)
                filled[node] = const(bound)
            else:
                filled[node] = _folded(node.with_args([filled[arg] for arg in node.args]))
        return filled[template]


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


def grouped_by_query(rules: Iterable[NodeRule]) -> dict[Query, list[NodeRule]]:
    groups: dict[tuple[Pattern, ...], list[NodeRule]] = {}
    for rule in rules:
        groups.setdefault(rule.patterns, []).append(rule)
    return {Query(patterns): group for patterns, group in groups.items()}
