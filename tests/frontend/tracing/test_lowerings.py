"""Every row of the table of NumPy functions, against NumPy itself."""

import itertools
import math

import ml_dtypes
import numpy as np
import pytest
from support import numpy_cases
from support.numpy_cases import function_of, operands
from support.tracing import Interpreted, assert_matches, assert_same

import eqsat
from eqsat.ir import postorder

ELEMENTWISE_UFUNCS = sorted(
    {value for value in vars(np).values() if isinstance(value, np.ufunc) and not value.signature}
    - {np.isnat},
    key=lambda ufunc: ufunc.__name__,
)
SAMPLES = [
    np.array([True, False, True, False]),
    np.array([0, 1, 7, 255], np.uint8),
    np.array([3, 0, 2, 100], np.int32),
    np.array([2**63 + 1, 0, 5, 64], np.uint64),
    np.array([0.5, -0.0, np.inf, 3], np.float16),
    np.array([-2.5, np.nan, 0.25, 1], np.float32),
    np.array([1.5, -7, 0.0, -np.inf], np.float64),
    np.array([1.5, -3, 0.0, 0.5], ml_dtypes.bfloat16),
]


def externals(traced):
    terms = [x for p in traced.programs for x in (*p.terms.results, *p.terms.updates.values())]
    return [node for node in postorder(terms) if node.op == "external"]


def check_at_growing_sizes(case):
    """The first size is compiled in, the second makes it symbolic, and the third reuses that."""
    function, names = function_of(case)
    traced = Interpreted(function)
    for size in (6, 8, 11):
        given = operands(size)
        assert_matches(traced, function, *(given[name] for name in names), ulps=64)
    return traced


@pytest.mark.parametrize("case", numpy_cases.LOWERED + numpy_cases.MUTATING)
def test_lowered_without_calling_numpy(case):
    assert not externals(check_at_growing_sizes(case))


@pytest.mark.parametrize("case", numpy_cases.EXTERNAL)
def test_left_to_numpy(case):
    assert externals(check_at_growing_sizes(case))


@pytest.mark.parametrize("case", numpy_cases.STAGED)
def test_shapes_that_depend_on_data(case):
    check_at_growing_sizes(case)


@pytest.mark.parametrize("case", numpy_cases.FAILING)
def test_fails_as_numpy_does(case):
    function, names = function_of(case)
    with pytest.raises(Exception) as expected:
        function(*(operands()[name] for name in names))
    kind = next(base for base in expected.type.__mro__ if not base.__name__.startswith(("_", "U")))
    with pytest.raises(kind):
        Interpreted(function)(*(operands()[name] for name in names))


@pytest.mark.filterwarnings("ignore::eqsat.PerformanceWarning")
def test_where_treats_an_int_that_does_not_fit_as_this_numpy_does():
    def function(u):
        try:
            return np.where(u > 1, u, -1)
        except OverflowError:
            return None

    assert_matches(eqsat.jit(function), function, np.arange(3, dtype=np.uint8))


def test_a_numpy_scalar_may_set_a_length():
    def function(x, step, length):
        return np.arange(0, 1, step), np.arange(length), np.abs(np.fft.rfft(x, length))

    traced = Interpreted(function)
    for count in (4, 8, 5):
        assert_matches(traced, function, np.arange(5.0), np.float64(1 / count), np.int64(count))


def test_cov_drops_its_axes_for_one_variable():
    traced = Interpreted(lambda x: np.cov(x))
    for rows in (3, 5, 1, 4):
        assert_matches(traced, np.cov, operands(rows)["x"])


def test_an_exponent_argument_of_one_half_is_a_square_root():
    traced = Interpreted(lambda x, p: x**p)
    for exponent in (1.5, 0.5, 2.0, 2.5, 0.5):
        assert_matches(traced, pow, np.array([-np.inf, 3]), exponent)
    assert [each.terms.results[0].op for each in traced.programs] == ["pow", "sqrt", "pow"]


@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, np.float16, np.float32])
@pytest.mark.parametrize(
    "case",
    [
        "np.clip(x, 0.5, 2), x.clip(None, 1), np.clip(x, x[0], 4)",
        "x[:, 0].sum(), x.sum(0), x[:, 0].mean(), x[:0].sum(), x.sum(()), x[0, 0].sum()",
        "np.linalg.norm(x[:, 1:], 1), np.gradient(x[0])",
        "np.nan_to_num(x / 0), np.nansum(x / x), np.nanmean(x / x), np.nanmax(x / x)",
        "x.dot(x[0]), np.vdot(x, x), np.inner(x, x), np.vecdot(x, x), x @ x.T",
        "x[:, 0] ** 0.5, np.power(x[:, 0], 0.5), np.float_power(x[:, 0], 0.5)",
    ],
)
@pytest.mark.filterwarnings("ignore")
def test_narrow_floats_have_numpys_dtypes_and_signs_of_zero(case, dtype):
    function, x = function_of(case)[0], np.array([[-0.0, 1, 3], [-0.0, -1, 2]], dtype)
    for actual, expected in zip(eqsat.jit(function)(x), function(x), strict=True):
        assert_same(actual, expected, ulps=0)
        is_zero = np.asarray(expected) == 0
        assert np.array_equal(np.signbit(actual) & is_zero, np.signbit(expected) & is_zero)


def test_pythons_own_functions_of_scalars_give_pythons_results():
    def function(x):
        return round(float(x[0]), 2), math.log(x[1], 2), math.gcd(int(x[1]), 12)

    traced = Interpreted(function)
    for x in ([2.675, 8], [0.125, 9]):
        assert_matches(traced, function, np.array(x), ulps=0)


def test_a_table_that_a_loop_builds_and_reads_back_stays_a_short_term():
    def function(x):
        is_prime = np.ones(len(x), bool)
        for n in range(2, len(x)):
            if is_prime[n]:
                is_prime[2 * n :: n] = False
        return x * is_prime

    traced = Interpreted(function)
    assert_matches(traced, function, np.arange(400))
    assert len(postorder(traced.programs[0].terms.results)) < 40


def test_an_error_of_numpys_is_ours_too_and_names_the_line():
    def mismatched(a, b):
        return a + b

    with pytest.raises(eqsat.Error, match=r"test_lowerings.py:\d+.*\(2,\) \(3,\)\n.*return a \+ b"):
        Interpreted(mismatched)(np.ones(2), np.ones(3))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("ufunc", ELEMENTWISE_UFUNCS, ids=lambda ufunc: ufunc.__name__)
def test_ufunc_has_numpys_dtypes_and_values(ufunc):
    others = [*SAMPLES[1::2], 2, 1.5, True]
    for args in itertools.product(SAMPLES, *[others] * (ufunc.nin - 1)):
        traced = Interpreted(lambda *xs: ufunc(*xs))
        try:
            ufunc(*args)
        except TypeError:
            with pytest.raises(TypeError):
                traced(*args)
        else:
            assert_matches(traced, ufunc, *args, ulps=2)
