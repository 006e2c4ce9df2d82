"""Function declarations: `def mad(x, y, z) cost 2 = x * y + z`."""

import keyword
import re
from collections.abc import Mapping
from functools import partial

from eqsat.errors import LimitError, RuleError
from eqsat.ir import DType, FunctionDef, var
from eqsat.ir.promotion import width
from eqsat.ir.symbols import FLOAT_LITERALS, normal_name
from eqsat.rulefile.guards import RESERVED_NAMES
from eqsat.rulefile.scanner import Span
from eqsat.rulefile.syntax import Phrase

MAX_EXPANDED_CALLS = 64  # definitions that call each other can double in size at every step

_DECLARATION = re.compile(
    r"def\s+(?P<name>\w+)\s*\((?P<params>[^()]*)\)\s*(cost\b\s*(?P<cost>[^\s=]*))?\s*(=(?P<body>.*))?"
)
_FORM = "a declaration has the form `def mad(x, y, z) cost 2 = x * y + z`"


def read_declaration(entry: Span, known: Mapping[str, FunctionDef]) -> FunctionDef:
    """Read a `def`. Its body may call the functions declared above it, which are `known`."""
    match = _DECLARATION.match(entry.text)
    if match is None or match.end() < len(entry.text):
        raise entry.error(_FORM, match.end() if match else 0)
    name = _identifier(entry.cut(*match.span("name")))
    if name in known or name in RESERVED_NAMES:
        why = "is already declared" if name in known else "has a meaning in guards"
        raise entry.error(f"the function {name} {why}", match.start("name"))
    params = _parameters(entry.cut(*match.span("params")))
    if match["cost"] is not None and not re.fullmatch("[0-9]{1,9}", match["cost"]):
        raise entry.error("a cost is a whole number from 0 to 999999999", match.start("cost"))
    cost = int(match["cost"] or 1)
    if match["body"] is None:
        return FunctionDef(name, params, cost)
    body = Phrase.parse(entry.cut(*match.span("body")), f"function {name}", "the definition")
    called = tuple(known[callee.id] for callee in body.called() if callee.id in known)
    function = FunctionDef(name, params, cost, body.span.text, called)
    if _expanded_calls(function) > MAX_EXPANDED_CALLS:
        raise LimitError(f"{entry.place()}: {name} expands to over {MAX_EXPANDED_CALLS} calls")
    _check_body(body, params, known)
    return function


def _identifier(span: Span) -> str:
    name = normal_name(span.text)
    if not name.isidentifier() or keyword.iskeyword(name) or name in FLOAT_LITERALS:
        raise span.error(f"expected a name, not `{name}`" if name else "expected a name")
    return name


def _parameters(span: Span) -> tuple[str, ...]:
    names: list[str] = []
    for match in re.finditer(r"(?:^|,)([^,]*)", span.text):
        name = _identifier(span.cut(*match.span(1)))
        if name in names:
            raise span.cut(*match.span(1)).error(f"the parameter {name} is named twice")
        names.append(name)
    return tuple(names)


def _expanded_calls(function: FunctionDef) -> int:
    return 1 + sum(map(_expanded_calls, function.known))


def _check_body(body: Phrase, params: tuple[str, ...], known: Mapping[str, FunctionDef]) -> None:
    for name, use in body.variables.items():
        if name not in params:
            raise body.part(use).error(f"{name} is unbound: it is not a parameter")
    mistakes = []
    for dtype in DType:
        try:
            body.read(partial(var, dtype=dtype), {"width": width, **known})
        except RuleError as mistake:
            mistakes.append(mistake)
        else:
            return
    raise mistakes[0]
