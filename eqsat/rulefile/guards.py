"""What only rules can say: literal variables, bounds, counts of bits, and how a term is written."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from eqsat.errors import TypeCheckError
from eqsat.ir import DType, Expr, FunctionDef, as_expr, cast, const, fold, make, postorder

_LO = FunctionDef("lo", ("term",), cost=0)
_HI = FunctionDef("hi", ("term",), cost=0)
_DEFINED = FunctionDef("defined", ("term",), cost=0, body="term == term")
_LITERAL_NAME = re.compile(r"c[0-9]+")

COUNTED_BITS = 128  # A product of two literals of any fixed width has no more.


class BitCount(NamedTuple):
    """A function of an integer. It has a value from `least` up to `COUNTED_BITS` bits."""

    least: int
    count: Callable[[int], int]

    def of(self, value: int) -> int | None:
        return self.count(value) if self.least <= value < 1 << COUNTED_BITS else None


BIT_COUNTS = {
    "popcount": BitCount(0, int.bit_count),
    "log2": BitCount(1, lambda value: value.bit_length() - 1),
    "trailing_zeros": BitCount(1, lambda value: (value & -value).bit_length() - 1),
}
# No file can declare a negative cost, so these differ from a user's functions of the same names.
_COUNTS = {name: FunctionDef(name, ("literal",), cost=-1) for name in BIT_COUNTS}
# The bodies only make them conditions. No value says how a term is written.
FORM_TESTS = {
    "variable": FunctionDef("variable", ("term",), cost=-1, body="term == term"),
    "different": FunctionDef("different", ("term", "other"), cost=-1, body="term == term"),
}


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


def count_kind(term: Expr) -> str | None:
    """Return a key of `BIT_COUNTS` if this counts the bits of its one operand, an index."""
    return _name_among(_COUNTS, term)


def form_kind(term: Expr) -> str | None:
    """Return "variable" or "different" if this asks so about what its operands have matched."""
    return _name_among(FORM_TESTS, term)


def _name_among(functions: dict[str, FunctionDef], term: Expr) -> str | None:
    is_among = term.op == "call" and functions.get(term.attrs[0].name) == term.attrs[0]
    return term.attrs[0].name if is_among else None


def is_declared_call(term: Expr) -> bool:
    """Whether this calls a function of the user's, and not one of the rule language."""
    is_ours = bound_kind(term) or is_defined_test(term) or count_kind(term) or form_kind(term)
    return term.op == "call" and not is_ours


def bit_count(name: str, operand: Expr) -> Expr:
    if operand.dtype is not DType.INDEX and not operand.dtype.is_integer:
        raise TypeCheckError(f"{name} counts the bits of an integer, not of a {operand.dtype}")
    for node in postorder([operand], stop=lambda node: bool(bound_kind(node))):
        if node.op == "var" and not is_literal_variable(node):
            cause = f"{name} counts the bits of literals such as c0, and {node} matches any term"
            raise TypeCheckError(cause)
    operand = cast(operand, DType.INDEX)
    if operand.vars or (number := operand.rewrite(fold)).op != "const":
        return make("call", [operand], (_COUNTS[name],))
    if (count := BIT_COUNTS[name].of(number.value)) is None:
        raise TypeCheckError(f"{name} has no value for {number}")
    return const(count)


def form_test(name: str, operands: Sequence[Expr]) -> Expr:
    return make("call", operands, (FORM_TESTS[name],))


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
