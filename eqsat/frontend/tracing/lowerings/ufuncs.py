"""Elementwise ufuncs. NumPy itself chooses the dtypes, so promotion and its errors are NumPy's."""

import math
import operator
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from eqsat.frontend.tracing.interception import NoLowering, call, lowers
from eqsat.frontend.tracing.standins.array import Traced, new_result
from eqsat.frontend.tracing.standins.external_calls import call_elementwise
from eqsat.frontend.tracing.standins.numbers import Number
from eqsat.frontend.tracing.standins.operands import (
    align,
    as_array,
    common_dtype,
    convert,
    element_type,
    expr_of,
    is_computed_int,
    layout_like,
    operand,
    promotion_key,
    stretched,
)
from eqsat.frontend.tracing.trace import refuse
from eqsat.ir import DType, Expr, apply, const, make
from eqsat.ir.tensors import broadcast_to

Builder = Callable[..., Expr | tuple[Expr, ...]]

_SAME_NAME = """sqrt cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan arcsin arccos arctan
    arctan2 sinh cosh tanh arcsinh arccosh arctanh hypot logaddexp logaddexp2 copysign nextafter
    sign signbit gcd lcm"""
_RENAMED = {
    "subtract": "sub", "divide": "truediv", "floor_divide": "floordiv", "remainder": "mod",
    "fmod": "trunc_mod", "negative": "neg", "fabs": "abs", "rint": "round",
    "left_shift": "lshift", "right_shift": "rshift",
}  # fmt: skip
_ALSO_ON_BOOL = {
    "add": ("add", "or"), "multiply": ("mul", "and"),
    "minimum": ("min", "and"), "maximum": ("max", "or"),
    "fmin": ("fmin", "and"), "fmax": ("fmax", "or"),
    "bitwise_and": ("bit_and", "and"), "bitwise_or": ("bit_or", "or"),
    "bitwise_xor": ("bit_xor", "ne"), "invert": ("invert", "not"),
}  # fmt: skip
_LOGICAL = {"logical_and": "and", "logical_or": "or", "logical_xor": "ne", "logical_not": "not"}
COMPARISONS = {
    np.less: "lt", np.less_equal: "le", np.greater: "gt", np.greater_equal: "ge",
    np.equal: "eq", np.not_equal: "ne",
}  # fmt: skip
# From 2.1 on, NumPy's loops for float32 and float64 do, which shows in the sign of this zero.
_POWER_TAKES_ROOTS = bool(np.signbit(np.power(np.array([-0.0]), 0.5))[0])
_SCIPY_SPECIAL = {"erf": "erf", "erfc": "erfc", "expit": "sigmoid", "gammaln": "lgamma"}


def _plain(op: str, on_bool: str | None = None) -> Builder:
    return lambda *xs: make(on_bool if on_bool and xs[0].dtype is DType.BOOL else op, xs)


def _logical(op: str) -> Builder:
    return lambda *xs: make(op, [convert(x, DType.BOOL) for x in xs])


def _rounding(op: str) -> Builder:
    return lambda x: make(op, [x]) if x.dtype.is_float else x


def _float_test(op: str, on_integers: bool) -> Builder:
    return lambda x: (
        make(op, [x]) if x.dtype.is_float else broadcast_to(const(on_integers), x.shape)
    )


def _scaled(factor: float) -> Builder:
    def scale(x: Expr) -> Expr:
        working = DType.FLOAT32 if x.dtype.bits == 16 else x.dtype
        return convert(make("mul", [convert(x, working), const(factor, working)]), x.dtype)

    return scale


def _comparison(op: str) -> Builder:
    def compare(left: Expr, right: Expr) -> Expr:
        if left.dtype is not right.dtype:  # int64 against uint64, which NumPy compares exactly.
            return apply(op, left, right)
        if left.dtype is DType.BOOL and op not in ("eq", "ne"):
            left, right = convert(left, DType.UINT8), convert(right, DType.UINT8)
        return make(op, [left, right])

    return compare


def _power(base: Expr, exponent: Expr) -> Expr:
    if exponent.op == "const" and base.dtype.is_signed and exponent.value < 0:
        raise ValueError("Integers to negative integer powers are not allowed.")
    is_half = exponent.op == "const" and exponent.value == 0.5
    if is_half and base.dtype.bits > 16 and _POWER_TAKES_ROOTS:
        return make("sqrt", [base])
    return _c_power(base, exponent)


def _c_power(base: Expr, exponent: Expr) -> Expr:
    """C's `pow`, which differs from a square root at -0.0 and -inf."""
    if exponent.op == "const" and exponent.value == 0.5:
        is_special = make("or", [make("eq", [base, const(x, base.dtype)]) for x in (0, -math.inf)])
        return make("sqrt", [make("where", [is_special, abs(base), base])])
    return make("pow", [base, exponent])


def _reciprocal(x: Expr) -> Expr:
    if x.dtype.is_float:
        return make("truediv", [const(1, x.dtype), x])
    with np.errstate(all="ignore"):
        at_zero = const(np.reciprocal(x.dtype.numpy.type(0)))  # It depends on the processor.
    quotient = make("trunc_div", [const(1, x.dtype), x])
    return make("where", [make("eq", [x, const(0, x.dtype)]), at_zero, quotient])


def _heaviside(x: Expr, at_zero: Expr) -> Expr:
    zero, one = const(0, x.dtype), const(1, x.dtype)
    step = make("where", [x > zero, one, make("where", [x < zero, zero, x])])
    return make("where", [make("eq", [x, zero]), at_zero, step])


def _bitwise_count(x: Expr) -> Expr:
    unsigned = DType(f"uint{x.dtype.bits}")
    bits, ones = convert(make("abs", [x]), unsigned), unsigned.limits[1]
    bits = bits - ((bits >> 1) & ones // 3)
    bits = (bits & ones // 5) + ((bits >> 2) & ones // 5)
    per_byte = (bits + (bits >> 4)) & ones // 17
    return convert((per_byte * (ones // 255)) >> (unsigned.bits - 8), DType.UINT8)


_BY_NAME: dict[str, Builder] = {
    **{name: _plain(name) for name in _SAME_NAME.split()},
    **{name: _plain(op) for name, op in _RENAMED.items()},
    **{name: _plain(*ops) for name, ops in _ALSO_ON_BOOL.items()},
    **{name: _logical(op) for name, op in _LOGICAL.items()},
    **{name: _rounding(name) for name in ("floor", "ceil", "trunc")},
    **{name: _float_test(name, name == "isfinite") for name in ("isnan", "isinf", "isfinite")},
    **dict.fromkeys(("radians", "deg2rad"), _scaled(math.pi / 180)),
    **dict.fromkeys(("degrees", "rad2deg"), _scaled(180 / math.pi)),
    **dict.fromkeys(("positive", "conjugate"), lambda x: x),
    "power": _power,
    "float_power": _c_power,
    "absolute": lambda x: x if x.dtype is DType.BOOL else make("abs", [x]),
    "square": lambda x: make("mul", [x, x]),
    "reciprocal": _reciprocal,
    "heaviside": _heaviside,
    "bitwise_count": _bitwise_count,
    "ldexp": lambda x, n: make("ldexp", [x, convert(n, DType.INT64)]),
    "divmod": lambda *xs: (make("floordiv", xs), make("mod", xs)),
    "modf": lambda x: (make("frac", [x]), make("trunc", [x])),
}
UFUNCS: dict[np.ufunc, Builder] = {
    **{getattr(np, name): builder for name, builder in _BY_NAME.items()},
    **{ufunc: _comparison(op) for ufunc, op in COMPARISONS.items()},
}
"""How to compute each ufunc, given operands in the dtypes of NumPy's inner loop."""


def apply_ufunc(
    ufunc: np.ufunc,
    *inputs: Any,
    out: Any = None,
    where: Any = True,
    casting: Any = "same_kind",
    dtype: Any = None,
    order: str = "K",
    subok: bool = True,
) -> Any:
    """Call an elementwise ufunc."""
    if len(inputs) < ufunc.nin or out is Ellipsis:
        raise NoLowering
    targets = inputs[ufunc.nin :] or (out if isinstance(out, tuple) else (out,) * ufunc.nout)
    operands = [operand(each) for each in inputs[: ufunc.nin]]
    if ufunc in COMPARISONS and common_dtype(*operands).kind in "iu":
        # NumPy compares exactly with a Python int, whether or not it fits the other dtype.
        operands = [as_array(each) if is_computed_int(each) else each for each in operands]
    if ufunc is np.power:
        operands[1] = _cheap_exponent(operands[1])
    values = _settled_by_range(ufunc, operands)
    if values is None:
        loop = _loop_dtypes(ufunc, operands, targets, dtype, casting)
        exprs = align([expr_of(*pair) for pair in zip(operands, loop, strict=False)])
        builder = UFUNCS.get(ufunc) or _special_function(ufunc)
        values = builder(*exprs) if builder else call_elementwise(ufunc, exprs, loop[ufunc.nin :])
    results = [
        new_result(value, _result_order(operands, value.ndim, order))
        if target is None
        else store_into(target, value, where)
        for value, target in zip(_as_tuple(values), targets, strict=True)
    ]
    return results[0] if ufunc.nout == 1 else tuple(results)


@lowers(operator.pow)
def _raised(array: Any, exponent: Any) -> Any:
    """An array's `**`. It squares without widening bools, and takes roots with `sqrt`."""
    exponent = _cheap_exponent(exponent)
    if type(exponent) is int and exponent == 2:
        return call(np.square, array)
    is_half = type(exponent) is float and exponent == 0.5 and array.dtype.kind == "f"
    return call(np.sqrt, array) if is_half else call(np.power, array, exponent)


def _result_order(operands: list[Any], ndim: int, order: str) -> tuple[int, ...] | None:
    if order == "A":
        order = "F" if all(x.T.is_dense for x in operands if type(x) is Traced) else "C"
    if order == "F":
        return tuple(range(ndim))[::-1]
    return None if order == "C" else layout_like(operands)


def _cheap_exponent(exponent: Any) -> Any:
    """NumPy squares, or takes a square root, ten times as fast as it computes other powers."""
    is_cheap = type(exponent) is Number and not exponent.is_size and exponent in (2, 0.5)
    return exponent.pin() if is_cheap else exponent


def _as_tuple(values: Expr | tuple[Expr, ...]) -> tuple[Expr, ...]:
    return values if isinstance(values, tuple) else (values,)


def _loop_dtypes(
    ufunc: np.ufunc, operands: list[Any], targets: tuple[Any, ...], dtype: Any, casting: Any
) -> list[DType]:
    keys = [*map(promotion_key, operands), *(getattr(each, "dtype", None) for each in targets)]
    options = {"casting": casting}
    if dtype is not None:
        options["signature"] = (*[None] * ufunc.nin, *[np.dtype(dtype)] * ufunc.nout)
    if ufunc.__name__ in _LOGICAL or (ufunc in COMPARISONS and keys[:2] == [int, int]):
        keys = [np.dtype(key) if isinstance(key, type) else key for key in keys]
    return [element_type(each) for each in ufunc.resolve_dtypes(tuple(keys), **options)]


def _settled_by_range(ufunc: np.ufunc, operands: list[Any]) -> Expr | tuple[Expr, ...] | None:
    """The outcome of comparing integers with a Python int that their dtype cannot hold."""
    if ufunc not in COMPARISONS:
        return None
    for array, number in (operands, operands[::-1]):
        is_int = type(number) is int or (type(number) is Number and number.is_int)
        if is_int and type(array) is Traced and array.expr.dtype.is_integer:
            low, high = array.expr.dtype.limits
            if not low <= number <= high:
                samples = [low if each is array else number for each in operands]
                outcome = getattr(operator, COMPARISONS[ufunc])(*samples)
                return broadcast_to(const(outcome), array.expr.shape)
    return None


def _special_function(ufunc: np.ufunc) -> Builder | None:
    name = ufunc.__name__
    is_scipys = getattr(sys.modules.get("scipy.special"), name, None) is ufunc
    return _plain(_SCIPY_SPECIAL[name]) if is_scipys and name in _SCIPY_SPECIAL else None


def store_into(target: Any, value: Expr, where: Any = True) -> Traced:
    """Write a result to an `out` argument, and return that argument."""
    if type(target) is not Traced:
        if isinstance(target, np.ndarray):
            raise refuse(
                "this writes to an array that was made by code that eqsat cannot see into",
                "Pass the array as an argument, or write to a copy made with np.array",
            )
        raise TypeError("return arrays must be of ArrayType")
    value = stretched(convert(value, target.expr.dtype), target.shape)
    if where is not True:
        mask = as_array(where).astype(np.bool_, casting="safe")
        value = make("where", [stretched(mask.expr, target.shape), value, target.expr])
    target.write(value)
    return target
