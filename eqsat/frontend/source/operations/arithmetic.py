"""Operators on numbers: Python's meaning between its own, and NumPy's beside any of NumPy's."""

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from enum import Flag
from functools import partial, reduce

import numpy as np

from eqsat.errors import ConstantRangeError, TypeCheckError
from eqsat.frontend.source.builder.branching import choose, for_each_option
from eqsat.frontend.source.builder.frame import Frame
from eqsat.frontend.source.builder.kinds import Number, Union, describe
from eqsat.frontend.source.builder.layouts import carrier
from eqsat.frontend.source.builder.values import Value, cast_to, folded, literal, number, unsuited
from eqsat.frontend.source.errors import PathEnds, Unsupported, wrong_type
from eqsat.frontend.source.operations.raising import check
from eqsat.ir import DType, Expr, apply, can_fail, const, make, postorder, substitute, var
from eqsat.ir.operators import COMPARISONS, CONVERSIONS

# The compiler relies on a value only if it and the compiled code are sure to compute the same.
_EXACT = COMPARISONS | CONVERSIONS | {
    "const", "add", "sub", "mul", "truediv", "floordiv", "mod", "neg", "abs", "min", "max", "and",
    "or", "not", "where", "bit_and", "bit_or", "bit_xor", "invert", "lshift", "rshift", "floor",
    "ceil", "round", "trunc",
}  # fmt: skip
_EXACT_IN_FLOAT = 2**53
_SUBCLASSES_ARE_WEAK = (np.zeros(1, np.int8) + type("Derived", (int,), {})()).dtype == np.int8
_BITWISE = ("bit_and", "bit_or", "bit_xor", "invert")


def _placeholder(position: int, value: Value) -> Expr:
    """Return what promotes as the value does. The IR infers weakness, which a variable loses."""
    if not value.is_number or (value.expr.op == "const" and value.expr.weak == value.is_weak):
        return value.expr
    name, dtype = f"operand__{position}__", value.expr.dtype
    if not value.is_weak or dtype is DType.INDEX:
        return var(name, dtype)
    return make("float", [var(name)]) if dtype.is_float else make("lt", [var(name), const(0)])


def _as_numpy_takes(value: Value) -> Value:
    """Since NumPy 2.1, only Python's own int and float are weak, and not their subclasses."""
    if not value.subclass or _SUBCLASSES_ARE_WEAK:
        return value
    dtype = value.expr.dtype
    return number(cast_to(value.expr, dtype if dtype.is_float else DType.INT64), weak=False)


def built(function: Callable[..., Expr], values: Sequence[Value]) -> Expr:
    """Call a builder of expressions on numbers and arrays, with NumPy's promotion."""
    if not all(value.is_weak for value in values):
        values = [_as_numpy_takes(value) for value in values]
    placeholders = [_placeholder(position, value) for position, value in enumerate(values)]
    try:
        template = function(*placeholders)
    except ConstantRangeError as error:
        raise PathEnds(OverflowError, str(error)) from None
    except TypeCheckError as error:
        raise wrong_type(str(error)) from None
    actual = {p: v.expr for p, v in zip(placeholders, values, strict=True) if p is not v.expr}
    carried = {p: v.parts[-1] for p, v in zip(placeholders, values, strict=True) if v.parts[1:]}
    for node in postorder([template]) if carried else ():
        if node.op in ("cast", "narrow", "float") and node.args[0] in carried:
            actual[node] = cast_to(carried[node.args[0]], node.dtype)
    return substitute([template], actual)[0] if actual else template


def computed(function: Callable[..., Expr], *values: Value, weak: bool | None = None) -> Value:
    """Return the number that a builder gives. By default it is weak if all operands are."""
    expr, known = built(function, values), None
    if all(value.known is not None for value in values):
        constants = [number(const(v.known, v.expr.dtype), weak=v.is_weak) for v in values]
        exact = built(function, constants)
        known = folded(exact)
        if known.op == "const" and all(value.expr.op == "const" for value in values):
            expr = known
        elif known.op != "const" or not all(map(_is_exact, postorder([exact]))):
            known = None
    weak = all(value.is_weak for value in values) if weak is None else weak
    return number(expr, weak=weak or expr.dtype is DType.INDEX, known=known)


def _is_exact(node: Expr) -> bool:
    return node.op in _EXACT or node.dtype is DType.INDEX


def plain(op: str, *operands: Value | int | float) -> Value:
    """Apply an operator with none of Python's extra checks."""
    values = [each if isinstance(each, Value) else literal(each) for each in operands]
    return computed(partial(apply, op), *values)


def operate(frame: Frame, op: str, *values: Value) -> Value:
    """Apply one of Python's operators to numbers."""
    if op in COMPARISONS:
        return _compare(op, *values)
    if not all(value.is_weak for value in values):
        return in_order(frame, plain(op, *values), values)
    if op in _BITWISE:
        return _bitwise(op, values)
    values = tuple(converted(v, DType.INDEX) if _is_bool(v) else v for v in values)
    if op == "pow":
        return _power(frame, *values)
    if op in ("truediv", "floordiv", "mod") and any(v.expr.dtype.is_float for v in values):
        message = _complaint(getattr(operator, op), 1.0, 0.0)
        frame.raise_if(decided(plain("eq", values[1], 0)), ZeroDivisionError, message)
    return in_order(frame, plain(op, *values), values)


def in_order(frame: Frame, value: Value, operands: Sequence[Value]) -> Value:
    """Compute here what may raise, so that it does so before whatever comes next."""
    if not (value.is_number or isinstance(value.kind, Union)):
        return value
    old = {part for each in operands for part in each.parts}
    if not any(map(can_fail, postorder(value.parts, stop=old.__contains__))):
        return value
    return Value(value.kind, tuple(frame.let(part, frame.stem) for part in value.parts))


def decided(test: Value) -> Expr:
    return test.expr if test.known is None else const(test.known)


def _complaint(function: Callable[..., object], *operands: float) -> str:
    """Python's wording changes from version to version."""
    try:
        function(*operands)
    except ArithmeticError as error:
        return str(error)
    raise AssertionError(f"{function} takes {operands}")


def check_overflow(
    frame: Frame, result: Value, function: Callable[..., object], operands: Sequence[Value]
) -> Value:
    """Raise for an infinity from finite operands."""
    result = Value(result.kind, (frame.let(result.expr, frame.stem),))
    finite = (plain("isfinite", each) for each in operands if each.expr.dtype.is_float)
    fails = reduce(partial(plain, "and"), finite, plain("isinf", result))
    check(frame, fails, OverflowError, function, *operands)
    return result


def _bitwise(op: str, values: Sequence[Value]) -> Value:
    """Flags of an enum combine into another."""
    flags = [v.subclass for v in values if v.subclass and issubclass(v.subclass, Flag)]
    if flags and op == "invert":
        raise Unsupported(f"`~` of a {flags[0].__name__} is not supported")
    if op == "invert" and _is_bool(values[0]):
        values = [converted(values[0], DType.INDEX)]
    result = plain(op, *values)
    assert isinstance(result.kind, Number)
    return Value(replace(result.kind, subclass=flags[0]), result.parts) if flags else result


def _is_bool(value: Value) -> bool:
    return value.expr.dtype is DType.BOOL


def _power(frame: Frame, base: Value, exponent: Value) -> Value:
    def in_floats() -> Value:
        return _power(frame, converted(base, DType.FLOAT64), exponent)

    if base.expr.dtype is exponent.expr.dtype is DType.INDEX:
        return choose(
            frame, plain("ge", exponent, 0), lambda: plain("pow", base, exponent), in_floats
        )
    if exponent.known is None or exponent.known < 0:
        fails = plain("and", plain("eq", base, 0), plain("lt", exponent, 0))
        fails = plain("and", fails, plain("gt", exponent, -math.inf))
        frame.raise_if(decided(fails), ZeroDivisionError, _complaint(operator.pow, 0.0, -1.0))
    if exponent.expr.dtype.is_float and (exponent.known is None or exponent.known % 1):
        fraction = plain("lt", plain("floor", exponent), exponent)
        negative = plain("and", plain("lt", base, 0), plain("gt", base, -math.inf))
        fails = plain("and", negative, fraction)
        frame.refuse_if(decided(fails), "a negative number to a fractional power is complex")
    result = plain("pow", base, exponent)
    can_grow = exponent.known is None or not 0 <= exponent.known <= 1
    return check_overflow(frame, result, operator.pow, [base, exponent]) if can_grow else result


def _compare(op: str, left: Value, right: Value) -> Value:
    weak = left.is_weak and right.is_weak
    if weak and {left.expr.dtype, right.expr.dtype} == {DType.INDEX, DType.FLOAT64}:
        small = [v for v in (left, right) if v.known is not None and abs(v.known) < _EXACT_IN_FLOAT]
        if not small:
            return computed(partial(_compare_exactly, op), left, right)
    # Integers compare the same in any type that holds them, so a union's options can share code.
    both_whole = not (left.expr.dtype.is_float or right.expr.dtype.is_float)
    operands = [
        number(v.parts[1], weak=False) if both_whole and _has_whole_carrier(v) else v
        for v in (left, right)
    ]
    return computed(partial(apply, op), *operands, weak=weak)


def _has_whole_carrier(value: Value) -> bool:
    return len(value.parts) > 1 and value.parts[1].dtype.is_integer


def _compare_exactly(op: str, *operands: Expr) -> Expr:
    """Python compares an int with a float without rounding the int."""
    whole, real = sorted(operands, key=lambda operand: operand.dtype.is_float)
    tied = make("and", [abs(real) < 2.0**63, apply("eq", whole, real)])
    rounded = make("or", [whole > _EXACT_IN_FLOAT, whole < -_EXACT_IN_FLOAT])
    exact = apply(op, *(cast_to(operand, DType.INDEX) for operand in operands))
    inexact = make("where", [make("and", [rounded, tied]), exact, apply(op, *operands)])
    real_is_greater = folded(apply(op, *(const(int(each is real)) for each in operands)))
    return make("where", [real >= 2.0**63, real_is_greater, inexact])


def converted(value: Value, dtype: DType, *, weak: bool = True) -> Value:
    """Cast a number. A Python int has to fit, as it does in NumPy."""
    if value.expr.dtype is DType.INDEX and dtype.is_integer:
        return computed(lambda x: make("narrow", [x], (dtype,)), value, weak=weak)
    return computed(lambda x: cast_to(x, dtype), value, weak=weak)


def to_dtype(frame: Frame, value: Value, dtype: DType, *, weak: bool = True) -> Value:
    """Cast a number or a union of numbers."""
    kind = value.kind
    if isinstance(kind, Union) and carrier(kind) and all(type(o) is Number for o in kind.options):
        return number(cast_to(value.parts[1], dtype), weak=weak)

    def cast(option: Value) -> Value:
        if not option.is_number:
            raise unsuited(f"expected a number, not {describe(option.kind)}", option)
        return converted(option, dtype, weak=weak)

    return for_each_option(frame, cast, value)


def to_index(frame: Frame, value: Value) -> Value:
    """Read an integer, as `operator.index` does."""

    def whole(option: Value) -> Value:
        if not (isinstance(option.kind, Number) and option.kind.is_whole):
            raise unsuited(
                f"'{describe(option.kind)}' object cannot be interpreted as an integer", option
            )
        source = number(option.parts[1], weak=False) if _has_whole_carrier(option) else option
        return converted(source, DType.INDEX)

    return for_each_option(frame, whole, value)
