"""Calls that NumPy makes between fused loops, for functions that have no lowering.

The dtypes and shapes of such a call's results are found by trying it on made-up operands.
"""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from eqsat.frontend.tracing.interception import (
    Arguments,
    Function,
    Options,
    leaves_of,
    map_leaves,
    name_of,
)
from eqsat.frontend.tracing.standins.array import (
    PyType,
    Traced,
    new_array,
    new_result,
    python_scalar,
)
from eqsat.frontend.tracing.standins.numbers import Number, as_dims, as_sizes, value_now
from eqsat.frontend.tracing.standins.operands import (
    as_array,
    broadcast_dims,
    element_type,
    is_real_array,
)
from eqsat.frontend.tracing.standins.samples import made_up, quietly
from eqsat.frontend.tracing.standins.strides import (
    Arrangement,
    arrangement_of,
    extents,
    read_only,
)
from eqsat.frontend.tracing.standins.views import READ_ONLY, Storage
from eqsat.frontend.tracing.trace import current_trace, refuse
from eqsat.ir import DType, Expr, External, Shape, Size, make, variables
from eqsat.ir.interpreter.expressions import evaluate_bound
from eqsat.ir.sizes import canonical, product
from eqsat.lazy import cached_property

_counter = itertools.count()
_CONTIGUOUS = Arrangement()


@dataclass(frozen=True)
class _Operand:
    """A value that the kernel computes for a call, and the type in which NumPy gets it."""

    expr: Expr
    kind: PyType
    arrangement: Arrangement = _CONTIGUOUS
    storage: Storage | None = None


@dataclass(frozen=True)
class Slot:
    """In a recipe's step, one of the kernel's operands or the result of an earlier step."""

    number: int
    kind: PyType | None = PyType.ARRAY
    arrangement: Arrangement = _CONTIGUOUS

    def fill(self, values: list[Any]) -> Any:
        value = values[self.number]
        if self.kind is None:
            return value
        if self.kind is PyType.ARRAY:
            array = np.asarray(value)
            is_right = self.arrangement.is_c_order or arrangement_of(array) == self.arrangement
            # Read-only, so that a function that would write to its operand fails.
            return read_only(array.view() if is_right else self.arrangement.filled(array))
        return (
            np.asarray(value)[()] if self.kind is PyType.NUMPY_SCALAR else np.asarray(value).item()
        )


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
            return leaf.fill(values) if isinstance(leaf, Slot) else leaf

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
        self.calls = [leaf for leaf in leaves if isinstance(leaf, TypedPlan)]

    def recipe(self, keeps_layouts: bool = False) -> tuple[Recipe, list[Expr]]:
        """The function that makes this call and those before it, and its operands.

        With `keeps_layouts`, it lays each operand out as NumPy would have, and so the result too.
        """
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
                arrangement = leaf.arrangement if keeps_layouts else _CONTIGUOUS
                return Slot(places[leaf.expr], leaf.kind, arrangement)
            return Slot(places[leaf], None) if isinstance(leaf, TypedPlan) else leaf

        steps = tuple(
            (each.function, map_leaves(slot, each.args), map_leaves(slot, each.options))
            for each in calls
        )
        return Recipe(tuple(map(_key_of, steps)), steps), exprs


class TypedPlan(Plan):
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
        self._tried_on: list[tuple[Any, Storage | None]] = []
        if like is None:
            self.sample = self._try(resized=False)
            self.shapes = self._symbolic_shapes(follows_sizes) or self._static_shapes()
        else:
            self.sample, self.shapes = np.empty(0, like.dtype.numpy), [like.shape]

    def _try(self, resized: bool) -> Any:
        def fill(leaf: Any) -> Any:
            if isinstance(leaf, TypedPlan):
                return leaf.resized_sample if resized else leaf.sample
            if isinstance(leaf, _Operand):
                sample = leaf.arrangement.filled(np.asarray(_made_up(leaf.expr, resized)))
                self._tried_on.append((sample, leaf.storage))
                return Slot(0, leaf.kind).fill([sample])
            return leaf

        args, options = map_leaves(fill, (self.args, self.options))
        with quietly():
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
        values = iter([make("external", operands, (external, k)) for k in range(len(leaves))])
        return map_leaves(lambda leaf: self._stand_in(next(values), leaf), self.sample)

    def _stand_in(self, value: Expr, sample: Any) -> Any:
        if value.attrs[1] == 0:
            current_trace().require_evaluated(value)
        if not is_real_array(sample):
            return new_result(value) if isinstance(sample, np.generic) else python_scalar(value)
        result = laid_out_like(value, sample)
        for operand, storage in self._tried_on:
            if storage is not None and np.may_share_memory(sample, operand):
                storage.has_untracked_alias = result.storage.has_untracked_alias = True
        return result if sample.flags.writeable else result.viewed(READ_ONLY, None)


def laid_out_like(value: Expr, sample: np.ndarray[Any, Any]) -> Traced:
    """A new array that lies in memory as a real one does."""
    for size in extents(value.shape) if value.ndim > 1 or not sample.flags.forc else ():
        if value_now(size) <= 1:
            bool(size <= 1)  # This is a guard: a short axis has no place in the order.
    arrangement = arrangement_of(sample)
    order = arrangement.full_order(sample.ndim)
    if arrangement.is_packed or arrangement.may_overlap:
        return new_array(value, order)
    storage = Storage(value, order=order, gaps=arrangement)
    return Traced(storage, strides=arrangement.strides(extents(value.shape)))


def _as_leaf(value: Any) -> Any:
    if type(value) is Number and value.is_int:
        size = value.as_size() if value.is_size else value.pin()
        return _Operand(size, PyType.PYTHON_SCALAR) if isinstance(size, Expr) else size
    if type(value) is Number:
        return _Operand(as_array(value).expr, PyType.PYTHON_SCALAR)
    if is_real_array(value) and value.dtype.kind in "biuf":
        value = as_array(value)
    if type(value) is Traced:
        return _Operand(value.expr, value.kind, value.arrangement, value.storage)
    return value.copy() if is_real_array(value) else value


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
    trace = current_trace()
    if expr.dtype is DType.INDEX:
        return _size_value(expr, resized)
    if trace.is_constant(expr):
        return np.array(trace.value_of(expr), expr.dtype.numpy)
    return made_up(expr.dtype, tuple(_size_value(size, resized) for size in expr.shape))


def call_external(function: Function, args: Arguments, options: Options, name: str) -> Any:
    return TypedPlan(function, args, options, follows_sizes=True).results(name)


def call_like(like: Traced, function: Function, *args: Any, **options: Any) -> Any:
    """Have NumPy make a call whose result is known to have the dtype and shape of `like`."""
    return TypedPlan(function, args, options, like=like.expr).results(name_of(function))


def call_elementwise(
    ufunc: np.ufunc, operands: Sequence[Expr], dtypes: Sequence[DType]
) -> tuple[Expr, ...]:
    """Have NumPy apply a ufunc that the IR has no operator for."""
    shape = as_sizes(broadcast_dims([as_dims(each.shape) for each in operands]))
    slots = tuple(map(Slot, range(len(operands))))
    recipe = Recipe(ufunc, ((ufunc, slots, {}),))
    external = External(ufunc.__name__, recipe, tuple((dtype, shape) for dtype in dtypes))
    return tuple(make("external", operands, (external, k)) for k in range(len(dtypes)))


def on_copy(function: Function, target: Any, *args: Any, **options: Any) -> Any:
    result = target.copy()
    function(result, *args, **options)
    return result


def call_mutating(function: Function, target: Traced, *args: Any, **options: Any) -> None:
    """Have NumPy run a function that changes its first argument, such as a scatter."""
    planned = TypedPlan(on_copy, (function, target, *args), options, like=target.expr)
    target.write(planned.results(name_of(function)).expr)
