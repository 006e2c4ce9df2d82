"""Matches the code that Python runs with the text that is in its file now.

The two can differ. The file may have been edited since its import, and a `.pyc` may have been made
in another folder, or by another release of Python that compiles the same text otherwise.
"""

import ast
import dis
import linecache
import marshal
import os
import struct
import warnings
from collections.abc import Hashable
from functools import lru_cache
from importlib.machinery import SourceFileLoader
from importlib.util import source_hash
from pathlib import Path
from types import CodeType, FunctionType

from eqsat.errors import Place
from eqsat.frontend.source import prelude
from eqsat.frontend.source.errors import ScriptError
from eqsat.locks import PARSER_LOCK

_MARKED_LINE = 10**8  # past the end of any file


def file_of(function: FunctionType) -> str:
    """Return the function's file. Code that was compiled elsewhere still names its old folder."""
    named, present = function.__code__.co_filename, function.__globals__.get("__file__")
    has_moved = isinstance(present, str) and Path(present).name == Path(named).name
    return str(present) if has_moved and not os.path.exists(named) else named


def code_in_file(function: FunctionType) -> CodeType:
    """Return the function's code with the places that it has in its file now.

    A later text of the function is refused, since it is not what Python runs.
    """
    filename, module = file_of(function), function.__globals__
    code = function.__code__.replace(co_filename=filename)
    # Other loaders, such as pytest's, may rewrite the code.
    is_plain = type(module.get("__loader__")) is SourceFileLoader and not prelude.holds(function)
    linecache.checkcache(filename)
    if not is_plain or filename != module.get("__file__") or not (text := _text_of(code)):
        return code
    namesakes = [each for each in _codes_of(text) if each.co_qualname == code.co_qualname]
    in_place = [each for each in namesakes if each.co_firstlineno == code.co_firstlineno]
    for each in (*in_place, *namesakes):
        if _essence(each) == _essence(code):
            return each.replace(co_filename=filename)
    if _vocabulary(code) in map(_vocabulary, in_place) and _is_cached(code, function):
        return code
    cause = f"the file has changed since {code.co_name} was defined. Reload its module"
    raise ScriptError(cause, Place(filename, code.co_firstlineno, 1))


def lambda_among(candidates: list[ast.Lambda], code: CodeType) -> ast.Lambda | None:
    """Return the one of several lambdas on a line that has this code."""
    spans = [span for span in code.co_positions() if span[2] != span[3] and None not in span]
    if not spans:  # as under `-X no_debug_ranges`
        column = _column_of_lambda(code)
        return next((node for node in candidates if node.col_offset == column), None)
    for node in reversed(candidates):
        body = node.body
        start, end = (body.lineno, body.col_offset), (body.end_lineno, body.end_col_offset)
        if all(start <= (span[0], span[2]) and (span[1], span[3]) <= end for span in spans):
            return node
    return None


def _column_of_lambda(code: CodeType) -> int | None:
    """Compile the file with each lambda's column for its line number, which its code then tells."""
    with PARSER_LOCK, warnings.catch_warnings(action="ignore"):
        tree = ast.parse(_text_of(code))
        for node in ast.walk(tree):
            if isinstance(node, ast.Lambda) and node.lineno == code.co_firstlineno:
                node.lineno = _MARKED_LINE + node.col_offset
                node.end_lineno = node.lineno + 1
        codes = _within(compile(tree, "", "exec", dont_inherit=True))
    marked = (each for each in codes if each.co_firstlineno >= _MARKED_LINE)
    lines = (each.co_firstlineno for each in marked if _essence(each) == _essence(code))
    return next((line - _MARKED_LINE for line in lines), None)


def _text_of(code: CodeType) -> str:
    return "".join(linecache.getlines(code.co_filename))


@lru_cache(maxsize=8)
def _codes_of(text: str) -> list[CodeType]:
    try:
        with PARSER_LOCK, warnings.catch_warnings(action="ignore"):
            return _within(compile(text, "", "exec", dont_inherit=True))
    except (SyntaxError, ValueError):
        return []


def _within(outermost: CodeType) -> list[CodeType]:
    codes = [outermost]
    for code in codes:
        codes += [each for each in code.co_consts if isinstance(each, CodeType)]
    return codes


def _essence(value: object) -> Hashable:
    """Return what code does, wherever it stands. Unlike `==`, `repr` tells 1 from 1.0."""
    if isinstance(value, CodeType):
        names = value.co_names, value.co_varnames, value.co_freevars
        return value.co_code, value.co_argcount, names, tuple(map(_essence, value.co_consts))
    return frozenset(map(repr, value)) if isinstance(value, frozenset) else repr(value)


def _vocabulary(code: CodeType) -> set[Hashable]:
    """Return the names, constants and operators in some code, on which all compilers agree."""
    words: set[Hashable] = set()
    for each in _within(code):
        words.update(each.co_names, each.co_varnames)
        for step in dis.get_instructions(each):
            is_loaded = step.opcode in dis.hasconst or step.opname == "LOAD_SMALL_INT"
            if is_loaded and not isinstance(step.argval, CodeType):
                words.add(_essence(step.argval))
            elif step.opname in ("BINARY_OP", "COMPARE_OP"):
                words.add(step.argrepr)
    return words


def _is_cached(code: CodeType, function: FunctionType) -> bool:
    """Whether the code is in a `.pyc` that was made from the file as it is now (PEP 552)."""
    source = Path(code.co_filename)
    try:
        cached = Path(function.__globals__["__spec__"].cached).read_bytes()
        status = source.stat()
        stamps = (
            struct.pack("<II", int(status.st_mtime) % 2**32, status.st_size % 2**32),
            source_hash(source.read_bytes()),
        )
        codes = _within(marshal.loads(cached[16:])) if cached[8:16] in stamps else []
    except (AttributeError, EOFError, KeyError, OSError, TypeError, ValueError):
        return False
    return _essence(code) in map(_essence, codes)
