"""Conversions between eqsat's expressions and other notations. SymPy loads only when used."""

from collections.abc import Mapping
from typing import Any

from eqsat.interop.c import to_c
from eqsat.ir import Expr

__all__ = ["from_sympy", "to_c", "to_sympy"]


def from_sympy(expr: Any, vars: Mapping[str, Any] | None = None) -> Expr:
    """Convert a SymPy expression. `vars` declares symbols as for `parse`.

    Any other symbol is an index with the bounds that its sign assumptions give, or a float64 if it
    is assumed real and not an integer. Quotients under `floor`, `ceiling` and `Mod` stay exact.
    """
    from eqsat.interop.sympy_reader import read

    return read(expr, vars)


def to_sympy(expr: Expr, symbols: Any = ()) -> Any:
    """Convert a scalar index, bool or float expression to SymPy; floats become real numbers.

    A variable becomes the symbol of its name in `symbols`, or else a new one whose assumptions
    hold its type and the sign that its bounds give.
    """
    from eqsat.interop.sympy_writer import write

    return write(expr, symbols)
