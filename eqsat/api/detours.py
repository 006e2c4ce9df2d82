"""The ways of a jitted function past what cannot be traced: its source, or else plain Python."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from types import FunctionType, NoneType
from typing import TYPE_CHECKING, Any

import numpy as np

from eqsat.api.decorated import Info
from eqsat.errors import Refusal, RunTimeRefusal
from eqsat.frontend.fallback import Fallback, Reason
from eqsat.locks import COMPILER_LOCK
from eqsat.rulefile import RuleSet

if TYPE_CHECKING:
    from eqsat.api.script import Script

MAX_RECOMPILES = 8
"""When so many calls in a row have each compiled the source anew, plain Python is quicker."""


def signature_of(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Hashable:
    """What calls have in common that are likely to take the same way."""

    def outline(value: Any) -> Any:
        if type(value) in (bool, NoneType):
            return value
        return (value.dtype, value.ndim) if isinstance(value, np.ndarray) else type(value)

    return *map(outline, args), *((name, outline(value)) for name, value in kwargs.items())


class Detours:
    """Those of one function. They share what has been compiled from its source."""

    def __init__(self, fallback: Fallback, fastmath: bool, rules: Sequence[RuleSet]) -> None:
        self.fallback, self._fastmath, self._rules = fallback, fastmath, rules
        self._script: Script | None = None
        self.standing: dict[Hashable, Detour] = {}
        """For a signature, the way of every call that no existing trace serves."""

    def new(self, reason: Reason) -> Detour:
        return Detour(self, reason)

    def stand(self, signature: Hashable, reason: Reason) -> Detour:
        return self.standing.setdefault(signature, self.new(reason))

    def script(self) -> Script | None:
        if self._script is None and type(self.fallback.function) is FunctionType:
            with COMPILER_LOCK:
                from eqsat.api.script import Script

                self._script = self._script or Script(
                    self.fallback.function,
                    fastmath=self._fastmath,
                    rules=self._rules,
                    fallback=self.fallback,
                )
        return self._script

    def info(self) -> Info:
        return self._script.info() if self._script else Info(0, 0, None)


class Detour:
    """Makes the calls that could not be traced for one reason."""

    def __init__(self, detours: Detours, reason: Reason) -> None:
        self._script, self._fallback, self._reason = detours.script(), detours.fallback, reason
        self._recompiles = 0

    def __call__(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        script, reason = self._script, self._reason
        if script is not None and self._recompiles < MAX_RECOMPILES:
            before = script.info().traces
            try:
                return script(*args, **kwargs)
            except RunTimeRefusal as refusal:
                reason = Reason(refusal.cause, refusal.place)
            except Refusal:
                self._script = None
            finally:
                self._recompiles = (self._recompiles + 1) * (script.info().traces > before)
        return self._fallback(reason, args, kwargs)
