"""What a compiled function returns, and the exception that each number stands for."""

from typing import NoReturn

from eqsat.errors import LimitError
from eqsat.llvm.elementwise import Failure

MISMATCH = 1  # The arguments are not what the function was compiled for.
PYTHON_ERROR = 2  # Python's error indicator is already set.
_FIRST_FAILURE = 3


class CallDepthError(LimitError, RecursionError):
    """Calls nested too deeply for the stack."""


class Statuses:
    """The failures of one module."""

    def __init__(self) -> None:
        self._numbers: dict[tuple[type[Exception], str], int] = {}

    def of(self, exception: type[Exception], message: str) -> int:
        return self._numbers.setdefault((exception, message), len(self._numbers) + _FIRST_FAILURE)

    def of_operator(self, failure: Failure) -> int:
        return self.of(failure.exception, failure.message)

    def throw(self, status: int) -> NoReturn:
        exception, message = list(self._numbers)[status - _FIRST_FAILURE]
        raise exception(message) if message else exception()
