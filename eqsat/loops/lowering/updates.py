"""Makes writes into arguments safe: no old value is read too late, and nothing fails after one."""

from collections.abc import Collection
from dataclasses import replace

from eqsat.ir import Expr, make, postorder, var
from eqsat.ir.names import Names
from eqsat.loops.lowering.graph import may_raise
from eqsat.loops.lowering.nests import Nest
from eqsat.loops.lowering.storage import Assignment
from eqsat.loops.rewriting import loads_in


def with_safe_updates(nests: list[Nest], in_place: Collection[Expr], names: Names) -> list[Nest]:
    """Send an argument's new values through temporaries if writing them at once would be seen."""
    unsafe = {param for param in in_place if _is_read_after_write(nests, param)}
    return nests + _deferred_writes(nests, unsafe, names)


def split_at_commit(
    nests: list[Nest], in_place: Collection[Expr], verdicts: Collection[Expr], names: Names
) -> tuple[list[Nest], list[Nest]]:
    """Return the nests that may fail or compute `verdicts`, and then those that change arguments.

    Where one nest does both, as `x += table[at]` does, the new values wait in temporaries.
    """

    def may_fail(nest: Nest) -> bool:
        return _may_raise_in(nest) or not nest.written.isdisjoint(verdicts)

    if not in_place or not any(map(may_fail, nests)):
        return nests, []
    early, late = list[Nest](), list[Nest]()
    read, written = set[Expr](), set(in_place)
    for nest in nests:
        follows = nest.written & (read | written) or any(nest.read & x.written for x in late)
        (late if follows else early).append(nest)
        if follows:
            read, written = read | nest.read, written | nest.written
    if any(map(may_fail, late)):
        return nests, _deferred_writes(nests, in_place, names)
    return early, late


def _deferred_writes(nests: list[Nest], params: Collection[Expr], names: Names) -> list[Nest]:
    """Make the nests write to temporaries in place of `params`, and return the copies back."""
    copies: list[Nest] = []
    for nest in nests:
        for place, write in enumerate(nest.writes):
            param, space = write.job.target, write.space
            if param in params:
                held = var(names.fresh(f"new_{param.name}"), param.dtype, space.extents)
                job = Assignment(held, write.job.source)
                nest.writes[place] = replace(write, job=job, indices=space.counters)
                nest.written = nest.written - {param} | {held}
                copy = replace(write, value=make("load", [held, *space.counters]))
                copies.append(Nest([copy], None, {held}, {param}))
    return copies


def _may_raise_in(nest: Nest) -> bool:
    if nest.call:
        return not nest.call.external.is_routine
    values = [write.value for write in nest.writes]
    # The subscripts that lowering makes are in range. Those from data are wrapped.
    operators = postorder(values, stop=lambda node: node.op == "load")
    return any(may_raise(node) for node in operators if node.op != "load") or any(
        node.op == "wrap_index" for node in postorder(values)
    )


def _is_read_after_write(nests: list[Nest], param: Expr) -> bool:
    """Only the iteration that writes an element may read it once the writing has begun."""
    first = next((place for place, nest in enumerate(nests) if param in nest.written), None)
    if first is None:
        return False
    if any(param in nest.read for nest in nests[first + 1 :]):
        return True
    writes = nests[first].writes
    own = [write.indices for write in writes if write.job.target is param]
    loads = loads_in([write.value for write in writes])
    return any(load.args[0] is param and load.args[1:] not in own for load in loads)
