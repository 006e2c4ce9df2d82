"""Calls any other NumPy function through the tracer of `jit`, which needs fixed sizes."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from eqsat.errors import Error, LocatedError
from eqsat.frontend.source.arithmetic import converted
from eqsat.frontend.source.constants import is_constant, python_value
from eqsat.frontend.source.errors import NeedsStaticSizes, PathEnds, Unsupported
from eqsat.frontend.source.frame import Frame
from eqsat.frontend.source.kinds import describe
from eqsat.frontend.source.subscripts import is_sequence
from eqsat.frontend.source.values import Value, array, record
from eqsat.frontend.source.whole_arrays import assign, materialize
from eqsat.ir import DType, Expr, substitute
from eqsat.ir.views import is_view

# These depend on nothing but their arguments, though they do not dispatch on arrays.
_PURE = (np.dtype, np.finfo, np.iinfo, np.issubdtype, np.promote_types, np.isscalar, np.tri)
_NEED_ONLY_TYPES = (np.result_type, np.can_cast, np.isscalar)


def is_traceable(function: Any) -> bool:
    module = getattr(function, "__module__", None) or ""
    dispatches = hasattr(function, "_implementation") and "save" not in function.__name__
    is_ufunc = isinstance(getattr(function, "__self__", function), np.ufunc)
    return is_ufunc or (module.startswith("numpy") and (dispatches or function in _PURE))


def call_traced(
    frame: Frame, function: Callable[..., Any], args: Sequence[Value], named: Mapping[str, Value]
) -> Value:
    from eqsat.frontend.tracing import TraceError
    from eqsat.frontend.tracing.trace import Trace

    trace = Trace()
    try:
        with trace.activate(), np.errstate(all="ignore"):
            bridge = _Bridge(frame, trace, function)
            options = {name: bridge.stand_in(value) for name, value in named.items()}
            result = bridge.value_of(function(*map(bridge.stand_in, args), **options))
            bridge.write_back()
            return result
    except TraceError as error:
        raise Unsupported(f"{bridge.name} cannot be compiled here: {error.cause}") from None
    except (ValueError, TypeError, IndexError, OverflowError) as error:
        if isinstance(error, NeedsStaticSizes):
            raise
        base = next(each for each in type(error).__mro__ if not issubclass(each, Error))
        raise PathEnds(
            base, error.cause if isinstance(error, LocatedError) else str(error)
        ) from None


class _Bridge:
    """Turns values into the tracer's stand-ins, and its results back."""

    def __init__(self, frame: Frame, trace: Any, function: Callable[..., Any]) -> None:
        self.frame, self.trace, self.function = frame, trace, function
        self.name = getattr(function, "__name__", "this function")
        self.actual: dict[Expr, Expr] = {}
        self.storages: dict[Any, Expr] = {}

    def stand_in(self, value: Value) -> Any:
        from eqsat.frontend.tracing.array import Kind, Traced
        from eqsat.frontend.tracing.launcher import ARGS
        from eqsat.frontend.tracing.trace import Input, Role
        from eqsat.frontend.tracing.views import Storage

        if is_constant(value):
            return python_value(value)
        if value.is_tuple:
            return tuple(map(self.stand_in, value.items))
        if is_sequence(value.kind):
            value = self.frame.call(np.asarray, value)
        if not (value.is_number or value.is_array):
            raise Unsupported(f"{self.name} cannot take a {describe(value.kind)} here")
        kind = (
            Kind.ARRAY
            if value.is_array
            else Kind.PYTHON_SCALAR
            if value.is_weak
            else Kind.NUMPY_SCALAR
        )
        expr = converted(value, DType.INT64).expr if value.expr.dtype is DType.INDEX else value.expr
        if self.function in _NEED_ONLY_TYPES:
            sample = np.zeros((1,) * expr.ndim, expr.dtype.numpy)[()]
            return sample.item() if value.is_weak else sample
        if not all(isinstance(size, int) for size in expr.shape):
            cause = f"{self.name} needs arrays whose sizes are known at compile time"
            raise NeedsStaticSizes(cause, self.frame.place)
        sample = np.broadcast_to(np.zeros((), expr.dtype.numpy), expr.shape)  # type: ignore[arg-type]
        name = self.frame.names.fresh("operand")
        variable = self.trace.add_input(
            name, expr.dtype, expr.shape, Input(Role.ARGUMENT, ARGS, sample)
        )
        storage = Storage(variable)
        self.actual[variable], self.storages[storage] = expr, variable
        return Traced(storage, kind)

    def value_of(self, result: Any) -> Value:
        from eqsat.frontend.tracing.array import Kind, Traced

        if type(result) is Traced:
            expr = self._translated(result.expr)
            unchanged = self.storages.get(result.storage) is result.storage.value
            if result.kind is Kind.ARRAY and unchanged and is_view(expr):
                return array(expr, dense=False)
            return materialize(self.frame, expr)
        if isinstance(result, tuple | list):
            return record(tuple, map(self.value_of, result))
        if isinstance(result, np.ndarray) and result.ndim:
            return materialize(self.frame, self.frame.program.constant_array(result).expr)
        return self.frame.program.constant(result)

    def write_back(self) -> None:
        for storage, variable in self.storages.items():
            if storage.value is not variable:
                assign(self.frame, self.actual[variable], self._translated(storage.value))

    def _translated(self, expr: Expr) -> Expr:
        for variable, entry in self.trace.inputs.items():
            if variable not in self.actual:
                self.actual[variable] = self.frame.program.constant_array(entry.value).expr
        return substitute([expr], self.actual)[0]
