import pickle

import numpy as np
import pytest

import eqsat
from eqsat import errors, ops

HUGE = 10**5000  # Python refuses to write it in decimal

x, v = eqsat.var("x"), eqsat.var("v", "float32", shape=(2,))
bounded = eqsat.var("x", bounds=(0, HUGE))


@pytest.mark.parametrize("name", [name for name in dir(errors) if name.endswith("Error")])
def test_an_error_can_come_back_from_a_worker(name):
    kind = getattr(errors, name)
    returned = pickle.loads(pickle.dumps(kind("the cause")))
    assert (type(returned), str(returned)) == (kind, "the cause")
    assert type(kind.__new__(kind)) is kind  # as tblib, which Dask installs, rebuilds one


@pytest.mark.parametrize(
    "mistake",
    [
        lambda: eqsat.var("x", bounds=(HUGE, 0)),
        lambda: eqsat.var("x", "int8", bounds=(0, HUGE)),
        lambda: eqsat.evaluate(bounded, {"x": -HUGE}),
        lambda: eqsat.evaluate(v[x], {"v": np.ones(2, np.float32), "x": HUGE}),
        lambda: (bounded + x).vars,
        lambda: ops.sum(v, axis=HUGE),
        lambda: ops.reshape(v, (HUGE,)),
        lambda: eqsat.simplify(x, max_nodes=HUGE),
        lambda: eqsat.script(lambda n: n + 1)(HUGE),
    ],
)
def test_a_message_can_hold_a_huge_integer(mistake):
    with pytest.raises(eqsat.Error, match=hex(HUGE)[:20]):
        mistake()


def test_a_report_can_hold_a_huge_integer():
    assert eqsat.explain(x * HUGE + HUGE - HUGE * x).result == HUGE


def test_a_format_that_would_fill_the_memory_is_refused():
    with pytest.raises(eqsat.LimitError, match="width"):
        eqsat.script(lambda n: len(f"{1:>99999999999}") + n)(1)
