"""Runs the source that `to_numpy` writes."""

import ast
import inspect

import numpy as np

import eqsat


def defined(source, name="g"):
    """The function in a module that imports only NumPy, SciPy and the standard library."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            homes = {alias.name.split(".")[0] for alias in node.names}
            assert homes <= {"numpy", "scipy", "math", "functools"}
        assert not isinstance(node, ast.ImportFrom) or node.module == "builtins"
    scope = {}
    exec(source, scope)
    return scope[name]


def called(function, values):
    """Call a function with those of some named values that it takes."""
    with np.errstate(all="ignore"):
        return function(**{name: values[name] for name in inspect.signature(function).parameters})


def through_numpy(expr, values, **options):
    return called(defined(eqsat.to_numpy(expr, **options)), values)


def body(expr, **options):
    """The lines of the function, after its docstring."""
    source = eqsat.to_numpy(expr, **options)
    function = ast.parse(source).body[-1]
    first = function.body[1 if ast.get_docstring(function) else 0]
    start = min(node.lineno for node in [first, *getattr(first, "decorator_list", [])])
    return "\n".join(line[4:] for line in source.splitlines()[start - 1 :])
