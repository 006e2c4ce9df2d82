"""The input, the simplified term and the compiled kernel all agree with Python and NumPy."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import oracle

import eqsat


def scalars(dtype):
    return dict.fromkeys(oracle.NAMES, dtype)


def defined_points(text, dtype, seed):
    pairs = [(p, oracle.expected(text, dtype, p)) for p in oracle.points(dtype, 37, seed)]
    return [(point, value) for point, value in pairs if value is not None]


def assert_interprets(expr, cases):
    for point, wanted in cases:
        actual = eqsat.evaluate(expr, point)
        assert oracle.same(actual, wanted), (str(expr), point, actual, wanted)


def run_on_vectors(text, dtype, cases):
    kernel = eqsat.compile(text, vars=dict.fromkeys(oracle.NAMES, f"{dtype}[n]"))
    columns = {name: np.array([point[name] for point, _ in cases]) for name in oracle.NAMES}
    results = kernel(**{name: columns[name] for name in eqsat.parse(text, scalars(dtype)).vars})
    return results.tolist() if dtype == "bool" else list(results)


def run_on_scalars(text, cases):
    kernel, names = eqsat.compile(text), eqsat.parse(text).vars
    return [int(kernel(**{name: point[name] for name in names})) for point, _ in cases]


@pytest.mark.parametrize("dtype", oracle.DTYPES)
@settings(max_examples=25)
@given(data=st.data(), seed=st.integers(0, 999))
def test_input_simplified_and_compiled_agree(dtype, data, seed):
    text = data.draw(oracle.texts(dtype))
    cases = defined_points(text, dtype, seed)
    expr = eqsat.parse(text, scalars(dtype))
    assert eqsat.parse(str(expr), vars=expr.vars) == expr
    assert_interprets(expr, cases)

    report = eqsat.explain(expr)
    assert report.cost_after <= report.cost_before
    assert_interprets(report.result, cases)

    if cases:
        results = (
            run_on_scalars(text, cases) if dtype == "index" else run_on_vectors(text, dtype, cases)
        )
        for actual, (point, wanted) in zip(results, cases, strict=True):
            assert oracle.same(actual, wanted), (text, point, actual, wanted)
