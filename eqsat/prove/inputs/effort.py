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
from eqsat.lazy import cached_property
from eqsat.prove.values import Inputs

_BYTES_PER_LINE = 128  # NumPy goes through about as many in the time of a line of Python.
_LARGE = 1 << 20
_LONGEST = 1 << 40
_SLACK = 0.3  # Terms of lower degree hide some of the growth at small sizes.


class Counts(NamedTuple):
    lines: int
    memory: int


_NOTHING = Counts(1, 1)
_NOISE = Counts(8, 4096)


def count(call: Callable[[], object]) -> Counts:
    """The lines of Python that a call runs, and the most memory that it holds."""
    call()  # The first call may compile, or fill a cache.
    memory = _peak_memory(call)
    return Counts(_lines(call), memory)


def _lines(call: Callable[[], object]) -> int:
    lines = 0

    def on_event(*_: Any) -> Any:
        nonlocal lines
        lines += 1
        return on_event

    debugger = sys.gettrace()
    sys.settrace(on_event)
    try:
        call()
    finally:
        sys.settrace(debugger)
    return lines


def _peak_memory(call: Callable[[], object]) -> int:
    """Someone else's tracing goes on, though it loses its peak."""
    is_shared = tracemalloc.is_tracing()
    tracemalloc.start()
    tracemalloc.reset_peak()
    held = tracemalloc.get_traced_memory()[0]
    try:
        call()
        return tracemalloc.get_traced_memory()[1] - held
    finally:
        if not is_shared:
            tracemalloc.stop()


@dataclass(frozen=True)
class Effort:
    """The counts at tiny sizes, at the sizes `base`, and with each of those at a larger value."""

    overhead: Counts = _NOTHING
    base: Inputs = field(default_factory=dict)
    counts: Counts = _NOTHING
    grown: Mapping[Expr, tuple[int, Counts]] = field(default_factory=dict)

    def at(self, sizes: Inputs) -> float:
        """The work of one call, in lines of Python."""
        lines, memory = (
            _coarse(max(a - b, c))
            for a, b, c in zip(self.counts, self.overhead, _NOISE, strict=True)
        )
        for size, (of_lines, of_memory) in self._degrees.items():
            ratio = min(max(abs(sizes.get(size, 0)), 1), _LONGEST) / self.base[size]
            # A short axis need not shrink the largest array, which may lack it.
            lines, memory = lines * ratio**of_lines, memory * max(ratio, 1) ** of_memory
        fixed = (
            _coarse(self.overhead.lines) + self.overhead.memory // _LARGE * _LARGE / _BYTES_PER_LINE
        )
        return float(fixed + lines + memory / _BYTES_PER_LINE)

    @cached_property
    def _degrees(self) -> dict[Expr, list[int]]:
        """The power of each size with which each count grows."""
        degrees: dict[Expr, list[int]] = {}
        for size, (length, grown) in self.grown.items():
            degrees[size] = []
            for least, before, after, noise in zip(
                self.overhead, self.counts, grown, _NOISE, strict=True
            ):
                ratio = max(after - least, noise) / max(before - least, noise)
                growth = math.log(ratio, length / self.base[size])
                degrees[size].append(max(0, math.ceil(growth - _SLACK)))
        return degrees


def _coarse(number: int) -> float:
    """The nearest power of two, since caches make counts vary a little from run to run."""
    return float(2 ** round(math.log2(max(number, 1))))
