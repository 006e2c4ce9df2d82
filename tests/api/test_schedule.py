"""`eqsat.schedule` as users meet it: names, arguments, the automatic schedule and the examples."""

import math
import runpy
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from support.random_tensors import RandomProgram
from support.schedules import Case, floats, integers, kinds, shapes

import eqsat
from eqsat import ScheduleError
from eqsat.api.kernel import Kernel
from eqsat.api.traced_kernels import layout_of
from eqsat.llvm import host_vector_bytes
from eqsat.loops.auto import auto_schedule
from eqsat.loops.lowering import lower
from eqsat.passes import parse_module

EXAMPLES = Path(__file__).parents[2] / "examples"


def twice(a, b, out):
    for i in range(len(a)):
        b[i] = a[i] * 2
    for i in range(len(a)):
        out[i] = b[i] + 1
    for i in range(len(a)):
        out[i] *= 3


def softmax(x):
    e = np.exp(x - x.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


@pytest.fixture(scope="module")
def case():
    return Case(twice, floats(7), floats(7), floats(7))


def test_a_name_that_is_used_twice_must_be_qualified(case):
    assert case.plain.loops == ("b.i", "i#2", "i#3")
    for name in ("i", "out.i"):
        with pytest.raises(ScheduleError, match=r"ambiguous.*i#2, i#3"):
            case.plain.vectorize(name)
    chosen = case.check(case.plain.vectorize("b.i").parallel("i#3"))
    assert list(kinds(chosen).values()) == ["vector", "serial", "parallel"]


@pytest.mark.parametrize(
    ("step", "cause"),
    [
        (lambda s: s.split("z", 2), "there is no loop z"),
        (lambda s: s.split(0, 2), "by its name"),
        *[(lambda s, n=n: s.split("b.i", n), "factor") for n in (0, -1, 2.5, True, 10**30, "q")],
        (lambda s: s.split("b.i", 2, names=("p", "p")), "p is taken"),
        (lambda s: s.split("b.i", 2, names=("p", "out")), "out is taken"),
        (lambda s: s.split("b.i", 2, names=("p", "a b")), "identifier"),
        (lambda s: s.split("b.i", 2, names="pq"), "list or a tuple"),
        (lambda s: s.split("b.i", 2, tail="long"), "a tail is one of"),
        (lambda s: s.reorder("b.i", "i#2"), "not inside one another"),
        (lambda s: s.reorder("b.i", "b.i"), "each of them once"),
        (lambda s: s.fuse_into("nothing", "i#2"), "there is no buffer nothing"),
        (lambda s: s.fuse_into("a", "b.i"), "nothing writes a"),
        (lambda s: s.vectorize("b.i", -4), "lanes"),
        (lambda s: s.compress("b"), "does not allocate"),
    ],
)
def test_a_malformed_step_says_why_and_changes_nothing(case, step, cause):
    before = str(case.plain)
    with pytest.raises(ScheduleError, match=cause):
        step(case.plain)
    assert (str(case.plain), case.plain.calls) == (before, "")


def test_a_kernel_checks_its_arguments(case):
    kernel, a = case.plain.vectorize("b.i").compile(), floats(8)
    kernel(a[:7], out=floats(7), b=floats(7))
    overlapping, longer = (a[:7], a[1:], floats(7)), (a, floats(8), floats(8))
    for bad in (overlapping, longer, (a[:7].astype(np.float32), floats(7), floats(7))):
        with pytest.raises(eqsat.Error):
            kernel(*bad)


def test_fastmath_can_be_given_to_the_schedule():
    @eqsat.script
    def total(x):
        t = 0.0
        for i in range(len(x)):
            t += x[i]
        return t

    x = np.arange(100.0)
    assert eqsat.schedule(total, x, fastmath=True).vectorize("i").compile()(x) == 4950


def test_only_compiled_functions_can_be_scheduled():
    with pytest.raises(eqsat.Error, match="`script` or `jit`"):
        eqsat.schedule(twice, floats(7), floats(7), floats(7))


def test_the_automatic_schedule_prints_the_calls_that_rebuild_it():
    x, jitted = floats(300, 200, dtype=np.float32), eqsat.jit(softmax)
    plain = eqsat.schedule(jitted, x)
    automatic = plain.auto()
    _, steps = auto_schedule(jitted.lower(x).plain, host_vector_bytes())
    assert automatic.calls == "".join(f".{step}" for step in steps)
    assert {"parallel", "vector"} <= set(kinds(automatic).values())
    assert str(eval(f"plain{automatic.calls}")) == str(automatic)
    np.testing.assert_array_equal(automatic.compile()(x), jitted(x))


@pytest.mark.parametrize("seed", range(12))
def test_automatic_steps_pass_the_checks_with_symbolic_sizes_too(seed):
    program = RandomProgram(seed, most=200_000)
    params, results = ([each.expr for each in side] for side in (program.inputs, program.results))
    layouts = {expr: layout_of(value) for expr, value in program.inputs if expr.shape}
    plain = Kernel(lower(params, results, layouts=layouts))
    kernel = eqsat.schedule(plain).auto().compile()
    returned = kernel(*(value[()] for _, value in program.inputs))
    actual = returned if isinstance(returned, tuple) else [returned]
    for ours, (_, expected) in zip(actual, program.results, strict=True):
        np.testing.assert_array_equal(ours, expected, strict=True)


def test_written_loops_get_threads_and_lanes_where_they_may():
    def rows(a):
        for i in range(7):
            for j in range(1, 7):
                a[i, j] += a[i, j - 1]
        for k in range(7):
            a[k, 0] = 0

    case = Case(rows, floats(7, 7))
    assert kinds(case.check(case.plain.auto())) == {"i": "parallel", "j": "serial", "k": "vector"}


@pytest.mark.parametrize("steps", ["", '.vectorize("i")', '.split("i", 5000).parallel("io")'])
def test_a_traced_sum_stays_as_accurate_as_a_pairwise_one(steps):
    x = np.full(1_000_003, 0.1, np.float32)
    plain = eqsat.schedule(eqsat.jit(lambda x: x.sum()), x)
    exact = math.fsum(x.tolist())
    assert abs(eval(f"plain{steps}", {"plain": plain}).compile()(x) - exact) < 3e-6 * exact


def test_the_blur_example_holds_only_a_tile():
    image, out = floats(69, 303, dtype=np.float32), np.empty((67, 301), np.float32)
    schedule = runpy.run_path(EXAMPLES / "blur.py")["tiled"](image, out)
    assert shapes(schedule) == {"tmp": (34, 256)}
    schedule.compile()(image, out)
    rows = (image[:, :-2] + image[:, 1:-1] + image[:, 2:]) / 3
    np.testing.assert_array_equal(out, (rows[:-2] + rows[1:-1] + rows[2:]) / 3)


@pytest.mark.parametrize(("m", "k", "n"), [(32, 19, 48), (13, 7, 37)])
def test_the_matmul_example_takes_any_shape(m, k, n):
    a, b, c = (floats(*shape, dtype=np.float32) for shape in ((m, k), (k, n), (m, n)))
    runpy.run_path(EXAMPLES / "matmul.py")["blocked"](a, b, c).compile()(a, b, c)
    np.testing.assert_allclose(c, a @ b, rtol=1e-5)


def test_an_array_that_the_source_names_stays_a_buffer():
    def smooth(x, out):
        squares = x * x + 1
        out[:] = squares[1:] + squares[:-1]

    case = Case(smooth, floats(13), floats(12))
    assert shapes(case.plain) == {"squares": (13,)}
    tiled = case.plain.split(case.plain.loops[-1], 4, names=("outer", "inner"))
    assert shapes(case.check(tiled.fuse_into("squares", "outer"))) == {"squares": (5,)}
    assert not shapes(case.check(case.plain.inline("squares")))


def test_numpy_numbers_are_recorded_as_python_ones(case):
    split = case.plain.tile(np.array(["b.i"]), [np.int32(2)])
    assert split.calls == '.tile(["b.i"], [2])'


def test_results_come_packed_as_the_text_says():
    kernel = eqsat.schedule(
        "@returns(([0, 1], 2))\ndef f(a: index):\n    return a, 2, -a"
    ).compile()
    assert kernel(5) == ([5, 2], -5)


@pytest.mark.parametrize(
    ("loop", "buffer"),
    [
        ("i·1", "a·1"),
        ("i", "i1"),
        ("größe", "名前"),
        ("unknown", "axis"),
        ("io", "ii"),
        ("x__2", "x"),
    ],
)
def test_any_name_stays_a_name(loop, buffer):
    plain = eqsat.schedule(f"""
def main(memory: int64[9], {buffer}: int64[9], {loop}··: index):
    for {loop} in range(1, 9):
        {buffer}[{loop}] = {buffer}[{loop} - 1] + memory[{loop}] + {loop}··
""")
    with pytest.raises(ScheduleError, match="dependence"):
        plain.parallel(loop)
    ones, sums = np.ones(9, np.int64), np.zeros(9, np.int64)
    plain.cache_read("memory", loop).split(loop, 4).compile()(ones, sums, 1)
    assert sums.tolist() == list(range(0, 18, 2))


WEIGHTED = """
def weighted(x: int64[n], out: int64[n]):
    for j in range(n):
        out[j] = x[j] % 7
    external_allocate("unique", [out], values=int64[k], counts=int64[k])
    tmp = allocate(int64[k])
    for i in range(k):
        tmp[i] = values[i] * counts[i]
    free(counts)
    for m in range(k):
        values[m] = tmp[m] + 1
    free(tmp)
    return values
"""


@pytest.mark.parametrize(
    "step",
    [
        lambda s: s.parallel("j").vectorize("i").trim_lifetimes(),
        lambda s: s.fuse("i", "m").compress("tmp").parallel("i"),
        lambda s: s.split("m", 2).fuse_into("tmp", "mo").parallel("mo"),
        lambda s: s.cache_read("counts", "i").cache_write("values", "m"),
    ],
)
def test_steps_work_around_a_call_that_allocates_its_results(step):
    unique = partial(np.unique, return_counts=True)
    plain = eqsat.schedule(parse_module(WEIGHTED, externals={"unique": unique}))
    kernel = step(plain).compile()
    for x in (integers(0), integers(50)):
        values, counts = np.unique(x % 7, return_counts=True)
        np.testing.assert_array_equal(kernel(x, np.empty_like(x)), values * counts + 1)
    for illegal in (lambda: plain.move("i", "j"), lambda: plain.fuse_into("counts", "i")):
        with pytest.raises(ScheduleError):
            illegal()


def test_eight_threads_get_the_same_schedules(case):
    def attempt(factor):
        split = case.plain.split("b.i", factor).parallel("io").fuse("i#1", "i#2")
        return str(split.vectorize("ii"))

    factors = [2, 3, 4, 5] * 4
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(attempt, factors)) == list(map(attempt, factors))
