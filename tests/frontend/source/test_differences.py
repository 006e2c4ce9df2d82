"""Where the compiled form holds a value otherwise than CPython, it agrees or shows the line."""

import numpy as np
import pytest
from support.scripting import agrees_on

import eqsat

GRID = np.arange(12.0).reshape(3, 4)


def bump(a):
    a += 1


def sets_the_element(a):
    a[()] = 2


def bumps_in_a_call(a):
    bump(a if a > 0 else a + 1)


def names_it_as_out(a):
    np.add(a, 1, out=a)


@pytest.mark.parametrize("function", [bump, sets_the_element, bumps_in_a_call, names_it_as_out])
def test_a_write_to_an_array_with_no_dimensions_is_refused(function):
    with pytest.raises(eqsat.Error, match=r"(?s)test_differences.*no dimensions"):
        eqsat.script(function)(np.array(1.0))


@agrees_on((np.array(1.5),), (np.float64(2),))
def test_an_array_with_no_dimensions_is_read(a):
    twice, element = a * 2, a[()]
    twice += a
    element += 1
    return twice, element


@agrees_on((0,), (1,), (2,), (3,))
def test_an_array_takes_its_dtype_from_what_the_list_holds(n):
    items = []
    for k in range(n):
        items.append(True if k == 0 else k if k == 1 else 0.5)
    return np.array(items), np.asarray([[1, 2.5 if n else 2]]) * 2


def flattened(a):
    return a[:, ::2].reshape(-1)


def writes_in_a_call(a):
    bump(a[:, ::2].reshape(-1))


def writes_a_result(a):
    flattened(a)[0] = 9


def writes_through_a_list(a):
    rows = [a[:, ::2].reshape(-1)]
    rows[0][0] = 9


def writes_a_reassigned_variable(a):
    row = a[0]
    if a[0, 0] == 0:
        row = a[:, ::2].reshape(-1)
    row[1] = 9


def changes_the_source_in_a_call(a):
    flat = a[:, ::2].reshape(-1)
    bump(a)
    return flat[0]


@pytest.mark.parametrize(
    "function",
    [
        writes_in_a_call,
        writes_a_result,
        writes_through_a_list,
        writes_a_reassigned_variable,
        changes_the_source_in_a_call,
    ],
)
def test_a_write_that_would_show_a_copy_is_followed(function):
    with pytest.raises(eqsat.Error, match="NumPy may give a view here"):
        eqsat.script(function)(GRID.copy())


@agrees_on((GRID,))
def test_writes_that_cannot_show_a_copy(a):
    own, total = flattened(a).copy(), sum(flattened(a))
    bump(own)
    bump(a)
    return own, total


@agrees_on((GRID,))
def test_the_items_of_a_returned_tuple_are_told_apart(a):
    def with_room(grid):
        return grid.T.ravel(), np.zeros(3)

    flat, room = with_room(a)
    room[0] = 1
    return flat, room


def reads_after_writing_the_other(source, target):
    flat = source[:, ::2].reshape(-1)
    target[0, 0] = 9
    return flat[0]


def test_a_copy_needs_its_source_apart_from_what_is_written():
    scripted, grid = eqsat.script(reads_after_writing_the_other), GRID.copy()
    assert [scripted(grid, GRID.copy()) for _ in range(2)] == [0, 0]
    for call in [
        lambda: scripted(grid, grid),
        lambda: eqsat.script(lambda a: scripted(a, a))(grid),
        lambda: eqsat.script(lambda arrays, b: scripted(arrays[0], b))([grid], grid[:1]),
    ]:
        with pytest.raises(eqsat.Error, match="NumPy may give a view here"):
            call()
    assert grid[0, 0] == 0


def test_a_reshaped_array_with_no_dimensions_is_a_copy():
    def write(a):
        a.reshape(1)[0] = 5

    with pytest.raises(eqsat.Error, match="NumPy may give a view here"):
        eqsat.script(write)(np.array(1.0))


@agrees_on((GRID,))
def test_an_axis_from_an_array_of_a_list(a):
    axes = [0]
    return a.sum(axis=np.array(axes)[0])
