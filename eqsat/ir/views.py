"""Views: slices, transposes and reshapes of a buffer, which name its memory and copy nothing."""

from collections.abc import Sequence

from eqsat.ir.build import make
from eqsat.ir.constants import const
from eqsat.ir.expr import Expr, Size
from eqsat.ir.sizes import product, size_expr

VIEW_OPERATORS = ("slice", "transpose", "reshape")


def base_of(view: Expr) -> Expr:
    """Return what is under the slices, transposes and reshapes."""
    while view.op in VIEW_OPERATORS:
        view = view.args[0]
    return view


def is_view(expr: Expr) -> bool:
    return bool(expr.shape) and base_of(expr).op == "var"


def resized(view: Expr, shape: Sequence[Size]) -> Expr:
    """Respell sizes as others that are known to be equal."""
    if view.shape == tuple(shape):
        return view
    return make("slice", [view], ((0,) * view.ndim, (1,) * view.ndim, tuple(shape)))


def only_moves_unit_axes(reshape: Expr) -> bool:
    before, after = ([n for n in e.shape if n != 1] for e in (reshape.args[0], reshape))
    return before == after


def element_of(view: Expr, indices: Sequence[Expr]) -> tuple[Expr, tuple[Expr, ...]]:
    """Return the buffer under a view, and where in it `view[indices]` lies."""
    while view.op in VIEW_OPERATORS:
        if view.op == "slice":
            starts, steps, _ = view.attrs
            indices = [multiply_add(*axis) for axis in zip(indices, steps, starts, strict=True)]
        elif view.op == "transpose":
            indices = [indices[view.attrs[0].index(axis)] for axis in range(view.ndim)]
        else:
            indices = _before_reshape(view, indices)
        view = view.args[0]
    return view, tuple(indices)


def multiply_add(index: Expr, scale: Size, offset: Size) -> Expr:
    """Return `index * scale + offset`, without the operations that do nothing."""
    scale, offset = size_expr(scale), size_expr(offset)
    if index is const(0) or scale is const(0):
        return offset
    scaled = index if scale is const(1) else make("mul", [index, scale])
    return scaled if offset is const(0) else make("add", [scaled, offset])


def _before_reshape(reshape: Expr, indices: Sequence[Expr]) -> list[Expr]:
    shape = reshape.args[0].shape
    if only_moves_unit_axes(reshape):
        kept = (index for index, size in zip(indices, reshape.shape, strict=True) if size != 1)
        return [const(0) if size == 1 else next(kept) for size in shape]
    flat = const(0)
    for index, size in zip(indices, reshape.shape, strict=True):
        flat = multiply_add(flat, size, index)
    before = []
    for axis, size in enumerate(shape):
        stride = product(shape[axis + 1 :])
        index = flat if stride == 1 else flat // stride
        before.append(index % size if axis else index)
    return before
