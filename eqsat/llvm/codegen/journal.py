"""Saves parts of buffers before they are written, so that the writes can be undone."""

from eqsat.errors import MemoryRefusal
from eqsat.ir import DType
from eqsat.llvm.codegen.arithmetic import Linear, number
from eqsat.llvm.codegen.buffers import word_address, write
from eqsat.llvm.codegen.elementwise import Value
from eqsat.llvm.codegen.expressions import evaluate_regardless
from eqsat.llvm.codegen.frame import Frame
from eqsat.passes.lowering.undo import Save

# What `eqsat_save` returns in place of the bytes spent, besides -1 for a buffer that is all saved.
_NO_ROOM = -2


def write_save(frame: Frame, stmt: Save) -> None:
    """Save to the journal of the call, unless it already has all of this buffer."""
    writer = frame.writer
    frame.journal = frame.journal or writer.slot("ptr", "null")
    if stmt.buffer not in frame.bytes_saved:
        frame.bytes_saved[stmt.buffer] = writer.slot("i64", "0")
    slot = frame.bytes_saved[stmt.buffer]
    spent = writer.load_index(slot)
    with writer.when(spent >= 0, rarely=True):
        spent = save(frame, frame.journal, stmt, spent)
        writer.line(f"store {spent}, ptr {slot}")
        cause = "there is no room for the copy that would let this call be undone"
        writer.leave_if(lacks_room(spent), frame.program.statuses.of(MemoryRefusal, cause))


def save(frame: Frame, journal: str, stmt: Save, spent: Value) -> Value:
    writer, buffer = frame.writer, frame.buffer(stmt.buffer)
    corners = ([evaluate_regardless(frame, e) for e in each] for each in (stmt.first, stmt.last))
    item = number(buffer.element_bytes)
    strides = (frame.arithmetic.scalar("mul", each, item) for each in buffer.strides)
    words = [word for axis in zip(buffer.sizes, strides, *corners, strict=True) for word in axis]
    axes = writer.slot(f"[{len(words)} x i64]")
    for position, word in enumerate(words):
        assert isinstance(word, Linear)
        write(word_address(writer, axes, position), frame.scalar(word))
    form = [f"i64 {buffer.element_bytes}", f"i64 {len(buffer.sizes)}", f"ptr {axes}"]
    arguments = [f"ptr {journal}", f"ptr {buffer.data}", *form, str(spent)]
    return Value(writer, writer.call("i64", "eqsat_save", arguments), DType.INDEX, 1)


def lacks_room(spent: Value) -> Value:
    return spent.eq(_NO_ROOM)
