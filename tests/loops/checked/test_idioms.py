"""Ways in which people write loops, none of which should stand in the way of a step."""

import numpy as np
import pytest
from support.schedules import Case, floats, integers, shapes

import eqsat
from eqsat import ScheduleError
from eqsat.errors import ArgumentError


def conditional_sum(x):
    total = 0
    for i in range(x.shape[0]):
        for j in range(x.shape[1]):
            if x[i, j] > 2:
                total += x[i, j]
    return total


def largest(x):
    best = 3
    for i in range(x.shape[0]):
        for j in range(x.shape[1]):
            best = max(best, x[i, j])
    return best


def smallest(x):
    best = 1
    for i in range(x.shape[0]):
        for j in range(x.shape[1]):
            if x[i, j] < best:
                best = x[i, j]
    return best


def holds_a_seven(x):
    found = False
    for i in range(x.shape[0]):
        for j in range(x.shape[1]):
            if x[i, j] == 7:
                found = True
    return found


@pytest.mark.parametrize("function", [conditional_sum, largest, smallest, holds_a_seven])
@pytest.mark.parametrize("x", [integers(13, 11), np.ones((5, 7), int)], ids=["moves", "stays"])
def test_a_total_that_starts_as_a_python_number_is_a_reduction(function, x):
    case = Case(function, x)
    case.check(case.plain.reorder("j", "i").vectorize("i").parallel("j"))


def test_a_flag_that_is_also_lowered_or_read_keeps_its_order():
    def last_is_odd(x):
        odd = False
        for i in range(len(x)):
            if x[i] == 1:
                odd = True
            if x[i] == 2:
                odd = False
        return odd

    def after_a_one(x):
        seen = False
        for i in range(len(x)):
            if x[i] == 1:
                seen = True
            x[i] = seen

    for function in (last_is_odd, after_a_one):
        with pytest.raises(ScheduleError, match="dependence"):
            Case(function, integers(17)).plain.parallel("i")


def test_a_chained_comparison_bounds_a_tile():
    def padded(x, out):
        tmp = x * 2
        for i in range(len(x)):
            for d in range(-1, 2):
                if 0 <= i + d < len(x):
                    out[i] += tmp[i + d]

    case = Case(padded, floats(19), floats(19))
    fused = case.check(case.plain.split("i", 4).fuse_into("tmp", "io"))
    assert shapes(fused) == {"tmp": (6,)}
    assert "x[tmp_i + max(io * 4 - 1, 0)]" in str(fused)


def from_zeros(x, out):
    tmp = np.zeros(11)
    for i in range(11):
        tmp[i] = x[i] * 2
    for j in range(11):
        out[j] = tmp[j] + 1


def test_zeros_that_are_overwritten_block_nothing():
    case = Case(from_zeros, floats(11), floats(11))
    assert not shapes(case.check(case.plain.inline("tmp")))
    assert shapes(case.check(case.plain.fuse("i", "j").compress("tmp"))) == {"tmp": ()}
    assert "= 0.0" not in str(case.check(case.plain.split("j", 4).fuse_into("tmp", "jo")))


def test_zeros_that_are_read_stay():
    def bordered(x, out):
        tmp = np.zeros(11)
        for i in range(1, 11):
            tmp[i] = x[i] * 2
        for j in range(11):
            out[j] = tmp[j] + 1

    case = Case(bordered, floats(11), floats(11))
    assert "= 0.0" in str(case.check(case.plain.split("j", 4).fuse_into("tmp", "jo")))
    with pytest.raises(ScheduleError, match="inline tmp"):
        case.plain.inline("tmp")


def histogram(x, counts):
    for i in range(len(x)):
        counts[x[i]] += 1


def test_rfactor_gives_each_part_of_a_histogram_its_own_counts():
    case = Case(histogram, integers(1009), integers(9))
    parts = case.check(case.plain.split("i", 100).rfactor("io").parallel("io"))
    assert shapes(parts) == {"counts_parts": (11, 9)}
    assert "atomic" not in str(parts)
    with pytest.raises(ScheduleError, match=r"update of counts\[x\[i\]\].*fastmath"):
        Case(histogram, integers(17), floats(9)).plain.rfactor("i")


def test_a_total_that_one_thread_updates_is_left_to_that_thread():
    def first_row(x, total):
        for i in range(x.shape[0]):
            for j in range(x.shape[1]):
                if i == 0:
                    total[0] += x[i, j]

    threaded = Case(first_row, integers(5, 7), integers(1)).plain.parallel("i")
    with pytest.raises(ScheduleError, match="buffer total"):
        threaded.accumulate("j")


@pytest.mark.parametrize(("rows", "columns"), [(3, 4), (2, 7), (15, 1), (4, 4)])
def test_a_dead_buffer_holds_any_that_fits(rows, columns):
    def stages(x, out):
        p = x * 2
        total = p[0, 0] + p[2, 4]
        q = np.empty(out.shape)
        for i in range(out.shape[0]):
            for j in range(out.shape[1]):
                q[i, j] = total + i * 100 + j
        out[:] = q[::-1]

    case = Case(stages, floats(3, 5), floats(rows, columns))
    if rows * columns <= 15:
        assert list(shapes(case.check(case.plain.reuse("q", "p")))) == ["p"]
    else:
        with pytest.raises(ScheduleError, match="may not fit"):
            case.plain.reuse("q", "p")


def test_a_loop_over_an_empty_array_can_be_scheduled():
    def shifted(x, n):
        for i in range(n):
            x[i] += x[i + 1]

    case = Case(shifted, floats(0), 0)
    case.check(case.plain.split("i", 4))


def transpose(a, out):
    for i in range(a.shape[0]):
        for j in range(a.shape[1]):
            out[j, i] = a[i, j]


def test_a_mask_compares_the_whole_index():
    case = Case(transpose, floats(37, 3), floats(3, 37))
    masked = case.plain.split("i", 4, tail="mask")
    assert "if io * 4 + ii < 37:" in str(masked)
    assert "if i < 37:" in str(case.check(masked.flatten("io", "ii")))


def test_flatten_undoes_a_split_by_a_size():
    plain = eqsat.schedule(
        "def f(a: int64[n], b: int64[m]):\n    for i in range(n):\n        a[i] = a[i] + 1"
    )
    again = plain.split("i", "m + 1").flatten("io", "ii")
    assert "a[i] = a[i] + 1" in str(again)
    for size in (0, 1, 7):
        a = np.zeros(size, np.int64)
        again.compile()(a, integers(2))
        assert a.tolist() == [1] * size
    with pytest.raises(ScheduleError, match=r"max\(m, 1\)"):
        plain.split("i", "m")


def test_axes_may_be_an_array():
    case = Case(transpose, floats(7, 3), floats(3, 7))
    cached = case.plain.cache_read("a", "i", axes=np.argsort([5, 1]))
    assert shapes(case.check(cached)) == {"a_copy": (3, 7)}


def test_an_output_whose_elements_overlap_is_refused():
    kernel = Case(transpose, floats(4, 3), floats(3, 4)).plain.vectorize("i").compile()
    a, spaced = floats(4, 3), floats(6, 7)[::-2, ::2]
    kernel(a, spaced)
    np.testing.assert_array_equal(spaced, a.T)
    with pytest.raises(ArgumentError, match="own elements overlap"):
        kernel(a, np.lib.stride_tricks.sliding_window_view(floats(6), 4, writeable=True))
