"""Marks the loops of a scripted function whose iterations can run in lanes or on threads."""

from dataclasses import replace

from eqsat.analysis.dependence.queries import Dependences
from eqsat.analysis.dependence.quick import steps_by_one
from eqsat.ir import DType, Expr, can_fail, postorder
from eqsat.ir.jumps import own_jumps
from eqsat.ir.statements import (
    Allocate,
    Block,
    Break,
    Continue,
    For,
    Function,
    If,
    Let,
    LoopKind,
    Raise,
    Stmt,
    Store,
    While,
    walk,
)
from eqsat.ir.summaries import bound_in
from eqsat.lazy import cached_property
from eqsat.loops.rewriting import accesses_in, stores_in
from eqsat.passes.rewriting import Loop, may_raise, variables_in, with_bodies

_PLAIN = Allocate | Block | Break | Continue | For | If | Let | Raise | Store | While
_FEWEST_VECTOR_TRIPS = 8


def with_independent_loops_marked(function: Function, *, disjoint: bool) -> Function:
    return replace(function, body=_Marker(function, disjoint).block(function.body, 0, True))


def can_be_replayed(loop: For) -> bool:
    """Whether an iteration may raise, but only before its first store, so that it can restart."""
    stmts, own = list(walk(loop.body)), set(bound_in(loop.body))
    stores = [stmt for stmt in stores_in(loop) if stmt.buffer not in own]
    raising = [k for k, stmt in enumerate(stmts) if may_raise(stmt)]
    if not raising or any(store.combine for store in stores):
        return False
    # A store may follow a check in the text, and yet come before it in an inner loop.
    inner = (list(walk(stmt)) for stmt in stmts if isinstance(stmt, Loop))
    before = [
        *stmts[: raising[-1]],
        *(s for each in inner if any(map(may_raise, each)) for s in each),
    ]
    return not any(isinstance(stmt, Store) and stmt.buffer not in own for stmt in before)


class _Marker:
    def __init__(self, function: Function, disjoint: bool) -> None:
        self._function, self._disjoint = function, disjoint

    @cached_property
    def _dependences(self) -> Dependences:
        return Dependences(self._function, disjoint=self._disjoint)

    def block(self, body: Block, depth: int, may_thread: bool) -> Block:
        return Block(tuple(self._statement(stmt, depth, may_thread) for stmt in body.stmts))

    def _statement(self, stmt: Stmt, depth: int, may_thread: bool) -> Stmt:
        is_free = isinstance(stmt, For) and self._is_independent(stmt, depth)
        inner = depth + isinstance(stmt, Loop), may_thread and not is_free
        new = with_bodies(stmt, lambda body: self.block(body, *inner))
        if not is_free:
            return new
        assert isinstance(new, For)
        has_lanes = any(isinstance(s, For) and s.kind is LoopKind.VECTOR for s in walk(new.body))
        keeps_order = can_be_replayed(new) or not any(map(may_raise, walk(new.body)))
        if not has_lanes and keeps_order and self._suits_lanes(new):
            return replace(new, kind=LoopKind.VECTOR)
        has_loops = any(isinstance(each, Loop) for each in walk(new.body))
        return replace(new, kind=LoopKind.PARALLEL) if may_thread and has_loops else new

    def _is_independent(self, loop: For, depth: int) -> bool:
        """A loop that may raise IndexError stays serial, so that it leaves the same writes."""
        stmts = list(walk(loop.body))
        if loop.kind is not LoopKind.SERIAL or not all(isinstance(s, _PLAIN) for s in stmts):
            return False
        nodes = postorder(read for stmt in stmts for read in stmt.reads)
        if any(isinstance(j, Break) for j in own_jumps(loop.body)) or any(
            node.op == "wrap_index" or (node.shape and node.args) for node in nodes
        ):
            return False
        own = set(bound_in(loop.body))
        written = [store.buffer for store in stores_in(loop) if store.buffer not in own]
        # A scalar from outside carries a value, which needs no analysis to see.
        is_open = bool(written) and all(buffer.shape for buffer in written)
        return is_open and self._dependences.is_independent(loop, depth)

    def _suits_lanes(self, loop: For) -> bool:
        """Lanes gain if they move through memory together."""
        own = set(bound_in(loop.body))
        counters = {stmt.var for stmt in walk(loop.body) if isinstance(stmt, For)}
        varying = (own - counters) | {loop.var}
        for stmt in walk(loop.body):
            if isinstance(stmt, For) and not varying.isdisjoint(variables_in(stmt.reads)):
                return False
            if isinstance(stmt, Allocate) and stmt.buffer.shape:
                return False
            if any(
                can_fail(n) and n.op != "load" and n.dtype is DType.INDEX
                for n in postorder(stmt.reads)
            ):
                return False
        is_long = loop.trips is None or loop.trips >= _FEWEST_VECTOR_TRIPS
        return is_long and all(self._is_run(load, loop.var, varying) for load in accesses_in(loop))

    def _is_run(self, load: Expr, counter: Expr, varying: set[Expr]) -> bool:
        buffer, *indices = load.args
        moving = [
            k for k, index in enumerate(indices) if not varying.isdisjoint(variables_in([index]))
        ]
        order, dense = self._function.layout(buffer)
        is_last = dense > 0 and moving == [order[-1]]
        return not moving or (is_last and steps_by_one(indices[moving[0]], counter, varying))
