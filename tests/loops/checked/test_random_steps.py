"""Random steps on random nests: each is refused, or keeps what Python computes."""

from collections import Counter
from contextlib import suppress

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from support.random_nests import (
    NestWriter,
    arguments,
    random_step,
    run_in_python,
    with_parallel_loops_reversed,
)

import eqsat
from eqsat.llvm import compile_module

NESTS, STEPS = 45, 8
# These can be refused for a dependence, so each must be seen to go both ways.
CHECKED = ["reorder", "vectorize", "parallel", "fuse_into", "fuse", "move"]


def check(text, schedule, seed):
    kernel = compile_module(with_parallel_loops_reversed(schedule.module.functions[0]))
    for each in range(seed, seed + 3):
        ours, theirs = arguments(each), arguments(each)
        assert kernel(*ours) == run_in_python(text, theirs), f"{text}\n{schedule!r}"
        for actual, expected in zip(ours, theirs, strict=True):
            np.testing.assert_array_equal(actual, expected, err_msg=f"{text}\n{schedule!r}")


def test_each_step_is_refused_or_keeps_the_result():
    tried, accepted = Counter(), Counter()

    @settings(max_examples=NESTS)
    @given(st.randoms(use_true_random=True), st.integers(0, 1000))
    def run(random, seed):
        text = NestWriter(random).function()
        schedule = eqsat.schedule(text)
        for _ in range(STEPS):
            name, args, options = random_step(random, schedule)
            tried[name] += 1
            with suppress(eqsat.ScheduleError):
                schedule = getattr(schedule, name)(*args, **options)
                accepted[name] += 1
        check(text, schedule, seed)

    run()
    assert accepted.total() >= tried.total() / 2
    assert all(accepted[name] for name in CHECKED), accepted
    assert sum(accepted[name] < tried[name] for name in CHECKED) >= len(CHECKED) - 1
