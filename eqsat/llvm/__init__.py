"""Native code generation: the only package that imports llvmlite.

Start at kernel.py, which compiles a module and calls it. statements.py writes the LLVM text, with
the operators of elementwise/, and machine.py turns that into code, linked against runtime/.
"""

from eqsat.llvm.cache import cached
from eqsat.llvm.kernel import NativeKernel, compile_module
from eqsat.llvm.target import host_vector_bytes

__all__ = ["NativeKernel", "cached", "compile_module", "host_vector_bytes"]
