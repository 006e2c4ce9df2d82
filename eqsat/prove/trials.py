"""Runs two sides on many inputs, and shrinks the first that tells them apart."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np

from eqsat.errors import ArgumentError, LimitError
from eqsat.ir import Expr
from eqsat.ir.interpreter.expressions import as_value
from eqsat.prove import exact
from eqsat.prove.inputs.assumed import satisfies
from eqsat.prove.inputs.coverage import Coverage
from eqsat.prove.inputs.layouts import Layout, layout_of
from eqsat.prove.judging import Agreement, Difference, Judge
from eqsat.prove.shrinking import shrink
from eqsat.prove.sides import FunctionSide, Side
from eqsat.prove.values import Column, Inputs
from eqsat.prove.verdicts import Status, Undefined, Verdict, refuted

_ENOUGH_INPUTS = 20
_CLOSER_LOOKS = 200
_EXACT_INPUTS = 40  # Fractions are slow.
_RUNS_FOR_ROUNDING = 20
_SHRINKING_STEPS = 600
_SHRINKING_ELEMENTS = 20_000_000


class TooFewInputsError(ArgumentError, AssertionError):
    """Too few inputs gave both sides a value for their agreement to mean anything."""


class Trial:
    """Keeps count of the inputs on which the sides agreed, and of those that said nothing."""

    def __init__(self, judge: Judge, sizes: Sequence[Expr]) -> None:
        self._judge, self._sizes = judge, sizes
        self._assumptions = judge.assumed.assumptions
        self.coverage = Coverage(sizes)
        self._tried = self._usable = 0
        self._unusable = Counter[Undefined]()

    def search(self, planned: Iterable[Inputs]) -> Verdict | None:
        """The refutation that the first failing input gives, once it is shrunk."""
        for inputs in planned:
            if (difference := self._counted(inputs)) is not None:
                return self._shrunk(inputs, difference)
        return None

    def at(self, inputs: Inputs) -> Verdict | None:
        """The refutation that one input gives as it is, if it gives one."""
        difference = self._counted(inputs) if satisfies(inputs, self._assumptions) else None
        return None if difference is None else _refutation(inputs, difference)

    def exhaust(self, columns: Mapping[Expr, Column]) -> Verdict | None:
        """Try every combination of some scalars."""
        rows = product(*([as_value(x, v.dtype) for x in column] for v, column in columns.items()))
        self.coverage = Coverage(self._sizes)
        return self.sweep((dict(zip(columns, row, strict=True)) for row in rows), math.inf)

    def sweep(self, planned: Iterable[Inputs], looks: float = _CLOSER_LOOKS) -> Verdict | None:
        """Try many scalars, until so many have needed a closer look than plain equality."""
        (left, right), agreed = self._judge.sides, []
        for inputs in planned:
            if not satisfies(inputs, self._assumptions):
                continue
            if _are_plainly_equal(_bare(left, inputs), _bare(right, inputs)):
                agreed.append(inputs)
            elif isinstance(finding := self._judge(inputs), Difference):
                return self._shrunk(inputs, finding)
            else:
                agreed += [inputs] * isinstance(finding, Agreement)
                if (looks := looks - 1) < 0:
                    break
        self.coverage.add_scalars(agreed)
        return None

    @property
    def has_enough(self) -> bool:
        return self._usable >= min(_ENOUGH_INPUTS, max(1, self._tried // 2))

    def summary(self, is_complete: bool = False) -> Verdict:
        """The verdict when no input has told the sides apart. `is_complete` if none is left."""
        failure, count = next(iter(self._unusable.most_common(1)), (None, 0))
        if not (self.coverage.cases if is_complete else self.has_enough):
            if count < self.coverage.cases:
                failure = Undefined("the results are empty, infinite or NaN")
            failure = failure or Undefined("the assumptions never held")
            found = (
                f"only {self._usable} of {self._tried} inputs were"
                if self._usable
                else "no input was"
            )
            error = LimitError if failure.is_too_large else TooFewInputsError
            raise error(f"{found} found on which both sides are defined: {failure.cause}")
        method = str(self.coverage)
        if failure is not None:
            method += f"; in {self._unusable.total():,} more, a side is undefined ({failure.cause})"
        return Verdict(Status.TESTED, method, cases=self.coverage.cases)

    def _counted(self, inputs: Inputs) -> Difference | None:
        finding = self._finding(inputs, is_exact=self._usable < _EXACT_INPUTS)
        self._tried += 1
        if isinstance(finding, Agreement):
            self.coverage.add(inputs)
            self._usable += finding.has_numbers
        elif isinstance(finding, Undefined):
            self._unusable[finding] += 1
        return finding if isinstance(finding, Difference) else None

    def _finding(self, inputs: Inputs, is_exact: bool) -> Difference | Agreement | Undefined:
        judge = self._judge
        finding = judge(inputs)
        if is_exact and judge.fastmath and isinstance(finding, Agreement):
            for pair in judge.terms_at(inputs) or ():
                found = exact.exact_difference(*pair, self._assumptions, inputs, judge.tolerance)
                if found is not None:
                    return Difference(exact.NOTE, *found)
        return finding

    def _shrunk(self, failure: Inputs, difference: Difference) -> Verdict:
        simplest, is_exact = (failure, difference), difference.note == exact.NOTE

        def still_fails(inputs: Inputs) -> bool:
            nonlocal simplest
            if not satisfies(inputs, self._assumptions):
                return False
            if isinstance(finding := self._finding(inputs, is_exact), Difference):
                simplest = inputs, finding
            return simplest[0] is inputs

        elements = sum(map(np.size, failure.values()))
        elements *= _RUNS_FOR_ROUNDING if self._judge.allows_rounding else 1
        shrink(
            failure,
            self._sizes,
            still_fails,
            min(_SHRINKING_STEPS, 8 + _SHRINKING_ELEMENTS // max(1, elements)),
        )
        return _refutation(*simplest)


def _refutation(inputs: Inputs, difference: Difference) -> Verdict:
    layouts = {variable.name: layout_of(value) for variable, value in inputs.items()}
    notes = [f"{name} is {x.description}" for name, x in layouts.items() if x is not Layout.C]
    note = "; ".join(filter(None, [difference.note, *notes]))
    named = {variable.name: value for variable, value in inputs.items()}
    return refuted(named, difference.left, difference.right, note)


def _bare(side: Side, inputs: Inputs) -> Any:
    if not isinstance(side, FunctionSide) or side.takes_tensors:
        return side(inputs).value
    try:
        return side.call(inputs)
    except Exception:
        return None


def _are_plainly_equal(a: Any, b: Any) -> bool:
    if type(a) is not type(b) or not isinstance(a, int | float | np.generic):
        return False
    return bool(a == b) and (bool(a) or str(a) == str(b))
