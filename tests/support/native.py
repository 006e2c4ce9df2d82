"""Runs a module's text both natively and in the interpreter."""

import copy
import textwrap

import numpy as np

from eqsat.ir.interpreter.statements import execute
from eqsat.ir.text.module_parser import parse_module
from eqsat.llvm import compile_module


def module_of(text, externals=None):
    return parse_module(textwrap.dedent(text).strip(), externals=externals)


def kernel_of(text, externals=None, **options):
    return compile_module(module_of(text, externals), **options)


def outcome(run, arguments):
    """What a call returns or raises, and what it leaves in copies of its arguments."""
    arguments = copy.deepcopy(arguments)
    try:
        result = run(*arguments)
    except (ArithmeticError, IndexError, ValueError) as error:
        return type(error), []
    return None, [*(result if isinstance(result, tuple) else [result]), *arguments]


def assert_agrees(text, *calls, **options):
    """Each of `calls` is a tuple of arguments. Returns the kernel."""
    module = module_of(text)
    kernel = compile_module(module, **options)
    for arguments in calls:
        expected_error, expected = outcome(lambda *each: execute(module, *each), arguments)
        error, actual = outcome(kernel, arguments)
        assert error is expected_error
        for got, wanted in zip(actual, expected, strict=True):
            np.testing.assert_array_equal(got, wanted)
    return kernel


def whole_numbers(shape, dtype, low=0, high=9):
    """Small values, whose sums are exact in any order."""
    return np.random.default_rng(0).integers(low, high, shape).astype(dtype)
