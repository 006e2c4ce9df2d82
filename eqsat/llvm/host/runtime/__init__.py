"""The support code that every kernel links against: memory, threads and Python objects.

It is written in LLVM's own text, in the files beside this one, and compiled once per process.
"""

import ctypes
import os
import re
import threading
from collections.abc import Callable
from functools import cache
from importlib import import_module
from importlib.resources import files
from string import Template
from typing import Any

import numpy as np

from eqsat.blas import library as blas
from eqsat.errors import Error
from eqsat.ir import DType
from eqsat.llvm.codegen.elementwise import c_library_symbols
from eqsat.llvm.codegen.status import MISMATCH, PYTHON_ERROR
from eqsat.llvm.host.cache import cached
from eqsat.llvm.host.machine import LoadedCode, emit_object
from eqsat.llvm.host.runtime import structs
from eqsat.llvm.target import Target, host
from eqsat.locks import COMPILER_LOCK
from eqsat.processors import usable_processors

DTYPE_SYMBOL = "eqsat_dtype_"
MAX_THREADS = 256

# Positions in NumPy's table of C functions, which its ABI fixes.
_NUMPY_FUNCTIONS = {
    "PyArray_Scalar": 60,
    "PyArray_NewFromDescr": 94,
    "PyArray_EquivTypes": 182,
}
_NUMPY_ABI, _NUMPY_CURRENT_HANDLER, _NUMPY_DEFAULT_HANDLER = 0, 305, 306
_KNOWN_ABI = 0x02000000
_HANDLER_CAPSULE_NAME = b"mem_handler"
_HANDLER_NAME_BYTES = 127

_IMPORT = re.compile(r"^(?:declare [^@\n]*@([\w.]+)|@(\w+) = external)", re.MULTILINE)
_EXPORT = re.compile(r"^(?:define [^@\n]*)?@(eqsat_\w+)(?! = external)\b", re.MULTILINE)


def symbols_for(text: str) -> dict[str, int]:
    """The addresses, in this process, of what a module's text uses from outside."""
    with COMPILER_LOCK:
        return _resolve(text, _runtime_symbols()) | c_library_symbols()


def make_builtin(hooks: tuple[object, ...]) -> Callable[..., Any]:
    """A built-in function that runs the entry whose address is `hooks[0]`, and keeps `hooks`."""
    new = _python_api("PyCFunction_NewEx", ctypes.py_object, ctypes.py_object, ctypes.c_void_p)
    builtin: Callable[..., Any] = new(_runtime()["eqsat_method"], hooks, None)
    return builtin


def thread_count() -> int:
    """`EQSAT_NUM_THREADS`, or else the number of processors that this process may use."""
    setting = os.environ.get("EQSAT_NUM_THREADS", "").strip()
    if not setting:
        return min(usable_processors(), MAX_THREADS)
    if not re.fullmatch(r"0*[1-9][0-9]{0,8}", setting):
        raise Error(f"EQSAT_NUM_THREADS must be a positive integer, not {setting!r}")
    return min(int(setting), MAX_THREADS)


def configure_threads() -> None:
    """Size the pool from the environment. Workers start when a kernel first needs them."""
    with COMPILER_LOCK:
        ctypes.c_int64.from_address(_runtime()["eqsat_threads"]).value = thread_count()


@cache
def _runtime_symbols() -> dict[str, int]:
    library = _runtime()
    return _process_symbols() | {
        name: library[name] for name in _EXPORT.findall(source_for(host()))
    }


@cache
def _runtime() -> LoadedCode:
    text = source_for(host())
    image = cached(text, lambda: emit_object(text))
    library = LoadedCode(image, _EXPORT.findall(text), _resolve(text, _process_symbols()))
    new_capsule = _python_api("PyCapsule_New", ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p)
    capsule = new_capsule(library["eqsat_handler"], _HANDLER_CAPSULE_NAME, None)
    ctypes.c_void_p.from_address(library["eqsat_handler_capsule"]).value = capsule
    for key in ("eqsat_rank_key", "eqsat_stack_key"):
        _python_api("PyThread_tss_create", ctypes.c_int)(library[key])
    ctypes.c_uint64.from_address(library["eqsat_main_thread"]).value = (
        threading.main_thread().ident or 0
    )
    gemm = (ctypes.c_void_p * 2).from_address(library["eqsat_gemm"])
    gemm[:] = [blas.address_of("sgemm"), blas.address_of("dgemm")]
    # Results and workers use this code for as long as the process lives, even during shutdown.
    for immortal in (library, _HANDLER_CAPSULE_NAME):
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(immortal))
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=ctypes.PYFUNCTYPE(None)(library["eqsat_forget_threads"]))
    return library


@cache
def source_for(target: Target) -> str:
    system, x86 = target.system, not target.is_aarch64
    parts = ["memory", "objects", "dispatch", "products", "threads", "interrupts", "stack"]
    parts += f"stack_{system}", "placement" if system == "linux" else "no_placement"
    text = "\n".join((files(__name__) / f"{part}.ll").read_text(encoding="utf-8") for part in parts)
    return Template(text).substitute(
        most_threads=MAX_THREADS,
        pause="call void @llvm.x86.sse2.pause()" if x86 else "call void @llvm.aarch64.isb(i32 15)",
        spins=4000,  # About 100 microseconds.
        longest_sleep=100_000,  # Microseconds.
        affinity_words=16,
        large_block=1 << 17,
        largest_block=1 << 46,
        kept_blocks=8,
        kept_bytes=1 << 28,
        handler_name="eqsat" + "\\00" * (_HANDLER_NAME_BYTES - len("eqsat")),
        stack_budget=8 << 20,
        stack_margin=256 << 10,
        timespec_get="_timespec64_get" if system == "windows" else "timespec_get",
        unsigned_long_mask=0xFFFFFFFF if system == "windows" else -1,
        mismatch=MISMATCH,
        python_error=PYTHON_ERROR,
        object_header=structs.OBJECT_HEADER,
        writeable=structs.WRITEABLE,
        owns_data=structs.OWNS_DATA,
        tracemalloc_domain=np.lib.tracemalloc_domain,
    )


def _resolve(text: str, known: dict[str, int]) -> dict[str, int]:
    """Addresses for the names that `text` declares. The linker finds the C library itself."""
    addresses = {}
    for function, variable in _IMPORT.findall(text):
        name = function or variable
        if name in known:
            addresses[name] = known[name]
        elif name.startswith(DTYPE_SYMBOL):
            addresses[name] = id(DType(name.removeprefix(DTYPE_SYMBOL)).numpy)
        elif name.startswith("Py"):
            addresses[name] = ctypes.cast(ctypes.pythonapi[name], ctypes.c_void_p).value or 0
    return addresses


@cache
def _process_symbols() -> dict[str, int]:
    objects = {
        "ndarray_type": np.ndarray,
        "int_type": int,
        "float_type": float,
        "true": True,
        "false": False,
        "not_implemented": NotImplemented,
        "none": None,
    }
    return {name: id(value) for name, value in objects.items()} | _numpy_symbols()


def _numpy_symbols() -> dict[str, int]:
    """Every kernel links against these, so none runs before the checks here have passed."""
    structs.check_interpreter()
    table = _capsule_words(id(import_module("numpy._core._multiarray_umath")._ARRAY_API), None)
    if ctypes.PYFUNCTYPE(ctypes.c_uint)(table[_NUMPY_ABI])() != _KNOWN_ABI:
        raise structs.unsupported("its C interface")
    structs.check_structs(ctypes.PYFUNCTYPE(ctypes.py_object)(table[_NUMPY_CURRENT_HANDLER])())
    handler = ctypes.c_void_p.from_address(table[_NUMPY_DEFAULT_HANDLER]).value or 0
    # After the handler's name and version: context, malloc, calloc, realloc, free.
    allocator = _capsule_words(handler, _HANDLER_CAPSULE_NAME)[16:21]
    functions = {name: table[position] for name, position in _NUMPY_FUNCTIONS.items()}
    return functions | {"numpy_malloc": allocator[1], "numpy_free": allocator[4]}


def _capsule_words(capsule: int, name: bytes | None) -> Any:
    words = ctypes.POINTER(ctypes.c_size_t)
    return _python_api("PyCapsule_GetPointer", words, ctypes.c_char_p)(capsule, name)


def _python_api(name: str, result: type, *rest: type) -> Any:
    """A function of Python's C API whose first argument is an address."""
    return ctypes.PYFUNCTYPE(result, ctypes.c_void_p, *rest)((name, ctypes.pythonapi))
