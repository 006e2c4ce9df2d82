"""Binds a function's parameters and symbolic sizes, and checks them against what was declared."""

import operator
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

from eqsat.errors import TypeCheckError
from eqsat.ir import DType, Expr, variables
from eqsat.ir.statements import Function, Layout
from eqsat.llvm.codegen.arithmetic import Linear, number, scalar_index, term_of
from eqsat.llvm.codegen.buffers import Buffer, MemoryRegion
from eqsat.llvm.codegen.elementwise import Value
from eqsat.llvm.codegen.expressions import evaluate_sizes, with_bounds
from eqsat.llvm.codegen.frame import Frame
from eqsat.llvm.codegen.ranges import ANY, SIZES, Range
from eqsat.llvm.codegen.status import MISMATCH
from eqsat.llvm.codegen.writer import Placed


class IncomingArray(NamedTuple):
    """An array as it arrives. `strides` is None if it is already known to be in C order."""

    data: str
    sizes: Sequence[Value]
    strides: Sequence[Value] | None
    region: MemoryRegion
    argument: str | None = None


def bind_parameters(
    frame: Frame, function: Function, given: Sequence[Value | IncomingArray]
) -> None:
    """Leaves the function with MISMATCH unless the arguments suit it."""
    pairs = list(zip(function.params, given, strict=True))
    views = {param: each for param, each in pairs if isinstance(each, IncomingArray)}
    sizes = {
        size: actual
        for param, view in reversed(views.items())
        for size, actual in zip(param.shape, view.sizes, strict=True)
        if isinstance(size, Expr) and size.op == "var"
    }
    scalars = sizes | {param: each for param, each in pairs if isinstance(each, Value)}
    if unbound := [
        v.name for v in variables(function.params).values() if v not in scalars and v not in views
    ]:
        raise TypeCheckError(f"no argument of {function.name} gives the size {unbound[0]}")
    require(
        frame,
        [c for v, value in scalars.items() for c in _bind_scalar(frame, v, value, v in sizes)],
    )
    require(
        frame,
        [c for p, view in views.items() for c in _bind_buffer(frame, p, view, function.layout(p))],
    )


def require(frame: Frame, conditions: Sequence[Value]) -> None:
    if conditions:
        frame.writer.leave_if(~reduce(operator.and_, conditions), MISMATCH)


def _bind_scalar(frame: Frame, variable: Expr, value: Value, is_size: bool) -> list[Value]:
    frame.names[variable] = with_bounds(
        term_of(Placed(value, 0, SIZES if is_size else ANY)), variable
    )
    if not (variable.dtype is DType.INDEX or variable.dtype.is_integer):
        return []
    limits = Range(*variable.dtype.limits)
    low, high = variable.bounds
    if is_size:
        low, high = max(low or 0, 0), SIZES.high if high is None else min(high, SIZES.high)
    conditions = []
    if low is not None and low > limits.low:
        conditions.append(value >= low if low <= limits.high else value.ne(value))
    if high is not None and high < limits.high:
        conditions.append(value <= high if high >= limits.low else value.ne(value))
    return conditions


def _bind_buffer(frame: Frame, param: Expr, view: IncomingArray, layout: Layout) -> list[Value]:
    expected = evaluate_sizes(frame, param.shape)
    conditions = [
        actual.eq(frame.scalar(size))
        for actual, size in zip(view.sizes, expected, strict=True)
        if actual is not frame.scalar(size)
    ]
    sizes = [replace(size, range=size.range.clipped(0, None)) for size in expected]
    strides: dict[int, Linear] = {}
    packed = number(1)
    for axis in layout.order[::-1][: layout.dense]:
        strides[axis], packed = packed, frame.arithmetic.scalar("mul", packed, sizes[axis])
    if view.strides is not None:
        if strides:
            conditions.append(_is_dense(frame, view, strides))
        for axis, stride in enumerate(view.strides):
            strides.setdefault(axis, scalar_index(Placed(stride)))
    in_order = tuple(strides[axis] for axis in range(param.ndim))
    frame.names[param] = Buffer(
        param.dtype, view.data, 0, tuple(sizes), in_order, view.region,
        packed=layout.dense == param.ndim, argument=view.argument,
    )  # fmt: skip
    return conditions


def _is_dense(frame: Frame, view: IncomingArray, strides: dict[int, Linear]) -> Value:
    """Whether an array has these strides, wherever a stride matters."""
    assert view.strides is not None
    matches = [
        view.strides[axis].eq(frame.scalar(stride)) | view.sizes[axis].eq(1)
        for axis, stride in strides.items()
    ]
    return reduce(operator.or_, [size.eq(0) for size in view.sizes], reduce(operator.and_, matches))
