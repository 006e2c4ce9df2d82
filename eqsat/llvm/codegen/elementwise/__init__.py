"""LLVM IR for every elementwise operator, on scalars and on vectors of any length.

`emit` is the entry point, and operators.py holds its table. The maths functions are inline
polynomials, within 4 ULP over their whole domain; benchmarks/ulp.py measures them.
"""

from eqsat.llvm.codegen.elementwise.builder import Builder, ModuleText, Value, llvm_type
from eqsat.llvm.codegen.elementwise.c_library import c_library_symbols
from eqsat.llvm.codegen.elementwise.failures import Failure, Result
from eqsat.llvm.codegen.elementwise.operators import emit, emit_out_of_line

__all__ = [
    "Builder",
    "Failure",
    "ModuleText",
    "Result",
    "Value",
    "c_library_symbols",
    "emit",
    "emit_out_of_line",
    "llvm_type",
]
