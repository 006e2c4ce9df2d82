"""Compiles the integer parts of a rule, its guard and its right side, into functions of a match.

A value is a Python int or bool while it is a literal, and a `Term` otherwise.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

from eqsat import polynomial as poly
from eqsat.arith import Facts
from eqsat.arith.analysis import Analysis
from eqsat.arith.intervals import is_finite
from eqsat.arith.terms import DIVISIONS, Ring, Term
from eqsat.errors import Error
from eqsat.ir import DType, Expr, const, make, postorder
from eqsat.ir.interpreter.elementwise import ON_INDEX
from eqsat.rulefile import (
    Rewrite,
    bound_kind,
    count_kind,
    form_kind,
    is_declared_call,
    is_defined_test,
    is_literal_variable,
)
from eqsat.rulefile.guards import BIT_COUNTS

Value: TypeAlias = Any
Template: TypeAlias = Callable[[Sequence[Value], Analysis], Value]
Guard: TypeAlias = Callable[[Sequence[Value], Facts], bool]

BITWISE = frozenset(["bit_and", "bit_or", "bit_xor", "invert", "lshift", "rshift"])

_ON_LITERALS: dict[str, Callable[..., Any]] = {
    **ON_INDEX,
    "and": lambda left, right: left and right,
    "or": lambda left, right: left or right,
    "not": lambda operand: not operand,
    "where": lambda condition, chosen, other: chosen if condition else other,
}
# Each ordering as `sign * (left - right) >= least`.
_ORDERINGS = {"ge": (1, 0), "gt": (1, 1), "le": (-1, 0), "lt": (-1, 1)}


class Inapplicable(Exception):
    """The rule asks for a bound that is not finite, or its arithmetic on literals has no value."""


def as_value(term: Term) -> Value:
    return term if term.value is None else term.value


def as_term(value: Value, ring: Ring) -> Term:
    if type(value) is Term:
        return value
    return ring.truth(value) if type(value) is bool else ring.constant(value)


def compile_template(expr: Expr, slots: Mapping[str, int]) -> Template:
    """Return the function that instantiates `expr`; `slots` places each variable in a match."""
    if expr.op == "var":
        slot = slots[expr.name]
        return lambda values, analysis: values[slot]
    if expr.op == "const":
        literal = expr.value
        return lambda values, analysis: literal
    operands = [compile_template(arg, slots) for arg in expr.args]
    if kind := bound_kind(expr):
        return _bound(operands[0], is_upper=kind == "hi")
    if is_defined_test(expr):
        (operand,) = operands
        return lambda values, analysis: not getattr(operand(values, analysis), "is_guarded", False)
    if kind := count_kind(expr):
        return lambda values, analysis: counted(kind, operands[0](values, analysis))
    if form_kind(expr) == "variable":
        return lambda values, analysis: _is_variable(operands[0](values, analysis))
    if form_kind(expr) == "different":
        first, second = operands
        return lambda values, analysis: first(values, analysis) != second(values, analysis)
    return _operation(expr, operands)


def counted(kind: str, value: Value) -> int:
    """Return `popcount`, `log2` or `trailing_zeros` of a literal."""
    count = BIT_COUNTS[kind].of(value) if isinstance(value, int) else None
    if count is None:
        raise Inapplicable
    return count


def _is_variable(value: Value) -> bool:
    return type(value) is Term and value.op == "leaf" and value.attrs[0].op == "var"


def _bound(operand: Template, is_upper: bool) -> Template:
    def evaluate(values: Sequence[Value], analysis: Analysis) -> Value:
        value = operand(values, analysis)
        end = analysis.bounds(value)[is_upper] if type(value) is Term else value
        if not is_finite(end):
            raise Inapplicable
        return end

    return evaluate


def _operation(expr: Expr, operands: list[Template]) -> Template:
    op, attrs, on_literals = expr.op, expr.attrs, _ON_LITERALS.get(expr.op)

    def evaluate(values: Sequence[Value], analysis: Analysis) -> Value:
        args, has_term = [], False
        for operand in operands:  # a comprehension would cost a call
            args.append(arg := operand(values, analysis))
            has_term = has_term or type(arg) is Term
        if has_term or not on_literals:
            return _on_terms(op, args, attrs, analysis.ring)
        try:
            return on_literals(*args)
        except Error:
            raise Inapplicable from None

    return evaluate


def _on_terms(op: str, args: list[Value], attrs: tuple[Any, ...], ring: Ring) -> Value:
    terms = [arg if type(arg) is Term else as_term(arg, ring) for arg in args]
    if op in ("floordiv", "mod") and terms[1].polynomial:
        quotient = poly.exact_quotient(terms[0].polynomial, terms[1].polynomial)
        if quotient is not None:
            return as_value(ring.sum(quotient)) if op == "floordiv" else 0
    return as_value(ring.apply(op, terms, attrs))


def compile_guard(expr: Expr, slots: Mapping[str, int], may_wrap: bool = False) -> Guard:
    """Return the function that says whether a guard is seen to hold.

    If the matches `may_wrap`, only their bits tell a remainder: `a * 4` has no congruence in int8.
    """
    holds = _condition(expr, slots)
    if not asks_about_bits(expr, BITWISE | {"mod"} if may_wrap else BITWISE):
        return lambda values, facts: holds(values, facts.analysis)
    condition = compile_template(expr, slots)
    preconditions = [_condition(test, slots) for test in _preconditions(expr)]

    def holds_by_bits(values: Sequence[Value], facts: Facts) -> bool:
        analysis = facts.analysis
        if holds(values, analysis):
            return True
        has_value = all(is_met(values, analysis) for is_met in preconditions)
        return has_value and facts.bits.holds(as_term(condition(values, analysis), facts.ring))

    return holds_by_bits


def guards_of(rewrite: Rewrite) -> list[Expr]:
    """Return the conditions with declared functions written out, for the analyses to see into."""

    def definition(node: Expr) -> Expr | None:
        body = node.attrs[0].expand(node.args) if is_declared_call(node) else None
        return None if body is None else body.rewrite(definition)

    return [condition.rewrite(definition) for condition in rewrite.conditions]


def _preconditions(guard: Expr) -> Iterator[Expr]:
    """Known bits speak of a term where it has a value, and a guard that has none must not hold."""
    for node in postorder([guard]):
        if node.op in DIVISIONS:
            yield make("ne", [node.args[1], const(0)])
        elif node.op in ("lshift", "rshift", "pow"):
            yield node.args[1] >= 0


def asks_about_bits(guard: Expr, operators: frozenset[str] = BITWISE) -> bool:
    """Whether one of the operators is applied to more than literals."""
    nodes = [node for node in postorder([guard]) if node.op in operators]
    return not all(is_literal_variable(each) for node in nodes for each in node.vars.values())


def _condition(expr: Expr, slots: Mapping[str, int]) -> Template:
    if expr.op == "and":
        first, second = (_condition(arg, slots) for arg in expr.args)
        return lambda values, analysis: first(values, analysis) and second(values, analysis)
    if expr.op in _ORDERINGS:
        left, right = (compile_template(arg, slots) for arg in expr.args)
        return _ordering(left, right, *_ORDERINGS[expr.op])
    if expr.op == "eq" and expr.args[0].op == "mod" and expr.args[1] is const(0):
        return _divisibility(*[compile_template(arg, slots) for arg in expr.args[0].args])
    if expr.op == "eq" and expr.args[0].dtype is DType.INDEX:
        return _equality(*[compile_template(arg, slots) for arg in expr.args])
    condition = compile_template(expr, slots)

    def holds(values: Sequence[Value], analysis: Analysis) -> bool:
        value = condition(values, analysis)
        return analysis.holds(value) if type(value) is Term else bool(value)

    return holds


def _equality(first: Template, second: Template) -> Template:
    def holds(values: Sequence[Value], analysis: Analysis) -> bool:
        left, right = first(values, analysis), second(values, analysis)
        if left == right or Term not in (type(left), type(right)):
            return bool(left == right)
        sides = [as_term(side, analysis.ring) for side in (left, right)]
        return bool(analysis.equalities) and analysis.holds(analysis.ring.apply("eq", sides))

    return holds


def _divisibility(dividend: Template, divisor: Template) -> Template:
    def holds(values: Sequence[Value], analysis: Analysis) -> bool:
        value, factor = dividend(values, analysis), divisor(values, analysis)
        if type(factor) is not Term and (type(value) is not Term or not factor):
            return bool(factor and value % factor == 0)
        ring = analysis.ring
        value, factor = as_term(value, ring), as_term(factor, ring)
        return analysis.is_multiple(value, factor)

    return holds


def _ordering(left: Template, right: Template, sign: int, least: int) -> Template:
    """Most guards are orderings, and most of those are settled by bounds that are known already."""
    large, small = (left, right) if sign > 0 else (right, left)

    def holds(values: Sequence[Value], analysis: Analysis) -> bool:
        above, below = large(values, analysis), small(values, analysis)
        low = analysis.bounds(above)[0] if type(above) is Term else above
        high = analysis.bounds(below)[1] if type(below) is Term else below
        if low >= high + least:
            return True
        if type(above) is not Term or type(below) is not Term:
            return False
        difference = poly.add(above.polynomial, below.polynomial, -1)
        return analysis.is_at_least(difference, least)

    return holds
