"""Lets Hypothesis search for, and shrink, an input on which two sides differ."""

import random
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import hypothesis
from hypothesis import HealthCheck, Phase, Verbosity
from hypothesis import strategies as st
from hypothesis.errors import NoSuchExample, Unsatisfiable

from eqsat.errors import ArgumentError, LimitError
from eqsat.ir import Expr
from eqsat.prove.shrinking import clear_arrays
from eqsat.prove.strategies import satisfies
from eqsat.prove.values import Inputs
from eqsat.prove.verdicts import Status, Undefined, Verdict, refuted


class Trial:
    """Runs both sides on an input. Where either is undefined, there is nothing to compare."""

    def __init__(
        self,
        run: Callable[[Inputs], tuple[Any, Any]],
        matches: Callable[[Inputs, Any, Any], bool],
        assumptions: Sequence[Expr],
        note: str = "",
    ) -> None:
        self._assumptions = assumptions
        self._run, self._matches, self._note = run, matches, note
        self._cases = 0
        self._last_failure: Undefined | None = None
        self._one_sided: list[Undefined] = []

    def at(self, inputs: Inputs) -> Verdict | None:
        """The refutation that one input gives, if it gives one."""
        if not satisfies(inputs, self._assumptions):
            return None
        left, right = self._run(inputs)
        failures = [value for value in (left, right) if isinstance(value, Undefined)]
        if failures:
            self._last_failure = failures[0]
            self._one_sided += failures * (len(failures) == 1)
            return None
        self._cases += 1
        if self._matches(inputs, left, right):
            return None
        named = {variable.name: value for variable, value in inputs.items()}
        return refuted(named, left, right, self._note or _difference_in_type(left, right))

    def search(self, inputs: st.SearchStrategy[Inputs], examples: int) -> Verdict | None:
        """The refutation that the smallest failing input gives, if one is found."""
        if hypothesis.currently_in_test_context():
            # Hypothesis will not nest, and its notion of the running test is one for each thread.
            with ThreadPoolExecutor(1) as pool:
                return pool.submit(self.search, inputs, examples).result()
        found: list[tuple[Inputs, Verdict]] = []

        def differs(example: Inputs) -> bool:
            verdict = self.at(example)
            if verdict is not None:
                found[:] = [(example, verdict)]  # the smallest example is the last to fail
            return verdict is not None

        try:
            hypothesis.find(inputs, differs, settings=_settings(examples), random=random.Random(0))
        except (NoSuchExample, Unsatisfiable):
            return None
        clear_arrays(found[0][0], differs)
        return found[0][1]

    def summary(self) -> Verdict:
        """The verdict when no input has told the sides apart."""
        if not self._cases:
            failure = self._last_failure or Undefined("the assumptions never held")
            error = LimitError if failure.is_too_large else ArgumentError
            raise error(f"no input was found on which both sides are defined: {failure.cause}")
        method = f"{self._cases:,} cases"
        if self._one_sided:  # no refutation, but often the very fault that is being looked for
            method += f"; in {len(self._one_sided):,} more, just one side is {self._one_sided[0]}"
        return Verdict(Status.TESTED, method, cases=self._cases)


def _settings(examples: int) -> hypothesis.settings:
    return hypothesis.settings(
        max_examples=examples,
        database=None,
        deadline=None,
        phases=(Phase.generate, Phase.shrink),
        suppress_health_check=list(HealthCheck),
        verbosity=Verbosity.quiet,
    )


def _difference_in_type(left: Any, right: Any) -> str:
    for name in ("shape", "dtype"):
        ours, theirs = getattr(left, name, None), getattr(right, name, None)
        if ours is not None and theirs is not None and ours != theirs:
            return f"the {name}s differ, {ours} and {theirs}"
    return ""
