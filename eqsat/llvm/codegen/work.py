"""Estimates, when the kernel runs, whether a statement is long enough to be worth threads."""

from eqsat.ir import DType, Expr, postorder
from eqsat.ir.statements import Call, ExternalCall, For, Let, LoopKind, Stmt, While
from eqsat.llvm.codegen.arithmetic import Linear, number
from eqsat.llvm.codegen.buffers import Buffer
from eqsat.llvm.codegen.expressions import evaluate_regardless
from eqsat.llvm.codegen.frame import Frame
from eqsat.loops.costs import operator_cost

# The unit is one cheap operator on one lane of a vector. This many take about ten microseconds.
LONG = 1 << 17
_SCALAR_FACTOR = 4


def operation_count(exprs: list[Expr]) -> int:
    """About how many instructions the expressions take, subscripts aside."""
    return sum(map(operator_cost, postorder(exprs, stop=lambda node: node.op == "load")))


def is_long(frame: Frame, stmt: Stmt) -> Linear:
    """One if a statement is likely to take long, and otherwise zero."""
    return frame.arithmetic.scalar("floordiv", _work(frame, stmt, _SCALAR_FACTOR), number(LONG))


def _work(frame: Frame, stmt: Stmt, factor: int) -> Linear:
    """An estimate that saturates, and so is a constant as soon as the known sizes settle it."""
    scalar = frame.arithmetic.scalar
    if isinstance(stmt, While | Call | ExternalCall):
        return number(LONG)
    trips, outer = number(1), frame.names
    if stmt.children:
        frame.names = dict(outer)
    if isinstance(stmt, For):
        trips = _trips(frame, stmt)
        factor = 1 if stmt.kind is LoopKind.VECTOR else factor
    elif isinstance(stmt, Let) and (value := _foresee(frame, stmt.value)):
        frame.names[stmt.var] = value
    total = number(factor * (operation_count(stmt.reads) + len(stmt.buffers) + len(stmt.binds)))
    for child in stmt.children:
        if total.range.low < LONG:
            total = scalar("add", total, _work(frame, child, factor))
    frame.names = outer
    return _saturated(frame, scalar("mul", total, trips))


def _trips(frame: Frame, loop: For) -> Linear:
    """The trip count, with the loops around it at their middle iterations."""
    scalar = frame.arithmetic.scalar
    start, stop = _foresee(frame, loop.start), _foresee(frame, loop.stop)
    if start is None or stop is None:
        return number(LONG)
    trips = scalar("max", scalar("sub", stop, start), number(0))
    half = scalar("floordiv", scalar("sub", trips, number(1)), number(2))
    frame.names[loop.var] = scalar("add", start, half)
    return _saturated(frame, trips)


def _saturated(frame: Frame, work: Linear) -> Linear:
    return work if work.range.high <= LONG else frame.arithmetic.scalar("min", work, number(LONG))


def _foresee(frame: Frame, index: Expr) -> Linear | None:
    """The value of a scalar index that depends on nothing in memory."""
    if index.dtype is not DType.INDEX or index.shape:
        return None
    if index.op == "const":
        return number(DType.INT64.wrap(index.value))
    for node in postorder([index]):
        if node.op == "var" and isinstance(frame.names.get(node), Buffer | None):
            return None
    value = evaluate_regardless(frame, index)
    return value if isinstance(value, Linear) else None
