"""Tells why a scripted function is compiled yet again, and warns when a cause recurs."""

from collections import Counter
from collections.abc import Sequence

from eqsat.api.script_variant import Variant
from eqsat.frontend.fallback import Fallback, Reason
from eqsat.frontend.source.boundary.arguments import CallArgs, has_constant

# An axis or a mode takes a few values, and then no more.
_TOLERATED = 4


class Recompiles:
    def __init__(self, fallback: Fallback) -> None:
        self._fallback, self._counts = fallback, Counter[Reason]()

    def note(self, call: CallArgs, variants: Sequence[Variant], fixed: dict[str, Reason]) -> None:
        """`fixed` says why the numbers of some parameters are compiled in."""
        self.count(_stale_guard(call, variants) or _new_constant(call, variants, fixed))

    def count(self, reason: Reason | None) -> None:
        if reason:
            self._counts[reason] += 1
            if self._counts[reason] >= _TOLERATED:
                self._fallback.warn("is compiled again and again", reason)


def _stale_guard(call: CallArgs, variants: Sequence[Variant]) -> Reason | None:
    latest = next((each for each in variants if each.fits(call)), None)
    guards = latest.translation.guards if latest else ()
    cause = (
        "what this reads from outside is compiled in, and keeps changing. Pass it as an argument"
    )
    return next((Reason(cause, guard.place) for guard in guards if not guard.holds()), None)


def _new_constant(
    call: CallArgs, variants: Sequence[Variant], fixed: dict[str, Reason]
) -> Reason | None:
    earlier = [dict(each.described) for each in variants]
    for name, description in call.described:
        seen = [each[name] for each in earlier if name in each]
        if seen and description not in seen and has_constant(description):
            cause = f"the argument {name} is compiled in, and keeps changing. "
            return fixed.get(name) or Reason(cause + "Pass its numbers and arrays instead")
    return None
