"""`fuse_into`, `compute_at` and `inline`."""

import numpy as np
import pytest
from support.schedules import Case, floats, shapes

import eqsat
from eqsat import ScheduleError

SYMBOLIC_BLUR = """
def blur(image: float64[h], out: float64[h - 2], n: index(1, None)):
    tmp = allocate(float64[h])
    for k in range(h):
        tmp[k] = image[k] * 2
    for i in range(h - 2):
        out[i] = tmp[i] + tmp[i + 2]
"""


def blur(image, out):
    height, width = out.shape
    tmp = np.empty((height + 2, width))
    for y in range(height + 2):
        for x in range(width):
            tmp[y, x] = image[y, x] + image[y, x + 1] + image[y, x + 2]
    for y in range(height):
        for x in range(width):
            out[y, x] = tmp[y, x] + tmp[y + 1, x] + tmp[y + 2, x]


@pytest.mark.parametrize(("height", "width"), [(0, 5), (1, 1), (13, 17)])
def test_a_fused_blur_holds_one_tile_and_its_halo(height, width):
    case = Case(blur, floats(height + 2, width + 2), floats(height, width))
    tiled = case.plain.tile(("out.y", "out.x"), (4, 8)).fuse_into("tmp", "xo")
    case.check(tiled.vectorize("tmp.x").vectorize("xi").parallel("yo"))
    assert np.prod(shapes(tiled)["tmp"]) <= 6 * 8


def test_a_producer_inside_its_namesake_is_still_found():
    case = Case(blur, floats(7, 9), floats(5, 7))
    fused = case.plain.fuse_into("tmp", "out.x")
    assert shapes(case.check(fused.unroll("tmp.y").vectorize("out.x"))) == {"tmp": (3,)}


@pytest.mark.parametrize(("factor", "size"), [(4, "6"), ("n", "min(h, n + 2)")])
def test_sizes_and_factors_may_be_symbolic(factor, size):
    fused = eqsat.schedule(SYMBOLIC_BLUR).split("i", factor).fuse_into("tmp", "io").parallel("io")
    assert [str(n) for n in shapes(fused)["tmp"]] == [size]
    kernel = fused.compile()
    for count in (2, 3, 13):
        image, out = floats(count), floats(count - 2)
        kernel(image, out, 3)
        np.testing.assert_array_equal(out, image[:-2] * 2 + image[2:] * 2)


def test_producers_are_taken_in_dependence_order():
    def chain(a, out):
        p, q = np.empty_like(a), np.zeros_like(a)
        for i in range(len(a)):
            p[i] = a[i] * a[i]
        for j in range(1, len(a) - 1):
            s = 0.0
            for d in range(-1, 2):
                s += p[j + d]
            q[j] = s
        for k in range(len(a)):
            out[k] = q[max(k - 1, 0)] + q[min(k + 1, len(a) - 1)] + p[k]

    case = Case(chain, floats(37), floats(37))
    fused = case.check(case.plain.split("k", 4).fuse_into(["p", "q"], "ko").parallel("ko"))
    assert {name: shape for name, shape in shapes(fused).items() if shape} == {"p": (8,), "q": (6,)}


def test_distant_uses_get_a_slice_each_and_close_ones_share():
    def mirror(a, out):
        tmp = a * 2
        for i in range(99):
            out[i] = tmp[i] + tmp[i + 1] + tmp[99 - i]

    case = Case(mirror, floats(100), floats(99))
    split = case.plain.split("i", 4)
    assert sorted(shapes(case.check(split.fuse_into("tmp", "io"))).values()) == [(4,), (5,)]
    assert shapes(case.check(split.compute_at("tmp", "io"))) == {"tmp": (100,)}


def test_a_producer_that_cannot_be_tiled_is_cloned():
    def running(a, out):
        tmp = np.empty_like(a)
        for y in range(7):
            tmp[y, 0] = a[y, 0]
            for x in range(1, 11):
                tmp[y, x] = tmp[y, x - 1] + a[y, x]
        for i in range(7):
            for j in range(11):
                out[i, j] = tmp[i, j] * 2

    case = Case(running, floats(7, 11), floats(7, 11))
    assert shapes(case.check(case.plain.fuse_into("tmp", "j").parallel("i"))) == {"tmp": (11,)}


@pytest.mark.parametrize("columns", [5, 3])
@pytest.mark.parametrize("loop", ["io", "j"])
def test_the_fill_before_an_accumulation_fuses(loop, columns):
    def product(a, b):
        c = np.zeros((7, 5))
        for i in range(7):
            for k in range(3):
                for j in range(columns):
                    c[i, j] += a[i, k] * b[k, j]
        return c

    case = Case(product, floats(7, 3), floats(3, 5))
    fused = case.check(case.plain.split("i", 2).fuse_into("c", loop).parallel("io"))
    # Columns that the loop never reaches still need the first fill.
    assert (fused.loops[0] == "io") == (columns == 5)


def test_uses_outside_the_loop_see_the_whole_result():
    def both(a, tmp, out):
        for k in range(1, 12):
            tmp[k] = a[k] * 2
        for i in range(5):
            out[i] = tmp[i] + tmp[i + 1]
        return tmp[11]

    case = Case(both, floats(13), floats(13), floats(5))
    case.check(case.plain.split("i", 2).fuse_into("tmp", "io").parallel("io"))


def test_an_input_that_changes_in_between_is_a_refusal():
    def in_place(a, reach):
        tmp = a * 2
        for i in range(1, 9):
            a[i] = tmp[i] + tmp[i - reach]

    case = Case(lambda a: in_place(a, 0), floats(9))
    case.check(case.plain.fuse_into("tmp", "i"))
    shifted = Case(lambda a: in_place(a, 1), floats(9)).plain
    for step in (lambda: shifted.fuse_into("tmp", "i"), lambda: shifted.inline("tmp")):
        with pytest.raises(ScheduleError, match="buffer a"):
            step()


def test_a_bad_subscript_still_raises_where_nothing_reads_the_element():
    def gather(a, order, out):
        tmp = np.empty(9)
        for k in range(9):
            tmp[k] = a[order[k]]
        for i in range(4):
            out[i] = tmp[i]

    case = Case(gather, floats(9), np.arange(9), floats(4))
    kernel = case.check(case.plain.fuse_into("tmp", "i").vectorize("k")).compile()
    with pytest.raises(IndexError):
        kernel(floats(9), np.arange(9) + 1, floats(4))


def test_inline_leaves_no_buffer():
    case = Case(blur, floats(7, 9), floats(5, 7))
    inlined = case.check(case.plain.inline("tmp"))
    assert (shapes(inlined), inlined.loops) == ({}, ("y", "x"))
