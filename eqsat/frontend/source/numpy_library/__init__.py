"""The NumPy functions that work on arrays of any size. `traced.py` passes on the rest."""

from eqsat.frontend.source.numpy_library import computing, creation, shaping

__all__ = ["computing", "creation", "shaping"]
