"""The supply of fresh names.

Analyses need each variable of a function to have a name of its own, while a source may call two
loops `y`. So a name is a *label*, which users read and write, and perhaps a serial number, which
they never see. If `y` is taken:

    names.fresh("y")      # "y1", a new label
    names.namesake("y")   # "y·1", another variable with the label "y"

Python allows the middle dot in identifiers, so such a name can be printed and parsed.
"""

import keyword
import re
from collections.abc import Iterable
from typing import Self

from eqsat.ir.expr import Expr
from eqsat.ir.statements import Function
from eqsat.ir.summaries import names_bound_in
from eqsat.ir.symbols import FLOAT_LITERALS, var
from eqsat.ir.walk import variables

_SERIAL = re.compile(r"·\d+")


def label(text: str) -> str:
    """Drop the serial numbers from a name or a message. A reserved word gets an underscore."""
    plain = _SERIAL.sub("", text)
    return f"{plain}_" if plain in FLOAT_LITERALS or keyword.iskeyword(plain) else plain


def with_serial(name: str, number: int) -> str:
    return f"{name}·{number}"


class Names:
    """Hands out names that differ from each other and from those taken at the start."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self.taken = set(taken)
        self._last: dict[str, int] = {}

    @classmethod
    def of(cls, function: Function) -> Self:
        return cls(set(variables(function.params)).union(*map(names_bound_in, function.body.stmts)))

    def fresh(self, stem: str) -> str:
        """Return `stem` itself if it is free, and otherwise `stem` with a number."""
        return self._first_free(stem, stem + "_" * stem[-1].isdigit())

    def namesake(self, name: str) -> str:
        """Return a free name with the same label."""
        stem = label(name)
        return self._first_free(stem, f"{stem}·")

    def like(self, variable: Expr) -> Expr:
        """Return a new variable with the same label and type."""
        return var(self.namesake(variable.name), *variable.attrs[1:])

    def _first_free(self, name: str, prefix: str) -> str:
        while name in self.taken:
            self._last[prefix] = self._last.get(prefix, 0) + 1
            name = f"{prefix}{self._last[prefix]}"
        self.taken.add(name)
        return name
