"""Element types, and how NumPy 2 combines them."""

from enum import StrEnum
from functools import cache
from typing import Any

import numpy as np

from eqsat.errors import TypeCheckError
from eqsat.lazy import cached_property
from eqsat.locks import COMPILER_LOCK


class DType(StrEnum):
    """An element type. It equals its name, so `e.dtype == "float32"` works."""

    INDEX = "index"
    BOOL = "bool"
    INT8 = "int8"
    INT16 = "int16"
    INT32 = "int32"
    INT64 = "int64"
    UINT8 = "uint8"
    UINT16 = "uint16"
    UINT32 = "uint32"
    UINT64 = "uint64"
    FLOAT16 = "float16"
    BFLOAT16 = "bfloat16"
    FLOAT32 = "float32"
    FLOAT64 = "float64"

    def __repr__(self) -> str:
        return repr(self.value)

    @cached_property
    def is_float(self) -> bool:
        return "float" in self.value

    @cached_property
    def is_integer(self) -> bool:
        """Whether this is a fixed-width integer type, which `index` is not."""
        return "int" in self.value

    @cached_property
    def is_signed(self) -> bool:
        """Whether this is `index` or a signed integer type."""
        return self is DType.INDEX or (self.is_integer and self.numpy.kind == "i")

    @cached_property
    def bits(self) -> int:
        """The size of one element in memory."""
        return 8 * self.numpy.itemsize

    @cached_property
    def numpy(self) -> np.dtype[Any]:
        """The NumPy dtype that stores this type."""
        if self is DType.BFLOAT16:
            with COMPILER_LOCK:
                import ml_dtypes

            bfloat16: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)
            return bfloat16
        return np.dtype("int64" if self is DType.INDEX else self.value)

    @cached_property
    def limits(self) -> tuple[int, int]:
        """The least and the greatest value of an integer type, as compiled code holds it."""
        if self is DType.BOOL:
            return 0, 1
        info = np.iinfo(self.numpy)
        return int(info.min), int(info.max)

    def wrap(self, value: int) -> int:
        """Reduce an integer to this fixed-width type, as a cast does."""
        low, high = self.limits
        return (value - low) % (high - low + 1) + low


INTEGER_DTYPES = tuple(dtype for dtype in DType if dtype.is_integer)
FLOAT_DTYPES = tuple(dtype for dtype in DType if dtype.is_float)


def as_dtype(spec: Any) -> DType:
    """Return the type named by a string, or by anything that `numpy.dtype` takes."""
    try:
        return DType(spec if isinstance(spec, str) else np.dtype(spec).name)
    except (TypeError, ValueError):
        raise TypeCheckError(f"unknown dtype {spec!r}; use one of {', '.join(DType)}") from None


@cache
def promote(left: DType, right: DType) -> DType:
    """Return the type in which NumPy combines arrays of two types."""
    if left is right:
        return left
    if DType.BFLOAT16 in (left, right):
        other = right if left is DType.BFLOAT16 else left
        return DType.BFLOAT16 if other.bits == 8 else promote(DType.FLOAT32, other)
    return as_dtype(np.promote_types(left.numpy, right.numpy))
