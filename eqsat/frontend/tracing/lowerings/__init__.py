"""NumPy's functions on traced arrays. Importing this package registers them all."""

from eqsat.frontend.tracing.lowerings import (
    creation,
    elementwise,
    indexing,
    joining,
    products,
    reductions,
    shaping,
    statistics,
    ufuncs,
)

__all__ = [
    "creation",
    "elementwise",
    "indexing",
    "joining",
    "products",
    "reductions",
    "shaping",
    "statistics",
    "ufuncs",
]
