"""Control flow inside a vector loop, where lanes may part ways. Masks stand in for jumps."""

from eqsat.ir import DType
from eqsat.ir.statements import Block, Break, Continue, For, While
from eqsat.llvm.codegen.arithmetic import Term, scalar_index
from eqsat.llvm.codegen.elementwise import Value
from eqsat.llvm.codegen.elementwise.instructions import any_lane
from eqsat.llvm.codegen.expressions import with_bounds
from eqsat.llvm.codegen.frame import Frame, Survivors
from eqsat.llvm.codegen.interrupts import BRIEF, Cost, Fuel
from eqsat.llvm.codegen.iteration import WriteBody, repeated
from eqsat.llvm.codegen.ranges import ANY, Range
from eqsat.llvm.codegen.writer import Placed


def write_masked(frame: Frame, lanes: Value, body: Block, write: WriteBody) -> None:
    """Run a block in those of these lanes that are active, if there are any."""
    if body.stmts:
        mask = lanes if frame.mask is None else lanes & frame.mask
        with frame.writer.when(any_lane(mask)), frame.masked(mask):
            write(frame, body)


def write_jump(frame: Frame, jump: Break | Continue) -> None:
    if not frame.vector:
        frame.writer.jump(frame.jumps[-1][isinstance(jump, Continue)])
        return
    survivors = _open_loops(frame)[-1]
    for slot in (survivors.running, survivors.looping)[: 1 + isinstance(jump, Break)]:
        _set(frame, slot, _get(frame, slot) & ~_active(frame))


def write_after_jump(frame: Frame, rest: Block, write: WriteBody) -> None:
    """Run the rest of a block in the lanes that have not jumped."""
    write_masked(frame, _get(frame, _open_loops(frame)[-1].running), rest, write)


def write_vector_iteration(frame: Frame, body: Block, write: WriteBody, looping: str = "") -> None:
    """Run a loop's body once, in the active lanes."""
    survivors = Survivors(looping, _new_mask(frame))
    _open_loops(frame).append(survivors)
    write(frame, body)
    _open_loops(frame).pop()


def write_divergent_loop(
    frame: Frame, loop: For | While, ends: list[Term], write: WriteBody
) -> None:
    """Repeat until every lane has left."""
    writer, looping = frame.writer, _new_mask(frame)
    counter, done = writer.slot("i64"), writer.label("done")
    writer.line(f"store i64 0, ptr {counter}")
    before = frame.fuel.cost()
    with writer.loop() as top, repeated(frame, loop):
        mask = _get(frame, looping)
        if isinstance(loop, For):
            mask = mask & _advance(frame, loop, counter, *ends).splat(mask.lanes)
        _set(frame, looping, mask)
        with writer.when(any_lane(mask)), frame.masked(mask):
            write_vector_iteration(frame, loop.body, write, looping)
            _pay(frame.fuel, frame.fuel.cost(before), _most_trips(*ends) if ends else ANY.high)
            writer.jump(top)
        writer.goto(done)


def _pay(fuel: Fuel, iteration: Cost, trips: int) -> None:
    checks = iteration.worst * trips > BRIEF
    if checks:
        fuel.check(iteration.unpaid)
    if fuel.note_repeats(iteration, trips, is_paid=checks):
        fuel.burn(iteration.unpaid)


def _most_trips(start: Term, stop: Term) -> int:
    return min(max(stop.range.high - start.range.low, 1), ANY.high)


def _advance(frame: Frame, loop: For, counter: str, start: Term, stop: Term) -> Value:
    """Bind the variable for the next iteration, and give the lanes that have one."""
    writer, arithmetic = frame.writer, frame.arithmetic
    count = writer.load_index(counter)
    writer.line(f"store {count + 1}, ptr {counter}")
    trips = scalar_index(Placed(count, writer.depth, Range(0, _most_trips(start, stop))))
    position = arithmetic.wrapping("add", start, trips)
    is_inside, _ = arithmetic.apply("lt", [position, stop], [DType.INDEX] * 2, DType.BOOL)
    frame.names[loop.var] = with_bounds(position, loop.var)
    return arithmetic.value(is_inside)


def _open_loops(frame: Frame) -> list[Survivors]:
    assert frame.vector is not None
    return frame.vector.survivors


def _active(frame: Frame) -> Value:
    assert frame.vector is not None
    everyone = frame.writer.constant(True, DType.BOOL, frame.vector.lanes)
    return everyone if frame.mask is None else frame.mask


def _new_mask(frame: Frame) -> str:
    active = _active(frame)
    slot = frame.writer.slot(active.type)
    _set(frame, slot, active)
    return slot


def _get(frame: Frame, slot: str) -> Value:
    active = _active(frame)
    return active.derive(f"load {active.type}, ptr {slot}, align 1")


def _set(frame: Frame, slot: str, mask: Value) -> None:
    frame.writer.line(f"store {mask}, ptr {slot}, align 1")
