"""The scalar terms in which one element of a tensor is written.

Element `[i, j]` of `A.T * 2` is `2 * A(j, i)`: a polynomial, with exact coefficients, in a *read*
of `A`. Its indices are *variables*, and sizes are *symbols*. Terms are hash-consed, and the
constructors normalise, so that most true claims end with both sides as one object.
"""

import weakref
import zlib
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from fractions import Fraction
from functools import reduce
from operator import attrgetter
from typing import Any, TypeAlias

from eqsat import polynomial as poly

INT, REAL, BOOL = "Int", "Real", "Bool"
_MAX_MONOMIALS = 400
_MAX_DEPTH = 100  # This is what lets the walks of this package recurse.


class NoProof(Exception):
    """The claim is outside what this prover can express, or too large for it."""


class Term:
    """`order` sorts terms alike in every run, and by their indices only if all else is equal."""

    __slots__ = (
        "__weakref__", "args", "data", "depth", "has_fold", "has_read", "op", "order", "sort",
        "variables",
    )  # fmt: skip

    def __init__(self, op: str, args: tuple["Term", ...], data: Any, sort: str) -> None:
        self.op, self.args, self.data, self.sort = op, args, data, sort
        own = zlib.crc32(f"{op}{data}".encode())
        outline = 0 if op == "variable" else own
        if op not in ("read", "fold", "variable"):
            outline = hash((own, *(arg.order[0] for arg in args)))
        self.order: tuple[int, int] = outline, hash((own, *(arg.order[1] for arg in args)))
        self.depth: int = 1 + max([arg.depth for arg in args], default=0)
        self.depth += data.body.depth if op == "fold" else 0
        self.has_fold: bool = op == "fold" or any(arg.has_fold for arg in args)
        self.has_read: bool = op in ("read", "fold") or any(arg.has_read for arg in args)
        inherited = [arg.variables for arg in args]
        self.variables: frozenset[Any] = frozenset([data] * (op == "variable")).union(*inherited)
        if self.depth > _MAX_DEPTH:
            raise NoProof

    def __repr__(self) -> str:
        return f"{self.op}#{self.order[1]}"

    def mentions(self, variable: "Term") -> bool:
        return variable.data in self.variables

    def __add__(self, other: "Term | int") -> "Term":
        return total([self, like(self, other)])

    def __neg__(self) -> "Term":
        return self * -1

    def __sub__(self, other: "Term | int") -> "Term":
        return from_polynomial(
            poly.add(polynomial(self), polynomial(like(self, other)), -1), self.sort
        )

    def __mul__(self, other: "Term | int") -> "Term":
        left, right = polynomial(self), polynomial(like(self, other))
        if len(left) * len(right) > _MAX_MONOMIALS:
            raise NoProof
        return from_polynomial(poly.multiply(left, right, _times), self.sort)


Polynomial: TypeAlias = dict[tuple[Term, ...], Any]
by_order = attrgetter("order")
_table: weakref.WeakValueDictionary[Hashable, Term] = weakref.WeakValueDictionary()


def node(op: str, args: Iterable[Term], data: Any, sort: str) -> Term:
    key = op, tuple(args), data, sort
    found = _table.get(key)
    if found is None:
        found = _table[key] = Term(*key)
    return found


def number(value: Fraction | int, sort: str = INT) -> Term:
    return node("number", (), int(value) if value == int(value) else value, sort)


def like(term: Term, value: Term | int) -> Term:
    return value if isinstance(value, Term) else number(value, term.sort)


def variable(family: str, serial: int = 0) -> Term:
    return node("variable", (), (family, serial), INT)


TRUE, FALSE = node("true", (), None, BOOL), node("false", (), None, BOOL)
ZERO, ONE = number(0), number(1)


def polynomial(term: Term) -> Polynomial:
    if term.op == "sum":
        return {factors(arg): scale for arg, scale in zip(term.args, term.data, strict=True)}
    if term.op == "number":
        return {(): term.data} if term.data else {}
    return {factors(term): 1}


def factors(monomial: Term) -> tuple[Term, ...]:
    return monomial.args if monomial.op == "product" else (monomial,)


def from_polynomial(terms: Polynomial, sort: str) -> Term:
    if terms.keys() <= {()}:
        return number(terms.get((), 0), sort)
    scales = {m[0] if len(m) == 1 else node("product", m, None, sort): c for m, c in terms.items()}
    monomials = sorted(scales, key=by_order)
    data = tuple(int(c) if c == int(c) else c for c in map(scales.__getitem__, monomials))
    return monomials[0] if data == (1,) else node("sum", monomials, data, sort)


def _times(left: tuple[Term, ...], right: tuple[Term, ...]) -> tuple[Term, ...]:
    """A factor cancels its reciprocal: a proof shows apart that no divisor is zero."""
    atoms = [*left, *right]
    for inverse in [atom for atom in atoms if atom.op == "reciprocal"]:
        if inverse.args[0] in atoms:
            atoms.remove(inverse.args[0])
            atoms.remove(inverse)
    return tuple(sorted(atoms, key=by_order))


def total(terms: Iterable[Term], sort: str = INT) -> Term:
    result: Polynomial = {}
    for term in terms:
        poly.add_into(result, polynomial(term))
        sort = term.sort
    return from_polynomial(result, sort)


def product(terms: Sequence[Term], sort: str = INT) -> Term:
    return reduce(Term.__mul__, terms) if terms else number(1, sort)


def reciprocal(term: Term) -> Term:
    terms = polynomial(term)
    if len(terms) != 1:
        return node("reciprocal", [term], None, REAL)
    ((atoms, scale),) = terms.items()
    flipped = [
        x.args[0] if x.op == "reciprocal" else node("reciprocal", [x], None, REAL) for x in atoms
    ]
    return product([number(1 / Fraction(scale), REAL), *flipped])


def as_real(term: Term) -> Term:
    if term.sort == REAL:
        return term
    if term.op == "if":
        return choice(term.args[0], *map(as_real, term.args[1:]))
    parts = [
        product([number(scale, REAL), *(node("real", [atom], None, REAL) for atom in atoms)])
        for atoms, scale in polynomial(term).items()
    ]
    return total(parts, REAL)


def quotient(dividend: Term, divisor: Term) -> Term:
    """Return the floor of a quotient of integers. It is arbitrary for a divisor of zero."""
    if divisor is ONE:
        return dividend
    if dividend.op == divisor.op == "number" and divisor.data:
        return number(dividend.data // divisor.data)
    return node("quotient", [dividend, divisor], None, INT)


def truth(value: bool) -> Term:
    return TRUE if value else FALSE


def negation(condition: Term) -> Term:
    if condition.op in ("true", "false"):
        return truth(condition is FALSE)
    if condition.op == "nonnegative" and condition.args[0].sort == INT:
        return nonnegative(-condition.args[0] - 1)
    return condition.args[0] if condition.op == "not" else node("not", [condition], None, BOOL)


def conjuncts(condition: Term) -> tuple[Term, ...]:
    return condition.args if condition.op == "and" else () if condition is TRUE else (condition,)


def all_of(conditions: Iterable[Term]) -> Term:
    parts = sorted(dict.fromkeys(x for each in conditions for x in conjuncts(each)), key=by_order)
    if FALSE in parts:
        return FALSE
    return node("and", parts, None, BOOL) if parts[1:] else parts[0] if parts else TRUE


def any_of(conditions: Iterable[Term]) -> Term:
    return negation(all_of(map(negation, conditions)))


def implies(premise: Term, conclusion: Term) -> Term:
    return TRUE if premise is conclusion else any_of([negation(premise), conclusion])


def choice(condition: Term, then: Term, otherwise: Term) -> Term:
    if condition is TRUE or then is otherwise:
        return then
    if condition.op == "not":
        return choice(condition.args[0], otherwise, then)
    if (then, otherwise) == (TRUE, FALSE):
        return condition
    if condition is FALSE:
        return otherwise
    return node("if", [condition, then, otherwise], None, then.sort)


def nonnegative(term: Term) -> Term:
    return truth(term.data >= 0) if term.op == "number" else node("nonnegative", [term], None, BOOL)


def less(left: Term, right: Term) -> Term:
    return negation(nonnegative(left - right))


def equal(left: Term, right: Term | int) -> Term:
    right = like(left, right)
    if left is right:
        return TRUE
    if left.sort == BOOL:
        return choice(left, right, negation(right))
    gap = left - right
    if gap.op == "number":
        return truth(not gap.data)
    return node("zero", [-gap if gap.op == "sum" and gap.data[0] < 0 else gap], None, BOOL)


def within(index: Term, size: Term) -> Term:
    return all_of([nonnegative(index), less(index, size)])


def call(name: str, args: Sequence[Term], sort: str, commutes: bool = False) -> Term:
    """Apply a function of which only what `facts.py` says is known."""
    return node("call", sorted(args, key=by_order) if commutes else args, (name, commutes), sort)


def extreme(kind: str, left: Term, right: Term) -> Term:
    """`kind` is `min` or `max`, followed by ` float` for the codes of floats."""
    if left is right:
        return left
    if left.op == right.op == "number" and kind in ("min", "max"):
        return left if (left.data < right.data) == (kind == "min") else right
    return node("extreme", sorted([left, right], key=by_order), kind, left.sort)


def flattened(indices: Sequence[Term], sizes: Sequence[Term]) -> Term:
    """Return the position in C order. This and `digits` are used only on what is in range."""
    pairs: list[tuple[Term, Term]] = []
    for index, size in zip(indices, sizes, strict=True):
        pairs += parts(index, size)
    if len(pairs) < 2:
        return pairs[0][0] if pairs else ZERO
    indices, sizes = [index for index, _ in pairs], [size for _, size in pairs]
    if indices[0].op == "digit" and indices == digits(indices[0].args[0], sizes):
        return indices[0].args[0]
    return node("flat", [*indices, *sizes], None, INT)


def parts(index: Term, size: Term) -> list[tuple[Term, Term]]:
    """Return the indices and sizes of the axes that were flattened into one."""
    half = len(index.args) // 2
    if index.op == "flat" and product(index.args[half:]) is size:
        return list(zip(index.args[:half], index.args[half:], strict=True))
    return [] if size is ONE else [(index, size)]


def digits(position: Term, sizes: Sequence[Term]) -> list[Term]:
    """Undo `flattened`."""
    long = [size for size in sizes if size is not ONE]
    if position.op == "flat" and list(position.args[len(position.args) // 2 :]) == long:
        found = iter(position.args)
    elif len(long) == 1:
        found = iter([position])
    else:
        found = (node("digit", [position, *long], k, INT) for k in range(len(long)))
    return [ZERO if size is ONE else next(found) for size in sizes]


_BUILDERS: dict[str, Callable[[Term, Sequence[Term]], Term]] = {
    "sum": lambda t, xs: total(x * number(c, t.sort) for x, c in zip(xs, t.data, strict=True)),
    "product": lambda t, xs: product(xs),
    "reciprocal": lambda t, xs: reciprocal(*xs),
    "real": lambda t, xs: as_real(*xs),
    "quotient": lambda t, xs: quotient(*xs),
    "not": lambda t, xs: negation(*xs),
    "and": lambda t, xs: all_of(xs),
    "if": lambda t, xs: choice(*xs),
    "nonnegative": lambda t, xs: nonnegative(*xs),
    "zero": lambda t, xs: equal(xs[0], 0),
    "call": lambda t, xs: call(t.data[0], xs, t.sort, t.data[1]),
    "extreme": lambda t, xs: extreme(t.data, *xs),
    "flat": lambda t, xs: flattened(xs[: len(xs) // 2], xs[len(xs) // 2 :]),
    "digit": lambda t, xs: digits(xs[0], xs[1:])[t.data],
}


def rebuilt(term: Term, args: Sequence[Term]) -> Term:
    if tuple(args) == term.args:
        return term
    builder = _BUILDERS.get(term.op)
    return builder(term, args) if builder else node(term.op, args, term.data, term.sort)


def substitute(term: Term, replacements: Mapping[Term, Term]) -> Term:
    known = dict(replacements)
    only_variables = all(each.op == "variable" for each in known)
    replaced = frozenset().union(*(each.variables for each in known))

    def walk(part: Term) -> Term:
        if only_variables and replaced.isdisjoint(part.variables):
            return part
        if part not in known:
            known[part] = rebuilt(part, [walk(arg) for arg in part.args])
        return known[part]

    return walk(term)


def subterms(roots: Iterable[Term]) -> list[Term]:
    """List each part once, outermost first. The bodies of folds are not entered."""
    found = list(dict.fromkeys(roots))
    seen = set(found)
    for term in found:
        for arg in term.args:
            if arg not in seen:
                seen.add(arg)
                found.append(arg)
    return found
