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
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache, cached_property
from typing import NamedTuple

from eqsat import polynomial as poly
from eqsat.arith import Facts
from eqsat.egraph.reals.factoring import ONE, Monomial, Polynomial, gcd, is_constant, quotient
from eqsat.egraph.reals.rational import Rational, TooLargeError, power, product
from eqsat.egraph.reals.reading import Reader, combined, is_arithmetic, is_function
from eqsat.egraph.reals.writing import OutOfRangeError, Writer
from eqsat.ir import DType, Expr, fold, make, postorder
from eqsat.ir.costs import PRICES
from eqsat.ir.functions import ALIASES
from eqsat.ir.operators import COMMUTATIVE, SYMBOLS
from eqsat.rulefile import Rewrite, Rule, is_literal_variable

Binding = dict[Expr, Rational]

MAX_TERMS, MAX_FUNCTIONS = 24, 8  # of a term that is searched from
_MAX_LONE_TERMS, _MAX_LONE_SCALE = 5, 16  # if its functions are unrelated
_MAX_NEW_ATOMS = 2
_MAX_STATES, _PATIENCE = 32, 8  # It stops after so many states, or so many without a gain.
_DELAY = 60  # for a move that folds the term into a left side, and yet makes it dearer
_MAX_SPLIT_TERMS = 4
_DEAREST_OPERAND = 48  # It is likely to be shared, so its price must not decide the search.
_FAILURES = (TooLargeError, OutOfRangeError, ZeroDivisionError)


class Equation:
    """A rule, with its outermost functions in the order in which they are matched."""

    def __init__(self, rewrite: Rewrite) -> None:
        self.rewrite, self.name, self.place = rewrite, rewrite.name, rewrite.rule.place
        sides = [rewrite.left, rewrite.right]
        outermost = [node for node in postorder(sides, is_function) if is_function(node)]
        self.functions = sorted(outermost, key=lambda node: len(postorder([node])))
        self.operators = Counter(node.op for node in self.functions)
        self.nestings = [
            (outer.op, inner.op)
            for outer in self.functions
            for inner in postorder(outer.args)
            if is_function(inner)
        ]
        self.is_symmetry = len(self.functions) == 2 and len(self.operators) == 1
        self.variables = {node: frozenset(node.vars.values()) for node in postorder(sides)}

    @cached_property
    def needed(self) -> list[Expr]:
        """The parts of the left side that may not be real."""
        nodes = postorder([self.rewrite.left])
        return [node for node in nodes if is_function(node) or node.op == "truediv"]


class Equations:
    """Some rules as equations. Typing one takes time, so that waits until its function is met."""

    def __init__(self, rules: Sequence[Rule]) -> None:
        self._rules = rules
        self._typed = cache(lambda rule, dtype: [*map(Equation, rule.rewrites(dtype))])
        self.about = cache(self._about)

    def _about(self, dtype: DType, op: str) -> list[Equation]:
        words = [op, SYMBOLS.get(op, op), *(name for name in ALIASES if ALIASES[name] == op)]
        rules = [rule for rule in self._rules if any(word in rule.text for word in words)]
        typed = (self._typed(rule, dtype) for rule in rules if dtype in rule.domain.dtypes)
        return [equation for each in typed for equation in each if op in equation.operators]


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
        matcher, seen, found = _Matcher(equation, self._reader, self._writer), [], []
        with suppress(*_FAILURES):
            for binding in matcher.bindings(functions, 0, most_new, {}):
                if binding not in seen:
                    seen.append(binding)
                    found.append(self._relation(matcher, binding, functions, most_new))
        return [relation for relation in found if relation]

    def _relation(
        self, matcher: _Matcher, binding: Binding, functions: tuple[int, ...], most_new: int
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
        self, part: Expr, matcher: _Matcher, binding: Binding, functions: tuple[int, ...]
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


class _Matcher:
    """Matches the functions of one equation up to the algebra of their operands."""

    def __init__(self, equation: Equation, reader: Reader, writer: Writer) -> None:
        self.equation, self._reader, self._writer = equation, reader, writer
        self._variables = equation.variables

    def bindings(
        self, functions: tuple[int, ...], position: int, most_new: int, binding: Binding
    ) -> Iterator[Binding]:
        """Match each function from `position` on with an atom, or leave it to be a new one."""
        if self._is_bound(self.equation.rewrite.left, binding):
            yield binding
        elif position < len(self.equation.functions):
            pattern = self.equation.functions[position]
            is_open = not self._is_bound(pattern, binding)
            for atom in functions if is_open else ():
                for more in self._match_function(pattern, atom, binding):
                    yield from self.bindings(functions, position + 1, most_new, more)
            if most_new >= is_open:
                yield from self.bindings(functions, position + 1, most_new - is_open, binding)

    def is_among(self, pattern: Expr, binding: Binding, atoms: tuple[int, ...]) -> bool:
        args = tuple([self.value(arg, binding) for arg in pattern.args])
        return self._reader.find(pattern.op, args) in atoms

    def value(self, pattern: Expr, binding: Binding) -> Rational:
        if not pattern.args:
            return binding[pattern] if pattern.op == "var" else Rational.of_number(pattern.value)
        args = tuple([self.value(arg, binding) for arg in pattern.args])
        if (value := combined(pattern.op, args)) is not None:
            return value
        atom = self._reader.find(pattern.op, args)
        if atom is None:
            term = make(pattern.op, [self._writer.plain(arg) for arg in args])
            if not term.vars and (number := fold(term)) is not None and number.value in (0, 1):
                return Rational.of_number(number.value)
            atom = self._reader.add_function(term, pattern.op, args)
        return Rational.of_atom(atom)

    def _is_bound(self, pattern: Expr, binding: Binding) -> bool:
        return self._variables[pattern] <= binding.keys()

    def _match_function(self, pattern: Expr, number: int, binding: Binding) -> Iterator[Binding]:
        atom = self._reader.atoms[number]
        if atom.op == pattern.op:
            for args in (atom.args, atom.args[::-1])[: 1 + (atom.op in COMMUTATIVE)]:
                yield from self._match_all(pattern.args, args, binding)

    def _match_all(
        self, patterns: Sequence[Expr], values: Sequence[Rational], binding: Binding
    ) -> Iterator[Binding]:
        for more in self._match(patterns[0], values[0], binding):
            yield from self._match_all(patterns[1:], values[1:], more) if patterns[1:] else [more]

    def _match(self, pattern: Expr, value: Rational, binding: Binding) -> Iterator[Binding]:
        if self._is_bound(pattern, binding):
            yield from [binding] if self.value(pattern, binding) == value else []
        elif pattern.op == "var":
            is_fit = value.number is not None or not is_literal_variable(pattern)
            yield from [binding | {pattern: value}] if is_fit else []
        elif pattern.op == "neg":
            yield from self._match(pattern.args[0], -value, binding)
        elif not is_arithmetic(pattern):
            if (atom := value.atom) is not None:
                yield from self._match_function(pattern, atom, binding)
        elif pattern.op in ("add", "sub", "mul", "truediv"):
            for operands in self._operands(pattern, value, binding):
                yield from self._match_all(pattern.args, operands, binding)

    def _operands(
        self, pattern: Expr, value: Rational, binding: Binding
    ) -> Iterator[tuple[Rational, Rational]]:
        """Yield pairs that the pattern's operator takes to a value."""
        is_sum, is_inverse = pattern.op in ("add", "sub"), pattern.op in ("sub", "truediv")
        known = [k for k, arg in enumerate(pattern.args) if self._is_bound(arg, binding)]
        if known:
            parts = [self.value(pattern.args[known[0]], binding)]
        else:
            parts = _terms(value) if is_sum else _factors(value)
        for part in parts:
            if not is_sum and not part.above:
                continue
            if known == [1] and is_inverse:
                yield value + part if is_sum else value * part, part
                continue
            other = value - part if is_sum else value / part
            other = (-other if is_sum else other**-1) if is_inverse else other
            # A new divisor might be zero.
            if (
                poly.degree(other.below) <= (0 if is_inverse else poly.degree(value.below))
                or is_sum
            ):
                if known != [1]:
                    yield part, other
                if known != [0] and not is_inverse:
                    yield other, part


def _have_no_common_zero(left: Polynomial, right: Polynomial) -> bool:
    return len(poly.atoms_of(left | right)) == 1 and is_constant(gcd(left, right))


def _terms(value: Rational) -> list[Rational]:
    if not 1 < len(value.above) <= _MAX_SPLIT_TERMS or len(value.below) > 1:
        return []
    return [Rational.reduced({m: c}, value.below) for m, c in value.above.items()]


def _factors(value: Rational) -> list[Rational]:
    if not value.above:
        return []
    number, common, _ = poly.factored(value.above)
    powers = [(atom,) * min(common.count(atom), k) for atom in common for k in (1, 2)]
    parts = [Rational({each: 1}) for each in dict.fromkeys(powers)]
    parts += [Rational.of_number(number)] * (number > 1)
    parts += [Rational(value.above)] * (not value.is_polynomial)
    return [part for part in parts if part != value]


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
