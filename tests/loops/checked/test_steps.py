"""What each step makes of a nest."""

from textwrap import dedent

import numpy as np
import pytest
from support.schedules import Case, floats, integers, kinds, shapes

import eqsat
from eqsat import ScheduleError
from eqsat.ir.interpreter.statements import execute


def copy(size="n", start=0):
    return eqsat.schedule(
        f"def f(a: int64[{size}], b: int64[{size}]):\n"
        f"    for i in range({start}, {size}):\n"
        "        b[i] = a[i]"
    )


def body(schedule):
    return dedent(str(schedule).partition("\n")[2])


def stages(a, out):
    p, q = np.empty_like(a), np.empty_like(a)
    for i in range(len(a)):
        p[i] = a[i] * 2
    for j in range(len(a)):
        out[j] = p[j] + 1
    for k in range(len(a)):
        q[k] = out[len(a) - 1 - k] * 3
    for m in range(len(a)):
        out[m] += q[m]


@pytest.mark.parametrize("size", [16, 13, "n"])
def test_flatten_after_split_gives_back_the_loop(size):
    assert str(copy(size).split("i", 4).flatten("io", "ii")) == str(copy(size))


@pytest.mark.parametrize(
    ("step", "expected"),
    [
        (
            lambda s: s.split("i", 4),
            """
            for io in range(4):
                for ii in range(min(13 - io * 4, 4)):
                    b[io * 4 + ii] = a[io * 4 + ii]""",
        ),
        (
            lambda s: s.split("i", 4, tail="mask"),
            """
            for io in range(4):
                for ii in range(4):
                    if io * 4 + ii < 13:
                        b[io * 4 + ii] = a[io * 4 + ii]""",
        ),
        (
            lambda s: s.unroll("i", 4),
            """
            for io in range(3):
                for ii in unrolled(4):
                    b[io * 4 + ii] = a[io * 4 + ii]
            for i_tail in range(12, 13):
                b[i_tail] = a[i_tail]""",
        ),
        (
            lambda s: s.slice_head("i", 2).normalize("i"),
            """
            for i_head in range(2):
                b[i_head] = a[i_head]
            for i in range(11):
                b[i + 2] = a[i + 2]""",
        ),
        (
            lambda s: s.pad("i", 8).bind("i", "block.x"),
            """
            for i in parallel(16, axis='block.x'):
                if i < 13:
                    b[i] = a[i]""",
        ),
    ],
)
def test_the_text_after_a_step(step, expected):
    assert body(step(copy(13))) == dedent(expected).strip()


@pytest.mark.parametrize(
    "step",
    [
        lambda s: s.split("i", 3, tail="loop").vectorize("ii"),
        lambda s: s.split("i", 3).reorder("ii", "io"),
        lambda s: s.slice_tail("i", 5).slice_head("i", 5),
        lambda s: s.pad("i", 4).vectorize("i", 4),
        lambda s: s.split("i", 3).unroll("ii").cache_write("b", "ii").cache_read("a", "ii"),
    ],
)
def test_ranges_that_are_empty_or_shorter_than_the_step(step):
    kernel = step(copy(start=2)).compile()
    for size in (0, 1, 2, 3, 13):
        a, b = integers(size) + 1, np.zeros(size, int)
        kernel(a, b)
        assert b.tolist() == [0, 0][:size] + a[2:].tolist()


def test_a_triangle_is_interchanged_by_its_ranges():
    def lower(a, out):
        for i in range(7):
            for j in range(i + 1):
                out[i, j] = a[j, i]

    case = Case(lower, floats(7, 7), floats(7, 7))
    assert "for i in range(j, 7):" in str(case.check(case.plain.reorder("j", "i")))
    case.check(case.plain.flatten("i", "j").parallel("i_j"))


def test_a_buffer_whose_size_is_a_counter_follows_the_counter():
    def growing(a, out):
        for i in range(7):
            row = np.empty(i + 1)
            for j in range(i + 1):
                row[j] = a[j] * i
            out[i] = row[i // 2]

    case = Case(growing, floats(7), floats(7))
    case.check(case.plain.split("i", 3).parallel("io"))


def test_scalarize_leaves_a_static_nest_inside():
    def scale(a, n):
        for c in range(3):
            for i in range(n):
                a[c, i] *= 2

    case = Case(scale, floats(3, 7), 5)
    assert case.check(case.plain.scalarize("c").unroll("c")).loops == ("i", "c")


def test_fuse_compress_and_distribute():
    case = Case(stages, floats(11), floats(11))
    fused = case.check(case.plain.fuse("i", "j").compress("p"))
    assert shapes(fused)["p"] == ()
    assert shapes(case.check(fused.distribute("i", name="first")))["p"] == (11,)
    for illegal in (lambda s: s.fuse("j", "k"), lambda s: s.move("k", "j")):
        with pytest.raises(ScheduleError, match="buffer out"):
            illegal(case.plain)


def test_compress_keeps_what_later_iterations_read():
    def lagged(a, out):
        tmp = np.empty(9)
        for i in range(9):
            tmp[i] = a[i]
            out[i] = tmp[i // 2]

    with pytest.raises(ScheduleError, match="another iteration of i"):
        Case(lagged, floats(9), floats(9)).plain.compress("tmp")


def test_only_a_dead_buffer_is_reused():
    case = Case(stages, floats(11), floats(11))
    assert list(shapes(case.check(case.plain.reuse("q", "p").trim_lifetimes()))) == ["p"]
    with pytest.raises(ScheduleError, match="still used"):
        case.plain.reuse("p", "q")


def test_loops_that_cannot_be_fused_can_be_phases():
    case = Case(stages, floats(11), floats(11))
    phased = case.check(case.plain.parallel("j").parallel("k").fuse("j", "k", barrier=True))
    assert "barrier()" in str(phased)
    ours, theirs = floats(11), floats(11)
    execute(phased.module, case.arguments[0], ours)
    stages(case.arguments[0], theirs)
    np.testing.assert_array_equal(ours, theirs)
    with pytest.raises(ScheduleError, match="barrier"):
        phased.split("j", 2)


def test_a_cache_holds_what_its_loop_uses_in_the_order_asked():
    def transpose(a, out):
        for i in range(13):
            for j in range(11):
                out[i, j] += a[j, i]

    case = Case(transpose, floats(11, 13), floats(13, 11))
    tiled = case.plain.tile(("i", "j"), (4, 2))
    cached = tiled.cache_read("a", "ii", axes=(1, 0), name="block").cache_write("out", "ji")
    assert shapes(case.check(cached.parallel("io"))) == {"block": (4, 2), "out_copy": (2,)}


@pytest.mark.parametrize("axis", [None, 1])
def test_rfactor_makes_a_reduction_loop_parallel(axis):
    case = Case(lambda x: x.sum(axis), integers(7, 101), front_end=eqsat.jit)
    parts = case.check(case.plain.split("j", 16).rfactor("jo", names=None).parallel("jo"))
    assert kinds(parts)["jo"] == "parallel"
    assert "atomic" not in str(parts)


def test_an_axis_is_bound_once_in_a_nest():
    outer = copy(16).split("i", 4).bind("io", "block.x")
    a, b = integers(16), integers(16)
    outer.bind("ii", "thread.x").compile()(a, b)
    np.testing.assert_array_equal(a, b)
    for axis in ("block.x", "warp"):
        with pytest.raises(ScheduleError, match=axis):
            outer.bind("ii", axis)


def test_distribute_computes_a_steady_value_again_in_the_second_loop():
    plain = eqsat.schedule("""
def main(a: float64[8], b: float64[8], x: float64):
    for i in range(8):
        twice: float64 = x + x
        a[i] = twice
        b[i] = twice
""")
    cut, (a, b) = plain.distribute("i"), np.zeros((2, 8))
    assert str(cut).count("x + x") == 2
    cut.compile()(a, b, 1.5)
    assert a.tolist() == b.tolist() == [3.0] * 8
