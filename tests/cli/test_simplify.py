import json
import subprocess
import sys

import pytest

from eqsat.cli.main import main


@pytest.mark.parametrize(
    ("words", "printed"),
    [
        (["x // 8 * 8 + x % 8"], "x"),
        (["-x+x"], "0"),
        (["(64*i + j) // 64", "--var", "j = 0 .. 63"], "i"),
        (["min(i, 0)", "--var", "i=..-1"], "i"),
        (["i % n", "--var", "i=0..", "--assume", "i < n"], "i"),
        (["x * 0", "--var", "x=float32"], "x * 0.0"),
        (["x + 0.0", "--var", "x=float32", "--fastmath"], "x"),
        (["A.T.T", "--var", "A=float64[n,3]"], "A"),
        (["i // 4 * 2 // 2", "--var", "i=+00..", "--c"], "i / 4"),
        (
            ["j + i - 0", "--var", "i=0..", "--numpy"],
            'def g(i, j):\n    """i: int, j: int"""\n    return j + i',
        ),
        (["k % 16", "--var", "k=int32:0..9"], "k"),
    ],
)
def test_one_expression(words, printed, capsys):
    assert main(["simplify", *words]) == 0
    assert capsys.readouterr() == (printed + "\n", "")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["x & 1.5"], "1:1: `&` is not defined"),
        (["x", "--var", "x"], "expected NAME=LOW..HIGH"),
        (["x", "--var", "x=0..n-1"], "assume any other"),
        (["x", "--var", f"x=0..{'9' * 5000}"], "limit"),
        (["x", "--var", "x=float32", "--c"], "indices and conditions"),
        (["x", "--var", "x=bfloat16", "--numpy"], "bfloat16"),
        (["x", "--var", "x=3..1"], "empty"),
        (["x", "--var", "x=float"], "unknown dtype"),
        (["x", "--var", "x=0..1", "--var", "x=int8"], "already declared"),
        (["x", "--assume", "x + 1"], "bool"),
        (["x", "--rules", "missing.rules"], "missing.rules"),
        (["--batch", "missing.jsonl"], "missing.jsonl"),
    ],
)
def test_bad_input(words, cause, capsys):
    assert main(["simplify", *words]) == 2
    printed = capsys.readouterr()
    assert printed.out == ""
    assert cause in printed.err


def test_a_declaration_that_is_not_used_gets_a_warning(capsys):
    assert main(["simplify", "i // 8", "--var", "I=0..7"]) == 0
    assert capsys.readouterr() == (
        "i // 8\n",
        "eqsat: warning: --var declares I, which is not used\n",
    )


def test_a_users_rules(tmp_path, capsys):
    (tmp_path / "my.rules").write_text("[index]\nspread: max(x, y) + min(x, y) => x + y\n")
    words = ["max(a, b) + min(a, b)", "--rules", str(tmp_path / "my.rules"), "--no-builtin-rules"]
    assert main(["simplify", *words]) == 0
    assert capsys.readouterr().out == "a + b\n"


def test_a_bad_line_of_a_batch_costs_that_line_only(tmp_path, capsys):
    lines = [
        b'\xef\xbb\xbf{"id": "a", "expr": "i % 8", "vars": {"i": [0, 7]}}',
        b"  ",
        b'{"id": "b", "expr": "i +"}',
        b'{"id": "c", "expr": "\xff"}',
        b'{"id": "d", "expr": "i", "vars": {"i": [1]}}',
        b"{oops",
        b"[1]",
        b'{"id": 1e999, "expr": "i"}',
        b'{"id": %s, "expr": "i"}' % (b"9" * 5000),
        b"[" * 100_000,
        b'{"id": "e", "expr": "i", "fastmath": "no"}',
        b'{"id": 7, "expr": "i // n", "vars": {"i": [0, null]}, "assume": ["i < n"]} ',
    ]
    (tmp_path / "cases.jsonl").write_bytes(b"\r\n".join(lines))
    assert main(["simplify", "--batch", str(tmp_path / "cases.jsonl")]) == 1
    first, *bad, last = map(json.loads, capsys.readouterr().out.splitlines())
    assert (first["id"], first["result"], last["id"], last["result"]) == ("a", "i", 7, "0")
    assert first["seconds"] > 0
    assert [answer["id"] for answer in bad] == ["b", "c", "d", *[None] * 5, "e"]
    for number, answer in enumerate(bad, 3):
        assert f"cases.jsonl:{number}" in answer["error"]


def test_a_case_takes_the_options_of_the_command_line(tmp_path, capsys):
    cases = [
        {"expr": "x + 0.0", "vars": {"x": "float32"}, "fastmath": True},
        {"expr": "i // 8", "vars": {"i": "0..7"}},
        {"expr": "i // 8", "vars": {"i": [8.0, 15.0]}},
        {"expr": "i // 8", "var": {"i": [0, 7]}, "source": "anything"},
    ]
    (tmp_path / "cases.jsonl").write_text("\n".join(map(json.dumps, cases)))
    assert main(["simplify", "--batch", str(tmp_path / "cases.jsonl")]) == 0
    out, err = capsys.readouterr()
    assert [json.loads(line)["result"] for line in out.splitlines()] == ["x", "0", "1", "i // 8"]
    assert err.endswith('cases.jsonl:4: "var" is ignored; did you mean "vars"?\n')


def test_python_dash_m_reads_standard_input():
    command = [sys.executable, "-m", "eqsat", "simplify", "--batch", "-"]
    done = subprocess.run(
        command, input=b'{"id": 1, "expr": "x - x"}', capture_output=True, check=True
    )
    assert json.loads(done.stdout)["result"] == "0"
