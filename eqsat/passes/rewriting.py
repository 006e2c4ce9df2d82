"""Small tools for reading and rebuilding statements, shared by the passes."""

from collections.abc import Callable, Iterable

from eqsat.ir import Expr, postorder, variables
from eqsat.ir.statements import (
    Block,
    For,
    If,
    Jump,
    Raise,
    Stmt,
    While,
    walk,
)
from eqsat.loops.scopes import may_fail

Loop = For | While


def variables_in(exprs: Iterable[Expr]) -> list[Expr]:
    return list(variables(exprs).values())


def variables_used(stmt: Stmt) -> list[Expr]:
    """List what a statement needs in scope, its bodies aside."""
    sizes = [size for each in stmt.binds for size in each.shape if isinstance(size, Expr)]
    return variables_in([*stmt.reads, *stmt.buffers, *sizes])


def buffers_read(exprs: Iterable[Expr]) -> set[str]:
    names = set()
    for node in postorder(exprs):
        source = node.args[0] if node.op == "load" else node
        if source.op == "var" and (source.shape or node.op == "load"):
            names.add(source.name)
    return names


def with_bodies(stmt: Stmt, function: Callable[[Block], Block]) -> Stmt:
    """Map the blocks directly under a statement, or the statement if it is one."""
    if isinstance(stmt, Block):
        return function(stmt)
    return stmt.with_children(function(getattr(stmt, name)) for name in stmt.BODIES)


def has_check(exprs: Iterable[Expr]) -> bool:
    """An arithmetic error may be optimised away, but not an IndexError."""
    return any(node.op == "wrap_index" for node in postorder(exprs))


def may_raise(stmt: Stmt) -> bool:
    """Whether a statement, its bodies aside, may raise what Python would."""
    return isinstance(stmt, Raise) or any(map(may_fail, stmt.reads))


def size_of(stmt: Stmt) -> int:
    return sum(not isinstance(each, Block) for each in walk(stmt))


def never_ends(body: Block) -> bool:
    """Whether control cannot reach the end of a block."""
    last = body.stmts[-1] if body.stmts else None
    if isinstance(last, If):
        return never_ends(last.then) and never_ends(last.otherwise)
    return isinstance(last, Jump)


def touches_arrays(stmt: Stmt) -> bool:
    exprs = (expr for each in walk(stmt) for expr in [*each.reads, *each.buffers])
    return any(node.shape for node in postorder(exprs))
