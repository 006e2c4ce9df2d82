"""Matrix products that a kernel hands to BLAS itself, and those that it has to leave to NumPy."""

import numpy as np
import pytest

import eqsat

LAYOUTS = [
    lambda x: x,
    np.asfortranarray,
    lambda x: np.pad(x, 3)[3:-3, 3:-3],
    lambda x: np.repeat(x, 2, axis=1)[:, ::2],
    lambda x: x[::-1].copy()[::-1],
    lambda x: np.broadcast_to(x[0], x.shape),
]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_every_layout_and_size(dtype):
    kernel = eqsat.compile("A @ B", vars={"A": f"{dtype}[m, k]", "B": f"{dtype}[k, n]"})
    assert "eqsat_multiply" in kernel.llvm_ir
    rng = np.random.default_rng(0)
    for m, k, n in (7, 5, 3), (1, 4, 1), (3, 1, 2), (2, 0, 3), (3, 2, 0):
        for left in LAYOUTS:
            for right in LAYOUTS[: len(LAYOUTS) - (k == 0)]:
                A, B = left(rng.random((m, k), dtype)), right(rng.random((k, n), dtype))
                np.testing.assert_allclose(kernel(A, B), A @ B, rtol=1e-5)


@pytest.mark.parametrize(
    "product",
    [
        lambda A, B: A[3:, 2:50].T @ B[:57, 9:],
        lambda A, B: A[::-1] @ B[:, ::2],
        lambda A, B: A.reshape(40, 90) @ B.reshape(90, 40),
        lambda A, B: A.T.reshape(40, 90) @ B[:54, 10:].reshape(90, 30),
    ],
)
@pytest.mark.parametrize("order", "CF")
def test_views(product, order):
    A, B = (x.copy(order) for x in np.random.default_rng(0).random((2, 60, 60)))
    np.testing.assert_allclose(eqsat.jit(product)(A, B), product(A, B))


@pytest.mark.parametrize("decorator", [eqsat.jit, eqsat.script])
def test_a_product_that_overwrites_its_operand(decorator):
    def step(A, B):
        A[...] = A @ B

    A, B = np.random.default_rng(0).random((2, 50, 50))
    A, wanted = A.copy(), A @ B
    decorator(step)(A, B)
    np.testing.assert_allclose(A, wanted)
