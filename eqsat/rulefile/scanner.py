"""Cuts the text of a rule file into entries, remembering where each character came from."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from eqsat.errors import LimitError, ParseError, Place, RuleError

MAX_ENTRY_LENGTH = 10_000

_ODD_SPACE = re.compile(r"[^\S ]")
# None of these can continue an expression, so a stray indent before one is harmless.
_STARTS_ENTRY = re.compile(r"\s*(\w[\w.-]*\s*:|def\s|\[[\w\s,]*\]\s*$)")


class Span(NamedTuple):
    """A stretch of one entry. `code` is the entry on one line, without its comments."""

    code: str
    lines: tuple[tuple[int, Place], ...]  # each line, with the offset in `code` where it begins
    start: int
    stop: int

    @property
    def text(self) -> str:
        return self.code[self.start : self.stop]

    def cut(self, start: int, stop: int | None = None) -> Span:
        """The part between two offsets into `text`, without the blanks around it."""
        part = self.code[self.start : self.stop][start:stop]
        first = self.start + start + len(part) - len(part.lstrip())
        return Span(self.code, self.lines, first, first + len(part.strip()))

    def place(self, offset: int = 0) -> Place:
        """Where the character at an offset into `text` stands in the file."""
        position = self.start + offset
        begins, line = next(pair for pair in reversed(self.lines) if pair[0] <= position)
        return Place(line.source, line.line, position - begins + 1, line.text)

    def error(self, cause: str, offset: int = 0) -> RuleError:
        return RuleError(cause, self.place(offset))

    @contextmanager
    def locate_errors(self, prefix: str) -> Iterator[None]:
        """Turn the expression parser's complaints about `text` into ones about the file."""
        try:
            yield
        except ParseError as error:
            offset = error.place.column - 1 if error.place else 0
            raise self.error(f"{prefix}: {error.cause}", offset) from None

    def find_outside_brackets(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        text, depth, counted = self.text, 0, 0
        for match in pattern.finditer(text):
            depth += _open_brackets(text[counted : match.start()])
            counted = match.start()
            if depth <= 0:
                return match
        return None


def scan(text: str, filename: str) -> Iterator[Span]:
    """The headings, declarations and rules of a file, each joined with its indented lines."""
    code = ""
    lines: list[tuple[int, Place]] = []
    for number, line in enumerate(re.split(r"\r\n?|\n", text), start=1):
        content = _ODD_SPACE.sub(" ", line.partition("#")[0].rstrip())
        if not content:
            continue
        if lines and not _continues(code, content):
            yield Span(code, tuple(lines), 0, len(code)).cut(0)
            code, lines = "", []
        lines.append((len(code), Place(filename, number, 1, line)))
        code += content + " "
        if len(code) > MAX_ENTRY_LENGTH:
            raise LimitError(f"{lines[0][1]}: a rule may have {MAX_ENTRY_LENGTH:,} characters")
    if lines:
        yield Span(code, tuple(lines), 0, len(code)).cut(0)


def _continues(code: str, line: str) -> bool:
    if not line.startswith(" ") or code.lstrip().startswith("["):
        return False
    inside_subscript = code.count("[") > code.count("]")
    return inside_subscript or not _STARTS_ENTRY.match(line)


def _open_brackets(text: str) -> int:
    return text.count("(") + text.count("[") - text.count(")") - text.count("]")
