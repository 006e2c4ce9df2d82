"""The compiler's subscripts go through the proved rules, and only when that may gain."""

import subprocess
import sys

import numpy as np
import pytest
from support.programs import function_from

import eqsat
from eqsat.arith import Facts
from eqsat.loops import simplifying
from eqsat.loops.simplifying import simplified

NATURALS = dict.fromkeys("ijmn", (0, None))


def parsed(text):
    return eqsat.parse(text, NATURALS)


@pytest.mark.parametrize(
    ("start", "conditions", "goal"),
    [
        ("(i + 1) * 4 - i", [], "i * 3 + 4"),
        ("(i * 8 + j) // 8", ["j < 8"], "i"),
        ("(i * n + j) % n", ["j < m", "m <= n"], "j"),
        ("i // m // n * n * m + i // m % n * m + i % m", [], "i"),
        ("min(i * 32 + 32, n) - i * 32", [], "min(n - i * 32, 32)"),
        ("min(i * 32 + 34, 1002) - i * 32", [], "min(1002 - i * 32, 34)"),
        ("max(i - j, 0)", ["j <= i"], "i - j"),
        ("(i + 1) // 4", ["j == (i + 1) // 4"], "(i + 1) // 4"),
    ],
)
def test_a_subscript_is_simplified_under_its_facts(start, conditions, goal):
    assert str(simplified(parsed(start), Facts().given(*map(parsed, conditions)))) == goal


def test_a_dividend_gets_no_step_that_could_overflow():
    index = parsed("(i % n * m + j) % n")
    assert simplified(index, Facts()) is Facts().normal_form(index)


def test_a_place_that_is_never_reached_still_gets_answers():
    facts = Facts().given(parsed("i < j")).given(parsed("j < i")).given(parsed("m < n"))
    assert facts.is_unreachable
    assert str(simplified(parsed("i // 4 + i + i"), facts)) == "i * 2 + i // 4"


def test_a_deep_place_keeps_its_outermost_and_nearest_conditions():
    facts = Facts().given(parsed("i < n"))
    for number in range(500):
        facts = facts.given(eqsat.var(f"x{number}") < number)
    assert len(facts.conditions) <= 50
    assert facts.holds(parsed("i < n"))
    assert facts.holds(eqsat.var("x499") < 499)


EVERYDAY = """
import sys, numpy as np, eqsat

@eqsat.script
def smooth(a, k):
    out = np.zeros(k)
    for i in range(k):
        out[i] = a[max(0, min(i + 1, len(a) - 1))] + k // 2
    return out

@eqsat.script
def doubled(a):
    return a * 2

smooth(np.ones(9), 5), doubled(np.ones((400, 400)))
print("eqsat.egraph.extension" in sys.modules)
"""


def test_everyday_indices_do_not_load_egglog(tmp_path, monkeypatch):
    monkeypatch.setenv("EQSAT_CACHE_MB", "0")
    (path := tmp_path / "main.py").write_text(EVERYDAY)
    assert subprocess.check_output([sys.executable, path], text=True) == "False\n"


@pytest.mark.parametrize(
    "value",
    ["a * b // b", "b // b", "a // b * b + a % b", "a // b - a // b", "min(a % b % 4, -3)"],
)
def test_a_division_by_zero_survives_the_rules(value):
    source = f"def program(out, k, b):\n  for a in range(k, k + 8):\n    out[a - k] = {value}\n"
    scripted, out = eqsat.script(function_from(source)), np.zeros(8, np.int64)
    scheduled = eqsat.schedule(scripted, out, 1, 1).split("a", 4).compile()
    for function in (scripted, scheduled):
        with pytest.raises(ZeroDivisionError):
            function(out, 1, 0)


@pytest.mark.parametrize("value", ["(a >> b) - (a >> b)", "(a << b) * 0"])
def test_a_negative_count_survives_the_rules(value):
    with pytest.raises(ValueError, match="negative"):
        eqsat.script(function_from(f"def program(a, b):\n  return {value}\n"))(3, -1)


@pytest.mark.parametrize("subscript", ["a // 8 // b % 4", "a * b % b", "min(0, a % b * 8) % 1"])
def test_a_division_by_zero_in_a_subscript_survives_a_schedule(subscript):
    source = f"def program(out, b):\n  for a in range(8):\n    out[{subscript}] = a\n"
    scripted, out = eqsat.script(function_from(source)), np.zeros(8, np.int64)
    scheduled = eqsat.schedule(scripted, out, 1).split("a", 4).compile()
    with pytest.raises(ZeroDivisionError):
        scheduled(out, 0)


def test_a_schedule_cancels_the_divisions_by_sizes_that_reshapes_make():
    module = """
def copy(x: float64[n * m], out: float64[n, m]):
    for k in range(n * m):
        out[k // m, k % m] = x[k // m * m + k % m]
"""
    assert "x[k]" in str(eqsat.schedule(module))


def test_a_deep_nest_of_min_and_max_is_not_searched(monkeypatch):
    searched = []
    monkeypatch.setattr(
        simplifying, "_remembered", lambda index, _: searched.append(index) or index
    )
    index = parsed("n")
    for depth in range(1, 9):
        index = parsed(f"max(min({index}, n - j - {depth}) + i, 0)")
        simplified(index, Facts())
    assert searched
    assert all(str(each).count("m") <= simplifying.MAX_EXTREMES for each in searched)
