"""What the automatic schedule promises: small scratch, accurate sums, and steps that replay."""

import math
import os
import subprocess
import sys
from functools import reduce

import numpy as np
import pytest

from eqsat import ops, parse
from eqsat.api.kernel import Kernel
from eqsat.ir import declare, tensors
from eqsat.ir.statements import Allocate, For, LoopKind, walk
from eqsat.ir.verifier import verify
from eqsat.llvm import compile_module, host_vector_bytes
from eqsat.loops.auto import auto_schedule
from eqsat.loops.auto.sections import NESTS_PER_SECTION
from eqsat.loops.lowering import lower

SHIFTED = "exp(x - max(x, axis={0}, keepdims=True))"
SOFTMAX = f"{SHIFTED} / sum({SHIFTED}, axis={{0}}, keepdims=True)"
DISTANCES = "sqrt(sum((x[:, None, :] - x[None, :, :]) ** 2, axis=2))"
ROWS = "(x[:, :-2] + x[:, 1:-1] + x[:, 2:]) / 3"
BLUR = f"rows = {ROWS}\n(rows[:-2] + rows[1:-1] + rows[2:]) / 3"
CASES = [
    (SOFTMAX.format(1), "float32[2000, 500]"),
    (SOFTMAX.format(0), "float32[2000, 500]"),
    (SOFTMAX.format(1), "float32[8, 20, 100, 100]"),
    ("(x - mean(x, axis=0)) / std(x, axis=0)", "float64[50000, 20]"),
    ("x / sqrt(sum(x * x, axis=1, keepdims=True))", "float64[300000, 3]"),
    (DISTANCES, "float32[1000, 16]"),
    (f"argmin({DISTANCES} + x[:, :1], axis=1)", "float32[1000, 16]"),
    ("cumsum(x, axis=0)", "float64[1000, 1000]"),
    (BLUR, "float32[2000, 500]"),
]


def plain(text, declared):
    term = parse(text, {"x": declared})
    return lower([term.vars["x"]], [term])


def loops(function, kind):
    return [stmt for stmt in walk(function.body) if isinstance(stmt, For) and stmt.kind is kind]


@pytest.mark.parametrize(("text", "declared"), CASES)
def test_large_nests_get_threads_vectors_and_only_small_scratch(text, declared):
    function, _ = auto_schedule(plain(text, declared), 32)
    assert loops(function, LoopKind.PARALLEL)
    assert loops(function, LoopKind.VECTOR)
    buffers = [stmt.buffer for stmt in walk(function.body) if isinstance(stmt, Allocate)]
    assert sum(math.prod(each.shape) for each in buffers if each.name != "out") < 50_000


@pytest.mark.parametrize(("text", "declared"), [*CASES, (SOFTMAX.format(1), "float32[n, m]")])
def test_the_recorded_steps_rebuild_the_schedule(text, declared):
    start = plain(text, declared)
    function, steps = auto_schedule(start, 32)
    assert reduce(lambda each, step: step(each), steps, start) == function


def test_small_nests_stay_on_one_thread():
    function, _ = auto_schedule(plain(SOFTMAX.format(1), "float32[8, 100]"), 32)
    assert not loops(function, LoopKind.PARALLEL)


def test_a_small_operand_is_transposed_to_vectorise_the_long_axis():
    function, steps = auto_schedule(plain(DISTANCES, "float32[1000, 16]"), 32)
    assert str(steps[0]).startswith('cache_read("x", "i0", (1, 0)')
    assert all(loop.stop.value % 1000 == 0 for loop in loops(function, LoopKind.VECTOR))


def test_large_temporaries_share_memory():
    text = "cumsum(cumsum(cumsum(cumsum(x, axis=0), axis=1), axis=0), axis=1)"
    function, _ = auto_schedule(plain(text, "float64[500, 500]"), 32)
    buffers = [stmt.buffer for stmt in walk(function.body) if isinstance(stmt, Allocate)]
    assert sum(buffer.shape == (500, 500) for buffer in buffers) == 2


@pytest.mark.parametrize("is_symbolic", [False, True])
@pytest.mark.parametrize(
    ("shape", "axis"),
    [
        ((3_000_000,), 0),
        ((20, 150_000), 1),
        ((1_000_000, 3), 0),
        ((100_000, 32), 0),
        ((1000, 2000), 0),
        ((300, 20, 500), (0, 2)),
    ],
)
def test_float_sums_are_as_accurate_as_pairwise_ones(shape, axis, is_symbolic):
    sizes = [f"n{k}" if is_symbolic else str(size) for k, size in enumerate(shape)]
    kernel = Kernel(plain(f"sum(x, axis={axis})", f"float32[{', '.join(sizes)}]"))
    for value in np.float32([0.1, 1 / 3, 1.7]):
        totals = kernel(np.full(shape, value))
        count = math.prod(shape) // np.size(totals)
        exact = float(value) * count
        assert np.abs(np.float64(totals) - exact).max() <= math.log2(count) * 2.0**-24 * exact


def test_sums_have_the_same_bits_for_any_number_of_threads():
    program = """
import eqsat, numpy as np
from eqsat.api.kernel import Kernel
from eqsat.loops.lowering import lower
x = np.random.default_rng(0).standard_normal((30_000, 40)).astype("f4")
table = eqsat.var("x", "float32", ("n", 40))
sums = Kernel(lower([table], [eqsat.ops.sum(table, axis) for axis in (None, 0, 1)]))
print([each.tobytes().hex() for each in sums(x)])
"""
    environments = [{**os.environ, "EQSAT_NUM_THREADS": count} for count in ("1", "5")]
    alone, shared = (
        subprocess.check_output([sys.executable, "-c", program], env=env) for env in environments
    )
    assert alone == shared


@pytest.mark.parametrize("declared", ["float64[701, 203]", "float64[n, m]"])
@pytest.mark.parametrize("in_place", [False, True])
def test_a_chain_of_stencils_is_computed_tile_by_tile(declared, in_place):
    def smoothed(u):
        for _ in range(3):
            u = (u[2:, 1:-1] + u[:-2, :-2] + u[1:-1, 2:]) / 3
        return u

    x = declare({"x": declared, "n": (9, None), "m": (9, None)})["x"]
    values = np.random.default_rng(0).random((701, 203))
    expected = smoothed(values)
    if in_place:
        updated = tensors.update_slice(x, smoothed(x), (3, 3), (1, 1))
        kernel = Kernel(lower([x], [], updates={x: updated}))
        kernel(values)
        np.testing.assert_array_equal(values[3:-3, 3:-3], expected)
    else:
        kernel = Kernel(lower([x], [smoothed(x)]))
        _, steps = auto_schedule(kernel.plain, 32)
        assert sum(str(step).startswith("fuse_into") for step in steps) == 2
        np.testing.assert_array_equal(kernel(values), expected)


@pytest.mark.parametrize("declared", ["int64[300, 200]", "int64[n, m]"])
def test_a_long_function_is_scheduled_in_sections(declared):
    term = x = declare({"x": declared})["x"]
    expected = values = np.random.default_rng(0).integers(0, 99, (300, 200))
    for axis in [0, 1, 1] * 9:
        term = (term + ops.sum(term, axis=axis, keepdims=True)) % 101 + x
        expected = (expected + expected.sum(axis=axis, keepdims=True)) % 101 + values
    start = lower([x], [term])
    assert sum(isinstance(stmt, For) for stmt in start.body.stmts) > NESTS_PER_SECTION
    function, _ = auto_schedule(start, host_vector_bytes())
    verify(function)
    np.testing.assert_array_equal(compile_module(function)(values), expected)
