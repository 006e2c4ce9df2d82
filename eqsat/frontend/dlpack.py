"""Arrays of other libraries, such as torch and JAX, as NumPy arrays that share their memory."""

import ctypes
from typing import Any

import numpy as np

from eqsat.errors import ArgumentError
from eqsat.ir import DType

_UNSIGNED, _BFLOAT = 1, 4  # DLPack's type codes.


class _Tensor(ctypes.Structure):
    """The start of DLPack's DLTensor."""

    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device", ctypes.c_int32 * 2),
        ("ndim", ctypes.c_int32),
        ("type_code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
    )


class _VersionedTensor(ctypes.Structure):
    """The start of DLManagedTensorVersioned, which can say whether the array is writable."""

    _fields_ = (
        ("version", ctypes.c_uint32 * 2),
        ("owner", ctypes.c_void_p * 2),
        ("flags", ctypes.c_uint64),
        ("tensor", _Tensor),
    )


_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _tensor_in(capsule: Any) -> _Tensor:
    name = _capsule_name(capsule)
    offset = _VersionedTensor.tensor.offset if name == b"dltensor_versioned" else 0
    return _Tensor.from_address(_capsule_pointer(capsule, name) + offset)


class _AsUnsigned:
    """Exports a bfloat16 array as uint16, since NumPy's importer does not know bfloat16."""

    def __init__(self, array: Any) -> None:
        self._array = array

    def __dlpack__(self, **options: Any) -> Any:
        capsule = self._array.__dlpack__(**options)
        tensor = _tensor_in(capsule)
        if (tensor.type_code, tensor.bits) != (_BFLOAT, 16):
            raise BufferError("its dtype is neither one of NumPy's nor bfloat16")
        tensor.type_code = _UNSIGNED
        return capsule


def is_foreign_array(value: object) -> bool:
    """From version 2.6, NumPy's scalars speak DLPack too."""
    return hasattr(type(value), "__dlpack__") and not isinstance(value, np.ndarray | np.generic)


def shared_array(value: Any) -> np.ndarray[Any, Any]:
    """View a foreign array without a copy. Raises BufferError, with the cause, if it cannot be."""
    if hasattr(value, "is_neg") and value.is_neg():  # torch would export it without its sign.
        raise BufferError("its negation is pending; use tensor.resolve_neg()")
    try:
        return np.from_dlpack(value)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        if "dtype" not in str(error):
            raise BufferError(str(error)) from None
    return np.from_dlpack(_AsUnsigned(value)).view(DType.BFLOAT16.numpy)


def as_numpy(value: Any) -> Any:
    """View an argument that is a foreign array, or a tuple with some, and keep any other."""
    if isinstance(value, tuple) and any(map(is_foreign_array, value)):
        return getattr(type(value), "_make", tuple)(map(as_numpy, value))
    try:
        return shared_array(value) if is_foreign_array(value) else value
    except BufferError as error:
        kind = type(value).__name__
        raise ArgumentError(f"this {kind} cannot be read through DLPack: {error}") from None
