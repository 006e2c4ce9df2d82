"""NumPy's functions that join, turn, reshape and measure arrays."""

from collections.abc import Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from eqsat.frontend.source.builder.branching import for_each_option
from eqsat.frontend.source.builder.constants import with_items, with_python_values
from eqsat.frontend.source.builder.frame import Frame
from eqsat.frontend.source.builder.values import (
    NONE_VALUE,
    Value,
    is_dense,
    literal,
    number,
    record,
    size_value,
    view_of,
)
from eqsat.frontend.source.errors import PathEnds
from eqsat.frontend.source.library.numpy_creation import (
    as_array,
    checked_size,
    in_c_order,
    one_element,
    with_shape,
)
from eqsat.frontend.source.operations import sequences
from eqsat.frontend.source.operations.arithmetic import plain
from eqsat.frontend.source.operations.orders import fills_its_buffer, is_sure_to_copy
from eqsat.frontend.source.operations.ranges import named
from eqsat.frontend.source.operations.whole_arrays import (
    broadcast_together,
    materialize,
    tensor,
    with_size,
)
from eqsat.frontend.source.table import Method, NotHandled, handles
from eqsat.ir import DType, Size, tensors
from eqsat.ir.sizes import exact_quotient, product, size_expr


@handles(np.concatenate)
def _concatenate(frame: Frame, arrays: Value, /, axis: Value | None = None) -> Value:
    def join(number: Any, *parts: Value) -> Value:
        first, *rest = views = [part.expr for part in parts]
        if number is None or any(view.ndim != first.ndim for view in views):
            raise NotHandled
        along = tensor(tensors.as_axis, number, first.ndim)
        complaint = "the arrays' dimensions must match, except for the concatenation axis"
        for other in (k for k in range(first.ndim) if k != along):
            rest = [with_size(frame, view, other, first.shape[other], complaint) for view in rest]
        return materialize(frame, tensors.concatenate([first, *rest], along))

    if arrays.is_array:
        raise NotHandled

    def with_axis(constants: list[Any]) -> Value:
        each = partial(for_each_option, frame, partial(join, constants[0]))
        return with_items(
            frame, arrays, lambda parts: each(*(frame.call(np.asarray, p) for p in parts))
        )

    return with_python_values(frame, [axis or literal(0)], with_axis, "an axis")


@handles(np.broadcast_arrays)
def _broadcast_arrays(frame: Frame, *args: Value) -> Value:
    given = [as_array(frame, arg) for arg in args]
    pairs = zip(broadcast_together(frame, given), given, strict=True)
    return record(
        tuple,
        (a if a is b else frame.view_copy(materialize(frame, a.expr), b.expr) for a, b in pairs),
    )


@handles(np.transpose, Method(np.ndarray, "transpose"))
def _transpose(frame: Frame, a: Value, *order: Value, axes: Value = NONE_VALUE) -> Value:
    values = as_array(frame, a)
    if len(order) > 1 or (order and order[0].is_number):
        order = (record(tuple, order),)

    def turned(constants: list[Any]) -> Value:
        view = tensor(tensors.transpose, values.expr, constants[0])
        rank = view.ndim
        axes = range(rank)[::-1] if constants[0] is None else [k % rank for k in constants[0]]
        if not values.is_array:
            return values
        result = partial(view_of, values, view, frame.place, axes=axes)
        is_same = view is values.expr and is_dense(values)
        return result(
            dense=is_same or (fills_its_buffer(frame, view) and not result(dense=False).order)
        )

    return with_python_values(frame, order or [axes], turned, "the order of the axes")


@handles(np.reshape, Method(np.ndarray, "reshape"))
def _reshape(frame: Frame, a: Value, shape: Value, *more: Value) -> Value:
    values = as_array(frame, a)
    flat = tensors.reshape(values.expr if values.is_array else one_element(frame, values), -1)
    complaint = "cannot reshape the array to a shape of another size"

    def reshaped(given: list[Value]) -> Value:
        given = [_resolved(frame, size, given, flat.shape[0]) for size in given]
        sizes = [-1 if size.known == -1 else checked_size(frame, size) for size in given]
        if sizes.count(-1) > 1:
            raise PathEnds(ValueError, "can only specify one unknown dimension")
        others = product(size for size in sizes if size != -1)
        rest = exact_quotient(flat.shape[0], others) if -1 in sizes else 1
        if rest is None:
            frame.raise_if(plain("eq", size_value(others), 0).expr, ValueError, complaint)
            rest = checked_size(
                frame, plain("floordiv", size_value(flat.shape[0]), size_value(others))
            )
        sizes = [rest if size == -1 else size for size in sizes]
        fits = product(sizes) == flat.shape[0] and values.is_array
        source = values.expr if fits else with_size(frame, flat, 0, product(sizes), complaint)
        view = tensors.reshape(source, sizes)
        if not values.is_array or is_dense(values):
            return view_of(values, view, frame.place, dense=True)
        if fits and [n for n in sizes if n != 1] == [n for n in source.shape if n != 1]:
            kept = (axis for axis, size in enumerate(source.shape) if size != 1)
            axes = [None if size == 1 else next(kept) for size in sizes]
            return view_of(values, view, frame.place, dense=False, axes=axes)
        copy = materialize(frame, view)
        is_known = all(isinstance(size, int) for size in sizes)
        is_copy = is_known and is_sure_to_copy(frame, values.expr, lambda a: a.reshape(sizes))
        return copy if is_copy else frame.view_copy(copy, view)

    return with_shape(frame, record(tuple, [shape, *more]) if more else shape, reshaped)


def _resolved(frame: Frame, size: Value, shape: Sequence[Value], total: Size) -> Value:
    """A size that is computed may turn out to be the -1 that stands for the rest."""
    if size.known is not None or (size.expr.op == "var" and size.expr.bounds[0] == 0):
        return size
    others = reduce(partial(plain, "mul"), (each for each in shape if each is not size), literal(1))
    is_rest = plain("and", plain("eq", size, -1), plain("gt", others, 0))
    rest = plain("floordiv", size_value(total), plain("max", others, 1))
    return named(frame, plain("where", is_rest, rest, size))


@handles(np.ravel)
def _ravel(frame: Frame, a: Value) -> Value:
    return _reshape(frame, in_c_order(frame, a) if a.is_array else a, literal(-1))


@handles(np.shape)
def _shape(frame: Frame, a: Value) -> Value:
    values = as_array(frame, a)
    return record(tuple, sequences.sizes_of(frame, values) if values.is_array else [])


@handles(np.ndim)
def _ndim(frame: Frame, a: Value) -> Value:
    values = as_array(frame, a).expr
    rank = size_expr(values.ndim)
    return number(frame.primitive("rank_of", [values], DType.INDEX, "rank"), known=rank)


@handles(np.size)
def _size(frame: Frame, a: Value) -> Value:
    return reduce(partial(plain, "mul"), _shape(frame, a).items or [literal(1)])
