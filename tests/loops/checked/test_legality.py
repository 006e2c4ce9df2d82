"""What is refused, what is not, and what a refusal says."""

import numpy as np
import pytest
from support.schedules import Case, floats, integers, kinds, shapes

import eqsat
from eqsat import ScheduleError


def scan(x):
    for i in range(1, len(x)):
        x[i] += x[i - 1]


def skewed(a):
    for i in range(1, a.shape[0]):
        for j in range(a.shape[1] - 1):
            a[i, j] = a[i - 1, j + 1] + 1


def total(x):
    t = 0.0
    for i in range(len(x)):
        t += x[i] * x[i]
    return t


def matmul(a, b, c):
    for i in range(a.shape[0]):
        for j in range(b.shape[1]):
            acc = 0.0
            for k in range(a.shape[1]):
                acc += a[i, k] * b[k, j]
            c[i, j] = acc


def histogram(x, counts):
    for i in range(len(x)):
        counts[x[i]] += 1


def nest(statement, ends="range(1, 9)"):
    return eqsat.schedule(
        "def f(a: int64[40], b: int64[40], order: int64[40], n: index(0, 9)):\n"
        f"    for i in {ends}:\n        {statement}"
    )


@pytest.mark.parametrize("step", ["parallel", "vectorize"])
def test_a_prefix_scan_stays_serial_and_the_refusal_names_both_accesses(step):
    case = Case(scan, floats(11))
    with pytest.raises(ScheduleError, match=r"buffer x: the write of x\[i\] .* read of x\[i - 1\]"):
        getattr(case.plain, step)("i")
    case.check(case.plain.split("i", 4))


def test_interchange_against_a_skewed_dependence_is_refused():
    case = Case(skewed, floats(7, 11))
    for illegal in (lambda s: s.reorder("j", "i"), lambda s: s.tile(("i", "j"), (2, 2))):
        with pytest.raises(ScheduleError, match=r"buffer a: .* other way round"):
            illegal(case.plain)
    case.check(case.plain.parallel("j"))


def test_a_dependence_that_two_rows_are_too_few_for_does_not_count():
    case = Case(skewed, floats(2, 11))
    case.check(case.plain.reorder("j", "i").parallel("j"))


@pytest.mark.parametrize(
    ("statement", "in_parallel", "in_lanes"),
    [
        ("a[2 * i] = a[2 * i + 1]", True, True),
        ("a[i] = a[i + 8]", True, True),
        ("a[i] = a[i + 7]", False, True),
        ("a[i + 7] = a[i]", False, False),
        ("a[i // 2] = b[i]", False, True),
        ("a[i % 8] = a[i % 8] * 3 + 1", True, True),
        ("a[i + n] = a[i + n] * 3 + 1", True, True),
        ("a[i + n] = a[i]", False, False),
        ("a[wrap_index(i - 2, 40)] = a[39] + 1", False, False),
        ("a[i] = b[wrap_index(index(order[i]), 40)]", True, True),
        ("a[wrap_index(index(order[i]), 40)] = b[i]", False, True),
        ("a[i] = where(i > 20, a[i - 1], b[i])", True, True),
        ("a[i] = b[i]; b[i + 1] = a[i]", False, False),
    ],
)
def test_subscripts_are_compared_exactly(statement, in_parallel, in_lanes):
    plain = nest(statement)
    for step, is_legal in ((plain.parallel, in_parallel), (plain.vectorize, in_lanes)):
        if not is_legal:
            with pytest.raises(ScheduleError, match="dependence"):
                step("i")
            continue
        ours = [integers(40) for _ in range(3)]
        theirs = [each.copy() for each in ours]
        step("i").compile()(*ours, 3)
        plain.compile()(*theirs, 3)
        np.testing.assert_array_equal(ours, theirs)


def test_lanes_may_be_as_many_as_the_distance():
    plain = nest("a[i + 4] = a[i] + 1", "range(30)")
    assert kinds(plain.vectorize("i", 4)) == {"i": "vector"}
    with pytest.raises(ScheduleError):
        plain.vectorize("i", 8)


@pytest.mark.parametrize(
    "step",
    [
        lambda s: s.vectorize("i"),
        lambda s: s.parallel("i"),
        lambda s: s.split("i", 7).reorder("ii", "io"),
        lambda s: s.split("i", 7).rfactor("io"),
        lambda s: s.split("i", 7).accumulate("ii"),
    ],
)
def test_reordering_a_written_float_sum_needs_fastmath(step):
    x = floats(101)
    with pytest.raises(ScheduleError, match="fastmath"):
        step(Case(total, x).plain)
    fast = Case(total, x, fastmath=True)
    fast.check(step(fast.plain), rtol=1e-13)


def test_an_accumulator_gets_a_place_for_each_column():
    case = Case(matmul, floats(7, 5), floats(5, 11), floats(7, 11))
    rows = case.check(case.plain.reorder("i", "k", "j").vectorize("j").parallel("i"))
    assert shapes(rows) == {"acc": (11,)}
    tiled = case.plain.split("i", 4).split("j", 4).split("k", 2)
    case.check(tiled.reorder("io", "jo", "ko", "ii", "ki", "ji").vectorize("ji").parallel("io"))
    with pytest.raises(ScheduleError, match="fastmath"):
        tiled.reorder("ki", "ko")


def test_a_parallel_histogram_adds_atomically():
    case = Case(histogram, integers(200_000), np.zeros(9, int))
    assert "atomic_add(counts[" in str(case.check(case.plain.split("i", 1000).parallel("io")))
    case.check(case.plain.vectorize("i"))
    with pytest.raises(IndexError):
        case.plain.parallel("i").compile()(np.full(200_000, 9), np.zeros(9, int))


def test_counts_and_maxima_need_no_fastmath():
    def summary(x):
        count, best = 0, x[0]
        for i in range(len(x)):
            if x[i] > 0.5:
                count += 1
            best = max(best, x[i])
        return count + best

    x = floats(101)
    x[50] = np.nan
    case = Case(summary, x)
    case.check(case.plain.vectorize("i"))
    case.check(case.plain.split("i", 16).parallel("io"))


def test_scratch_is_private_only_if_no_value_passes_through_it():
    def mirrored(a, out, first):
        row = np.zeros(5)
        for i in range(len(a)):
            for j in range(first, 5):
                row[j] = a[i, j] * 2
            for k in range(5):
                out[i, k] = row[4 - k]

    def last(a, out):
        t = 0.0
        for i in range(len(a)):
            t = a[i] * 2
            out[i] = t
        return t

    case = Case(lambda a, out: mirrored(a, out, 0), floats(7, 5), floats(7, 5))
    case.check(case.plain.parallel("i"))
    with pytest.raises(ScheduleError, match="buffer row"):
        Case(mirrored, floats(7, 5), floats(7, 5), 0).plain.parallel("i")
    with pytest.raises(ScheduleError, match="buffer t"):
        Case(last, floats(7), floats(7)).plain.parallel("i")


def test_a_flat_index_with_a_size_from_the_call():
    def transpose(a, out, n):
        for i in range(n):
            for j in range(n):
                out[i * n + j] = a[j * n + i]

    case = Case(transpose, floats(49), floats(49), 7)
    case.check(case.plain.reorder("j", "i").parallel("j"))


def test_a_later_step_cannot_break_a_parallel_loop():
    def columns(a):
        for i in range(1, 7):
            for j in range(1, 7):
                a[i, j] = a[i - 1, j - 1] + 1

    inner = Case(columns, floats(7, 7)).plain.parallel("j")
    with pytest.raises(ScheduleError, match="run j in parallel"):
        inner.reorder("j", "i")


def test_a_loop_that_breaks_can_be_split_but_not_shared():
    def first_above(x):
        found = -1
        for i in range(len(x)):
            if x[i] > 4:
                found = i
                break
        return found

    case = Case(first_above, np.array([0, 1, 2, 3, 5, 0, 7, 8, 9]))
    case.check(case.plain.split("i", 3))
    with pytest.raises(ScheduleError, match="break"):
        case.plain.parallel("i")


def test_arrays_that_are_swapped_stay_apart_unless_they_may_become_one():
    def relax(a, b, steps, merge):
        for _ in range(steps):
            for i in range(1, 10):
                b[i] = (a[i - 1] + a[i + 1]) / 2
            a, b = b, a
            if merge:
                a = b

    case = Case(lambda a, b, steps: relax(a, b, steps, False), floats(11), floats(11), 3)
    case.check(case.plain.split("i", 4).vectorize("ii").parallel("io"))
    with pytest.raises(ScheduleError, match="dependence"):
        Case(relax, floats(11), floats(11), 3, False).plain.parallel("i")


def test_a_list_keeps_its_order():
    def positions(x, out):
        found = []
        for i in range(len(x)):
            if x[i] > 0.5:
                found.append(i)
        for j in range(len(x)):
            out[j] = x[j] * len(found)

    case = Case(positions, floats(1009), floats(1009))
    case.check(case.plain.split("i", 4).vectorize("j"))
    with pytest.raises(ScheduleError, match="list"):
        case.plain.parallel("i")
