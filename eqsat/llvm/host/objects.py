"""Makes Python objects of values and buffers. The code written here needs the GIL."""

from collections.abc import Sequence

from eqsat.ir import DType, Expr
from eqsat.llvm.codegen.allocation import disown
from eqsat.llvm.codegen.arithmetic import Linear, Term, number
from eqsat.llvm.codegen.buffers import Buffer, word_address, write
from eqsat.llvm.codegen.elementwise import Value
from eqsat.llvm.codegen.frame import Frame
from eqsat.llvm.host.runtime import DTYPE_SYMBOL
from eqsat.llvm.host.runtime.structs import WRITEABLE


def global_object(frame: Frame, name: str) -> str:
    """A pointer argument to one of the Python objects that the runtime names."""
    frame.program.text.define(name, f"@{name} = external global i8")
    return f"ptr @{name}"


def dtype_object(frame: Frame, dtype: DType) -> str:
    return global_object(frame, DTYPE_SYMBOL + dtype)


def new_reference(frame: Frame, pointer: str) -> str:
    frame.writer.call("void", "Py_IncRef", [f"ptr {pointer}"])
    return pointer


def new_scalar(frame: Frame, expr: Expr, term: Term) -> str:
    """Python's own int, float or bool if the expression is weak, and else a NumPy scalar."""
    writer, value = frame.writer, frame.arithmetic.value(term)
    if expr.dtype is DType.INDEX:
        return writer.call("ptr", "PyLong_FromLongLong", [str(value)])
    if expr.weak and expr.dtype is DType.FLOAT64:
        return writer.call("ptr", "PyFloat_FromDouble", [str(value)])
    if expr.weak:
        true, false = global_object(frame, "true"), global_object(frame, "false")
        return new_reference(frame, writer.assign(f"select {value}, {true}, {false}"))
    slot = writer.slot("i64")
    write(slot, value)
    return writer.call(
        "ptr", "PyArray_Scalar", [f"ptr {slot}", dtype_object(frame, expr.dtype), "ptr null"]
    )


def new_owning_array(frame: Frame, buffer: Buffer) -> str:
    assert buffer.owner is not None
    arguments = [*_form(frame, buffer), f"ptr {disown(frame, buffer.owner)}"]
    return frame.writer.call("ptr", "eqsat_own_array", arguments)


def new_view(frame: Frame, buffer: Buffer, *, writable: bool) -> str:
    item = number(buffer.element_bytes)
    strides = _words(frame, [frame.arithmetic.scalar("mul", each, item) for each in buffer.strides])
    arguments = [
        *_form(frame, buffer),
        strides,
        f"ptr {buffer.data}",
        f"i32 {WRITEABLE * writable}",
    ]
    return frame.writer.call("ptr", "eqsat_view_array", arguments)


def new_tuple(frame: Frame, items: Sequence[str]) -> str:
    result = frame.writer.call("ptr", "PyTuple_New", [f"i64 {len(items)}"])
    for position, item in enumerate(items):
        frame.writer.call(
            "void", "eqsat_set_item", [f"ptr {result}", f"i64 {position}", f"ptr {item}"]
        )
    return result


def take_gil(frame: Frame) -> Value:
    """Take the GIL back, and give whether it had been released."""
    return frame.writer.test("eqsat_take_gil", ["ptr %call"])


def release_gil(frame: Frame) -> None:
    frame.writer.call("void", "eqsat_release_gil", ["ptr %call"])


def _form(frame: Frame, buffer: Buffer) -> list[str]:
    return [
        dtype_object(frame, buffer.dtype),
        f"i32 {len(buffer.sizes)}",
        _words(frame, buffer.sizes),
    ]


def _words(frame: Frame, indices: Sequence[Linear]) -> str:
    record = frame.writer.slot(f"[{len(indices)} x i64]")
    for position, index in enumerate(indices):
        write(word_address(frame.writer, record, position), frame.scalar(index))
    return f"ptr {record}"
