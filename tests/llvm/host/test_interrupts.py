"""Each kernel here would run for minutes, and a signal must end it."""

import signal

import numpy as np
import pytest
from support.native import assert_agrees, kernel_of, whole_numbers

import eqsat
from eqsat.llvm.codegen import iteration
from eqsat.llvm.host.runtime import configure_threads

pytestmark = pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs timer signals")

STEP = "x[0] = x[0] * 3 + 1"
BODIES = {
    "while": "while True:\n    pass",
    "counted": f"for i in range(n):\n    {STEP}",
    "fixed": f"for i in range(1000000000000):\n    {STEP}",
    "vector": "for i in vector(n):\n    reduce_add(x[0], int64(i * 7 % 5))",
    "nested": "for i in range(n):\n    for j in vector(m):\n        x[j] = x[j] * 3 + 1",
    "fixed nest": "for i in range(9000):\n for j in range(9000):\n  for k in range(9000):\n   "
    + STEP,
    "break": "for i in range(n):\n for j in range(m):\n  if x[j] == 7:\n   break\n  x[j] = 1",
    "diverging": "for i in vector(m):\n for j in range(i, n):\n  x[i] = x[i] * 3 + 1",
    "recursion": "call(tree(x, 60))",
    "return": "for i in range(n):\n    call(search(x))",
    "parallel": "for i in parallel(n):\n    atomic_add(x[0], 1)",
    "many parallel": "for i in range(n):\n for j in parallel(m):\n  x[j] = x[j] * 3 + 1",
    # The caller soon has nothing to do but wait for a worker.
    "uneven": "for i in parallel(2):\n for j in range(20000000 + i * n):\n  x[i] = x[i] * 3 + 1",
}
CALLEES = """
def tree(x: int64[m], depth: index):
    x[0] = x[0] * 3 + 1
    if depth > 0:
        call(tree(x, depth - 1))
        call(tree(x, depth - 1))

def search(x: int64[m]):
    for j in range(m):
        x[j] = x[j] * 3 + 1
        if j == m - 2:
            return
"""


@pytest.fixture(autouse=True)
def timer(monkeypatch):
    monkeypatch.setenv("EQSAT_NUM_THREADS", "3")
    previous = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    yield
    signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    signal.signal(signal.SIGVTALRM, previous)
    monkeypatch.undo()
    configure_threads()


def assert_is_interrupted(function, x, n):
    """The function sets the last element of `x` to 7 if it gets to its end."""
    with pytest.raises(KeyboardInterrupt):
        # Python drops an interrupt that lands in a callback of the collector, so the timer repeats.
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.1, 2)
        function(x, n)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    assert x[-1] != 7


@pytest.mark.parametrize(
    ("name", "optimize"),
    [(name, False) for name in BODIES] + [("while", True), ("recursion", True)],
)
def test_a_signal_ends_a_kernel(name, optimize):
    body = f"{BODIES[name]}\nx[m - 1] = 7".replace("\n", "\n    ")
    kernel = kernel_of(f"def f(x: int64[m], n: index):\n    {body}\n{CALLEES}", optimize=optimize)
    assert_is_interrupted(kernel, np.zeros(300_000, "i8"), 10**12)


def test_a_signal_ends_a_scripted_loop_and_the_function_still_works():
    @eqsat.script
    def count(x, n):
        total = 0
        for i in range(n):
            total += i % 3
        x[-1] = 7
        return total

    count(np.zeros(1, "i8"), 1)
    assert_is_interrupted(count, np.zeros(1, "i8"), 10**12)
    assert count(np.zeros(1, "i8"), 30_000_001) == 30_000_000


def test_a_failure_ends_the_later_iterations_of_a_parallel_loop():
    kernel = kernel_of("""
        def f(x: int64[2], n: index):
            for i in parallel(2):
                for j in range(20000000 + i * n):
                    x[i] = x[i] * 3 + 1
                raise KeyError('first')
    """)
    with pytest.raises(KeyError):
        kernel(np.zeros(2, "i8"), 10**12)


@pytest.mark.parametrize("optimize", [False, True])
def test_strips_do_not_change_a_loop(monkeypatch, optimize):
    monkeypatch.setattr(iteration, "FULL", 40)
    monkeypatch.setattr(iteration, "BRIEF", 0)
    text = """
        def f(x: int64[n], total: int64[2], first: index):
            for i in vector(n, lanes=4):
                reduce_add(total[0], x[i])
                x[i] = x[i] + 1
            for j in range(first, first + n):
                total[1] = total[1] * 3 + x[j - first]
                if j == 50:
                    break
    """
    calls = [
        (whole_numbers(n, "i8"), np.zeros(2, "i8"), first)
        for n, first in [(0, 0), (3, 0), (99, -9), (70, 2**63 - 71)]
    ]
    assert "umin" in assert_agrees(text, *calls, optimize=optimize).llvm_ir
