"""Symbolic sizes and scalar arguments: few traces, and the right answer for every value."""

import decimal
import math

import numpy as np
import pytest
from support.tracing import Interpreted, assert_matches

LENGTHS = [7, 1, 0, *np.random.default_rng(0).permutation(range(2, 30)).tolist()]


def vector(length):
    return np.random.default_rng(length).normal(size=length)


@pytest.mark.parametrize(
    "function",
    [
        lambda x, y: x * y + 1,
        lambda x, y: (x - x.sum() / (len(x) + 1)) / math.sqrt(y.shape[0] + 1),
        lambda x, y: x[:, None] * y,
        lambda x, y: np.concatenate([x, y])[::2] * np.arange(x.size),
        lambda x, y: x[1:] - y[:-1],
        lambda x, y: x[:20].sum() + y[-10:].sum() + x[4:-4].sum(),
        lambda x, y: x[: len(x) // 2].cumsum(),
        lambda x, y: np.sort(x) @ y,
        lambda x, y: np.roll(x, 3) * np.linspace(1, 2, len(y)),
        lambda x, y: print(x.shape, len(y)),
    ],
)
def test_any_number_of_lengths_takes_at_most_three_traces(function):
    traced = Interpreted(function)
    for length in LENGTHS:
        assert_matches(traced, function, vector(length), vector(length) ** 2, ulps=64)
    assert len(traced.programs) <= 3


@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.convolve(x, [1, 2, 1, 3], "same"),
        lambda x: np.convolve([1, 2, 3], x, "valid"),
        lambda x: np.correlate(x, x, "full"),
        lambda x: np.pad(x, (2, 3), "reflect"),
        lambda x: np.pad(x, 2, "mean"),
        lambda x: np.delete(x, -1),
        lambda x: np.add(x, x[::-1].cumsum(), out=x),
        lambda x: np.vander(x, 3) + 1,
        lambda x: np.linalg.lstsq(np.c_[x, x * x], x)[0],
    ],
)
def test_very_short_lengths_and_external_calls_take_at_most_three_traces(function):
    traced = Interpreted(function)
    for length in (9, *range(1, 20)):
        assert_matches(traced, function, vector(length), ulps=64)
    assert len(traced.programs) <= 3


def test_a_size_that_was_needed_once_is_not_compiled_in_for_ever():
    def function(x):
        return x * (sum(range(len(x))) if len(x) < 3 else 2)

    traced = Interpreted(function)
    for length in range(1, 20):
        assert_matches(traced, function, vector(length))
    assert len(traced.programs) == 3


def test_another_dtype_gets_checks_on_sizes_as_the_first_did():
    traced = Interpreted(lambda x: x[:5] * 2)
    for length, dtype in ((9, float), (10, float), (11, np.float32)):
        traced(np.ones(length, dtype))
    assert [each.terms.results[0].shape for each in traced.programs] == [(5,)] * 3


def test_the_first_trace_is_static_and_later_ones_free_only_what_varies():
    traced = Interpreted(lambda x: x.sum(1))
    traced(np.ones((20, 3))), traced(np.ones((21, 3)))
    shapes = [str(next(iter(program.terms.params)).shape) for program in traced.programs]
    assert shapes == ["(20, 3)", "(n, 3)"]


@pytest.mark.parametrize(
    "function",
    [
        lambda x: sum(x[k] for k in range(len(x))),
        lambda x: x * 2 if len(x) % 3 else -x,
        lambda x: x[-5:] + x[:5],
        lambda x: x[3::-2],
        lambda x: x[: len(x) // 2 * 2].reshape(-1, 2).sum(1),
        lambda x: x[: int(len(x) * 0.3)],
        lambda x: np.roll(x, 3) + np.pad(x, 2)[4:],
        lambda x: np.squeeze(x[:, None]),
        lambda x: x * {0: 1.0}.get(x.shape[0], 2.0),
        lambda x: x * np.hanning(len(x)),
        lambda x: (x.shape, x.size * 0.5, f"{len(x)}"),
        lambda x: str(x.shape),
    ],
)
def test_code_that_depends_on_a_size_is_right_for_each(function):
    traced = Interpreted(function)
    for length in LENGTHS[:16]:
        assert_matches(traced, function, vector(length))


def test_sizes_that_were_equal_may_come_apart_or_broadcast():
    traced = Interpreted(np.add)
    for left, right in [(3, 3), (4, 4), (5, 1), (1, 6), (7, 7), (1, 1)]:
        assert_matches(traced, np.add, vector(left), vector(right))
    with pytest.raises(ValueError, match="broadcast"):
        traced(vector(4), vector(5))


def test_a_changing_float_is_traced_once_and_stays_weak():
    def function(x, rate, *, beta):
        return x * (1 - beta**3) / math.sqrt(rate) + float(rate) * np.float32(beta), rate / 2

    traced = Interpreted(function)
    for step in range(1, 9):
        assert_matches(traced, function, np.ones(3, np.float32), step / 3, beta=1 / step, ulps=0)
    assert len(traced.programs) == 1


def test_a_branch_on_a_float_takes_a_trace_for_each_side():
    def function(x, limit):
        return x / limit if limit > 0 else x

    traced = Interpreted(function)
    for limit in (1.0, -1.0, 2.0, math.nan, 0.0, 3.0):
        assert_matches(traced, function, vector(3), limit)
    assert len(traced.programs) == 2


@pytest.mark.parametrize(
    "function",
    [
        lambda x, k: x * k + 2**k,
        lambda x, k: x.astype(np.int8) + k,
        lambda x, k: x[:k],
        lambda x, k: x[k],
        lambda x, k: np.roll(x, k),
        lambda x, k: x.reshape(2, 2, 2).sum(k % 3),
        lambda x, k: [x] * k,
    ],
)
def test_a_changing_scalar_is_right_for_each_value_and_type(function):
    traced = Interpreted(function)
    for k in (1, 2, 3, -2, 0, 7, np.int64(2), np.int64(3), np.int8(1)):
        assert_matches(traced, function, np.arange(8, dtype=np.float32), k)


def test_code_that_insists_on_a_real_number_gets_one():
    def function(x, rate):
        return x * float(decimal.Decimal(rate))

    traced = Interpreted(function)
    for rate in (0.5, 0.25):
        assert_matches(traced, function, vector(3), rate)


def test_python_errors_on_scalars_are_raised_on_later_calls_too():
    traced = Interpreted(lambda x, k, d: (x + k) * (1 / d))
    x = np.ones(2, np.uint8)
    traced(x, 1, 2.0), traced(x, 2, 2.0)
    with pytest.raises(OverflowError):
        traced(x, 300, 2.0)
    with pytest.raises(ZeroDivisionError):
        traced(x, 2, 0.0)


def test_a_long_python_loop_over_a_scalar_runs_on_its_value(monkeypatch):
    def function(x, rate):
        for _ in range(200):
            rate = rate * 0.99 + 1
        return x * rate

    monkeypatch.setattr("eqsat.frontend.tracing.launcher.MAX_LINES", 100)
    traced = Interpreted(function)
    for rate in (0.5, 0.25):
        assert_matches(traced, function, vector(3), rate)
