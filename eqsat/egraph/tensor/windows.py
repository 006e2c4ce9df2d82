"""Exact rules: slices and diagonals push into their producers, so that less is computed."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from eqsat.egraph.tensor.axes import is_elementwise, kept_axes, padded, reshaped_axes
from eqsat.egraph.tensor.rule import ANY_ELEMENTWISE, rule
from eqsat.ir import Expr, Size, make
from eqsat.ir.sizes import canonical, is_nonnegative
from eqsat.ir.tensors import broadcast_to, reshape, strided_slice, transpose


class Window(NamedTuple):
    """What a slice takes from one axis."""

    start: Size
    step: int
    size: Size


def _whole(tensor: Expr) -> list[Window]:
    return [Window(0, 1, size) for size in tensor.shape]


def _windows(sliced: Expr) -> list[Window]:
    return [Window(*axis) for axis in zip(*sliced.attrs, strict=True)]


def _take(tensor: Expr, windows: Sequence[Window]) -> Expr:
    return strided_slice(tensor, *zip(*windows, strict=True)) if windows else tensor


def _take_axes(tensor: Expr, chosen: dict[int, Window]) -> Expr:
    return _take(tensor, [chosen.get(axis, all_of) for axis, all_of in enumerate(_whole(tensor))])


def _broadcast_windows(shape: Sequence[Size], windows: Sequence[Window]) -> list[Window]:
    """Align windows with the last axes of an operand; an axis of size 1 stays as it is."""
    aligned = windows[len(windows) - len(shape) :]
    return [Window(0, 1, 1) if n == 1 else w for n, w in zip(shape, aligned, strict=True)]


def _of_operands(producer: Expr, windows: list[Window]) -> Expr:
    operands = [_take(arg, _broadcast_windows(arg.shape, windows)) for arg in producer.args]
    return operands[0] if producer.op == "broadcast_to" else producer.with_args(operands)


def _of_slice(producer: Expr, windows: list[Window]) -> Expr:
    composed = [
        Window(inner.start + outer.start * inner.step, inner.step * outer.step, outer.size)
        for inner, outer in zip(_windows(producer), windows, strict=True)
    ]
    return _take(producer.args[0], composed)


def _of_transpose(producer: Expr, windows: list[Window]) -> Expr:
    moved = dict(zip(producer.attrs[0], windows, strict=True))
    return producer.with_args([_take_axes(producer.args[0], moved)])


def _of_reduction(producer: Expr, windows: list[Window]) -> Expr:
    moved = dict(zip(kept_axes(producer), windows, strict=True))
    return producer.with_args([_take_axes(producer.args[0], moved)])


def _of_reshape(producer: Expr, windows: list[Window]) -> Expr | None:
    behind = reshaped_axes(producer)
    if behind is None or any(w.size != 1 for a, w in enumerate(windows) if a not in behind):
        return None
    taken = _take_axes(producer.args[0], {old: windows[new] for new, old in behind.items()})
    return reshape(taken, [window.size for window in windows])


def _of_product(producer: Expr, windows: list[Window]) -> Expr:
    left, right = producer.args
    columns = [windows.pop()] if right.ndim > 1 else []
    rows = [windows.pop()] if left.ndim > 1 else []
    inner = _whole(left)[-1]
    return _take(left, [*_broadcast_windows(left.shape[:-2], windows), *rows, inner]) @ _take(
        right, [*_broadcast_windows(right.shape[:-2], windows), inner, *columns]
    )


def _of_concatenation(producer: Expr, windows: list[Window]) -> Expr | None:
    """Take the slice from the one part that holds all of it, if there is one."""
    (axis,) = producer.attrs
    start, step, count = windows[axis]
    for part in producer.args:
        ends = (start, start + (count - 1) * step)
        if all(is_nonnegative(end) and is_nonnegative(part.shape[axis] - 1 - end) for end in ends):
            return _take(part, [*windows[:axis], Window(start, step, count), *windows[axis + 1 :]])
        start = canonical(start - part.shape[axis])
    return None


def _of_update(producer: Expr, windows: list[Window]) -> Expr | None:
    values = producer.args[1]
    written = list(zip(*producer.attrs, values.shape, strict=True))
    return values if windows == written else None


_SLICE_OF: dict[str, Callable[[Expr, list[Window]], Expr | None]] = {
    "broadcast_to": _of_operands,
    "slice": _of_slice,
    "transpose": _of_transpose,
    "reduce": _of_reduction,
    "reshape": _of_reshape,
    "matmul": _of_product,
    "concatenate": _of_concatenation,
    "update_slice": _of_update,
}


@rule(
    "slice",
    "(exp(A) * v + u[:, None])[1:, ::-2]",
    "broadcast_to(v, ({m}, {k}))[1:, :2]",
    "A[::-1, 1:][1:, ::2]",
    "transpose(T, (2, 0, 1))[1:, :2]",
    "sum(T, axis=1)[:2, 1:]",
    "A[:, None][1:, :, :2]",
    "(A @ B)[:1, 1:]",
    "(T @ C)[1:, :2, ::2]",
    "(v @ T)[1:, :2]",
    "(A @ v)[::2]",
    "concatenate([A, D], axis=1)[:, -2:]",
    "update_slice(A, D[:2, :2], (1, 0), (1, 1))[1:3, :2]",
    of=(ANY_ELEMENTWISE, *_SLICE_OF),
)
def slice_producer(expr: Expr) -> Expr | None:
    (producer,) = expr.args
    pushed = _SLICE_OF.get(producer.op, _of_operands)(producer, _windows(expr))
    return None if pushed is None else broadcast_to(pushed, expr.shape)


@rule("load", "(A @ B)[1, -1]", of=(ANY_ELEMENTWISE, *_SLICE_OF))
def element_as_slice(expr: Expr) -> Expr | None:
    """Let a literal subscript push into a producer as a slice does."""
    source, *indices = expr.args
    if not source.args or any(index.op != "const" for index in indices):
        return None
    sliced = source[(*indices, None)]
    return None if sliced.op == "load" or sliced.args[0].op == "load" else reshape(sliced, ())


def _diagonal_of_operand(operand: Expr) -> Expr:
    if operand.ndim < 2:
        return operand
    *batch, rows, columns = operand.shape
    return (
        make("diagonal", [operand])
        if rows == columns
        else reshape(operand, (*batch, rows * columns))
    )


@rule(
    "diagonal",
    "diagonal(exp(S) * v + v[:, None] * s)",
    "diagonal(S.T)",
    "diagonal(A.T @ D)",
    of=(ANY_ELEMENTWISE, "transpose", "matmul"),
)
def diagonal_of_producer(expr: Expr) -> Expr | None:
    (producer,) = expr.args
    swap = (*range(producer.ndim - 2), producer.ndim - 1, producer.ndim - 2)
    if is_elementwise(producer):
        return producer.with_args([_diagonal_of_operand(arg) for arg in producer.args])
    if producer.op == "transpose" and producer.attrs[0] == swap:
        return expr.with_args(producer.args)
    # NumPy multiplies 16-bit floats in float32 inside a matrix product, and not outside one.
    is_short_float = expr.dtype.is_float and expr.dtype.bits == 16
    if producer.op != "matmul" or min(arg.ndim for arg in producer.args) < 2 or is_short_float:
        return None
    left, right = producer.args
    products = left * transpose(padded(right, producer.ndim), swap)
    return make("reduce", [products], ("add", (products.ndim - 1,)))


RULES = (slice_producer, element_as_slice, diagonal_of_producer)
