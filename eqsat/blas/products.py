"""Products of float matrices."""

import numpy as np

from eqsat.blas.library import Array, apply_triangle, can_take, readable

STRIP = 128  # The least height of the strips in which half of a symmetric matrix is handled.
_MOST_STRIPS = 6
_ABOVE_DIAGONAL = ~np.tri(STRIP, dtype=bool)


def matmul(left: Array, right: Array, out: Array) -> None:
    """NumPy passes a transpose as a flag, and calls syrk for a matrix times its own transpose."""
    np.matmul(readable(left), readable(right), out=out)


def triangular_product(
    left: Array, right: Array, is_left: bool, is_lower: bool, out: Array
) -> None:
    """Multiply by one triangle of the left or the right operand, without reading the other."""
    if not is_left:
        left, right, is_lower, out = right.T, left.T, not is_lower, out.T
    if can_take(left, right):
        out[...] = right
        apply_triangle("trmm", left, is_lower, out)
    else:
        matmul(np.tril(left) if is_lower else np.triu(left), right, out)


def symmetric_product(left: Array, right: Array, out: Array) -> None:
    """Compute only the lower half of a product that is known to be symmetric, strip by strip.

    OpenBLAS's gemmt, which is meant for this, is slower than computing the whole.
    """
    left, right, size = readable(left), readable(right), len(out)
    strips = min(max(size // STRIP, 1), _MOST_STRIPS)
    for strip in range(strips):
        start, stop = size * strip // strips, size * (strip + 1) // strips
        np.matmul(left[start:stop], right[:, :stop], out=out[start:stop, :stop])
    mirror_lower(out)


def mirror_lower(matrix: Array) -> None:
    """Overwrite the upper triangle with the transpose of the lower."""
    for start in range(0, len(matrix), STRIP):
        strip = slice(start, start + STRIP)
        matrix[:start, strip] = matrix[strip, :start].T
        corner = matrix[strip, strip]
        np.copyto(corner, corner.T, where=_ABOVE_DIAGONAL[: len(corner), : len(corner)])
