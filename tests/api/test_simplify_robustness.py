"""Deep nesting, threads, fork and Ctrl-C."""

import _thread
import functools
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import eqsat
from eqsat import ops
from eqsat.egraph import engine
from eqsat.rulefile import parse_rules

x, y, f = eqsat.var("x"), eqsat.var("y"), eqsat.var("f", "float32")


def iterated(step, start, count):
    return functools.reduce(step, range(count), start)


@pytest.mark.parametrize(
    "step",
    [
        lambda e, k: e // 2 + y,
        lambda e, k: ops.max(e + 1, y * k),
        lambda e, k: ops.where(ops.ne(y, k), e // (y - k), 0),
        lambda e, k: (e * e + 1) % 1000,
    ],
)
def test_nesting_past_pythons_recursion_limit_keeps_the_value(step):
    expr, point = iterated(step, x, 600), {"x": 12345, "y": 7}
    result = eqsat.simplify(expr, max_nodes=100)
    assert eqsat.evaluate(result, point) == eqsat.evaluate(expr, point)


def round_off(divisor):
    return str(eqsat.simplify(f"x // {divisor} * {divisor} + x % {divisor} + {divisor}"))


def test_eight_threads_at_once():
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(round_off, range(2, 100))) == [f"x + {k}" for k in range(2, 100)]


FORK = """
import os, signal, sys, threading
import eqsat
from eqsat.egraph import engine

def work():
    assert str(eqsat.simplify("min(x // 4 * 4 + x % 4, y)")) == "min(x, y)"

def work_and_stay():
    work()
    has_worked.set()
    threading.Event().wait()

has_worked = threading.Event()
threading.Thread(target=work_and_stay, daemon=True).start()
has_worked.wait()
work()
if os.fork():
    sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
signal.alarm(60)
thread = threading.Thread(target=work)
thread.start()
thread.join()
engine._STEPS_A_LIFE = 1
work()
work()
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_can_end_a_thread_outlive_an_engine_and_exit():
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", FORK]
    child = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert (child.returncode, child.stderr) == (0, "")


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_an_interrupted_search_leaves_nothing_behind():
    rules = parse_rules("[float]\nregroup: x + y + z <=> x + (y + z)", trust=True)
    total = functools.reduce(lambda e, k: e + eqsat.var(f"f{k}", "float32"), range(30), f)
    stopped = threading.Event()

    def press_ctrl_c():
        # Python drops an interrupt that lands in a weak reference's callback, so keep pressing.
        while not stopped.wait(0.5):
            _thread.interrupt_main()

    with pytest.raises(KeyboardInterrupt):
        try:
            threading.Thread(target=press_ctrl_c, daemon=True).start()
            eqsat.simplify(total, rules=rules, max_nodes=500_000, max_iterations=1000)
        finally:
            stopped.set()
    assert round_off(4) == "x + 4"


def test_engines_are_replaced_since_egglog_frees_nothing(monkeypatch):
    monkeypatch.setattr(engine, "_STEPS_A_LIFE", 3)
    monkeypatch.setattr(engine, "_MAX_REMEMBERED_ROWS", 0)  # A remembered answer takes no step.
    made = []
    original = engine.Engine.__init__
    monkeypatch.setattr(engine.Engine, "__init__", lambda self: made.append(original(self)))
    assert [round_off(k) for k in range(2, 12)] == [f"x + {k}" for k in range(2, 12)]
    assert len(made) >= 3
