"""What a report says of a rule that is not in the result."""

import pickle

import pytest

import eqsat
from eqsat.api.report_html import render_page
from eqsat.cli.main import main
from eqsat.rulefile import parse_rules

FUNCTIONS = "def u(x)\ndef dear(x, y) cost 50 = x // y\n"
VARS = {"A": "float64[4, 5]", "K": "int64[4, 4]", "f": "float32", "w": "int8", "p": (0, 9)}
TO_DEAR = "[index] x // c0 => dear(x, c0) if c0 > 0 and x >= 0"


def report_on(rule, text):
    heading, _, body = rule.partition("] ")
    rules = parse_rules(f"{FUNCTIONS}{heading}]\nmine: {body}")
    return eqsat.explain(text, vars=VARS, rules=rules)


@pytest.mark.parametrize(
    ("rule", "text", "reason"),
    [
        (TO_DEAR, "p % 3", "no term here has `//`"),
        (TO_DEAR, "p // n", "`p // n`, but c0 matches only a literal, and not `n`"),
        (TO_DEAR, "(i + 1) // 6", "x = `i + 1`, c0 = `6`, but the part `x >= 0` of its guard"),
        ("[index] x % c0 => x if c0 > 0 and 0 <= lo(x) and hi(x) < c0", "i % 4", "`0 <= lo(x)`"),
        ("[index] abs(x * y) => abs(x) * abs(y)", "abs(a + b)", "`a + b` does not match `x * y`"),
        ("[index] max(x, y) % x => max(y, x) % x", "max(a, b) % c", "x cannot be `a` and `c`"),
        ("[index] x // y => u(x) if has(u(x))", "i // n", "`has(u(x))` found no such term"),
        ("[index] x * y => x * y", "a * a", "known already"),
        ("[int32] x * 2 => x + x", "w * 2 + int8(int32(i) + 1)", "not cover its dtype, int8"),
        ("[int] x * y => y * x", "a * a", "no term here has such a type"),
        ("[float] x * 2.0 => x + x", "f * 3.0", "is not 2.0"),
        ("[float] abs(x) => x if x > 0", "abs(f)", "the part `x > 0`"),
        ("[fastmath] x * y => y * x", "f * f", "it needs fastmath"),
        ("[tensor ring] -A.T => (-A).T", "-A.T + i", "it needs fastmath"),
        ("[tensor int64] trace(A @ B) => sum(A * B.T)", "trace(K + K)", "`K + K` lacks `@`"),
        ("[tensor ring] A.T => A if ndim(A) == 2 and symmetric(A)", "K.T", "part `symmetric(A)`"),
        ("[tensor int] max(A, axis=0) => max(A[::-1], axis=0)", "max(K, axis=1)", "other axes"),
        ("[tensor int] A * B => B * A", "K * K[0]", "differ in shape"),
    ],
)
def test_the_report_says_why_a_rule_did_not_fire(rule, text, reason):
    report = report_on(rule, text)
    assert report.rules_fired["mine"] == 0
    assert reason in report.rules_idle["mine"] == report.why("mine") in str(report)


def test_a_rule_that_lost_has_both_costs():
    report = report_on(TO_DEAR, "p // 3")
    reason = "it fired at `p // 3`, but `dear(p, 3)` (cost 50) lost on cost to `p // 3` (cost 4)"
    assert report.why("mine") == reason
    assert reason in str(report)
    assert reason in render_page(report)


def test_a_built_in_rule_can_be_asked_about_even_after_pickling():
    report = pickle.loads(pickle.dumps(eqsat.explain("t // 7 % 9 * 7 + t % 7")))
    assert report.why("mod_round") == "it fired, and step 1 of the result uses it"
    assert report.why("div_self").endswith("but x cannot be `t` and `7`")
    with pytest.raises(eqsat.Error, match="did you mean div_self"):
        report.why("div_slef")


def test_the_command_line_answers_for_one_rule(tmp_path, capsys):
    page = tmp_path / "report.html"
    assert main(["explain", "i + j", "--why", "div_self", "--html", str(page)]) == 0
    reason = "its pattern matched nothing: no term here has `//`"
    assert capsys.readouterr().out == f"div_self: {reason}\n"
    assert reason in page.read_text(encoding="utf-8")
