"""Finds the nests to compute inside a consumer's tiles, each with a halo of extra rows."""

from collections import Counter
from collections.abc import Sequence

from eqsat.ir import Expr
from eqsat.ir.statements import Stmt
from eqsat.loops.auto.groups import Group, slices_of
from eqsat.loops.auto.nests import CACHE_BYTES, Loop, Nest
from eqsat.loops.auto.tiles import is_worth_tiling
from eqsat.loops.costs import MAX_HALO

# A tile has this many rows for each row of halo, which its neighbour computes too.
ROWS_PER_HALO = 6
LEAST_TILES = 4

# For each nest: the loop over its rows, and the first and last row that row 0 of the tile needs.
_Reach = dict[Nest, tuple[Loop, int, int]]


def stencil_group(
    consumer: Nest, earlier: Sequence[Nest | Stmt], users: Counter[Expr]
) -> Group | None:
    """Return a consumer with the run of producers just before it, if it reads them with a halo."""
    rows = consumer.memory_order[0]
    group = Group([consumer], [{consumer: rows}])
    if rows.reduced or not is_worth_tiling(group):
        return None
    reach: _Reach = {consumer: (rows, 0, 0)}
    for nest in reversed(earlier):
        found = _reach_of(nest, reach, users) if isinstance(nest, Nest) else None
        if not isinstance(nest, Nest) or found is None:
            break
        halo = found[2] - found[1]
        if halo > MAX_HALO or rows.count < halo * ROWS_PER_HALO * LEAST_TILES:
            break
        reach[nest] = found
        group.producers.append(nest)
        group.least_rows = max(group.least_rows, halo * ROWS_PER_HALO)
    return group if group.least_rows > 1 else None


def _reach_of(nest: Nest, reach: _Reach, users: Counter[Expr]) -> tuple[Loop, int, int] | None:
    store, *others = nest.accesses
    rows = nest.memory_order[0]
    if nest.reduced or store.buffer_bytes <= CACHE_BYTES or rows.counter not in store.indices:
        return None
    overwritten = {a.buffer for each in reach for a in each.accesses if a.is_store} | {store.buffer}
    if any(access.is_store or access.buffer in overwritten for access in others):
        return None
    reads = [(each, a) for each in reach for a in each.accesses if a.buffer is store.buffer]
    if not reads or users[store.buffer] != 1 + len(dict(reads)):
        return None
    axis = store.indices.index(rows.counter)
    ends: list[int] = []
    for reader, access in reads:
        loop, first, last = reach[reader]
        shifts = [s.offset for s in slices_of(access, reader, loop) if s[:2] == (axis, 1)]
        if access.is_store or not shifts or shifts[0].op != "const":
            return None
        ends += first + shifts[0].value, last + shifts[0].value
    return rows, min(ends), max(ends)
