"""Compares sums, products and extremes by counting how often each takes each operand.

A term is expanded into `Summand`s, each a product of reads over the integer points that meet some
guards. So `sum(cumsum(A))` is `A(t)` over `0 <= t <= s < n`. To count how often it takes `A(a)`,
solve `t == a` and count the values left for `s`: `n - a` times if `0 <= a < n`. That has no sum in
it, so z3 can compare it with the count of the other side. Shifts, reversals, split ranges and the
order of summation all come out in this one step. For `min`, `max` and `all` it matters only
whether a count is zero.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import groupby, permutations, product
from typing import NamedTuple

from eqsat.prove.tensor_proofs import folds, terms
from eqsat.prove.tensor_proofs.terms import FALSE, INT, ONE, REAL, TRUE, ZERO, NoProof, Term

_MAX_STEPS = 3000
_MAX_ORDERS = 120


class Summand(NamedTuple):
    """`weight` times the product of `atoms`, for all values of `variables` that meet `guard`."""

    variables: tuple[Term, ...]
    guard: Term
    weight: Term
    atoms: tuple[Term, ...]

    def substituted(self, values: Mapping[Term, Term]) -> "Summand":
        guard, weight, *atoms = (
            terms.substitute(part, values) for part in (self.guard, self.weight, *self.atoms)
        )
        return Summand(
            tuple(x for x in self.variables if x not in values), guard, weight, (*atoms,)
        )

    def where(self, condition: Term) -> "Summand":
        return self._replace(guard=terms.all_of([self.guard, condition]))

    def varies(self, term: Term) -> bool:
        return any(map(term.mentions, self.variables))


def is_commutative(kind: str) -> bool:
    return kind in ("add", "mul", "and") or kind.startswith(("total", "min", "max"))


class Expansion:
    """Expands terms by one `kind` of fold.

    If `deep`, a condition or a subscript that reads data stays inside its atom.
    """

    def __init__(
        self, kind: str, deep: bool, fresh: Callable[[], Term], same: Callable[[Term, Term], bool]
    ) -> None:
        self.kind, self.deep, self._fresh, self._same = kind, deep, fresh, same
        self._steps = 0

    def summands(self, term: Term) -> list[Summand]:
        one = terms.number(1, term.sort) if self.kind == "add" else ONE
        return self.expanded([Summand((), TRUE, one, (term,))])

    def expanded(self, summands: Sequence[Summand]) -> list[Summand]:
        pending, done = list(summands), []
        while pending:
            self._steps += 1
            if self._steps > _MAX_STEPS:
                raise NoProof
            summand = pending.pop()
            if summand.guard is not FALSE:
                parts = self._step(summand)
                pending += parts or []
                done += [summand] * (parts is None)
        return done

    def _step(self, summand: Summand) -> list[Summand] | None:
        for place, atom in enumerate(summand.atoms):
            rest = summand._replace(atoms=summand.atoms[:place] + summand.atoms[place + 1 :])
            if (parts := self._opened(atom, rest)) is not None:
                return parts
        for part in terms.subterms(summand.atoms):
            if part.op == "if" and self._is_guard(part.args[0], summand):
                test = part.args[0]
                if not test.has_read or part in summand.atoms:
                    return [
                        summand.substituted({test: value}).where(condition)
                        for value, condition in ((TRUE, test), (FALSE, terms.negation(test)))
                    ]
        values = _solution(summand, exactly=True)
        return [summand.substituted(values)] if values else None

    def _is_guard(self, test: Term, summand: Summand) -> bool:
        return not (self.deep and test.has_read and summand.varies(test))

    def _opened(self, atom: Term, rest: Summand) -> list[Summand] | None:
        def taking(*atoms: Term) -> Summand:
            return rest._replace(atoms=(*rest.atoms, *atoms))

        if folds.kind_of(atom) == self.kind:
            ranges, body = folds.opened(atom, self._fresh, self._same)
            inner = taking(body).where(folds.in_range(ranges))
            return [inner._replace(variables=(*rest.variables, *ranges))]
        if self.kind != "add":
            operands = _operands(self.kind, atom)
            return None if operands is None else [taking(each) for each in operands]
        if atom.op in ("sum", "product", "number"):
            return [
                rest._replace(weight=rest.weight * terms.number(scale, atom.sort), atoms=atoms)
                for atoms, scale in terms.polynomial(terms.product([atom, *rest.atoms])).items()
            ]
        if atom.op == "if" and not self._is_guard(atom.args[0], rest):
            test, then, otherwise = atom.args
            mask = terms.choice(test, terms.like(atom, 1), terms.like(atom, 0))
            return None if mask is atom else [taking(mask * (then - otherwise) + otherwise)]
        is_count = not atom.has_read and (atom.sort == INT or atom.op == "real")
        if atom.op != "if" and (is_count or _is_scalar(atom)):
            return [rest._replace(weight=rest.weight * atom)]
        return None


def _is_scalar(atom: Term) -> bool:
    parts = terms.subterms([atom])
    return not atom.variables and not any(x.op in ("read", "fold") and x.args for x in parts)


def _operands(kind: str, term: Term) -> Sequence[Term] | None:
    if kind == "and" and term.op in ("and", "true"):
        return term.args
    if kind == "mul" and (term.op == "product" or term is terms.like(term, 1)):
        return term.args
    return term.args if term.op == "extreme" and term.data == kind else None


def linear(term: Term, variable: Term) -> tuple[int, Term] | None:
    """Return `(a, b)` if the term is `a * variable + b`, with a number `a` that is not zero."""
    scale = terms.polynomial(term).get((variable,))
    if term.sort != INT or scale is None:
        return None
    rest = term - variable * scale
    return None if rest.mentions(variable) else (scale, rest)


def _solution(summand: Summand, exactly: bool) -> dict[Term, Term]:
    """Solve an equation of the guard for a variable. The guard then checks any remainder."""
    equations = [part.args[0] for part in terms.conjuncts(summand.guard) if part.op == "zero"]
    for gap, variable in product(equations, summand.variables):
        if line := linear(gap, variable):
            scale, rest = line
            if abs(scale) == 1:
                return {variable: rest * -scale}
            if not exactly:
                return {variable: terms.quotient(-rest, terms.number(scale))}
    return {}


def counted(summand: Summand) -> Term | None:
    """Return the sum of the weights, without a fold."""
    while summand.variables and summand.guard is not FALSE:
        if values := _solution(summand, exactly=True) or _solution(summand, exactly=False):
            summand = summand.substituted(values)
            continue
        options = (_without(summand, variable) for variable in reversed(summand.variables))
        simpler = next((each for each in options if each is not None), None)
        if simpler is None:
            return None
        summand = simpler
    return terms.choice(summand.guard, summand.weight, terms.like(summand.weight, 0))


def _without(summand: Summand, variable: Term) -> Summand | None:
    """Sum over a variable that only has bounds."""
    lows, highs, others = [], [], []
    for part in terms.conjuncts(summand.guard):
        line = linear(part.args[0], variable) if part.op == "nonnegative" else None
        if not part.mentions(variable):
            others.append(part)
        elif line is None:
            return None
        elif line[0] > 0:
            lows.append(-terms.quotient(line[1], terms.number(line[0])))
        else:
            highs.append(terms.quotient(line[1], terms.number(-line[0])))
    if summand.weight.mentions(variable) or not (lows and highs):
        return None
    low, high = lows[0], highs[0]
    for each in lows:
        low = terms.extreme("max", low, each)
    for each in highs:
        high = terms.extreme("min", high, each)
    times = terms.extreme("max", high - low + 1, ZERO)
    weight = summand.weight * (terms.as_real(times) if summand.weight.sort == REAL else times)
    variables = tuple(each for each in summand.variables if each is not variable)
    return Summand(variables, terms.all_of(others), weight, ())


def counts(summands: Sequence[Summand], deep: bool) -> dict[tuple[Term, ...], Term] | None:
    """Return how often each product of templates is taken, at indices that are left open."""
    found: defaultdict[tuple[Term, ...], list[Term]] = defaultdict(list)
    for summand in summands:
        pairs = sorted((folds.template(x, deep) for x in summand.atoms), key=lambda x: x[0].order)
        for indices in _orders(pairs):
            places = (terms.equal(x, terms.variable("at", k)) for k, x in enumerate(indices))
            times = counted(summand._replace(atoms=()).where(terms.all_of(places)))
            if times is None:
                return None
            found[tuple(outline for outline, _ in pairs)].append(times)
    return {outlines: terms.total(each) for outlines, each in found.items()}


def _orders(pairs: Sequence[tuple[Term, list[Term]]]) -> Iterator[list[Term]]:
    """Factors commute, so those with one template are counted in every order."""
    groups = [[x[1] for x in group] for _, group in groupby(pairs, key=lambda pair: pair[0])]
    if math.prod(math.factorial(len(group)) for group in groups) > _MAX_ORDERS:
        raise NoProof
    for chosen in product(*map(permutations, groups)):
        yield [index for group in chosen for indices in group for index in indices]


def agreement(kind: str, sides: Sequence[Sequence[Summand]], deep: bool) -> list[Term] | None:
    """Return conditions under which two lists of summands combine to the same value."""
    left, right = (counts(side, deep) for side in sides)
    if left is None or right is None:
        return None
    conditions = []
    for outlines, some in (left | right).items():
        zero = terms.like(some, 0)
        pair = [side.get(outlines, zero) for side in (left, right)]
        if kind.startswith(("min", "max", "and")):
            pair = [terms.equal(times, 0) for times in pair]
        conditions.append(terms.equal(*pair))
    return conditions
