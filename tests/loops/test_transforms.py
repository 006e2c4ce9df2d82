"""Each step keeps the result of a nest for which it is legal, and refuses what is malformed."""

import numpy as np
import pytest

from eqsat import ScheduleError, parse
from eqsat.ir import tensors
from eqsat.ir.interpreter.statements import execute
from eqsat.ir.statements import Allocate, For, Free, walk
from eqsat.ir.verifier import verify
from eqsat.loops import transforms
from eqsat.loops.lowering import lower
from eqsat.loops.rewriting import find_buffer, stores_in
from eqsat.loops.transforms import Step

X = np.arange(35).reshape(5, 7) ** 2 % 11
CENTRED = "x - sum(x, axis=1, keepdims=True)"


def plain(text, declared="int64[5, 7]"):
    term = parse(text, {"x": declared})
    return lower([term.vars["x"]], [term])


def scheduled(function, *steps):
    expected = execute(function, X)
    for transform, *args in steps:
        function = transform(function, *args)
        verify(function)
        np.testing.assert_array_equal(execute(function, X), expected)
    return function


def loops(function):
    return [stmt.var.name for stmt in walk(function.body) if isinstance(stmt, For)]


@pytest.mark.parametrize("declared", ["int64[5, 7]", "int64[n, m]"])
@pytest.mark.parametrize("factor", [1, 3, 7, 9])
def test_split_reorder_and_flatten(declared, factor):
    function = scheduled(
        plain("x * 2", declared),
        (transforms.split, "j", factor),
        (transforms.reorder, "jo", "i"),
        (transforms.flatten, "jo", "i"),
    )
    assert loops(function) == ["jo_i", "ji"]


@pytest.mark.parametrize("declared", ["int64[5, 7]", "int64[n, m]"])
def test_flatten_does_not_divide_what_counts_through_all_the_loops(declared):
    x = parse("x", {"x": declared})
    places = tensors.reshape(tensors.ramp(0, 1, x.shape[0] * x.shape[1]), x.shape)
    function = scheduled(lower([x], [x + places]), (transforms.flatten, "i", "j"))
    assert "] + i_j\n" in str(function)


def test_a_split_factor_may_be_computed_from_sizes():
    function = scheduled(plain("x * 2", "int64[n, m]"), (transforms.split, "i", "max(m // 3, 1)"))
    assert "range(min(tile, n - io * tile)" in str(function)


def test_fusing_rows_lets_a_temporary_shrink_to_one_tile():
    function = scheduled(
        plain(CENTRED),
        (transforms.split, "i0", 2),
        (transforms.split, "i1", 2),
        (transforms.fuse, "i0o", "i1o"),
        (transforms.compress, "total"),
    )
    assert find_buffer(function, "total").shape == (2,)


def test_distribute_frees_a_reduction_to_move_outwards():
    function = plain("sum(x, axis=0)")
    with pytest.raises(ScheduleError, match="distribute it first"):
        transforms.reorder(function, "i", "j")
    function = scheduled(function, (transforms.distribute, "j"), (transforms.reorder, "i", "j"))
    assert loops(function) == ["j1", "i", "j"]


@pytest.mark.parametrize("text", ["sum(x, axis=0)", "max(x, axis=0)", "sum(x)"])
def test_rfactor_and_accumulate(text):
    function = scheduled(
        plain(text),
        (transforms.split, "i", 2),
        (transforms.rfactor, "io"),
        (transforms.accumulate, "ii"),
    )
    assert find_buffer(function, "out_parts").shape[0] == 3


def test_accumulate_stores_a_fresh_total_once():
    function = scheduled(plain("sum(x, axis=1)"), (transforms.accumulate, "j"))
    stores = [stmt for stmt in stores_in(function.body) if stmt.buffer.name == "out"]
    assert [store.combine for store in stores] == [None]


def test_cache_read_transposes():
    function = scheduled(plain("x * 2"), (transforms.cache_read, "x", "i", (1, 0)))
    assert find_buffer(function, "x_copy").shape == (7, 5)


def test_lifetimes():
    function = plain("cumsum(cumsum(cumsum(x, axis=0), axis=1), axis=0)")
    first = function.body.stmts[[type(s) for s in function.body.stmts].index(For)]
    dead = first.body.stmts[-1].body.stmts[-1].buffer.name
    function = scheduled(function, (transforms.reuse, "out", dead), (transforms.trim_lifetimes,))
    kinds = [
        type(s)
        for s in function.body.stmts
        if isinstance(s, For) or getattr(s, "buffer", X[0]).ndim == 2
    ]
    assert kinds == [Allocate, For, Allocate, For, For, Free]


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (Step(transforms.split, ("q", 2)), "no loop q; the loops are i0, j0, i1, j1"),
        (Step(transforms.split, ("i0", 0)), "must be positive"),
        (Step(transforms.reorder, ("i0", "j1")), "not inside one another"),
        (Step(transforms.flatten, ("j1", "i1")), "do not follow one another"),
        (Step(transforms.fuse, ("j0", "j1")), "not in one block"),
        (Step(transforms.fuse, ("i1", "i0")), "do not follow one another"),
        (Step(transforms.distribute, ("i1",)), "one side would be empty"),
        (Step(transforms.rfactor, ("j1",)), "combines into no fixed element"),
        (Step(transforms.compress, ("total",)), "no one loop holds all its uses"),
        (Step(transforms.compress, ("x",)), "it is an argument"),
        (Step(transforms.cache_read, ("total", "i0")), "also writes it"),
        (Step(transforms.reuse, ("out", "total")), "may not fit"),
    ],
    ids=str,
)
def test_malformed_steps_are_refused(step, message):
    with pytest.raises(ScheduleError, match=message):
        step(plain(CENTRED))


def test_a_step_prints_as_its_call():
    step = Step(transforms.split, ("y", 32), {"names": ("yo", "yi")})
    assert str(step) == 'split("y", 32, names=("yo", "yi"))'
