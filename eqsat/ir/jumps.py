"""Finds the `break`s, `continue`s and `return`s that leave a loop."""

from eqsat.ir.statements import Break, Continue, For, Return, Stmt, While, walk


def own_jumps(stmt: Stmt) -> list[Stmt]:
    """List the `break`s and `continue`s in a statement that belong to the loop around it."""
    if isinstance(stmt, Break | Continue):
        return [stmt]
    children = () if isinstance(stmt, For | While) else stmt.children
    return [jump for child in children for jump in own_jumps(child)]


def jumps_in(loop: Stmt) -> list[Stmt]:
    """List the statements that end an iteration of a loop early: its own jumps, and any return."""
    returns = [stmt for stmt in walk(loop) if isinstance(stmt, Return)]
    return [*(jump for child in loop.children for jump in own_jumps(child)), *returns]
