"""Atomics, barriers, allocating calls, quantised buffers and GPU axes, run both ways."""

from functools import partial

import numpy as np
import pytest

import eqsat
from eqsat.ir.interpreter.statements import execute
from eqsat.ir.text.module_parser import parse_module
from eqsat.llvm import compile_module

EXTERNALS = {"unique": lambda x: np.unique(x, return_counts=True), "halved": lambda x: x / 2}


@pytest.fixture(params=["interpreted", "native"])
def runner(request):
    def run(text):
        module = parse_module(text, externals=EXTERNALS)
        assert parse_module(str(module), externals=EXTERNALS) == module
        return compile_module(module) if request.param == "native" else partial(execute, module)

    return run


def test_atomic_adds_under_gpu_axes(runner):
    histogram = runner("""
def histogram(x: uint8[n, m], counts: int64[256]):
    for i in parallel(n, axis="block.x"):
        for j in parallel(m, axis="thread.x"):
            atomic_add(counts[index(x[i, j])], 1)
""")
    x, counts = np.random.default_rng(0).integers(0, 256, (13, 7), np.uint8), np.zeros(256, int)
    histogram(x, counts)
    np.testing.assert_array_equal(counts, np.bincount(x.ravel(), minlength=256))


@pytest.mark.parametrize("size", [0, 1, 13])
def test_every_iteration_ends_a_phase_before_any_starts_the_next(runner, size):
    reverse = runner("""
def reverse(x: int64[n], count: int64[1]):
    for i in parallel(index(count[0])):
        mine: int64 = x[i]
        theirs = allocate(int64[2])
        theirs[1] = x[n - 1 - i]
        barrier()
        x[i] = theirs[1]
        barrier()
        atomic_add(count[0], x[n - 1 - i] - mine - 1)
""")
    x, count = np.arange(size) ** 2, np.array([size])
    reverse(x, count)
    assert (x.tolist(), count[0]) == ([k * k for k in reversed(range(size))], 0)


@pytest.mark.parametrize("values", [[], [3, 1, 3, 3, 7]])
def test_a_call_allocates_results_of_a_size_that_it_finds(runner, values):
    weighted = runner("""
def weighted(x: int64[n]):
    external_allocate("unique", [x], values=int64[k], counts=int64[k])
    for i in range(k):
        values[i] = values[i] * counts[i]
    free(counts)
    return values
""")
    expected = [value * values.count(value) for value in sorted(set(values))]
    assert weighted(np.array(values, np.int64)).tolist() == expected


@pytest.mark.parametrize("declared", ["float32[k]", "float64[k, k]", "float64[2]"])
def test_a_result_of_another_type_is_an_error(runner, declared):
    call = runner(f'def f(x: float64[3]):\n    external_allocate("halved", [x], y={declared})')
    with pytest.raises(eqsat.Error, match="halved gave"):
        call(np.ones(3))


QUANTISED = """
def relu(x: uint8[n] @ quantized(0.25, 128), y: int8[n] @ quantized(0.1, -3), z: float32[n]):
    tmp = allocate(uint8[n] @ quantized(0.5, 10))
    for i in range(n):
        tmp[i] = max(dequantize(x[i]), -2.0)
    for j in vector(n):
        y[j] = dequantize(tmp[j]) + z[j]
"""


def quantized(values, scale, zero_point, dtype):
    steps = np.rint(values / np.float32(scale)) + zero_point
    return np.clip(steps, np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)


def check_quantised(run):
    x, y = np.arange(256, dtype=np.uint8), np.empty(256, np.int8)
    z = np.linspace(-15, 1, 256, dtype=np.float32)
    run(x, y, z)
    tmp = quantized(np.maximum((x.astype(np.float32) - 128) * 0.25, -2), 0.5, 10, np.uint8)
    expected = quantized((tmp.astype(np.float32) - 10) * 0.5 + z, 0.1, -3, np.int8)
    np.testing.assert_array_equal(y, expected)


def test_quantised_buffers_round_and_saturate(runner):
    check_quantised(runner(QUANTISED))


def test_quantisation_fuses_with_its_neighbours():
    inlined = eqsat.schedule(QUANTISED).inline("tmp")
    assert inlined.loops == ("j",)
    check_quantised(inlined.compile())
    kernel = eqsat.compile("quantize(dequantize(x, 0.5, 3) * 2, 0.25, 1)", vars={"x": "uint8[9]"})
    assert str(kernel).count("allocate") == 1
    x = np.arange(0, 90, 10, dtype=np.uint8)
    np.testing.assert_array_equal(kernel(x), quantized(x - np.float32(3), 0.25, 1, np.uint8))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("barrier()", "directly in a parallel loop"),
        ("for i in range(3): barrier()", "only a parallel loop"),
        ("for i in parallel(3):\n        barrier()\n        continue", "reach the barrier"),
        ("for i in range(3, axis='block.x'): pass", "only a parallel loop"),
        ("for i in parallel(3, axis='warp'): pass", "an axis is one of"),
        ("external_allocate('halved', [x], y=float64[k + 1])", "whole size"),
        ("q = allocate(float32[3] @ quantized(1.0, 0))", "8 or 16 bits"),
        ("q = allocate(uint8[3] @ quantized(0.0, 0))", "positive"),
        ("q = allocate(uint8[3] @ quantized(1.0, 256))", "does not fit"),
        ("x[0] = dequantize(x[1])", "not an element of a quantised buffer"),
    ],
)
def test_misuse_is_an_error_at_its_line(text, cause):
    with pytest.raises(eqsat.ParseError, match=rf"<module>:[23]:.*{cause}"):
        parse_module(f"def f(x: float64[3]):\n    {text}", externals=EXTERNALS)
