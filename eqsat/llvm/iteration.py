"""What every kind of loop shares: its guard, its counter, and what it makes stale."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext

from eqsat.ir.statements import Block, Call, For, Primitive, Stmt, walk
from eqsat.llvm.arithmetic import Linear, scalar_index
from eqsat.llvm.buffers import Buffer, Region
from eqsat.llvm.frame import Frame
from eqsat.llvm.ranges import Range
from eqsat.llvm.status import PYTHON_ERROR
from eqsat.llvm.writer import Placed

WriteBody = Callable[[Frame, Block], None]

_POLL = "eqsat_is_interrupted"
_POLLING_PERIOD = 1 << 24


def counter_range(loop: For, start: Linear, stop: Linear) -> Range:
    low = start.range.low
    return Range(low, max(low, stop.range.high - 1)).clipped(*loop.var.bounds)


def iterate(
    frame: Frame,
    loop: For,
    start: Linear,
    stop: Linear,
    bounds: Range,
    iteration: Callable[[Linear], None],
    *,
    step: int = 1,
    afterwards: Callable[[], None] = lambda: None,
) -> None:
    """Write a counted loop. `afterwards` follows it, unless it runs no times."""
    writer = frame.writer
    if start.range.low >= stop.range.high:
        return
    first, last = frame.scalar(start), frame.scalar(stop)
    with nullcontext() if start.range.high < stop.range.low else writer.when(first < last):
        with writer.counting(first, last, step) as position, repeated(frame, loop):
            multiple_of = math.gcd(start.multiple_of, step)
            iteration(scalar_index(Placed(position, writer.depth, bounds, None, multiple_of)))
        afterwards()


def write_scalar_iteration(frame: Frame, body: Block, write: WriteBody, done: str) -> None:
    """Run a loop's body once. `done` is where a `Break` goes."""
    following = frame.writer.label("next")
    frame.jumps.append((done, following))
    write(frame, body)
    frame.jumps.pop()
    frame.writer.goto(following)


def poll_signals(frame: Frame) -> None:
    """Now and then let Python handle signals, so that Ctrl-C ends a loop that never would."""
    writer, module = frame.writer, frame.program.text
    if frame.is_task:
        return
    if frame.countdown is None:
        frame.countdown = writer.slot("i64", str(_POLLING_PERIOD))
    left = writer.index(writer.assign(f"load i64, ptr {frame.countdown}")) - 1
    writer.line(f"store {left}, ptr {frame.countdown}")
    with writer.when(left.eq(0), rarely=True):
        writer.line(f"store i64 {_POLLING_PERIOD}, ptr {frame.countdown}")
        # Saying that it leaves the buffers alone lets LLVM keep their elements in registers.
        module.define(_POLL, f"declare i1 @{_POLL}(ptr) cold memory(inaccessiblemem: readwrite)")
        writer.leave_if(writer.test(_POLL, ["ptr %call"]), PYTHON_ERROR)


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


def written_regions(frame: Frame, root: Stmt) -> list[Region]:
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
