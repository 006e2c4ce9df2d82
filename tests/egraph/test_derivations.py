"""The steps of a report form a chain from input to result, and each of them keeps the value."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from support.index_cases import Cases, disagreement
from support.random_tensors import RandomProgram

import eqsat
from eqsat.rulefile import parse_rules

RULE_FILES = sorted((Path(__file__).parents[2] / "rules").glob("*.rules"))
FLOATS = dict.fromkeys("xyz", "float64") | {"A": "float64[8]", "i": (0, 7)}


def steps_of(report):
    steps = report.steps
    assert [report.input, *(s.after for s in steps)] == [*(s.before for s in steps), report.result]
    assert all(step.before != step.after for step in steps)
    return steps


def random_case(seed):
    cases = Cases(seed)
    bounds, facts, points = cases.context()
    return cases.text(cases.pick("IIB"), 3), {"vars": bounds, "assume": facts}, points


@pytest.mark.parametrize("first", range(0, 200, 50))
def test_each_step_on_an_index_keeps_its_value(first):
    for seed in range(first, first + 50):
        text, options, points = random_case(seed)
        for step in steps_of(eqsat.explain(text, **options)):
            assert disagreement(text, step.after, points) is None, (seed, step)


@pytest.mark.parametrize("fastmath", [False, True])
def test_each_step_on_tensors_keeps_their_values(fastmath):
    for seed in range(40):
        program = RandomProgram(seed, most=200)
        inputs = {pair.expr.name: pair.value for pair in program.inputs}
        inputs |= {size.name: n for n, size in program.sizes.items() if not isinstance(size, int)}
        report = eqsat.explain([pair.expr for pair in program.results], fastmath=fastmath)
        for step in steps_of(report):
            for expr, pair in zip(step.after, program.results, strict=True):
                used = {name: inputs[name] for name in expr.vars}
                np.testing.assert_allclose(eqsat.evaluate(expr, used), pair.value, rtol=1e-5)


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("x", []),
        ("i + 1 - i", ["normal form"]),
        ("i // 8", ["bounds"]),
        ("A[i % 8] * 1.0", ["mod_small", "float_times_one"]),
        ("where(i < 4, A[i % 4], 0.0)", ["mod_small"]),
        ("x * float64(3)", ["folding"]),
    ],
)
def test_the_steps_name_the_rules_that_the_result_needs(text, names):
    report = eqsat.explain(text, vars=FLOATS)
    assert [step.rule for step in steps_of(report)] == names


def test_a_step_by_a_users_rule_has_its_line():
    rules = parse_rules("def mad(x, y, z) cost 1 = x * y + z\n[index]\nfuse: x*y + z => mad(x,y,z)")
    (step,) = steps_of(eqsat.explain("a * b + c", rules=rules))
    assert (step.rule, step.place.line) == ("fuse", 3)


def test_built_in_rules_are_as_a_users_and_an_idle_rule_changes_nothing():
    copies = [eqsat.load_rules(path) for path in RULE_FILES]
    idle = parse_rules("[index]\nidle: gcd(x, gcd(y, x)) => gcd(x, y)")
    for seed in range(60):
        text, options, _ = random_case(seed)
        expected = eqsat.simplify(text, **options)
        assert eqsat.simplify(text, rules=copies, builtin_rules=False, **options) is expected
        assert eqsat.simplify(text, rules=idle, **options) is expected


@pytest.mark.parametrize(
    ("text", "dtype"),
    [
        ("abs(x) - x * 2.0 * ((y - 0.5) * 1.0) + z", "float64"),
        ("where(y == 2, (4 + z) * 2, 2) * (4 * (4 + z) * (4 * (4 * (4 + z))))", "int8"),
    ],
)
def test_an_idle_rule_changes_nothing_in_other_dtypes(text, dtype):
    idle = parse_rules("def f(x) = x + 1\n[int, float]\nidle: f(x) * y + c0 => c0 + y * f(x)")
    options = {"vars": dict.fromkeys("xyz", dtype), "fastmath": True}
    report = eqsat.explain(text, rules=idle, **options)
    assert report.result is eqsat.simplify(text, **options)
    assert steps_of(report)


def test_a_report_is_pickled_with_its_steps():
    report = eqsat.explain("x // 8 * 8 + x % 8")
    copy = pickle.loads(pickle.dumps(report))
    assert (copy, copy.steps) == (report, report.steps)


def test_a_deep_term_has_few_steps_and_they_name_their_rule():
    term = eqsat.var("x", "float64")
    for k in range(600):
        term = term * 1.0 + float(k + 2)
    steps = steps_of(eqsat.explain(term))
    assert len(steps) <= 8
    assert {step.rule for step in steps} == {"float_times_one"}


def test_the_steps_within_a_deep_term_are_limited():
    term = eqsat.var("x", "float64")
    for k in range(120):
        term = (term * 1.0 + float(k + 2)) / 1.0 + 1.5
    names = [step.rule for step in steps_of(eqsat.explain(term))]
    assert (len(names), names[0]) == (100, "saturation")


def test_a_report_on_an_empty_list_has_a_page():
    assert "Rounds" in eqsat.explain([])._repr_html_()


def test_an_assumed_comparison_of_floats_is_known_where_it_occurs_again():
    report = eqsat.explain("where(x > 1.0, x, y)", vars=FLOATS, assume=["x > 1.0"])
    assert [step.rule for step in steps_of(report)] == ["bounds", "float_where_true"]
    assert str(report.result) == "x"


def test_the_steps_are_read_from_a_full_e_graph():
    rules = parse_rules(
        "def twice(x) cost 0 = x + x\n[fastmath]\n"
        "double: x * 2 => twice(x)\nspread: x * (y + z) <=> x * y + x * z"
    )
    text = "sqrt(x + z) - min(x, y) * (min(x, y) + 0.0)"
    report = eqsat.explain(text, vars=FLOATS, fastmath=True, rules=rules)
    assert report.stop_reason == "node_limit"
    assert 1 <= len(steps_of(report)) <= 4
