"""Simplify tensor and index expressions by equality saturation, and compile them with LLVM."""

# Names load on first use, so that importing eqsat (as pytest does, for the plugin) costs nothing.
import importlib
from typing import TYPE_CHECKING, Any

from eqsat.errors import Error, LimitError, ParseError, RuleError, ScheduleError

if TYPE_CHECKING:
    from eqsat import ops as ops
    from eqsat.api.check import check as check
    from eqsat.api.compile import compile as compile
    from eqsat.api.equivalence import equivalent as equivalent
    from eqsat.api.jit import jit as jit
    from eqsat.api.schedule import schedule as schedule
    from eqsat.api.script import script as script
    from eqsat.api.simplify import explain as explain
    from eqsat.api.simplify import simplify as simplify
    from eqsat.interop import from_sympy as from_sympy
    from eqsat.interop import to_c as to_c
    from eqsat.interop import to_sympy as to_sympy
    from eqsat.ir import Expr as Expr
    from eqsat.ir import evaluate as evaluate
    from eqsat.ir import parse as parse
    from eqsat.ir import var as var
    from eqsat.rulefile import load_rules as load_rules

_EXPORTS = {
    "Expr": "eqsat.ir",
    "check": "eqsat.api.check",
    "compile": "eqsat.api.compile",
    "equivalent": "eqsat.api.equivalence",
    "evaluate": "eqsat.ir",
    "explain": "eqsat.api.simplify",
    "from_sympy": "eqsat.interop",
    "jit": "eqsat.api.jit",
    "load_rules": "eqsat.rulefile",
    "parse": "eqsat.ir",
    "schedule": "eqsat.api.schedule",
    "script": "eqsat.api.script",
    "simplify": "eqsat.api.simplify",
    "to_c": "eqsat.interop",
    "to_sympy": "eqsat.interop",
    "var": "eqsat.ir",
}
_SUBMODULES = ("ops", "testing")

__all__ = ["Error", "LimitError", "ParseError", "RuleError", "ScheduleError", "ops"]
__all__ += sorted(_EXPORTS)


def __getattr__(name: str) -> Any:
    if name in _SUBMODULES:
        return importlib.import_module(f"eqsat.{name}")
    if name not in _EXPORTS:
        raise AttributeError(f"module 'eqsat' has no attribute {name!r}")
    value = globals()[name] = getattr(importlib.import_module(_EXPORTS[name]), name)
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
