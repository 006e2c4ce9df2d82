"""Tile and fuse: computes, inside a loop, just the part of a buffer that each iteration uses."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from eqsat.analysis.dependence.accesses import Access
from eqsat.errors import ScheduleError
from eqsat.ir import Expr, make
from eqsat.ir.names import Names
from eqsat.ir.rewriting import renamed_in, substitute_in
from eqsat.ir.statements import (
    Allocate,
    Block,
    For,
    Free,
    Function,
    If,
    Let,
    Stmt,
    block,
    walk,
)
from eqsat.ir.summaries import bound_in, used_by
from eqsat.loops.rewriting import (
    Path,
    duplicate,
    find_buffer,
    loop_at,
    path_to_loop,
    statements_before,
    with_replaced,
)
from eqsat.loops.scopes import all_of, mentions
from eqsat.loops.slicing import Slice, allocated_by, without_unread, written_by
from eqsat.loops.transforms.buffers import tile_copy
from eqsat.loops.transforms.restriction import Restriction
from eqsat.loops.windows import Region, Tile, Window


def fuse_into(function: Function, buffer: str, loop: str) -> Function:
    """Compute at the start of each iteration the slices of a buffer that the iteration reads.

    Each slice gets a buffer of its own, and the producer goes unless something else reads its
    result. What the producer reads must not change before the loop ends, and the loop must only
    read the buffer.
    """
    fusion = Fusion(function, find_buffer(function, buffer), path_to_loop(function, loop))
    return fusion.cleaned(fusion.in_tiles(shared=False).function)


class Fused(NamedTuple):
    """A function in which the loop starts with `copies` of the producer, which fill `buffers`."""

    function: Function
    copies: list[Stmt]
    buffers: list[Expr]


class Fusion:
    """The statements before a loop that compute a buffer, and ways to repeat them inside it.

    `stages` are those statements, in the block `path[depth]`. `helpers` are the other buffers that
    they work in, which each copy allocates anew.
    """

    def __init__(self, function: Function, buffer: Expr, path: Path) -> None:
        self.function, self.buffer, self.path = function, buffer, path
        self.loop = loop_at(path)
        self.region = Region((*path, self.loop.body))
        self.uses = self.region.uses(buffer)
        if not self.uses:
            raise ScheduleError(f"the loop {self.loop.var.name} does not use {buffer.name}")
        self.depth, self.earlier = producer_block(buffer, path)
        self._names = Names.of(function)
        self._fresh = self._names.fresh
        self._new_names: dict[str, str] = {}  # of what the first copy repeats
        writers = [stmt for stmt in self.earlier if buffer in written_by(stmt)]
        self.helpers = self._helpers(writers)
        own = {buffer, *self.helpers, *(b for stmt in writers for b in allocated_by(stmt))}
        candidates = [stmt for stmt in self.earlier if not own.isdisjoint(written_by(stmt))]
        own.update(each for stmt in candidates for each in allocated_by(stmt))
        cut = Slice(candidates, self._writes_buffer, own.__contains__)
        self.stages, self._producer = cut.sources, block(*cut.stmts)
        self.helpers = [each for each in self.helpers if each in cut.used]

    def _writes_buffer(self, stmt: Stmt) -> bool:
        return self.buffer in stmt.buffers and not isinstance(stmt, Free)

    def _helpers(self, writers: list[Stmt]) -> list[Expr]:
        written = {each for stmt in writers for each in written_by(stmt)} - {self.buffer}
        others = [s for s in self.path[self.depth].children if not any(s is w for w in writers)]
        shared = used_by(Block(tuple(others))) if written else set()
        return [
            stmt.buffer
            for stmt in self.earlier
            if isinstance(stmt, Allocate)
            and stmt.buffer in written
            and not (stmt.buffer.shape and stmt.buffer in shared)
        ]

    def in_tiles(self, *, shared: bool, fill: bool = False) -> Fused:
        """Give each slice a buffer of its own, or if `shared`, all of them one.

        With `fill` a tile starts as a copy of the buffer, for what the producer does not write.
        """
        body: Stmt = self.loop.body
        copies, tiles = list[Stmt](), list[Expr]()
        for uses in [self.uses] if shared else self.region.slices(self.uses):
            name = self._fresh(f"{self.buffer.name}_tile")
            producer, windows = self._restricted(uses)
            stores = Region((producer,)).uses(self.buffer)
            tile = Tile.of(name, self.buffer, windows, self.region.facts, [*uses, *stores])
            copies.append(Allocate(tile.buffer))
            if fill:
                copies.append(tile_copy(tile, self.buffer, "in", self._names, inward=True))
            copies += tile.instead_of(self.buffer, producer).stmts
            body = self._reading(tile, uses, body)
            tiles.append(tile.buffer)
            self._new_names.setdefault(self.buffer.name, name)
        return self._fused(copies, body, tiles)

    def in_place(self) -> Fused:
        """Fill the buffer itself, in the first iteration that uses each part of it."""
        producer, windows = self._restricted(self.uses)
        ends = [end for window in windows for end in window[:2] if end is not None]
        around = [stmt for stmt in self.path[self.depth :] if isinstance(stmt, For)]
        named = [s for each in self.path[self.depth + 1 :] for s in each.children]
        for stmt in reversed(named):
            if isinstance(stmt, Let) and any(mentions(end, [stmt.var]) for end in ends):
                ends.append(stmt.value)
        repeating = [each for each in around if not any(mentions(end, [each.var]) for end in ends)]
        if repeating:
            is_first = all_of([make("eq", [each.var, each.start]) for each in repeating])
            producer = block(If(is_first, producer))
        return self._fused(list(producer.stmts), self.loop.body, [self.buffer])

    def _fused(self, copies: list[Stmt], body: Stmt, buffers: list[Expr]) -> Fused:
        loop = replace(self.loop, body=block(*copies, body))
        return Fused(with_replaced(self.function, self.path, loop), copies, buffers)

    def _restricted(self, uses: Sequence[Access]) -> tuple[Block, list[Window]]:
        """Return a copy of the producer that computes what some uses need, and its windows."""
        producer = block(*map(Allocate, self.helpers), self._producer)
        bound = dict.fromkeys(each.name for each in bound_in(producer))
        names = {name: self._fresh(f"{name}_tile") for name in bound}
        self._new_names = names | self._new_names
        producer = duplicate(producer, names)
        restriction = Restriction(self.buffer, self.region.facts)
        windows = self.region.windows(self.buffer, uses)
        for axis, window in enumerate(windows):
            narrower = restriction.along(producer, axis, window)
            if narrower is None:
                windows[axis] = Window.whole(self.buffer.shape[axis])
            producer = narrower or producer
        return restriction.normalized(producer), windows

    def _reading(self, tile: Tile, uses: Sequence[Access], body: Stmt) -> Stmt:
        if len(uses) == len(self.uses):
            return tile.instead_of(self.buffer, body)
        return substitute_in(
            body, {use.element: tile.element(use.element.args[1:]) for use in uses}
        )

    def cleaned(self, function: Function) -> Function:
        """Remove the producer if nothing needs it now, and let its first copy take its names."""
        return self.renamed(without_unread(function, [self.buffer, *self.helpers]))

    def renamed(self, function: Function) -> Function:
        stmts = [stmt for stmt in walk(function.body) if stmt.binds]
        taken = {each.name for stmt in stmts for each in stmt.binds}
        taken.update(each.name for each in function.params)
        names = {new: old for old, new in self._new_names.items() if old not in taken}
        for stmt in stmts:
            # What is left of a loop may only check subscripts, and is then of no interest.
            name = stmt.binds[0].name
            is_left = isinstance(stmt, For) and name in self._new_names
            if is_left and not written_by(stmt):
                names |= {name: self._fresh(f"{name}_check"), self._new_names[name]: name}
        return replace(function, body=renamed_in(function.body, names))


def producer_block(buffer: Expr, path: Path) -> tuple[int, Sequence[Stmt]]:
    """Find the innermost block on a path that writes a buffer before the path goes on."""
    for depth in reversed(range(len(path) - 1)):
        earlier = statements_before(path[: depth + 2])
        if any(buffer in written_by(stmt) for stmt in earlier):
            return depth, earlier
    raise ScheduleError(f"nothing writes {buffer.name} before the loop {loop_at(path).var.name}")
