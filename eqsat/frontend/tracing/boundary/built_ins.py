"""What a traced function sees in place of the built-ins that would look through a stand-in."""

import functools
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from eqsat.frontend.tracing.boundary.classify import is_immutable
from eqsat.frontend.tracing.boundary.objects import Super
from eqsat.frontend.tracing.boundary.proxies import is_proxy, real, real_type
from eqsat.frontend.tracing.interception import Function, Tracer, call, has_tracers, map_leaves
from eqsat.frontend.tracing.standins.array import Traced, is_weak
from eqsat.frontend.tracing.standins.methods import ArrayMethods
from eqsat.frontend.tracing.standins.numbers import Number, compute
from eqsat.frontend.tracing.trace import current_trace, refuse


def on_scalars(function: Function, *args: Any, **options: Any) -> Any:
    """Call a function of `math`, or `float` or `int`, which must return the real thing."""
    are_scalars = all(is_weak(x) or type(x) is Traced or isinstance(x, np.generic) for x in args)
    if options or not are_scalars or not has_tracers(args):
        return function(*args, **options)
    if any(type(each) is Traced for each in args):
        return call(function, *args)
    return args[0] if args[0].__class__ is function else compute(function, *args)


def _bool(*args: Any) -> Any:
    is_unknown = len(args) == 1 and type(args[0]) is Traced and not args[0].is_known
    return call(bool, *args) if is_unknown else bool(*args)


class _LikeType(type):
    def __call__(cls, *args: Any, **options: Any) -> Any:
        kind = args[0].__class__ if len(args) == 1 else type(*args, **options)
        return cls if kind is type else kind

    def __instancecheck__(cls, value: Any) -> bool:
        return isinstance(value, type)


class _Type(metaclass=_LikeType):
    """Stands in for `type`, whether it is called or is passed to `isinstance` or `map`."""


def _super(*args: Any) -> Any:
    if not args:
        frame = sys._getframe(1)
        args = frame.f_locals["__class__"], frame.f_locals[frame.f_code.co_varnames[0]]
    return Super(*args) if is_proxy(args[-1]) else super(*args)


def _isinstance(value: Any, kinds: Any, /) -> bool:
    """An abstract class would also ask whether the stand-in's own type fits it."""
    kinds = map_leaves(lambda kind: type if kind is _Type else real(kind), kinds)
    if is_proxy(value) or issubclass(type(value), Tracer):
        return issubclass(real_type(value), kinds)
    return isinstance(value, kinds)


def _hasattr(value: Any, name: str, /) -> bool:
    """A stand-in for a Python number has the attributes of an array."""
    return hasattr(value.__class__ if issubclass(type(value), Tracer) else value, name)


def _getattr(value: Any, name: str, /, *default: Any) -> Any:
    is_missing = issubclass(type(value), Tracer) and not _hasattr(value, name)
    return getattr(value.__class__ if is_missing else value, name, *default)


def _len(value: Any) -> Any:
    return value.length() if isinstance(value, ArrayMethods) else len(value)


def _extreme(function: Callable[..., Any], *args: Any, **options: Any) -> Any:
    """`min` or `max`, as a selection where Python would branch."""
    if options or not args:
        return function(*args, **options)
    if len(args) == 1 and _is_unknown_vector(args[0]):
        # Python keeps a NaN that comes first, and passes over any other.
        first, extreme = args[0][0], (np.nanmin if function is min else np.nanmax)(args[0])
        return np.where(np.isnan(first), first, extreme)[()]
    items = args if len(args) > 1 else list(args[0])
    is_scalar = all(is_weak(x) or isinstance(x, np.generic) for x in items)
    if not is_scalar or all(type(x) is not Traced or x.is_known for x in items):
        return function(items)
    if len({each.__class__ for each in items}) > 1:
        return current_trace().stage(function, (items,), {})  # The data decide the type.
    best, *rest = items
    for item in rest:
        best = np.where(item < best if function is min else item > best, item, best)[()]
    return best.item() if is_weak(items[0]) else best


def _is_unknown_vector(value: Any) -> bool:
    return type(value) is Traced and value.ndim == 1 and not value.is_known and value.size > 0


def _sum(items: Any, /, start: Any = 0) -> Any:
    """`sum`, which would otherwise unroll over an array's elements."""
    if not _is_unknown_vector(items) or np.ndim(start):
        return sum(items, start)
    return start + items.sum(dtype=(start + items[0]).dtype)


def _truth(function: Function, items: Any) -> Any:
    """`any` or `all`."""
    is_array = _is_unknown_vector(items)
    return getattr(items, function.__name__)().item() if is_array else function(items)


def _print(*args: Any, **options: Any) -> None:
    """The launcher prints, after the kernel, the values as they are now."""
    if options.get("file") is not None:
        raise refuse("this prints to a file", "Return the values, and print them outside")
    current_trace().printed.append(_snapshot((args, options)))


def _snapshot(value: Any) -> Any:
    kind = type(value)
    if issubclass(kind, ArrayMethods):
        return value.copy()
    if kind is Number or is_immutable(value):
        return value
    if kind in (tuple, list):
        return kind(map(_snapshot, value))
    if kind is dict:
        return {_snapshot(key): _snapshot(item) for key, item in value.items()}
    raise refuse(f"this prints a {real_type(value).__name__}", "Print arrays, numbers and text")


CALLED_TYPES: dict[type, Function] = {
    float: functools.partial(on_scalars, float),
    int: functools.partial(on_scalars, int),
    bool: _bool,
}
_STAND_INS: dict[Function, Function] = {
    getattr: _getattr,
    hasattr: _hasattr,
    isinstance: _isinstance,
    len: _len,
    print: _print,
    sum: _sum,
    any: functools.partial(_truth, any),
    all: functools.partial(_truth, all),
    min: functools.partial(_extreme, min),
    max: functools.partial(_extreme, max),
}
BUILT_INS: dict[int, Function] = {
    id(type): _Type,
    id(super): _super,
    **{id(key): functools.update_wrapper(ours, key) for key, ours in _STAND_INS.items()},
}
