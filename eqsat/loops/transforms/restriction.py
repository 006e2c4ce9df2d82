"""Narrows the statements that fill a buffer to a window of it."""

from eqsat.analysis.dependence.accesses import Accesses
from eqsat.arith import Facts
from eqsat.ir import Expr, make
from eqsat.ir.jumps import jumps_in
from eqsat.ir.statements import Block, Break, For, If, Stmt, Store, block
from eqsat.ir.summaries import used_by
from eqsat.loops.indices import ZERO, is_arithmetic
from eqsat.loops.rewriting import loads_in
from eqsat.loops.scopes import all_of, facts_inside, from_zero, mentions, narrowed, steady
from eqsat.loops.windows import Window, unchecked


class Restriction:
    """Leaves out stores only where no value can pass from them to those that stay."""

    def __init__(self, buffer: Expr, facts: Facts) -> None:
        self._buffer, self._facts = buffer, facts

    def along(self, body: Block, axis: int, window: Window) -> Block | None:
        """Return statements that store only inside the window of one axis, if there are such."""
        if window.first is None or window.last is None:
            return body
        narrower = self._narrowed(body, axis, window.first, window.last, self._facts)
        return None if narrower is None else block(narrower)

    def _narrowed(
        self, stmt: Stmt, axis: int, first: Expr, last: Expr, facts: Facts
    ) -> Stmt | None:
        if self._buffer not in used_by(stmt):
            return stmt
        if isinstance(stmt, Store) and stmt.buffer is self._buffer:
            return self._guarded(stmt, axis, first, last)
        if any(mentions(each, [self._buffer]) for each in stmt.reads + stmt.buffers):
            return None
        if isinstance(stmt, For):
            index = self._swept(stmt, axis, facts)
            loop = None if index is None else narrowed(stmt, first, index, last, facts)
            if loop:
                return loop
        children = [
            self._narrowed(child, axis, first, last, facts.given(*facts_inside(stmt, child)))
            for child in stmt.children
        ]
        kept = [child for child in children if child is not None]
        return stmt.with_children(kept) if len(kept) == len(children) else None

    def _guarded(self, store: Store, axis: int, first: Expr, last: Expr) -> Stmt | None:
        index = store.indices[axis]
        ours = [load for load in loads_in(store.reads) if load.args[0] is self._buffer]
        if index.shape or any(load.args[1 + axis] is not index for load in ours):
            return None
        if any(mentions(each, [self._buffer]) for each in store.indices):
            return None
        return If(all_of([make("le", [first, index]), make("le", [index, last])]), block(store))

    def _swept(self, loop: For, axis: int, facts: Facts) -> Expr | None:
        """Return the one place on the axis that each iteration of a loop works on, if any."""
        if any(isinstance(jump, Break) for jump in jumps_in(loop)):
            return None
        accesses, places = Accesses(loop.body), set[Expr]()
        facts = facts.given(*facts_inside(loop, loop.body))
        for access in accesses.all:
            if access.buffer is self._buffer and access.indices is not None:
                there = facts.given(*steady(access.context.conditions))
                places.add(unchecked(access.indices[axis], there))
            elif access.buffer is self._buffer or (
                access.is_write and access.buffer not in accesses.depths
            ):
                return None
        if len(places) != 1 or mentions(place := places.pop(), accesses.depths):
            return None
        return place

    def normalized(self, stmt: Stmt, facts: Facts | None = None) -> Block:
        """Start each loop whose start varies at 0, so that its count is often a constant."""
        facts = self._facts if facts is None else facts
        if isinstance(stmt, For) and is_arithmetic(stmt.start) and is_arithmetic(stmt.stop):
            is_fixed = stmt.start is not ZERO and stmt.start.op == "const"
            stmt = stmt if is_fixed else from_zero(stmt, facts)
        children = [self.normalized(c, facts.given(*facts_inside(stmt, c))) for c in stmt.children]
        return block(stmt.with_children(children))
