"""Checks that CPython and NumPy lay out their objects as `objects.ll` reads and writes them."""

import ctypes
import platform
import sys
from collections.abc import Iterator

import numpy as np

from eqsat.errors import Error

# NumPy's array flags.
C_CONTIGUOUS = 0x1
OWNS_DATA = 0x4
ALIGNED = 0x100
WRITEABLE = 0x400

OBJECT_HEADER = object.__basicsize__
_WORD = ctypes.c_size_t
_HEAD = (("counts", ctypes.c_char * (OBJECT_HEADER - ctypes.sizeof(_WORD))), ("type", _WORD))


class _Array(ctypes.Structure):
    _fields_ = (
        *_HEAD,
        ("data", _WORD),
        ("rank", ctypes.c_int32),
        ("sizes", _WORD),
        ("strides", _WORD),
        ("base", _WORD),
        ("dtype", _WORD),
        ("flags", ctypes.c_int32),
        ("unread", _WORD * 2),
        ("handler", _WORD),
    )


class _Dtype(ctypes.Structure):
    _fields_ = (*_HEAD, ("scalar_type", _WORD), ("unread", _WORD * 2), ("item_size", _WORD))


def unsupported(part: str) -> Error:
    python = f"{platform.python_implementation()} {platform.python_version()}"
    return Error(
        f"eqsat cannot compile for NumPy {np.__version__} on {python}, which differs in {part} "
        "from the versions that it knows. Upgrade eqsat, or use an earlier NumPy or Python"
    )


def check_interpreter() -> None:
    if sys.implementation.name != "cpython" or ctypes.sizeof(_WORD) != 8:
        raise unsupported("not being a 64-bit CPython")


def check_structs(current_handler: object) -> None:
    """Raise an `Error` unless sample objects hold what Python says that they do."""
    for part, agrees in _comparisons(current_handler):
        if not agrees:
            raise unsupported(part)


def _comparisons(handler: object) -> Iterator[tuple[str, bool]]:
    """Each comparison makes it safe to read the memory that the next one does."""
    owner, scalar = np.zeros((3, 10), np.float32), np.int16(12345)
    view = owner[:, 1::2]
    yield "the size of an array", np.ndarray.__basicsize__ >= ctypes.sizeof(_Array)
    whole, part = _Array.from_address(id(owner)), _Array.from_address(id(view))
    yield "the header of an object", part.type == id(np.ndarray)
    fields = part.data, part.rank, part.base, part.dtype
    yield "the fields of an array", fields == (view.ctypes.data, 2, id(owner), id(view.dtype))
    axes = [tuple((_WORD * 2).from_address(address)) for address in (part.sizes, part.strides)]
    yield "the sizes of an array", axes == [view.shape, view.strides]
    usual, dense = ALIGNED | WRITEABLE, C_CONTIGUOUS | OWNS_DATA
    flags = [each.flags & (usual | dense) for each in (whole, part)]
    yield "the flags of an array", flags == [usual | dense, usual]
    yield "the allocator of an array", (whole.handler, part.handler) == (id(handler), 0)
    dtype = _Dtype.from_address(id(view.dtype))
    yield "the fields of a dtype", (dtype.scalar_type, dtype.item_size) == (id(np.float32), 4)
    held = ctypes.c_int16.from_address(id(scalar) + OBJECT_HEADER)
    yield "the value of a scalar", held.value == int(scalar)
