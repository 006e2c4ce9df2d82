"""Runs a group of nests tile by tile, on threads, with their temporaries shrunk to one tile."""

from collections.abc import Collection

from eqsat.ir import Expr, Size, make
from eqsat.ir.sizes import product, size_expr
from eqsat.loops import transforms
from eqsat.loops.auto.groups import LIGHTER, Axis, Group
from eqsat.loops.auto.nests import Nest
from eqsat.loops.auto.recorder import Recorder, names_of
from eqsat.loops.indices import ONE

# Iterations of its heaviest nest in one tile. Several passes over a tile should stay in the first
# cache, and be short enough that memory stays busy; one pass need only hide the cost of starting.
FUSED_TILE = 1 << 10
COSTLY_TILE = 1 << 12
PLAIN_TILE = 1 << 14
# What a tile that cuts across rows takes of each, if there are rows enough.
FUSED_RUN_BYTES = 1 << 12
PLAIN_RUN_BYTES = 1 << 14
WIDEST_VECTOR = 64
# With this many tiles along the first axis, the threads need no others.
ENOUGH_TILES = 32


def _has_passes(group: Group) -> bool:
    most = group.heaviest.iterations
    return sum(LIGHTER * nest.iterations > most for nest in group.nests) > 1


def _target(group: Group) -> int:
    if _has_passes(group):
        return FUSED_TILE
    return COSTLY_TILE if group.heaviest.operator_cost > 30 else PLAIN_TILE


def is_worth_tiling(group: Group) -> bool:
    return bool(group.axes) and group.heaviest.iterations > 2 * max(_target(group), COSTLY_TILE)


def tile(recorder: Recorder, group: Group, private: Collection[Expr]) -> dict[Nest, str | None]:
    """Return the outermost loop that each nest has left inside a tile."""
    factors = _factors(group)
    tiled = [(axis, n) for axis, n in zip(group.axes, factors, strict=False) if n is not None]
    leaders: dict[Nest, str | None] = {}
    outer: list[list[str]] = []
    for nest in group.nests:
        order, tile_loops = names_of(nest.kept), []
        for axis, factor in tiled:
            name = axis[nest].name
            halves = (name,) if factor == 1 else recorder.split(name, factor)
            order[order.index(name) : order.index(name) + 1] = halves
            tile_loops.append(halves[0])
        inner = [name for name in order if name not in tile_loops]
        recorder.reorder(order, tile_loops + inner)
        leaders[nest] = next(iter(inner + names_of(nest.reduced)), None)
        outer.append(tile_loops)
    if not tiled:
        return leaders
    for loops in zip(*outer, strict=True) if len(outer) > 1 else ():
        recorder.apply(transforms.fuse, *loops)
    for buffer in private:
        recorder.apply(transforms.compress, buffer.name)
    for nest in group.producers:
        recorder.apply(transforms.fuse_into, nest.accesses[0].buffer.name, outer[0][-1])
        leaders[nest] = nest.name
    first_axis, first_factor = tiled[0]
    first = first_axis[group.heaviest]
    is_enough = first.is_bounded and first_factor == 1 and first.count >= ENOUGH_TILES
    shared = recorder.flatten(outer[0][:1] if is_enough else outer[0], keep_names=True)
    recorder.apply(transforms.parallel, shared)
    return leaders


def _factors(group: Group) -> list[Size | None]:
    """Return how many iterations of each leading axis a tile takes; None is all of them."""
    leader, target = group.heaviest, _target(group)
    inside = list(leader.loops)
    factors: list[Size | None] = []
    for axis in group.axes:
        inside.remove(axis[leader])
        below = product(_longest(loop.extent, loop.count, loop.is_bounded) for loop in inside)
        # After a tile size that is found at run time, one more axis covers rows that are very long.
        follows_symbolic = bool(factors) and isinstance(factors[-1], Expr)
        if follows_symbolic and axis[leader].is_bounded:
            break
        factors.append(_factor(group, axis, target, below))
        if follows_symbolic or (isinstance(below, int) and below <= target):
            break
    return factors


def _longest(extent: Size, count: int, is_bounded: bool) -> Size:
    return count if is_bounded else extent


def _factor(group: Group, axis: Axis, target: int, below: Size) -> Size | None:
    run_bytes = FUSED_RUN_BYTES if _has_passes(group) else PLAIN_RUN_BYTES
    loop, least = axis[group.heaviest], group.best_tile(axis, run_bytes)
    if isinstance(below, Expr):
        if loop.count < ENOUGH_TILES and least == 1 and axis is not group.axes[-1]:
            return 1
        share = size_expr(target) // make("max", [below, ONE])
        return make("max", [share, size_expr(least)])
    factor = max(target // max(below, 1), least, 1)
    if not isinstance(loop.extent, int):
        return factor if factor < WIDEST_VECTOR else factor // WIDEST_VECTOR * WIDEST_VECTOR
    if factor >= loop.count:
        return None
    # A factor that divides the extent leaves no short last tile to compile.
    unit = WIDEST_VECTOR if factor >= 4 * WIDEST_VECTOR else 8 if factor >= 16 else 1
    unit = max(unit, min(1 << least.bit_length() - 1, WIDEST_VECTOR))
    choices = range(factor // unit * unit, max(factor // 2, least - 1, 0), -unit)
    return next((each for each in choices if loop.count % each == 0), factor // unit * unit)
