"""A kernel with symbolic sizes chooses its plan again when they change enough to matter."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np
import pytest

import eqsat
from eqsat.api import planner
from eqsat.api.kernel import Kernel
from eqsat.api.simplify import Request
from eqsat.api.traced_kernels import blueprint_for
from eqsat.ir.statements import Allocate, walk

CHAIN = {"A": "float64[m, k]", "B": "float64[k, l]", "C": "float64[l, n]"}
LEFT_FIRST, RIGHT_FIRST = (2, 40, 50, 60), (60, 50, 40, 2)

pytestmark = pytest.mark.filterwarnings("error::eqsat.PerformanceWarning")


def factors(*sizes):
    rng = np.random.default_rng(0)
    return [rng.normal(size=shape) for shape in pairwise(sizes)]


def chain():
    return eqsat.compile("A @ B @ C", vars=CHAIN, fastmath=True)


def multiply(function, *sizes):
    a, b, c = factors(*sizes)
    np.testing.assert_allclose(function(a, b, c), a @ b @ c, atol=1e-9)


def grouping(kernel):
    """Which product is stored, read from its shape: that of A @ B has A's rows."""
    rows = kernel.plain.params[0].shape[0]
    stored = [each.buffer for each in walk(kernel.plain.body) if isinstance(each, Allocate)]
    return "left" if all(each.shape[0] == rows for each in stored) else "right"


def counted(monkeypatch, owner, name):
    calls, original = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *a, **k: calls.append(1) or original(*a, **k))
    return calls


@pytest.fixture
def searches(monkeypatch):
    blueprint_for.cache_clear()
    return counted(monkeypatch, Request, "for_kernel")


@pytest.fixture
def compilations(monkeypatch):
    return counted(monkeypatch, Kernel, "__init__")


def test_a_compiled_chain_follows_its_shapes_and_does_not_thrash(searches, compilations):
    kernel = chain()
    for _ in range(3):
        multiply(kernel, *LEFT_FIRST)
        assert grouping(kernel) == "left"
        multiply(kernel, *RIGHT_FIRST)
        assert grouping(kernel) == "right"
    multiply(kernel, 61, 51, 41, 3)
    assert len(searches) == 3
    multiply(kernel, 200, 100, 70, 1)
    assert (len(searches), len(compilations)) == (4, 2)


def test_a_jitted_chain_follows_its_shapes(searches):
    jitted = eqsat.jit(lambda a, b, c: a @ b @ c, fastmath=True)
    for sizes in [(5, 6, 7, 8), (20, 21, 22, 23), *[LEFT_FIRST, RIGHT_FIRST] * 12]:
        multiply(jitted, *sizes)
    assert grouping(jitted.lower(*factors(*LEFT_FIRST))) == "left"
    assert grouping(jitted.lower(*factors(*RIGHT_FIRST))) == "right"
    assert jitted.info() == (2, 3, None)
    # Another dtype passes the guards of the first trace, and must not make that one search.
    before = len(searches)
    jitted(*(each.astype(np.float32) for each in factors(300, 2, 300, 2)))
    assert len(searches) == before + 1


@pytest.mark.parametrize(
    ("text", "fastmath"),
    [
        ("exp(A) * 2.0 + A", True),
        ("sum(A * A, axis=1)", True),
        ("A @ B", True),
        ("A @ B @ C", False),
    ],
)
def test_terms_with_one_plan_call_the_machine_code_directly(text, fastmath):
    kernel = eqsat.compile(text, vars=CHAIN, fastmath=fastmath)
    assert kernel.entry is kernel._planner.latest.entry


def test_arguments_that_need_converting_get_the_right_plan_and_wrong_ones_none(searches):
    kernel = chain()
    a, b, c = factors(*RIGHT_FIRST)
    np.testing.assert_allclose(kernel(a.tolist(), np.asfortranarray(b), c), a @ b @ c)
    assert grouping(kernel) == "right"
    for wrong in [(c, b, a), (None, b, c), (a[0], b, c)]:
        with pytest.raises(eqsat.Error, match="is declared as"):
            kernel(*wrong)
    assert len(searches) == 2


def test_a_size_may_be_an_argument():
    declared = {"A": "float64[m, m]", "B": "float64[m, m]", "n": (0, None)}
    kernel = eqsat.compile("A @ B @ broadcast(A[:, 0, None], (m, n))", vars=declared, fastmath=True)
    a, b = factors(9, 9, 9)
    for n in (0, np.int64(1), 70):
        np.testing.assert_allclose(kernel(a, b, n), a @ b @ np.broadcast_to(a[:, :1], (9, n)))


def test_late_searches_wait_until_the_calls_have_paid_for_them(monkeypatch, searches):
    monkeypatch.setattr(planner, "PROMPT_SEARCHES", 2)
    monkeypatch.setattr(planner, "SEARCH_COST", 1e6)
    kernel = chain()
    multiply(kernel, *LEFT_FIRST)
    for n in (4, 8, 16, 32):
        multiply(kernel, n, n, n, n)
    assert len(searches) == 2
    for _ in range(100):
        multiply(kernel, *RIGHT_FIRST)
    assert (len(searches), grouping(kernel)) == (3, "right")


def test_the_number_of_kernels_is_bounded(monkeypatch, compilations):
    monkeypatch.setattr(planner, "MAX_KERNELS", 1)
    kernel = chain()
    multiply(kernel, *LEFT_FIRST)
    multiply(kernel, *RIGHT_FIRST)
    assert len(compilations) == 1


def test_plans_come_from_a_pickle_or_the_disk(monkeypatch, tmp_path, searches, compilations):
    monkeypatch.setenv("EQSAT_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("EQSAT_CACHE_MB", "10")

    def texts(kernel):
        return [multiply(kernel, *sizes) or str(kernel) for sizes in (LEFT_FIRST, RIGHT_FIRST)]

    first = chain()
    assert texts(first) == texts(chain())
    monkeypatch.setenv("EQSAT_CACHE_MB", "0")
    assert texts(first) == texts(pickle.loads(pickle.dumps(first)))
    assert (len(searches), len(compilations)) == (3, 2)


def test_threads_share_one_search(searches, compilations):
    kernel = chain()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda sizes: multiply(kernel, *sizes), [LEFT_FIRST, RIGHT_FIRST] * 8))
    assert (len(searches), len(compilations)) == (3, 2)
