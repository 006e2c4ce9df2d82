"""New arrays, and expressions on whole arrays, with NumPy's broadcasting."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import Any, TypeVar

import numpy as np

from eqsat.errors import AxisError, ShapeError, TypeCheckError
from eqsat.frontend.source.builder.branching import branch, for_each_option
from eqsat.frontend.source.builder.frame import Frame
from eqsat.frontend.source.builder.kinds import Array, Number, Order, Union, normal_order
from eqsat.frontend.source.builder.values import (
    Value,
    array,
    cast_to,
    number,
    replaced,
)
from eqsat.frontend.source.errors import PathEnds, wrong_type
from eqsat.frontend.source.operations.arithmetic import built, computed, to_dtype
from eqsat.frontend.source.operations.orders import (
    arrays_in,
    elementwise_order,
    has_order,
    result_orders,
)
from eqsat.ir import DType, Expr, Shape, Size, const, make, var
from eqsat.ir.sizes import size_expr
from eqsat.ir.statements import Allocate, Primitive
from eqsat.ir.tensors import ramp, reshape, transpose
from eqsat.ir.views import base_of, resized

Builder = Callable[..., Expr]
_Built = TypeVar("_Built")


def allocate(frame: Frame, dtype: DType, shape: Sequence[Size]) -> Expr:
    buffer = frame.fresh(frame.stem, dtype, tuple(shape))
    frame.emit(Allocate(buffer))
    return buffer


def new_array(frame: Frame, dtype: DType, shape: Sequence[Size], order: Order = ()) -> Value:
    """An array in another order than C's is a transposed view of its buffer."""
    if not normal_order(order, shape):
        return array(allocate(frame, dtype, shape))
    buffer = allocate(frame, dtype, [shape[axis] for axis in order])
    return array(
        transpose(buffer, list(map(order.index, range(len(shape))))), dense=False, order=order
    )


def as_numpy_orders(
    frame: Frame,
    function: Callable[..., Any],
    args: Sequence[Value],
    named: Mapping[str, Value],
    result: Value,
) -> Value:
    """Give the arrays of a result the order in memory that NumPy's `function` does."""
    if isinstance(result.kind, Union):
        return for_each_option(
            frame, partial(as_numpy_orders, frame, function, args, named), result
        )
    if not has_order(result):
        return result
    given = {base_of(a.expr) for each in (*args, *named.values()) for a in arrays_in(each)}
    orders = result_orders(function, args, named, result)
    for old, order in zip(list(arrays_in(result)), orders, strict=True):
        if normal_order(order, old.expr.shape) != old.order:
            result = replaced(result, old, _in_order(frame, old, order, base_of(old.expr) in given))
    return result


def _in_order(frame: Frame, old: Value, order: Order, is_view: bool) -> Value:
    assert isinstance(old.kind, Array)
    if is_view:
        return Value(replace(old.kind, order=normal_order(order, old.expr.shape)), old.parts)
    new = new_array(frame, old.expr.dtype, old.expr.shape, order)
    assign(frame, new.expr, old.expr)
    twins = [each for each in frame.view_copies if each.copy is base_of(old.expr)]
    frame.view_copies += [each._replace(copy=base_of(new.expr)) for each in twins]
    return new


def check_writable(target: Value, message: str = "assignment destination is read-only") -> None:
    if isinstance(target.kind, Array) and not target.kind.writable:
        raise PathEnds(ValueError, message)


def assign(frame: Frame, target: Expr, value: Expr) -> None:
    if target.op == "transpose":  # A write to a whole buffer can become a value, and then fuse.
        back = list(map(target.attrs[0].index, range(target.ndim)))
        value = transpose(make("broadcast_to", [value], (target.shape,)), back)
        target = target.args[0]
    frame.emit(Primitive("assign", (target, cast_to(value, target.dtype))))


def materialize(frame: Frame, expr: Expr) -> Value:
    """Compute a tensor expression here: into a new array, or as a NumPy scalar."""
    if not expr.shape:
        return number(frame.let(expr, frame.stem), weak=False)
    buffer = allocate(frame, expr.dtype, expr.shape)
    assign(frame, buffer, expr)
    return array(buffer)


def tensor(function: Callable[..., _Built], *operands: object, **options: object) -> _Built:
    """Build a tensor expression. What the IR refuses, NumPy refuses too."""
    try:
        return function(*operands, **options)
    except ShapeError as error:
        kind = np.exceptions.AxisError if isinstance(error, AxisError) else ValueError
        raise PathEnds(kind, str(error)) from None
    except TypeCheckError as error:
        raise wrong_type(str(error)) from None


def with_size(frame: Frame, view: Expr, axis: int, size: Size, complaint: str) -> Expr:
    """Check the size of an axis, and spell it as `size`."""
    if view.shape[axis] != size:
        differ = _differ(view.shape[axis], size)
        frame.raise_if(differ, ValueError, complaint)
    return resized(view, [size if k == axis % view.ndim else n for k, n in enumerate(view.shape)])


def _differ(left: Size, right: Size) -> Expr:
    if isinstance(left, int) and isinstance(right, int):
        return const(left != right)
    return make("ne", [size_expr(left), size_expr(right)])


def elementwise(frame: Frame, function: Builder, operands: Sequence[Value]) -> Value:
    """Apply a builder to arrays and numbers, giving a new array or a NumPy scalar."""
    shapes = [operand.expr.shape for operand in operands]
    if not any(shapes):
        return computed(function, *operands, weak=False)
    dtype, shape = result_dtype(function, operands), _broadcast_shape(frame, shapes)
    result = new_array(frame, dtype, shape, elementwise_order(operands))
    assign_elementwise(frame, result.expr, function, operands)
    return result


def broadcast_together(frame: Frame, arrays: Sequence[Value]) -> Sequence[Value]:
    """Return the arrays if they have one shape, and else copies that do."""
    if len({each.expr.shape for each in arrays}) < 2:
        return arrays
    picks = [partial(lambda k, *exprs: exprs[k], k) for k in range(len(arrays))]
    plain = [array(each.expr) if each.is_array else each for each in arrays]
    copies = [elementwise(frame, pick, plain).expr for pick in picks]
    return [array(resized(copy, copies[0].shape)) for copy in copies]


def result_dtype(function: Builder, operands: Sequence[Value]) -> DType:
    units = [array(var("unit", o.expr.dtype, (1,))) if o.is_array else o for o in operands]
    return built(function, units).dtype


def update(frame: Frame, target: Value, function: Builder, operands: Sequence[Value]) -> Value:
    """Do what an in-place operator, or a ufunc with `out`, does."""
    check_writable(target, "output array is read-only")
    given, held = result_dtype(function, operands), target.expr.dtype
    if not np.can_cast(given.numpy, held.numpy, "same_kind"):
        raise wrong_type(f"cannot cast the result from {given} to {held} with the rule 'same_kind'")
    assign_elementwise(frame, target.expr, function, operands)
    return target


def fill(frame: Frame, target: Expr, value: Value) -> None:
    """Do what `target[...] = value` does, for a number or an array."""
    if not value.is_array:
        assign(frame, target, frame.let(to_dtype(frame, value, target.dtype).expr))
        return
    source = value.expr
    for _ in range(source.ndim - target.ndim):
        source = with_size(frame, source, 0, 1, _mismatch([value.expr.shape, target.shape]))
        source = reshape(source, source.shape[1:])
    assign_elementwise(frame, target, lambda each: each, [array(source)])


def assign_elementwise(
    frame: Frame, target: Expr, function: Builder, operands: Sequence[Value]
) -> None:
    """Sizes that only run time can compare get two versions: equal, and stretched from one."""
    complaint = _mismatch([*(o.expr.shape for o in operands if o.is_array), target.shape])
    equal: dict[Expr, None] = {}
    for shape in (operand.expr.shape for operand in operands):
        if len(shape) > target.ndim:
            raise PathEnds(ValueError, complaint)
        for size, wanted in zip(shape[::-1], target.shape[::-1], strict=False):
            if size != 1 and size != wanted:
                differ = _differ(size, wanted)
                fails = differ if isinstance(size, int) else make("and", [differ, _differ(size, 1)])
                frame.raise_if(fails, ValueError, complaint)
                equal.update({} if isinstance(size, int) else {make("not", [differ]): None})

    def write(fitted: Callable[[Expr, Shape], Expr]) -> None:
        values = [array(fitted(o.expr, target.shape)) if o.is_array else o for o in operands]
        assign(frame, target, built(function, values))

    operands = [_named(frame, operand) for operand in operands]
    same = reduce(lambda a, b: make("and", [a, b]), equal) if equal else const(True)
    branch(frame, number(same), partial(write, _respelled), partial(write, _stretched))


def _named(frame: Frame, value: Value) -> Value:
    return Value(value.kind, (frame.let(value.expr),)) if isinstance(value.kind, Number) else value


def _fitted_shape(view: Expr, shape: Shape) -> list[Size]:
    pairs = zip(view.shape, shape[len(shape) - view.ndim :], strict=True)
    return [1 if size == 1 else wanted for size, wanted in pairs]


def _respelled(view: Expr, shape: Shape) -> Expr:
    return resized(view, _fitted_shape(view, shape))


def _stretched(view: Expr, shape: Shape) -> Expr:
    indices = []
    for axis, (size, wanted) in enumerate(zip(view.shape, _fitted_shape(view, shape), strict=True)):
        steps = ramp(0, 1, wanted)
        if size != wanted:
            steps = make("min", [steps, size_expr(size - 1)])
        indices.append(reshape(steps, (wanted, *[1] * (view.ndim - axis - 1))))
    return make("load", [view, *indices])


def _broadcast_shape(frame: Frame, shapes: Sequence[Shape]) -> list[Size]:
    """Return the shape that operands broadcast to if they do. `assign_elementwise` checks that."""
    result: list[Size] = []
    for back in range(max(map(len, shapes)), 0, -1):
        sizes = dict.fromkeys(s[-back] for s in shapes if len(s) >= back and s[-back] != 1)
        fixed = [size for size in sizes if isinstance(size, int)]
        if fixed or len(sizes) < 2:
            result.append(next(iter([*fixed, *sizes]), 1))
            continue
        exprs = map(size_expr, sizes)
        result.append(frame.size(reduce(lambda a, b: make("where", [_differ(a, 1), a, b]), exprs)))
    return result


def _mismatch(shapes: Sequence[Shape]) -> str:
    spelled = (", ".join(str(n) if isinstance(n, int) else "?" for n in shape) for shape in shapes)
    return f"operands could not be broadcast together with shapes ({') ('.join(spelled)})"
