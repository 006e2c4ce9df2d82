"""Chooses the type in which a reduction combines its terms."""

import numpy as np

from eqsat.ir import DType, Expr, cast, identity, make, postorder, tensors
from eqsat.ir.sizes import product
from eqsat.loops.indices import largest
from eqsat.loops.lowering.elements import needs_loop

_TOTALS = (DType.INT8, DType.INT16, DType.INT32)


def widened(values: Expr) -> Expr:
    is_short = values.dtype.is_float and values.dtype.bits == 16
    return cast(values, DType.FLOAT32) if is_short else values


def in_dtype(values: Expr, dtype: DType) -> Expr:
    return values if values.dtype is dtype else cast(values, dtype)


def _counted(values: Expr, axes: tuple[int, ...]) -> Expr:
    """Add bools and small integers in as few bits as are exact, for more lanes."""
    source = values
    while source.op == "cast" and _holds_all(source.dtype, source.args[0].dtype):
        source = source.args[0]
    count = largest(product(values.shape[axis] for axis in axes))
    if values.dtype.bits < 64 or source.dtype.is_float or source.dtype.bits > 16 or count is None:
        return values
    # Narrowing the result of a wide comparison would cost what the lanes save.
    least_bits = min(max(part.dtype.bits for part in _operands_of_test(source)), 32)
    most = count * (source.dtype.limits[1] + 1)
    exact = (each for each in _TOTALS if each.bits >= least_bits and most <= each.limits[1])
    dtype = next(exact, None)
    return values if dtype is None else in_dtype(source, dtype)


def _holds_all(wide: DType, narrow: DType) -> bool:
    return DType.INDEX not in (wide, narrow) and np.can_cast(narrow.numpy, wide.numpy)


def _operands_of_test(test: Expr) -> list[Expr]:
    parts = postorder([test], lambda node: node.dtype is not DType.BOOL or needs_loop(node))
    return [part for part in parts if part.shape] or [test]


def reduced(values: Expr, combiner: str, axes: tuple[int, ...]) -> Expr:
    terms = _counted(values, axes) if combiner == "add" else values
    total = make("reduce", [widened(terms)], (combiner, axes))
    if any(values.shape[axis] == 0 for axis in axes):
        return tensors.broadcast_to(identity(combiner, values.dtype), total.shape)
    return in_dtype(total, values.dtype)
