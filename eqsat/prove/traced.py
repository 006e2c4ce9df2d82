"""The terms of two sides, from tracing those that are functions, and where those terms hold."""

from collections.abc import Sequence
from dataclasses import dataclass

from eqsat.frontend.tracing.declared import trace_declared
from eqsat.ir import DType, Expr, make, postorder, variables
from eqsat.ir.promotion import result_dtype, unify
from eqsat.prove.inputs.assumed import satisfies
from eqsat.prove.sides import FunctionSide
from eqsat.prove.smt.solver import Answer, solve
from eqsat.prove.values import Inputs

_EFFORT = 0.1


@dataclass(frozen=True)
class TermPairs:
    """Both sides' terms for each result. They hold for C's layout, wherever the `guards` do."""

    pairs: Sequence[tuple[Expr, Expr]]
    guards: Sequence[Expr] = ()

    def at(self, inputs: Inputs) -> Sequence[tuple[Expr, Expr]] | None:
        return self.pairs if satisfies(inputs, self.guards) else None

    def gaps(self, sizes: Sequence[Expr], assumptions: Sequence[Expr], least: int) -> list[Answer]:
        """For each guard that may be the first to fail at sizes from `least` up, where it does."""
        on_scalars = [x for x in assumptions if not any(node.shape for node in postorder([x]))]
        known = [*on_scalars, *(size >= least for size in sizes)]
        answers = []
        for guard in self.guards:
            failing = [*known, make("not", [guard])]
            answers.append(solve(failing, list(variables(failing).values()), False, _EFFORT))
            known.append(guard)
        return [answer for answer in answers if not answer.impossible]


def terms_of(sides: Sequence[Expr | FunctionSide], example: Inputs) -> TermPairs | None:
    """Trace the functions on the variables that `example` has values for, if they can be traced."""
    results: list[list[Expr]] = []
    guards: list[Expr] = []
    for side in sides:
        if isinstance(side, Expr):
            results.append([side])
            continue
        named = {variable.name: variable for variable in side.by_name}
        traced = side.is_plain and trace_declared(side.function, side.by_position, named, example)
        if not traced:
            return None
        results.append(traced.results)
        guards += traced.guards
    if len(results[0]) != len(results[1]):
        return None
    pairs = [in_one_dtype(a, b, always=False) for a, b in zip(*results, strict=True)]
    return TermPairs(pairs, list(dict.fromkeys(guards)))


def in_one_dtype(left: Expr, right: Expr, always: bool) -> tuple[Expr, Expr]:
    """A bare number takes the other side's type. With `always`, so does a narrower float."""
    is_unified = always and left.dtype.is_float and right.dtype.is_float
    for number, other in ((left, right), (right, left)):
        is_number = number.op == "const" and number.weak and number.dtype is not DType.BOOL
        is_unified = is_unified or (is_number and result_dtype([left, right]) is other.dtype)
    if is_unified:
        left, right = unify([left, right])
    return left, right
