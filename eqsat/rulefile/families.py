"""Declarations of names that range over something: `for fold, pair in (sum, add), (max, max)`."""

import ast
import re
from collections.abc import Container, Mapping
from typing import NamedTuple

from eqsat.ir.functions import FUNCTIONS
from eqsat.rulefile.scanner import Span
from eqsat.rulefile.syntax import Phrase

ELEMENTWISE, WINDOWS, SUBSCRIPTS = SORTS = ("elementwise", "windows", "subscripts")
DECLARATION = re.compile(r"for\s+(?=[^\s:])")

_PARTS = re.compile(r"for\s+(?P<names>.*?)\s+in\b(?P<members>.*)")
_FORM = f"write `for f in exp, log`, or `for name in` one of {', '.join(SORTS)}"


class Family(NamedTuple):
    """Names that stand together for each row of functions in turn."""

    names: tuple[str, ...]
    rows: tuple[tuple[str, ...], ...]


Declared = Mapping[str, Family | str]  # For each name, its family or its sort.


def read_family(entry: Span, functions: Container[str]) -> Declared:
    """Read a `for`. It may name built-in functions, and the `functions` declared above it."""
    parts = _PARTS.fullmatch(entry.text)
    if parts is None:
        raise entry.error(f"this `for` is incomplete; {_FORM}")
    targets = Phrase.parse(entry.cut(*parts.span("names")), "for", "the name")
    names = tuple(name.id for name in _names(targets))
    if len(set(names)) < len(names):
        raise targets.error("a name is declared twice")
    members = Phrase.parse(entry.cut(*parts.span("members")), "for", "what follows `in`")
    if isinstance(members.tree, ast.Name) and members.tree.id in SORTS:
        return dict.fromkeys(names, members.tree.id)
    rows = [_row(members.part(row), len(names), functions) for row in _listed(members.tree)]
    return dict.fromkeys(names, Family(names, tuple(rows)))


def _listed(tree: ast.expr) -> list[ast.expr]:
    return tree.elts if isinstance(tree, ast.Tuple) and tree.elts else [tree]


def _names(phrase: Phrase) -> list[ast.Name]:
    names = []
    for tree in _listed(phrase.tree):
        if not isinstance(tree, ast.Name):
            raise phrase.part(tree).error(f"expected a name; {_FORM}")
        names.append(tree)
    return names


def _row(row: Phrase, width: int, functions: Container[str]) -> tuple[str, ...]:
    names = _names(row)
    for name in names:
        if name.id not in FUNCTIONS and name.id not in functions:
            raise row.part(name).error(f"unknown function {name.id}; {_FORM}")
    if len(names) != width:
        raise row.error(f"expected {width} functions in parentheses, one for each name")
    return tuple(name.id for name in names)
