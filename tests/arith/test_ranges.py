"""The ranges of floats. The oracle is NumPy, on inputs that include every kind of special value."""

import random

import numpy as np
import pytest

import eqsat
from eqsat.api.arguments import read_arguments
from eqsat.arith import Facts
from eqsat.ir import postorder

VARS = {**dict.fromkeys("xyz", "float64"), "w": "float64[5]", "u": "float64[n]", "i": (1, 9)}
EXACT, REAL, UNKNOWN = (True, True), (False, True), (False, False)


@pytest.mark.parametrize(
    ("assume", "condition", "known"),
    [
        (["x > 1.0"], "x > 0.0", EXACT),
        (["x > 0.0"], "x > 1.0", UNKNOWN),
        (["0.0 <= x <= 1.0"], "1.0 - x >= 0.0 and x * x <= 1.0", EXACT),
        (["x > y", "y > 0.0"], "x > 0.0 and x - y > 0.0 and y <= x", EXACT),
        (["x > 0.0", "y > 0.0"], "x + y > 0.0", EXACT),
        (["x > 0.0", "y > 0.0"], "x * y > 0.0 and x / y > 0.0 and x ** z > 0.0", REAL),
        (["not x <= 0.0"], "x > 0.0", REAL),
        (["x > 0.0 or y > 0.0"], "x > 0.0", UNKNOWN),
        (["w > 0.0"], "w[1:] > 0.0", EXACT),
        (["w > 0.0"], "sum(w) > 0.0 and w[i] != 0.0", EXACT),
        (["u > 0.0"], "sum(u) >= 0.0", EXACT),
        (["u > 0.0"], "sum(u) > 0.0", UNKNOWN),
        (["u > 0.0", "n > 0"], "sum(u) > 0.0", EXACT),
        (["u > 0.0", "x > u"], "x > 0.0", UNKNOWN),
        (["any(w > 0.0)"], "w > 0.0", UNKNOWN),
        ([], "not x * x < 0.0", EXACT),
        ([], "exp(x) > 0.0 and abs(x) >= 0.0 and w @ w >= 0.0 and cos(x) <= 1.0", REAL),
        ([], "float64(i) * 0.5 > 0.0 and i > 0", EXACT),
        ([], "exp(x) ** 0.001 > 0.1 or log(sqrt(exp(x))) > -400.0", UNKNOWN),
        ([], "1.0 - sigmoid(x) > 1e-20", UNKNOWN),
        (["x > 0.0"], "x < inf", UNKNOWN),
    ],
)
def test_what_is_known_of_floats_and_of_reals(assume, condition, known):
    (test,), conditions, *_ = read_arguments([condition], VARS, assume)
    facts = Facts(conditions)
    assert (facts.holds(test), facts.holds(test, as_reals=True)) == known


UNARY = """sqrt rsqrt cbrt exp exp2 expm1 log log1p sigmoid tanh sinh cosh sin cos tan arctan arcsin
    arccos arccosh arctanh abs sign floor ceil round frac erfc square -"""
FORMS = [
    *(name + "({})" for name in UNARY.split()),
    *(f"({{}} {op} {{}})" for op in ["+", "-", "*", "/", "**"] * 3),
    *(name + "({}, {})" for name in ("min", "max", "fmin", "hypot")),
    *(f"({{}} {op})" for op in ["** 2.0", "** -2.0", "** 0.5", "* 1e4", "- 1.0", "* 0.0"]),
]
ASSUMED = ["> 0.0", ">= 0.0", "< -1.0", "<= 0.5", ">= -0.5", "> 3.0", "< 1e4"]
VALUES = [0, 1e-320, 1e-44, 1e-7, 0.5, 1, 1.5, 4, 90, 800, 6e4, 3e38, 1e308, np.inf, np.nan]


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_random_terms_stay_within_their_ranges(dtype):
    rng = random.Random(dtype)
    with np.errstate(all="ignore"):
        values = np.array([*VALUES, *(-np.array(VALUES, float))], dtype)
    grid = dict(zip("xy", (axis.ravel() for axis in np.meshgrid(values, values)), strict=True))
    declared = dict.fromkeys("xy", f"{dtype}[{values.size**2}]")
    for _ in range(120):
        texts = ["x", "y"]
        for _ in range(4):
            texts.append(rng.choice(FORMS).format(texts[-1], rng.choice(texts)))
        assume = [f"{name} {rng.choice(ASSUMED)}" for name in rng.choices("xy", k=3)]
        allowed = np.all([eval(condition, {}, grid) for condition in assume], axis=0)
        (term,), conditions, *_ = read_arguments([texts[-1]], declared, assume)
        ranges = Facts(conditions).floats
        for node in postorder([term]):
            if node.shape:
                low, high, may_be_nan = ranges.of(node)
                found = eqsat.evaluate(node, {name: grid[name] for name in node.vars})
                found = found[allowed].astype(float)
                is_within = np.where(np.isnan(found), may_be_nan, (low <= found) & (found <= high))
                assert is_within.all(), (node, assume, found[~is_within])
