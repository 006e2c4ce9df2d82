"""Inputs on which other simplifiers gave a wrong answer, crashed or hung."""

import json
from pathlib import Path

import pytest
from support.index_cases import Cases, disagreement

import eqsat

LINES = Path(__file__).with_name("traps.jsonl").read_text(encoding="utf-8").splitlines()
TRAPS = [json.loads(line) for line in LINES]


@pytest.mark.parametrize("trap", TRAPS, ids=lambda trap: trap["id"])
def test_trap(trap):
    cases = Cases(trap["id"])
    points = [{name: cases.value(*ends) for name, ends in trap["vars"].items()} for _ in range(400)]
    report = eqsat.explain(trap["expr"], vars=trap["vars"])
    assert disagreement(trap["expr"], report.result, points) is None
    assert report.cost_after <= report.cost_before
    assert not report.stop_reason.endswith("limit")
    if "wrong" in trap:
        assert disagreement(trap["expr"], trap["wrong"], points), "the points must expose the trap"
