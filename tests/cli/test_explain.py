from eqsat.cli.main import main

TERM = "t // 7 % 9 * 7 + t % 7"


def test_it_prints_costs_rounds_rules_and_the_reason(capsys):
    assert main(["explain", TERM]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert lines[0].startswith("before") and lines[0].endswith(TERM)
    assert lines[1].startswith("round 1")
    after, stopped, heading, fired = lines[[line[:5] for line in lines].index("after") :][:4]
    assert after.endswith(" t % 63")
    assert (stopped.split()[0], heading) == ("stopped:", "rules that fired:")
    assert int(fired.split()[0]) >= 1


def test_it_names_the_rule_that_spent_the_budget(tmp_path, capsys):
    (tmp_path / "my.rules").write_text("[float]\nwander: x + y => (x + 1) + (y - 1)\n")
    floats = ["--var", "a=float32", "--var", "b=float32"]
    assert main(["explain", "a + b", *floats, "--rules", str(tmp_path / "my.rules")]) == 0
    assert "the budget went to: wander" in capsys.readouterr().out


def test_it_writes_a_page(tmp_path):
    assert main(["explain", TERM, "--html", str(tmp_path / "report.html")]) == 0
    assert "<svg" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_a_page_that_cannot_be_written_is_bad_input(tmp_path, capsys):
    assert main(["explain", TERM, "--html", str(tmp_path / "absent" / "report.html")]) == 2
    assert "report.html" in capsys.readouterr().err
