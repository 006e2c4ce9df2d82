"""The text of pipelines: `inline{default-pipeline=simplify max-iterations=2},func(unroll)`."""

import re
from dataclasses import dataclass

from eqsat.errors import ArgumentError, LimitError, ParseError, Place

MAX_NESTING = 32

NAME = re.compile(r"[A-Za-z_][\w.-]*")
_CLOSERS = {"{": "}", "(": ")"}


@dataclass(frozen=True)
class Step:
    """A pass with its options as written, or something that runs the pipeline `nested`."""

    name: str
    options: tuple[tuple[str, str], ...] = ()
    nested: "Pipeline | None" = None

    def __str__(self) -> str:
        options = " ".join(f"{name}={value}" for name, value in self.options)
        nested = "" if self.nested is None else f"({self.nested})"
        return f"{self.name}{f'{{{options}}}' if options else ''}{nested}"


@dataclass(frozen=True)
class Pipeline:
    steps: tuple[Step, ...] = ()

    def __str__(self) -> str:
        return ",".join(map(str, self.steps))


def unquoted(value: str) -> str:
    """An option's value may stand in braces or quotes, and has to if it has spaces."""
    return value[1:-1] if value[:1] + value[-1:] in ("{}", '""', "''") and len(value) > 1 else value


def parse_pipeline(text: str) -> Pipeline:
    if not isinstance(text, str):
        raise ArgumentError(f"a pipeline is text, not a {type(text).__name__}")
    reader = _Reader(re.sub(r"\s", " ", text.removeprefix("\ufeff")))
    pipeline = reader.pipeline(0)
    if reader.peek():
        raise reader.error("expected a comma or the end")
    return pipeline


class _Reader:
    def __init__(self, text: str) -> None:
        self._text, self._at = text, 0

    def error(self, cause: str) -> ParseError:
        return ParseError(cause, Place("<pipeline>", 1, self._at + 1, self._text))

    def peek(self) -> str:
        while self._text.startswith(" ", self._at):
            self._at += 1
        return self._text[self._at : self._at + 1]

    def _take(self, symbol: str) -> bool:
        found = self.peek() == symbol
        self._at += found
        return found

    def _name(self, role: str) -> str:
        self.peek()
        match = NAME.match(self._text, self._at)
        if not match:
            raise self.error(f"expected the name of {role}")
        self._at = match.end()
        return match.group()

    def pipeline(self, depth: int) -> Pipeline:
        _check_depth(depth)
        if self.peek() in ("", ")"):
            return Pipeline()
        steps = [self._step(depth)]
        while self._take(","):
            steps.append(self._step(depth))
        return Pipeline(tuple(steps))

    def _step(self, depth: int) -> Step:
        name = self._name("a pass")
        options = self._options() if self._take("{") else ()
        if not self._take("("):
            return Step(name, options)
        nested = self.pipeline(depth + 1)
        if not self._take(")"):
            raise self.error("expected a comma or `)`")
        return Step(name, options, nested)

    def _options(self) -> tuple[tuple[str, str], ...]:
        options: dict[str, str] = {}
        while not self._take("}"):
            name = self._name("an option, or `}`")
            if name in options:
                raise self.error(f"the option {name} is given twice")
            options[name] = self._value() if self._take("=") else "true"
        return tuple(options.items())

    def _value(self) -> str:
        """Read up to a space or a closing brace that is in no bracket or quote of the value's."""
        start, expected = self._at, list[str]()
        for self._at in range(start, len(self._text)):  # noqa: B020
            symbol = self._text[self._at]
            if not expected and symbol in " }":
                return self._text[start : self._at]
            if expected and symbol == expected[-1]:
                expected.pop()
            elif symbol in "{(\"'":
                expected.append(_CLOSERS.get(symbol, symbol))
                _check_depth(len(expected))
            elif symbol in "})":
                raise self.error(f"this `{symbol}` closes nothing")
        self._at = len(self._text)
        raise self.error(f"expected `{expected[-1] if expected else '}'}`")


def _check_depth(depth: int) -> None:
    if depth > MAX_NESTING:
        raise LimitError(f"a pipeline may nest {MAX_NESTING} deep")
