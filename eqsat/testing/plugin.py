"""The pytest plugin. Every project's test run imports this, so it imports next to nothing."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pathlib import Path

    import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addini("eqsat_rules", "glob patterns of eqsat rule files to collect", type="args")


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    """Collect a rule file only if asked to: udev, Snort and Firebase use the suffix too."""
    if file_path.suffix != ".rules":
        return None
    patterns = parent.config.getini("eqsat_rules")
    if not (parent.session.isinitpath(file_path) or any(map(file_path.match, patterns))):
        return None
    from eqsat.testing.rule_items import RuleFile

    return RuleFile.from_parent(parent, path=file_path)
