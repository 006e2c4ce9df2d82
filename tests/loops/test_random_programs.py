"""Random tensor programs, in random layouts, against NumPy."""

import numpy as np
import pytest
from support.random_tensors import RandomProgram

from eqsat.api.kernel import Kernel
from eqsat.api.traced_kernels import layout_of
from eqsat.ir.interpreter.statements import execute
from eqsat.ir.verifier import verify
from eqsat.llvm import compile_module, host_vector_bytes
from eqsat.loops.auto import auto_schedule
from eqsat.loops.lowering import lower


def lowered(program, updates=None):
    layouts = {expr: layout_of(value) for expr, value in program.inputs if expr.shape}
    params, results = [[expr for expr, _ in pairs] for pairs in (program.inputs, program.results)]
    return lower(params, results, layouts=layouts, updates=updates)


def check(program, run):
    arguments = [value if value.ndim else value[()] for _, value in program.inputs]
    returned = run(*arguments)
    results = returned if isinstance(returned, tuple) else (returned,)
    for actual, (_, expected) in zip(results, program.results, strict=True):
        np.testing.assert_array_equal(actual, expected, strict=True)
        others = [each for each in (*arguments, *results) if each is not actual]
        assert not any(np.may_share_memory(actual, other) for other in others)


@pytest.mark.parametrize("seed", range(100))
def test_plain_nests_mean_what_numpy_computes(seed):
    program = RandomProgram(seed, most=40)
    function = lowered(program)
    verify(function)
    check(program, lambda *arguments: execute(function, *arguments))


@pytest.mark.parametrize("seed", range(70))
def test_scheduled_kernels_agree_with_numpy(seed):
    program = RandomProgram(seed, most=200_000 if seed % 4 else 300)
    function, _ = auto_schedule(lowered(program), host_vector_bytes())
    verify(function)
    check(program, compile_module(function).entry)


@pytest.mark.parametrize("seed", range(1000, 1030))
def test_arguments_are_updated_as_if_all_reads_came_first(seed):
    program = RandomProgram(seed, most=50_000)
    updates, expected = {}, []
    for param, array in program.inputs:
        same = [pair for pair in program.pool if pair.expr.shape == param.shape]
        if param.shape and same:
            updates[param] = same[-1].expr
            expected.append((array, same[-1].value.copy()))
    program.results = [pair._replace(value=pair.value.copy()) for pair in program.results]
    check(program, Kernel(lowered(program, updates)).entry)
    for array, value in expected:
        np.testing.assert_array_equal(array, value)
