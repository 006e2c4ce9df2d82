"""What each tensor operator computes in the reference interpreter, on NumPy's arrays."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from eqsat.errors import DomainError, OutOfRangeError
from eqsat.ir.interpreter.elementwise import ON_ARRAYS, ON_INDEX, on_each
from eqsat.ir.matrices import LinAlgError
from eqsat.ir.operators import COMBINERS

_COMBINERS: dict[str, Any] = {op: ON_ARRAYS[op] for op in COMBINERS}


def _array(value: Any) -> Any:
    return np.asarray(value, object if type(value) is int else None)


def _nonempty(values: Any, axes: Sequence[int]) -> Any:
    if any(values.shape[axis] == 0 for axis in axes):
        raise DomainError("an empty axis has no least or greatest element")
    return values


def _reduce(operands: list[Any], combiner: str, axes: tuple[int, ...]) -> Any:
    values = _nonempty(operands[0], axes) if combiner in ("min", "max") else operands[0]
    short_float = values.dtype.itemsize == 2 and values.dtype.kind not in "iu"
    return _COMBINERS[combiner].reduce(values, axes, np.float32 if short_float else values.dtype)


def _window(whole: Any, starts: Any, steps: Any, counts: Any) -> Any:
    axes = [
        start + step * np.arange(n) for start, step, n in zip(starts, steps, counts, strict=True)
    ]
    if any(
        ((axis < 0) | (axis >= size)).any() for axis, size in zip(axes, whole.shape, strict=True)
    ):
        raise OutOfRangeError(f"a slice leaves the shape {whole.shape}")
    return np.ix_(*axes)


def _update_slice(operands: list[Any], starts: Any, steps: Any) -> Any:
    result = np.array(_array(operands[0]))
    result[_window(result, starts, steps, np.shape(operands[1]))] = operands[1]
    return result


def _ramp(operands: list[Any], lanes: int) -> Any:
    base, stride = map(_array, operands)
    return base + stride * np.arange(lanes).astype(base.dtype)


def _load(operands: list[Any]) -> Any:
    source = _array(operands[0])
    pairs = zip(operands[1:], source.shape, strict=True)
    indices = [on_each(ON_INDEX["wrap_index"], [index, size]) for index, size in pairs]
    return source[tuple(np.asarray(index, np.intp) for index in indices)]


def _external(operands: list[Any], external: Any, result: int) -> Any:
    results = external.function(*operands)
    return results[result] if isinstance(results, tuple) else results


def _by_numpy(name: str, operands: list[Any]) -> Any:
    try:
        return getattr(np.linalg, name)(*operands)
    except np.linalg.LinAlgError as error:
        raise LinAlgError(str(error)) from None


def _succeeds(name: str, operands: list[Any]) -> bool:
    try:
        _by_numpy(name, operands)
    except LinAlgError:
        return False
    return True


def _positive_definite(operands: list[Any]) -> bool:
    return np.array_equal(operands[0], operands[0].mT) and _succeeds("cholesky", operands)


# The operators in `matrices.DEFINED` mean what their definitions do.
TENSOR_MEANINGS: dict[str, Callable[..., Any]] = {
    "reduce": _reduce,
    "argmin": lambda x, axis: _nonempty(x[0], [axis]).argmin(axis),
    "argmax": lambda x, axis: _nonempty(x[0], [axis]).argmax(axis),
    "scan": lambda x, combiner, axis: _COMBINERS[combiner].accumulate(x[0], axis, x[0].dtype),
    "matmul": lambda x: np.matmul(*x),
    "reshape": lambda x, shape: _array(x[0]).reshape(shape),
    "transpose": lambda x, axes: x[0].transpose(axes),
    "broadcast_to": lambda x, shape: np.broadcast_to(_array(x[0]), shape),
    "slice": lambda x, *window: x[0][_window(x[0], *window)],
    "update_slice": _update_slice,
    "concatenate": np.concatenate,
    "diagonal": lambda x: x[0].diagonal(0, -2, -1),
    **{name: partial(_by_numpy, name) for name in ("inv", "solve", "cholesky", "det")},
    "invertible": partial(_succeeds, "inv"),
    "positive_definite": _positive_definite,
    "ramp": _ramp,
    "load": _load,
    "external": _external,
}
