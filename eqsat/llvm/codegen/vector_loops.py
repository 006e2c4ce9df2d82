"""Runs the iterations of a loop side by side, one to a lane."""

from collections.abc import Iterator

from eqsat.ir import DType, Expr, postorder
from eqsat.ir.statements import (
    Allocate,
    Block,
    Break,
    Continue,
    For,
    Free,
    If,
    Let,
    Raise,
    Stmt,
    Store,
    While,
    walk,
)
from eqsat.llvm.codegen.arithmetic import Linear, across, number, scalar_index
from eqsat.llvm.codegen.buffers import Buffer, MemoryRegion, read
from eqsat.llvm.codegen.divergence import write_vector_iteration
from eqsat.llvm.codegen.elementwise.instructions import any_lane, resize
from eqsat.llvm.codegen.frame import Frame, VectorLoop
from eqsat.llvm.codegen.iteration import (
    Counter,
    WriteBody,
    counter_of,
    iterate,
    write_scalar_iteration,
)
from eqsat.llvm.codegen.outlining import WriteLoop
from eqsat.llvm.codegen.ranges import Range
from eqsat.llvm.codegen.stores import finish_reductions
from eqsat.llvm.codegen.vectors import lane_numbers
from eqsat.llvm.codegen.work import operation_count
from eqsat.llvm.codegen.writer import Placed
from eqsat.loops.costs import MAX_LANES

# Several registers at once hide latency, but multiply the code. A body with more operations
# than this has enough independent work of its own.
_MAX_OPERATIONS = {4: 80, 2: 600}
_SHORT_BODY = 20
_NARROW_LANES = 8
# In a shorter loop, a mispredicted exit costs more than the iterations that it saves.
_SHORTEST_SEARCH = 8
# Each jump puts the rest of the body under one more mask.
_MAX_JUMPS = 32

_VECTORIZABLE = (Block, Let, Store, For, While, Break, Continue, If, Allocate, Free, Raise)


def can_vectorize(loop: For, *, is_replayed: bool) -> bool:
    """Whether the body calls nothing, stays in its function, and has sizes that all lanes share.

    Only a loop that is replayed can give an exception the values of one lane.
    """
    varying = {loop.var}

    def varies(exprs: list[Expr]) -> bool:
        return any(node.op == "var" and node in varying for node in postorder(exprs))

    if sum(isinstance(stmt, Break | Continue) for stmt in walk(loop.body)) > _MAX_JUMPS:
        return False
    for stmt in walk(loop.body):
        if not isinstance(stmt, _VECTORIZABLE):
            return False
        if isinstance(stmt, Raise) and stmt.values and not is_replayed:
            return False
        if any(node.args and node.shape for node in postorder(stmt.reads)):
            return False
        sizes = [size for each in stmt.binds for size in each.shape if isinstance(size, Expr)]
        if varies(sizes):
            return False
        if isinstance(stmt, Allocate) or (isinstance(stmt, Let | For) and varies(stmt.reads)):
            varying.update(stmt.binds)
    return True


def write_replayed_loop(
    frame: Frame, loop: For, start: Linear, stop: Linear, body: WriteBody, serial: WriteLoop
) -> None:
    """If a lane fails, run the rest serially from the start of its vector, and so fail in order.

    The body must not fail once it has stored anything.
    """
    writer = frame.writer
    replay, done = writer.label("replay"), writer.label("done")
    reached = writer.slot("i64")

    def noting_position(frame: Frame, stmts: Block) -> None:
        position = frame.names[loop.var]
        assert isinstance(position, Linear)
        writer.line(f"store {frame.scalar(position.first)}, ptr {reached}")
        body(frame, stmts)

    with writer.scope():
        writer.on_failure = replay
        write_vector_loop(frame, loop, start, stop, noting_position)
        writer.on_failure = None
    writer.line(f"br label %{done}")
    writer.start(replay)
    with writer.scope():
        bounds = counter_of(loop, start, stop).bounds
        serial(
            frame,
            loop,
            scalar_index(Placed(writer.load_index(reached), writer.depth, bounds)),
            stop,
        )
    writer.goto(done)


def write_vector_loop(
    frame: Frame, loop: For, start: Linear, stop: Linear, body: WriteBody
) -> None:
    """Whole vectors first, then what is left: under a mask, or in narrower ones."""
    scalar = frame.arithmetic.scalar
    count = scalar("max", scalar("sub", stop, start), number(0))
    register = _register_lanes(loop, frame.writer.target.vector_bytes)
    lanes = min(loop.lanes, MAX_LANES) or _choose_lanes(loop, register, count.range)
    left_over = scalar("mod", count, number(lanes))
    whole = scalar("sub", scalar("add", start, count), left_over)
    counter = counter_of(loop, start, stop)
    main = _write_lanes(frame, loop, counter._replace(stop=whole, step=lanes), body)
    if left_over.constant == 0:
        return
    rest = Counter(whole, scalar("add", whole, left_over), counter.bounds, lanes)
    register = min(register, lanes)
    widths = _tail_widths(frame, loop, register, left_over, main is None or main.resists_masks)
    if not widths:
        _write_lanes(frame, loop, rest._replace(step=register), body, masked=True)
    for width in widths:
        end = scalar("sub", rest.stop, scalar("mod", left_over, number(width)))
        _write_lanes(frame, loop, rest._replace(stop=end, step=width), body)
        rest = rest._replace(start=end)


def _tail_widths(
    frame: Frame, loop: For, register: int, left_over: Linear, resists_masks: bool
) -> list[int]:
    """The lanes of each unmasked loop that takes a part of what is left, or none for a mask."""
    if left_over.multiple_of % register == 0:
        return [register]
    # More copies of the body are worth compiling only if it is short, and ends many rows.
    is_hot = frame.writer.in_loop and _operations(loop.body) <= _SHORT_BODY
    stores = any(isinstance(stmt, Store) and not stmt.combine for stmt in walk(loop.body))
    # A masked store is slow on AMD's processors.
    if is_hot and stores and left_over.constant and register.bit_count() == 1:
        whole, part = divmod(left_over.constant, register)
        bits = reversed(range(part.bit_length()))
        return [register] * (whole > 0) + [1 << bit for bit in bits if part >> bit & 1]
    if is_hot and resists_masks and register > _NARROW_LANES <= left_over.range.high:
        return [_NARROW_LANES, 1]
    return [1] if resists_masks or left_over.range.high == 1 else []


def _write_lanes(
    frame: Frame, loop: For, counter: Counter, body: WriteBody, *, masked: bool = False
) -> VectorLoop | None:
    """One loop, with a lane for each step. Returns what it learnt of the body, if it wrote it."""
    lanes = counter.step
    written: VectorLoop | None = None

    def iteration(position: Linear, done: str) -> None:
        nonlocal written
        frame.names[loop.var] = across(position, lanes, counter.bounds)
        if lanes > 1:
            written = frame.vector = VectorLoop(lanes, frame.writer.depth, _loaded(frame, loop))
        if written and masked:
            remaining = resize(frame.scalar(counter.stop) - frame.scalar(position), DType.INT32)
            written.mask = lane_numbers(frame.writer, DType.INT32, lanes) < remaining.splat(lanes)
        if not written:
            write_scalar_iteration(frame, loop.body, body, done)
            return
        exits = frame.writer.exits
        write_vector_iteration(frame, loop.body, body)
        frame.vector = None
        if frame.writer.exits == exits and counter.reach >= _SHORTEST_SEARCH * lanes:
            _leave_if_settled(frame, loop, written, done)

    def afterwards() -> None:
        if written:
            finish_reductions(frame, list(written.accumulators.values()), lanes)

    iterate(frame, loop, counter, iteration, afterwards)
    return written


def _leave_if_settled(frame: Frame, loop: For, written: VectorLoop, done: str) -> None:
    """End a loop that only computes one `any` or `all`, as soon as the answer is known."""
    stores = [stmt.combine for stmt in walk(loop.body) if isinstance(stmt, Store)]
    if stores in (["or"], ["and"]) and len(written.accumulators) == 1:
        (accumulator,) = written.accumulators.values()
        partial = read(frame.writer, accumulator.lanes, DType.BOOL, written.lanes)
        with frame.writer.when(any_lane(partial if stores == ["or"] else ~partial)):
            finish_reductions(frame, [accumulator], written.lanes)
            frame.writer.jump(done)


def _loaded(frame: Frame, loop: For) -> frozenset[MemoryRegion]:
    """The regions whose elements must be up to date all through the loop."""
    stmts = list(walk(loop.body))
    stores = [stmt for stmt in stmts if isinstance(stmt, Store)]
    combiners = {store.buffer: store.combine for store in stores}
    mixed = [store.buffer for store in stores if store.combine != combiners[store.buffer]]
    nodes = postorder(each for stmt in stmts for each in stmt.reads)
    named = (frame.names.get(node) for node in [*nodes, *mixed] if node.op == "var")
    return frozenset(each.region for each in named if isinstance(each, Buffer))


def _dtypes(stmt: Stmt, counter: Expr) -> Iterator[DType]:
    """The types that a statement holds in vectors. An index stays scalar unless data gives it."""
    for node in postorder([*stmt.reads, *stmt.buffers]):
        in_memory = node.op == "load" or node in stmt.buffers
        from_data = (
            node.op == "cast" and node.dtype is DType.INDEX and counter in postorder(node.args)
        )
        if in_memory or from_data or (node.args and node.dtype is not DType.INDEX):
            yield node.dtype


def _register_lanes(loop: For, vector_bytes: int) -> int:
    dtypes = {dtype for stmt in walk(loop.body) for dtype in _dtypes(stmt, loop.var)}
    # The 16-bit floats are computed in float32.
    widths = [max(dtype.bits, 32 * dtype.is_float) // 8 for dtype in dtypes]
    return vector_bytes // max(widths, default=8)


def _choose_lanes(loop: For, register: int, count: Range) -> int:
    operations = _operations(loop.body)
    registers = next((n for n, most in _MAX_OPERATIONS.items() if operations <= most), 1)
    lanes = min(register * registers, 64)
    while lanes > max(count.high, 1):
        lanes //= 2
    return lanes


def _operations(stmt: Stmt) -> int:
    return operation_count(stmt.reads) + sum(map(_operations, stmt.children))
