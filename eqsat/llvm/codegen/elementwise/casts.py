"""Conversions between dtypes."""

import math

from eqsat.ir import DType
from eqsat.llvm.codegen.elementwise import half_precision
from eqsat.llvm.codegen.elementwise.builder import Value
from eqsat.llvm.codegen.elementwise.failures import Failure, Result
from eqsat.llvm.codegen.elementwise.half_precision import HALVES
from eqsat.llvm.codegen.elementwise.instructions import (
    convert,
    fabs,
    is_nan,
    reinterpret,
    resize,
    select,
    unsigned_bits,
)
from eqsat.llvm.codegen.elementwise.integers import absolute, minimum


def cast(x: Value, dtype: DType) -> Result:
    if x.dtype in HALVES and x.dtype != dtype:
        x = half_precision.widen(x)
    value = _convert(x, dtype)
    if (x.dtype, dtype) == (DType.UINT64, DType.INDEX):
        return Result(value, ((Failure.OVERFLOW, value < 0),))
    if dtype != DType.INDEX or not x.dtype.is_float:
        return Result(value)
    is_infinite = fabs(x).eq(math.inf)
    outside = ((x < -(2.0**63)) | (x >= 2.0**63)) & ~is_infinite
    failures = (
        (Failure.NOT_FINITE, is_nan(x)),
        (Failure.INFINITE, is_infinite),
        (Failure.OVERFLOW, outside),
    )
    return Result(value, failures, suspect=~(fabs(x) < 2.0**63))


def bitcast(x: Value, dtype: DType) -> Result:
    return Result(reinterpret(x, dtype))


def narrow(x: Value, dtype: DType) -> Result:
    """An index as a fixed-width integer, which must be able to hold it."""
    least, greatest = dtype.limits
    outside = (x < least) | (x > min(greatest, DType.INDEX.limits[1]))
    return Result(resize(x, dtype), ((Failure.DOES_NOT_FIT, outside),))


def _convert(x: Value, dtype: DType) -> Value:
    if x.dtype == dtype:
        return x
    if dtype == DType.BOOL:
        return x.ne(0)
    if x.byte is not None and x.lanes > 1:
        return _convert(minimum(x.byte, x.byte.like(1)), dtype)
    if dtype.is_float:
        return _to_float(x, dtype)
    return _float_to_integer(x, dtype) if x.dtype.is_float else resize(x, dtype)


def _to_float(x: Value, dtype: DType) -> Value:
    if x.dtype == DType.INDEX and dtype != DType.FLOAT64:
        x = _to_float(x, DType.FLOAT64)  # As NumPy converts a Python int.
    if dtype == DType.BFLOAT16 and x.dtype.is_integer and x.dtype.bits >= 32:
        x = _to_float(_shorten(x), DType.FLOAT64)
    if x.dtype == DType.FLOAT64 and dtype in HALVES:
        return half_precision.narrow(half_precision.round_to_odd(x), dtype)
    if dtype in HALVES:
        return half_precision.narrow(_convert(x, DType.FLOAT32), dtype)
    if x.dtype.is_float:
        return convert("fpext" if dtype == DType.FLOAT64 else "fptrunc", x, dtype)
    return convert("sitofp" if x.dtype.is_signed else "uitofp", x, dtype)


def _shorten(x: Value) -> Value:
    """An integer rounded to odd so that a float64 holds it, and only the next rounding counts."""
    if x.dtype.bits < 64:
        return x
    sticky = (x | (x & 0x7FF) + 0x7FF) & ~0x7FF
    return select(unsigned_bits(absolute(x)) > 2**53, sticky, x)


def _float_to_integer(x: Value, dtype: DType) -> Value:
    """Out of range the instruction gives poison, which `freeze` turns into some fixed value."""
    wide = DType.INT32 if dtype.bits < 32 else dtype
    converted = convert("fptosi" if wide.is_signed else "fptoui", x, wide)
    return resize(converted.derive(f"freeze {converted}"), dtype)
