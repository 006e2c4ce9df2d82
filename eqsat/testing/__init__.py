"""Hypothesis strategies and assertions, for testing your own simplifier, rules or kernel."""

# pytest imports this package in every project, for the plugin, so names load on first use.
import importlib
from typing import TYPE_CHECKING, Any

from eqsat.locks import COMPILER_LOCK

if TYPE_CHECKING:
    from eqsat.testing.assertions import assert_equivalent as assert_equivalent
    from eqsat.testing.strategies import expressions as expressions
    from eqsat.testing.strategies import values_for as values_for

_MODULES = {
    "assert_equivalent": "assertions",
    "expressions": "strategies",
    "values_for": "strategies",
}

__all__ = ["assert_equivalent", "expressions", "values_for"]


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    with COMPILER_LOCK:
        return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
