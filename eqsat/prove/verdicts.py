"""What a check found."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

import numpy as np

from eqsat.ir import const


class Status(StrEnum):
    """How much is known. It equals its name, so `status == "proved"` works."""

    PROVED = "proved"
    TESTED = "tested"
    ASSUMED = "assumed"
    REFUTED = "refuted"

    def __repr__(self) -> str:
        return repr(self.value)


@dataclass(frozen=True)
class Undefined:
    """Stands where a term has no value, or has one that is too large to compute."""

    cause: str = ""
    is_too_large: bool = False

    def __str__(self) -> str:
        return f"undefined ({self.cause})" if self.cause else "undefined"


@dataclass(frozen=True)
class Crash(Undefined):
    """Stands where a function has raised an exception."""

    kind: type[Exception] = Exception

    @classmethod
    def of(cls, error: Exception) -> "Crash":
        message = str(error).strip().partition("\n")[0]
        return cls(f"{type(error).__name__}: {message}".removesuffix(": "), kind=type(error))

    def __str__(self) -> str:
        return f"an exception ({self.cause})"


@dataclass(frozen=True, repr=False, eq=False)
class Verdict:
    """A status and how it was reached. It is falsy when refuted.

    Then `counterexample` maps each name to a value, and `values` is what the two sides give there.
    """

    status: Status
    method: str
    counterexample: Mapping[str, Any] | None = None
    values: tuple[Any, Any] | None = None
    cases: int = 0  # how many inputs were tried, if it rests on testing

    def __bool__(self) -> bool:
        return self.status is not Status.REFUTED

    @property
    def detail(self) -> str:
        """The method, or for a refutation the counterexample and the two values."""
        if self.counterexample is None or self.values is None:
            return self.method
        inputs = ", ".join(f"{name} = {show(v)}" for name, v in self.counterexample.items())
        outcome = f"left is {show(self.values[0])}, right is {show(self.values[1])}"
        return ": ".join(part for part in (self.method, inputs, outcome) if part)

    def __str__(self) -> str:
        return f"{self.status}: {self.detail}"

    def __repr__(self) -> str:
        return f"<{self}>"


def refuted(inputs: Mapping[str, Any], left: Any, right: Any, note: str = "") -> Verdict:
    return Verdict(Status.REFUTED, note, inputs, (left, right))


def show(value: Any) -> str:
    """Write a value on one line, without NumPy's wrapping."""
    if isinstance(value, tuple):
        return f"({', '.join(map(show, value))})"
    if isinstance(value, np.ndarray) and value.ndim > 1 and not value.size:
        return f"[] of shape {value.shape}"
    if isinstance(value, np.ndarray):
        text = np.array2string(value, separator=", ", formatter={"all": show}, threshold=100)
        return " ".join(text.split())
    if type(value) is int:
        return str(const(value))  # in hexadecimal, if it is too long for Python's decimals
    is_large_half = isinstance(value, np.float16) and abs(value) >= 1000  # NumPy would round it
    return str(float(value) if is_large_half else value)
