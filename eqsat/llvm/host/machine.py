"""From LLVM IR text to an object file, and from an object file to code in this process.

An object refers to everything outside itself by name, so it can be loaded into any process on
the same kind of machine.
"""

import weakref
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache

import llvmlite.binding as llvm
from llvmlite.binding.newpassmanagers import NewPassManager

from eqsat.llvm.target import Target, host
from eqsat.locks import COMPILER_LOCK

_LONG_FUNCTION = 4000  # Lines.

_dropped: list[tuple[llvm.ResourceTracker | llvm.LLJIT, ...]] = []


class LoadedCode:
    """Loaded code, which is unmapped when this object dies. `library[name]` is an address."""

    def __init__(self, image: bytes, exports: Iterable[str], imports: Mapping[str, int]) -> None:
        builder = llvm.JITLibraryBuilder().add_object_img(image).add_current_process()
        for name, address in imports.items():
            builder.import_symbol(name, address)
        for name in exports:
            builder.export_symbol(name)
        with COMPILER_LOCK:
            _machine_for(host())
            # A linker never forgets a library that it has loaded, so each gets its own.
            linker = llvm.create_lljit_compiler(
                use_jit_link=host().system != "windows", suppress_errors=True
            )
            self._tracker = builder.link(linker, "eqsat")
        # At exit other threads may still be running this code.
        weakref.finalize(self, _unload, self._tracker, linker).atexit = False

    def __getitem__(self, name: str) -> int:
        return int(self._tracker[name])


def emit_object(text: str, *, optimize: bool = False) -> bytes:
    """Compile a module. `optimize` adds the passes that scalar loops need."""
    with _prepared(text, optimize) as module:
        return bytes(_machine_for(host()).emit_object(module))


def emit_assembly(text: str, *, optimize: bool = False) -> str:
    with _prepared(text, optimize) as module:
        return str(_machine_for(host()).emit_assembly(module))


@contextmanager
def _prepared(text: str, optimize: bool) -> Iterator[llvm.ModuleRef]:
    # A context keeps every type and constant it has seen, so each module gets its own.
    with (
        COMPILER_LOCK,
        llvm.create_context() as context,
        llvm.parse_assembly(text, context) as module,
    ):
        module.triple = host().triple
        module.data_layout = str(_machine_for(host()).target_data)
        module.verify()
        _run_passes(module, optimize)
        with _flags_set(_flags_for(text)):
            yield module


def _flags_for(text: str) -> dict[str, bool]:
    flags = {}
    if not host().is_aarch64:
        # It turns the min and max of a recurrence into branches, which mispredict.
        flags["x86-cmov-converter"] = False
    if max(function.count("\n") for function in text.split("\ndefine ")) > _LONG_FUNCTION:
        # CodeGenPrepare starts afresh after each change, which takes cubic time.
        flags["disable-cgp"] = True
    return flags


@contextmanager
def _flags_set(flags: dict[str, bool]) -> Iterator[None]:
    """LLVM's flags belong to the whole process, and Numba shares them, so they are put back."""
    for name, value in flags.items():
        llvm.set_option("", f"-{name}={value:d}")
    try:
        yield
    finally:
        for name, value in flags.items():
            llvm.set_option("", f"-{name}={not value:d}")


def _run_passes(module: llvm.ModuleRef, optimize: bool) -> None:
    with (
        llvm.create_pipeline_tuning_options(speed_level=2) as options,
        llvm.create_pass_builder(_machine_for(host()), options) as builder,
    ):
        passes = builder.getModulePassManager() if optimize else _light_passes()
        passes.run(module, builder)
        # llvmlite's `close` resolves to an empty `_dispose` here, and would leak the passes.
        NewPassManager._dispose(passes)
        passes.detach()


def _light_passes() -> llvm.ModulePassManager:
    passes = llvm.create_new_module_pass_manager()
    passes.add_always_inliner_pass()
    passes.add_sroa_pass()
    passes.add_simplify_cfg_pass()
    return passes


@cache
def _machine_for(target: Target) -> llvm.TargetMachine:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    # llvmlite has only its older linker on Windows, which may put code and data far apart.
    model = "jitdefault" if target.system == "windows" else "small"
    return llvm.Target.from_triple(target.triple).create_target_machine(
        cpu=target.cpu, features=target.features, reloc="pic", codemodel=model, jit=True
    )


def _unload(*handles: llvm.ResourceTracker | llvm.LLJIT) -> None:
    """The garbage collector calls this whatever locks are held, so it must not wait for one."""
    _dropped.append(handles)
    if COMPILER_LOCK.acquire(blocking=False):
        try:
            while _dropped:
                for handle in _dropped.pop():
                    handle.close()
        finally:
            COMPILER_LOCK.release()
