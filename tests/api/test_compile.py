import pickle

import numpy as np
import pytest

import eqsat
from eqsat.api.traced_kernels import layout_of
from eqsat.errors import ArgumentError
from eqsat.ir.statements import Layout

VECTORS = {"x": "float32[n]", "y": "float32[n]"}
X, Y = np.linspace(0, 1, 37, dtype="f4"), np.linspace(2, 5, 37, dtype="f4")


@pytest.fixture(scope="module")
def kernel():
    return eqsat.compile("x * y + x", vars=VECTORS)


def test_arguments_go_by_name_or_in_the_declared_order(kernel):
    assert kernel.parameters == ("x", "y")
    for result in (kernel(x=X, y=Y), kernel(y=Y, x=X), kernel(X, y=Y), kernel(X, Y, n=37)):
        np.testing.assert_array_equal(result, X * Y + X, strict=True)


def test_any_layout_is_taken(kernel):
    frozen = np.broadcast_to(np.float32(3), 19)
    np.testing.assert_array_equal(kernel(X[::-2], frozen), X[::-2] * 3 + X[::-2])
    assert kernel(X[:0], Y[:0]).shape == (0,)


@pytest.mark.parametrize(
    ("arguments", "named", "message"),
    [
        ((X,), {}, "no value for y"),
        ((X, Y, Y), {}, "too many"),
        ((X, Y), {"x": X}, "x is given twice"),
        ((X, Y), {"z": X}, "no variable z"),
        ((X, Y), {"n": 5}, "shape"),
        ((X, Y[1:]), {}, "shape"),
        ((X, Y.astype("f8")), {}, "dtype"),
    ],
)
def test_wrong_arguments_are_refused(kernel, arguments, named, message):
    with pytest.raises(ArgumentError, match=message):
        kernel(*arguments, **named)


def test_the_kernel_shows_its_code(kernel):
    assert "in vector(" in str(kernel)
    assert " x float>" in kernel.llvm_ir
    assert "mul" in kernel.assembly


def test_the_repr_is_the_signature(kernel):
    assert repr(kernel) == "<eqsat kernel (x: float32[n], y: float32[n]) -> float32[n]>"
    totals = eqsat.compile(["sum(x)", "i"], vars=VECTORS, fastmath=True)
    assert repr(totals) == "<eqsat kernel (x: float32[n], i: index) -> float32, index, fastmath>"


@pytest.mark.parametrize("size", [2**32, 10**400], ids=["square", "side"])
def test_a_tensor_with_more_elements_than_an_index_counts_is_refused(size):
    with pytest.raises(eqsat.LimitError, match="elements"):
        eqsat.compile("sum(x, axis=0)", vars={"x": f"float32[{size}, {size}]"})


def test_a_kernel_pickles(kernel):
    copy = pickle.loads(pickle.dumps(kernel))
    np.testing.assert_array_equal(copy(y=Y, x=X), X * Y + X, strict=True)


class Foreign:
    """An array of another library, which offers DLPack and nothing else."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)


def test_arrays_come_in_through_dlpack(kernel):
    for result in (kernel(Foreign(X), Y), kernel(y=Foreign(Y), x=Foreign(X), n=37)):
        np.testing.assert_array_equal(result, X * Y + X, strict=True)
    with pytest.raises(ArgumentError, match="dtype"):
        kernel(Foreign(X.astype("f8")), Y)
    with pytest.raises(ArgumentError, match="DLPack"):
        kernel(Foreign(X.astype(">f4")), Y)


def test_the_disk_cache_tells_requests_apart(tmp_path, monkeypatch):
    monkeypatch.setenv("EQSAT_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("EQSAT_CACHE_MB", "10")
    requests = [
        ("i - j", {}),
        (["i - j"], {}),
        ("i - j", {"vars": {"j": "index", "i": "index"}}),
        ("i - j", {"vars": {"i": (0, 9)}}),
        ("i - j", {"assume": "i > j"}),
        ("i - j", {"fastmath": True}),
        ("i - j", {"builtin_rules": False}),
        ("i - j", {"costs": {"sub": 9}}),
    ]
    for expr, options in requests * 2:
        eqsat.compile(expr, **options)
    assert len(list(tmp_path.iterdir())) == len(requests) - 1  # A list of one needs no other code.


def test_simplifying_adds_no_overflow():
    power = eqsat.compile("i * i % 1000003 * i % 1000003 * i % 1000003", vars={"i": (0, 99_999)})
    assert power(99_999) == 99_999**4 % 1_000_003
    middle = eqsat.compile("lo + (hi - lo) // 2")
    assert middle(lo=2**62, hi=2**62 + 2) == 2**62 + 1
    with pytest.raises(OverflowError):
        middle(lo=-(2**63), hi=-1 + 2**64)


def test_the_expression_is_simplified_first():
    kernel = eqsat.compile("i // j * j + i % j")
    assert "//" not in str(kernel)
    assert kernel(i=-7, j=2) == -7


def test_an_index_raises_only_where_python_would():
    kernel = eqsat.compile("where(j != 0, (i // j) * (i // j), 0) + i // k")
    assert kernel(i=7, j=0, k=1) == 7
    with pytest.raises(ZeroDivisionError):
        kernel(i=7, j=1, k=0)


def test_a_list_gives_a_tuple_of_fresh_arrays():
    first, second, total = eqsat.compile(["x", "x", "sum(y)"], vars=VECTORS)(X, Y)
    assert not np.shares_memory(first, X)
    assert not np.shares_memory(first, second)
    assert total == pytest.approx(Y.sum())
    assert len(eqsat.compile(["x"], vars=VECTORS)(x=X, y=Y)) == 1


def test_assumptions_are_checked_at_each_call():
    kernel = eqsat.compile("x[i]", vars=VECTORS, assume=["0 <= i", "i < n"])
    assert kernel(x=X, i=36) == X[36]
    with pytest.raises(ArgumentError, match="i < n"):
        kernel(x=X, i=37)


@pytest.mark.parametrize(
    ("view", "layout"),
    [
        (lambda a: a, Layout((0, 1, 2), 3)),
        (lambda a: a.T, Layout((2, 1, 0), 3)),
        (lambda a: a[::2], Layout((0, 1, 2), 2)),
        (lambda a: a[:, :, 1:], Layout((0, 1, 2), 1)),
        (lambda a: a[:, :, ::-1], Layout((0, 1, 2), 0)),
        (lambda a: np.broadcast_to(a[:, :1], a.shape), Layout((1, 0, 2), 1)),
    ],
)
def test_layout_of(view, layout):
    assert layout_of(view(np.zeros((4, 5, 6)))) == layout


@pytest.mark.parametrize("shape", [(), (5,)])
def test_a_term_whose_tree_would_have_2_to_the_60_leaves_compiles_prints_and_pickles(shape):
    term = x = eqsat.var("x", "float64", shape)
    expected = values = np.full(shape, 0.25)
    for _ in range(60):
        term, expected = term * term - x, expected * expected - values
    kernel = eqsat.compile(term)
    assert len(str(kernel)) < 10_000
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(kernel))(values), expected)
