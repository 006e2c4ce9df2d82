"""What every kind of loop shares: its guard, its counter, its fuel, and what it makes stale."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import NamedTuple

from eqsat.ir import Expr, postorder
from eqsat.ir.jumps import jumps_in
from eqsat.ir.statements import Block, Call, For, Let, Primitive, Return, Stmt, Store, While, walk
from eqsat.llvm.codegen.arithmetic import RING_OPERATORS, Linear, scalar_index
from eqsat.llvm.codegen.buffers import Buffer, MemoryRegion
from eqsat.llvm.codegen.elementwise import Value
from eqsat.llvm.codegen.elementwise.instructions import intrinsic
from eqsat.llvm.codegen.frame import Frame
from eqsat.llvm.codegen.interrupts import BRIEF, FULL
from eqsat.llvm.codegen.ranges import Range
from eqsat.llvm.codegen.work import operation_count
from eqsat.llvm.codegen.writer import Placed

WriteBody = Callable[[Frame, Block], None]

# A loop that steps through a buffer is taken to run at most this many times. One that runs longer
# delays Ctrl-C by about as long as it took to fill the buffer.
_BUFFER_LENGTH = 1 << 22
# LLVM unrolls an inner loop of this many iterations, and may then vectorise the one around it.
_UNROLLABLE = 64
_STEPPING = RING_OPERATORS | {"wrap_index"}


class Counter(NamedTuple):
    """From `start` to `stop`, which are at most `reach` apart. Its values lie within `bounds`."""

    start: Linear
    stop: Linear
    bounds: Range
    reach: int
    step: int = 1


def counter_of(loop: For, start: Linear, stop: Linear) -> Counter:
    low = start.range.low
    bounds = Range(low, max(low, stop.range.high - 1)).clipped(*loop.var.bounds)
    is_fixed = start.base and stop.base and start.base.value.ref == stop.base.value.ref
    reach = abs(stop.shift - start.shift) if is_fixed else bounds.high - bounds.low + 1
    return Counter(start, stop, bounds, reach)


def iterate(
    frame: Frame,
    loop: For,
    counter: Counter,
    iteration: Callable[[Linear, str], None],
    afterwards: Callable[[], None] = lambda: None,
) -> None:
    """Write a counted loop. `iteration` takes the position, and the label that `Break` goes to.

    `afterwards` follows each run of iterations that is not empty.
    """
    writer, fuel, (start, stop, bounds, reach, step) = frame.writer, frame.fuel, counter
    if start.range.low >= stop.range.high:
        return
    first, last = frame.scalar(start), frame.scalar(stop)
    slot, done = writer.slot("i64"), writer.label("done")
    operations = _innermost_operations(frame, loop.body)
    trips = max(-(-reach // step), 1)
    strip = operations and _strip_length(frame, loop, counter, operations)
    with nullcontext() if start.range.high < stop.range.low else writer.when(first < last):
        writer.line(f"store {first}, ptr {slot}")
        with _strips(frame, slot, last, strip) if strip else nullcontext(last) as end:
            with writer.counting(slot, end, step) as position, repeated(frame, loop):
                before, multiple_of = fuel.cost(), math.gcd(start.multiple_of, step)
                placed = Placed(position, writer.depth, bounds, None, multiple_of)
                iteration(scalar_index(placed), done)
                cost = fuel.cost(before)
                checks = not operations and cost.worst * trips > BRIEF
                if checks:
                    fuel.check(cost.unpaid)
            afterwards()
        writer.goto(done)
        if fuel.note_repeats(cost, trips, is_paid=checks):
            reached = writer.load_index(slot) if jumps_in(loop) else last
            fuel.burn((reached - first) * -(-cost.unpaid // step))


def _innermost_operations(frame: Frame, stmt: Stmt) -> int:
    """About how many operations a statement takes, or 0 if it holds a real loop or a call.

    A callee's `Return` counts as one of those, since a loop that it leaves would never pay.
    """
    if isinstance(stmt, While | Call) or (frame.is_callee and isinstance(stmt, Return)):
        return 0
    trips = stmt.trips if isinstance(stmt, For) else 1
    if trips is None or trips > _UNROLLABLE:
        return 0
    inner = [_innermost_operations(frame, child) for child in stmt.children]
    return max(trips, 1) * max(operation_count(stmt.reads) + sum(inner), 1) if all(inner) else 0


def _strip_length(frame: Frame, loop: For, counter: Counter, operations: int) -> int:
    """How far an innermost loop advances between two looks at the fuel, or 0 if it needs none."""

    def is_brief(reach: int) -> bool:
        return reach // counter.step * operations <= BRIEF

    if is_brief(counter.reach):
        return 0
    if counter.stop.constant is None and is_brief(_BUFFER_LENGTH) and _walks_memory(frame, loop):
        return 0
    return max(FULL // operations, 1) * counter.step


def _walks_memory(frame: Frame, loop: For) -> bool:
    """Whether each iteration has a subscript that moves with the counter, in a packed buffer."""
    moving = {loop.var}

    def moves(indices: Sequence[Expr]) -> bool:
        return not moving.isdisjoint(postorder(indices, lambda node: node.op not in _STEPPING))

    for stmt in loop.body.stmts:
        nodes = postorder(stmt.reads, stop=lambda node: node.op == "where")
        accesses = [node.args for node in nodes if node.op == "load"]
        if isinstance(stmt, Store):
            accesses.append((stmt.buffer, *stmt.indices))
        elif isinstance(stmt, Let) and moves([stmt.value]):
            moving.add(stmt.var)
        for variable, *indices in accesses:
            buffer = frame.names.get(variable)
            if isinstance(buffer, Buffer) and buffer.packed and moves(indices):
                return True
    return False


@contextmanager
def _strips(frame: Frame, slot: str, stop: Value, length: int) -> Iterator[Value]:
    """Repeat a loop, whose counter is in `slot`, and give the end of its next strip."""
    writer, done = frame.writer, frame.writer.label("done")
    with writer.loop() as top:
        position = writer.load_index(slot)
        end = position + intrinsic("umin", stop - position, length)
        yield end
        with writer.when(end.ne(stop), rarely=True):
            frame.fuel.check(FULL + 1)
            writer.jump(top)
        writer.goto(done)


def write_scalar_iteration(frame: Frame, body: Block, write: WriteBody, done: str) -> None:
    """Run a loop's body once. `done` is where a `Break` goes."""
    following = frame.writer.label("next")
    frame.jumps.append((done, following))
    write(frame, body)
    frame.jumps.pop()
    frame.writer.goto(following)


@contextmanager
def repeated(frame: Frame, loop: Stmt) -> Iterator[None]:
    """Enter the body of a loop, so that no load of what it writes is reused or moved out."""
    outer = {region: region.written_depth for region in written_regions(frame, loop)}
    for region in outer:
        region.version += 1
        region.written_depth = frame.writer.depth
    yield
    for region, depth in outer.items():
        region.version += 1
        region.written_depth = depth


def written_regions(frame: Frame, root: Stmt) -> list[MemoryRegion]:
    """The regions, of those that exist already, that a statement may write."""
    stmts = list(walk(root))
    variables = (
        variable
        for stmt in stmts
        for variable in (stmt.args if isinstance(stmt, Call) else stmt.buffers)
    )
    buffers = (frame.names.get(variable) for variable in variables)
    regions = [buffer.region for buffer in buffers if isinstance(buffer, Buffer)]
    if any(isinstance(stmt, Call | Primitive) for stmt in stmts):
        regions.append(frame.shared)
    return regions
