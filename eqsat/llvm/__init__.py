"""Native code generation: the only package that imports llvmlite.

Start at host/kernel.py, which compiles a module and calls it. codegen/ writes the LLVM text, and
host/machine.py turns that into code, linked against host/runtime/.
"""

from eqsat.llvm.host.cache import cached
from eqsat.llvm.host.kernel import NativeKernel, compile_module
from eqsat.llvm.target import host_vector_bytes

__all__ = ["NativeKernel", "cached", "compile_module", "host_vector_bytes"]
