"""Applies the rules under `[fastmath equation]` to rational functions, in either direction.

Take `3 - 6 * sin(t)**2`. The rule `cos(2*x) => 1 - 2*sin(x)**2` matches the atom `sin(t)`, and
gives the *relation* `cos(2*t) + 2*sin(t)**2 - 1 = 0`. Solved for `sin(t)**2` and put into the term,
that leaves `3 * cos(2*t)`. A short best-first search chains such *moves*. It may pass through
dearer forms, none of which reaches the e-graph.

A rule is proved where its left side is real. So each function on that side must be in the term
already, or be seen to be real.
"""

from __future__ import annotations

import heapq
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from eqsat import polynomial as poly
from eqsat.arith import Facts
from eqsat.egraph.reals.equations import Binding, Equation, Matcher
from eqsat.egraph.reals.factoring import ONE, Monomial, Polynomial, gcd, is_constant, quotient
from eqsat.egraph.reals.rational import Rational, TooLargeError, power, product
from eqsat.egraph.reals.reading import Reader
from eqsat.egraph.reals.writing import OutOfRangeError, Writer
from eqsat.ir import Expr, make, postorder
from eqsat.ir.costs import PRICES

MAX_TERMS, MAX_FUNCTIONS = 24, 8  # of a term that is searched from
_MAX_LONE_TERMS, _MAX_LONE_SCALE = 5, 16  # if its functions are unrelated
_MAX_NEW_ATOMS = 2
_MAX_STATES, _PATIENCE = 32, 8  # It stops after so many states, or so many without a gain.
_DELAY = 60  # for a move that folds the term into a left side, and yet makes it dearer
_DEAREST_OPERAND = 48  # It is likely to be shared, so its price must not decide the search.
_FAILURES = (TooLargeError, OutOfRangeError, ZeroDivisionError)


class Move(NamedTuple):
    """`functions` are the atoms that the equation is about. Folding brings in its left side."""

    equation: Equation
    result: Rational
    functions: tuple[int, ...]
    is_folding: bool


class _Relation(NamedTuple):
    """`zero` vanishes, and `divisor` does not."""

    zero: Polynomial
    divisor: Polynomial
    functions: tuple[int, ...]
    is_folding: bool


class Search:
    """Finds cheaper forms of the rational functions of one reader."""

    def __init__(
        self, equations: Callable[[str], Sequence[Equation]], reader: Reader, facts: Facts
    ) -> None:
        self._equations, self._reader, self._facts = equations, reader, facts
        self._atoms = reader.atoms
        self._writer = Writer(reader.dtype, lambda atom: reader.atoms[atom].term)
        self._prices: list[int] = []
        self._relations: dict[tuple[Equation, tuple[int, ...], int], list[_Relation]] = {}
        self.moves = 0

    def cheaper(self, start: Rational, weight: int) -> list[list[Move]]:
        """Return ways to forms that look cheaper than a term of this weight, the best first."""
        functions = self._functions_in(start)
        if not 0 < len(functions) <= MAX_FUNCTIONS or len(start.above | start.below) > MAX_TERMS:
            return []
        best = limit = min(self._estimate(start), weight + sum(map(self._price, functions)))
        patience, ways = self._patience(start), {start: list[Move]()}
        most_new = _MAX_NEW_ATOMS if patience > 2 else 1
        queue, found = [(0, 0, limit, start)], []
        for _ in range(_MAX_STATES):
            if not queue or not patience:
                break
            _, _, price, state = heapq.heappop(queue)
            patience -= 1
            for move in self._moves(state, most_new):
                self.moves += 1
                if (result := move.result) not in ways:
                    ways[result], estimate = [*ways[state], move], self._estimate(result)
                    delay = _DELAY if move.is_folding and estimate >= price else 0
                    heapq.heappush(queue, (estimate + delay, len(ways), estimate, result))
                    found += [(estimate, len(ways), result)] if estimate < limit else []
                    if estimate < best:
                        best, patience = estimate, max(1, self._patience(result))
        return [ways[state] for _, _, state in sorted(found)]

    def _patience(self, value: Rational) -> int:
        """Return how many states to try from here: few, unless the functions are related."""
        functions = self._functions_in(value)
        if self._are_related(functions) or any(map(self.is_nested, functions)):
            return _PATIENCE
        sides = [side for side in (value.above, value.below) if side]
        if not functions or len(sides[0]) + len(sides[-1]) > _MAX_LONE_TERMS:
            return 0
        if any(max(map(abs, poly.factored(side)[2].values())) > _MAX_LONE_SCALE for side in sides):
            return 0
        if any(all(atom in poly.atoms_of(side) for side in sides) for atom in functions):
            return _PATIENCE
        if any(
            each in value.atoms for atom in functions for each in self._atoms[atom].args[0].atoms
        ):
            return 2
        return any(self._may_fold(atom, value) for atom in functions)

    def _may_fold(self, number: int, value: Rational) -> bool:
        """Whether a function meets itself, its like, a sign, or a lone literal."""
        if [self._atoms[each].op for each in value.atoms].count(self._atoms[number].op) > 1:
            return True
        for side in (value.above, value.below):
            for rest, scale in poly.cofactor(side, number).items():
                if number in rest or rest in side or (scale < 0 and len(side) == 1):
                    return True
        return False

    def _functions_in(self, value: Rational) -> tuple[int, ...]:
        return tuple(sorted(atom for atom in value.atoms if self._atoms[atom].op))

    def is_nested(self, number: int) -> bool:
        """Whether an atom has a function within it that some equation has within the same one."""
        atom = self._atoms[number]
        terms = [m for arg in atom.args for m in arg.above if len(m) == 1 or len(arg.above) == 1]
        is_simple = all(len(arg.below) == 1 for arg in atom.args)
        inner = [self._atoms[each].op for term in terms for each in term if is_simple]
        equations = self._equations(atom.op) if any(inner) else ()
        return any((atom.op, op) in each.nestings for each in equations for op in inner)

    def _are_related(self, functions: tuple[int, ...]) -> bool:
        """Whether the operands of two functions differ only in their coefficients."""
        terms = [self._atoms[number].args[0].above.keys() for number in functions]
        return any(each in terms[:k] for k, each in enumerate(terms))

    def _estimate(self, value: Rational) -> int:
        """Price a form as if it were written term by term."""
        total = sum(map(self._price, value.atoms)) + (
            0 if value.is_polynomial else PRICES["truediv"]
        )
        is_scaled = value.is_polynomial and value.below != ONE
        for side in (value.above, value.below):
            products = [max(0, len(m) - 1 + (abs(c) != 1)) for m, c in side.items()]
            total += (
                PRICES["mul"] * sum(products)
                + len(products[1:])
                + (max(side.values(), default=0) < 0)
            )
        return total + PRICES["mul"] * is_scaled

    def _price(self, number: int) -> int:
        """Atoms are priced from the oldest on, so that their operands' prices are known."""
        for atom in self._atoms[len(self._prices) : number + 1]:
            inner = min(sum(map(self._estimate, atom.args)), _DEAREST_OPERAND)
            # A sign counts for more within a function, so that it moves out to meet another.
            inner += any(max(arg.above.values(), default=0) < 0 for arg in atom.args)
            self._prices.append(PRICES[atom.op] + inner if atom.op else 0)
        return self._prices[number]

    def _moves(self, state: Rational, most_new: int) -> Iterator[Move]:
        for equation, relation in self._relations_among(self._functions_in(state), most_new):
            for lead, above, below in self._solutions(relation, state):
                with suppress(*_FAILURES):
                    result = _replaced(state, lead, above, below)
                    yield Move(equation, result, relation.functions, relation.is_folding)

    def _solutions(
        self, relation: _Relation, state: Rational
    ) -> Iterator[tuple[Monomial, Polynomial, Polynomial]]:
        """Yield each atom or product in the state that a relation gives as a quotient."""
        zero, present = relation.zero, [*state.above, *state.below]
        products = [monomial for monomial in zero if len(monomial) > 1]
        for lead in [*((atom,) for atom in poly.atoms_of(zero)), *products]:
            if all(poly.cancel(monomial, lead) is None for monomial in present):
                continue
            if len(lead) > 1:
                yield lead, {m: -c for m, c in zero.items() if m != lead}, {(): zero[lead]}
                continue
            slope = poly.cofactor(zero, lead[0])
            rest = {m: -c for m, c in zero.items() if lead[0] not in m}
            if lead[0] not in poly.atoms_of(slope) and (
                self._is_nonzero(slope, relation.divisor) or _have_no_common_zero(slope, rest)
            ):
                yield lead, rest, slope

    def _is_nonzero(self, polynomial: Polynomial, nonzero: Polynomial = ONE) -> bool:
        if is_constant(polynomial) or quotient(nonzero, polynomial) is not None:
            return bool(polynomial)
        ranges = (
            self._facts.reals.of(self._atoms[atom].term) for atom in poly.atoms_of(polynomial)
        )
        return len({c > 0 for c in polynomial.values()}) == 1 and all(r.low > 0 for r in ranges)

    def _relations_among(
        self, functions: tuple[int, ...], most_new: int
    ) -> Iterator[tuple[Equation, _Relation]]:
        """Yield the instances of the equations that bring in at most so many functions."""
        operators = [self._atoms[atom].op for atom in functions]
        for equation in {each: None for op in operators for each in self._equations(op)}:
            lacking = [count - operators.count(op) for op, count in equation.operators.items()]
            if sum([count for count in lacking if count > 0]) <= most_new:
                own = tuple([a for a in functions if self._atoms[a].op in equation.operators])
                if (key := (equation, own, most_new)) not in self._relations:
                    self._relations[key] = self._instances(*key)
                yield from ((equation, relation) for relation in self._relations[key])

    def _instances(
        self, equation: Equation, functions: tuple[int, ...], most_new: int
    ) -> list[_Relation]:
        matcher, seen, found = Matcher(equation, self._reader, self._writer), [], []
        with suppress(*_FAILURES):
            for binding in matcher.bindings(functions, 0, most_new, {}):
                if binding not in seen:
                    seen.append(binding)
                    found.append(self._relation(matcher, binding, functions, most_new))
        return [relation for relation in found if relation]

    def _relation(
        self, matcher: Matcher, binding: Binding, functions: tuple[int, ...], most_new: int
    ) -> _Relation | None:
        equation, rewrite, missing = matcher.equation, matcher.equation.rewrite, []
        for each in equation.functions:
            missing += [] if matcher.is_among(each, binding, functions) else [each]
            if len(missing) > most_new:
                return None
        is_folding = any(each in equation.needed for each in missing)
        # Dearer operands wait or are refused, or angles would be halved and negated without end.
        if len(missing) > 1 or (missing and equation.is_symmetry):
            known = max(sum(map(self._estimate, self._atoms[atom].args)) for atom in functions)
            operands = (matcher.value(arg, binding) for each in missing for arg in each.args)
            growth = max(map(self._estimate, operands)) - known
            if growth > 0 and not (is_folding and len(missing) == 1):
                return None
            is_folding = growth >= 0 if equation.is_symmetry else is_folding
        if not all(self._is_real(part, matcher, binding, functions) for part in equation.needed):
            return None
        if not all(self._holds(condition, binding) for condition in rewrite.conditions):
            return None
        left, right = (matcher.value(side, binding) for side in (rewrite.left, rewrite.right))
        used = [atom for each in equation.functions for atom in matcher.value(each, binding).atoms]
        nested = [a for atom in used for arg in self._atoms[atom].args for a in arg.atoms]
        used += nested if equation.nestings else []
        return _Relation((left - right).above, right.below, tuple(used), is_folding)

    def _is_real(
        self, part: Expr, matcher: Matcher, binding: Binding, functions: tuple[int, ...]
    ) -> bool:
        if part.op == "truediv":
            return self._is_nonzero(matcher.value(part.args[1], binding).above)
        within = [a for atom in functions for arg in self._atoms[atom].args for a in arg.atoms]
        if matcher.is_among(part, binding, (*functions, *within)):
            return True
        operands = [self._writer.plain(matcher.value(arg, binding)) for arg in part.args]
        return self._facts.reals.is_real(make(part.op, operands))

    def _holds(self, condition: Expr, binding: Binding) -> bool:
        terms = {variable: self._writer.plain(value) for variable, value in binding.items()}
        filled: dict[Expr, Expr] = {}
        for node in postorder([condition]):
            filled[node] = (
                terms[node] if node in terms else node.with_args(map(filled.__getitem__, node.args))
            )
        return self._facts.holds(filled[condition], as_reals=True)


def _have_no_common_zero(left: Polynomial, right: Polynomial) -> bool:
    return len(poly.atoms_of(left | right)) == 1 and is_constant(gcd(left, right))


def _replaced(value: Rational, lead: Monomial, above: Polynomial, below: Polynomial) -> Rational:
    """Put a quotient in the place of an atom or a product, as often as that goes into each term."""
    sides = [[(*_divided(m, lead), c) for m, c in p.items()] for p in (value.above, value.below)]
    most = max(count for side in sides for count, _, _ in side)
    factors = [product(power(above, k), power(below, most - k)) for k in range(most + 1)]
    totals: list[Polynomial] = [{}, {}]
    for side, total in zip(sides, totals, strict=True):
        for count, rest, coefficient in side:
            poly.add_into(total, product({rest: coefficient}, factors[count]))
    if max(map(len, totals)) > MAX_TERMS:
        raise TooLargeError
    return Rational.reduced(*totals)


def _divided(monomial: Monomial, factor: Monomial) -> tuple[int, Monomial]:
    count = 0
    while (rest := poly.cancel(monomial, factor)) is not None:
        count, monomial = count + 1, rest
    return count, monomial
