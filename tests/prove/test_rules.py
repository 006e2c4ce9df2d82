import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import eqsat
from eqsat.prove.smt import solver
from eqsat.prove.verdicts import Undefined
from eqsat.rulefile import parse_rules

DECLARATIONS = """\
def mad(x, y, z) cost 2 = x * y + z
def lookup(x)
def twice(x) = lookup(x) * 2
def unless_zero(y, x) = where(y != 0, x, 0)
"""


def verdict_on(heading, rule, **options):
    (verdict,) = eqsat.check(parse_rules(f"{DECLARATIONS}[{heading}]\nrule: {rule}"), **options)
    return verdict


@pytest.mark.parametrize(
    ("heading", "rule"),
    [
        ("index", "x // y * y + x % y => x"),
        ("index", "x // y % z * y + x % y => x % (y * z) if z > 0"),
        ("index", "(x % c0 * c1 + y) % c2 => (x * c1 + y) % c2 if c2 > 0 and c0 * c1 % c2 == 0"),
        ("index", "(x + y + 1) % (y + 1) => x % (y + 1)"),
        ("index", "trunc_mod(trunc_mod(x, y), y) => trunc_mod(x, y)"),
        ("index", "x % c0 => x - lo(x) // c0 * c0 if c0 > 0 and lo(x) // c0 == hi(x) // c0"),
        ("index", "x % y => x if lo(x) >= 0 and hi(x - y) < 0"),
        ("index", "x // y % z * w + x // u % w => x // u % (w * z) if u * w == y and w > 0 < z"),
        ("index", "x & (y | z) => x & y | x & z"),
        ("index", "x & 7 => x % 8"),
        ("index", "x % c0 => x & (c0 - 1) if c0 > 0 and c0 & (c0 - 1) == 0"),
        ("index", "x * c0 | y => x * c0 + y if c0 & (c0 - 1) == 0 and 0 <= y < c0"),
        ("index", "x * c0 ^ y => x * c0 + y if 0 <= y < c0 & -c0"),
        ("int64", "x // y * y + x % y => x if y != 0"),
        ("int64", "x >> c0 >> c1 => x >> c0 + c1 if c0 >= 0 and c1 >= 0 and c0 + c1 < 128"),
        ("index", "x << c0 => x * (1 << c0)"),
        ("index", "x ** c0 * x => x ** (c0 + 1)"),
        ("index", "lcm(x, x) => gcd(x, x)"),
        ("index", "where(c, x, x) => x"),
        ("index", "x * y + z <=> mad(x, y, z)"),
        ("bool", "not (a and b) => not a or not b"),
        ("bool", "a and b => b and a if defined(b)"),
        ("int", "x * y + x * z => x * (y + z)"),
        ("int8, uint64", "x // 1 => x"),
        ("int8, int32", "abs(x) => x if lo(x) >= 0"),
        ("uint8", "x % c0 => x & (c0 - 1) if c0 > 0 and c0 & (c0 - 1) == 0"),
        ("float", "x - 0.0 => x"),
        ("float", "min(x, y) => min(y, x)"),
        ("float16", "1 / min(x, y) => 1 / min(y, x)"),
        ("index", "where(y != 0, x, 0) => unless_zero(y, x) if defined(x)"),
        ("float", "-x / y => -(x / y)"),
        ("float16", "cos(-x) => cos(x)"),
        ("fastmath", "x / y / z => x / (y * z)"),
        ("fastmath", "x / y * y == x => True"),
        ("fastmath", "x * 0.1 => x / 10"),
        ("fastmath", "exp(x) * exp(y) => exp(x + y)"),
        ("fastmath", "log(x) + log(y) => log(x * y)"),
        ("fastmath", "sqrt(x) * sqrt(y) => sqrt(x * y)"),
    ],
)
def test_true_rules_are_proved(heading, rule):
    verdict = verdict_on(heading, rule)
    assert (verdict.status, verdict.warnings) == ("proved", ())


@pytest.mark.parametrize(
    ("heading", "rule", "detail"),
    [
        ("int", "x * 2 // 2 => x", "for int8: x = 64: left is -64, right is 64"),
        ("float", "x + 0.0 => x", "for float16: x = -0.0: left is 0.0, right is -0.0"),
        ("index", "x // y // z => x // (y * z)", "x = 1, y = 2, z = -1: left is 0, right is -1"),
        (
            "index",
            "x // c0 => trunc_div(x, c0) if c0 > 0",
            "x = -1, c0 = 2: left is -1, right is 0",
        ),
        ("index", "x * 0 => 0 // x", "x = 0: left is 0, right is undefined (division by zero)"),
        ("bool", "a and b => b and a", "a = False, b = undefined: left is False, right is undef"),
        ("index", "where(c, x, 0) => x * where(c, 1, 0)", "c = False, x = undefined"),
        ("index", "x => lo(x) if lo(x) >= 0", "x = 1, lo(x) = 0: left is 1, right is 0"),
        ("index", "x * 7919 == 979_675_328 => False", "x = 123712: left is True"),
        ("index", "x // y * y + x % y <=> x + y * 0", "from right to left: x = 0, y = 0"),
        ("index", "x * y + z => mad(x, z, y)", "left is"),
        ("int", "x >> 8 => x >> 7 >> 2", "for int16: x = 256"),
        ("index", "x % c0 => x & (c0 - 1) if c0 > 0 and c0 & (c0 - 1) <= 4096", "c0 = 3"),
        ("int8", "x + c0 > x => True if c0 > 0", "left is False"),
        ("int", "x // y * y + x % y => x", "y = 0"),
        ("index", "where(y != 0, x, 0) => unless_zero(y, x)", "y = 0, x = undefined"),
        ("index", "x => x + 10**5000", "right is 0x"),
        ("index", "sum(ramp(x, y, 4)) => 4 * x + 5 * y", "left is"),
        ("index", "ramp(x, y, 4) + broadcast(z, 4) => ramp(x, y + z, 4) if lo(z) > 0", "left is ["),
        ("float", "min(x, -x) + y => -y if x == 0", "y = 1.0"),
        ("float", "x - x => 0", "left is nan, right is 0.0"),
        ("float", "x * y + z => fma(x, y, z)", "for float16"),
        ("float64", "x * 3 == 370370.25 => False", "x = 123456.75"),
        ("fastmath", "sqrt(x * x) => x", "x = -1.0"),
        ("fastmath", "log(x * y) => log(x) + log(y)", "right is undefined"),
        ("fastmath", "exp(x) + exp(y) => exp(x + y)", "left is 2.0, right is 1.0"),
        ("fastmath", "x + 1e-12 => x", "left is 1e-12"),
        ("fastmath", "exp(min(x, 10.0)) => exp(x)", "x = 11.0"),
        ("fastmath", "exp(x) => exp(min(x, 15))", "x = 16.0"),
        ("fastmath", "exp(x) => x if x > 20", "x = 21.0"),
        ("fastmath", "log(1 + exp(x)) => x if x > 20", "left is 21.0000000007"),
        ("fastmath", "exp(-x) => 0 if x > 30", "x = 31.0"),
        ("fastmath", "sin(x) * 1e-9 => cos(x) * 1e-9", "x = 0.0"),
        ("fastmath", "sin(x) ** 2 + cos(x) ** 2 - 1 => 5", "right is 5.0"),
        ("float32", "log1p(exp(x)) => x if 14 < x < 80", "x = 14."),
        ("float32", "sin(x) => x if abs(x) < 0.0005", "x = 0.0004"),
        ("tensor fastmath", "sum(exp(min(A, 15))) => sum(exp(A))", "[0.0, 30.0]]: left is 3"),
        ("tensor fastmath", "sum(a + b) => sum(a) + sum(b)", "left is"),
        ("tensor fastmath", "sum(outer(u, v)) => sum(u) + sum(v)", "left is"),
        ("tensor", "A @ B => B @ A", "for float32: A = [[0.0, 0.0], ["),
        ("tensor", "A @ B @ C => A @ (B @ C)", "nan"),
        ("tensor fastmath", "(A @ B).T => A.T @ B.T", "A = [["),
    ],
)
def test_false_rules_are_refuted_with_a_small_counterexample(heading, rule, detail):
    verdict = verdict_on(heading, rule)
    assert verdict.status == "refuted"
    assert not verdict
    assert detail in verdict.detail


def test_a_counterexample_is_data():
    verdict = verdict_on("int", "x * 2 // 2 => x")
    x = verdict.counterexample["x"]
    with np.errstate(over="ignore"):
        assert verdict.values == (x * 2 // 2, x)
    assert verdict_on("bool", "a or b => b or a").counterexample["b"] == Undefined()


@pytest.mark.parametrize(
    ("heading", "rule", "detail"),
    [
        ("float", "cos(-x) => cos(x)", "all values of float16, bfloat16; 30,000 samples"),
        ("fastmath", "sin(4 * x) => 4 * sin(x) * cos(x) * (1 - 2 * sin(x) ** 2)", "samples"),
        ("index", "broadcast(x, 4) + broadcast(y, 4) => broadcast(x + y, 4)", "random"),
        ("index", "x + 10**5000 - 10**5000 => x", "samples"),
        ("tensor fastmath", "det(A.T) => det(A) if ndim(A) == 2", "random shapes"),
    ],
)
def test_what_cannot_be_proved_says_what_was_tried(heading, rule, detail):
    verdict = verdict_on(heading, rule)
    assert verdict.status == "tested"
    assert detail in verdict.detail


@pytest.mark.parametrize("dtype", ["bfloat16", "float64"])
@pytest.mark.parametrize(
    "rule",
    [
        "x => arctanh(tanh(x))",
        "cosh(x) ** 2 - sinh(x) ** 2 => 1",
        "floor(sinh(arcsinh(x))) => floor(x)",
        "log2(exp2(x) * exp2(y)) => x + y",
        "tan(x + y) => (tan(x) + tan(y)) / (1 - tan(x) * tan(y))",
    ],
)
def test_rounding_does_not_refute_a_rule_that_holds_over_the_reals(dtype, rule):
    # z3 gets too few steps for a proof, so that the samples decide.
    assert verdict_on(f"{dtype} fastmath", rule, effort=1e-6).status == "tested"


def test_a_rule_that_no_case_reaches_is_not_called_tested():
    verdict = verdict_on("fastmath", "exp(x) => x if x > 1000")
    assert (verdict.status, verdict.dtypes) == ("assumed", {"float64": "assumed"})
    assert str(verdict).endswith("warning: no case was found to which it applies")


def test_running_out_of_steps_is_not_a_proof(monkeypatch):
    monkeypatch.setattr(solver, "_STEPS", 100)
    assert verdict_on("index", "x % (y * z) % y => x % y").status == "tested"
    wrapping = verdict_on("int8, int32", "(x | y) + (x & y) => x + y")
    assert (wrapping.status, wrapping.dtypes) == ("tested", {"int8": "proved", "int32": "tested"})


@pytest.mark.parametrize("rule", ["lookup(lookup(x)) => lookup(x)", "twice(x) => x"])
def test_a_rule_about_an_uninterpreted_function_is_assumed(rule):
    assert str(verdict_on("index", rule)) == "rule assumed: lookup is uninterpreted"


@pytest.mark.parametrize(
    ("heading", "rule", "warning"),
    [
        ("index", "x % c0 => 0 if c0 > 1 and c0 < 1", "guard can never hold"),
        ("index", "x % y => x if lo(x) > hi(x)", "guard can never hold"),
        ("index", "x % 2 => x if 1 > 2", "guard can never hold"),
        ("index", "1 + 1 => 3 if 1 > 2", "guard can never hold"),
        ("uint8", "abs(x) => -x if x < 0", "guard can never hold"),
        ("index", "x // 0 => x", "never has a value"),
        ("index", "x => x + 0", "without end"),
        ("index", "x + 0 <=> x", "without end"),
        ("index", "x + y => (x + 1) + (y - 1)", "without end"),
        ("index", "x * c0 => x * (c0 + 1) - x if c0 > 0", "without end"),
        ("index", "lookup(x) => lookup(x + 1) - 1", "without end"),
        ("index", "x + y + z => x + (y + z)", "associativity"),
    ],
)
def test_a_useless_or_explosive_rule_gets_a_warning(heading, rule, warning):
    (found,) = verdict_on(heading, rule).warnings
    assert warning in found


@pytest.mark.parametrize(
    ("heading", "rule"),
    [
        ("index", "x + y => y + x"),
        ("index", "x * c0 => x * (c0 - 1) + x if c0 > 1"),
        ("index", "(x + c0) % c1 => (x + c0 % c1) % c1"),
        ("int8, int16", "abs(x) => x if x > 200"),
    ],
)
def test_a_rule_that_comes_to_rest_gets_no_warning(heading, rule):
    assert verdict_on(heading, rule).warnings == ()


def test_ctrl_c_stops_z3():
    code = """if True:
        import signal, sys, threading, eqsat, z3
        from eqsat.rulefile import parse_rules

        def check(solver, original=z3.Solver.check):
            threading.Timer(0.1, signal.raise_signal, [signal.SIGINT]).start()
            print(original(solver), solver.reason_unknown())

        rules = parse_rules("[int64]\\nr: x * (y | z) => x * (y ^ z) + x * (y & z)")
        z3.Solver.check = check
        signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            eqsat.check(rules, effort=1000)
        except KeyboardInterrupt:
            sys.exit(130)
    """
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stdout.split()[0]) == (130, "unknown")


def test_checks_can_run_in_several_threads_at_once():
    rules = parse_rules(
        "[index, int16]\nswap: min(x, y) + max(x, y) => x + y\nodd: x * 13 == 12_337 => False\n"
        "[float32]\nnegate: -x * y => -(x * y)"
    )
    with ThreadPoolExecutor(8) as pool:
        reports = set(pool.map(lambda _: str(eqsat.check(rules)), range(8)))
    assert reports == {str(eqsat.check(rules))}
