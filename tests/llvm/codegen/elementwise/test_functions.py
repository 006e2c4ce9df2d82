"""The maths functions against mpmath, and their special values against NumPy."""

import math

import numpy as np
import pytest
from mpmath import mp
from support.accuracy import REFERENCES, Reference, sample, worst_error
from support.elementwise import BASELINE, HOST, Operator, assert_same_bits, edge_floats, random_bits

from eqsat.ir import DType

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
each_precision = pytest.mark.parametrize("dtype", [DType.FLOAT32, DType.FLOAT64])

FASTMATH_VARIANTS = ["exp", "sigmoid", "tanh", "sin", "cos"]


def measure(name, dtype, **options):
    reference = REFERENCES[name]
    operands = sample(name, dtype, 3000, np.random.default_rng(0))
    actual = Operator(name, [dtype] * reference.arity, dtype, lanes=4, **options)(*operands)
    return worst_error(reference, operands, actual, fastmath=options.get("fastmath", False))


@pytest.mark.parametrize("target", [HOST, BASELINE], ids=["host", "baseline"])
@each_precision
@pytest.mark.parametrize("name", REFERENCES)
def test_within_four_ulp(name, dtype, target):
    error = measure(name, dtype, target=target)
    assert error.ulps <= 4, error


@pytest.mark.parametrize("target", [HOST, BASELINE], ids=["host", "baseline"])
@each_precision
@pytest.mark.parametrize("name", FASTMATH_VARIANTS)
def test_fastmath_variants_are_within_four_ulp_of_normal_results(name, dtype, target):
    error = measure(name, dtype, target=target, fastmath=True)
    assert error.ulps <= 4, error


@pytest.mark.parametrize(
    "spoil", [lambda y: y * (1 + 2e-15), np.abs, np.nan_to_num, lambda y: y + 0]
)
def test_the_measure_notices_wrong_results(spoil):
    x = np.array([0.7, -0.0, np.nan])
    assert worst_error(REFERENCES["sin"], [x], np.sin(x)).ulps < 1
    assert worst_error(REFERENCES["sin"], [x], spoil(np.sin(x))).ulps > 4


@pytest.mark.parametrize("name", ["log", "pow", "sin", "tan", "arctan2", "logaddexp"])
def test_a_lane_does_not_depend_on_its_neighbours(name):
    dtype, arity = DType.FLOAT64, REFERENCES[name].arity
    operands = sample(name, dtype, 300, np.random.default_rng(0))
    order = np.random.default_rng(1).permutation(len(operands[0]))
    operands = [x[order] for x in operands]
    scalar, vector = (Operator(name, [dtype] * arity, dtype, lanes=n)(*operands) for n in (1, 12))
    assert_same_bits(vector, scalar, operands)


@pytest.mark.parametrize("dtype", [DType.FLOAT16, DType.BFLOAT16])
@pytest.mark.parametrize("name", ["exp", "log", "sin", "tanh"])
def test_every_half_precision_argument(name, dtype):
    x = np.arange(2**16, dtype=np.uint16).view(dtype.numpy)
    actual = Operator(name, [dtype], dtype)(x)
    expected = REFERENCES[name].numpy(x.astype(np.float64)).astype(dtype.numpy)
    np.testing.assert_array_equal(np.isnan(actual), np.isnan(expected))
    steps = actual.view(np.uint16).astype(int) - expected.view(np.uint16)
    assert np.abs(steps[~np.isnan(expected)]).max() <= 1


@each_precision
@pytest.mark.parametrize("n", [0, 1, 2, 3, 7, 16, 17, -1, -2, -3, -16, 1.5, 2.5, -0.5, -1.5, -2.5])
def test_literal_powers(n, dtype):
    rng = np.random.default_rng(0)
    reach = 1.2 * math.log(np.finfo(dtype.numpy).max) / max(abs(n), 1)
    spread = np.exp(rng.uniform(-reach, reach, 5000)).astype(dtype.numpy)
    x = np.concatenate([edge_floats(dtype), random_bits(rng, dtype, 1000), spread])
    reference = Reference(lambda x: np.power(x, np.full_like(x, n)), lambda x: mp.power(x, n))
    actual = Operator("pow", [dtype, (dtype, n)], dtype, lanes=4)(x)
    allowed = max(abs(n), 0.5) if n == int(n) and abs(n) <= 16 else 4
    assert worst_error(reference, [x], actual).ulps <= allowed


@each_precision
@pytest.mark.parametrize("base", [10, 0.5, 1, -2, 0, -math.inf])
def test_literal_bases(base, dtype):
    y = np.append(edge_floats(dtype), np.linspace(-200, 200, 1201, dtype=dtype.numpy))
    reference = Reference(lambda y: np.power(float(base), y), lambda y: mp.power(base, y))
    actual = Operator("pow", [(dtype, base), dtype], dtype, lanes=4)(y)
    assert worst_error(reference, [y], actual).ulps <= 4


def test_the_power_of_one_half_is_the_square_root_as_in_numpy():
    x = edge_floats(DType.FLOAT64)
    actual = Operator("pow", [DType.FLOAT64, (DType.FLOAT64, 0.5)], DType.FLOAT64)(x)
    assert_same_bits(actual, x**0.5, [x])


@pytest.mark.parametrize("n", [0, 3, 24, -2, 0.5, -1.5, 7.5, 0.3])
def test_fastmath_literal_powers(n):
    x = np.linspace(0.1, 9, 500)
    compiled = Operator("pow", [DType.FLOAT64, (DType.FLOAT64, n)], DType.FLOAT64, fastmath=True)
    np.testing.assert_array_max_ulp(compiled(x), x**n, math.ceil(abs(n)) + 2)


@each_precision
def test_results_that_people_expect_to_be_exact(dtype):
    def run(name, *operands, **options):
        arrays = [np.array(x, dtype.numpy) for x in operands]
        return Operator(name, [dtype] * len(arrays), dtype, **options)(*arrays).tolist()

    n = list(range(11 if dtype is DType.FLOAT32 else 23))
    tens = [float(10**k) for k in n]
    assert run("log10", tens) == n
    assert run("pow", [10] * len(n), n) == tens
    assert run("log2", [2**k for k in n]) == n
    assert run("exp2", n) == [2**k for k in n]
    assert run("cbrt", [k**3 for k in range(-99, 200)]) == list(range(-99, 200))
    assert run("hypot", [3, 5], [4, 12]) == [5, 13]
    pi = float(dtype.numpy.type(np.pi))
    assert run("arctan2", [1, 1, 0], [1, 0, -1]) == [pi / 4, pi / 2, pi]
    for fastmath in (False, True):
        assert run("exp", [0, -np.inf, np.inf], fastmath=fastmath) == [1, 0, np.inf]
        assert run("cos", [0, np.pi], fastmath=fastmath) == [1, -1]
        assert run("sin", [0, np.pi / 2], fastmath=fastmath) == [0, 1]
        assert run("tanh", [0, 25, -np.inf], fastmath=fastmath) == [0, 1, -1]
        assert run("sigmoid", [0, 800, -800], fastmath=fastmath) == [0.5, 1, 0]
