"""`x[mask]`, whose length depends on data. It is computed in the full shape, beside its mask."""

import operator
from typing import Any

import numpy as np

from eqsat.frontend.tracing import methods
from eqsat.frontend.tracing.array import Traced
from eqsat.frontend.tracing.external import call_external
from eqsat.frontend.tracing.operands import read_axes
from eqsat.frontend.tracing.trace import refuse
from eqsat.frontend.tracing.tracer import (
    LOWERINGS,
    Arguments,
    Function,
    Options,
    call,
    handles,
    map_leaves,
    name_of,
    tracers_in,
)

_ELEMENTWISE = {np.where, np.clip, np.round, np.nan_to_num, np.isclose, np.copy, methods.astype}
_TAKING_WHERE = {np.sum, np.prod, np.mean, np.var, np.std, np.any, np.all}
# These fail on an empty selection, or need it packed, so NumPy runs them.
_OTHER_REDUCTIONS = {
    np.min, np.max, np.amin, np.amax, np.ptp, np.argmin, np.argmax, np.count_nonzero, np.average,
    np.median, np.percentile, np.quantile, np.linalg.norm,
    np.nansum, np.nanmean, np.nanmin, np.nanmax, np.nanstd, np.nanvar, np.nanmedian,
}  # fmt: skip
_WAY_OUT = "Use np.where to keep the shape, or select outside the jitted function"


class Selection(methods.ArrayMethods):
    """The elements of `values` at which `mask`, over its leading axes, is true."""

    __slots__ = ("mask", "values")
    priority = 1

    def __init__(self, values: Traced, mask: Traced) -> None:
        self.values, self.mask = values, mask

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.values.dtype

    @property
    def ndim(self) -> int:
        return self.values.ndim - self.mask.ndim + 1

    @property
    def shape(self) -> tuple[Any, ...]:
        return self.mask.sum().item(), *self.values.shape[self.mask.ndim :]

    def values_under(self, mask: Traced, trailing: int) -> Traced:
        """The values in the full shape, for use beside a selection by the same mask."""
        if mask.expr is not self.mask.expr or trailing != self.ndim - 1:
            raise refuse("these selections were made by different masks", _WAY_OUT)
        return self.values


def spread_mask(mask: Traced, trailing: int) -> Any:
    return mask[(..., *[None] * trailing)]


@handles(Selection)
def _call_on_selection(function: Function, args: Arguments, options: Options) -> Any:
    first = next(each for each in tracers_in((args, options)) if isinstance(each, Selection))
    if function is operator.setitem and type(args[0]) is Traced and first is args[2]:
        return LOWERINGS[function](*args)
    is_ufunc = isinstance(function, np.ufunc) and function.signature is None
    if is_ufunc or function in _ELEMENTWISE:
        return _elementwise(function, args, options, first)
    if function is operator.getitem and first is args[0] and _keeps_rows(args[1]):
        return Selection(first.values[(slice(None),) * (first.mask.ndim - 1) + args[1]], first.mask)
    if function is operator.getitem and type(args[0]) is Traced and first.ndim == 1:
        return _gather(args[0], args[1] if isinstance(args[1], tuple) else (args[1],), first.mask)
    if function in _TAKING_WHERE and first is args[0] and "where" not in options:
        return _reduce(function, first, *args[1:], **options)
    if function in _OTHER_REDUCTIONS and first is args[0] and _drops_rows(args, options):
        operands = (function, first.values, first.mask, *args[1:])
        return call_external(_on_selected, operands, options, name_of(function))
    raise refuse(f"{name_of(function)} needs the length of a selection by a mask", _WAY_OUT)


def _gather(source: Traced, key: tuple[Any, ...], mask: Traced) -> Selection:
    """`source[rows[mask], ...]`. The indices that are masked out may well be out of range."""
    if not all(type(item) is Selection and item.dtype.kind in "iu" for item in key):
        raise refuse("this subscript needs the length of a selection by a mask", _WAY_OUT)
    indices = tuple(np.where(mask, item.values_under(mask, 0), 0) for item in key)
    return Selection(source[indices], mask)


def _keeps_rows(key: Any) -> bool:
    is_basic = isinstance(key, tuple) and all(isinstance(k, int | slice | None) for k in key)
    return is_basic and isinstance(key[0], slice) and key[0] == slice(None)


def _drops_rows(args: Arguments, options: Options) -> bool:
    return options.get("axis") in (None, 0) and (len(args) == 1 or args[0].ndim == 1)


def _on_selected(function: Function, values: Any, mask: Any, *args: Any, **options: Any) -> Any:
    return function(values[mask], *args, **options)


def _elementwise(function: Function, args: Arguments, options: Options, like: Selection) -> Any:
    def unwrap(value: Any) -> Any:
        if isinstance(value, Selection):
            return value.values_under(like.mask, like.ndim - 1)
        if isinstance(value, np.ndarray) and value.ndim >= like.ndim:
            raise refuse("an array has to match the length of a selection by a mask", _WAY_OUT)
        return value

    result = call(function, *map_leaves(unwrap, args), **map_leaves(unwrap, options))
    return map_leaves(lambda values: Selection(values, like.mask), result)


def _reduce(function: Function, selection: Selection, axis: Any = None, **options: Any) -> Any:
    mask, values = selection.mask, selection.values
    axes = read_axes(axis, selection.ndim)
    inner = [each + mask.ndim - 1 for each in axes if each]
    if 0 not in axes:
        return Selection(call(function, values, tuple(inner), **options), mask)
    where = spread_mask(mask, selection.ndim - 1)
    result = call(function, values, (*range(mask.ndim), *inner), where=where, **options)
    return result[(0,) * (mask.ndim - 1)] if options.get("keepdims") else result
