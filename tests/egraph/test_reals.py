"""Real algebra under fastmath. The oracles are mpmath, and Fraction for rational functions."""

import itertools
import random
from fractions import Fraction
from pathlib import Path

import mpmath
import numpy as np
import pytest

import eqsat
from eqsat.egraph.reals.factoring import factors, gcd, multiply, quotient
from eqsat.egraph.reals.rational import power
from eqsat.egraph.reals.reading import Reader
from eqsat.ir import DType, postorder
from eqsat.ir.costs import DEFAULT_COSTS
from eqsat.rulefile import parse_rules

SCALARS = dict.fromkeys("abxyz", "float64")
LINES = Path(__file__).with_name("real_identities.txt").read_text().splitlines()
IDENTITIES = [line for line in LINES if line and not line.startswith("#")]

MEANINGS = {
    "add": lambda a, b: a + b,
    "sub": lambda a, b: a - b,
    "mul": lambda a, b: a * b,
    "truediv": lambda a, b: a / b,
    "pow": lambda a, b: a**b,
    "neg": lambda a: -a,
    "fma": lambda a, b, c: a * b + c,
    "float": lambda a: a,
    "abs": abs,
    "min": min,
    "max": max,
    "lt": lambda a, b: a < b,
    "gt": lambda a, b: a > b,
    "le": lambda a, b: a <= b,
    "ge": lambda a, b: a >= b,
    "and": lambda a, b: a and b,
    "where": lambda test, a, b: a if test else b,
    "cbrt": lambda a: mpmath.sign(a) * mpmath.cbrt(abs(a)),
    "log2": lambda a: mpmath.log(a, 2),
    "logaddexp": lambda a, b: mpmath.log(mpmath.exp(a) + mpmath.exp(b)),
}


def real_value(expr, point, number=mpmath.mpf):
    """Return None where a step is not a real number of a moderate size."""
    values = {}
    for node in postorder([expr]):
        if not node.args:
            values[node] = number(point[node.name] if node.op == "var" else node.value)
            continue
        function = MEANINGS.get(node.op) or getattr(mpmath, node.op.replace("arc", "a"))
        try:
            values[node] = function(*(values[arg] for arg in node.args))
        except ZeroDivisionError:
            return None
        if isinstance(values[node], mpmath.mpc) or not abs(values[node]) < 1e8:
            return None
    return values[expr]


def compared_points(before, after, conditions, rng, tries):
    count = 0
    for _ in range(tries):
        point = {name: rng.choice([-1, 1, 1]) * rng.uniform(0.05, 2) for name in SCALARS}
        with mpmath.workdps(40):
            wanted = real_value(before, point)
            if wanted is not None and all(real_value(each, point) for each in conditions):
                found = real_value(after, point)
                assert found == pytest.approx(wanted, rel=1e-9, abs=1e-9), (before, after, point)
                count += 1
    return count


@pytest.mark.parametrize("line", IDENTITIES)
def test_an_identity_is_found(line):
    text, rest = line.split(" => ")
    expected, _, assumed = rest.partition(" if ")
    term, *conditions = (
        eqsat.parse(x, SCALARS) for x in (text, *filter(None, assumed.split(", ")))
    )
    result = eqsat.simplify(term, assume=conditions, fastmath=True)
    assert DEFAULT_COSTS.of([result]) <= DEFAULT_COSTS.of([eqsat.parse(expected, SCALARS)]), result
    assert compared_points(term, result, conditions, random.Random(line), 60 if conditions else 8)


@pytest.mark.parametrize(
    ("text", "assume", "result"),
    [
        ("exp(log(A) - log(B))", [], "A / B"),
        ("(A * A - v * v) / (A - v)", [], "A + v"),
        ("sin(A + v - A) ** 2 + cos(v) ** 2 + v", [], "broadcast_to(1.0 + v, (40, 30))"),
        ("2 * sin(v) * cos(v) * A", [], "sin(2 * v) * A"),
        ("abs(A) + max(sum(A, axis=0), 0.0)", ["A > 0.0"], "A + sum(A, axis=0)"),
    ],
)
def test_tensors_are_simplified_element_by_element(text, assume, result):
    declared = {"A": "float32[40, 30]", "B": "float32[40, 30]", "v": "float32[30]"}
    found = eqsat.simplify(text, vars=declared, assume=assume, fastmath=True)
    assert DEFAULT_COSTS.of([found]) <= DEFAULT_COSTS.of([eqsat.parse(result, declared)])
    rng = np.random.default_rng(0)
    arrays = {name: rng.uniform(1, 2, (40, 30)).astype(np.float32) for name in "AB"}
    arrays["v"] = rng.uniform(3, 4, 30).astype(np.float32)
    term = eqsat.parse(text, declared)
    actual, wanted = (eqsat.evaluate(e, {n: arrays[n] for n in e.vars}) for e in (found, term))
    np.testing.assert_allclose(actual, wanted, rtol=1e-4, atol=1e-5, strict=True)


@pytest.mark.parametrize(
    ("text", "assume", "result"),
    [
        ("abs(x) + min(y, 0.0)", ["x > 0.0", "y > 0.0"], "x + 0.0"),
        ("where(x < 0.0, 5.0, x)", ["x > 0.0"], "x"),
        ("where(x > 1.0, abs(x), y)", [], "where(x > 1.0, x, y)"),
        ("where(x < y, x, max(x, y))", [], "where(x < y, x, max(x, y))"),  # y may be NaN
        ("abs(x)", ["x >= 0.0"], "abs(x)"),  # x may be -0.0
        ("sign(x * y)", ["x > 0.0", "y > 0.0"], "sign(x * y)"),  # it may underflow
        ("exp(x) >= 0.0", [], "exp(x) >= 0.0"),
    ],
)
def test_by_default_ranges_change_no_bit(text, assume, result):
    assert str(eqsat.simplify(text, vars=SCALARS, assume=assume)) == result


BIG = 1e8


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("(x - y)**2 + (x*x + y*y + x*y) * z", (BIG, BIG + 1, 0)),
        ("(x - y)**2 + z - z", (BIG, BIG + 1, 0)),
        ("(x - 3.75*y)**2 * z / z", (3.75 * BIG + 1, BIG, 1)),
        ("(x - z)**2 - (x - y)**2", (BIG + 0.1, BIG + 0.3, BIG + 0.7)),
        ("(x - 100000000.0) * 0.1 + 3 + y - y", (BIG + 1, 0, 0)),
        ("exp(-(x - y)**2) * exp(z) / exp(z)", (BIG, BIG + 1, 0)),
        ("1 / (1 + exp((x - y)**2))", (BIG, BIG + 1, 0)),
        ("x/2 + y/2 + z - z", (1.7e308, 1.7e308, 0)),
        ("1/x + 1/y", (1e-200, 1e-200, 0)),
        ("1 / (1/x + 1/y)", (1e200, 1e200, 0)),
        ("log(x * y)", (-2, -3, 0)),
        ("log(x * y) + z * where(x > 0.0, log(x) + log(y), 1.0)", (-2, -3, 1)),
        ("log(x * x) + x", (-2, 0, 0)),
        ("(x * x)**0.5", (-2, 0, 0)),
        ("(x**y)**z", (-2, 2, 0.5)),
        ("log(x) - log(y)", (1e300, 1e-300, 0)),
        ("log(x) + log(y) + log(z) - log(z)", (1e300, 1e300, 1)),
        ("exp(log(x) + y)", (1e-300, 800, 0)),
        ("exp(x + y) + exp(y)", (800, -800, 0)),
        ("2 * sin(x)**2", (1e-9, 0, 0)),
        ("cos(x)**2 + y * sin(x)", (np.pi / 2, 0, 0)),
        ("expm1(x) + y * exp(x)", (1e-20, 0, 0)),
        ("log1p(x) - log(y)", (1e-20, 1, 0)),
        ("sinh(x) + y * exp(x)", (1e-20, 0, 0)),
        ("sigmoid(-x) + y * sigmoid(x)", (50, 0, 0)),
        ("max(x, y) + z * abs(x - y)", (1, -1e20, 0)),
        ("where(exp(x) > 0.0, y / exp(x), z)", (-800, 1, 2)),
        ("where(isnan(sin(arcsin(x))), y, z)", (2, 1, 0)),
        ("where(isnan(min(abs(x), -1.0)), y, z)", (np.nan, 1, 0)),
        ("log(max(1 - sigmoid(x), 1e-20))", (50, 0, 0)),
    ],
    ids=str,
)
def test_an_accurate_form_stays_accurate(text, values):
    term, point = eqsat.parse(text, SCALARS), dict(zip("xyz", map(float, values), strict=True))
    result = eqsat.simplify(term, fastmath=True)
    found, wanted = (eqsat.evaluate(e, {n: point[n] for n in e.vars}) for e in (result, term))
    assert np.isfinite(wanted)
    assert found == pytest.approx(wanted, rel=1e-12, abs=0), result


ARITHMETIC = ["({} + {})", "({} - {})", "({} * {})", "({} / {})", "{}**2", "(-{})", "(2 * {})"]
FUNCTIONS = [
    "sin cos tan",
    "exp sinh cosh tanh sigmoid",
    "exp log sqrt log1p",
    "abs sign floor ceil",
]


def random_text(rng, leaves, forms):
    texts = list(leaves)
    for _ in range(rng.randint(3, 7)):
        texts.append(rng.choice(forms).format(*rng.sample([texts[-1], rng.choice(texts)], 2)))
    return texts[-1]


@pytest.mark.parametrize("names", FUNCTIONS)
def test_random_terms_keep_their_values(names):
    rng, changed = random.Random(names), 0
    calls = [name + "({})" for name in names.split()]
    for _ in range(20):
        operands = ["x", "x", "x", "(-x)", "(2 * x)", "y", "(x + y)", "(x * y)"]
        leaves = [rng.choice(calls).format(rng.choice(operands)) for _ in range(3)]
        term = eqsat.parse(random_text(rng, ["1.0", *leaves], ARITHMETIC * 3 + calls), SCALARS)
        result = eqsat.simplify(term, fastmath=True)
        changed += bool(compared_points(term, result, [], rng, 6)) and result is not term
    assert changed >= 5


def test_a_reading_is_exact_and_in_lowest_terms():
    rng = random.Random(0)
    for _ in range(150):
        first, second = (random_text(rng, ["x", "y", "z", "0.1", "3.0"], ARITHMETIC) for _ in "12")
        term, detour = (eqsat.parse(t, SCALARS) for t in (first, f"{first} * {second} / {second}"))
        reader, point = Reader(DType.FLOAT64), {name: rng.randint(1, 99) / 64 for name in "xyz"}
        value, again = reader.read(term).value, reader.read(detour).value
        if not reader.too_large and real_value(detour, point, Fraction) is not None:
            assert value == again
            at = [real_value(atom.term, point, Fraction) for atom in reader.atoms]
            above, below = (
                sum(c * np.prod([Fraction(1), *(at[k] for k in m)]) for m, c in side.items())
                for side in (value.above, value.below)
            )
            assert Fraction(above) / below == real_value(term, point, Fraction)


def test_common_divisors_and_factors_are_found():
    rng = random.Random(0)
    monomials = [m for n in range(3) for m in itertools.combinations_with_replacement(range(3), n)]
    for _ in range(100):
        p, q, r = (
            {m: rng.choice([-7, -1, 1, 2, 9]) for m in rng.sample(monomials, 3)} for _ in "123"
        )
        assert quotient(gcd(multiply(p, q), multiply(p, r)), p) is not None
        whole = multiply(multiply(p, p), q)
        number, parts = factors(whole)
        assert max(exponent for _, exponent in parts) >= 2, (p, q, parts)
        product = {(): number}
        for part, exponent in parts:
            product = multiply(product, power(part, exponent))
        assert product == whole


def test_a_term_that_is_too_large_keeps_its_form_and_is_reported():
    report = eqsat.explain("(x + y + z + a + b)**9 - x**9", vars=SCALARS, fastmath=True)
    assert report.cost_after < 30
    assert eqsat.parse("(x + y + z + a + b)**9", SCALARS) in report.too_large


def test_the_steps_name_the_equations():
    report = eqsat.explain("(1 - cos(2*x)) / sin(2*x)", vars=SCALARS, fastmath=True)
    names = {step.rule for step in report.steps if step.place}
    assert {"sin_of_double", "tan_by_sin"} <= names <= report.rules_fired.keys()
    for step in report.steps:
        assert compared_points(step.before, step.after, [], random.Random(0), 3)


def test_a_users_equation_applies_up_to_ring_algebra():
    rules = parse_rules("[fastmath equation]\nturn: arcsin(x) + arccos(x) => 1.5707963267948966")
    text = "(arcsin(x) + y) * 2 + arccos(x) + arccos(x) - y - y"
    for builtin_rules in (True, False):
        options = {"rules": rules, "builtin_rules": builtin_rules, "fastmath": True}
        assert eqsat.simplify(text, vars=SCALARS, **options) == np.pi


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[float equation]\nr: abs(x) => abs(-x)", "equations stand under"),
        ("def f(x) = x\n[fastmath equation]\nr: f(sin(x)) => sin(x)", "an equation may have only"),
        ("[fastmath equation]\nr: abs(x) => where(x < 0.0, -x, x)", "an equation may have only"),
        ("[fastmath equation]\nr: sin(-x) => -sin(x) if has(cos(x))", "an equation may have only"),
        ("[fastmath equation]\nr: min(x, inf) => x", "an equation may have only"),
    ],
)
def test_what_cannot_be_an_equation_is_refused(text, cause):
    with pytest.raises(eqsat.RuleError, match=cause):
        parse_rules(text)
