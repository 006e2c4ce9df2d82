"""A rule file as a pytest collector, and each of its rules as a test."""

import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

from eqsat.errors import Error
from eqsat.prove.rules import check_rule
from eqsat.prove.verdicts import Status
from eqsat.rulefile import Rule, load_rules


class RuleFile(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        try:
            rules = load_rules(self.path)
        except Error as error:
            raise self.CollectError(str(error)) from None
        for rule in rules:
            yield RuleItem.from_parent(self, name=rule.name, rule=rule)


class RuleItem(pytest.Item):
    """Fails if the rule is refuted, and is skipped if the rule can only be assumed."""

    def __init__(self, *, rule: Rule, **options: Any) -> None:
        super().__init__(**options)
        self.rule = rule

    def runtest(self) -> None:
        verdict, place = check_rule(self.rule), self.rule.place
        self.user_properties.append(("status", str(verdict.status)))
        for warning in verdict.warnings:
            warnings.warn_explicit(f"{self.name}: {warning}", UserWarning, place.source, place.line)
        if verdict.status is Status.ASSUMED:
            pytest.skip(f"{self.name} is assumed: {verdict.detail}")
        if not verdict:
            pytest.fail(f"{place}: {self.rule.text}\n{verdict}", pytrace=False)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, self.rule.place.line - 1, f"rule {self.name}"
