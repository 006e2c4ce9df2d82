import math

import numpy as np
import pytest
from hypothesis import Phase, find, given, settings
from hypothesis import strategies as st

import eqsat
from eqsat.ir import DType, postorder
from eqsat.testing import expressions, values_for

FEW = settings(max_examples=12)
REACHES = settings(max_examples=300, phases=[Phase.generate])


@pytest.mark.parametrize("dtype", list(DType))
@FEW
@given(data=st.data())
def test_expressions_have_their_dtype_and_take_their_values(dtype, data):
    term = data.draw(expressions(dtype, inexact=True))
    assert term.dtype is dtype
    try:
        value = eqsat.evaluate(term, data.draw(values_for(term)))
    except ZeroDivisionError:
        assert dtype in ("index", "bool")
    else:
        assert type(value) is {"index": int, "bool": bool}.get(dtype, dtype.numpy.type)


def is_round_off(node):
    match node:
        case eqsat.Expr("add", (eqsat.Expr("mul", (quotient, scale)), remainder)):
            ops = (quotient.op, remainder.op) == ("floordiv", "mod")
            return ops and quotient.args == remainder.args and scale is quotient.args[1]
    return False


@pytest.mark.parametrize(
    "wanted",
    [
        is_round_off,
        lambda node: is_round_off(node) and node.args[1].args[1].op != "const",
        lambda node: node.op == "mod" and node.args[0].op == "floordiv",
        lambda node: (
            node.op == "floordiv" and node.args[1].op == "const" and node.args[1].value < 0
        ),
        lambda node: node.op == "trunc_div",
    ],
)
def test_expressions_reach_division_patterns(wanted):
    term = find(expressions(), lambda term: any(map(wanted, postorder([term]))), settings=REACHES)
    assert term.dtype == "index"


@pytest.mark.parametrize(
    ("declared", "wanted"),
    [
        ("float32", math.isnan),
        ("float32", lambda x: x == -math.inf),
        ("float64", lambda x: x == 0 and math.copysign(1, x) < 0),
        ("float16", lambda x: 0 < abs(x) < np.finfo("float16").tiny),
        ("int64", lambda x: x == -(2**63)),
        ("uint8", lambda x: x == 255),
        ("index", lambda x: abs(x) > 2**63),
        ((5, 1000), lambda x: x == 1000),
        ("int8[n]", lambda x: x.size == 0),
    ],
)
def test_values_reach_the_edges(declared, wanted):
    strategy = values_for("x", vars={"x": declared})
    assert wanted(find(strategy, lambda values: wanted(values["x"]), settings=REACHES)["x"])


@settings(max_examples=30)
@given(
    values_for(
        "A[i]", vars={"A": "int8(-3, 3)[n, m]", "i": (0, None)}, assume=["i < n", "m % 16 == 5"]
    )
)
def test_values_keep_to_bounds_shapes_and_assumptions(values):
    assert values["A"].shape == (values["n"], values["m"])
    assert 0 <= values["i"] < values["n"]
    assert values["m"] % 16 == 5
    assert np.all(abs(values["A"]) <= 3)


def test_together_they_catch_a_wrong_simplifier():
    def truncating(term):
        return term.rewrite(lambda n: eqsat.ops.trunc_div(*n.args) if n.op == "floordiv" else None)

    def differs(case):
        term, values = case
        try:
            return eqsat.evaluate(term, values) != eqsat.evaluate(truncating(term), values)
        except ZeroDivisionError:
            return False

    cases = expressions().flatmap(lambda term: st.tuples(st.just(term), values_for(term)))
    assert "//" in str(find(cases, differs, settings=REACHES)[0])
