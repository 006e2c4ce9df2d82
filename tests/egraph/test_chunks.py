import random

import numpy as np
import pytest

import eqsat
from eqsat import ops
from eqsat.egraph import simplifier
from eqsat.egraph.general import chunks
from eqsat.ir.costs import DEFAULT_COSTS

# These have the names that stand-ins would take.
x, y = eqsat.var("part0", "float32"), eqsat.var("part1", "float32")

STEPS = [
    lambda a, b: a * 1.0 + b,
    lambda a, b: a - (-b),
    lambda a, b: ops.sin(-a * b),
    lambda a, b: a / 2.0 - b,
    lambda a, b: ops.where(a < b, a, -b),
]


@pytest.fixture(autouse=True, params=[2, 7])
def small_chunks(request, monkeypatch):
    for module in (simplifier, chunks):
        monkeypatch.setattr(module, "MAX_CHUNK", request.param)


@pytest.mark.parametrize("seed", range(5))
def test_chunks_keep_the_bits_and_save(seed):
    rng, nodes = random.Random(seed), [x, y]
    for _ in range(30):
        nodes.append(rng.choice(STEPS)(nodes[-1], rng.choice(nodes)))
    terms, point = [nodes[-1], nodes[15]], {"part0": 0.3, "part1": -1.7}
    results = eqsat.simplify(terms)
    assert DEFAULT_COSTS.of(results) < DEFAULT_COSTS.of(terms)
    for term, result in zip(terms, results, strict=True):
        np.testing.assert_array_equal(eqsat.evaluate(result, point), eqsat.evaluate(term, point))


def test_a_pattern_matches_across_a_cut():
    expr = x
    for _ in range(40):
        expr = -expr
    assert eqsat.simplify(expr) is x


def test_a_division_stays_under_its_guard():
    n = eqsat.var("n")
    expr = ops.where(ops.ne(n, 0), eqsat.ir.cast(7 // n, x.dtype), x)
    for _ in range(10):
        expr = expr * 1.0 + 1.0
    assert eqsat.evaluate(eqsat.simplify(expr), {"n": 0, "part0": 2.0}) == 12
