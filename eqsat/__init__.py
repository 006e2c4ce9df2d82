"""Simplify tensor and index expressions by equality saturation, and compile them with LLVM."""

# Names load on first use, so that importing eqsat (as pytest does, for the plugin) costs nothing.
import importlib
from typing import TYPE_CHECKING, Any

from eqsat.errors import Error, LimitError, ParseError, PerformanceWarning, RuleError, ScheduleError
from eqsat.locks import COMPILER_LOCK

__all__ = [
    "Error", "Expr", "LimitError", "ParseError", "PerformanceWarning", "RuleError", "ScheduleError",
    "check", "compile", "equivalent", "evaluate", "explain", "from_sympy", "jit", "load_rules",
    "ops", "parse", "schedule", "script", "simplify", "to_c", "to_numpy", "to_sympy", "trace",
    "var",
]  # fmt: skip
__version__ = "0.1.0"

_SUBMODULES = ("ops", "passes", "testing")
_HOMES = {
    "Expr": "ir",
    "check": "api.check",
    "compile": "api.compile",
    "equivalent": "api.equivalence",
    "evaluate": "api.expressions",
    "explain": "api.simplify",
    "from_sympy": "api.conversions",
    "jit": "api.jit",
    "load_rules": "rulefile",
    "parse": "api.expressions",
    "schedule": "api.schedule",
    "script": "api.script",
    "simplify": "api.simplify",
    "to_c": "api.conversions",
    "to_numpy": "api.conversions",
    "to_sympy": "api.conversions",
    "trace": "api.trace",
    "var": "ir",
}

if TYPE_CHECKING:
    from eqsat import ops
    from eqsat.api.check import check
    from eqsat.api.compile import compile
    from eqsat.api.conversions import from_sympy, to_c, to_numpy, to_sympy
    from eqsat.api.equivalence import equivalent
    from eqsat.api.expressions import evaluate, parse
    from eqsat.api.jit import jit
    from eqsat.api.schedule import schedule
    from eqsat.api.script import script
    from eqsat.api.simplify import explain, simplify
    from eqsat.api.trace import trace
    from eqsat.ir import Expr, var
    from eqsat.rulefile import load_rules
else:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES and name not in _SUBMODULES:
            raise AttributeError(f"module 'eqsat' has no attribute {name!r}")
        with COMPILER_LOCK:
            module = importlib.import_module(f"eqsat.{_HOMES.get(name, name)}")
        return globals().setdefault(name, getattr(module, name) if name in _HOMES else module)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
