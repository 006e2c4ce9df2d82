"""Sends the subscripts that still divide to the e-graph, all in one batch."""

from collections.abc import Sequence
from dataclasses import replace

from eqsat.egraph import LIGHT_BUDGET, simplify_terms
from eqsat.ir import Expr, postorder
from eqsat.ir.rewriting import substitute_in
from eqsat.ir.statements import Function
from eqsat.loops.indices import ZERO, Ranges, flat_index
from eqsat.loops.rewriting import accesses_in


def with_simple_subscripts(function: Function, assume: Sequence[Expr]) -> Function:
    """Most subscripts are affine by now, or divide only in ways that cancel in the address."""
    hard = [
        index
        for access in accesses_in(function.body)
        if _divides(access.args[1:]) and _divides([_offset(access)])
        for index in access.args[1:]
        if Ranges.knows(index) and _divides([index])
    ]
    if not hard:
        return function
    simple = simplify_terms(hard, assume=assume, budget=LIGHT_BUDGET).results
    return replace(
        function, body=substitute_in(function.body, dict(zip(hard, simple, strict=True)))
    )


def _divides(indices: Sequence[Expr]) -> bool:
    return any(node.op in ("floordiv", "mod") for node in postorder(indices))


def _offset(access: Expr) -> Expr:
    buffer, *indices = access.args
    known = [index if Ranges.knows(index) else ZERO for index in indices]
    return Ranges({}).simplify(flat_index(known, buffer.shape))
