"""Compares a scripted function with CPython: results, their types, exceptions and side effects."""

import copy
import warnings
from functools import partial

import numpy as np
from support.programs import function_from

import eqsat
from eqsat.ir import postorder
from eqsat.ir.interpreter.statements import execute
from eqsat.ir.statements import ExternalCall, walk
from eqsat.ir.text.module_parser import parse_module
from eqsat.ir.verifier import verify
from eqsat.passes import PassManager, default_pipeline


def assert_same(got, expected, where="the result"):
    assert type(got) is type(expected), f"{where}: {got!r} is not like {expected!r}"
    if isinstance(expected, list | tuple):
        assert len(got) == len(expected), f"{where}: {got!r} is not {expected!r}"
        for position, pair in enumerate(zip(got, expected, strict=True)):
            assert_same(*pair, f"{where}[{position}]")
    elif isinstance(expected, np.ndarray | np.generic | float):
        got, expected = np.asarray(got), np.asarray(expected)
        assert (got.dtype, got.shape) == (expected.dtype, expected.shape), where
        tolerance = 16 * np.finfo(got.dtype).eps if got.dtype.kind == "f" else 0
        if tolerance:
            np.testing.assert_allclose(got, expected, rtol=tolerance, err_msg=where)
        else:
            np.testing.assert_array_equal(got, expected, err_msg=where)
    else:
        assert got == expected, where


def outcome(function, args):
    """Call a function on copies of the arguments. Return them, and its result or its exception."""
    args = args() if callable(args) else copy.deepcopy(args)
    try:
        with warnings.catch_warnings(action="ignore"):
            return args, function(*args)
    except Exception as error:
        return args, error


def assert_agrees(candidate, function, args, *, messages=False):
    wanted_args, wanted = outcome(function, args)
    got_args, got = outcome(candidate, args)
    if isinstance(wanted, Exception):
        assert isinstance(got, type(wanted)), f"{got!r} is not {wanted!r}"
        assert not messages or str(got) == str(wanted)
    elif isinstance(got, Exception):
        raise got
    else:
        assert_same(got, wanted)
    assert_same(got_args, wanted_args, "the arguments")


def interpreted(translation, module):
    """Return the function that runs a module in the interpreter, in place of the Python one."""
    return lambda *args: translation.call(partial(execute, module), args)


def check(function, *calls, messages=False):
    """Each call is a tuple of arguments, or a function that makes one."""
    scripted = eqsat.script(function)
    for args in calls:
        assert_agrees(scripted, function, args, messages=messages)
    args = calls[0]
    translation = scripted.translate(*(args() if callable(args) else args))
    optimised = PassManager().run(default_pipeline(), translation.module)
    for module in (translation.module, optimised):
        verify(module)
        assert_agrees(interpreted(translation, module), function, args, messages=messages)
        if not _calls_numpy(module):
            assert str(parse_module(str(module))) == str(module)
    return scripted


SNIPPET = """\
import enum, fractions, functools, itertools, math, typing
{before}
def program(grid, a, items, n, x, nan):
    {body}
"""


def snippet(text):
    """Make a function of lines, of which the last may be its result. Globals precede a `---`."""
    before, _, body = text.rpartition("---\n")
    *lines, last = body.split("\n")
    lines.append(last if "return" in last else f"return {last}")
    return function_from(SNIPPET.format(before=before, body="\n    ".join(lines)))


def snippet_arguments():
    return np.arange(12.0).reshape(3, 4), np.array([3, 1, 2], np.int32), [3, 1, 2], 2, 0.5, np.nan


def front_end_only(function):
    """Return what interprets the function's module as it is translated, which is quick."""

    def run(*args):
        translation = eqsat.script(function).translate(*args)
        verify(translation.module)
        return interpreted(translation, translation.module)(*args)

    return run


def _calls_numpy(module):
    stmts = [stmt for function in module.functions for stmt in walk(function.body)]
    nodes = postorder(read for stmt in stmts for read in stmt.reads)
    return any(isinstance(s, ExternalCall) for s in stmts) or any(n.op == "external" for n in nodes)


def agrees_on(*calls, messages=False):
    """Turn a function into a test that its scripted form does what it does on these calls."""

    def decorate(function):
        def test():
            check(function, *calls, messages=messages)

        return test

    return decorate
