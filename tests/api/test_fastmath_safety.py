"""fastmath keeps what people write for safety. The oracle is the plain function on NumPy."""

import runpy

import numpy as np
import pytest

import eqsat

NAN, INF = np.nan, np.inf
HUGE, LARGE, SMALL, SUBNORMAL = 3e38, 3e25, 3e-25, 3e-41
OFFSET = 2.0**23

# The values are those of a, b, c and d. Any form but the written one overflows or cancels there.
FORMULAS = [
    ("a / 2 + b / 2", HUGE, HUGE),
    ("a * 0.5 + b * 0.5", HUGE, HUGE),
    ("0.25 * a + 0.25 * b + 0.25 * c - 0.25 * d", HUGE, HUGE, HUGE, -HUGE),
    ("a / c + b / c", HUGE, HUGE, 4),
    ("a * (1 / c) + b * (1 / c)", HUGE, HUGE, 4),
    ("a + (b - a) / 2", HUGE, HUGE),
    ("a + (b - a) * c", OFFSET, OFFSET + 2, 0.5),
    ("(a / b) * (c / d)", LARGE, LARGE, LARGE, LARGE),
    ("(a / b) / (c / d)", SMALL, SMALL, SMALL, SMALL),
    ("a / c * (b / c)", LARGE, LARGE, LARGE),
    ("a / b / c", LARGE, LARGE, LARGE),
    ("(a * c) * (b * c)", LARGE, LARGE, SMALL),
    ("(a * c) ** 2 + (b * c) ** 2", LARGE, LARGE, SMALL),
    ("(a * 1e-15) * (b * 1e-15)", LARGE, LARGE),
    ("a * 1e-15 * b * 1e-15", LARGE, LARGE),
    ("(a * 1e15) ** 2", SMALL),
    ("a / 1e-40", SUBNORMAL),
    ("a / b[0]", SUBNORMAL, SUBNORMAL),
    ("c * sqrt((a / c) ** 2 + (b / c) ** 2)", LARGE, LARGE, LARGE),
    ("c * sqrt((a / c) ** 2 + (b / c) ** 2)", SUBNORMAL, SUBNORMAL, SUBNORMAL),
    ("max(abs(a)) * sqrt(sum((a / max(abs(a))) ** 2))", LARGE),
    ("max(abs(a)) * sqrt(sum((a / max(abs(a))) ** 2))", SUBNORMAL),
    ("sqrt(a) * sqrt(b)", LARGE, LARGE),
    ("log(a) + log(b)", LARGE, LARGE),
    ("0.25 * exp(a / 2) * exp(a / 2)", 89.5),
    ("sum(a / 64)", HUGE),
    ("sum(a / b[0])", HUGE, 64),
    ("sum(a * 0.01)", HUGE),
    ("(a / c[0]) @ (b / c[0])", LARGE, LARGE, LARGE),
    ("(a * c[0]) @ (b * c[0])", LARGE, LARGE, SMALL),
    ("sum((a * c[0]) ** 2)", LARGE, 0, SMALL),
    ("(a - 8388607) * 0.001", OFFSET),
    ("(a - b[0]) * 0.1 + c", OFFSET, OFFSET - 1, 0.25),
    ("sum((a - b[0]) ** 2)", OFFSET, OFFSET - 1),
    ("a - max(a) - log(sum(exp(a - max(a))))", 1e10),
    ("exp(a * b - max(a * b))", 1.234567e10, 1.1),
    ("where(a == a, a, b)", NAN, 1),
    ("where(a != a, b, a)", NAN, 1),
    ("where(a - a == 0, a, b)", INF, 1),
    ("where(a * 0 == 0, a, b)", INF, 1),
    ("where(isfinite(a / a), a, b)", 0, 1),
    ("where(isnan(exp(log(a))), b, a)", -1, 1),
    ("where(logical_not(a < b), b, c)", NAN, 1, 2),
    ("isnan(max(a))", NAN),
    ("isfinite(sum(a * 0))", INF),
]
NAMES = "sqrt, log, exp, where, isnan, isfinite, logical_not, max, sum"


def plain_function(text, folder):
    path = folder / "formula.py"
    path.write_text(f"from numpy import {NAMES}\n\ndef f(a, b, c, d):\n    return {text}\n")
    return runpy.run_path(str(path))["f"]


@pytest.mark.parametrize("case", FORMULAS, ids=str)
def test_a_formula_keeps_its_value(case, tmp_path):
    text, *values = case
    arrays = {
        n: np.full(40, x, np.float32) for n, x in zip("abcd", [*values, 1, 1, 1], strict=False)
    }
    plain = plain_function(text, tmp_path)
    with np.errstate(all="ignore"):
        wanted = plain(**arrays)
    assert np.isfinite(wanted).all()
    expr = eqsat.parse(text, dict.fromkeys(arrays, "float32[40]"))
    results = {
        "simplify": eqsat.evaluate(eqsat.simplify(expr, fastmath=True), arrays),
        "compile": eqsat.compile(expr, fastmath=True)(**{n: arrays[n] for n in expr.vars}),
        "jit": eqsat.jit(plain, fastmath=True)(**arrays),
        "script": eqsat.script(plain, fastmath=True)(**arrays),
    }
    for way, result in results.items():
        np.testing.assert_allclose(result, wanted, rtol=1e-5, atol=3e-45, err_msg=way)


def kahan(x):
    total = error = 0.0
    for value in x:
        y = value - error
        t = total + y
        error = (t - total) - y
        total = t
    return total


def neumaier(x):
    total = error = 0.0
    for value in x:
        t = total + value
        error += (total - t) + value
        total = t
    return total + error


def two_sum(x):
    a, b = x[0], x[1]
    s = a + b
    part = s - a
    return s, (a - (s - part)) + (b - part)


def log1p_by_goldberg(x):
    u = 1.0 + x[0]
    return np.log(u) * x[0] / (u - 1.0)


def finite_total(x):
    total = 0.0
    for value in x:
        gap = value - value
        total += np.where(gap == 0, value, 0.0)
    return total


def mean_of_huge_pairs(x):
    total, n = 0.0, x[0]
    for i in range(1, len(x), 2):
        total += x[i] / n + x[i + 1] / n
    return total


def norm_by_scaling(x):
    m, total = np.abs(x).max(), 0.0
    for value in x:
        total += (value / m) * (value / m)
    return m * np.sqrt(total)


@pytest.mark.parametrize("decorator", [eqsat.jit, eqsat.script])
@pytest.mark.parametrize(
    ("plain", "values"),
    [
        (kahan, [2.0**53, *[0.5] * 8]),
        (neumaier, [2.0**53, *[0.5] * 8]),
        (two_sum, [2.0**53, 0.5]),
        (log1p_by_goldberg, [3e-16]),
        (finite_total, [1.0, INF, NAN, 2.0]),
        (mean_of_huge_pairs, [4.0, *[2.0**1023] * 4]),
        (norm_by_scaling, [3 * 2.0**-1070, 4 * 2.0**-1070]),
    ],
)
def test_a_program_keeps_its_value(decorator, plain, values):
    with np.errstate(all="ignore"):
        wanted = plain(np.array(values))
    np.testing.assert_array_max_ulp(decorator(plain, fastmath=True)(np.array(values)), wanted, 1)


@pytest.mark.parametrize(
    ("text", "result"),
    [
        ("(x / y) * y", "x"),
        ("(x / y) * (y / z)", "x / z"),
        ("x / 2 + x / 2", "x"),
        ("(x - z) - (y - z)", "x - y"),
        ("x * y + x * z", "(y + z) * x"),
        ("where(x * 1.0 == x, y + 0.0, z)", "where(x == x, y, z)"),
    ],
)
def test_what_cancels_still_does(text, result):
    declared = dict.fromkeys("xyz", "float32")
    assert str(eqsat.simplify(text, vars=declared, fastmath=True)) == result
