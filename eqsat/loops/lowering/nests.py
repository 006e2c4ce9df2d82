"""Gathers writes into loop nests, puts the nests in order, and writes them out as statements."""

import heapq
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

from eqsat.ir import DType, Expr, identity, make, postorder, var
from eqsat.ir.sizes import size_expr
from eqsat.ir.statements import Block, ExternalCall, For, Let, Stmt, Store
from eqsat.loops.costs import nominal_count
from eqsat.loops.indices import ZERO, counter
from eqsat.loops.lowering.pieces import Write
from eqsat.loops.lowering.spaces import Space
from eqsat.loops.lowering.storage import may_fail
from eqsat.loops.names import Names
from eqsat.loops.rewriting import loads_in, neutral, replaced

# More streams than this overwhelm the registers and the prefetcher.
MAX_WRITES_PER_NEST = 12
LOOP_LETTERS = "ijklmnpqrs"


@dataclass(eq=False)
class Nest:
    """Writes that share their loops, or else one external call."""

    writes: list[Write] = field(default_factory=list)
    call: ExternalCall | None = None
    read: set[Expr] = field(default_factory=set)
    written: set[Expr] = field(default_factory=set)

    @property
    def space(self) -> Space:
        return self.writes[0].space

    @property
    def reduced(self) -> tuple[bool, ...]:
        return max(write.reduced for write in self.writes)

    def follows(self, earlier: "Nest") -> bool:
        """Whether this nest has to stay after an earlier one."""
        return bool(earlier.written & (self.read | self.written) or earlier.read & self.written)


def call_nest(call: ExternalCall) -> Nest:
    read = {node for node in postorder(call.args) if node.op == "var"}
    return Nest(call=call, read=read, written=set(call.outputs))


def add_write(nests: list[Nest], write: Write, in_place: Collection[Expr]) -> None:
    """Put a write in the earliest nest that can take it and gains by it, or else in a new one."""
    alone = _nest_of(write)
    home: tuple[Nest, Write] | None = None
    for nest in reversed(nests):
        if (joined := _joined(nest, write, alone, in_place)) is not None:
            home = nest, joined
        if alone.follows(nest):
            break
    if home is None:
        nests.append(alone)
    else:
        nest, write = home
        nest.writes.append(write)
        nest.read |= alone.read if write is alone.writes[0] else _nest_of(write).read
        nest.written |= alone.written


def _nest_of(write: Write) -> Nest:
    read = {load.args[0] for load in loads_in([write.value])}
    return Nest([write], None, read, {write.job.target})


def _joined(nest: Nest, write: Write, alone: Nest, in_place: Collection[Expr]) -> Write | None:
    """Return the write as it would stand in a nest, or None if it cannot or should not join."""
    if nest.call or nest.space is not write.space:
        return None
    if len(nest.writes) >= MAX_WRITES_PER_NEST and not _builds_on(write, nest.writes[-1]):
        return None
    target = write.job.target
    for other in nest.writes:
        if other.job.running or write.job.running:
            return None
        if other.job.combiner and write.job.combiner and other.reduced != write.reduced:
            return None
        if other.job.target is target and (write.job.combiner or _may_overlap(write, other)):
            return None
    if write.space.extents and (nest.read | nest.written).isdisjoint(alone.read | alone.written):
        return None
    # An argument that is updated in place is always read for its old values.
    fresh = (alone.read & nest.written).difference(in_place)
    if not fresh:
        return write
    stored = {
        make("load", [other.job.target, *other.indices]): other.value
        for other in nest.writes
        if other.job.target in fresh and not other.job.combiner
    }
    if any(load.args[0] in fresh and load not in stored for load in loads_in([write.value])):
        return None
    return replace(write, value=replaced([write.value], stored)[0])


def _builds_on(write: Write, other: Write) -> bool:
    """Whether a write would have to repeat the other's work, if they were in different nests."""
    theirs = {n for n in postorder([other.value], _is_load) if n.args and not _is_load(n)}
    return not theirs.isdisjoint(postorder([write.value], lambda n: n in theirs or _is_load(n)))


def _is_load(node: Expr) -> bool:
    return node.op == "load"


def _may_overlap(write: Write, other: Write) -> bool:
    """Whether two plain writes to one buffer may reach the same element."""
    if write.job is other.job or write.job.disjoint:
        return False
    pairs = zip(write.indices, other.indices, strict=True)
    return not any(a.op == b.op == "const" and a is not b for a, b in pairs)


def without_dead_writes(nests: Sequence[Nest], kept: Collection[Expr]) -> list[Nest]:
    """Drop the writes whose only readers took their values straight from the same nest."""
    live = set(kept)
    result: list[Nest] = []
    for nest in reversed(nests):
        nest.writes = [write for write in nest.writes if write.job.target in live]
        if nest.writes or nest.call:
            nest.written = nest.written if nest.call else nest.written & live
            live |= nest.read
            result.append(nest)
    return result[::-1]


def in_fusion_order(nests: Sequence[Nest]) -> list[Nest]:
    """Run small nests as early as they can, so that large ones over the same rows are adjacent."""
    work = [nominal_count(nest.space.extents) if nest.writes else 0 for nest in nests]
    rows = [nest.space.extents[:1] if nest.writes else () for nest in nests]
    heaviest: dict[object, int] = {}
    for row, amount in zip(rows, work, strict=True):
        heaviest[row] = max(heaviest.get(row, 0), amount)
    waits = [0] * len(nests)
    followers: list[list[int]] = [[] for _ in nests]
    users: dict[Expr, list[int]] = {}
    for number, nest in enumerate(nests):
        touched = nest.read | nest.written
        for earlier in sorted({user for buffer in touched for user in users.get(buffer, ())}):
            if nest.follows(nests[earlier]):
                followers[earlier].append(number)
                waits[number] += 1
        for buffer in touched:
            users.setdefault(buffer, []).append(number)
    ready = sorted((heaviest[rows[k]], k) for k in range(len(nests)) if not waits[k])
    ordered: list[Nest] = []
    while ready:
        _, number = heapq.heappop(ready)
        ordered.append(nests[number])
        for follower in followers[number]:
            waits[follower] -= 1
            if not waits[follower]:
                heapq.heappush(ready, (heaviest[rows[follower]], follower))
    return ordered


def carry_of(write: Write) -> tuple[Expr, ...]:
    """Return the indices of the running total of a scan, or of the result of a reduction."""
    return tuple(index for axis, index in enumerate(write.indices) if axis not in write.job.axes)


def statements(nest: Nest, suffix: str, carries: dict[Expr, Expr], names: Names) -> list[Stmt]:
    """Write a nest out: the kept loops, the start of each reduction, then the reduced loops."""
    if nest.call:
        return [nest.call]
    space = nest.space
    renamed = {
        old: counter(names.fresh(LOOP_LETTERS[loop % len(LOOP_LETTERS)] + suffix), extent)
        for loop, (old, extent) in enumerate(zip(space.counters, space.extents, strict=True))
    }
    lets, values = _shared_values([write.value for write in nest.writes], renamed, names)
    starts: list[Stmt] = []
    body: list[Stmt] = [*lets]
    for write, value in zip(nest.writes, values, strict=True):
        write = replace(write, indices=tuple(replaced(write.indices, renamed)), value=value)
        start, stores = _stores(write, carries)
        starts += start * write.starts
        body += stores
    loops = list(zip(renamed.values(), space.extents, nest.reduced, strict=True))
    for is_reduced, before in ((True, starts), (False, [])):
        for loop_counter, extent, flag in reversed(loops):
            if flag == is_reduced:
                body = [For(loop_counter, ZERO, size_expr(extent), Block(tuple(body)))]
        body = before + body
    return body


def _stores(write: Write, carries: dict[Expr, Expr]) -> tuple[list[Stmt], list[Stmt]]:
    """Return the store that starts a combination, and those of the innermost loop."""
    job, dtype = write.job, write.value.dtype
    if job.combiner is None:
        return [], [Store(job.target, write.indices, write.value)]
    kept = carry_of(write)
    if not job.running:
        start = Store(job.target, kept, identity(job.combiner, dtype))
        return [start], [Store(job.target, kept, write.value, job.combiner)]
    first = neutral(job.combiner, dtype)
    carry = carries[job.target]
    total = make("load", [carry, *kept])
    update = Store(carry, kept, make(job.combiner, [total, write.value]))
    return [Store(carry, kept, first)], [update, Store(job.target, write.indices, total)]


def _shared_values(
    values: list[Expr], renamed: dict[Expr, Expr], names: Names
) -> tuple[list[Let], list[Expr]]:
    """Name what is used twice. With several stores, every load comes before the first of them."""
    nodes = postorder(values)
    uses = Counter([*values, *(arg for node in nodes for arg in node.args)])
    if len(values) > 1:
        uses.update(value for value in values[1:] if value.args)
    new, lets = dict(renamed), list[Let]()
    # Where a size chooses between regions, the loads of the other one may be out of range.
    choices = [
        n for n in nodes if n.op == "where" and n.args[0].op == "ge" and n.args[0].args[1] is ZERO
    ]
    fallible = set(loads_in(branch for choice in choices for branch in choice.args[1:]))
    for node in nodes:
        if not node.args:
            continue
        args = tuple([new.get(arg, arg) for arg in node.args])
        new[node] = node if args == node.args else make(node.op, args, node.attrs)
        if _may_fail_here(node, fallible):
            fallible.add(node)
        is_root = node in values
        is_cheap = node.dtype is DType.INDEX or node.op == "load"
        if uses[node] > 1 and (is_root or not (is_cheap or node in fallible)):
            name = var(names.fresh("v"), node.dtype)
            lets.append(Let(name, new[node]))
            new[node] = name
    return lets, [new.get(value, value) for value in values]


def _may_fail_here(node: Expr, fallible: set[Expr]) -> bool:
    """A name is evaluated at once, even if only a branch of a `where` would have needed it."""
    if node.op == "load":
        return any(index.op == "wrap_index" for index in node.args)
    return may_fail(node) or not fallible.isdisjoint(node.args)
