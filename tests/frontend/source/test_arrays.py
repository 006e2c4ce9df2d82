"""Arrays. Each function is compared with itself as CPython runs it."""

import numpy as np
import pytest
from support.scripting import agrees_on

import eqsat

ROW = np.arange(1.0, 8.0)
GRID = np.arange(20, dtype=np.float32).reshape(4, 5)
WEIGHTS = np.array([0.25, 0.5, 0.25])


@agrees_on((ROW, 2), (ROW, -7), (ROW, 7), (ROW, -8), (ROW[::-2], np.uint8(1)))
def test_subscripts_are_checked(a, k):
    a[0] = a[-1]
    a[k] += 1
    return a[k - 1 if k > 0 else k]


@agrees_on((ROW,))
def test_an_unused_element_is_still_checked(a):
    for i in range(len(a)):
        a[i] = -1
        _ = a[i + 1]


@agrees_on((GRID,), (ROW,), (np.ones((2, 1, 2), np.int8),))
def test_ranks_and_dtypes_choose_the_code(a):
    if a.ndim == 1:
        value = a[0]
    elif len(a.shape) == 2:
        value = a[1, 1]
    else:
        raise ValueError("too many axes")
    scale = 2 if a.dtype == np.float32 else 3
    return value * scale, a.size, a.dtype.type(1), np.finfo(a.dtype).eps, isinstance(a, np.ndarray)


@agrees_on((GRID, 1), (np.asfortranarray(GRID), 2))
def test_views_share_memory(a, k):
    row, turned = a[k], a.T
    row[k:] = 0
    turned[0, 1:3] += 5
    a[:, -1] = a[:, 0] * 2
    a[::-1][0, ::k] = -1
    return row, a[..., None].shape, a[k : k + 2, 1::2]


def _overlapping():
    whole = ROW.copy()
    return whole[:-1], whole[1:]


@agrees_on(_overlapping, (ROW[1:].copy(), ROW[1:].copy()))
def test_arguments_that_overlap(source, target):
    for i in range(len(source)):
        target[i] = source[i] * 2
    target[:] = source + 1
    target[1:] += target[:-1]
    return source[1]


@agrees_on((GRID, ROW[:5]), (GRID[:3, :2], ROW[:2]), (GRID[:2], ROW[:1]), (GRID, ROW))
def test_whole_array_expressions(a, b):
    c = np.where(a > 6, np.sqrt(a), -a) * b + 1
    c *= 2
    return c, c.sum(axis=0), a.max(), np.mean(b), (a @ a.T).astype(np.int32), np.argmin(c)


@agrees_on((ROW, 3), (ROW[:4], 5))
def test_slices_whose_size_varies(a, width):
    out = np.zeros(len(a))
    for i in range(len(a)):
        window = a[max(0, i - width) : i + 1]
        scratch = np.empty(len(window))
        scratch[:] = window - window.mean()
        out[i] = np.dot(scratch, window) + np.abs(scratch).max()
    return out


@agrees_on((30,))
def test_a_step_that_varies(n):
    is_prime = np.ones(n, dtype=bool)
    is_prime[:2] = False
    for i in range(2, n):
        if is_prime[i]:
            is_prime[i * i :: i] = False
    return np.nonzero(is_prime)[0]


@agrees_on((GRID, np.array([3, -1, 0])))
def test_masks_and_gathers(a, rows):
    picked, large = a[rows], a[a > 15]
    a[a < 3] = -1
    a[rows, 1] = (7, 8, 9)
    return picked, large


def smoothed(u):
    out = u.copy()
    for i in range(1, len(u) - 1):
        out[i] = sum(WEIGHTS[k] * u[i + k - 1] for k in range(3))
    return out


@agrees_on((ROW**2, 3), (ROW**2, 0))
def test_an_array_that_is_replaced_in_a_loop(u, steps):
    for _ in range(steps):
        u = smoothed(u)
    return u


@agrees_on((GRID, 2))
def test_shapes_from_lists(a, k):
    sizes = []
    for size in a.shape:
        sizes.append(size * k)
    big = np.ones(sizes, a.dtype)
    return (
        big.reshape(-1, k),
        [a.sum(axis=axis) for axis in range(a.ndim)],
        np.array([sizes, [1, 2]]),
    )


@agrees_on((ROW,), (ROW[:4],), (ROW[:5],))
def test_other_numpy_functions(a):
    joined = np.concatenate([a, np.arange(3), np.linspace(0, 1, len(a))])
    return np.sort(-joined), np.roll(a, 2), np.diff(a), np.stack((a, a)), np.flip(a), a.tolist()


@agrees_on((np.zeros(2, np.uint8), 255), (np.zeros(2, np.uint8), 256))
def test_a_python_int_must_fit_its_array(a, k):
    a[0] = 3.7
    a[1] = k


@agrees_on((GRID, 1), (GRID, 3))
def test_a_tuple_that_is_built_has_a_subscript_for_each_axis(a, k):
    a[tuple(size - k for size in a.shape)] = -1
    key = [slice(None)] * a.ndim
    key[1] = k
    a[tuple(key)] += 1
    position = [0] * a.ndim
    position[k % 2] = 2
    return a[tuple(position)], a[position], a[tuple(slice(0, size - k) for size in a.shape)]


@agrees_on((GRID, 0), (GRID, 1), (GRID, -1))
def test_an_axis_may_be_an_argument(a, axis):
    key = [slice(None)] * a.ndim
    key[axis] = 2
    return a[tuple(key)], a.sum(axis=axis)


@agrees_on((GRID,), (GRID.T,))
def test_reshapes_of_strided_arrays(a):
    a[:, 1].reshape(-1, 1)[1, 0] = 7
    kept = np.diagonal(a).copy()
    for i in range(4):
        a[i, :4] = np.diagonal(a) + 1
    return kept, a.T.reshape(-1), a[:, ::2].ravel()


def writes_through_flat(a):
    a[:, :2].flat[3] = 99


def writes_through_reshape(a):
    a[:, :4:2].reshape(2, 2, 2)[0, 1, 1] = 99


def reads_a_diagonal_as_it_changes(a):
    diagonal = np.diagonal(a)
    for i in range(1, 4):
        a[i, i] += diagonal[i - 1]


@pytest.mark.parametrize(
    "function", [writes_through_flat, writes_through_reshape, reads_a_diagonal_as_it_changes]
)
def test_a_copy_does_not_pass_for_a_view_that_is_written(function):
    with pytest.raises(eqsat.Error, match="NumPy may give a view here"):
        eqsat.script(function)(GRID.copy())


@agrees_on((GRID,))
def test_in_place_products_and_comparisons_with_objects(a):
    part = a[:, :3]
    part @= np.eye(3, dtype=a.dtype) * 2
    a.astype(a.dtype, copy=False)[0, 0] = 5
    for position, value in np.ndenumerate(a):
        a[position] = value + position[1]
    return a == None, [a[0, 0]] == [a[0, 1]]  # noqa: E711


@agrees_on((ROW,))
def test_a_number_gains_no_axis_in_a_reduction(a):
    x = a[1]
    return x.max(keepdims=True), np.sum(x, axis=()), np.argmax(x, keepdims=True), x.cumsum()


@agrees_on((ROW,))
def test_a_new_array_without_axes_stays_an_array(a):
    return np.pad(a[1], 1)
