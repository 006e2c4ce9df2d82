"""The rules under `[fastmath equation]`, and how they match the atoms of a rational function.

Operands are compared as rational functions. So `sin(2*x)` matches `sin(a + b)`, with `(a + b) / 2`
for x, and `exp(x + y)` matches `exp(a - b)` with either term for x.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache

from eqsat import polynomial as poly
from eqsat.egraph.reals.rational import Rational
from eqsat.egraph.reals.reading import Reader, combined, is_arithmetic, is_function
from eqsat.egraph.reals.writing import Writer
from eqsat.ir import DType, Expr, fold, make, postorder
from eqsat.ir.functions import ALIASES
from eqsat.ir.operators import COMMUTATIVE, SYMBOLS
from eqsat.lazy import cached_property
from eqsat.rulefile import Rewrite, Rule, is_literal_variable

Binding = dict[Expr, Rational]

_MAX_SPLIT_TERMS = 4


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
        # It relates two values of one function of one operand, as `sin(-x) => -sin(x)` does.
        self.is_symmetry = [len(f.args) for f in self.functions] == [1, 1] and len(
            self.operators
        ) == 1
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


class Matcher:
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
