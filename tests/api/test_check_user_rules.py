"""What a rule author sees when a checked file meets the simplifier."""

import pytest

import eqsat
from eqsat.rulefile import parse_rules

FLOATS = dict.fromkeys("abc", "float32")


def test_extraction_targets_a_declared_function_if_it_is_cheaper():
    text = "def mad(x, y, z) cost {} = x * y + z\n[index, float]\nfuse: x * y + z => mad(x, y, z)"
    cheap, dear = parse_rules(text.format(1)), parse_rules(text.format(99))
    assert [verdict.status for verdict in eqsat.check(cheap)] == ["proved"]
    fused = eqsat.simplify("c + a * b", vars=FLOATS, rules=[cheap])
    assert str(fused) in ("mad(a, b, c)", "mad(b, a, c)")
    assert eqsat.evaluate(fused, {"a": 2, "b": 3, "c": 4}) == 10
    assert "mad" in str(eqsat.simplify("a * b + c", rules=[cheap]))
    assert "mad" not in str(eqsat.simplify("a * b + c", rules=[dear]))


def test_a_declaration_may_take_a_built_in_name():
    rules = parse_rules("def fma(x, y, z) cost 1 = x * y + z\n[int]\nf: x * y + z => fma(x, y, z)")
    result = eqsat.simplify("a * b + c", vars=dict.fromkeys("abc", "int32"), rules=[rules])
    assert str(result).startswith("fma(")


def test_a_tensor_rule_fires_only_for_the_shapes_that_were_checked():
    rules = parse_rules("[tensor fastmath]\ncheap: trace(A @ B) => sum(A * B.T)")

    def fires(shape_of_b):
        declared = {"A": "float64[8, 8]", "B": f"float64[{shape_of_b}]"}
        report = eqsat.explain(
            "trace(A @ B)", vars=declared, rules=[rules], builtin_rules=False, fastmath=True
        )
        return "cheap" in report.rules_fired

    assert fires("8, 8")
    assert not fires("8, 1")


@pytest.mark.parametrize(
    ("rule", "term", "result"),
    [
        ("sum(outer(u, v)) => sum(u) * sum(v)", "sum(outer(p, q))", "sum(p) * sum(q)"),
        ("sum(u * v) => u @ v", "sum(p * q)", "p @ q"),
        ("max(u - max(u, keepdims=True)) => 0", "max(p - max(p, keepdims=True))", "0.0"),
    ],
)
def test_a_tensor_rule_may_speak_of_vectors_and_of_kept_axes(rule, term, result):
    rules, vectors = parse_rules(f"[tensor fastmath]\nr: {rule}"), dict.fromkeys("pq", "float64[9]")
    assert eqsat.check(rules)[0].status == "proved"
    options = {"vars": vectors, "rules": rules, "builtin_rules": False, "fastmath": True}
    assert str(eqsat.simplify(term, **options)) == result


def test_a_guard_does_not_wrap_when_the_rule_is_applied():
    rules = parse_rules("[int8]\none: x // c0 => x if c0 > 0 and c0 * c0 / 2 < 1")
    options = {"vars": {"a": "int8"}, "rules": [rules], "builtin_rules": False}
    assert [verdict.status for verdict in eqsat.check(rules)] == ["proved"]
    assert "one" in eqsat.explain("a // 1", **options).rules_fired
    assert str(eqsat.simplify("a // 16", **options)) == "a // 16"


def test_a_call_evaluates_every_operand():
    rules = parse_rules("def unless_zero(y, x) = where(y != 0, x, 0)")
    with pytest.raises(ZeroDivisionError):
        eqsat.evaluate("unless_zero(n, 6 // n)", {"n": 0}, rules=rules)


def test_true_rules_are_not_blamed_for_an_input_without_a_value():
    rules = parse_rules("[index]\none: x // x => 1\nsign: x // x => min(abs(x), 1)")
    assert eqsat.check(rules)
    assert str(eqsat.simplify("(a - a) // (a - a)", rules=[rules])) == "0 // 0"


def test_an_assumed_rule_fires():
    rules = parse_rules("def table(x) cost 5\n[index]\nonce: table(table(x)) => table(x)")
    assert str(eqsat.simplify("table(table(i + 0))", rules=[rules])) == "table(i)"


@pytest.mark.parametrize(
    ("heading", "rule", "term"),
    [
        ("index", "x + y + z <=> x + (y + z)", "a + b + c + d + e + f + g + h + a * b"),
        ("float", "x + y => (x + 1) + (y - 1)", "a + b"),
        (
            "fastmath",
            "x + y + z <=> x + (y + z)",
            "a + b + c + a * b + b * c + a * c + a / b + b / c + c / a",
        ),
    ],
)
def test_an_explosive_rule_ends_within_the_budget_and_is_named(heading, rule, term):
    rules = parse_rules(f"[{heading}]\nexplode: {rule}", trust=heading == "float")
    declared = {} if heading == "index" else FLOATS
    report = eqsat.explain(term, vars=declared, rules=[rules], fastmath=heading == "fastmath")
    assert report.cost_after <= report.cost_before
    assert report.stop_reason in ("node_limit", "iteration_limit")
    assert "explode" in report.explosive
    assert eqsat.check(rules)[0].warnings


def test_a_rule_that_only_makes_an_index_heavier_is_not_followed_up():
    rules = parse_rules("[index]\nexplode: x // y => (x + y) // y - 1")
    report = eqsat.explain("a // b", rules=[rules])
    assert (report.result, report.stop_reason) == (report.input, "saturated")
    assert report.rules_fired == {"explode": 1}
    assert eqsat.check(rules)[0].warnings


def test_a_rule_that_pads_every_term_does_no_harm_and_is_named():
    report = eqsat.explain("a // b + c", rules=[parse_rules("[index]\npad: x => x + 0")])
    assert report.cost_after == report.cost_before
    assert "pad" in report.rules_fired


@pytest.mark.parametrize(
    ("heading", "rule", "term", "declared"),
    [
        ("index", "x // x => 0", "a // a + b", {"a": (1, 9)}),
        ("index", "x - x => 1", "a - a", {}),
        ("int", "x - x => 1", "a - a", {"a": "int32"}),
        ("bool", "x < x + 1 => False", "a < a + 1", {}),
    ],
)
def test_a_rule_that_equates_two_constants_is_named_in_an_error(heading, rule, term, declared):
    rules = parse_rules(f"[{heading}]\nunsound: {rule}")
    with pytest.raises(eqsat.RuleError, match="unsound"):
        eqsat.simplify(term, vars=declared, rules=[rules])
