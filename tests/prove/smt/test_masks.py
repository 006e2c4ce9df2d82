"""Proofs of the lemmas about `&`, by induction: each step takes the lowest bit off every number."""

import pytest
import z3

from eqsat.prove.smt.masks import BitAnd, mask_lemma, shows_lowest_bit, shows_one_bit

LOW_BITS = [(0, 0), (0, 1), (1, 0), (1, 1)]
a, b, both, half, quotient, remainder = z3.Ints("a b both half quotient remainder")
is_power = z3.Function("is_power", z3.IntSort(), z3.BoolSort())

SHORTER = BitAnd(a, b, both)
KNOWN = z3.And(
    z3.Implies(a == b, both == a),
    z3.Implies(a == -b - 1, both == 0),
    z3.Implies(b == 0, both == 0),
    z3.Implies(b == -1, both == a),
    is_power(1),
)


def longer(low_a, low_b):
    """The definition of `&`."""
    return BitAnd(2 * a + low_a, 2 * b + low_b, 2 * both + (low_a & low_b))


def doubles(number):
    return z3.Implies(is_power(number), is_power(2 * number))


def follows(conclusion, *premises):
    solver = z3.SimpleSolver()
    solver.set(rlimit=20_000_000)
    solver.add(KNOWN, *premises)
    return solver.check() == z3.sat and solver.check(z3.Not(conclusion)) == z3.unsat


@pytest.mark.parametrize("low", LOW_BITS)
def test_a_number_that_shares_no_bit_with_the_one_before_is_a_power_of_two(low):
    def claim(test):
        return z3.Implies(shows_one_bit(test), is_power(test.second))

    assert follows(claim(longer(*low)), claim(SHORTER), doubles(b))


@pytest.mark.parametrize("low", LOW_BITS)
def test_the_lowest_bit_is_a_power_of_two_that_divides_the_number(low):
    def claim(test, times):
        divides = test.first == times * test.value
        return z3.Implies(shows_lowest_bit(test), z3.And(is_power(test.value), divides))

    times = 2 * a + 1 if low[0] else quotient
    hypothesis = claim(SHORTER, quotient) if not low[0] else True  # an odd number needs none
    assert follows(claim(longer(*low), times), hypothesis, doubles(both))


def test_the_mask_lemma_holds_for_a_size_of_one():
    assert follows(mask_lemma(SHORTER, z3.IntVal(1), z3.IntVal(0)))


@pytest.mark.parametrize("low", LOW_BITS)
def test_the_mask_lemma_survives_doubling_the_size(low):
    doubled = mask_lemma(longer(*low), 2 * half, 2 * remainder + low[0])
    assert follows(doubled, mask_lemma(SHORTER, half, remainder), half > 0, remainder >= 0)
