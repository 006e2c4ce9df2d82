"""The ways in which the elements of an array may lie in memory."""

from enum import Enum
from typing import Any

import numpy as np

from eqsat.prove.values import Column

_DESCRIPTIONS = {
    "C": "in C order",
    "FORTRAN": "in Fortran order",
    "STRIDED": "a view with gaps",
    "REVERSED": "a view with negative strides",
    "SWAPPED": "a view with its last axes swapped",
}


class Layout(Enum):
    """Each value is the source that gives an array this layout."""

    C = "{}"
    FORTRAN = "np.asfortranarray({})"
    STRIDED = "np.repeat({}, 2, axis=-1)[..., ::2]"
    REVERSED = "np.flip(np.flip({}).copy())"
    SWAPPED = "{}.mT.copy().mT"

    @property
    def description(self) -> str:
        return _DESCRIPTIONS[self.name]

    def arrange(self, array: Column) -> Column:
        """A copy of an array that has this layout."""
        match self:
            case Layout.FORTRAN:
                return array.copy("F")
            case Layout.STRIDED:
                return np.repeat(array, 2, axis=-1)[..., ::2]
            case Layout.REVERSED:
                return np.flip(np.flip(array).copy())
            case Layout.SWAPPED:
                return array.mT.copy().mT
        return array.copy()


def layouts_for(rank: int) -> list[Layout]:
    by_rank = [Layout.STRIDED, Layout.REVERSED], [Layout.FORTRAN], [Layout.SWAPPED]
    return [Layout.C, *(layout for group in by_rank[:rank] for layout in group)]


def layout_of(value: Any) -> Layout:
    """The layout that is most like a value's own."""
    if not isinstance(value, np.ndarray) or value.flags.c_contiguous:
        return Layout.C
    if value.flags.f_contiguous:
        return Layout.FORTRAN
    if min(value.strides) < 0:
        return Layout.REVERSED
    return Layout.SWAPPED if value.ndim > 2 and value.mT.flags.c_contiguous else Layout.STRIDED


def arranged_like(value: Any, model: Any) -> Any:
    """A copy of `value` in the layout of `model`. A scalar stays as it is."""
    return layout_of(model).arrange(value) if isinstance(value, np.ndarray) else value
