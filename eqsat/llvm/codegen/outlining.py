"""Moves a loop into a function of its own: for the thread pool to call, or to compile sooner.

LLVM takes more than linear time over a long function. Loops that come out the same, as those of
an unrolled Python loop do, share one function.
"""

from collections.abc import Callable
from dataclasses import replace

from eqsat.ir import DType, Expr, postorder
from eqsat.ir.statements import Call, ExternalCall, For, LoopKind, Raise, Return, Stmt, Store, walk
from eqsat.llvm.codegen.arithmetic import Linear, Term, scalar_index
from eqsat.llvm.codegen.buffers import Buffer, write
from eqsat.llvm.codegen.calls import find_stack_limit, makes_calls
from eqsat.llvm.codegen.elementwise import Value
from eqsat.llvm.codegen.frame import Frame
from eqsat.llvm.codegen.interrupts import FULL
from eqsat.llvm.codegen.iteration import counter_of
from eqsat.llvm.codegen.journal import lacks_room, save
from eqsat.llvm.codegen.ranges import Range
from eqsat.llvm.codegen.status import FIRST_FAILURE, REFUSED
from eqsat.llvm.codegen.work import LONG
from eqsat.llvm.codegen.writer import Placed
from eqsat.passes.lowering.undo import saves_for
from eqsat.passes.rewriting import may_raise, variables_used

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
    writer, task = frame.writer, Frame(frame.program, is_callee=frame.is_callee, is_task=True)
    closure = _Closure(frame, task, loop.body)
    raises = any(isinstance(stmt, Raise) and stmt.values for stmt in walk(loop.body))
    call = closure.field("ptr", "%call", 8) if raises or makes_calls(loop.body) else "null"
    task.writer.line(f"%call = getelementptr i8, ptr {call}")
    find_stack_limit(task, loop.body)
    low, high = counter_of(loop, start, stop).bounds
    first = scalar_index(Placed(task.writer.index("%from"), 0, Range(low, high)))
    last = scalar_index(Placed(task.writer.index("%to"), 0, Range(low, high + 1)))
    serial(task, loop, first, last)
    symbol = closure.define("ptr %closure, i64 %from, i64 %to")

    ends = [str(frame.scalar(start)), str(frame.scalar(stop))]
    arguments = [f"ptr @{symbol}", f"ptr {closure.pass_on()}", *ends]

    def run(shares: Value) -> Value:
        status = writer.call("i32", "eqsat_parallel_for", [*arguments, str(shares)])
        return Value(writer, status, DType.INT32, 1)

    if frame.program.exact_errors and any(map(may_raise, walk(loop.body))):
        _run_or_replay(frame, loop, frame.scalar(is_long), run)
    else:
        writer.leave_on_failure(run(frame.scalar(is_long)).ref)
    frame.fuel.note_unbounded()
    if frame.fuel.is_read_later:
        frame.fuel.burn(frame.scalar(is_long) * FULL + LONG)


def _run_or_replay(frame: Frame, loop: For, is_long: Value, run: Callable[[Value], Value]) -> None:
    """If a loop fails on threads, undo it and run it on one, where it fails in order."""
    writer = frame.writer
    frame.program.text.define("eqsat_threads", "@eqsat_threads = external global i64")
    journal, shares = writer.slot("ptr", "null"), writer.slot("i64")
    zero = writer.constant(0, DType.INDEX)
    write(shares, zero)
    with writer.when(is_long.ne(0) & (writer.load_index("@eqsat_threads") > 1)):
        write(shares, is_long)
        for stmt in (each for each in saves_for(loop) if _shows(frame, loop, each.buffer)):
            with writer.when(lacks_room(save(frame, journal, stmt, zero))):
                write(shares, zero)
    was_shared = writer.load_index(shares)
    status = run(was_shared)
    replays = was_shared.ne(0) & (status >= FIRST_FAILURE) & (status < REFUSED)
    writer.call("void", "eqsat_settle", [f"ptr {journal}", str(replays)])
    writer.either(
        replays,
        lambda: writer.leave_on_failure(run(zero).ref),
        lambda: writer.leave_on_failure(status.ref),
    )


def _shows(frame: Frame, loop: For, variable: Expr) -> bool:
    """Whether the caller, or a second run of the loop, could see what it left in a buffer."""
    buffer, stmts = frame.buffer(variable), list(walk(loop.body))
    if buffer.argument or buffer.region is frame.shared:
        return True
    is_read = variable in postorder(read for stmt in stmts for read in stmt.reads)
    return is_read or any(
        isinstance(s, Store) and s.combine and s.buffer is variable for s in stmts
    )


def can_stand_alone(frame: Frame, loop: For) -> bool:
    """Whether a loop needs nothing but its closure, and would run as fast with that."""
    stmts = list(walk(loop))
    if any(isinstance(stmt, Raise) and stmt.values for stmt in stmts):
        return False
    if any(isinstance(stmt, Call | ExternalCall | Return) for stmt in stmts):
        return False
    # A scalar that a serial loop carries would have to live in memory.
    carries = any(not b.shape and b in frame.names for stmt in stmts for b in stmt.buffers)
    return loop.kind is LoopKind.VECTOR or not carries


def write_alone(frame: Frame, loop: For, write: Callable[[Frame, For], None]) -> None:
    inner = Frame(frame.program, is_callee=False)
    closure = _Closure(frame, inner, loop)
    write(inner, loop)
    symbol = closure.define("ptr %closure")
    status = frame.writer.assign(f"call i32 @{symbol}(ptr {closure.pass_on()})")
    frame.writer.leave_on_failure(status)
    if (worst := inner.fuel.cost().worst) > LONG:
        frame.fuel.check(min(worst, FULL + 1))


class _Closure:
    """The values that a task takes from the function around it."""

    def __init__(self, outer: Frame, task: Frame, body: Stmt) -> None:
        self.outer, self.task = outer, task
        self._regions = {outer.shared: task.shared}
        self._buffers: dict[Buffer, Buffer] = {}
        self._fields: dict[str, tuple[str, int, str]] = {}
        self._bytes = 0
        task.aliased = outer.aliased
        for variable in (each for stmt in walk(body) for each in variables_used(stmt)):
            if variable in outer.names:
                task.names[variable] = self._capture(outer.names[variable])

    def define(self, parameters: str) -> str:
        """Finish the task, and give its symbol."""
        program, body = self.task.program, self.task.finish()
        if (parameters, body) not in program.outlined:
            symbol = program.outlined[parameters, body] = program.symbol("loop")
            program.define(f"internal i32 @{symbol}({parameters}) noinline", body)
        return program.outlined[parameters, body]

    def _capture(self, named: Term | Buffer) -> Term | Buffer:
        if isinstance(named, Linear):
            return self._linear(named)
        if isinstance(named, Placed):
            return self._placed(named)
        if named.region not in self._regions:
            self._regions[named.region] = self.task.new_region()
        if named not in self._buffers:
            self._buffers[named] = Buffer(
                named.dtype,
                self.field("ptr", named.data, 8),
                0,
                tuple(map(self._linear, named.sizes)),
                tuple(map(self._linear, named.strides)),
                self._regions[named.region],
                named.packed,
                streams=named.streams,
            )
        return self._buffers[named]

    def pass_on(self) -> str:
        """Fill a record with the values, and give its address. The task may write the buffers."""
        writer = self.outer.writer
        for region in self._regions:
            region.version += 1
        record = writer.scratch(self._bytes)
        for ref, (type, offset, _) in self._fields.items():
            address = writer.assign(f"getelementptr i8, ptr {record}, i64 {offset}")
            writer.line(f"store {type} {ref}, ptr {address}, align 8")
        return record

    def _linear(self, index: Linear) -> Linear:
        base = index.base and self._placed(index.base)
        return replace(index, base=base, step=index.step and self._linear(index.step))

    def _placed(self, placed: Placed) -> Placed:
        value, writer = placed.value, self.task.writer
        ref = value.ref
        if ref.startswith("%"):
            ref = self.field(value.type, ref, 8 * value.lanes)
        value = Value(writer, ref, value.dtype, value.lanes, value.constant)
        return placed._replace(value=value, depth=0, fallible=None)

    def field(self, type: str, ref: str, size: int) -> str:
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
