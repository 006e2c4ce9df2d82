"""Native code generation: the only package that imports llvmlite."""
