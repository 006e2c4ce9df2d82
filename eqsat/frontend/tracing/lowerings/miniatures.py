"""Checks a lowering against the NumPy that is installed, by making the same call on small arrays.

A lowering gives values. The rest of a result is easy to get wrong, and changes between releases of
NumPy: `a[:, [1, 0]]` is in Fortran order, `np.squeeze` may return its operand, `count_nonzero` gave
a Python int until 2.3. So each call of the user's is tried on miniatures with the dtypes and
arrangements of its operands, and its result takes NumPy's type, layout and identity.
"""

import math
import operator
from typing import Any

import numpy as np

from eqsat.frontend.tracing.interception import (
    Arguments,
    Function,
    NoLowering,
    Options,
    Tracer,
    leaves_of,
    map_leaves,
    rebuild_sequence,
)
from eqsat.frontend.tracing.standins.array import (
    PyType,
    Traced,
    new_result,
    python_operator,
    python_scalar,
)
from eqsat.frontend.tracing.standins.external_calls import laid_out_like
from eqsat.frontend.tracing.standins.numbers import value_now
from eqsat.frontend.tracing.standins.operands import as_array, is_real_array
from eqsat.frontend.tracing.standins.samples import made_up, quietly
from eqsat.frontend.tracing.standins.strides import sizes_now
from eqsat.frontend.tracing.standins.views import ViewStep
from eqsat.frontend.tracing.trace import current_trace

_WHOLE = ViewStep(lambda whole: whole, lambda whole, part: part)
_SMALL = 256  # Arrays of up to this many elements are tried at their own size.
_MAX_ELEMENTS = 1 << 20
_UNCHECKED = (operator.setitem, python_operator, np.piecewise)
# Whether these give a view depends on the exact sizes, so their lowerings work it out.
_RESHAPING = (np.reshape, np.ravel, np.ascontiguousarray, np.asfortranarray)


def is_worth_checking(function: Function, args: Arguments, options: Options) -> bool:
    """The commonest calls are modelled in full, and tracing them has to be quick."""
    if isinstance(function, np.ufunc) and function.signature is None:
        return not options.keys() <= {"out"} or options.get("out") is Ellipsis
    if function is operator.getitem:
        key = args[1] if isinstance(args[1], tuple) else (args[1],)
        return any(isinstance(item, list | tuple | np.ndarray) for item in key)
    return function not in _UNCHECKED and getattr(function, "__module__", None) != "math"


def as_numpy_gives_it(result: Any, function: Function, args: Arguments, options: Options) -> Any:
    """Correct a lowering's result. Raises NoLowering where NumPy's differs in more than form."""
    trial = _Trial(leaves_of((args, options)), leaves_of(result))
    if trial.elements > _MAX_ELEMENTS:
        return result
    with quietly():
        return _compared(result, trial, function, args, options)


def _compared(
    result: Any, trial: "_Trial", function: Function, args: Arguments, options: Options
) -> Any:
    try:
        sample = function(*map_leaves(trial.small, args), **map_leaves(trial.small, options))
    except (TypeError, OverflowError):
        raise NoLowering from None
    except (ArithmeticError, IndexError, ValueError) as error:
        # The made-up values may be at fault, or sizes that no longer multiply out.
        if trial.is_shrunk or not isinstance(error, ValueError):
            return result
        raise NoLowering from None
    return result if function in _RESHAPING else trial.corrected(result, sample)


class _Trial:
    """The miniatures for one call.

    Sizes, and the ints among the arguments that could be sizes or positions, are replaced by their
    rank among them all. So each comparison of two of them has the outcome that it really has.
    """

    def __init__(self, operands: list[Any], results: list[Any]) -> None:
        shapes = [_shape_now(each) for each in (*operands, *results)]
        self.is_shrunk = any(math.prod(shape) > _SMALL for shape in shapes)
        sizes = {size for shape in shapes for size in shape}
        integers = {abs(x) for x in map(_integer_now, operands) if x is not None}
        kept = max(map(len, shapes), default=0) + 1  # Ints up to this may be axes.
        large = sorted(x for x in sizes | integers if kept < x <= max(sizes, default=0))
        self._ranks = {x: kept + 1 + k for k, x in enumerate(large)} if self.is_shrunk else {}
        self.elements = max((math.prod(map(self._shrunk, shape)) for shape in shapes), default=0)
        self._arrays: dict[int, tuple[Traced, Any]] = {}

    def _shrunk(self, number: int) -> int:
        return self._ranks.get(abs(number), abs(number)) * (-1 if number < 0 else 1)

    def small(self, value: Any) -> Any:
        if (integer := _integer_now(value)) is not None:
            return value.__class__(self._shrunk(integer))
        if is_real_array(value) and value.dtype.kind in "biuf":
            value = as_array(value)
        if type(value) is not Traced:
            return value_now(value)
        if id(value) not in self._arrays:
            self._arrays[id(value)] = value, self._small_array(value)
        return self._arrays[id(value)][1]

    def _small_array(self, array: Traced) -> Any:
        if array.expr.op in ("var", "const") and array.is_known and not self.is_shrunk:
            values = np.array(current_trace().peek(array.expr), array.dtype)
        else:
            values = made_up(array.expr.dtype, tuple(map(self._shrunk, _shape_now(array))))
        if array.kind is not PyType.ARRAY:
            return values[()] if array.kind is PyType.NUMPY_SCALAR else values.item()
        miniature = array.arrangement.filled(values)
        miniature.flags.writeable = array.is_writeable
        return miniature

    def corrected(self, result: Any, sample: Any) -> Any:
        if isinstance(result, tuple | list) and isinstance(sample, tuple | list):
            if len(result) != len(sample):
                return result
            return rebuild_sequence(sample, list(map(self.corrected, result, sample)))
        if type(result) is not Traced:
            return result
        if (result.dtype, result.ndim) != (np.asarray(sample).dtype, np.ndim(sample)):
            raise NoLowering
        if not is_real_array(sample):
            if result.__class__ is type(sample):
                return result
            is_numpys = isinstance(sample, np.generic)
            return (new_result if is_numpys else python_scalar)(result.expr)
        return self._corrected_array(result, sample)

    def _corrected_array(self, result: Traced, sample: np.ndarray[Any, Any]) -> Traced:
        arrays = [(x, y) for x, y in self._arrays.values() if x.kind is PyType.ARRAY]
        if same := [array for array, miniature in arrays if miniature is sample]:
            return same[0]
        shared = [x.storage for x, miniature in arrays if np.may_share_memory(miniature, sample)]
        ours = [x.storage for x, _ in arrays if x.storage is result.storage]
        is_telling = [n > 1 for n in sample.shape] == [n > 1 for n in _shape_now(result)]
        if ours and not sample.size:
            return result
        if shared or not sample.flags.writeable:
            if not shared and not ours and is_telling:
                result = laid_out_like(result.expr, sample)
            if shared and not ours:
                for storage in (result.storage, *shared):
                    storage.has_untracked_alias = True
            # The lowering may have returned its operand, where NumPy makes a new object.
            view = result.viewed(_WHOLE, result.element_strides)
            view.is_writeable = sample.flags.writeable
            return view
        if result.storage.source is not None and not ours:
            return result  # A stage made it, from the real operands.
        return laid_out_like(result.expr, sample) if is_telling or ours else result


def _shape_now(value: Any) -> tuple[int, ...]:
    if type(value) is Traced:
        return sizes_now(value.expr.shape)
    return () if isinstance(value, Tracer) or not is_real_array(value) else value.shape


def _integer_now(value: Any) -> int | None:
    """The value in this call of an integer that Python may look at."""
    if type(value) is Traced:
        is_integer = value.kind is not PyType.ARRAY and value.expr.dtype.is_integer
        return int(current_trace().peek(value.expr)) if is_integer and value.is_known else None
    is_integer = type(value_now(value)) is int or isinstance(value, np.integer)
    return int(value_now(value)) if is_integer else None
