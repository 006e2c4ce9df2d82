"""Finds the neighbouring nests that can run tile by tile together, and the axes to tile them on."""

from dataclasses import dataclass, field

from eqsat.analysis.dependence.quick import Slice, slices
from eqsat.loops.auto.nests import Access, Loop, Nest

# A tile that cuts across rows still takes this much of each, so that prefetching works.
LEAST_RUN_BYTES = 1024
LEAST_TILES = 8
# A nest with this many times fewer iterations than another is not worth a worse order for that one.
LIGHTER = 8
MAX_NESTS = 24

# One kept loop of each nest in a group. Different iterations of it touch different elements.
Axis = dict[Nest, Loop]


@dataclass
class Group:
    """Nests in their order, and the axes that they share, outermost first.

    `producers` are computed anew for each tile, the last first; a tile then has `least_rows`.
    """

    nests: list[Nest]
    axes: list[Axis]
    producers: list[Nest] = field(default_factory=list)
    least_rows: int = 1

    @classmethod
    def of(cls, nest: Nest) -> "Group":
        kept = [loop for loop in nest.memory_order if not loop.reduced]
        return cls([nest], [{nest: loop} for loop in kept])

    @property
    def heaviest(self) -> Nest:
        return max(self.nests, key=lambda nest: nest.iterations)

    def best_tile(self, axis: Axis, run_bytes: int) -> int:
        """The fewest iterations that give long runs of memory, while enough tiles are left."""
        count, least = next(iter(axis.values())).count, self.least_tile(axis)
        others = self.tile_count() // max(count // least, 1)
        return max(least, min(self.least_tile(axis, run_bytes), count // -(-LEAST_TILES // others)))

    def least_tile(self, axis: Axis, run_bytes: int = LEAST_RUN_BYTES) -> int:
        """The fewest iterations of an axis that a tile should take."""
        least = self.least_rows
        for nest, loop in axis.items():
            shared = [each[nest] for each in self.axes]
            outer = nest.memory_order[: nest.memory_order.index(loop)]
            if any(each not in shared for each in outer):
                widest = max(nest.accesses, key=lambda access: access.buffer_bytes)
                step = max(widest.distance(loop), 1) * widest.item_bytes
                least = max(least, int(run_bytes // step))
            least = max(least, nest.crossing_rows(loop, nest.memory_order[-1]))
        return least

    def joined(self, nest: Nest) -> "Group | None":
        """Return the group with one more nest, or None if that would be wrong or slower."""
        free = [loop for loop in nest.memory_order if not loop.reduced]
        axes: list[Axis] = []
        for axis in self.axes:
            loop = next((each for each in free if _can_share(axis, nest, each)), None)
            if loop is not None:
                free.remove(loop)
                axes.append({**axis, nest: loop})
        if not axes or self.producers or len(self.nests) >= MAX_NESTS:
            return None
        group = Group([*self.nests, nest], axes)
        leader = group.heaviest
        axes.sort(key=lambda axis: leader.memory_order.index(axis[leader]))
        return group if self._gains_by(nest, group) else None

    def _gains_by(self, nest: Nest, group: "Group") -> bool:
        ours, theirs = self.heaviest.iterations, nest.iterations
        alone = self if ours >= theirs else Group.of(nest)
        leader = alone.heaviest
        if group.tile_count() < min(LEAST_TILES, alone.tile_count()):
            return False
        keeps_order = group.axes[0][leader] is alone.axes[0][leader]
        if max(ours, theirs) >= LIGHTER * min(ours, theirs):
            return keeps_order
        written = {a.buffer for each in self.nests for a in each.accesses if a.is_store}
        if any(access.buffer in written for access in nest.accesses):
            return True
        return keeps_order and all(
            group.axes[0][each] is Group.of(each).axes[0][each] for each in (self.heaviest, nest)
        )

    def tile_count(self) -> int:
        count = 1
        for axis in self.axes:
            count *= max(next(iter(axis.values())).count // self.least_tile(axis), 1)
        return count


def _can_share(axis: Axis, nest: Nest, loop: Loop) -> bool:
    """Whether each buffer that one side writes is cut by the loops in one and the same way."""
    if next(iter(axis.values())).extent != loop.extent:
        return False
    loops = {**axis, nest: loop}
    for buffer in dict.fromkeys(access.buffer for access in nest.accesses):
        users = [(each, a) for each in loops for a in each.accesses if a.buffer is buffer]
        is_shared = any(user is not nest for user, _ in users)
        if is_shared and any(access.is_store for _, access in users):
            cuts = [slices_of(access, user, loops[user]) for user, access in users]
            if not set.intersection(*cuts):
                return False
    return True


def slices_of(access: Access, nest: Nest, loop: Loop) -> set[Slice]:
    return slices(access.indices, loop.counter, {each.counter for each in nest.loops})
