"""The user's own code runs as often as in Python, and never in the compiler or in a guard."""

import collections
import colorsys
import functools
import inspect
import warnings

import numpy as np
import pytest
from support.scripting import outcome, snippet, snippet_arguments

import eqsat

HOOKS = [
    ("@functools.cached_property\n  def v(s)", "O.v"),
    ("@property\n  def v(s)", "hasattr(O, 'v')"),
    ("def __getattr__(s, name)", "O.v + O.v"),
    ("def __get__(s, *rest)", "Holder.v"),
    ("def __getitem__(s, key)", "O[0]"),
    ("def __len__(s)", "len(O)"),
    ("def __len__(s)", "not O"),
    ("def __contains__(s, item)", "0 in O"),
    ("def __eq__(s, other)", "bool(O == None)"),
    ("def __index__(s)", "(5, 6)[O]"),
    ("def __index__(s)", "np.roll(a, O).tolist()"),
    ("def __repr__(s)", "f'{(O,)}'"),
]


@pytest.mark.parametrize(("method", "use"), HOOKS)
def test_a_hook_runs_only_when_python_runs_it(method, use):
    def history(wrap):
        result = "'p'" if "repr" in method else 1
        function = snippet(
            f"LOG = []\nclass P:\n  {method}: LOG.append(0); return {result}\nO = P()\n"
            f"class Holder: v = O\n---\na[0] += 1\n({use}) if n else 0"
        )
        wrapped, log = wrap(function), function.__globals__["LOG"]
        for n in (0, 1, 1, 0):
            args, result = outcome(wrapped, (*snippet_arguments()[:3], n, 0, 0))
            yield repr(result), args[1][0], len(log)

    assert list(history(eqsat.script)) == list(history(lambda function: function))


def test_a_cached_property_is_compiled_in_while_it_has_a_value():
    runs = []

    class Table:
        @functools.cached_property
        def size(self):
            runs.append(0)
            return 3

    table = Table()
    scripted = eqsat.script(lambda n: table.size if n else 0)
    with warnings.catch_warnings(action="error"):
        assert [scripted(1) for _ in range(3)] == [3] * 3
        del table.size
        assert (scripted(0), len(runs)) == (0, 1)


def test_a_defaultdict_gains_a_key_only_when_it_is_read():
    counts = collections.defaultdict(int)
    scripted = eqsat.script(lambda n: counts["k"] if n else 1)
    assert (scripted(0), len(counts), scripted(1), len(counts)) == (1, 0, 0, 1)


def test_a_function_has_the_parameters_of_its_code():
    def first(*args):
        return args[0]

    first.__signature__ = inspect.signature(lambda u, v: 0)
    assert eqsat.script(lambda n: first(n, 1))(2) == eqsat.script(first)(2, 1) == 2


def test_keywords_that_are_collected_are_refused():
    with pytest.raises(eqsat.Error, match="is a dict"):
        eqsat.script(lambda n, **options: options)(1)


def test_only_script_compiles_a_librarys_code():
    def brightness(a):
        while a[0] > 1:
            a = a / 2
        return colorsys.rgb_to_yiq(a[0], a[1], a[2])[0]

    a = np.full(3, 1024.0)
    assert eqsat.script(brightness)(a) == pytest.approx(1)
    with pytest.warns(eqsat.PerformanceWarning, match="runs uncompiled"):
        assert eqsat.jit(brightness)(a) == brightness(a)
