"""Calls BLAS for a matrix product straight from a kernel, which saves some microseconds."""

from collections.abc import Sequence
from functools import partial

from eqsat.blas.products import matmul
from eqsat.ir import DType, Expr
from eqsat.ir.matrices import swapped
from eqsat.ir.statements import ExternalCall
from eqsat.ir.views import base_of, is_view
from eqsat.llvm.codegen.arithmetic import Linear, number
from eqsat.llvm.codegen.buffers import packed_strides, word_address, write
from eqsat.llvm.codegen.elementwise import Value
from eqsat.llvm.codegen.expressions import evaluate_sizes
from eqsat.llvm.codegen.frame import Frame


def try_native_product(frame: Frame, call: ExternalCall) -> Value | None:
    """Write the call if it is such a product, and return whether it took place at run time."""
    if call.external.function is not matmul:
        return None
    matrices = left, right, out = *call.args, *call.outputs
    if not all(each.ndim == 2 and is_view(each) for each in matrices):
        return None
    regions = [frame.buffer(base_of(each)).region for each in matrices]
    # NumPy has syrk for a matrix times its transpose, and copies an operand that it overwrites.
    if left is swapped(right) or right is swapped(left) or regions[2] in regions[:2]:
        return None
    records = [record for each in matrices if (record := _record(frame, each))]
    if len(records) < len(matrices):
        return None
    return frame.writer.test("eqsat_multiply", [f"i1 {int(out.dtype is DType.FLOAT64)}", *records])


def _record(frame: Frame, view: Expr) -> str | None:
    """Fill the runtime's record of where a matrix lies, if it has strides."""
    if (place := _place(frame, view)) is None:
        return None
    writer, (offset, strides) = frame.writer, place
    record = writer.slot("[5 x i64]")
    first = frame.buffer(base_of(view)).address(frame.scalar(offset))
    writer.line(f"store ptr {first}, ptr {record}")
    for position, word in enumerate([*evaluate_sizes(frame, view.shape), *strides], 1):
        write(word_address(writer, record, position), frame.scalar(word))
    return f"ptr {record}"


def _place(frame: Frame, view: Expr) -> tuple[Linear, Sequence[Linear]] | None:
    """Return the offset of a view's first element, and its strides."""
    chain = []
    while view.args:
        chain.append(view)
        view = view.args[0]
    scalar, sizes = frame.arithmetic.scalar, frame.buffer(view).sizes
    offset, strides = number(0), frame.buffer(view).strides
    for step in reversed(chain):
        before, sizes = sizes, tuple(evaluate_sizes(frame, step.shape))
        if step.op == "transpose":
            strides = tuple(strides[axis] for axis in step.attrs[0])
        elif step.op == "slice":
            for start, stride in zip(evaluate_sizes(frame, step.attrs[0]), strides, strict=True):
                offset = scalar("add", offset, scalar("mul", start, stride))
            strides = tuple(map(partial(scalar, "mul"), strides, map(number, step.attrs[1])))
        elif strides == packed_strides(frame.arithmetic, before):
            strides = packed_strides(frame.arithmetic, sizes)
        else:
            return None
    return offset, strides
