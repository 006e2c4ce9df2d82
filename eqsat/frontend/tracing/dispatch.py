"""Chooses how a NumPy call is traced: by its lowering, by NumPy now, or by NumPy in the kernel."""

import inspect
import operator
from functools import partial
from typing import Any

import numpy as np

from eqsat.frontend.tracing.array import Traced
from eqsat.frontend.tracing.external import Call, call_mutating
from eqsat.frontend.tracing.lowerings.elementwise import deliver
from eqsat.frontend.tracing.lowerings.products import outer_of
from eqsat.frontend.tracing.lowerings.ufuncs import apply_ufunc
from eqsat.frontend.tracing.numbers import Number
from eqsat.frontend.tracing.operands import as_array
from eqsat.frontend.tracing.spectra import finish
from eqsat.frontend.tracing.trace import Role, current_trace, refuse
from eqsat.frontend.tracing.tracer import (
    LOWERINGS,
    Arguments,
    Function,
    NoLowering,
    Options,
    Tracer,
    handles,
    map_leaves,
    name_of,
    tracers_in,
    try_lowering,
)

# The shape, dtype or structure of what these return depends on the values in their operands.
DATA_DEPENDENT = frozenset([
    "argwhere", "array_equiv", "bincount", "compress", "extract", "flatnonzero", "insert",
    "intersect1d", "linalg.eig", "linalg.eigvals", "linalg.lstsq", "min_scalar_type", "nonzero",
    "poly", "real_if_close", "roots", "setdiff1d", "setxor1d", "trim_zeros", "union1d", "unique",
    "unique_all", "unique_counts", "unique_inverse", "unique_values", "where",
])  # fmt: skip
# These look at or hand out the memory of an array, or run code that is not traced.
_UNTRACEABLE = frozenset([
    "apply_along_axis", "apply_over_axes", "array2string", "array_repr", "array_str", "as_strided",
    "frombuffer", "may_share_memory", "piecewise", "save", "savetxt", "savez", "savez_compressed",
    "shares_memory",
])  # fmt: skip
_MUTATING = frozenset(["put", "place", "put_along_axis", "fill_diagonal"])
# Each size of what these return follows one size of an operand.
_FOLLOWING_SIZES = frozenset([
    "argpartition", "argsort", "bincount", "corrcoef", "cov", "digitize", "histogram", "interp",
    "isin", "linalg.cholesky", "linalg.det", "linalg.eigh", "linalg.eigvalsh", "linalg.inv",
    "linalg.norm", "linalg.slogdet", "linalg.solve", "median", "nanargmax", "nanargmin",
    "nanmedian", "nanpercentile", "nanquantile", "partition", "percentile", "polyfit", "quantile",
    "searchsorted", "sort", "unwrap",
])  # fmt: skip
_MAKING_ARRAYS = {np.zeros, np.ones, np.empty, np.full, np.arange, np.eye, np.identity, np.tri}


@handles(Tracer)
def _call_on_arrays(function: Function, args: Arguments, options: Options) -> Any:
    tracers = list(tracers_in((args, options)))
    lowering = _lowering_of(function)
    if lowering and (tracers or function in _MAKING_ARRAYS):
        try:
            return try_lowering(lowering, args, options)
        except NoLowering:
            pass
    if not tracers:
        return _adopted(function(*args, **options))
    args, options, out = _without_out(function, args, options)
    if out is not None:
        return deliver(_call_on_arrays(function, args, options), out)
    return _leave_to_numpy(function, args, options, tracers)


def _lowering_of(function: Function) -> Function | None:
    if function in LOWERINGS:
        return LOWERINGS[function]
    if isinstance(function, np.ufunc) and function.signature is None:
        return partial(apply_ufunc, function)
    owner = getattr(function, "__self__", None)
    is_outer = isinstance(owner, np.ufunc) and function.__name__ == "outer"
    return partial(outer_of, owner) if is_outer else None


def _without_out(
    function: Function, args: Arguments, options: Options
) -> tuple[Arguments, Options, Any]:
    """Take the `out` argument from a call, however it was passed."""
    if isinstance(function, np.ufunc) and len(args) == function.nin + 1:
        return args[:-1], options, args[-1]
    try:
        names = list(inspect.signature(function).parameters)
    except (TypeError, ValueError):
        names = []
    if "out" in names[: len(args)]:
        place = names.index("out")
        args, options = args[:place], {**dict(zip(names[place:], args[place:])), **options}  # noqa: B905
    options = dict(options)
    out = options.pop("out", None)
    return args, options, out[0] if isinstance(out, tuple) else out


def _leave_to_numpy(
    function: Function, args: Arguments, options: Options, tracers: list[Tracer]
) -> Any:
    name = name_of(function)
    if name in _MUTATING or name.endswith(".at") or function is operator.setitem:
        return call_mutating(function, as_array(args[0]), *args[1:], **options)
    if name in _UNTRACEABLE:
        raise refuse(f"np.{name} cannot be traced", "Call it outside the jitted function")
    if options.get("overwrite_input"):
        options = {**options, "overwrite_input": False}
    follows_sizes = name in _FOLLOWING_SIZES or name.startswith("fft.")
    arrays = [each for each in tracers if type(each) is Traced]
    roles = set().union(*(current_trace().roles_in(each.expr) for each in arrays))
    has_fixed_shape = name not in DATA_DEPENDENT or (name == "bincount" and "minlength" in options)
    is_made_now = roles <= {Role.CONSTANT} and not (follows_sizes and len(arrays) < len(tracers))
    if is_made_now or (not has_fixed_shape and Role.ARGUMENT not in roles):
        return _adopted(function(*map_leaves(_concrete, args), **map_leaves(_concrete, options)))
    if not has_fixed_shape:
        raise refuse(
            f"the shape of what np.{name} returns depends on the values in an array",
            "Call it outside the jitted function, or keep the shape with np.where(mask, a, b)",
        )
    return finish(Call(function, args, options, follows_sizes), name)


def _concrete(value: Any) -> Any:
    if type(value) is Traced:
        return value.concrete()
    return value.pin() if type(value) is Number else value


def _adopted(result: Any) -> Any:
    """Trace the arrays that NumPy has just made, so that traced values can index and fill them."""

    def adopt(value: Any) -> Any:
        is_plain = type(value) is np.ndarray and value.dtype.kind in "biuf" and value.itemsize <= 8
        return as_array(value) if is_plain else value

    return map_leaves(adopt, result) if isinstance(result, tuple | list) else adopt(result)
