"""A false rule is refused wherever it would be used, unless it is trusted."""

import os
import pickle
import subprocess
import sys

import numpy as np
import pytest

import eqsat
from eqsat.api import trust
from eqsat.cli.main import main
from eqsat.rulefile import parse_rules

HALVES = "# An approximation.\n[index]\nhalves: x // 2 * 2 => x\n"
REFUSAL = r"halves.rules:3:1: rule halves is false: x = 1: left is 0, right is 1"


@pytest.fixture
def path(tmp_path):
    (tmp_path / "halves.rules").write_text(HALVES)
    return tmp_path / "halves.rules"


def evens(a, out):
    for i in range(8):
        out[i] = a[i // 2 * 2]


USES = {
    "simplify": lambda rules: eqsat.simplify("k // 2 * 2", rules=rules),
    "explain": lambda rules: eqsat.explain("k + 1", rules=rules),
    "compile": lambda rules: eqsat.compile("k // 2 * 2", rules=rules),
    "jit": lambda rules: eqsat.jit(lambda a: sorted(a), rules=rules),
    "script": lambda rules: eqsat.script(rules=rules)(evens),
}


@pytest.mark.parametrize("use", USES.values(), ids=USES)
def test_a_false_rule_is_refused_with_its_place_and_a_counterexample(path, use):
    for rules in (path, [eqsat.load_rules(path)]):
        with pytest.raises(eqsat.RuleError, match=REFUSAL):
            use(rules)


def test_the_command_line_refuses_it_unless_told_to_trust(path, capsys):
    command = ["simplify", "k // 2 * 2", "--rules", str(path)]
    assert main(command) == 2
    assert REFUSAL in capsys.readouterr().err
    assert main([*command, "--trust-rules"]) == 0
    assert capsys.readouterr().out == "k\n"


def test_trust_survives_pickling(path):
    rules = eqsat.load_rules(path, trust=True)
    assert str(eqsat.simplify("k // 2 * 2", rules=pickle.loads(pickle.dumps(rules)))) == "k"
    compiled, out = pickle.loads(pickle.dumps(eqsat.script(evens, rules=rules))), np.zeros(8)
    compiled(np.arange(8.0), out)
    assert out.tolist() == list(range(8))


def test_a_kernel_on_disk_does_not_excuse_a_false_rule(path, tmp_path, monkeypatch):
    monkeypatch.setenv("EQSAT_CACHE_MB", "8")
    monkeypatch.setenv("EQSAT_CACHE_DIR", str(tmp_path / "cache"))
    assert eqsat.compile("k // 2 * 2", rules=eqsat.load_rules(path, trust=True))(3) == 3
    with pytest.raises(eqsat.RuleError, match=REFUSAL):
        eqsat.compile("k // 2 * 2", rules=path)


def test_what_uses_no_rule_still_takes_the_file(path):
    assert [verdict.status for verdict in eqsat.check(eqsat.load_rules(path))] == ["refuted"]
    assert not eqsat.equivalent("k // 2 * 2", "k", rules=path)
    assert eqsat.evaluate("k // 2 * 2", {"k": 3}, rules=path) == 2


@pytest.mark.parametrize(
    "text",
    [
        "[index]\nr: x // x => 0",
        "[index]\nr: x % y => y",
        "[bool]\nr: p or not p => False",
        "[index]\nr: x * 7 == 700007 => False",
        "[fastmath]\nr: x + 1e20 + 1 - 1e20 => x",
        "[int]\nr: x * 2 // 2 => x",
        "[uint64]\nr: x + 1 > x => True",
        "[int32]\nr: x == 123456 => False",
        "[index]\nr: x % c0 => x if lo(x) >= 0 and hi(x) <= c0",
        "[bool]\nr: a and b => b and a",
        "[float]\nr: x + 0.0 => x",
        "[fastmath]\nr: sqrt(x ** y) => x ** (y / 2)",
        "[fastmath equation]\nr: cos(-x) => -cos(x)",
        "[tensor fastmath]\nr: sum(v) => sum(v[:4])",
        "[tensor]\nr: max(v) => max(v[:1000])",
        "def half(x) = x // 2\n[index]\nr: half(x) * 2 => x",
    ],
)
def test_the_quick_check_refuses(text):
    with pytest.raises(eqsat.RuleError, match="rule r is false"):
        eqsat.simplify("k", rules=parse_rules(text))


@pytest.mark.parametrize(
    "text",
    [
        "def f(x)\n[index]\nr: f(x) => 0",
        "[fastmath]\nr: x + 1e20 + 1 - 1e20 => x + 1",
        "[index]\nr: x % c0 => 0 if c0 > 1 and c0 < 1",
    ],
)
def test_the_quick_check_passes_what_it_cannot_refute(text):
    assert str(eqsat.simplify("k", rules=parse_rules(text))) == "k"


def test_a_check_is_remembered_by_the_rule_and_the_functions_that_it_uses(monkeypatch):
    checked, check = [], trust._check
    monkeypatch.setattr(trust, "_check", lambda rule: checked.append(rule.name) or check(rule))
    text = "def g(x) = {}\ndef f(x) = g(x)\n[index]\n"
    text += "{}: f(x) - 4321 => x - 4321\n{}: x * 4321 % 4321 => 0"
    eqsat.simplify("k", rules=parse_rules(text.format("x", "a", "b")))
    eqsat.simplify("k", rules=parse_rules("def unused(x)\n" + text.format("x", "c", "d")))
    with pytest.raises(eqsat.RuleError, match="rule e is false"):
        eqsat.simplify("k", rules=parse_rules(text.format("-x", "e", "f")))
    assert checked == ["a", "b", "e"]


def test_a_second_process_reads_the_checks_from_the_disk(tmp_path):
    (tmp_path / "one.rules").write_text("[index]\nr: x * 77 // 77 => x")
    code = (
        "import sys, eqsat; eqsat.simplify('k', rules='one.rules');"
        "print('eqsat.prove.quick' in sys.modules, 'z3' in sys.modules)"
    )
    env = os.environ | {"EQSAT_CACHE_MB": "8", "EQSAT_CACHE_DIR": str(tmp_path / "cache")}
    options = {"cwd": tmp_path, "env": env, "text": True}
    outputs = [subprocess.check_output([sys.executable, "-c", code], **options) for _ in "12"]
    assert outputs == ["True False\n", "False False\n"]


def test_a_rule_that_is_false_only_past_a_huge_product_is_refused():
    rules = parse_rules("[index]\ncap: min(x, 1099511627776 * 1099511627776) => x")
    with pytest.raises(eqsat.RuleError, match="rule cap is false"):
        eqsat.simplify("k + 1", rules=[rules])
