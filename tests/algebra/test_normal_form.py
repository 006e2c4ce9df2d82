"""Ring algebra on tensors: what it finds, what it must leave alone, and where it stops."""

import itertools
import random

import numpy as np
import pytest

import eqsat
from eqsat.egraph.algebra import effort
from eqsat.egraph.algebra.monomials import Factor, canonical
from eqsat.ir import postorder
from eqsat.ir.costs import DEFAULT_COSTS
from eqsat.ir.labelled import Labelled, contract

SHAPES = {
    **dict.fromkeys("ABCD", (60, 60)),
    **dict.fromkeys("UV", (60, 3)),
    **dict.fromkeys("uvw", (60,)),
    "P": (6, 6),
    "Q": (10, 10),
    "s": (),
}


def declared(dtype="float64"):
    return {name: f"{dtype}{list(shape) or ''}" for name, shape in SHAPES.items()}


def value_of(expr, seed=0):
    values = {}
    for name, variable in expr.vars.items():
        numbers = np.random.default_rng([seed, *name.encode()]).uniform(1, 9, variable.shape)
        values[name] = numbers.astype(variable.dtype.value)
    return eqsat.evaluate(expr, values)


def assert_reaches(text, expected, dtype="float64", **options):
    before, goal = (eqsat.parse(each, declared(dtype)) for each in (text, expected))
    after = eqsat.simplify(before, **options)
    # A view costs 1, and how many are needed is of no interest.
    assert DEFAULT_COSTS.of([after]) <= DEFAULT_COSTS.of([goal]) + 4, after
    np.testing.assert_allclose(value_of(after), value_of(before), rtol=1e-9, atol=1e-6)
    np.testing.assert_allclose(value_of(goal), value_of(before), rtol=1e-9, atol=1e-6)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("(A @ B).T - B.T @ A.T", "broadcast_to(0.0, (60, 60))"),
        ("trace(A @ B @ C) - trace(C @ A @ B)", "0.0"),
        ("(A - B) @ v - A @ v + B @ v", "broadcast_to(0.0, 60)"),
        ("trace(A.T @ A) - sum(A * A)", "0.0"),
        ("(A @ B + C) @ v", "A @ (B @ v) + C @ v"),
        ("(A + B) @ v", "A @ v + B @ v"),
        ("D + A @ B + A @ C", "D + A @ (B + C)"),
        ("A @ C @ B + A @ D @ B", "A @ (C + D) @ B"),
        ("A @ C + A @ D + B @ C + B @ D", "(A + B) @ (C + D)"),
        ("(A + B + U @ V.T) @ C", "(A + B) @ C + U @ (V.T @ C)"),
        ("sum(A @ B + C)", "sum(A, axis=0) @ sum(B, axis=1) + sum(C)"),
        ("(A @ B).T + B.T @ A.T", "2.0 * (B.T @ A.T)"),
        ("exp(A @ B) + tanh(B.T @ A.T)", "exp(A @ B) + tanh((A @ B).T)"),
        ("exp(A @ B) + A @ (B @ C)", "exp(A @ B) + A @ B @ C"),
        ("eye(60) @ A", "A"),
        ("diag(u) @ A @ diag(v) @ w", "u * (A @ (v * w))"),
        ("diag(u) @ diag(v)", "diag(u * v)"),
        ("trace(diag(u) @ A)", "u @ diagonal(A)"),
        ("sum(eye(60))", "60.0"),
        ("broadcast_to(1.0, (60, 60)) @ v", "broadcast_to(sum(v), 60)"),
        ("(eye(60) - 2.0 * outer(u, u) / s) @ A", "A - outer(u * 2.0 / s, u @ A)"),
        ("kron(P, Q) @ v", "reshape(P @ reshape(v, (6, 10)) @ Q.T, 60)"),
        (
            "(kron(P, eye(10)) + kron(eye(6), Q)) @ v",
            "reshape(P @ reshape(v, (6, 10)) + reshape(v, (6, 10)) @ Q.T, 60)",
        ),
        ("(eye(60)[1:] - eye(60)[:-1]) @ A", "A[1:] - A[:-1]"),
        ("A @ eye(60)[:, ::-1]", "A[:, ::-1]"),
        ("v @ kron(P, Q)", "reshape(P.T @ reshape(v, (6, 10)) @ Q, 60)"),
        ("kron(P, Q) @ A", "reshape(Q @ reshape(P @ reshape(A, (6, 600)), (6, 10, 60)), (60, 60))"),
        ("sum(kron(P, Q), axis=0)", "kron(sum(P, axis=0), sum(Q, axis=0))"),
        ("kron(P, Q) * kron(P.T, Q.T)", "kron(P * P.T, Q * Q.T)"),
        ("kron(P[0], Q[0]) @ v", "P[0] @ (reshape(v, (6, 10)) @ Q[0])"),
        ("trace(kron(P, Q))", "trace(P) * trace(Q)"),
        ("matrix_power(A / 300.0, 6) @ v", "(A / 300.0) @ (" * 6 + "v" + ")" * 6),
        ("sum((U @ V.T) ** 2)", "max(sum((U.T @ U) * (V.T @ V)), 0.0)"),
        ("(U @ V.T / sum(U @ V.T, axis=1)[:, None]) @ w", "U @ (w @ V) / (U @ sum(V, axis=0))"),
    ],
)
def test_real_algebra(text, expected):
    assert_reaches(text, expected, fastmath=True)


@pytest.mark.parametrize("dtype", ["int64", "uint8"])
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("(A @ B - C) @ v", "A @ (B @ v) - C @ v"),
        ("A @ B * 100 + A @ B * 100 - A @ C", "A @ (B * 200 - C)"),
        ("diag(u) @ A", "u[:, None] * A"),
    ],
)
def test_integers_need_no_fastmath(text, expected, dtype):
    assert_reaches(text, expected, dtype)


@pytest.mark.parametrize("text", ["A @ B @ v", "eye(60) @ A", "A @ B + A @ C"])
def test_floats_keep_their_order_by_default(text):
    expr = eqsat.parse(text, declared())
    assert eqsat.simplify(expr) is expr


@pytest.mark.parametrize(
    "text", ["(2.0 * eye(60) - eye(60, 60, 1) - eye(60, 60, -1)) @ v", "diag(u[2:], -2) @ v"]
)
def test_a_band_is_not_built(text):
    before = eqsat.parse(text, declared())
    after = eqsat.simplify(before, fastmath=True)
    assert all(node.shape != (60, 60) for node in postorder([after]))
    np.testing.assert_allclose(value_of(after), value_of(before))


def test_a_symmetric_matrix_is_its_transpose():
    options = {"vars": declared(), "fastmath": True}
    assert eqsat.simplify("u @ A @ v - v @ A @ u", assume="symmetric(A)", **options) == 0
    assert eqsat.simplify("u @ A @ v - v @ A @ u", **options) != 0


def test_symbolic_sizes():
    names = {"X": "float64[n, m]", "w": "float64[n]", "v": "float64[m]"}
    before = eqsat.parse("(X.T @ diag(w) @ X + eye(m) + 1.0) @ v", names)
    after = eqsat.simplify(before, fastmath=True)
    assert all(node.ndim < 2 or not node.args for node in postorder([after]))
    for n, m in (0, 3), (3, 0), (1, 1), (4, 5):
        rng = np.random.default_rng(0)
        X, w, v = rng.random((n, m)), rng.random(n), rng.random(m)
        wanted = (X.T @ np.diag(w) @ X + np.eye(m) + 1) @ v
        np.testing.assert_allclose(eqsat.evaluate(after, {"X": X, "w": w, "v": v}), wanted)


@pytest.mark.parametrize(
    ("text", "size", "s"),
    [
        ("(A / s) @ (B / s) @ v", 1e200, 1e200),
        ("(A * s) @ (B * s).T @ (v * s)", 1e200, 1e-200),
        ("(A * 1e-200) @ (B * 1e-200) @ (v * 1e-200)", 1e200, 1),
        ("(A @ (v / s) / s) @ (A @ (v / s) / s)", 1e200, 1e200),
        ("(v * s) @ A @ (v * s)", 1e200, 1e-200),
        ("(U * s) @ ((V * s).T @ (u / 1e200))", 1e200, 1e-200),
        ("sum(u / 1000.0)", 1e307, 1),
        ("sum(A * 0.001, axis=0) + sum(B * 0.001, axis=0)", 1e307, 1),
    ],
)
def test_scaling_comes_before_the_sum(text, size, s):
    before = eqsat.parse(text, declared())
    values = {name: np.full(SHAPES[name], size) for name in before.vars} | {"s": s}
    values |= {"v": np.ones(60)} if "B / s" in text else {}
    values = {name: values[name] for name in before.vars}
    after = eqsat.evaluate(eqsat.simplify(before, fastmath=True), values)
    assert np.isfinite(after).all()
    np.testing.assert_allclose(after, eqsat.evaluate(before, values))


@pytest.mark.parametrize(
    "text",
    [
        "(A - mean(A, axis=0)).T @ (A - mean(A, axis=0)) @ v",
        "(A - outer(broadcast_to(1.0, 60), u)) @ v",
        "(A - B) @ v",
        "sum(A - B)",
        "sum((A[:, None] - B) ** 2, axis=2)",
    ],
)
def test_centring_comes_before_the_product(text):
    before, rng = eqsat.parse(text, declared()), np.random.default_rng(0)
    values = {name: rng.random(SHAPES[name]) + 1e10 * (name != "v") for name in before.vars}
    after = eqsat.evaluate(eqsat.simplify(before, fastmath=True), values)
    wanted = eqsat.evaluate(before, values)
    np.testing.assert_allclose(after, wanted, rtol=1e-9, atol=1e-9 * np.abs(wanted).max())


@pytest.mark.parametrize(
    "text",
    [
        "sum((U @ V.T) ** 2)",
        "sum(abs(U[:, :1]) * (U @ V.T) * (U @ V.T))",
        "diagonal((U @ V.T).T @ (U @ V.T) / 59)",
        "((U @ V.T).T @ diag(abs(U[:, 0])) @ (U @ V.T))[3, 3]",
        "trace((U @ V.T).T @ (U @ V.T))",
        "diagonal((U @ V.T) @ (U @ V.T).T)",
        "sum((U @ V.T - V @ U.T) ** 2)",
        "sum((U @ V.T + V @ U.T) ** 2, axis=0)",
    ],
)
def test_a_sum_of_squares_is_never_negative(text):
    after = eqsat.simplify(text, vars=declared(), fastmath=True)
    for seed in range(20):
        rng = np.random.default_rng(seed)
        first, second = rng.standard_normal((2, 60, 1))
        values = {"U": first * [0.1, 0.7, 0.3], "V": second * [1, 2, -5]}  # U @ V.T is nearly zero.
        assert np.min(eqsat.evaluate(after, values)) >= 0


@pytest.mark.parametrize(
    "text", ["sum(abs(u) * R * R)", "diagonal(R.T @ R / 59)", "(R.T @ R)[:2, :2]", "R.T @ R @ u"]
)
def test_a_residual_is_computed_before_it_is_squared(text):
    before, rng = eqsat.parse(f"R = A - U @ V.T\n{text}", declared()), np.random.default_rng(0)
    values = {name: rng.standard_normal(SHAPES[name]) for name in before.vars}
    values["A"] = values["U"] @ values["V"].T + 1e-8 * values["A"]
    after = eqsat.evaluate(eqsat.simplify(before, fastmath=True), values)
    np.testing.assert_allclose(after, eqsat.evaluate(before, values), rtol=1e-4)


@pytest.mark.parametrize("seed", range(30))
def test_the_spelling_of_a_monomial_ignores_order_and_names(seed):
    rng = random.Random(seed)
    labels = [0, 1, -1, -2, -3, -4]
    factors = [Factor(rng.randrange(3), tuple(rng.sample(labels, 2))) for _ in range(6)]
    names = dict(zip(labels, [0, 1, *rng.sample(range(-20, 0), 4)], strict=True))
    others = [
        Factor(atom, tuple(names[x] for x in own)[:: rng.choice([1, -1]) if atom == 0 else 1])
        for atom, own in rng.sample(factors, len(factors))
    ]
    assert canonical(others, symmetric={0}) == canonical(factors, symmetric={0})


@pytest.mark.parametrize("seed", range(4))
def test_a_network_of_eight_tensors_is_contracted_in_the_best_order(seed):
    rng = random.Random(seed)
    edges = [*itertools.pairwise(range(8)), *[tuple(rng.sample(range(8), 2)) for _ in range(4)]]
    sizes = [rng.randint(4, 40) for _ in edges]
    tensors = []
    for vertex in range(8):
        labels = tuple(label for label, edge in enumerate(edges) if vertex in edge)
        shape = [sizes[label] for label in labels]
        tensors.append(Labelled(eqsat.var(f"T{vertex}", "float64", shape=shape), labels))
    best = {(vertex,): tensor for vertex, tensor in enumerate(tensors)}
    for count in range(2, 9):
        for subset in itertools.combinations(range(8), count):
            outside = tuple(x for k in range(8) if k not in subset for x in tensors[k].labels)
            rests = [(part, tuple(k for k in subset if k not in part)) for part in best]
            pairs = [(best[a], best[b]) for a, b in rests if b in best and len(a + b) == count]
            linked = [(a, b) for a, b in pairs if a.labels < b.labels and {*a.labels} & {*b.labels}]
            if products := [contract(a, b, outside) for a, b in linked]:
                best[subset] = min(products, key=lambda each: DEFAULT_COSTS.of([each.term]))
    subscripts = ",".join("".join(chr(97 + x) for x in tensor.labels) for tensor in tensors)
    written = eqsat.ops.einsum(subscripts + "->", *[tensor.term for tensor in tensors])
    found = DEFAULT_COSTS.of([eqsat.simplify(written, fastmath=True)])
    assert found <= 1.02 * DEFAULT_COSTS.of([best[tuple(range(8))].term])


def test_a_term_that_is_too_large_keeps_its_form_and_the_report_says_so():
    names = {f"{letter}{k}": "float64[9, 9]" for letter in "AB" for k in range(30)}
    text = " @ ".join(f"(A{k} + B{k})" for k in range(30))
    report = eqsat.explain(text, vars=names, fastmath=True)
    assert report.cost_after == report.cost_before
    assert report.too_large
    assert "too large to multiply out: " in str(report)
    assert not eqsat.explain("(A + B) @ (C + D)", vars=declared(), fastmath=True).too_large


def test_the_search_stops_when_finishing_takes_as_much_again(monkeypatch):
    monkeypatch.setattr(effort, "_FREE", 4000)
    monkeypatch.setattr(effort, "_FOR_EACH_NODE", 0)
    units, spend = [], effort.Effort.spend
    monkeypatch.setattr(effort.Effort, "spend", lambda *args: (units.append(args[1]), spend(*args)))
    A = power = eqsat.parse("A", declared())
    for _ in range(60):
        power = power @ (eqsat.ops.eye(60) - A @ power)
    assert eqsat.explain(power, fastmath=True).too_large
    assert sum(units) < 3 * 4000


def test_the_steps_of_a_plan_form_a_chain():
    report = eqsat.explain("exp(diag(u) @ A @ v) * 1.0", vars=declared(), fastmath=True)
    terms = [report.input, *[step.after for step in report.steps]]
    assert [step.before for step in report.steps] == terms[:-1]
    assert terms[-1] is report.result
    assert "normal form" in [step.rule for step in report.steps]
