"""Compiles rules into queries on normal forms.

A sum in a pattern becomes one node, whose operator is the sum's `Shape` and whose operands are its
atoms. `shapes.py` finds the ways in which a subject has that shape, so no rule needs to reorder or
regroup, and none does.
"""

from collections.abc import Iterable
from dataclasses import astuple
from functools import reduce
from operator import or_

from eqsat.arith.normalize import LOGIC_DTYPES
from eqsat.arith.terms import CHAINS, DIVISIONS, ZERO_TESTS, Ring, Term
from eqsat.egraph.engine import Pattern, Queries, Query
from eqsat.egraph.index.divisions import DivisionRules, IndexRule
from eqsat.egraph.index.shapes import ANY, LITERAL, Shape
from eqsat.egraph.templates import compile_condition, compile_template
from eqsat.ir import DType, Expr, postorder
from eqsat.ir.operators import CONVERSIONS
from eqsat.rulefile import Rewrite, bound_kind, is_defined_test, is_literal_variable

Place = tuple[str, int]  # an operator, and the position of one of its operands


class IndexRules:
    """Rules, grouped by their queries, and the shapes that those queries look for."""

    def __init__(self, rewrites: Iterable[Rewrite]) -> None:
        self.by_query: dict[Query, list[IndexRule]] = {}
        self.on_divisions = DivisionRules()
        # The shapes that queries ask for, and whether one of them does so at or next to its root.
        self.searched: dict[tuple[Place | None, Shape], bool] = {}
        self._by_place: dict[Place | None, list[Shape]] = {}
        self._suitable: dict[tuple[Place | None, frozenset[str], bool], list[Shape]] = {}
        self._queries: dict[tuple[Pattern, ...], Query] = {}
        self._shapes: dict[tuple[object, ...], Shape] = {}
        for rewrite in rewrites:
            self._add(rewrite)
        self.queries = Queries(self.by_query)
        self.operators = self.queries.operators

    def _add(self, rewrite: Rewrite) -> None:
        parts = [rewrite.left, rewrite.right, *rewrite.present, *rewrite.conditions]
        if not all(map(is_integer_logic, parts)):
            return
        ring = Ring()
        left, right, *present = (
            _normal_form(part, ring) for part in parts[: 2 + len(rewrite.present)]
        )
        if left is right or not all(term.args for term in (left, *present)):
            return  # the normal form knows this already
        reader = _PatternReader(self)
        patterns = (reader.root(left), *map(reader.root, present))
        if any(
            name not in reader.slots
            for part in (rewrite.right, *rewrite.conditions)
            for name in part.vars
        ):
            return  # a variable cancels out of the left side
        rule = IndexRule(
            rewrite.name,
            tuple(reader.literals),
            tuple(reader.numbers),
            tuple(compile_condition(condition, reader.slots) for condition in rewrite.conditions),
            compile_template(rewrite.right, reader.slots),
        )
        if self.on_divisions.take(rule, patterns):
            return
        if left.op in DIVISIONS:
            self.on_divisions.note_search(left, present)
        tops = [arg for top in (left, *present) for arg in (top, *top.args)]
        for term, place, shape in reader.sums:
            self.searched[place, shape] = term in tops or self.searched.get((place, shape), False)
        query = self._queries.setdefault(patterns, Query(patterns))
        self.by_query.setdefault(query, []).append(rule)

    def shapes_at(self, place: Place | None, term: Term) -> list[Shape]:
        """Return the shapes that a term might have as an operand or, for None, at a root."""
        is_sum = term.op == "sum"
        operators = frozenset([atom.op for atom in term.args] if is_sum else [term.op])
        found = self._suitable.get(key := (place, operators, is_sum))
        if found is None:
            # A lone atom is a sum only in a trivial way, which tells nothing about dividing it.
            is_trivial = not is_sum and place is not None and place[0] in DIVISIONS
            found = self._suitable[key] = [
                shape
                for shape in self._by_place.get(place, ())
                if shape.anchors <= operators and (shape.anchors or not is_trivial)
            ]
        return found

    def register(self, shape: Shape, place: Place | None) -> Shape:
        shape = self._shapes.setdefault(astuple(shape), shape)
        shapes = self._by_place.setdefault(place, [])
        if shape not in shapes:
            shapes.append(shape)
        return shape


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
        elif node.op == "var" or bound_kind(node) or is_defined_test(node):
            terms[node] = ring.leaf(node)
        else:
            terms[node] = ring.apply(node.op, [terms[arg] for arg in node.args], node.attrs)
    return terms[pattern]


def operator_of(atom: Term) -> object:
    """Return an atom's operator in the e-graph, where a choice of conditions is another one."""
    if atom.op == "where":
        return "where", atom.is_bool
    return (atom.op, atom.attrs) if atom.attrs else atom.op


class _PatternReader:
    """Reads the patterns of one rule, and numbers their holes in order of appearance."""

    def __init__(self, rules: IndexRules) -> None:
        self._rules = rules
        self.sums: list[tuple[Term, Place | None, Shape]] = []
        self.slots: dict[str, int] = {}
        self.literals: list[int] = []
        self.numbers: list[tuple[int, int]] = []

    def root(self, term: Term) -> Pattern:
        return self._sum(term, None, None) if term.op == "sum" else self._pattern(term)

    def _pattern(self, term: Term) -> Pattern:
        fresh = len(self.slots) + len(self.numbers)
        if term.value is not None:
            self.numbers.append((fresh, term.value))
            return fresh
        if term.op == "leaf":
            variable = term.attrs[0]
            if variable.name not in self.slots and is_literal_variable(variable):
                self.literals.append(fresh)
            return self.slots.setdefault(variable.name, fresh)
        return self._atom(term, term.args)

    def _atom(self, atom: Term, args: tuple[Term, ...]) -> Pattern:
        if atom.op in CHAINS and len(args) > 2:
            return (atom.op, self._atom(atom, args[:-1]), self._operand(atom, args[-1], 1, None))
        siblings = args[::-1] if len(args) == 2 else [None] * len(args)
        operands = zip(args, range(len(args)), siblings, strict=True)
        return (operator_of(atom), *[self._operand(atom, *operand) for operand in operands])

    def _operand(self, parent: Term, arg: Term, position: int, sibling: Term | None) -> Pattern:
        if arg.op != "sum":
            return self._pattern(arg)
        return self._sum(arg, (parent.op, 0 if parent.op in CHAINS else position), sibling)

    def _sum(self, term: Term, place: Place | None, sibling: Term | None) -> Pattern:
        atoms = term.args
        shape = Shape(
            kinds=tuple(map(_kind, atoms)),
            monomials=tuple(
                (coefficient, tuple(map(atoms.index, monomial)))
                for monomial, coefficient in term.polynomial.items()
            ),
            ties=tuple(
                (atoms.index(arg), anchor, position)
                for anchor, atom in enumerate(atoms)
                for position, arg in enumerate(atom.args)
                if arg in atoms and atom.op not in CHAINS
            ),
            sibling=atoms.index(sibling) if sibling in atoms else None,
            is_root=place is None,
            is_compared=place is not None and place[0] in ZERO_TESTS,
            are_related=_are_related(term),
        )
        shape = self._rules.register(shape, place)
        self.sums.append((term, place, shape))
        return (shape, *map(self._pattern, atoms))


def _kind(atom: Term) -> str:
    if atom.op != "leaf":
        return atom.op
    return LITERAL if is_literal_variable(atom.attrs[0]) else ANY


def _are_related(pattern: Term) -> bool:
    """Whether a sum has several terms with an anchor, and all have a variable in common."""
    supports = [
        reduce(or_, [atom.support for atom in monomial])
        for monomial in pattern.polynomial
        if any(atom.args for atom in monomial)
    ]
    return len(supports) > 1 and all(support & supports[0] for support in supports)
