"""How large a function may be, so that no step takes long or runs out of stack."""

from eqsat.errors import ScheduleError
from eqsat.ir import postorder
from eqsat.ir.statements import Block, Function, Stmt

MAX_STATEMENTS = 4096
MAX_LOADS = 4096
MAX_OPERATORS = 50_000
MAX_DEPTH = 64


def excess_of(function: Function) -> str | None:
    """Say which limit a function is past, if any."""
    stmts: list[Stmt] = []
    pending: list[tuple[Stmt, int]] = [(function.body, 0)]
    while pending and len(stmts) <= MAX_STATEMENTS:
        stmt, depth = pending.pop()
        if depth > MAX_DEPTH:
            return f"more than {MAX_DEPTH} levels of nesting"
        if not isinstance(stmt, Block):
            stmts.append(stmt)
        pending += [(child, depth + bool(stmt.BODIES)) for child in stmt.children]
    nodes = postorder(read for stmt in stmts for read in stmt.reads)
    for count, most, things in (
        (len(stmts), MAX_STATEMENTS, "statements"),
        (sum(node.op == "load" for node in nodes), MAX_LOADS, "different loads"),
        (sum(bool(node.args) for node in nodes), MAX_OPERATORS, "operators"),
    ):
        if count > most:
            return f"more than {most:,} {things}"
    return None


def require_within_limits(function: Function) -> Function:
    if excess := excess_of(function):
        raise ScheduleError(f"the step would give the function {excess}")
    return function
