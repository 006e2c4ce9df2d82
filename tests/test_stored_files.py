"""Pins the grammar of what users store: rule files, modules as text, batches and pickles.

tests/stored has a folder for each release that added a form. Its files are never edited.
"""

import json
import pickle
from pathlib import Path

import numpy as np

import eqsat
from eqsat.cli.main import main
from eqsat.ir import statements
from eqsat.ir.text.module_parser import parse_module

FIRST = Path(__file__).parent / "stored" / "0.1"


def test_a_rule_file_loads_whole():
    path = FIRST / "every_form.rules"
    rules = eqsat.load_rules(path)
    written = [line.partition(":")[0] for line in path.read_text().splitlines() if ":" in line]
    assert [rule.name for rule in rules] == written
    assert list(rules.functions) == ["mad", "opaque"]
    assert str(eqsat.simplify("a * b + c", rules=rules, costs={"mad": 1})) == "mad(a, b, c)"


def test_a_module_keeps_its_meaning():
    kernel = eqsat.schedule((FIRST / "module.ir").read_text()).compile()
    rows = np.array([[1, 2, 3, 4], [-1, 0, 0, 0], [0, 0, 0, 1]], np.float32)
    sums, counts = kernel(rows, np.float32(2))
    assert sums.tolist() == [20, 0, 2]
    assert counts == [2, (2 * 3 + 3 * 3) % 10 + 3]


def test_the_stored_module_has_every_statement_that_text_alone_can_hold():
    module = parse_module((FIRST / "module.ir").read_text())
    present = {type(stmt) for each in module.functions for stmt in statements.walk(each.body)}
    need_python = {statements.ExternalCall, statements.AllocatingCall}
    kinds = {kind for kind in vars(statements).values() if kind in statements.Stmt.__subclasses__()}
    assert present == kinds - need_python


def test_a_batch_keeps_its_results(capsys):
    assert main(["simplify", "--batch", str(FIRST / "batch.jsonl")]) == 0
    answers = map(json.loads, capsys.readouterr().out.splitlines())
    results = {answer["id"]: answer["result"] for answer in answers}
    assert results == {"plain": "x", 2: "i", "assumed": "i", "typed": "v"}


def test_pickled_expressions_open_as_what_they_printed():
    for text, expr in pickle.loads((FIRST / "expressions.pickle").read_bytes()):
        assert str(expr) == text
        assert eqsat.parse(text, expr.vars, rules=FIRST / "every_form.rules") is expr
