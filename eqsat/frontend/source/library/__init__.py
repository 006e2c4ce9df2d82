"""The functions and methods that a scripted function may call. Start with `built_ins.py`.

The `numpy_` modules serve arrays of any size, and `traced.py` leaves the rest of NumPy to `jit`.
"""

# Importing these fills the table.
from eqsat.frontend.source.library import (
    built_ins,
    iteration,
    maths,
    numpy_creation,
    numpy_math,
    numpy_shapes,
)

__all__ = ["built_ins", "iteration", "maths", "numpy_creation", "numpy_math", "numpy_shapes"]
