"""Python's own operators, conversions and `math`, on numbers that come from an array.

Where NumPy gives NaN, infinity or a wrapped integer, Python raises or changes type. A kernel does
neither: it checks that the case has not come up, and else leaves the call to the plain function.
"""

import math
from functools import partial, reduce
from typing import Any

import numpy as np

from eqsat.frontend.tracing.interception import LOWERINGS, Function, NoLowering, call, lowers
from eqsat.frontend.tracing.lowerings.ufuncs import COMPARISONS
from eqsat.frontend.tracing.standins.array import (
    Traced,
    is_weak,
    new_result,
    python_operator,
    python_scalar,
)
from eqsat.frontend.tracing.standins.numbers import Number, compute
from eqsat.frontend.tracing.standins.operands import as_array, is_computed_int, require_fits
from eqsat.frontend.tracing.trace import current_trace
from eqsat.ir import DType, Expr, const, make, promotion

# Python's ints never wrap, so these are done on indices, which raise where they overflow.
_INTEGER_OPERATORS: dict[Function, str] = {
    np.add: "add", np.subtract: "sub", np.multiply: "mul", np.floor_divide: "floordiv",
    np.remainder: "mod", np.power: "pow", np.left_shift: "lshift", np.right_shift: "rshift",
    np.negative: "neg", np.absolute: "abs", np.invert: "invert",
}  # fmt: skip
_DIVISIONS = (np.true_divide, np.floor_divide, np.remainder)
_SAME_NAME = """sqrt cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos atan atan2 sinh
    cosh tanh asinh acosh atanh hypot copysign fmod nextafter degrees radians fabs pow"""
_NEVER_RAISING = "cbrt atan atan2 tanh asinh hypot copysign nextafter degrees radians fabs erf erfc"


@lowers(python_operator)
def _operator(ufunc: Function, *operands: Any) -> Any:
    if ufunc is np.divmod:
        return _operator(np.floor_divide, *operands), _operator(np.remainder, *operands)
    if ufunc is np.positive:
        return _operator(np.multiply, *operands, 1)
    if ufunc in _DIVISIONS:
        divisor = call(np.not_equal, as_array(operands[1]), 0)
        current_trace().require(divisor.expr, "a Python number is divided by zero. Test it first")
    if ufunc in _INTEGER_OPERATORS and not any(isinstance(x, float) for x in operands):
        exact = make(_INTEGER_OPERATORS[ufunc], [_as_index(each) for each in operands])
        return python_scalar(promotion.strong(exact))
    if any(isinstance(each, float) for each in operands) and ufunc in COMPARISONS:
        _require_exact_as_float(operands)
    result = call(ufunc, *operands)
    if ufunc is np.power:
        _require_no_error(result, operands)
    return result.item()


def _as_index(number: Any) -> Expr:
    if type(number) is Number:
        return number.as_parameter(DType.INDEX)
    if type(number) is Traced:
        return make("cast", [number.expr], (DType.INDEX,))
    return const(int(number))


def _require_exact_as_float(operands: Any) -> None:
    """Python compares an int with a float exactly, where NumPy rounds the int first."""
    for number in filter(is_computed_int, operands):
        is_small = abs(as_array(number).astype(np.float64)) < 2.0**53
        current_trace().require(is_small.expr, "a huge int is compared with a float. Convert it")


def _require_no_error(result: Any, operands: Any) -> None:
    """Python raises only where the result is not finite, and never for an operand that is NaN."""
    excuses = (call(np.isnan, as_array(each)) for each in operands)
    current_trace().require(
        reduce(np.logical_or, excuses, call(np.isfinite, result)).expr,
        "the result is not finite, where Python may raise. Use NumPy's function",
    )


def _conversion(kind: type, value: Any) -> Any:
    """`float`, `int` or `bool`, which Python allows to return only the real thing."""
    if type(value) is Number:
        return compute(kind, value)
    if type(value) is not Traced or value.size != 1:
        raise NoLowering
    if kind is int and value.expr.dtype.is_integer:
        return value.item()
    if kind is int:
        require_fits(value, DType.INT64)
    return value.astype(kind).item()


def _math(name: str, *args: Any) -> Any:
    ufunc = getattr(np, name, None)
    if not all(map(_is_scalar, args)) or len(args) != (ufunc.nin if ufunc else 1):
        raise NoLowering
    reals = [call(float, each) for each in args]
    result = call(ufunc, *reals) if ufunc else new_result(make(name, [as_array(*reals).expr]))
    if name not in _NEVER_RAISING.split() and result.dtype != np.bool_:
        _require_no_error(result, reals)
    return result.item()


def _rounded(ufunc: np.ufunc, value: Any) -> Any:
    """`math.floor` and the like. A Python int stays exact, and any other goes through a float."""
    if not _is_scalar(value) or isinstance(value, np.integer | np.bool_):
        raise NoLowering
    return call(int, value if isinstance(value, int) else call(ufunc, call(float, value)))


def _is_scalar(value: Any) -> bool:
    return is_weak(value) or isinstance(value, np.generic)


LOWERINGS.update({kind: partial(_conversion, kind) for kind in (int, float, bool)})
LOWERINGS.update(
    {
        getattr(math, name): partial(_math, name)
        for name in [*_SAME_NAME.split(), "isnan", "isinf", "isfinite", "erf", "erfc", "lgamma"]
    }
)
LOWERINGS.update(
    {getattr(math, x): partial(_rounded, getattr(np, x)) for x in ("floor", "ceil", "trunc")}
)
