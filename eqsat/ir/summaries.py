"""Facts about a whole statement, which are computed once since statements never change."""

import weakref
from collections.abc import Callable
from functools import wraps
from typing import TypeVar

from eqsat.ir.expr import Expr, postorder
from eqsat.ir.statements import Stmt, walk

T = TypeVar("T")


def remembered(compute: Callable[[Stmt], T]) -> Callable[[Stmt], T]:
    """Keep a fact about a statement while it lives, so that a step costs only what it changes.

    The key is the statement's identity, since its hash would walk it. The fact must not refer to
    the statement itself, which would then never die.
    """
    known: dict[int, tuple[weakref.ref[Stmt], T]] = {}

    @wraps(compute)
    def lookup(stmt: Stmt) -> T:
        key = id(stmt)
        if key not in known:
            known[key] = weakref.ref(stmt, lambda _: known.pop(key, None)), compute(stmt)
        return known[key][1]

    return lookup


def bound_in(stmt: Stmt) -> list[Expr]:
    """List the variables that a statement, or one under it, introduces, in the text's order."""
    return [variable for each in walk(stmt) for variable in each.binds]


@remembered
def names_bound_in(stmt: Stmt) -> frozenset[str]:
    return frozenset(variable.name for variable in bound_in(stmt))


@remembered
def used_by(stmt: Stmt) -> frozenset[Expr]:
    """Return the variables that a statement, or one under it, reads or writes."""
    roots = [expr for each in walk(stmt) for expr in each.reads + each.buffers]
    return frozenset(node for node in postorder(roots) if node.op == "var")
