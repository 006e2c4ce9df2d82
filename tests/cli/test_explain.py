import re

from eqsat.cli.main import main

TERM = "t // 7 % 9 * 7 + t % 7"


EXPLAINED = """\
before   cost 8     a + (i * 8 + j) // 8
after    cost 1     a + i
steps:
  a + (i * 8 + j) // 8
      ^^^^^^^^^^^
= by div_split (roundoff.rules:LINE)
  a + i + j // 8
      ^^^^^^^^^^
= by bounds
  a + i
stopped: saturated
rules that fired:
     1  div_split
"""


def test_it_prints_costs_steps_rules_and_the_reason(capsys):
    assert main(["explain", "a + (i * 8 + j) // 8", "--var", "j=0..7"]) == 0
    output = re.sub(r"rules:\d+", "rules:LINE", capsys.readouterr().out)
    assert output == EXPLAINED


def test_it_names_the_rule_that_spent_the_budget(tmp_path, capsys):
    (tmp_path / "my.rules").write_text("[float]\nwander: x + y => (x + 1) + (y - 1)\n")
    floats = ["--var", "a=float32", "--var", "b=float32", "--trust-rules"]
    assert main(["explain", "a + b", *floats, "--rules", str(tmp_path / "my.rules")]) == 0
    assert "the budget went to: wander" in capsys.readouterr().out


def test_it_writes_a_page(tmp_path):
    assert main(["explain", TERM, "--html", str(tmp_path / "report.html")]) == 0
    assert "<svg" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_a_page_that_cannot_be_written_is_bad_input(tmp_path, capsys):
    assert main(["explain", TERM, "--html", str(tmp_path / "absent" / "report.html")]) == 2
    assert "report.html" in capsys.readouterr().err
