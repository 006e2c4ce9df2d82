"""Native code generation: the only package that imports llvmlite."""

from eqsat.llvm.cache import cached
from eqsat.llvm.host import host_vector_bytes
from eqsat.llvm.kernel import NativeKernel, compile_module

__all__ = ["NativeKernel", "cached", "compile_module", "host_vector_bytes"]
