"""The analyses and the normal form are not rules, so no proof covers them. Python is the oracle.

Each case starts from a point, and assumes only what is true there, so no sample is wasted on
assumptions that it fails.
"""

import math
import operator
import random

import pytest
from support.oracle import expected, numpy_type

from eqsat.arith import Facts
from eqsat.ir import DType, evaluate, parse

NAMES = ("x", "y", "z")
CASES = 400
TESTS = ("<", "<=", "==", "!=", ">", ">=")
FORMS = (
    *("{a} + {b}", "{a} - {b}", "{a} * {b}", "{a} * {c} + {b}", "{a} + {c}", "-{a}", "abs({a})"),
    *("{a} // {c}", "{a} % {c}", "{a} // {c}", "{a} % {c}", "{a} // {b}", "{a} % {b}"),
    *("{a} - {a} // {c} * {c}", "{a} * {b} // {b}", "{a} * {b} % {b}", "trunc_mod({a}, {b})"),
    *("min({a}, {b})", "max({a}, {b})", "min({a}, {c})", "({a} if {a} {test} {b} else {b})"),
    *("({a} // {b} if {b} != 0 else {a})", "{a} & {c}", "{a} & {b}", "{a} | {b}", "{a} ^ {b}"),
    *("~{a}", "{a} >> 2", "{a} << 3", "{a} ** 2"),
    *("{a} * {c}", "{a} * {c} + 1", "{a} * 4 + {b} * 6", "{a} // {c} * {c}", "max({a} * 4, {c})"),
)
INDEX_FORMS = ("trunc_div({a}, {c})", "trunc_div({a}, {b})", "trunc_mod({a}, {c})")


class Case:
    """A point, declarations and assumptions that are true of it, and terms to ask about."""

    def __init__(self, seed, dtype):
        self.rng, self.dtype = random.Random(seed), DType(dtype)
        self.is_tight = seed % 2 == 0  # small and bounded, so that fixed-width terms may not wrap
        numbers = {name: self._number() for name in NAMES}
        kind = int if dtype == "index" else numpy_type(dtype)
        self.point = {name: kind(number) for name, number in numbers.items()}
        self.declared = {name: f"{dtype}{self._around(n)}" for name, n in numbers.items()}
        self._made = []
        self.assumed = [fact for _ in range(self.rng.randint(0, 3)) if (fact := self._fact())]
        self.facts = Facts(map(self.parse, self.assumed))

    def __repr__(self):
        return f"{self.declared}, assuming {self.assumed}, at {self.point}"

    def parse(self, text):
        return parse(text, self.declared)

    def value(self, text):
        return expected(text, self.dtype, self.point)

    def _clamped(self, number):
        low, high = (-math.inf, math.inf) if self.dtype == "index" else self.dtype.limits
        return min(max(number, low), high)

    def _number(self):
        reach = self.rng.choice([3, 8] if self.is_tight else [3, 12, 200, 2**70])
        return self._clamped(self.rng.randint(-reach // 2, reach))

    def _around(self, number):
        slack = self.rng.choices([0, 1, 2, 4] if self.is_tight else [None, None, 0, 7, 60], k=2)
        ends = zip(slack, (-1, 1), strict=True)
        return tuple(None if s is None else self._clamped(number + way * s) for s, way in ends)

    def term(self, depth=3):
        """Terms come back, since a fact about one matters only where it appears again."""
        if self._made and self.rng.random() < 0.25:
            return self.rng.choice(self._made)
        if not depth or self.rng.random() < 0.15:
            return self.rng.choice(NAMES)
        form = self.rng.choice(FORMS + (INDEX_FORMS if self.dtype == "index" else ()))
        literal = self.rng.choice([1, 2, 3, 4, 6, 8, 12, 64, *([-1, -4] * self.dtype.is_signed)])
        a, b = self.term(depth - 1), self.term(depth - 1)
        self._made.append(f"({form.format(a=a, b=b, c=literal, test=self.rng.choice(TESTS))})")
        return self._made[-1]

    def condition(self, depth=2):
        test = f"{self.term(depth)} {self.rng.choice(TESTS)} {self.term(depth - 1)}"
        joiner = self.rng.choice([None, None, "and", "or"])
        return f"({test} {joiner} {self.condition(1)})" if joiner else test

    def _fact(self):
        term, modulus = self.term(1), self.rng.choice([2, 3, 4, 8, 12])
        if (value := self.value(term)) is None:
            return None
        nearby = self._clamped(int(value) + self.rng.randint(-2, 2))
        fact = self.rng.choice(
            [
                f"{term} % {modulus} == {int(value) % modulus}",
                f"{term} % {self.rng.choice(NAMES)} == 0",
                f"{term} {self.rng.choice(TESTS)} {nearby}",
                self.condition(1),
            ]
        )
        truth = self.value(fact)
        return None if truth is None else fact if truth else f"not ({fact})"


def cases(dtype):
    return (Case(seed, dtype) for seed in range(CASES if dtype == "index" else CASES // 3))


@pytest.mark.parametrize("dtype", ["index", "int8", "uint8", "int64"])
def test_values_lie_within_their_bounds_and_congruence(dtype):
    bounded = congruent = 0
    for case in cases(dtype):
        text = case.term()
        term, value = case.parse(text), case.value(text)
        if value is None:
            assert case.facts.can_fail(term), (text, case)
            continue
        low, high = case.facts.bounds(term)
        modulus, residue = case.facts.analysis.congruences.of(case.facts.normalizer.exact(term))
        assert low is None or low <= int(value), (text, case)
        assert high is None or int(value) <= high, (text, case)
        assert (int(value) - residue) % modulus == 0 if modulus else value == residue, (text, case)
        bounded += None not in (low, high) and high - low < 255
        congruent += modulus != 1
    assert min(bounded, congruent) > CASES // 40


@pytest.mark.parametrize("dtype", ["index", "int8", "uint8"])
def test_a_condition_is_never_decided_wrongly(dtype):
    decided = 0
    for case in cases(dtype):
        text = case.condition()
        verdict, truth = case.facts.decide(case.parse(text)), case.value(text)
        assert verdict is None or truth is None or verdict == truth, (text, case)
        decided += verdict is not None
    assert decided > CASES // 40


OPERATORS = {
    **{op: getattr(operator, op) for op in ("mul", "floordiv", "mod", "pow", "lshift", "rshift")},
    "bit_and": operator.and_,
    "bit_or": operator.or_,
    "bit_xor": operator.xor,
    "trunc_div": lambda a, b: expected("trunc_div(a, b)", "index", {"a": a, "b": b}),
    "trunc_mod": lambda a, b: expected("trunc_mod(a, b)", "index", {"a": a, "b": b}),
    "abs": abs,
    "min": min,
    "max": max,
    "le": lambda a: a <= 0,
    "eq": lambda a: a == 0,
    "ne": lambda a: a != 0,
    "not": operator.not_,
}


def value_of(term, case):
    """Evaluate a normal form."""
    if term.op == "const":
        return term.value
    if term.op == "leaf":
        return int(evaluate(term.attrs[0], case.point))
    if term.op == "sum":
        monomials = term.polynomial.items()
        return sum(c * math.prod(value_of(atom, case) for atom in m) for m, c in monomials)
    if term.op == "where":
        return value_of(term.args[1 if value_of(term.args[0], case) else 2], case)
    operands = (value_of(arg, case) for arg in term.args)
    if term.op in ("and", "or"):
        return (all if term.op == "and" else any)(operands)
    return OPERATORS[term.op](*operands)


@pytest.mark.parametrize("dtype", ["index", "int8", "uint8"])
def test_the_normal_form_has_the_value_of_its_expression(dtype):
    for case in cases(dtype):
        for text in (case.term(), case.condition()):
            if (wanted := case.value(text)) is None:
                continue
            term = case.parse(text)
            found = value_of(case.facts.term(term), case)
            found = term.dtype.wrap(found) if term.dtype.is_integer else found
            assert found == wanted, (text, case)
