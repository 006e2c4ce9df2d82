"""A sample of what tools/mutate_rules.py does in full."""

import random
import runpy
from collections import Counter
from pathlib import Path

import pytest

from eqsat.rulefile import builtin_rules, parse_rules

TOOLS = Path(__file__).parents[2] / "tools"
with pytest.MonkeyPatch.context() as patch:
    patch.syspath_prepend(TOOLS)
    TOOL = runpy.run_path(str(TOOLS / "mutate_rules.py"))


@pytest.mark.parametrize(("on_tensors", "count"), [(False, 24), (True, 8)])
def test_every_false_mutant_of_a_built_in_rule_is_refuted(on_tensors, count):
    rules = [rule for rule in builtin_rules() if rule.domain.tensor == on_tensors]
    sample = random.Random(0).sample(TOOL["all_mutants"](rules[::4]), count)
    outcomes = {text: TOOL["judge"](text) for text in sample}
    assert [text for text, outcome in outcomes.items() if outcome == "missed"] == []
    assert Counter(outcomes.values())["refused"] >= count // 4


def test_mutants_flip_drop_and_shift():
    (rule,) = parse_rules("[index]\nr: abs(x) => x if x > 0")
    guards = {text.partition("=> (x)")[2] for text in TOOL["mutants"](rule)}
    assert guards == {"", " if (x >= 0)", " if (x < 0)", " if (x > -1)", " if (x > 1)"}


@pytest.mark.parametrize(
    ("heading", "false", "true"),
    [
        ("index", "x // c0 => trunc_div(x, c0)", "x // c0 => trunc_div(x, c0) if x > 0 and c0 > 0"),
        ("int", "x * 2 // 2 => x", "x * 2 => x + x"),
        ("float", "x + 0.0 => x", "x - 0.0 => x"),
        ("fastmath", "sqrt(x * x) => x", "sqrt(x) * sqrt(x) => x"),
    ],
)
def test_the_oracle_tells_false_from_true(heading, false, true):
    rules = parse_rules(f"[{heading}]\na: {false}\nb: {true}")
    assert [TOOL["python_counterexample"](rule) is None for rule in rules] == [False, True]


@pytest.mark.parametrize(
    ("left", "false", "true"),
    [
        ("(A @ B).T", "A.T @ B.T", "B.T @ A.T"),
        ("sum(v)", "sum(v[:64])", "sum(v[::-1])"),
        ("transpose(transpose(A, p), q)", "transpose(A, q[p])", "transpose(A, p[q])"),
    ],
)
def test_the_oracle_tells_false_from_true_on_tensors(left, false, true):
    heading = "tensor broadcast" if "p" in true else "tensor ring"
    texts = [f"[{heading}]\nr: ({left}) => ({right})" for right in (false, true)]
    assert [TOOL["tensor_oracle"].counterexample(text) is None for text in texts] == [False, True]
