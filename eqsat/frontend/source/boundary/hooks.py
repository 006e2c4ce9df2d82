"""Tells whether a look at a constant object would run the user's code, without running any.

Such code may have effects, so neither the compiler nor a guard may call it.
"""

import inspect
from collections.abc import Sequence
from functools import cached_property  # noqa: TID251  It is the one that users' classes have.
from types import FunctionType
from typing import Any

from eqsat.frontend.source.errors import NeedsPlainCall, PassingNeed, PathEnds
from eqsat.frontend.tracing import Inlined
from eqsat.frontend.tracing.errors import is_standard_library

LENGTH = ("__len__",)
TRUTH = ("__bool__", "__len__")
ITEM = ("__getitem__", "__missing__")
MEMBERSHIP = ("__contains__", "__getitem__")
COMPARISON = ("__eq__", "__ne__", "__lt__", "__le__", "__gt__", "__ge__")
TEXT = ("__str__", "__repr__", "__format__")
CONVERSION = ("__index__", "__int__", "__float__", "__array__", "__iter__", *TRUTH, *ITEM)
READ_OUTSIDE = "Do that outside the function, and pass in the value"
_ABSENT = object()


def check_none(methods: Sequence[str], *owners: Any) -> None:
    """Leave this path to the plain function if one of the objects has one of these hooks."""
    for owner in owners:
        if type(owner) is tuple:
            check_none(methods, *owner)
        elif has_hook(owner, *methods):
            cause = f"this calls a special method of {type(owner).__name__}. {READ_OUTSIDE}"
            raise PathEnds(PassingNeed if methods is TEXT else NeedsPlainCall, cause)


def has_hook(owner: Any, *names: str) -> bool:
    """Whether the user has written one of these special methods for an object."""
    return any(_is_users(vars(base).get(name)) for base in type(owner).__mro__ for name in names)


def _is_users(function: Any) -> bool:
    function = getattr(function, "__wrapped__", function)
    if not isinstance(function, FunctionType):
        return False
    file = function.__code__.co_filename  # The methods of a dataclass have none.
    return file != "<string>" and not is_standard_library(file)


def may_be_computed(owner: Any, name: str) -> bool:
    """Whether code would supply this attribute if the object itself did not hold it."""
    member = inspect.getattr_static(type(owner), name, None)
    return isinstance(member, cached_property) or has_hook(owner, "__getattr__")


def check_not_computed(owner: Any, name: str) -> None:
    found = inspect.getattr_static(owner, name, _ABSENT)
    if _is_computed(owner, found):
        need = PassingNeed if isinstance(found, cached_property) else NeedsPlainCall
        raise PathEnds(need, f"code computes the attribute {name}. {READ_OUTSIDE}")


def _is_computed(owner: Any, found: Any) -> bool:
    is_descriptor = has_hook(found, "__get__") and not isinstance(found, Inlined)
    if is_descriptor or has_hook(owner, "__getattribute__"):
        return True
    if found is _ABSENT:
        return has_hook(owner, "__getattr__")
    is_getter = isinstance(found, property) and _is_users(found.fget)
    return (is_getter or isinstance(found, cached_property)) and not isinstance(owner, type)
