"""The parts of Python's and NumPy's libraries that are loops, written as functions to be scripted.

They are never run as Python. Each call gets a copy of its own, which the passes treat like the
user's code: so `sum(sizes)` folds away, and `items.sort()` compiles to a loop.
"""

from types import FunctionType

from eqsat.frontend.source.prelude import arrays, iterators, numbers, sequences

__all__ = ["arrays", "holds", "iterators", "numbers", "sequences"]


def holds(function: FunctionType) -> bool:
    return str(function.__module__).startswith(__name__)
