"""What the traces of one function have seen, from which the next decides what to leave open."""

from collections.abc import Hashable
from typing import Any

from eqsat.errors import Place
from eqsat.frontend.tracing.trace import is_same

# A kernel gains most from knowing short axes, so they stay static until they are seen to change.
_SHORT_AXIS = 16
_SHAPES_KEPT = 8


class Retrace(BaseException):
    """The history has learnt that this run guessed wrong."""


class History:
    """Each place that a function reads is known by the `path` of its source."""

    def __init__(self) -> None:
        self._first_numbers: dict[Hashable, object] = {}
        self._changed_numbers: set[Hashable] = set()
        self._shapes: dict[Hashable, list[tuple[int, ...]]] = {}
        self._pins: dict[Hashable, Any] = {}
        self.insisted: set[Hashable] = set()
        """Places for which the Python code has refused a stand-in."""
        self.assumed_sizes: set[Hashable] = set()
        """The signatures for which a trace has relied on a condition on sizes."""
        self.is_log: dict[Hashable, bool] = {}
        """For each list that the function appends to, whether it does nothing else with it."""
        self.observations: frozenset[str] = frozenset()
        """What the function's code may observe that takes more guards: see `observations_in`."""
        self.is_outdated = False
        """Whether the run that is under way rests on a guess that has turned out wrong."""
        self.outcomes: set[Hashable] = set()
        """The ways that traces have taken through conditions on data."""
        self.changed_pin: Place | None = None
        """The latest line that needed a value which has changed since the trace before."""

    def retrace(self) -> Retrace:
        """The run is void even if a bare `except` stops this."""
        self.is_outdated = True
        return Retrace()

    def note_pins(self, pins: dict[Hashable, tuple[Any, Place | None]]) -> None:
        for path, (value, place) in reversed(pins.items()):
            if path in self._pins and not is_same(value, self._pins[path]):
                self.changed_pin = place
            self._pins[path] = value

    def number_varies(self, path: Hashable, value: object) -> bool:
        first = self._first_numbers.setdefault(path, value)
        if first is not value and first != value:
            self._changed_numbers.add(path)
        return path in self._changed_numbers

    def varying_axes(self, path: Hashable, shape: tuple[int, ...]) -> dict[int, Hashable]:
        """The axes to leave symbolic, each with a key that axes of one common size share."""
        seen = self._shapes.setdefault((path, len(shape)), [])
        if shape not in seen and len(seen) < _SHAPES_KEPT:
            seen.append(shape)
        # A third shape means that the second guess was too narrow.
        generalise = len(seen) > 2
        return {
            axis: sizes
            for axis, sizes in enumerate(zip(*seen, shape, strict=True))
            if len(set(sizes)) > 1 or (generalise and shape[axis] > _SHORT_AXIS)
        }
