"""The forms of the operators that make, view, join and index tensors."""

import itertools

from eqsat.interop.numpy_source.forms import (
    Context,
    Form,
    Kind,
    Piece,
    form,
    listed,
    numpy_type,
    piece,
    shape_argument,
    view,
)
from eqsat.interop.numpy_source.reductions import with_kept_axes
from eqsat.ir import DType, Expr, Shape, Size, const, postorder, tensors
from eqsat.ir.indexing import slice_window
from eqsat.ir.sizes import canonical, size_expr

_WHOLE: Piece = [":"]
_MAX_GUESSED_ENDS = 8


def reshape(context: Context, node: Expr) -> Form:
    operand = _unreshaped(node)
    if not operand.shape:
        return _filled(operand, node.shape)
    if idiom := with_kept_axes(context, node) or _as_subscript(operand, node.shape):
        return idiom
    if not node.shape:
        return form("{}[{}]", operand, listed([0] * operand.ndim))
    if node.ndim == 1:
        return view("{}.ravel()", operand)
    return view("{}.reshape({})", operand, listed(node.shape))


def _unreshaped(node: Expr) -> Expr:
    while node.op == "reshape":
        (node,) = node.args
    return node


def _as_subscript(operand: Expr, shape: Shape) -> Form | None:
    """Write a reshape that only adds and drops axes of size 1, and a slice under it, as one."""
    source, windows = operand, [(0, 1, size) for size in operand.shape]
    if operand.op == "slice":
        source, windows = operand.args[0], list(zip(*operand.attrs, strict=True))
    items: list[Piece] = []
    remaining = list(shape)
    for size, (start, step, count) in zip(source.shape, windows, strict=True):
        while count != 1 and remaining[:1] == [1]:
            items.append(["None"])
            del remaining[0]
        if remaining[:1] == [count]:
            items.append(_window(size, start, step, count))
            del remaining[0]
        elif count == 1:
            items.append(piece("{}", -1 if start != 0 and canonical(size - start) == 1 else start))
        else:
            return None
    if any(size != 1 for size in remaining):
        return None
    return view("{}{}", source, _subscript([*items, *[piece("None")] * len(remaining)]))


def _subscript(items: list[Piece]) -> Piece:
    while items and items[-1] == _WHOLE:
        items = items[:-1]
    return piece("[{}]", listed(items)) if items else []


def _window(size: Size, start: Size, step: int, count: Size) -> Piece:
    """Spell one axis of a slice, with literal ends if some give this very window."""
    stride = "" if step == 1 else f":{step}"
    firsts, lasts = _likely_ends(size, start, step, count)
    for first, last in itertools.product(firsts, lasts):
        if slice_window(size, slice(first, last, step)) == (start, step, count):
            return [f"{'' if first is None else first}:{'' if last is None else last}{stride}"]
    # Going backward, only a negative end can lie before the first element.
    begin = canonical(start if step > 0 else start - size)
    return piece("{}:{}{}", begin, canonical(begin + step * count), stride)


def _likely_ends(size: Size, start: Size, step: int, count: Size) -> list[list[int | None]]:
    if isinstance(size, int) and isinstance(start, int) and isinstance(count, int):
        stop = start + step * (count - 1) + (1 if step > 0 else -1)
        return [[None, start], [None, -1, stop] if count > 2 else [None, stop]]
    nodes = postorder([size_expr(start), size_expr(count)])
    numbers = sorted({abs(node.value) for node in nodes if node.op == "const"} | {1})
    return [[None, *[end for n in numbers for end in (n, -n)][:_MAX_GUESSED_ENDS]]] * 2


def _windows(whole: Expr, starts: Shape, steps: tuple[int, ...], counts: Shape) -> Piece:
    axes = zip(whole.shape, starts, steps, counts, strict=True)
    return _subscript([_window(*axis) for axis in axes]) or ["[...]"]


def strided_slice(context: Context, node: Expr) -> Form:
    return view("{}{}", node.args[0], _windows(node.args[0], *node.attrs))


def update_slice(context: Context, node: Expr) -> Form:
    whole, values = node.args
    if not node.shape:
        return form("{}", context.typed(values))
    starts, steps = node.attrs
    key = _windows(whole, starts, steps, values.shape)
    values = values.args[0] if values.op == "broadcast_to" else values
    values = values if _unreshaped(values).shape else _unreshaped(values)
    return form("{}{} = {}", whole, key, values).marked(Kind.UPDATE)


def transpose(context: Context, node: Expr) -> Form:
    (axes,) = node.attrs
    if axes == tuple(reversed(range(node.ndim))):
        return view("{}.T", *node.args)
    if axes[:-2] == tuple(range(node.ndim - 2)):
        return view("{}.mT", *node.args)
    return view("{}.transpose({})", *node.args, listed(axes))


def diagonal(context: Context, node: Expr) -> Form:
    template = "{}.diagonal()" if node.ndim == 1 else "{}.diagonal(0, -2, -1)"
    return view(template, *node.args).marked(Kind.BORROWED)


def broadcast_to(context: Context, node: Expr) -> Form:
    (operand,) = node.args
    if not _unreshaped(operand).shape:
        return _filled(_unreshaped(operand), node.shape)
    result = view("np.broadcast_to({}, {})", operand, shape_argument(node.shape))
    return result.marked(Kind.BORROWED)


def _filled(value: Expr, shape: Shape) -> Form:
    if not shape:
        return form("{}({})", numpy_type(value.dtype), value)
    sizes, dtype = shape_argument(shape), _dtype_option(value.dtype)
    for number, function in enumerate(["zeros", "ones"]):
        if value is const(number, value.dtype):
            return form("np.{}({})", function, listed([sizes, *dtype]))
    return form("np.full({})", listed([sizes, value, *dtype]))


def _dtype_option(dtype: DType) -> list[str]:
    return [] if dtype is DType.FLOAT64 else [numpy_type(dtype)]


def concatenate(context: Context, node: Expr) -> Form:
    (axis,) = node.attrs
    parts = [_unreshaped(arg) for arg in node.args]
    if node.ndim == 1 and not any(part.shape for part in parts):
        return form(
            "np.array({})", listed([piece("[{}]", listed(parts)), *_dtype_option(node.dtype)])
        )
    is_stack = all(part.shape == node.shape[:axis] + node.shape[axis + 1 :] for part in parts)
    is_stack = is_stack and all(arg.shape[axis] == 1 for arg in node.args)
    function, operands = ("stack", parts) if is_stack else ("concatenate", list(node.args))
    return form("np.{}([{}]{})", function, listed(operands), f", axis={axis}" if axis else "")


def ramp(context: Context, node: Expr) -> Form:
    """`spelling` has left only the ramps that `arange` can write."""
    base, stride = (arg.value for arg in node.args)
    ends = [base, canonical(base + stride * node.shape[0]), stride]
    return form("np.arange({})", listed(ends if stride != 1 else ends[:2] if base else ends[1:2]))


def load(context: Context, node: Expr) -> Form:
    """An index that runs along a whole axis, in its place at either end, is written `:`."""
    source, *indices = node.args
    if not indices:
        return form("{}", context.typed(source))
    most = min(node.ndim, len(indices) - 1)
    leading = _count_whole_axes(node, list(range(most)))
    trailing = _count_whole_axes(node, list(range(-1, leading - most - 1, -1)))
    middle = indices[leading : len(indices) - trailing]
    shapes = [_padded(each, node.ndim)[leading : node.ndim - trailing] for each in middle]
    if leading or trailing:
        pairs = zip(middle, shapes, strict=True)
        middle = [tensors.reshape(_unreshaped(each), shape) for each, shape in pairs]
    items = [piece("{}", _as_integer(each)) for each in middle]
    result = form("{}{}", source, _subscript([_WHOLE] * leading + items))
    return result if any(each.shape for each in middle) else result.marked(Kind.VIEW)


def _count_whole_axes(node: Expr, axes: list[int]) -> int:
    source, *indices = node.args

    def is_whole(axis: int) -> bool:
        shapes = [_padded(each, node.ndim) for each in indices]
        own, size = shapes.pop(axis), source.shape[axis]
        runs_along = _unreshaped(indices[axis]) is tensors.ramp(0, 1, size) and own[axis] == size
        return runs_along and all(shape[axis] == 1 for shape in shapes) and size != 0

    return len(list(itertools.takewhile(is_whole, axes)))


def _padded(node: Expr, ndim: int) -> Shape:
    return (1,) * (ndim - node.ndim) + node.shape


def _as_integer(index: Expr) -> Expr:
    """NumPy takes any of its integer types as a subscript."""
    inner = _unreshaped(index)
    if inner.op != "cast" or not inner.args[0].dtype.is_integer:
        return index
    return tensors.reshape(_unreshaped(inner.args[0]), index.shape)
