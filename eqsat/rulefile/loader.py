"""Reads the entries of a rule file, and reports all its mistakes at once."""

import os
import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from eqsat.errors import ArgumentError, LimitError, Place, RuleError
from eqsat.ir import FunctionDef
from eqsat.rulefile.declarations import read_declaration
from eqsat.rulefile.domains import Domain, read_heading
from eqsat.rulefile.families import DECLARATION, Declared, read_family
from eqsat.rulefile.rules import Rule, RuleSet
from eqsat.rulefile.scanner import Span, scan

MAX_FILE_SIZE = 2_000_000
_MAX_MISTAKES = 20

_NAME = re.compile(r"(\w[\w.-]*)\s*:")
_DEF = re.compile(r"def\s+(?=[^\s:])(\w*)")
_CALLED = re.compile(r"\b(\w+)\s*\(")
_WORD = re.compile(r"\w+")
_ARROW = re.compile(r"<=>|=>")
_IF = re.compile(r"\bif\b")
_ELSE = re.compile(r"\belse\b")
_FORM = "a rule has the form `name: left => right if guard`"


class RuleFileError(RuleError):
    """The mistakes in a rule file. `cause` and `place` are those of the first."""

    def __init__(self, mistakes: Sequence[RuleError]) -> None:
        super().__init__(mistakes[0].cause, mistakes[0].place)
        self.args = (mistakes,)
        self.mistakes = tuple(mistakes)

    def __str__(self) -> str:
        return "\n".join(map(str, self.mistakes))


def load_rules(path: str | os.PathLike[str], *, trust: bool = False) -> RuleSet:
    """Read a rule file. A mistake raises RuleError, with its line and column.

    So does a false rule, wherever it would be used. With `trust` the rules are taken as they are,
    which deliberate approximations need.
    """
    return parse_rules(_read(path), os.fspath(path), trust=trust)


def parse_rules(text: str, filename: str = "<rules>", *, trust: bool = False) -> RuleSet:
    """Read the text of a rule file."""
    if not isinstance(text, str):
        raise ArgumentError(f"expected the text of a rule file, not {type(text).__name__}")
    if not isinstance(trust, bool):
        raise ArgumentError(f"trust must be True or False, not {type(trust).__name__}")
    reader = _FileReader()
    reader.read(text, filename)
    reader.check_types()
    return reader.finish(trust)


def builtin_rule_files() -> list[Path]:
    package = Path(__file__).resolve().parents[1]
    installed = package / "rules"
    return sorted((installed if installed.is_dir() else package.parent / "rules").glob("*.rules"))


@cache
def builtin_rules() -> RuleSet:
    """Return the rules that ship with eqsat. Every start-up loads them, so typing waits."""
    reader = _FileReader()
    for path in builtin_rule_files():
        reader.read(_read(path), str(path))
    return reader.finish(is_trusted=True)


def _read(path: str | os.PathLike[str]) -> str:
    if not isinstance(path, str | os.PathLike):
        raise ArgumentError(f"expected the path of a rule file, not {type(path).__name__}")
    try:
        with open(path, encoding="utf-8-sig") as file:
            return file.read(MAX_FILE_SIZE + 1)
    except OSError as error:
        raise RuleError(f"cannot read {os.fspath(path)}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise RuleError(f"cannot read {os.fspath(path)}: save it as UTF-8 text") from None


class _FileReader:
    def __init__(self) -> None:
        self.rules: dict[str, Rule] = {}
        self.functions: dict[str, FunctionDef] = {}
        self.mistakes: list[RuleError] = []
        self.domain: Domain | None = None
        self._declared: Declared = {}
        self._unread_functions: set[str] = set()  # whose uses are no further mistakes

    def read(self, text: str, filename: str) -> None:
        if len(text) > MAX_FILE_SIZE:
            raise LimitError(f"{filename} is longer than {MAX_FILE_SIZE:,} characters")
        self.domain, self._declared = None, {}
        for entry in scan(text.removeprefix("\ufeff"), filename):
            try:
                self._read_entry(entry)
            except RuleError as mistake:
                self.mistakes.append(mistake)
            if len(self.mistakes) >= _MAX_MISTAKES:
                break

    def check_types(self) -> None:
        for rule in self.rules.values():
            try:
                rule.validate()
            except RuleError as mistake:
                self.mistakes.append(mistake)

    def finish(self, is_trusted: bool) -> RuleSet:
        if self.mistakes:
            in_order = sorted(self.mistakes, key=lambda m: (m.place or Place("", 0, 0)).line)
            raise RuleFileError(in_order[:_MAX_MISTAKES])
        return RuleSet(self.rules.values(), self.functions, is_trusted)

    def _read_entry(self, entry: Span) -> None:
        if entry.text.startswith("["):
            self.domain = Domain("", ())  # if the heading is wrong, do not blame its rules too
            self.domain = read_heading(entry)
            return
        unread = self._unread_functions
        is_readable = not unread or unread.isdisjoint(_CALLED.findall(entry.text))
        if declared := _DEF.match(entry.text):
            self._unread_functions.add(declared[1])
            if is_readable:
                function = read_declaration(entry, self.functions)
                self.functions[function.name] = function
                self._unread_functions.remove(declared[1])
        elif DECLARATION.match(entry.text):
            self._declared = {**self._declared, **read_family(entry, self.functions)}
        elif is_readable:
            self._read_rule(entry)

    def _read_rule(self, entry: Span) -> None:
        named = _NAME.match(entry.text)
        if named is None:
            raise entry.error(_unnamed(entry))
        name = named[1]
        if self.domain is None:
            self.domain = Domain("", ())
            raise entry.error(f"rule {name} needs a heading above it, such as [index]")
        if name in self.rules:
            raise entry.error(f"duplicate rule name {name}; it is also at {self.rules[name].place}")
        body = entry.cut(named.end())
        arrow = _ARROW.search(body.text)
        if arrow is None:
            offset = max(body.text.find("->"), 0)
            raise body.error(f"rule {name} has no `=>`; {_FORM}", offset)
        if body.text[: arrow.start()].endswith("="):
            raise body.error(f"rule {name}: the arrow is `=>` or `<=>`", arrow.start() - 1)
        parts = (body.cut(0, arrow.start()), *_result_and_guard(body.cut(arrow.end()), name))
        words = _WORD.findall(body.text) if self._declared else ()
        declared = {word: self._declared[word] for word in words if word in self._declared}
        both_ways = arrow[0] == "<=>"
        self.rules[name] = Rule(
            name, self.domain, both_ways, entry, parts, self.functions, declared
        )


def _unnamed(entry: Span) -> str:
    if _IF.match(entry.text) or _ARROW.match(entry.text):
        return "indent this line if it continues the rule above"
    if _ARROW.search(entry.text):
        return f"this rule has no name; {_FORM}"
    return f"expected a heading, a `def`, a `for` or a rule; {_FORM}"


def _result_and_guard(span: Span, name: str) -> tuple[Span, Span | None]:
    if "=>" in span.text and (second := _ARROW.search(span.text)):
        raise span.error(f"rule {name} has a second `{second[0]}`", second.start())
    keyword = span.find_outside_brackets(_IF) if "if" in span.text else None
    if keyword is None:
        return span, None
    guard = span.cut(keyword.end())
    has_else = "else" in guard.text and guard.find_outside_brackets(_ELSE)
    if has_else and not guard.find_outside_brackets(_IF):
        cause = f"rule {name}: `if` starts the guard, so put `a if c else b` in parentheses"
        raise span.error(cause, keyword.start())
    return span.cut(0, keyword.start()), guard
