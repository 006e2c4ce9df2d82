"""Writes a nest out as statements."""

from collections import Counter
from dataclasses import replace

from eqsat.ir import DType, Expr, identity, make, postorder, substitute, var
from eqsat.ir.constants import neutral
from eqsat.ir.names import Names
from eqsat.ir.sizes import size_expr
from eqsat.ir.statements import Block, For, Let, Stmt, Store
from eqsat.loops.indices import ZERO, counter
from eqsat.loops.lowering.graph import may_raise
from eqsat.loops.lowering.nests import Nest
from eqsat.loops.lowering.pieces import Write
from eqsat.loops.rewriting import loads_in

LOOP_LETTERS = "ijklmnpqrs"


def statements(nest: Nest, suffix: str, carries: dict[Expr, Expr], names: Names) -> list[Stmt]:
    """Write a nest out: the kept loops, the start of each reduction, then the reduced loops."""
    if nest.call:
        return [nest.call]
    space = nest.space
    renamed = {
        old: counter(names.fresh(LOOP_LETTERS[loop % len(LOOP_LETTERS)] + suffix), extent)
        for loop, (old, extent) in enumerate(zip(space.counters, space.extents, strict=True))
    }
    lets, values = _shared_values([write.value for write in nest.writes], renamed, names)
    starts: list[Stmt] = []
    body: list[Stmt] = [*lets]
    for write, value in zip(nest.writes, values, strict=True):
        write = replace(write, indices=tuple(substitute(write.indices, renamed)), value=value)
        start, stores = _stores(write, carries)
        starts += start * write.starts
        body += stores
    loops = list(zip(renamed.values(), space.extents, nest.reduced, strict=True))
    for is_reduced, before in ((True, starts), (False, [])):
        for loop_counter, extent, flag in reversed(loops):
            if flag == is_reduced:
                body = [For(loop_counter, ZERO, size_expr(extent), Block(tuple(body)))]
        body = before + body
    return body


def _stores(write: Write, carries: dict[Expr, Expr]) -> tuple[list[Stmt], list[Stmt]]:
    """Return the store that starts a combination, and those of the innermost loop."""
    job, dtype = write.job, write.value.dtype
    if job.combiner is None:
        return [], [Store(job.target, write.indices, write.value)]
    kept = tuple(index for axis, index in enumerate(write.indices) if axis not in job.axes)
    if not job.running:
        start = Store(job.target, kept, identity(job.combiner, dtype))
        return [start], [Store(job.target, kept, write.value, job.combiner)]
    first = neutral(job.combiner, dtype)
    carry = carries[job.target]
    total = make("load", [carry, *kept])
    update = Store(carry, kept, make(job.combiner, [total, write.value]))
    return [Store(carry, kept, first)], [update, Store(job.target, write.indices, total)]


def _shared_values(
    values: list[Expr], renamed: dict[Expr, Expr], names: Names
) -> tuple[list[Let], list[Expr]]:
    """Name what is used twice. With several stores, every load comes before the first of them."""
    nodes = postorder(values)
    uses = Counter([*values, *(arg for node in nodes for arg in node.args)])
    if len(values) > 1:
        uses.update(value for value in values[1:] if value.args)
    new, lets, roots = dict(renamed), list[Let](), set(values)
    # Where a size chooses between regions, the loads of the other one may be out of range.
    choices = [
        n for n in nodes if n.op == "where" and n.args[0].op == "ge" and n.args[0].args[1] is ZERO
    ]
    fallible = set(loads_in(branch for choice in choices for branch in choice.args[1:]))
    for node in nodes:
        if not node.args:
            continue
        args = tuple([new.get(arg, arg) for arg in node.args])
        new[node] = node if args == node.args else make(node.op, args, node.attrs)
        if _may_fail_here(node, fallible):
            fallible.add(node)
        is_root = node in roots
        is_cheap = node.dtype is DType.INDEX or node.op == "load"
        if uses[node] > 1 and (is_root or not (is_cheap or node in fallible)):
            name = var(names.fresh("v"), node.dtype)
            lets.append(Let(name, new[node]))
            new[node] = name
    return lets, [new.get(value, value) for value in values]


def _may_fail_here(node: Expr, fallible: set[Expr]) -> bool:
    """A name is evaluated at once, even if only a branch of a `where` would have needed it."""
    if node.op == "load":
        return any(index.op == "wrap_index" for index in node.args)
    return may_raise(node) or not fallible.isdisjoint(node.args)
