"""First calls, which simplify and compile, from many threads and across a fork."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import eqsat
from eqsat.lazy import cached_property

X = np.arange(200_000, dtype=np.float64)


def first_call(scale):
    jitted = eqsat.jit(lambda x: (x * scale + x * 0).sum(), fastmath=True)
    return jitted(X) == scale * X.sum()


def test_first_calls_from_eight_threads(tmp_path, monkeypatch):
    monkeypatch.setenv("EQSAT_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("EQSAT_CACHE_MB", "1")
    shared, barrier = eqsat.jit(lambda x: np.sqrt(x * x)), threading.Barrier(8)

    def work(number):
        barrier.wait()
        return (shared(X) == X).all() and first_call(2 + number // 2)

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(work, range(8)))
    assert shared.info().kernels == 1


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::RuntimeWarning")
def test_a_fork_while_another_thread_compiles():
    assert first_call(9)
    with ThreadPoolExecutor(1) as pool:
        compiling = pool.map(first_call, range(10, 16))
        for scale in range(20, 23):
            child = os.fork()
            if child == 0:
                try:
                    os._exit(not first_call(scale))
                finally:
                    os._exit(2)
            assert os.waitpid(child, 0)[1] == 0
        assert all(compiling)


def test_no_thread_holds_a_lock_while_it_computes_a_cached_property():
    """A fork at that moment would leave the lock held in the child."""
    barrier = threading.Barrier(2, timeout=60)

    class Meeting:
        @cached_property
        def place(self):
            return barrier.wait()

    with ThreadPoolExecutor(2) as pool:
        assert set(pool.map(lambda each: each.place, [Meeting(), Meeting()])) == {0, 1}
