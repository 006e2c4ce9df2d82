"""Runs a schedule beside the Python function that it came from."""

import copy

import numpy as np

import eqsat
from eqsat.ir.statements import Allocate, For, walk

_rng = np.random.default_rng(0)


def floats(*shape, dtype=np.float64):
    return _rng.random(shape).astype(dtype)


def integers(*shape):
    return _rng.integers(0, 9, shape)


class Case:
    """A function with arguments. `plain` is its schedule before any step."""

    def __init__(self, function, *arguments, fastmath=False, front_end=eqsat.script):
        self.function, self.arguments = function, arguments
        self.plain = eqsat.schedule(front_end(function, fastmath=fastmath), *arguments)

    def check(self, schedule, rtol=0.0):
        """Compare the results, and what is left in the arguments. By default, to the bit."""
        ours, theirs = copy.deepcopy(self.arguments), copy.deepcopy(self.arguments)
        pairs = [
            (schedule.compile()(*ours), self.function(*theirs)),
            *zip(ours, theirs, strict=True),
        ]
        for actual, expected in pairs:
            assert type(actual) is type(expected)
            if expected is not None:
                np.testing.assert_allclose(actual, expected, rtol=rtol, atol=0)
        return schedule


def statements(schedule, kind):
    return [stmt for stmt in walk(schedule.module.functions[0].body) if isinstance(stmt, kind)]


def shapes(schedule):
    """The shape of each buffer that a schedule allocates."""
    return {stmt.buffer.name: stmt.buffer.shape for stmt in statements(schedule, Allocate)}


def kinds(schedule):
    loops = zip(schedule.loops, statements(schedule, For), strict=True)
    return {name: loop.kind for name, loop in loops}
