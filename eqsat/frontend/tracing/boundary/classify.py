"""Sorts the Python values that a traced function can reach by how they might change."""

import argparse
import collections
import datetime
import decimal
import enum
import fractions
import operator
import re
import sys
from types import (
    EllipsisType,
    FunctionType,
    MethodDescriptorType,
    NoneType,
    SimpleNamespace,
    WrapperDescriptorType,
)

import numpy as np

from eqsat.frontend.tracing.errors import is_installed, is_standard_library

NAMESPACES = (SimpleNamespace, argparse.Namespace)
DICTS = (dict, collections.OrderedDict, collections.defaultdict, collections.Counter)
# A subclass of these may have attributes.
_SIMPLE = {bool, int, float, complex, str, bytes, range, NoneType, EllipsisType}
_IMMUTABLE = (
    np.generic, np.dtype, np.finfo, np.iinfo, enum.Enum, fractions.Fraction, decimal.Decimal,
    datetime.timedelta, re.Pattern, type(sys.float_info), type(sys.version_info),
)  # fmt: skip
# What the functions and classes of these packages do depends on their arguments alone.
_PURE_PACKAGES = frozenset([
    "abc", "bisect", "builtins", "cmath", "collections", "contextlib", "copy", "dataclasses",
    "decimal", "enum", "fractions", "functools", "heapq", "itertools", "math", "ml_dtypes",
    "numbers", "numpy", "operator", "statistics", "string", "types", "typing",
])  # fmt: skip
_PURE_IN_SCIPY = frozenset(
    ["", "constants", "fft", "integrate", "linalg", "ndimage", "signal", "spatial", "special"]
)
_IMPURE_NAMES = {
    "builtins": "breakpoint eval exec exit globals help id input open quit",
    "contextlib": "chdir redirect_stderr redirect_stdout",
    "decimal": "getcontext localcontext setcontext",
    "scipy": "clarkson_woodruff_transform",
    "statistics": "NormalDist kde_random",
}
_IMPURE_SUBPACKAGES = frozenset(["interpolative", "matlib", "random", "transform"])
_CONSTANTS_OF_SYS = ("", "byteorder", "float_info", "maxsize", "platform", "version_info")


def is_immutable(value: object) -> bool:
    if type(value) is tuple or type(value) is frozenset:
        return all(map(is_immutable, value))
    if type(value) in (slice, operator.itemgetter, operator.attrgetter):
        return is_immutable(value.__reduce__()[1])
    is_record = type(value) is np.void  # It is a view of its array.
    return type(value) in _SIMPLE or (issubclass(type(value), _IMMUTABLE) and not is_record)


def is_sentinel(value: object) -> bool:
    """Whether an object has nothing but its identity, as `object()` or `dataclasses.MISSING`."""
    is_marker = type(value).__module__ == "dataclasses" and getattr(value, "__dict__", None) == {}
    return type(value) is object or is_marker


def package_of(module_name: str | None) -> str:
    return (module_name or "").partition(".")[0]


def is_pure(module_name: str | None, name: str = "") -> bool:
    """Whether what a library module, or one name in it, gives depends on no state."""
    package = package_of(module_name).lstrip("_")
    if name in _IMPURE_NAMES.get(package, "").split():
        return False
    if package == "sys":
        return name in _CONSTANTS_OF_SYS
    if _IMPURE_SUBPACKAGES.intersection(f"{module_name}".split(".")):
        return False
    subpackage = f"{module_name}.".split(".")[1]
    if package == "scipy":
        return subpackage in _PURE_IN_SCIPY
    return package in _PURE_PACKAGES


def is_users(module_name: str | None, own_package: str) -> bool:
    """Whether a module is the user's: not installed, or of the same package as the traced code."""
    package = package_of(module_name)
    if package in ("numpy", "eqsat") or package in sys.builtin_module_names:
        return False
    if package == own_package or module_name not in sys.modules:
        return True
    filename = getattr(sys.modules[module_name], "__file__", None) or ""
    return not is_installed(filename) and not is_standard_library(filename)


def is_users_function(function: FunctionType, own_package: str) -> bool:
    """The methods that `dataclasses` writes count too, since they call the user's factories."""
    is_generated = function.__code__.co_filename == "<string>" and function.__name__ == "__init__"
    return is_generated or is_users(function.__globals__.get("__name__"), own_package)


def is_plain_class(kind: type, own_package: str) -> bool:
    """Whether a class is the user's, and its instances keep all their state in attributes."""
    bases = [base for base in kind.__mro__[:-1] if base.__module__ not in ("abc", "typing")]
    return bool(bases) and all(
        is_users(base.__module__, own_package) and not _is_written_in_c(base) for base in bases
    )


def _is_written_in_c(kind: type) -> bool:
    members = vars(kind).values()
    return any(isinstance(x, WrapperDescriptorType | MethodDescriptorType) for x in members)
