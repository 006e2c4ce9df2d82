"""NumPy's functions on traced arrays. Importing this package registers them all.

Start at `dispatch`, which finds the lowering for a call or else leaves the call to NumPy.
"""

from eqsat.frontend.tracing.lowerings import (
    creation,
    dispatch,
    elementwise,
    indexing,
    joining,
    linalg,
    products,
    reductions,
    scalars,
    shaping,
    statistics,
    ufuncs,
)

__all__ = [
    "creation",
    "dispatch",
    "elementwise",
    "indexing",
    "joining",
    "linalg",
    "products",
    "reductions",
    "scalars",
    "shaping",
    "statistics",
    "ufuncs",
]
