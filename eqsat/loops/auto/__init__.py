"""The automatic schedule: a list of the same steps that a user would apply by hand.

It takes the nests as lowering writes them, and in four rounds
1. adds transposed copies of small operands, and cuts long reductions into parts;
2. runs neighbouring nests tile by tile on threads, with their temporaries shrunk to one tile;
3. orders and vectorises the loops inside a tile;
4. lets buffers share memory.
A long function takes the first three rounds one section at a time.
"""

from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import replace

from eqsat.errors import ScheduleError
from eqsat.ir import Expr
from eqsat.ir.names import Names
from eqsat.ir.rewriting import renamed_in
from eqsat.ir.statements import Allocate, For, Function, Stmt, block
from eqsat.ir.summaries import names_bound_in, used_by
from eqsat.loops import transforms
from eqsat.loops.auto.groups import Group
from eqsat.loops.auto.nests import Nest
from eqsat.loops.auto.preparation import prepare
from eqsat.loops.auto.recorder import Recorder
from eqsat.loops.auto.sections import sections
from eqsat.loops.auto.stencils import stencil_group
from eqsat.loops.auto.tiles import is_worth_tiling, tile
from eqsat.loops.auto.vector_nest import arranged, schedule_nest, schedule_scalar_nest
from eqsat.loops.costs import nominal_count
from eqsat.loops.transforms import Step
from eqsat.loops.transforms.lifetimes import lifetimes, reuse_all

__all__ = ["auto_schedule"]

# A nest with this many times less work than the heaviest is not worth the time to vectorise it.
NEGLIGIBLE = 512
# Smaller buffers cost nothing to allocate.
LEAST_REUSED_ELEMENTS = 1 << 15


def auto_schedule(function: Function, vector_bytes: int) -> tuple[Function, list[Step]]:
    """Return the scheduled form of a lowered function, and the steps that lead to it."""
    names, steps, body = Names.of(function), list[Step](), list[Stmt]()
    taken = set(names.taken)
    for section in sections(function):
        recorder = Recorder(section, vector_bytes, names)
        _schedule_nests(recorder)
        steps += recorder.steps
        # A step that chooses a name sees only those of its own section.
        stmts = recorder.function.body.stmts
        bound = set[str]().union(*map(names_bound_in, stmts))
        new = bound.difference(*map(names_bound_in, section.body.stmts))
        names.taken |= new
        clashes = {name: names.fresh(name) for name in sorted(new & taken)}
        body += renamed_in(block(*stmts), clashes).stmts if clashes else stmts
        taken |= new.union(clashes.values())
    function, sharing = _with_shared_memory(replace(function, body=block(*body)))
    return function, steps + sharing


def _schedule_nests(recorder: Recorder) -> None:
    function = recorder.function
    known = {id(stmt): recorder.nest(stmt) for stmt in function.body.stmts if isinstance(stmt, For)}
    merging = {prepare(recorder, nest) for nest in known.values()}
    parts = [
        (known.get(id(stmt)) or recorder.nest(stmt)) if isinstance(stmt, For) else stmt
        for stmt in recorder.function.body.stmts
        if not isinstance(stmt, Allocate)
    ]
    users = Counter(buffer for part in parts for buffer in _buffers_of(part))
    users.update(function.params)
    most_work = max((_work(part) for part in parts if isinstance(part, Nest)), default=0)
    for group in _groups(parts, users):
        for nest, inner in _tiled(recorder, group, users):
            if _is_negligible(nest, most_work):
                schedule_scalar_nest(recorder, inner)
            else:
                schedule_nest(recorder, inner, may_stream=nest.name not in merging)
        for carry in _carries(group):
            # A scan that passes along whole rows, in no loop over them, needs all its carries.
            with suppress(ScheduleError):
                recorder.apply(transforms.compress, carry.name)


def _buffers_of(part: Nest | Stmt) -> list[Expr]:
    if isinstance(part, Nest):
        return list(dict.fromkeys(access.buffer for access in part.accesses))
    return list(used_by(part))


def _work(nest: Nest) -> int:
    return nest.iterations * (nest.operator_cost + len(nest.accesses))


def _is_negligible(nest: Nest, most_work: int) -> bool:
    is_static = all(isinstance(loop.extent, int) for loop in nest.loops)
    return is_static and _work(nest) * NEGLIGIBLE < most_work


def _groups(parts: list[Nest | Stmt], users: Counter[Expr]) -> list[Group]:
    """Stencil chains are found from their last nest back; other nests join the group before."""
    pending, stencils, kept = list(parts), dict[Nest, Group](), list[Nest | Stmt]()
    while pending:
        kept.append(part := pending.pop())
        if isinstance(part, Nest) and (stencil := stencil_group(part, pending, users)):
            stencils[part] = stencil
            del pending[-len(stencil.producers) :]
    groups: list[Group] = []
    follows_nest = False
    for part in reversed(kept):
        if isinstance(part, Nest):
            if follows_nest and part not in stencils and (larger := groups[-1].joined(part)):
                groups[-1] = larger
            else:
                groups.append(stencils.get(part) or Group.of(part))
        follows_nest = isinstance(part, Nest)
    return groups


def _tiled(recorder: Recorder, group: Group, users: Counter[Expr]) -> list[tuple[Nest, Nest]]:
    """Tile a group if that pays. Pair each nest that has loops inside a tile with those loops."""
    originals = [*group.nests, *group.producers]
    if len(originals) == 1:
        group = Group.of(arranged(recorder, group.nests[0]))
    nests = [*group.nests, *group.producers]
    if not is_worth_tiling(group):
        return list(zip(originals, nests, strict=True))
    inside = Counter(buffer for nest in group.nests for buffer in _buffers_of(nest))
    private = [each for each in inside if inside[each] == users[each]]
    leaders = tile(recorder, group, [each for each in private if each not in _carries(group)])
    pairs = zip(originals, map(leaders.get, nests), strict=True)
    return [(nest, recorder.nest(leader)) for nest, leader in pairs if leader is not None]


def _carries(group: Group) -> list[Expr]:
    return [
        access.buffer
        for nest in group.nests
        for access in nest.accesses
        if access.is_store
        and any(loop.ordered and loop not in access.strides for loop in nest.loops)
    ]


def _with_shared_memory(function: Function) -> tuple[Function, list[Step]]:
    """Put each large buffer in a dead one of its type: fresh pages cost more than most loops."""
    spans = lifetimes(function.body)
    free_after: dict[object, dict[Expr, int]] = defaultdict(dict)
    homes: dict[Expr, Expr] = {}
    for buffer, (first, last) in sorted(spans.items(), key=lambda item: item[1]):
        if nominal_count(buffer.shape) >= LEAST_REUSED_ELEMENTS:
            alike = free_after[buffer.dtype, buffer.shape]
            home = next((old for old, end in alike.items() if end < first), buffer)
            alike[home] = last
            if home is not buffer:
                homes[buffer] = home
    steps = [Step(transforms.reuse, (new.name, old.name)) for new, old in homes.items()]
    ends_early = any(last < len(function.body.stmts) - 1 for _, last in spans.values())
    function = reuse_all(function, homes) if homes else function
    if not ends_early:
        return function, steps
    return transforms.trim_lifetimes(function), [*steps, Step(transforms.trim_lifetimes)]
