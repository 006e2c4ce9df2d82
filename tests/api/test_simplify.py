import os
import subprocess
import sys

import pytest

import eqsat
from eqsat import ops
from eqsat.rulefile import parse_rules


def test_takes_expressions_text_and_lists():
    i = eqsat.var("i", bounds=(0, 127))
    assert eqsat.simplify(i // 8 * 8 + i % 8) is i
    assert eqsat.simplify(i - i) == 0
    assert eqsat.simplify([i % 128, "i // 128", 7]) == [i, 0, 7]
    assert eqsat.simplify([]) == []


def test_text_in_an_assumption_names_the_variables_of_an_expression():
    i, n = eqsat.var("i", bounds=(0, None)), eqsat.var("n")
    assert eqsat.simplify(i % n, assume="i < n") is eqsat.simplify(i % n, assume=[i < n]) is i


def test_a_list_shares_subterms():
    texts = ["(4*i + j) // 7", "(4*i + j) % 7"]
    apart = sum(eqsat.explain(text).cost_after for text in texts)
    together = eqsat.explain(texts)
    assert together.cost_after == 10 < apart
    assert together.result[0] in together.result[1].args[1].args


def test_one_result_of_a_list_does_not_take_on_the_failure_of_another():
    _, total = eqsat.simplify(["x // y * y", "where(y != 0, x - x % y, x)"])
    assert eqsat.evaluate(total, {"x": 5, "y": 0}) == 5


def test_what_holds_where_one_result_has_a_value_does_not_reach_another():
    rules = parse_rules("[index]\none: x // x => 1\nclamp: x // x => min(abs(x), 1)")
    assert list(map(str, eqsat.simplify(["y // y", "min(abs(y), 1)"], rules=rules))) == [
        "1",
        "min(abs(y), 1)",
    ]


def test_true_rules_are_not_blamed_for_a_branch_without_a_value():
    rules = parse_rules(
        "def safe(x, y) = where(y != 0, x // y, 0)\n"
        "[index]\nguard: x // y => safe(x, y)\none: x // x => 1"
    )
    result = eqsat.simplify(
        "where(b > 0, (a // 8) // (a // 8), 1)", vars={"a": (0, 7)}, rules=rules
    )
    assert eqsat.evaluate(result, {"a": 3, "b": 0}) == 1


def test_true_rules_are_not_blamed_for_an_input_without_a_value():
    rules = parse_rules("[index]\nnothing: x // y => 0 if x == 0\none: x // x => 1")
    report = eqsat.explain("(a // 8) // (a // 8)", vars={"a": (0, 7)}, rules=rules)
    assert report.cost_after <= report.cost_before


def test_costs_decide_the_result():
    assert str(eqsat.simplify("x * 2")) == "x + x"
    assert str(eqsat.simplify("x + x", costs={"add": 3, "*": 1})) == "x * 2"
    assert str(eqsat.simplify("x - x // 8 * 8")) == "x % 8"
    assert "%" not in str(eqsat.simplify("x - x // 8 * 8", costs={"%": 50}))


@pytest.mark.parametrize(
    ("text", "cost"),
    [("x + y", 1), ("x * 3", 2), ("x // 3", 4), ("x % y", 16), ("x // 3 + x // 3 * y", 7)],
)
def test_default_prices(text, cost):
    assert eqsat.explain(text).cost_before == cost


def test_a_tensor_costs_its_price_for_each_element():
    assert eqsat.explain("A * B", vars={"A": "float32[3, 1]", "B": "float32[5]"}).cost_before == 30


@pytest.mark.parametrize(
    "facts",
    [
        ["x > 5", "x < 3"],
        ["x % 4 == 1", "x % 2 == 0"],
        ["i < j", "j < k", "k < i"],
        ["x == 1", "x != 1"],
        ["b == 7"],
        ["b % 4 > 5"],
        ["1 > 2"],
        ["x < 0 or x > 9", "0 <= x <= 9"],
    ],
)
def test_assumptions_that_contradict_are_an_error(facts):
    with pytest.raises(eqsat.Error, match="contradict"):
        eqsat.simplify("x", vars={"b": (0, 3)}, assume=facts)


def test_an_alternative_that_the_bounds_rule_out_is_dropped():
    text = "max(min(min(i, 4), n // j), min(min(i, 4), j * 8 << 2 | j))"
    facts = ["j == 0 or i == 2", "i <= 8 or n != 2"]
    result = eqsat.simplify(text, vars=dict.fromkeys("ijn", (1, None)), assume=facts)
    assert "i" not in result.vars
    assert eqsat.evaluate(result, {"j": 3, "n": 1}) == 2


def test_any_condition_may_be_assumed():
    facts = ["f > 0.0", "x < 1 or x * x == 49", "x & 3 != 1"]
    assert str(eqsat.simplify("where(f > 0.0, x, 1)", vars={"f": "float32"}, assume=facts)) == "x"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"assume": [True]}, "ops.eq"),
        ({"assume": ["x + 1"]}, "must have type bool"),
        ({"costs": {"times": 1}}, "unknown operator"),
        ({"costs": {"mul": -1}}, "from 0 up"),
        ({"max_nodes": -1}, "max_nodes"),
        ({"asume": []}, "unknown option asume"),
        ({"rules": ["absent.rules"]}, "cannot read"),
    ],
)
def test_bad_options_name_their_cause(options, message):
    with pytest.raises(eqsat.Error, match=message):
        eqsat.simplify("x", **options)


def test_without_rules_only_the_normal_form_and_the_analyses_act():
    report = eqsat.explain("x // 8 * 8 + x % 8 + y - y", builtin_rules=False)
    assert (str(report.result), report.rules_fired) == ("x // 8 * 8 + x % 8", {})


def test_the_report_tells_how_it_went():
    report = eqsat.explain("(t // 7 % 9 * 7 + t % 7) // 21")
    assert (report.cost_before, report.cost_after, report.stop_reason) == (19, 8, "saturated")
    assert report.rules_fired["mod_round"] == 1
    costs = [step.cost for step in report.rounds]
    assert costs == sorted(costs, reverse=True)
    assert report.rounds[-1].term is report.result
    graph = report.graph
    assert len(graph.classes[graph.roots[0]]) > 1
    for number, position in graph.chosen.items():
        assert set(graph.classes[number][position].children) <= graph.chosen.keys()


def test_a_spent_budget_gives_the_best_so_far():
    text = "(t // 7 % 9 * 7 + t % 7 + 63 * k) // 63"
    assert str(eqsat.simplify(text)) == "k"
    for options, reason in [({"max_iterations": 0}, "iteration"), ({"max_nodes": 0}, "node")]:
        report = eqsat.explain(text, **options)
        assert report.stop_reason == f"{reason}_limit"
        assert 0 < report.cost_after <= report.cost_before


@pytest.mark.parametrize(
    ("heading", "declared"), [("index", "index"), ("int", "int16"), ("fastmath", "float32")]
)
def test_a_users_pattern_matches_in_any_order_and_grouping(heading, declared):
    rules = parse_rules(f"[{heading}]\nboth: max(x, y) + min(x, y) => x + y")
    options = {"vars": dict.fromkeys("abc", declared), "builtin_rules": False, "fastmath": True}
    result = eqsat.simplify("min(b, a) + c + max(a, b)", rules=rules, **options)
    assert sorted(str(result).split(" + ")) == ["a", "b", "c"]


@pytest.mark.parametrize(
    ("heading", "pattern", "text", "expected"),
    [
        ("index", "2 * x + 1", "a + a + 1", "f(a)"),
        ("index", "2 * x + 1", "a + b + 1 + a", "f(a) + b"),
        ("int32", "2 * x + 1", "(a << 1) + 1", "f(a)"),
        ("int32", "x & (x - 1)", "a & (-1 + a)", "f(a)"),
        ("int32", "x << 5 | x >> 27", "b | a << 5 | a >> 27", "f(a) | b"),
        ("fastmath", "x / (1 + exp(-x))", "b * a / (1 + exp(-a))", "b * f(a)"),
    ],
)
def test_a_users_pattern_matches_other_spellings(heading, pattern, text, expected):
    rules = parse_rules(f"def f(x) cost 1\n[{heading}]\nfound: {pattern} => f(x)")
    declared = dict.fromkeys("ab", "float32" if heading == "fastmath" else heading)
    assert str(eqsat.simplify(text, vars=declared, rules=rules, fastmath=True)) == expected


def test_a_rule_that_matches_every_term_is_named():
    report = eqsat.explain("a * b", rules=parse_rules("[index]\npad: x => x + 0"))
    assert (str(report.result), report.explosive) == ("a * b", ("pad",))


def test_strict_floats_are_not_regrouped():
    rules = parse_rules("[float]\nboth: max(x, y) + min(x, y) => x + y")
    text = "min(b, a) + c + max(a, b)"
    assert str(eqsat.simplify(text, vars=dict.fromkeys("abc", "float32"), rules=rules)) == text


@pytest.mark.parametrize(("cost", "expected"), [(2, "mad(a, b, c)"), (4, "a * b + c")])
def test_extraction_takes_a_declared_function_only_if_it_is_cheaper(cost, expected):
    text = f"def mad(x, y, z) cost {cost} = x * y + z\n[index]\nfuse: x * y + z => mad(x, y, z)"
    assert str(eqsat.simplify("a * b + c", rules=parse_rules(text))) == expected


def test_guards_use_bounds_facts_and_the_graph():
    rules = parse_rules(
        "def f(x) cost 9\ndef g(x) cost 9\n[index]\n"
        "below: f(x) => hi(x) if x < 10\npaired: f(x) => x if has(g(x))"
    )
    assert eqsat.simplify("f(a)", rules=rules, assume=["a < b", "b < 5"]) == 3
    assert str(eqsat.simplify("f(a)", rules=rules)) == "f(a)"
    assert str(eqsat.simplify("f(a) + g(a)", rules=rules)) == "a + g(a)"


def test_an_explosive_rule_ends_at_the_budget_and_is_named():
    text = "[float]\nregroup: x + y + z <=> x + (y + z)\nidle: x * 1.0 => x"
    rules = parse_rules(text, trust=True)
    names = [f"x{k}" for k in range(12)]
    options = {"vars": dict.fromkeys(names, "float32"), "rules": rules, "max_nodes": 300}
    report = eqsat.explain(" + ".join(names) + " * 1.0", **options)
    assert (report.stop_reason, report.explosive) == ("node_limit", ("regroup",))
    assert report.cost_after == 11


@pytest.mark.parametrize(
    ("rule", "text"),
    [
        ("[index]\nbad: x - x => 1", "a - a"),
        ("[int]\nbad: x * 0 => 1", "w * 0"),
        ("[float]\nbad: x + y => x", "float32(1.0) + 2.0"),
    ],
)
def test_a_trusted_rule_that_makes_different_constants_equal_is_an_error(rule, text):
    with pytest.raises(eqsat.RuleError, match="these fired: bad"):
        eqsat.simplify(text, vars={"w": "int8"}, rules=parse_rules(rule, trust=True))


def test_names_that_mean_something_to_egglog_stay_names():
    root, node = eqsat.var("root"), eqsat.var("Node")
    assert eqsat.simplify(ops.max(root // node * node + root % node, root)) is root


def test_the_result_depends_on_neither_the_hash_seed_nor_earlier_calls():
    script = (
        "import sys, eqsat; from support.index_cases import Cases\n"
        "for seed in sorted(range(60), reverse=sys.argv[1] == '1'):\n"
        "    cases = Cases(seed); bounds, facts, _ = cases.context()\n"
        "    print(seed, eqsat.simplify(cases.text('I', 3), vars=bounds, assume=facts))\n"
        "assert not {'z3', 'llvmlite'} & sys.modules.keys()"
    )

    def run(seed):
        env = os.environ | {"PYTHONHASHSEED": seed, "PYTHONPATH": os.pathsep.join(sys.path)}
        output = subprocess.check_output([sys.executable, "-c", script, seed], env=env, text=True)
        return sorted(output.splitlines())

    assert run("1") == run("2")
