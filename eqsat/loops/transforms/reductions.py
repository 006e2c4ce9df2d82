"""Steps that regroup a reduction. They change the order in which its terms are combined."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from eqsat.errors import ScheduleError
from eqsat.ir import Expr, identity, make, postorder, var
from eqsat.ir.constants import neutral
from eqsat.ir.names import Names
from eqsat.ir.rewriting import substitute_in
from eqsat.ir.sizes import size_expr
from eqsat.ir.statements import Allocate, Block, For, Function, Stmt, Store, block, transform
from eqsat.ir.summaries import bound_in, used_by
from eqsat.ir.symbols import as_size
from eqsat.loops.indices import ZERO, minus
from eqsat.loops.rewriting import (
    Path,
    extent_of,
    loads_in,
    loop_at,
    nested,
    path_to_loop,
    redirected,
    statements_before,
    stores_in,
    with_replaced,
)
from eqsat.loops.scopes import mentions

# What a combining store updates, and how: its buffer, indices and combiner.
_Total = tuple[Expr, tuple[Expr, ...], str]


def totals_of(loop: For) -> list[_Total]:
    """List the elements that a loop combines into, and that are the same in all its iterations."""
    inner = bound_in(loop)
    fixed = (store for store in stores_in(loop) if not mentions(store.element, inner))
    return list({(s.buffer, s.indices, s.combine): None for s in fixed if s.combine})


def _totals(loop: For) -> list[_Total]:
    if not (found := totals_of(loop)):
        raise ScheduleError(f"{loop.var.name} combines into no fixed element")
    return found


def _sent_to(stmt: Stmt, places: dict[_Total, Expr]) -> Block:
    def moved(each: Stmt) -> Stmt | None:
        if not isinstance(each, Store) or not each.combine:
            return None
        place = places.get((each.buffer, each.indices, each.combine))
        return None if place is None else Store.to(place, each.value, each.combine)

    return transform(stmt, moved)


def _starts(places: dict[_Total, Expr]) -> list[Store]:
    return [Store.to(at, neutral(combiner, at.dtype)) for (_, _, combiner), at in places.items()]


def _merges(places: dict[_Total, Expr]) -> list[Store]:
    return [Store(buffer, at, place, combiner) for (buffer, at, combiner), place in places.items()]


def accumulate(function: Function, loop: str) -> Function:
    """Combine a loop's terms in a register, and that into the total once, after the loop.

    Nested, this also adds a long sum in a tree, whose rounding error grows only with its depth.
    """
    path = path_to_loop(function, loop)
    old, fresh = loop_at(path), Names.of(function).fresh
    places = {total: make("load", [var(fresh("acc"), total[0].dtype)]) for total in _totals(old)}
    allocations = [Allocate(place.args[0]) for place in places.values()]
    body = _sent_to(old, places)
    before = statements_before(path)
    if not _start_afresh(before[-len(places) :], list(places), function, body):
        return with_replaced(function, path, *allocations, *_starts(places), body, *_merges(places))
    # The registers then take the place of the totals, which are stored just once.
    starts = [Store.to(at, identity(each[2], at.dtype)) for each, at in places.items()]
    stores = [Store(buffer, indices, place) for (buffer, indices, _), place in places.items()]
    after = path[-2].children[len(before) + 1 :]
    new = [*before[: -len(places)], *allocations, *starts, body, *stores, *after]
    return with_replaced(function, path[:-1], *new)


def _start_afresh(
    stmts: Sequence[Stmt], totals: list[_Total], function: Function, between: Stmt
) -> bool:
    """Whether statements set the totals to their identities, and nothing `between` can see that."""
    buffers = {buffer for buffer, _, _ in totals}
    starts = [
        Store(buffer, at, identity(combiner, buffer.dtype)) for buffer, at, combiner in totals
    ]
    is_private = buffers.isdisjoint(function.params) and buffers.isdisjoint(used_by(between))
    is_fixed = not loads_in(index for _, indices, _ in totals for index in indices)
    return is_private and is_fixed and len(buffers) == len(totals) and list(stmts) == starts


def rfactor(
    function: Function, loop: str, *, names: Sequence[str] | None = None, alone: bool = False
) -> Function:
    """Give each iteration of a reduction loop a total of its own, so that they are independent.

    A second nest, whose loops have `names`, then starts the real totals and combines those. It
    repeats the loops of `factored_loops`, or if `alone` just this one.
    """
    path = path_to_loop(function, loop)
    old, fresh = loop_at(path), Names.of(function).fresh
    loops = [old] if alone else factored_loops(path)
    top = len(path) + 1 - 2 * len(loops)
    if any(outer.var in postorder([extent_of(old)]) for outer in loops):
        raise ScheduleError(f"cannot rfactor {loop}: its range depends on a loop around it")
    count, place = as_size(extent_of(old)), minus(old.var, old.start)
    places = {}
    for total in _totals(old):
        shape, indices = ((), ()) if alone else (total[0].shape, total[1])
        parts = var(fresh(f"{total[0].name}_parts"), total[0].dtype, (count, *shape))
        places[total] = make("load", [parts, place, *indices])
    first = replace(old, body=block(*_starts(places), _sent_to(old.body, places)))
    second = replace(old, body=block(*_merges(places)))
    for outer in reversed(loops[:-1]):
        first = replace(outer, body=block(first))
        second = replace(outer, body=block(*outer.body.stmts[:-1], second))
    names = names or [fresh(each.var.name) for each in loops]
    copies = {
        each.var: var(name, bounds=each.var.bounds) for each, name in zip(loops, names, strict=True)
    }
    merging = substitute_in(second, copies)
    allocations = [Allocate(place.args[0]) for place in places.values()]
    return with_replaced(function, path[: top + 1], *allocations, first, merging)


def rfactor_arrays(
    function: Function, loop: str, combiners: dict[Expr, str], name: str
) -> Function:
    """Give each iteration its own copy of arrays that it updates. A loop `name` combines them."""
    path = path_to_loop(function, loop)
    old, fresh = loop_at(path), Names.of(function).fresh
    count, own, merging = as_size(extent_of(old)), minus(old.var, old.start), var(name)
    allocations, starts, merges, body = list[Stmt](), list[Stmt](), list[Stmt](), old.body
    for whole, combiner in combiners.items():
        parts = var(fresh(f"{whole.name}_parts"), whole.dtype, (count, *whole.shape))
        allocations.append(Allocate(parts))
        loops, at = _sweep(whole, f"{parts.name}_in", fresh)
        starts.append(
            nested(loops, block(Store(parts, (own, *at), neutral(combiner, whole.dtype))))
        )
        loops, at = _sweep(whole, f"{parts.name}_out", fresh)
        part = make("load", [parts, merging, *at])
        merges.append(nested(loops, block(Store(whole, at, part, combiner))))
        body = redirected(body, whole, partial(_element_of_part, parts, own))
    first = replace(old, body=block(*starts, body))
    second = For(merging, ZERO, extent_of(old), block(*merges))
    return with_replaced(function, path, *allocations, first, second)


def _sweep(
    buffer: Expr, stem: str, fresh: Callable[[str], str]
) -> tuple[list[For], tuple[Expr, ...]]:
    """Return empty loops over the axes of a buffer, and their counters."""
    sizes = enumerate(map(size_expr, buffer.shape))
    loops = [For(var(fresh(f"{stem}{axis}")), ZERO, size, Block()) for axis, size in sizes]
    return loops, tuple(loop.var for loop in loops)


def _element_of_part(parts: Expr, part: Expr, indices: tuple[Expr, ...]) -> Expr:
    return make("load", [parts, part, *indices])


def factored_loops(path: Path) -> list[For]:
    """Return a reduction loop, after those around it that hold only it and its totals' starts."""
    totals, top = _totals(loop_at(path)), len(path) - 1
    while (
        top >= 2
        and isinstance(path[top - 2], For)
        and _only_starts(path[top - 1], path[top], totals)
    ):
        top -= 2
    return [stmt for stmt in path[top:] if isinstance(stmt, For)]


def _only_starts(body: Stmt, inner: Stmt, totals: list[_Total]) -> bool:
    """Whether a block is constants stored to the totals, and then one loop."""
    *starts, last = body.children
    elements = [total[:2] for total in totals]
    return last is inner and all(
        isinstance(stmt, Store)
        and stmt.value.op == "const"
        and (stmt.buffer, stmt.indices) in elements
        for stmt in starts
    )
