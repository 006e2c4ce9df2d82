"""What lowering stores, what it recomputes, and NumPy's results at the edges."""

import numpy as np
import pytest

from eqsat import ops, parse, var
from eqsat.api.kernel import Kernel
from eqsat.errors import DomainError, LimitError, OutOfRangeError
from eqsat.ir import make, postorder, tensors
from eqsat.ir.interpreter.statements import execute
from eqsat.ir.statements import Allocate, ExternalCall, For, Return, walk
from eqsat.loops.lowering import lower

RANDOM = np.random.default_rng(0)


def lowered(*texts, updates=(), **declared):
    terms = [parse(text, declared) for text in texts]
    params = [parse(name, declared) for name in declared]
    updates = {parse(name, declared): parse(text, declared) for name, text in dict(updates).items()}
    return lower(params, terms, updates=updates)


def run(text, **arrays):
    declared = {name: f"{a.dtype}{list(a.shape)}" for name, a in arrays.items()}
    return Kernel(lowered(text, **declared))(*arrays.values())


def nests(function):
    return [stmt for stmt in function.body.stmts if isinstance(stmt, For)]


def temporaries(function):
    (returned,) = [stmt for stmt in function.body.stmts if isinstance(stmt, Return)]
    allocated = [stmt.buffer for stmt in walk(function.body) if isinstance(stmt, Allocate)]
    return [buffer.shape for buffer in allocated if buffer not in postorder(returned.values)]


def operators(function):
    reads = [expr for stmt in walk(function.body) for expr in stmt.reads]
    return [node.op for node in postorder(reads)]


def test_results_share_one_nest_and_what_they_have_in_common():
    function = lowered("exp(x) + 1", "exp(x) * x", "sum(exp(x))", x="float32[n]")
    assert len(nests(function)) == 1
    assert temporaries(function) == []
    assert operators(function).count("exp") == 1


def test_a_broadcast_operand_is_computed_once():
    function = lowered("exp(row) * x", row="float64[500]", x="float64[400, 500]")
    assert temporaries(function) == [(500,)]


def test_a_cheap_formula_is_recomputed_rather_than_stored():
    function = lowered("(x - y) / sum((x - y) ** 2)", x="float64[n]", y="float64[n]")
    assert all(shape == () for shape in temporaries(function))


def test_a_costly_formula_waits_in_the_result():
    function = lowered("exp(x) / sum(exp(x))", x="float64[n]")
    assert all(shape == () for shape in temporaries(function))
    assert operators(function).count("exp") == 1


@pytest.mark.parametrize("shape", ["40, 50", "n, m"])
def test_joined_parts_become_loops_and_no_element_is_tested(shape):
    function = lowered("concatenate([x, x * 2], axis=1) + 1", x=f"int32[{shape}]")
    assert temporaries(function) == []
    assert "where" not in operators(function)


@pytest.mark.parametrize("count", range(4))
def test_joined_parts_may_be_empty(count):
    function = lowered("concatenate([x[:2], x, x[-1:]], axis=0) + 1", x="int32[n]")
    x = np.arange(count, dtype="i4")
    np.testing.assert_array_equal(execute(function, x), np.concatenate([x[:2], x, x[-1:]]) + 1)


@pytest.mark.parametrize("count", range(5))
def test_a_cut_that_divides_by_a_size_is_safe_for_empty_arrays(count):
    turn = "-3 % max(n, 1)"
    parts = (
        f"strided_slice(x, ({turn},), (1,), (n - {turn},)), strided_slice(x, (0,), (1,), ({turn},))"
    )
    function = lowered(f"concatenate([{parts}], axis=0) - x", x="int32[n]")
    x = np.arange(count, dtype="i4")
    np.testing.assert_array_equal(execute(function, x), np.roll(x, 3) - x)


def test_a_scan_over_interleaved_parts_keeps_its_order():
    x = np.arange(6).reshape(6, 1)
    result = run("cumsum(reshape(concatenate([x, x * x], axis=1), (12,)))", x=x)
    np.testing.assert_array_equal(result, np.hstack([x, x * x]).cumsum())


def test_a_stencil_reads_through_padding():
    text = """
rows = concatenate([x[:1], x, x[-1:]], axis=0)
p = concatenate([rows[:, :1], rows, rows[:, -1:]], axis=1)
p[:-2, :-2] + p[:-2, 2:] + p[2:, :-2] + p[2:, 2:] + p[1:-1, :-2] + p[1:-1, 2:] + p[2:, 1:-1]"""
    assert temporaries(lowered(text.strip(), x="float32[500, 600]")) == []


def test_a_reshape_costs_no_division():
    function = lowered("reshape(transpose(x, (1, 0, 2)), (30, 8)) * 2", x="int32[5, 6, 8]")
    assert not {"floordiv", "mod"} & set(operators(function))


def test_a_flattened_array_is_read_backwards():
    function = lowered("reshape(x.T, (-1,))[::-1] * 2", x="int32[n, m]")
    x = np.arange(12, dtype="i4").reshape(3, 4)
    np.testing.assert_array_equal(Kernel(function)(x), x.T.ravel()[::-1] * 2)


@pytest.mark.parametrize(
    ("left", "right", "calls"),
    [
        ("float32[64, 64]", "float32[64, 64]", 1),
        ("float32[9000, 3]", "float32[3, 3]", 0),
        ("float64[900, 900]", "float64[900]", 0),
        ("int64[64, 64]", "int64[64, 64]", 0),
    ],
)
def test_only_large_float_matrix_products_go_to_blas(left, right, calls):
    function = lowered("a @ b", a=left, b=right)
    assert sum(isinstance(stmt, ExternalCall) for stmt in function.body.stmts) == calls
    assert temporaries(function) == []


def test_a_product_with_a_transpose_copies_nothing():
    a = RANDOM.integers(0, 5, (70, 40)).astype("f8")
    assert temporaries(lowered("max(a @ a.T, 100.0)", a="float64[70, 40]")) == []
    np.testing.assert_array_equal(run("max(a @ a.T, 100.0)", a=a), np.maximum(a @ a.T, 100))


@pytest.mark.parametrize("name", ["argmin", "argmax"])
@pytest.mark.parametrize("shape", [(50, 9), (3, 70_001), (70_001, 2)])
@pytest.mark.parametrize("axis", [0, 1])
def test_the_first_extreme_or_nan_is_found(name, shape, axis):
    x = RANDOM.integers(-3000, 3000, shape).astype("f4")
    x[2, 1] = x[2, -1] = np.nan
    x[0, -1] = -np.inf
    np.testing.assert_array_equal(run(f"{name}(x, axis={axis})", x=x), getattr(x, name)(axis))


@pytest.mark.parametrize(
    ("shape", "declared"),
    [
        ((102_400,), "102400"),
        ((100_003,), "100003"),
        ((100_003,), "n"),
        ((7,), "n"),
        ((256,), "n"),
        ((200, 700), "200, 700"),
        ((20_001, 5), "n, 5"),
        ((3, 20_001), "3, 20001"),
        ((3, 50, 301), "3, 50, 301"),
        ((30, 70), "n, m"),
    ],
)
def test_the_first_extreme_of_a_long_array_is_found(shape, declared):
    kernel = Kernel(lowered("argmax(x * 2)", x=f"float64[{declared}]"))
    count = np.prod(shape)
    for places in ([0, -1], [-1], [count // 2, count // 2 + 2, -1]):
        for special in (9.0, np.nan):
            x = RANDOM.random(shape)
            x.flat[places] = special
            assert kernel(x) == x.argmax()


def test_an_empty_vector_has_no_first_extreme():
    with pytest.raises(DomainError, match="empty axis"):
        Kernel(lowered("argmin(x)", x="int32[n]"))(np.zeros(0, "i4"))


@pytest.mark.parametrize("shift", [1, 7, 50, 1999, 1949])
def test_a_flattened_table_is_rolled_without_a_copy(shift):
    flat = "reshape(x, (-1,))"
    text = f"reshape(concatenate([{flat}[-{shift}:], {flat}[:-{shift}]], axis=0), (40, 50)) - x"
    function = lowered(text, x="int32[40, 50]")
    assert temporaries(function) == []
    x = RANDOM.integers(0, 99, (40, 50), "i4")
    np.testing.assert_array_equal(Kernel(function)(x), np.roll(x, shift) - x)


def test_short_floats_are_summed_in_float32():
    x = np.ones(5000, "f2")
    assert run("sum(x)", x=x) == x.sum() == 5000
    np.testing.assert_array_equal(run("cumsum(x)", x=x), x.cumsum(), strict=True)


@pytest.mark.parametrize("count", [63, 128, 32_767, 32_769, 70_000])
def test_sums_of_small_integers_do_not_wrap(count):
    for value in (np.uint16(65_535), np.int16(-32_768), np.uint8(255), np.True_):
        x = np.full(count, value)
        np.testing.assert_array_equal(run("sum(x)", x=x), x.sum(), strict=True)


@pytest.mark.parametrize("count", [1, 3, 40])
def test_sums_of_negative_zeros_have_numpys_sign(count):
    x = np.full((2, count), -0.0)
    assert not np.signbit(run("sum(x, axis=1)", x=x)).any()
    assert np.signbit(run("cumsum(x, axis=1)", x=x)).all()


@pytest.mark.parametrize("text", ["x[at]", "(x * 2)[at]", "broadcast(x[0], (4,))[at]"])
def test_a_gather_checks_its_subscripts(text):
    x = np.arange(4.0)
    assert run(text, x=x, at=np.array([-4, 0])).tolist() == [0, 0]
    for outside in (4, -5):
        with pytest.raises(IndexError):
            run(text, x=x, at=np.array([0, outside]))


def test_symbolic_sizes_are_checked_before_memory_is_touched():
    with pytest.raises(DomainError, match="empty axis"):
        Kernel(lowered("max(x)", x="float64[n]"))(np.zeros(0))
    with pytest.raises(OutOfRangeError):
        Kernel(lowered("strided_slice(x, (2,), (1,), (3,))", x="float64[n]"))(np.zeros(4))


@pytest.mark.parametrize(
    ("text", "expected", "copies"),
    [
        ("x * 2", lambda x: x * 2, 0),
        ("x - max(x, axis=1, keepdims=True)", lambda x: x - x.max(1, keepdims=True), 0),
        ("x + x.T", lambda x: x + x.T, 1),
        ("update_slice(x, x[:-1], (1, 0), (1, 1))", lambda x: np.vstack([x[:1], x[:-1]]), 1),
    ],
)
def test_an_update_takes_a_copy_only_if_it_overlaps_its_reads(text, expected, copies):
    function = lowered(updates={"x": text}, x="int64[200, 200]")
    assert sum(200 in shape[1:] for shape in temporaries(function)) == copies
    x = RANDOM.integers(0, 99, (200, 200))
    wanted = expected(x)
    Kernel(function)(x)
    np.testing.assert_array_equal(x, wanted)


def test_an_array_filled_row_by_row_is_written_once():
    x = var("x", "int64", (40, 100))
    filled = x
    for row in range(1, 40):
        filled = tensors.update_slice(filled, filled[row - 1 : row] + x[row], (row, 0), (1, 1))
    function = lower([x], [filled])
    assert (40, 100) not in temporaries(function)
    assert operators(function).count("add") < 60
    values = RANDOM.integers(0, 99, (40, 100))
    np.testing.assert_array_equal(Kernel(function)(values), values.cumsum(0))


def test_chained_reshapes_keep_short_subscripts():
    term = x = var("x", "int64", (6, 35))
    expected = values = RANDOM.integers(0, 99, (6, 35))
    for _ in range(60):
        term = tensors.reshape(tensors.transpose(term), (6, 35)) + 1
        expected = expected.T.reshape(6, 35) + 1
    function = lower([x], [term])
    assert max(len(postorder(stmt.reads)) for stmt in walk(function.body)) < 200
    np.testing.assert_array_equal(Kernel(function)(values), expected)


def test_too_many_intermediate_arrays_are_refused():
    term = x = var("x", "int64", (100,))
    for _ in range(4001):
        term = ops.cumsum(term)
    with pytest.raises(LimitError, match="4,000 intermediate arrays"):
        lower([x], [term])


def test_a_deep_chain_is_cut_into_short_loops_and_computed_once():
    term = x = var("x", "float32", (100,))
    for _ in range(3000):
        term = ops.abs(term) - x
    function = lower([x], [term])
    assert operators(function).count("abs") == 3000
    assert max(len(postorder(stmt.reads)) for stmt in walk(function.body)) < 250


def test_two_chains_that_feed_each_other_are_not_computed_again_after_a_cut():
    first = second = x = var("x", "int32", (50,))
    one = other = values = RANDOM.integers(0, 99, 50, "i4")
    for _ in range(500):
        first, second = first * second + x, first ^ second
        one, other = one * other + values, one ^ other
    function = lower([x], [first, second])
    assert operators(function).count("mul") < 1100
    np.testing.assert_array_equal(Kernel(function)(values), (one, other))


@pytest.mark.parametrize("dtype", ["index", "int32"])
def test_a_scalar_subscript_that_is_in_range_has_no_check(dtype):
    declared = {"A": "float32[63, n]", "t": dtype}
    assert "wrap_index" not in str(lowered("A[t % 63] * 2", **declared))
    rows = np.arange(63 * 2, dtype=np.float32).reshape(63, 2)
    np.testing.assert_array_equal(Kernel(lowered("A[t % 63]", **declared))(rows, -1), rows[62])
    with pytest.raises(OutOfRangeError):
        Kernel(lowered("A[t % 64]", **declared))(rows, -1)


def test_cuts_at_unknown_places_do_not_pile_up_in_the_bounds_of_loops():
    array, places = var("a", "float64", [9]), [var("i"), var("j")]
    term, expected = array, np.arange(1.0, 10)
    for place in (None, places[0], None, None, places[1], None, None):
        values, start = (term[:-1], 1) if place is None else (array[:1], place)
        term = make("update_slice", [term, values], ((start,), (1,)))
    for place in (None, 3, None, None, 4, None, None):
        if place is None:
            expected[1:] = expected[:-1].copy()
        else:
            expected[place] = 1
    function = lower([array, *places], [term])
    stops = [stmt.stop for stmt in walk(function.body) if isinstance(stmt, For)]
    assert max(sum(n.op in ("min", "max") for n in postorder([stop])) for stop in stops) <= 8
    np.testing.assert_array_equal(Kernel(function)(np.arange(1.0, 10), 3, 4), expected)
