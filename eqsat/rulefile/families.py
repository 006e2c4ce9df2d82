"""Declarations of names that range over something: `for fold, pair in (sum, add), (max, max)`."""

import ast
import re
from collections.abc import Container, Iterator, Mapping
from itertools import chain, product
from typing import NamedTuple

from eqsat.ir.functions import FUNCTIONS
from eqsat.rulefile.domains import GROUPS
from eqsat.rulefile.scanner import Span
from eqsat.rulefile.syntax import Phrase

ELEMENTWISE, WINDOWS, SUBSCRIPTS = SORTS = ("elementwise", "windows", "subscripts")
DECLARATION = re.compile(r"for\s+(?=[^\s:])")

_PARTS = re.compile(r"for\s+(?P<names>.*?)\s+in\b(?P<members>.*)")
_FORM = f"write `for f in exp, log`, `for T in signed`, or `for name in` one of {', '.join(SORTS)}"


class Family(NamedTuple):
    """Names that stand together for each row of functions in turn."""

    names: tuple[str, ...]
    rows: tuple[tuple[str, ...], ...]

    def members(self, name: str) -> list[str]:
        return [row[self.names.index(name)] for row in self.rows]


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
    if types := _types(members, functions):
        return {name: Family((name,), types) for name in names}
    rows = [_row(members.part(row), len(names), functions) for row in _listed(members.tree)]
    return dict.fromkeys(names, Family(names, tuple(rows)))


def choices(declared: Declared) -> Iterator[dict[str, str]]:
    """Yield each way to give the names of families a member."""
    used = dict.fromkeys(family for family in declared.values() if isinstance(family, Family))
    names = [name for family in used for name in family.names]
    for rows in product(*(family.rows for family in used)):
        yield dict(zip(names, chain(*rows), strict=True))


def _types(members: Phrase, functions: Container[str]) -> tuple[tuple[str, ...], ...]:
    """Return a row for each type, if the members are the words of a heading, such as `signed`."""
    words = [getattr(tree, "id", "") for tree in _listed(members.tree)]
    if not all(word in GROUPS and word not in functions for word in words):
        return ()
    return tuple(dict.fromkeys((dtype.value,) for word in words for dtype in GROUPS[word]))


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
