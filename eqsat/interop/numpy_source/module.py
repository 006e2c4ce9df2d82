"""Puts the imports, the helpers and the signature around the steps of a function."""

import keyword
import re
import textwrap
from collections.abc import Sequence

from eqsat.errors import ArgumentError
from eqsat.interop.numpy_source.forms import Context
from eqsat.interop.numpy_source.linalg import HELPERS
from eqsat.interop.numpy_source.spelling import prepared
from eqsat.interop.numpy_source.steps import Steps
from eqsat.ir import DType, Expr, variables
from eqsat.ir.names import Names
from eqsat.ir.symbols import normal_name

_BUILT_INS = ("abs", "bool", "float", "int", "len", "max", "min", "range")
_MODULES = ("functools", "math", "np", "scipy")
# A string is matched only to be skipped. Neither an attribute nor a keyword is a global.
_GLOBAL = re.compile(
    r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|"""
    rf"(?<![\w.])({'|'.join([*_BUILT_INS, *_MODULES, *HELPERS])})\b(?!=)(\.\w+)?"
)
_LINE_LENGTH = 88


class _Globals:
    """The names outside the function that it uses. One that a user's name hides gets an alias."""

    def __init__(self, names: Names) -> None:
        self._names = names
        self._aliases: dict[str, str] = {}
        self._submodules: set[str] = set()

    def qualify(self, text: str) -> str:
        return _GLOBAL.sub(self._renamed, text)

    def _renamed(self, match: re.Match[str]) -> str:
        name, attribute = match[1], match[2] or ""
        if name is None:
            return match[0]
        if name not in self._aliases:
            self._aliases[name] = self._names.fresh(name)
        if name == "scipy":
            self._submodules.add(attribute)
        return self._aliases[name] + attribute

    def helpers(self) -> list[str]:
        return [
            self.qualify(text).strip() for name, text in HELPERS.items() if name in self._aliases
        ]

    def imports(self) -> str:
        standard, libraries = [], []
        for name, alias in sorted(self._aliases.items()):
            renaming = f" as {alias}" * (alias != name)
            if name == "np":
                libraries.append(f"import numpy as {alias}")
            elif name == "scipy" and not renaming:
                libraries += [f"import scipy{each}" for each in sorted(self._submodules)]
            elif name in _MODULES:  # SciPy loads a submodule when it is first used.
                standard.append(f"import {name}{renaming}")
            elif name in _BUILT_INS and renaming:
                standard.append(f"from builtins import {name}{renaming}")
        return "\n\n".join("\n".join(group) for group in (standard, libraries) if group)


def write(
    roots: Expr | list[Expr], name: str, order: Sequence[str] | None, assume: Sequence[Expr]
) -> str:
    """Return a module. The parameters are in `order`, or without one are keyword-only."""
    terms = roots if isinstance(roots, list) else [roots]
    found = variables(terms)
    name = _checked_name(name, "name a function")
    sizes = _sizes_in_shapes(list(found.values()))
    params = [found[_checked_name(x, "name a parameter")] for x in order or found if x in found]
    params = [each for each in params if each not in sizes]
    names = Names([name, *found])
    outside = _Globals(names)
    terms = prepared(terms)
    results = terms if isinstance(roots, list) else terms[0]
    steps = Steps(Context(terms, assume), results, names, outside.qualify)
    body = [f"{x.name} = {text}" for x, text in sizes.items() if steps.reads(x)] + steps.lines()
    body = [part for line in body for part in _wrapped(line)]
    listed = ["*"] * (order is None and bool(params)) + [each.name for each in params]
    lines = [*_wrapped(f"def {name}({', '.join(listed)}):"), *_docstring(params), *body]
    helpers = outside.helpers()
    parts = [outside.imports(), *helpers, "\n    ".join(lines)]
    return "\n\n\n".join(filter(None, parts)) + "\n"


def _sizes_in_shapes(found: Sequence[Expr]) -> dict[Expr, str]:
    """Return the variables that are the size of an axis, each with the text that reads it."""
    sizes: dict[Expr, str] = {}
    for variable in found:
        for axis, size in enumerate(variable.shape):
            if isinstance(size, Expr) and size.op == "var":
                sizes.setdefault(size, f"{variable.name}.shape[{axis}]")
    return sizes


def _wrapped(line: str) -> list[str]:
    """Break a long list. Outside a string, a comma is always between brackets."""
    if len(line) <= _LINE_LENGTH or "'" in line or '"' in line:
        return [line]
    indent = " " * (len(line) - len(line.lstrip()) + 4)
    first, *items = line.split(", ")
    lines = [first]
    for item in items:
        fits = len(lines[-1]) + len(item) < _LINE_LENGTH
        lines[-1:] = [f"{lines[-1]}, {item}"] if fits else [f"{lines[-1]},", indent + item]
    return lines


def _checked_name(name: object, role: str) -> str:
    normal = normal_name(name) if isinstance(name, str) and name.isidentifier() else None
    if normal is None or keyword.iskeyword(normal) or normal in ("__debug__", "__builtins__"):
        raise ArgumentError(f"{name!r} cannot {role}: it must be an identifier, and not reserved")
    return normal


def _docstring(params: Sequence[Expr]) -> list[str]:
    """The source holds for these dtypes and shapes alone, so it says which they are."""
    types = [f"{each.name}:\N{NO-BREAK SPACE}{_type_of(each)}" for each in params]
    wrapped = textwrap.wrap(f'"""{", ".join(types)}"""', _LINE_LENGTH, break_long_words=False)
    return [line.replace("\N{NO-BREAK SPACE}", " ") for line in wrapped] if params else []


def _type_of(variable: Expr) -> str:
    if not variable.shape:
        return "int" if variable.dtype is DType.INDEX else variable.dtype
    sizes = ", ".join(map(str, variable.shape)).replace(" ", "\N{NO-BREAK SPACE}")
    return f"{variable.dtype.numpy}[{sizes}]"
