"""Turns jumps to the end of a block into structured control flow, for inlining and unrolling."""

from collections.abc import Callable, Sequence

from eqsat.ir import DType, const, make, var
from eqsat.ir.statements import Allocate, Block, Break, Free, If, Return, Stmt, Store, block, walk
from eqsat.passes.naming import UniqueNames
from eqsat.passes.rewriting import Loop, never_ends, own_jumps

Replacement = Callable[[Stmt], Sequence[Stmt]]


def without_returns(body: Block, instead: Replacement, names: UniqueNames) -> Block:
    """Replace each `return` with some statements, after which nothing more of the block runs."""
    return _Restructurer(lambda s: any(isinstance(e, Return) for e in walk(s)), instead, names).run(
        body
    )


def without_own_jumps(body: Block, instead: Replacement, names: UniqueNames) -> Block:
    """Do the same for each `break` and `continue` of the loop that has this body."""
    return _Restructurer(lambda stmt: bool(own_jumps(stmt)), instead, names).run(body)


class _Restructurer:
    def __init__(
        self, jumps: Callable[[Stmt], bool], instead: Replacement, names: UniqueNames
    ) -> None:
        self._jumps, self._instead = jumps, instead
        self._flag = var(names.fresh("done"), DType.BOOL)
        self._done = make("load", [self._flag])
        self._needs_flag = False
        self._sets_flag = False

    def run(self, body: Block) -> Block:
        if not self._jumps(body):
            return body
        result = self._block(body.stmts, in_loop=False)
        if not self._needs_flag:
            return result
        self._sets_flag = True
        start = Allocate(self._flag), Store(self._flag, (), const(False))
        return block(*start, self._block(body.stmts, in_loop=False))

    def _block(self, stmts: Sequence[Stmt], *, in_loop: bool) -> Block:
        first = next((k for k, stmt in enumerate(stmts) if self._jumps(stmt)), None)
        if first is None:
            return Block(tuple(stmts))
        # What follows may move into a branch, where it could not free this block's buffers.
        rest = [stmt for stmt in stmts[first + 1 :] if not isinstance(stmt, Free)]
        return block(*stmts[:first], *self._from_jump(stmts[first], rest, in_loop))

    def _from_jump(self, stmt: Stmt, rest: list[Stmt], in_loop: bool) -> list[Stmt]:
        if isinstance(stmt, Block):
            return [self._block([*stmt.stmts, *rest], in_loop=in_loop)]
        if not stmt.children:
            noted = [Store(self._flag, (), const(True))] * self._sets_flag
            return [*self._instead(stmt), *noted, *[Break()] * in_loop]
        bodies: list[Block] = [getattr(stmt, name) for name in stmt.BODIES]
        if isinstance(stmt, If) and not in_loop and any(map(never_ends, bodies)):
            arms = (body.stmts if never_ends(body) else [*body.stmts, *rest] for body in bodies)
            return [stmt.with_children(self._block(arm, in_loop=False) for arm in arms)]
        inside = in_loop or isinstance(stmt, Loop)
        new = stmt.with_children(self._block(body.stmts, in_loop=inside) for body in bodies)
        following = self._block(rest, in_loop=in_loop)
        if in_loop and isinstance(stmt, If):
            return [new, following]
        self._needs_flag |= in_loop or bool(rest)
        if in_loop:
            return [new, If(self._done, Block((Break(),))), following]
        return [new, If(make("not", [self._done]), following)] if rest else [new]
