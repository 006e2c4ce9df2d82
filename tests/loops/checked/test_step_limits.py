"""Past a limit a step is refused, and within them all it keeps the result."""

import importlib.util
import random

import numpy as np
import pytest
from support.schedules import Case, integers

import eqsat
from eqsat import LimitError, ScheduleError


def plain(*lines, head="f(a: int64[n], b: int64[n])"):
    return eqsat.schedule("\n    ".join([f"def {head}:", *lines]))


def nest(depth, statement, count="n"):
    loops = [f"{'    ' * k}for i{k} in range({count}):" for k in range(depth)]
    return plain(*loops, "    " * depth + statement)


def assert_copies(schedule):
    a, b = integers(13) + 1, np.zeros(13, np.int64)
    schedule.compile()(a, b)
    np.testing.assert_array_equal(a, b)


@pytest.mark.parametrize(
    ("step", "cause"),
    [
        (lambda s: s.split("i0", 2**31 + 1), "2,147,483,648"),
        (lambda s: s.split("i0", 10**5000), "not this int"),
        (lambda s: s.split("i0", 2**21, tail="mask"), "1,048,576"),
        (lambda s: s.pad("i0", 2**21), "1,048,576"),
        (lambda s: s.vectorize("i0", 0), "from 1 to 256"),
        (lambda s: s.vectorize("i0", 257), "from 1 to 256"),
        (lambda s: s.unroll("i0", 1025), "from 1 to 1,024"),
        (lambda s: s.unroll("i0"), "give a factor"),
    ],
)
def test_a_number_that_is_too_large_is_refused(step, cause):
    with pytest.raises(ScheduleError, match=cause):
        step(nest(1, "b[0] = a[0]", 10**9))


def test_factors_whose_product_passes_64_bits_keep_the_result():
    huge = 2**31
    assert_copies(nest(1, "b[i0] = a[i0]").split("i0", huge).split("i0o", huge).split("i0oo", huge))


def test_tidying_adds_no_overflow():
    def powers(out, low, high):
        for i in range(len(out)):
            out[i] = i * i % 1000003 * i % 1000003 * i % 1000003
        for j in range(3):
            out[j] = low - high + j + (low - high)

    case = Case(powers, integers(100_000), 2**62 + 5, 2**62)
    joined = case.check(case.plain.split("i", 8).split("j", 2)).flatten("io", "ii")
    assert "//" not in str(joined)


def test_a_function_that_is_too_large_is_refused():
    assert len(nest(64, "b[0] = 1", 1).loops) == 64
    with pytest.raises(LimitError, match="64 levels"):
        nest(65, "b[0] = 1", 1)
    with pytest.raises(LimitError, match="4,096 statements"):
        plain(*["b[0] = 1"] * 4097)


def test_steps_cannot_double_a_function_for_ever():
    schedule = plain("for i in range(n):", *["    b[i] = 1"] * 2100)
    with pytest.raises(ScheduleError, match="4,096 statements"):
        schedule.slice_head("i", 1)


def test_hundreds_of_continues_stay_as_they_are():
    skips = [line for k in range(300) for line in (f"    if a[i] == {-k}:", "        continue")]
    assert str(plain("for i in range(n):", *skips).split("i", 4)).count("continue") == 300


def test_too_many_pairs_of_accesses_are_a_refusal(monkeypatch):
    stores = plain("for i in range(n):", *["    b[i] = b[i] * 3 + a[i]"] * 30)
    stores.parallel("i")
    monkeypatch.setattr("eqsat.analysis.dependence.queries.MAX_WORK", 10_000)
    with pytest.raises(ScheduleError, match="too many pairs"):
        stores.parallel("i")


@pytest.mark.parametrize(("divisions", "largest"), [(3, 10_000), (10, 20), (6, 10)])
def test_a_question_that_is_too_hard_counts_as_a_dependence(divisions, largest):
    draw = random.Random(1).randrange

    def subscript():
        sums = (
            " + ".join(f"i{k} * {draw(1, largest)}" for k in range(6)) for _ in range(divisions)
        )
        return " + ".join(f"({each}) // {draw(2, largest + 9)}" for each in sums)

    with pytest.raises(ScheduleError, match="dependence on the buffer a"):
        nest(6, f"a[{subscript()}] = a[{subscript()}] * 3", 9).parallel("i0")


def test_a_deep_subscript_may_be_any_element():
    schedule = nest(1, f"b[i0{' * 3 // 2' * 200} % n] = a[i0]")
    schedule.split("i0", 2)
    with pytest.raises(ScheduleError, match=r"write of b\[\.\.\.\].*perhaps"):
        schedule.parallel("i0")


def test_without_islpy_a_checked_step_says_what_is_missing(monkeypatch):
    schedule = nest(1, "b[i0 // 2] = a[i0]")
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    assert "parallel" in str(nest(1, "b[i0] = a[i0]").parallel("i0"))
    with pytest.raises(eqsat.Error, match="needs islpy"):
        schedule.parallel("i0")
