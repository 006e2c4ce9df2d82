"""Random programs with effects do the same plain and compiled, and we would notice if not."""

import contextlib
import copy
import io
from collections import Counter

import numpy as np
import pytest
from support.effects.calls import Call
from support.effects.comparison import compare
from support.effects.programs import Program, Statement, generate
from support.effects.shrinking import report, shrink

import eqsat
from eqsat.errors import Place, Refusal

PLACE = Place("generated.py", 1, 1)
CALL = Call({"a": "a = np.arange(8.0)[::2]", "n": "n = 2"}, {}, None)


@pytest.mark.parametrize(("name", "count"), [("jit", 70), ("script", 40)])
def test_generated_programs_do_what_they_do_plain(name, count):
    decorator, calls = getattr(eqsat, name), Counter()
    for seed in range(count):
        program = generate(name, seed)
        verdict = compare(program, decorator)
        assert not verdict.differences, report(seed, *shrink(program, decorator))
        calls += verdict.counts
    assert calls["compiled"] > calls.total() / 3, calls


@pytest.mark.parametrize("name", ["jit", "script"])
def test_a_plain_function_agrees_with_itself_and_mostly_returns(name):
    calls = Counter()
    for seed in range(100):
        verdict = compare(generate(name, seed), lambda function: function)
        assert not verdict.differences, seed
        calls += verdict.counts
    assert not calls["compiled"]
    assert calls["ran plain"] > 0.7 * calls.total()


def copies_results(function, *args):
    return copy.deepcopy(function(*args))


def drops_output(function, *args):
    with contextlib.redirect_stdout(io.StringIO()):
        return function(*args)


def loses_writes(function, *args):
    return function(*copy.deepcopy(args))


def runs_twice(function, *args):
    function(*args)
    return function(*args)


def rewords_errors(function, *args):
    try:
        return function(*args)
    except Exception as error:
        raise type(error)(str(error)) from None


def writes_between_elements(function, a):
    a.base[1] = -1
    return function(a)


def returns_python_scalars(function, *args):
    return function(*args).item()


def rounds_up(function, *args):
    return np.nextafter(function(*args), np.inf)


def refuses(function, *args):
    raise Refusal("no", PLACE)


def refuses_late(function, *args):
    function(*args)
    raise Refusal("no", PLACE)


def refuses_without_a_line(function, *args):
    raise Refusal("no")


def decorator_that(fault):
    return lambda function: lambda *args: fault(function, *args)


def program_of(text):
    return Program((Statement(text, ("r",) if "r =" in text else ()),), (CALL, CALL))


@pytest.mark.parametrize(
    ("fault", "text", "expected"),
    [
        (copies_results, "r = a", "result r: is"),
        (copies_results, "r = a[:1]", "result r: shares memory with a"),
        (copies_results, "r = np.broadcast_to(a + 1, (1, 4))", "result r: writeable"),
        (drops_output, "print(n)", "stdout: text"),
        (loses_writes, "a[0] = n", "a: values"),
        (loses_writes, "a[0] = n\nassert n != 2", "a: values"),
        (runs_twice, "logger.info('once')", "log: length"),
        (runs_twice, "nonlocal count\ncount += 1", "count: value"),
        (runs_twice, "Model.made += 1", "Model.made: value"),
        (runs_twice, "rng.random()", "rng: state"),
        (rewords_errors, "raise Halt('at', n)", "exception"),
        (writes_between_elements, "r = a + 1", "a.base: values"),
        (returns_python_scalars, "r = a.sum()", "result r: type"),
        (rounds_up, "r = a + 1", "result r: values"),
        (refuses_late, "a += 1", "came after a change"),
        (refuses_without_a_line, "a += 1", "names no line"),
    ],
)
def test_an_unfaithful_decorator_is_caught(fault, text, expected):
    assert expected in "\n".join(compare(program_of(text), decorator_that(fault)).differences)


def test_an_inexact_function_may_round_differently_even_near_zero():
    program = Program((Statement("rough = np.exp(a * -185)", ("rough",)),), (CALL,))
    assert not compare(program, decorator_that(rounds_up)).differences


def test_a_refusal_before_any_change_is_allowed():
    verdict = compare(program_of("history.append(n)"), decorator_that(refuses))
    assert verdict == ({"refused": 2}, [])


@pytest.mark.parametrize("fault", [copies_results, drops_output, loses_writes])
def test_generated_programs_expose_a_fault_and_shrink(fault):
    decorator = decorator_that(fault)
    programs = (generate("jit", seed) for seed in range(100))
    program = next(each for each in programs if compare(each, decorator).differences)
    small, found = shrink(program, decorator)
    assert found
    assert len(small.statements) <= 2
    assert len(small.calls) == 1
