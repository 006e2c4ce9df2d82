"""The `math` module, `pow` and `round`."""

import math
from collections.abc import Callable
from functools import partial, reduce

import numpy as np

from eqsat.frontend.source import prelude
from eqsat.frontend.source.builder.constants import (
    with_items,
)
from eqsat.frontend.source.builder.frame import Frame
from eqsat.frontend.source.builder.values import NONE_VALUE, Value, literal
from eqsat.frontend.source.operations.arithmetic import (
    check_overflow,
    computed,
    converted,
    plain,
    to_dtype,
    to_index,
)
from eqsat.frontend.source.operations.operators import operator_on
from eqsat.frontend.source.operations.raising import check
from eqsat.frontend.source.operations.ranges import named
from eqsat.frontend.source.table import HANDLERS, TAKE_UNIONS, handles
from eqsat.ir import DType, Expr, apply, make

_EXACT_DIGITS = 22  # the largest power of ten that is a float


@handles(pow)
def _pow(frame: Frame, base: Value, exp: Value, mod: Value = NONE_VALUE) -> Value:
    if mod.is_none:
        return operator_on(frame, "pow", base, exp)
    return frame.call(
        prelude.numbers.modular_power, *(to_index(frame, each) for each in (base, exp, mod))
    )


def _to_whole(op: str, frame: Frame, value: Value, /) -> Value:
    is_float = value.is_number and value.expr.dtype.is_float
    return to_dtype(frame, plain(op, value) if is_float else value, DType.INDEX)


HANDLERS.update({getattr(math, op): partial(_to_whole, op) for op in ("floor", "ceil", "trunc")})


@handles(round)
def _round(frame: Frame, number: Value, ndigits: Value = NONE_VALUE) -> Value:
    if ndigits.is_none:
        return _to_whole("round", frame, number)
    if not number.is_weak:
        return frame.call(np.round, number, ndigits)
    digits = to_index(frame, ndigits)
    if not number.expr.dtype.is_float:
        return frame.call(prelude.numbers.round_integer, number, digits)
    places = plain("abs", digits)
    is_far = plain("gt", places, _EXACT_DIGITS)
    # Further right, a number must have no digits left to lose. Further left, it must round to zero.
    size, tiny = plain("abs", number), plain("eq", number, 0)
    is_whole = plain("or", tiny, plain("ge", size, 2.0**53 / 10.0**_EXACT_DIGITS))
    is_plain = plain(
        "where", plain("gt", digits, 0), is_whole, plain("lt", size, 10.0**_EXACT_DIGITS / 2)
    )
    cause = f"round is exact to at most {_EXACT_DIGITS} digits on either side of the point"
    frame.refuse_if(plain("and", is_far, plain("not", is_plain)).expr, cause)
    places = plain("min", places, _EXACT_DIGITS)
    half = plain("floordiv", places, 2)  # 10**22 is a float, but too large for an index
    factors = (plain("pow", 10, each) for each in (half, plain("sub", places, half)))
    scale = plain("mul", *(converted(factor, DType.FLOAT64) for factor in factors))
    return computed(_round_decimal, number, scale, plain("ge", digits, 0))


def _round_decimal(value: Expr, scale: Expr, multiplies: Expr) -> Expr:
    """Python rounds the exact value, so what scaling rounded off decides a seeming tie."""
    scaled = apply("where", multiplies, value * scale, value / scale)
    product_error, quotient_error = (
        apply("fma", value, scale, -scaled),
        apply("fma", -scaled, scale, value),
    )
    error, nearest = (
        apply("where", multiplies, product_error, quotient_error),
        apply("round", scaled),
    )
    seems_tied = make("and", [apply("eq", abs(scaled - nearest), 0.5), apply("ne", error, 0)])
    whole = apply("where", seems_tied, scaled + apply("copysign", 0.5, error), nearest)
    rounded = apply("where", multiplies, whole / scale, whole * scale)
    return apply("where", abs(scaled) < 2.0**52, apply("copysign", rounded, value), value)


_Test = Callable[..., Expr]


def _outside_unit(x: Expr) -> Expr:
    return abs(x) > 1


def _either(test: str, x: Expr, y: Expr) -> Expr:
    return apply(test, x) | apply(test, y)


_DOMAIN_ERRORS: dict[str, _Test] = {
    "sqrt": lambda x: x < 0, "log1p": lambda x: x <= -1, "arccosh": lambda x: x < 1,
    "arcsin": _outside_unit, "arccos": _outside_unit, "arctanh": lambda x: abs(x) >= 1,
    **dict.fromkeys(["log", "log2", "log10"], lambda x: x <= 0),
    "lgamma": lambda x: (x <= 0) & apply("eq", apply("floor", x), x) & apply("isfinite", x),
    **dict.fromkeys(["sin", "cos", "tan"], lambda x: apply("isinf", x)),
    "trunc_mod": lambda x, y: (apply("eq", y, 0) | apply("isinf", x)) & ~_either("isnan", x, y),
    "pow": lambda x, y: ~_either("isinf", x, y) & apply(
        "where", x < 0, apply("floor", y) < y, apply("eq", x, 0) & (y < 0)
    ),
}  # fmt: skip
# The largest operands with a finite result. A test of these need not wait for that result.
_LARGEST = {
    "exp": 709.782712893384, "expm1": 709.782712893384, "exp2": math.nextafter(1024, 0),
    "sinh": 710.4758600739439, "cosh": 710.4758600739439,
}  # fmt: skip
_OVERFLOW = ("pow", "lgamma")
_MATH_NAMES = {
    "asin": "arcsin", "acos": "arccos", "atan": "arctan", "atan2": "arctan2", "asinh": "arcsinh",
    "acosh": "arccosh", "atanh": "arctanh", "fabs": "abs", "fmod": "trunc_mod",
}  # fmt: skip
_SAME_IN_MATH = """sqrt cbrt exp exp2 expm1 log2 log10 log1p sin cos tan sinh cosh tanh erf erfc
    lgamma copysign nextafter pow isnan isinf isfinite"""


def _overflows(op: str, x: Expr) -> Expr:
    size = abs(x) if op in ("sinh", "cosh") else x
    return (size > _LARGEST[op]) & (size < math.inf)


def _math(function: Callable[..., object], frame: Frame, *values: Value) -> Value:
    op = _MATH_NAMES.get(function.__name__, function.__name__)
    operands = [named(frame, to_dtype(frame, value, DType.FLOAT64)) for value in values]
    result = plain(op, *operands)
    if op in _DOMAIN_ERRORS:
        # The message for the logarithm of an int is not that for a float.
        given = values if all(value.is_number for value in values) else operands
        check(frame, computed(_DOMAIN_ERRORS[op], *operands), ValueError, function, *given)
    if op in _LARGEST:
        fails = computed(partial(_overflows, op), *operands)
        check(frame, fails, OverflowError, function, *operands)
    return check_overflow(frame, result, function, operands) if op in _OVERFLOW else result


for _function in (getattr(math, name) for name in [*_MATH_NAMES, *_SAME_IN_MATH.split()]):
    HANDLERS[_function] = partial(_math, _function)
    TAKE_UNIONS.add(_function)
TAKE_UNIONS.update([math.log, math.hypot])


@handles(math.log)
def _log(frame: Frame, value: Value, base: Value | None = None, /) -> Value:
    natural = _math(math.log, frame, value)
    return natural if base is None else operator_on(frame, "truediv", natural, _log(frame, base))


@handles(math.hypot)
def _hypot(frame: Frame, *values: Value) -> Value:
    first, *rest = values or [literal(0)]
    return reduce(partial(_math, math.hypot, frame), rest or [literal(0)], first)


@handles(math.dist)
def _dist(frame: Frame, p: Value, q: Value, /) -> Value:
    gaps = frame.call(prelude.numbers.gaps, p, q)
    return with_items(frame, gaps, lambda items: _hypot(frame, *items))


@handles(math.ldexp)
def _ldexp(frame: Frame, value: Value, exponent: Value, /) -> Value:
    value = to_dtype(frame, value, DType.FLOAT64)
    operands = [value, to_index(frame, exponent)]
    return check_overflow(frame, plain("ldexp", *operands), math.ldexp, operands)


def _on_integers(op: str, start: int, frame: Frame, *values: Value) -> Value:
    indices = [to_index(frame, value) for value in values]
    return reduce(partial(plain, op), indices if len(indices) > 1 else [literal(start), *indices])


HANDLERS.update(
    {math.gcd: partial(_on_integers, "gcd", 0), math.lcm: partial(_on_integers, "lcm", 1)}
)
