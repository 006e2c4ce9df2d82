import gc
import pickle
import sys

import numpy as np
import pytest
from support.native import kernel_of, whole_numbers

from eqsat.errors import ArgumentError, LimitError
from eqsat.ir import DType

ADD = """
    def f(x: float32[n, 3]{layout}, y: float32[n], k: index(0, 9)):
        out = allocate(float32[n, 3])
        for j in range(3):
            for i in vector(n):
                out[i, j] = x[i, j] + y[i] * float32(k)
        return out
"""
COPY = """
    def f(x: int64[n], out: int64[n]):
        for i in range(n):
            out[i] = x[i] + 1
"""
X, Y = whole_numbers((40, 3), "f4"), whole_numbers(40, "f4")


@pytest.fixture(scope="module")
def add():
    return kernel_of(ADD.format(layout=""))


def unaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


@pytest.mark.parametrize(
    "x", [X.astype(">f4"), np.asfortranarray(X), unaligned(X), X.tolist(), X.view(np.memmap)]
)
def test_other_forms_are_converted(add, x):
    assert add.entry(x, Y, 2) is NotImplemented
    np.testing.assert_array_equal(add(x, Y, 2), X + 2 * Y[:, None])


@pytest.mark.parametrize(
    "arguments",
    [
        (X, Y),
        (X.astype("f8"), Y, 2),
        (X[:, :2].copy(), Y, 2),
        (X, Y[1:], 2),
        (X, X, 2),
        (X, Y, 10),
        (X, Y, 2**70),
        (X, Y, 2.0),
        (None, Y, 2),
        (np.ma.masked_less(X, 3), Y, 2),
    ],
)
def test_wrong_arguments(add, arguments):
    assert add.entry(*arguments) is NotImplemented
    with pytest.raises(ArgumentError):
        add(*arguments)


@pytest.mark.parametrize(
    ("layout", "x"),
    [
        ("(1, 0), dense=2", np.asfortranarray(X)),
        ("(0, 1), dense=1", np.hstack([X, X])[::-1, 1:4]),
        ("(0, 1), dense=0", X[::-1, ::-1]),
        ("(0, 1), dense=0", np.broadcast_to(np.float32(3), X.shape)),
    ],
)
def test_layouts(layout, x):
    kernel = kernel_of(ADD.format(layout=f" @ layout({layout})"))
    np.testing.assert_array_equal(kernel.entry(x, Y, 1), x + Y[:, None])
    assert (kernel.entry(X[:, ::-1], Y, 1) is NotImplemented) == ("dense=0" not in layout)


@pytest.mark.parametrize("dtype", [each for each in DType if each is not DType.INDEX])
def test_scalars_keep_their_type(dtype):
    kernel, one = kernel_of(f"def f(a: {dtype}):\n    return a"), dtype.numpy.type(1)
    for argument in (one, np.array(one)):
        result = kernel.entry(argument)
        assert type(result) is type(one)
        assert result == one


def test_weak_results_are_pythons_own():
    results = kernel_of("def f(a: index):\n    return a, a / 2, a > 2")(3)
    assert [(type(each), each) for each in results] == [(int, 3), (float, 1.5), (bool, True)]


@pytest.mark.parametrize("rows", [0, 2, 50_000])
def test_results_are_ordinary_arrays(add, rows):
    result = add(np.ones((rows, 3), "f4"), np.ones(rows, "f4"), 1)
    assert result.flags.owndata and result.flags.writeable and result.base is None
    assert pickle.loads(pickle.dumps(result)).shape == (rows, 3)
    result.resize(3 * rows + 5, refcheck=False)
    assert result.tolist() == [2] * 3 * rows + [0] * 5


def test_the_entry_and_its_results_outlive_the_kernel():
    entry = kernel_of(ADD.format(layout="")).entry
    gc.collect(0)
    result = entry(X, Y, 0)
    del entry
    np.testing.assert_array_equal(result, X)


def test_references_are_counted():
    kernel = kernel_of("""
        def f(x: float32[n]):
            t = allocate(float32[n])
            return x, t, t
    """)
    before = sys.getrefcount(Y), sys.getrefcount(Y.dtype)
    same, first, second = kernel(Y)
    assert same is Y and first is second
    del same, second
    assert sys.getrefcount(first) <= 2
    del first
    assert (sys.getrefcount(Y), sys.getrefcount(Y.dtype)) == before


def test_written_arguments():
    kernel, x, out = kernel_of(COPY), np.arange(4), np.zeros(8, "i8")
    kernel(x, out[::2])
    assert out.tolist() == [1, 0, 2, 0, 3, 0, 4, 0]
    with pytest.raises(ArgumentError, match="writable"):
        kernel(x, np.broadcast_to(x, 4))
    with pytest.raises(ArgumentError, match="overlaps"):
        kernel(out[:4], out[3:7])
    kernel(out[:4], out[4:])


def test_a_copied_argument_is_written_back_after_an_error():
    kernel = kernel_of("def f(x: int64[n]):\n    x[1] = 5\n    raise KeyError('late')")
    x = np.zeros(4, "i8")
    with pytest.raises(KeyError):
        kernel(x[::2])
    assert x.tolist() == [0, 0, 5, 0]


def test_an_argument_too_large_to_copy():
    with pytest.raises(LimitError, match="no room for a copy of x"):
        kernel_of(COPY.replace("out: int64[n]", "out: int64[m]"))(
            np.broadcast_to(1, 2**47), np.zeros(1, "i8")
        )


def test_only_a_written_argument_may_not_overlap():
    kernel = kernel_of("def f(a: int8[2], k: index, b: int8[2], c: int8[2], d: int8[2]): c[0] = 1")
    x, y = np.zeros((2, 2), "i1")
    assert kernel.entry(x, 0, x, y, x) is None
    for a, b, d in [(y, x, x), (x, y, x), (x, x, y)]:
        assert kernel.entry(a, 0, b, y, d) is NotImplemented


@pytest.mark.parametrize("optimize", [False, True])
def test_overlapping_arguments_on_request(optimize):
    x = np.zeros(99, "i8")
    kernel_of(COPY, disjoint=False, optimize=optimize)(x[:-1], x[1:])
    assert x.tolist() == list(range(99))


def test_the_bounds_of_elements_are_checked():
    kernel = kernel_of("def f(t: int8[4], k: int32(0, 3)[n]):\n    return t[index(k[0])]")
    assert kernel(np.arange(4, dtype="i1"), np.array([3], "i4")) == 3
    with pytest.raises(ArgumentError, match="bounds"):
        kernel(np.arange(4, dtype="i1"), np.array([10**9], "i4"))


def test_names_never_reach_llvm():
    kernel = kernel_of("def malloc(größe: float32[count], v1: float32):\n    größe[0] = v1")
    assert "größe" not in kernel.llvm_ir and "malloc" not in kernel.assembly
