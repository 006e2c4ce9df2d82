"""Inverses, solves and determinants: the forms that are reached, their accuracy, their errors."""

import mpmath
import numpy as np
import pytest
from numpy.linalg import LinAlgError, inv

import eqsat
from eqsat.ir import postorder
from eqsat.ir.costs import DEFAULT_COSTS

SHAPES = {"A": (24, 24), "B": (24, 24), "U": (24, 2), "P": (4, 4), "Q": (6, 6), "s": ()}
SHAPES |= {"u": (24,), "v": (24,), "y": (2,)}


def declared(dtype="float64"):
    return {name: f"{dtype}{list(shape) or ''}" for name, shape in SHAPES.items()}


def value_of(expr):
    values = {}
    for name, variable in expr.vars.items():
        numbers = np.random.default_rng([*name.encode()]).uniform(0.5, 1, variable.shape)
        numbers = numbers + np.eye(len(numbers)) * 4 if name in "ABPQ" else numbers
        values[name] = numbers.astype(variable.dtype.value)
    return eqsat.evaluate(expr, values)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("inv(A) @ v", "solve(A, v)"),
        ("v @ inv(A)", "solve(A.T, v)"),
        ("inv(A).T @ U", "solve(A.T, U)"),
        ("inv(A) @ inv(B) @ v", "solve(A, solve(B, v))"),
        ("solve(A, B) @ v", "solve(A, B @ v)"),
        ("inv(A) @ u + inv(A) @ v", "solve(A, u + v)"),
        ("inv(A) @ diag(u) @ B", "solve(A, u[:, None] * B)"),
        ("sum(inv(A), axis=1)", "solve(A, broadcast_to(1.0, 24))"),
        ("inv(A)[:, 3]", "solve(A, eye(24)[:, 3])"),
        ("inv(A) @ A @ v", "v"),
        ("A @ inv(A) @ v", "v"),
        ("inv(inv(A))", "A"),
        ("inv(diag(v)) @ u", "u / v"),
        ("solve(diag(v), A)", "A / v[:, None]"),
        ("inv(A @ B) @ v", "solve(B, solve(A, v))"),
        ("solve(kron(P, Q), v)", "reshape(solve(Q, solve(P, reshape(v, (4, 6))).T).T, 24)"),
        ("inv(U @ U.T + s * eye(24)) @ U @ y", "U @ solve(s * eye(2) + U.T @ U, y)"),
        ("det(eye(24) + U @ U.T)", "det(eye(2) + U.T @ U)"),
        ("det(A.T)", "det(A)"),
        ("det(inv(A) @ B)", "det(solve(A, B))"),
        ("det(tril(A))", "prod(diagonal(A))"),
    ],
)
def test_the_form_that_is_reached(text, expected):
    before, goal = (eqsat.parse(each, declared()) for each in (text, expected))
    after = eqsat.simplify(before, fastmath=True)
    assert DEFAULT_COSTS.of([after]) <= DEFAULT_COSTS.of([goal]) + 4, after
    assert "inv" not in [node.op for node in postorder([after])]
    np.testing.assert_allclose(value_of(after), value_of(before), rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_matrix_of_low_rank_is_not_built(dtype):
    before = eqsat.parse(f"inv(s * eye(24, dtype='{dtype}') + U @ U.T) @ U @ y", declared(dtype))
    after = eqsat.simplify(before, fastmath=True)
    assert all(node.shape != (24, 24) for node in postorder([after]))
    assert value_of(after).dtype == dtype
    np.testing.assert_allclose(value_of(after), value_of(before), atol=1e-4)


def test_a_solve_never_becomes_an_inverse():
    results = eqsat.simplify(
        ["inv(A)", "solve(A, B)", "solve(A.T, v)"], vars=declared(), fastmath=True
    )
    assert [node.op for node in postorder(results)].count("solve") == 2


def with_condition(rng, rows, columns, condition):
    count = min(rows, columns)
    left, right = (np.linalg.qr(rng.standard_normal((n, count)))[0] for n in (rows, columns))
    return left * np.geomspace(1, 1 / condition, count) @ right.T


def exact_inverse(matrix):
    return np.array(mpmath.inverse(mpmath.matrix(matrix.tolist())).tolist())


# Each matrix that is inverted has a condition number of about 1e8.
ILL_CONDITIONED = {
    "solve": (lambda A, b, inv=inv: inv(A) @ b, (12, 12, 1e8)),
    "from the right": (lambda A, b, inv=inv: b @ inv(A), (12, 12, 1e8)),
    "square": (lambda A, b, inv=inv: inv(A @ A.T) @ b, (12, 12, 1e4)),
    "least squares": (lambda X, y, inv=inv: inv(X.T @ X) @ X.T @ y, (30, 10, 1e4)),
    "ridge": (lambda X, y, inv=inv: inv(X.T @ X + 1e-8 * np.eye(16)) @ X.T @ y, (3, 16, 1e3)),
    "low rank": (lambda U, b, inv=inv: inv(U @ U.T + 1e-8 * np.eye(16)) @ b, (16, 3, 1e3)),
    "in the range": (
        lambda U, b, inv=inv: inv(U @ U.T + 1e-8 * np.eye(16)) @ (U[:, 0] + U[:, 1]),
        (16, 3, 1e3),
    ),
}


@pytest.mark.parametrize("name", ILL_CONDITIONED)
def test_a_rewritten_solve_is_as_accurate_as_the_formula(name):
    formula, (rows, columns, condition) = ILL_CONDITIONED[name]
    compiled, errors = eqsat.jit(formula, fastmath=True), []
    for seed in range(5):
        rng = np.random.default_rng(seed)
        arguments = with_condition(rng, rows, columns, condition), rng.standard_normal(rows)
        with mpmath.workdps(40):
            wide = [np.vectorize(mpmath.mpf, otypes=[object])(each) for each in arguments]
            truth = formula(*wide, exact_inverse).astype(float)
        results = compiled(*arguments), formula(*arguments)
        errors.append([np.linalg.norm(x - truth) / np.linalg.norm(truth) for x in results])
    ours, as_written = np.max(errors, axis=0)
    assert ours <= 10 * as_written
    assert compiled.info().kernels == 1


@pytest.mark.parametrize(
    "formula",
    [
        lambda A, v: inv(A) @ v,
        lambda A, v: inv(inv(A)),
        lambda A, v: inv(A) @ A @ v,
        lambda A, v: inv(np.diag(A[0])) @ v,
        lambda A, v: inv(A @ A) @ v,
        lambda A, v: inv(np.kron(A[:2, :2], np.eye(4))) @ v,
        lambda A, v: inv(A[0, 0] * np.eye(8) + A[:, 1:3] @ A[1:3]) @ v,
    ],
)
def test_a_singular_matrix_raises_though_it_is_never_inverted(formula):
    rng = np.random.default_rng(0)
    A, v = rng.standard_normal((8, 8)), rng.standard_normal(8)
    compiled = eqsat.jit(formula, fastmath=True)
    np.testing.assert_allclose(compiled(A, v), formula(A, v), rtol=1e-7)
    A[0] = 0
    with pytest.raises(LinAlgError):
        formula(A, v)
    with pytest.raises(LinAlgError):
        compiled(A, v)


def test_a_diagonal_that_is_not_positive_has_no_cholesky_factor():
    compiled = eqsat.jit(lambda v: np.linalg.cholesky(np.diag(v)), fastmath=True)
    np.testing.assert_allclose(compiled(np.array([4.0, 9.0])), np.diag([2, 3]))
    for last in (0.0, -1.0):
        with pytest.raises(LinAlgError):
            compiled(np.array([4.0, last]))
    known = eqsat.simplify("cholesky(diag(v))", vars=declared(), assume=["v > 0"], fastmath=True)
    assert str(known) == "diag(sqrt(v))"


@pytest.mark.parametrize(("text", "size"), [("det(A @ B)", 1e-20), ("det(inv(A) @ B)", 1e20)])
def test_a_determinant_is_not_split_into_ones_that_overflow(text, size):
    after = eqsat.simplify(text, vars=declared(), fastmath=True)
    assert eqsat.evaluate(after, {"A": size * np.eye(24), "B": 1e20 * np.eye(24)}) == pytest.approx(
        1
    )


def test_an_empty_triangle_is_solved():
    names = {"A": "float64[0, 0]", "v": "float64[0]"}
    kernel = eqsat.compile("solve(tril(A), v)", vars=names, fastmath=True)
    assert kernel(np.zeros((0, 0)), np.zeros(0)).shape == (0,)


@pytest.mark.parametrize("is_symmetric", [False, True])
def test_a_solve_with_many_sides_leaves_a_small_residual(is_symmetric):
    compiled = eqsat.jit(lambda A, B: np.linalg.solve(A.T, B), fastmath=True)
    rng = np.random.default_rng(0)
    for condition in 3, 1e4:
        A = with_condition(rng, 50, 50, condition)
        A = A @ A.T if is_symmetric else A @ with_condition(rng, 50, 50, 1) * np.linalg.svdvals(A)
        B = A.T @ rng.standard_normal((50, 400))
        assert "solve_for_many" in str(compiled.lower(A, B))
        assert np.abs(A.T @ compiled(A, B) - B).max() < 1e-13 * np.abs(B).max()
