import numpy as np
import pytest

import eqsat
from eqsat.cli.main import main
from eqsat.ir.text.module_parser import parse_module


def squares(a):
    return sum([a[k] * k for k in range(a.ndim + 1)])


@pytest.fixture
def module_file(tmp_path):
    text = str(eqsat.script(squares).ir(np.ones(2), passes=""))
    path = tmp_path / "squares.ir"
    path.write_text("\ufeff" + text, encoding="utf-8", newline="\r\n")
    return path


@pytest.mark.parametrize("passes", ["", "inline,func(unroll,simplify)", None])
def test_opt_does_what_ir_does(module_file, passes, capsys):
    options = [] if passes is None else ["--passes", passes]
    assert main(["opt", str(module_file), "--verify-each", *options]) == 0
    printed = parse_module(capsys.readouterr().out)
    assert printed.stats() == eqsat.script(squares).ir(np.ones(2), passes=passes).stats()


def test_reports_go_to_standard_error(module_file, capsys):
    reports = ["--timing", "--print-after-all", "--stats", "--print-pipeline"]
    assert main(["opt", str(module_file), "--passes", "inline", *reports]) == 0
    out, err = capsys.readouterr()
    assert out.startswith("def squares(") and "#" not in out
    assert all(
        part in err for part in ["inline\n", "# after simplify on", "  simplify\n", "list_ops"]
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (b"def f(a: index):\n    return b\n", "bad.ir:2:12: b is not defined"),
        (b"def f(a: index):\n    op(list_len(a), n=index)\n", "bad.ir:2:5: the types do not suit"),
        (b"def f(a: list[index]):\n    return a + 1\n", "bad.ir:2:12: "),
        (b"def f(a: list[3]):\n    pass\n", "expected a type"),
        (b"\xff", "not UTF-8"),
    ],
)
def test_bad_modules_are_refused(tmp_path, capsys, text, cause):
    (tmp_path / "bad.ir").write_bytes(text)
    assert main(["opt", str(tmp_path / "bad.ir")]) == 2
    assert cause in capsys.readouterr().err
