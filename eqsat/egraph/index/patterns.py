"""Compiles the rules about integers and conditions into queries on normal forms.

A sum in a pattern becomes one node, whose operator is a `SumPattern` and whose operands are its
atoms. So `(x * y + z) // y` is the query `floordiv(SumPattern(h0 * h1 + h2)(x, y, z), y)`, and
`groupings` sees to it that a dividend is there in that form.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache, reduce
from operator import or_
from typing import Any

from eqsat.arith import Facts
from eqsat.arith.normalize import LOGIC_DTYPES
from eqsat.arith.terms import CHAINS, DIVISIONS, ZERO_TESTS, Ring, Term, subterms
from eqsat.egraph.engine import Pattern
from eqsat.egraph.index.groupings import ANY, LITERAL, SumPattern
from eqsat.egraph.progress import Obstacle
from eqsat.egraph.rules import NO_VALUE, Holes, Rule, RuleBook, first_failure
from eqsat.egraph.templates import Inapplicable, as_term, compile_guard, compile_template, guards_of
from eqsat.ir import DType, Expr, postorder
from eqsat.ir.operators import CONVERSIONS
from eqsat.rulefile import Rewrite, is_declared_call, is_literal_variable

Position = tuple[str, int]  # an operator, and the number of one of its operands

_sum_pattern = cache(SumPattern)


class IndexRule(Rule[Term]):
    """A hole holds a Python int or bool if it matched a literal, and else a term."""

    def __init__(self, rewrite: Rewrite, left: Term, present: Sequence[Term]) -> None:
        self.name, self.place = rewrite.name, rewrite.rule.place
        self.sums: list[tuple[Position | None, SumPattern]] = []
        self.needs_spelling = (
            not left.height or calls_a_function(rewrite) or _negates_a_twin(rewrite.left)
        )
        """Whether it may also match, or pay, only in a term as someone has written it out."""
        self._holes = Holes()
        self.patterns = tuple(self._operand(term, None, None) for term in (left, *present))
        slots = self._holes.slots
        self._guards = [compile_guard(condition, slots) for condition in guards_of(rewrite)]
        self._right = compile_template(rewrite.right, slots)

    def fits(self, holes: Sequence[Any]) -> bool:
        for hole in self._holes.literals:
            if type(holes[hole]) is Term:
                return False
        for hole, number in self._holes.numbers:  # noqa: SIM110 (a generator is slower)
            if holes[hole] != number:
                return False
        return True

    def apply(self, root: Term, holes: Sequence[Any], facts: Facts) -> tuple[Term, Term] | Obstacle:
        if self._guards and (failed := first_failure(self._guards, holes, facts)) is not None:
            return failed
        try:
            return root, as_term(self._right(holes, facts.analysis), facts.ring)
        except Inapplicable:
            return NO_VALUE

    def _operand(self, term: Term, position: Position | None, other: Term | None) -> Pattern:
        if term.value is not None:
            return self._holes.of_number(term.value)
        if term.op == "leaf":
            return self._holes.of_variable(term.attrs[0])
        return self._sum(term, position, other) if term.op == "sum" else self._atom(term, term.args)

    def _atom(self, atom: Term, args: tuple[Term, ...]) -> Pattern:
        op = atom.op
        if op in CHAINS and len(args) > 2:
            return (op, self._atom(atom, args[:-1]), self._operand(args[-1], (op, 0), None))
        others = args[::-1] if len(args) == 2 else [None] * len(args)
        operands = [
            self._operand(arg, (op, 0 if op in CHAINS else k), others[k])
            for k, arg in enumerate(args)
        ]
        return (operator_of(atom), *operands)

    def _sum(self, term: Term, position: Position | None, other: Term | None) -> Pattern:
        atoms = term.args
        pattern = _sum_pattern(
            kinds=tuple(map(_kind, atoms)),
            monomials=tuple((c, tuple(map(atoms.index, m))) for m, c in term.polynomial.items()),
            shared=tuple(
                (atoms.index(arg), owner, k)
                for owner, atom in enumerate(atoms)
                for k, arg in enumerate(atom.args)
                if arg in atoms and atom.op not in CHAINS
            ),
            other_operand=atoms.index(other) if other in atoms else None,
            is_root=position is None,
            is_compared=position is not None and position[0] in ZERO_TESTS,
            are_related=_are_related(term),
        )
        self.sums.append((position, pattern))
        self.needs_spelling |= _has_open_choices(pattern, other)
        return (pattern, *[self._operand(atom, None, None) for atom in atoms])


@lru_cache(maxsize=4096)
def index_rule(rewrite: Rewrite) -> IndexRule | None:
    """Return None for a rule that the normal form knows already, or that has no pattern in it."""
    parts = [rewrite.left, rewrite.right, *rewrite.present]
    if not all(map(is_integer_logic, (*parts, *guards_of(rewrite)))):
        return None
    if any(is_declared_call(node) and node.dtype is DType.BOOL for node in postorder(parts)):
        return None  # The normal form takes every call for an integer.
    ring = Ring()
    left, right, *present = (_normal_form(part, ring) for part in parts)
    matched = {term.attrs[0].name for term in subterms([left, *present]) if term.op == "leaf"}
    used = {name for part in (rewrite.right, *rewrite.conditions) for name in part.vars}
    is_pattern = left is not right and used <= matched and all(x.args for x in (left, *present))
    return IndexRule(rewrite, left, present) if is_pattern else None


class IndexRules(RuleBook[Term]):
    """It also knows which groupings of sums its rules ask for, and where."""

    def __init__(self, rewrites: Iterable[Rewrite]) -> None:
        rules = [rule for rule in map(index_rule, rewrites) if rule]
        super().__init__(rules)
        self._sums = dict.fromkeys(entry for rule in rules for entry in rule.sums)
        self._suitable: dict[tuple[Position | None, frozenset[str], bool], list[SumPattern]] = {}

    def sums_for(self, term: Term, position: Position | None) -> list[SumPattern]:
        """Return the patterns that a term might fit as an operand or, for None, at a root."""
        is_sum = term.op == "sum"
        operators = frozenset([atom.op for atom in term.args] if is_sum else [term.op])
        found = self._suitable.get(key := (position, operators, is_sum))
        if found is None:
            # A lone atom is a sum only in a trivial way, which tells nothing about dividing it.
            is_trivial = not is_sum and position is not None and position[0] in DIVISIONS
            found = self._suitable[key] = [
                pattern
                for wanted, pattern in self._sums
                if wanted == position and pattern.operators <= operators
                if pattern.operators or not is_trivial
            ]
        return found


def calls_a_function(rewrite: Rewrite) -> bool:
    """Whether a rule names a user's function, such as `mad`."""
    return any(map(is_declared_call, postorder([rewrite.left, rewrite.right])))


def _negates_a_twin(left: Expr) -> bool:
    """Whether it is like `p or not p`. The normal form of `not a < b` no longer holds `a < b`."""
    nodes = postorder([left])
    uses = Counter(arg for node in nodes for arg in node.args)
    return any(node.op == "not" and uses[node.args[0]] > 1 for node in nodes)


def is_integer_logic(expr: Expr) -> bool:
    """Whether a part of a rule has only indices and conditions in it."""
    return all(
        node.dtype in LOGIC_DTYPES and node.op not in CONVERSIONS and not node.shape
        for node in postorder([expr])
    )


def _normal_form(pattern: Expr, ring: Ring) -> Term:
    terms: dict[Expr, Term] = {}
    for node in postorder([pattern]):
        if node.op == "const":
            terms[node] = (ring.truth if node.dtype is DType.BOOL else ring.constant)(node.value)
        elif node.op == "var" or (node.op == "call" and not is_declared_call(node)):
            terms[node] = ring.leaf(node)
        else:
            terms[node] = ring.apply(node.op, [terms[arg] for arg in node.args], node.attrs)
    return terms[pattern]


def operator_of(atom: Term) -> object:
    """Return an atom's operator in the e-graph, where a choice of conditions is another one."""
    if atom.op == "where":
        return "where", atom.is_bool
    return (atom.op, atom.attrs) if atom.attrs else atom.op


def _kind(atom: Term) -> str:
    if atom.op != "leaf":
        return atom.op
    return LITERAL if is_literal_variable(atom.attrs[0]) else ANY


def _are_related(pattern: Term) -> bool:
    """Whether several terms of a sum have an operator, and all of those share a variable."""
    supports = [
        reduce(or_, [atom.support for atom in monomial])
        for monomial in pattern.polynomial
        if any(atom.args for atom in monomial)
    ]
    return len(supports) > 1 and all(support & supports[0] for support in supports)


def _has_open_choices(pattern: SumPattern, other: Term | None) -> bool:
    """Whether nothing guides the split of a sum, as in `(x + y) // 2` or `(x * x + x) % 2`."""
    known = {pattern.other_operand, *(hole for hole, _, _ in pattern.shared)}
    uses = Counter(hole for _, holes in pattern.monomials for hole in holes)
    free = [hole for hole in uses if pattern.kinds[hole] == ANY and hole not in known]
    is_guided = pattern.is_compared or (other is not None and other.value is None)
    return any(uses[hole] > 1 for hole in free) or (len(free) > 1 and not is_guided)
