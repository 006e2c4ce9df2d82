"""`assume` in kernels: what it may say under `jit`, and the checks that make a false one safe."""

import pickle
import warnings

import numpy as np
import pytest

import eqsat
from eqsat.api.assumptions import Assumption, with_checks
from eqsat.api.kernel import Kernel
from eqsat.errors import ArgumentError
from eqsat.loops.lowering import lower

pytestmark = pytest.mark.filterwarnings("error::eqsat.PerformanceWarning")

RNG = np.random.default_rng(0)
X = RNG.normal(size=(40, 60))
GRAM = X @ np.diag(RNG.uniform(1, 2, 60)) @ X.T
SCALES = np.outer(*[np.logspace(-12, 12, 40)] * 2)
W = np.array([1.0, 2.0, 3.0])


def warnings_of(function, *args, **kwargs):
    """Call twice, and compare with the plain function."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for _ in range(2):
            expected = function.__wrapped__(*args, **kwargs)
            np.testing.assert_allclose(function(*args, **kwargs), expected, rtol=1e-6)
    return [str(each.message) for each in caught]


def changed(matrix, place, value):
    result = matrix.copy()
    result[place] = value
    return result


def passes(text, matrix):
    declared = {"A": f"{matrix.dtype}[{'b, ' * (matrix.ndim - 2)}n, n]"}
    condition = eqsat.parse(text, declared)
    function = with_checks(lower([condition.vars["A"]], []), [Assumption(condition, text)])
    try:
        Kernel(function, fastmath=True)(matrix)
    except ArgumentError:
        return False
    return True


@pytest.mark.parametrize(
    ("text", "matrix", "holds"),
    [
        ("symmetric(A)", GRAM * SCALES, True),
        ("symmetric(A)", changed(GRAM, (0, 1), GRAM[0, 1] + 1e-6) * SCALES, False),
        ("symmetric(A)", changed(GRAM, (0, 1), np.nan), False),
        ("symmetric(A)", changed(GRAM, (0, 1), np.inf), False),
        ("symmetric(A)", np.stack([GRAM, -GRAM]).astype(np.float32), True),
        ("symmetric(A)", np.array([[2**60, 2**60], [2**60 + 1, 0]]), False),
        ("positive_definite(A)", GRAM, True),
        ("positive_definite(A)", -GRAM, False),
        ("positive_definite(A)", np.tril(GRAM), False),
        ("positive_definite(A)", np.zeros((0, 0)), True),
        ("lower_triangular(A)", np.tril(GRAM), True),
        ("upper_triangular(A)", changed(np.triu(GRAM), (39, 0), 1e-300), False),
        ("all(A > 0.0)", changed(abs(GRAM), (5, 7), np.nan), False),
    ],
)
def test_a_matrix_is_tested_within_rounding(text, matrix, holds):
    assert not np.array_equal(GRAM, GRAM.T)
    assert passes(text, matrix) == holds


def test_a_condition_on_a_tensor_is_about_every_element():
    options = {"vars": {"w": "float64[n]"}, "assume": "w > 0.0"}
    assert str(eqsat.simplify("all(w > 0.0)", **options)) == "True"
    kernel = eqsat.compile("where(all(w > 0.0), w, exp(w))", **options)
    assert kernel(W).tolist() == W.tolist()
    with pytest.raises(ArgumentError, match=r"break the assumption `all\(w > 0.0\)`"):
        kernel(-W)


def test_an_assumption_that_gains_nothing_is_not_tested():
    options = {"vars": {"A": "float64[n, n]"}, "fastmath": True}
    kernel = eqsat.compile("exp(A)", assume=["positive_definite(A)", "A < 9.0"], **options)
    assert str(kernel) == str(eqsat.compile("exp(A)", **options))


def test_an_assumption_that_gains_less_than_its_test_costs_is_not_used():
    options = {"vars": {"A": "float64[n, n]", "v": "float64[n]"}, "fastmath": True}
    kernel = eqsat.compile("where(symmetric(A), A @ v, v)", assume="symmetric(A)", **options)
    assert kernel(np.tril(GRAM[:3, :3]), W).tolist() == W.tolist()


def test_definiteness_is_left_to_the_factorisation_of_a_solve():
    jitted = eqsat.jit(
        lambda a, b: np.linalg.solve(a, b), fastmath=True, assume="positive_definite(a)"
    )
    a, b = np.eye(300) + 1, np.arange(300.0)
    assert str(jitted.lower(a, b)).count("external(") == 2  # to factorise, and to solve
    assert warnings_of(jitted, a, b) == warnings_of(jitted, -a, b) == []
    (message,) = warnings_of(jitted, np.tril(a), b)
    assert "`positive_definite(a)`" in message
    with pytest.raises(np.linalg.LinAlgError):
        jitted(np.ones_like(a), b)


def test_definiteness_is_tested_where_a_rewrite_relies_on_it():
    options = {"vars": {"A": "float64[40, 40]"}, "assume": "positive_definite(A)"}
    kernel = eqsat.compile("where(positive_definite(A), A, inv(A @ A @ A))", **options)
    assert np.array_equal(kernel(GRAM), GRAM)
    with pytest.raises(ArgumentError, match="positive_definite"):
        kernel(-GRAM)


def scaled(w, x, n=4, *, shift=1.0):
    return np.where(np.all(w > 0.0), w, -w) * x + n + shift


ASSUME = ["w > 0.0", "x > 0.0", "n % 4 == 0", "shift >= x"]


@pytest.mark.parametrize(
    ("args", "kwargs", "broken"),
    [
        ((-W, 0.5), {}, "w > 0.0"),
        ((W.astype(np.float32),), {"x": -0.5}, "x > 0.0"),
        ((W, np.float32("nan")), {}, "x > 0.0"),
        ((W, 0, 8), {}, "x > 0.0"),
        ((W, 0.5, 5), {}, "n % 4 == 0"),
        ((W, 0.5), {"shift": 0.25}, "shift >= x"),
        ((W, 2.0), {}, "shift >= x"),
    ],
)
def test_a_call_that_breaks_an_assumption_is_the_plain_call(args, kwargs, broken):
    jitted = eqsat.jit(assume=ASSUME)(scaled)
    assert warnings_of(jitted, W, 0.5) == []
    (message,) = warnings_of(jitted, *args, **kwargs)
    assert f"`{broken}`" in message
    assert warnings_of(jitted, W, 0.5) == []


def test_an_integer_that_has_changed_is_known_by_its_assumption():
    jitted = eqsat.jit(lambda w, n: w[n % 4 :].sum(), assume="n % 4 == 0")
    for n in (4, 8, 12):
        assert warnings_of(jitted, W, n) == []
    assert len(warnings_of(jitted, W, 13)) == 1


def test_a_broken_assumption_comes_before_any_write():
    def step(w, x):
        w += np.where(np.all(w > 0.0), x, -x)

    w = -W
    with pytest.warns(eqsat.PerformanceWarning, match="w > 0.0"):
        eqsat.jit(step, assume="w > 0.0")(w, 1.0)
    assert w.tolist() == (-W - 1).tolist()


class Model:
    @eqsat.jit(assume=[eqsat.var("x", "float32") > 0])
    def predict(self, w, x):
        return w * x


def test_methods_and_pickles_keep_their_assumptions():
    method = pickle.loads(pickle.dumps(Model().predict))
    assert warnings_of(method, W, 2.0) == []
    assert len(warnings_of(method, W, x=-2.0)) == 1
    copy = pickle.loads(pickle.dumps(eqsat.jit(scaled, assume=ASSUME)))
    assert len(warnings_of(copy, W, 2.0)) == 1


def test_the_disk_cache_tells_assumptions_apart(monkeypatch, tmp_path):
    monkeypatch.setenv("EQSAT_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("EQSAT_CACHE_MB", "10")
    for text in ("x > 0", "x > 0.0", "x > 1.0"):
        (message,) = warnings_of(eqsat.jit(lambda w, x: w - x, assume=text), W, -1.0)
        assert f"`{text}`" in message


def test_an_assumption_on_what_is_no_array_or_of_another_shape_is_left_out():
    jitted = eqsat.jit(lambda a, b=None: a * 2, assume=["symmetric(a)", "b > 0.0"])
    assert warnings_of(jitted, GRAM) == []
    (message,) = warnings_of(jitted, X)
    assert "do not suit the assumption `symmetric(a)`" in message
    assert warnings_of(jitted, GRAM[:5, :5].copy()) == []


@pytest.mark.parametrize(
    ("assume", "message"),
    [
        ("v > 0.0", "v is not a parameter; the function has w, x, n, shift"),
        ("positive(w)", "unknown function positive"),
        ("x = 1", "equality is `==`"),
        ("x >", "invalid syntax"),
        (True, "ops.eq"),
        ("x + 1.0", "must have type bool"),
        (["n > 4", "n < 2"], "contradict"),
        (["n % 4 == 1", "n % 2 == 0"], "contradict"),
        ("1.0 < x < 0.0", "contradict"),
        (["w > 0.0", "x > 0.0", "all(w <= 0.0)"], "contradict"),
    ],
)
def test_a_bad_assumption_is_an_error_by_the_first_call(assume, message):
    with pytest.raises(eqsat.Error, match=message):
        eqsat.jit(scaled, assume=assume)(W, 0.5)
