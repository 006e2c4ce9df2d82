"""Cuts statements down to those that some of them depend on."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from eqsat.ir import Expr, postorder, var
from eqsat.ir.names import Names
from eqsat.ir.operators import LAZY
from eqsat.ir.statements import (
    Allocate,
    Block,
    Break,
    Continue,
    For,
    Free,
    Function,
    Let,
    Stmt,
    Store,
    While,
    block,
    transform,
    walk,
)
from eqsat.ir.summaries import remembered, used_by
from eqsat.ir.walk import symbolic_sizes


class Slice:
    """The wanted statements, what defines the values that they use, and the control around them.

    A write is part of it if the slice uses its buffer, and `follows` that buffer. The statements
    whose `id` is in `whole` are part of it as they are.
    """

    def __init__(
        self,
        stmts: Sequence[Stmt],
        is_wanted: Callable[[Stmt], bool],
        follows: Callable[[Expr], bool],
        whole: Collection[int] = (),
    ) -> None:
        self._is_wanted, self._follows = is_wanted, follows
        self.used = set[Expr]().union(*(used_by(stmt) for stmt in stmts if id(stmt) in whole))
        self._kept = set(whole)
        count = -1
        while count < len(self._kept):
            count = len(self._kept)
            for stmt in reversed(stmts):
                if id(stmt) not in whole:
                    self._mark(stmt, None)
        self.sources = [stmt for stmt in stmts if id(stmt) in self._kept]
        self.stmts = [stmt if id(stmt) in whole else self._cut(stmt) for stmt in self.sources]

    def _mark(self, stmt: Stmt, loop: Stmt | None) -> bool:
        inner = stmt if isinstance(stmt, For | While) else loop
        holds_some = [self._mark(child, inner) for child in reversed(stmt.children)]
        if id(stmt) not in self._kept and (any(holds_some) or self._is_needed(stmt, loop)):
            self._kept.add(id(stmt))
            sizes = [size for each in stmt.binds for size in symbolic_sizes(each)]
            written = [] if isinstance(stmt, Free) else stmt.buffers
            self.used.update(n for n in postorder(stmt.reads + written + sizes) if n.op == "var")
        return id(stmt) in self._kept

    def _is_needed(self, stmt: Stmt, loop: Stmt | None) -> bool:
        if isinstance(stmt, Break | Continue) and id(loop) in self._kept:
            return True
        if isinstance(stmt, Block):
            return False
        is_definition = not isinstance(stmt, For) and not self.used.isdisjoint(stmt.binds)
        is_write = any(each in self.used and self._follows(each) for each in stmt.buffers)
        return is_definition or is_write or self._is_wanted(stmt)

    def _cut(self, stmt: Stmt) -> Stmt:
        if isinstance(stmt, Block):
            return Block(tuple(self._cut(each) for each in stmt.stmts if id(each) in self._kept))
        cut = stmt.with_children(map(self._cut, stmt.children))
        return stmt if cut == stmt else cut


def without_unread(function: Function, buffers: Collection[Expr]) -> Function:
    """Remove those of some buffers that nothing reads, with all that served only to fill them.

    The bounds checks of the removed stores stay, so that a bad subscript still raises.
    """
    doomed = set(buffers).difference(function.params)
    fresh = Names.of(function).fresh

    def with_checks(stmt: Stmt) -> Stmt | None:
        if not (isinstance(stmt, Store) and stmt.buffer in doomed):
            return None
        checks = bounds_checks(stmt)
        return block(*(Let(var(fresh("checked")), each) for each in checks), stmt)

    def is_wanted(stmt: Stmt) -> bool:
        if isinstance(stmt, Let):
            return bool(bounds_checks(stmt)) or id(stmt) in outermost
        if isinstance(stmt, Allocate | Break | Continue):
            return False
        if stmt.BODIES:
            return isinstance(stmt, For) and doomed.isdisjoint(used_by(stmt))
        return not stmt.buffers or not all(each in doomed or each in local for each in stmt.buffers)

    apart = {id(s) for s in function.body.stmts if isinstance(s, For) and not doomed & used_by(s)}
    body = block(*(s if id(s) in apart else transform(s, with_checks) for s in function.body.stmts))
    outermost = set(map(id, body.stmts))
    fillers = [stmt for stmt in body.stmts if not doomed.isdisjoint(written_by(stmt))]
    local = {buffer for stmt in fillers for buffer in allocated_by(stmt)}
    rest = Slice(body.stmts, is_wanted, lambda _: True, apart)
    if surviving := doomed & rest.used:
        remaining = doomed - surviving
        return without_unread(function, remaining) if remaining else function
    return replace(function, body=Block(tuple(rest.stmts)))


def bounds_checks(stmt: Stmt) -> list[Expr]:
    """List the checked subscripts that a statement evaluates whenever it runs."""
    nodes = postorder(stmt.reads, stop=lambda node: node.op in LAZY)
    return [node for node in nodes if node.op == "wrap_index"]


@remembered
def written_by(stmt: Stmt) -> frozenset[Expr]:
    return frozenset(b for each in walk(stmt) if not isinstance(each, Free) for b in each.buffers)


def allocated_by(stmt: Stmt) -> list[Expr]:
    return [each.buffer for each in walk(stmt) if isinstance(each, Allocate)]
