"""The processor and the system that code is written for."""

from dataclasses import dataclass
from functools import cache

import llvmlite.binding as llvm

from eqsat.locks import COMPILER_LOCK

LLVM_VERSION: int = llvm.llvm_version_info[0]


@dataclass(frozen=True)
class Target:
    """In LLVM's names. `features` is a list such as "+avx2,-avx512f"."""

    triple: str
    cpu: str = ""
    features: str = ""

    def has(self, feature: str) -> bool:
        return f"+{feature}," in f"{self.features},"

    @property
    def system(self) -> str:
        return next((name for name in ("darwin", "windows") if name in self.triple), "linux")

    @property
    def is_aarch64(self) -> bool:
        return self.triple.startswith(("aarch64", "arm64"))

    @property
    def has_fma(self) -> bool:
        return self.is_aarch64 or self.has("fma")

    @property
    def converts_float16(self) -> bool:
        return self.is_aarch64 or self.has("f16c")

    @property
    def vector_bytes(self) -> int:
        """The width of one vector register."""
        return 64 if self.has("avx512bw") else 32 if self.has("avx2") else 16

    def masks_memory(self, element_bytes: int) -> bool:
        """Whether one instruction can load or store just some lanes of a vector."""
        return self.has("avx512bw") or (self.has("avx2") and element_bytes >= 4)


@cache
def host() -> Target:
    with COMPILER_LOCK:
        try:
            features = llvm.get_host_cpu_features().flatten()
        except RuntimeError:  # LLVM cannot ask every operating system.
            features = ""
        return Target(llvm.get_process_triple(), llvm.get_host_cpu_name(), features)


def host_vector_bytes() -> int:
    return host().vector_bytes
