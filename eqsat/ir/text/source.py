"""Users' text: turning it into Python's syntax tree, and pointing back into it."""

import ast
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from eqsat.errors import EvaluationError, LimitError, ParseError, Place, TypeCheckError
from eqsat.locks import PARSER_LOCK

MAX_TEXT_LENGTH = 10_000_000

Located = ast.expr | ast.stmt | ast.arg


class SourceText:
    """A text and its name. With `dedent`, each line's leading spaces are ignored."""

    def __init__(self, text: str, name: str, *, dedent: bool = True) -> None:
        if len(text) > MAX_TEXT_LENGTH:
            raise LimitError(f"{name} is longer than {MAX_TEXT_LENGTH:,} characters")
        self.name = name
        self.lines = re.split(r"\r\n?|\n", text.removeprefix("\ufeff").replace("\xa0", " "))
        self._code = [line.strip() if dedent else line.rstrip() for line in self.lines]

    def parse(self) -> list[ast.stmt]:
        try:
            with PARSER_LOCK, warnings.catch_warnings(action="ignore", category=SyntaxWarning):
                return ast.parse("\n".join(self._code)).body
        except SyntaxError as error:
            if error.msg.startswith("too many nested"):
                raise self._too_deep() from None
            if error.msg.startswith("too many levels"):
                raise LimitError(f"{self.name}:{error.lineno}: {error.msg}") from None
            line = min(error.lineno or 1, len(self.lines))
            column = error.offset or len(self._code[line - 1]) + 1
            raise ParseError(error.msg, self._place(line, column)) from None
        except (RecursionError, MemoryError):
            raise self._too_deep() from None
        except ValueError as error:
            raise ParseError(str(error), self._place(1, 1)) from None

    def _too_deep(self) -> LimitError:
        return LimitError(
            f"{self.name} nests too deeply for Python's parser; "
            "name its parts on lines of the form `name = expr`"
        )

    def _place(self, line: int, column: int) -> Place:
        text = self.lines[line - 1]
        return Place(self.name, line, column + text.find(self._code[line - 1]), text)

    def place(self, node: Located) -> Place:
        before = self._code[node.lineno - 1].encode()[: node.col_offset]
        return self._place(node.lineno, len(before.decode()) + 1)

    def error(self, node: Located, cause: str) -> ParseError:
        return ParseError(cause, self.place(node))

    @contextmanager
    def blame(self, node: Located) -> Iterator[None]:
        """Report a type error inside the block as a mistake at `node`."""
        try:
            yield
        except (TypeCheckError, EvaluationError) as error:
            raise self.error(node, str(error)) from None
