import numpy as np
import pytest

from eqsat.testing import assert_equivalent


def halve(x):
    return x >> 1


def test_equal_sides_pass():
    assert assert_equivalent("x // 2", halve) is None


@pytest.mark.parametrize(
    ("a", "b", "options"),
    [
        ("x // 2", "trunc_div(x, 2)", {}),
        ("i % n", "i", {"vars": {"i": (0, None)}, "assume": ["i <= n"]}),
        ("x - x", "0", {"vars": {"x": "float32"}}),
        ("x + 0.0", "x", {"vars": {"x": "bfloat16"}}),
        ("x / 3", "x * 0.33", {"vars": {"x": "float64"}, "rtol": 1e-9}),
        ("A @ A", "A * A", {"vars": {"A": "float32[n, n]"}, "fastmath": True}),
        ("sum(A, axis=0)", "sum(A, axis=1)", {"vars": {"A": "int8[n, m]"}}),
        (halve, "trunc_div(x, 2)", {"vars": {"x": "int8[n]"}}),
    ],
)
def test_the_message_is_a_test_that_fails_in_the_same_way(a, b, options):
    with pytest.raises(AssertionError) as first:
        assert_equivalent(a, b, **options)
    summary, pasted = str(first.value).split("\n\n", 1)
    namespace = {"halve": halve}
    exec(pasted, namespace)
    with pytest.raises(AssertionError) as second:
        namespace["test_counterexample"]()
    assert str(second.value) == str(first.value)
    assert summary.startswith("refuted: ")


def test_at_tries_that_input_alone():
    assert_equivalent("x // 2", "trunc_div(x, 2)", at={"x": 7})
    with pytest.raises(AssertionError, match="left is -4, right is -3"):
        assert_equivalent("x // 2", "trunc_div(x, 2)", at={"x": np.int64(-7)})
