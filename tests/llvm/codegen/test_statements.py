import numpy as np
import pytest
from support.native import assert_agrees, kernel_of, whole_numbers

from eqsat.errors import (
    ArgumentError,
    DomainError,
    IndexOverflowError,
    LimitError,
    ShapeError,
    TypeCheckError,
)

both_pipelines = pytest.mark.parametrize("optimize", [False, True])


@both_pipelines
def test_jumps(optimize):
    text = """
        def f(x: int64[n], limit: index):
            steps = allocate(index)
            steps[()] = 0
            for i in range(n):
                if x[i] == 0:
                    continue
                while True:
                    if x[i] == 1:
                        break
                    x[i] = where(x[i] % 2 == 0, x[i] // 2, 3 * x[i] + 1)
                    steps[()] = steps[()] + 1
                    if steps[()] == limit:
                        return i, -1.0
                if steps[()] == 3:
                    raise ValueError('three')
                if i == 9:
                    break
            return steps[()], 2.5
    """
    x = whole_numbers(12, "i8")
    assert_agrees(text, (x, 20), (x, 999), (x[:0], 1), (np.array([8]), 9), optimize=optimize)


@both_pipelines
def test_loads_follow_stores(optimize):
    text = """
        def f(x: int32[n], y: int32[m]):
            first: int32 = x[0]
            for i in range(n):
                for j in range(m):
                    y[j] = y[j] + x[0] + y[0]
                if x[i] > 3:
                    x[0] = x[0] + 1
                x[i] = x[0] + first
    """
    x = whole_numbers(6, "i4")
    assert_agrees(text, (x, x[:4].copy()), (x, x[:0].copy()), optimize=optimize)


@both_pipelines
@pytest.mark.parametrize(
    "expression",
    [
        "a + b",
        "a * b - 1",
        "-a",
        "a // b",
        "a % b + 1",
        "where(b != 0 and a // b > 1, a % b, 1 << a)",
        "where(b == 0 or a % b == 0, 1, 0)",
        "wrap_index(a, b)",
    ],
)
def test_index_failures(expression, optimize):
    kernel = kernel_of(f"def f(a: index, b: index):\n    return {expression}", optimize=optimize)
    scope = {
        "where": lambda condition, then, otherwise: then() if condition else otherwise(),
        "wrap_index": lambda a, b: range(b)[a],
    }
    lazy = expression.replace(", a % b, 1 << a", ", lambda: a % b, lambda: 1 << min(a, 64)")
    lazy = lazy.replace(", 1, 0", ", lambda: 1, lambda: 0")
    for a in (0, 7, -3, 2**63 - 1, -(2**63)):
        for b in (0, 2, 9):
            try:
                expected = np.int64(eval(lazy, scope | {"a": a, "b": b}))
            except (ArithmeticError, IndexError, ValueError) as error:
                with pytest.raises(type(error)):
                    kernel(a, b)
            else:
                assert kernel(a, b) == expected


def test_bounds_remove_checks():
    text = "def f(a: index{}):\n    return (a * a + 5) // (a + 1)"
    assert "overflow" in kernel_of(text.format("")).llvm_ir
    assert "overflow" not in kernel_of(text.format("(0, 1000)")).llvm_ir


def test_a_deep_expression():
    steps = "".join(
        f"    v{k + 1} = where(v{k} > x[1], v{k} - x[2], v{k} + 3)\n" for k in range(1200)
    )
    kernel = kernel_of(f"def f(x: int32[3]):\n    v0 = x[0]\n{steps}    return v1200")
    value = 1
    for _ in range(1200):
        value += -7 if value > 50 else 3
    assert kernel(np.array([1, 50, 7], "i4")) == value


def test_impossible_allocations():
    kernel = kernel_of("""
        def f(a: index, b: index):
            t = allocate(float64[a, b])
            return t
    """)
    assert kernel(0, 3).shape == (0, 3)
    with pytest.raises(DomainError):
        kernel(-1, -1)
    for sizes in [(2**62, 1), (2**40, 2**40), (2**24, 2**24)]:
        with pytest.raises(LimitError, match="no room for the buffer t"):
            kernel(*sizes)


def test_an_error_frees_the_buffers():
    kernel = kernel_of("""
        def f(n: index, fail: bool):
            t = allocate(uint8[n])
            if fail:
                raise ValueError('no')
            return t
    """)
    # A freed block of this size is kept, and handed out again.
    address = kernel(1_234_567, False).ctypes.data
    with pytest.raises(ValueError, match="no"):
        kernel(1_234_567, True)
    assert kernel(1_234_567, False).ctypes.data == address


@both_pipelines
def test_recursion(optimize):
    text = """
        def total(x: int64[n], k: index):
            if k == 0:
                return 0
            call(total(x, k - 1), rest=index)
            x[0] = x[0] + 1
            return rest + k
    """
    kernel = assert_agrees(text, (np.zeros(2, "i8"), 30), optimize=optimize)
    assert kernel(np.zeros(1, "i8"), 2000) == 2001000
    with pytest.raises(RecursionError):
        kernel(np.zeros(1, "i8"), -1)


@both_pipelines
def test_calls_pass_and_return_buffers(optimize):
    text = """
        def f(x: float32[n]):
            for i in range(3):
                call(doubled(x), m=index, y=float32[m])
                x[0] = y[m - 1]
            call(doubled(x), k=index, z=float32[k])
            return z, x

        @private
        def doubled(a: float32[n]):
            out = allocate(float32[2 * n])
            for i in range(2 * n):
                out[i] = a[i // 2] + a[0]
            return 2 * n, out
    """
    assert_agrees(text, (whole_numbers(5, "f4"),), optimize=optimize)


def test_a_callee_checks_its_arguments():
    kernel = kernel_of("""
        def f(x: float32[n]):
            call(g(x))

        def g(a: float32[4]):
            a[3] = 1.0
    """)
    with pytest.raises(ArgumentError, match="do not suit g"):
        kernel(np.zeros(2, "f4"))


def external_kernel(function):
    text = """
        def f(x: float64[n, n]):
            t = allocate(float64[n, n])
            external('g', [x, x.T], out=[t])
            t[0, 0] = t[0, 0] + 1.0
            return t
    """
    return kernel_of(text, {"g": function})


@pytest.mark.parametrize("function", [np.matmul, np.subtract])
def test_external_calls(function):
    x = whole_numbers((5, 5), "f8")
    expected = function(x, x.T)
    expected[0, 0] += 1
    np.testing.assert_array_equal(external_kernel(function)(x), expected)


@pytest.mark.parametrize(
    ("function", "error"),
    [
        (np.linalg.solve, np.linalg.LinAlgError),
        (lambda a, b: a[0], ShapeError),
        (lambda a, b: a > b, TypeCheckError),
    ],
)
def test_external_failures(function, error):
    with pytest.raises(error):
        external_kernel(function)(np.ones((3, 3)))


@both_pipelines
def test_views_alias_what_was_located(optimize):
    text = """
        def f(x: int64[n]):
            op(locate(x), address=index, stride=index)
            op(reallocate(0, 8 * n), block=index)
            for i in range(n):
                op(view(address + 8 * i), element=int64)
                op(view(block, stride), copy=int64[n])
                element[()] = x[0] + 1
                copy[i] = x[0] + x[i]
            op(view(block + 8 * (n - 1)), last=int64)
            result: int64 = last[()]
            op(release(block))
            return result
    """
    kernel, x = kernel_of(text, optimize=optimize), np.zeros(3, "i8")
    assert kernel(x) == 3
    assert x.tolist() == [1, 2, 2]
    assert kernel.entry(np.broadcast_to(x, 3)) is NotImplemented


def test_an_index_past_64_bits_fails_only_where_it_is_reached():
    kernel = kernel_of(f"def f(a: index):\n    return where(a > 0, a % {10**30}, 7)")
    assert kernel(0) == 7
    for argument in (1, -(2**70)):
        with pytest.raises(IndexOverflowError):
            kernel(argument)
