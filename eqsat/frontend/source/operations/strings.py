"""Text with numbers in it, which exists to be the message of an exception."""

import re
import string
from collections.abc import Iterable, Mapping, Sequence

from eqsat.frontend.source.boundary import hooks
from eqsat.frontend.source.boundary.conversion import can_be_made
from eqsat.frontend.source.builder.constants import is_constant, python_value
from eqsat.frontend.source.builder.frame import Frame
from eqsat.frontend.source.builder.kinds import Kind, Record, Static, Template, describe, within
from eqsat.frontend.source.builder.values import Value, record, static
from eqsat.frontend.source.errors import PathEnds, TooLarge, Unsupported, wrong_type

_PERCENT_FIELD = re.compile(r"%([-+ 0]*)(\d*(?:\.\d+)?)([a-zA-Z%])")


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
    exact = all(part.form.exact for part in parts if isinstance(part.form, Template))
    return record(Template("".join(texts), exact), [item for part in parts for item in part.items])


def formatted(value: Value, spec: str = "", conversion: str | None = None) -> Value:
    """Return what `f"{value!conversion:spec}"` gives."""
    if not all(map(can_be_made, within(value.kind))):
        return record(Template(f"<{describe(value.kind)}>", exact=False), [])
    if is_constant(value) and not any(map(_is_derived, within(value.kind))):
        hooks.check_none(hooks.TEXT, python_value(value))
        constant = string.Formatter().convert_field(python_value(value), conversion)
        if re.search(r"[1-9]\d{6}", spec):
            raise TooLarge("a format's width and precision must be under 1,000,000")
        try:
            return static(format(constant, spec))
        except (ValueError, TypeError) as error:
            raise PathEnds(type(error), str(error)) from None
    if value.is_number and (value.is_weak or conversion not in ("r", "a")):
        letter = conversion if value.subclass else "s"
        return record(Template(f"{{{f'!{letter}' * bool(conversion)}:{spec}}}"), [value])
    if isinstance(value.form, Template) and not spec and conversion in (None, "s"):
        return value
    if spec or not (value.parts or value.form is tuple):
        raise Unsupported(f"this {describe(value.kind)} cannot be formatted so")
    if value.is_number and not value.is_boxed:
        text = formatted(value, conversion="s")
        return joined([static(f"np.{value.expr.dtype}("), text, static(")")])
    if value.form is tuple:
        shown = (formatted(item, conversion="r") for item in value.items)
        parts = [part for item in shown for part in (static(", "), item)]
        return joined([static("("), *parts[1:], static(",)" if len(parts) == 2 else ")")])
    return record(Template(f"<{describe(value.kind)}>", exact=False), [])


def _is_derived(kind: Kind) -> bool:
    return isinstance(kind, Record) and kind.is_tuple and kind.form is not tuple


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
        parts.append(formatted(value, spec or "", conversion))
    return joined(parts)


def with_percents(frame: Frame, template: str, operand: Value) -> Value:
    """Return what `template % operand` gives."""
    values = list(operand.items if operand.is_tuple else [operand])
    text, *fields = _PERCENT_FIELD.split(template)
    if "%" in "".join([text, *fields[3::4]]):
        raise Unsupported(f"the format {template!r} is not supported")
    if len(values) != sum(letter != "%" for letter in fields[2::4]):
        raise wrong_type("the format and the arguments differ in number")
    parts = [static(text)]
    for flags, width, letter, text in zip(*[iter(fields)] * 4, strict=True):
        field = static("%") if letter == "%" else _field(frame, values.pop(0), flags, width, letter)
        parts += [field, static(text)]
    return joined(parts)


def _field(frame: Frame, value: Value, flags: str, width: str, letter: str) -> Value:
    if letter in "sra":
        return formatted(value, width and ("<" if "-" in flags else ">") + width, letter)
    sign = "+" if "+" in flags else " " * (" " in flags)
    spec = f"<{sign}" if "-" in flags else sign + "0" * ("0" in flags)
    number = frame.call(float if letter in "eEfFgG" else int, value)
    return formatted(number, spec + width + ("d" if letter in "iu" else letter))
