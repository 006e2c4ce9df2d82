"""`script` and `schedule` get their threads from one analysis, and it never allows a race."""

import itertools
import random
import subprocess
import sys

import numpy as np
import pytest
from support.programs import function_from
from support.scripting import assert_agrees

import eqsat
from eqsat.analysis.dependence.queries import Dependences, across
from eqsat.ir.statements import For, LoopKind, walk
from eqsat.passes import parse_module
from eqsat.passes.lowering.independent import with_independent_loops_marked


def nest(statement, inner="range(512)"):
    return function_from(
        f"def program(a, b):\n for i in range(1, 64):\n  for j in {inner}:\n   {statement}"
    )


def arrays():
    return np.arange(64.0 * 1024), np.arange(64.0 * 512).reshape(64, 512)


def has_threads(function, *args, disjoint=True):
    entry = eqsat.script(function).ir(*args).functions[0]
    stmts = walk(with_independent_loops_marked(entry, disjoint=disjoint).body)
    return any(isinstance(stmt, For) and stmt.kind is LoopKind.PARALLEL for stmt in stmts)


NESTS = {
    "a flat index": (nest("a[i*512 + j] = b[i, j] * 2"), True),
    "a flat index, backwards": (nest("a[(63 - i)*512 + j] = b[i, j]"), True),
    "a row's own neighbours": (nest("a[i*1024 + j] = a[i*1024 + j + 512]"), True),
    "odd from even": (nest("a[2*i + 128*j + 1] = a[2*i + 128*j]", "range(500)"), True),
    "a triangle from the other": (nest("b[i, j] = b[j, i]", "range(i)"), True),
    "rows that overlap by one": (nest("a[i*511 + j] = b[i, j]"), False),
    "the row before": (nest("b[i, j] = b[i - 1, j]"), False),
    "the last of the row before": (nest("a[i*512 + j] = a[i*512 + j - 1]"), False),
    "two iterations to a row": (nest("b[i // 2, j] += 1"), False),
    "one row": (nest("a[j] += b[i, j]"), False),
}


@pytest.mark.parametrize(("function", "is_independent"), NESTS.values(), ids=NESTS)
def test_script_and_schedule_agree(function, is_independent):
    scheduled = eqsat.schedule(eqsat.script(function), *arrays()).auto()
    assert (".parallel(" in scheduled.calls) == is_independent
    assert has_threads(function, *arrays()) == is_independent
    assert_agrees(eqsat.script(function), function, arrays)


def test_arguments_that_may_overlap_get_no_threads():
    assert not has_threads(NESTS["a flat index"][0], *arrays(), disjoint=False)


def relax(first, second, steps, should_share):
    old, new = first, second
    for _ in range(steps):
        for i in range(1, 299):
            for j in range(300):
                new[i, j] = old[i - 1, j] + old[i + 1, j]
        old, new = new, old
        if should_share:
            old = new


def swap(first, second, steps):
    old, new = first, second
    for _ in range(steps):
        for i in range(1, 299):
            for j in range(300):
                new[i, j] = old[i - 1, j] + old[i + 1, j]
        old, new = new, old


def test_swapped_arrays_stay_apart_unless_they_may_meet():
    first, second = np.ones((2, 300, 300))
    assert has_threads(swap, first, second, 3)
    assert not has_threads(relax, first, second, 3, True)
    assert_agrees(eqsat.script(swap), swap, (first, second, 3))
    assert_agrees(eqsat.script(swap), swap, lambda: (both := np.ones((300, 300)), both, 3))


def itself(array, depth):
    return array if depth == 0 else itself(array, depth - 1)


def shift(source, target, depth):
    out = itself(target, depth)
    for i in range(1, 300):
        for j in range(300):
            out[i, j] = source[i - 1, j] + 1


def test_an_argument_that_comes_back_from_a_call_may_overlap_another():
    assert_agrees(eqsat.script(shift), shift, lambda: (both := np.ones((300, 300)), both, 2))


def test_a_symbolic_stride_needs_no_isl():
    program = """
import sys, eqsat
eqsat.schedule('''
def f(a: float64[k], b: float64[n, m]):
    for i in range(n):
        for j in range(m):
            a[i*m + j] = b[i, j]
''').parallel("i")
assert "islpy" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize("seed", range(4))
def test_independent_iterations_never_meet(seed):
    """The oracle lists the elements that each iteration touches."""
    rng, found = random.Random(seed), 0
    for _ in range(60):
        stride = rng.choice(["-4", "-3", "1", "3", "4", "n", "-n", "(n - 2)"])
        write, read = (
            f"100 + {stride}*i + {rng.choice(['j', '-j', '2*j', 'j // 2', '0', 'i % 2'])} + {shift}"
            for shift in (0, rng.choice([-4, -1, 0, 0, 1, 30]))
        )
        stop = rng.choice(["3", "4", "n", "i"])
        text = f"def f(a: int64[300], n: index):\n for i in range(5):\n  for j in range({stop}):\n"
        (function,) = parse_module(f"{text}   a[{write}] = a[{read}]").functions
        loop, dependences = function.body.stmts[0], Dependences(function)
        accesses = dependences.inside(loop)
        is_free = dependences.conflict(accesses, accesses, 0, across(loop)) is None
        assert is_free or not dependences.is_independent(loop, 0)
        found += is_free
        for n in range(-2, 6) if is_free else ():

            def touched(index, i, n=n, stop=stop):
                count = eval(stop, {"i": i, "n": n})
                return {eval(index, {"i": i, "j": j, "n": n}) for j in range(count)}

            for one, other in itertools.permutations(range(5), 2):
                assert not touched(write, one) & (touched(write, other) | touched(read, other))
    assert found


def test_a_question_about_one_nest_reads_no_other_but_knows_what_they_write():
    (function,) = parse_module("""
def f(a: int64[99], b: index[1]):
    k: index = b[0]
    for i in range(1):
        b[i] = 1
    for j in range(9):
        a[k + j] = a[b[0] + j]
""").functions
    _, earlier, loop = function.body.stmts
    dependences = Dependences(function)
    assert not dependences.is_independent(loop, 0)
    assert earlier.var not in dependences.accesses.depths


def test_an_argument_is_not_taken_for_the_memory_that_is_reached_by_address():
    def fill(memory, b):
        for i in range(len(b)):
            b[i] = memory[0] + 1

    expected, actual = np.zeros((2, 64), np.uint8)
    fill(expected[3:4], expected)
    eqsat.script(fill)(actual[3:4], actual)
    assert np.array_equal(actual, expected)
