"""`eqsat.equivalent`: whether two terms, or functions, agree."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from eqsat.api.arguments import Assumptions, Declarations, Rules, read_arguments
from eqsat.errors import ArgumentError
from eqsat.ir import Expr, declare, postorder, variables
from eqsat.ir.interpreter.binding import bind
from eqsat.lazy import cached_property
from eqsat.prove import foreign
from eqsat.prove.claims import Tolerance, inline_calls
from eqsat.prove.inquiry import Inquiry
from eqsat.prove.traced import in_one_dtype
from eqsat.prove.verdicts import Verdict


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
    """Prove, test or refute that two sides agree.

    A side is an expression, its text, or a Python function of the variables in `vars`. Text may
    call the functions that `rules` declare; the rules themselves are not trusted, and not used.
    Floats must have the same bits, unless `rtol` or `atol` is given or `fastmath` makes them real
    numbers. An exception on one side is a difference, and so is a changed argument. `at` is one
    input to try instead of a search.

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
            terms = list(in_one_dtype(terms[0], terms[1], always=bool(tolerance)))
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

    def answer(self, at: Mapping[Any, Any] | None = None, wants_proof: bool = True) -> Verdict:
        inquiry = Inquiry(
            (self.left, self.right),
            self.arguments,
            self.terms,
            self.assumptions,
            self.tolerance,
            self.fastmath,
        )
        if at is None:
            return inquiry.answer(wants_proof)
        if not isinstance(at, Mapping):
            raise ArgumentError("at must map each variable's name to a number or an array")
        given = {name: foreign.to_numpy(value) for name, value in at.items()}
        return inquiry.answer_at(bind(variables([*self.terms, *self.assumptions]), given))
