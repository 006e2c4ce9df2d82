"""What the tensor rules need to know about axes."""

from collections.abc import Sequence

from eqsat.ir import ELEMENTWISE, Expr, Shape
from eqsat.ir.tensors import reshape


def is_elementwise(expr: Expr) -> bool:
    return expr.op in ELEMENTWISE or expr.op == "call"


def padded(operand: Expr, ndim: int) -> Expr:
    """Spell out the leading axes that broadcasting gives an operand. A scalar stays one."""
    return (
        reshape(operand, (1,) * (ndim - operand.ndim) + operand.shape) if operand.shape else operand
    )


def long_axes(shape: Shape) -> list[int]:
    return [axis for axis, size in enumerate(shape) if size != 1]


def reshaped_axes(reshaped: Expr) -> dict[int, int] | None:
    """If a reshape only adds or drops axes of size 1, map each other axis to the operand's."""
    (source,) = reshaped.args
    new, old = long_axes(reshaped.shape), long_axes(source.shape)
    if [reshaped.shape[axis] for axis in new] != [source.shape[axis] for axis in old]:
        return None
    return dict(zip(new, old, strict=True))


def kept_axes(reduction: Expr) -> list[int]:
    """Return the operand's axis behind each axis of a reduction."""
    return [axis for axis in range(reduction.args[0].ndim) if axis not in reduction.attrs[1]]


def ranks(axes: Sequence[int]) -> tuple[int, ...]:
    """Renumber axes from 0, keeping their order."""
    return tuple(sorted(axes).index(axis) for axis in axes)
