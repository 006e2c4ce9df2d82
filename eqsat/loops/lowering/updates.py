"""Makes writes into arguments safe where the old values are still to be read."""

from collections.abc import Collection
from dataclasses import replace

from eqsat.ir import Expr, make, var
from eqsat.loops.lowering.nests import Nest
from eqsat.loops.lowering.storage import Assignment
from eqsat.loops.names import Names
from eqsat.loops.rewriting import loads_in


def with_safe_updates(nests: list[Nest], in_place: Collection[Expr], names: Names) -> list[Nest]:
    """Send an argument's new values through temporaries if writing them at once would be seen."""
    unsafe = {param for param in in_place if _is_read_after_write(nests, param)}
    copies: list[Nest] = []
    for nest in nests:
        for place, write in enumerate(nest.writes):
            param, space = write.job.target, write.space
            if param in unsafe:
                held = var(names.fresh(f"new_{param.name}"), param.dtype, space.extents)
                job = Assignment(held, write.job.source)
                nest.writes[place] = replace(write, job=job, indices=space.counters)
                nest.written = nest.written - {param} | {held}
                copy = replace(write, value=make("load", [held, *space.counters]))
                copies.append(Nest([copy], None, {held}, {param}))
    return nests + copies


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
