"""What goes wrong in a scripted function, at compile time and at run time."""

from dataclasses import dataclass

from eqsat.errors import ArgumentError, Error, LimitError, Place, Refusal, RunTimeRefusal


class ScriptError(Refusal, TypeError):
    """Python code that cannot be compiled."""


class ScriptLimitError(Refusal, LimitError):
    """Python code that is too large to be compiled."""


class ScriptArgumentError(Refusal, ArgumentError):
    """An argument that compiled code cannot take."""


class UnforeseenSizes(RunTimeRefusal):
    """Sizes for which a call of NumPy's would have been compiled otherwise, had they been known."""


class NeedsPlainCall(RunTimeRefusal):
    """Only the plain function can do what Python does here, such as make a certain exception."""


class PassingNeed(NeedsPlainCall):
    """A need that should not slow a program, since the call is to fail or it will not recur."""


@dataclass(frozen=True)
class Refuser:
    """Makes a refusal when compiled code comes to it."""

    kind: type[RunTimeRefusal]
    cause: str
    place: Place

    def __call__(self) -> RunTimeRefusal:
        return self.kind(self.cause, self.place)


class Unsupported(Exception):
    """Becomes a ScriptError at the line that is being translated."""


class TooLarge(Unsupported):
    """Becomes a ScriptLimitError at the line that is being translated."""


class NeedsStaticSizes(ScriptError):
    """Code that compiles only when the sizes of its arrays are constants."""


class ScriptTypeError(Error, TypeError):
    """An operation on a value of the wrong type, where Python would raise a TypeError."""


class ScriptNoneError(ScriptTypeError):
    """An operator or a subscript on None."""


class ScriptAttributeError(Error, AttributeError):
    """An attribute that the value does not have."""


class ScriptUnboundError(Error, UnboundLocalError):
    """A local variable that is read before it has a value."""


CERTAIN = (ScriptNoneError, ScriptUnboundError)
"""Errors that need no confirming. They are possible after many a loop, and an undo costs time."""


class PathEnds(Exception):
    """Control does not get past this point.

    With an `exception`, Python itself would raise here. That is no reason to refuse the function,
    since the path may never run, so it compiles to a `raise`. A refusal is raised in the same way.
    """

    def __init__(self, exception: type[Exception] | None = None, message: str = "") -> None:
        super().__init__(exception, message)
        self.exception, self.message = exception, message


def wrong_type(message: str) -> PathEnds:
    return PathEnds(ScriptTypeError, message)


def fixed_list_write() -> Unsupported:
    return Unsupported("a list from NumPy cannot be changed. Copy it with list(...)")


def boxed_write() -> Unsupported:
    return Unsupported(
        "this changes an array with no dimensions in place, which is not supported. "
        "Use a number, or an array of one element"
    )
