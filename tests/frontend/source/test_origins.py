"""`script` compiles the text of the code that Python runs, or refuses."""

import importlib.util
import os
import py_compile
import subprocess
import sys

import pytest

import eqsat

TEXT = 'def f(x):\n    "Adds."\n    return x + 2\n'


def imported(path):
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@pytest.fixture
def path(tmp_path):
    (tmp_path / "adding.py").write_text(TEXT)
    return tmp_path / "adding.py"


def cache_with_other_bytecode(path, **options):
    """Without its docstring the code differs, as it does between patch releases of Python."""
    py_compile.compile(path, importlib.util.cache_from_source(path), optimize=2, **options)


@pytest.mark.parametrize("mode", py_compile.PycInvalidationMode)
def test_a_pyc_from_another_compiler_is_accepted(path, mode):
    cache_with_other_bytecode(path, invalidation_mode=mode)
    assert eqsat.script(imported(path).f)(1) == 3


@pytest.mark.parametrize("edit", ["x - 2", "x + 3"])
def test_an_edit_that_the_pyc_missed_is_refused(path, edit):
    cache_with_other_bytecode(path)
    status = path.stat()
    path.write_text(TEXT.replace("x + 2", edit))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    with pytest.raises(eqsat.Error, match="has changed"):
        eqsat.script(imported(path).f)(1)


@pytest.mark.parametrize("edit", ["x + 2.0", "2 + x + 2"])
def test_an_edit_after_the_import_is_refused(path, edit):
    module = imported(path)
    path.write_text(TEXT.replace("x + 2", edit))
    with pytest.raises(eqsat.Error, match="has changed"):
        eqsat.script(module.f)(1)


def test_a_function_that_only_moved_in_its_file_is_found(path):
    module = imported(path)
    path.write_text(f"def g(x):\n    return x\n\n\n{TEXT}")
    assert eqsat.script(module.f)(1) == 3


def test_code_that_was_compiled_in_another_folder_is_found(path):
    namespace = {"__file__": str(path)}
    exec(compile(TEXT, str(path.parent / "gone" / path.name), "exec"), namespace)
    assert eqsat.script(namespace["f"])(1) == 3


LAMBDAS = """
import eqsat
k = 5
def closures(k): return [lambda x: x + k, lambda x: x * k]
row = [lambda x: x + 1, lambda x: x * 100, lambda x: x + 1.0, lambda x: 1 + x * k, lambda x: 7]
nested = (lambda y: lambda x: x - y)(1)
for plain in [*row, *closures(4), nested]:
    assert repr(eqsat.script(plain)(3)) == repr(plain(3))
"""


@pytest.mark.parametrize("flags", [[], ["-X", "no_debug_ranges"]])
def test_lambdas_on_one_line_are_told_apart(path, flags):
    path.write_text(LAMBDAS)
    subprocess.run([sys.executable, "-B", *flags, path], check=True)
