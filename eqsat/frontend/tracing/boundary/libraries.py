"""What a traced function sees in place of NumPy, `math` and other libraries without state.

NumPy's protocols hand us only the calls that have a stand-in among their arguments, and not all of
those: `np.zeros(n)`, `np.asarray(x)` and `len(x)` never reach one. So the function runs with names
that lead here instead. Nothing global is patched, and other threads see nothing.
"""

import functools
import sys
from collections.abc import Callable
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

import numpy as np

from eqsat.frontend.fallback import handles_float_errors
from eqsat.frontend.tracing.boundary.built_ins import BUILT_INS, CALLED_TYPES, on_scalars
from eqsat.frontend.tracing.boundary.classify import is_pure, package_of
from eqsat.frontend.tracing.bytecode import is_being_called
from eqsat.frontend.tracing.interception import Function, call, has_tracers
from eqsat.frontend.tracing.launcher import Source
from eqsat.frontend.tracing.standins.array import is_weak
from eqsat.frontend.tracing.standins.operands import adopted, as_array
from eqsat.frontend.tracing.trace import current_trace, refuse, refuse_state

_LIBRARIES = ("numpy", "scipy", "math")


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
        if not is_pure(module.__name__, name):
            raise refuse_state(f"the function uses {module.__name__}.{name}, which has state")
        place = trace.launcher.derive("{}.get({})", vars(module), name)
        if exists and stored is not None and not _is_a_librarys(stored):
            return self._admit(stored, place, name)
        trace.launcher.require("{} is {}", place, stored)
        value = getattr(module, name)
        home = value if isinstance(value, ModuleType) else module
        if not is_pure(home.__name__, name):
            raise refuse_state(f"the function uses {module.__name__}.{name}, which has state")
        if home is value:
            return self._admit(value, trace.launcher.constant(value), name)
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
    return is_ours and callable(value) and hasattr(value, "__name__") and not is_bound


def stand_in(value: Any, is_called: bool) -> Any:
    """What traced code gets for a value of a library's. A type is replaced only in a call."""
    if value is np.errstate:
        return _errstate
    if value is np.memmap:
        raise refuse_state("the function uses np.memmap, which opens a file")
    if isinstance(value, type) and id(value) not in BUILT_INS:
        if is_called and issubclass(value, np.generic):
            return functools.partial(_numpy_scalar, value)
        return CALLED_TYPES.get(value, value) if is_called else value
    return _traced(value) if is_library_function(value) else BUILT_INS.get(id(value), value)


@functools.cache
def _traced(function: Function) -> Function:
    """Each function has one stand-in, so that `activation is np.tanh` holds."""
    is_math = getattr(function, "__module__", None) == "math"
    if is_math:
        return functools.update_wrapper(functools.partial(on_scalars, function), function)
    return NumpyFunction(function)


def only_silences_errors(function: FunctionType) -> bool:
    """Whether this is a function under `@np.errstate(...)` with modes that do not raise."""
    if package_of(function.__globals__.get("__name__")) != "numpy":
        return False
    contents = (cell.cell_contents for cell in function.__closure__ or ())
    state = next((each for each in contents if type(each) is np.errstate), None)
    return state is not None and not state(handles_float_errors)()


def _errstate(**modes: Any) -> Any:
    if not {"ignore", "warn", None}.issuperset(modes.values()):
        cause = "np.errstate asks for more than a warning, and kernels do not detect such errors"
        raise refuse(cause, "Test the result with np.isfinite")
    return np.errstate(**modes)


def _numpy_scalar(kind: type, *args: Any) -> Any:
    if kind is np.datetime64 and any(type(x) is str and x in ("now", "today") for x in args):
        raise refuse_state("the function reads the clock")
    if not has_tracers(args):
        return kind(*args)
    return call(np.array, *args, kind)[()]
