"""What a compiled function returns, and the exception that each number stands for."""

import ctypes
from dataclasses import replace
from typing import NoReturn

import numpy as np

from eqsat.errors import LimitError, OverflowRefusal, RecursionRefusal, Refusal
from eqsat.ir import DType, const
from eqsat.ir.statements import Raise
from eqsat.llvm.codegen.elementwise import Failure

MISMATCH = 1  # The arguments are not what the function was compiled for.
PYTHON_ERROR = 2  # Python's error indicator is already set.
FIRST_FAILURE = 3
REFUSED = 1 << 30  # This is added to the status of a refusal, whose writes are undone.

# The record of a call has room for the values of an exception, from this word on.
FIRST_VALUE, MAX_VALUES = 3, 256


class CallDepthError(LimitError, RecursionError):
    """Calls nested too deeply for the stack."""


class Statuses:
    """The failures of one module. With `refuses`, the limits that Python lacks are refusals."""

    def __init__(self, *, refuses: bool = False) -> None:
        self._refuses = refuses
        self._numbers: dict[Raise, int] = {}

    def of(self, exception: type[Exception], message: str) -> int:
        return self.of_raise(Raise(exception, message))

    def of_raise(self, stmt: Raise) -> int:
        if len(stmt.values) > MAX_VALUES:
            raise LimitError(f"an exception may hold {MAX_VALUES} numbers")
        form = replace(stmt, values=tuple(const(0, value.dtype) for value in stmt.values))
        number = self._numbers.setdefault(form, len(self._numbers) + FIRST_FAILURE)
        return number + REFUSED * issubclass(stmt.exception, Refusal)

    def of_operator(self, failure: Failure) -> int:
        if self._refuses and failure is Failure.OVERFLOW:
            return self.of(OverflowRefusal, "a Python int does not fit in 64 bits here")
        return self.of(failure.exception, failure.message)

    def of_full_stack(self) -> int:
        exception = RecursionRefusal if self._refuses else CallDepthError
        return self.of(exception, "maximum recursion depth exceeded")

    def throw(self, status: int, address: int) -> NoReturn:
        stmt = list(self._numbers)[status % REFUSED - FIRST_FAILURE]
        words = ctypes.string_at(address, 8 * len(stmt.values))
        dtypes = [value.dtype for value in stmt.values]
        values = [np.frombuffer(words, d.numpy, 1, 8 * k)[0] for k, d in enumerate(dtypes)]
        pairs = zip(values, dtypes, strict=True)
        raise stmt.error([int(value) if d is DType.INDEX else value for value, d in pairs])
