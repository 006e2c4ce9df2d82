import itertools
import operator
import tracemalloc

import numpy as np
import pytest
from support import oracle

import eqsat
from eqsat.errors import ArgumentError, TypeCheckError
from eqsat.ir.interpreter.elementwise import ON_ARRAYS, ON_INDEX
from eqsat.ir.interpreter.tensors import TENSOR_MEANINGS
from eqsat.ir.matrices import DEFINED
from eqsat.ir.operators import CONVERSIONS, ELEMENTWISE, TENSOR_OPERATORS
from eqsat.ir.shapes import TYPE_RULES

ARRAY_DTYPES = [dtype for dtype in oracle.DTYPES if dtype not in ("index", "bfloat16")]


def test_the_tables_are_complete():
    assert TENSOR_MEANINGS.keys() | DEFINED == TYPE_RULES.keys() == TENSOR_OPERATORS.keys()
    for op, (_, dtypes, *_) in ELEMENTWISE.items():
        if op not in CONVERSIONS and op != "where":
            assert (op in ON_INDEX) == ("index" in dtypes), op
            assert (op in ON_ARRAYS) == bool(dtypes - {"index"}), op


def sample(dtype):
    return np.array(oracle.edge_values(dtype), dtype)


@pytest.mark.parametrize(
    "name",
    [
        "add",
        "subtract",
        "divide",
        "floor_divide",
        "maximum",
        "bitwise_xor",
        "less",
        "not_equal",
        "hypot",
    ],
)
def test_promotion_is_numpys(name):
    others = [*(sample(dtype)[:, None] for dtype in ARRAY_DTYPES), 3, 2.5]
    for left, right in itertools.product(map(sample, ARRAY_DTYPES), others):
        a = eqsat.var("a", left.dtype, left.shape)
        b = right if np.isscalar(right) else eqsat.var("b", right.dtype, right.shape)
        try:
            with np.errstate(all="ignore"):
                wanted = getattr(np, name)(left, right)
        except TypeError:
            with pytest.raises(TypeCheckError):
                getattr(eqsat.ops, name)(a, b)
            continue
        actual = eqsat.evaluate(getattr(eqsat.ops, name)(a, b), {"a": left, "b": right})
        np.testing.assert_array_equal(actual, wanted, strict=True)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int64", "uint64"])
@pytest.mark.parametrize("test", [operator.lt, operator.ge, operator.gt])
def test_integers_compare_exactly_with_any_index(dtype, test):
    values = sample(dtype)
    a = eqsat.var("a", dtype, values.shape)
    for number in (-(2**70), -1, 5, 300, 2**63, 2**64):
        wanted = [test(int(value), number) for value in values]
        for other in (number, eqsat.var("i")):
            assert eqsat.evaluate(test(a, other), {"a": values, "i": number}).tolist() == wanted


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("1 // z", ZeroDivisionError),
        ("1 / z", ZeroDivisionError),
        ("trunc_mod(1, z)", ZeroDivisionError),
        ("1 << z - 1", ValueError),
        ("2 ** (z - 1)", ValueError),
        ("uint8(1) + (z + 256)", OverflowError),
        ("9 ** 9 ** 9", eqsat.LimitError),
        ("1 << 10 ** 12", eqsat.LimitError),
    ],
)
def test_errors_are_pythons_and_ours_and_lazy(text, error):
    with pytest.raises(error) as raised:
        eqsat.evaluate(text, {"z": 0})
    assert isinstance(raised.value, eqsat.Error)
    assert eqsat.evaluate(f"where(z == 0, True, ({text}) > 0)", {"z": 0}) is True
    assert eqsat.evaluate(f"z != 0 and ({text}) > 0", {"z": 0}) is False


CUBE = np.arange(60, dtype=np.int16).reshape(3, 4, 5) * 7 % 11
PICKS = np.array([2, -1, 0])


@pytest.mark.parametrize(
    "text",
    [
        "sum(A, axis=(0, 2), keepdims=True)",
        "prod(A, axis=-1)",
        "max(A, axis=1) - min(A)",
        "any(A > 9, axis=0)",
        "mean(A, axis=1) + var(A, axis=1, ddof=1) + std(A)",
        "argmax(A, axis=1) + argmin(A)",
        "cumsum(A, axis=1)",
        "cumsum(A)",
        "transpose(A, (0, 2, 1)) @ A",
        "A @ A[0, 0]",
        "reshape(A.T, (-1, 6))",
        "concatenate([A, A[:, :1] * 0.5], axis=1)",
        "diagonal(A, 1, 2, 1)",
        "trace(A, -1)",
        "A[1:, ::-2, -9:3]",
        "A[None, ..., 2]",
        "A[2:1]",
        "A[I]",
        "A[:, I, I]",
        "A[I, :, I]",
        "A[1, :, I]",
        "A[:, None, I[:, None], 1:3]",
        "where(A > 3, 1, 0)",
        "outer(I, arange(4))",
    ],
)
def test_tensor_operators_are_numpys(text):
    values = {"A": CUBE, "I": PICKS}
    wanted = eval(text, vars(np) | values)
    expr = eqsat.parse(text, {"A": "int16[3, 4, 5]", "I": "int64[3]"})
    assert (expr.dtype, expr.shape) == (wanted.dtype.name, wanted.shape)
    np.testing.assert_allclose(eqsat.evaluate(expr, values), wanted, rtol=1e-15)
    assert eqsat.parse(str(expr), vars=expr.vars) == expr


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"a": np.ones(2, "f4")}, "no value for b, i"),
        ({"a": np.ones(2, "f4"), "b": np.ones(3, "f4"), "i": 0}, r"b is .* the shape \(3,\)"),
        ({"a": np.ones(2, "f4"), "b": np.ones(2), "i": 0}, "dtype float64"),
        ({"a": [1], "b": [1], "i": np.array(1.0)}, "i is .* dtype float64"),
        ({"a": np.ma.ones(1, "f4"), "b": [1], "i": 0}, "a is .* MaskedArray"),
        ({"a": [[1], [1, 2]], "b": [1], "i": 0}, "rows differ in length"),
        ({1: 2}, "not a variable or a name"),
        ([1, 2], "must map each variable"),
        ({"a": [1], "b": [1], "i": 4}, "outside those bounds"),
        ({"a": [1], "b": [1], "i": 0.5}, "not an integer"),
    ],
)
def test_values_must_suit_their_variables(values, cause):
    expr = eqsat.parse("a + b * i", {"a": "float32[n]", "b": "float32[n]", "i": (0, 3)})
    with pytest.raises(ArgumentError, match=cause):
        eqsat.evaluate(expr, values)


def test_text_takes_declarations():
    assert eqsat.evaluate("x + 200", {"x": 100}, vars={"x": "uint8"}) == 44


@pytest.mark.parametrize(
    "text",
    [
        "sum(arange(10 ** 12))",
        "broadcast_to(1.0, (0, 10 ** 30))",
        "outer(arange(100000), arange(100000))",
    ],
)
def test_a_huge_tensor_is_refused_before_it_is_made(text):
    with pytest.raises(eqsat.LimitError, match="too large to evaluate"):
        eqsat.evaluate(text)


def test_a_negative_size_has_no_value():
    with pytest.raises(eqsat.Error, match="negative size"):
        eqsat.evaluate("broadcast(1, n)", {"n": -1})


def test_a_long_chain_holds_few_tensors_at_a_time():
    zeros = np.zeros(100_000)
    expr = eqsat.var("A", "float64", zeros.shape)
    for _ in range(200):
        expr = expr + 1.0
    tracemalloc.start()
    try:
        assert (eqsat.evaluate(expr, {"A": zeros}) == 200).all()
        assert tracemalloc.get_traced_memory()[1] < 10 * zeros.nbytes
    finally:
        tracemalloc.stop()
