"""Steps that change where a buffer's elements are kept."""

from collections.abc import Sequence

from eqsat.analysis.dependence.queries import Dependences
from eqsat.errors import ScheduleError
from eqsat.ir import Expr, postorder
from eqsat.ir.statements import Allocate, Block, For, Function, Return, block, walk
from eqsat.ir.summaries import used_by
from eqsat.loops import transforms
from eqsat.loops.checked.arguments import as_count, as_sequence
from eqsat.loops.checked.legality import depth_of, in_order, refuse, require_no_barrier
from eqsat.loops.checked.limits import MAX_OPERATORS
from eqsat.loops.checked.naming import buffer_named, derived_name, loop_named, new_names
from eqsat.loops.checked.privacy import carried_read, without_dead_fill
from eqsat.loops.rewriting import Path, find_buffer, loads_in, loop_at, path_to_loop, paths_to
from eqsat.loops.slicing import allocated_by
from eqsat.loops.transforms import inlining
from eqsat.loops.transforms.buffers import innermost_loop_using, localize, without_lifetime
from eqsat.loops.transforms.lifetimes import lifetimes


def dependences_of(function: Function, buffers: Sequence[Expr], action: str) -> Dependences:
    """Analyse a function in which some buffers are only ever reached by their names."""
    require_no_barrier(list(walk(function.body)), action)
    dependences = Dependences(function)
    for buffer in buffers:
        if buffer in dependences.accesses.addressed:
            raise ScheduleError(f"cannot {action}: {buffer.name} is also reached through a view")
    return dependences


def _cache_arguments(
    function: Function, buffer: str, loop: str, axes: Sequence[int] | None, name: str | None
) -> tuple[Expr, Path, list[int] | None, str]:
    source = buffer_named(function, buffer)
    path = path_to_loop(function, loop_named(function, loop))
    dependences_of(function, [source], f"cache {source.name}")
    if source in allocated_by(path[-1]):
        raise ScheduleError(f"cannot cache {source.name}: it exists only inside {loop}")
    order = None if axes is None else [as_count(k, "an axis", 0) for k in as_sequence(axes, "axes")]
    if name is None:
        return source, path, order, derived_name(function, source.name, "_copy")
    return source, path, order, new_names(function, path, [name])[0]


def cache_read(
    function: Function,
    buffer: str,
    loop: str,
    *,
    axes: Sequence[int] | None = None,
    name: str | None = None,
) -> Function:
    source, path, order, copy = _cache_arguments(function, buffer, loop, axes, name)
    return transforms.cache_read(function, source.name, loop_at(path).var.name, order, name=copy)


def cache_write(
    function: Function,
    buffer: str,
    loop: str,
    *,
    axes: Sequence[int] | None = None,
    name: str | None = None,
) -> Function:
    target, path, order, copy = _cache_arguments(function, buffer, loop, axes, name)
    if any(isinstance(stmt, Return) for stmt in walk(path[-1])):
        raise ScheduleError(f"cannot cache the writes of {buffer}: {loop} may return early")
    arguments = function, target.name, loop_at(path).var.name, order
    unfilled = transforms.cache_write(*arguments, name=copy, fill=False)
    dependences = Dependences(unfilled)
    reads = [a for a in dependences.inside(unfilled.body, find_buffer(unfilled, copy)) if a.is_read]
    if dependences.exposed(reads, [unfilled.body], depth_of(path)) is None:
        return unfilled
    return transforms.cache_write(*arguments, name=copy)


def compress(function: Function, buffer: str) -> Function:
    old = buffer_named(function, buffer)
    action = f"compress {old.name}"
    if old not in allocated_by(function.body):
        raise ScheduleError(f"cannot {action}: the function does not allocate it")
    dependences_of(function, [old], action)
    home = depth_of(paths_to(function.body, lambda stmt: stmt == Allocate(old))[0])
    function = without_lifetime(without_dead_fill(function, old), old)
    path, dependences = innermost_loop_using(function, old), Dependences(function)
    while depth_of(path) >= home and (read := carried_read(dependences, old, path)):
        outer = [depth for depth, stmt in enumerate(path[:-1], 1) if isinstance(stmt, For)]
        if not outer:
            cause = f"{read.element} may read what another iteration of {loop_at(path).var} wrote"
            raise ScheduleError(f"cannot {action}: {cause}")
        path = path[: outer[-1]]
    if depth_of(path) + 1 < home:
        raise ScheduleError(f"cannot {action}: it is allocated in a `while` loop")
    return localize(function, path, old, old.name)


def inline(function: Function, buffer: str) -> Function:
    old = buffer_named(function, buffer)
    action, function = f"inline {old.name}", without_dead_fill(function, old)
    dependences = dependences_of(function, [old], action)
    definition = inlining.Definition(function, old)
    stage, depth = definition.stage[-1], depth_of(definition.stage)
    later = dependences.inside(block(*(s for s in definition.readers if old in used_by(s))))
    reads = [each for each in later if each.buffer is old and each.indices is not None]
    if len(reads) * len(postorder([definition.value])) > MAX_OPERATORS:
        raise ScheduleError(f"cannot {action}: that would take over {MAX_OPERATORS:,} operators")
    if any(each.is_write and each.buffer is old for each in later):
        raise ScheduleError(f"cannot {action}: a call may write it")
    if read := dependences.exposed(reads, [stage], depth):
        raise ScheduleError(
            f"cannot {action}: {read.element} may read what its store did not write"
        )
    sources = {load.args[0] for load in loads_in([definition.value])}
    inputs = [each for each in dependences.inside(stage) if each.buffer in sources]
    until = max(k for k, stmt in enumerate(definition.readers) if old in used_by(stmt))
    between = dependences.inside(Block((stage, *definition.readers[: until + 1])))
    conflict = dependences.conflict(inputs, between, depth, in_order(depth))
    refuse(conflict, action, "inlined, the read might come after the write")
    return inlining.inline(function, old.name)


def reuse(function: Function, buffer: str, dead: str) -> Function:
    new, old = buffer_named(function, buffer), buffer_named(function, dead)
    action = f"keep {new.name} in the memory of {old.name}"
    dependences_of(function, [new, old], action)
    merged = transforms.reuse(function, new.name, old.name)
    homes = paths_to(function.body, lambda stmt: isinstance(stmt, Allocate) and stmt.buffer is old)
    home = homes[0][-2] if homes else Block()
    spans = lifetimes(home) if isinstance(home, Block) else {}
    if new not in spans or old not in spans:
        raise ScheduleError(f"cannot {action}: one block must allocate and use them both")
    if spans[old][1] >= spans[new][0]:
        raise ScheduleError(f"cannot {action}: {old.name} is still used once {new.name} is")
    return merged


def trim_lifetimes(function: Function) -> Function:
    outermost = [stmt.buffer for stmt in function.body.stmts if isinstance(stmt, Allocate)]
    dependences_of(function, outermost, "trim lifetimes")
    return transforms.trim_lifetimes(function)
