"""Quantised values: small integers that stand for `(q - zero_point) * scale`.

Both directions are plain elementwise terms, so they fuse with whatever computes or uses the value.
"""

import math
from typing import Any, NamedTuple

from eqsat.errors import TypeCheckError
from eqsat.ir.build import make
from eqsat.ir.constants import const
from eqsat.ir.expr import Expr
from eqsat.ir.promotion import as_expr, cast
from eqsat.ir.types import DType, as_dtype


class Quantization(NamedTuple):
    """How the integers of one dtype stand for float32 values."""

    dtype: DType
    scale: float
    zero_point: int

    @classmethod
    def of(cls, dtype: DType, scale: Any, zero_point: Any) -> "Quantization":
        """Check a scale and a zero point, which are numbers or literals."""
        step, origin = as_expr(scale), as_expr(zero_point)
        if not dtype.is_integer or dtype.bits > 16:
            raise TypeCheckError(f"a quantised type is an integer of 8 or 16 bits, not {dtype}")
        if step.op != "const" or not 0 < _real(step.value).value < math.inf:
            raise TypeCheckError(f"a scale must be a positive float32 literal, not {step}")
        if origin.op != "const":
            raise TypeCheckError(f"a zero point must be a literal, not {origin}")
        return cls(dtype, step.value, const(origin.value, dtype).value)

    def encode(self, value: Expr) -> Expr:
        """Round to the nearest step, with ties to even, and saturate. NaN gives the least step."""
        steps = make("round", [make("truediv", [cast(value, DType.FLOAT32), _real(self.scale)])])
        low, high = map(_real, self.dtype.limits)
        shifted = make("add", [steps, _real(self.zero_point)])
        return cast(make("fmin", [make("fmax", [shifted, low]), high]), self.dtype)

    def decode(self, stored: Expr) -> Expr:
        steps = make("sub", [cast(stored, DType.FLOAT32), _real(self.zero_point)])
        return make("mul", [steps, _real(self.scale)])


def quantize(value: Any, scale: Any, zero_point: Any, dtype: Any = "uint8") -> Expr:
    """Return the integer of `dtype` that stands for a value most nearly."""
    return Quantization.of(as_dtype(dtype), scale, zero_point).encode(as_expr(value))


def dequantize(stored: Any, scale: Any, zero_point: Any) -> Expr:
    """Return the float32 that a quantised integer stands for."""
    stored = as_expr(stored)
    return Quantization.of(stored.dtype, scale, zero_point).decode(stored)


def _real(value: float) -> Expr:
    return const(value, DType.FLOAT32)
