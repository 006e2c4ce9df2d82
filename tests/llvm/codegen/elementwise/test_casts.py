"""Conversions against NumPy's `astype`."""

import numpy as np
import pytest
from support.elementwise import (
    BASELINE,
    HOST,
    Operator,
    assert_same_bits,
    edge_floats,
    edge_integers,
    random_bits,
)

from eqsat.ir import INTEGER_DTYPES, DType
from eqsat.llvm.codegen.elementwise import Failure

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def values(dtype):
    rng = np.random.default_rng(0)
    if dtype is DType.BOOL:
        return np.array([False, True])
    if dtype.is_float:
        spread = rng.normal(size=300) * 2 ** rng.uniform(0, 64, 300)
        edges = np.append(edge_floats(dtype), spread.astype(dtype.numpy))
    else:
        edges = edge_integers(dtype)
    return np.append(edges, random_bits(rng, dtype, 300))


@pytest.mark.parametrize("source", DType)
def test_casts_match_numpy(source):
    for target in DType:
        x = values(source)
        actual = Operator("cast", [source], target, lanes=4)(x)
        if source is DType.INDEX and target.is_float:
            x = x.astype(np.float64)
        if source.is_float and not target.is_float and target is not DType.BOOL:
            least, greatest = target.limits
            fits = np.array(
                [least - 1 < value < greatest + 1 for value in x.astype(float).tolist()]
            )
            x, actual = x[fits], actual[fits]
        assert_same_bits(actual, x.astype(target.numpy), [x], target)


@pytest.mark.parametrize("target", [HOST, BASELINE], ids=["host", "baseline"])
@pytest.mark.parametrize("half", [DType.FLOAT16, DType.BFLOAT16])
def test_every_half_and_every_tie_between_halves(half, target):
    halves = np.arange(2**16, dtype=np.uint16).view(half.numpy)
    widened = Operator("cast", [half], DType.FLOAT32, target=target)(halves)
    assert_same_bits(widened, halves.astype(np.float32), [halves])
    for wide in (DType.FLOAT32, DType.FLOAT64):
        exact = widened.astype(wide.numpy)
        ties = np.append(exact[:-1] / 2 + exact[1:] / 2, wide.numpy.type(65520))
        x = np.concatenate([exact, ties, np.nextafter(ties, 0), np.nextafter(ties, 2 * ties)])
        actual = Operator("cast", [wide], half, target=target)(x)
        assert_same_bits(actual, x.astype(half.numpy), [x])


@pytest.mark.parametrize("dtype", [DType.INT32, DType.UINT32, DType.INT64, DType.UINT64])
def test_integers_beside_a_tie_round_once_to_bfloat16(dtype):
    ties = [odd << shift for odd in (257, 259, -257, -259) for shift in range(dtype.bits - 9)]
    x = np.array([dtype.wrap(tie + step) for tie in ties for step in (-1, 0, 1)], dtype.numpy)
    actual = Operator("cast", [dtype], DType.BFLOAT16)(x)
    assert_same_bits(actual, x.astype(actual.dtype), [x])


def test_a_literal_out_of_range_still_stores_a_value():
    compiled = Operator("cast", [(DType.FLOAT64, 1e30)], DType.INT32, lanes=1)
    outputs = [np.full(1, stale, np.int32) for stale in (11, 22)]
    for output in outputs:
        compiled.run(1, output.ctypes.data, *[None] * 4)
    assert outputs[0] == outputs[1]


def test_casts_to_index_fail_where_python_or_64_bits_would():
    x = np.array([np.nan, np.inf, -np.inf, 2.0**63, -(2.0**63), -2.9])
    actual, failures = Operator("cast", [DType.FLOAT64], DType.INDEX).with_failures(x)
    assert failures == [Failure.NOT_FINITE, *[Failure.INFINITE] * 2, Failure.OVERFLOW, None, None]
    assert actual[-2:].tolist() == [-(2**63), -2]
    x = np.array([2**63, 2**63 - 1], np.uint64)
    _, failures = Operator("cast", [DType.UINT64], DType.INDEX).with_failures(x)
    assert failures == [Failure.OVERFLOW, None]


@pytest.mark.parametrize("dtype", INTEGER_DTYPES)
def test_narrow_fails_unless_the_index_fits(dtype):
    x = edge_integers(DType.INDEX)
    actual, failures = Operator("narrow", [DType.INDEX], dtype).with_failures(x)
    least, greatest = dtype.limits
    assert failures == [
        None if least <= n <= greatest else Failure.DOES_NOT_FIT for n in x.tolist()
    ]
    np.testing.assert_array_equal(actual, x.astype(dtype.numpy))


@pytest.mark.parametrize(
    ("source", "target"),
    [("float32", "int32"), ("uint64", "float64"), ("float16", "int16"), ("uint16", "bfloat16")],
)
def test_bitcast_is_a_view(source, target):
    source, target = DType(source), DType(target)
    x = values(source)
    assert Operator("bitcast", [source], target)(x).tobytes() == x.tobytes()
