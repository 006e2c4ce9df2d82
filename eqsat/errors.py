"""Every error that eqsat raises. Where Python has a built-in for the fault, ours is one too."""

from dataclasses import dataclass

MAX_DECIMAL_BITS = 14_000  # Python refuses to write or read longer decimals


def spelled(value: object) -> str:
    """Return what `repr` does, but with a huge integer, alone or in a tuple, in hexadecimal."""
    if type(value) is tuple:
        return f"({', '.join(map(spelled, value))}{',' * (len(value) == 1)})"
    is_huge = isinstance(value, int) and value.bit_length() > MAX_DECIMAL_BITS
    return f"{value:#x}" if is_huge else repr(value)


class Error(Exception):
    """The base of all eqsat's errors."""


class PerformanceWarning(UserWarning):
    """A compiled function takes a slow way, because no fast one does exactly what it says."""


@dataclass(frozen=True)
class Place:
    """A position in a user's text. Lines and columns count from 1."""

    source: str
    line: int
    column: int
    text: str = ""

    def __str__(self) -> str:
        return f"{self.source}:{self.line}:{self.column}"

    def describe(self, cause: str) -> str:
        """Return the place and the cause, then the line with a caret under the column."""
        if not self.text.strip():
            return f"{self}: {cause}"
        start = max(0, self.column - 60)
        excerpt = self.text[start : start + 100].replace("\t", " ").rstrip()
        return f"{self}: {cause}\n    {excerpt}\n    {' ' * (self.column - 1 - start)}^"


class LocatedError(Error):
    """An error that may point into a user's text."""

    def __init__(self, cause: str, place: Place | None = None) -> None:
        super().__init__(cause, place)
        self.cause, self.place = cause, place

    def __str__(self) -> str:
        return self.place.describe(self.cause) if self.place else self.cause


class Refusal(LocatedError):
    """A call that compiled code cannot make as Python would. Nothing has changed yet."""


class RunTimeRefusal(Refusal):
    """A refusal that the values of one call bring about, and that another call may not meet."""


class ParseError(LocatedError, ValueError):
    """Text that is malformed or ill-typed."""


class RuleError(LocatedError, ValueError):
    """A mistake in a rule file, or rules that contradict each other."""


class TypeCheckError(Error, TypeError):
    """Operands whose dtypes do not suit their operator, or a malformed program."""


class ConstantRangeError(TypeCheckError):
    """A constant that does not fit its dtype, where NumPy raises OverflowError."""


class ShapeError(TypeCheckError, ValueError):
    """Operands whose shapes do not suit their operator."""


class SizeMismatch(Exception):
    """The cause of a `ShapeError` that other sizes would avoid: two shapes that had to agree.

    A third argument, if true, says that they only had to broadcast.
    """


class AxisError(ShapeError):
    """An axis that the operand does not have."""


class ArgumentError(Error, TypeError, ValueError):
    """An argument that is missing, or is not what was declared."""


class MissingExtraError(Error, ImportError):
    """An optional dependency that is not installed."""


class ScheduleError(Error):
    """A loop transformation that is malformed or could change the result."""


class LimitError(Error):
    """Input past a stated limit."""


# MemoryError comes first, or its `__new__` refuses this class when Dask unpickles one.
class AllocationError(MemoryError, LimitError):
    """A tensor or a buffer for which there is no room."""


class EvaluationError(Error):
    """An expression that has no value for the given inputs."""


class FailedCheck(EvaluationError):
    """A condition that a kernel needs does not hold. The message is the number of that check."""


class DivisionByZeroError(EvaluationError, ZeroDivisionError):
    """An index divided by zero."""


class IndexOverflowError(EvaluationError, OverflowError):
    """An index that does not fit the type that has to hold it."""


class OverflowRefusal(RunTimeRefusal, IndexOverflowError):
    """A Python int that passes the 64 bits in which compiled code holds it."""


class RecursionRefusal(RunTimeRefusal, LimitError, RecursionError):
    """Compiled calls that fill the stack."""


class MemoryRefusal(AllocationError, RunTimeRefusal):
    """A call that lacks the memory that it would need to be undone."""

    __init__, __str__ = RunTimeRefusal.__init__, RunTimeRefusal.__str__


class OutOfRangeError(EvaluationError, IndexError):
    """A subscript outside its axis."""


class DomainError(EvaluationError, ValueError):
    """A negative shift, integer exponent or size."""
