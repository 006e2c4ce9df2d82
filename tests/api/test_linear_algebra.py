"""Inverses, solves and determinants in kernels: their routines, their accuracy and their errors."""

import pickle
import re

import numpy as np
import pytest
from numpy.linalg import LinAlgError, cholesky, det, inv, solve

import eqsat
from eqsat.blas.library import routines
from eqsat.ir import evaluate
from eqsat.ir.interpreter.statements import execute
from eqsat.llvm import compile_module
from eqsat.loops.lowering import lower

rng = np.random.default_rng(0)
N = 130
needs_library = pytest.mark.skipif(not routines(), reason="NumPy's LAPACK is out of reach")


def calls_in(kernel):
    return " ".join(sorted(re.findall(r"external\('(\w+)'", str(kernel))))


def regular(size, dtype=float):
    return (rng.normal(size=(size, size)) / 40 + np.eye(size)).astype(dtype)


@needs_library
@pytest.mark.parametrize(
    ("text", "exact", "fast"),
    [
        ("solve(A, B)", "solve", "factorise solve"),
        ("solve(A, solve(A, B[0])) * det(A)", "determinant factorise solve solve", None),
        ("solve(A.T, B) + inv(A)", "inv solve", "factorise invert solve"),
        ("inv(A.T) * invertible(A.T)", "inv", "factorise invert"),
        ("tril(A) @ B + B @ triu(A).T", "matmul matmul", "triangular_product triangular_product"),
        ("solve(tril(A).T, B) * det(triu(A))", "det solve", "product_of solve_triangular"),
        ("inv(cholesky(A @ A.T))", "cholesky inv matmul", "cholesky invert_triangular matmul"),
        (
            "cholesky(A @ A.T) + solve(A @ A.T, B)",
            "cholesky matmul solve",
            "cholesky factorise matmul solve",
        ),
    ],
)
def test_the_choice_of_routines(text, exact, fast):
    for dtype, fastmath in (("float64", False), ("float64", True), ("float32", True)):
        term = eqsat.parse(text, dict.fromkeys("AB", f"{dtype}[{N}, {N}]"))
        values = {name: regular(N, dtype) for name in term.vars}
        nest = lower(list(term.vars.values()), [term], fastmath=fastmath)
        assert calls_in(nest) == ((fast or exact) if fastmath else exact)
        expected, tolerance = evaluate(term, values), 500 * np.finfo(dtype).eps
        found = compile_module(nest)(*values.values())
        np.testing.assert_allclose(found, expected, tolerance, tolerance, strict=True)


def test_the_interpreter_runs_routines():
    matrix, values = eqsat.var("A", "float64", (3, 3)), regular(3)
    nest = lower([matrix], [eqsat.ops.inv(matrix)])
    np.testing.assert_array_equal(execute(nest, values), inv(values))


@needs_library
@pytest.mark.parametrize("fastmath", [False, True])
def test_the_check_for_a_singular_matrix_is_free(fastmath):
    def step(A, x):
        x -= solve(A, x)

    kernel = eqsat.jit(step, fastmath=fastmath).lower(regular(N), np.ones(N))
    assert calls_in(kernel) == ("factorise solve" if fastmath else "solve")


@pytest.mark.parametrize("fastmath", [False, True])
def test_any_size_layout_and_stack(fastmath):
    def formula(A, B):
        return solve(A, B), inv(A.mT) * det(A)[..., None, None], cholesky(A @ A.mT)

    compiled = eqsat.jit(formula, fastmath=fastmath)
    pairs = [(regular(n), rng.normal(size=(n, 3))) for n in (N, 7, 60, 1, 0)]
    pairs.append((regular(2 * N)[::2, ::2].T, np.arange(N, dtype="int16")))
    pairs.append((np.stack([regular(4, "f4")] * 3), np.ones((2, 1, 4, 2), "f4")))
    for A, B in pairs:
        for found, expected in zip(compiled(A, B), formula(A, B), strict=True):
            tolerance = 500 * np.finfo(expected.dtype).eps
            np.testing.assert_allclose(found, expected, tolerance, tolerance, strict=True)
            assert found.flags.c_contiguous == expected.flags.c_contiguous


@pytest.mark.parametrize("fastmath", [False, True])
@pytest.mark.parametrize(
    "formula", [lambda A, x: inv(A) @ (A @ x), lambda A, x: (cholesky(A), x)[1]]
)
def test_a_singular_matrix_raises_even_if_its_inverse_is_not_needed(formula, fastmath):
    compiled = eqsat.jit(formula, fastmath=fastmath)
    np.testing.assert_allclose(compiled(np.eye(N), np.ones(N)), 1)
    with pytest.raises(LinAlgError):
        compiled(np.ones((N, N)), np.ones(N))


@needs_library
@pytest.mark.filterwarnings("ignore::eqsat.PerformanceWarning")
@pytest.mark.parametrize("size", [4, N])
def test_repeated_columns_end_as_they_do_in_numpy(size):
    def fit(X, w, y):
        return inv(X.T @ np.diag(w) @ X) @ X.T @ (w * y)

    def outcome(function, *args):
        try:
            return function(*args).tolist()
        except LinAlgError:
            return None

    compiled = eqsat.jit(fit, fastmath=True)
    for _ in range(20):
        X, w, y = rng.normal(size=(150, size)), rng.uniform(1, 2, 150), rng.normal(size=150)
        X[:, rng.integers(1, size)] = X[:, 0]
        assert outcome(compiled, X, w, y) == outcome(fit, X, w, y)


@pytest.mark.parametrize("is_symmetric", [False, True])
@pytest.mark.parametrize("formula", [lambda A, B: inv(A) @ B, lambda A, B: solve(A.T, B)])
def test_an_ill_conditioned_solve_is_as_accurate_as_numpys(formula, is_symmetric):
    compiled = eqsat.jit(formula, fastmath=True)
    for _ in range(5):
        left, right = (np.linalg.qr(rng.normal(size=(N, N))).Q for _ in range(2))
        A = left * np.logspace(0, -8, N) @ (left if is_symmetric else right).T
        A = np.round((A + A.T if is_symmetric else A) * 2.0**42)  # Its products below are exact.
        expected = rng.integers(-8, 8, (N, 6)).astype(float)
        B = (A.T if "solve" in formula.__code__.co_names else A) @ expected
        ours, theirs = (abs(each(A, B) - expected).max() for each in (compiled, formula))
        assert ours <= 10 * theirs


def test_a_solve_in_a_branch_raises_only_if_that_is_taken():
    text = "solve(A, A[0])[0] if invertible(A) else inv(A)[0, 0] if k > 0 else -1.0"
    kernel = pickle.loads(pickle.dumps(eqsat.compile(text, vars={"A": "float64[2, 2]"})))
    assert kernel(A=np.eye(2), k=1) == 1
    assert kernel(A=np.ones((2, 2)), k=0) == -1
    with pytest.raises(LinAlgError):
        kernel(A=np.ones((2, 2)), k=1)


def test_a_failed_solve_leaves_the_arguments_as_they_were():
    def step(A, x):
        x += solve(A, x)

    x = np.ones(N)
    with pytest.raises(LinAlgError):
        eqsat.jit(step, fastmath=True)(np.ones((N, N)), x)
    assert (x == 1).all()


def test_slices_reach_a_product_as_views():
    def formula(A, B):
        return A[5:45, ::-1] @ B[:, 2::3], A[::-2][:, :40] @ B[-40:]

    A, B = regular(N), rng.normal(size=(N, 200))
    for found, expected in zip(eqsat.jit(formula)(A, B), formula(A, B), strict=True):
        np.testing.assert_allclose(found, expected, 1e-12, 1e-12)


@pytest.mark.parametrize(
    ("left", "right", "holds"),
    [
        ("inv(A) @ b", "solve(A, b)", True),
        ("det(A.T)", "det(A)", True),
        ("inv(A) @ b", "solve(A.T, b)", False),
        ("det(2.0 * A)", "2.0 * det(A)", False),
    ],
)
def test_equivalence_allows_for_the_rounding_of_elimination(left, right, holds):
    shapes = {"A": "float64[n, n]", "b": "float64[n]"}
    assert bool(eqsat.equivalent(left, right, vars=shapes, fastmath=True)) is holds
