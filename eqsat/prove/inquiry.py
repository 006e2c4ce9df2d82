"""Settles whether two sides, terms or functions, agree.

Whatever is proved, the sides themselves are run too: a fault of the tracer or of a prover must not
pass as a proof. Two functions are proved equal by their traces, and then only for the shapes and
the layout that those hold for; the tests cover the rest.
"""

import math
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice, zip_longest
from typing import Any

import numpy as np

from eqsat.errors import LimitError
from eqsat.ir import Expr, postorder, variables
from eqsat.ir.interpreter.expressions import as_value
from eqsat.ir.symbols import show_type
from eqsat.lazy import cached_property
from eqsat.prove import values
from eqsat.prove.claims import Tolerance
from eqsat.prove.comparison import Comparison
from eqsat.prove.inputs import literals
from eqsat.prove.inputs.assumed import satisfies
from eqsat.prove.inputs.plan import MAX_ELEMENTS, Plan
from eqsat.prove.judging import Judge, mixes_elements
from eqsat.prove.rounding import accumulates
from eqsat.prove.sides import FunctionSide, Side, TermSide
from eqsat.prove.term_proofs import TermClaim
from eqsat.prove.traced import TermPairs, terms_of
from eqsat.prove.trials import Trial
from eqsat.prove.values import Inputs
from eqsat.prove.verdicts import Status, Undefined, Verdict

_INPUTS_BESIDE_A_PROOF = 40
_EFFORT_ON_TRACES = 0.1
_MAX_TRACED_NODES = 400  # of a trace that is worth reading; a longer one has unrolled a loop


class Inquiry:
    """A function is called with `arguments`. `roots` hold all variables that need values."""

    def __init__(
        self,
        sides: Sequence[Expr | Callable[..., Any]],
        arguments: Sequence[Expr],
        roots: Sequence[Expr],
        assumptions: Sequence[Expr],
        tolerance: Tolerance,
        fastmath: bool,
    ) -> None:
        self._assumptions, self._tolerance, self._fastmath = assumptions, tolerance, fastmath
        self._variables = list(variables([*roots, *assumptions]).values())
        self._sizes = values.size_variables([*roots, *assumptions])
        self._given = [
            side if isinstance(side, Expr) else FunctionSide(side, arguments, self._sizes)
            for side in sides
        ]
        self._functions = [side for side in self._given if isinstance(side, FunctionSide)]
        self._sides: list[Side] = [
            TermSide(side, fastmath) if isinstance(side, Expr) else side for side in self._given
        ]

    def answer(self, wants_proof: bool = True) -> Verdict:
        """Without `wants_proof`, no time goes to proofs about tensors, which refute nothing."""
        with _quietly():
            return (self._about_functions if self._functions else self._about_terms)(wants_proof)

    def answer_at(self, inputs: Inputs) -> Verdict:
        with _quietly():
            refutation = self._trial.at(inputs)
            return self._trial.summary(is_complete=True) if refutation is None else refutation

    def _about_terms(self, wants_proof: bool) -> Verdict:
        (claim,) = self._claims
        if claim.left is claim.right:
            return Verdict(Status.PROVED, "they are the same term")
        bulk = claim.by_elements()
        try:
            return self._with_trials(claim, bulk, wants_proof)
        except LimitError:  # Tensors that are too large to test can still be proved equal.
            is_proved = bulk is not None and bulk.status is Status.PROVED
            if (proof := bulk if is_proved else claim.as_wholes()) is None:
                raise
            return proof

    def _with_trials(self, claim: TermClaim, bulk: Verdict | None, wants_proof: bool) -> Verdict:
        """`bulk` is what has been found about single elements."""
        if bulk is not None and not bulk:
            is_scalar = not any(variable.shape for variable in self._variables)
            if (refutation := bulk if is_scalar else self._on_whole_arrays(bulk)) is not None:
                return refutation
        is_proved = bulk is not None and bulk.status is Status.PROVED
        if bulk is not None and is_proved and not self._fastmath:
            return bulk  # It has been sampled already.
        first = islice(self._measured.first(), _INPUTS_BESIDE_A_PROOF if is_proved else None)
        if (refutation := self._trial.search(first)) is not None:
            return refutation
        if bulk is not None and is_proved:
            return bulk
        if (refutation := self._trial.search(self._measured.rest())) is not None:
            return refutation
        proof = claim.as_wholes() if wants_proof or not self._trial.has_enough else None
        return proof or self._tested(bulk.cases if bulk else 0)

    def _about_functions(self, wants_proof: bool) -> Verdict:
        plan, trial = self._measured, self._trial
        if (refutation := trial.search(plan.first())) is not None:
            return refutation
        if (columns := plan.every_scalar()) is not None:
            if (refutation := trial.exhaust(columns)) is not None:
                return refutation
            tested = trial.summary(is_complete=True)
            is_exact = not (self._fastmath and any(v.dtype.is_float for v in self._variables))
            exhausted = Verdict(Status.PROVED, f"exhaustion of {tested.method}", cases=tested.cases)
            return exhausted if is_exact else tested
        if (refutation := trial.search(plan.rest())) is not None:
            return refutation
        if (refutation := trial.sweep(plan.many_scalars())) is not None:
            return refutation
        if (refutation := trial.search(x for x in self._untraced if x is not None)) is not None:
            return refutation
        tested = trial.summary()
        found: list[Verdict | None] = []
        for claim in self._claims:
            bulk = claim.by_elements() if claim.left is not claim.right else None
            if bulk is not None and not bulk:
                if (refutation := self._on_whole_arrays(bulk)) is not None:
                    return refutation
            elif wants_proof and (bulk is None or bulk.status is not Status.PROVED):
                bulk = claim.as_wholes()
            found.append(bulk)
        return self._with_proofs(tested, found)

    def _with_proofs(self, tested: Verdict, found: Sequence[Verdict | None]) -> Verdict:
        """Say what the traces prove, if each of their results has a proof."""
        proofs = [x.method for x in found if x is not None and x.status is Status.PROVED]
        if self._terms is None or not proofs or len(proofs) < len(found):
            return tested
        scope = ", ".join(
            f"{v.name}: {show_type(v)}" for v in self._variables if v not in self._sizes
        )
        scope += " in C order" * any(variable.shape for variable in self._variables)
        if self._terms.guards:
            scope += f", where {' and '.join(map(str, self._terms.guards))}"
        proof = f"{'; '.join(dict.fromkeys(proofs))}, by tracing, for {scope}"
        if not self._is_covered(self._terms):
            return replace(tested, method=f"{tested.method}; proved in part ({proof})")
        return Verdict(Status.PROVED, f"{proof}; also run on {tested.method}", cases=tested.cases)

    def _is_covered(self, terms: TermPairs) -> bool:
        """Whether the traces leave out only empty axes, and axes of 1 on which both sides fail."""
        return not self._untraced or (
            not terms.gaps(self._sizes, self._assumptions, least=2)
            and all(
                inputs is not None and isinstance(side(inputs).value, Undefined)
                for inputs in self._untraced
                for side in self._sides
            )
        )

    @cached_property
    def _untraced(self) -> list[Inputs | None]:
        """An input for each way out of the traces, or None if none is found that can be run."""
        gaps = self._terms.gaps(self._sizes, self._assumptions, least=1) if self._terms else []
        return [
            None if gap.model is None else self._filled({v.name: x for v, x in gap.model.items()})
            for gap in gaps
        ]

    def _tested(self, cases: int) -> Verdict:
        """The trial's verdict, with the number of `cases` that were tried in bulk."""
        tested = self._trial.summary(is_complete=cases >= _INPUTS_BESIDE_A_PROOF)
        if not cases:
            return tested
        method = f"{tested.method}; and {cases:,} samples of single elements"
        return replace(tested, method=method, cases=tested.cases + cases)

    def _on_whole_arrays(self, refutation: Verdict) -> Verdict | None:
        """Fill each array with the scalar that refutes the claim about its elements."""
        inputs = self._filled(refutation.counterexample or {})
        return None if inputs is None else self._trial.search([inputs])

    def _filled(self, found: Mapping[str, Any]) -> Inputs | None:
        """An input with these scalars and elements, unless it is too large or ruled out."""
        plain = self._plan.plain or {}
        inputs = {
            v: found.get(v.name, plain.get(v, values.into_bounds(1, v) if v in self._sizes else 0))
            for v in self._variables
            if not v.shape
        }
        for tensor in (variable for variable in self._variables if variable.shape):
            shape = values.concrete_shape(tensor, inputs)
            if math.prod(shape) > MAX_ELEMENTS:
                return None
            element = found.get(
                tensor.name, values.into_bounds(1, tensor) if tensor.bounds != (None, None) else 1
            )
            inputs[tensor] = as_value(np.full(shape, element), tensor.dtype)
        is_possible = satisfies(inputs, self._assumptions)
        return {v: inputs[v] for v in self._variables} if is_possible else None

    @cached_property
    def _claims(self) -> list[TermClaim]:
        if self._terms is None:
            return []
        effort = _EFFORT_ON_TRACES if self._functions else 1
        facts = [*self._assumptions, *self._terms.guards]
        options = self._tolerance, self._fastmath, effort
        return [TermClaim(left, right, facts, *options) for left, right in self._terms.pairs]

    @cached_property
    def _example(self) -> Inputs | None:
        """A plain input. Running the functions on it shows which arrays they take."""
        example = Plan(self._variables, self._sizes, self._assumptions, [], True).plain
        for side in self._functions if example is not None else ():
            side(example or {})
        return example

    @cached_property
    def _terms(self) -> TermPairs | None:
        if self._functions and self._example is None:
            return None
        terms = terms_of(self._given, (self._example or {}) if self._functions else {})
        nodes = postorder(term for pair in terms.pairs for term in pair) if terms else []
        return None if self._functions and len(nodes) > _MAX_TRACED_NODES else terms

    @cached_property
    def _known_terms(self) -> list[Expr]:
        traced = [term for pair in self._terms.pairs for term in pair] if self._terms else []
        return [*(side for side in self._given if isinstance(side, Expr)), *traced]

    @cached_property
    def _hints(self) -> list[literals.Number]:
        """The numbers of each side in turn, so that neither crowds out the other's."""
        guards = self._terms.guards if self._terms else ()
        groups = [literals.in_function(side.function) for side in self._functions]
        groups.append(literals.in_terms([*self._known_terms, *guards, *self._assumptions]))
        return literals.distinct(n for row in zip_longest(*groups) for n in row if n is not None)

    @cached_property
    def _plan(self) -> Plan:
        return Plan(self._variables, self._sizes, self._assumptions, self._hints, self._fastmath)

    @cached_property
    def _measured(self) -> Plan:
        self._plan.measure(lambda inputs: [side(inputs) for side in self._sides])
        return self._plan

    @cached_property
    def _accumulates(self) -> bool:
        """Whether the order of some float arithmetic is open, as it is in any sum."""
        if any(map(accumulates, postorder(self._known_terms))):
            return True
        if self._terms is not None and not self._tolerance:
            return False
        return any(
            self._example and mixes_elements(side, self._example) for side in self._functions
        )

    @cached_property
    def _trial(self) -> Trial:
        terms, (left, right) = self._terms, self._sides
        judge = Judge(
            (left, right),
            self._tolerance,
            self._fastmath,
            self._accumulates,
            signed_zeros=all(Comparison(x, x).keeps_signed_zeros for x in self._known_terms),
            assumed=self._plan.assumed,
            terms_at=terms.at if terms else lambda _: None,
            plain=self._example,
            largest_literal=max(map(abs, self._hints), default=0),
        )
        return Trial(judge, self._sizes)


@contextmanager
def _quietly() -> Iterator[None]:
    """Extreme inputs draw warnings, which a test suite may have made errors."""
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        yield
