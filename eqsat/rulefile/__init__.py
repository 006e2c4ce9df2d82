"""Reads rule files, the built-in ones and users' alike, into values. Nothing in a file is run.

Start at `loader`. `scanner` cuts a file into entries, `syntax` parses them, and `rules` types them
through `reading`. For tensor rules, `patterns` says what they match and `samples` draws instances.
"""

from eqsat.rulefile.domains import Domain
from eqsat.rulefile.guards import (
    bound_kind,
    count_kind,
    form_kind,
    is_declared_call,
    is_defined_test,
    is_literal_variable,
)
from eqsat.rulefile.loader import builtin_rule_files, builtin_rules, load_rules, parse_rules
from eqsat.rulefile.patterns import Variant
from eqsat.rulefile.rules import Rewrite, Rule, RuleSet

__all__ = [
    "Domain",
    "Rewrite",
    "Rule",
    "RuleSet",
    "Variant",
    "bound_kind",
    "builtin_rule_files",
    "builtin_rules",
    "count_kind",
    "form_kind",
    "is_declared_call",
    "is_defined_test",
    "is_literal_variable",
    "load_rules",
    "parse_rules",
]
