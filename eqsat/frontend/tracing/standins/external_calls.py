"""Calls that NumPy makes between fused loops, for functions that have no lowering.

The dtypes and shapes of such a call's results are found by trying it on made-up operands.
"""

from __future__ import annotations

import itertools
import math
import warnings
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from eqsat.frontend.tracing.interception import (
    Arguments,
    Function,
    Options,
    map_leaves,
    name_of,
)
from eqsat.frontend.tracing.standins.array import Kind, Traced
from eqsat.frontend.tracing.standins.numbers import Number, as_dims, as_sizes
from eqsat.frontend.tracing.standins.operands import (
    as_array,
    broadcast_dims,
    element_type,
    is_real_array,
)
from eqsat.frontend.tracing.standins.views import READ_ONLY, Storage
from eqsat.frontend.tracing.trace import current_trace, is_tracing, refuse
from eqsat.ir import DType, Expr, External, Shape, Size, make, variables
from eqsat.ir.interpreter.expressions import evaluate_bound
from eqsat.ir.sizes import canonical, product

_counter = itertools.count()


class _MatchesWhileTracing(type):
    def __subclasscheck__(cls, category: type) -> bool:
        return is_tracing()


class _AnyWarningOfATrace(Warning, metaclass=_MatchesWhileTracing):
    """As a filter's category, it matches every warning of a thread that is tracing."""


@contextmanager
def _quietly() -> Iterator[None]:
    """Ignore this thread's warnings. `catch_warnings` would swap the filters of all threads."""
    filters: Any = warnings.filters
    entry = ("ignore", None, _AnyWarningOfATrace, None, 0)
    filters.insert(0, entry)
    try:
        with np.errstate(all="ignore"):
            yield
    finally:
        with suppress(ValueError):  # Another thread may have reset the filters.
            filters.remove(entry)


@dataclass(frozen=True)
class _Operand:
    """A value that the kernel computes for a call, and the type in which NumPy gets it."""

    expr: Expr
    kind: Kind


@dataclass(frozen=True)
class _Slot:
    """In a recipe's step, one of the kernel's operands or the result of an earlier step."""

    number: int
    kind: Kind = Kind.ARRAY

    def fill(self, values: list[Any]) -> Any:
        value = values[self.number]
        if self.kind is Kind.ARRAY:
            return value
        return np.asarray(value)[()] if self.kind is Kind.NUMPY_SCALAR else np.asarray(value).item()


@dataclass(frozen=True)
class Recipe:
    """The Python function behind an external node: NumPy calls, one after another."""

    key: Hashable
    steps: tuple[tuple[Function, Arguments, Options], ...] = field(compare=False)

    def __call__(self, *operands: Any) -> Any:
        results = [np.asarray(leaf, order="C") for leaf in leaves_of(self.run(*operands))]
        return results[0] if len(results) == 1 else tuple(results)

    def run(self, *operands: Any) -> Any:
        """What the last call returns."""
        values = list(operands)

        def fill(leaf: Any) -> Any:
            return leaf.fill(values) if isinstance(leaf, _Slot) else leaf

        for function, args, options in self.steps:
            keywords = map_leaves(fill, options) if options else options
            values.append(function(*[map_leaves(fill, arg) for arg in args], **keywords))
        return values[-1]


class Plan:
    """A NumPy call, whose operands are expressions, literals and the results of other calls."""

    def __init__(self, function: Function, args: Arguments, options: Options) -> None:
        self.number, self.function = next(_counter), function
        self.args, self.options = map_leaves(_as_leaf, (args, options))
        leaves = leaves_of((self.args, self.options))
        self.operands = [leaf for leaf in leaves if isinstance(leaf, _Operand)]
        self.calls = [leaf for leaf in leaves if isinstance(leaf, Call)]

    def recipe(self) -> tuple[Recipe, list[Expr]]:
        """The function that makes this call and those before it, and its operands."""
        found, pending = set[Plan]([self]), list[Plan]([self])
        while pending:
            earlier = set(pending.pop().calls) - found
            found |= earlier
            pending += earlier
        calls = sorted(found, key=lambda each: each.number)
        exprs = list(dict.fromkeys(operand.expr for each in calls for operand in each.operands))
        places = {each: place for place, each in enumerate([*exprs, *calls])}

        def slot(leaf: Any) -> Any:
            if isinstance(leaf, _Operand):
                return _Slot(places[leaf.expr], leaf.kind)
            return _Slot(places[leaf]) if isinstance(leaf, Call) else leaf

        steps = tuple(
            (each.function, map_leaves(slot, each.args), map_leaves(slot, each.options))
            for each in calls
        )
        return Recipe(tuple(map(_key_of, steps)), steps), exprs


class Call(Plan):
    """A plan whose results have known dtypes and shapes, so that it can stand in a kernel.

    With `follows_sizes`, each size of its result is a simple function of one size of an operand,
    so sizes may stay symbolic. With `like`, it is not tried: its result is known to be like that.
    """

    def __init__(
        self,
        function: Function,
        args: Arguments,
        options: Options,
        follows_sizes: bool = False,
        like: Expr | None = None,
    ) -> None:
        super().__init__(function, args, options)
        if like is None:
            self.sample = self._try(resized=False)
            self.shapes = self._symbolic_shapes(follows_sizes) or self._static_shapes()
        else:
            self.sample, self.shapes = np.empty(0, like.dtype.numpy), [like.shape]

    def _try(self, resized: bool) -> Any:
        def fill(leaf: Any) -> Any:
            if isinstance(leaf, Call):
                return leaf.resized_sample if resized else leaf.sample
            if isinstance(leaf, _Operand):
                # Read-only, so that a function that would write to its operand fails here.
                made_up = np.asarray(_made_up(leaf.expr, resized))
                return _Slot(0, leaf.kind).fill([np.broadcast_to(made_up, made_up.shape)])
            return leaf

        args, options = map_leaves(fill, (self.args, self.options))
        with _quietly():
            return self.function(*args, **options)

    @cached_property
    def resized_sample(self) -> Any:
        return self._try(resized=True)

    def _sizes(self) -> list[Expr]:
        """The symbolic sizes that the shapes of the results might follow."""
        shapes = [each.expr.shape for each in self.operands]
        shapes += [shape for each in self.calls for shape in each.shapes]
        integers = [each.expr for each in self.operands if each.expr.dtype is DType.INDEX]
        sizes = [*integers, *itertools.chain(*shapes), *map(product, shapes)]
        return [size for size in sizes if isinstance(size, Expr)]

    def _symbolic_shapes(self, follows_sizes: bool) -> list[Shape] | None:
        sizes = self._sizes()
        if not sizes or not follows_sizes:
            return None
        try:
            resized = [np.shape(leaf) for leaf in leaves_of(self.resized_sample)]
        except (ValueError, IndexError):
            return None
        candidates = [each for size in sizes for each in (size, size // 2 + 1, 2 * size - 2)]
        known = {(_size_value(x, False), _size_value(x, True)): x for x in candidates[::-1]}
        shapes = []
        for leaf, other in zip(leaves_of(self.sample), resized, strict=True):
            pairs = list(zip(np.shape(leaf), other, strict=False))
            is_explained = all(pair[0] == pair[1] or pair in known for pair in pairs)
            if np.ndim(leaf) != len(other) or not is_explained:
                return None
            shapes.append(tuple(a if a == b else canonical(known[a, b]) for a, b in pairs))
        return shapes

    def _static_shapes(self) -> list[Shape]:
        trace = current_trace()
        for variable in variables(self._sizes()).values():
            trace.pin(trace.inputs[variable])
        return [np.shape(leaf) for leaf in leaves_of(self.sample)]

    def results(self, name: str) -> Any:
        """Put the call in the kernel, and return stand-ins for what it returns."""
        leaves = leaves_of(self.sample)
        for leaf in leaves:
            if type(leaf) not in (np.ndarray, bool, int, float) and not isinstance(
                leaf, np.generic
            ):
                cause = f"{name} returns a {type(leaf).__name__}, which cannot be traced"
                raise refuse(cause, "Call it outside the jitted function")
        dtypes = [element_type(np.asarray(leaf).dtype) for leaf in leaves]
        recipe, operands = self.recipe()
        external = External(name, recipe, tuple(zip(dtypes, self.shapes, strict=True)))
        numbers = itertools.count()

        def stand_in(leaf: Any) -> Traced:
            value = make("external", operands, (external, next(numbers)))
            if not is_real_array(leaf):
                is_numpys = isinstance(leaf, np.generic)
                return Traced(
                    Storage(value), Kind.NUMPY_SCALAR if is_numpys else Kind.PYTHON_SCALAR
                )
            # A view of an operand reaches us as a copy, so a write to it would be lost.
            return Traced(Storage(value), steps=() if leaf.flags.writeable else (READ_ONLY,))

        return map_leaves(stand_in, self.sample)


def _as_leaf(value: Any) -> Any:
    if type(value) is Number and value.is_int:
        size = value.as_size() if value.is_size else value.pin()
        return _Operand(size, Kind.PYTHON_SCALAR) if isinstance(size, Expr) else size
    if type(value) is Number:
        return _Operand(as_array(value).expr, Kind.PYTHON_SCALAR)
    if is_real_array(value) and value.dtype.kind in "biuf":
        value = as_array(value)
    if type(value) is Traced:
        return _Operand(value.expr, value.kind)
    return value.copy() if is_real_array(value) else value


def leaves_of(value: Any) -> list[Any]:
    found: list[Any] = []
    map_leaves(found.append, value)
    return found


def _key_of(step: tuple[Function, Arguments, Options]) -> Hashable:
    """What tells one call from another, in any process. A function's repr holds its address."""
    text = repr(map_leaves(lambda leaf: None if callable(leaf) else leaf, step))
    exact = [
        x.tobytes() if is_real_array(x) else x if callable(x) else None for x in leaves_of(step)
    ]
    return text, *exact


def _size_value(size: Size, resized: bool) -> int:
    """A size in this call, or in one where every symbolic size has grown by its own odd amount."""
    if isinstance(size, int):
        return size
    inputs = current_trace().inputs
    growths: Iterator[int] = itertools.count(3, 4) if resized else itertools.repeat(0)
    values = {x: inputs[x].value + next(growths) for x in inputs if x.dtype is DType.INDEX}
    return int(evaluate_bound([size], values)[0])


def _made_up(expr: Expr, resized: bool) -> Any:
    """A value that suits most functions: sorted, invertible, and in range as an index."""
    trace = current_trace()
    if expr.dtype is DType.INDEX:
        return _size_value(expr, resized)
    if trace.is_constant(expr):
        return np.array(trace.value_of(expr), expr.dtype.numpy)
    shape = tuple(_size_value(size, resized) for size in expr.shape)
    if not expr.dtype.is_float and (len(shape) < 2 or expr.dtype is DType.BOOL):
        return np.full(shape, expr.dtype is DType.BOOL, expr.dtype.numpy)
    if len(shape) < 2:
        return np.linspace(0.25, 0.75, math.prod(shape), dtype=expr.dtype.numpy).reshape(shape)
    is_matrix = expr.dtype.is_float or shape[-1] == shape[-2] > 1
    return np.broadcast_to(np.eye(shape[-2], shape[-1]) * is_matrix, shape).astype(expr.dtype.numpy)


def call_external(function: Function, args: Arguments, options: Options, name: str) -> Any:
    return Call(function, args, options, follows_sizes=True).results(name)


def call_like(like: Traced, function: Function, *args: Any, **options: Any) -> Any:
    """Have NumPy make a call whose result is known to have the dtype and shape of `like`."""
    return Call(function, args, options, like=like.expr).results(name_of(function))


def call_elementwise(
    ufunc: np.ufunc, operands: Sequence[Expr], dtypes: Sequence[DType]
) -> tuple[Expr, ...]:
    """Have NumPy apply a ufunc that the IR has no operator for."""
    shape = as_sizes(broadcast_dims([as_dims(each.shape) for each in operands]))
    slots = tuple(map(_Slot, range(len(operands))))
    recipe = Recipe(ufunc, ((ufunc, slots, {}),))
    external = External(ufunc.__name__, recipe, tuple((dtype, shape) for dtype in dtypes))
    return tuple(make("external", operands, (external, k)) for k in range(len(dtypes)))


def on_copy(function: Function, target: Any, *args: Any, **options: Any) -> Any:
    result = target.copy()
    function(result, *args, **options)
    return result


def call_mutating(function: Function, target: Traced, *args: Any, **options: Any) -> None:
    """Have NumPy run a function that changes its first argument, such as a scatter."""
    planned = Call(on_copy, (function, target, *args), options, like=target.expr)
    target.write(planned.results(name_of(function)).expr)
