"""What every kind of loop shares: its guard, its counter, and what it makes stale."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext

from eqsat.ir.statements import Call, For, Stmt, walk
from eqsat.llvm.arithmetic import Linear, scalar_index
from eqsat.llvm.buffers import Buffer
from eqsat.llvm.frame import Frame
from eqsat.llvm.ranges import Range
from eqsat.llvm.writer import Placed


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
            iteration(scalar_index(Placed(position, writer.depth, bounds)))
        afterwards()


@contextmanager
def repeated(frame: Frame, loop: Stmt) -> Iterator[None]:
    """Enter the body of a loop, so that no load of what it writes is reused or moved out."""
    variables = (
        variable
        for stmt in walk(loop)
        for variable in (stmt.args if isinstance(stmt, Call) else stmt.buffers)
    )
    buffers = (frame.names.get(variable) for variable in variables)
    outer = {b.region: b.region.written_depth for b in buffers if isinstance(b, Buffer)}
    for region in outer:
        region.version += 1
        region.written_depth = frame.writer.depth
    yield
    for region, depth in outer.items():
        region.version += 1
        region.written_depth = depth
