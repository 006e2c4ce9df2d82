"""Tile and fuse, where computing a buffer later, and piece by piece, gives the same values."""

from collections.abc import Sequence

from eqsat.analysis.dependence.accesses import Access
from eqsat.analysis.dependence.queries import Dependences
from eqsat.errors import ScheduleError
from eqsat.ir import Expr, var
from eqsat.ir.jumps import jumps_in
from eqsat.ir.rewriting import substitute_in
from eqsat.ir.statements import (
    Allocate,
    Block,
    ExternalCall,
    For,
    Free,
    Function,
    Stmt,
    Store,
    block,
    walk,
)
from eqsat.ir.summaries import used_by
from eqsat.ir.walk import Substitution
from eqsat.loops.checked.arguments import as_sequence
from eqsat.loops.checked.buffers import dependences_of
from eqsat.loops.checked.legality import depth_of, in_order, is_earlier, refuse
from eqsat.loops.checked.naming import buffer_named, derived_name, loop_named
from eqsat.loops.checked.privacy import privatized_within, without_dead_fill
from eqsat.loops.rewriting import path_to_loop, with_replaced
from eqsat.loops.slicing import allocated_by, without_unread, written_by
from eqsat.loops.transforms.producers import Fused, Fusion, producer_block


def fuse_into(function: Function, producers: str | Sequence[str], loop: str) -> Function:
    wanted = [producers] if isinstance(producers, str) else as_sequence(producers, "the producers")
    buffers = list(dict.fromkeys(buffer_named(function, each) for each in wanted))
    if not buffers:
        raise ScheduleError("fuse_into takes one or more producers")
    name = loop_named(function, loop)
    last_writes: dict[Expr, int] = {}
    for place, stmt in enumerate(walk(function.body)):
        if isinstance(stmt, For) and stmt.var.name == name:
            break
        last_writes.update(dict.fromkeys(stmt.buffers, place))
    # A producer's own inputs are used inside the loop only once it has been fused.
    for buffer in sorted(buffers, key=lambda each: -last_writes.get(each, 0)):
        function = _fused(function, buffer, name, shared=False)
    return function


def compute_at(function: Function, buffer: str, loop: str) -> Function:
    return _fused(function, buffer_named(function, buffer), loop_named(function, loop), shared=True)


def _fused(function: Function, buffer: Expr, loop: str, *, shared: bool) -> Function:
    if buffer not in written_by(path_to_loop(function, loop)[1]):
        function = without_dead_fill(function, buffer)
    function = _with_private_helpers(function, buffer, loop)
    checks = _Checks(Fusion(function, buffer, path_to_loop(function, loop)))
    return checks.in_place() if buffer in written_by(checks.consumer) else checks.in_tiles(shared)


def _with_private_helpers(function: Function, buffer: Expr, loop: str) -> Function:
    """Move the producer's temporaries into its loops, whose iterations can then be left out."""
    _, earlier = producer_block(buffer, path_to_loop(function, loop))
    writers = Block(tuple(stmt for stmt in earlier if buffer in written_by(stmt)))
    loops = [s for s in walk(writers) if isinstance(s, For) and buffer in written_by(s)]
    for helper in allocated_by(function.body):
        if helper is not buffer and helper in written_by(writers):
            function = privatized_within(function, helper, loops)
    return function


class _Checks:
    """`consumer` is the statement after the producer that holds the loop."""

    def __init__(self, fusion: Fusion) -> None:
        self.fusion, self.buffer = fusion, fusion.buffer
        self.action = f"fuse {fusion.buffer.name} into {fusion.loop.var.name}"
        self.consumer = fusion.path[fusion.depth + 1]
        self.depth = depth_of(fusion.path[: fusion.depth + 2])
        self.own = [fusion.buffer, *fusion.helpers]
        self.old = dependences_of(fusion.function, self.own, self.action)
        first = [stmt is fusion.stages[0] for stmt in fusion.earlier].index(True)
        self.passed = Block(tuple(fusion.earlier[first:]))
        stmts, own = (*fusion.earlier, self.consumer), set(self.own)
        users = [s for s in stmts if not isinstance(s, For) or own & used_by(s)]
        for access in self.old.inside(block(*users)):
            is_hidden = not isinstance(access.stmt, Store | ExternalCall | Free)
            if access.is_write and access.buffer in self.own and is_hidden:
                raise ScheduleError(f"cannot {self.action}: a call writes {access.buffer.name}")

    def _analysed(self, fused: Fused) -> tuple[Dependences, Stmt, list[Access]]:
        """Check that the copies read what the producer read. Return their consumer and accesses."""
        new, copies = Dependences(fused.function), Block(tuple(fused.copies))
        consumer = path_to_loop(fused.function, self.fusion.loop.var.name)[self.fusion.depth + 1]
        own, accesses = {self.buffer, *allocated_by(copies)}, new.inside(copies)
        if any(each.is_write and each.buffer not in own for each in accesses):
            raise ScheduleError(f"cannot {self.action}: its producer uses a list or a view")
        inputs = [each for each in accesses if each.buffer not in own]
        sources = {each.buffer for each in inputs}
        stages = self.old.inside(Block(tuple(self.fusion.stages)))
        reads = [each for each in stages if each.buffer in sources and not each.is_write]
        order = in_order(self.depth)
        conflict = self.old.conflict(reads, self.old.inside(self.passed), self.depth, order)
        refuse(conflict, self.action, "fused, the read would come after the write")
        conflict = new.conflict(new.inside(consumer), inputs, self.depth, order)
        refuse(conflict, self.action, "the producer has to read the value from before that")
        return new, consumer, accesses

    def in_tiles(self, shared: bool) -> Function:
        fused = self.fusion.in_tiles(shared=shared)
        new, consumer, _ = self._analysed(fused)

        def is_self_sufficient(stmts: Sequence[Stmt]) -> bool:
            accesses = new.inside(Block(tuple(stmts)))
            reads = [each for each in accesses if each.is_read and each.buffer in fused.buffers]
            return new.exposed(reads, stmts, depth_of(self.fusion.path) + 1) is None

        if Allocate(self.buffer) in self.fusion.earlier or is_self_sufficient([consumer]):
            return self.fusion.cleaned(fused.function)
        if not is_self_sufficient(fused.copies):
            cause = f"its producer updates what {self.buffer.name} held before"
            raise ScheduleError(f"cannot {self.action}: {cause}")
        return self.fusion.in_tiles(shared=shared, fill=True).function

    def in_place(self) -> Function:
        """The loop writes the buffer too, so each element is filled once, before its first use."""
        fused = self.fusion.in_place()
        new, consumer, accesses = self._analysed(fused)
        ours = [each for each in accesses if each.buffer is self.buffer]
        inner = depth_of(self.fusion.path) + 1

        def before_filling(
            first: Access, second: Access, other: Substitution
        ) -> Sequence[Expr] | None:
            if first not in ours:
                return in_order(self.depth)(first, second, other)
            counters = [level.counter for level in first.levels[self.depth : inner]]
            return [is_earlier(counters, list(map(other, counters)))]

        uses = new.inside(consumer, self.buffer)
        conflict = new.conflict(uses, [a for a in ours if a.is_write], self.depth, before_filling)
        refuse(conflict, self.action, "the producer would overwrite the loop's own work")
        if moved := self._without_producer(fused, new, consumer):
            return self.fusion.renamed(moved)
        if new.exposed([a for a in ours if a.is_read], fused.copies, inner):
            cause = f"its producer updates elements of {self.buffer.name} that are needed elsewhere"
            raise ScheduleError(f"cannot {self.action}: {cause}")
        return fused.function

    def _without_producer(self, fused: Fused, new: Dependences, consumer: Stmt) -> Function | None:
        """Remove the producer if its copies do all its work before anything can tell."""
        stages = self.fusion.stages
        between = [stmt for stmt in self.passed.stmts if not any(stmt is each for each in stages)]
        if self.buffer in used_by(block(*between)) or jumps_in(block(self.passed, consumer)):
            return None
        writes = [each for each in new.inside(block(*stages), self.buffer) if each.is_write]
        if not all(self._is_repeated(each, fused, new) for each in writes):
            return None
        unread = var(
            derived_name(fused.function, "unread", ""), self.buffer.dtype, self.buffer.shape
        )
        path = path_to_loop(fused.function, self.fusion.loop.var.name)[: self.fusion.depth + 1]
        stmts = [
            substitute_in(stmt, {self.buffer: unread}) if any(stmt is s for s in stages) else stmt
            for stmt in path[-1].children
        ]
        function = with_replaced(fused.function, path, *stmts)
        function = without_unread(function, [unread, *self.fusion.helpers])
        return None if unread in used_by(function.body) else function

    def _is_repeated(self, write: Access, fused: Fused, new: Dependences) -> bool:
        """Each copy does all the work on the elements that it stores to, so any store will do."""
        return new.exposed([write], fused.copies, self.depth, ordered=False) is None
