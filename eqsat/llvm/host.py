"""What the processor of this machine can do."""

from functools import cache


@cache
def host_triple() -> str:
    import llvmlite.binding as llvm

    return str(llvm.get_process_triple())


@cache
def host_cpu() -> str:
    import llvmlite.binding as llvm

    return str(llvm.get_host_cpu_name())


@cache
def host_features() -> frozenset[str]:
    """LLVM's names for the instruction set extensions present, such as "avx2" and "fma"."""
    import llvmlite.binding as llvm

    try:
        features = llvm.get_host_cpu_features()
    except RuntimeError:  # LLVM cannot ask every operating system.
        return frozenset()
    return frozenset(name for name, present in features.items() if present)


def host_system() -> str:
    return next((name for name in ("darwin", "windows") if name in host_triple()), "linux")


def host_is_x86() -> bool:
    return host_triple().startswith("x86_64")


def host_vector_bytes() -> int:
    """The width of one vector register."""
    features = host_features()
    if "avx512bw" in features:
        return 64
    return 32 if "avx2" in features else 16


def host_masks_memory(element_bytes: int) -> bool:
    """Whether one instruction can load or store just some lanes of a vector."""
    features = host_features()
    return "avx512bw" in features or ("avx2" in features and element_bytes >= 4)
