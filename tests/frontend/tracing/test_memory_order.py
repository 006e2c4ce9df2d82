"""Calls whose values, or whose result's layout, follow the order of an array in memory."""

import numpy as np
import pytest
from support import numpy_cases
from support.effects.snapshots import differences, snapshot
from support.tracing import Interpreted

import eqsat

IS_NUMPY_2_0 = np.lib.NumpyVersion(np.__version__) < "2.1.0"
COPY = {} if IS_NUMPY_2_0 else {"copy": True}


def layouts():
    x = np.random.default_rng(0).permutation(24).reshape(2, 3, 4)
    fortran = np.asfortranarray(x)
    wide = np.arange(48).reshape(2, 3, 8)
    swapped = x.swapaxes(0, 1).copy().swapaxes(0, 1)
    strided = [wide[..., ::2], np.asfortranarray(wide)[..., ::2], fortran[::-1]]
    return [x, fortran, swapped, *strided, np.broadcast_to(x[:, :1], x.shape)]


def written_through_ravel(x):
    y = x * 2
    y.ravel("K")[1] = -1
    y.flatten("A")[2] = -1
    return y


@pytest.mark.parametrize(
    "function",
    [
        lambda x: ((x * 2).ravel("K"), (x * 2).ravel("A"), (x.T + 1).ravel("k")),
        lambda x: (x.flatten("K"), x.flatten("A"), x.astype(float).flatten("K")),
        lambda x: ((x + 1).reshape(4, 6, order="A"), (x + 1).reshape(-1, order="A", **COPY)),
        lambda x: tuple(np.add(x, 1, order=order).ravel("K") for order in "CFAK"),
        lambda x: (x.argmax(0).ravel("K"), x.sum(0).ravel("K")),
        written_through_ravel,
    ],
)
def test_values_follow_numpys_order_in_memory(function):
    jitted = eqsat.jit(function)
    for x in layouts():
        np.testing.assert_equal(jitted(x), function(x))


ARRANGEMENTS = {
    "C": np.copy,
    "Fortran": lambda x: x.copy("F"),
    "reversed with gaps": lambda x: np.repeat(x.T[..., ::-1], 2, -1)[..., ::-2].T,
}


def observed(function, arguments):
    """All that a caller can see but the values, which other tests compare."""
    with np.errstate(all="ignore"):
        facts = snapshot({"arguments": arguments, "result": function(*arguments)})
    return {key: fact for key, fact in facts.items() if not key[1].startswith("value")}


@pytest.mark.parametrize("arrangement", ARRANGEMENTS)
@pytest.mark.parametrize(
    "case", numpy_cases.LOWERED + numpy_cases.EXTERNAL + numpy_cases.STAGED, ids=lambda x: x[:40]
)
def test_results_lie_and_share_memory_as_numpys_do(case, arrangement):
    if IS_NUMPY_2_0 and "u < " in case and arrangement == "reversed with gaps":
        pytest.skip("NumPy 2.0 itself crashes comparing such an array with an int out of range")
    function, names = numpy_cases.function_of(case)
    traced, arrange = Interpreted(function), ARRANGEMENTS[arrangement]
    for size in (6, 90):
        ours, theirs = (
            [arrange(x) if np.ndim(x) else x for x in map(numpy_cases.operands(size).get, names)]
            for _ in range(2)
        )
        assert not list(differences(observed(function, theirs), observed(traced, ours)))


def test_a_script_refuses_an_order_that_depends_on_memory():
    @eqsat.script
    def flat(x):
        return np.ravel(x.T + 1, "K")

    with pytest.raises(eqsat.Error, match="depends on the layout in memory"):
        flat(np.ones((2, 3)))


def reads_after_a_write(x):
    flat = x.ravel("F")
    x += 1
    return flat.sum()


def writes_through(x):
    np.reshape(x, -1, order="F")[0] = 7


@pytest.mark.parametrize("function", [reads_after_a_write, writes_through])
def test_a_script_refuses_a_write_that_tells_a_fortran_view_from_a_copy(function):
    with pytest.raises(eqsat.Error, match="copy"):
        eqsat.script(function)(np.ones((2, 3), order="F"))


def test_a_script_reads_in_fortran_order():
    @eqsat.script
    def flat(x):
        return x.ravel("F") + np.reshape(x, -1, order="F")

    for x in layouts():
        np.testing.assert_equal(flat(x), 2 * x.ravel("F"))
