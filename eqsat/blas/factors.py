"""Factorises a float64 matrix once, for all its solves, its inverse and its determinant.

`factorise` gives three things, which the other routines take first: the factors, the pivots, and
the `Method` that it chose. LAPACK is column-major, so it is `factors.T` that holds LU's or
Cholesky's triangles. A triangular matrix is its own factor, and is kept as it stands.
"""

from enum import IntEnum

import numpy as np

from eqsat.blas.library import (
    Array,
    apply_triangle,
    as_integers,
    call,
    can_take,
    triangle_arguments,
)
from eqsat.blas.products import STRIP, matmul, mirror_lower

# Below this size, looking for structure takes longer than LU does.
_LEAST_INSPECTED = 48
_WELL_CONDITIONED = 1000  # The bound on a rough estimate of the condition number.


class Method(IntEnum):
    SINGULAR = 0
    NUMPY = 1  # The factors are the matrix itself, for `numpy.linalg` to work on each time.
    LU = 2
    CHOLESKY = 3
    LOWER = 4
    UPPER = 5


class Hint(IntEnum):
    """What `factorise` may do to save time."""

    NONE = 0
    INSPECT = 1  # Look whether the matrix is triangular or symmetric.
    SYMMETRIC = 2  # Take it to be symmetric.


def factorise(
    matrix: Array,
    hint: int,
    tolerance: float,
    factors: Array,
    pivots: Array,
    method: Array,
    is_sound: Array,
) -> None:
    """A matrix is *sound* if no pivot has cancelled to less than `tolerance` of its terms.

    Whether any other counts as singular depends on how it was rounded, and on the method. So it
    gets LU, with NumPy's own pivots.
    """
    stored, has_library = factors.T, can_take(matrix)
    found = _by_structure(matrix, hint, tolerance, stored) if has_library else None
    if found is not None:
        method[()], is_sound[()] = found, found is not Method.SINGULAR
        return
    stored[...] = matrix
    if not has_library:
        method[()] = Method.NUMPY if np.linalg.slogdet(matrix).sign else Method.SINGULAR
        is_sound[()] = method != Method.SINGULAR
    elif call("dgetrf", *matrix.shape, stored, pivots, ...):
        method[()], is_sound[()] = Method.SINGULAR, False
    else:
        method[()], is_sound[()] = Method.LU, not (tolerance and _has_cancelled(stored, tolerance))


def factorise_beside_cholesky(
    matrix: Array, hint: int, tolerance: float, lower: Array, is_definite: bool, *outputs: Array
) -> None:
    """Do what `factorise` does, with a Cholesky factor that the kernel needs anyway."""
    is_usable = is_definite and can_take(matrix) and _keeps_pivots(lower, matrix, tolerance)
    if is_usable and (hint == Hint.SYMMETRIC or _is_symmetric(matrix)):
        factors, _, method, is_sound = outputs
        factors[...], method[()], is_sound[()] = lower.T, Method.CHOLESKY, True
    else:
        factorise(matrix, hint, tolerance, *outputs)


def _by_structure(matrix: Array, hint: int, tolerance: float, stored: Array) -> Method | None:
    """Fill in the factors of a triangular or positive definite matrix."""
    if hint == Hint.NONE or len(matrix) < _LEAST_INSPECTED:
        return None
    for method, turned in ((Method.LOWER, matrix), (Method.UPPER, matrix.T)):
        if _is_lower(turned):
            stored.T[...] = matrix
            return method if matrix.diagonal().all() else Method.SINGULAR
    if (hint == Hint.SYMMETRIC or _is_symmetric(matrix)) and matrix.diagonal().min() > 0:
        stored[...] = matrix.T if matrix.flags.c_contiguous else matrix  # The copy runs straight.
        has_failed = call("dpotrf", b"L", len(matrix), stored, ...)
        if not has_failed and _keeps_pivots(stored, matrix, tolerance):
            return Method.CHOLESKY
    return None


def _is_lower(matrix: Array) -> bool:
    """The corner settles it for most matrices."""
    strips = (matrix[start : start + STRIP, start:] for start in range(0, len(matrix), STRIP))
    return not matrix[0, -1] and not any(
        np.triu(strip[:, :STRIP], 1).any() or (strip[:, STRIP:] != 0).any() for strip in strips
    )


def _is_symmetric(matrix: Array) -> bool:
    return bool(matrix[0, -1] == matrix[-1, 0] and (matrix == matrix.T).all())


def _keeps_pivots(lower: Array, matrix: Array, tolerance: float) -> bool:
    return bool((lower.diagonal() ** 2 > tolerance * matrix.diagonal()).all())


def _has_cancelled(both: Array, tolerance: float) -> bool:
    """A small pivot alone may only mean that a row or a column has a small scale."""
    sizes = np.abs(both.diagonal()).tolist()
    small = tolerance * max(sizes)
    return min(sizes) < small and any(
        size < small and size < tolerance * (np.abs(both[k, :k]) @ np.abs(both[:k, k]))
        for k, size in enumerate(sizes)
    )


def solve(
    factors: Array, pivots: Array, method: int, is_transposed: bool, sides: Array, out: Array
) -> None:
    """Solve for a vector or a matrix, with the factorised matrix or with its transpose."""
    stored, method = factors.T, int(method)  # NumPy is slow to compare its scalar with an enum.
    if method == Method.SINGULAR or not out.size:
        out.fill(np.nan)
    elif method == Method.LU:
        _solve_by_lu(stored, pivots, is_transposed, sides, out)
    elif method == Method.CHOLESKY:
        solve_triangular(stored, True, sides, out)
        _divide(factors, False, out)
    elif method == Method.NUMPY:
        _solve_by_numpy(factors if is_transposed else stored, sides, out)
    else:
        is_lower = (method == Method.LOWER) != is_transposed
        solve_triangular(stored if is_transposed else factors, is_lower, sides, out)


def solve_for_many(
    factors: Array, pivots: Array, method: int, is_transposed: bool, sides: Array, out: Array
) -> None:
    """A product is over twice as fast as substitution, and as accurate unless ill conditioned."""
    if int(method) in (Method.LU, Method.CHOLESKY):
        invert(factors, pivots, method, inverse := np.empty(factors.shape))
        scale = np.abs(factors).max() ** (2 if int(method) == Method.CHOLESKY else 1)
        if scale * np.abs(inverse).sum(axis=0).max() < _WELL_CONDITIONED:
            matmul(inverse.T if is_transposed else inverse, sides, out)
            return
    solve(factors, pivots, method, is_transposed, sides, out)


def _solve_by_numpy(matrix: Array, sides: Array, out: Array) -> None:
    try:
        out[...] = np.linalg.solve(matrix, sides)
    except np.linalg.LinAlgError:
        out.fill(np.nan)


def _solve_by_lu(both: Array, pivots: Array, is_transposed: bool, sides: Array, out: Array) -> None:
    """Only a single column suits getrs as it lies. Otherwise the triangles act on the rows."""
    size = len(both)
    if out.size == size:
        out[...] = sides
        trans = b"T" if is_transposed else b"N"
        call("dgetrs", trans, size, 1, both, pivots, out.reshape(size, 1), ...)
        return
    rows = np.arange(size, dtype=np.float64)
    call("dlaswp", 1, rows[:, None], 1, size, pivots, 1)
    order = rows.astype(np.intp)
    if is_transposed:
        shuffled = np.array(sides, order="K" if sides.flags.forc else "C")
        _divide(both.T, True, shuffled)
        _divide(both.T, False, shuffled, b"U")
        out[order] = shuffled
    else:
        np.take(sides, order, axis=0, out=out, mode="clip")  # Any other mode goes by a buffer.
        _divide(both, True, out, b"U")
        _divide(both, False, out)


def solve_triangular(matrix: Array, is_lower: bool, sides: Array, out: Array) -> None:
    """Solve with one triangle of a matrix, without reading the other."""
    if can_take(matrix, out):
        out[...] = sides
        _divide(matrix, is_lower, out)
    else:
        _solve_by_numpy(np.tril(matrix) if is_lower else np.triu(matrix), sides, out)


def _divide(matrix: Array, is_lower: bool, target: Array, diagonal: bytes = b"N") -> None:
    if target.size > len(matrix):
        apply_triangle("trsm", matrix, is_lower, target, diagonal)
    else:
        uplo, trans, stored = triangle_arguments(matrix, is_lower)
        call("dtrsv", uplo, trans, diagonal, len(matrix), stored, target.reshape(-1), 1)


def invert(factors: Array, pivots: Array, method: int, out: Array) -> None:
    size, method = len(factors), int(method)
    if method == Method.LU:
        inverse, work = factors.copy().T, np.empty(64 * size)
        call("dgetri", size, inverse, pivots, work, len(work), ...)
        out[...] = inverse
    elif method == Method.CHOLESKY:
        out[...] = factors
        call("dpotri", b"L", size, out.T, ...)
        mirror_lower(out.T)
    elif method in (Method.LOWER, Method.UPPER):
        invert_triangular(factors, method == Method.LOWER, out)
    else:
        solve(factors, pivots, method, False, np.eye(size), out)


def invert_triangular(matrix: Array, is_lower: bool, out: Array) -> None:
    """Invert a matrix whose other triangle holds zeros."""
    if can_take(matrix):
        out[...] = matrix
        call("dtrtri", b"U" if is_lower else b"L", b"N", len(out), out.T, ...)
    else:
        _solve_by_numpy(matrix, np.eye(len(out)), out)


def determinant(factors: Array, pivots: Array, method: int, out: Array) -> None:
    method = int(method)
    if method in (Method.SINGULAR, Method.NUMPY):
        out[()] = np.linalg.det(factors.T) if method == Method.NUMPY else 0.0
        return
    product_of(factors.diagonal(), out)
    if method == Method.CHOLESKY:
        out *= out
    elif method == Method.LU:
        swaps = np.count_nonzero(as_integers(pivots) != np.arange(1, len(pivots) + 1))
        out *= (-1) ** (swaps % 2)


def product_of(values: Array, out: Array) -> None:
    """Multiply by way of logarithms, as NumPy does, so that no partial product overflows."""
    out[()] = np.prod(np.sign(values)) * np.exp(np.log(np.abs(values)).sum())


def by_numpy(name: str, *arrays: Array) -> None:
    """Fill a result, and a verdict, by a function of `numpy.linalg`. It takes stacks too."""
    *operands, out, has_succeeded = arrays
    try:
        out[...], has_succeeded[()] = getattr(np.linalg, name)(*operands), True
    except np.linalg.LinAlgError:
        out[...], has_succeeded[()] = np.nan, False
