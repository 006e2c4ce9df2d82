"""`eqsat.equivalent`: whether two terms, or functions, agree wherever both are defined."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from eqsat.api.arguments import Assumptions, Declarations, Rules, read_arguments
from eqsat.egraph import simplify_terms
from eqsat.errors import ArgumentError
from eqsat.ir import DType, Expr, const, declare, postorder, substitute, var, variables
from eqsat.ir.interpreter.binding import bind
from eqsat.ir.interpreter.expressions import as_value
from eqsat.ir.promotion import result_dtype, unify
from eqsat.prove import values
from eqsat.prove.claims import Claim, Tolerance, equivalence_claim, inline_calls
from eqsat.prove.comparison import Comparison
from eqsat.prove.decide import closer_look, first_look, satisfying_input
from eqsat.prove.functions import FunctionSide, results_agree
from eqsat.prove.strategies import LARGER_SIZES, MAX_ELEMENTS, SMALL_SIZES, Floats, inputs_for
from eqsat.prove.trials import Trial
from eqsat.prove.values import Inputs
from eqsat.prove.verdicts import Status, Verdict

_EXAMPLES = 100
_FEWEST_EXAMPLES = 8
_WORK = 1_000_000  # in elements computed
_WORK_OF_A_NODE = 20


def equivalent(
    a: Any,
    b: Any,
    *,
    vars: Declarations = None,
    assume: Assumptions = (),
    rules: Rules = (),
    rtol: float = 0.0,
    atol: float = 0.0,
    fastmath: bool = False,
    at: Mapping[Any, Any] | None = None,
) -> Verdict:
    """Prove, test or refute that two sides agree wherever both are defined.

    A side is an expression, its text, or a Python function of the variables in `vars`. Text may
    call the functions that `rules` declare; the rules themselves are not trusted, and not used.
    Floats must have the same bits, unless `rtol` or `atol` is given or `fastmath` makes them real
    numbers. `at` is one input to try instead of a search.

    The verdict has a `status` and a `counterexample`, and is falsy when refuted.
    """
    scope = Scope(vars, assume, rules)
    return ParsedClaim.read((a, b), scope, Tolerance(rtol, atol), fastmath).answer(at)


class Scope(NamedTuple):
    """What gives the names in a side their meaning."""

    vars: Declarations = None
    assume: Assumptions = ()
    rules: Rules = ()

    def read(self, terms: Sequence[Any]) -> tuple[list[Expr], tuple[Expr, ...]]:
        """Return the terms and the assumptions, with each call replaced by its definition."""
        arguments = read_arguments(terms, *self)
        inlined = [inline_calls(term) for term in (*arguments.terms, *arguments.assume)]
        for node in postorder(inlined):
            if node.op == "call":
                raise ArgumentError(f"{node.attrs[0].name} is uninterpreted, so it has no value")
        return inlined[: len(terms)], tuple(inlined[len(terms) :])


Side = Expr | Callable[..., Any]


@dataclass(frozen=True)
class ParsedClaim:
    """The arguments of `equivalent`, parsed and checked."""

    left: Side
    right: Side
    arguments: tuple[Expr, ...]  # what a function is called with
    assumptions: tuple[Expr, ...]
    tolerance: Tolerance
    fastmath: bool

    @classmethod
    def read(
        cls, sides: tuple[Any, Any], scope: Scope, tolerance: Tolerance, fastmath: bool
    ) -> "ParsedClaim":
        terms, facts = scope.read([side for side in sides if not callable(side)])
        if len(terms) == 2:
            terms = list(_in_one_dtype(terms[0], terms[1], always=bool(tolerance)))
        declared = list(declare(scope.vars).values())[: len(scope.vars or {})]  # sizes come last
        used = [node for node in postorder(terms) if node.op == "var"]
        arguments = tuple(dict.fromkeys([*declared, *used]))
        left, right = (side if callable(side) else terms.pop(0) for side in sides)
        return cls(left, right, arguments, facts, tolerance, bool(fastmath))

    @cached_property
    def terms(self) -> list[Expr]:
        """The sides that are expressions, and the variables that functions will be given."""
        terms = [side for side in (self.left, self.right) if isinstance(side, Expr)]
        return terms if len(terms) == 2 else [*terms, *self.arguments]

    def answer(self, at: Mapping[Any, Any] | None = None) -> Verdict:
        if at is not None:
            return self._answer_at(at)
        verdict = self._by_reasoning()
        if verdict is not None and verdict.status is not Status.TESTED:
            return verdict
        trial = self._trial()
        # Short arrays come first: Hypothesis shrinks their elements well, and their sizes badly.
        for lengths in (SMALL_SIZES, LARGER_SIZES):
            inputs = inputs_for(self.terms, self.assumptions, self._floats, lengths)
            if (refutation := trial.search(inputs, self._examples)) is not None:
                return refutation
            if verdict is not None and verdict.cases:  # most of the testing has been done in bulk
                return verdict
        return trial.summary()

    def _answer_at(self, given: Mapping[Any, Any]) -> Verdict:
        if not isinstance(given, Mapping):
            raise ArgumentError("at must map each variable's name to a number or an array")
        inputs = bind(variables([*self.terms, *self.assumptions]), given)
        trial = self._trial()
        refutation = trial.at(inputs)
        return trial.summary() if refutation is None else refutation

    def _by_reasoning(self) -> Verdict | None:
        left, right = self.left, self.right
        if not (isinstance(left, Expr) and isinstance(right, Expr)):
            return None
        if (left.dtype, left.shape) != (right.dtype, right.shape):
            return None
        if left is right:
            return Verdict(Status.PROVED, "they are the same term")
        claim = self._claim_about_elements(left, right)
        # A quick look comes first, so that a fault in the simplifier cannot vouch for itself.
        verdict = first_look(claim) if claim else None
        if verdict is None and self._meet_in_egraph(left, right):
            verdict = Verdict(Status.PROVED, "e-graph")
        if verdict is None and claim:
            verdict = closer_look(claim)
        if verdict and claim and claim.premises and satisfying_input(claim).impossible:
            return Verdict(Status.PROVED, "vacuously, since no input gives both sides a value")
        if verdict is None or verdict or all(map(values.is_scalar, self.terms)):
            return verdict
        return self._spread_over_tensors(verdict)

    def _claim_about_elements(self, left: Expr, right: Expr) -> Claim | None:
        """Elementwise terms agree if they agree on scalars."""
        if not all(map(values.is_elementwise, self.terms)):
            return None
        scalars = {v: var(v.name, v.dtype, bounds=v.bounds) for v in variables(self.terms).values()}
        facts = [fact for fact in self.assumptions if values.is_scalar(fact)]
        if len(facts) < len(self.assumptions):
            return None
        left, right = substitute([left, right], scalars)
        return equivalence_claim(left, right, facts, self.fastmath, self.tolerance)

    def _spread_over_tensors(self, refutation: Verdict) -> Verdict | None:
        """Fill each tensor with the scalar that refutes the claim about its elements."""
        found = refutation.counterexample or {}
        everything = variables([*self.terms, *self.assumptions]).values()
        inputs = {v: found.get(v.name, values.into_bounds(1, v)) for v in everything if not v.shape}
        for tensor in (variable for variable in everything if variable.shape):
            shape = values.concrete_shape(tensor, inputs)
            if math.prod(shape) > MAX_ELEMENTS:
                return None
            inputs[tensor] = as_value(np.full(shape, found[tensor.name]), tensor.dtype)
        return self._trial().at(inputs)

    def _meet_in_egraph(self, left: Expr, right: Expr) -> bool:
        terms = [left, right]
        if left.dtype is DType.INDEX and not left.shape:
            terms += [left - right, const(0)]
        results = simplify_terms(terms, assume=self.assumptions, fastmath=self.fastmath).results
        return any(one is other for one, other in zip(results[::2], results[1::2], strict=True))

    @cached_property
    def _examples(self) -> int:
        """How many inputs to try in each round: fewer, if they are large."""
        work = sum(
            _WORK_OF_A_NODE + math.prod(size for size in node.shape if isinstance(size, int))
            for node in postorder(self.terms)
        )
        return max(_FEWEST_EXAMPLES, min(_EXAMPLES, _WORK // max(1, work)))

    @cached_property
    def _rounds_freely(self) -> bool:
        return self.fastmath or any(Comparison(term, term).rounds_freely for term in self.terms)

    @cached_property
    def _floats(self) -> Floats:
        """How a function rounds is unknown, so it is kept to values on which it hardly does."""
        if not self._rounds_freely:
            return None
        has_function = callable(self.left) or callable(self.right)
        return tuple(values.unusual_floats([] if has_function else self.terms, self.fastmath))

    def _trial(self) -> Trial:
        left, right = self.left, self.right
        if isinstance(left, Expr) and isinstance(right, Expr):
            comparison = Comparison(left, right, self.fastmath, self.tolerance)
            return Trial(
                comparison.values, comparison.matches, self.assumptions, comparison.type_difference
            )
        sides = [self._runner(side) for side in (left, right)]
        return Trial(
            lambda inputs: (sides[0](inputs), sides[1](inputs)),
            lambda _, a, b: results_agree(a, b, self.tolerance, self._rounds_freely),
            self.assumptions,
        )

    def _runner(self, side: Side) -> Callable[[Inputs], Any]:
        if isinstance(side, Expr):
            return partial(Comparison(side, side, self.fastmath).value, side)
        return FunctionSide(side, self.arguments, values.size_variables(self.terms))


def _in_one_dtype(left: Expr, right: Expr, always: bool) -> Sequence[Expr]:
    """A bare number takes the other side's type. With a tolerance, so does a narrower float."""
    if always and left.dtype.is_float and right.dtype.is_float:
        return unify([left, right])
    for number, other in ((left, right), (right, left)):
        is_number = number.op == "const" and number.weak and number.dtype is not DType.BOOL
        if is_number and result_dtype([left, right]) is other.dtype:
            return unify([left, right])
    return left, right
