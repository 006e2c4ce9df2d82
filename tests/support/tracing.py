"""Compares a traced function with NumPy. The interpreter stands in for the compiler, for speed."""

import copy
import warnings

import numpy as np

from eqsat.errors import FailedCheck
from eqsat.frontend.fallback import Fallback
from eqsat.frontend.tracing import MISS, History, Untraced, trace_call
from eqsat.ir import evaluate


class Interpreted:
    """Like `eqsat.jit`, with the terms run by the reference interpreter, and with no detours."""

    def __init__(self, function):
        self.function, self.history, self.programs = function, History(), []
        self.fallback = Fallback(function)

    def __call__(self, *args, **kwargs):
        for program in self.programs:
            result = program.launch(args, kwargs, _entry(program.terms), self.fallback)
            if result is not MISS:
                return result
        program = trace_call(self.function, args, kwargs, self.history, _entry)
        if isinstance(program, Untraced):
            raise program.error
        self.programs.append(program)
        result = program.launch(args, kwargs, _entry(program.terms), self.fallback)
        assert result is not MISS
        return result


def _entry(terms):
    def entry(*values):
        bound = dict(zip(terms.params, values, strict=True))
        for param, value in list(bound.items()):
            if param.shape and (value.dtype, value.ndim) != (param.dtype.numpy, param.ndim):
                return NotImplemented
            for size, actual in zip(param.shape, np.shape(value), strict=True):
                if actual != (size if isinstance(size, int) else bound.setdefault(size, actual)):
                    return NotImplemented
        assert all(evaluate(fact, bound) for fact in terms.facts)
        for number, term, condition in terms.checks:
            if condition is None:
                evaluate(term, bound)
            elif not evaluate(condition, bound):
                raise FailedCheck(str(number))
        outputs = [*terms.results, *terms.updates.values()]
        results = [np.array(evaluate(term, bound), term.dtype.numpy, order="C") for term in outputs]
        for param in reversed(terms.updates):
            bound[param][...] = results.pop()
        return results[0] if len(results) == 1 else tuple(results)

    return entry


def assert_same(actual, expected, ulps=16):
    """Assert equal structure, types, dtypes and shapes; floats may differ by rounding."""
    assert type(actual) is type(expected)
    if isinstance(expected, dict):
        assert list(actual) == list(expected)
        actual, expected = list(actual.values()), list(expected.values())
    if isinstance(expected, tuple | list):
        assert len(actual) == len(expected)
        for pair in zip(actual, expected, strict=True):
            assert_same(*pair, ulps)
    elif isinstance(expected, np.ndarray | np.generic | float):
        actual, expected = np.asarray(actual), np.asarray(expected)
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        if expected.dtype.kind in "biu" or not ulps:
            if expected.dtype.name == "bfloat16":  # NumPy 2.0's assertion does not know its NaN.
                actual, expected = actual.astype(np.float32), expected.astype(np.float32)
            np.testing.assert_array_equal(actual, expected)
        else:
            _assert_close(actual, expected, ulps)
    else:
        assert actual == expected


def _assert_close(actual, expected, ulps):
    one = expected.real.dtype.type(1)
    tolerance = ulps * float(np.nextafter(one, one + one) - one)
    actual, expected = (x.astype(np.result_type(x, np.float64)) for x in (actual, expected))
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance * min(scale, 1))


def assert_matches(compiled, function, *args, ulps=16, **kwargs):
    """Assert that both give the same result, and leave the same in their arguments."""
    ours, theirs = copy.deepcopy((args, kwargs)), copy.deepcopy((args, kwargs))
    with warnings.catch_warnings(action="ignore"):
        expected = function(*theirs[0], **theirs[1])
        actual = compiled(*ours[0], **ours[1])
    assert_same(actual, expected, ulps)
    assert_same(ours, theirs, ulps)
