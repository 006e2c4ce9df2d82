"""Gathers writes into loop nests, and puts the nests in order."""

import heapq
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

from eqsat.ir import Expr, make, postorder, substitute
from eqsat.ir.statements import ExternalCall
from eqsat.loops.costs import nominal_count
from eqsat.loops.lowering.graph import MAX_FORMULA_DEPTH
from eqsat.loops.lowering.pieces import Write
from eqsat.loops.lowering.spaces import Space
from eqsat.loops.rewriting import loads_in

# More streams than this overwhelm the registers and the prefetcher.
MAX_WRITES_PER_NEST = 12
# How many of the latest nests a write tries to join.
MAX_NESTS_TRIED = 64


@dataclass(eq=False)
class Nest:
    """Writes that share their loops, or else one external call."""

    writes: list[Write] = field(default_factory=list)
    call: ExternalCall | None = None
    read: set[Expr] = field(default_factory=set)
    written: set[Expr] = field(default_factory=set)
    # The nodes of its formulas, and the operators that the last write added or built on.
    nodes: set[Expr] = field(default_factory=set)
    latest: set[Expr] = field(default_factory=set)

    @property
    def space(self) -> Space:
        return self.writes[0].space

    @property
    def reduced(self) -> tuple[bool, ...]:
        return max(write.reduced for write in self.writes)

    def parts_of(self, value: Expr) -> list[Expr]:
        """List a formula's nodes, without entering loads or what this nest computes already."""
        return postorder([value], lambda node: node.op == "load" or node in self.nodes)

    def add(self, write: Write, read: Collection[Expr]) -> None:
        self.latest = {n for n in self.parts_of(write.value) if n.args and n.op != "load"}
        self.nodes |= self.latest
        self.writes.append(write)
        self.read.update(read)
        self.written.add(write.job.target)


class Gatherer:
    """Collects writes and calls into `nests`. The arguments `in_place` are among those written."""

    def __init__(self, in_place: Collection[Expr]) -> None:
        self.nests: list[Nest] = []
        self._in_place = in_place
        self._reads: dict[Expr, frozenset[Expr]] = {}

    def add_call(self, call: ExternalCall) -> None:
        read = {node for node in postorder(call.args) if node.op == "var"}
        self.nests.append(Nest(call=call, read=read, written=set(call.outputs)))

    def add_write(self, write: Write) -> None:
        """Put a write in the earliest nest that can take it and gains by it, or in a new one."""
        read, target = self._buffers_in(write.value), write.job.target
        home: tuple[Nest, Write] | None = None
        for nest in reversed(self.nests[-MAX_NESTS_TRIED:]):
            if _suits(nest, write, read) and (joined := self._joined(nest, write, read)):
                home = nest, joined
            if target in nest.read or target in nest.written or not read.isdisjoint(nest.written):
                break
        if home is None:
            self.nests.append(Nest())
        nest, write = home or (self.nests[-1], write)
        nest.add(write, self._buffers_in(write.value))

    def _buffers_in(self, value: Expr) -> frozenset[Expr]:
        """Each node is visited once, as the formulas of an unrolled loop hold one another."""
        reads = self._reads
        for node in postorder([value], stop=reads.__contains__):
            if node not in reads:
                found = frozenset(node.args[:1] if node.op == "load" else ())
                for theirs in map(reads.__getitem__, node.args):
                    found = theirs if found <= theirs else found | theirs
                reads[node] = found
        return reads[value]

    def _joined(self, nest: Nest, write: Write, read: frozenset[Expr]) -> Write | None:
        """Give a write the values that the nest stores, in place of its loads, if they match."""
        # An argument that is updated in place is always read for its old values.
        fresh = {each for each in read & nest.written if each not in self._in_place}
        if not fresh:
            return write
        if len(nest.nodes) >= MAX_FORMULA_DEPTH and write.space.extents:
            return None
        stored = {
            make("load", [other.job.target, *other.indices]): other.value
            for other in nest.writes
            if other.job.target in fresh and not other.job.combiner
        }
        if any(load.args[0] in fresh and load not in stored for load in loads_in([write.value])):
            return None
        return replace(write, value=substitute([write.value], stored)[0])


def _suits(nest: Nest, write: Write, read: frozenset[Expr]) -> bool:
    """Whether a write can share the loops of a nest, and gains by it."""
    if nest.call or nest.space is not write.space:
        return False
    # In another nest, a write that builds on the last one would have to repeat its work.
    is_full = len(nest.writes) >= MAX_WRITES_PER_NEST
    if is_full and nest.latest.isdisjoint(nest.parts_of(write.value)):
        return False
    touched = read | {write.job.target}
    if write.space.extents and touched.isdisjoint(nest.read) and touched.isdisjoint(nest.written):
        return False
    return not any(_clash(write, other) for other in nest.writes)


def _clash(write: Write, other: Write) -> bool:
    if other.job.running or write.job.running:
        return True
    if other.job.combiner and write.job.combiner and other.reduced != write.reduced:
        return True
    is_same_buffer = other.job.target is write.job.target
    return is_same_buffer and (bool(write.job.combiner) or _may_overlap(write, other))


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
    for number, leaders in enumerate(_predecessors(nests)):
        waits[number] = len(leaders)
        for leader in leaders:
            followers[leader].append(number)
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


def _predecessors(nests: Sequence[Nest]) -> list[set[int]]:
    """For each nest, the last to write what it uses, and since then to read what it writes."""
    writer: dict[Expr, int] = {}
    readers: dict[Expr, list[int]] = defaultdict(list)
    found: list[set[int]] = []
    for number, nest in enumerate(nests):
        found.append({writer[buffer] for buffer in nest.read | nest.written if buffer in writer})
        for buffer in nest.written:
            found[-1].update(readers.pop(buffer, ()))
            writer[buffer] = number
        for buffer in nest.read:
            readers[buffer].append(number)
    return found
