"""The normal form of integer expressions and conditions.

An integer is a polynomial over atoms. An atom is a leaf, or an operator outside the ring (`//`,
`min`, ...) on terms in normal form. A comparison has one operand, which it compares with zero.
Chains of `min`, `max`, `and` and `or` are flat. Equal normal forms are one object.
"""

from __future__ import annotations

from collections.abc import Container, Hashable, Iterable, Sequence
from typing import Any

from eqsat import polynomial as poly
from eqsat.arith.intervals import EVERYTHING, UNDECIDED, Interval
from eqsat.arith.weights import UNIT, Weights
from eqsat.errors import Error, spelled
from eqsat.ir import DType, Expr, operators
from eqsat.ir.costs import DEFAULT_COSTS, Costs
from eqsat.ir.interpreter.elementwise import MAX_INDEX_BITS, ON_INDEX
from eqsat.ir.operators import COMPARISONS
from eqsat.polynomial import by_age

Monomial = poly.Monomial["Term"]
Polynomial = poly.Polynomial["Term", int]

DIVISIONS = frozenset(["floordiv", "mod", "trunc_div", "trunc_mod"])
CHAINS = frozenset(["min", "max", "and", "or"])
HAS_CASES = frozenset(["min", "max", "where", "abs"])
ZERO_TESTS = frozenset(["le", "eq", "ne"])
# Sums, tests and chains have normal forms of their own.
COMMUTATIVE = operators.COMMUTATIVE - {"add", "eq", "ne", "and", "or"}

MAX_PRODUCT_TERMS = 64
MAX_DEGREE = 12
MAX_CHAIN = 64
MAX_FACTORS_KEPT = 12
SHORT_SUM = 4
_FREE_SIZE = 5000


class Term:
    """A normal form. `op` is "const", "sum", "leaf" or the operator of an atom.

    The `args` of a sum are its atoms. `support` has a bit for each leaf, so that terms which share
    no bit share no variable. `is_guarded` marks those with a part that may have no value, because
    it stands in a branch which is not always taken. `has_cases` marks those with a `min`, `max`,
    `abs` or `where` anywhere in them.
    """

    __slots__ = (
        "args", "attrs", "has_cases", "height", "is_bool", "is_guarded", "number", "op",
        "polynomial", "support", "value", "weight",
    )  # fmt: skip

    def __init__(self, number: int, op: str, args: tuple[Term, ...], attrs: tuple[Any, ...] = ()):
        self.number, self.op, self.args, self.attrs = number, op, args, attrs
        self.polynomial: Polynomial = {(self,): 1}
        self.value: int | None = None
        self.weight = 0
        self.is_bool = False
        height = support = 0
        is_guarded, has_cases = False, op in HAS_CASES
        for arg in args:
            support |= arg.support
            is_guarded |= arg.is_guarded
            has_cases |= arg.has_cases
            if arg.height > height:
                height = arg.height
        self.height: int = height + (bool(args) and op != "sum")
        self.support: int = support
        self.is_guarded: bool = is_guarded
        self.has_cases: bool = has_cases

    def __repr__(self) -> str:
        if self.op == "sum":
            parts = [" * ".join(map(spelled, (c, *m))) for m, c in self.polynomial.items()]
            return f"({' + '.join(parts)})"
        if self.args:
            return f"{self.op}({', '.join(map(repr, self.args))})"
        return str(self.attrs[0]) if self.attrs else spelled(self.value)


class Ring:
    """Builds terms, and owns them: they live as long as it does."""

    def __init__(self, costs: Costs = DEFAULT_COSTS) -> None:
        self.weights = Weights(costs)
        self.terms: list[Term] = []
        self._known: dict[Hashable, Term] = {}
        self._leaves = 0
        self._size = 0  # the terms of all sums and products so far
        self.search_steps = self.failed_proofs = 0  # on these terms, in all scopes
        self.factors: dict[Term, None] = {}  # sums that were multiplied out with other sums

    def close(self) -> None:
        """Free the terms now. An atom refers to itself, so it would wait for the collector."""
        for term in self.terms:
            term.polynomial = {}
        self.terms.clear()
        self._known.clear()

    def _new(self, key: Hashable, op: str, args: tuple[Term, ...], attrs: Any = ()) -> Term:
        term = self._known[key] = Term(len(self.terms), op, args, attrs)
        self.terms.append(term)
        return term

    def constant(self, value: int) -> Term:
        term = self._known.get(value)
        if term is None:
            term = self._new(value, "const", ())
            term.value, term.polynomial = value, {(): value} if value else {}
            term.weight = self.weights.of_number(value)
        return term

    def truth(self, value: bool) -> Term:
        term = self._known.get(key := ("truth", value))
        if term is None:
            term = self._new(key, "const", ())
            term.value, term.is_bool = value, True
        return term

    def leaf(self, expr: Expr, bounds: Interval = EVERYTHING, is_guarded: bool = False) -> Term:
        """Return a term that stands for `expr` without looking into it."""
        is_bool = expr.dtype is DType.BOOL
        attrs = (expr, UNDECIDED if is_bool else bounds)
        term = self._known.get(key := (attrs, is_guarded))
        if term is None:
            term = self._new(key, "leaf", (), attrs)
            term.is_bool, term.is_guarded, term.weight = is_bool, is_guarded, UNIT
            term.support = 1 << self._leaves % 1024
            self._leaves += 1
        return term

    def sum(self, polynomial: Polynomial) -> Term:
        """Return a polynomial's term, which keeps the dictionary: do not change it afterwards."""
        if len(polynomial) <= 1:
            for monomial, coefficient in polynomial.items():
                if not monomial:
                    return self.constant(coefficient)
                if coefficient == 1 and len(monomial) == 1:
                    return monomial[0]
            if not polynomial:
                return self.constant(0)
        term = self._known.get(key := frozenset(polynomial.items()))
        if term is None:
            term = self._new(key, "sum", poly.atoms_of(polynomial))
            term.polynomial = polynomial
            self._size += len(polynomial)
            term.weight = self.weights.of_sum(polynomial)
        return term

    def add(self, left: Term, right: Term, scale: int = 1) -> Term:
        return self.sum(poly.add(left.polynomial, right.polynomial, scale))

    def is_crowded(self) -> bool:
        """Whether long sums have become the rule. From then on they are no longer copied."""
        return self._size > _FREE_SIZE + SHORT_SUM * len(self.terms)

    def product(self, left: Polynomial, right: Polynomial) -> Polynomial:
        """Multiply out, unless that would be too large: then the product is an atom."""
        if len(right) > len(left):
            left, right = right, left
        if len(right) == 1 and (scale := right.get(())) and scale.bit_length() < 64:
            return poly.scaled(left, scale)
        size = len(left) * len(right)
        if right and (
            (len(right) > 1 and size > MAX_PRODUCT_TERMS)
            or (len(left) > 1 and self.is_crowded())
            or poly.degree(left) + poly.degree(right) > MAX_DEGREE
            or _bits(left) + _bits(right) > MAX_INDEX_BITS
        ):
            factors = sorted([self.sum(left.copy()), self.sum(right.copy())], key=by_age)
            return {(self._atom("mul", tuple(factors)),): 1}
        if len(right) > 1 and len(self.factors) < MAX_FACTORS_KEPT:
            self.factors |= {self.sum(factor.copy()): None for factor in (left, right)}
        self._size += size
        return poly.multiply(left, right)

    def compare(self, op: str, difference: Polynomial) -> Term:
        """Return `difference <= 0`, `== 0` or `!= 0`, in lowest terms."""
        constant, divisor = difference.get((), 0), poly.content(difference)
        if not divisor:
            return self.truth(constant <= 0 if op == "le" else (constant == 0) == (op == "eq"))
        if op != "le":
            if constant % divisor:
                return self.truth(op == "ne")
            if difference[min(filter(None, difference), key=poly.monomial_order)] < 0:
                divisor = -divisor
        if divisor != 1:
            difference = {m: q for m, c in difference.items() if (q := -(-c // divisor))}
        return self._atom(op, (self.sum(difference),))

    def negation(self, condition: Term) -> Term:
        if condition.value is not None:
            return self.truth(not condition.value)
        if condition.op == "le":
            return self.compare("le", poly.add({(): 1}, condition.args[0].polynomial, -1))
        if condition.op in ZERO_TESTS:
            return self._atom("ne" if condition.op == "eq" else "eq", condition.args)
        return condition.args[0] if condition.op == "not" else self._atom("not", (condition,))

    def apply(self, op: str, args: Sequence[Term], attrs: tuple[Any, ...] = ()) -> Term:
        """Return the normal form of an operator of the IR on normal forms."""
        if op in DIVISIONS and args[0].value is None:
            return self._atom(op, tuple(args))
        if op in ("add", "sub"):
            return self.add(args[0], args[1], 1 if op == "add" else -1)
        if op == "mul":
            return self.sum(self.product(args[0].polynomial, args[1].polynomial))
        if op in ("neg", "invert"):
            return self.sum(poly.add({(): -1} if op == "invert" else {}, args[0].polynomial, -1))
        if op in COMPARISONS:
            return self._comparison(op, *args)
        if op == "not":
            return self.negation(args[0])
        if op in CHAINS or op in ("fmin", "fmax"):
            return self._chain(op.removeprefix("f"), args)
        if op == "where" and args[0].value is not None:
            return args[1 if args[0].value else 2]
        if op in ON_INDEX and all(arg.value is not None for arg in args):
            try:
                return self.constant(ON_INDEX[op](*[arg.value for arg in args]))
            except Error:
                pass  # the failure belongs to the program, which may never reach it
        return self._atom(op, tuple(sorted(args, key=by_age) if op in COMMUTATIVE else args), attrs)

    def with_args(self, term: Term, args: Sequence[Term]) -> Term:
        """Return the same sum or operator on other operands."""
        if term.op in ZERO_TESTS:
            return self.compare(term.op, args[0].polynomial)
        if term.op != "sum":
            return self.apply(term.op, args, term.attrs)
        changed = {old: new for old, new in zip(term.args, args, strict=True) if old is not new}
        total: Polynomial = {}
        for monomial, coefficient in term.polynomial.items():
            if len(monomial) == 1:
                part = changed.get(monomial[0], monomial[0]).polynomial
            else:
                part = {tuple([atom for atom in monomial if atom not in changed]): 1}
                for atom in monomial:
                    if atom in changed:
                        part = self.product(part, changed[atom].polynomial)
            poly.add_into(total, part, coefficient)
        return self.sum(total)

    def _comparison(self, op: str, left: Term, right: Term) -> Term:
        if left.is_bool:
            differs = self.apply("where", [left, self.negation(right), right])
            return differs if op == "ne" else self.negation(differs)
        if op in ("gt", "ge"):
            left, right = right, left
        difference = poly.add(left.polynomial, right.polynomial, -1)
        if op in ("lt", "gt"):
            poly.add_into(difference, {(): 1})
        return self.compare(op if op in ZERO_TESTS else "le", difference)

    def _chain(self, op: str, args: Iterable[Term]) -> Term:
        links: dict[Term, None] = {}
        for arg in args:
            is_open = arg.op == op and len(arg.args) < MAX_CHAIN
            links.update(dict.fromkeys(arg.args if is_open else [arg]))
        rest = [link for link in links if link.value is None]
        if op in ("min", "max"):
            rest.sort(key=by_age)
        if values := [link.value for link in links if link.value is not None]:
            value = min(values) if op in ("min", "and") else max(values)
            if op in ("min", "max"):
                rest.append(self.constant(value))
            elif not rest or value == (op == "or"):
                return self.truth(bool(value))
        return rest[0] if len(rest) == 1 else self._atom(op, tuple(rest))

    def _atom(self, op: str, args: tuple[Term, ...], attrs: tuple[Any, ...] = ()) -> Term:
        term = self._known.get(key := (op, args, attrs))
        if term is None:
            term = self._new(key, op, args, attrs)
            term.is_bool = op in ZERO_TESTS or args[-1].is_bool
            term.weight = self.weights.of_atom(op, args, attrs)
        return term


def subterms(roots: Sequence[Term], known: Container[Term] = ()) -> dict[Term, None]:
    """Return each term under `roots` once, in a fixed order, without entering what is `known`."""
    found = {root: None for root in roots if root not in known}
    pending = list(found)
    while pending:
        for arg in pending.pop().args:
            if arg not in found and arg not in known:
                found[arg] = None
                pending.append(arg)
    return found


def _bits(polynomial: Polynomial) -> int:
    return max(map(int.bit_length, polynomial.values()))
