"""The attributes of values."""

import inspect
from dataclasses import replace
from enum import Enum
from functools import partial

import numpy as np

from eqsat.frontend.source.boundary import guards
from eqsat.frontend.source.builder.frame import Frame
from eqsat.frontend.source.builder.kinds import List, Number, Static, describe
from eqsat.frontend.source.builder.values import Value, is_dense, literal, record
from eqsat.frontend.source.errors import PathEnds, ScriptAttributeError, Unsupported
from eqsat.frontend.source.library.built_ins import check_no_own_attributes, python_type
from eqsat.frontend.source.operations.arithmetic import plain
from eqsat.frontend.source.operations.iterators import flat
from eqsat.frontend.source.operations.whole_arrays import materialize
from eqsat.frontend.source.table import Method

_THROUGH_NUMPY = {"shape": np.shape, "ndim": np.ndim, "size": np.size, "T": np.transpose}
_METHOD_OWNERS = (np.ndarray, np.generic, list, tuple, int, float, str)


def attribute(frame: Frame, name: str, value: Value) -> Value:
    owner = list if isinstance(value.kind, List) and hasattr(list, name) else python_type(value)
    if value.subclass and issubclass(owner, Enum) and name == "value":
        return _as_base(value)
    if isinstance(value.kind, Static) and owner is not str:
        member = inspect.getattr_static(owner, name, None)
        if type(member) is property and guards.python_function(member.fget):
            # What a getter reads may change during the call, so it is run each time.
            frame.outside.attribute(owner, name)
            return frame.call(member.fget, value)
        frame.outside.check_stored(value.kind.value, name)
        if hasattr(value.kind.value, name):
            return frame.outside.attribute(value.kind.value, name)
    elif hasattr(owner, name):
        return _of_instance(frame, name, value, owner)
    else:
        check_no_own_attributes(owner)
    raise PathEnds(
        ScriptAttributeError, f"'{describe(value.kind)}' object has no attribute {name!r}"
    )


def _of_instance(frame: Frame, name: str, value: Value, owner: type) -> Value:
    fields = ("start", "stop", "step") if owner in (range, slice) else getattr(owner, "_fields", ())
    if name in fields:
        return value.items[fields.index(name)]
    if name == "real":
        return frame.call(int, value) if owner is bool else _as_base(value)
    if issubclass(owner, np.ndarray | np.generic):
        dtype = value.expr.dtype.numpy
        if name in _THROUGH_NUMPY:
            return frame.call(_THROUGH_NUMPY[name], value)
        if name == "dtype":
            frame.program.reads_dtype = frame.program.reads_dtype or frame.place
            return Value(Static(dtype), value.parts if value.is_array else ())
        if name in ("itemsize", "nbytes"):
            count = literal(1) if name == "itemsize" else frame.call(np.size, value)
            return plain("mul", count, dtype.itemsize)
        if name == "flat":
            return flat(frame.call(np.ravel, _in_c_order(frame, value)))
    base = next(filter(partial(issubclass, owner), _METHOD_OWNERS), None)
    if base is None or not callable(getattr(owner, name)):
        raise Unsupported(f"the attribute {owner.__name__}.{name} is not supported")
    return record(Method(base, name), [value])


def _as_base(value: Value) -> Value:
    if isinstance(value.kind, Number):
        return Value(replace(value.kind, subclass=None), value.parts)
    return value


def _in_c_order(frame: Frame, value: Value) -> Value:
    """Unlike `ravel`, `flat` never copies."""
    if is_dense(value) or not value.is_array:
        return value
    return frame.view_copy(materialize(frame, value.expr), value.expr)
