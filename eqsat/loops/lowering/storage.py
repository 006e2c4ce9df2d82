"""Decides which tensors get a buffer. Every other one is computed where it is read.

Nodes are visited from the results back, so that each knows all its readers when its turn comes.
"""

from collections import defaultdict
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from eqsat.errors import LimitError
from eqsat.ir import ELEMENTWISE, DType, Expr, Shape, make, postorder, var
from eqsat.ir.names import Names
from eqsat.ir.sizes import canonical
from eqsat.ir.statements import ExternalCall
from eqsat.ir.symbols import as_size
from eqsat.loops.costs import MAX_HALO, VIEWS, nominal_count, operator_cost
from eqsat.loops.lowering.elements import (
    Element,
    Indices,
    has_regions,
    needs_loop,
    operands,
    regions,
)
from eqsat.loops.lowering.graph import formula_cuts, lazy_nodes, reduction_depths
from eqsat.loops.lowering.spaces import Space, Spaces

# What storing one element costs, in additions: in the first cache, in a larger one, and in a
# temporary that has to be allocated as well. A buffer's own loop nest costs too.
CACHED_ELEMENT_COST = 3
NEARBY_ELEMENT_COST = 10
MEMORY_ELEMENT_COST = 50
NEST_COST = 64
CACHED_ELEMENTS = 1 << 15
# Limits on the size of the code: operators that recomputation may copy, and regions that one
# read may pass through.
MAX_COPIED_OPERATORS = 200
MAX_NESTED_REGIONS = 6
MAX_JOINED_PARTS = 16
# Each reshape that does not cancel can double the subscripts that pass through it.
MAX_SUBSCRIPT_NODES = 64
MAX_BUFFERS = 4_000

_STEMS = {"add": "total", "mul": "product", "and": "every", "or": "some"}


@dataclass(frozen=True)
class Assignment:
    """Writes every element of `source` to `target`, or to a window of it.

    With a combiner, the elements along `axes` are combined; `running` keeps each partial result.
    `disjoint` says that no other assignment writes the same elements.
    """

    target: Expr
    source: Expr
    window: tuple[Shape, Shape] | None = None
    combiner: str | None = None
    axes: tuple[int, ...] = ()
    running: bool = False
    disjoint: bool = False


Job = Assignment | ExternalCall


class _Read(NamedTuple):
    """A place that reads a node. The jobs of one space and batch are likely to share a nest."""

    space: Space
    batch: Hashable
    indices: Indices


class _Demand(NamedTuple):
    """How often a read happens, inside how many regions, and which axis of its nest leads."""

    times: float
    regions: int
    row: Expr | None


class StoragePlan:
    """The buffer of each stored node, and the jobs that fill the buffers, in a valid order."""

    def __init__(
        self,
        results: Sequence[Expr],
        updates: Mapping[Expr, Expr],
        forced: Collection[Expr],
        spaces: Spaces,
        names: Names,
    ) -> None:
        self._spaces, self._names = spaces, names
        self._reads: dict[Expr, dict[_Read, _Demand]] = defaultdict(dict)
        self._passed_out: set[Expr] = set()
        self._called: dict[tuple[object, ...], tuple[Expr, ...]] = {}
        self._opaque = var(names.fresh("subscript"))
        self.buffers: dict[Expr, Expr] = {}
        nodes = postorder([*results, *updates.values()])
        self._forced = {*forced, *formula_cuts(nodes)}
        self._depths = reduction_depths(nodes)
        self._lazy = lazy_nodes(nodes)

        self.returned = [self._new_buffer("out", result.dtype, result.shape) for result in results]
        last: list[Job] = []
        for result, buffer in zip(results, self.returned, strict=True):
            if result.args and result not in self.buffers:
                self.buffers[result] = buffer
            else:
                last.append(Assignment(buffer, result))
        last += [job for param, term in updates.items() for job in self._update(param, term)]
        self._request(last)
        # The only result is written after everything else, so till then its buffer is spare.
        is_spare = len(results) == 1 and not last and results[0].op in ELEMENTWISE
        self._spare = self.returned[0] if is_spare else None
        jobs_of = {node: self._visit(node) for node in reversed(nodes) if node.args}
        self.jobs = [job for node in nodes for job in jobs_of.get(node, ())] + last

    def _new_buffer(self, stem: str, dtype: DType, shape: Shape) -> Expr:
        if len(self.buffers) >= MAX_BUFFERS:
            raise LimitError(
                f"a kernel would need over {MAX_BUFFERS:,} intermediate arrays; "
                "jit the body of a long loop, or compile the loop with eqsat.script"
            )
        return var(self._names.fresh(stem), dtype, shape)

    def _update(self, param: Expr, term: Expr) -> list[Job]:
        layers: list[Job] = []
        base = term
        while base.op == "update_slice":
            layers.append(Assignment(param, base.args[1], base.attrs))
            base = base.args[0]
        return layers[::-1] if base is param else [Assignment(param, term)]

    def _visit(self, node: Expr) -> list[Job]:
        reads = self._reads.pop(node, {})
        if node not in self.buffers:
            if not reads and node not in self._passed_out and node not in self._forced:
                return []
            spare = self._spare if self._fits_spare(node, reads) else None
            if not self._should_store(node, reads, has_room=spare is not None):
                self._pass_on(node, reads)
                return []
            if spare is not None:
                self.buffers[node], self._spare = spare, None
            elif node.op != "external":
                self.buffers[node] = self._new_buffer(_stem(node), node.dtype, node.shape)
        if node.op == "external":
            return self._external(node)
        jobs = self._assignments(node, self.buffers[node])
        # What is read at other places than its own must be complete before its readers start.
        self._request(
            jobs, is_apart=not needs_loop(node) and not self._is_read_in_step(node, reads)
        )
        self._pass_on(node, self._reads.pop(node, {}))
        return jobs

    def _external(self, node: Expr) -> list[Job]:
        """Plan the call once for all its results; the first job of it to come up makes it."""
        external = node.attrs[0]
        key = (external, node.args)
        if key not in self._called:
            stem = external.name if external.name.isidentifier() else "result"
            parts = [make(node.op, node.args, (external, k)) for k in range(len(external.results))]
            for part in parts:
                if part not in self.buffers:
                    self.buffers[part] = self._new_buffer(stem, part.dtype, part.shape)
            self._called[key] = tuple(self.buffers[part] for part in parts)
        self._passed_out.update(viewed(arg) for arg in node.args)
        return [ExternalCall(external, node.args, self._called[key])]

    def _assignments(self, node: Expr, buffer: Expr) -> list[Job]:
        if node.op == "scan":
            combiner, axis = node.attrs
            return [Assignment(buffer, node.args[0], None, combiner, (axis,), running=True)]
        if needs_loop(node):
            return [Assignment(buffer, node.args[0], None, *node.attrs)]
        if node.op == "concatenate":
            return _joined_parts(node, buffer)
        if node.op == "update_slice":
            layers = self._layers(node, buffer)
            if node in self._forced or len(layers) > MAX_NESTED_REGIONS:
                return layers
        return [Assignment(buffer, node)]

    def _layers(self, node: Expr, buffer: Expr) -> list[Job]:
        """Write the base of a run of updates, and then each window over it."""
        layers: list[Job] = []
        room = nominal_count(node.shape)
        base = node
        while base.op == "update_slice" and (base is node or base not in self.buffers):
            room -= nominal_count(base.args[1].shape)
            if layers and room < 0:
                break
            layers.append(Assignment(buffer, base.args[1], base.attrs))
            base = base.args[0]
        return [Assignment(buffer, base), *reversed(layers)]

    def _request(self, jobs: list[Job], *, is_apart: bool = False) -> None:
        for job in jobs:
            assert isinstance(job, Assignment)
            shape = job.source.shape
            space, indices = self._spaces.covering(shape)
            kept = [index for axis, index in enumerate(indices) if axis not in job.axes]
            leads = space.counters and space.counters[0] in kept
            demand = _Demand(nominal_count(shape), 0, space.counters[0] if leads else None)
            batch = job.target if is_apart else self._depths[job.source]
            self._add(job.source, _Read(space, batch, indices), demand)

    def _add(self, node: Expr, read: _Read, demand: _Demand) -> None:
        if node.args:
            known = self._reads[node].get(read)
            if known is None or known.times < demand.times:
                self._reads[node][read] = demand

    def _pass_on(self, node: Expr, reads: Mapping[_Read, _Demand]) -> None:
        for (space, batch, indices), demand in reads.items():
            element = Element(node, indices)
            if has_regions(node):
                found = regions(element, space.facts)
                for _, (part, inside) in found:
                    share = nominal_count(part.shape) / max(nominal_count(node.shape), 1)
                    cut = _Demand(demand.times * share, demand.regions + 1, demand.row)
                    self._add(part, _Read(space, batch, inside), cut if found[1:] else demand)
                continue
            for operand, inside in operands(element, space.facts):
                self._add(operand, _Read(space, batch, inside), demand)
            if node.op == "load":
                anywhere = (self._opaque,) * node.args[0].ndim
                self._add(node.args[0], _Read(space, batch, anywhere), demand)

    def _fits_spare(self, node: Expr, reads: Mapping[_Read, _Demand]) -> bool:
        """Whether a large node could wait in the result's buffer, to be overwritten in place."""
        spare = self._spare
        if spare is None or (node.dtype, node.shape) != (spare.dtype, spare.shape):
            return False
        if node.op == "external":
            is_large = len(node.attrs[0].results) == 1
        else:
            is_large = node.op in ELEMENTWISE and nominal_count(node.shape) > CACHED_ELEMENTS
        return is_large and self._is_read_in_step(node, reads)

    def _is_read_in_step(self, node: Expr, reads: Mapping[_Read, _Demand]) -> bool:
        """Whether every reader runs over the node's own shape, and takes each element in turn."""
        own = self._spaces.covering(node.shape)
        return all((read.space, read.indices) == own for read in reads)

    def _should_store(self, node: Expr, reads: Mapping[_Read, _Demand], *, has_room: bool) -> bool:
        if needs_loop(node) or node in self._forced or node in self._passed_out:
            return True
        if node.op == "reshape" and not _is_subscript(node) and any(map(_is_involved, reads)):
            return True
        if node.op in VIEWS or node.op == "diagonal" or node in self._lazy or _is_subscript(node):
            return False
        if has_regions(node):
            found = (regions(Element(node, read.indices), read.space.facts) for read in reads)
            if all(len(each) == 1 for each in found):
                return False  # to these readers it is a view of one operand
            nested = max(demand.regions for demand in reads.values())
            limit = MAX_NESTED_REGIONS if len(reads) <= 2 else 2
            if nested >= limit or len(node.args) > MAX_JOINED_PARTS:
                return True
        return _is_cheaper_stored(node, reads, has_room=has_room)


def _is_involved(read: _Read) -> bool:
    return len(postorder(read.indices)) > MAX_SUBSCRIPT_NODES + len(read.indices)


def _is_cheaper_stored(node: Expr, reads: Mapping[_Read, _Demand], *, has_room: bool) -> bool:
    size = nominal_count(node.shape)
    repeats = sum(demand.times for demand in reads.values()) - size
    if repeats <= 0 and len(reads) == 1:
        return False
    cost, operators = _formula_cost(node)
    if operators * (len(reads) - 1) > MAX_COPIED_OPERATORS:
        return True
    if size <= CACHED_ELEMENTS or repeats > 16 * size or _is_read_by_rows(reads):
        price = CACHED_ELEMENT_COST
    elif has_room or _is_read_by_rows(reads, halo=MAX_HALO):
        price = NEARBY_ELEMENT_COST
    else:
        price = MEMORY_ELEMENT_COST
    return cost * repeats > price * size + NEST_COST


def viewed(node: Expr) -> Expr:
    """Return the node of which this one is a view. A scalar is passed by value, and is no view."""
    if not node.shape:
        return node
    while node.op in VIEWS:
        node = node.args[0]
    return node


def with_viewed(node: Expr, base: Expr) -> Expr:
    """Return the same view of another node."""
    views, source = [], viewed(node)
    while node is not source:
        views.append(node)
        node = node.args[0]
    for view in reversed(views):
        base = make(view.op, [base], view.attrs)
    return base


def _stem(node: Expr) -> str:
    if node.op == "reduce":
        return _STEMS.get(node.attrs[0]) or f"{node.attrs[0]}imum"
    return "running" if node.op == "scan" else "tmp"


def _joined_parts(node: Expr, buffer: Expr) -> list[Job]:
    (axis,) = node.attrs
    starts: Shape = (0,) * node.ndim
    jobs: list[Job] = []
    for part in node.args:
        jobs.append(Assignment(buffer, part, (starts, (1,) * node.ndim), disjoint=True))
        starts = (*starts[:axis], canonical(starts[axis] + part.shape[axis]), *starts[axis + 1 :])
    return jobs


def _is_subscript(node: Expr) -> bool:
    """Whether a node is a subscript or a count. In a buffer, it would turn a run into a gather."""
    is_count = node.op == "ramp" or (node.op == "cast" and node.args[0].op == "ramp")
    return bool(node.shape) and (node.dtype is DType.INDEX or is_count) and not node.dtype.is_float


def _is_read_by_rows(reads: Mapping[_Read, _Demand], halo: int = 0) -> bool:
    """Whether row i of every nest reads only rows i to i + halo, so that a few rows will do."""
    for read, demand in reads.items():
        row = next((index for index in read.indices if index.op != "const"), None)
        if row is None or demand.row is None:
            return False
        if row is not demand.row:
            line = read.space.facts.line(row, demand.row) if halo else None
            if line is None or line.slope != 1 or as_size(line.rest) not in range(halo + 1):
                return False
    return True


def _formula_cost(node: Expr) -> tuple[float, int]:
    """Return the cost of an element and its operator count, back to what surely has a buffer."""
    size = max(nominal_count(node.shape), 1)
    seen, pending = {node}, [node]
    cost = 0.0
    operators = 0
    while pending and operators <= MAX_COPIED_OPERATORS:
        part = pending.pop()
        if not part.args or needs_loop(part):
            continue
        loads = sum(bool(arg.shape) and (not arg.args or needs_loop(arg)) for arg in part.args)
        cost += (operator_cost(part) + loads / 2) * min(nominal_count(part.shape) / size, 1)
        operators += part.op not in VIEWS
        pending += [arg for arg in part.args if arg not in seen]
        seen.update(part.args)
    return cost, operators
