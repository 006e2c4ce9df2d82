"""What a traced function sees in place of NumPy, `math` and some of Python's built-ins.

NumPy's protocols hand us only the calls that have a stand-in among their arguments, and not all of
those: `np.zeros(n)`, `np.asarray(x)` and `len(x)` never reach one. So the function runs with names
that lead here instead. Nothing global is patched, and other threads see nothing.
"""

import functools
import sys
from collections.abc import Callable, Sequence
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

import numpy as np

from eqsat.frontend.tracing.boundary.classify import is_pure, package_of
from eqsat.frontend.tracing.bytecode import is_being_called
from eqsat.frontend.tracing.interception import Function, call, has_tracers, map_leaves, tracers_in
from eqsat.frontend.tracing.launcher import Source
from eqsat.frontend.tracing.standins.array import Traced, is_weak, new_result
from eqsat.frontend.tracing.standins.methods import ArrayMethods
from eqsat.frontend.tracing.standins.numbers import Number, compute, value_now
from eqsat.frontend.tracing.standins.operands import adopted, as_array, common_dtype, element_type
from eqsat.frontend.tracing.trace import current_trace, refuse
from eqsat.ir import make

_LIBRARIES = ("numpy", "scipy", "math")
_READING_FILES = {"load", "loadtxt", "genfromtxt", "fromfile", "fromregex", "memmap"}
_MATH_NAMES = {"pow": "power", "fabs": "absolute"}
_MATH_OPERATORS = {"erf", "erfc", "lgamma"}


class NumpyFunction:
    """A function or ufunc of NumPy's or SciPy's, all of whose calls are traced."""

    def __init__(self, function: Function) -> None:
        self.__wrapped__ = function

    def __call__(self, *args: Any, **options: Any) -> Any:
        return call(self.__wrapped__, *args, **options)

    def __getattr__(self, name: str) -> Any:
        value = getattr(self.__wrapped__, name)
        return NumpyFunction(value) if callable(value) else value

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self.__wrapped__)

    def __eq__(self, other: object) -> bool:
        return bool(self.__wrapped__ == getattr(other, "__wrapped__", other))

    def __hash__(self) -> int:
        return hash(self.__wrapped__)


class LibraryModule:
    """A module whose functions depend on no state, such as NumPy or `math`.

    `admit` is the watcher's, for attributes that are data or that someone else has put there.
    """

    def __init__(self, module: ModuleType, admit: Callable[[Any, Source, str], Any]) -> None:
        vars(self).update(__wrapped__=module, _admit=admit)

    def __getattr__(self, name: str) -> Any:
        module, trace = self.__wrapped__, current_trace()
        exists = hasattr(module, name)  # This imports a lazy submodule.
        stored = vars(module).get(name)
        place = trace.launcher.derive("{}.get({})", vars(module), name)
        if exists and stored is not None and not _is_a_librarys(stored):
            return self._admit(stored, place, name)
        trace.launcher.require("{} is {}", place, stored)
        value = getattr(module, name)
        home = value if isinstance(value, ModuleType) else module
        if name in _READING_FILES or not is_pure(home.__name__, name):
            trace.mark_volatile(f"it uses {module.__name__}.{name}")
            return value
        if home is value:
            return LibraryModule(value, self._admit)
        if module is np and name in ("r_", "c_", "mgrid", "ogrid"):
            return _Subscripted(value)
        return stand_in(value, is_being_called(sys._getframe(1)))

    def __setattr__(self, name: str, value: Any) -> None:
        cause = f"this changes the module {self.__wrapped__.__name__}"
        raise refuse(cause, "Do that outside the jitted function")


def _is_a_librarys(value: Any) -> bool:
    """Whether a pure library defines this, so that it is enough to check which object it is."""
    if isinstance(value, ModuleType):
        return is_pure(package_of(value.__name__))
    if isinstance(value, FunctionType):
        return is_pure(value.__globals__.get("__name__"))
    if isinstance(value, np.ndarray | np.generic):
        return False
    if isinstance(value, type | BuiltinFunctionType):
        return is_pure(value.__module__)
    is_builtin = type(value).__module__ == "builtins"
    wraps_code = isinstance(value, functools.partial | np.vectorize)
    return is_library_function(value) or (
        is_pure(type(value).__module__) and not is_builtin and not wraps_code
    )


class _Subscripted:
    """`np.r_` and the like, which take their arguments in square brackets."""

    def __init__(self, real: Any) -> None:
        self._real = real

    def __getitem__(self, key: Any) -> Any:
        parts = key if isinstance(key, tuple) else (key,)
        is_plain = not any(isinstance(part, str | slice) for part in parts)
        if not is_plain or not has_tracers(parts):
            return adopted(self._real[key])
        dtype = call(np.result_type, *(x if is_weak(x) else as_array(x) for x in parts))
        join = np.hstack if self._real is np.r_ else np.column_stack
        return call(join, [as_array(part).astype(dtype) for part in parts])


def is_library_function(value: Any) -> bool:
    """Whether this is a pure ufunc or function of NumPy's, SciPy's or `math`'s."""
    if isinstance(value, np.vectorize):
        return False
    if isinstance(value, np.ufunc):
        return not value.__name__.endswith("(vectorized)")  # From frompyfunc.
    module = getattr(value, "__module__", None) or ""
    is_ours = package_of(module) in _LIBRARIES and is_pure(module)
    is_bound = not isinstance(getattr(value, "__self__", None), ModuleType | None)
    name = getattr(value, "__name__", None)
    is_plain = callable(value) and name is not None and name not in _READING_FILES
    return is_ours and is_plain and not is_bound


def stand_in(value: Any, is_called: bool) -> Any:
    """What traced code gets for a value of a library's. A type is replaced only in a call."""
    if isinstance(value, type):
        if is_called and issubclass(value, np.generic):
            return functools.partial(_numpy_scalar, value)
        return _CONVERSIONS.get(value, value) if is_called else value
    if is_library_function(value):
        is_math = getattr(value, "__module__", None) == "math"
        return functools.partial(_math, value) if is_math else NumpyFunction(value)
    return _BUILTINS.get(id(value), value)


def _numpy_scalar(kind: type, *args: Any) -> Any:
    if not has_tracers(args):
        return kind(*args)
    return call(np.array, *args, kind)[()]


def _math(function: Function, *args: Any, **options: Any) -> Any:
    tracers = list(tracers_in(args))
    if options or not tracers or not all(is_weak(x) or isinstance(x, np.generic) for x in args):
        return function(*args, **options)
    if all(type(each) is Number for each in tracers):
        return compute(function, *args)
    name = function.__name__
    reals = [_to_python(float, each) for each in args]
    if name in _MATH_OPERATORS:
        return new_result(make(name, [as_array(*reals).expr])).item()
    ufunc = getattr(np, _MATH_NAMES.get(name, name), None)
    differs = name in ("gcd", "lcm", "ldexp", "remainder")  # In type or in meaning.
    if differs or not isinstance(ufunc, np.ufunc) or (ufunc.nin, ufunc.nout) != (len(args), 1):
        return call(function, *args)
    result = call(ufunc, *reals)
    return _to_python(int, result) if name in ("floor", "ceil", "trunc") else result.item()


def _to_python(kind: type, *args: Any, **options: Any) -> Any:
    """`float` or `int`, which Python allows to return only the real thing."""
    if len(args) == 1 and not options:
        if type(args[0]) is Number:
            return args[0] if args[0].__class__ is kind else compute(kind, args[0])
        if type(args[0]) is Traced and args[0].size == 1:
            is_whole = kind is int and args[0].expr.dtype.is_integer
            return (args[0] if is_whole else args[0].astype(kind)).item()
    return kind(*args, **options)


def _bool(*args: Any) -> Any:
    is_unknown = len(args) == 1 and type(args[0]) is Traced and not args[0].is_known
    return _to_python(bool, *args) if is_unknown else bool(*args)


def _type(*args: Any, **options: Any) -> Any:
    return args[0].__class__ if len(args) == 1 else type(*args, **options)


def _len(value: Any) -> Any:
    return value.length() if isinstance(value, ArrayMethods) else len(value)


def _extreme(real: Callable[..., Any], *args: Any, **options: Any) -> Any:
    """`min` or `max`, as a selection where Python would branch."""
    if options or not args:
        return real(*args, **options)
    if len(args) == 1 and _is_unknown_vector(args[0]):
        # Python keeps a NaN that comes first, and passes over any other.
        first, extreme = args[0][0], (np.nanmin if real is min else np.nanmax)(args[0])
        return np.where(np.isnan(first), first, extreme)[()]
    items = args if len(args) > 1 else list(args[0])
    is_scalar = all(is_weak(x) or isinstance(x, np.generic) for x in items)
    if not is_scalar or all(type(x) is not Traced or x.is_known for x in items):
        return real(items)
    best, *rest = _comparable(real, items)
    for item in rest:
        best = np.where(item < best if real is min else item > best, item, best)[()]
    return best.item() if all(map(is_weak, items)) else best


def _comparable(real: Function, items: Sequence[Any]) -> Sequence[Any]:
    """Drop or widen the Python ints that do not fit the integer dtype beside them."""
    dtype = element_type(common_dtype(*items))
    if not dtype.is_integer or dtype.bits == 64:
        return items
    low, high = dtype.limits
    losers = [x for x in items if type(x) is int and (x > high if real is min else x < low)]
    items = [x for x in items if type(x) is not int or x not in losers]
    fit = all(type(x) is not Traced and low <= x <= high for x in items if is_weak(x))
    return items if fit else [as_array(each) for each in items]


def _is_unknown_vector(value: Any) -> bool:
    return type(value) is Traced and value.ndim == 1 and not value.is_known and value.size > 0


def _sum(items: Any, /, start: Any = 0) -> Any:
    """`sum`, which would otherwise unroll over an array's elements."""
    if not _is_unknown_vector(items):
        return sum(items, start)
    return start + items.sum(dtype=(start + items[0]).dtype)


def _truth(real: Function, items: Any) -> Any:
    """`any` or `all`."""
    return getattr(items, real.__name__)().item() if _is_unknown_vector(items) else real(items)


def _print(*args: Any, **options: Any) -> None:
    """Showing a size is no reason to compile it in."""
    print(*(map_leaves(value_now, x) if type(x) in (tuple, Number) else x for x in args), **options)


_CONVERSIONS: dict[type, Function] = {
    float: functools.partial(_to_python, float),
    int: functools.partial(_to_python, int),
    bool: _bool,
    type: _type,
}
_BUILTINS: dict[int, Function] = {
    id(len): _len,
    id(print): _print,
    id(sum): _sum,
    id(any): functools.partial(_truth, any),
    id(all): functools.partial(_truth, all),
    id(min): functools.partial(_extreme, min),
    id(max): functools.partial(_extreme, max),
}
