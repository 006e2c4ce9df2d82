"""What only rules can say: literal variables, `lo`, `hi` and `defined`."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any

from eqsat.errors import TypeCheckError
from eqsat.ir import DType, Expr, FunctionDef, as_expr, cast, make

_LO = FunctionDef("lo", ("term",), cost=0)
_HI = FunctionDef("hi", ("term",), cost=0)
_DEFINED = FunctionDef("defined", ("term",), cost=0, body="term == term")
_LITERAL_NAME = re.compile(r"c[0-9]+")


def is_literal_name(name: str) -> bool:
    return _LITERAL_NAME.fullmatch(name) is not None


def is_literal_variable(term: Expr) -> bool:
    """Whether this is one of c0, c1, ..., which match only literals."""
    return term.op == "var" and is_literal_name(term.name)


def bound_kind(term: Expr) -> str | None:
    """Return "lo" or "hi" if this asks for a bound on its one operand, an index expression."""
    return term.attrs[0].name if term.op == "call" and term.attrs[0] in (_LO, _HI) else None


def is_defined_test(term: Expr) -> bool:
    """Whether this asks that its one operand be a term that cannot fail."""
    return term.op == "call" and term.attrs[0] == _DEFINED


def _bound(function: FunctionDef, term: Any) -> Expr:
    operand = as_expr(term)
    if operand.dtype is not DType.INDEX and not operand.dtype.is_integer:
        raise TypeCheckError(f"{function.name} bounds an integer, not a {operand.dtype}")
    return make("call", [cast(operand, DType.INDEX)], (function,))


def _misplaced(cause: str) -> Callable[..., Expr]:
    def refuse(*operands: Any) -> Expr:
        raise TypeCheckError(cause)

    return refuse


_JOINED_BY_AND = "can only stand in a guard, joined to its other parts by `and`"

# The extra functions of each part of a rule.
IN_PATTERNS: dict[str, Callable[..., Expr]] = {
    "lo": _misplaced("a pattern cannot match lo(...); use it in the guard or the result"),
    "hi": _misplaced("a pattern cannot match hi(...); use it in the guard or the result"),
    "has": _misplaced(f"has(...) {_JOINED_BY_AND}"),
    "defined": _misplaced(f"defined(...) {_JOINED_BY_AND}"),
}
IN_RESULTS: dict[str, Callable[..., Expr]] = {
    **IN_PATTERNS,
    "lo": partial(_bound, _LO),
    "hi": partial(_bound, _HI),
}
RESERVED_NAMES = frozenset(IN_PATTERNS)


def defined_test(term: Expr) -> Expr:
    return make("call", [term], (_DEFINED,))
