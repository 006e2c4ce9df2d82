import itertools
import math
import subprocess
import sys
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import eqsat
from eqsat.ir import postorder
from eqsat.ir.costs import DEFAULT_COSTS

SCALARS = dict.fromkeys("xyzs", "float32")
TENSORS = {
    "A": "float64[60, 60]",
    "B": "float64[60, 60]",
    "C": "float64[60, 60]",
    "v": "float64[60]",
    "w": "float64[60]",
    "s": "float64",
}


def simplified(text, declared, **options):
    return str(eqsat.simplify(text, vars=declared, **options))


def arithmetic_and_traffic(expr):
    views = ("reshape", "transpose")
    return DEFAULT_COSTS.of_nodes([node for node in postorder([expr]) if node.op not in views])


def operators(expr):
    return [node.op for node in postorder([expr])]


@pytest.mark.parametrize(
    ("text", "folded"),
    [
        ("x * 0", "float32(0.0)"),
        ("x + 0.0", "x"),
        ("x - x", "float32(0.0)"),
        ("log(exp(x))", "x"),
        ("x + y - x", "y"),
    ],
)
def test_real_algebra_needs_fastmath(text, folded):
    assert eqsat.simplify(text, vars=SCALARS) == eqsat.parse(text, SCALARS)
    assert simplified(text, SCALARS, fastmath=True) == folded


@pytest.mark.parametrize(
    ("text", "result"),
    [
        ("1.0 * x / 1.0 - 0.0", "x"),
        ("-x / -y", "x / y"),
        ("abs(-x) + -y", "abs(x) - y"),
        ("x ** 2", "x * x"),
    ],
)
def test_exact_float_rules(text, result):
    assert simplified(text, SCALARS) == result


@pytest.mark.parametrize(
    ("text", "op", "count"),
    [
        ("(429 * x**7 - 693 * x**5 + 315 * x**3 - 35 * x) / 16", "pow", 0),
        ("x / sqrt(s) + y / sqrt(s) - z / sqrt(s)", "truediv", 1),
        ("max(x / sqrt(s), y / sqrt(s)) + min(z / sqrt(s), 1.0)", "truediv", 1),
        ("x / 3", "truediv", 0),
        ("exp(x) * exp(y)", "exp", 1),
        ("x * y + z", "fma", 1),
        ("(x + y) * (x - y) - x * x + y * y", "var", 0),
    ],
)
def test_fastmath_saves_operations(text, op, count):
    assert operators(eqsat.simplify(text, vars=SCALARS, fastmath=True)).count(op) == count


@pytest.mark.parametrize(
    ("text", "values", "wanted"),
    [
        (
            "exp(v - max(v)) / sum(exp(v - max(v)))",
            [100, 101, 102],
            [0.0900306, 0.2447285, 0.665241],
        ),
        ("var(v)", [1e6, 1e6 + 1, 1e6 + 2], 2 / 3),
        ("log1p(v) + expm1(v)", [1e-20] * 3, [2e-20] * 3),
        ("v * 1e30 * 1e30", [1e-35] * 3, [1e25] * 3),
    ],
)
def test_fastmath_keeps_what_is_written_for_stability(text, values, wanted):
    result = eqsat.simplify(text, vars={"v": "float32[3]"}, fastmath=True)
    np.testing.assert_allclose(eqsat.evaluate(result, {"v": values}), wanted, rtol=1e-5)


@pytest.mark.parametrize(
    ("text", "result"),
    [
        ("A.T.T", "A"),
        ("(A.T + B.T).T", "A + B"),
        ("reshape(reshape(A, (30, -1)), (60, 60))", "A"),
        ("A[::-1][::-1]", "A"),
        ("exp(A + v)[:2, 3:5]", "exp(A[:2, 3:5] + v[3:5])"),
        ("(A @ B)[:2]", "A[:2] @ B"),
        ("concatenate([A, B])[60:]", "B"),
        ("sum(A.T, axis=0)", "sum(A, axis=1)"),
        ("A @ B @ v", "A @ B @ v"),
    ],
)
def test_exact_tensor_rules(text, result):
    assert simplified(text, TENSORS) == result


@pytest.mark.parametrize(
    ("text", "cubic_products"),
    [
        ("A @ B @ v", 0),
        ("trace(A @ B)", 0),
        ("sum(A @ B)", 0),
        ("diagonal(A @ B)", 0),
        ("(A @ B)[3, 4]", 0),
        ("outer(v, w) @ A", 0),
        ("(A @ B).T @ v * s", 0),
        ("A @ B + A @ C", 1),
        ("A @ C - B @ C", 1),
        ("trace(A @ B @ C)", 1),
    ],
)
def test_matrix_algebra(text, cubic_products):
    result = eqsat.simplify(text, vars=TENSORS, fastmath=True)
    products = [node for node in postorder([result]) if node.op == "matmul"]
    assert sum(multiplications(node) >= 60**3 for node in products) == cubic_products
    assert_same_values(eqsat.parse(text, TENSORS), result)


def multiplications(product):
    return math.prod(product.shape) * product.args[0].shape[-1]


def assert_same_values(before, after):
    rng = np.random.default_rng(0)
    values = {name: rng.integers(1, 4, v.shape).astype(v.dtype) for name, v in before.vars.items()}
    assert (after.dtype, after.shape) == (before.dtype, before.shape)
    actual, wanted = eqsat.evaluate(after, values), eqsat.evaluate(before, values)
    np.testing.assert_allclose(actual, wanted, rtol=1e-9, atol=1e-9, err_msg=f"{before} => {after}")


@settings(max_examples=30)
@given(st.lists(st.integers(1, 90), min_size=4, max_size=11))
def test_matrix_chains_reach_the_optimum(sizes):
    declared = {f"M{k}": f"float64{list(pair)}" for k, pair in enumerate(itertools.pairwise(sizes))}
    matrices = [eqsat.parse(name, declared) for name in declared]

    @cache
    def optimum(first, stop):
        splits = [optimum(first, k) @ optimum(k, stop) for k in range(first + 1, stop)]
        return min(splits, key=lambda term: DEFAULT_COSTS.of([term]), default=matrices[first])

    result = eqsat.simplify(" @ ".join(declared), vars=declared, fastmath=True)
    assert arithmetic_and_traffic(result) <= arithmetic_and_traffic(optimum(0, len(matrices)))
    assert_same_values(eqsat.parse(" @ ".join(declared), declared), result)


FORMS = [
    "{} @ {}",
    "{} * {}",
    "{} + {}",
    "{} - {}",
    "{}.T",
    "{} * 3",
    "sum({}, axis=0)",
    "sum({}, axis=-1, keepdims=True)",
    "max({}, axis=-1)",
    "{}[::-1]",
    "{}[:1]",
    "{}[..., 1:]",
    "{}[None]",
    "{}[..., None]",
    "{}[1]",
    "diagonal({})",
    "trace({})",
    "reshape({}, -1)",
    "reshape({}, (-1, 3))",
    "concatenate([{}, {}])",
    "broadcast_to({}, (3, 3, 3))",
]


def random_tensor_term(rng, dtype):
    shapes = {"s": "", "v": "[3]", "c": "[3, 1]", "A": "[3, 3]", "B": "[3, 3]", "T": "[3, 3, 3]"}
    declared = {name: dtype + shape for name, shape in shapes.items()}
    texts = list(declared)
    while len(texts) < len(shapes) + 5:
        text = rng.choice(FORMS).format(*rng.permutation([texts[-1], rng.choice(texts)]))
        try:
            term = eqsat.parse(text, declared)
        except eqsat.ParseError:
            continue
        texts.append(f"({text})")
    return term


@pytest.mark.parametrize("dtype", ["float64", "int64"])
def test_random_tensor_terms_keep_their_values(dtype):
    rng, fired = np.random.default_rng(1), set()
    for _ in range(50):
        term = random_tensor_term(rng, dtype)
        report = eqsat.explain(term, fastmath=True)
        assert_same_values(term, report.result)
        fired.update(report.rules_fired)
    assert len(fired) >= 15


def test_a_diagonal_of_a_computed_size_is_contracted():
    term = eqsat.parse("trace(A @ A)", {"A": "float64[n - 1, n - 1]", "n": (0, None)})
    result = eqsat.simplify(term, fastmath=True)
    assert "matmul" not in operators(result)
    square = np.arange(4.0).reshape(2, 2)
    assert eqsat.evaluate(result, {"A": square, "n": 3}) == np.trace(square @ square)


def test_swapped_operands_are_shared_though_no_rule_matches():
    assert operators(eqsat.simplify("sin(x * y) + cos(y * x)", vars=SCALARS)).count("mul") == 1


def test_a_term_that_no_rule_can_touch_does_not_load_egglog():
    script = f"import eqsat, sys; eqsat.simplify('A * B + C', vars={TENSORS})\n"
    script += "assert 'eqsat.egraph.extension' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)
