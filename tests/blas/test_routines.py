"""The matrix routines against NumPy, with the library's own and without."""

import numpy as np
import pytest

from eqsat.blas import factors, library, products
from eqsat.blas.factors import Hint, Method

rng = np.random.default_rng(0)
LAYOUTS = [
    np.ascontiguousarray,
    np.asfortranarray,
    lambda x: np.pad(x, 2)[(slice(2, -2),) * x.ndim],
    lambda x: np.flip(np.flip(x).copy()),
]


@pytest.fixture(params=["library", "numpy"])
def has_library(request, monkeypatch):
    if request.param == "numpy":
        monkeypatch.setattr(library, "routines", dict)
    return bool(library.routines())


def matrix_for(method, size):
    plain = rng.normal(size=(size, size)) / max(size, 1) ** 0.5
    return {
        Method.LU: rng.permutation(plain + 3 * np.eye(size)),
        Method.CHOLESKY: plain @ plain.T + np.eye(size),
        Method.LOWER: np.tril(plain) - 2 * np.eye(size),
        Method.UPPER: np.triu(plain) + 2 * np.eye(size),
    }[method]


def filled(routine, shape, *operands, dtype=float):
    out = np.full(shape, 7, dtype)
    with np.errstate(all="ignore"):
        routine(*operands, out)
    return out


def factorised(matrix, hint=Hint.INSPECT):
    parts = np.empty(matrix.shape), np.empty(len(matrix), int), np.empty((), int)
    is_sound = filled(factors.factorise, (), matrix, hint, 1e-12, *parts, dtype=bool)
    return parts, bool(is_sound)


def assert_close(found, expected, tolerance=1e-11):
    np.testing.assert_allclose(found, expected, tolerance, tolerance, strict=True)


def test_numpys_wheels_have_the_routines():
    is_wheel = np.show_config("dicts")["Build Dependencies"]["lapack"]["name"] == "scipy-openblas"
    assert library.routines() or not is_wheel


@pytest.mark.parametrize("size", [0, 1, 5, 140])
@pytest.mark.parametrize("method", [Method.LU, Method.CHOLESKY, Method.LOWER, Method.UPPER])
def test_one_factorisation_serves_everything(method, size, has_library):
    matrix = matrix_for(method, size)
    for layout in LAYOUTS:
        parts, is_sound = factorised(layout(matrix))
        assert is_sound
        assert parts[2] == method or size < 100 or not has_library
        assert_close(filled(factors.invert, matrix.shape, *parts), np.linalg.inv(matrix))
        assert_close(filled(factors.determinant, (), *parts), np.linalg.det(matrix))
        for columns in [(), (0,), (1,), (3,)]:
            sides = layout(rng.normal(size=(size, *columns)))
            for turned in (False, True):
                expected = np.linalg.solve(matrix.T if turned else matrix, sides)
                assert_close(filled(factors.solve, sides.shape, *parts, turned, sides), expected)


def test_an_indefinite_matrix_falls_back_on_lu():
    matrix = np.eye(60) + 2 * np.eye(60)[::-1]
    parts, is_sound = factorised(matrix, Hint.SYMMETRIC)
    assert is_sound
    assert_close(filled(factors.invert, matrix.shape, *parts), np.linalg.inv(matrix))


@pytest.mark.skipif(not library.routines(), reason="NumPy alone gives no pivots")
def test_cancellation_is_unsound_and_a_small_scale_is_not():
    for seed in range(20):
        columns = np.random.default_rng(seed).normal(size=(90, 60))
        scales = np.logspace(-12, 12, 60)
        assert factorised((columns * scales).T @ (columns * scales))[1]
        assert factorised(columns[:60] * scales)[1]
        columns[:, seed + 1] = columns[:, 0]
        assert not factorised(columns.T @ columns)[1]


def test_a_nan_spreads_and_is_not_singular(has_library):
    matrix = matrix_for(Method.CHOLESKY, 60)
    matrix[3, 7] = matrix[7, 3] = np.nan
    parts, is_sound = factorised(matrix, Hint.SYMMETRIC)
    assert is_sound
    assert np.isnan(filled(factors.solve, 60, *parts, False, np.ones(60))).all()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(("size", "columns"), [(0, 3), (3, 0), (1, 4), (4, 1), (9, 5)])
def test_a_triangle_is_multiplied_without_the_rest(size, columns, dtype, has_library):
    square, other = (rng.normal(size=(size, n)).astype(dtype) for n in (size, columns))
    for layout in LAYOUTS:
        for is_lower in (True, False):
            kept = np.tri(size, dtype=bool) if is_lower else np.tri(size, dtype=bool).T
            holder, triangle = layout(np.where(kept, square, np.nan)), square * kept
            for args, expected in [
                ((holder, layout(other), True), triangle @ other),
                ((layout(other.T), holder, False), other.T @ triangle),
            ]:
                routine = products.triangular_product
                found = filled(routine, expected.shape, *args, is_lower, dtype=dtype)
                assert_close(found, expected, 1e-5)


@pytest.mark.parametrize("size", [0, 1, 130, 401])
def test_half_of_a_symmetric_product(size):
    columns, weights = rng.normal(size=(7, size)), rng.normal(size=7)
    found = filled(products.symmetric_product, (size, size), columns.T * weights, columns)
    assert_close(found, columns.T * weights @ columns)
    assert (found == found.T).all()
