import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import eqsat
from eqsat.errors import ArgumentError
from eqsat.prove.term_proofs import TermClaim
from eqsat.prove.verdicts import Status, Verdict
from eqsat.rulefile import parse_rules

FLOATS = {"x": "float32", "y": "float32", "z": "float32"}
VECTORS = {"x": "float32[n]", "y": "float32[n]"}
MATRICES = {"A": "float64[n, m]", "B": "float64[m, n]"}


@pytest.mark.parametrize(
    ("a", "b", "options"),
    [
        ("x // y * y + x % y", "x", {}),
        ("x // 2", "trunc_div(x, 2)", {"vars": {"x": (0, None)}}),
        ("i % n", "i", {"assume": ["0 <= i", "i < n"]}),
        ("x * y // y", "x", {}),
        ("x * 0", "0 // x", {}),
        ("x ^ y ^ y", "x", {}),
        ("x & x - 1", "x - (x & -x)", {"vars": {"x": "int32"}}),
        ("x + x", "2 * x", {"vars": FLOATS}),
        ("x + 0.0", "x", {"vars": FLOATS, "assume": "x != 0"}),
        ("x - x", 0, {"vars": FLOATS, "assume": "isfinite(x)"}),
        ("(x + y) * z", "x * z + y * z", {"vars": FLOATS, "fastmath": True}),
        ("where(x < y, y - x, x - y)", "abs(x - y)", {"vars": VECTORS, "fastmath": True}),
        ("A.T.T @ B", "A @ B", {"vars": MATRICES}),
    ],
)
def test_equal_terms_are_proved(a, b, options):
    verdict = eqsat.equivalent(a, b, **options)
    assert verdict
    assert (verdict.status, verdict.counterexample) == ("proved", None)


@pytest.mark.parametrize(
    ("a", "b", "options", "counterexample"),
    [
        ("x // 2", "trunc_div(x, 2)", {}, {"x": -1}),
        ("i % 128", "i", {"vars": {"i": (0, 128)}}, {"i": 128}),
        ("i % n", "i", {"assume": ["0 <= i", "i <= n"]}, {"i": 1, "n": 1}),
        ("x * 13 == 16_049_371", "x < x", {}, {"x": 1_234_567}),
        ("x + 1 > x", "x == x", {"vars": {"x": "int64"}}, {"x": 2**63 - 1}),
        ("x + 0.0", "x", {"vars": FLOATS}, {"x": -0.0}),
        ("x / 1", "x", {}, {"x": 0}),
    ],
)
def test_different_terms_are_refuted_by_the_smallest_input(a, b, options, counterexample):
    verdict = eqsat.equivalent(a, b, **options)
    assert not verdict
    assert (verdict.status, verdict.counterexample) == ("refuted", counterexample)


@pytest.mark.parametrize(
    ("a", "b", "declared"),
    [
        ("x + y - y", "x", VECTORS),
        ("x * 3 == 370370.25", "x < x", VECTORS),
        ("A @ B", "(A @ B).T", MATRICES),
        ("sum(A, axis=0)", "sum(A, axis=1)", MATRICES),
        ("A", "A[::-1]", {"A": "int32[40, 40]"}),
        ("sum(x)", "sum(x[:16])", {"x": "float32[17]"}),
    ],
)
def test_a_counterexample_for_tensors_shows_the_difference(a, b, declared):
    inputs = eqsat.equivalent(a, b, vars=declared).counterexample
    left, right = (eqsat.evaluate(eqsat.parse(text, declared), inputs) for text in (a, b))
    assert (left.shape, left.tobytes()) != (right.shape, right.tobytes())


def test_inputs_too_large_to_compute_with_are_passed_over():
    assert eqsat.equivalent("x ** y", "x * x ** (y - 1) ^ 0 * y")
    assert eqsat.equivalent("(x | 1) ** y % 2", "1").status == "tested"


def test_a_constant_too_large_to_compute_is_past_a_limit():
    with pytest.raises(eqsat.LimitError):
        eqsat.equivalent("9 ** 9 ** 9", "0")


def test_terms_that_are_deep_or_much_shared_are_compared():
    x = deep = shared = eqsat.var("x")
    for _ in range(1500):
        deep = (deep + x) // 2
    for _ in range(60):
        shared = eqsat.ops.max(shared, 1) + shared
    assert eqsat.equivalent(deep + shared, shared + 1).counterexample == {"x": 0}


def test_a_polynomial_of_astronomical_degree_is_kept_from_z3():
    x = tower = eqsat.var("x", "uint64")
    for _ in range(40):
        tower = tower * tower + x
    assert (
        eqsat.equivalent(tower + (tower | x), (tower ^ x) + (tower & x) + tower).status == "tested"
    )


def test_tensors_too_large_to_test_can_be_proved():
    huge = {"vars": {"x": "float32[5000, 5000]"}, "fastmath": True}
    assert eqsat.equivalent("sum(x + x)", "2 * sum(x.T)", **huge).status == "proved"
    with pytest.raises(eqsat.LimitError):
        eqsat.equivalent("sum(x)", "sum(x[1:])", **huge)


def test_a_sum_may_add_in_any_order():
    assert eqsat.equivalent("sum(exp(x))", "sum(exp(x)[::-1])", vars=VECTORS)
    assert eqsat.equivalent("trace(A @ B)", "sum(A * B.T)", vars=MATRICES)


@pytest.mark.parametrize(
    ("a", "b", "options"),
    [
        ("log(1 + exp(x))", "x + 1", {"vars": FLOATS, "assume": "20 < x < 30", "fastmath": True}),
        ("exp(min(x, 15))", "exp(x)", {"vars": VECTORS, "fastmath": True}),
        ("sum(min(x, 15))", "sum(x)", {"vars": VECTORS}),
        ("sum(log(exp(x + 30)))", "sum(x + 31)", {"vars": VECTORS}),
    ],
)
def test_a_large_intermediate_or_a_threshold_hides_no_difference(a, b, options):
    assert not eqsat.equivalent(a, b, **options)


def test_tolerances_apply_to_floats():
    third = ("x / 3", "x * (1 / 3)")
    assert not eqsat.equivalent(*third, vars=FLOATS)
    assert eqsat.equivalent(*third, vars=FLOATS, rtol=1e-6, atol=1e-40).status == "tested"
    assert not eqsat.equivalent("x / 3", "x * 0.333", vars=FLOATS, rtol=1e-6, atol=1e-40)
    assert not eqsat.equivalent("x", "x + 1", atol=5)


def test_text_may_use_the_other_sides_variables():
    x = eqsat.var("x", "uint8")
    assert eqsat.equivalent(x * 128 * 2, "x - x").status == "proved"


def test_text_may_call_declared_functions_and_rules_are_not_trusted():
    rules = parse_rules("def mad(x, y, z) = x * y + z\n[index]\nwrong: x * y => x")
    assert eqsat.equivalent("mad(a, b, c)", "c + b * a", rules=rules).status == "proved"
    assert not eqsat.equivalent("a * b", "a", rules=rules)


def test_a_fault_in_the_simplifier_is_not_believed(monkeypatch):
    monkeypatch.setattr(TermClaim, "_by_egraph", lambda _: Verdict(Status.PROVED, "e-graph"))
    assert not eqsat.equivalent("x // 2", "trunc_div(x, 2)")


def test_functions_of_arrays_are_tested():
    verdict = eqsat.equivalent(
        lambda x, y: np.sort(x + y) > 0, lambda a, b: np.sort(b + a) > 0, vars=VECTORS
    )
    assert verdict.status == "tested"
    assert verdict.cases > 100


def test_a_difference_between_functions_is_shrunk():
    verdict = eqsat.equivalent(np.sort, np.unique, vars={"x": "int32[n]"})
    assert verdict.counterexample["x"].tolist() == [0, 0]
    assert "the shapes differ" in verdict.detail


def test_functions_are_compared_in_dtype_and_in_every_result():
    assert not eqsat.equivalent(lambda x: x, lambda x: x.astype("float64"), vars=VECTORS)
    assert not eqsat.equivalent(lambda x, y: (x, y), lambda x, y: (x, x), vars=VECTORS)


@pytest.mark.parametrize(("a", "assume"), [("x // 0", None), ("x", "x * x == 2")])
def test_a_proof_about_no_input_says_so(a, assume):
    assert "vacuously" in eqsat.equivalent(a, "x + 1", assume=assume).detail


def test_inputs_on_which_a_term_is_undefined_are_reported():
    verdict = eqsat.equivalent(lambda x: sum(x[:1].tolist()), "x[0]", vars={"x": "int64[n]"})
    assert verdict.status == "tested"
    assert "more, a side is undefined" in verdict.detail


def test_a_large_counterexample_keeps_only_the_elements_that_matter():
    verdict = eqsat.equivalent(
        lambda x: np.where(x == 37, 0, x), "x", vars={"x": "int8[400]"}, assume="x[0] != 0"
    )
    x = verdict.counterexample["x"]
    assert x[0] != 0
    assert x[1:][x[1:] != 0].tolist() == [37]


def test_a_function_must_return_numbers():
    with pytest.raises(ArgumentError, match="returned a dict"):
        eqsat.equivalent(lambda x: {"x": x}, "x", vars={"x": "float32[n]"})


def test_functions_may_write_to_their_arguments_if_they_do_so_alike():
    def negate(x):
        x *= -1

    def flip_bits(x):
        np.invert(x, out=x)

    def flip_and_add(x):
        x[:] = ~x + 1

    assert eqsat.equivalent(negate, flip_and_add, vars={"x": "int8[n]"})
    assert "argument x" in eqsat.equivalent(negate, flip_bits, vars={"x": "int8[n]"}).detail
    assert not eqsat.equivalent(lambda x: np.negative(x, out=x), "-x", vars={"x": "int8[n]"})


def test_a_kernel_can_be_held_to_its_expression():
    kernel = eqsat.compile("x * y + x", vars=VECTORS)
    assert eqsat.equivalent(kernel, "x * y + x", vars=VECTORS).status == "tested"
    assert not eqsat.equivalent(kernel, "x * (y + 1)", vars=VECTORS)


@settings(max_examples=2)
@given(st.integers(1, 5))
def test_it_works_inside_a_hypothesis_test(step):
    assert not eqsat.equivalent(lambda x: x + step, "x", vars={"x": "index"})


@pytest.mark.parametrize(
    ("a", "b", "options", "cause"),
    [
        (lambda x: x, lambda x: x, {}, "declare its arguments"),
        (lambda x: None, "x", {}, "returned None"),
        (lambda x: x // 0, "x // 0", {}, "ZeroDivisionError"),
        ("x", "x", {"rtol": -1}, "rtol"),
    ],
)
def test_a_question_that_cannot_be_answered_is_an_error(a, b, options, cause):
    with pytest.raises(ArgumentError, match=cause):
        eqsat.equivalent(a, b, **options)
