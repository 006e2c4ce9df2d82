"""What the automatic schedule needs to know of a nest: its loops, its accesses and their strides.

Strides are measured, with a guess for each symbolic size. They only ever steer a choice between
schedules that are all correct.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from eqsat.ir import DType, Expr, Size, postorder
from eqsat.ir.statements import For, Function, Let, Store
from eqsat.ir.symbols import as_size
from eqsat.lazy import cached_property
from eqsat.loops.costs import index_value, nominal, nominal_count, operator_cost

CACHE_LINE_BYTES = 64
CACHE_BYTES = 1 << 18
LONG_ROW = 64
# What a stride that is only known at run time is taken to exceed a packed one by.
_GAP = 7

# A value for each size, and for each name that is computed from sizes.
Guesses = Mapping[Expr, int]


@dataclass(frozen=True, eq=False)
class Loop:
    """A loop is `reduced` if it combines into one element, and `ordered` if that is a scan."""

    counter: Expr
    extent: Size
    count: int
    reduced: bool
    ordered: bool

    @property
    def name(self) -> str:
        return self.counter.name

    @property
    def is_bounded(self) -> bool:
        return self.counter.bounds[1] is not None


@dataclass(frozen=True, eq=False)
class Access:
    """A load or a store. `strides` has the loops that move it; None is no constant step."""

    buffer: Expr
    indices: tuple[Expr, ...]
    strides: Mapping[Loop, int | None]
    is_store: bool
    combines: bool

    @property
    def item_bytes(self) -> int:
        return self.buffer.dtype.bits // 8

    @cached_property
    def buffer_bytes(self) -> int:
        return nominal_count(self.buffer.shape) * self.item_bytes

    def distance(self, loop: Loop) -> float:
        """How many elements one iteration of a loop moves this access by."""
        stride = self.strides.get(loop, 0)
        return math.inf if stride is None else abs(stride)


class Nest:
    """A nest as lowering writes it: kept loops, then reduced ones, around one run of statements."""

    def __init__(self, function: Function, sizes: Guesses, outermost: For) -> None:
        chain = [outermost]
        while isinstance(last := chain[-1].body.stmts[-1], For):
            chain.append(last)
        body = chain[-1].body.stmts
        stores = [stmt for stmt in body if isinstance(stmt, Store)]
        values = [stmt.value for stmt in body if isinstance(stmt, Let | Store)]
        moved_by = [(store, set(postorder(store.indices))) for store in stores]
        # No subscript need name a loop that runs once, so its place decides whether it is kept.
        kept = [k for k, loop in enumerate(chain) if _is_kept(loop, moved_by)]
        last_kept = max(kept, default=-1)
        self.loops = [
            _loop(loop, moved_by if k > last_kept else [], sizes) for k, loop in enumerate(chain)
        ]
        nodes = postorder(values, stop=lambda node: node.op == "load")
        operations = [node for node in nodes if node.args and node.op != "load"]
        self._values = set(nodes)
        self.operator_cost = sum(map(operator_cost, operations))
        places = [(s.element, True, bool(s.combine)) for s in stores]
        places += [(node, False, False) for node in postorder(values) if node.op == "load"]
        self.accesses = [
            Access(at.args[0], at.args[1:], _strides(function, sizes, at, self.loops), *flags)
            for at, *flags in places
        ]
        dtypes: set[DType] = {node.dtype for node in operations if node.dtype is not DType.INDEX}
        dtypes.update(access.buffer.dtype for access in self.accesses)
        self.item_bytes = max(max(dtype.bits // 8, 4 * dtype.is_float) for dtype in dtypes)
        self.sums_floats = any(s.combine == "add" and s.value.dtype.is_float for s in stores)

    @property
    def name(self) -> str:
        return self.loops[0].name

    @cached_property
    def kept(self) -> list[Loop]:
        return [loop for loop in self.loops if not loop.reduced]

    @cached_property
    def reduced(self) -> list[Loop]:
        return [loop for loop in self.loops if loop.reduced]

    @cached_property
    def iterations(self) -> int:
        return count_of(self.loops)

    @property
    def is_scan(self) -> bool:
        return any(loop.ordered for loop in self.loops)

    @cached_property
    def memory_order(self) -> list[Loop]:
        """The loops from the largest strides to the smallest, by a vote weighted by buffer size."""
        order: list[Loop] = []
        for loop in self.loops:
            place = len(order)
            for earlier in reversed(range(len(order))):
                vote = self._vote(loop, order[earlier])
                is_tied = loop.ordered and order[earlier].ordered
                if vote < 0 or is_tied or self.depends(loop, order[earlier]):
                    break
                place = earlier if vote > 0 else place
            order.insert(place, loop)
        return order

    def _vote(self, loop: Loop, other: Loop) -> int:
        """Positive if a loop should be outside another."""
        vote = 0
        for access in self.accesses:
            ours, theirs = access.distance(loop), access.distance(other)
            if ours and theirs and ours != theirs:
                weight = access.buffer_bytes * (2 if access.is_store else 1)
                vote += weight if ours > theirs else -weight
        return vote

    @cached_property
    def runs(self) -> list[list[Loop]]:
        """The loops in memory order, with those together that every access takes as one."""
        runs: list[list[Loop]] = []
        for loop in self.memory_order:
            if runs and self._continues(runs[-1][-1], loop):
                runs[-1].append(loop)
            else:
                runs.append([loop])
        return runs

    def _continues(self, outer: Loop, inner: Loop) -> bool:
        if outer.reduced != inner.reduced or self.depends(inner, outer):
            return False
        # A counter that is used as a number would cost a division in every lane.
        if inner.count >= LONG_ROW and not self._values.isdisjoint([outer.counter, inner.counter]):
            return False
        steps = [(each.strides.get(outer, 0), each.strides.get(inner, 0)) for each in self.accesses]
        return all(small is not None and large == small * inner.count for large, small in steps)

    def crossing_rows(self, loop: Loop, across: Loop) -> int:
        """How many iterations of a loop to take together where `across` cuts its cache lines.

        That is what happens in a transpose. Lines a power of two apart evict each other, and are
        best used up at once.
        """
        for access in self.accesses:
            gap = access.distance(across) * access.item_bytes
            is_cut = CACHE_LINE_BYTES <= gap < math.inf and access.distance(loop) == 1
            if is_cut and access.buffer_bytes > CACHE_BYTES and not self.depends(across, loop):
                return 32 if gap % 1024 == 0 else max(32 // access.item_bytes, 4)
        return 1

    @staticmethod
    def depends(loop: Loop, other: Loop) -> bool:
        """Whether the extent of one loop varies with another."""
        return isinstance(loop.extent, Expr) and other.counter in postorder([loop.extent])


def count_of(loops: list[Loop]) -> int:
    return nominal_count(loop.count for loop in loops)


def _is_kept(loop: For, moved_by: list[tuple[Store, set[Expr]]]) -> bool:
    *before, last = loop.body.stmts
    holds_starts = isinstance(last, For) and any(isinstance(stmt, Store) for stmt in before)
    return holds_starts or all(loop.var in counters for _, counters in moved_by)


def _loop(loop: For, moved_by: list[tuple[Store, set[Expr]]], sizes: Guesses) -> Loop:
    fixed = [store for store, counters in moved_by if loop.var not in counters]
    extent, last = as_size(loop.stop), loop.var.bounds[1]
    count = max(_samples(postorder([loop.stop]), sizes)[loop.stop], 1) if last is None else last + 1
    return Loop(loop.var, extent, count, bool(fixed), any(not store.combine for store in fixed))


def _strides(
    function: Function, sizes: Guesses, place: Expr, loops: list[Loop]
) -> dict[Loop, int | None]:
    buffer, *indices = place.args
    order, dense = function.layout(buffer)
    axis_strides, stride = {}, 1
    for depth, axis in enumerate(reversed(order)):
        stride *= 1 if depth < dense else _GAP
        axis_strides[axis] = stride
        stride *= nominal(buffer.shape[axis])
    nodes = postorder(indices)

    def offset(counter: Expr, position: int) -> int:
        values = _samples(nodes, {**sizes, counter: position})
        return sum(values[index] * axis_strides[axis] for axis, index in enumerate(indices))

    strides: dict[Loop, int | None] = {}
    is_plain = all(not index.args for index in indices)
    for loop in loops:
        if loop.counter not in nodes:
            continue
        if is_plain:
            strides[loop] = sum(axis_strides[k] for k, i in enumerate(indices) if i is loop.counter)
            continue
        origin = offset(loop.counter, 0)
        step, far = offset(loop.counter, 1) - origin, loop.count - 1
        strides[loop] = step if offset(loop.counter, far) - origin == step * far else None
    return strides


def _samples(nodes: list[Expr], guesses: Guesses) -> dict[Expr, int]:
    """Evaluate indices with the other counters at 0. What depends on data moves without pattern."""
    values: dict[Expr, int] = {}
    for node in nodes:
        operands = [values[arg] for arg in node.args]
        value = guesses.get(node, 0) if node.op == "var" else index_value(node, operands)
        values[node] = (sum(operands) + 2) ** 3 % 10007 if value is None else value
    return values
