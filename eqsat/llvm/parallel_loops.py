"""Moves the body of a parallel loop into a function of its own, for the thread pool to call."""

from collections.abc import Callable
from dataclasses import replace

from eqsat.ir import Expr, variables
from eqsat.ir.statements import ExternalCall, For, Return, walk
from eqsat.llvm.arithmetic import Linear, Term, scalar_index
from eqsat.llvm.buffers import Buffer, Region
from eqsat.llvm.calls import find_stack_limit, makes_calls
from eqsat.llvm.elementwise import Value
from eqsat.llvm.frame import Frame
from eqsat.llvm.interrupts import FULL
from eqsat.llvm.iteration import counter_of
from eqsat.llvm.ranges import Range
from eqsat.llvm.work import LONG
from eqsat.llvm.writer import Placed

WriteLoop = Callable[[Frame, For, Linear, Linear], None]


def can_share(frame: Frame, loop: For) -> bool:
    """Whether other threads can run the body. They cannot call Python, or return for the caller."""
    if frame.is_task or frame.vector:
        return False
    if makes_calls(loop.body):
        if frame.is_callee:  # Each level of a recursion would get a new stack budget.
            return False
        functions = frame.program.source.functions
        if any(isinstance(stmt, ExternalCall) for each in functions for stmt in walk(each.body)):
            return False
    return not any(isinstance(stmt, ExternalCall | Return) for stmt in walk(loop.body))


def write_parallel_loop(
    frame: Frame, loop: For, start: Linear, stop: Linear, is_long: Linear, serial: WriteLoop
) -> None:
    writer, symbol = frame.writer, frame.program.symbol("parallel")
    task = Frame(frame.program, is_callee=frame.is_callee, is_task=True)
    task.aliased, task.shared = frame.aliased, Region(frame.shared.tag)
    closure = _Closure(frame, task)
    for variable in _variables_of(loop):
        if variable in frame.names:
            task.names[variable] = closure.capture(frame.names[variable])
    task.writer.line("%call = getelementptr i8, ptr null")
    find_stack_limit(task, loop.body)
    low, high = counter_of(loop, start, stop).bounds
    first = scalar_index(Placed(task.writer.index("%from"), 0, Range(low, high)))
    last = scalar_index(Placed(task.writer.index("%to"), 0, Range(low, high + 1)))
    serial(task, loop, first, last)
    task.define(f"internal i32 @{symbol}(ptr %closure, i64 %from, i64 %to) noinline")

    ends = [str(frame.scalar(start)), str(frame.scalar(stop))]
    arguments = [f"ptr @{symbol}", f"ptr {closure.write()}", *ends, str(frame.scalar(is_long))]
    status = writer.call("i32", "eqsat_parallel_for", arguments)
    for region in closure.regions:
        region.version += 1
    writer.leave_on_failure(status)
    frame.fuel.note_unbounded()
    if frame.fuel.is_read_later:
        frame.fuel.burn(frame.scalar(is_long) * FULL + LONG)


def _variables_of(loop: For) -> list[Expr]:
    exprs = [each for stmt in walk(loop.body) for each in (*stmt.reads, *stmt.buffers)]
    exprs += [
        size
        for stmt in walk(loop.body)
        for each in stmt.binds
        for size in each.shape
        if isinstance(size, Expr)
    ]
    return [variable for expr in exprs for variable in variables([expr]).values()]


class _Closure:
    """The values that a task takes from the function around it."""

    def __init__(self, outer: Frame, task: Frame) -> None:
        self.outer, self.task = outer, task
        self.regions = {outer.shared: task.shared}
        self._buffers: dict[Buffer, Buffer] = {}
        self._fields: dict[str, tuple[str, int, str]] = {}
        self._bytes = 0

    def capture(self, named: Term | Buffer) -> Term | Buffer:
        if isinstance(named, Linear):
            return self._linear(named)
        if isinstance(named, Placed):
            return self._placed(named)
        if named not in self._buffers:
            self._buffers[named] = Buffer(
                named.dtype,
                self._field("ptr", named.data, 8),
                0,
                tuple(map(self._linear, named.sizes)),
                tuple(map(self._linear, named.strides)),
                self.regions.setdefault(named.region, Region(named.region.tag)),
                named.packed,
                streams=named.streams,
            )
        return self._buffers[named]

    def write(self) -> str:
        """Fill a record with the captured values, and give its address."""
        writer = self.outer.writer
        record = writer.slot(f"[{self._bytes} x i8]")
        for ref, (type, offset, _) in self._fields.items():
            address = writer.assign(f"getelementptr i8, ptr {record}, i64 {offset}")
            writer.line(f"store {type} {ref}, ptr {address}, align 8")
        return record

    def _linear(self, index: Linear) -> Linear:
        base, step = (
            index.base and self._placed(index.base),
            index.step and self._linear(index.step),
        )
        return replace(index, base=base, step=step)

    def _placed(self, placed: Placed) -> Placed:
        value, writer = placed.value, self.task.writer
        ref = value.ref
        if ref.startswith("%"):
            ref = self._field(value.type, ref, 8 * value.lanes)
        value = Value(writer, ref, value.dtype, value.lanes, value.constant)
        return placed._replace(value=value, depth=0, fallible=None)

    def _field(self, type: str, ref: str, size: int) -> str:
        if ref not in self._fields:
            writer = self.task.writer
            address = writer.assign(f"getelementptr i8, ptr %closure, i64 {self._bytes}")
            self._fields[ref] = (
                type,
                self._bytes,
                writer.assign(f"load {type}, ptr {address}, align 8"),
            )
            self._bytes += size
        return self._fields[ref][2]
