"""Turns jumps to the end of a block into structured control flow, for inlining and unrolling."""

from collections.abc import Callable, Sequence

from eqsat.ir import DType, const, make, var
from eqsat.ir.jumps import own_jumps
from eqsat.ir.names import Names
from eqsat.ir.statements import (
    Allocate,
    Block,
    Break,
    Free,
    If,
    Return,
    Stmt,
    Store,
    While,
    block,
    walk,
)
from eqsat.passes.rewriting import Loop, never_ends, with_bodies

# What follows a jump goes into a branch. More jumps than this leave a loop that runs once instead.
MAX_NESTED_JUMPS = 16

Replacement = Callable[[Stmt], Sequence[Stmt]]


def without_returns(body: Block, instead: Replacement, names: Names) -> Block:
    """Replace each `return` with some statements, after which nothing more of the block runs."""

    def returns_in(stmt: Stmt) -> list[Stmt]:
        return [each for each in walk(stmt) if isinstance(each, Return)]

    return _Restructurer(returns_in, instead, names).run(body)


def without_own_jumps(body: Block, instead: Replacement, names: Names) -> Block:
    """Do the same for each `break` and `continue` of the loop that has this body."""
    return _Restructurer(own_jumps, instead, names).run(body)


class _Restructurer:
    def __init__(
        self, jumps: Callable[[Stmt], list[Stmt]], instead: Replacement, names: Names
    ) -> None:
        self._jumps, self._instead = jumps, instead
        self._flag = var(names.namesake("done"), DType.BOOL)
        self._done = make("load", [self._flag])
        self._needs_flag = False
        self._sets_flag = False

    def run(self, body: Block) -> Block:
        if not self._jumps(body):
            return body
        result = self._restructured(body)
        if not self._needs_flag:
            return result
        self._sets_flag = True
        start = Allocate(self._flag), Store(self._flag, (), const(False))
        return block(*start, self._restructured(body))

    def _restructured(self, body: Block) -> Block:
        if len(self._jumps(body)) <= MAX_NESTED_JUMPS:
            return self._block(body.stmts, in_loop=False)
        once = self._block(body.stmts, in_loop=True)
        return block(While(once if never_ends(once) else block(once, Break())))

    def _block(self, stmts: Sequence[Stmt], *, in_loop: bool) -> Block:
        out: list[Stmt] = []
        for place, stmt in enumerate(stmts):
            if not self._jumps(stmt):
                out.append(stmt)
            elif in_loop:
                out += self._breaking(stmt)
                if not stmt.children:
                    break
            else:
                # What follows may move into a branch, where it could not free this block's buffers.
                rest = [each for each in stmts[place + 1 :] if not isinstance(each, Free)]
                return block(*out, *self._branching(stmt, rest))
        return block(*out)

    def _in_place_of(self, jump: Stmt) -> list[Stmt]:
        return [*self._instead(jump), *[Store(self._flag, (), const(True))] * self._sets_flag]

    def _breaking(self, stmt: Stmt) -> list[Stmt]:
        """Leave the loop around a statement where that jumps."""
        if not stmt.children:
            return [*self._in_place_of(stmt), Break()]
        new = with_bodies(stmt, lambda body: self._block(body.stmts, in_loop=True))
        if not isinstance(stmt, Loop):
            return [new]
        self._needs_flag = True
        return [new, If(self._done, block(Break()))]

    def _branching(self, stmt: Stmt, rest: list[Stmt]) -> list[Stmt]:
        """Run the rest of a block only where a statement does not jump."""
        if isinstance(stmt, Block):
            return [self._block([*stmt.stmts, *rest], in_loop=False)]
        if not stmt.children:
            return self._in_place_of(stmt)
        if isinstance(stmt, If) and (never_ends(stmt.then) or never_ends(stmt.otherwise)):
            arms = (
                arm if never_ends(arm) else block(arm, *rest) for arm in (stmt.then, stmt.otherwise)
            )
            return [stmt.with_children(self._block(arm.stmts, in_loop=False) for arm in arms)]
        new = with_bodies(
            stmt, lambda body: self._block(body.stmts, in_loop=isinstance(stmt, Loop))
        )
        if not rest:
            return [new]
        self._needs_flag = True
        return [new, If(make("not", [self._done]), self._block(rest, in_loop=False))]
