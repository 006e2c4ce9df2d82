"""The ways in which an operator can fail, and how it tells its caller."""

from enum import Enum
from typing import NamedTuple

from eqsat.errors import DivisionByZeroError, DomainError, IndexOverflowError, OutOfRangeError
from eqsat.llvm.codegen.elementwise.builder import Value


class Failure(Enum):
    """Each has the exception that the interpreter raises in the same place."""

    OVERFLOW = IndexOverflowError, "an index does not fit in 64 bits"
    DOES_NOT_FIT = IndexOverflowError, "an index does not fit the integer type beside it"
    ZERO_DIVISION = DivisionByZeroError, "division by zero"
    NEGATIVE_SHIFT = DomainError, "negative shift count"
    NEGATIVE_POWER = DomainError, "negative exponent"
    OUT_OF_RANGE = OutOfRangeError, "index out of range"
    NOT_FINITE = DomainError, "cannot convert float NaN to integer"
    INFINITE = IndexOverflowError, "cannot convert float infinity to integer"

    def __init__(self, exception: type[Exception], message: str) -> None:
        self.exception = exception
        self.message = message


class Result(NamedTuple):
    """A value, and for each possible failure a mask of the lanes where it happened.

    A lane that failed holds some ordinary value: nothing traps, and nothing is poison.
    """

    value: Value
    failures: tuple[tuple[Failure, Value], ...] = ()
    # If there is one, a mask that covers all the failures and is quicker to compute.
    suspect: Value | None = None
