"""The order in memory that NumPy gives an array, which is found by asking it on samples."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from eqsat.frontend.source.builder.frame import Frame
from eqsat.frontend.source.builder.kinds import (
    Array,
    Kind,
    List,
    Number,
    Order,
    Record,
    Static,
    VariableTuple,
    options_of,
    order_of,
)
from eqsat.frontend.source.builder.values import Value, is_permuted
from eqsat.frontend.source.errors import Unsupported
from eqsat.ir import Expr
from eqsat.ir.interpreter.primitives import numpy_view
from eqsat.ir.statements import Layout
from eqsat.ir.views import base_of

_SAMPLE_SIZE = 4


def has_order(value: Value) -> bool:
    """Whether a value is or holds an array whose elements could lie in more than one order."""
    is_wide = value.is_array and sum(size != 1 for size in value.expr.shape) > 1
    return is_wide or (value.is_tuple and any(map(has_order, value.items)))


def elementwise_order(operands: Sequence[Value]) -> Order:
    if not any(map(is_permuted, operands)):
        return ()
    arrays = [_sample(each.kind, is_small=True) for each in operands if each.is_array]
    return order_of(np.nditer([*arrays, None]).operands[-1])


def result_orders(
    function: Callable[..., Any], args: Sequence[Value], named: Mapping[str, Value], result: Value
) -> list[Order]:
    """List the orders that NumPy gives the arrays of a result."""
    wanted = list(arrays_in(result))
    for is_small in (True, False):
        # The samples may not suit the function in any number of ways.
        with suppress(Exception), np.errstate(all="ignore"):
            options = {name: _sample(value.kind, is_small) for name, value in named.items()}
            found = _numpy_arrays(function(*(_sample(v.kind, is_small) for v in args), **options))
            pairs = zip(wanted, found, strict=True)
            if all(_shows_order(ours.expr, theirs, is_small) for ours, theirs in pairs):
                return list(map(order_of, found))
    if any(map(is_permuted, [*args, *named.values()])):
        raise Unsupported(
            "the order in memory of this result is not known. Add .copy() to operands"
        )
    return [each.order for each in wanted]


def arrays_in(value: Value) -> Iterable[Value]:
    return [value] if value.is_array else [a for item in value.items for a in arrays_in(item)]


def _numpy_arrays(value: Any) -> list[Any]:
    if isinstance(value, list | tuple):
        return [each for item in value for each in _numpy_arrays(item)]
    return [value] if np.ndim(value) else []


def _shows_order(ours: Expr, theirs: Any, is_small: bool) -> bool:
    sizes = zip(ours.shape, theirs.shape, strict=True)
    return all(found > 1 or size == found or not is_small for size, found in sizes)


def _sample(kind: Kind, is_small: bool) -> Any:
    match kind := options_of(kind)[0]:
        case Static(value):
            return value
        case Number(dtype, weak, known):
            number = dtype.numpy.type(1 if known is None else known.value)
            return number.item() if weak else number
        case Record(form, items):
            parts = [_sample(item, is_small) for item in items]
            return slice(*parts) if form is slice else tuple(parts)
        case List() | VariableTuple():
            return [_sample(kind.item, is_small)] * _SAMPLE_SIZE
    assert isinstance(kind, Array)
    shape = [n if n == 1 or not (is_small or n is None) else _SAMPLE_SIZE for n in kind.shape]
    sample = _empty(shape, kind.order or range(len(shape)), kind.dtype.numpy)
    # These suit a subscript, a mask and a matrix that has to be inverted.
    is_matrix = kind.dtype.is_float and sample.ndim > 1
    sample[...] = np.eye(*sample.shape[-2:]) if is_matrix else not kind.dtype.is_integer
    return sample


def _empty(shape: Sequence[Any], order: Sequence[int], dtype: Any) -> Any:
    return np.empty([shape[axis] for axis in order], dtype).transpose(np.argsort(order))


def fills_its_buffer(frame: Frame, view: Expr) -> bool:
    """Whether a view is all of a buffer that has no gaps, with its axes in any order."""
    while view.op == "transpose":
        view = view.args[0]
    return not view.args and frame.layouts.get(view, Layout.c_order(view.ndim)).dense == view.ndim


def is_sure_to_copy(frame: Frame, view: Expr, function: Callable[[Any], Any]) -> bool:
    """Whether NumPy's function copies a view, as far as its sizes and strides are known."""
    base, inner = base_of(view), view
    layout = frame.layouts.get(base) or Layout.c_order(base.ndim)
    while all(isinstance(size, int) for size in inner.shape) and inner is not base:
        inner = inner.args[0]
    if layout.dense < base.ndim or not all(isinstance(size, int) for size in inner.shape):
        return False
    whole = _empty(base.shape, layout.order, np.uint8)

    def evaluate(*exprs: Expr) -> list[Any]:
        """Where a slice starts makes no difference to its strides."""
        return [whole if e is base else e.value if e.op == "const" else 0 for e in exprs]

    with suppress(IndexError, ValueError):
        return not np.may_share_memory(function(numpy_view(view, evaluate)), whole)
    return False
