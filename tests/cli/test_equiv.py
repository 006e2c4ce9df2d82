import pytest

from eqsat.cli.main import main


@pytest.mark.parametrize(
    ("arguments", "status", "printed"),
    [
        (["x // 2", "trunc_div(x, 2)"], 1, "refuted: x = -1: left is -1, right is 0\n"),
        (["x // 2", "trunc_div(x, 2)", "--var", "x=0.."], 0, "proved"),
        (["-x", "abs(x)", "--assume", "x <= 0"], 0, "proved"),
        (["x * 0", "0", "--var", "x=float32"], 1, "refuted"),
        (["x * 0", "0", "--var", "x=float32", "--fastmath"], 0, "proved"),
        (
            ["tanh(x)", "2 * sigmoid(2 * x) - 1", "--var", "x=float64", "--atol", "1e-12"],
            0,
            "tested",
        ),
    ],
)
def test_it_prints_the_status(arguments, status, printed, capsys):
    assert main(["equiv", *arguments]) == status
    assert capsys.readouterr().out.startswith(printed)


def test_it_reads_the_functions_of_a_rule_file(tmp_path):
    (tmp_path / "my.rules").write_text("def twice(x) = 2 * x\n")
    assert main(["equiv", "twice(a)", "a + a", "--rules", str(tmp_path / "my.rules")]) == 0


def test_bad_input_has_its_place(capsys):
    assert main(["equiv", "x", "x +"]) == 2
    assert ":1:4: " in capsys.readouterr().err
