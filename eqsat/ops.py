"""Every function of the text syntax, as a builder of expressions: `ops.where(ops.eq(i, 0), 1, i)`.

Operands are expressions or numbers. `and_`, `or_` and `not_` stand for Python's keywords, and
each dtype's name is the cast to it.
"""

from collections.abc import Callable

from eqsat.ir.expr import Expr
from eqsat.ir.functions import FUNCTIONS

__all__ = sorted(FUNCTIONS)


def __getattr__(name: str) -> Callable[..., Expr]:
    if name not in FUNCTIONS:
        raise AttributeError(f"eqsat.ops has no function {name!r}")
    return FUNCTIONS[name]


def __dir__() -> list[str]:
    return __all__
