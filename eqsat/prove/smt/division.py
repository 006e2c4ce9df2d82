"""Helps z3 with integer division by a symbol, where on its own it mostly gives up.

Each division is two unknowns with `dividend == divisor * quotient + remainder`. Solving those
equations for variables turns every dividend into a polynomial in which the multiples of its divisor
can be read off. That suggests a value for the quotient, and an instance of `multiple_lemma` lets
linear reasoning confirm it. The tests prove both lemmas.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import permutations

import z3

_MAX_COMPARED_QUOTIENTS = 12  # instances grow with the square of this


@dataclass(frozen=True)
class Division:
    """`dividend == divisor * quotient + remainder`. The quotient is floored or truncated."""

    dividend: z3.ArithRef
    divisor: z3.ArithRef
    quotient: z3.ArithRef
    remainder: z3.ArithRef
    truncates: bool


def multiple_lemma(divisor: z3.ArithRef, times: z3.ArithRef) -> z3.BoolRef:
    """A multiple other than zero is at least as large as its factor. True of all integers."""
    multiple = divisor * times
    return z3.And(
        z3.Implies(times == 0, multiple == 0),
        z3.Implies(z3.And(divisor > 0, times > 0), multiple >= divisor),
        z3.Implies(z3.And(divisor > 0, times < 0), multiple <= -divisor),
        z3.Implies(z3.And(divisor < 0, times > 0), multiple <= divisor),
        z3.Implies(z3.And(divisor < 0, times < 0), multiple >= -divisor),
    )


def nesting_lemma(first: Division, second: Division, whole: Division) -> z3.BoolRef:
    """Dividing twice is dividing by the product. All three must round the same way."""
    nested = z3.And(
        whole.dividend == first.dividend,
        second.dividend == first.quotient,
        whole.divisor == first.divisor * second.divisor,
        first.divisor != 0,
        second.divisor != 0 if whole.truncates else second.divisor > 0,
    )
    digits = first.divisor * second.remainder + first.remainder
    return z3.Implies(nested, z3.And(whole.quotient == second.quotient, whole.remainder == digits))


def with_lemmas(
    facts: Sequence[z3.BoolRef],
    divisions: Sequence[Division],
    variables: Sequence[z3.ExprRef],
    compare: bool = True,
) -> tuple[z3.BoolRef, list[z3.ExprRef]]:
    """Return a formula that is satisfiable just when `facts` are, and `variables` in its terms.

    The facts must imply each division's equation. To `compare` every two quotients is the key to
    some proofs, and slows the others.
    """
    solved = _Substitution()
    for difference in _equations(facts):
        solved.eliminate(difference, among=difference)
    for division in divisions:
        if len(solved.monomials(division.divisor)) > 1:  # give a sum a name, to divide by
            name = z3.FreshInt(ctx=division.divisor.ctx)
            solved.eliminate(division.divisor - name, among=division.divisor)
    lemmas = list(_nest_quotients(divisions, solved))
    for division in divisions:
        lemmas += _suggest_quotient(division, divisions, solved)
        rest = division.dividend - division.divisor * division.quotient - division.remainder
        solved.eliminate(rest, among=division.dividend, sparing=division.divisor)
    for division in divisions:
        lemmas += _suggest_quotient(division, divisions, solved)
        if compare:
            lemmas += _compare_quotients(division, divisions[:_MAX_COMPARED_QUOTIENTS], solved)
    return solved.expand(z3.And(*facts, *lemmas)), list(map(solved.expand, variables))


def is_zero(term: z3.ArithRef) -> bool:
    """Whether a term is zero on its face, whatever its variables are."""
    value = z3.simplify(term)
    return bool(z3.is_int_value(value) and value.as_long() == 0)


def _equations(facts: Sequence[z3.BoolRef]) -> Iterator[z3.ArithRef]:
    """Terms that the facts say are zero. Divisions state theirs as `not !=`, to come later."""
    pending, seen = list(facts), set()
    while pending:
        fact = pending.pop()
        if fact.get_id() in seen:
            continue
        seen.add(fact.get_id())
        if z3.is_and(fact):
            pending += fact.children()
        elif z3.is_eq(fact) and z3.is_int(fact.arg(0)):
            yield fact.arg(0) - fact.arg(1)


def _nest_quotients(divisions: Sequence[Division], solved: _Substitution) -> Iterator[z3.BoolRef]:
    for first, second, whole in permutations(divisions[:_MAX_COMPARED_QUOTIENTS], 3):
        if not first.truncates == second.truncates == whole.truncates:
            continue
        branches = second.dividend.children() if z3.is_app_of(second.dividend, z3.Z3_OP_ITE) else []
        if first.dividend.eq(whole.dividend) and (
            any(first.quotient.eq(term) for term in (second.dividend, *branches))
            or is_zero(solved.expand(whole.divisor - first.divisor * second.divisor))
        ):
            yield nesting_lemma(first, second, whole)
            for digit in divisions:  # x % (y * z) // y is x // y % z
                if digit.dividend.eq(whole.remainder) and digit.divisor.eq(first.divisor):
                    yield multiple_lemma(digit.divisor, digit.quotient - second.remainder)


def _suggest_quotient(
    division: Division, divisions: Sequence[Division], solved: _Substitution
) -> Iterator[z3.BoolRef]:
    """Compare the quotient with the multiples of the divisor that show in the dividend."""
    divisor = solved.monomials(division.divisor)
    if len(divisor) != 1 or not divisor[0].factors:
        return
    multiples = []
    for term in solved.monomials(division.dividend):
        if (cofactor := term.over(divisor[0])) is not None:
            multiples.append(cofactor)
            continue
        for other in divisions:  # a*b*x holds d*q*x when a*b was divided by d to give q
            known = solved.monomials(other.dividend)
            if other is division or len(known) != 1 or not other.divisor.eq(division.divisor):
                continue
            if known[0].factors and (cofactor := term.over(known[0])) is not None:
                multiples.append(cofactor * other.quotient)
                parts = other.divisor * other.quotient + other.remainder
                yield cofactor * other.dividend == cofactor * parts
                break
    if multiples:
        yield multiple_lemma(division.divisor, division.quotient - z3.Sum(multiples))


def _compare_quotients(
    division: Division, divisions: Sequence[Division], solved: _Substitution
) -> Iterator[z3.BoolRef]:
    """Compare the quotient with zero, the other quotients, and the ratios of the divisors."""
    if z3.is_int_value(division.divisor):
        return
    yield multiple_lemma(division.divisor, division.quotient)
    divisor = solved.monomials(division.divisor)
    for other in divisions:
        if other is division:
            continue
        yield multiple_lemma(division.divisor, division.quotient - other.quotient)
        larger = solved.monomials(other.divisor)
        if len(divisor) == len(larger) == 1 and (ratio := larger[0].over(divisor[0])) is not None:
            yield multiple_lemma(division.divisor, division.quotient - ratio)


@dataclass(frozen=True)
class _Monomial:
    coefficient: z3.IntNumRef
    factors: tuple[z3.ArithRef, ...]

    def over(self, divisor: _Monomial) -> z3.ArithRef | None:
        """The exact quotient, if there is one."""
        scale, rest = self.coefficient.as_long(), list(self.factors)
        if divisor.coefficient.as_long() == 0 or scale % divisor.coefficient.as_long():
            return None
        for factor in divisor.factors:
            position = next((i for i, other in enumerate(rest) if other.eq(factor)), None)
            if position is None:
                return None
            del rest[position]
        scale //= divisor.coefficient.as_long()
        return z3.Product([z3.IntVal(scale, self.coefficient.ctx), *rest])


class _Substitution:
    """Variables that equations have been solved for, each in terms of those that remain."""

    def __init__(self) -> None:
        self._pairs: list[tuple[z3.ArithRef, z3.ArithRef]] = []

    def expand(self, term: z3.ExprRef) -> z3.ExprRef:
        """The term over the remaining variables, with its products multiplied out."""
        return z3.simplify(z3.substitute(term, *self._pairs), som=True, som_blowup=1000)

    def monomials(self, term: z3.ArithRef) -> list[_Monomial]:
        expanded = self.expand(term)
        monomials = []
        for summand in expanded.children() if z3.is_add(expanded) else [expanded]:
            factors = summand.children() if z3.is_mul(summand) else [summand]
            scale = factors.pop(0) if z3.is_int_value(factors[0]) else z3.IntVal(1, term.ctx)
            monomials.append(_Monomial(scale, tuple(factors)))
        return monomials

    def eliminate(
        self, zero: z3.ArithRef, among: z3.ArithRef, sparing: z3.ArithRef | None = None
    ) -> None:
        """Solve `zero == 0` for a variable that stands alone in the sum `among`, if one will do."""
        for term in self.monomials(among):
            scale = term.coefficient.as_long()
            if abs(scale) != 1 or len(term.factors) != 1 or not z3.is_const(term.factors[0]):
                continue
            variable = term.factors[0]
            value = self.expand(variable - scale * zero)
            if _occurs(variable, value):
                continue
            if sparing is not None and _occurs(variable, self.expand(sparing)):
                continue
            pair = (variable, value)
            self._pairs = [(name, z3.substitute(old, pair)) for name, old in self._pairs]
            self._pairs.append(pair)
            return


def _occurs(variable: z3.ArithRef, term: z3.ExprRef) -> bool:
    return not z3.substitute(term, (variable, variable + 1)).eq(term)
