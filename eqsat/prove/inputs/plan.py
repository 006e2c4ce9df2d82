"""The inputs of one test, in order: the small before the large, and the same on every run."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import islice

import numpy as np

from eqsat.errors import Error, LimitError
from eqsat.ir import DType, Expr
from eqsat.ir.interpreter.expressions import as_value
from eqsat.lazy import cached_property
from eqsat.prove import values
from eqsat.prove.inputs import effort, sizes
from eqsat.prove.inputs.assumed import Assumed
from eqsat.prove.inputs.effort import Effort
from eqsat.prove.inputs.elements import Elements
from eqsat.prove.inputs.layouts import layouts_for
from eqsat.prove.inputs.literals import Number
from eqsat.prove.values import Column, Inputs

MAX_ELEMENTS = 1 << 24
SMALL_DOMAIN = 1 << 16

# Work is counted in lines of Python, of which about ten million run in a second.
_WORK_OF_A_STAGE = 2_000_000
_WORK_OF_A_USUAL_SIZE = 150_000
_WORK_OF_A_NAMED_SIZE = 8_000_000
_MEASURED_VOLUME = 20_000  # The product of all sizes in the calls that are measured.
_FEWEST_IN_A_STAGE = 4
_STYLED_INPUTS = 204
_LONG = 500
_BATCH = 1000
_PACKED = 7  # How many derived values share an array.

Fill = Callable[[Expr, int], Column]  # So many elements for a variable.


class Plan:
    """Inputs for `variables`. `hints` are the numbers that the sides mention."""

    def __init__(
        self,
        variables: Sequence[Expr],
        size_variables: Sequence[Expr],
        assumptions: Sequence[Expr],
        hints: Sequence[Number],
        finite: bool,
    ) -> None:
        self.variables, self.sizes, self._hints = variables, size_variables, hints
        self._rng = np.random.default_rng(0)
        self.assumed = Assumed(assumptions, size_variables)
        on_sizes = [x for x in assumptions if set(size_variables).issuperset(x.vars.values())]
        self._assumed_of_sizes = Assumed(on_sizes)
        self._elements = {
            v: Elements(v, hints, finite, self._rng) for v in variables if v not in size_variables
        }
        self._effort = Effort()
        self._turn = 0

    @cached_property
    def plain(self) -> Inputs | None:
        """A small input with ordinary values."""
        return next(
            filter(None, (self._plain_at(sizes.small(self.sizes, k)) for k in range(1, 9))), None
        )

    def _plain_at(self, lengths: Inputs) -> Inputs | None:
        return self._input(lengths, lambda variable, count: self._elements[variable].plain(count))

    def measure(self, run: Callable[[Inputs], object]) -> None:
        """Learn how the work of `run` grows, to know which sizes it can afford."""
        length = max(2, min(32, int(_MEASURED_VOLUME ** (1 / max(1, len(self.sizes))))))
        counters = [v for v in self._elements if v.dtype is DType.INDEX and not v.shape]
        growing = [*self.sizes, *counters]
        base = self._plain_at({v: sizes.inside(length, v) for v in growing}) or self.plain
        if base is None or self.plain is None:
            return
        grown = {}
        for size in growing:
            lengths = {v: base[v] for v in growing} | {size: sizes.inside(2 * base[size], size)}
            larger = self._plain_at(lengths)
            if larger is not None and 0 < base[size] < larger[size]:
                grown[size] = larger[size], effort.count(partial(run, larger))
        tiny = self._plain_at({v: sizes.inside(2, v) for v in growing}) or self.plain
        overhead = effort.count(partial(run, tiny))
        counts = effort.count(partial(run, base)) if grown else overhead
        self._effort = Effort(overhead, base, counts, grown)

    def first(self) -> Iterator[Inputs]:
        """The tiniest shapes, and every style of elements at small sizes."""
        yield from [self.plain] if self.plain is not None else []
        tiny = [lengths for lengths in sizes.tiny(self.sizes) for _ in range(2)]
        yield from self._stage((x, self._ordinary()) for x in tiny)
        turns = range(_STYLED_INPUTS)
        yield from self._stage((sizes.small(self.sizes, k), self._styled(k)) for k in turns)

    def rest(self) -> Iterator[Inputs]:
        """The notable values, every value of a small dtype, and the larger sizes."""
        yield from self._stage(self._with_notable_values())
        yield from self._stage(self._with_every_value(), _WORK_OF_A_NAMED_SIZE)
        for shapes, limit in (
            (sizes.usual(self.sizes), _WORK_OF_A_USUAL_SIZE),
            (sizes.named(self.sizes, self._hints), _WORK_OF_A_NAMED_SIZE),
        ):
            affordable = sorted((x for x in shapes if self._work(x) <= limit), key=self._work)
            jobs = ((x, fill) for x in affordable for fill in self._for_long_axes(x))
            yield from self._stage(jobs, 2 * max(limit, _WORK_OF_A_STAGE))

    def every_scalar(self) -> dict[Expr, Column] | None:
        """All values of each variable, if they are scalars with few values in all."""
        count = math.prod(map(values.count_values, self.variables))
        if any(v.shape for v in self.variables) or count > SMALL_DOMAIN:
            return None
        if count * self._effort.counts.lines > 10 * _WORK_OF_A_NAMED_SIZE:
            return None
        return {variable: values.every_value(variable) for variable in self.variables}

    def many_scalars(self) -> Iterator[Inputs]:
        """If all variables are scalars: as many random inputs as quick calls can get through."""
        if self.sizes or any(variable.shape for variable in self.variables):
            return
        with np.errstate(all="ignore"):
            columns = [
                np.concatenate([each.draw(_BATCH, turn) for turn in Elements.WIDE * 4])
                for each in self._elements.values()
            ]
        budget: float = _WORK_OF_A_STAGE
        for row in zip(*columns, strict=True):
            inputs = {v: as_value(x, v.dtype) for v, x in zip(self._elements, row, strict=True)}
            if (work := self._effort.at(inputs)) < budget:
                budget -= work
                yield inputs

    def _stage(
        self, jobs: Iterable[tuple[Inputs, Fill]], budget: float = _WORK_OF_A_STAGE
    ) -> Iterator[Inputs]:
        for done, (lengths, fill) in enumerate(jobs):
            if budget < 0 and done >= _FEWEST_IN_A_STAGE:
                return
            inputs = self._input(lengths, fill)
            if inputs is not None and (work := self._work(inputs)) <= self._most_work:
                budget -= work
                yield self._laid_out(inputs)

    @cached_property
    def _most_work(self) -> float:
        return max(2 * _WORK_OF_A_NAMED_SIZE, 100 * self._work(self.plain) if self.plain else 0)

    def _work(self, lengths: Inputs) -> float:
        return self._effort.at(lengths) + sum(self._counts(lengths).values()) / 4

    def _counts(self, lengths: Inputs) -> dict[Expr, int]:
        try:
            return {v: math.prod(values.concrete_shape(v, lengths)) for v in self._elements}
        except Error:
            return dict.fromkeys(self._elements, 0)

    def _input(self, lengths: Inputs, fill: Fill) -> Inputs | None:
        typed = {size: as_value(length, size.dtype) for size, length in lengths.items()}
        inputs = self._assumed_of_sizes.mended(typed)
        if inputs is None or any(
            not 0 <= inputs[n] <= max(sizes.LARGEST, lengths[n]) for n in self.sizes
        ):
            return None
        for variable in (each for each in self._elements if each not in lengths):
            try:
                shape = values.concrete_shape(variable, inputs)
            except Error:
                return None
            if math.prod(shape) > MAX_ELEMENTS:
                if self._effort.base:
                    return None
                cause = f"has over {MAX_ELEMENTS:,} elements, too many to test"
                raise LimitError(f"{variable.name} {cause}")
            with np.errstate(all="ignore"):
                column = fill(variable, math.prod(shape))
            inputs[variable] = as_value(column.reshape(shape)[()], variable.dtype)
        return self.assumed.mended({variable: inputs[variable] for variable in self.variables})

    def _laid_out(self, inputs: Inputs) -> Inputs:
        """Every other input has C's layout throughout."""
        if self._rng.random() < 0.5:
            return inputs
        for variable in (each for each in inputs if each.shape):
            layouts = layouts_for(variable.ndim)
            inputs[variable] = layouts[self._rng.integers(len(layouts))].arrange(inputs[variable])
        return inputs

    def _ordinary(self) -> Fill:
        """Values at which a wrong shape or a lost element shows, and little else goes wrong."""
        self._turn += 1
        turn = Elements.RANDOM if self._turn % 3 else Elements.POSITIVE
        return lambda variable, count: self._elements[variable].draw(count, turn)

    def _for_long_axes(self, lengths: Inputs) -> list[Fill]:
        """Rounding would hide one lost element of a long sum, unless most others are zeros."""
        is_long = max(self._counts(lengths).values(), default=0) > _LONG
        return [self._ordinary(), self._holding({}, Elements.SPARSE) if is_long else self._styled()]

    def _styled(self, turn: int | None = None) -> Fill:
        """One style for all variables, or a style for each, or even the same elements."""
        common = int(self._rng.integers(_STYLED_INPUTS)) if turn is None else turn
        mixing, drawn = self._rng.random(), dict[tuple[object, ...], Column]()

        def fill(variable: Expr, count: int) -> Column:
            is_apart = drawn and mixing < 0.35
            own = int(self._rng.integers(_STYLED_INPUTS)) if is_apart else common
            column = self._elements[variable].draw(count, own)
            first = drawn.setdefault((variable.dtype, variable.bounds, count), column)
            return first.copy() if mixing > 0.93 else column

        return fill

    def _holding(self, chosen: dict[Expr, Column], other_style: int) -> Fill:
        def fill(variable: Expr, count: int) -> Column:
            elements = self._elements[variable]
            if variable in chosen:
                return elements.holding(chosen[variable], count)
            return elements.draw(count, other_style)

        return fill

    def _with_notable_values(self) -> Iterator[tuple[Inputs, Fill]]:
        """Each notable value of each variable, beside small values or literals in the others."""
        styles = (Elements.POSITIVE, Elements.LITERAL, Elements.SMALL)
        for variable, elements in self._elements.items():
            step = 1 if variable.dtype.is_float or not variable.shape else 2
            for turn in range(0, len(elements.notable), step):
                wanted = {variable: elements.notable[turn : turn + step]}
                yield sizes.small(self.sizes, turn), self._holding(wanted, styles[turn % 3])
                if variable.shape:  # A bound on a maximum shows only if no element is beyond it.
                    yield sizes.small(self.sizes, turn), self._resized(wanted)
        scalars = [variable for variable in self._elements if not variable.shape]
        for turn in range(_STYLED_INPUTS * (len(self._elements) > 1 and bool(scalars))):
            yield sizes.small(self.sizes, turn), self._holding({}, Elements.LITERAL)
        for variable, elements in self._elements.items():
            lengths = sizes.small(self.sizes, 5)
            step = max(1, min(self._counts(lengths)[variable], _PACKED))
            for turn in islice(range(0, len(elements.derived), step), 1000 if step == 1 else 60):
                wanted = {variable: elements.derived[turn : turn + step]}
                yield lengths, self._holding(wanted, styles[turn % 3])

    def _with_every_value(self) -> Iterator[tuple[Inputs, Fill]]:
        """Every value of a small dtype, and every pair for two such variables."""
        few = [v for v in self._elements if 2 < values.count_values(v) <= SMALL_DOMAIN]
        groups = [{v: self._elements[v].column(values.every_value(v))} for v in few]
        if (
            len(few) > 1
            and values.count_values(few[0]) * values.count_values(few[1]) <= SMALL_DOMAIN
        ):
            grids = np.meshgrid(groups[0][few[0]], groups[1][few[1]])
            groups.append({v: grid.ravel() for v, grid in zip(few, grids, strict=False)})
        for group in groups:
            variable, column = next(iter(group.items()))
            lengths = self._roomy(variable, len(column))
            step = max(1, self._counts(lengths)[variable])
            for start in islice(range(0, len(column), step), 256):
                part = {v: each[start : start + step] for v, each in group.items()}
                yield lengths, self._resized(part)

    def _resized(self, chosen: dict[Expr, Column]) -> Fill:
        others = self._ordinary()
        return lambda v, count: np.resize(chosen[v], count) if v in chosen else others(v, count)

    def _roomy(self, variable: Expr, wanted: int) -> Inputs:
        """The least affordable sizes at which a variable has room for so many elements."""
        lengths = sizes.small(self.sizes, 0)
        for power in range(2, 17):
            larger = lengths | {
                n: sizes.inside(2**power, n) for n in values.size_variables([variable])
            }
            if (
                self._counts(lengths)[variable] >= wanted
                or self._work(larger) > _WORK_OF_A_USUAL_SIZE
            ):
                break
            lengths = larger
        return lengths
