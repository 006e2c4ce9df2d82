"""Steps that give a buffer a copy, or a smaller shape."""

from collections.abc import Sequence
from dataclasses import replace

from eqsat.errors import ScheduleError
from eqsat.ir import Expr, make
from eqsat.ir.names import Names
from eqsat.ir.sizes import size_expr
from eqsat.ir.statements import (
    Allocate,
    Block,
    For,
    Free,
    Function,
    Stmt,
    Store,
    block,
    transform,
)
from eqsat.ir.summaries import used_by
from eqsat.loops.indices import ONE, ZERO, counter, plus
from eqsat.loops.rewriting import Path, find_buffer, loop_at, path_to_loop, with_replaced
from eqsat.loops.simplifying import simplified
from eqsat.loops.slicing import written_by
from eqsat.loops.windows import Region, Tile, Window


def cache_read(
    function: Function,
    buffer: str,
    loop: str,
    axes: Sequence[int] | None = None,
    *,
    name: str | None = None,
) -> Function:
    """Copy what a loop reads of a buffer, with its axes in the order `axes`, and read the copy."""
    path, source = path_to_loop(function, loop), find_buffer(function, buffer)
    if source in written_by(path[-1]):
        raise ScheduleError(f"cannot cache the reads of {buffer}: {loop} also writes it")
    names = Names.of(function)
    tile = _tile_for(path, source, name or names.fresh(f"{buffer}_copy"), axes)
    # An axis that is stored whole is copied whole, which keeps the loops of the copy simple.
    windows = [
        Window.whole(n) if window.origin is ZERO and window.size == n else window
        for window, n in zip(tile.windows, source.shape, strict=True)
    ]
    filling = tile_copy(tile._replace(windows=windows), source, "", names, inward=True)
    inner = tile.instead_of(source, path[-1])
    return with_replaced(function, path, Allocate(tile.buffer), filling, inner)


def cache_write(
    function: Function,
    buffer: str,
    loop: str,
    axes: Sequence[int] | None = None,
    *,
    name: str | None = None,
    fill: bool = True,
) -> Function:
    """Let a loop work on a copy of its part of a buffer, and store that back afterwards.

    Without `fill` the copy starts empty, so the loop has to write all of it before reading any.
    """
    path, target = path_to_loop(function, loop), find_buffer(function, buffer)
    if target not in written_by(path[-1]):
        raise ScheduleError(f"cannot cache the writes of {buffer}: {loop} does not write it")
    names = Names.of(function)
    tile = _tile_for(path, target, name or names.fresh(f"{buffer}_copy"), axes)
    before = [tile_copy(tile, target, "in", names, inward=True)] if fill else []
    after = tile_copy(tile, target, "out", names, inward=False)
    inner = tile.instead_of(target, path[-1])
    return with_replaced(function, path, Allocate(tile.buffer), *before, inner, after)


def _tile_for(path: Path, buffer: Expr, name: str, axes: Sequence[int] | None) -> Tile:
    if axes is not None and sorted(axes) != list(range(buffer.ndim)):
        raise ScheduleError(f"{tuple(axes)} is not an order of the axes of {buffer.name}")
    region, loop = Region(path), loop_at(path).var.name
    uses = region.uses(buffer)
    if not uses or any(use.indices is None for use in uses):
        raise ScheduleError(
            f"cannot cache {buffer.name}: {loop} does not use it element by element"
        )
    return Tile.of(name, buffer, region.windows(buffer, uses), region.facts, uses, axes)


def tile_copy(tile: Tile, whole: Expr, stem: str, names: Names, *, inward: bool) -> Stmt:
    """Return the nest that copies a tile from the buffer that it is part of, or else back."""
    loops: dict[int, For] = {}
    indices: list[Expr] = []
    for axis, (window, size) in enumerate(zip(tile.windows, whole.shape, strict=True)):
        start, count = ZERO, size_expr(size)
        if window.first is not None and window.last is not None:
            start = simplified(make("max", [window.first, ZERO]), tile.facts)
            count = simplified(make("min", [window.last + 1, count]) - start, tile.facts)
        if count is not ONE:
            name = names.fresh(f"{tile.buffer.name}_{stem}{axis}")
            loops[axis] = For(counter(name, count), ZERO, count, Block())
        indices.append(plus(start, loops[axis].var) if axis in loops else start)
    places = [tile.element(indices), make("load", [whole, *indices])]
    target, source = places if inward else reversed(places)
    nest: Stmt = Store.to(target, source)
    order = [*(axis for axis in loops if axis not in tile.axes), *tile.axes]
    for axis in reversed([axis for axis in order if axis in loops]):
        nest = replace(loops[axis], body=block(nest))
    return nest


def compress(function: Function, buffer: str) -> Function:
    """Shrink a buffer to what one iteration needs, of the innermost loop that holds all its uses.

    No value may pass through the buffer from one iteration of that loop to another.
    """
    old = find_buffer(function, buffer)
    if old in function.params:
        raise ScheduleError(f"cannot compress {buffer}: it is an argument")
    function = without_lifetime(function, old)
    return localize(function, innermost_loop_using(function, old), old, buffer)


def localize(function: Function, path: Path, buffer: Expr, name: str) -> Function:
    """Give each iteration of a loop a buffer `name` of its own, in the place of another."""
    loop = loop_at(path)
    region = Region((*path, loop.body))
    uses = region.uses(buffer)
    tile = Tile.of(name, buffer, region.windows(buffer, uses), region.facts, uses)
    body = block(Allocate(tile.buffer), tile.instead_of(buffer, loop.body))
    return with_replaced(function, path, replace(loop, body=body))


def without_lifetime(function: Function, buffer: Expr) -> Function:
    def kept(stmt: Stmt) -> Stmt | None:
        return block() if isinstance(stmt, Allocate | Free) and stmt.buffer is buffer else None

    return replace(function, body=transform(function.body, kept))


def innermost_loop_using(function: Function, buffer: Expr) -> Path:
    path: Path = (function.body,)
    while len(users := [each for each in path[-1].children if buffer in used_by(each)]) == 1:
        path += (users[0],)
    while path and not isinstance(path[-1], For):
        path = path[:-1]
    if not path:
        raise ScheduleError(f"cannot compress {buffer.name}: no one loop holds all its uses")
    return path
