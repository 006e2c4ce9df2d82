"""Substitution and renaming in statements. Both rest on `walk.Substitution`."""

import operator
from collections.abc import Callable, Mapping

from eqsat.ir.expr import Expr
from eqsat.ir.statements import Block, Stmt, Store, block
from eqsat.ir.summaries import names_bound_in
from eqsat.ir.symbols import var
from eqsat.ir.walk import Substitution


def substitute_in(
    root: Stmt, replacements: Mapping[Expr, Expr], improve: Callable[[Expr], Expr] | None = None
) -> Block:
    """Substitute in all that a statement, and those under it, read, store to and introduce.

    The target of a store counts as a load, so `{a[i]: tile[0]}` moves that element's reads and
    writes alike. Sizes follow when variables are replaced. They stay when only larger terms are,
    since a buffer that was allocated outside would otherwise become a different variable.
    """
    in_sizes = any(key.op == "var" for key in replacements)
    new = Substitution(replacements, improve, in_sizes=in_sizes)

    def binder(old: Expr) -> Expr:
        return new(old) if new(old).op == "var" else old

    def visit(old: Stmt) -> Stmt:
        if isinstance(old, Store):
            return Store.to(new(old.element), new(old.value), old.combine, old.atomic)
        stmt = old.with_fields(old.READS + old.BUFFERS, new).with_fields(old.BINDS, binder)
        return stmt.with_children(map(visit, old.children))

    return block(visit(root))


def rebound(
    root: Stmt, name_of: Callable[[Expr, Stmt], str], values: Mapping[Expr, Expr] = {}
) -> Block:
    """Rename each variable where it is introduced, in the order of the text.

    Variables from outside take their `values`. A statement that does not change stays the same
    object, since the steps of a schedule tell statements apart by identity.
    """
    new = dict(values)

    def visit(old: Stmt) -> Stmt:
        for each in old.binds:
            new.pop(each, None)
            renamed = var(name_of(each, old), *Substitution(new)(each).attrs[1:])
            if renamed is not each:
                new[each] = renamed
        stmt, substitution = old, Substitution(new)
        if new and any(substitution(e) is not e for e in old.reads + old.binds + old.buffers):
            stmt = old.with_exprs(substitution, names=True)
        children = tuple(map(visit, old.children))
        if all(map(operator.is_, children, old.children)):
            return stmt
        return Block(children) if isinstance(stmt, Block) else stmt.with_children(children)

    return block(visit(root))


def renamed_in(stmt: Stmt, names: Mapping[str, str]) -> Block:
    """Give other names to variables that a statement, or one under it, introduces."""
    stmts = block(stmt).stmts
    if any(each.name in names for s in stmts if not s.children for each in s.binds):
        stmts = (stmt,)  # The name is in scope for the statements that follow.

    def name_of(old: Expr, _: Stmt) -> str:
        return names.get(old.name, old.name)

    return block(*(rebound(s, name_of) if names.keys() & names_bound_in(s) else s for s in stmts))
