"""What cannot be traced is refused, with the user's line and the way out."""

import inspect

import numpy as np
import pytest
from support.tracing import Interpreted

import eqsat


def swallows_the_error(x):
    try:
        return x if x.sum() > 0 else -x
    except TypeError:
        return x


REFUSED = [
    (lambda x: x if x[0] > 0 else -x, "np.where"),
    (lambda x: (x > 0).all() and x, "eqsat.script"),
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


def test_a_refusal_cannot_be_caught_by_the_traced_code():
    with pytest.raises(eqsat.Error, match="Python condition"):
        Interpreted(swallows_the_error)(np.ones(2))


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
