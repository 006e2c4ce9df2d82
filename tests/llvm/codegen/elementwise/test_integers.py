"""Fixed-width integers and bools against NumPy."""

import numpy as np
import pytest
from support.elementwise import Operator, assert_same_bits, edge_integers, grid, random_bits

from eqsat.ir import INTEGER_DTYPES, DType
from eqsat.llvm.codegen.elementwise import Failure

DIVISIONS = {
    "floordiv": np.floor_divide,
    "mod": np.remainder,
    "trunc_div": lambda x, y: (x - np.fmod(x, y)) // y,
    "trunc_mod": np.fmod,
}
BY_LITERALS = {**DIVISIONS, "lshift": np.left_shift, "rshift": np.right_shift}
BINARY = {
    **BY_LITERALS,
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "min": np.minimum,
    "max": np.maximum,
    "fmin": np.fmin,
    "fmax": np.fmax,
    "bit_and": np.bitwise_and,
    "bit_or": np.bitwise_or,
    "bit_xor": np.bitwise_xor,
    "gcd": np.gcd,
    "lcm": np.lcm,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "eq": np.equal,
    "ne": np.not_equal,
}
UNARY = {"neg": np.negative, "abs": np.abs, "sign": np.sign, "invert": np.invert}

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def pairs(dtype):
    rng = np.random.default_rng(0)
    values = np.append(edge_integers(dtype), random_bits(rng, dtype, 40))
    return grid(values, values)


@pytest.mark.parametrize("dtype", INTEGER_DTYPES)
def test_operators_match_numpy(dtype):
    for op, function in {**UNARY, **BINARY}.items():
        operands = pairs(dtype)[: 1 if op in UNARY else 2]
        expected = function(*operands)
        for lanes in (1, 8) if op in BY_LITERALS else (4,):
            compiled = Operator(
                op, [dtype] * len(operands), DType(expected.dtype.name), lanes=lanes
            )
            assert_same_bits(compiled(*operands), expected, operands, op)


@pytest.mark.parametrize(
    "dtype", [DType.INT8, DType.UINT16, DType.INT32, DType.UINT64, DType.INT64]
)
def test_literal_divisors_and_shift_counts(dtype):
    x = np.unique(pairs(dtype)[0])
    literals = {dtype.wrap(n) for n in (0, 1, -1, 7, -7, 64, *dtype.limits)}
    for op, function in BY_LITERALS.items():
        for literal in literals:
            actual = Operator(op, [dtype, (dtype, literal)], dtype, lanes=2)(x)
            assert_same_bits(actual, function(x, x.dtype.type(literal)), [x], (op, literal))


@pytest.mark.parametrize("dtype", [DType.INT64, DType.UINT64])
@pytest.mark.parametrize("op", ["floordiv", "trunc_mod"])
def test_near_multiples_on_both_sides_of_what_floats_divide(op, dtype):
    rng = np.random.default_rng(0)
    y = (2 ** rng.uniform(0, 50, 20_000)).astype(np.int64)
    x = (2 ** rng.uniform(46, 54, len(y))).astype(np.int64) // y * y + rng.integers(-1, 2, len(y))
    signs = rng.choice([1, -1] if dtype.is_signed else [1], (2, len(y)))
    x, y = (np.array([x, y]) * signs).astype(dtype.numpy)
    actual = Operator(op, [dtype] * 2, dtype, lanes=2)(x, y)
    assert_same_bits(actual, DIVISIONS[op](x, y), [x, y])


@pytest.mark.parametrize("op", DIVISIONS)
def test_nonnegative_division_is_right_where_promised_and_never_traps(op):
    x, y = pairs(DType.INT32)
    actual = Operator(op, [DType.INT32] * 2, DType.INT32, nonnegative=True)(x, y)
    promised = (x >= 0) & (y >= 0)
    np.testing.assert_array_equal(actual[promised], DIVISIONS[op](x, y)[promised])


@pytest.mark.parametrize("dtype", INTEGER_DTYPES)
def test_powers_wrap_and_negative_exponents_fail(dtype):
    x, y = pairs(dtype)
    actual, failures = Operator("pow", [dtype] * 2, dtype, lanes=3).with_failures(x, y)
    assert failures == [Failure.NEGATIVE_POWER if n < 0 else None for n in y]
    np.testing.assert_array_equal(actual[y >= 0], x[y >= 0] ** y[y >= 0])
    for literal in (0, 13):
        actual = Operator("pow", [dtype, (dtype, literal)], dtype, lanes=1)(x)
        np.testing.assert_array_equal(actual, x**literal)


def test_logic():
    x, y, z = grid(*[np.array([False, True])] * 3)
    for op, operands, expected in [
        ("and", [x, y], x & y),
        ("or", [x, y], x | y),
        ("eq", [x, y], x == y),
        ("ne", [x, y], x != y),
        ("not", [x], ~x),
        ("where", [x, y, z], np.where(x, y, z)),
    ]:
        actual = Operator(op, [DType.BOOL] * len(operands), DType.BOOL)(*operands)
        assert_same_bits(actual, expected, operands, op)
