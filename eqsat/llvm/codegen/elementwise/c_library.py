"""The few functions that are left to the C library."""

import ctypes
import sys
from functools import cache

from eqsat.ir import DType
from eqsat.llvm.codegen.elementwise.builder import Value
from eqsat.llvm.codegen.elementwise.control import map_lanes
from eqsat.llvm.codegen.elementwise.instructions import from_float64, to_float64

_CALLED_HERE = ("fmod", "lgamma")
# LLVM calls these, and their float32 forms, on processors without an instruction for them.
_CALLED_BY_LLVM = ("ceil", "floor", "fma", "rint", "trunc")


@cache
def c_library_symbols() -> dict[str, int]:
    """The address of each C function that the code of an operator may call."""
    # Elsewhere than on Windows, the interpreter has already loaded the maths library.
    library = ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None)
    names = [*_CALLED_HERE, *_CALLED_BY_LLVM, *(f"{name}f" for name in _CALLED_BY_LLVM)]
    return {name: ctypes.cast(library[name], ctypes.c_void_p).value or 0 for name in names}


def call_c_library(name: str, *operands: Value) -> Value:
    """Call a function of doubles on each lane."""

    def call(*scalars: Value) -> list[Value]:
        builder = scalars[0].builder
        ref = builder.call("double", name, [str(to_float64(x)) for x in scalars])
        return [from_float64(Value(builder, ref, DType.FLOAT64, 1), scalars[0].dtype)]

    return map_lanes(call, operands, [operands[0].dtype])[0]
