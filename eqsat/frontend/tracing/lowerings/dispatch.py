"""Chooses how a NumPy call is traced: by its lowering, by NumPy now, or by NumPy in the kernel."""

import inspect
import operator
from functools import partial
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from eqsat.frontend.tracing.interception import (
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
from eqsat.frontend.tracing.lowerings.elementwise import deliver
from eqsat.frontend.tracing.lowerings.miniatures import as_numpy_gives_it, is_worth_checking
from eqsat.frontend.tracing.lowerings.products import outer_of
from eqsat.frontend.tracing.lowerings.ufuncs import apply_ufunc
from eqsat.frontend.tracing.standins.array import PyType, Traced
from eqsat.frontend.tracing.standins.complex_arrays import finish, is_complex
from eqsat.frontend.tracing.standins.external_calls import TypedPlan, call_mutating
from eqsat.frontend.tracing.standins.numbers import Number
from eqsat.frontend.tracing.standins.operands import adopted, as_array, is_real_array
from eqsat.frontend.tracing.standins.strides import read_only
from eqsat.frontend.tracing.trace import Role, current_trace, refuse, refuse_state

# The shape, dtype or structure of what these return depends on the values in their operands.
_DATA_DEPENDENT = frozenset([
    "argrelextrema", "argrelmax", "argrelmin", "argwhere", "array_equiv", "bincount", "compress",
    "delete", "extract", "find_objects", "find_peaks", "flatnonzero", "insert", "intersect1d",
    "linalg.eig", "linalg.eigvals", "min_scalar_type", "nonzero", "null_space", "orth", "poly",
    "polydiv", "polymul", "real_if_close", "repeat", "roots", "setdiff1d", "setxor1d", "trim_zeros",
    "union1d", "unique", "unique_all", "unique_counts", "unique_inverse", "unique_values", "where",
])  # fmt: skip
# These look at or hand out the memory of an array, or run code that is not traced.
_UNTRACEABLE = frozenset([
    "apply_along_axis", "apply_over_axes", "array2string", "array_repr", "array_str", "as_strided",
    "from_dlpack", "frombuffer", "may_share_memory", "shares_memory",
])  # fmt: skip
_STATEFUL = frozenset([
    "fromfile", "fromregex", "genfromtxt", "get_printoptions", "getbufsize", "geterr", "geterrcall",
    "info", "load", "loadtxt", "printoptions", "save", "savetxt", "savez", "savez_compressed",
    "set_printoptions", "setbufsize", "seterr", "seterrcall", "show_config", "show_runtime",
])  # fmt: skip
_MUTATING = frozenset(["put", "place", "put_along_axis", "fill_diagonal"])
# Each size of what these return follows one size of an operand.
_FOLLOWING_SIZES = frozenset([
    "argpartition", "argsort", "choose", "digitize", "histogram",
    "interp", "isin", "lexsort", "linalg.cholesky", "linalg.det", "linalg.eigh", "linalg.eigvalsh",
    "linalg.inv", "linalg.norm", "linalg.slogdet", "linalg.solve", "median", "nanargmax",
    "nanargmin", "nanmedian", "nanpercentile", "nanquantile", "partition", "percentile", "polyfit",
    "quantile", "ravel_multi_index", "round", "searchsorted", "sort", "unravel_index", "unwrap",
])  # fmt: skip
_MAKING_ARRAYS = {np.zeros, np.ones, np.empty, np.full, np.arange, np.eye, np.identity, np.tri}


@handles(Tracer)
def _call_on_arrays(function: Function, args: Arguments, options: Options) -> Any:
    tracers = list(tracers_in((args, options)))
    if (name := name_of(function)) in _STATEFUL:
        raise refuse_state(f"{name} reads or changes state outside the function")
    if tracers:
        _refuse_overrides(function, args)
    lowering = _lowering_of(function)
    if lowering and (tracers or function in _MAKING_ARRAYS) and not _is_complex_constant(args):
        try:
            return _lowered(lowering, function, args, options)
        except NoLowering:
            pass
    if not tracers:
        return adopted(function(*args, **options))
    if parted := _without_out(function, args, options):
        result, out = _call_on_arrays(function, *parted[:2]), parted[2]
        return result if out is None else deliver(result, out)
    return _leave_to_numpy(function, args, options)


def _lowered(lowering: Function, function: Function, args: Arguments, options: Options) -> Any:
    trace = current_trace()
    writes = trace.writes
    result = try_lowering(lowering, args, options)
    if trace.depth or not is_worth_checking(function, args, options):
        return result
    try:
        return as_numpy_gives_it(result, function, args, options)
    except NoLowering:
        if trace.writes == writes:
            raise
    raise refuse(f"this form of {name_of(function)} cannot be traced", "Assign the result instead")


def _refuse_overrides(function: Function, args: Arguments) -> None:
    """NumPy would hand the call to an operand such as a pandas Series, which has its own rules."""
    is_ufunc = isinstance(function, np.ufunc) or function is operator.pow
    protocols = ("__array_ufunc__", "__array_priority__") if is_ufunc else ("__array_function__",)
    for kind in map(type, args):
        is_numpys = issubclass(kind, Tracer | np.ndarray | np.generic)
        if not is_numpys and any(hasattr(kind, protocol) for protocol in protocols):
            raise refuse(
                f"{name_of(function)} has a meaning of its own on a {kind.__name__}",
                "Convert that with np.asarray first",
            )


def _is_complex_constant(args: Arguments) -> bool:
    """Whether this makes complex numbers from no argument's data, as `1j * frequencies` does."""
    has_complex = any(type(x) is complex or is_complex(x) for x in args)
    return has_complex and all(type(x) is not Traced or x.is_known for x in tracers_in(args))


def _lowering_of(function: Function) -> Function | None:
    if function in LOWERINGS:
        return LOWERINGS[function]
    if isinstance(function, np.ufunc) and function.signature is None:
        return partial(apply_ufunc, function)
    owner = getattr(function, "__self__", None)
    if isinstance(owner, np.ufunc) and function.__name__ == "outer":
        return partial(outer_of, owner)
    return None


def _without_out(
    function: Function, args: Arguments, options: Options
) -> tuple[Arguments, Options, Any] | None:
    """Take the `out` argument from a call that has one, however it was passed."""
    if isinstance(function, np.ufunc) and len(args) == function.nin + 1:
        return args[:-1], options, args[-1]
    try:
        parameters = inspect.signature(function).parameters.values()
        names = [each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD]
    except (TypeError, ValueError):
        names = []
    if "out" in names[: len(args)]:
        place = names.index("out")
        args, options = (
            args[:place],
            {**dict(zip(names[place:], args[place:], strict=False)), **options},
        )
    if "out" not in options:
        return None
    options = dict(options)
    out = options.pop("out")
    return args, options, out[0] if isinstance(out, tuple) else out


def _leave_to_numpy(function: Function, args: Arguments, options: Options) -> Any:
    name = name_of(function)
    if name in _MUTATING or name.endswith(".at") or function is operator.setitem:
        return call_mutating(function, as_array(args[0]), *args[1:], **options)
    if name in _UNTRACEABLE or any(map(_is_python_function, (*args, *options.values()))):
        raise refuse(f"{name} cannot be traced", "Call it outside the jitted function")
    if any(key.startswith("overwrite") and value for key, value in options.items()):
        raise refuse(f"{name} may overwrite its operand", "Leave that option out")
    args, options = map_leaves(_with_known_integer, (args, options))
    tracers, trace = list(tracers_in((args, options))), current_trace()
    arrays = [each for each in tracers if type(each) is Traced]
    roles = set().union(*(trace.roles_in(each.expr) for each in arrays))
    follows_sizes = _follows_sizes(function, arrays)
    depends_on_data = _depends_on_data(function, args, options)
    is_made_now = roles <= {Role.CONSTANT} and not (follows_sizes and len(arrays) < len(tracers))
    if is_made_now or (depends_on_data and Role.ARGUMENT not in roles):
        return _call_now(function, args, options)
    # In the kernel, this call would fix the sizes, and each new size would be compiled again.
    would_fix_sizes = not follows_sizes and {Role.ARGUMENT, Role.SIZE} <= roles
    may_set_a_size = not isinstance(function, np.ufunc) and _may_set_a_size(tracers, follows_sizes)
    if depends_on_data or (trace.has_launcher and (would_fix_sizes or may_set_a_size)):
        return trace.stage(function, args, options)
    return _call_in_kernel(function, args, options, follows_sizes)


def _call_in_kernel(
    function: Function, args: Arguments, options: Options, follows_sizes: bool
) -> Any:
    try:
        planned = TypedPlan(function, args, options, follows_sizes)
    except (ArithmeticError, IndexError, ValueError):
        if not current_trace().has_launcher:
            raise
        # The made-up operands may be at fault, so the real ones decide.
        return current_trace().stage(function, args, options)
    return finish(planned, name_of(function))


def _depends_on_data(function: Function, args: Arguments, options: Options) -> bool:
    name = name_of(function)
    if name.startswith("histogram"):
        return any(type(each) is str for each in (*args, *options.values()))
    return name in _DATA_DEPENDENT or "scimath" in str(getattr(function, "__module__", ""))


def _with_known_integer(value: Any) -> Any:
    """A NumPy integer is compiled in as a Python int is, since it may be a length or an axis."""
    is_integer = type(value) is Traced and value.ndim == 0 and value.expr.dtype.is_integer
    return value.concrete() if is_integer and value.is_known else value


def _may_set_a_size(tracers: list[Any], follows_sizes: bool) -> bool:
    """Whether a scalar among the operands could decide a shape, as the step of `arange` does."""
    # An int that is a Number is a size, or is compiled in.
    floats = [x for x in tracers if isinstance(x, float | np.floating)]
    integers = [x for x in tracers if type(x) is Traced and not x.ndim and x.dtype.kind in "biu"]
    return bool(integers or (floats and not follows_sizes))


def _follows_sizes(function: Function, arrays: list[Traced]) -> bool:
    name = name_of(function)
    if name in ("cov", "corrcoef"):  # These drop axes of length one.
        return all(size != 1 for each in arrays for size in each.shape)
    is_family = name.startswith("fft.") or name.endswith((".reduce", ".accumulate"))
    return is_family or name in _FOLLOWING_SIZES or isinstance(function, np.ufunc)


def _is_python_function(value: Any) -> bool:
    return type(value) in (FunctionType, MethodType, partial)


def _call_now(function: Function, args: Arguments, options: Options) -> Any:
    """Call NumPy on operands whose values Python may look at."""
    copies: list[tuple[Traced, Any]] = []

    def concrete(value: Any) -> Any:
        if type(value) is not Traced:
            return value.pin() if type(value) is Number else value
        if value.kind is not PyType.ARRAY:
            return value.concrete()
        copy = read_only(value.arrangement.filled(value.concrete()))  # A write would be lost.
        copies.append((value, copy))
        return copy

    def adopt(leaf: Any) -> Any:
        result = adopted(leaf)
        for operand, copy in copies if is_real_array(leaf) else ():
            if np.may_share_memory(leaf, copy):
                operand.storage.has_untracked_alias = result.storage.has_untracked_alias = True
        return result

    return map_leaves(adopt, function(*map_leaves(concrete, args), **map_leaves(concrete, options)))
