"""Moves code: invariants and conditions out of loops, and neighbouring `if`s into one."""

from dataclasses import replace

from eqsat.analysis.aliasing import Aliases, Writes, writes_of
from eqsat.ir import DType, Expr, can_fail, make, postorder
from eqsat.ir.statements import (
    Barrier,
    Block,
    For,
    Function,
    If,
    Let,
    Stmt,
    While,
    block,
    is_primitive,
    phases_of,
    transform,
    walk,
)
from eqsat.ir.summaries import bound_in
from eqsat.passes.rewriting import Loop, buffers_read, variables_in
from eqsat.passes.simplify.expressions import negation


def with_code_moved(function: Function, aliases: Aliases, *, keep_loops: bool) -> Function:
    def moved(stmt: Stmt) -> Stmt | None:
        if isinstance(stmt, Block):
            return _with_ifs_fused(stmt, aliases)
        if isinstance(stmt, If) and not stmt.then.stmts and stmt.otherwise.stmts:
            return If(negation(stmt.condition), stmt.otherwise)
        if isinstance(stmt, For) and len(phases := phases_of(stmt)) > 1:
            return _without_idle_barriers(stmt, phases)
        return _Hoister(stmt, aliases).run() if isinstance(stmt, Loop) and not keep_loops else None

    return replace(function, body=transform(function.body, moved))


def _without_idle_barriers(loop: For, phases: list[Block]) -> For:
    """A barrier that comes first, last or after another one separates nothing."""
    parts = [part for phase in phases if phase.stmts for part in (Barrier(), phase)]
    return replace(loop, body=block(*parts[1:]))


def _with_ifs_fused(body: Block, aliases: Aliases) -> Block | None:
    stmts: list[Stmt] = []
    for place, stmt in enumerate(body.stmts):
        last = stmts[-1] if stmts else None
        if (
            isinstance(stmt, If)
            and isinstance(last, If)
            and stmt.condition is last.condition
            and not aliases.changes(
                writes_of(body.stmts[place - 1]), buffers_read([stmt.condition])
            )
        ):
            arms = block(last.then, stmt.then), block(last.otherwise, stmt.otherwise)
            stmts[-1] = If(stmt.condition, *arms)
        else:
            stmts.append(stmt)
    return Block(tuple(stmts)) if len(stmts) < len(body.stmts) else None


def _is_harmless(expr: Expr) -> bool:
    """Whether computing it where it was not is safe. Arithmetic on indices may overflow."""
    return not any(
        can_fail(node) or node.shape or (node.args and node.dtype is DType.INDEX)
        for node in postorder([expr])
    )


class _Hoister:
    def __init__(self, loop: For | While, aliases: Aliases) -> None:
        self._loop, self._aliases = loop, aliases
        self._inside = set(bound_in(loop))
        self._writes: Writes | None = None
        self._runs = isinstance(loop, While) or bool(loop.trips)

    def run(self) -> Stmt | None:
        hoisted: list[Stmt] = []
        kept: list[Stmt] = []
        is_reached = self._runs  # whether the first iteration gets here with nothing done
        for stmt in self._loop.body.stmts:
            may_move = isinstance(stmt, Let) and (is_reached or _is_harmless(stmt.value))
            if (may_move or self._is_table(stmt)) and all(map(self._is_invariant, stmt.reads)):
                hoisted.append(stmt)
                self._inside.discard(stmt.binds[0])
                continue
            is_reached &= isinstance(stmt, Let) and _is_harmless(stmt.value)
            kept.append(stmt)
        loop = replace(self._loop, body=Block(tuple(kept))) if hoisted else self._loop
        result = self._unswitched(loop)
        return None if result is self._loop else block(*hoisted, result)

    def _is_table(self, stmt: Stmt) -> bool:
        """Whether a statement makes a tuple, or a list that is only read, of plain values."""
        if not is_primitive(stmt, "tuple_new", "list_new") or any(e.args for e in stmt.reads):
            return False
        users = (each for each in walk(self._loop) if stmt.binds[0] in each.reads)
        only_read = all(is_primitive(user, "list_len", "list_get") for user in users)
        return only_read or is_primitive(stmt, "tuple_new")

    def _is_invariant(self, expr: Expr) -> bool:
        if not self._inside.isdisjoint(variables_in([expr])):
            return False
        self._writes = self._writes or writes_of(self._loop)
        return not self._aliases.changes(self._writes, buffers_read([expr]))

    def _unswitched(self, loop: For | While) -> Stmt:
        match loop:
            case For(body=Block((If(condition, then, Block(())),))) if self._is_invariant(
                condition
            ):
                if not (self._runs or _is_harmless(condition)):
                    condition = make("and", [make("lt", [loop.start, loop.stop]), condition])
                return If(condition, Block((replace(loop, body=then),)))
        return loop
