"""How large a function may be, so that no step takes long or runs out of stack."""

from typing import NamedTuple

from eqsat.errors import ScheduleError
from eqsat.ir import Expr, postorder
from eqsat.ir.statements import Block, Function, Stmt
from eqsat.ir.summaries import remembered

MAX_STATEMENTS = 4096
MAX_LOADS = 4096
MAX_OPERATORS = 50_000
MAX_DEPTH = 64


class _Size(NamedTuple):
    depth: int
    statements: int
    loads: frozenset[Expr]
    operators: frozenset[Expr]


@remembered
def _size_of(root: Stmt) -> _Size:
    """Measure a statement, but stop once it is past a limit on depth or statements."""
    stmts, deepest, pending = list[Stmt](), 0, [(root, 0)]
    while pending and len(stmts) <= MAX_STATEMENTS and deepest <= MAX_DEPTH:
        stmt, depth = pending.pop()
        deepest = max(deepest, depth)
        if not isinstance(stmt, Block):
            stmts.append(stmt)
        pending += [(child, depth + bool(stmt.BODIES)) for child in stmt.children]
    operators = frozenset(n for n in postorder(e for s in stmts for e in s.reads) if n.args)
    return _Size(deepest, len(stmts), frozenset(n for n in operators if n.op == "load"), operators)


def excess_of(function: Function) -> str | None:
    """Say which limit a function is past, if any."""
    sizes = list(map(_size_of, function.body.stmts))
    for count, most, things in (
        (max((size.depth for size in sizes), default=0), MAX_DEPTH, "levels of nesting"),
        (sum(size.statements for size in sizes), MAX_STATEMENTS, "statements"),
        (len(set[Expr]().union(*(size.loads for size in sizes))), MAX_LOADS, "different loads"),
        (len(set[Expr]().union(*(size.operators for size in sizes))), MAX_OPERATORS, "operators"),
    ):
        if count > most:
            return f"more than {most:,} {things}"
    return None


def require_within_limits(function: Function) -> Function:
    if excess := excess_of(function):
        raise ScheduleError(f"the step would give the function {excess}")
    return function
