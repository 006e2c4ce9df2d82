"""Every function of the text syntax, as a builder of expressions: `ops.where(ops.eq(i, 0), 1, i)`.

Operands are expressions or numbers. `and_`, `or_` and `not_` stand for Python's keywords, and
each dtype's name is the cast to it.
"""

import inspect
from collections.abc import Callable
from typing import Any

from eqsat.ir.expr import Expr
from eqsat.ir.functions import FUNCTIONS, call_by_name

__all__ = sorted(FUNCTIONS)
_BUILDERS: dict[str, Callable[..., Expr]] = {}


def _builder(name: str) -> Callable[..., Expr]:
    """Wrap a function of the text syntax so that it prints, pickles and fails under its name."""

    def build(*operands: Any, **options: Any) -> Expr:
        return call_by_name(name, FUNCTIONS[name], operands, options)

    build.__name__ = build.__qualname__ = name
    build.__doc__ = f"Return the expression `{name}(...)` of the text syntax."
    vars(build)["__signature__"] = inspect.signature(FUNCTIONS[name])
    return build


def __getattr__(name: str) -> Callable[..., Expr]:
    if name not in FUNCTIONS:
        raise AttributeError(f"eqsat.ops has no function {name!r}")
    return _BUILDERS.get(name) or _BUILDERS.setdefault(name, _builder(name))


def __dir__() -> list[str]:
    return __all__
