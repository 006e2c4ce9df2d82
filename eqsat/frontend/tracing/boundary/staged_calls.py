"""Calls that are made ahead of the kernel, because the shape of their result depends on data.

A term cannot hold such a shape, but a parameter can have any. So the launcher runs a kernel of its
own for the operands and calls NumPy on them, and the trace goes on with the result as a new input.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from eqsat.errors import ArgumentError
from eqsat.frontend.tracing.boundary.parameters import Inputs, KernelTerms
from eqsat.frontend.tracing.boundary.reads import Watcher
from eqsat.frontend.tracing.interception import (
    Arguments,
    Function,
    Options,
    leaves_of,
    map_leaves,
    name_of,
)
from eqsat.frontend.tracing.standins.complex_arrays import (
    ComplexArray,
    from_pairs,
    is_complex,
    to_pairs,
)
from eqsat.frontend.tracing.standins.external_calls import Plan, Recipe, TypedPlan
from eqsat.frontend.tracing.standins.operands import is_real_array
from eqsat.frontend.tracing.standins.samples import quietly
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

    def __call__(self, *values: Any) -> tuple[Any, tuple[Any, ...]]:
        """The result with its complex leaves as real pairs, and the `_traits` of each leaf."""
        if self.entry is not None:
            computed = self.entry(*values)
            if computed is NotImplemented:
                raise ArgumentError("these are not the arrays for which the stage was compiled")
            values += computed if type(computed) is tuple else (computed,)
        result = self.recipe.run(*[values[place] for place in self.places])
        as_real = map_leaves(lambda leaf: to_pairs(leaf) if is_complex(leaf) else leaf, result)
        return as_real, tuple(map(_traits, leaves_of(result)))


def _traits(leaf: Any) -> tuple[Any, bool]:
    """Its dtype if that is complex, and whether it is a view of an operand, and so read-only."""
    is_view = is_real_array(leaf) and not leaf.flags.writeable
    return leaf.dtype if is_complex(leaf) else None, is_view


class Stages:
    """The calls that one trace makes ahead of its kernel."""

    def __init__(self, inputs: Inputs, watcher: Watcher, compiler: Compiler) -> None:
        self._inputs, self._watcher, self._compiler = inputs, watcher, compiler
        self._count = 0

    def call(self, function: Function, args: Arguments, options: Options) -> Any:
        trace = current_trace()
        self._count += 1
        if self._count > MAX_STAGES:
            raise trace.give_up(
                f"over {MAX_STAGES} shapes, types or conditions depend on the values in an array. "
                "Put the loop in a function that eqsat.script can compile"
            )
        plan = Plan(function, args, options)
        stage, terms = self._stage_for(plan)
        sources = [trace.inputs[param].source for param in terms.params]
        source = trace.launcher.derive("{}(" + "{}, " * len(sources) + ")", stage, *sources)
        source = source._replace(path=("stage", self._count))  # The same in the next trace.
        try:
            with quietly():  # The launcher is about to make the call again.
                result, traits = stage(*terms.params.values())
        except Exception:
            trace.has_failed_on_data = True
            raise
        trace.require_same(trace.launcher.derive("{}[1]", source), traits)
        place = trace.launcher.derive("{}[0]", source)
        stand_ins = self._watcher.admit(result, place, name_of(function), Role.ARGUMENT)
        remaining = iter(traits)
        return map_leaves(lambda leaf: _restored(leaf, plan, *next(remaining)), stand_ins)

    def _stage_for(self, plan: Plan) -> tuple[_Stage, KernelTerms]:
        recipe, operands = plan.recipe(keeps_layouts=True)
        # Past a check that fails, an operand may be any number, such as a huge size.
        checks = [check for check in current_trace().checks if check.term is check.condition]
        terms = self._inputs.terms(operands, {}, checks)
        terms.results = [each for each in operands if each not in terms.params]
        known = [*terms.params, *terms.results]
        entry = self._compiler(terms) if terms.results else None
        return _Stage(entry, recipe, tuple(map(known.index, operands))), terms


def _restored(leaf: Any, plan: Plan, dtype: Any, is_view: bool) -> Any:
    for storage in [leaf.storage, *(x.storage for x in plan.operands)] if is_view else ():
        if storage is not None:
            storage.has_untracked_alias = True
    return leaf if dtype is None else ComplexArray(TypedPlan(from_pairs, (leaf, dtype), {}, True))
