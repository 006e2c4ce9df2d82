import os
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.native import kernel_of, whole_numbers

from eqsat.errors import Error
from eqsat.llvm.host.runtime import configure_threads

ROW_SUMS = """
    def f(x: float64[n, m] @ layout((0, 1), dense=1), scale: float64):
        out = allocate(float64[n])
        for i in parallel(n):
            row = allocate(float64[m])
            for j in vector(m):
                row[j] = x[i, j] * scale
            out[i] = 0.0
            for k in vector(m):
                reduce_add(out[i], row[k])
        return out
"""
X = whole_numbers((997, 203), "f8")


@pytest.fixture(autouse=True)
def four_threads(monkeypatch):
    monkeypatch.setenv("EQSAT_NUM_THREADS", "4")
    yield
    monkeypatch.undo()
    configure_threads()


@pytest.mark.parametrize("threads", ["1", " 3 "])
def test_any_number_of_threads(monkeypatch, threads):
    monkeypatch.setenv("EQSAT_NUM_THREADS", threads)
    kernel = kernel_of(ROW_SUMS)
    for x in (X, X[:0], X[:1], X[:, :5], np.ones((2, 99_999))):
        np.testing.assert_array_equal(kernel(x, 2.0), 2 * x.sum(axis=1))


@pytest.mark.parametrize("setting", ["0", "-1", "many"])
def test_a_bad_thread_count(monkeypatch, setting):
    monkeypatch.setenv("EQSAT_NUM_THREADS", setting)
    with pytest.raises(Error, match="EQSAT_NUM_THREADS"):
        kernel_of(ROW_SUMS)


def test_concurrent_callers():
    kernel, expected = kernel_of(ROW_SUMS), X.sum(axis=1)
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda scale: kernel(X, float(scale)), range(200)))
    np.testing.assert_array_equal(results, np.outer(range(200), expected))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::RuntimeWarning")
def test_after_fork():
    kernel = kernel_of(ROW_SUMS)
    expected = kernel(X, 1.0)
    child = os.fork()
    if child == 0:
        try:
            os._exit(
                any((each(X, 1.0) != expected).any() for each in (kernel, kernel_of(ROW_SUMS)))
            )
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0


def test_the_earliest_failure_is_raised():
    kernel = kernel_of("""
        def f(x: int8[n]):
            for i in parallel(n):
                if x[i] == 1:
                    raise KeyError('early')
                if x[i] == 2:
                    raise ValueError('late')
    """)
    x = np.zeros(1_000_000, "i1")
    x[60_000], x[60_001:] = 1, 2
    for _ in range(20):
        with pytest.raises(KeyError):
            kernel(x)


@pytest.mark.parametrize("dtype", ["int32", "float32"])
@pytest.mark.parametrize("inner", ["range", "vector"])
def test_atomic_stores(dtype, inner):
    kernel = kernel_of(f"""
        def f(x: uint8[n, m], counts: {dtype}[9], most: {dtype}[1]):
            for i in parallel(n):
                for j in {inner}(m):
                    atomic_add(counts[index(x[i, j])], {dtype}(1))
                    atomic_max(most[0], {dtype}(i))
    """)
    x, counts, most = X.astype("u1"), np.zeros(9, dtype), np.zeros(1, dtype)
    kernel(x, counts, most)
    assert counts.tolist() == np.bincount(x.ravel()).tolist()
    assert most == len(x) - 1


def test_recursion_on_a_worker():
    kernel = kernel_of("""
        def f(out: index[n], depth: index):
            for i in parallel(n):
                call(count(depth), r=index)
                out[i] = r + i

        def count(k: index):
            if k == 0:
                return 0
            call(count(k - 1), r=index)
            return r + 1
    """)
    out = np.zeros(500, "i8")
    kernel(out, 900)
    assert out.tolist() == list(range(900, 1400))
    with pytest.raises(RecursionError):
        kernel(out, -1)


def test_the_gil_is_released():
    kernel = kernel_of("""
        def f(flags: int64[2]):
            atomic_add(flags[0], 1)
            for i in range(2000000000):
                atomic_add(flags[1], 0)
                if flags[1] != 0:
                    return True
            return False
    """)
    flags = np.zeros(2, "i8")

    def answer():
        while not flags[0]:
            pass
        flags[1] = 1

    thread = threading.Thread(target=answer)
    thread.start()
    assert kernel(flags)
    thread.join()
