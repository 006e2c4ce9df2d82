"""Finds the numbers that a function mentions, since a mistake often hides at one or beside it."""

import dis
import math
import sys
import sysconfig
import types
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import combinations, islice
from typing import Any

import numpy as np

from eqsat.ir import DType, Expr, postorder
from eqsat.ir.walk import symbolic_sizes

Number = int | float

_MAX_OBJECTS = 3000
_MAX_ITEMS = 64  # of one container
_MAX_COMBINED = 12
_LIBRARIES = frozenset(["numpy", "scipy", "torch", "jax", "ml_dtypes", "numba", "eqsat", "pytest"])


def in_terms(terms: Iterable[Expr]) -> list[Number]:
    """The constants of some terms, and those in their shapes and slices."""
    nodes = postorder(terms)
    nodes += postorder(size for node in nodes for size in symbolic_sizes(node))
    found = [n.value for n in nodes if n.op == "const" and n.dtype is not DType.BOOL]
    found += [size for node in nodes for size in node.shape if isinstance(size, int)]
    return distinct(found)


def in_function(function: Callable[..., Any]) -> list[Number]:
    """The numbers in its code, defaults, closure and globals, and in those of its helpers."""
    found: list[Number] = []
    seen: dict[int, Any] = {}  # Holding each object keeps its id from being reused.
    pending: deque[Any] = deque([function])
    while pending and len(seen) < _MAX_OBJECTS:
        item = pending.popleft()
        if isinstance(item, int | float | np.integer | np.floating):
            found.append(float(item) if isinstance(item, float | np.floating) else int(item))
        elif id(item) not in seen:
            seen[id(item)] = item
            pending.extend(_parts(item))
    return distinct(found)


def distinct(numbers: Iterable[Number]) -> list[Number]:
    """Each finite number once, and as an int if it is whole."""
    finite = (number for number in numbers if abs(number) <= sys.float_info.max)
    return [*dict.fromkeys(int(n) if n == int(n) and abs(n) < 2**65 else n for n in finite)]


def combined(literals: Sequence[Number]) -> list[Number]:
    """What code may compute from its literals: 77 from 7 and 11, or 4096 from 12."""
    first = [number for number in literals if number not in (0, 1, -1)][:_MAX_COMBINED]
    found: list[Number] = [base**n for n in first if n in range(2, 64) for base in (2, 10)]
    found += [f for n in first for f in (n * n, math.sqrt(abs(n)), 1 / n)]
    for a, b in combinations(first, 2):
        found += [a * b, a + b, a - b, b - a, a / b, b / a]
    return [number for number in distinct(found) if number not in literals]


def _parts(item: Any) -> Iterable[Any]:
    if isinstance(item, types.CodeType):
        return item.co_consts
    if isinstance(item, types.FunctionType):
        return _read_by(item)
    if isinstance(item, types.MethodType):
        return item.__func__, item.__self__
    if isinstance(item, partial):
        return item.func, item.args, item.keywords
    if isinstance(item, slice | range):
        return item.start, item.stop, item.step
    if isinstance(item, dict):
        return [*islice(item, _MAX_ITEMS), *islice(item.values(), _MAX_ITEMS)]
    if isinstance(item, tuple | list | set | frozenset):
        return [*islice(item, _MAX_ITEMS)]
    if isinstance(item, np.ndarray):
        return [*item.shape, *(item.flat if item.size <= _MAX_ITEMS else ())]
    if isinstance(item, types.ModuleType):
        return ()
    kind = item if isinstance(item, type) else type(item)
    attributes = dict(vars(item)) if kind.__dictoffset__ or item is kind else {}
    if _is_library(kind.__module__) and kind is not types.SimpleNamespace:
        return [attributes.get(name) for name in ("__wrapped__", "pyfunc", "_modules")]
    return [*islice(attributes.values(), _MAX_ITEMS), kind]


def _read_by(function: types.FunctionType) -> Iterator[Any]:
    yield vars(function).get("__wrapped__")
    if _is_library(function.__globals__.get("__name__")):
        return
    yield from (function.__code__, function.__defaults__, function.__kwdefaults__)
    reads = [*_reads_in(function.__code__)]
    names = dict.fromkeys(read.argval for read in reads)
    outside = [function.__globals__.get(x.argval) for x in reads if x.opname == "LOAD_GLOBAL"]
    for cell in function.__closure__ or ():
        try:
            outside.append(cell.cell_contents)
        except ValueError:  # It is not assigned yet.
            continue
    for value in outside:
        is_module = isinstance(value, types.ModuleType)
        yield from [vars(value).get(name) for name in names] if is_module else [value]


def _reads_in(code: types.CodeType) -> Iterator[dis.Instruction]:
    """The instructions that name a global or an attribute."""
    yield from (each for each in dis.get_instructions(code) if each.opcode in dis.hasname)
    for inner in code.co_consts:
        if isinstance(inner, types.CodeType):
            yield from _reads_in(inner)


def _is_library(module: str | None) -> bool:
    """Whether code is too general for its numbers to say anything about the function."""
    package = str(module).partition(".")[0]
    if package in _LIBRARIES or package in sys.builtin_module_names:
        return True
    file = getattr(sys.modules.get(package), "__file__", None) or ""
    return package in sys.stdlib_module_names and file.startswith(sysconfig.get_path("stdlib"))
