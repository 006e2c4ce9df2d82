"""Matrices with structure, linear algebra and einsum, from text to kernels, against NumPy."""

import pickle

import numpy as np
import pytest

import eqsat

rng = np.random.default_rng(0)
VALUES = {
    "A": rng.normal(size=(4, 4)),
    "B": rng.normal(size=(4, 3)),
    "F": rng.normal(size=(4, 4)).astype("float32"),
    "K": rng.integers(-5, 5, size=(4, 4)).astype("int8"),
    "S": rng.normal(size=(2, 4, 4)),
    "E": np.zeros((0, 0)),
    "v": rng.normal(size=4),
}
VARS = {name: eqsat.var(name, value.dtype, value.shape) for name, value in VALUES.items()}
NUMPY = {**vars(np.linalg), **vars(np), **VALUES}
TERMS = [
    "eye(3)", "eye(1)", "eye(0)", 'eye(2, dtype="int8")', 'eye(2, dtype="bool")', "eye(3, 4, -1)",
    "diag(v)", "diag(v, 2)", "diag(v, -1)", "diag(B)", "diag(K, 1)", "diag(v > 0)",
    "tril(B)", "triu(B, 1)", "tril(S, -1)", "triu(v)", "tril(K > 0)",
    "kron(A, B)", "kron(v, B)", "kron(v, v)", "kron(S, K)", "kron(F, 2.0)", "kron(K > 0, K < 2)",
    "inv(A)", "inv(K)", "inv(S)", "inv(E)", "det(F)", "det(S)", "det(E)",
    "solve(A, v)", "solve(F, K)", "solve(S, v)", "solve(S, B)", "solve(A, S)",
    "cholesky(B.T @ B)", "stack([v, 2 * v], axis=1)", "stack([K, F], -1)",
    "matrix_power(A, 0)", "matrix_power(S, 5)", "matrix_power(K, -2)",
    "norm(v)", "norm(S)", "norm(K, 'fro')", "norm(v, 1)", "norm(v, inf)", "norm(v, 3)",
    "norm(v, 0)",
    "norm(B, 1)", "norm(B, -inf)", "norm(S, axis=(2, 0), ord=1, keepdims=True)", "norm(F, 2, 1)",
    "dot(A, v)", "dot(S, S)", "dot(F, 2)", 'einsum("ij,jk,k->i", A, A, v)', 'einsum("ii", K)',
    'einsum("...ij,...jk", S, B)', 'einsum("bii,i->ib", S, v)', 'einsum("i,j", v, v)',
]  # fmt: skip


def arguments(term):
    return {name: VALUES[name] for name in term.vars}


@pytest.mark.parametrize("text", TERMS)
def test_terms_mean_what_numpy_does_and_read_back(text):
    term, expected = eqsat.parse(text, VARS), eval(text, dict(NUMPY))
    found = eqsat.evaluate(term, arguments(term))
    np.testing.assert_allclose(found, expected, rtol=1e-6, strict=True)
    assert eqsat.parse(str(term), VARS) is term is pickle.loads(pickle.dumps(term))


def test_kernels_compute_the_matrix_operators():
    text = "tril(inv(A)) @ diag(v) + triu(kron(B[:2, :2], eye(2)), 1) * det(A) + solve(A, v)"
    term = eqsat.parse(text, VARS)
    np.testing.assert_allclose(eqsat.compile(term)(**arguments(term)), eval(text, dict(NUMPY)))


def test_the_identity_prints_as_eye():
    for text in ("eye(n)", 'eye(3, dtype="float32")'):
        assert str(eqsat.parse(text)) == text


@pytest.mark.parametrize(
    ("matrix", "holding"),
    [
        ([[2, 0], [0, 1]],
         "symmetric lower_triangular upper_triangular positive_definite invertible"),
        ([[1, 2], [2, 1]], "symmetric invertible"),
        ([[1, 1], [1, 1]], "symmetric"),
        ([[1, 0], [np.nan, 1]], "lower_triangular invertible"),
        ([[2, 1], [0, 2]], "upper_triangular invertible"),
    ],
)  # fmt: skip
def test_conditions(matrix, holding):
    names = ["symmetric", "lower_triangular", "upper_triangular", "positive_definite", "invertible"]
    tests = [eqsat.parse(f"{name}(A)", {"A": "float64[2, 2]"}) for name in names]
    expected = [name in holding.split() for name in names]
    values = np.array(matrix, float)
    assert [eqsat.evaluate(test, {"A": values}) for test in tests] == expected
    assert list(eqsat.compile(tests)(A=values)) == expected


@pytest.mark.parametrize("text", ["inv(A)", "solve(A, A[0])", "cholesky(A)"])
def test_a_singular_matrix_raises(text):
    term = eqsat.parse(text, VARS)
    for run in (eqsat.compile(term), lambda A: eqsat.evaluate(term, {"A": A})):
        with pytest.raises(np.linalg.LinAlgError):
            run(A=np.ones((4, 4)))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("inv(B)", "inv takes a square matrix"),
        ("det(float16(A))", "det is not defined for type float16"),
        ("solve(A, B.T)", "cannot be solved for"),
        ("diag(S)", "diag takes a vector or a matrix"),
        ("norm(A, 2)", "norm has no order 2"),
        ("stack([A, B])", "cannot stack"),
        ('einsum("ij,jk", A)', "takes 2 operands"),
        ('einsum("ij,jk", B, A)', "do not broadcast"),
        ('einsum("ij->k", A)', "must name axes of the operands"),
    ],
)
def test_unsuitable_operands_are_refused(text, cause):
    with pytest.raises(eqsat.Error, match=cause):
        eqsat.parse(text, VARS)
