"""Estimates the work of a call at other sizes, by counts, so that no verdict depends on a clock.

A call is measured at small sizes, and again with each size doubled. A triple loop in Python shows
in the lines that it runs, and an outer product in the memory that it takes.
"""

import math
import sys
import tracemalloc
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from eqsat.ir import Expr
from eqsat.prove.values import Inputs

_BYTES_PER_LINE = 256  # NumPy goes through about as many in the time of a line of Python.
_LONGEST = 1 << 40
_SLACK = 0.35  # Overheads hide some of the growth at small sizes.


class Counts(NamedTuple):
    lines: int
    memory: int


def count(call: Callable[[], object]) -> Counts:
    """The lines of Python that a call runs, and the most memory that it holds."""
    lines = 0

    call()  # The first call may compile, or fill a cache.

    def on_event(*_: Any) -> Any:
        nonlocal lines
        lines += 1
        return on_event

    debugger, is_shared = sys.gettrace(), tracemalloc.is_tracing()
    if not is_shared:
        tracemalloc.start()
    sys.settrace(on_event)
    try:
        call()
    finally:
        sys.settrace(debugger)
        memory = 0 if is_shared else tracemalloc.get_traced_memory()[1]
        if not is_shared:
            tracemalloc.stop()
    return Counts(max(lines, 1), max(memory, 1))


@dataclass(frozen=True)
class Effort:
    """The counts at the sizes `base`, and those with each size at another value."""

    base: Inputs = field(default_factory=dict)
    counts: Counts = Counts(1, 1)  # noqa: RUF009
    grown: Mapping[Expr, tuple[int, Counts]] = field(default_factory=dict)

    def at(self, sizes: Inputs) -> float:
        """The work of one call, in lines of Python."""
        return self._extrapolated(sizes, 0) + self._extrapolated(sizes, 1) / _BYTES_PER_LINE

    def _extrapolated(self, sizes: Inputs, kind: int) -> float:
        total: float = 4.0 ** round(math.log(self.counts[kind], 4))  # Coarse, since caches vary it.
        for size, (length, counts) in self.grown.items():
            growth = math.log(counts[kind] / self.counts[kind], length / self.base[size])
            ratio = min(max(abs(sizes.get(size, 0)), 1), _LONGEST) / self.base[size]
            total *= ratio ** max(0, math.ceil(growth - _SLACK))
        return total
