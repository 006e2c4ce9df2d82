"""Text with numbers in it, which exists to be the message of an exception."""

import re
import string
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from eqsat.frontend.source.builder.constants import is_constant, python_value
from eqsat.frontend.source.builder.kinds import Static, describe
from eqsat.frontend.source.builder.values import Value, record, static
from eqsat.frontend.source.errors import Unsupported

_PERCENT_FIELD = re.compile(r"%([-+ 0]*)(\d*(?:\.\d+)?)([a-zA-Z%])")


class Template(NamedTuple):
    """The form of a record whose items are the numbers for `str.format`."""

    text: str


def is_text(value: Value) -> bool:
    is_fixed = isinstance(value.kind, Static) and isinstance(value.kind.value, str)
    return is_fixed or isinstance(value.form, Template)


def joined(parts: Iterable[Value]) -> Value:
    parts = list(parts)
    if all(map(is_constant, parts)):
        return static("".join(map(python_value, parts)))
    texts = (
        part.form.text
        if isinstance(part.form, Template)
        else python_value(part).replace("{", "{{").replace("}", "}}")
        for part in parts
    )
    return record(Template("".join(texts)), [item for part in parts for item in part.items])


def formatted(value: Value, spec: str = "", *, as_repr: bool = False) -> Value:
    """Return what `format(value, spec)` gives."""
    if is_constant(value):
        constant = python_value(value)
        return static(format(repr(constant) if as_repr else constant, spec))
    if isinstance(value.form, Template) and not spec:
        return value
    if value.is_number:
        text = record(Template(f"{{:{spec}}}" if spec else "{!s}"), [value])
        if as_repr and not value.is_weak:
            return joined([static(f"np.{value.expr.dtype}("), text, static(")")])
        return text
    if value.form is tuple:
        parts = [p for item in value.items for p in (static(", "), formatted(item, as_repr=True))]
        return joined([static("("), *parts[1:], static(",)" if len(parts) == 2 else ")")])
    if not value.parts:
        raise Unsupported(f"a {describe(value.kind)} cannot be put in a message")
    return static(f"<{describe(value.kind)}>")


def with_braces(template: str, args: Sequence[Value], named: Mapping[str, Value]) -> Value:
    """Return what `template.format(...)` gives."""
    parts, following = [], iter(args)
    for text, name, spec, conversion in string.Formatter().parse(template):
        parts.append(static(text))
        if name is None:
            continue
        try:
            value = args[int(name)] if name.isdigit() else named[name] if name else next(following)
        except (LookupError, StopIteration):
            raise Unsupported(f"there is no argument for the field {{{name}}}") from None
        parts.append(formatted(value, spec or "", as_repr=conversion == "r"))
    return joined(parts)


def with_percents(template: str, operand: Value) -> Value:
    """Return what `template % operand` gives."""

    def field(match: re.Match[str]) -> str:
        flags, width, letter = match.groups()
        if letter in "%sr":
            return {"%": "%", "s": "{}", "r": "{!r}"}[letter]
        return f"{{:{flags.replace('-', '<')}{width}{'.0f' if letter in 'di' else letter}}}"

    braced = _PERCENT_FIELD.sub(field, template.replace("{", "{{").replace("}", "}}"))
    return with_braces(braced, operand.items if operand.is_tuple else [operand], {})
