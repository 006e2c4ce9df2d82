"""Finds and calls the Fortran routines that NumPy is linked against.

SciPy's wheels have the same routines, but in a second library, whose idle threads would spin
against those of NumPy's.
"""

import ctypes
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.linalg import _umath_linalg

Array = np.ndarray[Any, Any]

_IS_WIDE = bool(getattr(_umath_linalg, "_ilp64", False))
_INTEGER = ctypes.c_int64 if _IS_WIDE else ctypes.c_int32
# OpenBLAS as in NumPy's wheels, a system's library, and Apple's Accelerate.
_SPELLINGS = (
    ("scipy_{}_64_", "{}_64_", "{}$NEWLAPACK$ILP64")
    if _IS_WIDE
    else ("scipy_{}_", "{}$NEWLAPACK", "{}_")
)
_NAMES = (
    "sgemm", "dgemm", "strmm", "dtrmm", "dtrsm", "dtrsv",
    "dgetrf", "dgetri", "dgetrs", "dlaswp", "dpotrf", "dpotri", "dtrtri",
)  # fmt: skip
_ONE_CHARACTER = ctypes.c_size_t(1)


@cache
def routines() -> dict[str, Callable[..., Any]]:
    """Return every routine that we use, or none."""
    # A module's handle reaches the libraries that it needs, except on Windows.
    bundled = sorted(Path(np.__file__).parent.parent.glob("numpy.libs/*openblas*.dll"))
    for path in (_umath_linalg.__file__, *map(str, bundled)):
        for spelling in _SPELLINGS:
            try:
                library = ctypes.CDLL(path)
                return {name: library[spelling.format(name)] for name in _NAMES}
            except (OSError, AttributeError):
                continue
    return {}


def address_of(name: str) -> int | None:
    routine: Any = routines().get(name)
    return ctypes.cast(routine, ctypes.c_void_p).value


def can_take(*arrays: Array) -> bool:
    """Whether the routines are there, and these arrays are neither empty nor too large for them."""
    return bool(routines()) and all(x.size and (_IS_WIDE or x.size < 2**31) for x in arrays)


def call(name: str, *arguments: Any) -> int:
    """Call a routine, and return LAPACK's `info`, which `...` stands for.

    A matrix must be column-major, and is followed by its leading dimension.
    """
    info = _INTEGER()
    passed: list[Any] = []
    lengths = []
    for argument in arguments:
        kind = type(argument)
        if kind is int:
            passed.append(ctypes.byref(_INTEGER(argument)))
        elif kind is bytes:
            passed.append(argument)
            lengths.append(_ONE_CHARACTER)
        elif argument is ...:
            passed.append(ctypes.byref(info))
        else:
            passed.append(ctypes.c_void_p(argument.ctypes.data))
            if argument.ndim == 2:
                passed.append(ctypes.byref(_INTEGER(_leading_dimension(argument))))
    routines()[name](*passed, *lengths)
    return info.value


def as_integers(words: Array) -> Array:
    """Return the start of an int64 vector, as that many of the library's own integers."""
    return words if _IS_WIDE else words.view(np.int32)[: len(words)]


def _leading_dimension(matrix: Array) -> int:
    rows, columns = matrix.shape
    return int(matrix.strides[1] // matrix.itemsize if columns > 1 else rows)


def is_column_major(matrix: Array) -> bool:
    """Whether a routine can read a matrix, or each of a stack, where it lies."""
    (rows, columns), (down, across) = matrix.shape[-2:], matrix.strides[-2:]
    is_spaced = columns == 1 or rows * matrix.itemsize <= across < 2**31
    return is_spaced and (rows == 1 or down == matrix.itemsize)


def readable(matrix: Array) -> Array:
    """Return a matrix as it is if it or its transpose is column-major, and else a copy."""
    return matrix if is_column_major(matrix) or is_column_major(matrix.mT) else matrix.copy()


def triangle_arguments(matrix: Array, is_lower: bool) -> tuple[bytes, bytes, Array]:
    """Return BLAS's `uplo`, `trans` and `a` for a triangle of a matrix."""
    matrix = readable(matrix)
    if is_column_major(matrix):
        return b"L" if is_lower else b"U", b"N", matrix
    return b"U" if is_lower else b"L", b"T", matrix.T


def apply_triangle(
    name: str, matrix: Array, is_lower: bool, target: Array, diagonal: bytes = b"N"
) -> None:
    """Multiply (`trmm`) or divide (`trsm`) a contiguous matrix in place, from the left."""
    side = b"L"
    if not is_column_major(target):  # Then its transpose is, and takes the mirror image.
        side, matrix, is_lower, target = b"R", matrix.T, not is_lower, target.T
    uplo, trans, stored = triangle_arguments(matrix, is_lower)
    one = np.ones(1, target.dtype)
    prefix = "s" if target.itemsize == 4 else "d"
    call(prefix + name, side, uplo, trans, diagonal, *target.shape, one, stored, target)
