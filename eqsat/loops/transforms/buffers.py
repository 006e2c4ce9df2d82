"""Steps that give a buffer a copy, or a smaller shape."""

from collections.abc import Sequence
from dataclasses import replace

from eqsat.errors import ScheduleError
from eqsat.ir import Expr, Size, make, postorder, var
from eqsat.ir.sizes import size_expr
from eqsat.ir.statements import (
    Allocate,
    Block,
    For,
    Free,
    Function,
    Stmt,
    Store,
    block,
    transform,
    walk,
)
from eqsat.loops.indices import ZERO, Ranges, as_size, counter
from eqsat.loops.names import Names
from eqsat.loops.rewriting import (
    Path,
    accesses_in,
    extent_of,
    find_buffer,
    loop_at,
    path_to_loop,
    redirected,
    stores_in,
    used_by,
    with_replaced,
)


def cache_read(
    function: Function,
    buffer: str,
    loop: str,
    axes: Sequence[int] | None = None,
    *,
    name: str | None = None,
) -> Function:
    """Copy a buffer before a loop, with its axes in the order `axes`, and read the copy inside."""
    path, source = path_to_loop(function, loop), find_buffer(function, buffer)
    order = list(range(source.ndim) if axes is None else axes)
    if sorted(order) != list(range(source.ndim)):
        raise ScheduleError(f"{tuple(order)} is not an order of the axes of {buffer}")
    if any(store.buffer is source for store in stores_in(path[-1])):
        raise ScheduleError(f"cannot cache the reads of {buffer}: {loop} also writes it")
    fresh = Names.of(function).fresh
    copy = var(name or fresh(f"{buffer}_copy"), source.dtype, [source.shape[k] for k in order])

    def place(indices: tuple[Expr, ...]) -> Expr:
        return make("load", [copy, *(indices[axis] for axis in order)])

    counters = tuple(
        ZERO if size == 1 else counter(fresh(f"{copy.name}_{axis}"), size)
        for axis, size in enumerate(source.shape)
    )
    nest: Stmt = Store(copy, place(counters).args[1:], make("load", [source, *counters]))
    for axis in reversed(order):
        if counters[axis] is not ZERO:
            nest = For(counters[axis], ZERO, size_expr(source.shape[axis]), block(nest))
    return with_replaced(function, path, Allocate(copy), nest, redirected(path[-1], source, place))


def compress(function: Function, buffer: str) -> Function:
    """Shrink a buffer to what one iteration needs, of the innermost loop that holds all its uses.

    No value may pass through the buffer from one iteration of that loop to another.
    """
    old = find_buffer(function, buffer)
    if old in function.params:
        raise ScheduleError(f"cannot compress {buffer}: it is an argument")
    function = replace(function, body=_without_lifetime(function.body, old))
    path = _innermost_loop_using(function, old)
    loop = loop_at(path)
    inner = {stmt.var: stmt for stmt in walk(loop.body) if isinstance(stmt, For)}
    outer = [stmt.var for stmt in path if isinstance(stmt, For)]
    local = {bound for stmt in walk(loop.body) for bound in stmt.binds}
    places = [load.args[1:] for load in accesses_in(loop) if load.args[0] is old]
    ranges = Ranges({})
    windows = [
        _window([place[axis] for place in places], outer, inner, local, ranges) or (ZERO, size)
        for axis, size in enumerate(old.shape)
    ]
    new = var(buffer, old.dtype, [size for _, size in windows if size != 1])

    def place(indices: tuple[Expr, ...]) -> Expr:
        moved = (
            index if first is ZERO else ranges.simplify(index - first)
            for index, (first, size) in zip(indices, windows, strict=True)
            if size != 1
        )
        return make("load", [new, *moved])

    body = block(Allocate(new), redirected(loop.body, old, place))
    return with_replaced(function, path, replace(loop, body=body))


def _without_lifetime(body: Stmt, buffer: Expr) -> Block:
    return transform(
        body, lambda s: block() if isinstance(s, Allocate | Free) and s.buffer is buffer else None
    )


def _innermost_loop_using(function: Function, buffer: Expr) -> Path:
    path: Path = (function.body,)
    while len(users := [each for each in path[-1].children if buffer in used_by(each)]) == 1:
        if not isinstance(users[0], For):
            break
        path += (users[0], users[0].body)
    if len(path) == 1:
        raise ScheduleError(f"cannot compress {buffer.name}: no one loop holds all its uses")
    return path[:-1]


def _window(
    indices: list[Expr], outer: list[Expr], inner: dict[Expr, For], local: set[Expr], ranges: Ranges
) -> tuple[Expr, Size] | None:
    """Return the first place and the count that some indices reach in one iteration."""
    indices = list(dict.fromkeys(indices))
    if set(outer).isdisjoint(postorder(indices)):
        return None
    spans = [_span(index, outer, inner, local, ranges) for index in indices]
    known = [span for span in spans if span is not None]
    if len(known) < len(spans):
        return None
    shifts = [ranges.simplify(first - known[0][0]) for first, _ in known]
    if any(shift.op != "const" for shift in shifts):
        return None
    least = min(shift.value for shift in shifts)
    ends = [
        reach + (shift.value - least + 1) for (_, reach), shift in zip(known, shifts, strict=True)
    ]
    count = ends[0]
    for end in ends[1:]:
        count = make("max", [count, end])
    return ranges.simplify(known[0][0] + least), as_size(ranges.simplify(count))


def _span(
    index: Expr, outer: list[Expr], inner: dict[Expr, For], local: set[Expr], ranges: Ranges
) -> tuple[Expr, Expr] | None:
    """Return an index's least value as the inner loops run, and how far above that it goes."""
    first, reach = index, ZERO
    for variable in [node for node in postorder([index]) if node in local]:
        line = ranges.line(first, variable) if variable in inner else None
        if line is None or not isinstance(line.slope, int) or line.slope < 0:
            return None
        most = _longest(extent_of(inner[variable]), [*outer, *inner], ranges)
        if most is None or not local.isdisjoint(postorder([inner[variable].start])):
            return None
        first = line.rest + inner[variable].start * line.slope
        reach = reach + (most - 1) * line.slope
    return first, reach


def _longest(extent: Expr, counters: list[Expr], ranges: Ranges) -> Expr | None:
    """Bound the extent of a loop by sizes alone. The first round of a split is its longest."""
    if set(counters).isdisjoint(postorder([extent])):
        return extent
    if extent.op == "min":
        sides = [_longest(side, counters, ranges) for side in extent.args]
        bounds = [side for side in sides if side is not None]
        return make("min", bounds) if len(bounds) == 2 else next(iter(bounds), None)
    if extent.op == "sub" and ranges.nonnegative(extent.args[1]):
        return _longest(extent.args[0], counters, ranges)
    return None
