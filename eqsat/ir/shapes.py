"""The dtype and shape that each tensor operator gives, and the operands that it refuses."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import zip_longest

from eqsat.errors import ShapeError, SizeMismatch, TypeCheckError, spelled
from eqsat.ir.expr import Expr, Shape, Size
from eqsat.ir.operators import COMBINERS, MATRIX_TESTS, OPERATORS, External
from eqsat.ir.sizes import canonical, product
from eqsat.ir.types import DType

Type = tuple[DType, Shape]


def broadcast_shapes(shapes: Iterable[Shape]) -> Shape:
    """Broadcast as NumPy does. Symbolic sizes agree only when they are the same expression."""
    result: Shape = ()
    for shape in shapes:
        if not shape or shape == result:
            continue
        pairs = list(zip_longest(reversed(result), reversed(shape), fillvalue=1))
        if any(a != b and a != 1 and b != 1 for a, b in pairs):
            cause = SizeMismatch(result, shape, True)
            raise ShapeError(f"the shapes {result} and {shape} do not broadcast") from cause
        result = tuple(b if a == 1 else a for a, b in reversed(pairs))
    return result


def shared_dtype(op: str, args: Sequence[Expr]) -> DType:
    dtype = args[0].dtype
    for arg in args:
        if arg.dtype is not dtype:
            raise TypeCheckError(f"the operands of {op} differ in dtype: {dtype} and {arg.dtype}")
    return dtype


def _without(shape: Shape, axes: Sequence[int]) -> Shape:
    if list(axes) != sorted(set(axes) & set(range(len(shape)))):
        raise ShapeError(f"the axes {tuple(axes)} do not suit the shape {shape}")
    return tuple(size for axis, size in enumerate(shape) if axis not in axes)


def check_combiner(combiner: str, dtype: DType) -> None:
    if combiner not in COMBINERS or (combiner in ("and", "or")) != (dtype is DType.BOOL):
        raise TypeCheckError(f"{combiner!r} cannot combine {dtype} values")


def _require_elements(what: str, shape: Shape, axes: Sequence[int]) -> None:
    if any(shape[axis] == 0 for axis in axes):
        raise ShapeError(f"{what} of an empty axis has no value")


def _reduce(args: Sequence[Expr], combiner: str, axes: tuple[int, ...]) -> Type:
    (operand,) = args
    check_combiner(combiner, operand.dtype)
    shape = _without(operand.shape, axes)
    if combiner in ("min", "max"):
        _require_elements(combiner, operand.shape, axes)
    return operand.dtype, shape


def _position_of_extreme(args: Sequence[Expr], axis: int) -> Type:
    (operand,) = args
    shape = _without(operand.shape, [axis])
    _require_elements("argmin or argmax", operand.shape, [axis])
    return DType.INT64, shape


def _scan(args: Sequence[Expr], combiner: str, axis: int) -> Type:
    (operand,) = args
    check_combiner(combiner, operand.dtype)
    _without(operand.shape, [axis])
    return operand.dtype, operand.shape


def _matmul(args: Sequence[Expr]) -> Type:
    left, right = (arg.shape for arg in args)
    if not left or not right or left[-1] != right[-min(2, len(right))]:
        cause = SizeMismatch(left[-1:], right[-2:][:1])
        raise ShapeError(f"the shapes {left} and {right} have no matrix product") from cause
    if args[0].dtype is DType.BOOL:
        raise TypeCheckError("matmul is not defined for bool")
    columns = right[-1:] if len(right) > 1 else ()
    batch = broadcast_shapes([left[:-2], right[:-2]])
    return shared_dtype("matmul", args), (*batch, *left[-2:-1], *columns)


def _reshape(args: Sequence[Expr], shape: Shape) -> Type:
    (operand,) = args
    if product(shape) != product(operand.shape):
        cause = SizeMismatch((product(shape),), (product(operand.shape),))
        raise ShapeError(f"cannot reshape {spelled(operand.shape)} to {spelled(shape)}") from cause
    return operand.dtype, shape


def _transpose(args: Sequence[Expr], axes: tuple[int, ...]) -> Type:
    (operand,) = args
    if sorted(axes) != list(range(operand.ndim)):
        raise ShapeError(f"{axes} is not an order of the axes of the shape {operand.shape}")
    return operand.dtype, tuple(operand.shape[axis] for axis in axes)


def _broadcast_to(args: Sequence[Expr], shape: Shape) -> Type:
    (operand,) = args
    if broadcast_shapes([operand.shape, shape]) != shape:
        cause = SizeMismatch(broadcast_shapes([operand.shape, shape]), shape)
        raise ShapeError(f"cannot broadcast {operand.shape} to {shape}") from cause
    return operand.dtype, shape


def _check_window(whole: Shape, starts: Shape, steps: tuple[int, ...], counts: Shape) -> None:
    if not len(whole) == len(starts) == len(steps) == len(counts) or 0 in steps:
        raise ShapeError(f"a slice of {whole} needs a start, a non-zero step and a size per axis")
    for size, start, step, count in zip(whole, starts, steps, counts, strict=True):
        if all(isinstance(each, int) for each in (size, start, step, count)):
            ends = (start, start + (count - 1) * step)
            if count and not all(0 <= end < size for end in ends):
                raise ShapeError(f"the slice from {ends[0]} to {ends[1]} leaves an axis of {size}")


def _slice(args: Sequence[Expr], starts: Shape, steps: tuple[int, ...], shape: Shape) -> Type:
    (operand,) = args
    _check_window(operand.shape, starts, steps, shape)
    return operand.dtype, shape


def _update_slice(args: Sequence[Expr], starts: Shape, steps: tuple[int, ...]) -> Type:
    whole, values = args
    _check_window(whole.shape, starts, steps, values.shape)
    return shared_dtype("update_slice", args), whole.shape


def _concatenate(args: Sequence[Expr], axis: int) -> Type:
    others = _without(args[0].shape, [axis])
    total: Size = 0
    for arg in args:
        if _without(arg.shape, [axis]) != others:
            message = f"cannot join {args[0].shape} and {arg.shape} along axis {axis}"
            raise ShapeError(message) from SizeMismatch(_without(arg.shape, [axis]), others)
        total = total + arg.shape[axis]
    return shared_dtype("concatenate", args), (*others[:axis], canonical(total), *others[axis:])


def _diagonal(args: Sequence[Expr]) -> Type:
    (operand,) = args
    if operand.ndim < 2 or operand.shape[-1] != operand.shape[-2]:
        cause = SizeMismatch(operand.shape[-2:-1], operand.shape[-1:])
        raise ShapeError(f"the last two axes of {operand.shape} are not a square") from cause
    return operand.dtype, operand.shape[:-1]


def _diag(args: Sequence[Expr]) -> Type:
    (operand,) = args
    if operand.ndim != 1:
        raise ShapeError(f"diag takes a vector or a matrix, not the shape {operand.shape}")
    return operand.dtype, operand.shape * 2


def _matrix_dtype(op: str, args: Sequence[Expr]) -> DType:
    if args[0].ndim < 2:
        raise ShapeError(f"{op} takes a matrix, not the shape {args[0].shape}")
    if args[0].dtype not in OPERATORS[op].dtypes:
        raise TypeCheckError(f"{op} is not defined for type {args[0].dtype}")
    return shared_dtype(op, args)


def require_square(op: str, matrix: Expr) -> None:
    if matrix.ndim < 2 or matrix.shape[-1] != matrix.shape[-2]:
        cause = SizeMismatch(matrix.shape[-2:-1], matrix.shape[-1:])
        raise ShapeError(f"{op} takes a square matrix, not the shape {matrix.shape}") from cause


def _of_matrix(op: str, args: Sequence[Expr], offset: int = 0) -> Type:
    (matrix,) = args
    if op not in ("tril", "triu", "lower_triangular", "upper_triangular"):
        require_square(op, matrix)
    dtype = _matrix_dtype(op, args)
    if op in MATRIX_TESTS:
        return DType.BOOL, ()
    return dtype, matrix.shape[:-2] if op == "det" else matrix.shape


def _kron(args: Sequence[Expr]) -> Type:
    left, right = (arg.shape for arg in args)
    if len(left) != 2 or len(right) != 2:
        raise ShapeError(f"the shapes {left} and {right} are not those of two matrices")
    return _matrix_dtype("kron", args), tuple(map(product, zip(left, right, strict=True)))


def _solve(args: Sequence[Expr]) -> Type:
    matrix, sides = args
    require_square("solve", matrix)
    core = sides.shape[-2:]
    if core[:1] != matrix.shape[-1:]:
        message = f"a matrix of shape {matrix.shape} cannot be solved for {sides.shape}"
        raise ShapeError(message) from SizeMismatch(core[:1], matrix.shape[-1:])
    batch = broadcast_shapes([matrix.shape[:-2], sides.shape[:-2]])
    return _matrix_dtype("solve", args), (*batch, *core)


def _ramp(args: Sequence[Expr], lanes: Size) -> Type:
    base, stride = args
    if base.shape or stride.shape or base.dtype is DType.BOOL:
        raise TypeCheckError("the base and the stride of a ramp must be scalar numbers")
    return shared_dtype("ramp", args), (lanes,)


def _load(args: Sequence[Expr]) -> Type:
    source, *indices = args
    if len(indices) != source.ndim:
        raise ShapeError(
            f"the shape {source.shape} takes {source.ndim} indices, not {len(indices)}"
        )
    for index in indices:
        if index.dtype is not DType.INDEX:
            raise TypeCheckError(f"a subscript must be an index, not {index.dtype}")
    return source.dtype, broadcast_shapes(index.shape for index in indices)


def _external(args: Sequence[Expr], function: External, result: int) -> Type:
    return function.results[result]


TYPE_RULES: dict[str, Callable[..., Type]] = {
    "reduce": _reduce,
    "argmin": _position_of_extreme,
    "argmax": _position_of_extreme,
    "scan": _scan,
    "matmul": _matmul,
    "reshape": _reshape,
    "transpose": _transpose,
    "broadcast_to": _broadcast_to,
    "slice": _slice,
    "update_slice": _update_slice,
    "concatenate": _concatenate,
    "diagonal": _diagonal,
    "diag": _diag,
    "kron": _kron,
    "solve": _solve,
    **{op: partial(_of_matrix, op) for op in ("tril", "triu", "inv", "cholesky", "det")},
    **{op: partial(_of_matrix, op) for op in sorted(MATRIX_TESTS)},
    "ramp": _ramp,
    "load": _load,
    "external": _external,
}
