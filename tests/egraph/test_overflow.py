"""A result takes no step outside 64 bits where its input takes none."""

import random

import pytest
from support.index_cases import Cases, values

import eqsat
from eqsat.egraph import simplify_terms
from eqsat.ir import postorder

LARGEST = 2**63 - 1
RESIDUES = dict.fromkeys("abc", (0, 10**9 + 6))
NATURALS = dict.fromkeys("abc", (0, LARGEST))


def compiled(text, **bounds):
    return simplify_terms([eqsat.parse(text, bounds)], in_64_bits=True).results[0]


@pytest.mark.parametrize(
    ("text", "bounds"),
    [
        ("a * b % 1000000007 * c % 1000000007", RESIDUES),
        ("a + (b - a) // 2", NATURALS),
        ("a % 1000 * (b % 1000) % 1000", NATURALS),
    ],
)
def test_what_keeps_a_value_small_stays(text, bounds):
    assert str(eqsat.simplify(text, vars=bounds)) == str(compiled(text)) == text
    assert str(eqsat.simplify(text)) != text  # unbounded variables are Python's integers


def test_the_parts_beside_it_are_still_simplified():
    result = eqsat.simplify(
        "(a % 1000 * (b % 1000) % 1000 + 0) * (c // 8 * 8 + c % 8)", vars=NATURALS
    )
    assert str(result) == "a % 1000 * (b % 1000) % 1000 * c"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x // 8 * 8 + x % 8", "x"),
        ("(i * 4 + j) // 4", "i"),
        ("x + 1 + 1", "x + 2"),
        ("((x // 8 * 8 + x % 8) * y + z) // 3", "(x * y + z) // 3"),
        ("a * b + a * c", "a * b + a * c"),  # at a == 0, b + c may be any size
        ("x // 4294967296 // 4294967296", "x // 4294967296 // 4294967296"),
    ],
)
def test_in_compiled_code_every_variable_has_64_bits(text, expected):
    assert str(compiled(text, j=(0, 3))) == expected


def fits(expr, point):
    """Whether each step that Python takes has a value within 64 bits."""
    (value,) = values(str(expr), [point])
    if value is None or not -LARGEST - 1 <= value <= LARGEST:
        return False
    taken = expr.args
    if expr.op in ("where", "and", "or"):
        holds = values(str(taken[0]), [point])[0]
        taken = [taken[0], *(taken[1:2] if holds == (expr.op != "or") else taken[2:])]
    return all(fits(arg, point) for arg in taken)


def test_random_results_fit_wherever_their_inputs_do():
    rng, checked = random.Random(0), 0
    edges = [0, 1, -1, 3, 2**31, -(2**32), 2**61, 2**62, -(2**62), LARGEST, -LARGEST - 1]
    for seed in range(150):
        expr = eqsat.parse(Cases(seed).text("I", 2))
        result = compiled(str(expr))
        if set(postorder([result])) <= set(postorder([expr])):
            continue
        for point in [{name: rng.choice(edges) for name in "ijn"} for _ in range(12)]:
            if fits(expr, point):
                checked += 1
                assert fits(result, point), f"{expr} => {result} at {point}"
    assert checked > 100
