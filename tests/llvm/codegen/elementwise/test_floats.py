"""The float operators that must give NumPy's bits."""

from fractions import Fraction

import numpy as np
import pytest
from support.elementwise import (
    BASELINE,
    HOST,
    Operator,
    assert_same_bits,
    edge_floats,
    grid,
    random_bits,
)

from eqsat.ir import FLOAT_DTYPES, DType

UNARY = {
    "neg": np.negative,
    "abs": np.abs,
    "sign": np.sign,
    "sqrt": np.sqrt,
    "floor": np.floor,
    "ceil": np.ceil,
    "round": np.rint,
    "trunc": np.trunc,
    "frac": lambda x: np.modf(x)[0],
    "isnan": np.isnan,
    "isinf": np.isinf,
    "isfinite": np.isfinite,
    "signbit": np.signbit,
}
DIVISIONS = {"floordiv": np.floor_divide, "mod": np.remainder, "trunc_mod": np.fmod}
EXTREMES = {"min": np.minimum, "max": np.maximum, "fmin": np.fmin, "fmax": np.fmax}
BINARY = {
    **DIVISIONS,
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "truediv": np.true_divide,
    "copysign": np.copysign,
    "nextafter": np.nextafter,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "eq": np.equal,
    "ne": np.not_equal,
}

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
each_float = pytest.mark.parametrize("dtype", FLOAT_DTYPES)


def values(dtype, count=60):
    rng = np.random.default_rng(0)
    bits = random_bits(rng, dtype, count)
    moderate = (rng.normal(size=count) * 10 ** rng.uniform(-3, 4, count)).astype(dtype.numpy)
    return np.concatenate([edge_floats(dtype), bits[~np.isnan(bits)], moderate])


@each_float
def test_operators_match_numpy(dtype):
    for op, function in {**UNARY, **BINARY}.items():
        operands = [values(dtype, 2000)] if op in UNARY else grid(values(dtype), values(dtype))
        expected = function(*operands)
        variants = [(1, HOST), (8, HOST), (2, BASELINE)] if op in DIVISIONS else [(4, HOST)]
        for lanes, target in variants:
            result = DType(expected.dtype.name)
            compiled = Operator(op, [dtype] * len(operands), result, lanes=lanes, target=target)
            assert_same_bits(compiled(*operands), expected, operands, op)


@pytest.mark.parametrize("target", [HOST, BASELINE], ids=["host", "baseline"])
@pytest.mark.parametrize("dtype", [DType.FLOAT32, DType.FLOAT64])
def test_remainders_of_near_multiples(dtype, target):
    rng = np.random.default_rng(1)
    y = np.abs(random_bits(rng, dtype, 20000))
    x = (y * np.floor(2 ** rng.uniform(0, dtype.bits, len(y)))).astype(dtype.numpy)
    for op, function in DIVISIONS.items():
        actual = Operator(op, [dtype] * 2, dtype, lanes=1, target=target)(x, y)
        assert_same_bits(actual, function(x, y), [x, y], op)


@each_float
@pytest.mark.parametrize("op", EXTREMES)
def test_extremes_treat_nan_as_numpy_does(op, dtype):
    def check(actual, x, y):  # Opposite zeros may give either.
        np.testing.assert_array_equal(actual.astype(float), EXTREMES[op](x, y).astype(float))

    x, y = grid(edge_floats(dtype), edge_floats(dtype))
    check(Operator(op, [dtype] * 2, dtype)(x, y), x, y)
    for literal in (1.5, np.nan):
        check(Operator(op, [(dtype, literal), dtype], dtype)(x), x, x.dtype.type(literal))


@each_float
def test_ldexp_rounds_once(dtype):
    near_limits = [sign * (n + k) for sign in (1, -1) for n in (126, 1022, 2044) for k in range(56)]
    exponents = np.array([*range(-45, 45), *near_limits, 2**31 - 1, -(2**31)])
    x, n = grid(values(dtype), exponents)
    actual = Operator("ldexp", [dtype, DType.INT64], dtype)(x, n)
    assert_same_bits(actual, np.ldexp(x, n.astype(np.int32)).astype(x.dtype), [x, n])
    extreme = Operator("ldexp", [(dtype, 1), DType.INT64], dtype)(np.array(DType.INT64.limits))
    assert extreme.tolist() == [0, np.inf]


@each_float
def test_fma_rounds_once(dtype):
    rng = np.random.default_rng(2)
    x, y = (rng.integers(1, 256, (2, 1500)) / 32).astype(dtype.numpy)
    tiny = 2.0 ** -rng.integers(0, 14 if dtype is DType.FLOAT16 else 90, len(x))
    z = (rng.normal(size=len(x)) * tiny).astype(dtype.numpy)
    actual = Operator("fma", [dtype] * 3, dtype)(x, y, z)
    neighbours = [np.nextafter(actual, x.dtype.type(end)) for end in (-np.inf, np.inf)]
    for case in zip(x, y, z, actual, *neighbours, strict=True):
        a, b, c, result, below, above = (Fraction(float(value)) for value in case)
        assert (below + result) / 2 <= a * b + c <= (result + above) / 2, case


def test_fastmath_arithmetic_keeps_infinities_and_nan_defined():
    x = np.array([np.inf, np.nan, 1], np.float32)
    for op, expected in [("add", x + 2), ("mul", x * 2), ("truediv", x / 2)]:
        compiled = Operator(op, [DType.FLOAT32, (DType.FLOAT32, 2)], DType.FLOAT32, fastmath=True)
        np.testing.assert_array_equal(compiled(x), expected)
