"""Decides which sizes and numbers are compiled in, from what earlier traces have seen."""

from collections.abc import Hashable

# A kernel gains most from knowing short axes, so they stay static until they are seen to change.
_SHORT_AXIS = 16
_SHAPES_KEPT = 8


class History:
    """What the traces of one function have seen at each place that it reads."""

    def __init__(self) -> None:
        self._first_numbers: dict[Hashable, object] = {}
        self._changed_numbers: set[Hashable] = set()
        self._shapes: dict[Hashable, list[tuple[int, ...]]] = {}
        self.insisted: set[Hashable] = set()
        """Places for which the Python code has refused a stand-in."""
        self.has_assumed_sizes = False
        """Whether a trace has relied on a condition on sizes, which later calls may not meet."""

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
