"""Tells from the words of a pattern which operators a term must have, before the rule is parsed.

Most terms have no `kron`, so the rules that name it need never be read. That keeps a first call
quick, however many rules there are.
"""

import re
from collections.abc import Container

from eqsat.ir.functions import REDUCTION_NAMES, SCAN_NAMES
from eqsat.ir.operators import ELEMENTWISE, TENSOR_OPERATORS
from eqsat.ir.types import DType
from eqsat.rulefile.families import SUBSCRIPTS, WINDOWS, Declared

Triggers = frozenset[frozenset[str]]  # A term needs one operator of each set.

_SIGNS = re.compile(r"(\w+(?=\s*\()|@|\.T\b)|[\[,]\s*\*?(\w+)\]")
_OPERATORS = {
    **{op: {op} for op in TENSOR_OPERATORS},
    **{op: {op} for op, each in ELEMENTWISE.items() if DType.INT64 not in each.dtypes},
    **{name: {"reduce"} for name in REDUCTION_NAMES.values() if name not in ELEMENTWISE},
    **{name: {"scan"} for name in SCAN_NAMES.values()},
    "@": {"matmul"},
    ".T": {"transpose"},
    "min": {"reduce", "min", "and"},
    "max": {"reduce", "max", "or"},
    "trace": {"diagonal"},
    "diag": {"diag", "diagonal"},
    "eye": {"diag", "ramp"},
    "arange": {"ramp"},
    "take": {"load"},
}
_OF_SORT = {WINDOWS: frozenset(["slice"]), SUBSCRIPTS: frozenset(["load"])}


def triggers_of(pattern: str, declared: Declared, functions: Container[str]) -> Triggers:
    found = set()
    for word, subscript in _SIGNS.findall(pattern):
        meaning = declared.get(word or subscript)
        if isinstance(meaning, str):
            found.add(_OF_SORT.get(meaning) if subscript else None)
            continue
        names = meaning.members(word) if meaning and word else [word]
        if all(name in _OPERATORS and name not in functions for name in names):
            found.add(frozenset(op for name in names for op in _OPERATORS[name]))
    return frozenset(filter(None, found))
