"""`x[mask]`, whose length depends on data.

It is computed in the full shape, beside its mask, for as long as that is possible. Anything else
packs it into an array of its own, at the price of a stage.
"""

import operator
from typing import Any

import numpy as np

from eqsat.frontend.tracing.interception import (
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
from eqsat.frontend.tracing.standins import methods
from eqsat.frontend.tracing.standins.array import Traced
from eqsat.frontend.tracing.standins.external_calls import call_external
from eqsat.frontend.tracing.standins.operands import read_axes
from eqsat.frontend.tracing.trace import current_trace

_ELEMENTWISE = {
    operator.pow,
    np.where,
    np.clip,
    np.round,
    np.nan_to_num,
    np.isclose,
    np.copy,
    methods.astype,
}
_TAKING_WHERE = {np.sum, np.prod, np.mean, np.var, np.std, np.any, np.all}
# These fail on an empty selection, or need it packed, so NumPy runs them.
_OTHER_REDUCTIONS = {
    np.min, np.max, np.amin, np.amax, np.ptp, np.argmin, np.argmax, np.count_nonzero, np.average,
    np.median, np.percentile, np.quantile, np.linalg.norm,
    np.nansum, np.nanmean, np.nanmin, np.nanmax, np.nanstd, np.nanvar, np.nanmedian,
}  # fmt: skip


class Masked(methods.ArrayMethods):
    """The elements of `values` at which `mask`, over its leading axes, is true."""

    __slots__ = ("array", "mask", "values")
    priority = 1

    def __init__(self, values: Traced, mask: Traced) -> None:
        self.values, self.mask = values, mask
        self.array: Traced | None = None
        """The packed elements, once they were needed. From then on `values` is out of date."""

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return np.ndarray

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.values.dtype

    @property
    def ndim(self) -> int:
        return self.values.ndim - self.mask.ndim + 1

    @property
    def shape(self) -> tuple[Any, ...]:
        if self.array is not None:
            return self.array.shape
        return self.mask.sum().item(), *self.values.shape[self.mask.ndim :]

    def __len__(self) -> int:
        return len(packed(self))

    def is_under(self, mask: Traced, trailing: int) -> bool:
        """Whether `values` can be used beside those of a selection by `mask`."""
        return self.array is None and mask.expr is self.mask.expr and trailing == self.ndim - 1


def packed(value: Any) -> Any:
    """A selection as an array. Any other value stays as it is."""
    if type(value) is not Masked:
        return value
    if value.array is None:
        value.array = current_trace().stage(operator.getitem, (value.values, value.mask), {})
    return value.array


def spread_mask(mask: Traced, trailing: int) -> Any:
    return mask[(..., *[None] * trailing)]


@handles(Masked)
def _call_on_selection(function: Function, args: Arguments, options: Options) -> Any:
    first, *others = (each for each in tracers_in((args, options)) if type(each) is Masked)
    if function is operator.setitem and first is args[2] and not others:
        return LOWERINGS[function](*args)
    if _is_elementwise(function, args, options, first):
        return _elementwise(function, args, options, first)
    if args and first is args[0] and first.array is None and not others:
        if function in _TAKING_WHERE and len(args) < 3 and not {"where", "out"} & options.keys():
            return _reduce(function, *args, **options)
        if function in _OTHER_REDUCTIONS and _drops_rows(args, options):
            operands = (function, first.values, first.mask, *args[1:])
            return call_external(_on_selected, operands, options, name_of(function))
    return call(function, *map_leaves(packed, args), **map_leaves(packed, options))


def _drops_rows(args: Arguments, options: Options) -> bool:
    has_arrays = any(each.ndim for each in tracers_in((args[1:], options)) if type(each) is Traced)
    is_whole = options.get("axis") in (None, 0) and (len(args) == 1 or args[0].ndim == 1)
    return is_whole and not has_arrays


def _on_selected(function: Function, values: Any, mask: Any, *args: Any, **options: Any) -> Any:
    return function(values[mask], *args, **options)


def _is_elementwise(function: Function, args: Arguments, options: Options, like: Masked) -> bool:
    """Whether the call can be made on the elements that the mask leaves out, too."""
    is_ufunc = isinstance(function, np.ufunc) and function.signature is None
    if not (is_ufunc or function in _ELEMENTWISE) or (function is np.where and len(args) == 1):
        return False
    if (
        function in (np.power, operator.pow)
        and type(args[1]) is Masked
        and args[1].dtype.kind == "i"
    ):
        return False  # A negative exponent raises.
    operands = [*args, *(x for name, x in options.items() if name != "out")]
    return all(
        each.is_under(like.mask, like.ndim - 1)
        if type(each) is Masked
        else not isinstance(each, list | tuple | np.ndarray) or np.ndim(each) < like.ndim
        for each in (*operands, *tracers_in(options.get("out")))
    )


def _elementwise(function: Function, args: Arguments, options: Options, like: Masked) -> Any:
    given = {id(x.values): x for x in tracers_in((args, options)) if type(x) is Masked}

    def unwrap(value: Any) -> Any:
        return value.values if type(value) is Masked else value

    result = call(function, *map_leaves(unwrap, args), **map_leaves(unwrap, options))
    return map_leaves(lambda values: given.get(id(values), Masked(values, like.mask)), result)


def _reduce(function: Function, selection: Masked, axis: Any = None, **options: Any) -> Any:
    mask, values = selection.mask, selection.values
    axes = read_axes(axis, selection.ndim)
    inner = [each + mask.ndim - 1 for each in axes if each]
    if 0 not in axes:
        return Masked(call(function, values, tuple(inner), **options), mask)
    where = spread_mask(mask, selection.ndim - 1)
    result = call(function, values, (*range(mask.ndim), *inner), where=where, **options)
    return result[(0,) * (mask.ndim - 1)] if options.get("keepdims") else result
