"""Calls any other NumPy function through the tracer of `jit`."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from eqsat.errors import Error, LocatedError, ShapeError
from eqsat.frontend.source.builder.branching import negated
from eqsat.frontend.source.builder.constants import is_constant, python_value
from eqsat.frontend.source.builder.frame import Frame
from eqsat.frontend.source.builder.kinds import FixedList, describe, is_sequence
from eqsat.frontend.source.builder.values import Value, array, boxed, number, record
from eqsat.frontend.source.errors import NeedsStaticSizes, PathEnds, Unsupported
from eqsat.frontend.source.library.numpy_creation import as_array
from eqsat.frontend.source.operations.arithmetic import converted
from eqsat.frontend.source.operations.whole_arrays import assign, materialize
from eqsat.frontend.tracing import Applied, Kind, NeedsFixedSizes, Term, TraceError, apply_numpy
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
    bridge = _Bridge(frame, function)
    operands = tuple(map(bridge.operand, args))
    options = {name: bridge.operand(value) for name, value in named.items()}
    try:
        with np.errstate(all="ignore"):
            if not bridge.actual:
                return bridge.value_of(function(*operands, **options))
            applied = apply_numpy(function, operands, options)
    except NeedsFixedSizes:
        raise bridge.needs_static_sizes() from None
    except TraceError as error:
        raise Unsupported(f"{bridge.name} cannot be compiled here: {error.cause}") from None
    except (ValueError, TypeError, IndexError, OverflowError) as error:
        base: Any = next(each for each in type(error).__mro__ if not issubclass(each, Error))
        message = error.cause if isinstance(error, LocatedError) else str(error)
        raise PathEnds(base, message) from None
    return bridge.finish(applied)


class _Bridge:
    """Turns values into the tracer's terms, and its results back."""

    def __init__(self, frame: Frame, function: Callable[..., Any]) -> None:
        self._frame, self._function = frame, function
        self.name = getattr(function, "__name__", "this function")
        self.actual: dict[Expr, Expr] = {}

    def needs_static_sizes(self) -> NeedsStaticSizes:
        cause = f"{self.name} needs arrays whose sizes are known at compile time"
        return NeedsStaticSizes(cause, self._frame.place)

    def operand(self, value: Value) -> Any:
        if is_constant(value):
            return python_value(value)
        if value.is_tuple:
            return tuple(map(self.operand, value.items))
        if is_sequence(value.kind):
            value = as_array(self._frame, value)
        if not (value.is_number or value.is_array):
            raise Unsupported(f"{self.name} cannot take a {describe(value.kind)} here")
        if value.expr.op == "var" and value.expr.bounds[0] == 0:
            self.actual[value.expr] = value.expr
            return Term(value.expr, Kind.PYTHON_SCALAR)
        expr = converted(value, DType.INT64).expr if value.expr.dtype is DType.INDEX else value.expr
        if self._function in _NEED_ONLY_TYPES:
            sample = np.zeros((1,) * expr.ndim, expr.dtype.numpy)[()]
            return sample.item() if value.is_weak else sample
        variable = self._frame.fresh("operand", expr.dtype, expr.shape)
        self.actual[variable] = expr
        scalar = Kind.PYTHON_SCALAR if value.is_weak else Kind.NUMPY_SCALAR
        return Term(variable, Kind.ARRAY if value.is_array else scalar)

    def finish(self, applied: Applied) -> Value:
        frame = self._frame
        if applied.conditions and frame.program.has_symbolic_sizes:
            raise self.needs_static_sizes()
        for condition in applied.conditions:
            frame.raise_if(negated(condition), ShapeError, f"{self.name} cannot take these sizes")
        for variable, contents in applied.constants.items():
            self.actual[variable] = frame.outside.constant_array(contents).expr
        result = self.value_of(applied.value)
        for variable, term in applied.written.items():
            assign(frame, self.actual[variable], substitute([term], self.actual)[0])
        return result

    def value_of(self, result: Any) -> Value:
        if isinstance(result, Term):
            (expr,) = substitute([result.expr], self.actual)
            if result.view_of is not None and is_view(expr) and not result.depends_on_strides:
                return array(expr, dense=False, permuted=True)
            if result.view_of in self.actual:
                copy = materialize(self._frame, expr)
                return self._frame.view_copy(copy, self.actual[result.view_of])
            if expr.dtype is DType.INDEX:
                return number(expr)
            value = materialize(self._frame, expr)
            return boxed(value) if result.kind is Kind.ARRAY else value
        if isinstance(result, tuple | list):
            form = FixedList if isinstance(result, list) else type(result)
            return record(form, map(self.value_of, result))
        if isinstance(result, np.ndarray) and result.ndim:
            return materialize(self._frame, self._frame.outside.constant_array(result).expr)
        return self._frame.outside.constant(result)
