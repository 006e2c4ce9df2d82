import functools
import math

import numpy as np
import pytest

import eqsat

RNG = np.random.default_rng(0)
A, v = RNG.standard_normal((3, 3)), RNG.standard_normal(3)
OFFSETS, SCALE = np.arange(3.0), 2.5
LOG = []


def test_variables_are_named_after_parameters():
    expr = eqsat.trace(lambda M, β: M @ β, A, v)
    assert expr is eqsat.parse("M @ β", {"M": "float64[3, 3]", "β": "float64[3]"})


def test_one_array_passed_twice_is_two_variables():
    assert list(eqsat.trace(lambda X, Y: X - Y, A, A).vars) == ["X", "Y"]


def test_keywords_containers_and_further_arguments():
    def function(layers, *rest, shift):
        return layers[0] @ layers[1] + rest[0] + shift

    expr = eqsat.trace(function, [A, A], v, shift=v)
    assert list(expr.vars) == ["layers_0", "layers_1", "rest_0", "shift"]


@pytest.mark.parametrize(
    "function",
    [
        lambda x, a: (1 - a) * x + a**2 / 3,
        lambda x, a: x / math.sqrt(a) * float(a),
        lambda x, a: np.where(x > a, x**a, np.exp(-a)),
        lambda x, a: (x.astype(np.float32) * a).astype(np.float64),
        lambda x, a: np.full(3, a) + np.array([a, 1.0, 2 * a]),
    ],
)
@pytest.mark.parametrize("kind", [float, np.float64])
def test_a_float_is_a_variable(function, kind):
    x = np.abs(v)
    got = eqsat.evaluate(eqsat.trace(function, x, kind(0.25)), {"x": x, "a": 0.75})
    np.testing.assert_allclose(got, function(x, kind(0.75)), rtol=1e-14)


def test_an_int_is_a_constant():
    assert str(eqsat.trace(lambda M, k: np.linalg.matrix_power(M, k), A, 2)) == "M @ M"


def test_captured_arrays_are_variables_and_captured_numbers_constants():
    expr = eqsat.trace(lambda x: SCALE * x + OFFSETS, v)
    assert str(expr) == "2.5 * x + OFFSETS"


def test_arrays_of_literals_are_written_out():
    def function(x):
        return np.array([[1.0, 2, 3], [0, -1, 0]]) @ x + np.array([4, 4]) + np.hanning(5)[1:3]

    expr = eqsat.trace(function, v)
    assert list(expr.vars) == ["x"]
    np.testing.assert_allclose(eqsat.evaluate(expr, {"x": v}), function(v))
    with pytest.raises(eqsat.LimitError, match="Pass it as an argument"):
        eqsat.trace(lambda x: x[0] * np.array(list(range(20_000))), v)


def test_several_results_give_a_list():
    results = eqsat.trace(lambda x: (x, x.sum(), 3), v)
    assert [eqsat.evaluate(each, {"x": v}).tolist() for each in results] == [list(v), v.sum(), 3]


def test_local_writes_and_strided_examples():
    def function(M):
        result = M.copy()
        result[0] += 1
        return result.ravel()

    expr = eqsat.trace(function, A[::-1].T)
    np.testing.assert_array_equal(eqsat.evaluate(expr, {"M": A}), function(A))


def test_wrapped_functions():
    def function(M, x):
        return M @ x

    expected = eqsat.trace(function, A, v)
    assert eqsat.trace(eqsat.jit(function), A, v) is expected
    assert eqsat.trace(functools.partial(function, A), v).shape == (3,)
    assert eqsat.trace(np.matmul, A, v).op == "matmul"


def writes(x):
    x[0] = 1.0
    return x


def logs(x):
    LOG.append(x)
    return x


def prints(x):
    print(x)
    return x


def hides_a_branch(x):
    try:
        return x if x.sum() > 0 else -x
    except Exception:
        return x


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (writes, "writes to x"),
        (logs, "changes something outside"),
        (prints, "prints"),
        (lambda x: x if x[0] > 0 else -x, "branch depends"),
        (hides_a_branch, "branch depends"),
        (lambda x: x if OFFSETS[0] > 0 else -x, "needs the value of OFFSETS"),
        (lambda x: x[x > 0], "depends on a mask"),
        (lambda x: np.unique(x), "depends on data"),
        (lambda x: x + np.random.rand(), "state"),
        (lambda x: None, "returns None"),
        (lambda x: {"x": x}, "returns a dict"),
    ],
)
def test_what_an_expression_cannot_say_is_refused(function, cause, capsys):
    x = v.copy()
    with pytest.raises(eqsat.Error, match=cause) as raised:
        eqsat.trace(function, x)
    assert "test_trace.py:" in str(raised.value)
    assert (x.tolist(), LOG, capsys.readouterr().out) == (v.tolist(), [], "")


def test_a_branch_on_a_float_is_refused():
    for number in (0.5, np.float64(0.5)):
        with pytest.raises(eqsat.Error, match="an expression cannot say"):
            eqsat.trace(lambda x, a: x if a > 0 else -x, v, number)


def test_bad_arguments():
    with pytest.raises(eqsat.Error, match="takes a function"):
        eqsat.trace("x + 1", v)
    with pytest.raises(ValueError, match="not aligned"):
        eqsat.trace(lambda M, x: M @ x, A, np.ones(4))
    with pytest.raises(TypeError, match="missing"):
        eqsat.trace(lambda M, x: M @ x, A)
