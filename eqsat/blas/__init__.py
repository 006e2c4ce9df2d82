"""The matrix routines that kernels call, on the BLAS and LAPACK that NumPy has loaded.

A routine takes its operands, in any layout, and then the C-ordered arrays that it fills. It does
not raise: what may fail gives a verdict, which the kernel tests. `library` finds the Fortran
routines, and where it finds none, `products` and `factors` make do with NumPy's functions.
"""
