import itertools

import numpy as np
import pytest

import eqsat
from eqsat import ops
from eqsat.ir.sizes import canonical, exact_quotient, larger, smaller

v = eqsat.var("v", "int64", ["n"])
ENDS = [None, -3, -1, 0, 1, 4]
SLICES = [slice(*parts) for parts in itertools.product(ENDS, ENDS, [1, -1, 2, -3])]


def assert_numpys(expr, select):
    for size in range(7):
        values = np.arange(size)
        assert eqsat.evaluate(expr, {"v": values}).tolist() == select(values).tolist(), expr


def test_slices_of_a_symbolic_size():
    for key in SLICES:
        assert_numpys(v[key], lambda values, key=key: values[key])


def test_slices_of_slices_of_a_symbolic_size():
    for outer, inner in list(itertools.product(SLICES, SLICES))[::101]:
        assert_numpys(v[outer][inner], lambda values, a=outer, b=inner: values[a][b])


def test_slices_of_a_known_size():
    values = np.arange(3)
    for key in SLICES:
        sliced = eqsat.var("v", "int64", [3])[key]
        assert eqsat.evaluate(sliced, {"v": values}).tolist() == values[key].tolist()


def stencil(values):
    return values[2:] - 2 * values[1:-1] + values[:-2]


def test_the_slices_of_a_stencil_have_one_size():
    assert_numpys(stencil(stencil(v)), lambda values: stencil(stencil(values)))


def test_a_size_stays_small_under_repeated_slicing():
    expr = v
    for _ in range(50):
        expr = expr[1:-1]
    assert str(expr.shape) == "(max(n - 100, 0),)"


def test_a_size_with_much_sharing_is_not_expanded():
    size = n = eqsat.var("n", bounds=(0, None))
    for _ in range(60):
        size = ops.min(size, n) + ops.max(size, 3)
    assert eqsat.var("v", "int8", [size])[1:].ndim == 1


def test_sizes_past_a_limit_are_refused():
    deep = n = eqsat.var("n")
    for _ in range(1000):
        deep = (deep + n) // 3
    with pytest.raises(eqsat.LimitError, match="nodes"):
        eqsat.var("v", "int8", [deep])
    with pytest.raises(eqsat.LimitError, match="64 axes"):
        eqsat.var("v", "int8", [1] * 65)


def test_a_size_that_chooses_is_the_node_that_min_or_max_builds():
    m, n = eqsat.var("m"), eqsat.var("n")
    assert larger(m, n) is ops.max(m, n)
    assert smaller(m, 3) is ops.min(m, 3)


def test_sizes_divide_as_polynomials():
    m, n = eqsat.var("m"), eqsat.var("n")
    assert canonical((n + 1) * m) is canonical(m + n * m) is m * n + m
    assert exact_quotient(m * m - n * n, m + n) is m - n
    assert exact_quotient(m * n + 1, n) is exact_quotient(m, 0) is None
