"""Writes a module's functions, statement by statement.

`for i in vector(n): b[i] = a[i] + 1` goes to `write_vector_loop`, which binds `i` to all the lanes
and calls `write_block` for the body. That is passed in, to avoid a circular import.
"""

from collections.abc import Callable

from eqsat.ir import Expr, postorder
from eqsat.ir.jumps import own_jumps
from eqsat.ir.statements import (
    Allocate,
    Block,
    Break,
    Call,
    Continue,
    ExternalCall,
    For,
    Free,
    Function,
    If,
    Let,
    LoopKind,
    Primitive,
    Raise,
    Return,
    Stmt,
    Store,
    While,
    walk,
)
from eqsat.llvm.codegen.allocation import allocate, free
from eqsat.llvm.codegen.arithmetic import Linear, lanes_of, number
from eqsat.llvm.codegen.buffers import word_address, write
from eqsat.llvm.codegen.calls import end_callee, return_to_caller, start_callee, write_call
from eqsat.llvm.codegen.divergence import (
    write_after_jump,
    write_divergent_loop,
    write_jump,
    write_masked,
)
from eqsat.llvm.codegen.expressions import evaluate, with_bounds
from eqsat.llvm.codegen.frame import Frame, NativeProgram
from eqsat.llvm.codegen.iteration import counter_of, iterate, repeated, write_scalar_iteration
from eqsat.llvm.codegen.journal import write_save
from eqsat.llvm.codegen.outlining import (
    can_share,
    can_stand_alone,
    write_alone,
    write_parallel_loop,
)
from eqsat.llvm.codegen.primitives import write_primitive
from eqsat.llvm.codegen.status import FIRST_VALUE
from eqsat.llvm.codegen.stores import flush, store
from eqsat.llvm.codegen.vector_loops import can_vectorize, write_replayed_loop, write_vector_loop
from eqsat.llvm.codegen.work import is_long
from eqsat.passes.lowering.independent import can_be_replayed
from eqsat.passes.lowering.undo import Save

# A loop that would unroll to more statements than this, or statements times lanes, stays a loop.
_MAX_UNROLLED = 512
_MAX_UNROLLED_LANES = 3000
_MAX_LOOPS_TOGETHER = 24


def write_program(
    program: NativeProgram, header: str, start: Callable[[Frame, Function], None]
) -> None:
    """Write the entry and every function that it reaches. `start` binds the entry's parameters."""
    function = program.source.functions[0]
    frame = _new_frame(program, function, is_callee=False)
    loops = sum(isinstance(stmt, For) for stmt in walk(function.body))
    frame.outlines = loops > _MAX_LOOPS_TOGETHER and not program.optimize
    start(frame, function)
    write_block(frame, function.body)
    if not any(isinstance(stmt, Return) for stmt in function.body.stmts):
        program.write_return(frame, Return())
    program.define(header, frame.finish())
    written = 0
    while written < len(program.callees):
        name, symbol = list(program.callees.items())[written]
        function, written = program.source[name], written + 1
        frame = _new_frame(program, function, is_callee=True)
        header = start_callee(frame, function, symbol)
        write_block(frame, function.body)
        end_callee(frame, function)
        program.define(header, frame.finish())


def _new_frame(program: NativeProgram, function: Function, *, is_callee: bool) -> Frame:
    frame = Frame(program, is_callee=is_callee)
    stmts = list(walk(function.body))
    frame.returned = {each for stmt in stmts if isinstance(stmt, Return) for each in stmt.values}
    read = [each for stmt in stmts if not isinstance(stmt, Return) for each in stmt.reads]
    updated = [stmt.buffer for stmt in stmts if isinstance(stmt, Store) and stmt.combine]
    frame.only_returned = frame.returned.difference(postorder(read), updated)
    frame.aliased = set(located_buffers(function))
    return frame


def located_buffers(function: Function) -> list[Expr]:
    """The buffers whose address is taken, so that a view may be one of them."""
    primitives = (stmt for stmt in walk(function.body) if isinstance(stmt, Primitive))
    return [stmt.args[0] for stmt in primitives if stmt.name == "locate"]


def write_block(frame: Frame, body: Block) -> None:
    _write_statement(frame, body)
    flush(frame)


def _write_statement(frame: Frame, stmt: Stmt) -> None:
    match stmt:
        case Block(stmts):
            _write_in_order(frame, stmts)
            for variable in (variable for each in stmts for variable in each.binds):
                frame.names.pop(variable, None)
        case Let(variable, value):
            frame.names[variable] = with_bounds(evaluate(frame, [value])[0], variable)
        case Store(_, indices, value):
            term, *subscripts = evaluate(frame, [value], indices)
            store(frame, stmt, subscripts, term)
        case Allocate(buffer):
            frame.names[buffer] = allocate(frame, buffer)
        case For() if frame.outlines and not frame.writer.in_loop and can_stand_alone(frame, stmt):
            write_alone(frame, stmt, lambda inner, loop: write_block(inner, Block((loop,))))
        case For():
            _write_for(frame, stmt)
            frame.names.pop(stmt.var, None)
        case _:
            flush(frame)
            _write_control(frame, stmt)


def _write_in_order(frame: Frame, stmts: tuple[Stmt, ...]) -> None:
    for position, stmt in enumerate(stmts, 1):
        _write_statement(frame, stmt)
        if frame.vector and own_jumps(stmt):
            write_after_jump(frame, Block(stmts[position:]), write_block)
            return


def _write_control(frame: Frame, stmt: Stmt) -> None:
    match stmt:
        case Free(buffer):
            free(frame, frame.buffer(buffer).owner)
        case If(condition, then, otherwise):
            _write_if(frame, condition, then, otherwise)
        case While():
            _write_while(frame, stmt)
        case Break() | Continue():
            write_jump(frame, stmt)
        case Raise():
            _write_raise(frame, stmt)
        case Save():
            write_save(frame, stmt)
        case Call():
            write_call(frame, stmt)
        case ExternalCall():
            frame.program.write_external_call(frame, stmt)
        case Primitive():
            write_primitive(frame, stmt)
        case Return():
            (return_to_caller if frame.is_callee else frame.program.write_return)(frame, stmt)
        case _:
            raise TypeError(f"cannot compile {type(stmt).__name__}")


def _write_raise(frame: Frame, stmt: Raise) -> None:
    status = frame.program.statuses.of_raise(stmt)
    terms = [] if frame.vector else evaluate(frame, stmt.values)
    for position, term in enumerate(terms, FIRST_VALUE):
        write(word_address(frame.writer, "%call", position), frame.arithmetic.value(term))
    frame.writer.leave(status)


def _write_if(frame: Frame, condition: Expr, then: Block, otherwise: Block) -> None:
    holds = frame.arithmetic.value(evaluate(frame, [condition])[0])
    if holds.lanes > 1:
        write_masked(frame, holds, then, write_block)
        write_masked(frame, ~holds, otherwise, write_block)
    else:
        frame.writer.either(
            holds, lambda: write_block(frame, then), lambda: write_block(frame, otherwise)
        )


def _write_for(frame: Frame, loop: For) -> None:
    """A loop that cannot run as its kind asks runs serially, which means the same."""
    start, stop = ends = evaluate(frame, [loop.start, loop.stop])
    if frame.vector and (max(map(lanes_of, ends)) > 1 or own_jumps(loop.body)):
        flush(frame)
        write_divergent_loop(frame, loop, ends, write_block)
        return
    assert isinstance(start, Linear) and isinstance(stop, Linear)
    if loop.kind is LoopKind.UNROLLED and (counts := _unrolled_counts(frame, loop, start, stop)):
        for count in counts:
            frame.names[loop.var] = number(count)
            _write_statement(frame, loop.body)
        return
    flush(frame)
    has_lanes = loop.kind is LoopKind.VECTOR and not frame.vector
    replays = has_lanes and frame.program.exact_errors and can_be_replayed(loop)
    if has_lanes and can_vectorize(loop, is_replayed=replays):
        if replays:
            write_replayed_loop(frame, loop, start, stop, write_block, _write_serial_loop)
        else:
            write_vector_loop(frame, loop, start, stop, write_block)
    elif loop.kind is LoopKind.PARALLEL and can_share(frame, loop):
        long = is_long(frame, loop)
        if long.constant == 0:
            _write_serial_loop(frame, loop, start, stop)
        else:
            write_parallel_loop(frame, loop, start, stop, long, _write_serial_loop)
    else:
        _write_serial_loop(frame, loop, start, stop)


def _unrolled_counts(frame: Frame, loop: For, start: Linear, stop: Linear) -> range | None:
    if start.constant is None or stop.constant is None:
        return None
    size = (stop.constant - start.constant) * _unrolled_size(loop.body)
    lanes = frame.vector.lanes if frame.vector else 1
    fits = size <= _MAX_UNROLLED and size * lanes <= _MAX_UNROLLED_LANES
    return range(start.constant, stop.constant) if fits and not own_jumps(loop.body) else None


def _unrolled_size(stmt: Stmt) -> int:
    copies = 1
    if isinstance(stmt, For) and stmt.kind is LoopKind.UNROLLED:
        copies = 8 if stmt.trips is None else max(stmt.trips, 1)
    return copies * max(sum(map(_unrolled_size, stmt.children)), 1)


def _write_serial_loop(frame: Frame, loop: For, start: Linear, stop: Linear) -> None:
    def iteration(position: Linear, done: str) -> None:
        frame.names[loop.var] = position
        write_scalar_iteration(frame, loop.body, write_block, done)

    iterate(frame, loop, counter_of(loop, start, stop), iteration)


def _write_while(frame: Frame, loop: While) -> None:
    if frame.vector:
        write_divergent_loop(frame, loop, [], write_block)
        return
    writer, fuel = frame.writer, frame.fuel
    done, before = writer.label("done"), fuel.cost()
    with writer.loop() as top, repeated(frame, loop):
        write_scalar_iteration(frame, loop.body, write_block, done)
        fuel.check(fuel.cost(before).unpaid)
        writer.line(f"br label %{top}")
        writer.start(done)
    fuel.note_unbounded()
