"""Tests a kernel's assumptions on each call, so that a false one never gives a wrong answer."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from eqsat.errors import ArgumentError
from eqsat.ir import Expr, apply, make, matrices, postorder, tensors
from eqsat.ir.names import Names
from eqsat.ir.rewriting import rebound
from eqsat.ir.statements import Block, Function, If, Raise, block
from eqsat.ir.walk import links
from eqsat.loops.lowering import lower

# Mirror images must agree in this share of their digits. `X @ W @ X.T` is symmetric only so.
SYMMETRIC_DIGITS = 0.75


class Assumption(NamedTuple):
    """A condition, and the words in which the user gave it."""

    condition: Expr
    text: str

    @property
    def reads_tensors(self) -> bool:
        return any(node.shape for node in postorder([self.condition]))

    def parts(self) -> Iterator["Assumption"]:
        """The conditions that `and` joins, in order, since one may guard the next."""
        return (self._replace(condition=part) for part in links("and", self.condition))

    def without_definiteness(self) -> "Assumption":
        """What is left to test if a Cholesky factorisation finds out the rest."""
        if self.condition.op != "positive_definite":
            return self
        return self._replace(condition=make("symmetric", self.condition.args))

    def tests(self) -> list[Expr]:
        """The conditions that a kernel computes. They take symmetry to hold within rounding."""
        op, args = self.condition.op, self.condition.args
        if op not in ("symmetric", "positive_definite") or not args[0].dtype.is_float:
            return [self.condition]
        tests = [_is_nearly_symmetric(args[0])]
        if op == "positive_definite":
            tests.append(make(op, [args[0] * 0.5 + matrices.swapped(args[0]) * 0.5]))
        return tests


def with_checks(function: Function, assumptions: Sequence[Assumption]) -> Function:
    """Test assumptions before all else, since bounds checks are dropped on the strength of them."""
    if not assumptions:
        return function
    on_scalars, on_tensors = [], {}
    for each in assumptions:
        error = Raise(ArgumentError, f"the arguments break the assumption `{each.text}`")
        if each.reads_tensors:
            on_tensors.update(dict.fromkeys(each.tests(), error))
        else:
            on_scalars.append(If(make("not", [each.condition]), block(error)))
    nests = Block(lower(function.params, [], required=on_tensors).body.stmts[:-1])
    names = Names.of(function)
    renamed = rebound(nests, lambda old, _: names.fresh(old.name))
    return replace(function, body=block(*on_scalars, renamed, function.body))


def _is_nearly_symmetric(matrix: Expr) -> Expr:
    """An element may cancel to nothing, so its error is measured against the diagonal too."""
    mirror = matrices.swapped(matrix)
    roots = apply("sqrt", abs(tensors.diagonal(matrix, 0, -2, -1)))
    by_diagonal = tensors.expand_dims(roots, -1) * tensors.expand_dims(roots, -2)
    scale = apply("max", by_diagonal, apply("min", abs(matrix), abs(mirror)))
    epsilon = float(np.spacing(matrix.dtype.numpy.type(1)))
    is_close = abs(matrix - mirror) <= scale * epsilon**SYMMETRIC_DIGITS
    return tensors.reduce("and", apply("or", apply("eq", matrix, mirror), is_close))
