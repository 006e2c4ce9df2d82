"""Proofs of the lemmas that other proofs are given."""

import pytest
import z3

from eqsat.prove.smt import division
from eqsat.prove.smt.integers import Integers
from eqsat.prove.smt.unknowns import Unknowns


def decide(formula):
    solver = z3.SimpleSolver(ctx=formula.ctx)
    solver.set(rlimit=20_000_000)
    solver.add(formula)
    return solver.check()


def test_the_multiple_lemma_holds_for_all_integers():
    divisor, times = z3.Ints("divisor times", z3.Context())
    assert decide(z3.Not(division.multiple_lemma(divisor, times))) == z3.unsat


@pytest.mark.parametrize("truncate", [False, True])
def test_the_nesting_lemma_follows_from_the_multiple_lemma(truncate, monkeypatch):
    monkeypatch.setattr(division, "_nest_quotients", lambda *_: ())
    unknowns = Unknowns()
    integers = Integers(unknowns)
    operands = [z3.Ints(f"dividend{n} divisor{n}", unknowns.context) for n in range(3)]
    divisions = [integers.divide(*pair, truncate) for pair in operands]
    premise, conclusion = division.nesting_lemma(*divisions).children()

    def with_facts(*conditions):
        return division.with_lemmas([*conditions, *unknowns.facts], divisions, [])[0]

    assert decide(with_facts(premise, z3.Not(conclusion))) == z3.unsat
    assert decide(with_facts(premise, conclusion)) == z3.sat
