"""Raw memory, on which a front end builds lists and references to arrays."""

from eqsat.errors import TypeCheckError
from eqsat.ir import Expr
from eqsat.ir.statements import Primitive
from eqsat.llvm.codegen.arithmetic import Linear, scalar_index
from eqsat.llvm.codegen.buffers import Buffer
from eqsat.llvm.codegen.expressions import evaluate_sizes
from eqsat.llvm.codegen.frame import Frame
from eqsat.llvm.codegen.writer import Placed


def write_primitive(frame: Frame, stmt: Primitive) -> None:
    writer = frame.writer
    if stmt.name == "locate":
        buffer = frame.buffer(stmt.args[0])
        located = [_as_index(frame, buffer.data), *buffer.strides]
        frame.names.update(zip(stmt.results, located, strict=True))
        return
    address, *rest = evaluate_sizes(frame, stmt.args)
    pointer = writer.assign(f"inttoptr {frame.scalar(address)} to ptr")
    match stmt.name:
        case "view":
            frame.names[stmt.results[0]] = _view(frame, stmt.results[0], pointer, rest)
            return
        case "reallocate":
            arguments = [f"ptr {pointer}", str(frame.scalar(rest[0]))]
            block = writer.call("ptr", "PyMem_RawRealloc", arguments)
            frame.names[stmt.results[0]] = _as_index(frame, block)
        case "release":
            writer.call("void", "PyMem_RawFree", [f"ptr {pointer}"])
        case _:
            raise TypeCheckError(f"there is no primitive {stmt.name}")
    frame.shared.version += 1


def _as_index(frame: Frame, pointer: str) -> Linear:
    address = frame.writer.index(frame.writer.assign(f"ptrtoint ptr {pointer} to i64"))
    return scalar_index(Placed(address, frame.writer.depth))


def _view(frame: Frame, variable: Expr, pointer: str, strides: list[Linear]) -> Buffer:
    sizes = tuple(evaluate_sizes(frame, variable.shape))
    depth = frame.writer.depth
    return Buffer(variable.dtype, pointer, depth, sizes, tuple(strides), frame.shared, packed=False)
