"""The table from each elementwise operator and dtype to the code that computes it."""

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial

from eqsat.ir import DType
from eqsat.llvm.codegen.elementwise import (
    casts,
    error_function,
    exponential,
    floats,
    half_precision,
    hyperbolic,
    indices,
    integers,
    inverse_trigonometric,
    logarithm,
    power,
    roots,
    trigonometric,
)
from eqsat.llvm.codegen.elementwise.builder import Value
from eqsat.llvm.codegen.elementwise.c_library import call_c_library
from eqsat.llvm.codegen.elementwise.control import call_out_of_line
from eqsat.llvm.codegen.elementwise.failures import Result
from eqsat.llvm.codegen.elementwise.instructions import (
    at_least,
    at_most,
    copysign,
    fabs,
    intrinsic,
    is_nan,
    relaxed,
    relaxed_difference,
    select,
    sign_is_set,
    sqrt,
)
from eqsat.llvm.codegen.elementwise.logaddexp import fast_logaddexp, logaddexp

Emitter = Callable[..., Value | Result]

_COMPARISONS: dict[str, Emitter] = {
    "lt": operator.lt,
    "le": operator.le,
    "gt": operator.gt,
    "ge": operator.ge,
    "eq": Value.eq,
    "ne": Value.ne,
}

_ARITHMETIC: dict[str, Emitter] = {
    **_COMPARISONS,
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "neg": operator.neg,
}

_ON_BOOLS: dict[str, Emitter] = {
    "eq": Value.eq,
    "ne": Value.ne,
    "and": operator.and_,
    "or": operator.or_,
    "not": operator.invert,
}

_DIVISIONS: dict[str, Callable[[Value, Value], Value]] = {
    "floordiv": integers.floordiv,
    "mod": integers.mod,
    "trunc_div": integers.trunc_div,
    "trunc_mod": integers.trunc_mod,
}

_ON_INTEGERS: dict[str, Emitter] = {
    **_ARITHMETIC,
    **_DIVISIONS,
    "pow": integers.power,
    "abs": integers.absolute,
    "sign": integers.sign,
    "min": integers.minimum,
    "max": integers.maximum,
    "fmin": integers.minimum,
    "fmax": integers.maximum,
    "bit_and": operator.and_,
    "bit_or": operator.or_,
    "bit_xor": operator.xor,
    "invert": operator.invert,
    "lshift": integers.shift_left,
    "rshift": integers.shift_right,
    "gcd": integers.gcd,
    "lcm": integers.lcm,
}

_ON_UNCHECKED_INDICES: dict[str, Emitter] = {
    **_ON_INTEGERS,
    "truediv": indices.truediv,
    "wrap_index": indices.from_the_end,
}

_ON_INDICES: dict[str, Emitter] = {
    **_ON_UNCHECKED_INDICES,
    "add": indices.add,
    "sub": indices.sub,
    "mul": indices.mul,
    "neg": indices.neg,
    "abs": indices.absolute,
    "floordiv": partial(indices.quotient, integers.floordiv),
    "trunc_div": partial(indices.quotient, integers.trunc_div),
    "mod": partial(indices.remainder, integers.mod),
    "trunc_mod": partial(indices.remainder, integers.trunc_mod),
    "pow": indices.power,
    "lshift": indices.shift_left,
    "rshift": indices.shift_right,
    "gcd": indices.gcd,
    "lcm": indices.lcm,
    "wrap_index": indices.wrap_index,
}

_ON_FLOATS: dict[str, Emitter] = {
    **_ARITHMETIC,
    "truediv": operator.truediv,
    "floordiv": floats.floordiv,
    "mod": floats.mod,
    "trunc_mod": floats.fmod,
    "fma": partial(intrinsic, "fma"),
    "abs": fabs,
    "sign": floats.sign,
    "copysign": copysign,
    "nextafter": floats.nextafter,
    "ldexp": floats.ldexp,
    "min": floats.minimum,
    "max": floats.maximum,
    "fmin": floats.fmin,
    "fmax": floats.fmax,
    "floor": partial(intrinsic, "floor"),
    "ceil": partial(intrinsic, "ceil"),
    "round": partial(intrinsic, "rint"),
    "trunc": partial(intrinsic, "trunc"),
    "frac": floats.frac,
    "isnan": is_nan,
    "isinf": lambda x: fabs(x).eq(math.inf),
    "isfinite": lambda x: fabs(x) < math.inf,
    "signbit": sign_is_set,
    "pow": power.power,
    "sqrt": sqrt,
    "rsqrt": roots.rsqrt,
    "cbrt": roots.cbrt,
    "hypot": roots.hypot,
    "exp": exponential.exp,
    "exp2": exponential.exp2,
    "expm1": exponential.expm1,
    "sigmoid": exponential.sigmoid,
    "log": logarithm.log,
    "log2": logarithm.log2,
    "log10": logarithm.log10,
    "log1p": logarithm.log1p,
    "logaddexp": partial(logaddexp, binary=False),
    "logaddexp2": partial(logaddexp, binary=True),
    "sin": trigonometric.sin,
    "cos": trigonometric.cos,
    "tan": trigonometric.tan,
    "arcsin": inverse_trigonometric.arcsin,
    "arccos": inverse_trigonometric.arccos,
    "arctan": inverse_trigonometric.arctan,
    "arctan2": inverse_trigonometric.arctan2,
    "sinh": hyperbolic.sinh,
    "cosh": hyperbolic.cosh,
    "tanh": hyperbolic.tanh,
    "arcsinh": hyperbolic.arcsinh,
    "arccosh": hyperbolic.arccosh,
    "arctanh": hyperbolic.arctanh,
    "erf": error_function.erf,
    "erfc": error_function.erfc,
    "lgamma": partial(call_c_library, "lgamma"),
}

_ON_FASTMATH_FLOATS: dict[str, Emitter] = {
    **_ON_FLOATS,
    "add": partial(relaxed, "fadd"),
    "sub": relaxed_difference,
    "mul": partial(relaxed, "fmul"),
    "truediv": partial(relaxed, "fdiv"),
    "fma": partial(intrinsic, "fmuladd"),
    "min": at_most,
    "max": at_least,
    "pow": power.fast_power,
    "exp": exponential.fast_exp,
    "sigmoid": exponential.fast_sigmoid,
    "logaddexp": partial(fast_logaddexp, binary=False),
    "logaddexp2": partial(fast_logaddexp, binary=True),
    "sin": trigonometric.fast_sin,
    "cos": trigonometric.fast_cos,
    "tanh": hyperbolic.fast_tanh,
}

# These cannot be computed in float32 and then rounded.
_ON_HALVES: dict[str, Emitter] = {"nextafter": floats.nextafter, "fma": half_precision.fma}

_CONVERSIONS: dict[str, Callable[[Value, DType], Result]] = {
    "cast": casts.cast,
    "float": casts.cast,
    "bitcast": casts.bitcast,
    "narrow": casts.narrow,
}


def emit(
    op: str,
    operands: Sequence[Value],
    dtype: DType,
    *,
    fastmath: bool = False,
    checked: bool = True,
    nonnegative: bool = False,
) -> Result:
    """Write the code of one elementwise operator, whose result has the given dtype.

    Scalar operands beside vectors are broadcast. The code may span several blocks. No operand
    makes it trap or give poison, so lanes that do not matter may hold anything but poison.

    With `checked=False` the caller vouches that no lane that matters fails, and with `nonnegative`
    that no integer operand is negative in those lanes.
    """
    lanes = max(operand.lanes for operand in operands)
    operands = [operand.splat(lanes) for operand in operands]
    if op == "where":
        result: Value | Result = select(*operands)
    elif op in _CONVERSIONS:
        result = _CONVERSIONS[op](operands[0], dtype)
    elif operands[0].dtype in half_precision.HALVES:
        result = _emit_on_halves(op, operands, fastmath)
    elif nonnegative and op in _DIVISIONS and not dtype.is_float:
        x, y = operands
        value = integers.as_unsigned(_DIVISIONS[op], x, y)
        result = Result(value, indices.if_zero(y) if dtype == DType.INDEX else ())
    else:
        result = _table(operands[0].dtype, fastmath, checked)[op](*operands)
    if isinstance(result, Value):
        return Result(result)
    return result if checked else Result(result.value)


def emit_out_of_line(op: str, operands: Sequence[Value], dtype: DType, *, fastmath: bool) -> Value:
    """`emit` an operator that cannot fail, in a function that all its uses in the module share."""

    def compute(*values: Value) -> list[Value]:
        return [emit(op, values, dtype, fastmath=fastmath).value]

    return call_out_of_line(f"{op}.{fastmath}", compute, [dtype], *operands)[0]


def _table(dtype: DType, fastmath: bool, checked: bool) -> dict[str, Emitter]:
    if dtype.is_float:
        return _ON_FASTMATH_FLOATS if fastmath else _ON_FLOATS
    if dtype == DType.INDEX:
        return _ON_INDICES if checked else _ON_UNCHECKED_INDICES
    return _ON_BOOLS if dtype == DType.BOOL else _ON_INTEGERS


def _emit_on_halves(op: str, operands: Sequence[Value], fastmath: bool) -> Value | Result:
    if op in _ON_HALVES:
        return _ON_HALVES[op](*operands)
    if op == "sign" and operands[0].dtype == DType.BFLOAT16:
        # Unlike NumPy's own types, ml_dtypes' keeps the sign of a zero.
        x = half_precision.widen(operands[0])
        return half_precision.narrow(copysign(floats.sign(x), x), DType.BFLOAT16)
    wide = [half_precision.widen(x) if x.dtype.is_float else x for x in operands]
    value = emit(op, wide, DType.FLOAT32, fastmath=fastmath).value
    return half_precision.narrow(value, operands[0].dtype) if value.dtype.is_float else value
