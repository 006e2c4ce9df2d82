"""The tensor operators that a loop nest may keep: ramps, broadcasts and whole reductions."""

from collections.abc import Sequence

from eqsat.errors import TypeCheckError
from eqsat.ir import DType, Expr
from eqsat.llvm.codegen.arithmetic import Term, lane_indices, term_of
from eqsat.llvm.codegen.elementwise import Result
from eqsat.llvm.codegen.frame import Frame
from eqsat.llvm.codegen.writer import Placed
from eqsat.loops.costs import MAX_LANES


def explicit_lanes(expr: Expr) -> int:
    """How many lanes hold an expression. Only a short, fixed vector fits in any."""
    match expr.shape:
        case ():
            return 1
        case (int(lanes),) if 0 < lanes <= MAX_LANES:
            return lanes
    raise TypeCheckError(f"a value of shape {expr.shape} must be lowered to loops")


def vector_operation(
    frame: Frame, node: Expr, operands: Sequence[Term]
) -> tuple[Term, Result | None]:
    """The result, and what carries its failures."""
    if node.op == "broadcast_to":
        return operands[0], None
    if node.op == "ramp":
        return _ramp(frame, node, *operands)
    if node.op == "reduce":
        vector = frame.arithmetic.value(operands[0], explicit_lanes(node.args[0]))
        return term_of(Placed(frame.fold(vector, node.attrs[0]), frame.writer.depth)), None
    raise TypeCheckError(f"`{node.op}` must be lowered to loops")


def _ramp(frame: Frame, node: Expr, base: Term, stride: Term) -> tuple[Term, Result | None]:
    apply, dtype = frame.arithmetic.apply, node.dtype
    steps: Term = lane_indices(explicit_lanes(node))
    if dtype is not DType.INDEX:
        steps, _ = apply("cast", [steps], [DType.INDEX], dtype)
    distances, first = apply("mul", [steps, stride], [dtype, dtype], dtype)
    total, second = apply("add", [base, distances], [dtype, dtype], dtype)
    if first and second:
        return total, Result(second.value, first.failures + second.failures)
    return total, first or second
