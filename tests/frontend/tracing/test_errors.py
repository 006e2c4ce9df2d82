"""What cannot be traced is refused, with the user's line and the way out."""

import contextlib
import inspect
import math
import textwrap

import numpy as np
import pytest
from support.tracing import Interpreted, assert_matches

import eqsat


def swallows_the_error(x):
    try:
        return x.tobytes()
    except TypeError:
        return x


def retries_for_ever(x):
    while True:
        with contextlib.suppress(Exception):
            return x.tobytes()


class Series:
    """It takes over NumPy's ufuncs, as pandas does."""

    def __array__(self, dtype=None, copy=None):
        return np.ones(2)

    def __array_ufunc__(self, *args, **options):
        return "its own result"


REFUSED = [
    (lambda x: x * Series(), "np.asarray"),
    (lambda x: setattr(np, "k", 1), "outside the jitted function"),
    (lambda x: [v for v in x.repeat(9) if v > 0], "np.where"),
    (lambda x: f"{x.sum()}", "use it outside"),
    (lambda x: range(x.argmax()), "pass it as a Python number"),
    (lambda x: x * 1j, "real and imaginary"),
    (lambda x: x.astype(complex), "real and imaginary"),
    (lambda x: setattr(x, "shape", (2, 1)), "Use reshape"),
    (lambda x: x.astype(x.dtype.newbyteorder()), "Convert it outside"),
    (lambda x: x.tobytes(), "outside the jitted function"),
    (lambda x: np.vectorize(round)(x), "outside the jitted function"),
    (lambda x: np.ma.masked_less(x, 0), "returns a MaskedArray"),
    (lambda x: x.astype(str), "bool, integer or float"),
]


@pytest.mark.parametrize(("function", "way_out"), REFUSED)
def test_refusal_names_the_line_and_the_way_out(function, way_out):
    with pytest.raises(eqsat.Error, match=way_out) as caught:
        Interpreted(function)(np.array([1.0, -2.0]))
    assert f"test_errors.py:{function.__code__.co_firstlineno}:" in str(caught.value)
    assert inspect.getsource(function).strip()[:40] in str(caught.value)


@pytest.mark.parametrize("function", [swallows_the_error, retries_for_ever])
def test_a_refusal_cannot_be_caught_by_the_traced_code(function):
    with pytest.raises(eqsat.Error, match="tobytes"):
        Interpreted(function)(np.ones(2))


@pytest.mark.parametrize(
    ("argument", "cause"),
    [(np.ones(2, complex), "complex"), (np.ma.ones(2), "subclass"), (np.array(["a"]), "<U1")],
)
def test_an_argument_that_cannot_be_compiled_is_refused(argument, cause):
    with pytest.raises(eqsat.Error, match=cause):
        Interpreted(lambda x: x)(argument)


def test_a_long_python_loop_is_refused(monkeypatch):
    def endless(x):
        while True:
            x = x + 1

    monkeypatch.setattr("eqsat.frontend.tracing.trace.MAX_OPERATIONS", 100)
    with pytest.raises(eqsat.LimitError, match=r"eqsat\.script"):
        Interpreted(endless)(np.ones(2))


def test_too_many_separate_values_are_refused(monkeypatch):
    monkeypatch.setattr("eqsat.frontend.tracing.launcher.MAX_LINES", 100)
    with pytest.raises(eqsat.LimitError, match="Put them in arrays"):
        Interpreted(np.array)([[0.5, 1.5] for _ in range(100)])


def test_deep_nesting_is_refused():
    def recursive(x):
        return recursive(x) + 1

    nested = []
    for _ in range(5000):
        nested = [nested]
    for function, argument in ((recursive, np.ones(2)), (len, nested)):
        with pytest.raises(eqsat.LimitError, match="nested too deeply"):
            Interpreted(function)(argument)


def test_checks_on_data_are_made_on_every_call():
    def checked(x):
        assert x.min() > -5 and not np.isinf(x).any()
        if np.isnan(x).any() or x.max() > 5:
            raise ValueError("too large")
        return x * 2

    # pytest rewrites the asserts of this file.
    scope = {"np": np}
    exec(textwrap.dedent(inspect.getsource(checked)), scope)
    traced = Interpreted(scope["checked"])
    for value, error in ((9, ValueError), (-9, AssertionError), (9, ValueError)):
        with pytest.raises(error):
            traced(np.array([1.0, value]))
        assert_matches(traced, checked, np.array([1.0, value / 9]))
    assert len(traced.programs) == 1


def catching(compute, error):
    def function(x, k):
        try:
            return compute(x, k)
        except error:
            return -x

    return function


@pytest.mark.parametrize(
    "function",
    [
        catching(lambda x, k: x * (1 / k), ZeroDivisionError),
        catching(lambda x, k: x * math.log(k), ValueError),
        catching(lambda x, k: np.bincount((x * k - 1).astype(int)), ValueError),
        catching(lambda x, k: np.linalg.inv(np.diag(x * k)), np.linalg.LinAlgError),
        catching(lambda x, k: x[(x * 2 - k).astype(int)], IndexError),
    ],
)
@pytest.mark.filterwarnings("ignore::eqsat.PerformanceWarning")
@pytest.mark.parametrize("values", [(0.0, 2.0, 0.0), (2.0, 0.0, 2.0)])
def test_a_handler_runs_for_just_the_calls_that_fail(function, values):
    traced = eqsat.jit(function)
    for k in values:
        assert_matches(traced, function, np.ones(2), k)
