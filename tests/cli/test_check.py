import json
import multiprocessing
import sys

import pytest

import eqsat
from eqsat.api.check import check_each
from eqsat.cli.main import main
from eqsat.rulefile import parse_rules

RULES = """\
def lookup(x)
[index]
round_off: x // y * y + x % y => x
idempotent: lookup(lookup(x)) => lookup(x)
never: x % c0 => 0 if c0 > 1 and c0 < 1
"""
FALSE = "[float]\ncancel: x - x => 0\n"


@pytest.fixture
def check(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(text, *options):
        (tmp_path / "my.rules").write_text(text)
        return main(["check", "my.rules", *options]), *capsys.readouterr()

    return run


def test_each_rule_gets_a_line_with_its_name_and_status(check):
    status, out, err = check(RULES)
    assert status == 0
    assert [line.split()[:2] for line in out.splitlines()] == [
        ["round_off", "proved"],
        ["idempotent", "assumed"],
        ["never", "proved"],
    ]
    assert out.endswith("warning: its guard can never hold\n")
    assert err == "3 rules: 2 proved, 1 assumed, 1 with warnings\n"


def test_a_refuted_rule_fails_the_run_and_so_may_a_warning(check):
    assert check(RULES + FALSE)[0] == 1
    assert check(RULES, "--strict")[0] == 1


def test_a_strict_run_needs_a_rule(check):
    assert (check("# nothing")[0], check("# nothing", "--strict")[0]) == (0, 1)


@pytest.mark.parametrize("name", [".", "*.rules"])
def test_a_folder_or_a_pattern_stands_for_its_files(check, capsys, name):
    status, out, _ = check(FALSE)
    assert (main(["check", name]), capsys.readouterr().out) == (status, out)


def test_json_is_strict_json(check):
    status, out, _ = check(FALSE, "--json")
    (record,) = json.loads(out, parse_constant=pytest.fail)
    assert status == 1
    assert (record["name"], record["status"], record["line"]) == ("cancel", "refuted", 2)
    assert (record["counterexample"], record["values"]) == ({"x": "nan"}, ["nan", 0.0])


def test_several_processes_print_the_same(check):
    assert check(RULES + FALSE, "--jobs", "2") == check(RULES + FALSE, "--jobs", "1")


def test_a_process_that_dies_is_an_error_and_none_outlives_the_run():
    true, hard = parse_rules("[int64]\na: x + 0 => x\nb: x * (y | z) => x * (y ^ z) + x * (y & z)")
    verdicts = check_each([true, hard], effort=1000, jobs=2)
    assert next(verdicts).status == "proved"
    for worker in multiprocessing.active_children():
        worker.kill()
    with pytest.raises(eqsat.Error, match="died"):
        next(verdicts)
    assert multiprocessing.active_children() == []


def test_a_mistake_is_bad_input(check):
    status, out, err = check("[index]\nr: x + 0 => y\n")
    assert (status, out) == (2, "")
    assert "my.rules:2:13: rule r: y is unbound" in err


@pytest.mark.parametrize("option", ["--jobs", "--effort"])
def test_a_senseless_option_is_bad_input(check, option):
    assert check(RULES, option, "0")[0] == 2


def test_a_terminal_gets_a_progress_bar_that_stays_out_of_the_results(check, monkeypatch):
    plain = check(RULES)[1]
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    _, out, err = check(RULES)
    assert out == plain
    assert "checking" in err
