"""Calls that are made ahead of the kernel, because the shape of their result depends on data.

A term cannot hold such a shape, but a parameter can have any. So the launcher runs a kernel of its
own for the operands and calls NumPy on them, and the trace goes on with the result as a new input.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from eqsat.errors import ArgumentError, LimitError
from eqsat.frontend.tracing.boundary.classify import package_of
from eqsat.frontend.tracing.boundary.parameters import Inputs, KernelTerms
from eqsat.frontend.tracing.boundary.reads import Watcher
from eqsat.frontend.tracing.errors import user_place
from eqsat.frontend.tracing.interception import Arguments, Function, Options, map_leaves, name_of
from eqsat.frontend.tracing.standins.complex_arrays import (
    ComplexArray,
    from_pairs,
    is_complex,
    to_pairs,
)
from eqsat.frontend.tracing.standins.external_calls import Call, Plan, Recipe, leaves_of
from eqsat.frontend.tracing.standins.operands import is_real_array
from eqsat.frontend.tracing.trace import Role, current_trace

Compiler = Callable[[KernelTerms], Function]
"""Gives the entry of the kernel for some terms."""

# Each stage computes its operands from the arguments again, so the work grows with the square.
MAX_STAGES = 32


@dataclass(frozen=True)
class _Stage:
    """`places` finds each operand of `recipe` among the kernel's arguments and then its results."""

    entry: Function | None
    recipe: Recipe
    places: tuple[int, ...]
    is_trusted: bool
    """Whether the function is known to leave its operands alone. SciPy's take `output=`."""

    def __call__(self, *values: Any) -> tuple[Any, tuple[Any, ...]]:
        """The result with its complex leaves as real pairs, and the dtype of each such leaf."""
        if self.entry is not None:
            computed = self.entry(*values)
            if computed is NotImplemented:
                raise ArgumentError("these are not the arrays for which the stage was compiled")
            values += computed if type(computed) is tuple else (computed,)
        operands = [values[place] for place in self.places]
        result = self.recipe.run(*(operands if self.is_trusted else map(_read_only, operands)))
        dtypes = tuple(leaf.dtype if is_complex(leaf) else None for leaf in leaves_of(result))
        return map_leaves(lambda leaf: _as_input(leaf, operands), result), dtypes


def _read_only(value: Any) -> Any:
    return np.broadcast_to(value, value.shape) if is_real_array(value) else value


def _as_input(value: Any, operands: list[Any]) -> Any:
    if is_complex(value):
        return to_pairs(value)
    # An operand may be the caller's own array where the traced code had made a copy.
    is_view = is_real_array(value) and any(np.may_share_memory(value, x) for x in operands)
    return value.copy() if is_view else value


class Stages:
    """The calls that one trace makes ahead of its kernel."""

    def __init__(self, inputs: Inputs, watcher: Watcher, compiler: Compiler) -> None:
        self._inputs, self._watcher, self._compiler = inputs, watcher, compiler
        self._count = 0

    def call(self, function: Function, args: Arguments, options: Options) -> Any:
        self._count += 1
        if self._count > MAX_STAGES:
            raise LimitError(
                f"{user_place()}: over {MAX_STAGES} shapes or checks in the function depend on the "
                "values in an array. Use eqsat.script, or jit the body of the loop"
            )
        trace = current_trace()
        recipe, operands = Plan(function, args, options).recipe()
        terms = self._inputs.terms(operands, {})
        terms.results = [each for each in operands if each not in terms.params]
        known = [*terms.params, *terms.results]
        entry = self._compiler(terms) if terms.results else None
        is_trusted = package_of(getattr(function, "__module__", None)) != "scipy"
        stage = _Stage(entry, recipe, tuple(map(known.index, operands)), is_trusted)
        sources = [trace.inputs[param].source for param in terms.params]
        source = trace.launcher.derive("{}(" + "{}, " * len(sources) + ")", stage, *sources)
        source = source._replace(path=("stage", self._count))  # The same in the next trace.
        try:
            result, dtypes = stage(*terms.params.values())
        except Exception:
            # The traced code may catch this, and then take a path that suits only this data.
            trace.mark_volatile(f"it catches an error of {name_of(function)}")
            raise
        trace.require_same(trace.launcher.derive("{}[1]", source), dtypes)
        place = trace.launcher.derive("{}[0]", source)
        stand_ins = self._watcher.admit(result, place, name_of(function), Role.ARGUMENT)
        remaining = iter(dtypes)
        return map_leaves(lambda leaf: _restored(leaf, next(remaining)), stand_ins)


def _restored(leaf: Any, dtype: Any) -> Any:
    return leaf if dtype is None else ComplexArray(Call(from_pairs, (leaf, dtype), {}, True))
